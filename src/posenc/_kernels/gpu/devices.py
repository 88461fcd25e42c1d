"""Whether the GPU kernel works on a device. It is tried there before it is trusted."""

import warnings
from typing import Any

import numpy as np
import torch

from posenc._arrays.torch import TORCH
from posenc._kernels import array
from posenc._kernels.gpu import plan
from posenc._kernels.gpu.launch import launch
from posenc._kernels.gpu.settings import is_interpreted
from posenc._plan import Description
from posenc._plan.columns import Columns

_OLDEST_TRITON = (3, 6)
# For each device that has been tried, why the kernel does not work there; "" where it does.
_faults: dict[torch.device, str] = {}


def works_on(device: torch.device) -> bool:
    if device not in _faults:
        # The check waits for the device, which would spoil a CUDA graph that is being captured.
        if device.type == "cuda" and torch.cuda.is_current_stream_capturing():
            return False
        _record(device, _fault_on(device))
    return not _faults[device]


def try_launch(operation: int, dim: int, axis: int, axes: int, xs: Any, *arguments: Any) -> Any:
    """Launch the kernel. Each new form of it is compiled first, so this too can fail."""
    try:
        return launch(operation, dim, axis, axes, xs, *arguments)
    except torch.OutOfMemoryError:
        raise
    except Exception as error:
        _record(xs[0].device, _describe(error))
        return None


def first_fault() -> str:
    """What keeps the kernel from working on this machine's GPUs, if anything."""
    found = [torch.device("cuda", i) for i in range(torch.cuda.device_count())]
    found = found or [torch.device("cpu")] * is_interpreted()
    return next(filter(None, map(_fault_on, found)), "") if found else "torch finds no GPU"


def _fault_on(device: torch.device) -> str:
    """Compare the kernel with the array path, and say what is wrong, if anything."""
    try:
        import triton

        if tuple(map(int, triton.__version__.split(".")[:2])) < _OLDEST_TRITON:
            return f"it needs Triton 3.6 or later, and this is {triton.__version__}"
        rotary = Description(Columns(48, (48,), "rotary", True), 10000.0, 1.0)
        summed = Description(Columns(64, (64,), "interleaved", False), 10000.0, 0.5, offset=2)
        errors = [
            _error(device, array.HALF, rotary, "bfloat16") / 2**-7,
            _error(device, array.INTERLEAVED, rotary, "float32") / 2**-20,
            _error(device, array.ADD, summed, "float32") / 2**-20,
        ]
    except Exception as error:
        return _describe(error)
    return "" if np.max(errors) <= 1 else "its results differ from those of the array path"


def _error(device: torch.device, operation: int, description: Description, dtype: str) -> float:
    positions = np.append((-7) ** np.arange(19, dtype=np.int64), [0, 2**53])
    shapes = [(2, heads, len(positions), 64) for heads in (5, 1)]
    # These lie within ±1, and every dtype holds them exactly.
    xs = [(np.arange(np.prod(shape)).reshape(shape) * 37 % 251 - 125) / 128 for shape in shapes]
    wanted = [array.apply(operation, 2, (description, positions, 0), [x])[0] for x in xs]
    tensors = [torch.tensor(x, dtype=TORCH.dtype(dtype), device=device) for x in xs]
    outs = [torch.full_like(x, torch.nan) for x in tensors]
    a, b = (torch.tensor(each, device=device) for each in (positions, *plan.constants(description)))
    launch(operation, 64, 2, 0, tensors, outs, a, b, 0, True)
    return float(
        np.max([abs(TORCH.to_numpy(y) - w).max() for y, w in zip(outs, wanted, strict=True)])
    )


def _describe(error: Exception) -> str:
    # Triton's errors begin with the source that failed, and end with the cause.
    while isinstance(error.__cause__, Exception):
        error = error.__cause__
    return f"{type(error).__name__}: {str(error).strip().rpartition(chr(10))[2]}"


def _record(device: torch.device, fault: str) -> None:
    _faults[device] = fault
    if fault:
        warnings.warn(
            f"posenc's Triton kernel does not work on {device} ({fault}), so the slower array "
            "path is taken. Set POSENC_GPU_KERNEL=array to choose that without this warning",
            RuntimeWarning,
            stacklevel=2,
        )
