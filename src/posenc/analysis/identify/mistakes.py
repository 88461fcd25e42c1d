"""Recognises the tables that come from common mistakes in writing the formula."""

import itertools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from posenc._arrays import Floats
from posenc.analysis.identify.fit import Sample
from posenc.analysis.identify.geometric import USUAL_BASE
from posenc.analysis.identify.noise import UNIT, Noise, hidden_by
from posenc.analysis.identify.origin import USUAL_STARTS
from posenc.analysis.identify.roundness import ONE_DIGIT, USUAL, number
from posenc.schemes.base import LAYOUTS
from posenc.schemes.sinusoidal import Sinusoidal


class _Mistake(NamedTuple):
    # The exponent e of a column's frequency base^−e, from its pair i, its index j and the width d.
    exponent: Callable[[Floats, Floats, float], Floats]
    what: str
    # Whether sine and cosine alternate by "column" or by "position". None means that they do not
    # alternate.
    cosine_by: str | None = "column"


_MULTIPLIES = (
    "multiplies the position by base^(2i/d) instead of dividing by it, as when the exponent lacks "
    "its minus sign"
)
# These only raise the base to a power, and so give the table of another `Sinusoidal`.
_POWERS = {
    -1.0: _MULTIPLIES,
    0.5: "has the exponent i/d in place of 2i/d",
    2.0: "has the exponent 4i/d, as when the index of the sine's column is doubled like a pair's",
    1 / math.log(10): "takes log10 of the base where exp needs the natural logarithm",
    1 / math.log(2): "takes log2 of the base where exp needs the natural logarithm",
}
_OWN_INDEX = "uses each column's own index j in place of its pair's index i, in the exponent"
_APART = "so a sine and its cosine have different frequencies"
_MISTAKES = (
    *(_Mistake(lambda i, j, d, k=k: k * 2 * i / d, what) for k, what in _POWERS.items()),  # type: ignore[misc]
    _Mistake(lambda i, j, d: j / d, f"{_OWN_INDEX} j/d, {_APART}"),
    _Mistake(lambda i, j, d: 2 * j / d, f"{_OWN_INDEX} 2j/d, {_APART}"),
    _Mistake(lambda i, j, d: -j / d, f"{_MULTIPLIES}, and {_OWN_INDEX} j/d"),
    _Mistake(lambda i, j, d: -2 * j / d, f"{_MULTIPLIES}, and {_OWN_INDEX} 2j/d"),
    _Mistake(
        lambda i, j, d: 2 * i / d, "takes the same one of sine and cosine in every column", None
    ),
    _Mistake(
        lambda i, j, d: 2 * i / d,
        "alternates sine and cosine from row to row, instead of from column to column",
        "position",
    ),
)
_NO_EXPONENT = "has the exponent 0 in every column, as when 2i/d is an integer division"
_BASES = np.array([USUAL_BASE, *(k * 10.0**e for e in range(2, 7) for k in (1, 2, 5))])
_MAX_COLUMNS = 64


def mistake_behind(scheme: Sinusoidal) -> str | None:
    """Describe the mistake that would turn a rounder base into this scheme's, if there is one."""
    if scheme.base == 1:
        return f"its formula {_NO_EXPONENT}"
    own = number(scheme.base, USUAL_BASE).rank
    for power, what in _POWERS.items() if own != USUAL else ():
        meant = _BASES[np.isclose(_BASES**power, scheme.base, rtol=1e-4, atol=0)]
        if meant.size and (own > ONE_DIGIT or power < 0 or meant[0] == USUAL_BASE):
            return f"if base {meant[0]:,.0f} was meant, its formula {what}"
    return None


def mistake_in(sample: Sample) -> str | None:
    """Describe the mistake that gives these rows, trying common bases and first positions."""
    dim = sample.values.shape[1]
    if dim < 4 or dim % 2:
        return None
    j = np.arange(0, dim, dim // _MAX_COLUMNS | 1)
    values = sample.values[:, j]
    dtypes = ["float32", *hidden_by(sample.step)]
    by = np.array([one.cosine_by for one in _MISTAKES])[:, None, None]
    ways = itertools.product(dtypes, USUAL_STARTS, LAYOUTS, (False, True), (0, 2))
    for dtype, start, layout, cos_first, shortened in ways:
        i, second = (j // 2, j % 2) if layout == "interleaved" else (j % (dim // 2), 2 * j // dim)
        exponents = np.stack([one.exponent(i, j, dim - shortened) for one in _MISTAKES])
        logs = -exponents[:, None] * np.log(_BASES)[:, None]
        frequencies = np.exp(logs)
        drift = UNIT[dtype] * frequencies * (6 + 3 * np.abs(logs))
        fitting, informative = np.ones(logs.shape[:2], bool), np.zeros(logs.shape[:2])
        for position, row in zip(sample.rows + start, values, strict=True):
            allowed = Noise(sample.step, dtype).floor(1) + position * drift[fitting]
            is_second = np.where(by == "column", second, (by == "position") * (position % 2))
            phases = np.broadcast_to((is_second != cos_first) * math.pi / 2, logs.shape)
            errors = np.abs(np.sin(position * frequencies[fitting] + phases[fitting]) - row)
            informative[fitting] += ((allowed < 0.1) & (i > 0)).sum(1) * (position > 0)
            fitting[fitting] = (errors <= allowed).all(1)
            if not fitting.any():
                break
        found = np.argwhere(fitting & (informative >= 12))
        if found.size:
            which, base = found[0]
            return f"its formula, with base {_BASES[base]:,.0f}, {_MISTAKES[which].what}"
    return None
