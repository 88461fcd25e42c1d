"""Picks the number in a range that a person most likely typed, and judges if that is certain.

Rounded values never determine a setting to the last digit, so the roundest number that fits is
chosen. It is certain only if no number that is nearly as round fits too.
"""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

# The lowest and the highest value. The range is empty if the first is larger than the second.
Range = tuple[float, float]

# A lower rank is rounder. USUAL is the default value, COMMON is 1, 2 or 5 times a power of ten, and
# ONE_DIGIT is any other number with one significant digit. Each further digit adds one.
USUAL, COMMON, ONE_DIGIT = 0, 1, 2
# Relative widths of a range. One within NARROW counts as a measurement of the value. One that
# extends more than _WIDE to either side leaves the value unknown.
NARROW, _WIDE = 1e-4, 0.1


@dataclass(frozen=True, order=True)
class RankedNumber:
    """A number, and the rank that says how round it is."""

    rank: int
    value: float

    def is_rivalled_by(self, other: "RankedNumber") -> bool:
        """Whether `other` is so round that this number is certain only if `other` does not fit."""
        if self.is_whole and not other.value.is_integer():
            return False
        return other.rank <= self.rank + (1 if self.rank <= COMMON else 2)

    @property
    def is_whole(self) -> bool:
        """Whether this is an integer so large that nobody would type a fraction near it."""
        return self.value >= 100 and self.value.is_integer()


@dataclass(frozen=True)
class Estimate:
    """The value that is chosen for a setting, and the range of all values that fit."""

    value: float
    span: Range
    certain: bool = True
    measured: bool = False  # whether the value is not a short decimal, such as 2π
    doubts: tuple[str, ...] = ()


def number(value: float, usual: float, common: Collection[float] = ()) -> RankedNumber:
    """Rank a value. `usual` is the setting's default, and `common` adds values such as √dim."""
    digits = f"{value:.15g}".partition("e")[0].replace(".", "").strip("0")
    if value == usual:
        return RankedNumber(USUAL, value)
    if digits in ("1", "2", "5") or value in common:
        return RankedNumber(COMMON, value)
    return RankedNumber(ONE_DIGIT + len(digits) - 1, value)


def decimals(span: Range, count: int = 64) -> list[float]:
    """The shortest decimals in a range. Digits are added until there are about `count` of them."""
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


def ranked(span: Range, common: Collection[float] = ()) -> tuple[RankedNumber, list[RankedNumber]]:
    """The roundest gain or scale in a range, and then the others. The usual value is 1."""
    values = {*decimals(span), *(value for value in common if span[0] <= value <= span[1])}
    best, *others = sorted(number(value, 1.0, common) for value in values or span[:1])
    return best, [one for one in others if not math.isclose(one.value, best.value, rel_tol=1e-9)]


def middle(span: Range) -> float:
    """The shortest decimal in the middle half of a range."""
    quarter = (span[1] - span[0]) / 4
    return ranked((span[0] + quarter, span[1] - quarter))[0].value


def is_certain(best: RankedNumber, others: Sequence[RankedNumber], span: Range) -> bool:
    """Whether `best` is certain, given that the `others` and all of `span` also fit."""
    if span[0] < best.value / (1 + _WIDE) or span[1] > best.value * (1 + _WIDE):
        return False
    rivals = [other for other in others if best.is_rivalled_by(other)]
    # A number such as 2π has rivals at any precision, so a narrow range is enough for it.
    is_measured = best.rank > ONE_DIGIT and math.isclose(*span, rel_tol=NARROW)
    return not rivals or (is_measured and not any(one.is_whole for one in (best, *rivals)))


def between(span: Range) -> str:
    """Describe a range in words, with just enough digits to show its width."""
    low, high = span
    digits = 3 if high > 2 * low else 2 - math.floor(math.log10(max(high / low - 1, 1e-13)))
    low, high = (float(f"{value:.{digits}g}") for value in span)
    if high > 1e20:
        return f"{low:,.15g} or more"
    return f"{low:,.15g}" if low == high else f"between {low:,.15g} and {high:,.15g}"
