"""Bounds on a table's rounding errors, both from computing it and from storing it."""

from dataclasses import dataclass

import numpy as np

from posenc._arrays import Floats

# The unit roundoff of each dtype, which is the largest relative error of one rounding.
UNIT = {"float64": 2.0**-53, "float32": 2.0**-24, "float16": 2.0**-11, "bfloat16": 2.0**-8}
# The dtypes of full precision, and those of half precision.
WIDE = ("float64", "float32")
HALF = ("float16", "bfloat16")


@dataclass(frozen=True)
class Noise:
    """The error bounds of a table that was computed in one dtype, then rounded to `step`."""

    step: float
    computed_in: str

    @property
    def unit(self) -> float:
        return UNIT[self.computed_in]

    @property
    def farthest(self) -> int:
        """The position beyond which `drift` is so large that any value fits the fastest pair."""
        return round(0.25 / self.unit)

    def floor(self, gain: float) -> float:
        """The most that a value can be off when its angle is exact."""
        return self.step + 8 * min(self.unit, UNIT["float32"]) * abs(gain)

    def drift(self, frequencies: Floats) -> Floats:
        """The largest error in each pair's angle, in radians per unit of position.

        The usual code computes a frequency as exp(i × c). The exponent is rounded up to three times
        (in the logarithm, in c and in i × c), and exp multiplies that relative error by the
        exponent's magnitude. The frequency, the position and their product add up to six more
        roundings.
        """
        magnitudes = np.abs(frequencies)
        exponents = np.log(max(magnitudes.max(), 1e-300) / np.maximum(magnitudes, 1e-300))
        bound: Floats = self.unit * magnitudes * (6 + 3 * exponents)
        return bound


def hidden_by(step: float) -> list[str]:
    """The half-precision dtypes whose rounding of a sine is hidden by storage with this step."""
    return [dtype for dtype in HALF if step >= UNIT[dtype] / 2]


def first_repeat(dtype: str) -> int:
    """The first position that `dtype` rounds to its predecessor."""
    return round(1 / UNIT[dtype]) + 1
