"""Checks of scalar arguments. Each returns the value in its canonical type."""

import contextlib
import functools
import math
import numbers
import operator
import os
import reprlib
from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

import numpy as np

from posenc._errors import InvalidTypeError, InvalidValueError, TooLargeError

_Text = TypeVar("_Text", bound=str)

MAX_WIDTH = 2**20
MAX_POSITION = 2**53
# Anything smaller is allocated without asking the operating system first.
_ALWAYS_FITS = 2**26
# Stands in for the real size where the platform has no `sysconf`.
_ASSUMED = 2**40
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def show(value: object) -> str:
    """A short repr for an error message."""
    if isinstance(value, int) and value.bit_length() > 256:
        return f"an integer of {value.bit_length()} bits"
    return reprlib.repr(value)


def is_integer(value: object) -> bool:
    """Whether `value` is a scalar integer, counting the symbolic sizes of a torch trace."""
    if isinstance(value, int):
        return not isinstance(value, bool)
    return isinstance(value, np.integer) or type(value).__name__ == "SymInt"


def integer(name: str, value: Any, low: int | None = None, high: int | None = None) -> int:
    if not is_integer(value):
        raise InvalidTypeError(f"{name} must be an integer, got {show(value)}")
    number = operator.index(value)
    if low is not None and number < low:
        raise InvalidValueError(f"{name} must be at least {low:,}, got {show(number)}")
    if high is not None and number > high:
        raise InvalidValueError(f"{name} must be at most {high:,}, got {show(number)}")
    return number


def count(name: str, value: Any) -> int:
    """A length. A symbolic one stays symbolic, where `integer` would fix it to one value."""
    if isinstance(value, np.integer) or not is_integer(value) or value < 0:
        return integer(name, value, 0)
    return value  # type: ignore[no-any-return]


def width(name: str, value: Any) -> int:
    return integer(name, value, 1, MAX_WIDTH)


def real(name: str, value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, (int, float, numbers.Real)):
        raise InvalidTypeError(f"{name} must be a number, got {show(value)}")
    if (isinstance(value, int) and value.bit_length() > 1023) or not math.isfinite(value):
        raise InvalidValueError(f"{name} must be finite, got {show(value)}")
    return float(value)


def positive(name: str, value: Any) -> float:
    number = real(name, value)
    if number <= 0:
        raise InvalidValueError(f"{name} must be positive, got {show(value)}")
    return number


def sequence(name: str, values: Any) -> tuple[Any, ...]:
    if hasattr(values, "tolist"):
        values = values.tolist()
    if isinstance(values, (str, bytes, dict, set)) or not isinstance(values, Iterable):
        raise InvalidTypeError(f"{name} must be a sequence of numbers, got {show(values)}")
    return tuple(values)


def flag(name: str, value: Any) -> bool:
    if not isinstance(value, (bool, np.bool_)):
        raise InvalidTypeError(f"{name} must be True or False, got {show(value)}")
    return bool(value)


def choice(name: str, value: Any, options: Sequence[_Text]) -> _Text:
    if not isinstance(value, str) or value not in options:
        listed = ", ".join(repr(option) for option in options)
        raise InvalidValueError(f"{name} must be one of {listed}; got {show(value)}")
    return options[options.index(value)]


def grid_shape(name: str, shape: Any) -> tuple[int, ...]:
    sizes = tuple(count(f"each entry of {name}", size) for size in sequence(name, shape))
    if not sizes:
        raise InvalidValueError(f"{name} is empty; give one size for each axis, such as (14, 14)")
    return sizes


def position_range(low: float, high: float) -> None:
    """Refuse positions past 2^53, where float64 stops holding every integer."""
    for position in (low, high):
        if abs(position) > MAX_POSITION:
            raise InvalidValueError(
                f"positions must lie within ±2^53 ({MAX_POSITION:,}), got {show(position)}; "
                "count from a nearer origin or in a coarser unit"
            )


@functools.cache
def total_memory() -> int:
    """Bytes of physical memory, or the container's limit where that is lower."""
    total = _ASSUMED
    with contextlib.suppress(AttributeError, ValueError, OSError):
        total = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    for path in _CONTAINER_LIMITS:
        with contextlib.suppress(ValueError, OSError), open(path) as file:
            total = min(total, int(file.read()))
    return total


def check_fits(shape: Sequence[int], itemsize: int) -> None:
    size = math.prod(shape) * itemsize
    if size > _ALWAYS_FITS and size > total_memory():
        raise TooLargeError(
            f"a result of shape {tuple(shape)} needs {size // 10**9:,} GB, and this machine has "
            f"{total_memory() / 1e9:,.1f} GB of memory; compute it in pieces, with `start` or "
            "with fewer positions"
        )
