"""Measures the range of each pair's frequency, with the first position and the precision.

An angle is known only up to whole turns. Near positions give a frequency roughly, that tells how
many turns were made by farther ones, and those give it more exactly.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from posenc._arrays import Floats
from posenc.analysis.identify.noise import UNIT
from posenc.analysis.identify.storage import spacing
from posenc.analysis.rotation.port import Angles, Fault
from posenc.analysis.rounding import round_to

Bounds = tuple[Floats, Floats]

# Every bfloat16 number of this size is also a float16, so the coarser is tried first.
_HALF = ("bfloat16", "float16")
# Angles count as half precision only if they are numbers of that dtype, against odds of this many
# bits. With fewer than `_SURE`, their frequencies must also be a formula's, rounded once.
_POSSIBLE, _SURE = 4, 16


@dataclass(frozen=True)
class Measurement:
    """One way to read the angles, and the frequencies that it leads to.

    Attributes:
        low, high: The range of each pair's frequency.
        start: What is added to the positions.
        direction: -1 if the pairs turn backward.
        swapped: Whether cos and sin have changed places.
        rounded: What was rounded to `dtype`: "positions", "frequencies" or "angles".
        roundings: How many roundings to `dtype` may separate a frequency from its formula.
        doubt: What to add to the cost, because the evidence is thin or the bounds are loose.
    """

    low: Floats
    high: Floats
    start: float = 0
    direction: int = 1
    swapped: bool = False
    dtype: str = "float32"
    rounded: tuple[str, ...] = ()
    roundings: Floats | float = 0
    doubt: float = 0

    @property
    def faults(self) -> Iterator[Fault]:
        if self.swapped:
            yield Fault("swapped", "has cos and sin swapped", "exchange them")
        if self.direction < 0:
            cause = "turns its pairs in the opposite direction, by minus the angle"
            yield Fault("direction", cause, "negate sin: (x1 cos - x2 sin, x2 cos + x1 sin)")

    @property
    def changed(self) -> list[str]:
        """The settings in which this is not what a correct port does."""
        flags = {"start": self.start != 0, "precision": bool(self.rounded)}
        return [fault.setting for fault in self.faults] + [key for key in flags if flags[key]]

    def positions(self, angles: Angles) -> Floats:
        positions = angles.positions + self.start
        return round_to(positions, self.dtype) if "positions" in self.rounded else positions

    def phases(self, angles: Angles) -> Floats:
        phases = angles.phases
        return self.direction * (math.pi / 2 - phases if self.swapped else phases)

    def drift(self, frequencies: Floats) -> Floats:
        """The most that computing can move an angle, for each unit of position."""
        products = 3 * UNIT[self.dtype] * frequencies if "angles" in self.rounded else 0
        return float32_drift(frequencies) + products

    def strays(self, angles: Angles, frequencies: Floats, slack: float = 1) -> NDArray[np.bool_]:
        """Which tokens are not turned at these frequencies."""
        positions = self.positions(angles)[:, None]
        drift = self.drift(frequencies) + self.roundings * _rounding(frequencies, self.dtype)
        with np.errstate(invalid="ignore"):
            apart = abs(wrap(self.phases(angles) - positions * frequencies))
            return ~np.asarray((apart <= slack * (angles.errors + abs(positions) * drift)).all(1))


def wrap(angles: Floats) -> Floats:
    return angles - math.tau * np.rint(angles / math.tau)


def float32_drift(frequencies: Floats) -> Floats:
    """The most that the usual float32 code is off, in radians for each unit of position.

    A rounded exponent costs its own size in roundings, and a scaling's ramp multiplies that. Code
    that gets each angle from the last pair's, as llama.cpp does, rounds twice more for each pair.
    """
    exponents = abs(np.log(np.maximum(frequencies, 1e-300)))
    roundings = 8 + 16 * exponents + 2 * np.arange(len(frequencies))
    return np.asarray(UNIT["float32"] * frequencies * roundings)


def _rounding(frequencies: Floats, dtype: str) -> Floats:
    return np.maximum(UNIT[dtype] * frequencies, spacing(0.0, dtype) / 2)


def measure(angles: Angles, expected: Floats, dtype: str) -> Iterator[Measurement]:
    """Every reading of the angles in which they were computed in `dtype`, or more exactly.

    `expected` frequencies help where the positions are too far apart to count the turns.
    """
    steps = np.diff(np.unique(np.append(angles.positions, 0)))
    limit = np.full(len(expected), max(2.5 / steps.min(initial=np.inf), 1.05))
    if abs(angles.positions[0]) > 1024:
        # So far out, the drift of a fast pair would hide every pair. Any base is at least 10.
        limit *= 0.1 ** np.linspace(0, 1, len(limit), endpoint=False)
    rounded = ("angles",) * (dtype != "float32")
    plain = Measurement(-limit, limit, dtype=dtype, rounded=rounded)
    if dtype == "float32":
        # A pair that makes half a turn between two tokens cannot be measured, only guessed: the
        # exponent may lack its minus, or a scaling may multiply where it should divide.
        ratios = np.maximum(expected, 1e-30) / expected.max(initial=1e-30)
        guesses, margin = [1 / ratios, *(k * ratios for k in (3, 4, 8, 16, 32))], 1.0001
    else:
        guesses, margin = [expected], 1.25
    guesses = [one for one in guesses if dtype != "float32" or one.max() > limit[0]]
    seeds = [plain, *(replace(plain, low=one / margin, high=one * margin) for one in guesses)]
    for seed in seeds:
        for reading in _readings(seed, angles, expected):
            found = _bounded(reading, angles)
            if found and (found.high >= 0).all():
                yield from with_rounding(found) if dtype == "float32" else _half(found, angles)


def _readings(seed: Measurement, angles: Angles, expected: Floats) -> Iterator[Measurement]:
    """The seed with each direction and start that is worth trying."""
    slopes = None
    for margin in (8, 256, 2**17):
        slopes = slopes or _frequency_bounds(seed, angles, margin)
    if slopes is None:
        return
    for swapped in (False, True):
        for direction in (1, -1):
            reading = replace(seed, direction=direction, swapped=swapped)
            is_mirrored = swapped == (direction > 0)
            low, high = (-slopes[1], -slopes[0]) if is_mirrored else slopes
            if (high < 0).any():
                continue
            first = reading.phases(angles[:1])[0], angles.errors[0]
            known = [(low, high)]
            if ((low <= expected) & (expected <= high)).all():
                known.append((expected, expected))
            at = angles.positions[0]
            starts = [q - at for bounds in known for q in locate(reading, *first, bounds, at)]
            for start in dict.fromkeys([0, *starts]):
                yield replace(reading, start=int(start) if start % 1 == 0 else round(start, 6))


def locate(
    reading: Measurement, phases: Floats, errors: Floats, frequencies: Bounds, near: float
) -> list[float]:
    """The few positions, a round distance from `near`, at which one token has these phases."""
    low, high = frequencies
    levers = ((low + high) / 2)[:, None]
    spread = ((high - low) / 2 + reading.drift(abs(high)))[:, None]
    for reach in (4, 2**7, 2**10, 2**13, 2**16, 2**20):
        found = _narrow(
            phases[:, None],
            levers,
            lambda farthest: errors[:, None] + spread * farthest,
            (np.array([near - reach]), np.array([near + reach])),
        )
        if found and found[1][0] - found[0][0] < 6:
            first, last = found[0][0] - near, found[1][0] - near
            for step in (1, 2, 4, 10, 100):
                steps = range(math.ceil(first * step), math.floor(last * step) + 1)
                if steps:
                    return [float(near + k / step) for k in steps]
    return []


def _bounded(reading: Measurement, angles: Angles) -> Measurement | None:
    found = _frequency_bounds(reading, angles)
    return found and replace(reading, low=found[0], high=found[1])


def _frequency_bounds(reading: Measurement, angles: Angles, margin: int = 0) -> Bounds | None:
    """The frequencies that fit. With a `margin`, the start may be anything up to that size."""
    positions, phases, errors = reading.positions(angles), reading.phases(angles), angles.errors
    if not np.isfinite(positions).all():
        return None
    sizes = abs(positions) + margin
    later = np.tile(np.arange(1, len(positions)), 2)
    earlier = np.concatenate([np.arange(len(positions) - 1), np.zeros(len(positions) - 1, int)])
    rows = [
        [values[later] + sign * values[earlier], *([] if margin else [values])]
        for values, sign in ((phases, -1), (positions, -1), (errors, 1), (sizes, 1))
    ]
    phases, levers, errors, sizes = map(np.concatenate, rows)
    return _narrow(
        phases,
        levers[:, None],
        lambda fastest: errors + sizes[:, None] * reading.drift(fastest),
        (reading.low, reading.high),
    )


def _narrow(
    phases: Floats, levers: Floats, errors_at: Callable[[Floats], Floats], bounds: Bounds
) -> Bounds | None:
    """Narrow each column's bounds on u, where lever × u = phase in each row, up to whole turns.

    `errors_at` gives the errors of the phases from a bound on |u|. The result is None if some
    column has no solution.
    """
    low, high = bounds
    levers = np.where(levers == 0, 1e-30, levers)
    for _ in range(40):
        middle, radius = (low + high) / 2, (high - low) / 2
        errors = errors_at(np.maximum(abs(low), abs(high)))
        errors = np.where(radius * abs(levers) + errors < math.pi, errors / abs(levers), np.inf)
        centres = middle + wrap(phases - middle * levers) / levers
        low = np.maximum(low, (centres - errors).max(0, initial=-np.inf))
        high = np.minimum(high, (centres + errors).min(0, initial=np.inf))
        if (low > high).any():
            return None
        if (high - low >= 1.8 * radius).all():
            break
    return low, high


def with_rounding(found: Measurement) -> Iterator[Measurement]:
    """A measurement, and the same with rounded frequencies if they are numbers of a half dtype."""
    yield found
    middle, radius = (found.low + found.high) / 2, (found.high - found.low) / 2
    for dtype in (found.dtype,) if found.rounded else _HALF:
        if (bits := _evidence(middle, radius, dtype)) >= 0:
            rounded = replace(found, dtype=dtype, rounded=(*found.rounded, "frequencies"))
            yield from _widened(rounded, bits)
            return


def _half(found: Measurement, angles: Angles) -> Iterator[Measurement]:
    """Keep a reading in half precision only if the positions or the angles show that dtype."""
    exact = replace(found, rounded=("positions",))
    is_changed = (exact.positions(angles) != found.positions(angles)).any()
    if is_changed and (bounded := _bounded(exact, angles)):
        yield from with_rounding(bounded)
        return
    positions, middle = found.positions(angles)[:, None], (found.low + found.high) / 2
    spread = abs(positions) * ((found.high - found.low) / 2 + found.drift(abs(middle)))
    unwrapped = positions * middle + wrap(found.phases(angles) - positions * middle)
    errors = np.where(spread + angles.errors < math.pi, angles.errors, np.inf)
    if (bits := _evidence(unwrapped, errors, found.dtype)) >= _POSSIBLE:
        yield from _widened(found, bits)


def _evidence(values: Floats, errors: Floats, dtype: str) -> float:
    """The odds, in bits, that values with these errors are numbers of `dtype` by more than chance.

    They are negative if some value is no such number.
    """
    if (abs(round_to(values, dtype) - values) > errors).any():
        return -1
    # Whole numbers, such as the angles of the first pair, are in every dtype.
    telling = abs(values - np.rint(values)) > errors
    odds = spacing(values[telling], dtype) / (2 * errors[telling])
    return float(np.log2(np.maximum(odds, 1)).sum())


def _widened(found: Measurement, bits: float) -> Iterator[Measurement]:
    """Widen the ranges of rounded frequencies to hold those of the formula.

    The formula may be rounded once, or at each step, where exp multiplies the exponent's error.
    """
    exponents = abs(np.log(np.maximum(found.high, 1e-30)))
    ways: list[tuple[Floats | float, float]] = [(1, 0), (3, 0.5), (4 + 3 * exponents, 1)]
    for roundings, doubt in ways if bits >= _SURE else [(1, 0.5)]:
        slack = roundings * _rounding(found.high, found.dtype)
        low, high = found.low - slack, found.high + 1.25 * slack
        yield replace(found, low=low, high=high, roundings=roundings, doubt=doubt)
