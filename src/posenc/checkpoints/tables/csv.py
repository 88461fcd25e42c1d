"""Tables in delimited text, as programs and spreadsheets save them."""

import csv
import itertools
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from posenc import _checks
from posenc._checks import total_memory
from posenc._errors import InvalidValueError
from posenc.checkpoints.tables.cells import Row, as_number, is_missing, parse_row
from posenc.checkpoints.tables.columns import read_columns
from posenc.checkpoints.tables.headings import split_headings
from posenc.checkpoints.tables.tensor import Tensor, in_memory
from posenc.checkpoints.text import read_text

# In the order of preference: a comma may be a decimal comma, and a space may be part of a label.
_DELIMITERS = "\t;|, "
_COMMENT = re.compile(r"\s*(#|```)")
# The line under a header, as Markdown draws it.
_RULE = re.compile(r"(?=.*---)[-|:+ ]*")
_SUMMARY = re.compile("total|sum|mean|average|合計|平均", re.IGNORECASE)
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+")
# The most lines that one row may take, where a quoted label has line breaks in it.
_MOST_LINES = 64


def text_limit() -> int:
    """The most bytes of a text table. Parsing one takes several times its size in memory."""
    return total_memory() // 8


def list_csv(path: Path) -> dict[str, Tensor]:
    lines = read_text(path, text_limit())[0].split("\n")
    delimiter = _delimiter(lines)
    rows, comments, commas = [], set(), _Commas()
    for line, cells in _records(lines, delimiter):
        rows.append(parse_row(line, cells))
        # A spreadsheet's errors, such as #N/A and #DIV/0!, begin as a comment does.
        if _COMMENT.match(lines[line - 1]) and not (cells[1:] and is_missing(cells[0].strip())):
            comments.add(line)
        elif delimiter != "," or '"' in lines[line - 1]:
            commas.see(line, cells)
    above, data = split_headings(rows, comments)
    if not data:
        raise InvalidValueError(
            f"{path} is not a table: it has no row of numbers; give one row for each position"
        )
    names = _names(above, data, comments, delimiter)
    values, columns = read_columns(
        str(path), data, names, lambda row, column: f"line {row.line:,}, column {column + 1:,}"
    )
    _check_for_strays(path, above, data, min(columns))
    commas.check(path, data[0].line, columns)
    if delimiter == "," and (values == np.rint(values)).all() and np.abs(values).max() > 99:
        raise InvalidValueError(
            f"{path} is ambiguous: it holds only whole numbers, so its commas may mark decimals as "
            "well as columns; save it with decimal points, or with semicolons between the columns"
        )
    return {"": Tensor("", str(path), values.shape, "float64", in_memory(lambda: values))}


def _delimiter(lines: list[str]) -> str:
    """The first delimiter that makes numbers of most of the digits that any of them does."""
    filled = [line for line in lines if line.strip()]
    some = [line[:2000] for line in filled[:20] + filled[-20:]]

    def digits(delimiter: str) -> float:
        return sum(
            # A line with a "#" is more often a comment than a row with such a label.
            sum(map(str.isdigit, cell)) / (100 if _COMMENT.match(some[line - 1]) else 1)
            for line, cells in _records(some, delimiter)
            for cell in cells
            if len(cells) > 1 and as_number(cell) is not None
        )

    scores = {delimiter: digits(delimiter) for delimiter in _DELIMITERS}
    return next(each for each, score in scores.items() if 3 * score >= 2 * max(scores.values()))


def _records(lines: list[str], delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """The line number and the cells of each row that holds anything."""
    index = 0
    while index < len(lines):
        cells, count = _quoted(lines, index, delimiter) or (_split(lines[index], delimiter), 1)
        if any(map(str.strip, cells)) and not _RULE.fullmatch(lines[index]):
            yield index + 1, cells
        index += count


def _split(line: str, delimiter: str) -> list[str]:
    if delimiter == "|" and line.startswith("|") and line.rstrip().endswith("|"):
        line = line.rstrip()[1:-1]  # The frame of a Markdown table.
    return line.split(None if delimiter == " " else delimiter)


def _quoted(lines: list[str], index: int, delimiter: str) -> tuple[list[str], int] | None:
    """The cells of a row with quotes, and the number of its lines; None if they quote nothing."""
    if '"' not in lines[index]:
        return None
    some = (line.strip(" ") + "\n" for line in lines[index : index + _MOST_LINES])
    reader = csv.reader(some, delimiter=delimiter, skipinitialspace=True)
    try:
        cells = next(reader)
    except csv.Error:
        return None
    # A token that is a quote, written without escaping, would swallow the numbers that follow it.
    parts = (part for cell in cells if "\n" in cell for part in re.split(f"[{delimiter}\n]", cell))
    if sum(as_number(part) is not None for part in parts) > 1:
        return None
    return cells, reader.line_num


def _names(above: list[Row], data: list[Row], comments: set[int], delimiter: str) -> list[str]:
    """The names of the columns: of the rows above the data that fit it, the most varied."""
    needed, cells = data[-1].filled, len(data[-1].numbers)
    best: list[str] = []
    for row in above:
        names = [row.texts.get(i, f"{number:.0f}") for i, number in enumerate(row.numbers)]
        if row.line in comments:
            names = names[names[0] == "#" and delimiter == " " :] or [""]
            names[0] = names[0].lstrip("# ")
        # The words of a title or a comment pass for names only if there is one for each cell.
        spare = 0 if delimiter == " " or row.line in comments else 1
        if needed <= len(names) <= cells + spare and len(set(names)) >= len(set(best)):
            best = names if any(names[needed - 1 :]) else best
    return best


def _check_for_strays(path: Path, above: list[Row], data: list[Row], labels: int) -> None:
    """Refuse a row that has numbers and is no position: a second header, or a last row of sums."""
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


class _Commas:
    """Refuses a file in which a comma inside a value may not be a decimal comma."""

    def __init__(self) -> None:
        self.doubtful: dict[int, tuple[int, str]] = {}
        self.proven: set[int] = set()

    def see(self, line: int, cells: list[str]) -> None:
        for column, cell in enumerate(cells):
            if "," in cell and column not in self.proven:
                if _THOUSANDS.fullmatch(cell.strip()):
                    self.doubtful[column] = line, cell.strip()
                elif as_number(cell) is not None:
                    self.proven.add(column)

    def check(self, path: Path, first_line: int, columns: list[int]) -> None:
        found = (self.doubtful.get(column, (0, "")) for column in columns)
        doubts = [(line, cell) for line, cell in found if line >= first_line]
        if doubts and self.proven.isdisjoint(columns):
            line, cell = min(doubts)
            raise InvalidValueError(
                f"{path} is ambiguous: the comma of {_checks.show(cell)} on line {line:,} "
                "may mark decimals or thousands; save it with decimal points and no grouping"
            )
