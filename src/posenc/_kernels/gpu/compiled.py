"""The GPU kernel as an operator, for `torch.compile`. Importing this loads Dynamo.

The operator writes nothing in place. The plan's words are one of its inputs, because a tensor that
it made and kept would belong to the memory of a CUDA graph.
"""

from collections.abc import Sequence
from typing import Any

import torch

from posenc._arrays import torch_tracing
from posenc._arrays.torch import TORCH
from posenc._kernels import array
from posenc._kernels.gpu import devices, plan
from posenc._plan import Description
from posenc._plan.columns import Columns

# An operator takes no Python object, so it is told a place in this list. It looks there only if
# the kernel declines or fails while a graph runs.
_descriptions: list[Description] = []


def apply(
    operation: int, axis: int, xs: Any, a: Any, b: Any, start: int, description: Description | None
) -> Any:
    # An exported program must run where posenc is absent.
    if torch_tracing.is_exporting() or not _works_on(xs[0].device):
        return None
    axes, place = 0, -1
    if description is not None:
        axes, place = description.columns.coordinates, _place(torch_tracing.plain(description))
        (b,) = TORCH.constants(plan.constants, (description,), xs[0])
    return _operator(list(xs), a, b, start, operation, axis, axes, place)


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _works_on(device: torch.device) -> bool:
    return devices.works_on(device)


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _place(fields: tuple[Any, ...]) -> int:
    description = Description(Columns(*fields[0]), *fields[1:])
    if description not in _descriptions:
        _descriptions.append(description)
    return _descriptions.index(description)


@torch.library.custom_op("posenc::apply", mutates_args=())
def _operator(
    xs: Sequence[torch.Tensor],
    a: torch.Tensor | None,
    b: torch.Tensor,
    start: int,
    operation: int,
    axis: int,
    axes: int,
    place: int,
) -> list[torch.Tensor]:
    outs, x = _allocate(xs), xs[0]
    if devices.works_on(x.device) and devices.try_launch(
        operation, axis, xs, outs, a, b, start, axes
    ):
        return outs
    if operation == plan.FILL:
        operation, xs = array.ADD, [torch.zeros_like(x)]
    table = (b.shape[-1], a, b) if place < 0 else (_descriptions[place], a, start)
    return list(map(TORCH.assign, outs, array.apply(operation, axis, table, xs)))


def _allocate(xs: Sequence[torch.Tensor], *others: Any) -> list[torch.Tensor]:
    return [torch.empty_like(x) for x in xs]


def _keep(ctx: Any, inputs: tuple[Any, ...], output: list[torch.Tensor]) -> None:
    xs, a, b, ctx.start, ctx.operation, *ctx.others = inputs
    ctx.save_for_backward(a, b)
    ctx.mark_non_differentiable(
        *(y for x, y in zip(xs, output, strict=True) if not x.requires_grad)
    )


def _backward(ctx: Any, ys: list[torch.Tensor]) -> tuple[Any, ...]:
    if ctx.operation != array.ADD:
        back = ctx.operation ^ array.INVERSE
        ys = _operator(ys, *ctx.saved_tensors, ctx.start, back, *ctx.others)
    return ys, *[None] * 7


_operator.register_fake(_allocate)
_operator.register_autograd(_backward, setup_context=_keep)
