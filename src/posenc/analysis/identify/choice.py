"""Chooses among all the settings that fit a sample, and judges whether the choice is certain.

The choice never depends on how closely a candidate fits, because rounding noise could change that.
A candidate either fits or does not, and the roundest one that fits is chosen.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from posenc.analysis.identify import roundness
from posenc.analysis.identify.bases import MIN_PAIRS, BaseCandidate, base_candidates, choose_base
from posenc.analysis.identify.evidence import Evidence, evidence_of
from posenc.analysis.identify.fit import Fit, Sample, usual_gains
from posenc.analysis.identify.noise import HALF, UNIT, Noise, hidden_by
from posenc.analysis.identify.origin import USUAL_STARTS
from posenc.analysis.identify.roundness import COMMON, ONE_DIGIT, Estimate, Range
from posenc.analysis.identify.storage import Storage

# How far to search for other first positions that fit: _NEAR from a usual one. From any other,
# _FURTHER times that position plus _FAR, up to _FARTHEST.
_NEAR, _FAR, _FURTHER, _FARTHEST = 64, 2**12, 4, 2**16
# The error of a float32 angle is usually about this fraction of its bound.
_USUAL_DRIFT = 0.3


@dataclass(frozen=True)
class Choice:
    """The chosen fit, and the estimates of its base and of its gain, scale and start."""

    fit: Fit
    exact: bool  # whether it fits within each value's own rounding, and not only a loose bound
    base: Estimate
    others: tuple[Estimate, ...]

    @property
    def certain(self) -> bool:
        return all(one.certain for one in (self.base, *self.others))

    @property
    def measured(self) -> bool:
        return any(one.measured for one in (self.base, *self.others))

    @property
    def doubts(self) -> tuple[str, ...]:
        return tuple(doubt for one in (*self.others, self.base) for doubt in one.doubts)


def choose(sample: Sample, storage: Storage, fit: Fit) -> Choice:
    """Choose the roundest settings near `fit`, which every row of the sample must agree with."""
    step, in_float64 = storage.step / abs(fit.scheme.gain), fit.computed_in == "float64"
    far = abs(fit.start) > Noise(0, "float32").farthest
    wide = "float64" if far or (in_float64 and step < UNIT["float32"] / 2) else "float32"
    dtypes = [wide, *(HALF if fit.computed_in in HALF else hidden_by(step))]
    with np.errstate(all="ignore"):
        loose = evidence_of(sample, fit, fit.computed_in, None)
        tight = [evidence_of(sample, fit, dtype, storage) for dtype in dtypes]
        choice = _choose(fit, tight, loose)
        # The full bound on float32's error leaves the sixth digit of a setting uncertain. A tighter
        # bound may determine it.
        for share in (_USUAL_DRIFT, 0) if in_float64 else (_USUAL_DRIFT,):
            is_narrow = math.isclose(*choice.base.span, rel_tol=roundness.NARROW)
            if (choice.certain and not choice.measured) or not is_narrow or wide == "float64":
                break
            finer = _choose(fit, [replace(tight[0], drift=share * tight[0].drift)], loose)
            shows_drift = not share and step < 16 * UNIT["float32"]
            if finer.exact and finer.certain and (shows_drift or not finer.measured):
                choice = finer
    return choice


def _choose(fit: Fit, tight: list[Evidence], loose: Evidence) -> Choice:
    scheme, both = fit.scheme, [*tight, loose]
    gain = _factor("gain", abs(scheme.gain), [one.gains for one in both], usual_gains(scheme.dim))
    scale = _factor("scale", abs(scheme.scale), [one.scales() for one in both], [])
    scales = scale.span if scale.measured or not scale.certain else (scale.value, scale.value)
    exact = base_candidates(scheme, tight, scales, reproduce=True)
    candidate, base = choose_base(scheme, exact, base_candidates(scheme, [loose], scales), loose)
    scheme = replace(
        scheme,
        base=base.value,
        endpoint=candidate.endpoint,
        odd=candidate.odd,
        scale=math.copysign(scale.value, scheme.scale),
        gain=math.copysign(gain.value, scheme.gain),
    )
    fit = Fit(scheme, fit.start, candidate.evidence.dtype, candidate.base.rank)
    doubts = tuple(_start_doubts(fit, candidate, measured=base.measured or scale.measured))
    start = Estimate(fit.start, (fit.start, fit.start), certain=not doubts, doubts=doubts)
    return Choice(fit, bool(exact), base, (gain, scale, start))


def _factor(name: str, own: float, spans: list[Range], common: list[float]) -> Estimate:
    """Estimate the gain or the scale. `spans` holds its possible ranges, tightest first."""
    common = [*common, *(2.0**power for power in range(-6, 7))]
    spans = [*(span for span in spans if span[0] <= span[1]), (own, own)]
    span = spans[0]
    best, others = roundness.ranked(span, common)
    if any(map(best.is_rivalled_by, others)):
        # An unusual value next to a round one more likely comes from a rounding that the tightest
        # range does not allow for.
        is_round = roundness.number(own, 1, common).rank <= ONE_DIGIT
        values = [own] if is_round else common
        span = next((one for one in spans for value in values if one[0] <= value <= one[1]), span)
        best, others = roundness.ranked(span, common)
    if not roundness.is_certain(best, others, span):
        doubt = f"the numbers cannot tell the {name}: it is {roundness.between(span)}"
        return Estimate(best.value, span, certain=False, doubts=(doubt,))
    if any(map(best.is_rivalled_by, others)):
        return Estimate(roundness.middle(span), span, measured=True)
    return Estimate(best.value, span)


def _start_doubts(fit: Fit, candidate: BaseCandidate, *, measured: bool) -> Iterator[str]:
    """Yield a note if the values do not determine the first position."""
    scheme, evidence = fit.scheme, candidate.evidence
    start = fit.start + scheme.offset
    is_odd = candidate.base.rank > COMMON or scheme.offset
    if abs(start) > (_NEAR if measured else _FAR) and is_odd and len(evidence.index) < MIN_PAIRS:
        yield "the numbers cannot tell the first position: so few pairs fit a far one by chance"
        return
    frequencies, drift = scheme.frequencies[evidence.index], evidence.drift
    if candidate.reproduced is not None:
        # The rounded frequencies are known exactly, so only the roundings of the position, the
        # scale and the product remain.
        frequencies = scheme.scale * candidate.reproduced
        drift = UNIT[evidence.dtype] * np.abs(frequencies) * (2 + (scheme.scale != 1))
    is_usual = fit.start in USUAL_STARTS and scheme.gain > 0
    reach = _NEAR if is_usual else min(_FURTHER * abs(fit.start) + _FAR, _FARTHEST)
    if len(evidence.index) == 1 and not is_usual:
        reach = _FARTHEST
    shifts = np.arange(-reach, reach + 1.0)
    # A table that starts far below zero is much rarer than one that starts far above.
    shifts = shifts[shifts + fit.start >= min(_FURTHER * fit.start, 0) - 2]
    if scheme.offset:
        decimals = len(f"{scheme.offset:.15f}".rstrip("0").partition(".")[2])
        place = max(10.0 ** -(decimals + 1), roundness.NARROW)
        shifts = np.append(shifts, [-place, place])
    others = start + evidence.other_starts(frequencies, drift, shifts)
    if others.size:
        both = f"{start:,.12g} and {min(others, key=abs):,.12g}"
        yield f"the numbers cannot tell the first position: {both} both fit"
