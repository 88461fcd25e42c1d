"""Calls into the Triton kernel, for tensors on a GPU.

Each returns None for all that the kernel does not take. Neither torch nor Triton is imported
unless the kernel has been chosen.
"""

import sys
from typing import Any

from posenc._arrays import Array
from posenc._kernels.array import Table
from posenc._kernels.gpu.settings import is_interpreted, kernel_name
from posenc._plan import Description

__all__ = ["is_interpreted", "kernel_name"]


def rows(
    description: Description,
    positions: Array,
    start: int,
    shape: tuple[int, ...],
    dtype: str,
    like: Array,
    out: Array,
) -> Array:
    """The row of each position, in `out` or else in a new tensor. The arguments are checked."""
    if not _is_chosen(like):
        return None
    from posenc._kernels.gpu import tensors

    return tensors.rows(description, positions, start, shape, dtype, like, out)


def apply(
    operation: int,
    dim: int,
    axis: Any,
    table: Table,
    x: Any,
    out: Any = None,
    checked: bool = False,
) -> Any:
    """Add rows to x, or rotate it. x is a tensor or a tuple, and so is `out`.

    Unless they are `checked`, the arguments are taken only if others just like them have been.
    """
    xs, outs = (x, out) if type(x) is tuple else ((x,), out if out is None else (out,))
    if not xs or not _is_chosen(xs[0]):
        return None
    import posenc._kernels.gpu.tensors as tensors

    results = tensors.apply(operation, dim, axis, table, xs, outs, checked)
    return results and (tuple(results) if xs is x else results[0])


def _is_chosen(like: Any) -> bool:
    torch = sys.modules.get("torch")
    if torch is None or not isinstance(like, torch.Tensor):
        return False
    return kernel_name() == "triton" if like.is_cuda else like.is_cpu and is_interpreted()
