"""Which columns of a table are the sine and cosine of one angle."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from posenc._arrays import Floats
from posenc.analysis.identify.rows import Indices
from posenc.schemes.base import LAYOUTS, Layout

# However wide the table is, a fit uses only _SPREAD evenly spaced pairs and the _SLOWEST last.
_SPREAD, _SLOWEST = 192, 32


@dataclass(frozen=True)
class ColumnPairs:
    """One way to pair a sample's columns. The arrays have a column for each pair in `index`."""

    dim: int
    layout: Layout
    padded: bool  # whether the last column is the zero of odd="pad"
    index: Indices
    angles: Floats  # with the first column of each pair as the sine
    radii: Floats

    @property
    def gain(self) -> float:
        return float(np.median(self.radii))

    def off_circle(self) -> Floats:
        """For each row, the largest difference between a pair's radius and the gain."""
        distances: Floats = np.abs(self.radii - self.gain).max(1)
        return distances


def column_pairings(values: Floats) -> Iterator[ColumnPairs]:
    """Each way in which a `Sinusoidal` can pair up columns of this width."""
    dim = values.shape[1]
    whole = dim // 2
    if not whole:
        return
    spread = np.linspace(0, whole - 1, _SPREAD).round().astype(np.int64)
    index = np.union1d(spread, np.arange(max(whole - _SLOWEST, 0), whole))
    padded = bool(dim % 2 and not values[:, -1].any())
    for layout in LAYOUTS:
        if layout == "half":
            first, second = index, index + (whole if padded else dim - whole)
        else:
            first, second = 2 * index, 2 * index + 1
        sines, cosines = values[:, first], values[:, second]
        angles, radii = np.arctan2(sines, cosines), np.hypot(sines, cosines)
        yield ColumnPairs(dim, layout, padded, index, angles, radii)


def wrap(angles: Floats) -> Floats:
    """The same angles, between −π and π."""
    return angles - 2 * np.pi * np.rint(angles / (2 * np.pi))
