"""Finds the position of a table's first row, and whether the sines or the cosines come first."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from posenc._arrays import Floats
from posenc._checks import MAX_POSITION
from posenc.analysis.identify.geometric import MAX_DEVIATIONS, roundings
from posenc.analysis.identify.lines import MAX_PHASE_ERROR, PhaseLines
from posenc.analysis.identify.pairs import wrap

# Swapping a pair's columns, or negating both, adds quarter turns to the angle that is measured.
_QUARTERS = range(4)
USUAL_STARTS = (0, 1, 2)
# How far from 0 to search for the first position, without and with `far`.
_NEAR, _FAR = 2**10, 2**16
_MAX_PAIRS = 48


@dataclass(frozen=True)
class Origin:
    """A first position, and the number of quarter turns that are added to every angle."""

    position: float
    quarters: int

    @property
    def cos_first(self) -> bool:
        return self.quarters % 2 == 1

    @property
    def sign(self) -> int:
        return -1 if self.quarters >= 2 else 1


@dataclass(frozen=True)
class _Phase:
    """One pair's angle at the first row, and the frequency at which it grows.

    `error` is the standard deviation of `phase`, and `bias` is that of `frequency`.
    """

    frequency: float
    phase: float
    error: float
    bias: float

    def error_at(self, position: Floats) -> Floats:
        return np.hypot(self.error, self.bias * position)


def origins(
    lines: PhaseLines, frequencies: Floats, bias: Floats, farthest: int, *, far: bool
) -> Iterator[Origin]:
    """The first positions within ±`farthest` that give the measured phases, likeliest first.

    `bias` is the error of `frequencies`. Without `far`, only small integers are tried.
    """
    phases = lines.phase_for(frequencies) - frequencies * lines.row
    errors = np.hypot(lines.phase_error, bias * lines.row)
    order = np.argsort(np.abs(frequencies))
    chosen = order[np.unique(np.linspace(0, len(order) - 1, _MAX_PAIRS).round().astype(int))]

    def phases_of(quarters: int, which: np.ndarray) -> list[_Phase]:
        turned = phases - quarters * math.pi / 2
        return [_Phase(frequencies[i], turned[i], errors[i], bias[i]) for i in map(int, which)]

    reach = min(_FAR if far else _NEAR, farthest)
    tried = np.arange(-reach, reach + 1.0)
    scored = [
        (score + 0.1 * quarters, Origin(position, quarters))
        for quarters in _QUARTERS
        for score, position in _agreeing(phases_of(quarters, chosen), tried)
    ]
    yield from (origin for _, origin in sorted(scored, key=lambda entry: entry[0])[:2])
    if far:
        for turns in (0, _FAR):
            for quarters in _QUARTERS:
                all_pairs = phases_of(quarters, chosen)
                for beats in ([], _beats(phases_of(quarters, order[:24]))):
                    if not (turns and beats):
                        for position in _solve_position(beats + all_pairs, turns, farthest):
                            yield Origin(position, quarters)


def _agreeing(pairs: list[_Phase], positions: Floats) -> list[tuple[float, float]]:
    """The two best `positions` that agree with every pair, each after its score (low is good)."""
    misfit = np.zeros_like(positions)
    for pair in pairs:
        misses = wrap(pair.phase - pair.frequency * positions) / pair.error_at(positions)
        kept = np.abs(misses) <= MAX_DEVIATIONS
        positions, misfit = positions[kept], misfit[kept] + misses[kept] ** 2
        if not positions.size:
            break
    scores = misfit / 2 + 2 * np.log1p(np.abs(positions))
    return [(scores[i], float(positions[i])) for i in np.argsort(scores)[:2]]


def _solve_position(pairs: list[_Phase], turns: int, farthest: int) -> Iterator[float]:
    """Solve for the first position, refining it from the slowest pair to the fastest.

    The slowest pair may have made up to `turns` whole turns in either direction.
    """
    slowest = pairs[0]
    turns = min(turns, math.ceil(farthest * abs(slowest.frequency) / math.tau))
    whole_turns = np.arange(-turns, turns + 1.0)
    positions = (wrap(np.array(slowest.phase)) + math.tau * whole_turns) / slowest.frequency
    variance = (slowest.error_at(positions) / slowest.frequency) ** 2
    for pair in pairs[1:]:
        miss = wrap(pair.phase - pair.frequency * positions)
        own = pair.error_at(positions) ** 2
        total = own + pair.frequency**2 * variance
        gain = np.where(own < MAX_PHASE_ERROR**2, pair.frequency * variance / total, 0)
        kept = miss**2 <= MAX_DEVIATIONS**2 * total
        positions = (positions + gain * miss)[kept]
        variance = (variance * np.where(gain == 0, 1, own / total))[kept]
    if positions.size:
        best = np.argmin(np.abs(positions))
        position, reach = float(positions[best]), MAX_DEVIATIONS * math.sqrt(variance[best])
        if abs(position) <= farthest:
            whole = round(position)
            if abs(position - whole) <= reach:
                yield whole
            fractions = [part for _, part in roundings(position - whole, reach)]
            yield from (whole + part for part in fractions[:2] + fractions[2:][-1:])


def _beats(pairs: list[_Phase]) -> list[_Phase]:
    """Make phases far slower than the slowest pair's, from repeated differences of neighbours."""
    beats: list[_Phase] = []
    while len(pairs) > 1:
        pairs = [
            _Phase(b.frequency - a.frequency, b.phase - a.phase, a.error + b.error, a.bias + b.bias)
            for a, b in itertools.pairwise(pairs)
        ]
        slowest = pairs[0]
        too_slow = abs(slowest.frequency) * MAX_POSITION < 1
        if (
            too_slow
            or slowest.error > MAX_PHASE_ERROR / 8
            or abs(slowest.frequency) < 20 * slowest.bias
        ):
            break
        beats.insert(0, slowest)
    return beats
