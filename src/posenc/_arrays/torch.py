"""The PyTorch adapter."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch.utils._python_dispatch import _disable_current_modes

from posenc._arrays import torch_sharding
from posenc._arrays.base import Adapter, Array, Footprint
from posenc._arrays.numpy import NUMPY, host_constants
from posenc._errors import InvalidTypeError, InvalidValueError

_DTYPES = {
    name: getattr(torch, name)
    for name in ("float64", "float32", "float16", "bfloat16", "int64", "int32", "uint32", "bool")
}
_NAMES = {dtype: name for name, dtype in _DTYPES.items()}
PLAIN = (torch.Tensor, torch.nn.Parameter)
# The kinds of device on which every model has float64. Apple's have none, and some of Intel's.
_FLOAT64_DEVICES = ("cpu", "cuda", "meta")


def intercepted() -> bool:
    """Whether a `torch.func` transform or a dispatch mode is watching each operation."""
    return torch._C._are_functorch_transforms_active() or torch._C._len_torch_dispatch_stack() > 0


@functools.lru_cache(maxsize=64)
def _device_constants(
    make: Callable[..., tuple[Array, ...]], arguments: tuple[Any, ...], device: torch.device
) -> tuple[torch.Tensor, ...]:
    # The tensors outlive this call, so they must be plain ones: no transform may wrap them, and
    # one made under inference mode could not be saved for a later backward pass.
    with _disable_current_modes(), torch._C._DisableFuncTorch(), torch.inference_mode(False):
        return _new_constants(make, arguments, device)


def _new_constants(
    make: Callable[..., tuple[Array, ...]], arguments: tuple[Any, ...], device: torch.device
) -> tuple[torch.Tensor, ...]:
    return tuple(torch.tensor(array, device=device) for array in host_constants(make, arguments))


def _faking() -> bool:
    return torch._C._get_dispatch_mode(torch._C._TorchDispatchModeKey.FAKE) is not None


class Torch(Adapter):
    name = "torch"
    xp = torch

    def dtype(self, name: str) -> Any:
        return _DTYPES[name]

    def dtype_name(self, array: Array) -> str:
        return _NAMES.get(array.dtype) or str(array.dtype).removeprefix("torch.")

    def from_numpy(self, array: Array, like: Array) -> Array:
        if not self.tracing():
            # torch takes neither negative strides, foreign byte order nor NumPy's bfloat16.
            array = np.array(array, dtype=array.dtype.newbyteorder("="), order="C")
            if array.dtype.name == "bfloat16":
                return self.move(torch.from_numpy(array.view(np.int16)).view(torch.bfloat16), like)
        return self.move(torch.as_tensor(array, device=like.device), like)

    def to_numpy(self, array: Array) -> Array:
        if array.dtype == torch.bfloat16:
            array = array.float()
        return array.numpy(force=True)

    def holds(self, array: Array, like: Array) -> bool:
        return self.has_float64(like) or NUMPY.dtype_name(array) != "float64"

    def arange(self, start: int, length: int, like: Array, axis: int | None = None) -> Array:
        if self.sharded(like):
            return torch_sharding.arange(start, length, like, axis)
        return torch.arange(start, start + length, dtype=torch.int64, device=like.device)

    def constants(
        self, make: Callable[..., tuple[Array, ...]], arguments: tuple[Any, ...], like: Array
    ) -> tuple[Array, ...]:
        if torch.compiler.is_compiling():
            from posenc._arrays.torch_tracing import traced_constants

            tensors = traced_constants(make, arguments, like.device)
        elif self.tracing() or _faking():
            tensors = _new_constants(make, arguments, like.device)
        else:
            tensors = _device_constants(make, arguments, like.device)
        if self.sharded(like):
            return tuple(torch_sharding.replicate(tensor, like) for tensor in tensors)
        return tensors

    def check_writable(self, out: Array) -> None:
        if self.tracing():
            return
        if out.requires_grad and out.is_leaf and torch.is_grad_enabled():
            raise InvalidValueError(
                "out is a leaf tensor that requires grad; leave it out, or use torch.no_grad()"
            )
        if out.is_inference() and not torch.is_inference_mode_enabled():
            raise InvalidValueError(
                "out was made under inference_mode and is read-only outside it; pass a clone"
            )

    def tracing(self) -> bool:
        return torch.compiler.is_compiling() or torch.jit.is_tracing()  # type: ignore

    def pin(self, regime: Callable[[int], int], length: int) -> int | None:
        if not torch.compiler.is_compiling():
            return regime(length) if isinstance(length, int) else None
        from posenc._arrays.torch_tracing import pin

        return pin(regime, length)

    def is_concrete(self, array: Array) -> bool:
        return (
            not self.tracing()
            and type(array) in PLAIN
            and not array.is_meta
            and not torch._C._functorch.is_functorch_wrapped_tensor(array)
        )

    def is_on_cpu(self, array: Array) -> bool:
        return self.is_concrete(array) and array.is_cpu and not intercepted()

    def has_float64(self, like: Array) -> bool:
        return like.device.type in _FLOAT64_DEVICES or like.dtype == torch.float64

    def check_dtype(self, dtype: str, like: Array) -> None:
        if dtype == "float64" and like.device.type == "mps":
            raise InvalidTypeError(
                f"dtype is float64, which the device {like.device} does not have; use float32"
            )

    def sharded(self, array: Array) -> bool:
        return type(array) not in PLAIN and hasattr(array, "device_mesh")

    def spread(self, array: Array, like: Array, axes: Sequence[int | None]) -> Array:
        return torch_sharding.spread(array, like, axes) if self.sharded(like) else array

    def map_positions(
        self, function: Callable[..., Array], arguments: tuple[Any, ...], positions: Array
    ) -> Array:
        if not self.sharded(positions):
            return function(self, *arguments, positions)
        return torch_sharding.assemble(function(self, *arguments, positions.to_local()), positions)

    def footprint(self, array: Array) -> Footprint | None:
        if not self.is_concrete(array):
            return None
        size = array.element_size()
        strides = tuple(stride * size for stride in array.stride())
        return Footprint(array.data_ptr(), tuple(array.shape), strides, size)

    def same_device(self, a: Array, b: Array) -> bool:
        return bool(a.device == b.device) and self.sharded(a) == self.sharded(b)

    def move(self, array: Array, like: Array) -> Array:
        if self.sharded(array) and not self.sharded(like):
            raise InvalidTypeError(
                "a DTensor cannot give the positions or angles of a plain tensor; pass its "
                "to_local() for a shard, or its full_tensor() for the whole"
            )
        if array.device != like.device:
            array = array.to(like.device)
        return torch_sharding.replicate(array, like) if self.sharded(like) else array

    def cast(self, array: Array, dtype: str) -> Array:
        wanted = _DTYPES[dtype]
        return array if array.dtype == wanted else array.to(wanted)

    def contiguous(self, array: Array) -> Array:
        return array.contiguous()

    def settle(self, array: Array) -> Array:
        if not torch.compiler.is_compiling():
            return array
        from posenc._arrays.torch_tracing import settle

        return settle(array)

    def assign(self, out: Array, values: Array) -> Array:
        return out.copy_(values)

    def concat(self, arrays: Sequence[Array], axis: int) -> Array:
        return torch.cat(list(arrays), axis)

    def halves(self, array: Array) -> Sequence[Array]:
        return array.chunk(2, -1)  # type: ignore[no-any-return]

    def windows(self, lines: Array, columns: int) -> Array:
        runs = lines.unfold(-1, columns, 1)
        rows = runs.shape[-2]
        if rows >= columns:
            return runs.flip(-2).contiguous()
        # Here `flip` would lay its result out by columns, and a second, slow copy would follow.
        return runs.index_select(-2, torch.arange(rows - 1, -1, -1, device=lines.device))

    def take(self, array: Array, index: Array, axis: int) -> Array:
        if axis == 0 and array.ndim == 2:
            return torch.nn.functional.embedding(index, array)
        if index.ndim == 0:
            # As a subscript, it would be read back to the host.
            return array.index_select(axis, index[None]).squeeze(axis)
        return array[(slice(None),) * (axis % array.ndim) + (index,)]

    def where(self, condition: Array, value: float, array: Array) -> Array:
        return array.masked_fill(condition, value)

    def add_scaled(self, a: Array, b: Array, factor: float) -> Array:
        return torch.add(a, b, alpha=factor)

    def add_product(self, a: Array, b: Array, c: Array) -> Array:
        return torch.addcmul(a, b, c)

    def affine(self, digits: Array, matrix: Array, origin: Array) -> Array:
        # Autocast and TF32 both shorten the operands of a float32 matmul, and a compiler fuses
        # the plain sum with what follows.
        if digits.dtype != torch.float64 or self.tracing():
            return (digits[..., None] * matrix).sum(-2) + origin
        return torch.nn.functional.linear(digits, matrix.mT, origin)


TORCH = Torch()
