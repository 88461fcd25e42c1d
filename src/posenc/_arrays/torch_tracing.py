"""What only torch's compilers need. Importing this loads Dynamo, which takes seconds."""

from collections.abc import Callable
from typing import Any

import torch
from torch.fx.experimental.symbolic_shapes import (
    guard_scalar,
    has_static_value,
    statically_known_true,
)

from posenc._arrays.base import Array
from posenc._arrays.numpy import host_constants


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _literals(make: Callable[..., tuple[Array, ...]], *arguments: Any) -> tuple[Any, ...]:
    # Plain numbers, so that the trace captures no tensor of ours.
    return tuple(
        (tuple(array.ravel().tolist()), array.shape, array.dtype.name)
        for array in host_constants(make, arguments)
    )


def traced_constants(
    make: Callable[..., tuple[Array, ...]], arguments: tuple[Any, ...], device: torch.device
) -> tuple[torch.Tensor, ...]:
    # Dynamo turns a scheme's number into a symbol once it has seen two values of it.
    fixed = [guard_scalar(a) if isinstance(a, (int, float)) else a for a in arguments]
    return tuple(
        torch.tensor(values, dtype=getattr(torch, dtype), device=device).reshape(shape)
        for values, shape, dtype in _literals(make, *fixed)
    )


def pin(regime: Callable[[int], int], length: int) -> int | None:
    if has_static_value(length):
        return int(guard_scalar(regime(length)))
    # A compiled function is guarded and can be compiled again. An exported one cannot.
    if torch.compiler.is_exporting():
        return None
    value = regime(length)
    return None if statically_known_true(value == length) else int(guard_scalar(value))


def settle(tensor: torch.Tensor) -> torch.Tensor:
    # Inductor has to store a tensor before it can view it by strides. ONNX has no such view.
    if torch.compiler.is_exporting():
        return tensor
    return tensor.as_strided(tensor.shape, tensor.stride())


def as_tensor(size: int) -> torch.Tensor | None:
    return None if has_static_value(size) else settle(torch.arange(size, size + 1, device="cpu"))
