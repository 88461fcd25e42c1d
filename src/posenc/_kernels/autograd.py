"""Gradients for results that the C kernel has computed.

`torch.library.custom_op` is not used, because it gives silent zeros in forward mode.
"""

from typing import Any

import torch


class _Linear(torch.autograd.Function):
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


def attach(xs: Any, results: Any, transpose: Any, saved: Any = ()) -> Any:
    """Tie each result to its x. `transpose(*saved, gradients)` gives the gradients of the xs."""
    return _Linear.apply([results, transpose, saved], *xs)
