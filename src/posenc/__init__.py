"""Exact positional encodings for NumPy, PyTorch, JAX and MLX."""

import importlib
from typing import TYPE_CHECKING, Any

from posenc import presets, scaling
from posenc._errors import PosencError
from posenc._value import from_dict, to_dict
from posenc.positions import (
    grid_positions,
    positions_from_lengths,
    positions_from_mask,
    positions_from_media,
)
from posenc.schemes.alibi import ALiBi
from posenc.schemes.axes import Axes
from posenc.schemes.clipped import ClippedDistances
from posenc.schemes.grid import GridDistances
from posenc.schemes.learned import Learned
from posenc.schemes.log_buckets import LogBuckets
from posenc.schemes.resize import resize_table
from posenc.schemes.rope import RoPE
from posenc.schemes.rope_layout import convert_layout
from posenc.schemes.sinusoidal import Sinusoidal, positional_encoding
from posenc.schemes.t5 import T5Buckets

if TYPE_CHECKING:
    from posenc import figures as figures
    from posenc import hf as hf
    from posenc import testing as testing
    from posenc import torch as torch
    from posenc.analysis.identify import identify
    from posenc.analysis.rotation import identify_rope, identify_rotation
    from posenc.checkpoints.read import read_config

__version__ = "0.1.0"

__all__ = [
    "ALiBi",
    "Axes",
    "ClippedDistances",
    "GridDistances",
    "Learned",
    "LogBuckets",
    "PosencError",
    "RoPE",
    "Sinusoidal",
    "T5Buckets",
    "convert_layout",
    "from_dict",
    "grid_positions",
    "identify",
    "identify_rope",
    "identify_rotation",
    "positional_encoding",
    "positions_from_lengths",
    "positions_from_mask",
    "positions_from_media",
    "presets",
    "read_config",
    "resize_table",
    "scaling",
    "to_dict",
]

# Loaded on first use, to keep `import posenc` quick and free of optional packages.
_LAZY_MODULES = ("figures", "hf", "testing", "torch")
_LAZY_NAMES = {
    "identify": "posenc.analysis.identify",
    "identify_rope": "posenc.analysis.rotation",
    "identify_rotation": "posenc.analysis.rotation",
    "read_config": "posenc.checkpoints.read",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name in _LAZY_MODULES:
            return importlib.import_module(f"posenc.{name}")
        if name in _LAZY_NAMES:
            return getattr(importlib.import_module(_LAZY_NAMES[name]), name)
        raise AttributeError(f"module 'posenc' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*__all__, "__version__"})
