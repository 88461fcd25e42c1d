"""Which columns of a table in text hold its values, and which label its rows.

A column holds values unless it shows that it does not. A damaged column is therefore kept, and
refused at its first cell that is no number.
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
    as_number,
    is_fraction,
    is_label_name,
    is_word,
    is_wrapped,
)
from posenc.checkpoints.tables.tensor import Values, check_memory

_NUMBERED = re.compile(r"(\D*)(\d{1,9})")


def read_columns(
    label: str, rows: Sequence[Row], names: Sequence[str], place: Callable[[Row, int], str]
) -> tuple[Values, list[int]]:
    """The values of a table, and the columns that they come from.

    `names` is the header, or empty. `place` says where a row's cell is, for a message.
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
        worded, numbered = _labels(matrix, texts, names)
    empty = {int(i) for i in np.flatnonzero(np.isnan(matrix).all(0))} - texts.keys() - worded
    filled = set(range(width)) - worded - empty
    columns = sorted(filled - numbered or filled)
    if not columns:
        raise InvalidValueError(
            f"{label} is not a table: it has no column of numbers; give one row for each position"
        )
    # Positions may stand anywhere, and words only at either side of the values.
    columns = sorted({*columns, *set(range(columns[0], columns[-1])) - numbered})
    _check_cells(label, rows, columns, place)
    _check_empty(label, sorted(empty - numbered), columns, names)
    if len(names) > columns[-1]:
        columns = [columns[i] for i in in_order([names[column] for column in columns])]
    return matrix[:, columns], columns


def is_numbered(names: Sequence[str]) -> bool:
    """Whether most names end in a number, as "0", "d1" and "V2" do."""
    return 2 * sum(name[-1:].isdigit() for name in names) > len(names)


def in_order(names: Sequence[str]) -> list[int]:
    """The order in which to read things of these names.

    It is the order given, unless they are numbered and were reversed, or sorted as text into
    d0, d1, d10, d2. Any other order is taken to be meant.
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


def _labels(
    matrix: Values, texts: dict[int, list[str]], names: Sequence[str]
) -> tuple[set[int], set[int]]:
    """The columns of words, and those of positions or ids."""
    named = {column for column, name in enumerate(names) if is_label_name(name)}
    fractional = set(np.flatnonzero(is_fraction(matrix).any(0)).tolist())
    worded = {
        column
        for column, found in texts.items()
        if _mostly_words(matrix[:, column], found) or (column in named and any(map(is_word, found)))
    }
    plain = sorted(fractional - worded - named)
    peak = max([1, *(np.nanmax(np.abs(matrix[:, column])) for column in plain)])
    if plain and is_numbered(names):
        # Before d0, d1 and d2, a column of whole numbers with a name such as "batch".
        named |= {i for i, name in enumerate(names[: plain[0]]) if not name[-1:].isdigit()}

    numbered = set()
    for column in set(range(matrix.shape[1])) - worded - set(plain):
        numbers = matrix[:, column]
        steps, distinct = np.diff(numbers), np.unique(numbers[np.isfinite(numbers)])
        large = int((np.abs(distinct) > 2 * peak).sum())
        if steps.size and (steps == 1).all() and column not in fractional:
            is_label = True
        elif plain and plain[0] < column < plain[-1]:
            is_label = False
        elif column not in named:
            # Among decimals, a column of values is whole only as all 1, or as 0 and 1.
            is_label = bool(plain) and (len(distinct) > 2 or large > 1)
        elif column == 0 and not names[0]:
            is_label = True
        # A token above a column of values may happen to be "position" or "word".
        elif column in fractional:
            is_label = large > 0 or (column < min(plain, default=0) and bool((steps > 0).all()))
        else:
            is_label = len(distinct) != 2 or is_numbered(names)
        if is_label:
            numbered.add(column)
    return worded, numbered


def _mostly_words(numbers: Values, texts: list[str]) -> bool:
    """Whether words outnumber what could be values, with repeats and without."""
    words = list(filter(is_word, texts))
    values = [*numbers[is_fraction(numbers) | (np.abs(numbers) <= 1)], *filter(is_wrapped, texts)]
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
        if column in wanted and as_number(text) is None
    ]
    for row, column, text in faults[:1]:
        raise InvalidValueError(
            f"{label} is not a table: {place(row, column)} is "
            f"{_checks.show(text) if text else 'empty'}, where a number is needed"
        )


def _check_empty(label: str, empty: list[int], columns: list[int], names: Sequence[str]) -> None:
    """Refuse an empty column beside the values, where it may be one of them that was lost."""
    for column in empty:
        if column < len(names):
            raise InvalidValueError(
                f"{label} is not a table: its column {_checks.show(names[column])} is empty; fill "
                "it or remove it"
            )
    # Many programs end each cell with a delimiter. Values come in pairs, so that is the likely
    # cause of one empty column beside an even number of them.
    for edge, outward in ((columns[0], -1), (columns[-1], 1)):
        column = edge + outward
        if not names and column in empty and (len(columns) % 2 or column + outward in empty):
            raise InvalidValueError(
                f"{label} is ambiguous: column {column + 1:,} is empty, and may have held values; "
                "fill it, or remove its delimiter from each line"
            )
