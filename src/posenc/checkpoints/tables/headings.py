"""Which rows of a text table are titles, headers or comments.

A row is data unless it shows that it is not. A damaged row is therefore kept, and refused when its
cells are read.
"""

from collections.abc import Container
from dataclasses import dataclass

import numpy as np

from posenc.checkpoints.tables.cells import (
    Row,
    as_matrix,
    as_number,
    is_fraction,
    is_label_name,
    is_word,
    is_wrapped,
)
from posenc.checkpoints.tables.tensor import Values

_SAMPLE_ROWS = 50


@dataclass(frozen=True)
class _Body:
    """What the last rows of a table show of the others."""

    columns: range  # where the values stand
    peak: float  # the largest magnitude of a value, and at least 1
    has_fractions: bool
    numbered: list[int]  # the columns before those that hold only numbers
    last_position: float | None  # of the last row, if the first column counts the rows

    def numbers_of(self, row: Row) -> Values:
        numbers = np.array(row.numbers[self.columns.start : self.columns.stop])
        return np.extract(np.isfinite(numbers), numbers)


def split_headings(rows: list[Row], comments: Container[int]) -> tuple[list[Row], list[Row]]:
    """The rows above the data, and the data. `comments` has the lines that begin with a "#"."""
    body = _body([row for row in rows if row.line not in comments]) or _body(rows)
    if body is None:
        return rows, []
    kept = [row for row in rows if row.line not in comments or _is_labelled_data(row, body)]
    headers, first = 0, None
    for index, row in enumerate(kept):
        if row.filled >= len(body.columns) and _is_header(kept, index, body):
            headers, first = headers + 1, None
            continue
        is_title = _is_title(row, len(kept) - 1 - index, body)
        # A title that a spreadsheet has padded is data after all if it could be a label with gaps,
        # and no header follows. Under several headers, pandas writes its index's name in that way.
        padded = body.columns.start and len(row.numbers) >= body.columns.stop
        if first is None and (not is_title or (padded and (headers == 1 or not row.integers))):
            first = index
        if first is not None and not is_title:
            return [above for above in rows if above.line < kept[first].line], kept[first:]
    return rows, []


def _body(rows: list[Row]) -> _Body | None:
    last = [row for row in rows[-_SAMPLE_ROWS:] if len(row.texts) < len(row.numbers)]
    sample = [row for row in last if is_fraction(np.array(row.numbers)).any()]
    if not sample:
        # A table of whole numbers, unless all that is here is a header above lines with a "#".
        sample = last[len(last) > 1 :]
        if not sample or (sample == rows[:1] and 0 in sample[0].texts and sample[0].integers):
            return None
    # The first of them may be a header of decimals.
    sample = sample[len(sample) > 2 :]
    matrix = as_matrix(sample, max(len(row.numbers) for row in sample))
    usual = 2 * is_fraction(matrix).sum(0) > len(sample)
    columns = np.flatnonzero(usual if usual.any() else np.isfinite(matrix[-1]))
    values = matrix[:, columns]
    peak = float(np.abs(values[np.isfinite(values)]).max(initial=1))
    numbered = np.flatnonzero(np.isfinite(matrix[:, : columns[0]]).all(0)).tolist()
    last_position = matrix[-1, 0] if 0 in numbered and _counts(matrix[:, 0]) else None
    span = range(columns[0], columns[-1] + 1)
    return _Body(span, peak, bool(is_fraction(values).any()), numbered, last_position)


def _counts(numbers: Values) -> bool:
    return bool((numbers == np.rint(numbers[0]) + np.arange(len(numbers))).all())


def _is_labelled_data(row: Row, body: _Body) -> bool:
    """Whether a line that begins with "#" is a row whose label is a token, such as "##ing"."""
    label = row.texts.get(0, "")
    if not body.columns.start:
        return False
    if body.last_position is not None and as_number(label.lstrip("#")) is not None:
        return False  # Someone has commented out a numbered row.
    is_full = len(row.numbers) >= body.columns.stop
    if label.partition(" ")[0] == "#":
        return is_full and not any(is_word(row.texts.get(i, "")) for i in body.columns)
    return is_full or len(body.numbers_of(row)) > 0


def _is_header(rows: list[Row], index: int, body: _Body) -> bool:
    """Whether a row names the columns, by words or by numbers."""
    row, numbers = rows[index], body.numbers_of(rows[index])
    texts = [text for column, text in row.texts.items() if column in body.columns and text]
    words, corner = sum(map(is_word, texts)), row.texts.get(0)
    if words == len(texts) and _numbers_the_columns(row, body):
        return True
    position = _position(len(rows) - 1 - index, body)
    if row.numbers[0] == position:
        return False
    values = _count_values(row, body) + sum(map(is_wrapped, texts))
    is_before_first = position is not None and position < 0
    if not values and (words or (texts and is_before_first)):
        return True
    # pandas leaves the corner above its index blank, whatever the columns are called.
    is_blank = corner == "" and body.columns.start > 0
    if is_blank and (is_before_first or (row.integers and words > values)):
        return True
    # Integers such as 0, 0, 1, 1 are a level of pandas' names, but also a row as Excel writes it.
    if not row.integers or texts or len(set(numbers)) < 2:
        return False
    names = [row.texts[column] for column in body.numbered if column in row.texts]
    if any(is_word(name) or not name for name in names) or (is_blank and values < len(numbers)):
        return True
    # A program that writes a later row as 0.0, 1.0 would not have written this one as 0, 1.
    later = [body.numbers_of(below) for below in rows[index : index + 8] if not below.integers]
    return bool(later) and len(later[0]) > 0 and not is_fraction(later[0]).any()


def _numbers_the_columns(row: Row, body: _Body) -> bool:
    """Whether a row's numbers are the indices or the positions of the columns."""
    every = np.array(row.numbers)
    # Alone, "0, 1" is the first row of the usual table of width 2.
    has_room = is_label_name(row.texts.get(0, "0")) or len(every) < body.columns.stop
    least = 2 if row.integers and has_room else 3
    for numbers in (body.numbers_of(row), every[np.isfinite(every)]):
        if len(numbers) < least or is_fraction(numbers).any():
            continue
        ordered = np.sort(numbers)
        if ordered[0] in (0, 1) and _counts(ordered):
            if (row.integers and _counts(numbers)) or body.has_fractions:
                return True
        elif ordered[-2] > 2 * body.peak and (numbers[1:] > numbers[:-1]).all():
            return True
    return False


def _count_values(row: Row, body: _Body) -> int:
    """How many of a row's numbers could be values of this table, as a year or a size could not."""
    numbers = body.numbers_of(row)
    return int((is_fraction(numbers) | (np.abs(numbers) <= 2 * body.peak)).sum())


def _is_title(row: Row, below: int, body: _Body) -> bool:
    """Whether a row ends before the values do, and has no fewer words than values."""
    if row.filled >= body.columns.stop or row.numbers[0] == _position(below, body):
        return False
    if len(row.numbers) == 1:
        return True
    words = sum(map(is_word, row.texts.values()))
    faults = sum(map(bool, row.texts.values())) - words
    return words >= faults + _count_values(row, body)


def _position(below: int, body: _Body) -> float | None:
    """The position that a row of data would have, with that many rows below it."""
    return None if body.last_position is None else body.last_position - below
