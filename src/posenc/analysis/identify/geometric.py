"""Finds the base, `endpoint` and scale that give a set of measured frequencies.

The frequencies form a geometric series, so they determine only its first term and its ratio. Every
base with `endpoint` has an equivalent base without it. The candidates are therefore ranked by how
round they are, and by how well they fit.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from posenc._arrays import Floats
from posenc.analysis.identify.pairs import ColumnPairs
from posenc.schemes.sinusoidal import Odd

USUAL_BASE = 10000.0
# How many standard deviations a value may lie from its measurement.
MAX_DEVIATIONS = 6.0


@dataclass(frozen=True)
class GeometricFit:
    """Settings whose geometric series of frequencies fits the measured ones."""

    scale: float  # negative where the pairs turn backwards
    base: float
    endpoint: bool
    odd: Odd
    steps: float  # the number of pairs over which the frequency falls by a factor of `base`
    digits: float  # about how many digits are needed to write the settings that are not defaults
    misfit: float  # in squared standard deviations

    def frequencies(self, pairs: ColumnPairs) -> Floats:
        return self.scale * self.base ** (-pairs.index / self.steps)


def roundings(value: float, reach: float) -> Iterator[tuple[int, float]]:
    """The decimals within `reach` of a value, shortest first, each with its number of digits."""
    last = None
    for digits in range(1, 18):
        rounded = float(f"{value:.{digits}g}")
        if rounded != last and abs(rounded - value) <= reach:
            yield digits, rounded
            last = rounded


def geometric_fits(
    pairs: ColumnPairs, frequencies: Floats, errors: Floats, unit: float
) -> list[GeometricFit]:
    """The geometric series that fit the frequencies, likeliest first. There may be none.

    `errors` holds each frequency's standard deviation. `unit` is the relative rounding error of the
    formula's constants, which affects all frequencies alike.
    """
    for measured in (frequencies, _with_whole_turns(pairs, frequencies, errors)):
        sign = 1.0 if measured[np.argmax(np.abs(measured) / errors)] > 0 else -1.0
        known = np.abs(measured) > 4 * errors
        if known.any() and (sign * measured[known] > 0).all():
            logs, weights = np.log(sign * measured[known]), (measured[known] / errors[known]) ** 2
            found = _candidates(pairs, sign, pairs.index[known], logs, weights, unit)
            # Each extra digit makes a candidate ten times less likely.
            ranked = sorted(found, key=lambda one: math.log(10) * one.digits + one.misfit / 2)
            if ranked:
                return ranked
    return []


def _candidates(
    pairs: ColumnPairs, sign: float, index: np.ndarray, logs: Floats, weights: Floats, unit: float
) -> Iterator[GeometricFit]:
    middle, level = np.average(index, weights=weights), np.average(logs, weights=weights)
    spread = weights @ (index - middle) ** 2 if len(index) > 1 else math.inf
    slope = weights @ ((index - middle) * (logs - level)) / spread
    first = level - slope * middle
    if (
        weights @ (logs - first - slope * index) ** 2 > MAX_DEVIATIONS**2 * len(index)
        or abs(first) > 40
    ):
        return
    first_error = math.sqrt(1 / weights.sum() + middle**2 / spread + unit**2)
    leverage = weights @ index**2
    for scale_digits, scale, scale_misfit in _values(first, first_error, 1.0):
        for endpoint, odd, steps in exponents(pairs.dim, pairs.padded):
            # If only the first pair turns measurably, any base that is large enough fits.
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
                yield GeometricFit(sign * scale, base, endpoint, odd, steps, digits, misfit)


def _values(log: float, error: float, usual: float) -> Iterator[tuple[int, float, float]]:
    """Yield the digits, value and misfit of each number whose log is within error of `log`."""
    for digits, value in [(0, usual), *roundings(math.exp(log), math.inf)]:
        misfit = ((math.log(value) - log) / error) ** 2
        if misfit <= MAX_DEVIATIONS**2 and (value != usual or not digits):
            yield digits, value, misfit


def exponents(dim: int, padded: bool) -> Iterator[tuple[bool, Odd, float]]:
    """Each `endpoint` and `odd` that this width can have, with the `steps` that they give."""
    width = dim - padded
    odd: Odd = "pad" if padded else "exact"
    yield False, odd, width / 2
    yield True, odd, max((width + 1) // 2 - 1, 1)
    if width % 2:
        yield False, "crop", (width + 1) / 2


def _with_whole_turns(pairs: ColumnPairs, frequencies: Floats, errors: Floats) -> Floats:
    """Restore the multiples of 2π that are missing from the measured frequencies.

    With a large scale, a fast pair makes whole turns between two rows, which its values do not
    show. They are inferred by extrapolating from the slow pairs.
    """
    measured = frequencies.copy()
    anchors = np.flatnonzero(np.abs(measured) > 20 * errors)[-2:]
    if len(anchors) == 2 and measured[anchors].prod() > 0:
        last, slowest = anchors
        for pair in range(last - 1, -1, -1):
            reach = (pairs.index[slowest] - pairs.index[pair]) / (
                pairs.index[slowest] - pairs.index[pair + 1]
            )
            expected = measured[slowest] * abs(measured[pair + 1] / measured[slowest]) ** reach
            if not abs(expected) < 1e9:
                return frequencies
            measured[pair] += math.tau * round((expected - measured[pair]) / math.tau)
    return measured
