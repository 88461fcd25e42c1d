"""The choice among all the settings that fit a sample, and whether the numbers make it certain.

No choice here depends on how closely a reading fits, which rounding noise could sway. A reading
fits or it does not, and the roundest of those that do is chosen.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from posenc.analysis.identify import roundness
from posenc.analysis.identify.bases import FEWEST_PAIRS, Reading, choose_base, readings_of
from posenc.analysis.identify.evidence import Evidence, evidence_of
from posenc.analysis.identify.fit import Fit, Sample, usual_gains
from posenc.analysis.identify.noise import HALF, UNIT, Noise, hidden_by
from posenc.analysis.identify.origin import USUAL_STARTS
from posenc.analysis.identify.roundness import COMMON, ONE_DIGIT, Range, Setting
from posenc.analysis.identify.storage import Storage

# How far other first positions are sought: from a usual one, and from any other.
_NEAR, _FAR, _FURTHER, _FARTHEST = 64, 2**12, 4, 2**16
# The share of its bound that float32's drift usually has.
_USUAL_DRIFT = 0.3


@dataclass(frozen=True)
class Choice:
    fit: Fit
    exact: bool  # whether it gives the values to the last place, and not just within a bound
    base: Setting
    others: tuple[Setting, ...]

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
    """The roundest settings near a fit's. Every row of the sample must agree with the fit."""
    step, in_float64 = storage.step / abs(fit.scheme.gain), fit.computed_in == "float64"
    far = abs(fit.start) > Noise(0, "float32").farthest
    wide = "float64" if far or (in_float64 and step < UNIT["float32"] / 2) else "float32"
    dtypes = [wide, *(HALF if fit.computed_in in HALF else hidden_by(step))]
    with np.errstate(all="ignore"):
        loose = evidence_of(sample, fit, fit.computed_in, None)
        sharp = [evidence_of(sample, fit, dtype, storage) for dtype in dtypes]
        choice = _choose(fit, sharp, loose)
        # The bound on float32's drift hides the sixth digit of a setting, which less drift shows.
        for share in (_USUAL_DRIFT, 0) if in_float64 else (_USUAL_DRIFT,):
            is_narrow = math.isclose(*choice.base.span, rel_tol=roundness.NARROW)
            if (choice.certain and not choice.measured) or not is_narrow or wide == "float64":
                break
            finer = _choose(fit, [replace(sharp[0], drift=share * sharp[0].drift)], loose)
            shows_drift = not share and step < 16 * UNIT["float32"]
            if finer.exact and finer.certain and (shows_drift or not finer.measured):
                choice = finer
    return choice


def _choose(fit: Fit, sharp: list[Evidence], loose: Evidence) -> Choice:
    scheme, both = fit.scheme, [*sharp, loose]
    gain = _factor("gain", abs(scheme.gain), [one.gains for one in both], usual_gains(scheme.dim))
    scale = _factor("scale", abs(scheme.scale), [one.scales() for one in both], [])
    scales = scale.span if scale.measured or not scale.certain else (scale.value, scale.value)
    exact = readings_of(scheme, sharp, scales, replay=True)
    reading, base = choose_base(scheme, exact, readings_of(scheme, [loose], scales), loose)
    scheme = replace(
        scheme,
        base=base.value,
        endpoint=reading.endpoint,
        odd=reading.odd,
        scale=math.copysign(scale.value, scheme.scale),
        gain=math.copysign(gain.value, scheme.gain),
    )
    fit = Fit(scheme, fit.start, reading.evidence.dtype, reading.base.rank)
    doubts = tuple(_start_doubts(fit, reading, measured=base.measured or scale.measured))
    start = Setting(fit.start, (fit.start, fit.start), certain=not doubts, doubts=doubts)
    return Choice(fit, bool(exact), base, (gain, scale, start))


def _factor(name: str, own: float, spans: list[Range], common: list[float]) -> Setting:
    """The roundest gain or scale. `spans` are its ranges, from the sharpest to the loosest."""
    common = [*common, *(2.0**power for power in range(-6, 7))]
    spans = [*(span for span in spans if span[0] <= span[1]), (own, own)]
    span = spans[0]
    best, others = roundness.ranked(span, common)
    if any(map(best.has_neighbour, others)):
        # A rounding that went unseen is likelier than an odd value beside a round one.
        is_round = roundness.number(own, 1, common).rank <= ONE_DIGIT
        values = [own] if is_round else common
        span = next((one for one in spans for value in values if one[0] <= value <= one[1]), span)
        best, others = roundness.ranked(span, common)
    if not roundness.is_certain(best, others, span):
        doubt = f"the numbers cannot tell the {name}: it is {roundness.between(span)}"
        return Setting(best.value, span, certain=False, doubts=(doubt,))
    if any(map(best.has_neighbour, others)):
        return Setting(roundness.middle(span), span, measured=True)
    return Setting(best.value, span)


def _start_doubts(fit: Fit, reading: Reading, *, measured: bool) -> Iterator[str]:
    scheme, evidence = fit.scheme, reading.evidence
    start = fit.start + scheme.offset
    is_odd = reading.base.rank > COMMON or scheme.offset
    if abs(start) > (_NEAR if measured else _FAR) and is_odd and len(evidence.index) < FEWEST_PAIRS:
        yield "the numbers cannot tell the first position: so few pairs fit a far one by chance"
        return
    frequencies, drift = scheme.frequencies[evidence.index], evidence.drift
    if reading.replayed is not None:
        # Of the roundings, only those of the position, the scale and the product are left.
        frequencies = scheme.scale * reading.replayed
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
