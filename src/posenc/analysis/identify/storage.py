"""Detects the format that a table's values were rounded to, whatever dtype they have now."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from posenc._arrays import Floats
from posenc.analysis.identify.noise import UNIT
from posenc.analysis.rounding import round_to

# The spacing of each dtype's smallest values.
_SUBNORMAL = {"float64": 0.0, "float32": 2.0**-149, "float16": 2.0**-24, "bfloat16": 2.0**-133}
# A format is accepted only if it holds this many distinct values, which is unlikely by chance.
_MIN_VALUES = 3
# About how many rows and columns of a sample are used to detect its format.
_ROWS, _COLUMNS = 32, 64


def spacing(values: Floats | float, dtype: str) -> Floats:
    """The distance from each value to the next larger one of a dtype."""
    exponents = np.frexp(np.maximum(np.abs(values), 1e-300))[1]
    steps: Floats = np.maximum(np.ldexp(UNIT[dtype], exponents), _SUBNORMAL[dtype])
    return steps


@dataclass(frozen=True)
class _DecimalFormat:
    """Text with a fixed number of decimals, or of significant digits."""

    digits: int
    significant: bool

    def place(self, values: Floats | float) -> Floats:
        """The place value of each value's last digit."""
        decades = np.ceil(np.log10(np.maximum(np.abs(values), 1e-200))) * self.significant
        places: Floats = 10.0 ** (decades - self.digits)
        return places

    def holds(self, values: Floats, dtype: str, coarser: int = 1) -> NDArray[np.bool_]:
        place = coarser * self.place(values)
        slack = spacing(values, dtype) * (4 if dtype == "float64" else 1)
        held: NDArray[np.bool_] = np.abs(values - np.rint(values / place) * place) <= slack
        return held


@dataclass(frozen=True)
class Storage:
    """The formats that a table was rounded to. The fields list the most recent first."""

    dtype: str  # the dtype that the table has now
    peak: float  # the largest magnitude in a typical row
    exact: str  # the coarsest dtype that holds the values as they are
    text: _DecimalFormat | None = None
    printed: str | None = None  # a coarser dtype that the values had before they were printed
    shortest: bool = False  # whether they were printed with the fewest digits that identify them

    @property
    def name(self) -> str:
        if self.printed or not self.text:
            return self.printed or self.exact
        return f"{round(-math.log10(self.text.place(self.peak)))} decimals"

    @property
    def step(self) -> float:
        """The spacing of the format at the largest values, which is twice their rounding error."""
        return float(self._spacing(self.peak * (1 - 2.0**-20)))

    def error(self, values: Floats) -> Floats:
        """The most that storing can have moved each value."""
        own = spacing(values, self.dtype) / 2
        if self.name == self.dtype != "bfloat16":
            return own
        # A value that the format does not hold was written later, and never rounded to it.
        held = round_to(values, self.exact) == values
        if self.text:
            held &= self.text.holds(values, self.exact)
        # Weights are often rounded to float16 before bfloat16, which adds an eighth to the error.
        share = 9 / 16 if self.name == "bfloat16" else 1 / 2
        errors: Floats = np.maximum(own, held * share * self._spacing(values))
        return errors

    def _spacing(self, values: Floats | float) -> Floats:
        steps = spacing(values, self.exact)
        if self.text:
            steps = steps + self.text.place(values)
        if self.printed:
            steps = steps + spacing(values, self.printed) * (1 + self.shortest)
        return steps


def storage_of(values: Floats, dtype: str) -> Storage:
    """Find the coarsest format that holds every value, small or large, in most of the rows."""
    dtype = dtype if dtype in UNIT else "float64"
    peaks = np.abs(values).max(1)
    if peaks.max() < 1e-150:
        return Storage(dtype, 0.0, dtype)
    peak = float(np.quantile(peaks[peaks > 0], 0.75, method="higher"))
    values = values[peaks > 0]
    # An odd stride samples both sines and cosines.
    values = values[:: len(values) // _ROWS + 1, :: values.shape[1] // _COLUMNS | 1]
    # Values such as 1 and 0.75 fit every format, so they are not evidence for any.
    informative = np.frexp(values)[0] * 16 % 1 != 0
    exact = next(
        name
        for name in reversed(UNIT)
        if name == dtype or _format_fits(values, round_to(values, name) == values, informative)
    )
    text = _text_of(values, peak, exact)
    if text is None:
        return Storage(dtype, peak, exact)
    for name in ("bfloat16", "float16", "float32"):
        nearest, place = round_to(values, name), text.place(values)
        if UNIT[name] <= UNIT[exact] or spacing(peak, name) < 2 * text.place(peak):
            break
        if name != "bfloat16":
            # NumPy prints a float with the fewest digits that tell it from its neighbours.
            spelled = nearest.astype(name).astype(str).astype(float)
            if _format_fits(values, round_to(spelled, exact) == values, informative):
                return Storage(dtype, peak, exact, None, name, shortest=True)
        held = np.abs(nearest - values) <= 0.51 * place
        if _format_fits(values, held, informative & (spacing(values, name) > 2 * place)):
            return Storage(dtype, peak, exact, text, name)
    return Storage(dtype, peak, exact, text)


def _text_of(values: Floats, peak: float, dtype: str) -> _DecimalFormat | None:
    """The decimal format with the fewest digits that holds the values, or None if none does."""
    decade = math.ceil(math.log10(peak))
    for digits in range(max(decade, 0) + 1, 16):
        texts = (
            _DecimalFormat(digits - decade, significant=False),
            _DecimalFormat(digits, significant=True),
        )
        text = max(texts, key=lambda text: text.holds(values, dtype).all(1).sum())
        visible = text.place(values) >= 16 * spacing(values, dtype)
        if _format_fits(
            values, text.holds(values, dtype), visible & ~text.holds(values, dtype, 10)
        ):
            return text
    return None


def _format_fits(values: Floats, held: NDArray[np.bool_], informative: NDArray[np.bool_]) -> bool:
    """Whether a format holds most rows, and enough informative values to rule out chance."""
    informative_rows = informative.any(1)
    held_rows = np.asarray(held.all(1)) & informative_rows
    distinct = np.unique(np.abs(values[held_rows][informative[held_rows]]))
    # A slow sine grows in equal steps, so one such column alone can look like rounded decimals.
    columns = informative[held_rows].any(0).sum()
    enough = len(distinct) >= _MIN_VALUES and columns >= min(2, values.shape[1])
    return bool(enough and 2 * held_rows.sum() > informative_rows.sum())
