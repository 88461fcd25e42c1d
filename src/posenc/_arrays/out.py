"""Checks of `out`, made before anything is written."""

from collections.abc import Sequence
from types import SimpleNamespace

import numpy as np

from posenc import _checks
from posenc._arrays import Adapter, Array, adapter_of, is_array
from posenc._arrays.numpy import MemoryLayout
from posenc._errors import InvalidTypeError, InvalidValueError


def check_out(
    adapter: Adapter, out: Array, shape: Sequence[int], dtype: str, like: Array
) -> MemoryLayout | None:
    if not is_array(out) or adapter_of(out) is not adapter:
        raise InvalidTypeError(
            f"out must be a {adapter.name} array, as the result is; got {type(out).__name__}"
        )
    adapter.check_writable(out)
    if tuple(out.shape) != tuple(shape):
        raise InvalidValueError(
            f"out has shape {tuple(out.shape)}, but the result has shape {tuple(shape)}"
        )
    if adapter.dtype_name(out) != dtype:
        raise InvalidTypeError(
            f"out has dtype {adapter.dtype_name(out)}, but the result has dtype {dtype}"
        )
    if not adapter.same_device(out, like):
        raise InvalidValueError(f"out is on {out.device}, but the result is on {like.device}")
    memory = adapter.memory_layout(out)
    if memory is not None and _overlaps_itself(memory):
        raise InvalidValueError(
            f"out has strides {_checks.show(memory.strides)} in bytes, so its elements share "
            "memory, as after expand or broadcast_to; pass an ordinary array"
        )
    return memory


def check_outs(
    adapter: Adapter, outs: Sequence[Array], xs: Sequence[Array], others: Sequence[Array] = ()
) -> None:
    """Each out must be its own x exactly, or share no memory with any input or other out."""
    written = [
        check_out(adapter, out, x.shape, adapter.dtype_name(x), x)
        for out, x in zip(outs, xs, strict=True)
    ]
    read = [adapter_of(array).memory_layout(array) for array in (*xs, *others)]
    for i, memory in enumerate(written):
        if memory is None:
            continue
        for j, other in enumerate([*read, *written[:i]]):
            if other is None or (j == i and _same(memory, other)):
                continue
            if _overlap(memory, other):
                raise InvalidValueError(
                    "out partly overlaps an input or another out; pass x itself to work in "
                    "place, or an array that shares no memory with the others"
                )


def _steps(memory: MemoryLayout) -> list[tuple[int, int]]:
    return [(s, n) for s, n in zip(memory.strides, memory.shape, strict=True) if n != 1]


def _same(a: MemoryLayout, b: MemoryLayout) -> bool:
    return a.address == b.address and _steps(a) == _steps(b)


def _overlaps_itself(memory: MemoryLayout) -> bool:
    """Whether some axis steps by less than the axes inside it cover."""
    if 0 in memory.shape:
        return False
    covered = memory.itemsize
    for stride, size in sorted((abs(stride), size) for stride, size in _steps(memory)):
        if stride < covered:
            return True
        covered += stride * (size - 1)
    return False


def _overlap(a: MemoryLayout, b: MemoryLayout) -> bool:
    if 0 in a.shape or 0 in b.shape:
        return False
    (a_low, a_high), (b_low, b_high) = _bounds(a), _bounds(b)
    if a_high <= b_low or b_high <= a_low:
        return False
    # q and k cut from one fused projection interleave without touching, so ask exactly.
    return bool(np.shares_memory(_as_ndarray(a), _as_ndarray(b)))


def _bounds(memory: MemoryLayout) -> tuple[int, int]:
    reach = [stride * (size - 1) for stride, size in _steps(memory)]
    low = memory.address + sum(step for step in reach if step < 0)
    return low, low + sum(map(abs, reach)) + memory.itemsize


def _as_ndarray(memory: MemoryLayout) -> Array:
    """An ndarray over the same addresses. It is never read, so they may be a device's."""
    interface = {
        "version": 3,
        "data": (memory.address, True),
        "shape": memory.shape,
        "strides": memory.strides,
        "typestr": f"|V{memory.itemsize}",
    }
    return np.asarray(SimpleNamespace(__array_interface__=interface))
