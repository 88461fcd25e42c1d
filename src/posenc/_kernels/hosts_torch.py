"""Tensors for the native kernel."""

import contextlib
import ctypes
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch.autograd import forward_ad

from posenc._arrays import FLOATS, Array
from posenc._arrays.torch import PLAIN, TORCH, intercepted
from posenc._checks import check_fits
from posenc._kernels import cpu
from posenc._kernels.hosts import NUMPY_HOST, Host

_CPU = torch.device("cpu")
# In the order of Dtype in kernel.h.
_DTYPES = (torch.float64, torch.float32, torch.float16, torch.bfloat16, torch.int64, torch.int32)
_CODES = {dtype: code for code, dtype in enumerate(_DTYPES)}
_FLOAT_NAMES = {TORCH.dtype(name): name for name in FLOATS}
_FORKED_WITHOUT_EXEC = 0x40


def _lend_threads() -> None:
    """Show the kernel torch's OpenMP runtime; pool.c says why. Without it, it uses its own pool."""
    with contextlib.suppress(OSError, AttributeError, IndexError, ValueError):
        # In a forked child the runtime may wait for ever for its parent's threads. Only Linux can
        # tell of a fork that came before posenc was imported.
        flags = int(Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()[6])
        if torch.backends.openmp.is_available() and not flags & _FORKED_WITHOUT_EXEC:
            library = ctypes.CDLL(torch._C.__file__)
            functions = library.GOMP_parallel, library.omp_get_thread_num
            cpu.kernel().lend(*(ctypes.cast(f, ctypes.c_void_p).value for f in functions))


class TorchHost(Host):
    def __init__(self) -> None:
        _lend_threads()

    def takes(self, array: Any) -> bool:
        # The kernel writes behind torch's back, so nothing may be watching: no transform, no
        # tracer, and no forward-mode tangent, which would silently come out as zero.
        return (
            type(array) in PLAIN
            and array.is_cpu
            and forward_ad._current_level < 0
            and not intercepted()
            and not torch._C._is_tracing()
        )

    def describe(self, array: Any) -> Any:
        if type(array) not in PLAIN:
            return NUMPY_HOST.describe(array)
        if not array.is_cpu or array.is_neg() or (array.requires_grad and torch.is_grad_enabled()):
            return None
        try:
            strides = None if array.is_contiguous() else array.stride()
            return array.data_ptr(), array.shape, strides, _CODES.get(array.dtype)
        except RuntimeError:  # sparse, nested and batched tensors have no such layout
            return None

    def with_result(self, x: Any) -> tuple[Any, Any, Array] | None:
        read = self.describe(x)
        if type(read) is not tuple:
            return None
        _, shape, strides, code = read
        if strides is not None:  # an expanded tensor can be far larger than its memory
            check_fits(shape, x.itemsize)
        result = torch.empty_like(x)
        return read, (result.data_ptr(), shape, strides and result.stride(), code), result

    def with_out(self, x: Any, out: Any) -> tuple[Any, Any, Array] | None:
        if type(x) not in PLAIN or type(out) not in PLAIN:
            return None
        if out.is_inference() and not torch.is_inference_mode_enabled():
            return None
        read = self.describe(x)
        return read, read if out is x else self.describe(out), out

    def empty(self, shape: Sequence[int], dtype: str) -> tuple[Any, Array]:
        check_fits(shape, FLOATS[dtype])
        kind = TORCH.dtype(dtype)
        result = torch.empty(shape, dtype=kind, device=_CPU)
        return (result.data_ptr(), shape, None, _CODES[kind]), result

    def float_name(self, dtype: Any, like: Array) -> str | None:
        if dtype is None and like is not None:
            dtype = like.dtype
        if type(dtype) is torch.dtype:
            return _FLOAT_NAMES.get(dtype)
        return super().float_name(dtype, None)

    def threads(self) -> tuple[int, int]:
        own, limit = torch.get_num_threads(), cpu.thread_limit()
        return own if own < limit else limit, 1

    def needs_gradient(self, array: Array) -> bool:
        return getattr(array, "requires_grad", False) and torch.is_grad_enabled()

    def mark_written(self, outs: list[Array]) -> None:
        for out in outs:
            torch.autograd.graph.increment_version(out)
