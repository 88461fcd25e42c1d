"""`PositionalEncoding` in the subset of Python that `torch.jit.script` compiles."""

import math
from typing import Any

import torch
from torch import Tensor


def _start(start: Any) -> Tensor:
    if isinstance(start, int):
        return torch.tensor(start)
    if isinstance(start, Tensor):
        return start
    raise TypeError("start must be an integer or a tensor")


def positions_in_script(
    x: Tensor, positions: Any, start: Any, batch_first: bool, coordinates: int
) -> Tensor:
    """Float64 positions of shape (length, coordinates or 1), or with a batch axis before that."""
    length = x.shape[-2 if batch_first else 0]
    first = _start(start).to(x.device, torch.float64)
    if isinstance(positions, Tensor):
        if bool(first.any()):
            raise ValueError("both positions and start were given; pass only one")
        at = positions.to(x.device, torch.float64)
        at = at if coordinates > 0 else at[..., None]
    elif coordinates == 0 and torch.jit.isinstance(positions, Tensor | None):  # type: ignore
        at = (first[..., None] + torch.arange(length, device=x.device))[..., None]
    else:
        raise TypeError("a scripted PositionalEncoding needs these positions as a tensor")
    shape = list(at.shape)
    if len(shape) > min(x.dim(), 3) or shape[-2:] != [length, max(coordinates, 1)]:
        raise ValueError(f"the positions do not fit x of shape {x.shape}; give one for each token")
    return at


def add_in_script(
    x: Tensor, at: Tensor, batch_first: bool, max_len: int | None, constants: list[Tensor]
) -> Tensor:
    """x plus the rows at the positions `at`, by the method of `_kernels/phases.py`."""
    if max_len is not None and bool((at >= max_len).any()):
        raise ValueError(f"position {at.max().item()} is past max_len={max_len}")
    scales, matrix, origin, _, _, minus_unit, minus_radix = [c.to(x.device) for c in constants[:7]]
    above = (at[..., None] * scales).round()
    remainder = at[..., None] + above[..., :1] * minus_unit
    digits = torch.cat([above[..., :-1] + above[..., 1:] * minus_radix, remainder], -1)
    head, tail = (digits.flatten(-2) @ matrix + origin).chunk(2, -1)
    rows = ((head - head.round()) * math.tau + tail).sin()
    if len(constants) > 7:
        rows = rows * constants[7].to(x.device)
    if rows.shape[-1] != x.shape[-1] or not x.is_floating_point():
        raise ValueError(f"x of shape {x.shape} must hold embeddings of width {rows.shape[-1]}")
    if rows.dim() == 3 and not batch_first:
        rows = rows.transpose(0, 1)
    while rows.dim() < x.dim():
        rows = rows.unsqueeze(-3 if batch_first else -2)
    return (x + rows.to(torch.float64 if x.dtype == torch.float64 else torch.float32)).to(x.dtype)
