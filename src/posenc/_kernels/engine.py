"""The choice of path. Arguments arrive checked; the native kernel is tried first."""

import math
from collections.abc import Sequence

import numpy as np

from posenc import _checks
from posenc._arrays import FLOATS, NUMPY, Adapter, Array, adapter_of
from posenc._checks import check_fits
from posenc._kernels import combine, native, portable
from posenc._plan import Span, Waves, rows_shape

# NumPy takes the array path in pieces of this many values, so its temporaries stay in cache.
_PIECE = 2**15


def rows(
    adapter: Adapter,
    waves: Waves,
    positions: Span | Array,
    dtype: str,
    like: Array,
    out: Array = None,
) -> Array:
    """The row of each position. `positions` is beside `like`, or is an ndarray."""
    shape = rows_shape(waves, positions)
    if out is None and (like is None or adapter.is_on_cpu(like)):
        check_fits(shape, FLOATS[dtype])
    result = native.rows(adapter, waves, positions, dtype, like, out)
    if result is not None:
        return result

    if isinstance(positions, Span):
        positions = adapter.arange(positions.start, positions.length, like)
    else:
        check_range(positions)
    if adapter is NUMPY:
        result = _rows_in_pieces(waves, positions, shape, dtype, out)
    elif adapter_of(positions) is NUMPY:
        host = rows(NUMPY, waves, positions, combine.working_dtype(dtype), None)
        result = adapter.cast(adapter.from_numpy(host, like), dtype)
    else:
        if waves.coordinates and adapter.sharded(positions):
            positions = adapter.spread(positions, positions, range(positions.ndim - 1))
        result = adapter.map_positions(portable.rows, (waves, dtype), positions)
    return result if out is None or out is result else adapter.assign(out, result)


def add(adapter: Adapter, waves: Waves, x: Array, positions: Span | Array, axis: int) -> Array:
    """x plus the row of each position along `axis`."""
    result = native.add(adapter, waves, x, positions, axis)
    if result is not None:
        return result
    work = combine.working_dtype(adapter.dtype_name(x))
    positions = beside_tokens(adapter, positions, x, axis, waves.coordinates)
    return combine.add(adapter, x, rows(adapter, waves, positions, work, x), axis)


def rotate(
    adapter: Adapter,
    waves: Waves,
    interleaved: bool,
    xs: Sequence[Array],
    positions: Span | Array,
    axis: int,
    outs: Sequence[Array] | None,
) -> Sequence[Array]:
    """Rotate each x by its positions. A row of `waves` is all cosines, then all sines."""
    results = native.rotate(adapter, waves, interleaved, xs, positions, axis, outs)
    if results is not None:
        return tuple(results)
    positions = beside_tokens(adapter, positions, xs[0], axis, waves.coordinates)
    angles = rows(adapter, waves, positions, combine.angles_dtype(adapter, xs), xs[0])
    cos, sin = adapter.halves(angles)
    return _deliver(adapter, combine.rotate(adapter, interleaved, xs, cos, sin, axis), outs)


def rotate_by(
    adapter: Adapter,
    interleaved: bool,
    xs: Sequence[Array],
    cos: Array,
    sin: Array,
    axis: int,
    outs: Sequence[Array] | None,
) -> Sequence[Array]:
    """Rotate each x by given cosines and sines."""
    results = native.rotate_by(adapter, interleaved, xs, cos, sin, axis, outs)
    if results is not None:
        return tuple(results)
    cos, sin = (beside_tokens(adapter, array, xs[0], axis, 1) for array in (cos, sin))
    return _deliver(adapter, combine.rotate(adapter, interleaved, xs, cos, sin, axis), outs)


def beside_tokens(
    adapter: Adapter, positions: Span | Array, x: Array, axis: int, columns: int = 0
) -> Span | Array:
    """Divide positions among devices as x's tokens are, so that each builds only its own rows.

    `columns` is not zero where each position has a last axis of its own.
    """
    if not adapter.sharded(x):
        return positions
    if isinstance(positions, Span):
        return adapter.arange(positions.start, positions.length, x, axis)
    if adapter_of(positions) is not adapter:
        return positions
    if positions.ndim == (2 if columns else 1):
        return adapter.spread(positions, x, [axis])
    batch = None if positions.shape[0] == 1 else combine.batch_axis(axis)
    return adapter.spread(positions, x, [batch, axis])


def _deliver(
    adapter: Adapter, results: Sequence[Array], outs: Sequence[Array] | None
) -> Sequence[Array]:
    if outs is None:
        return results
    return [adapter.assign(out, result) for out, result in zip(outs, results, strict=True)]


def check_range(positions: Array) -> None:
    """Refuse positions past 2^53, where they can be read at no cost."""
    adapter = adapter_of(positions)
    if adapter.is_on_cpu(positions):
        values = adapter.to_numpy(positions)
        if values.dtype.kind not in "iu":
            values = values[np.isfinite(values)]
        if values.size:
            _checks.position_range(values.min().item(), values.max().item())


def _rows_in_pieces(
    waves: Waves, positions: Array, shape: tuple[int, ...], dtype: str, out: Array
) -> Array:
    direct = out is not None and out.flags.c_contiguous and not np.may_share_memory(out, positions)
    result = out if direct else np.empty(shape, NUMPY.dtype(dtype))
    count = math.prod(shape[:-1])
    flat = np.asarray(result).reshape(count, waves.width)
    positions = positions.reshape(count, *positions.shape[len(shape) - 1 :])
    step = max(1, _PIECE // waves.width)
    with np.errstate(invalid="ignore", under="ignore"):
        for first in range(0, count, step):
            piece = slice(first, first + step)
            flat[piece] = portable.rows(NUMPY, waves, dtype, positions[piece])
    return result
