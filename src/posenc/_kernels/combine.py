"""Sums and rotations on the array path: computed in float32 or better, and rounded once."""

from collections.abc import Sequence

from posenc._arrays import Adapter, Array


def working_dtype(dtype: str) -> str:
    return "float64" if dtype == "float64" else "float32"


def angles_dtype(adapter: Adapter, xs: Sequence[Array]) -> str:
    """The widest working dtype of the arrays that share one set of angles."""
    return "float64" if any(adapter.dtype_name(x) == "float64" for x in xs) else "float32"


def batch_axis(axis: int) -> int:
    """The batch is x's first axis, or its second where the sequence is the first."""
    return 1 if axis == 0 else 0


def align(rows: Array, ndim: int, axis: int) -> Array:
    """Shape rows of (length, n) or (batch, length, n) to broadcast against an x of `ndim` axes."""
    axis %= ndim
    kept = [axis, ndim - 1]
    if rows.ndim == 3:
        kept.append(batch_axis(axis))
        if axis == 0:
            rows = rows.swapaxes(0, 1)
    return rows[tuple(slice(None) if i in kept else None for i in range(ndim))]


def add(adapter: Adapter, x: Array, rows: Array, axis: int) -> Array:
    dtype = adapter.dtype_name(x)
    work = working_dtype(dtype)
    total = adapter.cast(x, work) + align(adapter.cast(rows, work), x.ndim, axis)
    return adapter.cast(total, dtype)


def rotate(
    adapter: Adapter, interleaved: bool, xs: Sequence[Array], cos: Array, sin: Array, axis: int
) -> list[Array]:
    """Each channel times cos, plus its partner times ±sin: three operations for each x."""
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
    if adapter.sharded(x):
        # Not every release has a rule for flipping a sharded array.
        first, second = (x[..., 0::2], x[..., 1::2]) if interleaved else adapter.halves(x)
        return _join(adapter, interleaved, second, first)
    pairs = x.shape[-1] // 2
    split, side = ((pairs, 2), -1) if interleaved else ((2, pairs), -2)
    return adapter.xp.flip(x.reshape((*x.shape[:-1], *split)), (side,)).reshape(x.shape)
