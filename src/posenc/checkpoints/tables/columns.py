"""Telling the columns of a text table that hold values from those that label the rows.

A column counts as values unless there is evidence that it is a label. A damaged column is therefore
never dropped silently: its first cell that is not a number causes an error.
"""

import collections
import re
from collections.abc import Callable, Sequence

import numpy as np

from posenc import _checks
from posenc._errors import InvalidValueError
from posenc.checkpoints.tables.cells import (
    Row,
    as_matrix,
    is_decorated_number,
    is_fractional,
    is_label_name,
    is_word,
    parse_number,
)
from posenc.checkpoints.tables.tensor import Values, check_memory

_NUMBERED = re.compile(r"(\D*)(\d{1,9})")


def read_columns(
    label: str, rows: Sequence[Row], names: Sequence[str], place: Callable[[Row, int], str]
) -> tuple[Values, list[int]]:
    """Return a table's values, and the indices of the columns that they come from.

    `names` is the header row, or is empty. `label` names the table in error messages, and `place`
    describes the location of a cell for them.
    """
    width = max(len(names), *(len(row.numbers) for row in rows))
    check_memory(label, 32 * width * len(rows))
    matrix = as_matrix(rows, width)
    texts: dict[int, list[str]] = collections.defaultdict(list)
    for row in rows:
        for column, text in row.texts.items():
            if text:
                texts[column].append(text)
    with np.errstate(all="ignore"):
        word_columns, id_columns = _label_columns(matrix, texts, names)
    empty = {int(i) for i in np.flatnonzero(np.isnan(matrix).all(0))} - texts.keys() - word_columns
    filled = set(range(width)) - word_columns - empty
    columns = sorted(filled - id_columns or filled)
    if not columns:
        raise InvalidValueError(
            f"{label} is not a table: it has no column of numbers; give one row for each position"
        )
    # A column of positions may be anywhere, but words may only be to the left or right of the
    # values.
    columns = sorted({*columns, *set(range(columns[0], columns[-1])) - id_columns})
    _check_cells(label, rows, columns, place)
    _check_empty(label, sorted(empty - id_columns), columns, names)
    if len(names) > columns[-1]:
        columns = [columns[i] for i in reading_order([names[column] for column in columns])]
    return matrix[:, columns], columns


def is_numbered(names: Sequence[str]) -> bool:
    """Whether most names end in a number, as "0", "d1" and "V2" do."""
    return 2 * sum(name[-1:].isdigit() for name in names) > len(names)


def reading_order(names: Sequence[str]) -> list[int]:
    """Return the order in which to read the rows or columns with these names.

    Numbered names are put back in numerical order if they are reversed, or are sorted as text (d0,
    d1, d10, d2). Any other order is assumed to be intended, and is kept.
    """
    given = list(range(len(names)))
    matches = [match for match in map(_NUMBERED.fullmatch, names) if match]
    if (
        len({match[0] for match in matches}) != len(names)
        or len({match[1] for match in matches}) != 1
    ):
        return given
    order = sorted(given, key=lambda index: int(matches[index][2]))
    return order if order == given[::-1] or list(names) == sorted(names) else given


def _label_columns(
    matrix: Values, texts: dict[int, list[str]], names: Sequence[str]
) -> tuple[set[int], set[int]]:
    """Return the columns that hold words, and the columns that hold positions or ids."""
    named = {column for column, name in enumerate(names) if is_label_name(name)}
    fractional = set(np.flatnonzero(is_fractional(matrix).any(0)).tolist())
    word_columns = {
        column
        for column, found in texts.items()
        if _mostly_words(matrix[:, column], found) or (column in named and any(map(is_word, found)))
    }
    value_columns = sorted(fractional - word_columns - named)
    peak = max([1, *(np.nanmax(np.abs(matrix[:, column])) for column in value_columns)])
    if value_columns and is_numbered(names):
        # To the left of d0, d1 and d2, a column with a name such as "batch" is named like a label.
        named |= {i for i, name in enumerate(names[: value_columns[0]]) if not name[-1:].isdigit()}

    id_columns = set()
    for column in set(range(matrix.shape[1])) - word_columns - set(value_columns):
        numbers = matrix[:, column]
        steps, distinct = np.diff(numbers), np.unique(numbers[np.isfinite(numbers)])
        large = int((np.abs(distinct) > 2 * peak).sum())
        if steps.size and (steps == 1).all() and column not in fractional:
            is_label = True
        elif value_columns and value_columns[0] < column < value_columns[-1]:
            is_label = False
        elif column not in named:
            # In a table of decimals, a column of values has only whole numbers if it is constant,
            # or holds just 0 and 1.
            is_label = bool(value_columns) and (len(distinct) > 2 or large > 1)
        elif column == 0 and not names[0]:
            is_label = True
        # The name alone does not decide, because the header may be a row of tokens, one of which
        # happens to be "position" or "word".
        elif column in fractional:
            is_label = large > 0 or (
                column < min(value_columns, default=0) and bool((steps > 0).all())
            )
        else:
            is_label = len(distinct) != 2 or is_numbered(names)
        if is_label:
            id_columns.add(column)
    return word_columns, id_columns


def _mostly_words(numbers: Values, texts: list[str]) -> bool:
    """Whether a column has more words than plausible values, both with and without repeats."""
    words = list(filter(is_word, texts))
    values = [
        *numbers[is_fractional(numbers) | (np.abs(numbers) <= 1)],
        *filter(is_decorated_number, texts),
    ]
    return len(words) > len(values) and len(set(words)) > len(set(values))


def _check_cells(
    label: str, rows: Sequence[Row], columns: list[int], place: Callable[[Row, int], str]
) -> None:
    wanted = set(columns)
    for row in rows:
        if len(row.numbers) <= columns[-1]:
            longer = next(other for other in rows if len(other.numbers) > columns[-1])
            raise InvalidValueError(
                f"{label} is {'truncated' if row is rows[-1] else 'not a table'}: line "
                f"{row.line:,} has {len(row.numbers):,} cells, and line {longer.line:,} has "
                f"{len(longer.numbers):,} cells; every row needs one number for each column, and a "
                "label with a delimiter in it needs quotes"
            )
    faults = [
        (row, column, text)
        for row in rows
        for column, text in row.texts.items()
        if column in wanted and parse_number(text) is None
    ]
    for row, column, text in faults[:1]:
        raise InvalidValueError(
            f"{label} is not a table: {place(row, column)} is "
            f"{_checks.show(text) if text else 'empty'}, where a number is needed"
        )


def _check_empty(label: str, empty: list[int], columns: list[int], names: Sequence[str]) -> None:
    """Refuse an empty column next to the values if it may be a column whose values were lost."""
    for column in empty:
        if column < len(names):
            raise InvalidValueError(
                f"{label} is not a table: its column {_checks.show(names[column])} is empty; fill "
                "it or remove it"
            )
    # Many programs write a delimiter after every cell, which leaves one empty column. Sines and
    # cosines come in pairs, so that is the likely cause if the number of other columns is even.
    for edge, outward in ((columns[0], -1), (columns[-1], 1)):
        column = edge + outward
        if not names and column in empty and (len(columns) % 2 or column + outward in empty):
            raise InvalidValueError(
                f"{label} is ambiguous: column {column + 1:,} is empty, and may have held values; "
                "fill it, or remove its delimiter from each line"
            )
