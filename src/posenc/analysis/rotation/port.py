"""What is seen of a port, and what is concluded about it."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from posenc._arrays import Floats
from posenc.analysis.identify.roundness import Range
from posenc.scaling import DynamicNTK, LongRoPE, YaRN
from posenc.schemes.rope import RoPE

Indices = NDArray[np.intp]

_SAMPLE = 40


class Fault(NamedTuple):
    """Something that a port does and no RoPE does. `cause` continues a sentence about the port."""

    setting: str
    cause: str
    fix: str


class Doubt(NamedTuple):
    """What the values cannot tell, and what would."""

    reason: str
    advice: str
    # The advice where the values come from calls of a function, if it is not the usual.
    for_function: str = ""

    def __str__(self) -> str:
        return f"{self.reason}; {self.advice}"


AT_ZERO = Doubt("nothing turns at position 0", "dump positions 0 to 255")


@dataclass(frozen=True)
class Angles:
    """The cosine and sine of each pair at each token. The tokens nearest to position 0 come first.

    Attributes:
        positions: Shape (tokens,).
        values: cos + i sin, of shape (tokens, pairs). A token that is no rotation has NaN.
        errors: The most that rounding can have moved each angle. It is infinite for a pair of
            zeros, which shows no angle.
        gain: The range of the factor on cos and sin.
    """

    positions: Floats
    values: NDArray[np.complex128]
    errors: Floats
    gain: Range

    def __getitem__(self, tokens: Indices | NDArray[np.bool_] | slice) -> Self:
        taken = self.positions[tokens], self.values[tokens], self.errors[tokens]
        return replace(self, positions=taken[0], values=taken[1], errors=taken[2])

    def no_finer_than(self, error: float) -> Self:
        return replace(self, errors=np.maximum(self.errors, error))

    @property
    def phases(self) -> Floats:
        return np.angle(self.values)

    @property
    def is_rotation(self) -> NDArray[np.bool_]:
        return np.asarray(np.isfinite(self.values).all(1))


def sample_of(positions: Floats) -> Indices:
    """Tokens at different positions: the first ones, and others spread up to the last."""
    tokens = np.sort(np.unique(positions, return_index=True)[1])
    last = len(tokens) - 1
    spread = np.geomspace(1, last + 1, _SAMPLE) - 1, np.linspace(0, last, _SAMPLE)
    chosen = np.concatenate([np.arange(min(last, _SAMPLE)), *spread])
    return np.asarray(tokens[np.unique(chosen.round().astype(int))])


@dataclass(frozen=True, kw_only=True)
class Port:
    """The likeliest account of a port.

    Attributes:
        rope: The layout, widths and frequencies, or None if none were found. The attention factor
            is `gain`, whatever this RoPE's own is.
        long_gain: The attention factor of long sequences, where that is another.
        start: What the port adds to the positions.
        faults: What sets the port apart from `rope`, besides its start and precision.
        rounding: What was rounded to half precision, as in "rounds its positions to bfloat16".
        unsure: The settings that one of two equally likely accounts blames, and the other not.
        unchecked: The settings that these kinds of values never show.
        head: The width of the vectors, of which `rope` may describe a slice.
        span: The first and the last position of a dump, in words.
    """

    rope: RoPE | None = None
    gain: float = 1.0
    long_gain: float | None = None
    start: float = 0
    computed_in: str | None = None
    max_error: float = math.inf
    faults: tuple[Fault, ...] = ()
    rounding: str | None = None
    doubt: Doubt | None = None
    unsure: frozenset[str] = frozenset()
    unchecked: tuple[str, ...] = ()
    span: str = ""
    head: int = 0
    notes: tuple[str, ...] = ()

    def with_fault(self, fault: Fault) -> Self:
        return replace(self, faults=(*self.faults, fault))

    def noting(self, *notes: str) -> Self:
        return replace(self, notes=(*self.notes, *notes))

    @property
    def remarks(self) -> tuple[str, ...]:
        """The notes, after one that says what was not checked."""
        if not self.unchecked:
            return self.notes
        *others, last = (f"the {setting}" for setting in self.unchecked)
        what = f"{', '.join(others)} and {last} were" if others else f"{last} was"
        return f"{what} not checked; dump before and after for that", *self.notes

    @property
    def likeliest(self) -> RoPE | None:
        """`rope` with the attention factor that was found, which only dynamic NTK cannot hold."""
        rope, gain = self.rope, (self.gain, self.long_gain) if self.long_gain else self.gain
        if rope is None or gain == rope.attention_factor or isinstance(rope.scaling, DynamicNTK):
            return rope
        if isinstance(rope.scaling, (YaRN, LongRoPE)):
            return rope._replace(scaling=rope.scaling._replace(attention_factor=gain))
        if rope.scaling is None and rope.base > 1:
            return rope._replace(scaling=YaRN(1, original_length=1, attention_factor=self.gain))
        factors = divisors(rope, rope.frequencies)
        scaling = LongRoPE(factors, factors, original_length=2, attention_factor=self.gain)
        return rope._replace(scaling=scaling)

    @property
    def scheme(self) -> RoPE | None:
        """The RoPE that does what the port does, if there is one and the values single it out."""
        rope = self.likeliest
        is_whole = rope and rope.attention_factor == self.gain and not self.faults
        return rope if is_whole and not self.doubt else None


def divisors(rope: RoPE, frequencies: Floats) -> list[float]:
    """What the unscaled frequencies of `rope` are divided by, to give `frequencies`."""
    ratios = rope._unscaled().frequencies / np.maximum(frequencies, 1e-30)
    return [float(f"{ratio:.8g}") for ratio in ratios]


def at_length(rope: RoPE, length: int) -> RoPE:
    """The RoPE of a sequence of this length. One whose length is fixed already stays as it is."""
    return rope.for_length(length) if rope._needs_length else rope


def length_limit(rope: RoPE | None) -> int:
    """The length past which the frequencies change, or 0 if they do not depend on the length."""
    return getattr(rope.scaling, "original_length", 0) if rope and rope._needs_length else 0


def show_position(position: float) -> str:
    return f"{position + 0.0:,.15g}"
