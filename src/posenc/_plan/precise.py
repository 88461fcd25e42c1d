"""High-precision arithmetic on the host, for planning frequencies."""

import contextlib
import decimal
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


def powers(base: Decimal, exponent: Decimal, count: int) -> list[Decimal]:
    """base^(i × exponent) for i in range(count)."""
    ratio = (base.ln() * exponent).exp()
    values = [Decimal(1)]
    for _ in range(count - 1):
        values.append(values[-1] * ratio)
    return values[:count]


class Ladder(NamedTuple):
    """The frequencies base^(−i/pairs) of a scheme's pairs from `first` on."""

    base: Decimal
    pairs: int
    first: int = 0

    def frequencies(self) -> list[Decimal]:
        return powers(self.base, Decimal(-1) / self.pairs, self.pairs)
