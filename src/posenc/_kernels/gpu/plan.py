"""A plan in the form that the GPU kernel reads."""

from typing import Any

import numpy as np

from posenc._arrays import Array
from posenc._plan import Description, Plan, plan_of
from posenc._plan.columns import indices_of

# An operation that only this kernel has: it writes rows, and reads nothing of x.
FILL = 8
_BITS = 96
_QUARTER_TURN = 2**30


def constants(fields: tuple[Any, ...]) -> tuple[Array]:
    """Six rows of 32-bit words, with one entry for each column of a description's row.

    They are the frequency in turns, modulo one, as a fraction in three words, highest first; the
    phase at position zero; the coordinate that the column reads; and the gain's float32 bits.
    Every column is a sine, because a cosine starts a quarter turn on.
    """
    description = Description.from_fields(fields)
    pair, is_cos, coordinate = indices_of(description.columns)
    origin = is_cos * np.uint32(_QUARTER_TURN)
    if description.offset:
        origin += _fractions(plan_of(description, description.offset))[0, pair]
    gain = np.full(len(pair), description.gain, np.float32).view(np.uint32)
    words = [*_fractions(plan_of(description))[:, pair], origin, coordinate[pair], gain]
    return (np.array(words, np.uint32).view(np.int32),)


def _fractions(plan: Plan) -> Array:
    """The first three words after the point of each frequency, in shape (3, pairs + 1)."""
    signed = (int(plan.sign) * value << _BITS >> -plan.exponent for value in plan.integers())
    data = b"".join((value % 2**_BITS).to_bytes(_BITS // 8, "big") for value in signed)
    return np.frombuffer(data, ">u4").reshape(-1, 3).T
