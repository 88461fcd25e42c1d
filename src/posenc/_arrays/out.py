"""Checks of `out`, made before anything is written."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from posenc import _checks
from posenc._arrays import Array, adapter_of, is_array
from posenc._errors import InvalidTypeError, InvalidValueError


def check_out(out: Array, shape: Sequence[int], dtype: str, like: Array) -> None:
    adapter = adapter_of(like)
    if not is_array(out) or adapter_of(out) is not adapter:
        raise InvalidTypeError(
            f"out must be an array of {adapter.name}, as the result is; got {type(out).__name__}"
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
    memory = adapter.memory_of(out)
    covered = 0 if memory is None or not memory.size else memory.itemsize
    for stride, size in sorted((abs(s), n) for s, n in _steps(memory)) if covered else ():
        if stride < covered:
            raise InvalidValueError(
                f"out has strides {_checks.show(memory.strides)} in bytes, so its elements share "
                "memory, as after expand or broadcast_to; pass an ordinary array"
            )
        covered += stride * (size - 1)


def check_outs(out: Any, x: Any, xs: Sequence[Array], others: Sequence[Array] = ()) -> Any:
    """One out for each of `xs`, which is that x exactly or shares no memory with any array."""
    if out is None:
        return None
    outs = out if isinstance(out, tuple) else (out,)
    if isinstance(out, tuple) != isinstance(x, tuple) or len(outs) != len(xs):
        form = f"a tuple of {len(xs)} arrays" if isinstance(x, tuple) else "one array"
        raise InvalidTypeError(f"out must be {form}, as x is")
    memories = [adapter_of(array).memory_of(array) for array in (*xs, *others)]
    for i, (array, own) in enumerate(zip(outs, xs, strict=True)):
        check_out(array, own.shape, adapter_of(own).dtype_name(own), own)
        if any(array is earlier for earlier in outs[:i]):
            raise InvalidValueError("out holds one array twice; pass one for each array in x")
        if (memory := adapter_of(array).memory_of(array)) is None:
            continue
        for j, other in enumerate(memories):
            in_place = j == i and other is not None and _place(memory) == _place(other)
            # q and k cut from one fused projection interleave without touching, so ask exactly.
            if other is not None and not in_place and np.shares_memory(memory, other):
                raise InvalidValueError(
                    "out partly overlaps an input or another out; pass x itself to work in "
                    "place, or an array that shares no memory with the others"
                )
        memories.append(memory)
    return outs


def _steps(memory: Array) -> list[tuple[int, int]]:
    return [(s, n) for s, n in zip(memory.strides, memory.shape, strict=True) if n != 1]


def _place(memory: Array) -> tuple[int, list[tuple[int, int]]]:
    return memory.ctypes.data, _steps(memory)
