"""Adapters for the array libraries. None is imported until one of its arrays appears."""

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from posenc._arrays.numpy import FLOATS, NUMPY, Adapter, Array

__all__ = ["FLOATS", "NUMPY", "Adapter", "Array"]

Floats = NDArray[np.float64]

if TYPE_CHECKING:
    from typing_extensions import TypeVar

    # The array type of a result: that of the array that decides it, or else NumPy's.
    Result = TypeVar("Result", default=NDArray[Any], covariant=True)
    # An array, or a tuple of arrays, that comes back as the same type.
    Same = TypeVar("Same", bound="ArrayOf[Any] | tuple[Any, ...]", default=NDArray[Any])
else:
    from typing import TypeVar

    Result, Same = TypeVar("Result", covariant=True), TypeVar("Same")


class ArrayOf(Protocol[Result]):
    """An array of any library. The method tells a checker its type, with no library imported."""

    def swapaxes(self, first: int, second: int, /) -> Result: ...


ArrayLike: TypeAlias = NDArray[Any] | np.number[Any] | float | Sequence[Any] | ArrayOf[Result]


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
    mlx = sys.modules.get("mlx.core")
    if mlx is not None and isinstance(array, mlx.array):
        from posenc._arrays.mlx import MLX

        return MLX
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
