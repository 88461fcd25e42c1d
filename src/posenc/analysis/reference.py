"""The sinusoidal formula, written out in 90 digits and as the usual float32 snippet.

Neither version uses the kernels or a scheme's plan, so both are independent checks of them.
"""

import functools
import itertools
import math
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from posenc._arrays import Floats
from posenc._plan.precise import TURN, precision
from posenc.schemes.sinusoidal import Sinusoidal

_NEGLIGIBLE = Decimal("1e-34")


class ReferenceFormula(NamedTuple):
    """The terms of a scheme's formula, for each pair.

    Pair i has the frequency scale × base^(−exponents[i]), and reads the coordinate axes[i].
    """

    exponents: NDArray[np.int64]  # (pairs, 2): numerator and denominator
    axes: NDArray[np.intp]
    # The column of each pair's sine and cosine. An odd width cuts off any column from `dim` on.
    sines: NDArray[np.intp]
    cosines: NDArray[np.intp]
    dim: int

    def rows(self, sin: Any, cos: Any) -> Any:
        """Arrange the pairs' values, of shape (..., pairs), as rows."""
        rows = np.zeros((*sin.shape[:-1], max(self.dim, 2 * len(self.exponents))), sin.dtype)
        rows[..., self.sines], rows[..., self.cosines] = sin, cos
        return rows[..., : self.dim]

    @property
    def complete(self) -> NDArray[np.bool_]:
        """Which pairs have both of their columns."""
        return np.maximum(self.sines, self.cosines) < self.dim


@functools.lru_cache(maxsize=4)
def formula_of(scheme: Sinusoidal) -> ReferenceFormula:
    if scheme._axes is not None:
        widths = [2 * pairs for pairs in scheme._axes._series_sizes()]
    elif scheme.dim % 2 and scheme.odd != "exact":
        widths = [scheme.dim + 1 if scheme.odd == "crop" else scheme.dim - 1]
    else:
        widths = [scheme.dim]
    exponents: list[tuple[int, int]] = []
    columns = []
    for width in widths:
        pairs, left = (width + 1) // 2, 2 * len(exponents)
        for i in range(pairs):
            exponents.append((i, max(pairs - 1, 1)) if scheme.endpoint else (2 * i, width))
            first, second = (i, pairs + i) if scheme.layout == "half" else (2 * i, 2 * i + 1)
            columns.append((left + first, left + second))
    firsts, seconds = np.array(columns, dtype=np.intp).reshape(-1, 2).T
    sines, cosines = (seconds, firsts) if scheme.cos_first else (firsts, seconds)
    axes = scheme._axes._pair_coordinates() if scheme._axes else [0] * len(exponents)
    fractions = np.array(exponents, dtype=np.int64).reshape(-1, 2)
    return ReferenceFormula(fractions, np.array(axes, dtype=np.intp), sines, cosines, scheme.dim)


def exact_frequencies(scheme: Sinusoidal) -> list[Decimal]:
    with precision():
        log_base = Decimal(scheme.base).ln()
        return [
            Decimal(scheme.scale) * (-log_base * numerator / denominator).exp()
            for numerator, denominator in formula_of(scheme).exponents.tolist()
        ]


def sin_cos(angle: Decimal) -> tuple[Decimal, Decimal]:
    """Compute the sine and cosine by Taylor series, to more than 30 decimal places."""
    with precision() as context:
        angle = angle.remainder_near(TURN)
        context.prec = 38
        angle = +angle
        sin, cos, term = Decimal(0), Decimal(0), Decimal(1)
        for n in itertools.count(1, 2):
            cos += term
            term = term * angle / n
            sin += term
            term = -term * angle / (n + 1)
            if abs(term) < _NEGLIGIBLE:
                break
        return sin, cos


def exact_rows(scheme: Sinusoidal, positions: Any) -> Floats:
    """`scheme(positions)`, correctly rounded to float64. Each pair takes tens of microseconds.

    >>> exact_rows(Sinusoidal(2), [10**15]).round(6).tolist()
    [[0.858273, -0.513194]]
    """
    formula, frequencies = formula_of(scheme), exact_frequencies(scheme)
    read = _coordinates(scheme, formula, positions)
    sin, cos = np.empty((2, *read.shape))
    with precision():
        offset, gain = Decimal(scheme.offset), Decimal(scheme.gain)
        for index in np.ndindex(read.shape):
            angle = (Decimal(read[index].item()) + offset) * frequencies[index[-1]]
            sin[index], cos[index] = (float(gain * value) for value in sin_cos(angle))
    rows: Floats = formula.rows(sin, cos)
    return rows


def float32_rows(scheme: Sinusoidal, positions: Any) -> NDArray[np.float32]:
    """The rows that the usual snippet gives, with exp and log and every step in float32."""
    formula = formula_of(scheme)
    single = np.float32
    with np.errstate(all="ignore"):
        numerator, denominator = formula.exponents.T
        frequencies = np.exp(
            numerator.astype(single) * (-math.log(scheme.base) / denominator).astype(single)
        )
        read = _coordinates(scheme, formula, np.asarray(positions).astype(single))
        angles = single(scheme.scale) * (read + single(scheme.offset)) * frequencies
        rows: NDArray[np.float32] = formula.rows(np.sin(angles), np.cos(angles))
        return rows * single(scheme.gain)


def _coordinates(scheme: Sinusoidal, formula: ReferenceFormula, positions: Any) -> Any:
    """The coordinate that each pair reads: shape (..., pairs)."""
    positions = np.asarray(positions)
    return (positions if scheme._axes else positions[..., None])[..., formula.axes]
