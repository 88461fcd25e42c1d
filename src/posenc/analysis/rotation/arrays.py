"""Identifies a port from vectors before and after its rotation."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from posenc._arrays import Floats
from posenc._errors import InvalidTypeError, InvalidValueError
from posenc.analysis.rotation.explain import explain
from posenc.analysis.rotation.fit import Fit, View, best_fits
from posenc.analysis.rotation.frequencies import wrap
from posenc.analysis.rotation.pairing import (
    NOISE,
    Pairing,
    find_pairings,
    moved_channels,
)
from posenc.analysis.rotation.port import (
    AT_ZERO,
    Angles,
    Doubt,
    Fault,
    Port,
    sample_of,
    show_position,
)
from posenc.schemes.rope import RoPE

Values = NDArray[Any]

_SAMPLED_HEADS = 6
# Tokens that begin past this position may leave the number of turns open.
_NEAR = 64
_SAME_ARRAYS = "take the arrays right before and after the rotation, with nothing else between"


@dataclass(frozen=True)
class Tokens:
    """Vectors before and after a rotation, of shape (tokens, heads, dim), by distance from 0."""

    before: Values
    after: Values
    positions: Floats

    @classmethod
    def of(cls, before: Values, after: Values, positions: Floats, axis: int) -> "Tokens":
        """Rows of a batch count as heads, unless each has its own positions."""
        batch = [int(axis == 0)] if positions.ndim == 2 else []
        leading, flat = [*batch, axis], positions.ravel()
        order = np.argsort(abs(flat), kind="stable")
        is_sorted = (order == np.arange(len(flat))).all()
        x, y = (
            np.moveaxis(array, leading, range(len(leading))).reshape(len(flat), -1, array.shape[-1])
            for array in (before, after)
        )
        return cls(x, y, flat) if is_sorted else cls(x[order], y[order], flat[order])

    @classmethod
    def joined(cls, parts: list["Tokens"]) -> "Tokens":
        fields = [(part.before, part.after, part.positions) for part in parts]
        before, after, positions = map(np.concatenate, zip(*fields, strict=True))
        return cls.of(before, after, positions, 0)

    @property
    def length(self) -> int:
        return length_of(self.positions)

    def sample(self) -> "Tokens":
        tokens, count = sample_of(self.positions), self.before.shape[1]
        heads = np.unique(np.linspace(0, count - 1, _SAMPLED_HEADS).round().astype(int))
        x, y = (a[tokens[:, None], heads].astype(float) for a in (self.before, self.after))
        return Tokens(x, y, self.positions[tokens])

    def angles(self, pairing: Pairing) -> Angles:
        return pairing.angles(self.before, self.after, self.positions)

    def views(self, expected: RoPE | None) -> list[View]:
        sample, dim = self.sample(), self.before.shape[-1]
        pairings = find_pairings(sample.before, sample.after, expected)
        return [View.of(one, sample.angles(one), dim, expected) for one in pairings]


def check_values(name: str, array: Values, least_ndim: int, shape: str) -> Values:
    if array.dtype.kind != "f":
        raise InvalidTypeError(f"{name} has dtype {array.dtype}, and must hold floats")
    if array.ndim < least_ndim or not array.size:
        raise InvalidValueError(f"{name} has shape {array.shape}, and must have shape {shape}")
    return array


def check_alike(names: tuple[str, str], first: Values, second: Values) -> None:
    if first.shape != second.shape:
        raise InvalidValueError(
            f"{names[0]} has shape {first.shape} and {names[1]} has {second.shape}; give both in "
            "one shape, with their axes in the same order"
        )


def fitted_positions(positions: Values | None, shape: tuple[int, ...], axis: int) -> Floats | None:
    """Positions of shape (length,) or (batch, length), or None if they do not fit that axis."""
    if positions is None:
        return np.arange(shape[axis], dtype=float)
    if positions.dtype.kind not in "iuf" or not np.isfinite(positions).all():
        raise InvalidValueError(
            f"positions must be finite numbers, and has dtype {positions.dtype} and the values "
            f"{np.array2string(positions.ravel(), threshold=6)}"
        )
    if positions.size == shape[axis] == max(positions.shape, default=1):
        return positions.ravel().astype(float)
    is_batch = len(shape) > 2 and positions.shape == (shape[int(axis == 0)], shape[axis])
    return positions.astype(float) if is_batch else None


def length_of(positions: Floats) -> int:
    return max(math.floor(positions.max()) + 1, 1)


def identify_tokens(
    tokens: Tokens, views: list[View], expected: RoPE | None, length: int
) -> tuple[Port, list[Fit]]:
    """The account of a rotation, and the fits behind it. `views` are those of the tokens."""
    if not views:
        return _why_no_rotation(tokens.sample()), []
    if not (fits := best_fits(views, length)):
        return no_rule(views[0]), []
    return explain(fits, tokens.angles(fits[0].view.pairing), expected), fits


def _why_no_rotation(tokens: Tokens) -> Port:
    """Say in what way the vectors are not rotated."""
    x, y = tokens.before, tokens.after
    lengths = [np.linalg.norm(array, axis=-1) for array in (x, y)]
    is_seen = lengths[0] > 0
    if not (np.isfinite(x).all() and is_seen.any()):
        raise InvalidValueError("before holds only zeros, or NaN or infinity; give real vectors")
    if not np.isfinite(y).all():
        return no_rotation("gives NaN or infinity, which is no rotation", "look for an overflow")
    if not len(moved_channels(x, y)):
        if not tokens.positions.any():
            return Port(doubt=AT_ZERO)
        fix = "apply the rotation; if it works in place, copy the array before it"
        return no_rotation("leaves every channel unturned, so there is no rotation", fix)
    heads = (np.s_[:, head : head + 1] for head in range(x.shape[1]))
    if x.shape[1] > 1 and any(find_pairings(x[head], y[head], None) for head in heads):
        return no_rotation(
            "turns the heads or the batch's rows of one token by different angles",
            "check which axis is taken for the sequence, and that every head is rotated; if rows "
            "differ on purpose, give positions of shape (batch, length)",
        )
    ratios = lengths[1][is_seen] / lengths[0][is_seen]
    if np.ptp(ratios) <= NOISE["bfloat16"] * ratios.min():
        cause = "keeps each vector's length, but is no rotation of pairs in either layout"
        return no_rotation(cause, f"check the order of the channels, and {_SAME_ARRAYS}")
    span = f"{ratios.min():.3g} to {ratios.max():.3g}"
    return no_rotation(
        f"is no rotation: it multiplies the vectors' lengths by {span}", _SAME_ARRAYS
    )


def no_rotation(cause: str, fix: str) -> Port:
    return Port(faults=(Fault("rotation", cause, fix),))


def no_rule(view: View) -> Port:
    """The account of pairs that are rotated, but not by position × frequency."""
    angles = view.angles
    steps = np.diff(np.unique(angles.positions))
    apart = abs(wrap(angles.phases - angles.phases[:1]))
    if len(steps) and (apart <= angles.errors + angles.errors[:1]).all():
        cause = "turns every token by the same angles"
        fault = Fault("positions", cause, "give each token its own position")
    elif (steps <= 2).sum() < 3 or abs(angles.positions[0]) > _NEAR:
        return Port(
            faults=view.faults,
            doubt=Doubt(
                "the pairs are rotated, but these positions are too few or too far out to "
                "tell their frequencies",
                AT_ZERO.advice,
            ),
            unsure=frozenset(["frequencies"]),
        )
    else:
        fault = Fault(
            "positions",
            "rotates its pairs, but not by position × frequency at the positions from "
            f"{show_position(angles.positions[0])}",
            "look for a division of integers, a constant angle, or several coordinates",
        )
    return Port(faults=(*view.faults, fault))
