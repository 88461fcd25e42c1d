"""From the shapes and strides of tensors to one launch of the kernel."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch

from posenc._kernels.array import ADD
from posenc._kernels.gpu.plan import FILL

# Each of a program's threads moves 16 bytes at a time, and holds that much of up to four heads.
_WARPS, _THREADS, _VECTOR, _HEADS = 4, 128, 16, 4
_MAX_BLOCK = 128


@dataclass(frozen=True)
class Form:
    """What the kernel is compiled for. Nothing here changes with a sequence's length."""

    operation: int
    slots: int  # The pairs that turn, or the columns of a sum.
    copies: int  # The channels after those, which are copied.
    words: int  # The width of the plan's words; 0 where the angles are given.
    axes: int
    align: int  # A divisor of the strides between heads and between tokens.
    tokens: int  # These three are the shape of a tile.
    heads: int
    block: int


def launch(
    operation: int,
    axis: int,
    xs: Sequence[torch.Tensor],
    outs: Sequence[torch.Tensor],
    a: Any,
    b: torch.Tensor,
    start: int,
    axes: int,
) -> bool:
    """Write one or two xs to their outs. It is False if the kernel cannot index them."""
    from posenc._kernels.gpu.kernel import apply

    q, k = xs[0], xs[1] if len(xs) > 1 else None
    tensors = [(x.shape, x.stride(), out.stride()) for x, out in zip(xs, outs, strict=True)]
    in_place = outs[0].data_ptr() == q.data_ptr() and outs[-1].data_ptr() == xs[-1].data_ptr()
    words = 0 if b.is_floating_point() else b.shape[1]
    if not words and a.stride() != b.stride():
        a, b = a.contiguous(), b.contiguous()
    angles = None if a is None else (a.shape, a.stride())
    geometry = _geometry(operation, axis, q.itemsize, in_place, words, axes, angles, *tensors)
    if geometry is None:
        return False
    programs, *arguments = geometry
    k_out = None if k is None else outs[1]
    with torch.cuda.device_of(q):
        apply[programs,](q, outs[0], k, k_out, a, b, start, *arguments, num_warps=_WARPS)
    return True


@functools.lru_cache(maxsize=256)
def _geometry(
    operation: int,
    axis: int,
    itemsize: int,
    in_place: bool,
    words: int,
    axes: int,
    angles: Any,
    *tensors: Any,
) -> tuple[Any, ...] | None:
    """The number of programs, and the kernel's arguments after `start`."""
    shape = tensors[0][0]
    sizes, steps = angles or ((1,), (0,))
    if words and not axes:
        sizes, steps = (*sizes, 1), (*steps, 0)
    batched = len(sizes) == 3 and sizes[0] > 1
    strides = [steps[0] if batched else 0, 0, steps[-2] if sizes[-2] > 1 else 0, steps[-1]]

    # Where a batch has no heads and shares its positions, its rows serve as the heads.
    others = [i for i in range(len(shape) - 1) if i != axis]
    batch = [others.pop(0)] if batched or len(others) > 1 else []
    batches, heads = set(), [0, 0]
    for i, (own, *both) in enumerate(tensors):
        batches.add(math.prod(own[j] for j in batch))
        heads[i] = math.prod(own[j] for j in others)
        strides += [
            _stride(own, each, part) for each in both for part in (batch, others, [axis], [-1])
        ]
    tokens = max(batches) * shape[axis]
    if None in strides or len(batches) > 1:
        return None

    is_sum = operation in (ADD, FILL)
    slots = words if is_sum else words // 2 or sizes[-1]
    block = min(_power_of_two(slots), _MAX_BLOCK)
    form = Form(
        operation=operation,
        slots=slots,
        copies=0 if is_sum or in_place else shape[-1] - 2 * slots,
        words=words,
        axes=axes,
        align=math.gcd(_VECTOR // itemsize, *(s for i, s in enumerate(strides[4:]) if i % 4 < 3)),
        tokens=_THREADS * min(_VECTOR // itemsize, block) // block,
        heads=min(_power_of_two(max(heads)), _HEADS),
        block=block,
    )
    groups = sum(-(-count // form.heads) for count in heads)
    programs = -(-tokens // form.tokens) * groups * -(-slots // block)
    if max(programs, tokens + form.tokens, max(heads) + _HEADS) >= 2**31:
        return None
    return programs, tuple(strides), tokens, shape[axis], *heads, form


def _stride(shape: Sequence[int], strides: Sequence[int], axes: Sequence[int]) -> int | None:
    """The stride of `axes` taken as one axis; None if they are not evenly spaced."""
    long = [i for i in axes if shape[i] > 1]
    if any(strides[i] != strides[j] * shape[j] for i, j in zip(long, long[1:], strict=False)):
        return None
    return strides[long[-1]] if long else 0


def _power_of_two(count: int) -> int:
    return 1 << (count - 1).bit_length()
