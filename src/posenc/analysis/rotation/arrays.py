"""Identifies a port from arrays: before and after its rotation, its cos and sin, or inv_freq."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from posenc._arrays import Floats
from posenc._errors import InvalidTypeError, InvalidValueError
from posenc.analysis.rotation.explain import explain
from posenc.analysis.rotation.fit import Fit, View, best_fits
from posenc.analysis.rotation.pairing import (
    NOISE,
    Pairing,
    dtypes_from,
    find_pairings,
    gain_range,
    moved_channels,
)
from posenc.analysis.rotation.port import (
    Angles,
    Doubt,
    Fault,
    Port,
    length_limit,
    sample_of,
    show_position,
)
from posenc.schemes.rope import RoPE

Values = NDArray[Any]

_SAMPLED_HEADS = 6
_FROM_ZERO = "dump positions 0 to 255"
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
        return _no_rotation(tokens.sample()), []
    if not (fits := best_fits(views, length)):
        return _no_rule(views[0]), []
    return explain(fits, tokens.angles(fits[0].view.pairing), expected), fits


def _no_rotation(tokens: Tokens) -> Port:
    """Say in what way the vectors are not rotated."""
    x, y = tokens.before, tokens.after
    lengths = [np.linalg.norm(array, axis=-1) for array in (x, y)]
    is_seen = lengths[0] > 0
    if not (np.isfinite(x).all() and is_seen.any()):
        raise InvalidValueError("before holds only zeros, or NaN or infinity; give real vectors")
    if not np.isfinite(y).all():
        return _faulty("gives NaN or infinity, which is no rotation", "look for an overflow")
    if not len(moved_channels(x, y)):
        if not tokens.positions.any():
            return Port(doubt=Doubt("nothing turns at position 0", _FROM_ZERO))
        fix = "apply the rotation; if it works in place, copy the array before it"
        return _faulty("leaves every channel unturned, so there is no rotation", fix)
    heads = (np.s_[:, head : head + 1] for head in range(x.shape[1]))
    if x.shape[1] > 1 and any(find_pairings(x[head], y[head], None) for head in heads):
        return _faulty(
            "turns the heads or the batch's rows of one token by different angles",
            "check which axis is taken for the sequence, and that every head is rotated; if rows "
            "differ on purpose, give positions of shape (batch, length)",
        )
    ratios = lengths[1][is_seen] / lengths[0][is_seen]
    if np.ptp(ratios) <= NOISE["bfloat16"] * ratios.min():
        cause = "keeps each vector's length, but is no rotation of pairs in either layout"
        return _faulty(cause, f"check the order of the channels, and {_SAME_ARRAYS}")
    span = f"{ratios.min():.3g} to {ratios.max():.3g}"
    return _faulty(f"is no rotation: it multiplies the vectors' lengths by {span}", _SAME_ARRAYS)


def _faulty(cause: str, fix: str) -> Port:
    return Port(faults=(Fault("rotation", cause, fix),))


def _no_rule(view: View) -> Port:
    """The account of pairs that are rotated, but not by position × frequency."""
    angles = view.angles
    steps = np.diff(np.unique(angles.positions))
    if len(steps) and (abs(np.angle(angles.values / angles.values[0])) <= 2 * angles.errors).all():
        cause = "turns every token by the same angles"
        fault = Fault("positions", cause, "give each token its own position")
    elif (steps <= 2).sum() < 3:
        return Port(
            faults=view.faults,
            doubt=Doubt(
                "the pairs are rotated, but these positions are too few or too far apart to tell "
                "their frequencies",
                _FROM_ZERO,
            ),
            unsure=frozenset(["frequencies"]),
        )
    else:
        fault = Fault(
            "positions",
            "rotates its pairs, but not by position × frequency at the positions from "
            f"{show_position(angles.positions[0])}",
            "check that the tokens have these positions, each with one coordinate",
        )
    return Port(faults=(*view.faults, fault))


def identify_cos_sin(cos: Values, sin: Values, positions: Floats, expected: RoPE | None) -> Port:
    """Identify tables of shape (tokens, columns), which have one or two columns for each pair."""
    order = np.argsort(abs(positions), kind="stable")
    values, positions = (cos + 1j * sin.astype(float))[order], positions[order]
    half, repeated = values.shape[1] // 2, None
    repeats = {"half": np.s_[:half, half:], "interleaved": np.s_[::2, 1::2]}
    for layout, (first, second) in repeats.items():
        if half and np.array_equal(values[:, first], values[:, second], equal_nan=True):
            values, repeated = values[:, first], layout
            break
    lengths = abs(values)
    gain = float(np.median(lengths[np.isfinite(lengths)])) if np.isfinite(lengths).any() else 0.0
    dtypes = dtypes_from(cos[sample_of(positions)])
    on_circle = [(abs(lengths - gain) < NOISE[dtype] / 2 * gain).all(1) for dtype in dtypes]
    best = int(np.argmax([tokens.sum() for tokens in on_circle]))
    if 2 * on_circle[best].sum() < min(len(values), 16):
        cause = "has a cos and a sin that are no rotation: cos² + sin² is not constant"
        return _faulty(cause, "take both from the same angles")
    errors = np.full(values.shape, NOISE[dtypes[best]] / 2)
    values = np.where(on_circle[best][:, None], values, np.nan)
    angles = Angles(positions, values, errors, gain_range(gain, dtypes[best], errors))
    port = _identify_angles(angles, expected, length_of(positions), ("layout",))
    if repeated and port.rope and not expected:
        port = replace(port, rope=port.rope._replace(layout=repeated))
    return (
        port.noting(f"each column is repeated, as for the {repeated} layout") if repeated else port
    )


def identify_frequencies(frequencies: Floats, expected: RoPE | None) -> Port:
    """Identify inv_freq, as the angles of a step that is too short for any pair to make a turn."""
    if not np.isfinite(frequencies).all():
        return _faulty("has frequencies that are NaN or infinite", "compute them in float32")
    positions = np.array([0, 2.0 ** -math.ceil(math.log2(max(abs(frequencies).max(), 1)))])
    turned = positions[:, None] * frequencies
    angles = Angles(positions, np.exp(1j * turned), np.full(turned.shape, 1e-15), (0, math.inf))
    unchecked = "layout", "attention factor", "positions"
    # Nothing says which length the frequencies are for, so a long one is tried too.
    lengths = dict.fromkeys([1, length_limit(expected) + 1])
    ports = [_identify_angles(angles, expected, length, unchecked) for length in lengths]
    port = next((port for port in ports if port.rope == expected), ports[0])
    gain = (expected or port.rope or RoPE(2)).attention_factor
    return replace(port, gain=gain, computed_in=port.rounding and port.computed_in)


def _identify_angles(
    angles: Angles, expected: RoPE | None, length: int, unchecked: tuple[str, ...]
) -> Port:
    width = 2 * angles.values.shape[1]
    pairing = Pairing(expected.layout if expected else "half", width)
    dim = max(expected.dim if expected else 0, width)
    view = View.of(pairing, angles[sample_of(angles.positions)], dim, expected)
    fits = best_fits([view], length)
    return replace(explain(fits, angles, expected) if fits else _no_rule(view), unchecked=unchecked)
