"""What only torch's compilers need. Importing this loads Dynamo, which takes seconds."""

from collections.abc import Callable
from typing import Any

import torch
from torch.fx.experimental.symbolic_shapes import (
    guard_scalar,
    has_static_value,
    statically_known_true,
)

from posenc._arrays.numpy import Array, MakeConstants, host_constants


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _literals(make: MakeConstants, *arguments: Any) -> tuple[Any, ...]:
    # Plain numbers, so that the trace captures no tensor of ours.
    return tuple(
        (tuple(array.ravel().tolist()), array.shape, array.dtype.name)
        for array in host_constants(make, arguments)
    )


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def is_exporting() -> bool:
    # Where Dynamo traces this call itself, torch 2.8 to 2.10 answer True under torch.compile too.
    return torch.compiler.is_exporting()


def plain(value: Any) -> Any:
    """Dynamo turns a scheme's number into a symbol once it has seen two values of it.

    Named tuples become plain ones, as it cannot pass those as constants.
    """
    if isinstance(value, tuple):
        return tuple([plain(item) for item in value])
    return guard_scalar(value) if isinstance(value, (int, float)) else value


def traced_constants(make: MakeConstants, arguments: Any, device: Any) -> tuple[Array, ...]:
    return tuple(
        torch.tensor(values, dtype=getattr(torch, dtype), device=device).reshape(shape)
        for values, shape, dtype in _literals(make, *plain(arguments))
    )


def specialize(canonical: Callable[[int], int], length: int) -> int | None:
    if has_static_value(length):
        return int(guard_scalar(canonical(length)))
    # A compiled function is guarded and can be compiled again. An exported one cannot.
    if is_exporting():
        return None
    value = canonical(length)
    return None if statically_known_true(value == length) else int(guard_scalar(value))


def materialize(tensor: torch.Tensor) -> torch.Tensor:
    # Inductor has to store a tensor before it can view it by strides. ONNX has no such view.
    if is_exporting():
        return tensor
    return tensor.as_strided(tensor.shape, tensor.stride())


def as_tensor(size: int) -> torch.Tensor | None:
    return (
        None if has_static_value(size) else materialize(torch.arange(size, size + 1, device="cpu"))
    )
