"""The base, endpoint and scale behind measured frequencies.

The numbers fix only the first frequency and the ratio of neighbours. Every base with `endpoint`
has a twin without it, so the readings are ranked by how round they are and how well they fit.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from posenc._arrays import Floats
from posenc.analysis.identify.pairs import Pairs

USUAL_BASE = 10000.0
# How many standard deviations from its measure a value may lie.
REACH = 6.0


@dataclass(frozen=True)
class Ladder:
    scale: float  # negative where the pairs turn backwards
    base: float
    endpoint: bool
    odd: str
    steps: float  # the pairs over which the frequency falls by a factor of `base`
    digits: float  # what it takes to write the values that are not the usual ones
    misfit: float  # in squared standard deviations

    def frequencies(self, pairs: Pairs) -> Floats:
        return self.scale * self.base ** (-pairs.index / self.steps)


def roundings(value: float, reach: float) -> Iterator[tuple[int, float]]:
    """The decimals within `reach` of a value, shortest first, each with its number of digits."""
    last = None
    for digits in range(1, 18):
        rounded = float(f"{value:.{digits}g}")
        if rounded != last and abs(rounded - value) <= reach:
            yield digits, rounded
            last = rounded


def ladders(pairs: Pairs, frequencies: Floats, errors: Floats, unit: float) -> list[Ladder]:
    """The readings of frequencies that fall geometrically, likeliest first; none if they do not.

    `unit` is the rounding of the constants, whose error all frequencies share.
    """
    for speeds in (frequencies, _with_whole_turns(pairs, frequencies, errors)):
        sign = 1.0 if speeds[np.argmax(np.abs(speeds) / errors)] > 0 else -1.0
        known = np.abs(speeds) > 4 * errors
        if known.any() and (sign * speeds[known] > 0).all():
            logs, weights = np.log(sign * speeds[known]), (speeds[known] / errors[known]) ** 2
            found = _readings(pairs, sign, pairs.index[known], logs, weights, unit)
            # A digit is worth a factor of ten in likelihood.
            ranked = sorted(found, key=lambda one: math.log(10) * one.digits + one.misfit / 2)
            if ranked:
                return ranked
    return []


def _readings(
    pairs: Pairs, sign: float, index: np.ndarray, logs: Floats, weights: Floats, unit: float
) -> Iterator[Ladder]:
    middle, level = np.average(index, weights=weights), np.average(logs, weights=weights)
    spread = weights @ (index - middle) ** 2 if len(index) > 1 else math.inf
    slope = weights @ ((index - middle) * (logs - level)) / spread
    first = level - slope * middle
    if weights @ (logs - first - slope * index) ** 2 > REACH**2 * len(index) or abs(first) > 40:
        return
    first_error = math.sqrt(1 / weights.sum() + middle**2 / spread + unit**2)
    leverage = weights @ index**2
    for scale_digits, scale, scale_misfit in _values(first, first_error, 1.0):
        for endpoint, odd, steps in exponents(pairs.dim, pairs.padded):
            # Where only the first pair is seen to turn, any base that is large enough will do.
            bases = [(0, USUAL_BASE, 0.0), (1, 1e12, 0.0)]
            if leverage:
                log = -steps * (weights @ (index * (logs - math.log(scale)))) / leverage
                error = math.hypot(steps / math.sqrt(leverage), 0.5 * unit * log, unit)
                bases = list(_values(log, error, USUAL_BASE)) if abs(log) < 200 else []
            for base_digits, base, base_misfit in bases:
                digits = 1.5 * scale_digits + base_digits + 0.3 * endpoint + 0.2 * (odd == "crop")
                # Of the bases with one digit, people choose 100, 500, 1,000 and so on.
                digits += 0.4 * (base_digits == 1 and f"{base:e}"[0] not in "15")
                misfit = scale_misfit + base_misfit
                yield Ladder(sign * scale, base, endpoint, odd, steps, digits, misfit)


def _values(log: float, error: float, usual: float) -> Iterator[tuple[int, float, float]]:
    """The digits, value and misfit of each number whose logarithm may be the one measured."""
    for digits, value in [(0, usual), *roundings(math.exp(log), math.inf)]:
        misfit = ((math.log(value) - log) / error) ** 2
        if misfit <= REACH**2 and (value != usual or not digits):
            yield digits, value, misfit


def exponents(dim: int, padded: bool) -> Iterator[tuple[bool, str, float]]:
    """Each `endpoint` and `odd` that this width can have, with the `steps` that they give."""
    width = dim - padded
    odd = "pad" if padded else "exact"
    yield False, odd, width / 2
    yield True, odd, max((width + 1) // 2 - 1, 1)
    if width % 2:
        yield False, "crop", (width + 1) / 2


def _with_whole_turns(pairs: Pairs, frequencies: Floats, errors: Floats) -> Floats:
    """Give back the turns between rows that a large scale hides, going up from the slow pairs."""
    speeds = frequencies.copy()
    anchors = np.flatnonzero(np.abs(speeds) > 20 * errors)[-2:]
    if len(anchors) == 2 and speeds[anchors].prod() > 0:
        last, slowest = anchors
        for pair in range(last - 1, -1, -1):
            reach = (pairs.index[slowest] - pairs.index[pair]) / (
                pairs.index[slowest] - pairs.index[pair + 1]
            )
            expected = speeds[slowest] * abs(speeds[pair + 1] / speeds[slowest]) ** reach
            if not abs(expected) < 1e9:
                return frequencies
            speeds[pair] += math.tau * round((expected - speeds[pair]) / math.tau)
    return speeds
