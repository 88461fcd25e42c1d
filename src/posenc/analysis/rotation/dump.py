"""Reads a file of arrays that a port has saved, and identifies the port."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np

from posenc._errors import InvalidValueError
from posenc.analysis.rotation import arrays
from posenc.analysis.rotation.arrays import Tokens, Values, check_alike, check_values
from posenc.analysis.rotation.port import Doubt, Port, length_limit, sample_of, show_position
from posenc.analysis.rotation.tables import identify_cos_sin, identify_frequencies
from posenc.checkpoints.source import Source
from posenc.checkpoints.tables.choice import named_as_table
from posenc.checkpoints.tables.tensor import Tensor
from posenc.checkpoints.tensors import list_tensors
from posenc.schemes.rope import RoPE

# The arrays that make a dump, from those that show the most.
_KINDS = (("before", "after"), ("cos", "sin"), ("inv_freq",))
_VECTORS = "(..., length, dim)"
_MIN_HEAD = 8


@dataclass(frozen=True)
class Dump:
    """The arrays of one kind in a file, with their positions if it has any."""

    tensors: tuple[Tensor, ...]
    positions: Tensor | None

    @property
    def name(self) -> str:
        return " and ".join(tensor.name for tensor in self.tensors)

    def identify(self, expected: RoPE | None) -> Port:
        values = [tensor.read() for tensor in self.tensors]
        label = self.tensors[0].label
        positions = self.positions.read() if self.positions else None
        if len(values) == 1:
            frequencies = check_values(label, np.atleast_1d(values[0].squeeze()), 1, "(pairs,)")
            if frequencies.ndim > 1:
                raise InvalidValueError(f"{label} has shape {values[0].shape}; give one axis")
            return identify_frequencies(frequencies.astype(float), expected)
        first, second = (
            check_values(tensor.label, np.atleast_2d(array), 2, _VECTORS)
            for tensor, array in zip(self.tensors, values, strict=True)
        )
        check_alike((self.tensors[0].name, self.tensors[1].label), first, second)
        if self.tensors[0].name.strip().lower() == "cos":
            return _identify_tables(first, second, positions, label, expected)
        return identify_arrays(first, second, positions, None, label, expected)


def find_dump(source: Source) -> Dump | None:
    """The dump in a source. A checkpoint with a position table may hold frequencies too."""
    if source.kind not in ("tensors", "weights"):
        return None
    tensors = {name.strip().lower(): tensor for name, tensor in list_tensors(source).items()}
    positions = tensors.pop("positions", None) or tensors.pop("position_ids", None)
    kinds = (names for names in _KINDS if tensors.keys() >= {*names})
    names = next(kinds, None)
    if names and (names == _KINDS[0] or not any(map(named_as_table, tensors))):
        return Dump(tuple(tensors[name] for name in names), positions)
    return None


def identify_arrays(
    before: Values,
    after: Values,
    positions: Values | None,
    seq_axis: int | None,
    label: str,
    expected: RoPE | None,
) -> Port:
    """Identify a rotation. Without `seq_axis`, the axes and the width of a head are found too."""
    is_flat = seq_axis is None and sum(size > 1 for size in before.shape) <= 3
    is_flat &= not expected or expected.dim != before.shape[-1]
    arrangements = _arrangements(before, after, positions, seq_axis, label, is_flat)
    tries = ((*one, one[2].views(expected)) for one in arrangements)
    usual = next(tries)
    axis, dim, tokens, views = next((one for one in chain([usual], tries) if one[3]), usual)
    if views and seq_axis is not None and axis != seq_axis:
        raise InvalidValueError(
            f"the angles change along axis {axis} of shape {before.shape}, and not along seq_axis; "
            f"pass seq_axis={axis}, or if that is not the sequence, the port has mixed up its axes"
        )
    port, _ = arrays.identify_tokens(tokens, views, expected, tokens.length)
    if seq_axis is None and axis != before.ndim - 2:
        port = port.noting(f"the sequence is taken to be axis {axis} of shape {before.shape}")
        if positions is None and before.shape[axis] < before.shape[-2]:
            reason = (
                f"the angles change along the short axis {axis}, which may be that of the heads"
            )
            port = replace(port, doubt=port.doubt or Doubt(reason, "add positions to the dump"))
    if dim != before.shape[-1]:
        port = port.noting(f"the last axis is taken to be {before.shape[-1] // dim} heads of {dim}")
    return _with_positions(port, tokens.positions, positions is not None)


def _arrangements(
    before: Values,
    after: Values,
    positions: Values | None,
    seq_axis: int | None,
    label: str,
    is_flat: bool,
) -> Iterator[tuple[int, int, Tokens]]:
    """Each axis that may hold the sequence, with each width of a head if heads may be in a row."""
    shape = before.shape
    first = len(shape) - 2 if seq_axis is None else seq_axis
    fitted = {
        axis: found
        for axis in dict.fromkeys([first, *reversed(range(len(shape) - 1))])
        if (found := arrays.fitted_positions(positions, shape, axis)) is not None
    }
    if not fitted or (seq_axis is not None and seq_axis not in fitted):
        raise _misfit(positions, label, shape)
    # Along an axis of one token, vectors that are all turned alike would pass for a rotation.
    axes = [axis for axis in fitted if shape[axis] > 1 or axis == next(iter(fitted))]
    widths = [dim for dim in range(_MIN_HEAD, shape[-1] * is_flat, 2) if shape[-1] % dim == 0]
    for axis in axes:
        whole = Tokens.of(before, after, fitted[axis], axis)
        # Several heads in a row would pass for one wide head, so the narrow ones are tried first.
        for dim in widths:
            x, y = (array.reshape(len(array), -1, dim) for array in (whole.before, whole.after))
            if _heads_agree(split := Tokens(x, y, whole.positions)):
                yield axis, dim, split
        yield axis, shape[-1], whole


def _heads_agree(tokens: Tokens) -> bool:
    """Whether every head has the same rotation, at most of the tokens."""
    # Near position 0, any slices of a head are turned alike, which is hardly at all.
    views = tokens.views(None) if abs(tokens.positions).max() >= 1 else []
    return bool(views) and 2 * len(views[0].angles.positions) > len(sample_of(tokens.positions))


def _identify_tables(
    cos: Values, sin: Values, positions: Values | None, label: str, expected: RoPE | None
) -> Port:
    shape = cos.shape
    if cos.ndim == 2 and sin[0].any() and not sin[:, 0].any() and (cos[:, 0] == cos[0, 0]).all():
        # Position 0 is a column, so the table is stored pair by pair.
        cos, sin, shape = cos.T, sin.T, shape[::-1]
    # Tables are often broadcast over a batch or over heads.
    for axis in range(cos.ndim - 1):
        is_constant = all((a == a.take([0], axis)).all() for a in (cos, sin))
        if is_constant and (positions is None or positions.size != cos.size // shape[-1]):
            cos, sin = cos.take([0], axis), sin.take([0], axis)
    sizes = [size for size in cos.shape[:-1] if size > 1] or [1]
    if positions is None and sizes[1:]:
        raise InvalidValueError(
            f"{label} has shape {shape}, and changes along more than one axis before the last; "
            "add positions, with one for each row"
        )
    rows = int(np.prod(sizes))
    if positions is not None and positions.ndim > 1 and (positions == positions[:1]).all():
        positions = positions if positions.size == rows else positions[0]
    fitted = arrays.fitted_positions(
        positions if positions is None else positions.ravel(), (rows, 1), 0
    )
    if fitted is None:
        raise _misfit(positions, label, shape)
    port = identify_cos_sin(cos.reshape(rows, -1), sin.reshape(rows, -1), fitted, expected)
    return _with_positions(port, fitted, positions is not None)


def _misfit(positions: Any, label: str, shape: tuple[int, ...]) -> InvalidValueError:
    return InvalidValueError(
        f"positions has shape {positions.shape}, which does not fit the sequence of {label}, of "
        f"shape {shape}; give (length,) or (batch, length), with one coordinate for each token"
    )


def _with_positions(port: Port, positions: Any, are_given: bool) -> Port:
    """Add what the positions of a dump leave open."""
    if port.rope is None:
        return port
    span = " to ".join(dict.fromkeys(map(show_position, (positions.min(), positions.max()))))
    if port.start and not are_given:
        port = port.noting(
            "without an array of positions, the tokens were counted from 0; if they began at "
            f"{show_position(port.start)}, add one"
        )
    elif port.start and port.start == -positions.min():
        port = port.noting("that offset is what comes of ignoring the positions to count from 0")
    if 0 <= positions.max() < (limit := length_limit(port.rope)):
        reason = f"the scaling changes only past {limit:,} tokens"
        port = replace(
            port, doubt=port.doubt or Doubt(reason, f"dump positions 0 to {2 * limit - 1:,}")
        )
    return replace(port, span=span)
