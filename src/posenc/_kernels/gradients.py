"""The backward passes of the native kernel's sums, rotations and biases.

`torch.library.custom_op` is not used, because it gives silent zeros in forward mode.
"""

from typing import Any

import torch

from posenc._arrays.torch import TORCH
from posenc._kernels import combine, shortcut
from posenc._kernels.hosts import host_of


class Shift(torch.autograd.Function):
    """Ties x plus a constant, already computed, to x."""

    @staticmethod
    def forward(ctx: Any, x: torch.Tensor, total: list[torch.Tensor]) -> torch.Tensor:
        # The list hides the sum from autograd, which would treat a returned input as a view.
        return total.pop()

    @staticmethod
    def backward(ctx: Any, gradient: torch.Tensor) -> tuple[torch.Tensor, None]:
        return gradient, None


class Windows(torch.autograd.Function):
    """Ties windows on a line, already computed as in `Shift`, to the line."""

    @staticmethod
    def forward(ctx: Any, line: torch.Tensor, windows: list[torch.Tensor]) -> torch.Tensor:
        ctx.shape = line.shape
        return windows.pop()

    @staticmethod
    def backward(ctx: Any, gradient: torch.Tensor) -> tuple[torch.Tensor, None]:
        columns = gradient.shape[-1]
        return torch.ops.aten.unfold_backward(gradient.flip(1), ctx.shape, 1, columns, 1), None


class Rotation(torch.autograd.Function):
    """The transpose of a rotation is the rotation back, so every derivative is this again."""

    @staticmethod
    def forward(
        ctx: Any, interleaved: bool, axis: int, cos: Any, sin: Any, *xs: torch.Tensor
    ) -> tuple[torch.Tensor, ...]:
        ctx.settings = interleaved, axis
        ctx.save_for_backward(cos, sin)
        ctx.set_materialize_grads(False)
        results = _rotate(interleaved, axis, cos, sin, xs)
        constant = [y for x, y in zip(xs, results, strict=True) if not x.requires_grad]
        ctx.mark_non_differentiable(*constant)
        return results

    @staticmethod
    def backward(ctx: Any, *gradients: Any) -> tuple[Any, ...]:
        interleaved, axis = ctx.settings
        cos, sin = ctx.saved_tensors
        given = tuple(gradient for gradient in gradients if gradient is not None)
        if torch.is_grad_enabled() and all(map(host_of, given)):
            turned = iter(Rotation.apply(interleaved, axis, cos, -sin, *given))
        else:
            turned = iter(_rotate(interleaved, axis, cos, -sin, given))
        return (None,) * 4 + tuple(None if g is None else next(turned) for g in gradients)


def _rotate(
    interleaved: bool, axis: int, cos: Any, sin: Any, xs: tuple[torch.Tensor, ...]
) -> tuple[torch.Tensor, ...]:
    if not xs:
        return ()
    # The gradient of a sum is one number, expanded.
    xs = tuple(x.contiguous() if host_of(x) and x.stride(-1) != 1 else x for x in xs)
    done = shortcut.rotate_by(cos.shape[-1], xs[0].shape[-1], interleaved, xs, cos, sin, axis)
    return done or tuple(combine.rotate(TORCH, interleaved, xs, cos, sin, axis))
