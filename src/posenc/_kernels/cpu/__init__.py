"""Calls into the C kernel, for eager arrays in host memory.

These functions take unchecked arguments. The kernel declines all that it does not take, wrong
arguments included, and they then return None. So a scheme tries them first: for one token, checks
in Python would cost more than the work.
"""

import functools
import sys
from typing import Any

import numpy as np

from posenc._arrays import FLOATS, Adapter, Array, adapter_of, is_array
from posenc._arrays.arguments import float_name
from posenc._kernels.array import Table
from posenc._kernels.cpu.plan import kernel_plan
from posenc._kernels.cpu.settings import available, kernel, kernel_name, select, thread_limit
from posenc._kernels.gpu import is_interpreted
from posenc._plan import Description

__all__ = ["available", "kernel", "kernel_name", "select", "thread_limit"]

# As in kernel.h.
_FRESH, _CHECKED, _UNCHECKED = range(3)
_adapters: dict[type, Adapter] = {}


def adapter_for(like: Any) -> Adapter | None:
    """The adapter of `like`, if the kernel is in use and may work on such an array."""
    torch = sys.modules.get("torch")
    # Dynamo traces NumPy code too. Ask first, so that it meets nothing that it would guard on.
    if (torch is not None and torch.compiler.is_dynamo_compiling()) or kernel() is None:
        return None
    adapter = _adapters.get(type(like))
    if adapter is None:
        if like is not None and not is_array(like):
            return None
        adapter = adapter_of(like)
        if adapter.name == "torch" and is_interpreted():
            return None
        if adapter not in _adapters.values() and (addresses := adapter.openmp()):
            kernel().lend(*addresses)
        _adapters[type(like)] = adapter
    return adapter if adapter.is_plain(like) else None


def table(description: Description, size: Any, start: Any, dtype: Any, like: Any) -> Array:
    """The rows of `size` positions from `start`."""
    adapter = adapter_for(like)
    if adapter and type(size) is type(start) is int and 0 < size < 2**31:
        return fill(adapter, description, start, (size,), dtype, like)
    return None


def rows(description: Description, positions: Any, dtype: Any, like: Any) -> Array:
    """The row of each position."""
    adapter = adapter_for(positions if like is None else like)
    if adapter is None or adapter.describe(positions) is None:
        return None
    shape, coordinates = positions.shape, description.columns.coordinates
    if coordinates and shape[-1:] != (coordinates,):
        return None
    return fill(adapter, description, positions, shape[:-1] if coordinates else shape, dtype, like)


def fill(
    adapter: Adapter,
    description: Description,
    at: Any,
    shape: Any,
    dtype: Any,
    like: Any,
    out: Any = None,
) -> Array:
    """Rows of `shape`, at the positions `at` or from that integer. An `out` must be checked."""
    if dtype is not None:
        dtype = float_name(dtype)
    elif (dtype := "float32" if like is None else adapter.dtype_name(like)) not in FLOATS:
        return None
    if out is None:
        written, result = adapter.allocate((*shape, description.columns.width), dtype)
    else:
        written, result = adapter.describe(out), out
        adapter.mark_written([out])
    at = at if type(at) is int else adapter.describe(at)
    plan, threads = kernel_plan(kernel(), description), adapter.threads(thread_limit())
    return result if kernel().rows(plan, at, written, out is None, threads) else None


def length_of(x: Any, axis: Any, positions: Any, start: Any) -> int | None:
    """The largest position of x's tokens plus one."""
    x = x[0] if type(x) is tuple and x else x
    adapter = None if x is None else adapter_for(x)
    if not adapter or adapter.is_sparse(x):
        return None
    if type(axis) is not int or not -x.ndim <= axis < x.ndim:
        return None
    given = start if positions is None else positions
    largest = kernel().largest(given if type(given) is int else adapter.describe(given))
    return None if largest is None else largest + (x.shape[axis] if positions is None else 1)


def apply(
    operation: int,
    dim: int,
    axis: Any,
    table: Table,
    x: Any,
    out: Any = None,
    checked: bool = False,
) -> Any:
    """Add rows to x, or rotate it. x is an array or a tuple, and so is `out`.

    `checked` vouches that `out` overlaps nothing but its own x.
    """
    xs, outs = (x, out) if type(x) is tuple else ((x,), (out,))
    adapter = adapter_for(xs[0]) if xs else None
    if adapter is None or (out is not None and (type(outs) is not tuple or len(outs) != len(xs))):
        return None
    module, (source, a, b) = kernel(), table
    if type(source) is int:
        job, a, b = module.apply_by, adapter.describe(a), adapter.describe(b)
    else:
        job, source = module.apply_at, kernel_plan(module, source)
        if a is not None and (a := adapter.describe(a)) is None:
            return None
        b = b if type(b) is int else adapter.describe(b)
    arrays = adapter.describe_fresh(xs) if out is None else adapter.describe_outs(xs, outs)
    if arrays is None:
        return None
    known = _FRESH if out is None else _CHECKED if checked else _UNCHECKED
    (read, written, results, tracked), threads = arrays, adapter.threads(thread_limit())
    if not job(operation, read, written, dim, axis, source, a, b, known, threads):
        return None
    if out is not None:
        adapter.mark_written(results)
    elif tracked:
        results = _autograd().attach_apply(apply, operation, axis, table, xs, results)
    return results and (tuple(results) if xs is x else results[0])


def gather(lines: Array, first: int, queries: Array, keys: Array, dtype: str) -> Array:
    """result[batch, head, q, k] = lines[head, keys[k] − queries[q] − first], or the nearer end.

    Unlike the others, this takes checked arguments: the positions are ndarrays of whole numbers.
    """
    adapter = adapter_of(lines)
    tracked = adapter.needs_gradient(lines)
    values = adapter.contiguous(adapter.cast(lines.detach() if tracked else lines, dtype))
    shape = max(len(queries), len(keys)), len(lines), queries.shape[1], keys.shape[1]
    queries, keys = (np.array(p, np.int64, order="C") for p in (queries, keys))
    written, result = adapter.allocate(shape, dtype)
    threads = adapter.threads(thread_limit())
    if not kernel().gather(adapter.describe(values), first, queries, keys, written, threads):
        return None
    return _autograd().attach_gather(lines, queries + first, keys, result) if tracked else result


@functools.cache
def _autograd() -> Any:
    from posenc._kernels import autograd

    return autograd
