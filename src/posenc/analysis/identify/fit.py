"""Finds the one-axis scheme and the first position that reproduce a sample of rows."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from posenc._arrays import Floats
from posenc._errors import InvalidValueError
from posenc.analysis.identify.geometric import GeometricFit, geometric_fits, roundings
from posenc.analysis.identify.lines import PhaseLines, fit_lines
from posenc.analysis.identify.noise import HALF, UNIT, WIDE, Noise, first_repeat
from posenc.analysis.identify.origin import Origin, origins
from posenc.analysis.identify.pairs import ColumnPairs, column_pairings, wrap
from posenc.analysis.identify.rows import Indices
from posenc.analysis.identify.verify import tolerance
from posenc.schemes.sinusoidal import Sinusoidal

# With fewer rows than this, neither a loose fit nor the lack of a fit means anything.
MIN_ROWS = 8
_ROUND = 3  # settings with at most this many digits look like ones that a person typed
_MANY = 12  # a fit that needs this many more digits than another is only fitting rounding noise
_TRIED = 3  # how many candidates are tried at each stage


@dataclass(frozen=True)
class Fit:
    """A scheme and a first position that fit. `digits` is lower for rounder settings."""

    scheme: Sinusoidal
    start: int
    computed_in: str
    digits: float

    def __str__(self) -> str:
        return f"{self.scheme} from position {self.start:,}"


@dataclass(frozen=True)
class Sample:
    """Some rows of a table: their indices, their values, and the step they were rounded to."""

    rows: Indices
    values: Floats
    step: float

    def only(self, kept: np.ndarray | slice) -> "Sample":
        return Sample(self.rows[kept], self.values[kept], self.step)

    def agreeing(self, scheme: Sinusoidal, start: int, computed_in: str) -> np.ndarray:
        """Which rows equal the scheme's, to within rounding error."""
        positions = self.rows + start
        errors = np.abs(self.values - scheme(positions, dtype="float64"))
        allowed = tolerance(scheme, positions, Noise(self.step, computed_in))
        return np.asarray((errors <= allowed).all(1))

    def allows(self, scheme: Sinusoidal, start: int, computed_in: str) -> bool:
        return bool(self.agreeing(scheme, start, computed_in).all())

    def on_circle(self) -> tuple["Sample", ColumnPairs] | None:
        """Find a pairing of the columns in which sin² + cos² is constant in most rows.

        Returns those rows and their pairs, or None if there is no such pairing.
        """
        for which, pairs in enumerate(column_pairings(self.values)):
            kept = pairs.off_circle() <= 2 * Noise(self.step, "float32").floor(pairs.gain)
            if pairs.gain > self.step and kept.sum() >= max(2, 0.75 * len(kept)):
                sample = self.only(kept)
                return sample, list(column_pairings(sample.values))[which]
        return None


def fit_sample(
    sample: Sample, dtypes: Sequence[str] = (*WIDE, *HALF), *, far: bool = True
) -> Fit | None:
    """Find the likeliest fit, in the first of `dtypes` whose rounding explains the errors.

    With `far`, large first positions are tried too. They come last, because they allow so much
    rounding error that a wrong fit could pass.
    """
    paired = sample.on_circle()
    if paired is None:
        return None
    wide = [dtype for dtype in dtypes if dtype in WIDE]
    stages = [(wide, False), *(([dtype], False) for dtype in dtypes if dtype in HALF), (wide, True)]
    for stage, is_far in stages if far and len(paired[0].rows) >= MIN_ROWS else stages[:-1]:
        best = None
        for dtype in stage:
            with np.errstate(all="ignore"):
                fit = next(_fits(*paired, Noise(sample.step, dtype), far=is_far), None)
            # An unusual base can imitate the rounded frequencies of a round one, so a round fit
            # wins at once.
            if fit is not None and fit.digits <= _ROUND:
                return fit
            if fit is not None and (best is None or fit.digits < best.digits - _MANY):
                best = fit
        if best is not None:
            return best
    return None


def _fits(sample: Sample, pairs: ColumnPairs, noise: Noise, *, far: bool) -> Iterator[Fit]:
    """Yield the fits that agree with the sample to within `noise`, likeliest first."""
    lines = fit_lines(sample.rows, pairs.angles, noise, pairs.gain)
    errors = np.hypot(lines.frequency_error, lines.bias)
    ranked = geometric_fits(pairs, lines.frequency, errors, noise.unit) if lines.steady else []
    if not ranked:
        return
    # In half precision, reproducing a snippet exactly can confirm a first position that an error
    # bound could not.
    farthest = first_repeat(noise.computed_in) if noise.computed_in in HALF else noise.farthest
    for series in ranked[:_TRIED]:
        frequencies = series.frequencies(pairs)
        bias = _bias(noise, frequencies)
        for origin in origins(lines, frequencies, bias, farthest, far=far):
            yield from _checked(sample, pairs, noise, series, origin)
    # Far from position 0, the phases determine the frequencies more precisely than the differences
    # between rows do.
    frequencies = min(ranked, key=lambda series: series.misfit).frequencies(pairs)
    loose = np.hypot(_bias(noise, frequencies), lines.frequency_error)
    for origin in origins(lines, frequencies, loose, farthest, far=far):
        for series in _refined(pairs, lines, noise, frequencies, origin)[:_TRIED]:
            yield from _checked(sample, pairs, noise, series, origin)


def _bias(noise: Noise, frequencies: Floats) -> Floats:
    # The frequencies here are float64 themselves, whatever the table's were.
    return 0.25 * (noise.drift(frequencies) + Noise(0, "float64").drift(frequencies))


def _refined(
    pairs: ColumnPairs, lines: PhaseLines, noise: Noise, frequencies: Floats, origin: Origin
) -> list[GeometricFit]:
    """Fit the frequencies again, now using the phases and the known first position as well."""
    travelled = lines.row + origin.position
    phases = lines.phase_for(frequencies) - origin.quarters * math.pi / 2
    miss = wrap(phases - frequencies * travelled)
    by_phase, by_steps = (travelled / lines.phase_error) ** 2, lines.frequency_error**-2
    evidence = travelled * miss / lines.phase_error**2 + by_steps * wrap(
        lines.frequency - frequencies
    )
    errors = np.hypot((by_phase + by_steps) ** -0.5, _bias(noise, frequencies))
    return geometric_fits(pairs, frequencies + evidence / (by_phase + by_steps), errors, noise.unit)


def _checked(
    sample: Sample, pairs: ColumnPairs, noise: Noise, series: GeometricFit, origin: Origin
) -> Iterator[Fit]:
    """Yield the schemes with these frequencies and this origin that agree with the sample."""
    # Building a scheme's exact plan is slow, so a candidate must first pass in plain float64.
    frequencies, positions = series.frequencies(pairs), sample.rows[:, None] + origin.position
    misses = wrap(pairs.angles - origin.quarters * math.pi / 2 - positions * frequencies)
    allowed = noise.floor(pairs.gain) / pairs.gain + np.abs(positions) * noise.drift(frequencies)
    if (np.abs(misses) > 2 * allowed).any():
        return
    start = math.floor(origin.position)
    try:
        scheme = Sinusoidal(
            pairs.dim,
            base=series.base,
            layout=pairs.layout,
            cos_first=origin.cos_first,
            endpoint=series.endpoint,
            odd=series.odd,
            scale=-series.scale if origin.cos_first else series.scale,
            offset=float(f"{origin.position - start:.{15 - len(str(abs(start)))}f}"),
        )
        for gain in _gains(pairs, noise)[:_TRIED]:
            scheme = replace(scheme, gain=origin.sign * gain)
            if sample.allows(scheme, start, noise.computed_in):
                yield Fit(scheme, start, noise.computed_in, series.digits)
    except InvalidValueError:
        # `Sinusoidal` rejects these settings, so they are not a fit.
        return


def usual_gains(dim: int) -> list[float]:
    return [math.sqrt(square) for square in (dim, 1 / dim, 2 / dim)]


def _gains(pairs: ColumnPairs, noise: Noise) -> list[float]:
    """The gains near the measured one, likeliest first.

    A gain such as √dim ranks between the numbers of one digit and those of two.
    """
    reach = 0.55 * noise.step + 4 * min(noise.unit, UNIT["float32"]) * pairs.gain
    near = [(1.5, root) for root in usual_gains(pairs.dim) if abs(root - pairs.gain) <= reach]
    return [gain for _, gain in sorted([*roundings(pairs.gain, reach), *near])]
