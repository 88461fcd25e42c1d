"""The adapter for NumPy. Those for other libraries derive from it, and override what differs."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from posenc._checks import check_fits
from posenc._errors import InvalidValueError
from posenc._extras import require

# An array of NumPy, torch, JAX or MLX. Naming the last three would import them.
Array = Any
MakeConstants = Callable[..., tuple[Array, ...]]

# The result dtypes, with their sizes in bytes.
FLOATS = {"float64": 8, "float32": 4, "float16": 2, "bfloat16": 2}
# The dtypes that the C kernel reads as buffers. `dtype.name` is slow, so this names them too.
_NAMES = {np.dtype(name): name for name in ("float64", "float32", "float16", "int64", "int32")}


@functools.lru_cache(maxsize=64)
def host_constants(make: MakeConstants, arguments: tuple[Any, ...]) -> tuple[Array, ...]:
    with np.errstate(under="ignore"):
        return make(*arguments)


class Adapter:
    """One array library. Dtypes are passed by name, and `like` is an array that gives the device.

    `xp` is the library's namespace, for the functions that all libraries spell alike.
    """

    name = "NumPy"
    xp: Any = np
    has_unsigned_arithmetic = True

    # Dtypes, devices and tracing.

    def dtype(self, name: str, like: Array = None) -> Any:
        """The library's own dtype. It is an error if the device of `like` does not have it."""
        return require("ml_dtypes", "bfloat16 in NumPy").bfloat16 if name == "bfloat16" else name

    def dtype_name(self, array: Array) -> str:
        return _NAMES.get(array.dtype) or str(array.dtype.name)

    def has_float64(self, like: Array) -> bool:
        return True

    def from_numpy(self, array: Array, like: Array) -> Array:
        return array

    def to_numpy(self, array: Array) -> Array:
        return np.asarray(array)

    def can_represent(self, array: Array, like: Array) -> bool:
        """Whether `from_numpy` would keep every value of the ndarray exactly."""
        return True

    def is_tracing(self) -> bool:
        """Whether a compiler is recording, so that sizes may be symbolic."""
        return False

    def is_exporting(self) -> bool:
        """Whether the graph being recorded must serve every size, as it is not recorded again."""
        return False

    def exports_float32(self) -> bool:
        """Whether a graph is being exported that must have no float64 and no bitwise operation."""
        return False

    def specialize(self, canonical: Callable[[int], int], length: int) -> int | None:
        """`canonical(length)` as a plain integer; None if it changes with a symbolic `length`."""
        return canonical(length)

    def is_concrete(self, array: Array) -> bool:
        """Whether the values exist at all, as those of a traced or meta array do not.

        A lazy library computes them to find out, so ask only before reading them.
        """
        return True

    def is_on_cpu(self, array: Array) -> bool:
        """Whether the values can be read without waiting for a device."""
        return True

    def is_sparse(self, array: Array) -> bool:
        return False

    def is_sharded(self, array: Array) -> bool:
        """Whether the array's type says how it is divided among devices."""
        return False

    def needs_gradient(self, *arrays: Array) -> bool:
        return False

    def same_device(self, a: Array, b: Array) -> bool:
        return True

    def move(self, array: Array, like: Array) -> Array:
        return array

    def shard_like(self, array: Array, like: Array, axes: Sequence[int | None]) -> Array:
        """`array`, with its i-th axis divided among devices as `axes[i]` of `like` is.

        An axis with None, or past the end of `axes`, is whole on every device.
        """
        return array

    def check_writable(self, out: Array) -> None:
        if not out.flags.writeable:
            raise InvalidValueError("out is read-only; pass a writable array, or leave it out")

    def memory_of(self, array: Array) -> Array:
        """An ndarray over the same addresses, if there are any. It must never be read."""
        return array

    # What the C kernel needs.

    def is_plain(self, array: Array) -> bool:
        """Whether this is a mutable array in host memory, which nothing is tracing."""
        return True

    def describe(self, array: Any) -> Any:
        """What the kernel is given for `array`; None, which it declines, if it may not read it."""
        if type(array) is not np.ndarray and type(array) is not np.memmap:
            return None
        if array.dtype in _NAMES:
            return array
        return array.view(np.uint16) if array.dtype.name == "bfloat16" else None

    def allocate(self, shape: Sequence[int], dtype: str) -> tuple[Any, Array]:
        """The description of a new array, and the array."""
        check_fits(shape, FLOATS[dtype])
        result = np.empty(shape, self.dtype(dtype))
        return self.describe(result), result

    def describe_fresh(self, xs: Sequence[Any]) -> Any:
        """Descriptions of `xs` and of new arrays like them, those, and if gradients are needed."""
        read = [self.describe(x) for x in xs]
        for x, description in zip(xs, read, strict=True):
            if description is None:
                return None
            check_fits(x.shape, x.itemsize)
        results = [np.empty_like(x, subok=False) for x in xs]
        return read, [self.describe(result) for result in results], results, False

    def describe_outs(self, xs: Sequence[Any], outs: Sequence[Any]) -> Any:
        """The same for the caller's own outputs. Both give None for arrays that will not do."""
        return [self.describe(x) for x in xs], [self.describe(out) for out in outs], outs, False

    def threads(self, limit: int) -> tuple[int, int]:
        """How many threads the kernel may use, and 1 if it is to borrow those of `openmp`."""
        return limit, 0

    def openmp(self) -> tuple[Any, ...]:
        """The addresses that `lend_threads` in kernel.h takes, if the library has them."""
        return ()

    def mark_written(self, outs: Sequence[Array]) -> None:
        """Tell the library that the kernel has changed these arrays."""

    # Array operations.

    def arange(self, start: int, length: int, like: Array, axis: int | None = None) -> Array:
        """Consecutive integers, divided among devices as `axis` of `like` is.

        They are in NumPy if this library has no integer type that holds them.
        """
        return np.arange(length, dtype=np.int64) + start

    def constants(self, make: MakeConstants, arguments: Any, like: Array) -> tuple[Array, ...]:
        """The ndarrays of the pure function `make(*arguments)`, cached on the device of `like`.

        `arguments` is plain data, so a compiler can treat the call as a constant.
        """
        return host_constants(make, arguments)

    def map_positions(self, function: Any, arguments: tuple[Any, ...], positions: Array) -> Array:
        """`function(self, *arguments, positions)`, which treats each position on its own."""
        return function(self, *arguments, positions)

    def cast(self, array: Array, dtype: str) -> Array:
        return np.asarray(array, dtype=self.dtype(dtype))

    def cast_index(self, array: Array) -> Array:
        """Cast to the library's widest signed integers."""
        return self.cast(array, "int64")

    def contiguous(self, array: Array) -> Array:
        return np.require(array, array.dtype.newbyteorder("="), ["C", "A", "E"])

    def materialize(self, array: Array) -> Array:
        """Make a compiler store `array`, and not compute it again in each of its readers."""
        return array

    def assign(self, out: Array, values: Array) -> Array:
        out[...] = values
        return out

    def concat(self, arrays: Sequence[Array], axis: int) -> Array:
        return self.xp.concatenate(arrays, axis)

    def halves(self, array: Array) -> Sequence[Array]:
        """The two halves of the last axis."""
        middle = array.shape[-1] // 2
        return array[..., :middle], array[..., middle:]

    def has_windows(self, like: Array) -> bool:
        """Whether `windows` is faster than computing every value."""
        return self.is_concrete(like)

    def windows(self, lines: Array, columns: int) -> Array:
        """A copy of each run of `columns` values in each line, last first."""
        return np.lib.stride_tricks.sliding_window_view(lines, columns, -1)[:, ::-1].copy()

    def take(self, array: Array, index: Array, axis: int) -> Array:
        return self.xp.take(array, index, axis=axis)

    def take_pairs(self, lines: Array, index: Array) -> Array:
        """result[batch, head, i, j] = lines[batch, head, index[batch, i, j]]; a batch may be 1."""
        batch, rows, columns = index.shape
        if batch == 1:
            return self.take(lines, index[0], 2)
        values = self.xp.take_along_axis(lines, index.reshape(batch, 1, rows * columns), 2)
        return values.reshape(*values.shape[:2], rows, columns)

    def rows_from(self, table: Array, first: int, count: int) -> Array:
        return table[first : first + count]

    def where(self, condition: Array, value: float, array: Array) -> Array:
        """`array`, in its own dtype, with `value` where `condition` holds."""
        return self.xp.where(condition, self.xp.asarray(value, dtype=array.dtype), array)

    def add_product(self, a: Array, b: Array, c: Array) -> Array:
        return a + b * c

    def affine(self, digits: Array, matrix: Array, origin: Array) -> Array:
        """`digits @ matrix + origin`, at the dtype's full precision whatever the settings."""
        return digits @ matrix + origin


NUMPY = Adapter()
