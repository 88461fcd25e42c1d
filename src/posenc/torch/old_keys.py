"""Finds the entries of an old checkpoint that belonged to the module that ours replaces."""

from collections.abc import Iterable, Mapping
from typing import Any, Protocol

import torch

from posenc.checkpoints.tables.choice import named_as_table
from posenc.schemes.rope import RoPE
from posenc.schemes.sinusoidal import Sinusoidal

Tensors = dict[str, torch.Tensor]


# The modules import this file, so it describes what it needs of them instead of importing them.
class LoadingModule(Protocol):
    """Any torch module that is loading a state dict."""

    @property
    def _parameters(self) -> Mapping[str, Any]: ...
    @property
    def _buffers(self) -> Mapping[str, Any]: ...


class RotaryModule(LoadingModule, Protocol):
    """A `RotaryEmbedding`."""

    @property
    def scheme(self) -> RoPE: ...
    @property
    def seq_axis(self) -> int: ...


class SinusoidalModule(LoadingModule, Protocol):
    """A `PositionalEncoding`."""

    @property
    def scheme(self) -> Sinusoidal: ...
    @property
    def batch_first(self) -> bool: ...
    def _options(self, *, limit: bool = ...) -> str: ...


def old_tensors(module: LoadingModule, state_dict: dict[str, Any], prefix: str) -> Tensors:
    """The float and complex tensors under the module's prefix that the module does not have.

    The tensors of a submodule, and the parameters and buffers of a subclass, are left to torch.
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


def old_tables(module: LoadingModule, state_dict: dict[str, Any], prefix: str) -> Tensors:
    """The old tensors that are named like a position table or, if none is, shaped like one."""
    found = old_tensors(module, state_dict, prefix)
    tables = {key: value for key, value in found.items() if value.ndim > 1}
    named = {key: value for key, value in tables.items() if named_as_table(key[len(prefix) :])}
    return named or {key: value for key, value in tables.items() if has_rows(value)}


def has_rows(tensor: torch.Tensor) -> bool:
    """Whether at least two axes are longer than 1, so that the tensor is not just a vector."""
    return sum(size > 1 for size in tensor.shape) > 1


def to_delete(keys: Iterable[str]) -> str:
    """Advice to remove these entries before loading."""
    return "first run del " + ", ".join(f"state_dict[{key!r}]" for key in keys)
