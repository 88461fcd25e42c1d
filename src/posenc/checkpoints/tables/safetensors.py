"""Reading safetensors files.

The safetensors library is not used, for three reasons: it cannot give NumPy a bfloat16 tensor
without an optional package, it keeps every page that it reads mapped in memory, and it cannot read
byte ranges from the hub. This reader accepts and refuses the same headers as that library.
"""

import json
import math
import re
from typing import Any

import numpy as np

from posenc import _checks
from posenc._errors import InvalidValueError
from posenc.checkpoints.tables.tensor import ByteReader, Tensor, Values, fetch_from_bytes, is_shape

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
# The bits of one value, for every dtype of the format.
_BITS = {
    **{code: 8 * np.dtype(name).itemsize for code, name in _DTYPES.items() if code != "BF16"},
    **{f"F8_{kind}": 8 for kind in ("E5M2", "E4M3", "E8M0", "E5M2FNUZ", "E4M3FNUZ")},
    "BF16": 16,
    "F4": 4,
    "F6_E2M3": 6,
    "F6_E3M2": 6,
    "C64": 64,
}
_FIELDS = ("dtype", "shape", "data_offsets")
_METADATA = "__metadata__"


def list_safetensors(file: str, size: int, read: ByteReader) -> dict[str, Tensor]:
    """List the tensors of a file of `size` bytes, reading only its header."""
    data_start, header = _header(file, size, read)
    metadata = header.pop(_METADATA, None)
    is_text = isinstance(metadata, dict) and all(type(text) is str for text in metadata.values())
    if metadata is not None and not is_text:
        raise _damaged(file, "its metadata is not a map of strings")
    entries = {name: _entry(file, name, entry, size - data_start) for name, entry in header.items()}
    end = 0
    for name, (_, _, span) in sorted(entries.items(), key=lambda item: item[1][2]):
        if span[0] != end:
            fault = "overlaps" if span[0] < end else "leaves a gap after"
            raise _damaged(file, f"the tensor {_checks.show(name)} {fault} what comes before it")
        end = span[1]
    if data_start + end != size:
        raise _damaged(file, f"it has {size - data_start - end:,} bytes after its last tensor")
    return {
        name: _tensor(name, file, code, shape, read, data_start + span[0])
        for name, (code, shape, span) in entries.items()
    }


def _header(file: str, size: int, read: ByteReader) -> tuple[int, dict[str, Any]]:
    """Return the offset at which the values begin, and the header's JSON object."""
    if size < 10:
        raise InvalidValueError(f"{file} is truncated: it has {size} bytes; download it again")
    length = int.from_bytes(read(0, 8), "little")
    if length > MAX_HEADER_BYTES:
        raise InvalidValueError(
            f"{file} is not a safetensors file: it does not begin with the size of a JSON header "
            f"of at most {MAX_HEADER_BYTES:,} bytes; download it again"
        )
    if 8 + length > size:
        raise InvalidValueError(
            f"{file} is truncated: its header claims {length:,} bytes of a file of {size:,}; "
            "download it again"
        )
    data = read(8, length)
    try:
        header = json.loads(data.decode(), object_pairs_hook=_object)
        # Python's parser also accepts NaN and unpaired surrogates, which are not valid JSON.
        json.dumps(header, ensure_ascii=False, allow_nan=False).encode()
    except (ValueError, RecursionError):
        header = None
    if not isinstance(header, dict):
        raise _damaged(file, "its header is not a valid JSON object")
    return 8 + length, header


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Build a JSON object, refusing a repeat of one of the format's own keys.

    If two tensors have the same name, the last one is kept.
    """
    keys = [key for key, _ in pairs if key == _METADATA or key in _FIELDS]
    if len(set(keys)) < len(keys):
        raise ValueError
    return dict(pairs)


def _entry(
    file: str, name: str, entry: Any, data_size: int
) -> tuple[str, tuple[int, ...], list[int]]:
    """Check a tensor's entry. Return its dtype, its shape and its byte range after the header."""
    tensor = f"the tensor {_checks.show(name)}"
    fields: Any = [entry.get(key) for key in _FIELDS] if isinstance(entry, dict) else entry
    code, shape, span = fields if type(fields) is list and len(fields) == 3 else (None, (), None)
    if not (isinstance(code, str) and is_shape(shape)):
        raise _damaged(file, f"{tensor} has no valid dtype and shape")
    if code not in _BITS:
        raise InvalidValueError(
            f"{file} is damaged, or newer than posenc: {tensor} has the unknown dtype "
            f"{_checks.show(code)}; save the table in a file of its own"
        )
    if not (isinstance(span, list) and [type(n) for n in span] == [int, int] and min(span) >= 0):
        raise _damaged(file, f"{tensor} has no valid place in the file")
    if span[1] > data_size:
        raise InvalidValueError(
            f"{file} is truncated: {tensor} ends {_checks.show(span[1] - data_size)} bytes past "
            "the end of the file; download it again"
        )
    if 8 * (span[1] - span[0]) != math.prod(shape) * _BITS[code]:
        raise _damaged(
            file, f"{tensor} of shape {tuple(shape)} does not fill its place in the file"
        )
    return code, tuple(shape), span


def _tensor(
    name: str, file: str, code: str, shape: tuple[int, ...], read: ByteReader, offset: int
) -> Tensor:
    if code in _DTYPES:
        dtype = "bfloat16" if code == "BF16" else np.dtype(_DTYPES[code]).name
        return Tensor(name, file, shape, dtype, fetch_from_bytes(read, offset, _DTYPES[code]))

    # Fail only when this tensor is read, so that a quantised weight does not block the others.
    def refuse(start: int, stop: int) -> Values:
        raise InvalidValueError(
            f"{name} in {file} has dtype {code}, which posenc does not read; save it as float32"
        )

    return Tensor(name, file, shape, re.sub(r"^f(?=\d)", "float", code.lower()), refuse)


def _damaged(file: str, fault: str) -> InvalidValueError:
    return InvalidValueError(f"{file} is damaged: {fault}; download it again")
