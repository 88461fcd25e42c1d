"""The entries of an old checkpoint that stand where one of these modules now is."""

from collections.abc import Iterable
from typing import Any

import torch

from posenc.checkpoints.tables.choice import named_as_table

Tensors = dict[str, torch.Tensor]


def old_tensors(module: torch.nn.Module, state_dict: dict[str, Any], prefix: str) -> Tensors:
    """The tensors of real or complex numbers that are the module's by key, and that it lacks.

    Those of a submodule, and the parameters and buffers of a subclass, are left to torch.
    """
    kept = {*module._parameters, *module._buffers, "_extra_state"}
    return {
        key: value
        for key, value in state_dict.items()
        if key.startswith(prefix)
        and "." not in (name := key.removeprefix(prefix))
        and name not in kept
        and isinstance(value, torch.Tensor)
        and (value.is_floating_point() or value.is_complex())
    }


def old_tables(module: torch.nn.Module, state_dict: dict[str, Any], prefix: str) -> Tensors:
    """The tensors with a position table's name, or else those with its shape, under any name."""
    found = old_tensors(module, state_dict, prefix)
    tables = {key: value for key, value in found.items() if value.ndim > 1}
    named = {key: value for key, value in tables.items() if named_as_table(key[len(prefix) :])}
    return named or {key: value for key, value in tables.items() if has_rows(value)}


def has_rows(tensor: torch.Tensor) -> bool:
    return sum(size > 1 for size in tensor.shape) > 1


def to_delete(keys: Iterable[str]) -> str:
    """Advice to remove these entries before loading."""
    return "first run del " + ", ".join(f"state_dict[{key!r}]" for key in keys)
