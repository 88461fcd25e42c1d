"""Which arrays the native kernel may touch, and how it is shown them."""

import functools
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from posenc._arrays import FLOATS, NUMPY, Array
from posenc._checks import check_fits
from posenc._kernels import cpu

_BUFFERS = frozenset(map(np.dtype, ("float64", "float32", "float16", "int64", "int32")))
_FLOAT_NAMES = {dtype: dtype.name for dtype in _BUFFERS if dtype.kind == "f"}


class Host:
    """NumPy's arrays. `hosts_torch` has the same for tensors."""

    def describe(self, array: Any) -> Any:
        """What the kernel is given for `array`; None, which it declines, if it may not read it."""
        if type(array) is not np.ndarray and type(array) is not np.memmap:
            return None
        if array.dtype in _BUFFERS:
            return array
        return array.view(np.uint16) if array.dtype.name == "bfloat16" else None

    def with_result(self, x: Any) -> tuple[Any, Any, Array] | None:
        """The descriptions of x and of a new array like it, and that array."""
        read = self.describe(x)
        if read is None:
            return None
        check_fits(x.shape, x.itemsize)
        result = np.empty_like(x, subok=False)
        return read, self.describe(result), result

    def with_out(self, x: Any, out: Any) -> tuple[Any, Any, Array] | None:
        """The same for an array that the caller gave."""
        return self.describe(x), self.describe(out), out

    def empty(self, shape: Sequence[int], dtype: str) -> tuple[Any, Array]:
        """The description of a new array, and the array."""
        check_fits(shape, FLOATS[dtype])
        result = np.empty(shape, NUMPY.dtype(dtype))
        return self.describe(result), result

    def float_name(self, dtype: Any, like: Array) -> str | None:
        """The dtype of a result, where that is plain to see."""
        if dtype is None:
            return "float32" if like is None else _FLOAT_NAMES.get(like.dtype)
        return dtype if type(dtype) is str and dtype in FLOATS else None

    def threads(self) -> tuple[int, int]:
        """How many the kernel may use, and 1 if they are to be torch's."""
        return cpu.thread_limit(), 0

    def needs_gradient(self, array: Array) -> bool:
        return False

    def mark_written(self, outs: list[Array]) -> None:
        pass


NUMPY_HOST = Host()


@functools.cache
def _torch_host() -> Any:
    from posenc._kernels.hosts_torch import TorchHost

    return TorchHost()


def host_of(array: Any) -> Host | None:
    """None unless the kernel is in use and `array` is a plain, eager array in host memory."""
    torch = sys.modules.get("torch")
    # Dynamo traces NumPy code too. Ask first, so that it meets nothing that it would guard on.
    if torch is not None and torch.compiler.is_dynamo_compiling():
        return None
    if cpu.kernel() is None:
        return None
    if array is None or isinstance(array, np.ndarray):
        return NUMPY_HOST
    if torch is None:
        return None
    host = _torch_host()
    return host if host.takes(array) else None
