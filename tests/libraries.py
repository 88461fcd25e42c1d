"""One interface to NumPy, torch, JAX and MLX, so that one test body serves them all."""

import functools
import math
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest


class NumPy:
    name = "numpy"
    has_float64 = True
    mutable = True

    def __init__(self, request):
        pass

    def array(self, values, dtype=None):
        if dtype == "bfloat16":
            dtype = pytest.importorskip("ml_dtypes").bfloat16
        return np.array(values, dtype=dtype)

    def numpy(self, array):
        """The values, with floats widened to float64."""
        assert self.owns(array)
        array = np.asarray(array)
        return array if array.dtype.kind in "iub" else array.astype(np.float64)

    def owns(self, array):
        return isinstance(array, (np.ndarray, np.generic))

    def dtype(self, array):
        return str(array.dtype).rpartition(".")[2]

    def run(self, function, *arrays):
        """Call a function of arrays in this library's way."""
        return function(*arrays)


class Torch(NumPy):
    name = "torch"

    def __init__(self, request):
        self.torch = pytest.importorskip("torch")
        self.device = request.getfixturevalue("device")
        self.has_float64 = self.device.type != "mps"

    def array(self, values, dtype=None):
        tensor = self.torch.from_numpy(np.array(values))
        return (tensor.to(getattr(self.torch, dtype)) if dtype else tensor).to(self.device)

    def numpy(self, array):
        assert self.owns(array)
        array = array.detach().cpu()
        return (array.double() if array.is_floating_point() else array).numpy()

    def owns(self, array):
        return isinstance(array, self.torch.Tensor) and array.device.type == self.device.type


class Jax(NumPy):
    name = "jax"
    has_float64 = False
    mutable = False

    def __init__(self, request):
        self.jax = pytest.importorskip("jax")

    def array(self, values, dtype=None):
        return self.jax.numpy.asarray(np.array(values), dtype=dtype)

    def owns(self, array):
        return isinstance(array, self.jax.Array)


class JaxJit(Jax):
    name = "jax-jit"

    def run(self, function, *arrays):
        return self.jax.jit(function)(*arrays)


class Mlx(NumPy):
    name = "mlx"

    def __init__(self, request):
        self.mx = mx = pytest.importorskip("mlx.core")
        # A GPU has no float64, and some builds have none inside `sin`.
        on_cpu = mx.default_device() == mx.cpu
        self.has_float64 = on_cpu and mx.sin(mx.ones(1, mx.float64)).item() == math.sin(1)

    def array(self, values, dtype=None):
        return self.mx.array(np.array(values), dtype and getattr(self.mx, dtype))

    def numpy(self, array):
        assert self.owns(array)
        wide = array.astype(self.mx.float32) if array.dtype == self.mx.bfloat16 else array
        return super().numpy(wide)

    def owns(self, array):
        return isinstance(array, self.mx.array)


@functools.cache
def _prepare_compiler(mx, cache):
    """Give this process its own cache of MLX's CPU kernels, with their header compiled in it.

    MLX runs g++ on each kernel, which spends most of its time on that header. It looks beside the
    kernel's source first, and ignores a compiled header that does not suit it.
    """
    os.environ["MLX_CPU_CACHE_DIR"] = str(cache)
    include, header = Path(mx.__file__).parent / "include", "mlx/backend/cpu/compiled_preamble.h"
    if mx.default_device() == mx.cpu and shutil.which("g++") and (include / header).exists():
        (cache / header).parent.mkdir(parents=True)
        options = ["-std=c++17", "-O3", "-fPIC", "-w", f"-I{include}", "-x", "c++-header"]
        subprocess.run(
            ["g++", *options, include / header, "-o", cache / f"{header}.gch"], check=True
        )


class MlxCompile(Mlx):
    name = "mlx-compile"

    def __init__(self, request):
        super().__init__(request)
        folder = request.getfixturevalue("tmp_path_factory").getbasetemp()
        _prepare_compiler(self.mx, folder / "mlx")

    def run(self, function, *arrays):
        return self.mx.compile(function)(*arrays)


LIBRARIES = {library.name: library for library in (NumPy, Torch, Jax, JaxJit, Mlx, MlxCompile)}
