"""How far rounding can move a table's values: once stored, and while they were computed."""

from dataclasses import dataclass

import numpy as np

from posenc._arrays import Floats

# The largest relative error of one rounding.
UNIT = {"float64": 2.0**-53, "float32": 2.0**-24, "float16": 2.0**-11, "bfloat16": 2.0**-8}
WIDE = ("float64", "float32")
HALF = ("float16", "bfloat16")


@dataclass(frozen=True)
class Noise:
    """The errors of a table that was computed in one dtype and stored with one step."""

    step: float
    computed_in: str

    @property
    def unit(self) -> float:
        return UNIT[self.computed_in]

    @property
    def farthest(self) -> int:
        """The first position past which `drift` would excuse any value of the fastest pair."""
        return round(0.25 / self.unit)

    def floor(self, gain: float) -> float:
        """The most that a value can be off when its angle is exact."""
        return self.step + 8 * min(self.unit, UNIT["float32"]) * abs(gain)

    def drift(self, frequencies: Floats) -> Floats:
        """The most that an angle can be off, in radians for each position counted.

        The usual code takes exp(i × c): up to three roundings of the exponent, those of the
        logarithm, of c and of i × c, which exp magnifies by its size; and up to six
        more of the frequency, the position and their product.
        """
        speeds = np.abs(frequencies)
        exponents = np.log(max(speeds.max(), 1e-300) / np.maximum(speeds, 1e-300))
        bound: Floats = self.unit * speeds * (6 + 3 * exponents)
        return bound


def hidden_by(step: float) -> list[str]:
    """The half dtypes whose rounding of a sine is no larger than a storage's with this step."""
    return [dtype for dtype in HALF if step >= UNIT[dtype] / 2]


def first_repeat(dtype: str) -> int:
    """The first position that `dtype` rounds to its predecessor."""
    return round(1 / UNIT[dtype]) + 1
