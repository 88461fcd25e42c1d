"""safetensors files.

The header is read here because the format's library cannot give NumPy a bfloat16 tensor without
an optional package, maps every page that it reads, and cannot read by byte ranges from the hub.
"""

import json
import math
import re
from typing import Any

import numpy as np

from posenc import _checks
from posenc._errors import InvalidValueError
from posenc.checkpoints.tables.tensor import ByteReader, Tensor, Values, in_bytes, is_shape

# The format's own limit.
MAX_HEADER_BYTES = 100_000_000

_DTYPES = {
    "F64": "<f8",
    "F32": "<f4",
    "F16": "<f2",
    "BF16": "bfloat16",
    "BOOL": "?",
    **{f"{kind}{8 * size}": f"<{kind.lower()}{size}" for kind in "IU" for size in (1, 2, 4, 8)},
}


def list_safetensors(file: str, size: int, read: ByteReader) -> dict[str, Tensor]:
    """The tensors of a file of `size` bytes, from its header alone."""
    if size < 10:
        raise InvalidValueError(f"{file} is truncated: it has {size} bytes; download it again")
    head = read(0, 9)
    length = int.from_bytes(head[:8], "little")
    if head[8:] != b"{" or length > MAX_HEADER_BYTES:
        raise InvalidValueError(
            f"{file} is not a safetensors file: it does not begin with the size of a JSON header "
            f"of at most {MAX_HEADER_BYTES:,} bytes; download it again"
        )
    if 8 + length > size:
        raise InvalidValueError(
            f"{file} is truncated: its header claims {length:,} bytes of a file of {size:,}; "
            "download it again"
        )
    try:
        header = json.loads(read(8, length).decode())
    except (ValueError, RecursionError):
        raise InvalidValueError(
            f"{file} is damaged: its header is not valid JSON; download it again"
        ) from None
    return {
        name: _tensor(name, entry, file, size, read, 8 + length)
        for name, entry in header.items()
        if name != "__metadata__"
    }


def _tensor(name: str, entry: Any, file: str, size: int, read: ByteReader, origin: int) -> Tensor:
    def damaged(fault: str) -> InvalidValueError:
        return InvalidValueError(
            f"{file} is damaged: the tensor {_checks.show(name)} {fault}; download it again"
        )

    fields = entry if isinstance(entry, dict) else {}
    code, shape, span = (fields.get(key, ()) for key in ("dtype", "shape", "data_offsets"))
    if not (isinstance(code, str) and "shape" in fields and is_shape(shape)):
        raise damaged("has no valid dtype and shape")
    if not (isinstance(span, list) and [type(n) for n in span] == [int, int] and min(span) >= 0):
        raise damaged("has no valid place in the file")
    if origin + span[1] > size:
        raise InvalidValueError(
            f"{file} is truncated: the tensor {_checks.show(name)} ends at byte "
            f"{_checks.show(origin + span[1])} of a file of {size:,}; download it again"
        )
    if code not in _DTYPES:
        # A quantised weight must not keep the file's other tensors from being read.
        def refuse(start: int, stop: int) -> Values:
            raise InvalidValueError(
                f"{name} in {file} has dtype {code}, which posenc does not read; save it as float32"
            )

        return Tensor(name, file, tuple(shape), re.sub(r"^f(?=\d)", "float", code.lower()), refuse)

    stored = np.dtype("u2" if code == "BF16" else _DTYPES[code])
    if span[1] - span[0] != math.prod(shape) * stored.itemsize:
        raise damaged(f"of shape {tuple(shape)} does not fill its place in the file")
    dtype = "bfloat16" if code == "BF16" else stored.name
    return Tensor(name, file, tuple(shape), dtype, in_bytes(read, origin + span[0], _DTYPES[code]))
