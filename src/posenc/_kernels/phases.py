"""Exact sines and cosines from ordinary array operations, in float64 or in float32.

A position is cut into digits d_j of weight 2^s_j. For each digit, frac(2^s_j × frequency) is
planned as a short head and a small tail. The heads are short enough that Σ d_j × head_j is exact,
so whole turns drop out with no error, and only the tails, a small part of a turn, are rounded.
A cosine is the sine a quarter turn on, which makes every layout one call to `sin`.

A narrower result computed in float64 needs no heads. Each of the few products is under 2^20
radians, so their plain sum is good to 2^-30, a small part of float32's last place.
"""

import math
from decimal import Decimal
from typing import Any

import numpy as np

from posenc._arrays import Adapter, Array, Floats
from posenc._plan import Description, plan_of
from posenc._plan.columns import indices_of
from posenc._plan.precise import TURN, precision

_MANTISSA = {"float64": 53, "float32": 24}
_DIGIT_BITS = {"float64": 18, "float32": 7}
# What is left below the last digit may turn a pair by at most 2^-6 radians.
_REMAINDER_BITS = 5


def _shifts(work: str, kind: str, fastest: float) -> list[int]:
    """The exponent of each digit's weight, lowest first."""
    step = _DIGIT_BITS[work]
    lowest = 0
    if kind == "float":
        lowest = -step * max(0, math.ceil((math.frexp(fastest)[1] + _REMAINDER_BITS) / step))
    return list(range(lowest, 32 if kind.endswith("32") else 54, step))


def _split(limbs: Floats, shift: int, bits: int) -> tuple[Floats, Floats]:
    """2^shift × the limbs' sum, modulo one, as a multiple of 2^−bits in ±1/2 and a small rest."""
    terms = np.ldexp(limbs, shift)
    terms -= np.rint(terms)
    heads = np.rint(terms * 2.0**bits) * 2.0**-bits
    head, tail = heads.sum(0), (terms - heads)[::-1].sum(0)
    carry = np.rint(tail * 2.0**bits) * 2.0**-bits
    head += carry
    return head - np.rint(head), tail - carry


def constants(fields: tuple[Any, ...], work: str, kind: str, heads: bool) -> tuple[Array, ...]:
    """The arrays that `rows` needs, for a description's `fields` and positions of dtype `kind`.

    They are the digits' masks or scales, the matrix, the phase at zero, 2π in two parts, minus the
    lowest digit's weight, minus the radix, and the gain unless it is 1. With `heads`, the matrix
    and the phase are [heads in turns | tails in radians].
    """
    description = Description.from_fields(fields)
    limbs = plan_of(description).limbs()
    pair, is_cos, coordinate = indices_of(description.columns)
    turns = limbs[::-1].sum(0)
    shifts = _shifts(work, kind, float(np.abs(turns).max()) * math.tau)
    # Each product is at most 2^(digit bits − 1), and the phase at zero adds less than one.
    bits = _MANTISSA[work] - (len(shifts) * 2 ** (_DIGIT_BITS[work] - 1)).bit_length()

    parts = np.array([_split(limbs, shift, bits) for shift in shifts])
    weights = 2.0 ** np.array(shifts)
    if kind == "float":
        masks = np.append(1 / weights, 0.0).astype(work)
        parts = np.concatenate([parts, [(np.zeros_like(turns), turns)]])
    else:
        # A mask leaves its digit times the weight, so the matrix divides by the weight.
        lower = [(2 ** _DIGIT_BITS[work] - 1) << shift for shift in shifts[:-1]]
        masks = np.array([*lower, -1 << shifts[-1]], np.int64).astype(kind)
        parts /= weights[:, None, None]
    parts = parts[..., pair]
    parts[:, 1] *= math.tau
    reads = coordinate[pair] == np.arange(max(description.columns.coordinates, 1))[:, None]
    matrix = (parts * reads[:, None, None, :]).reshape(len(reads) * len(parts), -1)

    at_zero = plan_of(description, description.offset).limbs() if description.offset else 0 * limbs
    head, tail = (part[pair] for part in _split(at_zero, 0, bits))
    origin = np.concatenate([head + 0.25 * is_cos, tail * math.tau])
    if not heads:
        matrix, origin = (
            array[..., : len(head)] * math.tau + array[..., len(head) :]
            for array in (matrix, origin)
        )

    # head × turn_high is exact: the head has `bits` − 1 bits, and 2π has three before the point.
    quantum = 2.0 ** (bits + 2 - _MANTISSA[work])
    turn_high = round(math.tau / quantum) * quantum
    with precision():
        turn_low = float(TURN - Decimal(turn_high))

    # Each number is an array, as ONNX would round a Python float to float32. The gain is a row,
    # as its optimiser drops a product with any single number near 1.
    gain = [] if description.gain == 1 else [np.full(len(head), description.gain)]
    floats = (matrix, origin, turn_high, turn_low, -weights[0], -weights[1] / weights[0], *gain)
    return masks, *(np.array(value, dtype=work) for value in floats)


def rows(adapter: Adapter, description: Description, dtype: str, positions: Array) -> Array:
    """The row of each position, on a new last axis (or in place of the axis of coordinates)."""
    work = "float64" if dtype == "float64" or adapter.has_float64(positions) else "float32"
    name = adapter.dtype_name(positions)
    kind = "float" if "float" in name else "int64" if "64" in name else "int32"
    if name == "uint32":
        kind = name if adapter.has_unsigned_arithmetic else "int64"
    heads = work == "float32" or dtype == "float64"
    arrays = adapter.constants(constants, (description, work, kind, heads), positions)
    masks, matrix, origin, turn_high, turn_low, minus_unit, minus_radix, *gain = arrays

    if kind == "float":
        exact = adapter.cast(positions, work)[..., None]
        above = adapter.xp.round(exact * masks)
        digits = adapter.add_product(above[..., :-1], above[..., 1:], minus_radix)
        # The last digit is the remainder, which has the gradient.
        digits = adapter.concat(
            [digits, adapter.add_product(exact, above[..., :1], minus_unit)], -1
        )
    elif adapter.exports_float32():
        whole = adapter.cast(positions, kind)[..., None]
        below = whole % adapter.concat([masks[:1] * 0 + 1, masks[:-1].cumsum(0) + 1], 0)
        digits = adapter.cast(adapter.concat([below[..., 1:], whole], -1) - below, work)
    else:
        digits = adapter.cast(adapter.cast(positions, kind)[..., None] & masks, work)
    if description.columns.coordinates:
        digits = digits.reshape((*digits.shape[:-2], matrix.shape[0]))
    angle = adapter.affine(digits, matrix, origin)
    if heads:
        head, tail = adapter.halves(angle)
        head = head - adapter.xp.round(head)
        angle = adapter.add_product(adapter.add_product(tail, head, turn_low), head, turn_high)
    values = adapter.xp.sin(angle)
    return adapter.materialize(adapter.cast(values * gain[0] if gain else values, dtype))
