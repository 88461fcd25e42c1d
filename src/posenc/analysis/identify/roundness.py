"""Which of the numbers in a range someone would have typed, and whether that is beyond doubt.

Rounded values never fix a setting to the last digit, so the roundest number that fits is chosen.
It is believed only if its neighbours, the numbers that are nearly as round, do not fit.
"""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

# From the lowest to the highest value. It is empty where the first is the larger.
Range = tuple[float, float]

# The ranks of the usual value, of 1, 2 or 5 times a power of ten, and of any other single digit.
# Each further digit adds one.
USUAL, COMMON, ONE_DIGIT = 0, 1, 2
# A range this narrow, as a share, is a measurement; one this wide, on either side, fixes nothing.
NARROW, _WIDE = 1e-4, 0.1


@dataclass(frozen=True, order=True)
class Number:
    rank: int
    value: float

    def has_neighbour(self, other: "Number") -> bool:
        """Whether `other` is so round that it must be ruled out before this one is named."""
        if self.is_whole and not other.value.is_integer():
            return False
        return other.rank <= self.rank + (1 if self.rank <= COMMON else 2)

    @property
    def is_whole(self) -> bool:
        """Whether it is so large a whole number that nobody would have typed a fraction."""
        return self.value >= 100 and self.value.is_integer()


@dataclass(frozen=True)
class Setting:
    """The value that is chosen, and all that fit."""

    value: float
    span: Range
    certain: bool = True
    measured: bool = False  # whether it is no typed number, but one such as 2π
    doubts: tuple[str, ...] = ()


def number(value: float, usual: float, common: Collection[float] = ()) -> Number:
    digits = f"{value:.15g}".partition("e")[0].replace(".", "").strip("0")
    if value == usual:
        return Number(USUAL, value)
    if digits in ("1", "2", "5") or value in common:
        return Number(COMMON, value)
    return Number(ONE_DIGIT + len(digits) - 1, value)


def decimals(span: Range, count: int = 64) -> list[float]:
    """The shortest decimals of a range: all of each length, until there are `count`."""
    low, high = max(span[0], 1e-30), min(span[1], 1e30)
    found: set[float] = set()
    if low <= high:
        spread = np.geomspace(low, high, count if high < 10 * low else max(count, 1024)).tolist()
        for digits in range(1, 16):
            rounded = {float(f"{value:.{digits}g}") for value in spread}
            found |= {value for value in rounded if low <= value <= high}
            if len(rounded) >= count:
                break
    return sorted(found)


def ranked(span: Range, common: Collection[float] = ()) -> tuple[Number, list[Number]]:
    """The roundest factor of a range, where 1 is the usual one, and then the others."""
    values = {*decimals(span), *(value for value in common if span[0] <= value <= span[1])}
    best, *others = sorted(number(value, 1.0, common) for value in values or span[:1])
    return best, [one for one in others if not math.isclose(one.value, best.value, rel_tol=1e-9)]


def middle(span: Range) -> float:
    """The shortest decimal in the middle half of a range."""
    quarter = (span[1] - span[0]) / 4
    return ranked((span[0] + quarter, span[1] - quarter))[0].value


def is_certain(best: Number, others: Sequence[Number], span: Range) -> bool:
    """Whether `best` may be named, where the `others` and all of `span` fit too."""
    if span[0] < best.value / (1 + _WIDE) or span[1] > best.value * (1 + _WIDE):
        return False
    rivals = [other for other in others if best.has_neighbour(other)]
    # A number that nobody typed has neighbours at any precision, and needs only a narrow range.
    is_measured = best.rank > ONE_DIGIT and math.isclose(*span, rel_tol=NARROW)
    return not rivals or (is_measured and not any(one.is_whole for one in (best, *rivals)))


def between(span: Range) -> str:
    """A range in words, with no more digits than show its width."""
    low, high = span
    digits = 3 if high > 2 * low else 2 - math.floor(math.log10(max(high / low - 1, 1e-13)))
    low, high = (float(f"{value:.{digits}g}") for value in span)
    if high > 1e20:
        return f"{low:,.15g} or more"
    return f"{low:,.15g}" if low == high else f"between {low:,.15g} and {high:,.15g}"
