"""The NumPy adapter."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from posenc._arrays.base import Adapter, Array, Footprint
from posenc._errors import InvalidValueError
from posenc._extras import require

# `dtype.name` is computed in Python on every access.
_NAMES = {np.dtype(name): name for name in ("float64", "float32", "float16", "int64", "int32")}


@functools.lru_cache(maxsize=64)
def host_constants(
    make: Callable[..., tuple[Array, ...]], arguments: tuple[Any, ...]
) -> tuple[Array, ...]:
    with np.errstate(under="ignore"):
        return make(*arguments)


class NumPy(Adapter):
    name = "NumPy"
    xp = np

    def dtype(self, name: str) -> Any:
        if name == "bfloat16":
            return require("ml_dtypes", "bfloat16 in NumPy").bfloat16
        return name

    def dtype_name(self, array: Array) -> str:
        return _NAMES.get(array.dtype) or str(array.dtype.name)

    def from_numpy(self, array: Array, like: Array) -> Array:
        return array

    def arange(self, start: int, length: int, like: Array, axis: int | None = None) -> Array:
        return np.arange(length, dtype=np.int64) + start

    def constants(
        self, make: Callable[..., tuple[Array, ...]], arguments: tuple[Any, ...], like: Array
    ) -> tuple[Array, ...]:
        return host_constants(make, arguments)

    def check_writable(self, out: Array) -> None:
        if not out.flags.writeable:
            raise InvalidValueError("out is read-only; pass a writable array, or leave it out")

    def footprint(self, array: Array) -> Footprint:
        address = array.__array_interface__["data"][0]
        return Footprint(address, array.shape, array.strides, array.itemsize)

    def cast(self, array: Array, dtype: str) -> Array:
        return np.asarray(array, dtype=self.dtype(dtype))

    def contiguous(self, array: Array) -> Array:
        return np.ascontiguousarray(array)

    def windows(self, lines: Array, columns: int) -> Array:
        return np.lib.stride_tricks.sliding_window_view(lines, columns, -1)[:, ::-1].copy()


NUMPY = NumPy()
