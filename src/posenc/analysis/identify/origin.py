"""The position of a table's first row, and which way round its sines and cosines are."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from posenc._arrays import Floats
from posenc._checks import MAX_POSITION
from posenc.analysis.identify.ladder import REACH, roundings
from posenc.analysis.identify.lines import LOST, Lines
from posenc.analysis.identify.pairs import wrap

# Swapping a pair's columns, or negating both, adds quarter turns to the angle that is measured.
_QUARTERS = range(4)
USUAL_STARTS = (0, 1, 2)
_NEAR, _FAR = 2**10, 2**16
_MOST_PAIRS = 48


@dataclass(frozen=True)
class Origin:
    position: float
    quarters: int

    @property
    def cos_first(self) -> bool:
        return self.quarters % 2 == 1

    @property
    def sign(self) -> int:
        return -1 if self.quarters >= 2 else 1


@dataclass(frozen=True)
class _Clock:
    """A hand that shows `phase` at the first row, and moves by `frequency` with each position."""

    frequency: float
    phase: float
    error: float
    bias: float

    def error_at(self, position: Floats) -> Floats:
        return np.hypot(self.error, self.bias * position)


def origins(
    lines: Lines, frequencies: Floats, bias: Floats, farthest: int, *, far: bool
) -> Iterator[Origin]:
    """The first positions within ±`farthest` that give the measured phases, likeliest first.

    `bias` is the error of `frequencies`. Without `far`, only small integers are tried.
    """
    phases = lines.phase_for(frequencies) - frequencies * lines.row
    errors = np.hypot(lines.phase_error, bias * lines.row)
    order = np.argsort(np.abs(frequencies))
    chosen = order[np.unique(np.linspace(0, len(order) - 1, _MOST_PAIRS).round().astype(int))]

    def clocks(quarters: int, which: np.ndarray) -> list[_Clock]:
        turned = phases - quarters * math.pi / 2
        return [_Clock(frequencies[i], turned[i], errors[i], bias[i]) for i in map(int, which)]

    reach = min(_FAR if far else _NEAR, farthest)
    tried = np.arange(-reach, reach + 1.0)
    scored = [
        (score + 0.1 * quarters, Origin(position, quarters))
        for quarters in _QUARTERS
        for score, position in _agreeing(clocks(quarters, chosen), tried)
    ]
    yield from (origin for _, origin in sorted(scored, key=lambda entry: entry[0])[:2])
    if far:
        for turns in (0, _FAR):
            for quarters in _QUARTERS:
                hands = clocks(quarters, chosen)
                for beats in ([], _beats(clocks(quarters, order[:24]))):
                    if not (turns and beats):
                        for position in _read(beats + hands, turns, farthest):
                            yield Origin(position, quarters)


def _agreeing(clocks: list[_Clock], positions: Floats) -> list[tuple[float, float]]:
    """The best of the positions that every clock allows, each with its score."""
    misfit = np.zeros_like(positions)
    for clock in clocks:
        misses = wrap(clock.phase - clock.frequency * positions) / clock.error_at(positions)
        kept = np.abs(misses) <= REACH
        positions, misfit = positions[kept], misfit[kept] + misses[kept] ** 2
        if not positions.size:
            break
    scores = misfit / 2 + 2 * np.log1p(np.abs(positions))
    return [(scores[i], float(positions[i])) for i in np.argsort(scores)[:2]]


def _read(clocks: list[_Clock], turns: int, farthest: int) -> Iterator[float]:
    """Tell the position from the slowest hand to the fastest, as on a watch.

    The slowest hand may have gone round up to `turns` times either way.
    """
    slowest = clocks[0]
    turns = min(turns, math.ceil(farthest * abs(slowest.frequency) / math.tau))
    laps = np.arange(-turns, turns + 1.0)
    positions = (wrap(np.array(slowest.phase)) + math.tau * laps) / slowest.frequency
    variance = (slowest.error_at(positions) / slowest.frequency) ** 2
    for clock in clocks[1:]:
        miss = wrap(clock.phase - clock.frequency * positions)
        own = clock.error_at(positions) ** 2
        total = own + clock.frequency**2 * variance
        gain = np.where(own < LOST**2, clock.frequency * variance / total, 0)
        kept = miss**2 <= REACH**2 * total
        positions = (positions + gain * miss)[kept]
        variance = (variance * np.where(gain == 0, 1, own / total))[kept]
    if positions.size:
        best = np.argmin(np.abs(positions))
        position, reach = float(positions[best]), REACH * math.sqrt(variance[best])
        if abs(position) <= farthest:
            whole = round(position)
            if abs(position - whole) <= reach:
                yield whole
            fractions = [part for _, part in roundings(position - whole, reach)]
            yield from (whole + part for part in fractions[:2] + fractions[2:][-1:])


def _beats(clocks: list[_Clock]) -> list[_Clock]:
    """Hands far slower than the slowest pair: the differences of neighbours, taken repeatedly."""
    beats: list[_Clock] = []
    while len(clocks) > 1:
        clocks = [
            _Clock(b.frequency - a.frequency, b.phase - a.phase, a.error + b.error, a.bias + b.bias)
            for a, b in itertools.pairwise(clocks)
        ]
        slowest = clocks[0]
        too_slow = abs(slowest.frequency) * MAX_POSITION < 1
        if too_slow or slowest.error > LOST / 8 or abs(slowest.frequency) < 20 * slowest.bias:
            break
        beats.insert(0, slowest)
    return beats
