"""The angles that people's own code gives, when each of its steps is rounded to half precision.

A bound on those roundings leaves the base open by a tenth or more. Repeating them does not.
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
    """The angles with the positions and the product rounded, the positions alone, and neither."""
    r = partial(round_to, dtype_name=dtype)
    product = r(r(positions) * scale) * frequencies
    return np.stack([r(product), product, positions * scale * frequencies])
