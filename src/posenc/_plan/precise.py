"""High-precision arithmetic, for planning frequencies."""

import contextlib
import decimal
import functools
import itertools
import math
import operator
from collections.abc import Callable, Iterator, Sequence
from decimal import Decimal
from typing import NamedTuple

# A frequency below 2^64 times a position below 2^53 leaves 55 of these digits after the point,
# and a running product over 2^19 pairs costs six.
_CONTEXT = decimal.Context(prec=90, rounding=decimal.ROUND_HALF_EVEN)

TURN = Decimal(
    "6.28318530717958647692528676655900576839433879875021164194988918461563281257241799725606965"
)


def precision() -> contextlib.AbstractContextManager[decimal.Context]:
    """The context for all `Decimal` work, whatever the caller's own settings are."""
    return decimal.localcontext(_CONTEXT)


@functools.lru_cache(maxsize=64)
def inverse_root(value: Decimal, n: int) -> Decimal:
    """value^(−1/n), many times sooner than `Decimal` finds it by logarithms."""
    exponent = value.adjusted()
    whole, fraction = divmod(-(math.log10(value.scaleb(-exponent)) + exponent) / n, 1)
    root = Decimal(10**fraction).scaleb(int(whole))
    for _ in range(2):  # Each step triples the number of correct digits.
        step = (1 - value * root**n) / n
        root += root * step * (1 + step * (n + 1) / 2)
    return root


class Series(NamedTuple):
    """The frequencies ratio^i of `pairs` pairs, or `listed` if a scaling has replaced them."""

    base: Decimal
    ratio: Decimal
    pairs: int
    first: int  # The place of the first pair among all of the scheme's pairs.
    listed: Sequence[Decimal] = ()

    def map(self, function: Callable[[int, Decimal], Decimal]) -> "Series":
        """The series of function(i, frequency of pair i)."""
        powers = itertools.accumulate([self.ratio] * self.pairs, operator.mul, initial=Decimal(1))
        return self._replace(listed=list(map(function, range(self.pairs), powers)))

    def extremes(self) -> Sequence[Decimal]:
        """Frequencies among which are the highest and the lowest."""
        return self.listed or (Decimal(1), self.ratio ** (self.pairs - 1))

    def fixed_point(self, scale: Decimal, point: int, bits: int) -> Iterator[int]:
        """Each frequency × scale × 2^point, as an integer of at most `bits` bits."""
        if self.listed:
            yield from (_shifted(scale * frequency, point) for frequency in self.listed)
            return
        value, ratio = _shifted(scale, point), _shifted(self.ratio, bits)
        for _ in range(self.pairs):
            yield value
            value = value * ratio >> bits


def _shifted(value: Decimal, bits: int) -> int:
    top, bottom = value.as_integer_ratio()
    return (top << bits) // bottom
