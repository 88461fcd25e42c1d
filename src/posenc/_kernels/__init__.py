"""The operations. Each chooses who does the work.

The C kernel in `cpu` takes eager arrays in host memory, and the Triton kernel in `gpu` takes
tensors on a GPU. All else takes the array operations in `array`.

Positions are an array, or None for consecutive ones from `start`. But for those of `offer`, the
arguments are checked.
"""

import functools
from collections.abc import Sequence
from typing import Any

from posenc._arrays import FLOATS, Array, adapter_of
from posenc._arrays.arguments import widen
from posenc._checks import check_fits
from posenc._kernels import array, cpu, gpu
from posenc._kernels.array import Table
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
        at = start if positions is None else _for_cpu(positions)
        result = cpu.fill(adapter, description, at, shape[:-1], dtype, like, out)
        if result is None and out is not None:
            # A strided or unaligned `out` goes through a copy, to get the same bits as any other.
            result = cpu.fill(adapter, description, at, shape[:-1], dtype, like)
    else:
        result = gpu.rows(description, positions, start, shape, dtype, like, out)
    if result is None:
        if positions is None:
            positions = adapter.arange(start, shape[0], like)
        result = array.rows(description, positions, dtype, like, out)
    return result if out is None or out is result else adapter.assign(out, result)


def offer(operation: int, dim: int, axis: Any, table: Table, x: Any, out: Any = None) -> Any:
    """Offer unchecked arguments to the kernels. It is None if both decline."""
    done = cpu.apply(operation, dim, axis, table, x, out)
    return gpu.apply(operation, dim, axis, table, x, out) if done is None else done


def apply(operation: int, axis: int, table: Table, xs: Any, outs: Any = None) -> Sequence[Array]:
    """Add a table to each x, or rotate each x by it, along `axis`."""
    adapter = adapter_of(xs[0])
    results: Sequence[Array] = []
    for x in xs:
        if outs is None and adapter.is_on_cpu(x):
            check_fits(x.shape, x.dtype.itemsize)
    source, a, b = table
    # The C kernel would decline angles for each head only after x had been copied for it.
    if cpu.adapter_for(xs[0]) and not (type(source) is int and a.ndim == 4):
        if type(source) is int:
            a, b = adapter_of(a).contiguous(a), adapter_of(b).contiguous(b)
        elif a is not None:
            a = _for_cpu(a)
        run = functools.partial(cpu.apply, operation, xs[0].shape[-1], axis, (source, a, b))
        results = run(tuple(xs), outs and tuple(outs), True) or []
        if results:
            return results
        # Where the kernel does not read the arrays as they are, it gets copies, one at a time.
        results = [run(adapter.contiguous(x)) for x in xs]
    else:
        arguments = operation, xs[0].shape[-1], axis, table, tuple(xs), outs and tuple(outs), True
        results = gpu.apply(*arguments) or []
        if results and outs and results[0] is outs[0]:
            return results
    if not results or any(result is None for result in results):
        results = array.apply(operation, axis, table, xs)
    return results if outs is None else list(map(adapter.assign, outs, results))


def _for_cpu(positions: Array) -> Array:
    """Positions of a dtype or a layout that the C kernel does not read, in one that it does."""
    own = adapter_of(positions)
    return own.contiguous(widen(positions)) if own.is_on_cpu(positions) else positions
