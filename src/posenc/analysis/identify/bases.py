"""Each base and `endpoint` that the numbers allow, and the rule that picks one of them."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from posenc._arrays import Floats
from posenc.analysis.identify import roundness
from posenc.analysis.identify.evidence import Evidence
from posenc.analysis.identify.ladder import USUAL_BASE, exponents
from posenc.analysis.identify.noise import HALF, UNIT, WIDE
from posenc.analysis.identify.roundness import COMMON, ONE_DIGIT, USUAL, Number, Range, Setting
from posenc.schemes.sinusoidal import Sinusoidal

# With fewer pairs, too many other settings give the same values by chance.
FEWEST_PAIRS = 8
# A range of bases that is wider than this share is worth a note.
_NOTED = 0.002


@dataclass(frozen=True, eq=False)
class Reading:
    base: Number
    endpoint: bool
    odd: str
    steps: float
    evidence: Evidence
    replayed: Floats | None = None  # the frequencies of the snippet that gives the values

    @property
    def order(self) -> tuple[int, bool, bool, float, float]:
        """The rounder base comes first, then no `endpoint`, no cropping, and the finer dtype."""
        unit = UNIT[self.evidence.dtype]
        return self.base.rank, self.endpoint, self.odd == "crop", unit, self.base.value

    def twin(self, steps: float) -> float:
        """The base that gives the same frequencies in another number of steps."""
        return float(f"{np.float64(self.base.value) ** (steps / self.steps):.12g}")

    def is_twin(self, other: "Reading") -> bool:
        return math.isclose(self.twin(other.steps), other.base.value, rel_tol=1e-9)


def readings_of(
    scheme: Sinusoidal, evidences: list[Evidence], scales: Range, *, replay: bool = False
) -> list[Reading]:
    """Those within the evidence's bounds. With `replay`, half precision needs a snippet too."""
    # A snippet's values can hold for so few bases that no short decimal is among them.
    for count in (64, 2048) if replay else (64,):
        found = [
            reading
            for evidence in evidences
            for reading in _readings(scheme, evidence, scales, count, replay)
        ]
        if found:
            break
    return found


def _readings(
    scheme: Sinusoidal, evidence: Evidence, scales: Range, count: int, replay: bool
) -> Iterator[Reading]:
    for endpoint, odd, steps in exponents(scheme.dim, scheme.odd == "pad"):
        if len(evidence.index) > 1:
            bases = roundness.decimals(evidence.bases(scales, steps), count)
        else:
            # One pair turns alike for every base, so the fit's own is the only reading.
            is_own = (endpoint, odd) == (scheme.endpoint, scheme.odd)
            bases = [scheme.base] if is_own and np.less_equal(*evidence.scales()) else []
        found: dict[float, Floats | None] = dict.fromkeys(bases)
        if bases and replay and evidence.dtype in HALF:
            scale = math.copysign(sum(scales) / 2, scheme.scale)
            found = {**evidence.replayed(np.array(bases), scale, steps)}
        for base, replayed in found.items():
            number = roundness.number(base, USUAL_BASE)
            yield Reading(number, endpoint, odd, steps, evidence, replayed)


def choose_base(
    scheme: Sinusoidal, exact: list[Reading], rough: list[Reading], loose: Evidence
) -> tuple[Reading, Setting]:
    """The first of the `exact` readings, or else of the `rough` ones, or else the scheme's own."""
    ways = {(end, odd): steps for end, odd, steps in exponents(scheme.dim, scheme.odd == "pad")}
    way = scheme.endpoint, scheme.odd
    own = Reading(roundness.number(scheme.base, USUAL_BASE), *way, ways[way], loose)
    readings = exact or rough or [own]
    best = min(readings, key=lambda reading: reading.order)
    if len(loose.index) == 1:
        return best, Setting(best.base.value, _span(best, readings))
    if best.base.rank > COMMON:
        # Values that were rounded twice can fit an odd base better than the true one.
        readings = readings + [one for one in rough if one.base.rank <= COMMON]
    value, span = best.base.value, _span(best, readings)
    rivals = [one.base for one in readings if not best.is_twin(one)]
    if not roundness.is_certain(best.base, rivals, span) or _may_be_chance(best, readings):
        each = {one.steps: one for one in sorted(readings, key=lambda one: one.order[1:3])}
        ranges = [f"{roundness.between(_span(one, readings))} {_how(one)}" for one in each.values()]
        doubt = f"the numbers cannot tell the base: it is {', or '.join(ranges)}"
        return best, Setting(value, span, certain=False, doubts=(doubt,))
    measured = any(map(best.base.has_neighbour, rivals))
    if measured:
        plain = min(readings, key=lambda reading: reading.order[1:])
        span = _span(plain, readings)
        value = roundness.middle(span)
        best = replace(plain, base=Number(best.base.rank, value))
    other = ways[not best.endpoint, "pad" if best.odd == "pad" else "exact"]
    return best, Setting(value, span, measured=measured, doubts=tuple(_doubts(best, span, other)))


def _doubts(best: Reading, span: Range, other_steps: float) -> Iterator[str]:
    """What is left open about a base that is named."""
    if not math.isclose(*span, rel_tol=_NOTED):
        yield (
            f"the numbers cannot tell the base exactly: it is {roundness.between(span)}, and "
            f"{best.base.value:,.10g} is by far the roundest"
        )
    twin = best.twin(other_steps)
    is_rival = best.base.rank > ONE_DIGIT or roundness.number(twin, USUAL_BASE).rank <= ONE_DIGIT
    if is_rival and twin != best.base.value:
        yield (
            f"a base of about {twin:,.6g} with endpoint={not best.endpoint} gives the same values; "
            "this is the likeliest reading"
        )


def _may_be_chance(best: Reading, readings: list[Reading]) -> bool:
    """Whether a few pairs fit this base only by the room that half precision leaves."""
    low, high = _span(best, readings)
    is_roomy = high > 1.02 * low or any(one.evidence.dtype in WIDE for one in readings)
    fewest = 3 if best.base.rank == USUAL else FEWEST_PAIRS
    return best.evidence.dtype in HALF and is_roomy and len(best.evidence.index) < fewest


def _span(like: Reading, readings: list[Reading]) -> Range:
    bases = [one.base.value for one in readings if one.steps == like.steps]
    return min(bases), max(bases)


def _how(reading: Reading) -> str:
    cropped = " and with odd='crop'" * (reading.odd == "crop")
    return f"{'with' if reading.endpoint else 'without'} endpoint{cropped}"
