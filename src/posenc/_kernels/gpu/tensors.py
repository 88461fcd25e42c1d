"""Which tensors the GPU kernel takes, and the way to it in eager and in compiled code."""

from collections.abc import Sequence
from typing import Any

import torch

from posenc._arrays.arguments import check_range
from posenc._arrays.torch import TORCH
from posenc._kernels import autograd
from posenc._kernels.array import Table
from posenc._kernels.gpu import devices, plan
from posenc._plan import Description

_FLOATS = (torch.float32, torch.float16, torch.bfloat16)


def rows(
    description: Description,
    positions: Any,
    start: int,
    shape: tuple[int, ...],
    dtype: str,
    like: torch.Tensor,
    out: Any,
) -> Any:
    if not TORCH.is_unwatched(like) or not (positions is None or _are_integers(positions)):
        return None
    direct = out is not None and not TORCH.is_tracing() and not TORCH.needs_gradient(out)
    if not direct or not out.is_contiguous():
        out = torch.empty(shape, dtype=TORCH.dtype(dtype), device=like.device)
    if not out.numel():
        return None
    flat = out.view(-1, shape[-1])
    if positions is not None:
        positions = positions.reshape(len(flat), *positions.shape[len(shape) - 1 :])
    done = apply(plan.FILL, 0, (description, positions, start), [flat], [flat])
    return done and (out if done[0] is flat else done[0].view(shape))


def apply(operation: int, axis: int, table: Table, xs: Any, outs: Any = None) -> Any:
    source, a, b = table
    if len(xs) > 2 or not all([_are_floats(x) for x in (*xs, *(outs or ()))]):
        return None
    if type(source) is int:
        if not (_are_floats(a) and _are_floats(b)) or a.ndim > 3 or TORCH.needs_gradient(a, b):
            return None
        description, start = None, 0
    elif (a is None or _are_integers(a)) and 2.0**-100 <= abs(source.gain) <= 2.0**100:
        if a is not None and not a.is_cuda:
            check_range(a)
        description, start = source, b
    else:
        return None

    if torch.compiler.is_dynamo_compiling():
        from posenc._kernels.gpu import compiled

        return compiled.apply(operation, axis, xs, a, b, start, description)
    if not devices.works_on(xs[0].device):
        return None
    if description is not None:
        (b,) = TORCH.constants(plan.constants, (description,), xs[0])
    tracked = TORCH.needs_gradient(*xs)
    fresh = outs is None or tracked or TORCH.needs_gradient(*outs)
    results = [torch.empty_like(x) for x in xs] if fresh else outs
    axes = description.columns.coordinates if description else 0
    if not devices.try_launch(operation, axis, xs, results, a, b, start, axes):
        return None
    if not fresh:
        TORCH.mark_written(results)
    return autograd.attach_apply(_back, operation, axis, table, xs, results) if tracked else results


def _back(operation: int, dim: int, axis: int, table: Table, ys: Sequence[torch.Tensor]) -> Any:
    return apply(operation, axis, table, ys)


def _are_floats(x: Any) -> bool:
    return TORCH.is_unwatched(x) and x.dtype in _FLOATS and x.numel() > 0


def _are_integers(positions: Any) -> bool:
    return TORCH.is_unwatched(positions) and not positions.is_floating_point()
