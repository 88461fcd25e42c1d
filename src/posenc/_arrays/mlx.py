"""The MLX adapter. Arrays are lazy, so on every device they are treated as an accelerator's."""

import functools
import math
from typing import Any

import mlx.core as mx
import numpy as np

from posenc._arrays.numpy import NUMPY, Adapter, Array, MakeConstants, host_constants
from posenc._checks import check_fits
from posenc._errors import InvalidTypeError, TooLargeError


@functools.cache
def _sin_has_float64() -> bool:
    """Some builds round a float64 to float32 inside `sin`."""
    # Several values, as a long array and a short one take different code.
    sines = np.asarray(mx.sin(mx.ones(17, mx.float64)))
    return bool((abs(sines - math.sin(1)) < 2**-50).all())


def _dtype(name: str) -> Any:
    if name == "float64" and mx.default_device() != mx.cpu:
        raise InvalidTypeError(
            "dtype is float64, which MLX does not have on a GPU; use float32, or make the call "
            "under `with mx.stream(mx.cpu)`"
        )
    if name == "float64" and not _sin_has_float64():
        raise InvalidTypeError(
            "dtype is float64, but this build of MLX computes its sines in float32; "
            "use float32, or upgrade MLX"
        )
    return getattr(mx, "bool_" if name == "bool" else name)


def _boxed(array: Array) -> Array:
    """An ndarray in MLX, with its own dtype and a new first axis for `squeeze` to remove.

    mx.compile prints a constant of one element into its source, so each value needs a new kernel,
    and before 0.32.3 it prints too few digits. The result of an operation is never printed.
    """
    # MLX takes neither negative strides nor foreign byte order.
    return mx.array(NUMPY.contiguous(array[None]), _dtype(NUMPY.dtype_name(array)))


def _array(array: Array) -> Array:
    return _boxed(array).squeeze(0)


@functools.lru_cache(maxsize=64)
def _boxed_constants(make: MakeConstants, arguments: Any) -> tuple[Array, ...]:
    return tuple(map(_boxed, host_constants(make, arguments)))


def _fits_float32(array: Array) -> bool:
    with np.errstate(over="ignore", under="ignore"):
        return np.array_equal(array.astype(np.float32), array, equal_nan=True)


class Mlx(Adapter):
    name = "MLX"
    xp = mx

    def dtype(self, name: str, like: Array = None) -> Any:
        return _dtype(name)

    def dtype_name(self, array: Array) -> str:
        return str(array.dtype).removeprefix("mlx.core.")

    def has_float64(self, like: Array) -> bool:
        # An array has no device, so the CPU computes as a GPU must unless it is given float64.
        return self.dtype_name(like) == "float64"

    def from_numpy(self, array: Array, like: Array) -> Array:
        narrow = NUMPY.dtype_name(array) == "float64" and not self.has_float64(like)
        return _array(array.astype(np.float32) if narrow and _fits_float32(array) else array)

    def to_numpy(self, array: Array) -> Array:
        if not self.is_concrete(array):
            raise InvalidTypeError(
                "a traced MLX array cannot be used with NumPy arrays or with floats that float32 "
                "does not hold; pass all positions as MLX arrays"
            )
        return np.asarray(array.astype(mx.float32) if array.dtype == mx.bfloat16 else array)

    def can_represent(self, array: Array, like: Array) -> bool:
        wide = NUMPY.dtype_name(array) == "float64"
        return not wide or self.has_float64(like) or _fits_float32(array)

    def is_concrete(self, array: Array) -> bool:
        # Only trying tells. Under compile and vmap, MLX refuses before it computes anything.
        try:
            mx.eval(array)
        except ValueError as error:
            if "function transformations" not in str(error):
                raise
            return False
        return True

    def is_on_cpu(self, array: Array) -> bool:
        return False

    def needs_gradient(self, *arrays: Array) -> bool:
        # Nothing marks the arrays that mx.grad follows.
        return True

    def check_writable(self, out: Array) -> None:
        pass

    def memory_of(self, array: Array) -> None:
        return None

    def is_plain(self, array: Array) -> bool:
        return False

    def has_windows(self, like: Array) -> bool:
        return False

    def arange(self, start: int, length: int, like: Array, axis: int | None = None) -> Array:
        if length >= 2**31 - 1:
            raise TooLargeError(
                f"{length:,} positions do not fit in an axis of an MLX array, whose size is an "
                "int32; compute them in pieces, with `start`"
            )
        # A shapeless compilation would keep this length for every later input, and a length of 1
        # would broadcast with no error. It refuses a slice.
        line = mx.arange(-1, length, dtype=mx.int64)[1:]
        return line + _array(np.array(start, np.int64)) if start else line

    def constants(self, make: MakeConstants, arguments: Any, like: Array) -> tuple[Array, ...]:
        return tuple(box.squeeze(0) for box in _boxed_constants(make, arguments))

    def cast(self, array: Array, dtype: str) -> Array:
        # Every result comes through here, and MLX can crash on an array larger than memory.
        check_fits(array.shape, _dtype(dtype).size)
        return (_array(array) if isinstance(array, np.ndarray) else array).astype(_dtype(dtype))

    def contiguous(self, array: Array) -> Array:
        return array

    def take(self, array: Array, index: Array, axis: int) -> Array:
        # mx.grad refuses an index that was computed from what it follows.
        return mx.take(array, mx.stop_gradient(index), axis)

    def take_pairs(self, lines: Array, index: Array) -> Array:
        return super().take_pairs(lines, mx.stop_gradient(index))

    def where(self, condition: Array, value: float, array: Array) -> Array:
        return mx.where(condition, self.cast(np.array(value, "f"), self.dtype_name(array)), array)

    def affine(self, digits: Array, matrix: Array, origin: Array) -> Array:
        # By default, a float32 matmul shortens its operands to TF32 on the GPUs that have it.
        products = digits[..., None] * matrix
        check_fits(products.shape, products.itemsize)
        return products.sum(-2) + origin


MLX = Mlx()
