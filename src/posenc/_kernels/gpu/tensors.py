"""Which tensors the GPU kernel takes, and the way to it in eager and in compiled code."""

from typing import Any

import torch

from posenc._arrays.arguments import check_range
from posenc._arrays.torch import TORCH
from posenc._checks import MAX_POSITION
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
    if not TORCH.are_unwatched([each for each in (like, positions, out) if each is not None]):
        return None
    if out is None or TORCH.is_tracing() or TORCH.needs_gradient(out) or not out.is_contiguous():
        out = torch.empty(shape, dtype=TORCH.dtype(dtype), device=like.device)
    if not out.numel():
        return None
    flat = out.view(-1, shape[-1])
    if positions is not None:
        positions = positions.reshape(flat.shape[0], *positions.shape[len(shape) - 1 :])
    done = apply(plan.FILL, shape[-1], 0, (description, positions, start), (flat,), (flat,), True)
    return done and (out if done[0] is flat else done[0].view(shape))


def apply(
    operation: int, dim: int, axis: Any, table: Table, xs: Any, outs: Any, checked: bool
) -> Any:
    """The results, which are `outs` if those could be written directly."""
    is_compiling = torch.compiler.is_dynamo_compiling()
    if not checked and (is_compiling or not _is_well_formed(axis, table, xs, outs)):
        return None
    source, a, b = table
    description, start = (None, 0) if type(source) is int else (source, b)
    angles = (a, b) if description is None else () if a is None else (a,)
    if len(xs) > 2 or not TORCH.are_unwatched((*xs, *angles, *(outs or ()))):
        return None
    if outs and not checked and _is_any_frozen(outs):
        return None
    if description is None:
        if a.ndim not in (2, 3) or a.shape[-1] != source or TORCH.needs_gradient(a, b):
            return None
    elif not 2.0**-100 <= abs(description.gain) <= 2.0**100 or (angles and a.is_floating_point()):
        return None
    for x in xs if description else (*xs, a, b):
        if x.dtype not in _FLOATS or x.numel() == 0:
            return None

    if is_compiling:
        from posenc._kernels.gpu import compiled

        return compiled.apply(operation, axis, table, xs)
    if not devices.works_on(xs[0].device):
        return None
    if description is not None:
        (b,) = TORCH.constants(plan.constants, (description,), xs[0])
        if angles and b.is_cpu:
            check_range(a)
    tracked = TORCH.needs_gradient(*xs)
    if outs is not None and (tracked or TORCH.needs_gradient(*outs)):
        if not checked:
            return None
        outs = None
    axes = description.columns.coordinates if description else 0
    results = devices.try_launch(operation, dim, axis, axes, xs, outs, a, b, start, checked)
    if results and outs is not None:
        TORCH.mark_written(outs)
    elif results and tracked:
        return autograd.attach_apply(_backward, operation, axis, table, xs, results)
    return results


def _backward(operation: int, dim: int, axis: int, table: Table, ys: Any) -> Any:
    return apply(operation, dim, axis, table, ys, None, True)


def _is_any_frozen(outs: Any) -> bool:
    """A tensor that was made in inference mode cannot be written outside it."""
    return not torch.is_inference_mode_enabled() and any(out.is_inference() for out in outs)


def _is_well_formed(axis: Any, table: Table, xs: Any, outs: Any) -> bool:
    """The checks of Python values, which do not follow from the tensors' shapes and strides."""
    source, positions, start = table
    if type(axis) is not int:
        return False
    if outs is not None and (type(outs) is not tuple or len(outs) != len(xs)):
        return False
    if type(source) is int:
        return True
    # The kernel takes fewer than 2^31 tokens.
    limit = MAX_POSITION - 2**31 if positions is None else 0
    return type(start) is int and abs(start) <= limit
