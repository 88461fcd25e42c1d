"""The GPU kernel as an operator, for `torch.compile`. Importing this loads Dynamo."""

import hashlib
from collections.abc import Sequence
from typing import Any

import torch

from posenc._arrays import torch_tracing
from posenc._arrays.torch import TORCH
from posenc._kernels import array
from posenc._kernels.array import Table
from posenc._kernels.gpu import devices, plan
from posenc._plan import Description

# A graph names its plan by a digest. The words are put on the device while the graph is traced: as
# a constant of the graph, Inductor would copy them in each call, and if the operator made them,
# they would lie in the memory of a CUDA graph.
_plans: dict[tuple[str, torch.device], tuple[Description, torch.Tensor]] = {}


def apply(operation: int, axis: int, table: Table, xs: Any) -> Any:
    """The results, in new tensors."""
    # An exported program must run where posenc is absent.
    if torch_tracing.is_exporting() or not _works_on(xs[0].device):
        return None
    source, a, b = table
    if type(source) is int:
        settings = operation, axis, "", 0
    else:
        settings, b = (operation, axis, _name(torch_tracing.plain(source), xs[0].device), b), None
    if not TORCH.needs_gradient(*xs):
        return torch.ops.posenc.apply(list(xs), a, b, *settings)
    # Dynamo refuses a function that is given one tensor twice.
    b = None if b is None else b.view_as(b)
    results = _Differentiable.apply(a, b, settings, *[x.view_as(x) for x in xs])
    return [y if x.requires_grad else y.detach() for x, y in zip(xs, results, strict=True)]


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _works_on(device: torch.device) -> bool:
    return devices.works_on(device)


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _name(fields: tuple[Any, ...], device: torch.device) -> str:
    description, (words,) = Description.from_fields(fields), plan.constants(fields)
    name = hashlib.sha256(repr(fields[0]).encode() + words.tobytes()).hexdigest()
    _plans.setdefault((name, device), (description, torch.tensor(words, device=device)))
    return name


class _Differentiable(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, a: Any, b: Any, settings: Any, *xs: Any) -> tuple[torch.Tensor, ...]:
        ctx.save_for_backward(a, b)
        ctx.settings = settings
        return tuple(torch.ops.posenc.apply(list(xs), a, b, *settings))

    @staticmethod
    def backward(ctx: Any, *ys: Any) -> tuple[Any, ...]:
        operation, *others = ctx.settings
        if operation != array.ADD:
            back = operation ^ array.INVERSE
            ys = torch.ops.posenc.apply(list(ys), *ctx.saved_tensors, back, *others)
        return None, None, None, *ys


def _run(xs: Any, a: Any, b: Any, operation: int, axis: int, name: str, start: int) -> Any:
    x = xs[0]
    if name:
        description, b = _plans[name, x.device]
        table, axes = (description, a, start), description.columns.coordinates
    else:
        table, axes = (b.shape[-1], a, b), 0
    arguments = operation, x.shape[-1], axis, axes, xs, None, a, b, start, True
    if devices.works_on(x.device) and (results := devices.try_launch(*arguments)):
        return results
    outs = _allocate(xs)
    if operation == plan.FILL:
        operation, xs = array.ADD, [torch.zeros_like(x)]
    return list(map(TORCH.assign, outs, array.apply(operation, axis, table, xs)))


def _allocate(xs: Sequence[torch.Tensor], *others: Any) -> list[torch.Tensor]:
    return [torch.empty_like(x) for x in xs]


# The wrappers of `torch.library.custom_op` would cost twice as much as the launch, in every call.
torch.library.define(
    "posenc::apply",
    "(Tensor[] xs, Tensor? a, Tensor? b, int operation, int axis, str plan, SymInt start) "
    "-> Tensor[]",
    tags=(torch.Tag.needs_exact_strides, torch.Tag.pt2_compliant_tag),
)
torch.library.impl("posenc::apply", "default", _run)
torch.library.register_fake("posenc::apply", _allocate)
