"""Calls a port's function on random vectors.

Each call has consecutive positions, so that a function which takes only an offset can be wrapped.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from posenc import _checks
from posenc._arrays import FLOATS, Array, adapter_of, is_array
from posenc._arrays.arguments import resolve_result
from posenc._errors import InvalidTypeError
from posenc.analysis.rotation.arrays import Tokens, Values, check_alike
from posenc.analysis.rotation.fit import Fit

Function = Callable[[Any, Any], Any]

# The batch, the heads and the length of most calls. They differ, so that a mixed-up axis shows.
_BATCH, _HEADS, RUN = 2, 3, 32


@dataclass
class Caller:
    function: Function
    dim: int
    like: Array
    longest: int = 0

    def __call__(self, end: int, length: int = RUN) -> Tokens:
        """Rotate random vectors at the `length` positions before `end`."""
        adapter, like, dtype = resolve_result(like=self.like)
        shape = (*((_BATCH, _HEADS) if length <= RUN else (1, 1)), length, self.dim)
        noise = np.random.default_rng(end).random(shape, np.float32) - np.float32(0.5)
        # Values far from 0 show every pair's angle equally well.
        x = adapter.cast(adapter.from_numpy(noise + np.copysign(0.5, noise), like), dtype)
        before = _values(x).copy()
        result = self.function(x, adapter.arange(end - length, length, like))
        if not is_array(result) or adapter_of(result).dtype_name(result) not in FLOATS:
            raise InvalidTypeError(
                f"function must return one array of floats, the rotated x, and gave "
                f"{_checks.show(result)}; wrap it, as in lambda x, p: rotate(x, x, p)[0]"
            )
        after = _values(result).copy()
        check_alike(("x", "the function's result"), before, after)
        return Tokens.of(before, after, np.arange(end - length, end, dtype=float), 2)

    def attempt(self, end: int, length: int = RUN) -> Tokens | Exception:
        """The same, but a function with a table of positions may fail in any way past its end."""
        try:
            if end < self.longest:
                # A function that remembers the longest sequence forgets it after a short one.
                self(RUN)
            self.longest = end
            return self(end, length)
        except Exception as error:
            return error


def _values(array: Array) -> Values:
    values: Values = adapter_of(array).to_numpy(array)
    return values if values.dtype.kind == "f" else values.astype(np.float32)


def strays(fit: Fit, run: Tokens | Exception, end: float = np.inf) -> bool:
    """Whether a call failed, or has tokens before position `end` that the fit does not explain."""
    if isinstance(run, Exception):
        return True
    return bool(fit.strays(run.angles(fit.view.pairing))[run.positions < end].any())
