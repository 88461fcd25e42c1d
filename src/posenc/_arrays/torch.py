"""The PyTorch adapter."""

import contextlib
import ctypes
import functools
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch.autograd import forward_ad
from torch.utils._python_dispatch import _disable_current_modes

from posenc._arrays import torch_sharding
from posenc._arrays.numpy import FLOATS, NUMPY, Adapter, Array, MakeConstants, host_constants
from posenc._checks import check_fits
from posenc._errors import InvalidTypeError, InvalidValueError

# In the order of Dtype in kernel.h.
_DTYPES = {name: getattr(torch, name) for name in (*FLOATS, "int64", "int32")}
_NAMES = {dtype: name for name, dtype in _DTYPES.items()}
_CODES = {dtype: code for code, dtype in enumerate(_NAMES)}
_PLAIN = (torch.Tensor, torch.nn.Parameter)
_CPU = torch.device("cpu")
# The kinds of device on which every model has float64. Apple's have none, and some of Intel's.
_FLOAT64_DEVICES = ("cpu", "cuda", "meta")
_FORKED_WITHOUT_EXEC = 0x40
# A CUDA graph holds the addresses of the constants that it reads, so these are never freed.
_captured: dict[int, tuple[Array, ...]] = {}


def _is_intercepted() -> bool:
    """Whether a `torch.func` transform or a dispatch mode is watching each operation."""
    return torch._C._are_functorch_transforms_active() or torch._C._len_torch_dispatch_stack() > 0


def _is_watched() -> bool:
    """A kernel writes behind torch's back, so a transform or a tracer would miss its work, and a
    forward-mode tangent would silently come out as zero."""
    return forward_ad._current_level >= 0 or _is_intercepted() or torch._C._is_tracing()


@functools.lru_cache(maxsize=64)
def _cached_constants(make: MakeConstants, arguments: Any, device: Any) -> tuple[Array, ...]:
    # The tensors outlive this call, so they must be plain ones: no transform may wrap them, and
    # one made under inference mode could not be saved for a later backward pass.
    with _disable_current_modes(), torch._C._DisableFuncTorch(), torch.inference_mode(False):
        return _new_constants(make, arguments, device)


def _new_constants(make: MakeConstants, arguments: Any, device: Any) -> tuple[Array, ...]:
    return tuple(torch.tensor(array, device=device) for array in host_constants(make, arguments))


def _describe(tensor: Array) -> Any:
    """A tensor as views.c reads it."""
    if type(tensor) not in _PLAIN or not tensor.is_cpu or tensor.is_neg():
        return None
    try:
        strides = None if tensor.is_contiguous() else tensor.stride()
        return tensor.data_ptr(), tensor.shape, strides, _CODES.get(tensor.dtype)
    except RuntimeError:  # Sparse, nested and batched tensors have no such layout.
        return None


class Torch(Adapter):
    name = "torch"
    xp = torch
    has_unsigned_arithmetic = False

    def dtype(self, name: str, like: Array = None) -> Any:
        if name == "float64" and like is not None and like.device.type == "mps":
            raise InvalidTypeError(
                f"dtype is float64, which the device {like.device} does not have; use float32"
            )
        return _DTYPES[name]

    def dtype_name(self, array: Array) -> str:
        return _NAMES.get(array.dtype) or str(array.dtype).removeprefix("torch.")

    def from_numpy(self, array: Array, like: Array) -> Array:
        if not self.is_tracing():
            # torch takes neither negative strides, foreign byte order nor NumPy's bfloat16.
            array = np.array(array, dtype=array.dtype.newbyteorder("="), order="C")
            if array.dtype.name == "bfloat16":
                return self.move(torch.from_numpy(array.view(np.int16)).view(torch.bfloat16), like)
        return self.move(torch.as_tensor(array, device=like.device), like)

    def to_numpy(self, array: Array) -> Array:
        if array.dtype == torch.bfloat16:
            array = array.float()
        return array.numpy(force=True)

    def can_represent(self, array: Array, like: Array) -> bool:
        return self.has_float64(like) or NUMPY.dtype_name(array) != "float64"

    def arange(self, start: int, length: int, like: Array, axis: int | None = None) -> Array:
        if self.is_sharded(like):
            return torch_sharding.arange(start, length, like, axis)
        return torch.arange(start, start + length, dtype=torch.int64, device=like.device)

    def constants(self, make: MakeConstants, arguments: Any, like: Array) -> tuple[Array, ...]:
        if torch.compiler.is_compiling():
            from posenc._arrays.torch_tracing import traced_constants

            tensors = traced_constants(make, arguments, like.device)
        elif self.is_tracing() or torch._C._get_dispatch_mode(torch._C._TorchDispatchModeKey.FAKE):
            tensors = _new_constants(make, arguments, like.device)
        else:
            tensors = _cached_constants(make, arguments, like.device)
            if like.is_cuda and torch.cuda.is_current_stream_capturing():
                _captured[id(tensors)] = tensors
        if self.is_sharded(like):
            return tuple(torch_sharding.replicate(tensor, like) for tensor in tensors)
        return tensors

    def check_writable(self, out: Array) -> None:
        if self.is_tracing():
            return
        if out.requires_grad and out.is_leaf and torch.is_grad_enabled():
            raise InvalidValueError(
                "out is a leaf tensor that requires grad; leave it out, or use torch.no_grad()"
            )
        if out.is_inference() and not torch.is_inference_mode_enabled():
            raise InvalidValueError(
                "out was made under inference_mode and is read-only outside it; pass a clone"
            )

    def is_tracing(self) -> bool:
        return torch.compiler.is_compiling() or torch.jit.is_tracing()  # type: ignore

    def is_exporting(self) -> bool:
        if not torch.compiler.is_compiling():
            return bool(torch.jit.is_tracing())  # type: ignore
        from posenc._arrays.torch_tracing import is_exporting

        return bool(is_exporting())

    def specialize(self, canonical: Callable[[int], int], length: int) -> int | None:
        if not torch.compiler.is_compiling():
            return canonical(length) if isinstance(length, int) else None
        from posenc._arrays.torch_tracing import specialize

        return specialize(canonical, length)

    def is_concrete(self, array: Array) -> bool:
        return (
            not self.is_tracing()
            and type(array) in _PLAIN
            and not array.is_meta
            and not torch._C._functorch.is_functorch_wrapped_tensor(array)
        )

    def is_on_cpu(self, array: Array) -> bool:
        return self.is_concrete(array) and array.is_cpu and not _is_intercepted()

    def has_float64(self, like: Array) -> bool:
        on_device = like.device.type in _FLOAT64_DEVICES and not self.exports_float32()
        return on_device or like.dtype == torch.float64

    def exports_float32(self) -> bool:
        exporting = torch.compiler.is_exporting() or torch.jit.is_tracing()  # type: ignore
        return exporting and os.environ.get("POSENC_EXPORT_FLOAT32") == "1"

    def is_sparse(self, array: Array) -> bool:
        return bool(array.is_nested or array.layout != torch.strided)

    def needs_gradient(self, *arrays: Array) -> bool:
        return torch.is_grad_enabled() and True in [array.requires_grad for array in arrays]

    def is_sharded(self, array: Array) -> bool:
        return type(array) not in _PLAIN and hasattr(array, "device_mesh")

    def shard_like(self, array: Array, like: Array, axes: Sequence[int | None]) -> Array:
        return torch_sharding.shard_like(array, like, axes) if self.is_sharded(like) else array

    def map_positions(self, function: Any, arguments: tuple[Any, ...], positions: Array) -> Array:
        if not self.is_sharded(positions):
            return function(self, *arguments, positions)
        return torch_sharding.assemble(function(self, *arguments, positions.to_local()), positions)

    def memory_of(self, array: Array) -> Array:
        if not self.is_concrete(array) or not array.numel():
            return None
        strides = tuple(stride * array.itemsize for stride in array.stride())
        layout = {"shape": tuple(array.shape), "strides": strides, "typestr": f"|V{array.itemsize}"}
        interface = {"version": 3, "data": (array.data_ptr(), True), **layout}
        return np.asarray(SimpleNamespace(__array_interface__=interface))

    def same_device(self, a: Array, b: Array) -> bool:
        return bool(a.device == b.device) and self.is_sharded(a) == self.is_sharded(b)

    def move(self, array: Array, like: Array) -> Array:
        if self.is_sharded(array) and not self.is_sharded(like):
            raise InvalidTypeError(
                "a DTensor cannot give the positions or angles of a plain tensor; pass its "
                "to_local() for a shard, or its full_tensor() for the whole"
            )
        if array.device != like.device:
            array = array.to(like.device)
        return torch_sharding.replicate(array, like) if self.is_sharded(like) else array

    def is_plain(self, array: Array) -> bool:
        return type(array) in _PLAIN and array.is_cpu and not _is_watched()

    def are_unwatched(self, arrays: Sequence[Any]) -> bool:
        """Whether a kernel may work on these, be it in eager code or in `torch.compile`."""
        is_compiling = torch.compiler.is_dynamo_compiling()
        for array in arrays:
            if type(array) not in _PLAIN or self.is_sparse(array):
                return False
            if not is_compiling and array.is_neg():
                return False
        if is_compiling:
            return forward_ad._current_level < 0 and not torch._C._are_functorch_transforms_active()
        return not _is_watched()

    def describe(self, array: Any) -> Any:
        if type(array) not in _PLAIN:
            return NUMPY.describe(array)
        return None if array.requires_grad and torch.is_grad_enabled() else _describe(array)

    def allocate(self, shape: Sequence[int], dtype: str) -> tuple[Any, Array]:
        check_fits(shape, FLOATS[dtype])
        result = torch.empty(shape, dtype=_DTYPES[dtype], device=_CPU)
        return (result.data_ptr(), shape, None, _CODES[result.dtype]), result

    def describe_fresh(self, xs: Sequence[Any]) -> Any:
        read, written, results, tracked = [], [], [], False
        for x in xs:
            if (description := _describe(x)) is None:
                return None
            _, shape, strides, code = description
            if strides is not None:  # An expanded tensor can be far larger than its memory.
                check_fits(shape, x.itemsize)
            result = torch.empty_like(x)
            read.append(description)
            written.append((result.data_ptr(), shape, strides and result.stride(), code))
            results.append(result)
            tracked = tracked or x.requires_grad
        return read, written, results, tracked and torch.is_grad_enabled()

    def describe_outs(self, xs: Sequence[Any], outs: Sequence[Any]) -> Any:
        if any(type(array) not in _PLAIN for array in (*xs, *outs)):
            return None
        if any(out.is_inference() for out in outs) and not torch.is_inference_mode_enabled():
            return None
        return super().describe_outs(xs, outs)

    def threads(self, limit: int) -> tuple[int, int]:
        own = torch.get_num_threads()
        return own if own < limit else limit, 1

    def openmp(self) -> tuple[Any, ...]:
        with contextlib.suppress(OSError, AttributeError, IndexError, ValueError):
            # In a forked child the runtime may wait for ever for its parent's threads. Only Linux
            # can tell of a fork that came before posenc was imported.
            flags = int(Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()[6])
            if torch.backends.openmp.is_available() and not flags & _FORKED_WITHOUT_EXEC:
                library = ctypes.CDLL(torch._C.__file__)
                functions = library.GOMP_parallel, library.omp_get_thread_num
                return tuple(ctypes.cast(f, ctypes.c_void_p).value for f in functions)
        return ()

    def mark_written(self, outs: Sequence[Array]) -> None:
        torch.autograd.graph.increment_version(outs)

    def cast(self, array: Array, dtype: str) -> Array:
        wanted = _DTYPES[dtype]
        return array if array.dtype == wanted else array.to(wanted)

    def contiguous(self, array: Array) -> Array:
        return array.contiguous() if self.is_tracing() else array.resolve_neg().contiguous()

    def materialize(self, array: Array) -> Array:
        if not torch.compiler.is_compiling():
            return array
        from posenc._arrays.torch_tracing import materialize

        return materialize(array)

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

    def take_pairs(self, lines: Array, index: Array) -> Array:
        (batch, heads, length), (_, rows, columns) = lines.shape, index.shape
        # `gather` has more threads, but it keeps `lines` for the backward pass, and on the CPU it
        # copies a half-precision result in float32.
        is_costly = self.needs_gradient(lines) or lines.dtype.itemsize == 2
        if index.shape[0] == 1 and is_costly and not self.is_tracing():
            values = lines.reshape(batch * heads, length).index_select(1, index.reshape(-1))
        else:
            batch = batch if index.shape[0] == 1 else index.shape[0]
            index = index.flatten(1)[:, None].expand(batch, heads, -1)
            values = lines.expand(batch, -1, -1).gather(2, index)
        return values.reshape(batch, heads, rows, columns)

    def where(self, condition: Array, value: float, array: Array) -> Array:
        return array.masked_fill(condition, value)

    def add_product(self, a: Array, b: Array, c: Array) -> Array:
        return torch.addcmul(a, b, c)

    def affine(self, digits: Array, matrix: Array, origin: Array) -> Array:
        # Autocast and TF32 both shorten the operands of a float32 matmul, and a compiler fuses
        # the plain sum with what follows.
        if digits.dtype != torch.float64 or self.is_tracing():
            return (digits[..., None] * matrix).sum(-2) + origin
        return torch.nn.functional.linear(digits, matrix.mT, origin)


TORCH = Torch()
