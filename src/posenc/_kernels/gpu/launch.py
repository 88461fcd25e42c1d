"""From the shapes and strides of tensors to one launch of the kernel."""

import itertools
import math
import threading
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch

from posenc._kernels.array import ADD
from posenc._kernels.gpu.plan import FILL

# Each of a program's threads moves 16 bytes at a time, and holds that much of up to four heads.
_THREADS, _VECTOR, _HEADS = 128, 16, 4
_MAX_BLOCK = 128
_MAX_LAUNCHES = 1024
# Triton's interpreter keeps its state in globals.
_triton = threading.Lock()


class Form(NamedTuple):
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


class Launch:
    """The kernel's grid and arguments, for tensors of given shapes, strides and dtypes."""

    def __init__(self, programs: int, *arguments: Any) -> None:
        self.grid, self.arguments = (programs, 1, 1), arguments
        self.compiled: Any = None

    def __call__(self, xs: Any, outs: Any, a: Any, b: torch.Tensor, start: int) -> None:
        k, k_out = (xs[1], outs[1]) if len(xs) > 1 else (None, None)
        arguments = xs[0], outs[0], k, k_out, a, b, start, *self.arguments
        with torch.cuda.device_of(b):
            if self.compiled is not None:
                self.compiled(*arguments)
                return
            from posenc._kernels.gpu.kernel import apply

            warps = _THREADS // _warp_size(b)
            with _triton:
                compiled = apply[self.grid](*arguments, num_warps=warps, enable_fp_fusion=True)
            # To choose the compiled kernel again, Triton would take longer than a GPU takes to
            # rotate a short prompt. The interpreter has none.
            self.compiled = compiled and compiled[self.grid]


_launches: dict[tuple[Any, ...], Launch] = {}


def launch(
    operation: int,
    dim: int,
    axis: int,
    axes: int,
    xs: Any,
    outs: Any,
    a: Any,
    b: torch.Tensor,
    start: int,
    checked: bool,
) -> Any:
    """The results for one or two xs, in `outs` or in new tensors. `a` and `b` are the kernel's.

    It is None if the kernel cannot index the tensors. The key holds all that the checks of shapes
    and of overlap read, and all that Triton compiles for, so a call that is found needs neither.
    """
    tensors = (*xs, *(outs or ()), b) if a is None else (*xs, *(outs or ()), b, a)
    layouts = [(t.shape, t.stride(), t.dtype, t.device, t.data_ptr() % 16) for t in tensors]
    places, count = outs and _places(tensors), len(xs)
    key = (operation, dim, axes, count, places, *layouts)
    found = _launches.get((axis, key))
    if found is None and not checked:
        return None
    outs = outs or [torch.empty_like(x) for x in xs]
    if found is None:
        in_place = bool(places) and places[:count] == places[count : 2 * count]
        axis %= xs[0].ndim
        found = _prepare(operation, axis, axes, in_place, xs, outs, a, b)
        if found is None:
            return None
        if len(_launches) >= _MAX_LAUNCHES:
            _launches.clear()
        _launches[axis, key] = _launches[axis - xs[0].ndim, key] = found
    found(xs, outs, a, b, start)
    return outs


def _places(tensors: Sequence[torch.Tensor]) -> tuple[Any, ...]:
    """For each tensor, the first one in the same storage, and the distance from it."""
    storages = [t.untyped_storage().data_ptr() for t in tensors]
    firsts = zip(tensors, map(storages.index, storages), strict=True)
    return tuple([(i, t.data_ptr() - tensors[i].data_ptr()) for t, i in firsts])


def _prepare(
    operation: int, axis: int, axes: int, in_place: bool, xs: Any, outs: Any, a: Any, b: Any
) -> Launch | None:
    shape, itemsize = xs[0].shape, xs[0].itemsize
    words = 0 if b.is_floating_point() else b.shape[1]
    if not words and a.stride() != b.stride():
        return None
    sizes, steps = ([1], [0]) if a is None else (list(a.shape), list(a.stride()))
    if words and not axes:
        sizes, steps = [*sizes, 1], [*steps, 0]
    batched = len(sizes) == 3 and sizes[0] > 1
    strides = [steps[0] if batched else 0, 0, steps[-2] if sizes[-2] > 1 else 0, steps[-1]]

    # Where a batch has no heads and shares its positions, its rows serve as the heads.
    others = [i for i in range(len(shape) - 1) if i != axis]
    batch = [others.pop(0)] if batched or len(others) > 1 else []
    batches, heads = set(), [0, 0]
    for i, (x, out) in enumerate(zip(xs, outs, strict=True)):
        batches.add(math.prod(x.shape[j] for j in batch))
        heads[i] = math.prod(x.shape[j] for j in others)
        strides += [_stride(t, part) for t in (x, out) for part in (batch, others, [axis], [-1])]
    tokens = max(batches) * shape[axis]
    if None in strides or len(batches) > 1:
        return None

    is_sum = operation in (ADD, FILL)
    slots = words if is_sum else words // 2 or sizes[-1]
    block = min(_power_of_two(slots), _MAX_BLOCK)
    align = math.gcd(_VECTOR // itemsize, *strides[4::4], *strides[5::4], *strides[6::4])
    # Values that cannot move together each need an address, so a thread has room for fewer.
    is_aligned = not any(t.data_ptr() % _VECTOR or t.stride(-1) != 1 for t in (*xs, *outs))
    vector = math.gcd(align, slots) if is_aligned else 1
    form = Form(
        operation=operation,
        slots=slots,
        copies=0 if is_sum or in_place else shape[-1] - 2 * slots,
        words=words,
        axes=axes,
        align=align,
        tokens=_THREADS * min(max(vector, 2), block) // block,
        heads=min(_power_of_two(max(heads)), _HEADS),
        block=block,
    )
    groups = sum(-(-count // form.heads) for count in heads)
    programs = -(-tokens // form.tokens) * groups * -(-slots // block)
    if max(programs, tokens + form.tokens, max(heads) + _HEADS) >= 2**31:
        return None
    return Launch(programs, tuple(strides), tokens, shape[axis], *heads, form)


def _stride(x: torch.Tensor, axes: Sequence[int]) -> int | None:
    """The stride of `axes` taken as one axis; None if they are not evenly spaced."""
    long = [i for i in axes if x.shape[i] > 1]
    if any(x.stride(i) != x.stride(j) * x.shape[j] for i, j in itertools.pairwise(long)):
        return None
    return x.stride(long[-1]) if long else 0


def _warp_size(like: torch.Tensor) -> int:
    return torch.cuda.get_device_properties(like.device).warp_size if like.is_cuda else 32


def _power_of_two(count: int) -> int:
    return 1 << (count - 1).bit_length()
