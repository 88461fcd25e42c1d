"""Reproduces the angles of commonly pasted code, with each step rounded to half precision.

An error bound for those roundings leaves the base uncertain by a tenth or more. Reproducing them
exactly narrows it much further.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np

from posenc._arrays import Floats
from posenc.analysis.identify.rows import Indices
from posenc.analysis.rounding import round_to

SNIPPETS = 15


def rounded_frequencies(bases: Floats, index: Indices, steps: float, dtype: str) -> Floats:
    """base^(−index/steps) from each usual snippet, in shape (snippets, bases, pairs)."""
    return np.stack(list(_snippets(bases[:, None], index, steps, dtype)))


def _snippets(base: Floats, index: Indices, steps: float, dtype: str) -> Iterator[Floats]:
    r = partial(round_to, dtype_name=dtype)
    yield base ** (-index / steps)
    yield r(base ** (-index / steps))
    i, log = r(index), np.log(base)
    share = r(i / steps)
    # torch keeps a Python number in float32, where NumPy and JAX round it like the array.
    for slope in (log / steps, r(log / steps), r(r(np.log(r(base))) / steps)):
        yield r(np.exp(-r(i * slope)))
    for constant in (log, r(log)):
        yield r(np.exp(-r(r(i * constant) / steps)))
        yield r(np.exp(-r(share * constant)))
    for constant in (base, r(base)):
        yield r(constant**-share)
        yield r(1 / r(constant**share))
        yield 1 / r(constant**share)


def rounded_angles(positions: Floats, scale: float, frequencies: Floats, dtype: str) -> Floats:
    """Three versions of the angles, stacked on a new first axis.

    The first rounds both the positions and the product, the second only the positions, and the
    third neither.
    """
    r = partial(round_to, dtype_name=dtype)
    product = r(r(positions) * scale) * frequencies
    return np.stack([r(product), product, positions * scale * frequencies])
