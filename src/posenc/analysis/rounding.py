"""Rounding to each float dtype, with NumPy alone."""

from typing import Any

import numpy as np

from posenc import _checks
from posenc._arrays import FLOATS, Floats

DTYPES = tuple(FLOATS)

_BFLOAT16_BITS = 8
_BFLOAT16_LEAST_EXPONENT = -133


def round_to(values: Any, dtype_name: str) -> Floats:
    """Round to the nearest value of a dtype, with ties to even, and return float64.

    A value that is too large for the dtype becomes infinite.

    >>> round_to([257.0, 259.0], "bfloat16").tolist()
    [256.0, 260.0]
    """
    _checks.choice("dtype", dtype_name, DTYPES)
    exact = np.asarray(values, dtype=np.float64)
    with np.errstate(over="ignore", under="ignore", invalid="ignore"):
        if dtype_name == "bfloat16":
            last_place = np.maximum(np.frexp(exact)[1] - _BFLOAT16_BITS, _BFLOAT16_LEAST_EXPONENT)
            exact = np.ldexp(np.rint(np.ldexp(exact, -last_place)), last_place)
            # float32 holds every bfloat16 and has the same range, so it only adds the overflow.
            dtype_name = "float32"
        return np.asarray(exact).astype(dtype_name).astype(np.float64)
