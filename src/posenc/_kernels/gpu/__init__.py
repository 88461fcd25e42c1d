"""Calls into the Triton kernel, for tensors on a GPU.

These functions take checked arguments, and return None for all that the kernel does not take.
Neither torch nor Triton is imported unless the kernel has been chosen.
"""

from collections.abc import Sequence
from typing import Any

from posenc._arrays import Array, adapter_of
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
    """The row of each position, in `out` or else in a new tensor."""
    if not _is_chosen(like):
        return None
    from posenc._kernels.gpu import tensors

    return tensors.rows(description, positions, start, shape, dtype, like, out)


def apply(operation: int, axis: int, table: Table, xs: Any, outs: Any) -> Sequence[Array] | None:
    """The sums or rotations, in `outs` or else in new tensors."""
    if not _is_chosen(xs[0]):
        return None
    from posenc._kernels.gpu import tensors

    return tensors.apply(operation, axis, table, xs, outs)


def _is_chosen(like: Array) -> bool:
    if adapter_of(like).name != "torch":
        return False
    return kernel_name() == "triton" if like.is_cuda else like.is_cpu and is_interpreted()
