"""Finds which channels a port rotates together, and the angle of each pair at each token.

Every result is taken to be cos × x + sin × partner, where the partner of a channel depends on the
layout. That is linear in cos and sin, so least squares gives them. The pairing is right if every
head has the same cos and sin, and if they lie on one circle.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from posenc._arrays import Floats
from posenc.analysis.identify.noise import UNIT
from posenc.analysis.rotation.port import Angles, Fault
from posenc.analysis.rounding import round_to
from posenc.schemes.base import Layout
from posenc.schemes.rope import RoPE

# The relative error of a rotated pair. In half precision it is four roundings: of x, of cos and
# sin, of their products and of the sum. Approximate sines add more in float32.
NOISE = {
    "float32": 32 * UNIT["float32"],
    "float16": 4 * UNIT["float16"],
    "bfloat16": 4 * UNIT["bfloat16"],
}
# Below this, the error of a half-precision value is absolute.
_TINY = {"float32": 2.0**-126, "float16": 2.0**-23, "bfloat16": 2.0**-23}
_BLOCK = 2**16
_OTHER: dict[Layout, Layout] = {"half": "interleaved", "interleaved": "half"}

Slip = Literal["output", "table", "sign", "overwrite"]
_SLIPS: tuple[Slip, ...] = ("output", "table", "sign", "overwrite")


@dataclass(frozen=True)
class Pairing:
    """How a port combines its channels.

    Attributes:
        layout: Which channels are partners.
        width: How many channels turn.
        first: The first channel that turns.
        slip: What the port does unlike a rotation. See `faults`.
        rest: The factor on the channels that do not turn.
        gain: The factor on cos and sin.
        dtype: The key of the `NOISE` that the values have.
    """

    layout: Layout
    width: int
    first: int = 0
    slip: Slip | None = None
    rest: float = 1.0
    gain: float = 1.0
    dtype: str = "float32"

    @property
    def faults(self) -> Iterator[Fault]:
        if self.slip == "table":
            right = "repeat_interleave(angles, 2)", "concatenate([angles, angles])"
            yield Fault(
                "table",
                f"pairs its channels in the {self.layout} layout but has its cos and sin in the "
                f"{_OTHER[self.layout]} one, so the channels of a pair get different angles",
                f"use one layout for both; {self.layout} pairs need {right[self.layout == 'half']}",
            )
        elif self.slip == "sign":
            cause = "gives sin the same sign in both channels of a pair, which is no rotation"
            yield Fault("sign", cause, "compute (x1 cos - x2 sin, x2 cos + x1 sin)")
        elif self.slip == "overwrite":
            cause = "overwrites the first channel of a pair before it computes the second from it"
            yield Fault("overwrite", cause, "read both channels before writing either")
        if self.rest != 1:
            cause = f"multiplies the channels that do not turn by {self.rest:.4g}"
            yield Fault("rest", cause, "copy those channels unchanged")

    @property
    def notes(self) -> Iterator[str]:
        if self.slip == "output":
            yield (
                f"the result is reordered to the {_OTHER[self.layout]} layout, which changes no "
                "attention score if queries and keys are both reordered"
            )

    def angles(self, x: NDArray[Any], y: NDArray[Any], positions: Floats) -> Angles:
        """The angles that turn x into y. Both have shape (tokens, heads, dim)."""
        step = max(_BLOCK // x[0].size, 1)
        blocks = (slice(at, at + step) for at in range(0, len(x), step))
        parts = [self._check(_Solution(self, x[at], y[at])) for at in blocks]
        values, errors = (np.concatenate(arrays) for arrays in zip(*parts, strict=True))
        return Angles(positions, values, errors, gain_range(self.gain, self.dtype, errors))

    def _check(self, found: "_Solution") -> tuple[NDArray[np.complex128], Floats]:
        """The values and errors of `Angles`."""
        noise, tiny = NOISE[self.dtype], _TINY[self.dtype]
        allowed = noise * self.gain * found.size + tiny * np.sqrt(found.count)
        with np.errstate(all="ignore"):
            errors = np.where(found.least > 0, allowed / (self.gain * found.least), np.inf)
            fits = (found.residual <= allowed) & ~(abs(abs(found.values) / self.gain - 1) > errors)
            x, y = found.rest
            kept = abs(y - self.rest * x) <= noise * abs(self.rest * x) + tiny
        is_rotation = fits.all(1) & kept.all((1, 2))
        return np.where(is_rotation[:, None], found.values, np.nan), errors


class _Solution:
    """The cos + i sin that best explain each pair of each token, with what they leave unexplained.

    `size` is the length of a pair over all heads. `least` is as much of it as constrains both cos
    and sin, which is all of it in a true rotation.
    """

    def __init__(self, pairing: Pairing, x: NDArray[Any], y: NDArray[Any]) -> None:
        turning = np.s_[pairing.first : pairing.first + pairing.width]
        self.rest = [np.delete(array, turning, -1).astype(float) for array in (x, y)]
        x, y = x[..., turning].astype(float), y[..., turning].astype(float)
        layout, other = pairing.layout, _OTHER[pairing.layout]
        if pairing.slip == "output":
            _pairs(y, layout)[...] = _pairs(y, other).copy()
        partner = np.empty_like(x)
        own, given, result = (_pairs(array, layout) for array in (partner, x, y))
        own[..., 0, :] = given[..., 1, :] * (1 if pairing.slip == "sign" else -1)
        own[..., 1, :] = (result if pairing.slip == "overwrite" else given)[..., 0, :]
        x, w, y = (_pairs(a, other if pairing.slip == "table" else layout) for a in (x, partner, y))
        with np.errstate(all="ignore"):
            xx, ww, xw = _dot(x, x), _dot(w, w), _dot(x, w)
            across = w - np.nan_to_num(xw / xx)[:, None, None] * x
            aa = _dot(across, across)
            sin = np.where(aa > 1e-24 * ww, _dot(across, y) / aa, 0)
            cos = np.where(xx > 0, (_dot(x, y) - sin * xw) / xx, 0)
            left = y - cos[:, None, None] * x - sin[:, None, None] * w
            self.values, self.residual = cos + 1j * sin, np.sqrt(_dot(left, left))
            self.size, self.count = np.sqrt((xx + ww) / 2), 2 * x.shape[1]
            most = self.size**2 + np.hypot((xx - ww) / 2, xw)
            self.least = np.where(aa > 1e-24 * ww, np.sqrt(xx * aa / most), 0)


def _pairs(x: Floats, layout: Layout) -> Floats:
    """A view of x with shape (..., 2, pairs)."""
    if layout == "half":
        return x.reshape(*x.shape[:-1], 2, -1)
    return x.reshape(*x.shape[:-1], -1, 2).swapaxes(-1, -2)


def _dot(a: Floats, b: Floats) -> Floats:
    return np.asarray(np.einsum("thcp,thcp->tp", a, b))


def gain_range(gain: float, dtype: str, errors: Floats) -> tuple[float, float]:
    """The range of a median length. Many lengths do not average out the rounding of cos 0."""
    error = NOISE[dtype] * (0.4 + 0.6 / np.sqrt(max(np.isfinite(errors).sum(), 1)))
    return gain * (1 - error), gain * (1 + error)


def dtypes_from(values: NDArray[Any]) -> list[str]:
    """The keys of `NOISE`, from that of the coarsest dtype that holds the values."""
    names = list(NOISE)
    finite = values[np.isfinite(values)]
    held = [i for i in (1, 2) if (round_to(finite, names[i]) == finite).all()]
    return names[max(held, default=0) :]


def moved_channels(x: Floats, y: Floats) -> NDArray[np.intp]:
    """The channels that are neither copied nor just scaled, as the last one may be."""
    dtype, last = dtypes_from(y)[0], x[..., -1]
    factor = (last * y[..., -1]).sum() / max((last * last).sum(), 1e-300)
    copied, scaled = (
        (abs(y - one) <= NOISE[dtype] / 2 * abs(one) + _TINY[dtype]).all((0, 1))
        for one in (x, factor * x)
    )
    return np.flatnonzero(~(copied | scaled))


def find_pairings(x: Floats, y: Floats, expected: RoPE | None) -> list[Pairing]:
    """The pairings under which the most tokens are rotations, with the expected one first.

    There are several if the last channels did not visibly move, as they may be slow or left out.
    """
    is_finite = np.isfinite(y).all((1, 2))
    x, y = x[is_finite], y[is_finite]
    moved = moved_channels(x, y) if len(x) else ()
    if not len(moved):
        return []
    # A token that is only scaled, as at position 0, is a rotation under every pairing.
    cosines = (x * y).sum((1, 2)) / np.sqrt((x * x).sum((1, 2)) * (y * y).sum((1, 2)) + 1e-300)
    changed = (1 - cosines >= (1 - cosines[cosines != 0]).max(initial=0) / 1000) & (cosines != 0)
    layout = expected.layout if expected else "half"
    dtypes, spans = dtypes_from(y), list(_spans(np.asarray(moved), x.shape[-1], expected))
    if changed.sum() < 4 and len(dtypes) == len(NOISE):
        # So few values that were rounded to bfloat16 may all be as close as in float16.
        dtypes.remove("float16")
    best: list[Pairing] = []
    most = 1
    for slip in (None, *_SLIPS):
        for first, width in spans:
            for each in (layout, _OTHER[layout]):
                count, pairing = _tried(Pairing(each, width, first, slip), x, y, dtypes, changed)
                if count > most:
                    most, best = count, []
                if count == most and (not best or best[0].slip == slip):
                    best.append(pairing)
        if best and most == changed.sum():
            break
    finest = min((NOISE[pairing.dtype] for pairing in best), default=0)
    return [pairing for pairing in best if NOISE[pairing.dtype] == finest]


def _spans(moved: NDArray[np.intp], dim: int, expected: RoPE | None) -> Iterator[tuple[int, int]]:
    """The first channel and the width of each run of channels that may be the one that turns."""
    first, extent = int(moved[0]), int(moved[-1] - moved[0]) + 1
    # In the half layout, the fast pairs show again where the second half begins.
    gaps = np.diff(moved)
    halves = [2 * int(moved[gaps.argmax() + 1] - first)] if len(gaps) else []
    widths = [dim - first, *halves, extent + extent % 2, *(dim * k // 4 for k in (1, 2, 3))]
    widths = [width for width in (*widths, extent + 2 + extent % 2) if width >= extent]
    known = [(0, expected.rotary_dim or 0)] if expected else []
    for at, width in dict.fromkeys(known + [(first, width) for width in widths]):
        if width % 2 == 0 and at + width <= dim:
            yield at, width


def _tried(
    pairing: Pairing, x: Floats, y: Floats, dtypes: list[str], counted: NDArray[np.bool_]
) -> tuple[int, Pairing]:
    """Measure a pairing's factors and noise, and count the tokens that it explains."""
    found = _Solution(pairing, x, y)
    lengths = abs(found.values[found.least > found.size / 4])
    gain = float(np.median(lengths)) if lengths.size else 0.0
    if not gain > 0:
        return 0, pairing
    before, after = found.rest
    rest = float(np.median(after[before != 0] / before[before != 0])) if before.any() else 1.0
    tries = [
        replace(pairing, gain=gain, dtype=dtype, rest=1 if abs(rest - 1) < NOISE[dtype] else rest)
        for dtype in dtypes
    ]
    passed = [np.isfinite(one._check(found)[0][counted].sum(1)) for one in tries]
    # Scattered tokens can pass by chance, so it takes most of them, or all of the first ones.
    counts = [int(one.sum()) * bool(one[:8].all() or one.mean() > 0.75) for one in passed]
    return max(counts), tries[int(np.argmax(counts))]
