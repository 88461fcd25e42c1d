"""Reading the header of a GGUF file: its metadata, and the location of each tensor.

posenc has its own reader because the gguf package builds an array for each string of the
vocabulary, which takes many seconds and hundreds of megabytes. This one skips the vocabulary.
"""

import math
import os
import struct
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from posenc import _checks
from posenc._errors import InvalidValueError
from posenc.checkpoints.configs.layer_types import MAX_LAYERS
from posenc.checkpoints.text import MAX_DEPTH, MAX_JSON_BYTES, open_binary

_NUMBERS = {0: "u1", 1: "i1", 2: "u2", 3: "i2", 4: "u4", 5: "i4", 6: "f4", 7: "?"}
_NUMBERS |= {10: "u8", 11: "i8", 12: "f8"}
_STRING, _ARRAY = 8, 9
_FLOAT_TENSORS = {0: "f4", 1: "f2"}
# The bits of one value, by tensor type. Every quantised type that is not listed has at least one.
_BITS = {0: 32, 1: 16, 2: 4.5, 8: 8.5, 12: 4.5, 13: 5.5, 14: 6.5625, 30: 16}
_MAX_ENTRIES = 2**17
_MAX_AXES = 8
_READ_AHEAD_BYTES = 2**20


class TensorEntry(NamedTuple):
    size: int
    type: int
    offset: int


class Header(NamedTuple):
    path: Path
    metadata: dict[str, Any]
    tensors: dict[str, TensorEntry]
    byte_order: str

    def floats(self, name: str) -> list[float]:
        """The values of one small tensor."""
        size, tensor_type, offset = self.tensors[name]
        if tensor_type not in _FLOAT_TENSORS or size > _checks.MAX_WIDTH:
            raise InvalidValueError(f"its {name} is not a short list of floats; convert it again")
        dtype = np.dtype(self.byte_order + _FLOAT_TENSORS[tensor_type])
        with open_binary(self.path) as file:
            file.seek(offset)
            return _to_list(np.frombuffer(file.read(size * dtype.itemsize), dtype))


def read_header(path: Path) -> Header:
    """Read a header. Arrays of strings or arrays, or longer than `MAX_LAYERS`, become None."""
    with open_binary(path) as file:
        return _Parser(file, path).header()


class _Parser:
    def __init__(self, file: BinaryIO, path: Path) -> None:
        self.file, self.path = file, path
        self.size = os.fstat(file.fileno()).st_size
        self.data = bytearray()
        self.at = 0
        self.order = "<"

    def header(self) -> Header:
        if self.size < 4 or self.take(4) != b"GGUF":
            raise InvalidValueError(f"{self.path} is not a GGUF file: it does not start with GGUF")
        version_bytes = self.take(4)
        self.order = ">" if version_bytes[:2] == b"\0\0" else "<"
        if (version := struct.unpack(self.order + "I", version_bytes)[0]) not in (2, 3):
            raise InvalidValueError(
                f"{self.path} has GGUF version {version}; posenc reads versions 2 and 3"
            )
        tensor_count, key_count = self.count("tensors"), self.count("keys")
        metadata: dict[str, Any] = {}
        for _ in range(key_count):
            key, value = self.string(), self.value(self.integer("I"), 0)
            if metadata.setdefault(key, value) is not value and metadata[key] != value:
                raise self.damaged(f"it gives {_checks.show(key)} twice")
        entries = [self.tensor() for _ in range(tensor_count)]

        alignment = metadata.get("general.alignment", 32)
        if not _checks.is_integer(alignment) or alignment < 1:
            raise self.damaged(f"its general.alignment is {_checks.show(alignment)}")
        start = self.at + -self.at % alignment
        tensors = {name: entry._replace(offset=start + entry.offset) for name, entry in entries}
        for name, (size, tensor_type, offset) in tensors.items():
            if size and offset + size * _BITS.get(tensor_type, 1) / 8 > self.size:
                raise self.truncated(f"the tensor {_checks.show(name)}")
        return Header(self.path, metadata, tensors, self.order)

    def tensor(self) -> tuple[str, TensorEntry]:
        name, axes = self.string(), self.integer("I")
        if axes > _MAX_AXES:
            raise self.damaged(f"the tensor {_checks.show(name)} has {axes:,} axes")
        size = math.prod(self.integer("Q") for _ in range(axes))
        return name, TensorEntry(size, self.integer("I"), self.integer("Q"))

    def value(self, value_type: int, depth: int) -> Any:
        if value_type == _STRING:
            return self.string()
        if value_type != _ARRAY:
            return _to_list(self.numbers(value_type, 1))[0]
        item_type = self.integer("I")
        if item_type == _STRING:
            self.skip_strings(self.integer("Q"))
        elif item_type == _ARRAY:
            if depth == MAX_DEPTH:
                raise self.damaged(f"it is nested deeper than the limit of {MAX_DEPTH} levels")
            for _ in range(self.count("arrays in one array")):
                self.value(_ARRAY, depth + 1)
        elif len(numbers := self.numbers(item_type, self.integer("Q"))) <= MAX_LAYERS:
            return numbers.tolist()
        return None

    def numbers(self, value_type: int, count: int) -> Any:
        if value_type not in _NUMBERS:
            raise self.damaged(f"a value before byte {self.at:,} has the unknown type {value_type}")
        dtype = np.dtype(self.order + _NUMBERS[value_type])
        return np.frombuffer(self.take(count * dtype.itemsize), dtype)

    def skip_strings(self, count: int) -> None:
        self.load(self.at + 8 * count)
        length_at, data, at = struct.Struct(self.order + "Q").unpack_from, self.data, self.at
        for _ in range(count):
            if at + 8 > len(data):
                self.load(at + 8)
            at += 8 + length_at(data, at)[0]
        self.load(at)
        self.at = at

    def string(self) -> str:
        return self.take(self.integer("Q")).decode("utf-8", errors="replace")

    def count(self, what: str) -> int:
        count = self.integer("Q")
        if count > _MAX_ENTRIES:
            raise self.damaged(f"it lists {count:,} {what}, over the limit of {_MAX_ENTRIES:,}")
        return count

    def integer(self, code: str) -> int:
        return int(struct.unpack(self.order + code, self.take(4 if code == "I" else 8))[0])

    def take(self, size: int) -> bytearray:
        self.load(self.at + size)
        self.at += size
        return self.data[self.at - size : self.at]

    def load(self, end: int) -> None:
        """Make sure that `data` holds the file's first `end` bytes."""
        if end <= len(self.data):
            return
        if MAX_JSON_BYTES < end <= self.size:
            raise self.damaged(f"its header is over the limit of {MAX_JSON_BYTES // 2**20} MB")
        if end <= self.size:
            self.data += self.file.read(end - len(self.data) + _READ_AHEAD_BYTES)
        if end > len(self.data):
            raise self.truncated("its header")

    def truncated(self, what: str) -> InvalidValueError:
        return InvalidValueError(
            f"{self.path} is truncated: {what} runs past the end of its {self.size:,} bytes; "
            "download it again"
        )

    def damaged(self, cause: str) -> InvalidValueError:
        return InvalidValueError(f"{self.path} is damaged: {cause}; download or convert it again")


def _to_list(numbers: Any) -> list[Any]:
    """Convert to a list. A float32 becomes its shortest decimal: 0.1, not 0.10000000149."""
    if numbers.dtype.kind == "f" and numbers.itemsize == 4:
        return [float(str(number)) for number in numbers]
    return list(numbers.tolist())
