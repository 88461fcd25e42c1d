"""A stored tensor whose values are read only when they are needed."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from posenc._checks import total_memory
from posenc._errors import InvalidValueError, TooLargeError
from posenc.checkpoints.text import FilePath, open_binary

MAX_DIMENSIONS = 32

Values = NDArray[Any]
# Takes an offset and a size, and returns exactly that many bytes.
ByteReader = Callable[[int, int], bytes]


@dataclass(frozen=True, eq=False)
class Tensor:
    """A tensor in a file.

    `fetch(start, stop)` returns that range of the values in row-major order. It returns bfloat16
    values as float32.
    """

    name: str
    file: str
    shape: tuple[int, ...]
    dtype: str
    fetch: Callable[[int, int], Values]

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def label(self) -> str:
        """The tensor's name in messages."""
        return f"{self.name} in {self.file}" if self.name else self.file

    def read(self) -> Values:
        check_memory(self.label, self.size * 8)
        return self.fetch(0, self.size).reshape(self.shape)


def fetch_from_bytes(read: ByteReader, offset: int, dtype: str) -> Callable[[int, int], Values]:
    """Make a `fetch` for contiguous values at `offset`. `dtype` is a NumPy dtype or "bfloat16"."""
    stored = np.dtype("<u2" if dtype == "bfloat16" else dtype)

    def fetch(start: int, stop: int) -> Values:
        data = read(offset + start * stored.itemsize, (stop - start) * stored.itemsize)
        values = np.frombuffer(data, stored)
        return (values.astype(np.uint32) << 16).view(np.float32) if dtype == "bfloat16" else values

    return fetch


def in_memory(load: Callable[[], Values]) -> Callable[[int, int], Values]:
    """Make a `fetch` for values that can only be loaded all at once. They are loaded only once."""
    flat = functools.cache(lambda: load().reshape(-1))
    return lambda start, stop: flat()[start:stop]


def file_reader(path: FilePath) -> ByteReader:
    # A memory map is avoided: its pages count as resident memory, and it crashes the process if the
    # file shrinks.
    def read(offset: int, size: int) -> bytes:
        with open_binary(path) as file:
            file.seek(offset)
            data = file.read(size)
        if len(data) != size:
            raise InvalidValueError(f"{path} is truncated; save or download it again")
        return data

    return read


def is_shape(value: Any) -> bool:
    """Whether a header's entry is a shape that NumPy can hold."""
    return (
        isinstance(value, (list, tuple))
        and len(value) <= MAX_DIMENSIONS
        and all(type(size) is int and size >= 0 for size in value)
        and math.prod(size or 1 for size in value) < 2**56
    )


def check_memory(label: str, size: int) -> None:
    if size > total_memory():
        raise TooLargeError(
            f"{label} needs {size / 1e9:,.1f} GB to read whole, and this machine has "
            f"{total_memory() / 1e9:,.1f} GB of memory; save the table as .npy or .safetensors, "
            "which are read in pieces"
        )
