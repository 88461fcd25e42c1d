"""Reads a preset, a model or a file of tables as named parts that can be compared."""

import os
from collections.abc import Sequence
from dataclasses import dataclass

from posenc import presets
from posenc._errors import InvalidValueError
from posenc.analysis.identify import Match, identify
from posenc.analysis.identify.rows import Rows, as_rows
from posenc.analysis.rotation.dump import Dump, find_dump
from posenc.checkpoints.model import ModelPositions
from posenc.checkpoints.read import read_config
from posenc.checkpoints.source import resolve
from posenc.checkpoints.tables.tensor import Tensor
from posenc.checkpoints.tensors import find_tables, is_table_source, list_tensors
from posenc.schemes.base import Scheme
from posenc.schemes.learned import Learned
from posenc.schemes.sinusoidal import Sinusoidal

# Two presets are compared at this width, which every preset accepts.
_PRESET_WIDTH = 512


@dataclass(frozen=True)
class IdentifiedTable:
    """A table's values, and what `identify` found them to be."""

    rows: Rows  # the width is the last axis, even if the file has it first
    match: Match

    @property
    def transposed(self) -> bool:
        return self.match._transposed


@dataclass(frozen=True)
class Part:
    """One scheme of a model, one table of a file, or a preset."""

    name: str
    scheme: Scheme | None  # None for a table that is neither sinusoidal nor learned
    table: IdentifiedTable | None = None

    @property
    def width(self) -> int | None:
        return self.table.rows.dim if self.table else getattr(self.scheme, "dim", None)


@dataclass(frozen=True)
class Side:
    """One of the two sources, A or B."""

    parts: tuple[Part, ...]
    model: ModelPositions | None = None
    dump: Dump | None = None

    def is_tower(self, part: Part) -> bool:
        """Whether a part belongs to a vision tower or the like, and not to the text model."""
        return self.model is not None and part.name in self.model._others


def read_sides(a: str, b: str, tensors: Sequence[str]) -> tuple[Side, Side]:
    """Read both sources. A preset is built at the width of the other side."""
    names = _tensor_names(a, b, tensors)
    first, second = (
        None if _is_preset(source) else _read(source, name)
        for source, name in zip((a, b), names, strict=True)
    )
    return first or _preset(a, second), second or _preset(b, first)


def model_side(model: ModelPositions) -> Side:
    return Side(tuple(Part(*entry) for entry in model.schemes.items()), model)


def table_part(tensor: Tensor) -> Part:
    rows = as_rows(tensor)
    # This tensor has no batch axes left, so `identify` need not read it all to find them again.
    match = identify(rows.tensor)
    table = IdentifiedTable(rows.channels_last() if match._transposed else rows, match)
    scheme = Learned(rows.count, rows.dim) if match.kind == "learned" else match.scheme
    return Part(tensor.name, scheme, table)


def _is_preset(source: str) -> bool:
    return source in presets._BY_NAME and not os.path.isfile(source)


def _preset(name: str, other: Side | None) -> Side:
    parts = sorted(other.parts if other else (), key=lambda p: not isinstance(p.scheme, Sinusoidal))
    width = next((part.width for part in parts if part.width), _PRESET_WIDTH)
    return Side((Part("", presets._BY_NAME[name](width)),))


def _read(source: str, tensor: str | None) -> Side:
    found = resolve(source)
    if tensor is None and (dump := find_dump(found)):
        return Side((), dump=dump)
    if tensor is not None or is_table_source(found):
        return Side(tuple(map(table_part, find_tables(found, tensor))))
    try:
        model = read_config(found)
    except InvalidValueError as error:
        if "/" in source or found.kind != "hub":
            raise
        raise InvalidValueError(f"{error}. The presets are {', '.join(presets._BY_NAME)}") from None
    return model_side(model)


def _tensor_names(a: str, b: str, tensors: Sequence[str]) -> Sequence[str | None]:
    if len(tensors) > 2:
        raise InvalidValueError(
            f"--tensor is given {len(tensors)} times; give it once for both, or once for each"
        )
    if not tensors:
        return None, None
    wanted = (tensors[0], tensors[-1])
    named = [_names_its_tensors(source) for source in (a, b)]
    if sum(named) < len(tensors):
        source = b if named[0] else a
        raise InvalidValueError(
            f"--tensor picks a table among weights, and {source} has no named tensors; leave it out"
        )
    return [name if has else None for name, has in zip(wanted, named, strict=True)]


def _names_its_tensors(source: str) -> bool:
    if _is_preset(source):
        return False
    found = resolve(source)
    if found.kind == "tensors":
        return list(list_tensors(found)) != [""]
    return found.kind in ("hub", "model", "weights")
