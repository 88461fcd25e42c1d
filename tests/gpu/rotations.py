"""Inputs for the kernel, and their rotations from mpmath."""

import formulas
import numpy as np
import torch
from frameworks import everything as e

FAR = [0, 1, -1, 10**6, 2**24 + 1, 2**31, -(2**32) - 5, 10**12 + 7, 2**53, -(2**53)]
# Half of the last place of a value below 2. A rotation of values within ±1 stays below that.
ROUNDING = {torch.float32: 2.0**-22, torch.float16: 2.0**-11, torch.bfloat16: 2.0**-8}


def sample(*shape, device, dtype=torch.float32, seed=0):
    return torch.tensor(e.sample(*shape, seed=seed), device=device).to(dtype)


def rotated(x, rope, positions, axis=-2):
    """`positions` has shape (length,) or (batch, length), and `rope` no scaling and no axes."""
    x = np.moveaxis(e.as_float64(x), axis, -2)
    cos, sin = e.cos_sin(torch.as_tensor(positions).cpu(), rope.base, rope.rotary_dim // 2)
    if cos.ndim == 3:
        cos, sin = (np.expand_dims(a, tuple(range(1, x.ndim - 2))) for a in (cos, sin))
    return np.moveaxis(formulas.rotate(x, cos, sin, rope.layout), -2, axis)


def check(result, wanted):
    """Two sines within the contract, and the rounding of the result."""
    assert tuple(result.shape) == wanted.shape
    bound = 2 * 2.0**-22 + ROUNDING[result.dtype]
    np.testing.assert_allclose(e.as_float64(result), wanted, rtol=0, atol=bound)
