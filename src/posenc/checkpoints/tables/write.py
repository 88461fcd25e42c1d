"""Writers of table files. Each takes the rows in blocks, so that no table is held whole."""

import io
import json
import math
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from posenc._arrays import FLOATS
from posenc._errors import InvalidValueError
from posenc._files import atomic_write

# "scheme", "start", "shape" and "dtype", as JSON data.
Description = Mapping[str, Any]
# Rows in row-major order, of shape (n, dim); bfloat16 values come in float32.
Blocks = Iterable[NDArray[Any]]

# The name of the tensor in .safetensors, and the key of the values in .json.
TABLE = "table"

_SAFETENSORS_DTYPES = {"float64": "F64", "float32": "F32", "float16": "F16", "bfloat16": "BF16"}
_SHORTEST_TEXT = len("0.0,")
_VALUES_AT_ONCE = 2**14


def write_table(path: str | os.PathLike[str], description: Description, blocks: Blocks) -> int:
    """Write the format that the ending of `path` names, and return the number of bytes."""
    suffix, dtype = Path(path).suffix.lower(), description["dtype"]
    if suffix not in _ENCODERS:
        raise InvalidValueError(
            f"cannot tell the format of {path}; end its name with one of {', '.join(_ENCODERS)}"
        )
    if suffix == ".npy" and dtype == "bfloat16":
        raise InvalidValueError(
            f"cannot write {path}: the .npy format has no bfloat16; write .safetensors instead"
        )
    each = _SHORTEST_TEXT if suffix in (".csv", ".json") else FLOATS[dtype]
    with atomic_write(path, each * math.prod(description["shape"])) as file:
        file.writelines(_ENCODERS[suffix](description, blocks))
        return file.tell()


def _npy(description: Description, blocks: Blocks) -> Iterator[bytes]:
    dtype, header = description["dtype"], io.BytesIO()
    shape = tuple(description["shape"])
    np.lib.format.write_array_header_1_0(
        header, {"descr": f"<f{FLOATS[dtype]}", "fortran_order": False, "shape": shape}
    )
    yield header.getvalue()
    yield from (_little_endian(block, dtype) for block in blocks)


def _safetensors(description: Description, blocks: Blocks) -> Iterator[bytes]:
    # The safetensors package writes only tensors that are whole in memory.
    dtype, shape = description["dtype"], description["shape"]
    entries = {
        "__metadata__": {key: json.dumps(description[key]) for key in ("scheme", "start")},
        TABLE: {
            "dtype": _SAFETENSORS_DTYPES[dtype],
            "shape": shape,
            "data_offsets": [0, FLOATS[dtype] * math.prod(shape)],
        },
    }
    header = json.dumps(entries, separators=(",", ":")).encode()
    header += b" " * (-len(header) % 8)
    yield len(header).to_bytes(8, "little") + header
    yield from (_little_endian(block, dtype) for block in blocks)


def _little_endian(block: NDArray[Any], dtype: str) -> bytes:
    if dtype == "bfloat16":
        return (block.view(np.uint32) >> 16).astype("<u2").tobytes()
    return block.astype(f"<f{FLOATS[dtype]}", copy=False).tobytes()


def _line(before: str, row: NDArray[Any], after: str) -> Iterator[bytes]:
    """Each value as the shortest decimal that a reader of float64 gets back exactly."""
    for first in range(0, len(row), _VALUES_AT_ONCE):
        values = ",".join(map(repr, row[first : first + _VALUES_AT_ONCE].tolist()))
        yield f"{',' if first else before}{values}".encode()
    yield after.encode()


def _csv(description: Description, blocks: Blocks) -> Iterator[bytes]:
    return (text for block in blocks for row in block for text in _line("", row, "\n"))


def json_chunks(description: Description, blocks: Blocks) -> Iterator[bytes]:
    """The description and the nested lists of the table, with one row on each line."""
    yield f'{json.dumps(description)[:-1]}, "{TABLE}": ['.encode()
    size = description["shape"][:-1]
    # The rows in one list, at each level between the outermost list and a row.
    spans = [math.prod(size[axis:]) for axis in range(1, len(size))]
    for index, row in enumerate(row for block in blocks for row in block):
        opens = "[" * sum(index % span == 0 for span in spans)
        closes = "]" * sum((index + 1) % span == 0 for span in spans)
        yield from _line(f"{',' * bool(index)}\n{opens}[", row, f"]{closes}")
    yield b"\n]}\n"


_ENCODERS: dict[str, Callable[[Description, Blocks], Iterator[bytes]]] = {
    ".npy": _npy,
    ".safetensors": _safetensors,
    ".csv": _csv,
    ".json": json_chunks,
}
