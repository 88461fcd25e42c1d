"""Ways to stretch RoPE over a longer context. Each is one function of the frequencies."""

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from decimal import Decimal
from typing import Any, ClassVar

from posenc import _checks
from posenc._errors import InvalidValueError
from posenc._plan.precise import TURN, Ladder, powers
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
    """The base of the scalings, for annotations and `isinstance`. Not for subclassing."""

    _namespace: ClassVar[str] = "posenc.scaling"

    def _frequencies(self, ladder: Ladder) -> list[Decimal]:
        raise NotImplementedError

    def _attention_factor(self) -> float:
        return 1.0

    def _check(self, pairs: int, base: float) -> None:
        """Refuse a RoPE that this scaling does not fit."""

    def _needs_length(self) -> bool:
        return False

    def _regime(self, length: int) -> int:
        """One length that stands for all those that give the same frequencies as `length`."""
        raise NotImplementedError


@dataclass(frozen=True, repr=False)
class Linear(Scaling):
    """ω / factor: position interpolation (Chen et al., 2023)."""

    factor: float

    def __post_init__(self) -> None:
        self._set(factor=_checks.positive("factor", self.factor))

    def _frequencies(self, ladder: Ladder) -> list[Decimal]:
        return [frequency / Decimal(self.factor) for frequency in ladder.frequencies()]


@dataclass(frozen=True, repr=False)
class NTK(Scaling):
    """base × factor^(d/(d − 2)): the fastest pair is kept and the slowest is divided by factor."""

    factor: float

    def __post_init__(self) -> None:
        self._set(factor=_checks.positive("factor", self.factor))

    def _frequencies(self, ladder: Ladder) -> list[Decimal]:
        return _ntk(ladder, Decimal(self.factor))


@dataclass(frozen=True, repr=False)
class DynamicNTK(Scaling):
    """NTK with factor × L / original_length − (factor − 1), once L passes `original_length`.

    L is `length` where that is set, as `RoPE.for_length` does, and else the largest position of
    each call plus one.
    """

    factor: float
    _: KW_ONLY
    original_length: int
    length: int | None = None

    def __post_init__(self) -> None:
        self._set(
            factor=_checks.positive("factor", self.factor),
            original_length=_length("original_length", self.original_length),
            length=None if self.length is None else _length("length", self.length),
        )

    def _needs_length(self) -> bool:
        return self.length is None

    def _regime(self, length: int) -> int:
        return length if length > self.original_length else self.original_length

    def _frequencies(self, ladder: Ladder) -> list[Decimal]:
        stretch = Decimal(self._regime(self.length or 0)) / self.original_length
        return _ntk(ladder, Decimal(self.factor) * (stretch - 1) + 1)


@dataclass(frozen=True, repr=False)
class YaRN(Scaling):
    """A ramp from ω to ω / factor, and a factor on cos and sin (Peng et al., 2023).

    Pairs that turn more than `beta_fast` times within `original_length` are kept, and those that
    turn less than `beta_slow` times are divided. `truncate` moves the ramp's ends out to whole
    pairs. With m(k) = 0.1 k ln(factor) + 1, the attention factor is `attention_factor` if given,
    else m(mscale) / m(mscale_all_dim) if both are given, else m(1).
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
        self._set(
            factor=_checks.positive("factor", self.factor),
            original_length=_length("original_length", self.original_length),
            beta_fast=_checks.positive("beta_fast", self.beta_fast),
            beta_slow=_checks.positive("beta_slow", self.beta_slow),
            truncate=_checks.flag("truncate", self.truncate),
        )
        for name in ("mscale", "mscale_all_dim", "attention_factor"):
            value = getattr(self, name)
            if value is not None:
                # Published configs switch an mscale off with zero.
                off = value == 0 and name != "attention_factor"
                self._set(**{name: 0.0 if off else _checks.positive(name, value)})
        _ordered("beta_slow", self.beta_slow, "beta_fast", self.beta_fast)

    def _check(self, pairs: int, base: float) -> None:
        if base <= 1:
            raise InvalidValueError(f"YaRN needs a base above 1, got {base}")

    def _frequencies(self, ladder: Ladder) -> list[Decimal]:
        low, high = (
            ladder.pairs * (self.original_length / (Decimal(turns) * TURN)).ln() / ladder.base.ln()
            for turns in (self.beta_fast, self.beta_slow)
        )
        if self.truncate:
            low, high = Decimal(math.floor(low)), Decimal(math.ceil(high))
        # The published code bounds the ramp by the width, not the pairs; trained models rely on it.
        low, high = max(low, Decimal(0)), min(high, Decimal(2 * ladder.pairs - 1))
        run = high - low or Decimal("0.001")
        return [
            _blend(frequency, self.factor, (pair - low) / run)
            for pair, frequency in enumerate(ladder.frequencies())
        ]

    def _attention_factor(self) -> float:
        if self.attention_factor is not None:
            return self.attention_factor
        growth = 0.1 * math.log(max(self.factor, 1.0))
        if self.mscale and self.mscale_all_dim:
            return (growth * self.mscale + 1) / (growth * self.mscale_all_dim + 1)
        return growth + 1


@dataclass(frozen=True, repr=False)
class Llama3(Scaling):
    """Llama 3.1's rule: long wavelengths are stretched by `factor`, and short ones kept.

    A pair that turns fewer than `low_freq_factor` times within `original_length` is divided, one
    that turns more than `high_freq_factor` times is kept, and those between are blended.
    """

    factor: float
    _: KW_ONLY
    original_length: int
    low_freq_factor: float = 1.0
    high_freq_factor: float = 4.0

    def __post_init__(self) -> None:
        self._set(
            factor=_checks.positive("factor", self.factor),
            original_length=_length("original_length", self.original_length),
            low_freq_factor=_checks.positive("low_freq_factor", self.low_freq_factor),
            high_freq_factor=_checks.positive("high_freq_factor", self.high_freq_factor),
        )
        _ordered("low_freq_factor", self.low_freq_factor, "high_freq_factor", self.high_freq_factor)

    def _frequencies(self, ladder: Ladder) -> list[Decimal]:
        low, high = Decimal(self.low_freq_factor), Decimal(self.high_freq_factor)
        scaled = []
        for frequency in ladder.frequencies():
            turns = self.original_length * frequency / TURN
            share = (high - turns) / (high - low) if high > low else Decimal(turns < low)
            scaled.append(_blend(frequency, self.factor, share))
        return scaled


@dataclass(frozen=True, repr=False)
class LongRoPE(Scaling):
    """One divisor per pair: the short ones up to `original_length`, then the long (Phi-3).

    `factor` is the extended length over the original, and only sets the attention factor,
    sqrt(1 + ln factor / ln original_length). `attention_factor` replaces that with one number, or
    with a (short, long) pair. `length` is as in `DynamicNTK`.
    """

    short_factors: Sequence[float]
    long_factors: Sequence[float]
    _: KW_ONLY
    original_length: int
    factor: float = 1.0
    attention_factor: float | tuple[float, float] | None = None
    length: int | None = None

    def __post_init__(self) -> None:
        given: Any = self.attention_factor
        if isinstance(given, (tuple, list)):
            given = _factors("attention_factor", given)
            if len(given) != 2:
                raise InvalidValueError(
                    f"attention_factor must be one number or a (short, long) pair, got {given}"
                )
        elif given is not None:
            given = _checks.positive("attention_factor", given)
        self._set(
            short_factors=_factors("short_factors", self.short_factors),
            long_factors=_factors("long_factors", self.long_factors),
            original_length=_length("original_length", self.original_length, 2),
            factor=_checks.positive("factor", self.factor),
            attention_factor=given,
            length=None if self.length is None else _length("length", self.length),
        )

    def _check(self, pairs: int, base: float) -> None:
        _one_per_pair("short_factors", self.short_factors, pairs)
        _one_per_pair("long_factors", self.long_factors, pairs)

    def _needs_length(self) -> bool:
        return self.length is None

    def _regime(self, length: int) -> int:
        return self.original_length + 1 if length > self.original_length else self.original_length

    def _is_long(self) -> bool:
        return (self.length or 0) > self.original_length

    def _frequencies(self, ladder: Ladder) -> list[Decimal]:
        return _divide(ladder, self.long_factors if self._is_long() else self.short_factors)

    def _attention_factor(self) -> float:
        if isinstance(self.attention_factor, tuple):
            return self.attention_factor[self._is_long()]
        if self.attention_factor is not None:
            return self.attention_factor
        return math.sqrt(1 + math.log(max(self.factor, 1.0)) / math.log(self.original_length))


@dataclass(frozen=True, repr=False)
class Proportional(Scaling):
    """Only the first `fraction` of the pairs turn, at ω / factor; the rest have frequency zero.

    Unlike `rotary_dim`, this leaves the exponent and the pairing those of the whole head.
    """

    fraction: float
    _: KW_ONLY
    factor: float = 1.0

    def __post_init__(self) -> None:
        self._set(
            fraction=_checks.positive("fraction", self.fraction),
            factor=_checks.positive("factor", self.factor),
        )
        if self.fraction > 1:
            raise InvalidValueError(f"fraction must be at most 1, got {self.fraction}")

    def _frequencies(self, ladder: Ladder) -> list[Decimal]:
        turning = int(self.fraction * ladder.pairs)
        return [
            frequency / Decimal(self.factor) if pair < turning else Decimal(0)
            for pair, frequency in enumerate(ladder.frequencies())
        ]


@dataclass(frozen=True, repr=False)
class PerFrequency(Scaling):
    """ω_i / factors[i], as in the `rope_freqs` tensor of a GGUF file."""

    factors: Sequence[float]

    def __post_init__(self) -> None:
        self._set(factors=_factors("factors", self.factors))

    def _check(self, pairs: int, base: float) -> None:
        _one_per_pair("factors", self.factors, pairs)

    def _frequencies(self, ladder: Ladder) -> list[Decimal]:
        return _divide(ladder, self.factors)


def _ntk(ladder: Ladder, factor: Decimal) -> list[Decimal]:
    shrink = powers(factor, Decimal(-1) / max(ladder.pairs - 1, 1), ladder.pairs)
    return [a * b for a, b in zip(ladder.frequencies(), shrink, strict=True)]


def _blend(frequency: Decimal, factor: float, share: Decimal) -> Decimal:
    """`frequency` at a share of 0 or less, and `frequency / factor` at 1 or more."""
    share = min(max(share, Decimal(0)), Decimal(1))
    return frequency * (1 - share + share / Decimal(factor))


def _divide(ladder: Ladder, factors: Sequence[float]) -> list[Decimal]:
    own = factors[ladder.first : ladder.first + ladder.pairs]
    return [a / Decimal(b) for a, b in zip(ladder.frequencies(), own, strict=True)]


def _length(name: str, value: Any, low: int = 1) -> int:
    return _checks.integer(name, value, low, _checks.MAX_POSITION + 1)


def _factors(name: str, values: Any) -> tuple[float, ...]:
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
