"""Ways to stretch RoPE over a longer context. Each is one function of the frequencies ω."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from decimal import Decimal
from typing import Any, ClassVar

from posenc import _checks
from posenc._errors import InvalidValueError
from posenc._plan.precise import TURN, Series, inverse_root
from posenc._value import Value

__all__ = [
    "NTK",
    "DynamicNTK",
    "Linear",
    "Llama3",
    "LongRoPE",
    "PerFrequency",
    "Proportional",
    "Scaling",
    "YaRN",
]


class Scaling(Value):
    """The base class of the scalings, for annotations and `isinstance`."""

    _namespace: ClassVar[str] = "posenc.scaling"

    def _rule(self, length: int | None) -> tuple[Any, ...]:
        """A function from `Series` to `Series`, then its other arguments, for `length` tokens."""
        raise NotImplementedError

    def _attention_factor(self, length: int | None = None) -> float:
        return 1.0

    def _check(self, pairs: int, base: float) -> None:
        """Refuse a RoPE that this scaling does not fit."""

    def _canonical_length(self, length: int) -> int:
        """One length that stands for all those that give the same frequencies as `length`."""
        raise NotImplementedError


@dataclass(frozen=True, repr=False)
class Linear(Scaling):
    """Position interpolation (Chen et al., 2023): every frequency is divided by `factor`.

    Args:
        factor: The extended length over the original length.
    """

    factor: float

    def __post_init__(self) -> None:
        self._convert(_checks.positive, "factor")

    def _rule(self, length: int | None) -> tuple[Any, ...]:
        return _proportional, 1.0, self.factor


@dataclass(frozen=True, repr=False)
class NTK(Scaling):
    """A larger base, base × factor^(d/(d − 2)), which leaves the fastest pair as it was.

    Args:
        factor: What the frequency of the slowest pair is divided by.
    """

    factor: float

    def __post_init__(self) -> None:
        self._convert(_checks.positive, "factor")

    def _rule(self, length: int | None) -> tuple[Any, ...]:
        return _ntk, self.factor


@dataclass(frozen=True, repr=False)
class DynamicNTK(Scaling):
    """`NTK` that grows with the length L, by factor × (L / original_length − 1) + 1.

    Keys that were cached at one length do not match queries at another. To decode with a cache,
    fix the length first with `RoPE.for_length`.

    Args:
        factor: How fast the scaling grows.
        original_length: The length that the model was trained on. Up to it, nothing is scaled.
        length: A fixed L. By default, L is the largest position of each call plus one.
    """

    factor: float
    _: KW_ONLY
    original_length: int
    length: int | None = None

    def __post_init__(self) -> None:
        self._convert(_checks.positive, "factor")
        self._convert(_length, "original_length", "length")

    def _canonical_length(self, length: int) -> int:
        return length if length > self.original_length else self.original_length

    def _rule(self, length: int | None) -> tuple[Any, ...]:
        length = self._canonical_length(self.length or length or 0)
        return _dynamic_ntk, self.factor, length, self.original_length


@dataclass(frozen=True, repr=False)
class YaRN(Scaling):
    """A ramp from ω to ω / factor, and a factor on cos and sin (Peng et al., 2023).

    Args:
        factor: The extended length over the original length.
        original_length: The length that the model was trained on.
        beta_fast: Pairs that turn more often than this within `original_length` are kept.
        beta_slow: Pairs that turn less often than this are divided by `factor`.
        truncate: Move the ends of the ramp out to whole pairs.
        mscale, mscale_all_dim: With m(k) = 0.1 k ln(factor) + 1, the attention factor is
            m(mscale) / m(mscale_all_dim) if both are given, and m(1) if not.
        attention_factor: The factor on cos and sin, in place of that formula.
    """

    factor: float
    _: KW_ONLY
    original_length: int
    beta_fast: float = 32.0
    beta_slow: float = 1.0
    truncate: bool = True
    mscale: float | None = None
    mscale_all_dim: float | None = None
    attention_factor: float | None = None

    def __post_init__(self) -> None:
        self._convert(_checks.positive, "factor", "beta_fast", "beta_slow", "attention_factor")
        self._convert(_length, "original_length")
        self._convert(_checks.flag, "truncate")
        self._convert(_mscale, "mscale", "mscale_all_dim")
        _ordered("beta_slow", self.beta_slow, "beta_fast", self.beta_fast)

    def _check(self, pairs: int, base: float) -> None:
        if base <= 1:
            raise InvalidValueError(f"YaRN needs a base above 1, got {base}")

    def _rule(self, length: int | None) -> tuple[Any, ...]:
        betas = self.beta_fast, self.beta_slow
        return _yarn, self.factor, self.original_length, betas, self.truncate

    def _attention_factor(self, length: int | None = None) -> float:
        if self.attention_factor is not None:
            return self.attention_factor
        growth = 0.1 * math.log(max(self.factor, 1.0))
        if self.mscale and self.mscale_all_dim:
            return (growth * self.mscale + 1) / (growth * self.mscale_all_dim + 1)
        return growth + 1


@dataclass(frozen=True, repr=False)
class Llama3(Scaling):
    """Llama 3.1's rule: slow pairs are divided by `factor`, fast ones kept, and the rest blended.

    Args:
        factor: What the slow frequencies are divided by.
        original_length: The length that the model was trained on.
        low_freq_factor: Pairs that turn less often than this within `original_length` are slow.
        high_freq_factor: Pairs that turn more often than this are fast.
    """

    factor: float
    _: KW_ONLY
    original_length: int
    low_freq_factor: float = 1.0
    high_freq_factor: float = 4.0

    def __post_init__(self) -> None:
        self._convert(_checks.positive, "factor", "low_freq_factor", "high_freq_factor")
        self._convert(_length, "original_length")
        _ordered("low_freq_factor", self.low_freq_factor, "high_freq_factor", self.high_freq_factor)

    def _rule(self, length: int | None) -> tuple[Any, ...]:
        limits = self.low_freq_factor, self.high_freq_factor
        return _llama3, self.factor, self.original_length, limits


@dataclass(frozen=True, repr=False)
class LongRoPE(Scaling):
    """One divisor for each pair, from a list that depends on the length L (Phi-3).

    Keys that were cached before L passed `original_length` do not match later queries. To decode
    with a cache, fix the length first with `RoPE.for_length`.

    Args:
        short_factors: The divisors while L is at most `original_length`.
        long_factors: The divisors for a greater L.
        original_length: The length that the model was trained on.
        factor: The extended length over the original length. It only sets the attention factor,
            sqrt(1 + ln factor / ln original_length).
        attention_factor: One number or a (short, long) pair, in place of that formula.
        length: A fixed L. By default, L is the largest position of each call plus one.
    """

    short_factors: Sequence[float]
    long_factors: Sequence[float]
    _: KW_ONLY
    original_length: int
    factor: float = 1.0
    attention_factor: float | tuple[float, float] | None = None
    length: int | None = None

    def __post_init__(self) -> None:
        is_pair = isinstance(self.attention_factor, (tuple, list))
        self._convert(_factors if is_pair else _checks.positive, "attention_factor")
        if isinstance(self.attention_factor, tuple) and len(self.attention_factor) != 2:
            raise InvalidValueError(
                "attention_factor must be one number or a (short, long) pair, got "
                f"{self.attention_factor}"
            )
        self._convert(_factors, "short_factors", "long_factors")
        self._convert(_checks.positive, "factor")
        self._convert(_length, "original_length", "length")
        _checks.integer("original_length", self.original_length, 2)

    def _check(self, pairs: int, base: float) -> None:
        _one_per_pair("short_factors", self.short_factors, pairs)
        _one_per_pair("long_factors", self.long_factors, pairs)

    def _canonical_length(self, length: int) -> int:
        return self.original_length + 1 if length > self.original_length else self.original_length

    def _is_long(self, length: int | None = None) -> bool:
        return (self.length or length or 0) > self.original_length

    def _rule(self, length: int | None) -> tuple[Any, ...]:
        return _divide, self.long_factors if self._is_long(length) else self.short_factors

    def _attention_factor(self, length: int | None = None) -> float:
        if isinstance(self.attention_factor, tuple):
            return self.attention_factor[self._is_long(length)]
        if self.attention_factor is not None:
            return self.attention_factor
        return math.sqrt(1 + math.log(max(self.factor, 1.0)) / math.log(self.original_length))


@dataclass(frozen=True, repr=False)
class Proportional(Scaling):
    """Only the first pairs turn, and the rest have frequency zero.

    Unlike `rotary_dim`, this leaves the exponent and the pairing those of the whole head.

    Args:
        fraction: The share of the pairs that turn.
        factor: What their frequencies are divided by.
    """

    fraction: float
    _: KW_ONLY
    factor: float = 1.0

    def __post_init__(self) -> None:
        self._convert(_checks.positive, "fraction", "factor")
        if self.fraction > 1:
            raise InvalidValueError(f"fraction must be at most 1, got {self.fraction}")

    def _rule(self, length: int | None) -> tuple[Any, ...]:
        return _proportional, self.fraction, self.factor


@dataclass(frozen=True, repr=False)
class PerFrequency(Scaling):
    """One fixed divisor for each pair, as in the `rope_freqs` tensor of a GGUF file.

    Args:
        factors: The divisors. To learn frequencies, pass your own angles to `RoPE.rotate` instead.
    """

    factors: Sequence[float]

    def __post_init__(self) -> None:
        self._convert(_factors, "factors")

    def _check(self, pairs: int, base: float) -> None:
        _one_per_pair("factors", self.factors, pairs)

    def _rule(self, length: int | None) -> tuple[Any, ...]:
        return _divide, self.factors


def _ntk(series: Series, factor: float | Decimal) -> Series:
    shrink = inverse_root(Decimal(factor), max(series.pairs - 1, 1))
    return series._replace(ratio=series.ratio * shrink)


def _dynamic_ntk(series: Series, factor: float, length: int, original_length: int) -> Series:
    return _ntk(series, Decimal(factor) * (length - original_length) / original_length + 1)


def _proportional(series: Series, fraction: float, factor: float) -> Series:
    turning = int(fraction * series.pairs)
    return series.map(lambda pair, frequency: frequency * (pair < turning) / Decimal(factor))


def _divide(series: Series, factors: Sequence[float]) -> Series:
    return series.map(lambda pair, frequency: frequency / Decimal(factors[series.first + pair]))


def _yarn(series: Series, factor: float, length: int, betas: Any, truncate: bool) -> Series:
    low, high = (
        series.pairs * (length / (Decimal(turns) * TURN)).ln() / series.base.ln() for turns in betas
    )
    if truncate:
        low, high = Decimal(math.floor(low)), Decimal(math.ceil(high))
    # The published code bounds the ramp by the width, not the pairs; trained models rely on it.
    low, high = max(low, Decimal(0)), min(high, Decimal(2 * series.pairs - 1))
    run = high - low or Decimal("0.001")
    return series.map(lambda pair, frequency: _blend(frequency, factor, (pair - low) / run))


def _llama3(series: Series, factor: float, length: int, limits: Any) -> Series:
    low, high = map(Decimal, limits)

    def scale(pair: int, frequency: Decimal) -> Decimal:
        turns = length * frequency / TURN
        share = (high - turns) / (high - low) if high > low else Decimal(turns < low)
        return _blend(frequency, factor, share)

    return series.map(scale)


def _blend(frequency: Decimal, factor: float, share: Decimal) -> Decimal:
    """`frequency` at a share of 0 or less, and `frequency / factor` at 1 or more."""
    share = min(max(share, Decimal(0)), Decimal(1))
    return frequency * (1 - share + share / Decimal(factor))


def _length(name: str, value: Any) -> int:
    return _checks.integer(name, value, 1, _checks.MAX_POSITION + 1)


def _mscale(name: str, value: Any) -> float:
    # Published configs switch an mscale off with zero.
    return 0.0 if value == 0 else _checks.positive(name, value)


def _factors(name: str, values: Any) -> tuple[float, ...]:
    if getattr(values, "requires_grad", False):
        warnings.warn(
            f"{name} requires gradients, but a scaling keeps only its values, so it will not be "
            "trained; to learn frequencies, compute cos and sin from them and call RoPE.rotate",
            stacklevel=5,
        )
    entries = enumerate(_checks.sequence(name, values))
    return tuple(_checks.positive(f"{name}[{i}]", value) for i, value in entries)


def _one_per_pair(name: str, factors: Sequence[float], pairs: int) -> None:
    if len(factors) != pairs:
        raise InvalidValueError(
            f"{name} has {len(factors)} entries, but this RoPE rotates {pairs} pairs "
            f"(rotary_dim {2 * pairs}); give one for each pair"
        )


def _ordered(low_name: str, low: float, high_name: str, high: float) -> None:
    if low > high:
        raise InvalidValueError(
            f"{low_name} ({low}) must not exceed {high_name} ({high}); are they swapped?"
        )
