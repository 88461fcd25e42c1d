"""Adapters for the array libraries. None is imported until one of its arrays appears."""

import sys

import numpy as np

from posenc._arrays.base import FLOATS, Adapter, Array, Floats, float_name
from posenc._arrays.numpy import NUMPY

__all__ = [
    "FLOATS",
    "NUMPY",
    "Adapter",
    "Array",
    "Floats",
    "adapter_of",
    "float_name",
    "is_array",
    "symbol_as_tensor",
]


def adapter_of(array: object) -> Adapter:
    """The adapter of the library that `array` belongs to; NumPy for plain Python data."""
    if isinstance(array, np.ndarray):
        return NUMPY
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(array, torch.Tensor):
        from posenc._arrays.torch import TORCH

        return TORCH
    jax = sys.modules.get("jax")
    if jax is not None and isinstance(array, (jax.Array, jax.core.Tracer)):
        from posenc._arrays.jax import JAX

        return JAX
    return NUMPY


def is_array(value: object) -> bool:
    return isinstance(value, np.ndarray) or adapter_of(value) is not NUMPY


def symbol_as_tensor(size: int) -> Array:
    """A size that torch's compiler holds as a symbol, in a CPU tensor of shape (1,); else None."""
    torch = sys.modules.get("torch")
    if torch is None or not torch.compiler.is_compiling():
        return None
    from posenc._arrays.torch_tracing import as_tensor

    return as_tensor(size)
