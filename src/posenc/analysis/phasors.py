"""Reference values for every row of a table, accurate to about 2^-60, by array arithmetic.

A pair's cosine and sine form one complex number, a phasor. It is stored as the sum of a head and a
small tail. The real and imaginary parts of a head are multiples of 2^-26, so the product of two
heads is exact in float64, and only the terms below 2^-26 are rounded.

Each row is the product of one entry from a coarse table and one from a fine table. Both tables have
about √length rows.
"""

import math
from collections.abc import Iterable
from decimal import Decimal

import numpy as np
from numpy.typing import NDArray

from posenc._plan.precise import precision
from posenc.analysis.lazy_table import Cells, LazyTable
from posenc.analysis.reference import exact_frequencies, formula_of, sin_cos

# Heads and tails, stacked on the first axis: shape (2, rows, pairs).
Phasors = NDArray[np.complex128]

_HEAD_SCALE = 2**26


class ReferenceTable:
    """The high-precision values that `posenc check` compares a table with."""

    def __init__(self, table: LazyTable) -> None:
        frequencies = exact_frequencies(table.scheme)
        self.frequencies = np.array([float(frequency) for frequency in frequencies])
        self._axes = []
        for axis, (first, length) in enumerate(zip(table.start, table.size, strict=True)):
            pairs = np.flatnonzero(formula_of(table.scheme).axes == axis)
            own = [frequencies[pair] for pair in pairs]
            stride = math.isqrt(length - 1) + 1
            with precision():
                origin = first + Decimal(table.scheme.offset)
                corner = _exact(origin * frequency for frequency in own)
                step, stride_step = _exact(own), _exact(stride * frequency for frequency in own)
            fine = _powers(corner, step, stride)
            coarse = _powers(_exact(Decimal(0) for _ in own), stride_step, -(-length // stride))
            self._axes.append((pairs, stride, coarse, fine))

    def phasors(self, cells: Cells) -> Phasors:
        """cos + i sin of each pair's angle at each cell."""
        parts = [
            _product(coarse[:, index // stride], fine[:, index % stride])
            for index, (_, stride, coarse, fine) in zip(cells.T, self._axes, strict=True)
        ]
        if len(parts) == 1:
            return parts[0]
        order = np.argsort(np.concatenate([pairs for pairs, *_ in self._axes]))
        return np.concatenate(parts, -1)[..., order]


def _exact(angles: Iterable[Decimal]) -> Phasors:
    """The phasors of these angles, as one row."""
    values = [value for angle in angles for value in reversed(sin_cos(angle))]
    heads = [round(value * _HEAD_SCALE) / _HEAD_SCALE for value in values]
    tails = [float(value - Decimal(head)) for value, head in zip(values, heads, strict=True)]
    return np.array([[heads], [tails]], dtype=np.float64).view(np.complex128)


def _product(a: Phasors, b: Phasors) -> Phasors:
    return np.stack([a[0] * b[0], a[0] * b[1] + a[1] * (b[0] + b[1])])


def _resplit(phasors: Phasors) -> Phasors:
    """Split the same values so that the heads are multiples of 2^-26 again, as a product needs."""
    head = np.rint(phasors.sum(0) * _HEAD_SCALE) / _HEAD_SCALE
    return np.stack([head, phasors[0] - head + phasors[1]])


def _powers(first: Phasors, step: Phasors, count: int) -> Phasors:
    """first × step^n for n in range(count), by doubling."""
    while (done := first.shape[1]) < count:
        first = np.concatenate([first, _resplit(_product(first[:, : count - done], step))], 1)
        step = _resplit(_product(step, step))
    return first
