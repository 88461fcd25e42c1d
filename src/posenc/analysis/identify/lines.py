"""The speed and the phase of each pair: a straight line through its angles, row by row."""

from dataclasses import dataclass

import numpy as np

from posenc._arrays import Floats
from posenc.analysis.identify.noise import Noise
from posenc.analysis.identify.pairs import wrap
from posenc.analysis.identify.rows import HEAD, Indices

# An angle that is less certain than this may be a whole turn from where it seems.
LOST = 0.4
# Typical errors as shares of their bounds. An even spread over one step has a deviation of 0.29.
_OF_STEP, _OF_DRIFT = 0.35, 0.15


@dataclass(frozen=True)
class Lines:
    """One entry for each pair. An error is one standard deviation."""

    frequency: Floats  # between about −π and π, since whole turns between rows do not show
    frequency_error: Floats
    row: Floats  # where the line is best known
    phase: Floats  # the angle at that row
    phase_error: Floats
    bias: Floats  # how far the frequency that the table was computed with may be from the formula's
    steady: bool  # whether the angles do lie on lines

    def phase_for(self, frequencies: Floats) -> Floats:
        """`phase`, with the whole turns a row by which these frequencies exceed the measured."""
        hidden = 2 * np.pi * np.rint((frequencies - self.frequency) / (2 * np.pi))
        return self.phase + hidden * self.row


def fit_lines(rows: Indices, angles: Floats, noise: Noise, gain: float) -> Lines:
    """Weighted least squares, one row at a time, so that each row's whole turns are known."""
    gaps = np.diff(rows[:HEAD])
    steps = np.diff(angles[:HEAD], axis=0)[gaps == gaps.min()]
    step = np.angle(np.exp(1j * steps).sum(0))
    # Jitter among the first rows shows the rounding of angles that were large from the start.
    jitter = np.sqrt((wrap(steps - step) ** 2).mean(0) / 2)
    base = np.maximum(_OF_STEP * noise.floor(gain) / gain, jitter)
    frequency = step / gaps.min()
    growth = 0.6 * noise.unit * np.abs(frequency)

    # The guess enters as weak evidence, which only carries the line to its second row.
    spread = 1 / (10 * base) ** 2
    moment = spread * frequency
    weight = 1 / base**2
    row, phase = np.full_like(base, rows[0]), angles[0].copy()
    surprise, used = np.zeros_like(base), np.ones_like(base)
    for at, measured in zip(rows[1:], angles[1:], strict=True):
        error = np.hypot(base, growth * at)
        own = np.where(error < LOST, 1 / error**2, 0)
        ahead = at - row
        miss = wrap(measured - phase - frequency * ahead)
        rise = frequency * ahead + miss
        surprise += own * miss**2 / (1 + own * (1 / weight + ahead**2 / spread))
        used += own > 0
        share = own / (weight + own)
        spread = spread + weight * share * ahead**2
        moment = moment + weight * share * ahead * rise
        weight, row, phase = weight + own, row + share * ahead, phase + share * rise
        frequency = moment / spread
    steady = np.median(surprise / used) < 9 and np.median(jitter) < LOST
    bias = _OF_DRIFT * noise.drift(frequency)
    return Lines(frequency, spread**-0.5, row, phase, weight**-0.5, bias, bool(steady))
