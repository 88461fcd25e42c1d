"""The equal rows and the closest pair of a table, exactly, without comparing every pair."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from posenc._arrays import Floats
from posenc.analysis.lazy_table import Cells, LazyTable

Hashes = NDArray[np.uint64]


class Pair(NamedTuple):
    distance: float
    cells: Cells  # (2, axes)


class RowHasher:
    """Gives equal rows equal hashes, and other rows, almost always, different ones."""

    def __init__(self, dim: int) -> None:
        self._weights = np.random.default_rng(0).integers(2**63, size=dim, dtype=np.uint64) * 2 + 1

    def __call__(self, rows: Floats) -> Hashes:
        # Adding zero turns −0 into 0. The shift brings bits to the low end, where a narrow dtype
        # has none.
        bits = (rows + 0.0).view(np.uint64)
        hashes: Hashes = (bits ^ (bits >> np.uint64(32))) @ self._weights
        return hashes


def count_distinct(table: LazyTable, hashes: Hashes) -> tuple[int, Pair | None]:
    """The number of different rows, and the first repeat. A hash only says where to look."""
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
            repeat = Pair(0.0, np.stack([earlier[equal][0], later[equal][0]]))
    collisions = len(np.unique(np.concatenate(unlike), axis=0)) if unlike else 0
    return len(firsts) + collisions, repeat


def closest_pair(
    table: LazyTable, spacing: Floats, row_error: float, advance: Callable[[int], None]
) -> Pair:
    """The two stored rows with the least Euclidean distance.

    Two exact rows that are the i-th cell's step apart are at least `spacing[i]` apart wherever
    they lie. Each stored row is within `row_error` of its exact one. So only the few steps whose
    spacing is near the least can hold the closest pair. On a grid each column reads one axis, so
    that pair lies along one axis, and no step that goes back along another need be tried.
    """
    if table.scheme.dim == 1:
        return _closest_on_a_line(table)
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


def _distance(pair: Pair) -> float:
    return pair.distance


def _closest_at(table: LazyTable, step: Cells, advance: Callable[[int], None]) -> Pair:
    best = Pair(math.inf, np.stack([0 * step, step]))
    for cells, here, there in table.pairs(step.tolist()):
        difference = there - here
        squares = np.einsum("ij,ij->i", difference, difference)
        i = squares.argmin()
        found = Pair(math.sqrt(squares[i]), np.stack([cells[i], cells[i] + step]))
        best = min(best, found, key=_distance)
        advance(len(cells))
    return best


def _closest_on_a_line(table: LazyTable) -> Pair:
    """One column has no pair to bound its distances, but it can be sorted."""
    values = np.concatenate([table.rows(cells)[:, 0] for cells in table.blocks()])
    order = np.argsort(values)
    gaps = np.diff(values[order].astype(np.float64))
    i = gaps.argmin()
    return Pair(float(gaps[i]), table.cells(np.sort(order[i : i + 2])))
