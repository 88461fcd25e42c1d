"""Measures each pair's frequency and phase, by fitting a line to its angle against the row."""

from dataclasses import dataclass

import numpy as np

from posenc._arrays import Floats
from posenc.analysis.identify.noise import Noise
from posenc.analysis.identify.pairs import wrap
from posenc.analysis.identify.rows import HEAD, Indices

# An angle with a larger standard deviation than this, in radians, may be off by a whole turn.
MAX_PHASE_ERROR = 0.4
# Typical errors, as fractions of their bounds. An error that is uniform over one rounding step has
# a standard deviation of 0.29 steps.
_OF_STEP, _OF_DRIFT = 0.35, 0.15


@dataclass(frozen=True)
class PhaseLines:
    """The fitted lines. Each array has one entry per pair, and errors are standard deviations."""

    frequency: Floats  # between about −π and π, since whole turns between rows do not show
    frequency_error: Floats
    row: Floats  # the row at which the line's error is smallest
    phase: Floats  # the angle at that row
    phase_error: Floats
    bias: Floats  # the typical error of the frequency that the table was computed with
    steady: bool  # whether the angles do lie on lines

    def phase_for(self, frequencies: Floats) -> Floats:
        """`phase`, corrected for frequencies that exceed the measured ones by multiples of 2π."""
        hidden = 2 * np.pi * np.rint((frequencies - self.frequency) / (2 * np.pi))
        return self.phase + hidden * self.row


def fit_lines(rows: Indices, angles: Floats, noise: Noise, gain: float) -> PhaseLines:
    """Fit the lines by weighted least squares.

    The rows are added one at a time, so that the line so far tells how many whole turns the next
    angle has made.
    """
    gaps = np.diff(rows[:HEAD])
    steps = np.diff(angles[:HEAD], axis=0)[gaps == gaps.min()]
    step = np.angle(np.exp(1j * steps).sum(0))
    # If the first position is large, its angles have large rounding errors, which show as jitter
    # among the first rows.
    jitter = np.sqrt((wrap(steps - step) ** 2).mean(0) / 2)
    base = np.maximum(_OF_STEP * noise.floor(gain) / gain, jitter)
    frequency = step / gaps.min()
    growth = 0.6 * noise.unit * np.abs(frequency)

    # The first estimate of the frequency gets a small weight. It only has to predict the second
    # row.
    spread = 1 / (10 * base) ** 2
    moment = spread * frequency
    weight = 1 / base**2
    row, phase = np.full_like(base, rows[0]), angles[0].copy()
    chi_square, used = np.zeros_like(base), np.ones_like(base)
    for at, measured in zip(rows[1:], angles[1:], strict=True):
        error = np.hypot(base, growth * at)
        own = np.where(error < MAX_PHASE_ERROR, 1 / error**2, 0)
        ahead = at - row
        miss = wrap(measured - phase - frequency * ahead)
        rise = frequency * ahead + miss
        chi_square += own * miss**2 / (1 + own * (1 / weight + ahead**2 / spread))
        used += own > 0
        share = own / (weight + own)
        spread = spread + weight * share * ahead**2
        moment = moment + weight * share * ahead * rise
        weight, row, phase = weight + own, row + share * ahead, phase + share * rise
        frequency = moment / spread
    steady = np.median(chi_square / used) < 9 and np.median(jitter) < MAX_PHASE_ERROR
    bias = _OF_DRIFT * noise.drift(frequency)
    return PhaseLines(frequency, spread**-0.5, row, phase, weight**-0.5, bias, bool(steady))
