"""Reading torch checkpoints. They are loaded with `weights_only`, so no code in them runs."""

import pickle
import re
import warnings
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from posenc._arrays import adapter_of
from posenc._errors import InvalidValueError
from posenc._extras import require
from posenc.checkpoints.tables.tensor import Tensor, Values, check_memory, in_memory
from posenc.checkpoints.text import MAX_DEPTH


def list_torch(path: Path) -> dict[str, Tensor]:
    """List every tensor, named by the dotted path of keys to it."""
    torch = require("torch", f"reading the torch checkpoint {path}")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            mapped = zipfile.is_zipfile(path)
            saved = torch.load(path, map_location="cpu", weights_only=True, mmap=mapped)
    except Exception as error:  # A damaged pickle can fail in any way.
        raise InvalidValueError(f"{path} {_describe_load_error(error)}") from None
    found = _walk(saved, (), torch.Tensor, set())
    return {name: _tensor(name, str(path), value) for name, value in found}


def _describe_load_error(error: Exception) -> str:
    culprit = re.search(r"GLOBAL (\S+)", str(error))
    if isinstance(error, pickle.UnpicklingError) and culprit:
        return (
            f"holds a pickled {culprit[1]}, and posenc loads only tensors and plain data; save "
            "the model's state_dict(), or the table alone"
        )
    if "TorchScript" in str(error):
        return "is a TorchScript program, which posenc does not run; save its state_dict()"
    return "is truncated, damaged or not a torch checkpoint; save or download it again"


def _walk(
    value: Any, keys: tuple[str, ...], kind: type, seen: set[int]
) -> Iterator[tuple[str, Any]]:
    if isinstance(value, kind):
        yield ".".join(keys), value
    elif isinstance(value, (Mapping, list, tuple)) and id(value) not in seen:
        # A pickle can hold one container many times over, or inside itself.
        seen.add(id(value))
        if len(keys) < MAX_DEPTH:
            for key, item in value.items() if isinstance(value, Mapping) else enumerate(value):
                yield from _walk(item, (*keys, str(key)), kind, seen)


def _tensor(name: str, file: str, value: Any) -> Tensor:
    adapter = adapter_of(value)

    def load() -> Values:
        # A tensor saved after `expand` can be far larger in memory than in its file.
        check_memory(tensor.label, 4 * tensor.size)
        try:
            values: Values = adapter.to_numpy(value)
        except (TypeError, RuntimeError):
            raise InvalidValueError(
                f"{tensor.label} is not a dense tensor of values; save it as plain float32"
            ) from None
        return values

    shape = () if value.is_nested else tuple(value.shape)
    tensor = Tensor(name, file, shape, adapter.dtype_name(value), in_memory(load))
    return tensor
