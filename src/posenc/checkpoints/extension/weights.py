"""Weights copied with their position tables grown. No other tensor is held in memory."""

import json
import shutil
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from posenc._backends import FLOATS
from posenc._errors import InvalidValueError
from posenc._extras import require
from posenc.checkpoints.extension.plan import Extension
from posenc.checkpoints.extension.tables import Growth, growth_of
from posenc.checkpoints.source import resolve
from posenc.checkpoints.tables.read import list_tensors
from posenc.checkpoints.tables.tensor import Tensor, file_reader

_PIECE = 2**22

Tables = dict[Tensor, Growth]


def find_tables(folder: Path, files: list[Path], extension: Extension) -> Tables:
    """The tensors in a model's files that must grow."""
    if not extension.growths:
        return {}
    if not any(file.suffix == ".safetensors" for file in files):
        raise InvalidValueError(
            f"{folder} has no .safetensors weights, and extend rewrites no other kind; load the "
            "model, call posenc.hf.extend on it, and save it"
        )
    tables = {
        tensor: growth
        for tensor in list_tensors(resolve(folder)).values()
        if (growth := growth_of(extension.growths, tensor.name, tensor.shape))
    }
    if extension.needs_weights and not tables:
        raise InvalidValueError(
            f"the weights in {folder} hold no position table that fits its config's "
            f"{extension.growths[0].scheme}; check that they belong together"
        )
    return tables


def copy(source: Path, target: Path, tables: Tables) -> None:
    """Copy any file of a model, growing those of `tables` that it holds."""
    own = {tensor: growth for tensor, growth in tables.items() if Path(tensor.file) == source}
    if not own:
        shutil.copyfile(source, target)
        return
    with open(target, "xb") as file:
        _rewrite(source, file, own)


def recounted(index: dict[str, Any], tables: Tables) -> dict[str, Any]:
    """The index of a sharded model, with its totals brought up to date."""
    totals = index.get("metadata")
    for tensor, growth in tables.items():
        for key, unit in (("total_parameters", 1), ("total_size", FLOATS[tensor.dtype])):
            if isinstance(totals, dict) and isinstance(totals.get(key), int):
                totals[key] += growth.added * growth.scheme.dim * unit
    return index


def _rewrite(path: Path, file: BinaryIO, tables: Tables) -> None:
    # list_tensors has checked the header. The format's library would hold the whole file twice.
    read = file_reader(path)
    origin = 8 + int.from_bytes(read(0, 8), "little")
    header = json.loads(read(8, origin - 8))
    grown = {tensor.name: _grown(tensor, growth) for tensor, growth in tables.items()}
    spans = {
        name: entry["data_offsets"] for name, entry in header.items() if name != "__metadata__"
    }
    order, end = sorted(spans, key=spans.__getitem__), 0
    for name in order:
        size = grown[name].nbytes if name in grown else spans[name][1] - spans[name][0]
        header[name]["data_offsets"] = [end, end + size]
        end += size
    for name, table in grown.items():
        header[name]["shape"] = table.shape

    text = json.dumps(header, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    file.write(len(text).to_bytes(8, "little") + text)
    for name in order:
        if name in grown:
            file.write(grown[name].tobytes())
            continue
        first, last = spans[name]
        for start in range(first, last, _PIECE):
            file.write(read(origin + start, min(_PIECE, last - start)))


def _grown(tensor: Tensor, growth: Growth) -> np.ndarray:
    if tensor.dtype not in FLOATS:
        raise InvalidValueError(
            f"{tensor.label} has dtype {tensor.dtype}; extend the model before it is quantised"
        )
    dtype = tensor.dtype
    if dtype == "bfloat16":
        dtype = require("ml_dtypes", "resizing a bfloat16 table").bfloat16
    return np.asarray(growth.apply(tensor.read()).astype(dtype))
