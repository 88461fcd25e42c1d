"""Tables in delimited text, as programs and spreadsheets save them."""

import array
import collections
import csv
import itertools
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from posenc import _checks
from posenc._errors import InvalidValueError
from posenc._memory import total_memory
from posenc.checkpoints.tables.tensor import Tensor, Values, in_memory
from posenc.checkpoints.text import read_text

Row = tuple[int, list[str]]  # the number of a line, and its cells

_SPELLINGS = str.maketrans({"−": "-", "–": "-", ",": ".", "\ufeff": None, "\u200b": None})
_INDEX_NAME = re.compile(r"#|pos(ition)?s?|index|idx|id|row|(time)?step|unnamed: 0", re.IGNORECASE)
# A spreadsheet's errors, such as #N/A and #DIV/0!, begin as a comment does.
_ERROR = r"#(N/A|[A-Z/0]+[!?]|#{2,})"
_COMMENT = re.compile(rf"\s*(```|(?!{_ERROR}\s*[,;\t|])#)")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+")


def text_limit() -> int:
    """The most bytes of a text table. Parsing one takes several times its size in memory."""
    return total_memory() // 8


def as_number(cell: str) -> float | None:
    """The value of a cell, which may have a decimal comma, a typeset minus or Excel's guard."""
    text = unicodedata.normalize("NFKC", cell).translate(_SPELLINGS).strip().strip("='\"")
    try:
        return None if "_" in text else float(text)
    except ValueError:
        return None


def list_csv(path: Path) -> dict[str, Tensor]:
    lines = read_text(path, text_limit()).split("\n")
    delimiter = _delimiter(lines)
    header, rows = _split_header(_rows(lines, delimiter, path), path)
    if delimiter == " " and not any(map(_INDEX_NAME.fullmatch, header[:1])):
        header = []  # The words of a title cannot be told from names.
    values = _drop_index(*_parse(rows, header, path))
    if delimiter == "," and (values == np.rint(values)).all() and np.abs(values).max() > 99:
        raise InvalidValueError(
            f"{path} is ambiguous: it holds only whole numbers, so its commas may mark decimals as "
            "well as columns; save it with decimal points, or with semicolons between the columns"
        )
    return {"": Tensor("", str(path), values.shape, "float64", in_memory(lambda: values))}


def _delimiter(lines: list[str]) -> str:
    """The delimiter of the line with most digits among some from each end, which is a data line."""
    some = (line for line in lines[:20] + lines[-20:] if not _COMMENT.match(line))
    line = max(some, key=lambda line: len(re.findall(r"[.,]\d|\d[.,;\t |]", line)), default="")
    for delimiter in ";\t|":
        if delimiter in line.strip() and f",{delimiter}" not in line:
            return delimiter
    return "," if "," in line and not re.search(r"\d +[-+]?\d", line) else " "


def _rows(lines: list[str], delimiter: str, path: Path) -> Iterator[Row]:
    """The rows that hold anything, without the empty cells at their ends."""
    for number, line in enumerate(lines, 1):
        if delimiter == " ":
            cells = line.split()
        elif '"' in line:
            try:
                cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
            except csv.Error as error:
                raise InvalidValueError(f"{path}, line {number:,}, is not CSV: {error}") from None
        else:
            cells = line.split(delimiter)
        while cells and not cells[-1].strip():
            cells.pop()
        if cells and not _COMMENT.match(line):
            yield number, cells


def _split_header(rows: Iterator[Row], path: Path) -> tuple[list[str], Iterator[Row]]:
    """The last row above the numbers, and the rows of numbers."""
    header: list[str] = []
    ahead = collections.deque(itertools.islice(rows, 2))
    while ahead:
        row = ahead.popleft()
        ahead.extend(itertools.islice(rows, 1))
        numbers = [as_number(cell) for cell in row[1] if cell.strip()]
        # One word may be the row's label. More, among mostly numbers, are a fault to report.
        is_data = 2 * numbers.count(None) < len(numbers) and not _counts_columns(row[1])
        # A line such as "2024" above words or longer rows is a title.
        is_title = len(numbers) == 1 and any(
            len(cells) > len(row[1]) or as_number(cells[-1]) is None for _, cells in ahead
        )
        if is_data and not is_title:
            return header, itertools.chain([row], ahead, rows)
        header = row[1]
        if re.fullmatch(_ERROR, header[-1].strip()):
            raise _not_a_number(path, row, len(header) - 1)
    raise InvalidValueError(
        f"{path} is not a table: it has no row of numbers; give one row for each position"
    )


def _counts_columns(cells: list[str]) -> bool:
    """Whether a row is 0, 1, 2… or 1, 2, 3…, as pandas names columns.

    Unlabelled, "0, 1" is left alone: it is the first row of the usual table of width 2.
    """
    labelled = as_number(cells[0]) is None
    names = [cell.strip() for cell in cells[labelled:]]
    counts = ([str(first + i) for i in range(len(names))] for first in (0, 1))
    return names in counts and (len(cells) > 2)


def _parse(rows: Iterator[Row], header: list[str], path: Path) -> tuple[Values, list[str]]:
    """The columns of numbers, and their names if they have any. Words may stand on either side."""
    first = next(rows)
    numeric = [i for i, cell in enumerate(first[1]) if as_number(cell) is not None]
    begin, end = numeric[0], numeric[-1] + 1
    values, commas, longest = array.array("d"), _Commas(path), 0
    for line, cells in itertools.chain([first], rows):
        for column in (*range(begin), *range(end, len(cells))) if len(cells) >= end else ():
            if as_number(cells[column]) is not None and column < len(first[1]):
                raise _not_a_number(path, first, column)
            if re.match(_ERROR, cells[column].strip()):
                raise _not_a_number(path, (line, cells), column)
        if len(cells) < end or any(as_number(cell) is not None for cell in cells[end:]):
            cut = len(cells) < end and next(rows, None) is None
            raise InvalidValueError(
                f"{path} is {'truncated' if cut else 'not a table'}: line {line:,} has "
                f"{len(cells):,} cells, and line {first[0]:,} has {len(first[1]):,}; every row "
                "needs one number for each column"
            )
        try:
            numbers = list(map(float, cells[begin:end]))
        except ValueError:
            numbers = [_cell(path, (line, cells), column) for column in range(begin, end)]
            commas.see(line, cells[begin:end])
        values.extend(numbers)
        longest = max(longest, len(cells))
    commas.check()
    if len(header) == longest + 1:
        raise InvalidValueError(
            f"{path} is not a table: its column {_checks.show(header[-1])} is empty; fill it or "
            "remove it"
        )
    names = header[begin:end] if len(header) == longest else []
    return np.frombuffer(values).reshape(-1, end - begin), names


class _Commas:
    """Refuses a file in which a comma inside a number may not be a decimal comma."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.doubtful: tuple[int, str] | None = None
        self.proven = False

    def see(self, line: int, cells: list[str]) -> None:
        for cell in (cell.strip() for cell in cells if not self.proven and "," in cell):
            if _THOUSANDS.fullmatch(cell):
                self.doubtful = self.doubtful or (line, cell)
            else:
                self.proven = True

    def check(self) -> None:
        if self.doubtful and not self.proven:
            line, cell = self.doubtful
            raise InvalidValueError(
                f"{self.path} is ambiguous: the comma of {_checks.show(cell)} on line {line:,} "
                "may mark decimals or thousands; save it with decimal points and no grouping"
            )


def _cell(path: Path, row: Row, column: int) -> float:
    number = as_number(row[1][column])
    if number is None:
        raise _not_a_number(path, row, column)
    return number


def _not_a_number(path: Path, row: Row, column: int) -> InvalidValueError:
    cell = row[1][column].strip()
    return InvalidValueError(
        f"{path} is not a table: line {row[0]:,}, column {column + 1:,} is "
        f"{_checks.show(cell) if cell else 'empty'}, where a number is needed"
    )


def _drop_index(values: Values, names: list[str]) -> Values:
    """Drop the columns that count the rows, or that the header names as positions."""
    with np.errstate(invalid="ignore", over="ignore"):
        index = (values[0] % 1 == 0) & (np.diff(values[:3], axis=0) == 1).all(0)
        index[index] = (np.diff(values[:, index], axis=0) == 1).all(0) & (len(values) > 1)
    for column, name in enumerate(map(str.strip, names)):
        # pandas leaves the name of its index, which comes first, blank.
        index[column] |= bool(_INDEX_NAME.fullmatch(name)) or not (name or column)
    return values[:, ~index] if index.any() and not index.all() else values
