"""The operations as array operations: computed in float32 or better, and rounded once."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from posenc._arrays import NUMPY, Adapter, Array, adapter_of
from posenc._arrays.arguments import batch_axis, check_range, working_dtype
from posenc._kernels import phases
from posenc._plan import Description

# The operations of `apply`, as in kernel.h. Adding INVERSE to a rotation turns it the other way.
ADD, HALF, INTERLEAVED, INVERSE = 0, 1, 2, 4
# The rows at (description, positions, start), or the angles (number of pairs, cos, sin).
# cos and sin may be broadcast views, and have four axes if they differ from head to head.
Table = tuple[Any, Array, Array]

# NumPy works on this many values at a time, so that its temporaries stay in cache.
_CHUNK = 2**15


def rows(
    description: Description, positions: Array, dtype: str, like: Array, out: Array = None
) -> Array:
    """The row of each position. `positions` is on the device of `like`, or is an ndarray."""
    adapter, has_coordinates = adapter_of(like), description.columns.coordinates > 0
    check_range(positions)
    if adapter_of(positions) is not NUMPY:
        if has_coordinates:
            positions = adapter.shard_like(positions, positions, range(positions.ndim - 1))
        return adapter.map_positions(phases.rows, (description, dtype), positions)
    if adapter is not NUMPY:
        host = rows(description, positions, working_dtype(dtype), None)
        return adapter.cast(adapter.from_numpy(host, like), dtype)

    shape, width = positions.shape[: positions.ndim - has_coordinates], description.columns.width
    direct = out is not None and out.flags.c_contiguous and not np.may_share_memory(out, positions)
    result = out if direct else NUMPY.allocate((*shape, width), dtype)[1]
    flat = np.asarray(result).reshape(math.prod(shape), width)
    positions = positions.reshape(len(flat), *positions.shape[len(shape) :])
    step = max(1, _CHUNK // width)
    with np.errstate(invalid="ignore", under="ignore"):
        for first in range(0, len(flat), step):
            chunk = slice(first, first + step)
            flat[chunk] = phases.rows(NUMPY, description, dtype, positions[chunk])
    return result


def apply(operation: int, axis: int, table: Table, xs: Sequence[Array]) -> list[Array]:
    (source, a, b), x, adapter = table, xs[0], adapter_of(xs[0])
    if type(source) is int:
        cos, sin = (shard_as_tokens(angles, x, axis, 1) for angles in (a, b))
    else:
        if a is None:
            at = adapter.arange(b, x.shape[axis], x, axis)
        else:
            at = shard_as_tokens(a, x, axis, source.columns.coordinates)
        values = rows(source, at, working_dtype(*map(adapter.dtype_name, xs)), x)
        if operation == ADD:
            return [add(x, values, axis)]
        cos, sin = adapter.halves(values)
    sin = -sin if operation & INVERSE else sin
    return _rotate(bool(operation & INTERLEAVED), xs, cos, sin, axis)


def shard_as_tokens(positions: Array, x: Array, axis: int, columns: int = 0) -> Array:
    """Divide positions among devices as x's tokens are, so that each builds only its own rows.

    `columns` is not zero where each position has a last axis of its own.
    """
    adapter = adapter_of(x)
    if not adapter.is_sharded(x) or adapter_of(positions) is not adapter:
        return positions
    if positions.ndim == (2 if columns else 1):
        return adapter.shard_like(positions, x, [axis])
    if positions.ndim == 4:
        axes = [None if positions.shape[i] == 1 else i for i in range(3)]
        return adapter.shard_like(positions, x, axes)
    batch = None if positions.shape[0] == 1 else batch_axis(axis)
    return adapter.shard_like(positions, x, [batch, axis])


def align(rows: Array, ndim: int, axis: int) -> Array:
    """Shape rows of (length, n) or (batch, length, n) to broadcast against an x of `ndim` axes.

    Angles for each head have four axes, which are x's own already.
    """
    axis %= ndim
    kept = [axis, ndim - 1]
    if rows.ndim == 3:
        kept.append(batch_axis(axis))
        if axis == 0:
            rows = rows.swapaxes(0, 1)
    if rows.ndim == ndim:
        # In torch 2.9, a DTensor refuses a subscript that selects all of it.
        return rows
    return rows[tuple(slice(None) if i in kept else None for i in range(ndim))]


def add(x: Array, rows: Array, axis: int) -> Array:
    adapter = adapter_of(x)
    dtype = adapter.dtype_name(x)
    work = working_dtype(dtype)
    total = adapter.cast(x, work) + align(adapter.cast(rows, work), x.ndim, axis)
    return adapter.cast(total, dtype)


def _rotate(interleaved: bool, xs: Any, cos: Array, sin: Array, axis: int) -> list[Array]:
    """Each channel times cos, plus its partner times ±sin: three operations for each x."""
    adapter = adapter_of(xs[0])
    # Only wide arrays are joined: torch's autocast refuses to join those of the other half type.
    cos, sin = (adapter.cast(a, working_dtype(adapter.dtype_name(a))) for a in (cos, sin))
    factors = _join(adapter, interleaved, cos, cos), _join(adapter, interleaved, -sin, sin)
    width = factors[0].shape[-1]
    results = []
    for x in xs:
        dtype = adapter.dtype_name(x)
        work = working_dtype(dtype)
        own, other = (align(adapter.cast(factor, work), x.ndim, axis) for factor in factors)
        wide, whole = adapter.cast(x, work), width == x.shape[-1]
        turning = wide if whole else wide[..., :width]
        y = adapter.add_product(turning * own, _partners(adapter, interleaved, turning), other)
        y = y if whole else adapter.concat([y, wide[..., width:]], -1)
        results.append(adapter.cast(y, dtype))
    return results


def _join(adapter: Adapter, interleaved: bool, first: Array, second: Array) -> Array:
    """One value for each channel, from those for the first and the second of each pair."""
    if not interleaved:
        return adapter.concat([first, second], -1)
    return adapter.xp.stack([first, second], -1).reshape((*first.shape[:-1], 2 * first.shape[-1]))


def _partners(adapter: Adapter, interleaved: bool, x: Array) -> Array:
    """x with the two channels of each pair exchanged."""
    if adapter.is_sharded(x):
        # Not every release has a rule for flipping a sharded array.
        first, second = (x[..., 0::2], x[..., 1::2]) if interleaved else adapter.halves(x)
        return _join(adapter, interleaved, second, first)
    pairs = x.shape[-1] // 2
    split, side = ((pairs, 2), -1) if interleaved else ((2, pairs), -2)
    return adapter.xp.flip(x.reshape((*x.shape[:-1], *split)), (side,)).reshape(x.shape)
