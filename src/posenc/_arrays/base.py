"""The operations that the array path needs from a library."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from posenc._checks import show
from posenc._errors import InvalidTypeError

# An ndarray, a torch.Tensor or a jax.Array. Naming the last two would import them.
Array = Any
Floats = NDArray[np.float64]

# The result dtypes, with their sizes in bytes.
FLOATS = {"float64": 8, "float32": 4, "float16": 2, "bfloat16": 2}


def float_name(dtype: Any) -> str:
    """The name of a result dtype that is given as a string or in any library's own way."""
    name = dtype if isinstance(dtype, str) else str(dtype).removeprefix("torch.")
    if name not in FLOATS:
        try:
            name = np.dtype(dtype).name
        except (TypeError, ValueError):
            name = ""
    if name not in FLOATS:
        raise InvalidTypeError(f"dtype must be one of {', '.join(FLOATS)}; got {show(dtype)}")
    return name


class Footprint(NamedTuple):
    """Where an array lies in memory. Strides are in bytes."""

    address: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    itemsize: int


class Adapter(ABC):
    """One array library. Dtypes are passed by name, and `like` is an array that gives the device.

    `xp` is the library's namespace, for the functions that all three spell alike.
    """

    name: str
    xp: Any

    @abstractmethod
    def dtype(self, name: str) -> Any: ...

    @abstractmethod
    def from_numpy(self, array: Array, like: Array) -> Array: ...

    @abstractmethod
    def arange(self, start: int, length: int, like: Array, axis: int | None = None) -> Array:
        """Consecutive integers; in NumPy, if this library has no integer type that holds them.

        They are divided among devices as `axis` of `like` is.
        """

    @abstractmethod
    def constants(
        self, make: Callable[..., tuple[Array, ...]], arguments: tuple[Any, ...], like: Array
    ) -> tuple[Array, ...]:
        """The ndarrays that the pure function `make(*arguments)` returns, kept beside `like`.

        `arguments` holds only numbers, strings and module-level functions, so a compiler can
        treat the call as a constant.
        """

    @abstractmethod
    def check_writable(self, out: Array) -> None: ...

    def dtype_name(self, array: Array) -> str:
        return str(array.dtype.name)

    def from_python(self, values: Any, like: Array) -> Array:
        """Python numbers as an array, floats at their full precision."""
        return self.from_numpy(np.asarray(values), like)

    def to_numpy(self, array: Array) -> Array:
        return np.asarray(array)

    def holds(self, array: Array, like: Array) -> bool:
        """Whether `from_numpy` would keep every value of the ndarray exactly."""
        return True

    def tracing(self) -> bool:
        """Whether a compiler is recording, so that sizes may be symbolic."""
        return False

    def pin(self, regime: Callable[[int], int], length: int) -> int | None:
        """`regime(length)` as a plain integer; None if it changes with a symbolic `length`."""
        return regime(length)

    def is_concrete(self, array: Array) -> bool:
        """Whether the values exist at all, as those of a traced or meta array do not."""
        return True

    def is_on_cpu(self, array: Array) -> bool:
        """Whether the values can be read without waiting for a device."""
        return True

    def has_float64(self, like: Array) -> bool:
        return True

    def check_dtype(self, dtype: str, like: Array) -> None:
        """Refuse a result dtype that the device of `like` cannot hold."""
        self.dtype(dtype)

    def sharded(self, array: Array) -> bool:
        """Whether the array's type says how it is divided among devices."""
        return False

    def spread(self, array: Array, like: Array, axes: Sequence[int | None]) -> Array:
        """`array`, with its i-th axis divided among devices as `axes[i]` of `like` is.

        An axis with None, or past the end of `axes`, is whole on every device.
        """
        return array

    def map_positions(
        self, function: Callable[..., Array], arguments: tuple[Any, ...], positions: Array
    ) -> Array:
        """`function(self, *arguments, positions)`, which treats each position on its own."""
        return function(self, *arguments, positions)

    def footprint(self, array: Array) -> Footprint | None:
        return None

    def same_device(self, a: Array, b: Array) -> bool:
        return True

    def move(self, array: Array, like: Array) -> Array:
        return array

    def cast(self, array: Array, dtype: str) -> Array:
        return array.astype(self.dtype(dtype))

    def cast_index(self, array: Array) -> Array:
        """Cast to the library's widest signed integers."""
        return self.cast(array, "int64")

    def contiguous(self, array: Array) -> Array:
        return array

    def settle(self, array: Array) -> Array:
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

    def windows(self, lines: Array, columns: int) -> Array | None:
        """A copy of each run of `columns` values in each line, last first; None if that is slow."""
        return None

    def take(self, array: Array, index: Array, axis: int) -> Array:
        return self.xp.take(array, index, axis=axis)

    def rows_from(self, table: Array, first: int, count: int) -> Array:
        return table[first : first + count]

    def where(self, condition: Array, value: float, array: Array) -> Array:
        """`array`, in its own dtype, with `value` where `condition` holds."""
        return self.xp.where(condition, self.xp.asarray(value, dtype=array.dtype), array)

    def add_scaled(self, a: Array, b: Array, factor: float) -> Array:
        return a + b * factor

    def add_product(self, a: Array, b: Array, c: Array) -> Array:
        return a + b * c

    def affine(self, digits: Array, matrix: Array, origin: Array) -> Array:
        """`digits @ matrix + origin`, at the dtype's full precision whatever the settings."""
        return digits @ matrix + origin
