"""Finds the accounts of some angles that depart least from the RoPE that is expected."""

import contextlib
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import product

import numpy as np
from numpy.typing import NDArray

from posenc._arrays import Floats
from posenc._errors import InvalidValueError
from posenc.analysis.identify.noise import UNIT
from posenc.analysis.rotation.frequencies import Measurement, measure
from posenc.analysis.rotation.naming import CHANGE, UNNAMED, Named, name_frequencies
from posenc.analysis.rotation.pairing import Pairing
from posenc.analysis.rotation.port import Angles, Fault, at_length
from posenc.schemes.rope import RoPE

_DTYPES = ("float32", "bfloat16", "float16")
# An account is as likely as the best if it costs less than this more.
_MARGIN = 1.0
# The error of a sine from a lookup table, which stays on the circle and so looks exact at first.
_COARSE = 2.0**-8
# How many tokens are fitted on their own, if the later ones follow another rule.
_FIRST = (32, 12, 6)
# Where so many names fit the ranges and not the angles, the ranges are too wide to be of use.
_FAILURES = 24


@dataclass(frozen=True)
class View:
    """A sample of angles under one pairing, and the expected RoPE with that layout and width."""

    pairing: Pairing
    angles: Angles
    rope: RoPE
    changed: tuple[str, ...]
    faults: tuple[Fault, ...]
    head: int
    # The least error that an angle is taken to have.
    floor: float = 0

    @classmethod
    def of(cls, pairing: Pairing, angles: Angles, dim: int, expected: RoPE | None) -> "View":
        first, width, faults, head = pairing.first, pairing.width, [*pairing.faults], dim
        known = expected or RoPE(dim + dim % 2)
        # Models whose heads have a part without positions state the scheme of the last part alone.
        is_slice = width == known.dim
        wanted = dim - width if is_slice else 0
        if first != wanted:
            spans = [f"channels {at} to {at + width - 1}" for at in (first, wanted)]
            fix = f"turn {spans[1]}" if expected else "if the model does too, give those alone"
            faults.append(Fault("channels", f"turns {spans[0]} of each head's {dim}", fix))
        if is_slice or dim == width == known.rotary_dim:
            dim = known.dim
        rope = RoPE(dim, base=known.base, layout=pairing.layout, rotary_dim=width)
        for name in ("scaling", "axes"):
            with contextlib.suppress(InvalidValueError):
                rope = rope._replace(**{name: getattr(known, name)})
        changed = [fault.setting for fault in faults]
        changed += ["rotary_dim"] * (width != known.rotary_dim)
        changed += ["layout"] * bool(expected and pairing.layout != known.layout)
        return cls(pairing, angles[angles.is_rotation], rope, tuple(changed), tuple(faults), head)


@dataclass(frozen=True)
class Fit:
    """One account of the angles. `length` is that of the sequence, for scalings that use it."""

    view: View
    measurement: Measurement
    named: Named
    length: int

    @property
    def changed(self) -> frozenset[str]:
        return frozenset([*self.view.changed, *self.measurement.changed, *self.named.changed])

    @property
    def cost(self) -> float:
        return _cost(self.view, self.measurement) + self.named.cost

    @cached_property
    def frequencies(self) -> Floats:
        return at_length(self.named.rope, self.length).frequencies

    def strays(self, angles: Angles) -> NDArray[np.bool_]:
        """Which tokens this does not explain. It was chosen on a sample, so it gets some slack."""
        angles = angles.no_finer_than(self.view.floor)
        return self.measurement.strays(angles, self.frequencies, 1.5)


def best_fits(views: Sequence[View], length: int) -> list[Fit]:
    """The likeliest account and then its rivals, for all the tokens or else for the first ones."""
    coarse = [replace(v, angles=v.angles.no_finer_than(_COARSE), floor=_COARSE) for v in views]
    is_fine = views[0].angles.errors.min(initial=1) < _COARSE
    if fits := _fits(views, length) or _fits(coarse * bool(is_fine), length):
        return fits
    samples = {view.pairing: view.angles for view in views}
    distances = abs(views[0].angles.positions)

    def up_to(count: int) -> list[Fit]:
        return _fits([replace(view, angles=view.angles[:count]) for view in views], length)

    heads = (up_to(count) for count in _FIRST if count < len(distances))
    fits = next(filter(None, heads), [])
    while fits:
        first = int(fits[0].strays(samples[fits[0].view.pairing]).argmax())
        # Go well past the stray token, or one that has only begun to depart would bend the fit.
        count = int(np.searchsorted(distances, 2 * distances[first] - distances[0], "right"))
        has_grown = len(fits[0].view.angles.positions) < count < len(distances)
        if not (longer := up_to(count) if has_grown else []):
            return up_to(max(first * 7 // 8, _FIRST[-1])) or fits
        fits = longer
    return []


def _cost(view: View, measurement: Measurement) -> float:
    return CHANGE * (len(view.changed) + len(measurement.changed)) + measurement.doubt


def _rules_out_half(fit: Fit) -> bool:
    """Whether angles that fit float32 are so large that half precision would have shown."""
    angles, measurement = fit.view.angles, fit.measurement
    turned = abs(measurement.positions(angles))[:, None] * fit.frequencies
    is_exact = not {"positions", "angles"} & {*measurement.rounded}
    return is_exact and bool((UNIT["float16"] * turned > 16 * angles.errors).sum() >= 16)


def _fits(views: Sequence[View], length: int) -> list[Fit]:
    found: list[Fit] = []

    def limit(spent: float = 0) -> float:
        """What an account may still cost, and rival the best one so far."""
        return min((fit.cost + _MARGIN for fit in found), default=2 * UNNAMED) - spent

    views = sorted(views, key=lambda view: (len(view.changed), view.pairing.width))
    # If some interleaved pairs turn at no steady rate, then neither do those and a few more.
    unsteady = dict.fromkeys(_DTYPES, math.inf)
    for dtype, view in product(_DTYPES, views):
        is_half = dtype != "float32"
        if is_half and any(map(_rules_out_half, found)):
            break
        if (
            limit(CHANGE * (len(view.changed) + is_half)) <= 0
            or view.pairing.width > unsteady[dtype]
        ):
            continue
        measurements = [*measure(view.angles, at_length(view.rope, length).frequencies, dtype)]
        if not measurements and view.pairing.layout == "interleaved":
            unsteady[dtype] = view.pairing.width
        for one in sorted(measurements, key=partial(_cost, view)):
            budget = partial(limit, _cost(view, one))
            failures = 0
            for named in name_frequencies(one.low, one.high, view.rope, length, budget):
                fit = Fit(view, one, named, length)
                if fit.cost >= limit():
                    continue
                if not one.strays(view.angles, fit.frequencies).any():
                    found.append(fit)
                elif (failures := failures + 1) == _FAILURES:
                    break
    return sorted((fit for fit in found if fit.cost < limit()), key=lambda fit: fit.cost)
