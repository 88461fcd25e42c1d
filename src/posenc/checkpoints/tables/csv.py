"""Reading tables from CSV and other delimited text, as programs and spreadsheets save them."""

import csv
import itertools
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from posenc import _checks
from posenc._checks import total_memory
from posenc._errors import InvalidValueError
from posenc.checkpoints.tables.cells import Row, is_missing, parse_number, parse_row
from posenc.checkpoints.tables.columns import read_columns
from posenc.checkpoints.tables.headings import split_headings
from posenc.checkpoints.tables.tensor import Tensor, in_memory
from posenc.checkpoints.text import read_text

# In order of preference. The last two are the least certain, because a comma may be a decimal comma
# and a space may be part of a label.
_DELIMITERS = "\t;|, "
_COMMENT = re.compile(r"\s*(#|```)")
# The line under the header of a Markdown table.
_MARKDOWN_RULE = re.compile(r"(?=.*---)[-|:+ ]*")
_SUMMARY = re.compile("total|sum|mean|average|合計|平均", re.IGNORECASE)
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+")
# The most lines that one row may span when a quoted label contains line breaks.
_MAX_ROW_LINES = 64


def text_limit() -> int:
    """The largest text table to accept, in bytes. Parsing takes several times as much memory."""
    return total_memory() // 8


def list_csv(path: Path) -> dict[str, Tensor]:
    lines = read_text(path, text_limit())[0].split("\n")
    delimiter = _delimiter(lines)
    rows, comments, commas = [], set(), _CommaCheck()
    for line, cells in _records(lines, delimiter):
        rows.append(parse_row(line, cells))
        # Spreadsheet errors such as #N/A and #DIV/0! start with "#" too, but are not comments.
        if _COMMENT.match(lines[line - 1]) and not (cells[1:] and is_missing(cells[0].strip())):
            comments.add(line)
        elif delimiter != "," or '"' in lines[line - 1]:
            commas.see(line, cells)
    above, data = split_headings(rows, comments)
    if not data:
        raise InvalidValueError(
            f"{path} is not a table: it has no row of numbers; give one row for each position"
        )
    names = _column_names(above, data, comments, delimiter)
    values, columns = read_columns(
        str(path), data, names, lambda row, column: f"line {row.line:,}, column {column + 1:,}"
    )
    _check_stray_rows(path, above, data, min(columns))
    commas.check(path, data[0].line, columns)
    if delimiter == "," and (values == np.rint(values)).all() and np.abs(values).max() > 99:
        raise InvalidValueError(
            f"{path} is ambiguous: it holds only whole numbers, so its commas may mark decimals as "
            "well as columns; save it with decimal points, or with semicolons between the columns"
        )
    return {"": Tensor("", str(path), values.shape, "float64", in_memory(lambda: values))}


def _delimiter(lines: list[str]) -> str:
    """Guess the delimiter from the first and last lines.

    Each candidate is scored by how many digits end up in cells that parse as numbers. The first one
    with at least two thirds of the best score wins.
    """
    filled = [line for line in lines if line.strip()]
    some = [line[:2000] for line in filled[:20] + filled[-20:]]

    def digits(delimiter: str) -> float:
        return sum(
            # A line that starts with "#" is more often a comment than a labelled row.
            sum(map(str.isdigit, cell)) / (100 if _COMMENT.match(some[line - 1]) else 1)
            for line, cells in _records(some, delimiter)
            for cell in cells
            if len(cells) > 1 and parse_number(cell) is not None
        )

    scores = {delimiter: digits(delimiter) for delimiter in _DELIMITERS}
    return next(each for each, score in scores.items() if 3 * score >= 2 * max(scores.values()))


def _records(lines: list[str], delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Yield the line number and the cells of each row that is not blank."""
    index = 0
    while index < len(lines):
        cells, count = _quoted(lines, index, delimiter) or (_split(lines[index], delimiter), 1)
        if any(map(str.strip, cells)) and not _MARKDOWN_RULE.fullmatch(lines[index]):
            yield index + 1, cells
        index += count


def _split(line: str, delimiter: str) -> list[str]:
    if delimiter == "|" and line.startswith("|") and line.rstrip().endswith("|"):
        line = line.rstrip()[1:-1]  # The frame of a Markdown table.
    return line.split(None if delimiter == " " else delimiter)


def _quoted(lines: list[str], index: int, delimiter: str) -> tuple[list[str], int] | None:
    """Parse a row with quoted cells. Return its cells and the number of lines that it spans.

    Return None if the row has no quotation marks, or if they are not CSV quoting.
    """
    if '"' not in lines[index]:
        return None
    some = (line.strip(" ") + "\n" for line in lines[index : index + _MAX_ROW_LINES])
    reader = csv.reader(some, delimiter=delimiter, skipinitialspace=True)
    try:
        cells = next(reader)
    except csv.Error:
        return None
    # If a label is itself an unescaped quotation mark, the parser swallows the numbers after it.
    parts = (part for cell in cells if "\n" in cell for part in re.split(f"[{delimiter}\n]", cell))
    if sum(parse_number(part) is not None for part in parts) > 1:
        return None
    return cells, reader.line_num


def _column_names(
    above: list[Row], data: list[Row], comments: set[int], delimiter: str
) -> list[str]:
    """Among the rows above the data that fit its width, return the one with most distinct cells."""
    needed, cells = data[-1].filled, len(data[-1].numbers)
    best: list[str] = []
    for row in above:
        names = [row.texts.get(i, f"{number:.0f}") for i, number in enumerate(row.numbers)]
        if row.line in comments:
            names = names[names[0] == "#" and delimiter == " " :] or [""]
            names[0] = names[0].lstrip("# ")
        # A title or a comment counts as a header only if it has exactly one word for each column.
        spare = 0 if delimiter == " " or row.line in comments else 1
        if needed <= len(names) <= cells + spare and len(set(names)) >= len(set(best)):
            best = names if any(names[needed - 1 :]) else best
    return best


def _check_stray_rows(path: Path, above: list[Row], data: list[Row], labels: int) -> None:
    """Refuse a row of numbers that is not a position: a repeated header, or a row of totals."""
    headers = {tuple(row.numbers[labels:]) for row in above if row.integers}
    strays = [
        row
        for row in data[1:]
        if row.integers and not data[0].integers and tuple(row.numbers[labels:]) in headers
    ]
    if labels and len(data) > 4 and 0 in data[-1].texts:
        is_counted = all(b.numbers[0] - a.numbers[0] == 1 for a, b in itertools.pairwise(data[:-1]))
        if is_counted or _SUMMARY.fullmatch(data[-1].texts[0]):
            strays.append(data[-1])
    if strays:
        raise InvalidValueError(
            f"{path} is ambiguous: line {strays[0].line:,} looks like a header or a summary, and "
            "not like the row of a position; remove it, or change its label"
        )


class _CommaCheck:
    """Refuses a file in which a comma in a value could mark either decimals or thousands."""

    def __init__(self) -> None:
        self.ambiguous: dict[int, tuple[int, str]] = {}
        self.has_decimal_comma: set[int] = set()

    def see(self, line: int, cells: list[str]) -> None:
        for column, cell in enumerate(cells):
            if "," in cell and column not in self.has_decimal_comma:
                if _THOUSANDS.fullmatch(cell.strip()):
                    self.ambiguous[column] = line, cell.strip()
                elif parse_number(cell) is not None:
                    self.has_decimal_comma.add(column)

    def check(self, path: Path, first_line: int, columns: list[int]) -> None:
        found = (self.ambiguous.get(column, (0, "")) for column in columns)
        unclear = [(line, cell) for line, cell in found if line >= first_line]
        if unclear and self.has_decimal_comma.isdisjoint(columns):
            line, cell = min(unclear)
            raise InvalidValueError(
                f"{path} is ambiguous: the comma of {_checks.show(cell)} on line {line:,} "
                "may mark decimals or thousands; save it with decimal points and no grouping"
            )
