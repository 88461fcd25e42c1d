"""The cells of a table in text: numbers, words, and what stands where a number was meant."""

import array
import math
import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from posenc.checkpoints.tables.tensor import Values

_SPELLINGS = str.maketrans({"−": "-", "–": "-", ",": ".", "\ufeff": None, "\u200b": None})
# How people, R, pandas and spreadsheets write that a value is missing.
_MISSING = re.compile(
    r"n/?a|<na>|[-+]?(nan|inf(inity)?)|null|none|missing|error|[-–—?.]+|#(n/a|[a-z/0]+[!?]|##+)",
    re.IGNORECASE,
)
# A decimal with something around it, as in "(0.5)", "0.5]", "tensor(0.5)" or "0.5 # remark".
_WRAPPED = re.compile(r"([\w.]+\(|\W*)\d+[.,]\d*([eE][-+]?\d+)?[^\w#]*(#.*)?")
_LABEL_NAME = re.compile(
    r"#|((pos(ition)?|tok(en)?|word|label|row|(time)?step)s?[ _]?)?(ids?|idx|index)?|t(ime)?|text"
    r"|level_\d+|unnamed: [\d.]+",
    re.IGNORECASE,
)


class Row(NamedTuple):
    """One row of cells.

    Attributes:
        line: The number of its line in the file.
        numbers: The value of each cell, with NaN for a cell that is no number.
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
        numbers = array.array("d", (math.nan if n is None else n for n in map(as_number, cells)))
    texts = {}
    if not math.isfinite(sum(numbers)):
        texts = {i: cells[i].strip() for i, n in enumerate(numbers) if not math.isfinite(n)}
    integers = all(i in texts or cell.strip().isdigit() for i, cell in enumerate(cells))
    return Row(line, numbers, texts, integers)


def as_number(cell: str) -> float | None:
    """The value of a cell, which may have a decimal comma, a typeset minus or Excel's guard."""
    if "_" in cell:
        return None
    try:
        return float(cell)
    except ValueError:
        text = unicodedata.normalize("NFKC", cell).translate(_SPELLINGS).strip().strip("='\"")
    try:
        return float(text)
    except ValueError:
        return None


def is_missing(text: str) -> bool:
    return bool(_MISSING.fullmatch(text))


def is_wrapped(text: str) -> bool:
    return len(text) < 200 and bool(_WRAPPED.fullmatch(text))


def is_word(text: str) -> bool:
    """Whether a cell's text can only be a name or a token, and not a value that went wrong."""
    return bool(text) and not is_missing(text) and not is_wrapped(text)


def is_label_name(name: str) -> bool:
    """Whether a column's name says that it holds positions or tokens. A blank name does."""
    return bool(_LABEL_NAME.fullmatch(name))


def as_matrix(rows: Sequence[Row], width: int) -> Values:
    """The first `width` numbers of each row, with NaN past the end of a shorter one."""
    matrix = np.full((len(rows), width), np.nan)
    for target, row in zip(matrix, rows, strict=True):
        target[: len(row.numbers)] = row.numbers[:width]
    return matrix


def is_fraction(numbers: Values) -> Values:
    fractions: Values = np.isfinite(numbers) & (numbers != np.rint(numbers))
    return fractions
