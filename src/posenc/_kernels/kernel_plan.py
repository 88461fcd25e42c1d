"""A plan in the form that the native kernel reads."""

import functools

import numpy as np

from posenc._arrays import Array
from posenc._kernels import cpu
from posenc._plan import Plan, plan_of, split

# These match kernel.h: digits of 18 bits leave 33 for a head, in a sum of four that stays exact.
_SHIFTS = (-18, 0, 18, 36)
_HEAD_BITS = 33
_VECTOR = 8
# Above this frequency, what is left below the last digit of a fraction is no longer small.
_FASTEST_FOR_FRACTIONS = 2.0**16


@functools.lru_cache(maxsize=64)
def kernel_plan(key: str, length: int | None) -> object:
    """None for a gain so extreme that the kernel's error bounds would overflow or underflow."""
    plan = plan_of(key, length)
    if not 2.0**-100 <= abs(plan.gain) <= 2.0**100:
        return None

    # The pairs of each coordinate lie together, padded with zeros to whole vectors.
    used = np.zeros(len(plan.coordinate), dtype=bool)
    used[plan.column_pair] = True
    slot = np.zeros(len(plan.coordinate), dtype=np.int32)
    bounds, groups = [0], []
    for coordinate in range(plan.coordinate.max() + 1):
        pairs = np.flatnonzero(used & (plan.coordinate == coordinate))
        slot[pairs] = bounds[-1] + np.arange(len(pairs))
        groups += [pairs] if len(pairs) else []
        bounds.append(bounds[-1] - len(pairs) // -_VECTOR * _VECTOR)
    limbs = np.zeros((2, len(plan.turns), bounds[-1]))
    limbs[:, :, slot[used]] = np.array([plan.turns, plan.origin])[:, :, used]

    turns, origin = limbs
    terms = [split(turns, shift, _HEAD_BITS) for shift in _SHIFTS]
    terms += [split(origin, 0, _HEAD_BITS), (np.zeros(bounds[-1]), turns[::-1].sum(0))]
    source = slot[plan.column_pair] + bounds[-1] * plan.column_is_cos
    sections = _sections(plan, groups, slot)
    capsule: object = cpu.kernel().plan(
        (4 * np.array(terms)).tobytes(),
        limbs.tobytes(),
        source.astype(np.int32).tobytes(),
        np.array(bounds, dtype=np.int32).tobytes(),
        np.array(sections or [(0, bounds[-1], 0, bounds[-1], 1)], dtype=np.int32).tobytes(),
        not sections,
        plan.gain,
        plan.offset,
        np.abs(plan.frequencies).max() <= _FASTEST_FOR_FRACTIONS,
    )
    return capsule


def _sections(plan: Plan, groups: list[Array], slot: Array) -> list[tuple[int, ...]]:
    """A Section of kernel.h for each group of pairs; none if the columns are less regular."""
    columns = np.full((2, len(slot)), -1)
    columns[plan.column_is_cos.astype(int), plan.column_pair] = np.arange(len(plan.column_pair))
    sections: list[tuple[int, ...]] = []
    for pairs in groups:
        own = columns[:, pairs]
        sin, cos = own[:, 0]
        stride = 2 if abs(sin - cos) == 1 else 1
        if own.min() < 0 or (np.diff(own) != stride).any():
            return []
        sections.append((slot[pairs[0]], len(pairs), sin, cos, stride))
    return sections
