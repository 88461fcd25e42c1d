"""Identifies a port from its cos and sin, or from its frequencies. Neither shows the layout."""

import math
from dataclasses import replace
from itertools import chain

import numpy as np

from posenc._arrays import Floats
from posenc.analysis.rotation.arrays import Values, length_of, no_rotation, no_rule
from posenc.analysis.rotation.explain import explain
from posenc.analysis.rotation.fit import View, best_fits
from posenc.analysis.rotation.pairing import NOISE, Pairing, dtypes_from, gain_range
from posenc.analysis.rotation.port import AT_ZERO, Angles, Port, length_limit, sample_of
from posenc.schemes.base import Layout
from posenc.schemes.rope import RoPE


def _each_pair_once(values: Values) -> tuple[Values, Layout | None]:
    """Drop the second column of each pair, if there is one. The first may hold minus sin."""
    half = values.shape[-1] // 2
    layouts: dict[Layout, tuple[slice, slice]] = {
        "half": np.s_[:half, half:],
        "interleaved": np.s_[::2, 1::2],
    }
    for layout, columns in layouts.items() if half else ():
        first, second = (values[..., one] for one in columns)
        if any(np.array_equal(one, second, equal_nan=True) for one in (first, first.conj())):
            return second, layout
    return values, None


def identify_cos_sin(cos: Values, sin: Values, positions: Floats, expected: RoPE | None) -> Port:
    """Identify tables of shape (tokens, columns), which have one or two columns for each pair."""
    order = np.argsort(abs(positions), kind="stable")
    values, positions = (cos + 1j * sin.astype(float))[order], positions[order]
    if not (positions.any() or sin.any()):
        return Port(doubt=AT_ZERO)
    values, repeated = _each_pair_once(values)
    lengths = abs(values)
    gain = float(np.median(lengths[np.isfinite(lengths)])) if np.isfinite(lengths).any() else 0.0
    dtypes = dtypes_from(cos[sample_of(positions)])
    on_circle = [abs(lengths - gain).max(1) < NOISE[dtype] / 2 * gain for dtype in dtypes]
    best = int(np.argmax([tokens.sum() for tokens in on_circle]))
    if 2 * on_circle[best].sum() < min(len(values), 16):
        cause = "has a cos and a sin that are no rotation: cos² + sin² is not constant"
        return no_rotation(cause, "take both from the same angles")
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
        return no_rotation("has frequencies that are NaN or infinite", "compute them in float32")
    frequencies = _each_pair_once(frequencies)[0]
    positions = np.array([0, 2.0 ** -math.ceil(math.log2(max(abs(frequencies).max(), 1)))])
    turned = positions[:, None] * frequencies
    angles = Angles(positions, np.exp(1j * turned), np.full(turned.shape, 1e-15), (0, math.inf))
    unchecked = "layout", "attention factor", "positions"
    # Nothing says which length the frequencies are for, so a long one is tried too.
    lengths = dict.fromkeys([1, length_limit(expected) + 1])
    ports = (_identify_angles(angles, expected, length, unchecked) for length in lengths)
    short = next(ports)
    port = next((port for port in chain([short], ports) if port.rope == expected), short)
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
    return replace(explain(fits, angles, expected) if fits else no_rule(view), unchecked=unchecked)
