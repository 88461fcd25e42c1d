"""One function for each operation. Its arguments are checked, and it chooses who does the work.

The C kernel in `cpu` takes eager arrays in host memory. All else takes the array operations in
`array`. Positions are an array, or None for consecutive ones from `start`.
"""

import functools
from collections.abc import Sequence
from typing import Any

from posenc._arrays import FLOATS, Adapter, Array, adapter_of
from posenc._arrays.arguments import widen
from posenc._checks import check_fits
from posenc._kernels import array, cpu
from posenc._plan import Description


def rows(
    description: Description,
    positions: Array,
    start: int,
    shape: tuple[int, ...],
    dtype: str,
    like: Array,
    out: Array = None,
) -> Array:
    """The row of each position: an array of `shape` on the device of `like`."""
    adapter = adapter_of(like)
    if out is None and (like is None or adapter.is_on_cpu(like)):
        check_fits(shape, FLOATS[dtype])
    result = None
    if cpu.adapter_for(like):
        at = _for_cpu(positions)
        if out is not None and cpu.rows_into(
            adapter, description, start if at is None else at, out
        ):
            return out
        # A strided or unaligned `out` goes through a copy, to get the same bits as any other.
        if at is None:
            result = cpu.table(description, shape[0], start, dtype, like)
        else:
            result = cpu.rows(description, at, dtype, like)
    if result is None:
        if positions is None:
            positions = adapter.arange(start, shape[0], like)
        result = array.rows(description, positions, dtype, like, out)
    return result if out is None or out is result else adapter.assign(out, result)


def add(description: Description, x: Array, axis: int, positions: Array, start: int) -> Array:
    """x plus the row of each position along `axis`."""
    done = _try_cpu(cpu.ADD, [x], None, axis, (description, positions, start))
    if done:
        return done[0]
    return array.add(x, array.token_rows(description, [x], axis, positions, start), axis)


def rotate(
    description: Description,
    interleaved: bool,
    xs: Sequence[Array],
    outs: Sequence[Array] | None,
    axis: int,
    positions: Array,
    start: int,
) -> Sequence[Array]:
    """Rotate each x by its positions. A row of `description` is all cosines, then all sines."""
    adapter, operation = adapter_of(xs[0]), cpu.HALF + interleaved
    done = _try_cpu(operation, xs, outs, axis, (description, positions, start))
    if done:
        return done
    cos, sin = adapter.halves(array.token_rows(description, xs, axis, positions, start))
    return _assign(adapter, outs, array.rotate(interleaved, xs, cos, sin, axis))


def rotate_by(
    interleaved: bool,
    xs: Sequence[Array],
    outs: Sequence[Array] | None,
    axis: int,
    cos: Array,
    sin: Array,
) -> Sequence[Array]:
    """Rotate each x by given cosines and sines."""
    adapter, operation = adapter_of(xs[0]), cpu.HALF + interleaved
    done = _try_cpu(operation, xs, outs, axis, (cos.shape[-1], cos, sin))
    if done:
        return done
    cos, sin = (array.shard_as_tokens(angles, xs[0], axis, 1) for angles in (cos, sin))
    return _assign(adapter, outs, array.rotate(interleaved, xs, cos, sin, axis))


def _try_cpu(operation: int, xs: Any, outs: Any, axis: int, table: Any) -> Sequence[Array] | None:
    """Run the C kernel, on copies where it does not read the arrays as they are."""
    for x in xs if outs is None else ():
        if adapter_of(x).is_on_cpu(x):
            check_fits(x.shape, x.dtype.itemsize)
    adapter = cpu.adapter_for(xs[0])
    if adapter is None:
        return None
    if isinstance(table[0], Description):
        table = table[0], _for_cpu(table[1]), table[2]
    else:
        table = table[0], *(adapter_of(angles).contiguous(angles) for angles in table[1:])
    run = functools.partial(cpu.apply, operation, xs[0].shape[-1], axis, table)
    done: Sequence[Array] | None = run(tuple(xs), outs and tuple(outs), True)
    if done is not None:
        return done
    results = [run(adapter.contiguous(x)) for x in xs]
    return None if any(y is None for y in results) else _assign(adapter, outs, results)


def _for_cpu(positions: Array) -> Array:
    """Positions of a dtype or a layout that the C kernel does not read, in one that it does."""
    own = adapter_of(positions)
    if positions is None or not own.is_on_cpu(positions):
        return positions
    return own.contiguous(widen(positions))


def _assign(adapter: Adapter, outs: Sequence[Array] | None, results: list[Array]) -> list[Array]:
    return results if outs is None else list(map(adapter.assign, outs, results))
