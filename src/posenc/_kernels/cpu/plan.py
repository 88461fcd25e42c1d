"""A plan in the form that the C kernel reads; see `Plan` in kernel.h."""

import functools
from typing import Any

import numpy as np

from posenc._plan import Description, plan_of
from posenc._plan.columns import Columns, indices_of

_VECTOR = 8


@functools.lru_cache(maxsize=64)
def kernel_plan(kernel: Any, description: Description) -> object:
    """None for a gain so extreme that the kernel's error bounds would overflow or underflow."""
    columns, gain = description.columns, description.gain
    if not 2.0**-100 <= abs(gain) <= 2.0**100:
        return None
    layout = *_layout(columns), columns.coordinates > 0
    return kernel.plan(*plan_of(description), *layout, gain, description.offset)


@functools.lru_cache(maxsize=64)
def _layout(columns: Columns) -> tuple[Any, ...]:
    """The fields `words_of`, `source`, `bounds`, `groups` and `gathers`."""
    pair, is_cos, coordinate = indices_of(columns)
    column = np.full((2, len(coordinate)), -1, np.int32)
    column[is_cos.view(np.int8), pair] = np.arange(columns.width, dtype=np.int32)
    slot = np.zeros(len(coordinate), np.int32)
    bounds, words_of, groups, regular = [0], [], [], True
    for c in range(max(columns.coordinates, 1)):
        pairs = np.flatnonzero((column.max(0) >= 0) & (coordinate == c)).astype(np.int32)
        slot[pairs] = np.arange(bounds[-1], bounds[-1] + len(pairs), dtype=np.int32)
        if len(pairs):
            own = column[:, pairs]
            stride = 2 if abs(own[0, 0] - own[1, 0]) == 1 else 1
            regular &= bool(own.min() >= 0 and (np.diff(own) == stride).all())
            groups.append((bounds[-1], len(pairs), *own[:, 0], stride))
        words_of.append(np.pad(pairs, (0, -len(pairs) % _VECTOR), constant_values=len(slot) - 1))
        bounds.append(bounds[-1] + len(words_of[-1]))
    source = slot[pair] + np.int32(bounds[-1]) * is_cos
    groups = groups if regular else [(0, bounds[-1], 0, bounds[-1], 1)]
    arrays = np.concatenate(words_of), source, bounds, groups
    return *(np.asarray(array, np.int32).tobytes() for array in arrays), not regular
