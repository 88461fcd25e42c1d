"""Lists each base and `endpoint` that fits a table's values, and chooses one of them."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from posenc._arrays import Floats
from posenc.analysis.identify import roundness
from posenc.analysis.identify.evidence import Evidence
from posenc.analysis.identify.geometric import USUAL_BASE, exponents
from posenc.analysis.identify.noise import HALF, UNIT, WIDE
from posenc.analysis.identify.roundness import (
    COMMON,
    ONE_DIGIT,
    USUAL,
    Estimate,
    Range,
    RankedNumber,
)
from posenc.schemes.sinusoidal import Odd, Sinusoidal

# With fewer pairs, too many other settings give the same values by chance.
MIN_PAIRS = 8
# The result gets a note if the range of bases that fit is wider than this fraction.
_NOTED = 0.002


@dataclass(frozen=True, eq=False)
class BaseCandidate:
    """A base, with the `endpoint` and `odd` under which it fits the values."""

    base: RankedNumber
    endpoint: bool
    odd: Odd
    steps: float  # the divisor of the exponents, as in `GeometricFit`
    evidence: Evidence
    reproduced: Floats | None = None  # the frequencies of the snippet that reproduces the values

    @property
    def order(self) -> tuple[int, bool, bool, float, float]:
        """A sort key that prefers a rounder base, no `endpoint`, no cropping and a finer dtype."""
        unit = UNIT[self.evidence.dtype]
        return self.base.rank, self.endpoint, self.odd == "crop", unit, self.base.value

    def equivalent_base(self, steps: float) -> float:
        """The base that gives the same frequencies when the exponents are divided by `steps`."""
        return float(f"{np.float64(self.base.value) ** (steps / self.steps):.12g}")

    def is_equivalent(self, other: "BaseCandidate") -> bool:
        return math.isclose(self.equivalent_base(other.steps), other.base.value, rel_tol=1e-9)


def base_candidates(
    scheme: Sinusoidal, evidences: list[Evidence], scales: Range, *, reproduce: bool = False
) -> list[BaseCandidate]:
    """The candidates that lie within the bounds of any of the `evidences`.

    With `reproduce`, a candidate in half precision counts only if one of the usual snippets gives
    the table's values from it.
    """
    # A snippet may match for so narrow a range of bases that it holds no short decimal. The second
    # pass tries longer ones.
    for count in (64, 2048) if reproduce else (64,):
        found = [
            candidate
            for evidence in evidences
            for candidate in _candidates(scheme, evidence, scales, count, reproduce)
        ]
        if found:
            break
    return found


def _candidates(
    scheme: Sinusoidal, evidence: Evidence, scales: Range, count: int, reproduce: bool
) -> Iterator[BaseCandidate]:
    for endpoint, odd, steps in exponents(scheme.dim, scheme.odd == "pad"):
        if len(evidence.index) > 1:
            bases = roundness.decimals(evidence.bases(scales, steps), count)
        else:
            # The first pair's frequency does not depend on the base, so with one pair the fit's own
            # base is the only candidate.
            is_own = (endpoint, odd) == (scheme.endpoint, scheme.odd)
            bases = [scheme.base] if is_own and np.less_equal(*evidence.scales()) else []
        found: dict[float, Floats | None] = dict.fromkeys(bases)
        if bases and reproduce and evidence.dtype in HALF:
            scale = math.copysign(sum(scales) / 2, scheme.scale)
            found = {**evidence.reproduced(np.array(bases), scale, steps)}
        for base, reproduced in found.items():
            number = roundness.number(base, USUAL_BASE)
            yield BaseCandidate(number, endpoint, odd, steps, evidence, reproduced)


def choose_base(
    scheme: Sinusoidal, exact: list[BaseCandidate], rough: list[BaseCandidate], loose: Evidence
) -> tuple[BaseCandidate, Estimate]:
    """Choose the roundest candidate, and judge how certain its base is.

    The candidates in `exact` fit within each value's own rounding, and those in `rough` fit within
    the wider bounds of `loose`. The choice comes from the first of these lists that is not empty.
    If both are empty, the scheme's own base is used.
    """
    ways = {(end, odd): steps for end, odd, steps in exponents(scheme.dim, scheme.odd == "pad")}
    way = scheme.endpoint, scheme.odd
    own = BaseCandidate(roundness.number(scheme.base, USUAL_BASE), *way, ways[way], loose)
    candidates = exact or rough or [own]
    best = min(candidates, key=lambda candidate: candidate.order)
    if len(loose.index) == 1:
        return best, Estimate(best.base.value, _span(best, candidates))
    if best.base.rank > COMMON:
        # Values that were rounded twice can fit an unusual base better than the true one.
        candidates = candidates + [one for one in rough if one.base.rank <= COMMON]
    value, span = best.base.value, _span(best, candidates)
    rivals = [one.base for one in candidates if not best.is_equivalent(one)]
    if not roundness.is_certain(best.base, rivals, span) or _may_be_chance(best, candidates):
        each = {one.steps: one for one in sorted(candidates, key=lambda one: one.order[1:3])}
        ranges = [
            f"{roundness.between(_span(one, candidates))} {_how(one)}" for one in each.values()
        ]
        doubt = f"the numbers cannot tell the base: it is {', or '.join(ranges)}"
        return best, Estimate(value, span, certain=False, doubts=(doubt,))
    measured = any(map(best.base.is_rivalled_by, rivals))
    if measured:
        plain = min(candidates, key=lambda candidate: candidate.order[1:])
        span = _span(plain, candidates)
        value = roundness.middle(span)
        best = replace(plain, base=RankedNumber(best.base.rank, value))
    other = ways[not best.endpoint, "pad" if best.odd == "pad" else "exact"]
    return best, Estimate(value, span, measured=measured, doubts=tuple(_doubts(best, span, other)))


def _doubts(best: BaseCandidate, span: Range, other_steps: float) -> Iterator[str]:
    """Notes on what remains uncertain about the chosen base."""
    if not math.isclose(*span, rel_tol=_NOTED):
        yield (
            f"the numbers cannot tell the base exactly: it is {roundness.between(span)}, and "
            f"{best.base.value:,.10g} is by far the roundest"
        )
    equivalent_base = best.equivalent_base(other_steps)
    is_rival = (
        best.base.rank > ONE_DIGIT
        or roundness.number(equivalent_base, USUAL_BASE).rank <= ONE_DIGIT
    )
    if is_rival and equivalent_base != best.base.value:
        yield (
            f"a base of about {equivalent_base:,.6g} with endpoint={not best.endpoint} gives the "
            "same values; this is the likeliest reading"
        )


def _may_be_chance(best: BaseCandidate, candidates: list[BaseCandidate]) -> bool:
    """Whether this base may fit only because there are few pairs and half precision is coarse."""
    low, high = _span(best, candidates)
    is_wide = high > 1.02 * low or any(one.evidence.dtype in WIDE for one in candidates)
    fewest = 3 if best.base.rank == USUAL else MIN_PAIRS
    return best.evidence.dtype in HALF and is_wide and len(best.evidence.index) < fewest


def _span(like: BaseCandidate, candidates: list[BaseCandidate]) -> Range:
    """The lowest and highest base among the candidates with the same exponents as `like`."""
    bases = [one.base.value for one in candidates if one.steps == like.steps]
    return min(bases), max(bases)


def _how(candidate: BaseCandidate) -> str:
    cropped = " and with odd='crop'" * (candidate.odd == "crop")
    return f"{'with' if candidate.endpoint else 'without'} endpoint{cropped}"
