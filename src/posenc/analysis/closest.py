"""Finds a table's equal rows and its two closest rows exactly, without comparing all of them."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from posenc._arrays import Floats
from posenc.analysis.lazy_table import Cells, LazyTable

Hashes = NDArray[np.uint64]


class RowPair(NamedTuple):
    """Two rows of a table, and the Euclidean distance between them."""

    distance: float
    cells: Cells  # the indices of the two rows, in shape (2, axes)


class RowHasher:
    """Hashes rows. Equal rows get equal hashes, and different rows almost never do."""

    def __init__(self, dim: int) -> None:
        self._weights = np.random.default_rng(0).integers(2**63, size=dim, dtype=np.uint64) * 2 + 1

    def __call__(self, rows: Floats) -> Hashes:
        # Adding zero turns −0 into 0. Values from a narrow dtype have only zeros in their low bits,
        # so the shift mixes the high bits into them.
        bits = (rows + 0.0).view(np.uint64)
        hashes: Hashes = (bits ^ (bits >> np.uint64(32))) @ self._weights
        return hashes


def count_distinct(table: LazyTable, hashes: Hashes) -> tuple[int, RowPair | None]:
    """Return the number of distinct rows, and the first two rows that are equal, if any.

    Rows with the same hash are compared by value, so a hash collision does not change the result.
    """
    _, firsts, group = np.unique(hashes, return_index=True, return_inverse=True)
    suspects = np.flatnonzero(firsts[group] != np.arange(table.count))
    repeat = None
    unlike: list[NDArray[Any]] = []
    for piece in table.slices(len(suspects)):
        earlier, later = table.cells(firsts[group[suspects[piece]]]), table.cells(suspects[piece])
        rows = table.rows(later)
        equal = (table.rows(earlier) == rows).all(-1)
        if not equal.all():
            unlike.append(rows[~equal])
        if repeat is None and equal.any():
            repeat = RowPair(0.0, np.stack([earlier[equal][0], later[equal][0]]))
    collisions = len(np.unique(np.concatenate(unlike), axis=0)) if unlike else 0
    return len(firsts) + collisions, repeat


def closest_pair(
    table: LazyTable, spacing: Floats, row_error: float, advance: Callable[[int], None]
) -> RowPair:
    """Find the two stored rows with the least Euclidean distance.

    Take the offset of cell i from the first cell. Any two exact rows with that offset between them
    are at least `spacing[i]` apart, and each stored row is within `row_error` of its exact value.
    So only the few offsets whose spacing is near the smallest need to be searched.

    On a grid each column depends on one axis, so the closest rows differ along one axis only.
    Offsets with a negative component therefore need not be tried.
    """
    if table.scheme.dim == 1:
        return _closest_in_one_column(table)
    floors = spacing * (1 - 2**-40) - 2 * row_error
    floors[0] = math.inf
    nearest = floors.argmin()
    best = _closest_at(table, table.cells(nearest), advance)
    floors[nearest] = math.inf
    candidates = np.flatnonzero(floors < best.distance)
    for index in candidates[np.argsort(floors[candidates])]:
        if max(floors[index], 0) >= best.distance:
            break
        best = min(best, _closest_at(table, table.cells(index), advance), key=_distance)
    return best


def _distance(pair: RowPair) -> float:
    return pair.distance


def _closest_at(table: LazyTable, step: Cells, advance: Callable[[int], None]) -> RowPair:
    """The closest two rows among those whose indices differ by `step`."""
    best = RowPair(math.inf, np.stack([0 * step, step]))
    for cells, here, there in table.pairs(step.tolist()):
        difference = there - here
        squares = np.einsum("ij,ij->i", difference, difference)
        i = squares.argmin()
        found = RowPair(math.sqrt(squares[i]), np.stack([cells[i], cells[i] + step]))
        best = min(best, found, key=_distance)
        advance(len(cells))
    return best


def _closest_in_one_column(table: LazyTable) -> RowPair:
    """A table of width 1 has no sine and cosine pair to bound its distances, so sort it instead."""
    values = np.concatenate([table.rows(cells)[:, 0] for cells in table.blocks()])
    order = np.argsort(values)
    gaps = np.diff(values[order].astype(np.float64))
    i = gaps.argmin()
    return RowPair(float(gaps[i]), table.cells(np.sort(order[i : i + 2])))
