"""What can still be said of a table that no scheme reproduces."""

import numpy as np

from posenc._arrays import Floats
from posenc.analysis.identify.fit import MIN_ROWS, Fit, Sample, fit_sample
from posenc.analysis.identify.geometric import geometric_fits
from posenc.analysis.identify.lines import fit_lines
from posenc.analysis.identify.noise import Noise
from posenc.analysis.identify.pairs import column_pairings
from posenc.analysis.identify.rows import Rows
from posenc.analysis.identify.storage import Storage

_SINUSOID_ROWS = 256


def signs_of_formula(rows: Rows, sample: Sample, storage: Storage) -> str | None:
    """Describe what suggests that the table is not learned, or return None if nothing does."""
    values = sample.values
    if rows.count == 1:
        return "one row shows no frequencies, so the numbers cannot tell; give at least two rows"
    if len(values) < 2 or (values == values[0]).all():
        return "the rows that were sampled are all the same or all zero, so they tell no positions"
    paired = sample.on_circle()
    if paired is not None and (rows.dim > 2 or rows.count >= MIN_ROWS):
        on_circle, pairs = paired
        found = f"its columns are {pairs.layout} pairs of a sine and a cosine"
        noise = Noise(sample.step, "float32")
        with np.errstate(all="ignore"):
            lines = fit_lines(on_circle.rows, pairs.angles, noise, pairs.gain)
            errors = np.hypot(lines.frequency_error, lines.bias)
            geometric = lines.steady and geometric_fits(pairs, lines.frequency, errors, noise.unit)
        if not lines.steady:
            return f"{found}, but its rows are not evenly spaced positions, so the base is unknown"
        frequencies = np.abs(lines.frequency)
        found += f" that turn by {frequencies[0]:.4g} to {frequencies[-1]:.4g} radians a row"
        if geometric:
            return f"{found}, but no first position that was tried gives every column"
        return f"{found}, but those frequencies are not the powers of one base, as if scaled"
    head = rows.take(range(min(rows.count, _SINUSOID_ROWS, max(2**22 // rows.dim, MIN_ROWS))))
    if _are_sinusoids(head[np.argmax(head.any(1)) :], storage.step * (storage.text is not None)):
        return (
            "each column is a sinusoid, but the columns do not pair up as a sine and a cosine of "
            "one frequency in a known layout; they may be reordered, or have an exponent each"
        )
    norms = np.linalg.norm(values, axis=1)
    if np.ptp(norms) <= 2 * sample.step * np.sqrt(rows.dim) and np.ptp(norms) < 0.01 * norms.max():
        return (
            "its rows all have one norm, as sines and cosines in any order do, but fit no "
            "convention; the numbers cannot tell such a table from a normalised learned one"
        )
    if rows.count < MIN_ROWS:
        return f"no sinusoidal convention fits, and {rows.count} rows are too few to tell more"
    return None


def nearest_fit(sample: Sample) -> Fit | None:
    """Find a scheme that the table is close to, as when training started from its values."""
    for pairs in () if sample.on_circle() else column_pairings(sample.values):
        stray = float(np.quantile(pairs.off_circle(), 0.95))
        if sample.step < stray < pairs.gain / 2:
            fit = fit_sample(Sample(sample.rows, sample.values, 2 * stray), ["float32"])
            if fit is not None:
                return fit
    return None


def _are_sinusoids(values: Floats, step: float) -> bool:
    """Whether nearly every column is a sinusoid.

    Only in a sinusoid is x[p − k] + x[p + k] a fixed multiple of x[p]. Any smooth column passes
    this test for k = 1, so a large k is tried too.
    """
    if len(values) < MIN_ROWS:
        return False
    passed = np.ones(values.shape[1], bool)
    for lag in (1, len(values) // 4):
        middle, sums = values[lag:-lag], values[: -2 * lag] + values[2 * lag :]
        power = np.maximum((middle**2).mean(0), 1e-300)
        left = sums - middle * (sums * middle).mean(0) / power
        passed &= np.sqrt((left**2).mean(0)) <= 0.02 * np.sqrt(power) + step
    return bool(passed.mean() >= 0.9)
