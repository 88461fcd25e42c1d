"""Positions for padded batches and packed sequences."""

from typing import Any

import numpy as np

from posenc import _checks
from posenc._arrays import NUMPY, Adapter, Array, ArrayLike, Result, adapter_of, is_array
from posenc._arrays.arguments import as_array, as_array_for, check_integers, check_range, move_to
from posenc._checks import check_fits
from posenc._errors import InvalidTypeError, InvalidValueError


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
    real = adapter.cast_index(real_tokens(flags))
    if real.itemsize < 8:
        _check_int32(start, -(2**31) <= start <= 2**31 - max(flags.shape[-1], 1))
    return (adapter.xp.cumsum(real, -1) - 1) * real + start  # type: ignore[no-any-return]


def positions_from_lengths(
    lengths: ArrayLike[Result], *, start: ArrayLike[Result] = 0, total: int | None = None
) -> Result:
    """Positions for sequences that are packed end to end.

    Args:
        lengths: The number of tokens in each sequence, which may be 0.
        start: The position of each first token: an integer, or one for each sequence.
        total: The number of tokens in the result. With it, `lengths` is not read from a device, and
            may be traced. Tokens past the last sequence are padding, and get position 0. A total
            below sum(lengths) is an error where `lengths` is in host memory; elsewhere that cannot
            be seen, and the result is the first `total` positions.

    Returns:
        Integers of shape (total,), or else (sum(lengths),). They are in the library and on the
        device of `lengths`, or of `start` if `lengths` is a list or in NumPy.

    >>> positions_from_lengths([3, 2], start=2).tolist()
    [2, 3, 4, 2, 3]
    >>> positions_from_lengths([3, 0, 1], start=[0, 5, 70], total=6).tolist()
    [0, 1, 2, 70, 0, 0]
    """
    like = start if adapter_of(lengths) is NUMPY and is_array(start) else lengths
    adapter, sizes = adapter_of(like), _integers("lengths", lengths, like)
    if sizes.ndim != 1:
        raise InvalidValueError(f"lengths must have one axis, got shape {tuple(sizes.shape)}")
    firsts = _starts(start, sizes, like)
    total = None if total is None else _checks.count("total", total)
    if total is None or adapter_of(sizes).is_on_cpu(sizes):
        counts, total = _read_lengths(sizes, total)
        if adapter_of(firsts).is_on_cpu(firsts):
            offsets = adapter_of(firsts).to_numpy(firsts) - (np.cumsum(counts) - counts)
            positions = np.zeros(total, np.int64)
            positions[: counts.sum()] = np.arange(counts.sum()) + np.repeat(offsets, counts)
            return move_to(adapter, positions, like)  # type: ignore[no-any-return]
    return _packed(adapter, sizes, firsts, total, like)  # type: ignore[no-any-return]


def real_tokens(flags: Array) -> Array:
    """A padding mask as booleans. Its values are checked where they can be read at no cost."""
    adapter = adapter_of(flags)
    if adapter.is_on_cpu(flags) and adapter.dtype_name(flags) != "bool":
        stray = flags[(flags != 0) & (flags != 1)]
        if len(stray):
            raise InvalidValueError(
                f"mask must hold 1 for tokens and 0 for padding, got {stray[0].item()}; for token "
                "ids pass `ids != pad_id`, and for an additive mask pass `mask == 0`"
            )
    return flags != 0


def _start(start: int) -> int:
    return _checks.integer("start", start, -_checks.MAX_POSITION, _checks.MAX_POSITION)


def _integers(name: str, value: Any, like: Array) -> Array:
    array = as_array_for(adapter_of(like), name, value, like)
    check_integers(array, f"{name} must be integers")
    return array


def _starts(start: Any, sizes: Array, like: Array) -> Any:
    """An integer, which a compiler may keep symbolic, or signed integers that fit `sizes`."""
    if _checks.is_integer(start):
        return start if adapter_of(like).is_tracing() else _start(start)
    firsts = _integers("start", start, like)
    if firsts.ndim and tuple(firsts.shape) != tuple(sizes.shape):
        raise InvalidValueError(
            f"start has shape {tuple(firsts.shape)}, but lengths has shape {tuple(sizes.shape)}; "
            "give one integer, or one for each sequence"
        )
    check_range(firsts)
    return adapter_of(firsts).cast_index(firsts)


def _read_lengths(sizes: Array, total: int | None) -> tuple[Array, int]:
    """The lengths in NumPy, checked, and the size of the result."""
    adapter = adapter_of(sizes)
    if not adapter.is_concrete(sizes):
        raise InvalidTypeError(
            "lengths is traced, and the result's size depends on its values; pass the number of "
            "tokens as `total`"
        )
    counts = adapter.to_numpy(sizes)
    if counts.size and counts.min() < 0:
        raise InvalidValueError(f"lengths must not be negative, got {counts.min()}")
    used = int(sum(counts.tolist()))
    if total is not None and total < used:
        raise InvalidValueError(
            f"total is {total:,}, but lengths sum to {used:,}; give at least that, or leave it out"
        )
    check_fits((total or used,), 8)
    return counts.astype(np.int64), total or used


def _packed(adapter: Adapter, sizes: Array, firsts: Any, total: int, like: Array) -> Array:
    """`positions_from_lengths` by array operations whose shapes do not depend on any value."""
    xp, count, tokens = adapter.xp, sizes.shape[0], adapter.arange(0, total, like)
    sizes = adapter.cast_index(move_to(adapter, sizes, like))
    if is_array(firsts):
        firsts = move_to(adapter, firsts, like)
        _check_int32(firsts, adapter_of(firsts) is adapter)
    elif sizes.itemsize < 8:
        _check_int32(firsts, -(2**31) <= firsts <= 2**31 - max(total, 1))
    ends = xp.cumsum(sizes, 0)
    # Sorted in among the ends, a token moves on by the number of sequences that end before it.
    # Of the ways to count those, only sorting is in every library and takes any symbolic size.
    places = xp.argsort(xp.argsort(adapter.concat([2 * ends, 2 * tokens + 1], 0)))
    sequence = adapter.cast_index(places[count:]) - tokens
    offsets = adapter.concat([sizes - ends + firsts, adapter.arange(0, 1, like)], 0)
    return (tokens + adapter.take(offsets, sequence, 0)) * (sequence < count)


def _check_int32(start: Any, fits: bool) -> None:
    if not fits:
        shown = f"{start:,}" if isinstance(start, int) else _checks.show(start.tolist())
        raise InvalidValueError(
            f"start is {shown}, and these positions do not fit in int32; call "
            'jax.config.update("jax_enable_x64", True)'
        )
