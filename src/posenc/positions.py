"""Positions as data: for padded batches, packed sequences and grids."""

from collections.abc import Sequence

import numpy as np

from posenc import _checks
from posenc._arrays import Array, adapter_of
from posenc._arrays.arguments import as_array, beside, target
from posenc._checks import check_fits
from posenc._errors import InvalidTypeError, InvalidValueError

__all__ = ["grid_positions", "positions_from_lengths", "positions_from_mask"]


def positions_from_mask(mask: Array, *, start: int = 0) -> Array:
    """Count the real tokens along the last axis, from `start`. Padding gets `start` too.

    >>> positions_from_mask([0, 0, 1, 1, 1]).tolist()
    [0, 0, 0, 1, 2]
    """
    mask = as_array("mask", mask)
    adapter = adapter_of(mask)
    if mask.ndim == 0:
        raise InvalidValueError("mask is a scalar; it must have shape (length,) or (batch, length)")
    if adapter.is_on_cpu(mask) and adapter.dtype_name(mask) != "bool":
        stray = mask[(mask != 0) & (mask != 1)]
        if len(stray):
            raise InvalidValueError(
                f"mask must hold 1 for tokens and 0 for padding, got {stray[0].item()}; for token "
                "ids pass `ids != pad_id`, and for an additive mask pass `mask == 0`"
            )
    real = adapter.cast_index(mask != 0)
    return (adapter.xp.cumsum(real, -1) - 1) * real + _start(start)


def positions_from_lengths(lengths: Array, *, start: int = 0) -> Array:
    """Positions for sequences packed end to end, each counted from `start`.

    The result's size depends on the values of `lengths`, so call this outside compiled code.

    >>> positions_from_lengths([3, 2], start=2).tolist()
    [2, 3, 4, 2, 3]
    """
    lengths = as_array("lengths", lengths)
    adapter = adapter_of(lengths)
    if not adapter.is_concrete(lengths):
        raise InvalidTypeError(
            "lengths is traced, and the result's size depends on its values; call "
            "positions_from_lengths outside the compiled function and pass its result in"
        )
    sizes = adapter.to_numpy(lengths)
    if sizes.ndim != 1:
        raise InvalidValueError(f"lengths must have one axis, got shape {sizes.shape}")
    if sizes.size and sizes.dtype.kind not in "iu":
        raise InvalidTypeError(f"lengths must be integers, got dtype {sizes.dtype}")
    if sizes.size and sizes.min() < 0:
        raise InvalidValueError(f"lengths must not be negative, got {sizes.min()}")
    total = int(sum(sizes.tolist()))
    check_fits((total,), 8)
    sizes = sizes.astype(np.int64)
    firsts = np.repeat(np.cumsum(sizes) - sizes, sizes)
    return beside(adapter, np.arange(total) - firsts + _start(start), lengths)


def grid_positions(shape: Sequence[int], *, like: Array = None) -> Array:
    """The coordinates of each cell of a grid, in row-major order: shape (cells, len(shape)).

    >>> grid_positions((2, 3)).tolist()
    [[0, 0], [0, 1], [0, 2], [1, 0], [1, 1], [1, 2]]
    """
    shape = _checks.grid_shape("shape", shape)
    adapter, like, _ = target(like=like)
    if not adapter.tracing():
        check_fits((*shape, len(shape)), 8)
    lines = [adapter.arange(0, size, like) for size in shape]
    cells = adapter.xp.stack(adapter.xp.meshgrid(*lines, indexing="ij"), -1)
    return cells.reshape((-1, len(shape)))


def _start(start: int) -> int:
    return _checks.integer("start", start, -_checks.MAX_POSITION, _checks.MAX_POSITION)
