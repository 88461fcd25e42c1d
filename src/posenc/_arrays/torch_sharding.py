"""DTensors. Each function runs once one has appeared, so its imports cost nothing."""

from collections.abc import Sequence
from typing import Any

import torch

from posenc._arrays.numpy import Array


def replicate(tensor: Array, like: Array) -> Array:
    """A plain tensor, which every rank holds whole, as a DTensor on the mesh of `like`."""
    from torch.distributed.tensor import DTensor

    if isinstance(tensor, DTensor):
        return tensor
    return DTensor.from_local(tensor, like.device_mesh, _following(like, ()), run_check=False)


def shard_like(tensor: Array, like: Array, axes: Sequence[int | None]) -> Array:
    """Going from whole to divided is a local slice, with no communication."""
    return replicate(tensor, like).redistribute(placements=_following(like, axes))


def arange(start: int, length: int, like: Array, axis: int | None) -> Array:
    """Consecutive integers, of which each rank builds only those of its own part of `axis`."""
    mesh, placements = like.device_mesh, _following(like, [axis])
    count = length
    for mesh_axis, placement in enumerate(placements):
        if placement.is_shard():
            # DTensor cuts as `torch.chunk` does: the last ranks get less, or nothing.
            chunk = (count + mesh.size(mesh_axis) - 1) // mesh.size(mesh_axis)
            before = min(mesh.get_coordinate()[mesh_axis] * chunk, count)
            start, count = start + before, min(chunk, count - before)
    local = torch.arange(start, start + count, dtype=torch.int64, device=like.device)
    return _from_local(local, mesh, placements, (length,))


def assemble(local: Array, positions: Array) -> Array:
    """The rows that each rank made for its own positions, as one DTensor."""
    shape = (*positions.shape[: local.ndim - 1], local.shape[-1])
    return _from_local(local, positions.device_mesh, positions.placements, shape)


def _from_local(local: Array, mesh: Any, placements: Any, shape: tuple[int, ...]) -> Array:
    from torch.distributed.tensor import DTensor

    strides = [1]
    for size in shape[:0:-1]:
        strides.insert(0, strides[0] * size)
    return DTensor.from_local(
        local, mesh, placements, run_check=False, shape=torch.Size(shape), stride=tuple(strides)
    )


def _following(like: Array, axes: Sequence[int | None]) -> list[Any]:
    from torch.distributed.tensor import Replicate, Shard

    axes = list(axes)
    return [
        Shard(axes.index(placement.dim))
        if type(placement) is Shard and placement.dim in axes
        else Replicate()
        for placement in like.placements
    ]
