"""Telling the data rows of a text table from its titles, headers and comments.

A row counts as data unless there is evidence that it is not. A damaged row is therefore never
dropped silently: it causes an error when its cells are read.
"""

from collections.abc import Container
from dataclasses import dataclass

import numpy as np

from posenc.checkpoints.tables.cells import (
    Row,
    as_matrix,
    is_decorated_number,
    is_fractional,
    is_label_name,
    is_word,
    parse_number,
)
from posenc.checkpoints.tables.tensor import Values

_SAMPLE_ROWS = 50


@dataclass(frozen=True)
class _DataShape:
    """What a row of data looks like, judging by the last rows of the table."""

    columns: range  # the columns that hold the values
    peak: float  # the largest magnitude of a value, and at least 1
    has_fractions: bool
    numbered: list[int]  # the columns to the left of the values that hold only numbers
    last_position: float | None  # the last row's position, if the first column counts the rows

    def numbers_of(self, row: Row) -> Values:
        numbers = np.array(row.numbers[self.columns.start : self.columns.stop])
        return np.extract(np.isfinite(numbers), numbers)


def split_headings(rows: list[Row], comments: Container[int]) -> tuple[list[Row], list[Row]]:
    """Split the rows into those above the data and the data itself.

    `comments` holds the numbers of the lines that begin with "#".
    """
    data = _data_shape([row for row in rows if row.line not in comments]) or _data_shape(rows)
    if data is None:
        return rows, []
    kept = [row for row in rows if row.line not in comments or _is_labelled_data(row, data)]
    headers, first = 0, None
    for index, row in enumerate(kept):
        if row.filled >= len(data.columns) and _is_header(kept, index, data):
            headers, first = headers + 1, None
            continue
        is_title = _is_title(row, len(kept) - 1 - index, data)
        # A spreadsheet pads a title with empty cells, so it looks like a labelled row with missing
        # values. Such a row counts as data unless a header follows it. The exception is under
        # several header rows, where pandas writes the name of its index in this form.
        padded = data.columns.start and len(row.numbers) >= data.columns.stop
        if first is None and (not is_title or (padded and (headers == 1 or not row.integers))):
            first = index
        if first is not None and not is_title:
            return [above for above in rows if above.line < kept[first].line], kept[first:]
    return rows, []


def _data_shape(rows: list[Row]) -> _DataShape | None:
    last = [row for row in rows[-_SAMPLE_ROWS:] if len(row.texts) < len(row.numbers)]
    sample = [row for row in last if is_fractional(np.array(row.numbers)).any()]
    if not sample:
        # The table holds only whole numbers. Or the only row here is a header, and all the data is
        # in lines that begin with "#".
        sample = last[len(last) > 1 :]
        if not sample or (sample == rows[:1] and 0 in sample[0].texts and sample[0].integers):
            return None
    # Skip the first row, which may be a header made of decimal numbers.
    sample = sample[len(sample) > 2 :]
    matrix = as_matrix(sample, max(len(row.numbers) for row in sample))
    usual = 2 * is_fractional(matrix).sum(0) > len(sample)
    columns = np.flatnonzero(usual if usual.any() else np.isfinite(matrix[-1]))
    values = matrix[:, columns]
    peak = float(np.abs(values[np.isfinite(values)]).max(initial=1))
    numbered = np.flatnonzero(np.isfinite(matrix[:, : columns[0]]).all(0)).tolist()
    last_position = matrix[-1, 0] if 0 in numbered and _is_consecutive(matrix[:, 0]) else None
    span = range(columns[0], columns[-1] + 1)
    return _DataShape(span, peak, bool(is_fractional(values).any()), numbered, last_position)


def _is_consecutive(numbers: Values) -> bool:
    return bool((numbers == np.rint(numbers[0]) + np.arange(len(numbers))).all())


def _is_labelled_data(row: Row, data: _DataShape) -> bool:
    """Whether a line that begins with "#" is a row whose label is a token, such as "##ing"."""
    label = row.texts.get(0, "")
    if not data.columns.start:
        return False
    if data.last_position is not None and parse_number(label.lstrip("#")) is not None:
        return False  # Someone has commented out a numbered row.
    is_full = len(row.numbers) >= data.columns.stop
    if label.partition(" ")[0] == "#":
        return is_full and not any(is_word(row.texts.get(i, "")) for i in data.columns)
    return is_full or len(data.numbers_of(row)) > 0


def _is_header(rows: list[Row], index: int, data: _DataShape) -> bool:
    """Whether a row names the columns, by words or by numbers."""
    row, numbers = rows[index], data.numbers_of(rows[index])
    texts = [text for column, text in row.texts.items() if column in data.columns and text]
    words, corner = sum(map(is_word, texts)), row.texts.get(0)
    if words == len(texts) and _holds_column_indices(row, data):
        return True
    position = _position(len(rows) - 1 - index, data)
    if row.numbers[0] == position:
        return False
    values = _count_values(row, data) + sum(map(is_decorated_number, texts))
    is_before_first = position is not None and position < 0
    if not values and (words or (texts and is_before_first)):
        return True
    # pandas leaves the corner above its index blank, whatever the columns are called.
    is_blank = corner == "" and data.columns.start > 0
    if is_blank and (is_before_first or (row.integers and words > values)):
        return True
    # Integers such as 0, 0, 1, 1 may be one level of a pandas MultiIndex, or a row of data that
    # Excel wrote without decimal points.
    if not row.integers or texts or len(set(numbers)) < 2:
        return False
    names = [row.texts[column] for column in data.numbered if column in row.texts]
    if any(is_word(name) or not name for name in names) or (is_blank and values < len(numbers)):
        return True
    # A program that writes a later row as 0.0, 1.0 would not have written this one as 0, 1.
    later = [data.numbers_of(below) for below in rows[index : index + 8] if not below.integers]
    return bool(later) and len(later[0]) > 0 and not is_fractional(later[0]).any()


def _holds_column_indices(row: Row, data: _DataShape) -> bool:
    """Whether a row's numbers are the indices or the positions of the columns."""
    every = np.array(row.numbers)
    # Alone, "0, 1" is the first row of the usual table of width 2.
    has_room = is_label_name(row.texts.get(0, "0")) or len(every) < data.columns.stop
    least = 2 if row.integers and has_room else 3
    for numbers in (data.numbers_of(row), every[np.isfinite(every)]):
        if len(numbers) < least or is_fractional(numbers).any():
            continue
        ordered = np.sort(numbers)
        if ordered[0] in (0, 1) and _is_consecutive(ordered):
            if (row.integers and _is_consecutive(numbers)) or data.has_fractions:
                return True
        elif ordered[-2] > 2 * data.peak and (numbers[1:] > numbers[:-1]).all():
            return True
    return False


def _count_values(row: Row, data: _DataShape) -> int:
    """Count a row's numbers that could be values of this table. A year or a size could not."""
    numbers = data.numbers_of(row)
    return int((is_fractional(numbers) | (np.abs(numbers) <= 2 * data.peak)).sum())


def _is_title(row: Row, below: int, data: _DataShape) -> bool:
    """Whether a row is a title: shorter than the data, with at least as many words as values."""
    if row.filled >= data.columns.stop or row.numbers[0] == _position(below, data):
        return False
    if len(row.numbers) == 1:
        return True
    words = sum(map(is_word, row.texts.values()))
    damaged = sum(map(bool, row.texts.values())) - words
    return words >= damaged + _count_values(row, data)


def _position(below: int, data: _DataShape) -> float | None:
    """The position that a data row would have if there were `below` rows under it."""
    return None if data.last_position is None else data.last_position - below
