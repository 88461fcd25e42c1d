"""Names the bases and scalings whose frequencies fall in measured ranges.

Many fit where the ranges are wide, so each has a cost: how far it departs from the RoPE that is
expected. A setting that differs costs `CHANGE`, and more if its value is not a round one.
"""

import math
from collections.abc import Callable, Iterator
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from posenc._arrays import Floats
from posenc.analysis.identify import roundness
from posenc.analysis.identify.roundness import Range
from posenc.analysis.rotation.port import at_length, divisors
from posenc.scaling import (
    NTK,
    DynamicNTK,
    Linear,
    Llama3,
    PerFrequency,
    Proportional,
    Scaling,
    YaRN,
)
from posenc.schemes.rope import RoPE

CHANGE = 2.0
# The cost of frequencies that follow no rule, and so are listed one by one.
UNNAMED = 16.0

# The rank of a number with three digits.
_TYPED = roundness.ONE_DIGIT + 2
_POWERS = [2.0**k for k in range(-6, 8)]
_COMMON_BASES = (1e4, 5e4, 1e5, 5e5, 1e6, 5e6, 1e7)
_LENGTHS = {
    **{m * 10**k: 1.5 for k in (2, 3, 4) for m in (1, 2, 4, 8)},
    **{m * 2**k: 1.5 for k in range(5, 16) for m in (3, 5)},
    **{2**k: 0.0 for k in range(4, 18)},
}
# Each ramp's other settings, with the values that are tried for them.
_RAMPS: dict[type[Scaling], dict[str, tuple[Any, ...]]] = {
    YaRN: {"truncate": (True, False), "beta_fast": (32, 16, 64, 8), "beta_slow": (1, 2, 4)},
    Llama3: {"low_freq_factor": (1, 2), "high_freq_factor": (4, 2, 8, 32)},
}


class Named(NamedTuple):
    """A RoPE that may fit, the settings in which it departs, and the ranges of those measured."""

    cost: float
    rope: RoPE
    changed: tuple[str, ...] = ()
    ranges: tuple[tuple[str, float, Range], ...] = ()

    def changing(self, name: str, cost: float, span: Range | None = None, **fields: Any) -> "Named":
        ranges = self.ranges
        if span:
            value = fields["base"] if name == "base" else fields["scaling"].factor
            ranges = (*ranges, (name.rpartition(".")[2], value, span))
        return Named(self.cost + cost, self.rope._replace(**fields), (*self.changed, name), ranges)


def slipped_bases(rope: RoPE) -> dict[float, str]:
    """The bases that the usual slips in the exponent amount to."""
    width, base = rope.rotary_dim or rope.dim, rope.base
    slips = {
        width / max(width - 2, 1): "divides its exponent by one less than the pairs",
        0.5: "has the exponent i/d instead of 2i/d",
        2.0: "doubles an index that already counts in twos",
        width / rope.dim: "divides its exponent by the head's width instead of the rotary width",
        -1.0: "multiplies by base^(2i/d) instead of dividing",
    }
    bases = {base**power: slip for power, slip in slips.items() if power != 1 and base < 1e100}
    if isinstance(rope.scaling, NTK) and width > 2:
        slip = "multiplies the base by NTK's factor without the exponent d/(d − 2)"
        bases[base * rope.scaling.factor ** (-2 / (width - 2))] = slip
    return bases


def name_frequencies(
    low: Floats, high: Floats, expected: RoPE, length: int, budget: Callable[[], float]
) -> Iterator[Named]:
    """The RoPEs, with the widths of `expected`, that fit a sequence of `length` tokens.

    The cheap ones come first. Only those that cost less than `budget()` are looked for.
    """

    def fits(named: Named) -> bool:
        if named.cost >= budget():
            return False
        frequencies = at_length(named.rope, length).frequencies
        return bool(((low <= frequencies) & (frequencies <= high)).all())

    same = Named(0, expected)
    yield from filter(fits, [same])
    if budget() <= CHANGE:
        return
    own = at_length(expected, length).frequencies
    bases = sorted(_bases(low, high, same, np.array(divisors(expected, own))), key=itemgetter(0))
    yield from filter(fits, [*_variants(same), *bases])
    for based in (same, *bases):
        if based.cost + CHANGE < budget():
            yield from _scalings(low, high, based)
    measured = np.where((low <= own) & (own <= high), own, (np.maximum(low, 0) + high) / 2)
    yield same.changing("frequencies", UNNAMED, scaling=PerFrequency(divisors(expected, measured)))


def _variants(same: Named) -> Iterator[Named]:
    """The likely mistakes in a scaling that `_scalings` does not solve for."""
    scaling: Any = same.rope.scaling
    if same.rope._needs_length:
        for length in (1, *(k * scaling.original_length for k in (2, 4, scaling.factor))):
            fixed = same.rope.for_length(round(length)).scaling
            yield same.changing("scaling.length", CHANGE + 1, scaling=fixed)
    if hasattr(scaling, "factor") and not isinstance(scaling, (Linear, *_RAMPS)):
        for factor in (1, 2, 3, 4, 8, 16, 32):
            changed = scaling._replace(factor=factor)
            yield same.changing("scaling.factor", CHANGE + 0.5, scaling=changed)


def _bases(low: Floats, high: Floats, same: Named, own_divisors: Floats) -> Iterator[Named]:
    """The slips of the expected base, and the roundest base of each run of first or last pairs.

    A scaling leaves the ratios of the fastest pairs as they were, and those of the slowest.
    """
    spans = [*_base_ranges(low, high), *_base_ranges(low * own_divisors, high * own_divisors)]
    found: dict[float, tuple[float, Range | None]] = {}
    if not spans:
        found = dict.fromkeys(_COMMON_BASES, (0.5, None))
    for span in spans:
        rank, base = roundest(span, 10000.0)
        if base in found:
            before = found[base][1] or span
            span = max(span[0], before[0]), min(span[1], before[1])
        found[base] = rank / 2, span
    found |= {
        base: (min(found.get(base, (1.0,))[0], 1.0), None) for base in slipped_bases(same.rope)
    }
    found.pop(same.rope.base, None)
    for base, (cost, bases) in found.items():
        if base > 1 or not isinstance(same.rope.scaling, YaRN):
            yield same.changing("base", CHANGE + min(cost, 3), bases, base=base)


def _base_ranges(low: Floats, high: Floats) -> Iterator[Range]:
    """The ranges of the base that some runs of pairs allow, from either end."""
    pairs = len(low)
    if low[0] <= 1 <= high[0]:
        low, high = np.append(1, low[1:]), np.append(1, high[1:])
    with np.errstate(all="ignore"):
        least, most = np.log(np.maximum(low, 0)), np.log(high)
        distances = (np.arange(pairs) - np.arange(pairs)[:, None]) / pairs
        lows = np.where(distances > 0, (least[:, None] - most) / distances, -np.inf)
        highs = np.where(distances > 0, (most[:, None] - least) / distances, np.inf)
    lows, highs = np.nan_to_num(lows, nan=-np.inf), np.nan_to_num(highs, nan=np.inf)
    for axis, order in ((0, 1), (1, -1)):
        lowest = np.maximum.accumulate(lows.max(axis)[::order])
        highest = np.minimum.accumulate(highs.min(axis)[::order])
        runs = np.flatnonzero((lowest <= highest) & (lowest > 0) & (highest < 60))
        # The last runs that fit may already reach into a ramp.
        for run in dict.fromkeys(runs[len(runs) * k // 8 - 1] for k in (8, 6, 4, 2) if len(runs)):
            yield math.exp(lowest[run]), math.exp(highest[run])


def roundest(span: Range, usual: float) -> tuple[int, float]:
    """The rank and the value of the roundest number in a range. Powers of two are round."""
    inside = [value for value in (usual, *_POWERS) if span[0] <= value <= span[1]]
    values = inside + roundness.decimals(span, 8) or [span[0]]
    middle = math.sqrt(span[0] * span[1])
    ranked = (roundness.number(value, usual, _POWERS) for value in values)
    best = min(ranked, key=lambda one: (one.rank, abs(math.log(one.value / middle))))
    if best.rank > _TYPED and span[1] > span[0] * (1 + 1e-6):
        # Nobody typed so many digits, so the middle of the range is the better guess.
        margin = (span[1] - span[0]) / 16
        return best.rank, roundness.ranked((middle - margin, middle + margin))[0].value
    return best.rank, best.value


def _scalings(low: Floats, high: Floats, based: Named) -> Iterator[Named]:
    """Each scaling that fits at one base.

    Each multiplies a frequency by 1 − share × (1 − 1/factor), where the share is set by the
    scaling's other settings. So for given shares, every pair bounds the factor.
    """
    rope, own = based.rope, based.rope.scaling
    unscaled = rope._unscaled().frequencies
    least, most = low / unscaled, high / unscaled
    # At one length NTK is just another base, so only a round base shows that it was left out.
    is_hidden = isinstance(own, (NTK, DynamicNTK)) and based.cost > CHANGE + 0.5
    if own and not is_hidden and (least <= 1).all() and (most >= 1).all():
        yield based.changing("scaling", CHANGE, scaling=None)
    if not 0 < high[0] < 2 * low[0]:
        # Every scaling would fit, as at one token, where no turns can be counted.
        return
    turning = int(np.flatnonzero(least > 0).max(initial=-1)) + 1
    for scaling, cost, changed in _shapes(rope, turning):
        pairs = turning if isinstance(scaling, Proportional) else len(low)
        shares = _shares(scaling, unscaled, rope.base)[:pairs]
        if not (span := _factor_range(least[:pairs], most[:pairs], shares)):
            continue
        is_own = type(scaling) is type(own)
        if is_own and span[0] <= scaling.factor <= span[1]:
            if changed:
                yield based.changing(changed, cost, scaling=scaling)
            continue
        if span[0] <= 1.001 and span[1] >= 0.999 and not isinstance(scaling, Proportional):
            # A factor of 1 is no scaling, which was tried above.
            if span[1] < 2:
                continue
            span = 2, span[1]
        rank, factor = roundest(span, 1.0)
        scaled = scaling._replace(factor=factor)
        start = based.changing(changed, cost) if changed else based
        cost = min(rank / 2, 3) + CHANGE * is_own
        yield start.changing("scaling.factor", cost, span, scaling=scaled)


def _shapes(rope: RoPE, turning: int) -> Iterator[tuple[Any, float, str]]:
    """Scalings whose factor is still to be found, each with its cost and what it changes."""
    own, pairs = rope.scaling, len(rope._unscaled().frequencies)
    yield (own, 0, "") if isinstance(own, Linear) else (Linear(1), CHANGE, "scaling")
    if 0 < turning < pairs:
        fraction = math.nextafter(turning / pairs, 1) if pairs & (pairs - 1) else turning / pairs
        yield Proportional(fraction), CHANGE + 1.5 + (pairs % turning > 0), "scaling"
    for kind, settings in _RAMPS.items() if rope.base > 1 else ():
        others = [{name: value} for name, values in settings.items() for value in values]
        if isinstance(own, kind):
            yield own, 0, ""
            for fields in others + [{"original_length": length} for length in _LENGTHS]:
                ((name, value),) = fields.items()
                ends = [fields.get(key, getattr(own, key)) for key in list(settings)[-2:]]
                is_ordered = ends[0] >= ends[1] if kind is YaRN else ends[0] <= ends[1]
                if value != getattr(own, name) and is_ordered:
                    cost = _LENGTHS[value] if name == "original_length" else name != "truncate"
                    yield own._replace(**fields), CHANGE + cost, f"scaling.{name}"
            continue
        make: Any = kind
        for length, cost in _LENGTHS.items():
            yield make(1, original_length=length), CHANGE + 1 + cost, "scaling"
            if kind is YaRN:
                yield make(1, original_length=length, truncate=False), CHANGE + 2 + cost, "scaling"


def _shares(scaling: Scaling, frequencies: Floats, base: float) -> Floats:
    """How fully each pair is scaled.

    This repeats the ramps of `posenc.scaling` in float64, because thousands are tried. Each
    candidate is checked against its exact frequencies before it is accepted.
    """
    pairs = len(frequencies)
    if isinstance(scaling, YaRN):
        turns = scaling.original_length / math.tau
        betas = scaling.beta_fast, scaling.beta_slow
        first, last = (pairs * math.log(turns / beta, base) for beta in betas)
        if scaling.truncate:
            first, last = math.floor(first), math.ceil(last)
        first, last = max(first, 0), min(last, 2 * pairs - 1)
        shares = (np.arange(pairs) - first) / (last - first or 0.001)
    elif isinstance(scaling, Llama3):
        slow, fast = scaling.low_freq_factor, scaling.high_freq_factor
        shares = (fast - scaling.original_length * frequencies / math.tau) / (fast - slow or 1e-9)
    else:
        return np.ones(pairs)
    return np.asarray(shares.clip(0, 1))


def _factor_range(least: Floats, most: Floats, shares: Floats) -> Range | None:
    """The factors for which 1 − share × (1 − 1/factor) lies in each pair's range."""
    shares = np.maximum(shares, 1e-30)
    lowest, highest = 1 + ((least - 1) / shares).max(), 1 + ((most - 1) / shares).min()
    if lowest > highest or highest <= 1e-6 or shares.max() < 1e-9:
        return None
    return 1 / min(float(highest), 1e6), 1 / max(float(lowest), 1e-6)
