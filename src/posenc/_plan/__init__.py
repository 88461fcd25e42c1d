"""From a plain description of a scheme to its frequencies, in turns and to 256 bits."""

import functools
import io
import math
from collections.abc import Iterator
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from posenc._errors import InvalidValueError
from posenc._plan.columns import Columns
from posenc._plan.precise import TURN, Series, inverse_root, precision

_BITS = 256
_MAX_FREQUENCY = 2**64


class Description(NamedTuple):
    """Each column is gain × sin or cos of scale × (position + offset) × its pair's frequency.

    It is plain data, so it can key a cache, and compilers can treat it as a constant.
    """

    columns: Columns
    base: float
    gain: float
    scaling: tuple[Any, ...] = ()  # A function from `Series` to `Series`, and its other arguments.
    endpoint: bool = False
    scale: float = 1.0
    offset: float = 0

    @classmethod
    def from_fields(cls, fields: tuple[Any, ...]) -> "Description":
        """A description that a compiler has passed as plain tuples."""
        return cls(Columns(*fields[0]), *fields[1:])


class Plan(NamedTuple):
    """Each pair's frequency in turns is sign × an integer × 2^exponent. The last is zero."""

    words: bytes  # The integers, each as `size` little-endian words of 32 bits.
    size: int
    exponent: int
    sign: float

    def limbs(self) -> NDArray[np.float64]:
        """An array (size, pairs + 1) whose columns sum to the frequencies, largest part first."""
        words = np.frombuffer(self.words, "<u4").reshape(-1, self.size) * self.sign
        exponents = self.exponent + 32 * np.arange(self.size, dtype=np.int32)
        return np.asarray(np.ldexp(words, exponents)).T[::-1]

    def integers(self) -> Iterator[int]:
        step = 4 * self.size
        for i in range(0, len(self.words), step):
            yield int.from_bytes(self.words[i : i + step], "little")

    def radians(self) -> NDArray[np.float64]:
        """The frequencies in radians per position, correctly rounded."""
        top, bottom = TURN.as_integer_ratio()
        bottom <<= -self.exponent
        values = (value * top / bottom for value in self.integers())
        return np.fromiter((self.sign * value + 0.0 for value in values), np.float64)


@functools.lru_cache(maxsize=64)
def plan_of(description: Description, multiple: float = 1) -> Plan:
    """The plan of `multiple` × the frequencies. At the offset, that is the phase of position 0."""
    with precision():
        scale = abs(Decimal(description.scale) * Decimal(multiple)) / TURN
        all_series = list(_series_of(description))
        extremes = [scale * value for series in all_series for value in series.extremes()]
        extremes = list(filter(None, extremes)) or [Decimal(1)]
        fastest, slowest = max(extremes), min(extremes)
        if multiple == 1 and fastest * TURN > _MAX_FREQUENCY:
            raise InvalidValueError(
                f"the highest frequency is {fastest * TURN:.3e} radians per position, and the "
                "limit is 2^64; use a larger base or factor, or a smaller scale"
            )
        low, high = slowest.adjusted() * math.log2(10), (fastest.adjusted() + 1) * math.log2(10)
        point, size = _BITS - math.floor(low), math.ceil((_BITS + high - low + 2) / 32)
        words = io.BytesIO()
        for series in all_series:
            values = series.fixed_point(scale, point, 32 * size)
            words.writelines(v.to_bytes(4 * size, "little") for v in values)
        words.write(bytes(4 * size))
    return Plan(words.getvalue(), size, -point, math.copysign(1, description.scale * multiple))


def _series_of(description: Description) -> Iterator[Series]:
    base, first = Decimal(description.base), 0
    for width in filter(None, description.columns.series):
        pairs = (width + 1) // 2
        halves = 2 * max(pairs - 1, 1) if description.endpoint else width
        series = Series(base, inverse_root(base, halves) ** 2, pairs, first)
        if description.scaling:
            series = description.scaling[0](series, *description.scaling[1:])
        yield series
        first += pairs
