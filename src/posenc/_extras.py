"""Imports of optional packages."""

import importlib
from types import ModuleType

from posenc._errors import MissingExtraError

EXTRAS = {
    "torch": "torch",
    "jax": "jax",
    "mlx": "mlx",
    "ml_dtypes": "checkpoints",
    "huggingface_hub": "checkpoints",
    "transformers": "hf",
    "matplotlib": "plot",
    "matplotlib_fontja": "plot",
    "budoux": "plot",
}


def require(module: str, purpose: str) -> ModuleType:
    """Import `module`, or say in one line that `purpose` needs it and what to install."""
    package = module.partition(".")[0]
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        if (error.name or package).partition(".")[0] != package:
            raise
        extra = EXTRAS[package]
        raise MissingExtraError(
            f"{purpose} needs {package}: install the extra posenc[{extra}] "
            f'(in a clone, pip install ".[{extra}]")',
            name=package,
        ) from None
