"""Listing the tensors of a file, a model folder or a model on the hub."""

import re
from pathlib import Path
from typing import Any

from posenc import _checks
from posenc._errors import InvalidValueError
from posenc.checkpoints.hub import HubModel
from posenc.checkpoints.source import Source
from posenc.checkpoints.tables.choice import choose, listed, position_tables
from posenc.checkpoints.tables.csv import list_csv
from posenc.checkpoints.tables.formats import INDEX, WEIGHTS, format_of, is_index, weight_files
from posenc.checkpoints.tables.json import holds_tables, list_json, read_table_json
from posenc.checkpoints.tables.numpy import is_npz, list_npy, list_npz
from posenc.checkpoints.tables.safetensors import list_safetensors
from posenc.checkpoints.tables.tensor import Tensor, file_reader
from posenc.checkpoints.tables.torch import list_torch
from posenc.checkpoints.text import read_json

# The file names that a model's weights may have, in order of preference. The last two match
# diffusers, which does not call its files "model".
_HUB_WEIGHTS = (WEIGHTS, INDEX, r"\w+\.safetensors\.index\.json", r"\w+\.safetensors")


def find_tables(source: Source, name: str | None = None) -> list[Tensor]:
    """Return a source's position tables (at least one), or the one tensor that `name` picks."""
    tensors = list_tensors(source)
    if name is not None:
        return [choose(tensors, name, source.name)]
    if tables := position_tables(tensors):
        return tables
    if not tensors:
        raise InvalidValueError(
            f"{source.name} holds no tensors; give a table or a model's weights"
        )
    raise InvalidValueError(
        f"{source.name} has no tensor that is named like a position table; pick one with --tensor "
        f"(it has {listed(tensors.values())}). A RoPE, ALiBi or T5 model has no such table: give "
        "its config.json. The dump of a port names its arrays before and after, cos and sin, or "
        "inv_freq"
    )


def is_table_source(source: Source) -> bool:
    """Whether to read a source as tables. Weights without a table are read through their config."""
    if source.kind == "weights":
        return bool(position_tables(list_tensors(source)))
    return source.kind == "tensors"


def list_tensors(source: Source) -> dict[str, Tensor]:
    """Return each tensor by name. The single array of a .npy or .csv file is named "".

    For a binary format, this reads only the headers.
    """
    if source.hub:
        return _list_hub(source.hub)
    if not source.path.is_dir():
        return _list_file(source.path)
    files = weight_files(source.path)
    if not files:
        raise InvalidValueError(
            f"{source.path} holds no .safetensors or .bin weights; give the path of a table's file"
        )
    return _merge([_list_file(file) for file in files])


def _list_file(path: Path, *, shard: bool = False) -> dict[str, Tensor]:
    kind = format_of(path)
    if kind == "safetensors":
        return list_safetensors(str(path), path.stat().st_size, file_reader(path))
    if kind == "npy":
        return list_npy(path)
    if kind == "zip" and is_npz(path):
        return list_npz(path)
    if kind in ("zip", "torch"):
        return list_torch(path)
    if kind == "csv":
        return list_csv(path)
    if kind == "json" and not shard:
        value = read_table_json(path)
        if is_index(value):
            names = shards(value, path)
            return _merge([_list_file(path.with_name(name), shard=True) for name in names])
        if holds_tables(value):
            return list_json(value, path)
    raise InvalidValueError(
        f"{path} holds no tensors that posenc reads; give a .npy, .npz, .safetensors, .csv or "
        ".json table, or a torch checkpoint"
    )


def _list_hub(model: HubModel) -> dict[str, Tensor]:
    found = (list(filter(re.compile(pattern).fullmatch, model.files)) for pattern in _HUB_WEIGHTS)
    names = next(filter(None, found), None)
    if not names:
        raise model.unlisted or InvalidValueError(
            f"{model.name} has no {WEIGHTS} on the hub; download its weights and give their path"
        )
    if names[0].endswith(".json"):
        index = model.fetch(names[0])
        names = shards(read_json(index), index)
    for name in sorted(set(names) - model.files.keys()):
        raise model.unlisted or InvalidValueError(
            f"{model.name} lists the shard {name}, which the hub does not have"
        )
    return _merge(
        [list_safetensors(model.name, model.files[name], model.reader(name)) for name in names]
    )


def shards(index: Any, path: Path) -> list[str]:
    """The names of the shard files that a weights index lists."""
    names: list[Any] = list(index["weight_map"].values()) if is_index(index) else [None]
    for name in names:
        if not isinstance(name, str) or name in ("", "..") or Path(name).name != name:
            raise InvalidValueError(
                f"{path} is not a valid index: it gives {_checks.show(name)} as a shard, which "
                "must be the name of a file beside it"
            )
    return sorted(set(names))


def _merge(parts: list[dict[str, Tensor]]) -> dict[str, Tensor]:
    tensors: dict[str, Tensor] = {}
    for part in parts:
        for name in part.keys() & tensors.keys():
            raise InvalidValueError(
                f"{tensors[name].file} and {part[name].file} both hold the tensor "
                f"{_checks.show(name)}; give one of the files"
            )
        tensors.update(part)
    return tensors
