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
from posenc._arrays.arguments import token_positions
from posenc._kernels import array
from posenc._kernels.cpu.plan import kernel_plan
from posenc._kernels.cpu.settings import available, kernel, kernel_name, thread_limit
from posenc._kernels.cpu.settings import choose as _choose
from posenc._plan import Description

__all__ = ["available", "kernel", "kernel_name", "thread_limit"]

# As in kernel.h.
ADD, HALF, INTERLEAVED, _INVERSE = 0, 1, 2, 4
_FRESH, _CHECKED, _UNCHECKED = range(3)
_GRADIENT_CHUNK = 2**19

_adapters: dict[type, Adapter] = {}


def select(name: str | None) -> None:
    """Choose a kernel as POSENC_KERNEL does, and read the other settings again."""
    _choose(name)
    kernel_plan.cache_clear()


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
        adapter = _adapters[type(like)] = adapter_of(like)
        _borrow_threads(adapter)
    return adapter if adapter.is_plain(like) else None


@functools.cache
def _borrow_threads(adapter: Adapter) -> None:
    if addresses := adapter.openmp():
        kernel().lend(*addresses)


def table(description: Description, size: Any, start: Any, dtype: Any, like: Any) -> Array:
    """The rows of `size` positions from `start`."""
    adapter = adapter_for(like)
    if adapter is None or type(size) is not int or type(start) is not int:
        return None
    if not 0 < size < 2**31 or description.columns.coordinates:
        return None
    return _rows(adapter, description, start, (size,), dtype, like)


def rows(description: Description, positions: Any, dtype: Any, like: Any) -> Array:
    """The row of each position."""
    adapter = adapter_for(positions if like is None else like)
    at = None if adapter is None else adapter.describe(positions)
    if adapter is None or at is None:
        return None
    shape, coordinates = positions.shape, description.columns.coordinates
    if coordinates and shape[-1:] != (coordinates,):
        return None
    return _rows(adapter, description, at, shape[:-1] if coordinates else shape, dtype, like)


def _rows(
    adapter: Adapter, description: Description, at: Any, shape: Any, dtype: Any, like: Any
) -> Array:
    if dtype is None:
        dtype = "float32" if like is None else adapter.dtype_name(like)
    elif type(dtype) is not str:
        dtype = adapter.plain_dtype_name(dtype)
    if dtype not in FLOATS:
        return None
    written, result = adapter.allocate((*shape, description.columns.width), dtype)
    plan, threads = kernel_plan(kernel(), description), adapter.threads(thread_limit())
    return result if kernel().rows(plan, at, written, True, threads) else None


def rows_into(adapter: Adapter, description: Description, at: Any, out: Array) -> bool:
    """Write rows to a checked `out`. `at` is an array of positions, or the first position."""
    at = at if type(at) is int else adapter.describe(at)
    plan, threads = kernel_plan(kernel(), description), adapter.threads(thread_limit())
    done: bool = kernel().rows(plan, at, adapter.describe(out), False, threads)
    if done:
        adapter.mark_written([out])
    return done


def length_of(x: Any, axis: Any, positions: Any, start: Any) -> int | None:
    """The largest position of x's tokens plus one."""
    x = x[0] if type(x) is tuple and x else x
    adapter = None if x is None else adapter_for(x)
    if (
        adapter is None
        or adapter.is_sparse(x)
        or type(axis) is not int
        or not -x.ndim <= axis < x.ndim
    ):
        return None
    given = start if positions is None else positions
    largest = kernel().largest(given if type(given) is int else adapter.describe(given))
    return None if largest is None else largest + (x.shape[axis] if positions is None else 1)


def apply(
    operation: int, dim: int, axis: Any, table: Any, x: Any, out: Any = None, checked: bool = False
) -> Any:
    """Add rows to x, or rotate it. x is an array or a tuple, and so is `out`.

    `table` is (description, positions, start), or for given angles (pairs, cos, sin). `checked`
    vouches that `out` overlaps nothing but its own x.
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
    read, written, results, tracked = arrays
    if not job(
        operation, read, written, dim, axis, source, a, b, known, adapter.threads(thread_limit())
    ):
        return None
    if out is not None:
        adapter.mark_written(results)
    elif tracked:
        results = _with_gradients(operation, dim, axis, table, xs, results)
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
    if not tracked:
        return result
    scatter = functools.partial(_scatter, lines.shape[1], queries + first, keys)
    return _autograd().attach([lines], [result], scatter)[0]


@functools.cache
def _autograd() -> Any:
    from posenc._kernels import autograd

    return autograd


def _with_gradients(operation: int, dim: int, axis: int, table: Any, xs: Any, results: Any) -> Any:
    source, a, b = table
    if operation == ADD:
        return _autograd().attach(xs, results, tuple)
    back = functools.partial(_rotate_back, operation ^ _INVERSE, dim, axis, source)
    if type(source) is not int:
        # These are copies, because the caller may change its own before the backward pass.
        back = functools.partial(back, None if a is None else a + 0, b + 0)
        return _autograd().attach(xs, results, back)
    are_tensors = adapter_of(a) is adapter_of(b) is adapter_of(xs[0])
    return _autograd().attach(xs, results, back, (a, b)) if are_tensors else None


def _rotate_back(operation: int, dim: int, axis: int, source: Any, a: Any, b: Any, ys: Any) -> Any:
    """The transpose of a rotation is the rotation back, so every derivative is a rotation again."""
    # The gradient of a sum is one number, expanded, and the kernel needs whole rows.
    ys = tuple(y.contiguous() if adapter_for(y) and y.stride(-1) != 1 else y for y in ys)
    done = apply(operation, dim, axis, (source, a, b), ys)
    if done is not None:
        return done
    # The kernel declines under vmap, for one.
    axis %= ys[0].ndim
    if type(source) is not int:
        where = token_positions(ys[0], axis, a, b, source.columns.coordinates)
        a, b = adapter_of(ys[0]).halves(array.token_rows(source, ys, axis, *where))
    return array.rotate(
        bool(operation & INTERLEAVED), ys, a, -b if operation & _INVERSE else b, axis
    )


def _scatter(length: int, origins: Array, keys: Array, gradients: Any) -> list[Array]:
    """The gradient of the lines in `gather`, summed in float64 a few queries at a time."""
    (gradient,) = gradients
    adapter, (batch, heads, queries, columns) = adapter_of(gradient), gradient.shape
    total = gradient.new_zeros((batch, heads, length), dtype=adapter.dtype("float64"))
    step = max(_GRADIENT_CHUNK // (batch * heads * columns), length // columns, 1)
    for row in range(0, queries, step):
        index = (keys[:, None, :] - origins[:, row : row + step, None]).clip(0, length - 1)
        index = adapter.xp.from_numpy(index).reshape(len(index), 1, -1).expand(batch, heads, -1)
        part = gradient.narrow(2, row, min(step, queries - row)).double().reshape(batch, heads, -1)
        total = total.scatter_add(-1, index, part)
    return [total.sum(0)]
