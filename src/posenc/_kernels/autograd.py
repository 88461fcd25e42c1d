"""Gradients for results that the C kernel has computed.

`torch.library.custom_op` is not used, because it gives silent zeros in forward mode.
"""

import functools
from typing import Any

import torch

from posenc._arrays.arguments import token_positions
from posenc._arrays.torch import TORCH
from posenc._kernels import array

_CHUNK = 2**19


class _Linear(torch.autograd.Function):
    """Ties each result to its x. `transpose(*saved, gradients)` gives the gradients of the xs."""

    @staticmethod
    def forward(ctx: Any, known: list[Any], *xs: torch.Tensor) -> tuple[torch.Tensor, ...]:
        # The list hides the results from autograd, which would treat a returned input as a view.
        results, ctx.transpose, saved = known
        ctx.save_for_backward(*saved)
        ctx.set_materialize_grads(False)
        if False in ctx.needs_input_grad[1:]:
            pairs = zip(xs, results, strict=True)
            ctx.mark_non_differentiable(*(y for x, y in pairs if not x.requires_grad))
        return tuple(results)

    @staticmethod
    def backward(ctx: Any, *gradients: Any) -> tuple[Any, ...]:
        given = tuple(gradient for gradient in gradients if gradient is not None)
        results = iter(ctx.transpose(*ctx.saved_tensors, given) if given else ())
        return None, *(None if gradient is None else next(results) for gradient in gradients)


def attach_apply(run: Any, operation: int, axis: int, table: Any, xs: Any, results: Any) -> Any:
    """The transpose of a rotation is the rotation back, so the kernel `run`s every derivative."""
    source, a, b = table
    if operation == array.ADD:
        return _Linear.apply([results, tuple, ()], *xs)
    back = functools.partial(_rotate, run, operation ^ array.INVERSE, axis % xs[0].ndim, source)
    if type(source) is int:
        are_tensors = torch.is_tensor(a) and torch.is_tensor(b)
        return _Linear.apply([results, back, (a, b)], *xs) if are_tensors else None
    # These are copies, because the caller may change its own before the backward pass.
    back = functools.partial(back, None if a is None else a + 0, b + 0)
    return _Linear.apply([results, back, ()], *xs)


def _rotate(run: Any, operation: int, axis: int, source: Any, a: Any, b: Any, ys: Any) -> Any:
    # The gradient of a sum is one number, expanded, and the kernel needs whole rows.
    ys = tuple(y.contiguous() if TORCH.is_plain(y) and y.stride(-1) != 1 else y for y in ys)
    if done := run(operation, ys[0].shape[-1], axis, (source, a, b), ys):
        return done
    if type(source) is not int:  # The kernel declines under vmap, for one.
        a, b = token_positions(ys[0], axis, a, b, source.columns.coordinates)
    return array.apply(operation, axis, (source, a, b), ys)


def attach_gather(lines: torch.Tensor, origins: Any, keys: Any, result: torch.Tensor) -> Any:
    """The gradient of `lines` is summed in float64, a few queries at a time."""
    length, (batch, heads, queries, columns) = lines.shape[1], result.shape
    step = max(_CHUNK // (batch * heads * columns), length // columns, 1)

    def scatter(gradients: Any) -> list[torch.Tensor]:
        total = gradients[0].new_zeros((batch, heads, length), dtype=torch.float64)
        for row, part in zip(range(0, queries, step), gradients[0].split(step, 2), strict=True):
            index = (keys[:, None, :] - origins[:, row : row + step, None]).clip(0, length - 1)
            index = torch.from_numpy(index).reshape(len(index), 1, -1).expand(batch, heads, -1)
            total = total.scatter_add(-1, index, part.double().reshape(batch, heads, -1))
        return [total.sum(0)]

    return _Linear.apply([[result], scatter, ()], lines)[0]
