"""The one-axis scheme and first position that reproduce a sample of rows."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from posenc._arrays import Floats
from posenc._errors import InvalidValueError
from posenc.analysis.identify.ladder import Ladder, ladders, roundings
from posenc.analysis.identify.lines import Lines, fit_lines
from posenc.analysis.identify.noise import HALF, UNIT, WIDE, Noise, first_repeat
from posenc.analysis.identify.origin import Origin, origins
from posenc.analysis.identify.pairs import Pairs, readings, wrap
from posenc.analysis.identify.rows import Indices
from posenc.analysis.identify.verify import tolerance
from posenc.schemes.sinusoidal import Sinusoidal

# With fewer rows, a loose fit or the lack of one says nothing.
FEWEST_ROWS = 8
_ROUND = 3  # the most digits of settings that someone would have typed
_MANY = 12  # a fit that needs so many more digits than another only repeats rounding noise
_TRIED = 3  # readings of the frequencies at each stage


@dataclass(frozen=True)
class Fit:
    scheme: Sinusoidal
    start: int
    computed_in: str
    digits: float

    def __str__(self) -> str:
        return f"{self.scheme} from position {self.start:,}"


@dataclass(frozen=True)
class Sample:
    """Some rows of a table, in order, and the step of their rounding."""

    rows: Indices
    values: Floats
    step: float

    def only(self, kept: np.ndarray | slice) -> "Sample":
        return Sample(self.rows[kept], self.values[kept], self.step)

    def agreeing(self, scheme: Sinusoidal, start: int, computed_in: str) -> np.ndarray:
        """Which rows are the scheme's, within rounding."""
        positions = self.rows + start
        errors = np.abs(self.values - scheme(positions, dtype="float64"))
        allowed = tolerance(scheme, positions, Noise(self.step, computed_in))
        return np.asarray((errors <= allowed).all(1))

    def allows(self, scheme: Sinusoidal, start: int, computed_in: str) -> bool:
        return bool(self.agreeing(scheme, start, computed_in).all())

    def on_circle(self) -> tuple["Sample", Pairs] | None:
        """The rows whose pairs all have one radius, where most rows do, and those pairs."""
        for which, pairs in enumerate(readings(self.values)):
            kept = pairs.off_circle() <= 2 * Noise(self.step, "float32").floor(pairs.gain)
            if pairs.gain > self.step and kept.sum() >= max(2, 0.75 * len(kept)):
                sample = self.only(kept)
                return sample, list(readings(sample.values))[which]
        return None


def fit_sample(
    sample: Sample, dtypes: Sequence[str] = (*WIDE, *HALF), *, far: bool = True
) -> Fit | None:
    """The likeliest fit, in the first of the dtypes whose rounding explains the errors.

    A far first position comes last, since the rounding that it allows can excuse much else.
    """
    paired = sample.on_circle()
    if paired is None:
        return None
    wide = [dtype for dtype in dtypes if dtype in WIDE]
    stages = [(wide, False), *(([dtype], False) for dtype in dtypes if dtype in HALF), (wide, True)]
    for stage, is_far in stages if far and len(paired[0].rows) >= FEWEST_ROWS else stages[:-1]:
        best = None
        for dtype in stage:
            with np.errstate(all="ignore"):
                fit = next(_fits(*paired, Noise(sample.step, dtype), far=is_far), None)
            # An odd base can mimic the rounding of a round one's frequencies.
            if fit is not None and fit.digits <= _ROUND:
                return fit
            if fit is not None and (best is None or fit.digits < best.digits - _MANY):
                best = fit
        if best is not None:
            return best
    return None


def _fits(sample: Sample, pairs: Pairs, noise: Noise, *, far: bool) -> Iterator[Fit]:
    lines = fit_lines(sample.rows, pairs.angles, noise, pairs.gain)
    errors = np.hypot(lines.frequency_error, lines.bias)
    ranked = ladders(pairs, lines.frequency, errors, noise.unit) if lines.steady else []
    if not ranked:
        return
    # In half precision a snippet can be repeated, and so confirm a start that no bound would.
    farthest = first_repeat(noise.computed_in) if noise.computed_in in HALF else noise.farthest
    for ladder in ranked[:_TRIED]:
        frequencies = ladder.frequencies(pairs)
        bias = _bias(noise, frequencies)
        for origin in origins(lines, frequencies, bias, farthest, far=far):
            yield from _checked(sample, pairs, noise, ladder, origin)
    # Far from position 0, the phases fix the frequencies better than the steps between rows.
    frequencies = min(ranked, key=lambda ladder: ladder.misfit).frequencies(pairs)
    loose = np.hypot(_bias(noise, frequencies), lines.frequency_error)
    for origin in origins(lines, frequencies, loose, farthest, far=far):
        for ladder in _refined(pairs, lines, noise, frequencies, origin)[:_TRIED]:
            yield from _checked(sample, pairs, noise, ladder, origin)


def _bias(noise: Noise, frequencies: Floats) -> Floats:
    # The frequencies here are float64 themselves, whatever the table's were.
    return 0.25 * (noise.drift(frequencies) + Noise(0, "float64").drift(frequencies))


def _refined(
    pairs: Pairs, lines: Lines, noise: Noise, frequencies: Floats, origin: Origin
) -> list[Ladder]:
    travelled = lines.row + origin.position
    phases = lines.phase_for(frequencies) - origin.quarters * math.pi / 2
    miss = wrap(phases - frequencies * travelled)
    by_phase, by_steps = (travelled / lines.phase_error) ** 2, lines.frequency_error**-2
    evidence = travelled * miss / lines.phase_error**2 + by_steps * wrap(
        lines.frequency - frequencies
    )
    errors = np.hypot((by_phase + by_steps) ** -0.5, _bias(noise, frequencies))
    return ladders(pairs, frequencies + evidence / (by_phase + by_steps), errors, noise.unit)


def _checked(
    sample: Sample, pairs: Pairs, noise: Noise, ladder: Ladder, origin: Origin
) -> Iterator[Fit]:
    # Planning a scheme exactly is slow, so a reading must first pass in plain float64.
    frequencies, positions = ladder.frequencies(pairs), sample.rows[:, None] + origin.position
    misses = wrap(pairs.angles - origin.quarters * math.pi / 2 - positions * frequencies)
    allowed = noise.floor(pairs.gain) / pairs.gain + np.abs(positions) * noise.drift(frequencies)
    if (np.abs(misses) > 2 * allowed).any():
        return
    start = math.floor(origin.position)
    try:
        scheme = Sinusoidal(
            pairs.dim,
            base=ladder.base,
            layout=pairs.layout,
            cos_first=origin.cos_first,
            endpoint=ladder.endpoint,
            odd=ladder.odd,
            scale=-ladder.scale if origin.cos_first else ladder.scale,
            offset=float(f"{origin.position - start:.{15 - len(str(abs(start)))}f}"),
        )
        for gain in _gains(pairs, noise)[:_TRIED]:
            scheme = replace(scheme, gain=origin.sign * gain)
            if sample.allows(scheme, start, noise.computed_in):
                yield Fit(scheme, start, noise.computed_in, ladder.digits)
    except InvalidValueError:
        # A reading past the limits of a scheme is no reading.
        return


def usual_gains(dim: int) -> list[float]:
    return [math.sqrt(square) for square in (dim, 1 / dim, 2 / dim)]


def _gains(pairs: Pairs, noise: Noise) -> list[float]:
    """The gains near the measured one. A root of the width is likelier than two digits."""
    reach = 0.55 * noise.step + 4 * min(noise.unit, UNIT["float32"]) * pairs.gain
    near = [(1.5, root) for root in usual_gains(pairs.dim) if abs(root - pairs.gain) <= reach]
    return [gain for _, gain in sorted([*roundings(pairs.gain, reach), *near])]
