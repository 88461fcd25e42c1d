"""Data frames in JSON, in each of the forms that pandas' `to_json` writes."""

import json
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from posenc import _checks
from posenc._errors import InvalidValueError
from posenc.checkpoints.tables.cells import Row, is_fractional, is_label_name, parse_row
from posenc.checkpoints.tables.columns import is_numbered, read_columns, reading_order
from posenc.checkpoints.tables.tensor import Values

# After rounding to bfloat16 or two decimals, the squared norms of a sinusoidal table's rows still
# agree to within this fraction.
_NORM_TOLERANCE = 0.02


@dataclass(frozen=True)
class Frame:
    """Rows of equal length. `names` labels the columns and `index` the rows, unless empty."""

    rows: list[list[Any]]
    names: list[str]
    index: list[str]

    def read(self, label: str) -> Values:
        """Return the values, without the columns that label the rows."""
        if not self.index:
            return self._values(label)
        # pandas' "columns" and "index" forms are transposes of each other, and a file does not say
        # which it uses. "columns" is the default, so "index" is chosen only on evidence.
        transposed = Frame(
            [list(cells) for cells in zip(*self.rows, strict=True)], self.index, self.names
        )
        readings = [_values_or_none(frame, label) for frame in (self, transposed)]
        default, other = map(_spread_of_norms, readings)
        if min(default, other) < _NORM_TOLERANCE:
            is_transposed = other < default
        else:
            is_transposed = _look_like_column_names(self.index) and not _look_like_column_names(
                self.names
            )
        values = readings[is_transposed]
        return (transposed if is_transposed else self)._values(label) if values is None else values

    def has_fractions(self) -> bool:
        return any(is_fractional(np.array(_parse(0, cells).numbers)).any() for cells in self.rows)

    def _values(self, label: str) -> Values:
        def place(row: Row, column: int) -> str:
            name = _checks.show(self.names[column]) if self.names else column
            return f"row {row.line:,}, column {name}"

        order = reading_order(self.index) or range(len(self.rows))
        rows = [_parse(number, self.rows[index]) for number, index in enumerate(order)]
        return read_columns(label, rows, self.names, place)[0]


def as_frame(value: Any, names: Any = None) -> Frame | None:
    """Read JSON data as a frame, or return None. `names` gives the columns in the "split" form."""
    items = list(value.values()) if isinstance(value, dict) else value
    if not isinstance(items, list) or not items:
        return None
    if all(isinstance(item, dict) for item in items):
        keys = list(dict.fromkeys(key for item in items for key in item))
        # Objects that have few keys in common are not the rows of a table.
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


def _values_or_none(frame: Frame, label: str) -> Values | None:
    try:
        return frame._values(label)
    except InvalidValueError:
        return None


def _spread_of_norms(values: Values | None) -> float:
    """The relative range of the rows' squared norms.

    It is near zero for a sinusoidal table with one row for each position, and not for its
    transpose.
    """
    if values is None or len(rows := values[values.any(1)]) < 2:
        return math.inf
    # At an odd width, one sine has no cosine: the last column, or the middle one.
    width = rows.shape[1]
    unpaired = (rows[:, -1], rows[:, width // 2]) if width % 2 else (0,)
    with np.errstate(all="ignore"):
        squares = [np.square(rows).sum(1) - np.square(sine) for sine in unpaired]
        return min(math.inf, *(float(np.ptp(each) / each.min()) for each in squares))


def _look_like_column_names(keys: list[str]) -> bool:
    """Whether keys look like column names: "d0" and "d1", or "token" together with 0 and 1."""
    stems = {key.rstrip("0123456789._ -") for key in keys}
    return is_numbered(keys) and (len(stems) > 1 or not is_label_name(*stems))
