"""Parsing the cells of a text table, and telling numbers, words and damaged values apart."""

import array
import math
import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from posenc.checkpoints.tables.tensor import Values

_TO_PLAIN_NUMBER = str.maketrans({"−": "-", "–": "-", ",": ".", "\ufeff": None, "\u200b": None})
# How people, R, pandas and spreadsheets write that a value is missing.
_MISSING = re.compile(
    r"n/?a|<na>|[-+]?(nan|inf(inity)?)|null|none|missing|error|[-–—?.]+|#(n/a|[a-z/0]+[!?]|##+)",
    re.IGNORECASE,
)
# A decimal number with other text around it: "(0.5)", "0.5]", "tensor(0.5)" or "0.5 # remark".
_DECORATED_NUMBER = re.compile(r"([\w.]+\(|\W*)\d+[.,]\d*([eE][-+]?\d+)?[^\w#]*(#.*)?")
_LABEL_NAME = re.compile(
    r"#|((pos(ition)?|tok(en)?|word|label|row|(time)?step)s?[ _]?)?(ids?|idx|index)?|t(ime)?|text"
    r"|level_\d+|unnamed: [\d.]+",
    re.IGNORECASE,
)


class Row(NamedTuple):
    """One row of cells.

    Attributes:
        line: The number of its line in the file.
        numbers: The value of each cell, with NaN for a cell that is not a number.
        texts: The text of each cell that is not a finite number, by its column.
        integers: Whether all of its numbers are written as integers, with no decimal point.
    """

    line: int
    numbers: Sequence[float]
    texts: dict[int, str]
    integers: bool

    @property
    def filled(self) -> int:
        """The number of cells up to the last one that is not empty."""
        count = len(self.numbers)
        while self.texts.get(count - 1) == "":
            count -= 1
        return count


def parse_row(line: int, cells: Sequence[str]) -> Row:
    try:
        numbers = array.array("d", map(float, cells))
    except ValueError:
        numbers = array.array("d", (math.nan if n is None else n for n in map(parse_number, cells)))
    texts = {}
    if not math.isfinite(sum(numbers)):
        texts = {i: cells[i].strip() for i, n in enumerate(numbers) if not math.isfinite(n)}
    integers = all(i in texts or cell.strip().isdigit() for i, cell in enumerate(cells))
    return Row(line, numbers, texts, integers)


def parse_number(cell: str) -> float | None:
    """Parse a cell, or return None if it is not a number.

    The cell may have a decimal comma, a Unicode minus sign, or the quotes and "=" that make Excel
    treat a number as text.
    """
    if "_" in cell:
        return None
    try:
        return float(cell)
    except ValueError:
        text = unicodedata.normalize("NFKC", cell).translate(_TO_PLAIN_NUMBER).strip().strip("='\"")
    try:
        return float(text)
    except ValueError:
        return None


def is_missing(text: str) -> bool:
    return bool(_MISSING.fullmatch(text))


def is_decorated_number(text: str) -> bool:
    return len(text) < 200 and bool(_DECORATED_NUMBER.fullmatch(text))


def is_word(text: str) -> bool:
    """Whether a cell's text must be a name or a token, and cannot be a missing or damaged value."""
    return bool(text) and not is_missing(text) and not is_decorated_number(text)


def is_label_name(name: str) -> bool:
    """Whether a column's name is blank, or says that the column holds positions or tokens."""
    return bool(_LABEL_NAME.fullmatch(name))


def as_matrix(rows: Sequence[Row], width: int) -> Values:
    """Stack the first `width` numbers of each row, padding shorter rows with NaN."""
    matrix = np.full((len(rows), width), np.nan)
    for target, row in zip(matrix, rows, strict=True):
        target[: len(row.numbers)] = row.numbers[:width]
    return matrix


def is_fractional(numbers: Values) -> Values:
    fractional: Values = np.isfinite(numbers) & (numbers != np.rint(numbers))
    return fractional
