"""Data frames in JSON, in each of the forms that pandas' `to_json` writes."""

import json
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from posenc import _checks
from posenc._errors import InvalidValueError
from posenc.checkpoints.tables.cells import Row, is_fraction, is_label_name, parse_row
from posenc.checkpoints.tables.columns import in_order, is_numbered, read_columns
from posenc.checkpoints.tables.tensor import Values

# Rounding to bfloat16 or to two decimals leaves a sinusoid's squared norms within this share.
_EVEN = 0.02


@dataclass(frozen=True)
class Frame:
    """Rows of cells of one length, with the names of the columns and of the rows, or with none."""

    rows: list[list[Any]]
    names: list[str]
    index: list[str]

    def read(self, label: str) -> Values:
        """The values, without the columns that label the rows."""
        if not self.index:
            return self._values(label)
        # The forms "columns" and "index" are each other's transpose, and the file does not say
        # which it is. The first is the default, so the second needs a sign.
        turned = Frame(
            [list(cells) for cells in zip(*self.rows, strict=True)], self.index, self.names
        )
        readings = [_attempt(frame, label) for frame in (self, turned)]
        default, other = map(_spread_of_norms, readings)
        if min(default, other) < _EVEN:
            is_turned = other < default
        else:
            is_turned = _name_columns(self.index) and not _name_columns(self.names)
        values = readings[is_turned]
        return (turned if is_turned else self)._values(label) if values is None else values

    def has_fractions(self) -> bool:
        return any(is_fraction(np.array(_parse(0, cells).numbers)).any() for cells in self.rows)

    def _values(self, label: str) -> Values:
        def place(row: Row, column: int) -> str:
            name = _checks.show(self.names[column]) if self.names else column
            return f"row {row.line:,}, column {name}"

        order = in_order(self.index) or range(len(self.rows))
        rows = [_parse(number, self.rows[index]) for number, index in enumerate(order)]
        return read_columns(label, rows, self.names, place)[0]


def as_frame(value: Any, names: Any = None) -> Frame | None:
    """The frame that JSON data is, if any. `names` are the columns of the form "split"."""
    items = list(value.values()) if isinstance(value, dict) else value
    if not isinstance(items, list) or not items:
        return None
    if all(isinstance(item, dict) for item in items):
        keys = list(dict.fromkeys(key for item in items for key in item))
        # Objects that share few of their keys are no rows.
        if 2 * sum(map(len, items)) <= len(items) * len(keys):
            return None
        lists = [[item.get(key) for key in keys] for item in items]
    elif all(isinstance(item, list) and len(item) == len(items[0]) > 0 for item in items):
        keys, lists = [], items
    else:
        return None
    if any(isinstance(cell, (dict, list)) for cell in lists[0]):
        return None
    if isinstance(value, dict):
        rows = [list(cells) for cells in zip(*lists, strict=True)]
        return Frame(rows, list(value), keys or [str(i) for i in range(len(rows))])
    if not keys and isinstance(names, list) and len(names) == len(lists[0]):
        keys = [str(name) for name in names]
    return Frame(lists, keys, [])


def _parse(number: int, cells: list[Any]) -> Row:
    plain = (str, float, int)
    return parse_row(number, [str(c) if type(c) in plain else json.dumps(c) for c in cells])


def _attempt(frame: Frame, label: str) -> Values | None:
    try:
        return frame._values(label)
    except InvalidValueError:
        return None


def _spread_of_norms(values: Values | None) -> float:
    """How much the rows differ in length. A sinusoid's positions do not, and its channels do."""
    if values is None or len(rows := values[values.any(1)]) < 2:
        return math.inf
    # At an odd width, one sine has no cosine: the last column, or the middle one.
    width = rows.shape[1]
    spares = (rows[:, -1], rows[:, width // 2]) if width % 2 else (0,)
    with np.errstate(all="ignore"):
        squares = [np.square(rows).sum(1) - np.square(spare) for spare in spares]
        return min(math.inf, *(float(np.ptp(each) / each.min()) for each in squares))


def _name_columns(keys: list[str]) -> bool:
    """Whether keys are the names of columns, as "d0" and "d1" are, or "token" beside 0 and 1."""
    stems = {key.rstrip("0123456789._ -") for key in keys}
    return is_numbered(keys) and (len(stems) > 1 or not is_label_name(*stems))
