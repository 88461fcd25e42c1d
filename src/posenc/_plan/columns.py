"""Which sine or cosine fills each column of a row."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray


class Columns(NamedTuple):
    """The layout of a row. Columns that the series leave unfilled are zero."""

    width: int
    series: tuple[int, ...]  # The width of each series of frequencies; the last may be cropped.
    layout: str  # "interleaved" or "half" within each series; "rotary" is half across them all.
    cos_first: bool
    coordinates: int = 0  # The size of the positions' last axis; 0 where they have none.
    axes: tuple[Any, ...] = ((), (), False)  # The arguments of `pair_coordinates`.


class Indices(NamedTuple):
    """A layout as arrays. They count one more pair, of frequency zero, for the zero columns."""

    pair: NDArray[np.int32]  # (width,)
    is_cos: NDArray[np.bool_]  # (width,)
    coordinate: NDArray[np.uint8]  # (pairs + 1,)


def pair_coordinates(sections: Sequence[int], reads: Sequence[int], in_turn: bool) -> list[int]:
    """The coordinate of each pair, where section i has `sections[i]` pairs and reads `reads[i]`."""
    n = len(sections)
    if in_turn:
        return [reads[i % n if i // n < sections[i % n] else 0] for i in range(sum(sections))]
    return [reads[i] for i, size in enumerate(sections) for _ in range(size)]


@functools.lru_cache(maxsize=64)
def indices_of(columns: Columns) -> Indices:
    pairs, is_cos, first = [], [], 0
    for width in (columns.width,) if columns.layout == "rotary" else columns.series:
        column, count = np.arange(width, dtype=np.int32), (width + 1) // 2
        if columns.layout == "interleaved":
            pair, second = divmod(column, 2)
        else:
            second, pair = divmod(column, count)
        pairs.append(first + pair)
        is_cos.append(second != columns.cos_first)
        first += count
    zeros = max(columns.width - sum(columns.series), 0)
    return Indices(
        np.concatenate([*pairs, np.full(zeros, first, np.int32)])[: columns.width],
        np.concatenate([*is_cos, np.zeros(zeros, bool)])[: columns.width],
        np.frombuffer(bytearray(pair_coordinates(*columns.axes)).ljust(first + 1, b"\0"), np.uint8),
    )
