"""The range of each setting that is consistent with a sample's values, near a given fit."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from posenc._arrays import Floats
from posenc._plan.columns import indices_of
from posenc.analysis.identify.fit import Fit, Sample
from posenc.analysis.identify.noise import HALF, UNIT, Noise
from posenc.analysis.identify.pairs import wrap
from posenc.analysis.identify.roundness import Range
from posenc.analysis.identify.rows import Indices
from posenc.analysis.identify.snippets import SNIPPETS, rounded_angles, rounded_frequencies
from posenc.analysis.identify.storage import Storage

_MAX_PAIRS = 256


@dataclass(frozen=True)
class Evidence:
    """The measured angles of a sample, with bounds on their errors if computed in `dtype`."""

    dtype: str
    positions: Floats  # shape (rows, 1)
    index: Indices  # the pairs that were measured
    frequencies: Floats  # from the fit; they give the number of whole turns in each angle
    angles: Floats
    slack: Floats  # the largest error in an angle from rounding its sine and cosine
    drift: Floats  # the largest error from computing the angle, per unit of position
    gains: Range  # the gains that fit

    def frequency_range(self) -> tuple[Floats, Floats]:
        """The lowest and the highest magnitude that each pair's frequency can have."""
        reach = self.slack + np.abs(self.positions) * self.drift
        usable = (reach < 1.5) & (self.positions != 0)
        misses = wrap(self.angles - self.positions * self.frequencies)
        middle = np.abs(self.frequencies) + misses / self.positions * np.sign(self.frequencies)
        reach = reach / np.abs(self.positions)
        lowest = (middle - reach).max(0, where=usable, initial=0)
        return lowest, (middle + reach).min(0, where=usable, initial=math.inf)

    def scales(self) -> Range:
        """The scales that fit. The scale is the frequency of the first pair."""
        lowest, highest = self.frequency_range()
        return lowest[0], highest[0]

    def bases(self, scales: Range, steps: float) -> Range:
        """The bases that fit, given the range of the scale and the divisor of the exponents."""
        lowest, highest = (ends[1:] for ends in self.frequency_range())
        if (lowest > highest).any():
            return math.inf, 0.0
        powers = steps / self.index[1:]
        return ((scales[0] / highest) ** powers).max(), ((scales[1] / lowest) ** powers).min()

    def reproduced(self, bases: Floats, scale: float, steps: float) -> dict[float, Floats]:
        """Map each base from which a usual snippet gives these values to its frequencies."""
        alive = np.ones((3, SNIPPETS, len(bases)), bool)
        frequencies = np.empty((SNIPPETS, len(bases), len(self.index)))
        # The first few pairs rule out nearly every base, so later pairs are tested only on the
        # bases that remain.
        for pairs in np.split(np.arange(len(self.index)), [2, 4, 8, 32]):
            left = alive.any((0, 1))
            if not (pairs.size and left.any()):
                break
            tried = rounded_frequencies(bases[left], self.index[pairs], steps, self.dtype)
            frequencies[:, left, pairs[0] : pairs[-1] + 1] = tried
            kept = alive.any(0)
            distinct, inverse = np.unique(frequencies[kept][:, pairs], axis=0, return_inverse=True)
            angles = rounded_angles(self.positions, scale, distinct[:, None], self.dtype)
            beyond = np.abs(wrap(angles - self.angles[:, pairs])) - self.slack[:, pairs]
            alive[:, kept] &= beyond.max((2, 3))[:, inverse.reshape(-1)] <= 0
        found = np.argwhere(alive.any(0))
        return {float(bases[base]): frequencies[snippet, base] for snippet, base in found}

    def other_starts(self, frequencies: Floats, drift: Floats, shifts: Floats) -> Floats:
        """Those `shifts` of all positions that also fit, perhaps with sin and cos swapped."""
        turns = np.repeat(np.arange(4) * math.pi / 2, len(shifts))
        shifts = np.tile(shifts, 4)
        kept: NDArray[np.bool_] = (shifts != 0) | (turns != 0)
        for rows in (slice(1), slice(None)):
            for pair, frequency in enumerate(frequencies):
                shifts, turns = shifts[kept], turns[kept]
                positions = self.positions[rows]
                turned = self.angles[rows, pair, None] + turns
                misses = wrap(turned - (positions + shifts) * frequency)
                reach = self.slack[rows, pair, None] + np.abs(positions) * drift[pair]
                kept = (np.abs(misses) <= reach).all(0)
                if not kept.any():
                    return shifts[:0]
        return shifts[kept]


def evidence_of(sample: Sample, fit: Fit, dtype: str, storage: Storage | None) -> Evidence:
    """Measure a sample's angles and bound their errors.

    With a `storage`, each value gets its own bound. Without one, all values get the looser bound
    that `verify` uses.
    """
    scheme, gain = fit.scheme, abs(fit.scheme.gain)
    indices = indices_of(scheme._description.columns)
    index = np.unique(np.linspace(0, scheme.dim // 2 - 1, _MAX_PAIRS).round().astype(np.int64))
    columns = np.zeros((2, len(indices.coordinate)), np.int64)
    columns[indices.is_cos.astype(int), indices.pair] = np.arange(scheme.dim)
    both = np.sign(scheme.gain) * sample.values[:, columns[:, index]].swapaxes(0, 1)
    radii = np.hypot(*both)
    errors = np.full_like(both, Noise(sample.step, dtype).floor(gain))
    if storage is not None:
        errors = storage.error(both) + Noise(0, dtype).floor(1) * np.abs(both)
        if dtype in HALF:
            # The sine was rounded before it was stored. A gain, and the product with it, add two
            # more roundings.
            errors += UNIT[dtype] * np.abs(both) * ((storage.name != dtype) + 2 * (gain != 1))
    shares = np.abs(both) / radii + errors / gain
    along, across = (shares * errors).sum(0), (shares[::-1] * errors).sum(0)
    return Evidence(
        dtype,
        positions=(sample.rows[:, None] + fit.start).astype(np.float64) + scheme.offset,
        index=index,
        frequencies=scheme.frequencies[index],
        angles=np.arctan2(*both),
        slack=across / gain,
        drift=Noise(0, dtype).drift(scheme.frequencies[index]),
        gains=((radii - along).max(), (radii + along).min()),
    )
