"""Copying weights while their position tables grow. Only those tables are held in memory."""

import json
import re
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import numpy as np

from posenc._arrays import FLOATS
from posenc._errors import InvalidValueError
from posenc._extras import require
from posenc.checkpoints.extension.folder import ModelFolder
from posenc.checkpoints.extension.plan import Extension
from posenc.checkpoints.extension.tables import find_growth, holds_ids
from posenc.checkpoints.source import resolve
from posenc.checkpoints.tables.formats import is_index
from posenc.checkpoints.tables.tensor import Tensor, file_reader
from posenc.checkpoints.tensors import list_tensors
from posenc.checkpoints.text import read_json

_CHUNK_BYTES = 2**22
_TENSOR_FILES = (".safetensors", ".bin", ".pt", ".pth", ".ckpt", ".h5", ".msgpack", ".npz")
# transformers puts a variant's name after "index", and diffusers once put it first.
_INDEX = re.compile(r".*\.safetensors\.index(\.[^/]+)?\.json")


class GrownTable(NamedTuple):
    """A stored table, its values at the new length, and the number of rows that were added."""

    tensor: Tensor
    values: np.ndarray
    added: int


# The tables that grow, by the name of their file.
GrownTables = dict[str, list[GrownTable]]


def grow_tables(folder: ModelFolder, extension: Extension) -> tuple[GrownTables, list[str]]:
    """Grow the tables of the main weights and of every variant, and return them with notes.

    A variant whose table cannot grow is left out of `folder`.
    """
    if not extension.growths:
        return {}, []
    tables = {
        name: [
            _grown(tensor, extension)
            for tensor in _tensors(folder, name)
            if find_growth(extension.growths, tensor.name, tensor.shape)
        ]
        for name in folder.main_weights()
    }
    main = [table for each in tables.values() for table in each]
    if extension.needs_weights and all(holds_ids(table.tensor.name) for table in main):
        raise InvalidValueError(
            f"the weights of {folder.source.name} hold no position table that fits its config's "
            f"{extension.growths[0].scheme}; check that they belong together"
        )
    for name in folder.own_files():
        if name.endswith(".safetensors") and name not in tables:
            try:
                copies = [each for each in _tensors(folder, name) if _is_copy(each, main)]
                tables[name] = [_grown(tensor, extension) for tensor in copies]
            except InvalidValueError as error:
                folder.leave_out(name, str(error))
    notes = _notes(folder, tables) if main else []
    return {name: each for name, each in tables.items() if each}, notes


def updated_indexes(folder: ModelFolder, tables: GrownTables) -> dict[str, Any]:
    """Return the new content of each shard index whose total size changes as the tables grow."""
    indexes = {}
    for name in filter(_INDEX.fullmatch, folder.own_files() if tables else ()):
        index = read_json(folder.root / name)
        totals = index.get("metadata") if is_index(index) else None
        if not isinstance(totals, dict):
            continue
        for shard in set(map(str, index["weight_map"].values())):
            for tensor, values, _ in tables.get(str(PurePosixPath(name).parent / shard), ()):
                for key, unit in (("total_parameters", 1), ("total_size", values.itemsize)):
                    if isinstance(totals.get(key), int):
                        totals[key] += (values.size - tensor.size) * unit
                        indexes[name] = index
    return indexes


def rewrite(path: Path, target: Path, tables: list[GrownTable]) -> None:
    """Copy a safetensors file, with the new values of its `tables`."""
    # list_tensors has already checked the header. The safetensors library is not used, because it
    # would hold the whole file in memory twice.
    read = file_reader(path)
    origin = 8 + int.from_bytes(read(0, 8), "little")
    header = json.loads(read(8, origin - 8))
    grown = {table.tensor.name: table.values for table in tables}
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
    with open(target, "xb") as file:
        file.write(len(text).to_bytes(8, "little") + text)
        for name in order:
            if name in grown:
                file.write(grown[name].tobytes())
                continue
            first, last = spans[name]
            for start in range(first, last, _CHUNK_BYTES):
                file.write(read(origin + start, min(_CHUNK_BYTES, last - start)))


def _tensors(folder: ModelFolder, name: str) -> list[Tensor]:
    return list(list_tensors(resolve(folder.root / name)).values())


def _is_copy(tensor: Tensor, tables: list[GrownTable]) -> bool:
    """Whether a tensor is a copy of one of `tables`, with or without the base model's prefix."""
    for table, _, _ in tables:
        short, long = sorted((tensor.name, table.name), key=len)
        if short == long or (long.endswith(f".{short}") and tensor.shape == table.shape):
            return True
    return False


def _grown(tensor: Tensor, extension: Extension) -> GrownTable:
    if tensor.dtype not in FLOATS and not holds_ids(tensor.name):
        raise InvalidValueError(
            f"{tensor.label} has dtype {tensor.dtype}; extend the model before it is quantised"
        )
    growth = find_growth(extension.growths, tensor.name, tensor.shape)
    if growth is None:
        raise InvalidValueError(
            f"{tensor.label} has shape {tensor.shape}, which does not fit the config"
        )
    dtype = tensor.dtype
    if holds_ids(tensor.name):
        # Position ids keep counting up, and token type ids stay zero.
        ids = tensor.read()
        more = ids[:, -1:] + np.diff(ids[:, -2:]) * np.arange(1, growth.added + 1, dtype=ids.dtype)
        return GrownTable(tensor, np.concatenate([ids, more], 1), growth.added)
    if dtype == "bfloat16":
        dtype = require("ml_dtypes", "resizing a bfloat16 table").bfloat16
    return GrownTable(tensor, np.asarray(growth.apply(tensor.read()).astype(dtype)), growth.added)


def _notes(folder: ModelFolder, tables: GrownTables) -> list[str]:
    places: dict[str, list[str]] = {}
    for name, each in tables.items():
        for tensor, _, added in each:
            axis, unit = (1, "ids") if holds_ids(tensor.name) else (0, "rows")
            size = tensor.shape[axis]
            change = f"{tensor.name} grows from {size:,} to {size + added:,} {unit}"
            places.setdefault(change, []).append(name)
    notes = [f"{change} in {', '.join(names)}" for change, names in places.items()]
    # Only the files in `tables` were searched for a table.
    others = [
        name
        for name in folder.files
        if name.endswith(_TENSOR_FILES) and name not in (*tables, "training_args.bin")
    ]
    if others:
        notes.append(
            f"copied unchanged, so any position table there keeps its length: {', '.join(others)}"
        )
    return notes
