"""Positions as data: for padded batches, packed sequences and grids."""

from collections.abc import Sequence

import numpy as np

from posenc import _checks
from posenc._arrays import ArrayLike, Result, adapter_of
from posenc._arrays.arguments import as_array, move_to, resolve_result
from posenc._checks import check_fits
from posenc._errors import InvalidTypeError, InvalidValueError

__all__ = ["grid_positions", "positions_from_lengths", "positions_from_mask"]


def positions_from_mask(mask: ArrayLike[Result], *, start: int = 0) -> Result:
    """Positions for a padded batch, in which only the real tokens count.

    Args:
        mask: 1 or True for a token and 0 for padding, with the sequence on the last axis.
        start: The position of each first token. Padding gets it too.

    Returns:
        Integers in the shape of `mask`.

    >>> positions_from_mask([0, 0, 1, 1, 1]).tolist()
    [0, 0, 0, 1, 2]
    """
    flags, start = as_array("mask", mask), _start(start)
    adapter = adapter_of(flags)
    if flags.ndim == 0:
        raise InvalidValueError("mask is a scalar; it must have shape (length,) or (batch, length)")
    if adapter.is_on_cpu(flags) and adapter.dtype_name(flags) != "bool":
        stray = flags[(flags != 0) & (flags != 1)]
        if len(stray):
            raise InvalidValueError(
                f"mask must hold 1 for tokens and 0 for padding, got {stray[0].item()}; for token "
                "ids pass `ids != pad_id`, and for an additive mask pass `mask == 0`"
            )
    real = adapter.cast_index(flags != 0)
    if real.dtype.itemsize < 8 and not -(2**31) <= start <= 2**31 - max(flags.shape[-1], 1):
        raise InvalidValueError(
            f"start is {start:,}, and these positions do not fit in int32; call "
            'jax.config.update("jax_enable_x64", True)'
        )
    return (adapter.xp.cumsum(real, -1) - 1) * real + start  # type: ignore[no-any-return]


def positions_from_lengths(lengths: ArrayLike[Result], *, start: int = 0) -> Result:
    """Positions for sequences that are packed end to end. Call it outside compiled code.

    Args:
        lengths: The number of tokens in each sequence.
        start: The position of each first token.

    Returns:
        Integers of shape (sum(lengths),).

    >>> positions_from_lengths([3, 2], start=2).tolist()
    [2, 3, 4, 2, 3]
    """
    given = as_array("lengths", lengths)
    adapter = adapter_of(given)
    if not adapter.is_concrete(given):
        raise InvalidTypeError(
            "lengths is traced, and the result's size depends on its values; call "
            "positions_from_lengths outside the compiled function and pass its result in"
        )
    sizes = adapter.to_numpy(given)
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
    positions: Result = move_to(adapter, np.arange(total) - firsts + _start(start), given)
    return positions


def grid_positions(shape: Sequence[int], *, like: ArrayLike[Result] | None = None) -> Result:
    """The coordinates of each cell of a grid, in row-major order, for a scheme with `axes`.

    Args:
        shape: The size of each axis, such as (rows, columns).
        like: An array whose library and device the result gets. By default it is in NumPy.

    Returns:
        Integers of shape (cells, len(shape)).

    >>> grid_positions((2, 3)).tolist()
    [[0, 0], [0, 1], [0, 2], [1, 0], [1, 1], [1, 2]]
    """
    shape = _checks.grid_shape("shape", shape)
    adapter, like, _ = resolve_result(like=like)
    if not adapter.is_tracing():
        check_fits((*shape, len(shape)), 8)
    lines = [adapter.arange(0, size, like) for size in shape]
    cells = adapter.xp.stack(adapter.xp.meshgrid(*lines, indexing="ij"), -1)
    return cells.reshape((-1, len(shape)))  # type: ignore[no-any-return]


def _start(start: int) -> int:
    return _checks.integer("start", start, -_checks.MAX_POSITION, _checks.MAX_POSITION)
