"""A scheme's frequencies, cut into pieces whose products with a position are exact."""

import ast
import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from posenc._arrays import Floats
from posenc._errors import InvalidValueError
from posenc._plan.precise import TURN, precision
from posenc._value import from_dict

LIMBS = 5
_LIMB_BITS = 48
_MAX_FREQUENCY = 2**64


@dataclass(frozen=True, eq=False)
class Plan:
    """Column j of a row is gain × sin or cos of (position + offset) × the frequency of its pair."""

    frequencies: Floats  # (pairs,), in radians per position
    turns: Floats  # (LIMBS, pairs); each column sums to a frequency in turns, to 239 bits
    origin: Floats  # the same, for the phase at position 0
    offset: float
    coordinate: NDArray[np.int32]  # (pairs,): the coordinate of a position that each pair reads
    column_pair: NDArray[np.int32]  # (width,)
    column_is_cos: NDArray[np.bool_]  # (width,)
    gain: float


def make_plan(
    frequencies: Sequence[Decimal],
    coordinate: Sequence[int],
    columns: Sequence[tuple[int, bool]],
    *,
    offset: float = 0,
    gain: float = 1.0,
) -> Plan:
    """`columns` gives, for each column, its pair and whether it is the cosine."""
    with precision():
        fastest = max(map(abs, frequencies))
        if fastest > _MAX_FREQUENCY:
            raise InvalidValueError(
                f"the highest frequency is {fastest:.3e} radians per position, and the limit is "
                "2^64; use a larger base or factor, or a smaller scale"
            )
        turns = [frequency / TURN for frequency in frequencies]
        limbs = _limbs(turns)
        origin = _limbs([t * Decimal(offset) for t in turns]) if offset else np.zeros_like(limbs)
    return Plan(
        frequencies=np.array([float(frequency) for frequency in frequencies]),
        turns=limbs,
        origin=origin,
        offset=offset,
        coordinate=np.array(coordinate, dtype=np.int32),
        column_pair=np.array([pair for pair, _ in columns], dtype=np.int32),
        column_is_cos=np.array([is_cos for _, is_cos in columns], dtype=np.bool_),
        gain=gain,
    )


def _limbs(values: Sequence[Decimal]) -> Floats:
    bits = LIMBS * _LIMB_BITS
    mantissas, exponents, signs = [], [], []
    for value in values:
        top, bottom = abs(value).as_integer_ratio()
        shift = bits - 1 - top.bit_length() + bottom.bit_length()
        mantissas.append(((top << shift) // bottom).to_bytes(bits // 8, "big"))
        exponents.append(-shift)
        signs.append(-1.0 if value < 0 else 1.0)
    words = np.frombuffer(b"".join(mantissas), ">u2").reshape(len(values), LIMBS, 3)
    limbs = (words * np.array([2.0**32, 2.0**16, 1.0])).sum(-1).T * signs
    places = _LIMB_BITS * np.arange(LIMBS)[::-1, None] + np.array(exponents)
    with np.errstate(under="ignore"):
        return np.ascontiguousarray(np.ldexp(limbs, places.astype(np.int32)))


def split(limbs: Floats, shift: int, bits: int) -> tuple[Floats, Floats]:
    """2^shift × the limbs' sum, modulo one, as a multiple of 2^−bits in ±1/2 and a small rest."""
    with np.errstate(under="ignore"):
        terms = np.ldexp(limbs, shift)
        terms -= np.rint(terms)
        heads = np.rint(terms * 2.0**bits) * 2.0**-bits
        head, tail = heads.sum(0), (terms - heads)[::-1].sum(0)
        carry = np.rint(tail * 2.0**bits) * 2.0**-bits
    head += carry
    return head - np.rint(head), tail - carry


class Waves(NamedTuple):
    """A handle on a plan. It is plain data, which compilers can guard on and treat as constant."""

    key: str  # the repr of the scheme's `to_dict`
    length: int | None  # what a length-dependent scaling is fixed to
    width: int
    coordinates: int  # the size of the positions' last axis; 0 where they have none


@functools.lru_cache(maxsize=64)
def plan_of(key: str, length: int | None) -> Plan:
    planner: Callable[[Any], Plan] = from_dict(ast.literal_eval(key))._make_plan
    return planner(length)


class Span(NamedTuple):
    """Consecutive positions, which need no array."""

    start: int
    length: int


def rows_shape(waves: Waves, positions: Span | Any) -> tuple[int, ...]:
    if isinstance(positions, Span):
        return (positions.length, waves.width)
    return (*(positions.shape[:-1] if waves.coordinates else positions.shape), waves.width)
