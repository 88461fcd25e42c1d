"""Tables in JSON: nested lists of numbers, alone or under the keys of an object."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from posenc import _checks
from posenc._errors import InvalidValueError
from posenc.checkpoints.tables.csv import as_number, text_limit
from posenc.checkpoints.tables.tensor import MAX_DIMENSIONS, Tensor, Values, in_memory
from posenc.checkpoints.text import read_json

# Keys that only a model's config has. Some configs hold lists of lists, such as image sizes.
_CONFIG_KEYS = {"model_type", "architectures", "_class_name", "hidden_size", "num_attention_heads"}


def read_table_json(path: Path) -> Any:
    return read_json(path, text_limit())


def holds_tables(value: Any) -> bool:
    """Whether JSON data is a table or an object of tables, and not a config."""
    if isinstance(value, dict):
        return not _CONFIG_KEYS & value.keys() and any(_nested_lists(value, ()))
    return isinstance(value, list)


def list_json(value: Any, path: Path) -> dict[str, Tensor]:
    found = [("", value)] if isinstance(value, list) else _nested_lists(value, ())
    return {name: _tensor(name, str(path), rows) for name, rows in found}


def _nested_lists(value: Any, keys: tuple[str, ...]) -> Iterator[tuple[str, list[Any]]]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _nested_lists(item, (*keys, key))
    elif isinstance(value, list) and value and isinstance(value[0], list):
        yield ".".join(keys), value


def _tensor(name: str, file: str, rows: list[Any]) -> Tensor:
    shape: list[int] = []
    first: Any = rows
    while isinstance(first, list) and len(shape) < MAX_DIMENSIONS:
        shape.append(len(first))
        first = first[0] if first else None

    def load() -> Values:
        return np.array(_numbers(rows, shape, (), tensor.label), dtype=np.float64)

    tensor = Tensor(name, file, tuple(shape), "float64", in_memory(load))
    return tensor


def _numbers(value: Any, shape: list[int], index: tuple[int, ...], label: str) -> Any:
    """`value` with every entry checked, and numbers in strings converted."""
    if not shape:
        if type(value) in (int, float, str):
            number = as_number(str(value))
            if number is not None:
                return number
        found = "null" if value is None else _checks.show(value)
        raise InvalidValueError(
            f"{label} is not a table: entry {list(index)} is {found}, where a number is needed"
        )
    if not isinstance(value, list) or len(value) != shape[0]:
        found = f"has {len(value)} values" if isinstance(value, list) else "is not a list"
        raise InvalidValueError(
            f"{label} is not a table: row {list(index)} {found}, and the first has {shape[0]}; "
            "give every row the same length"
        )
    if len(shape) == 1 and set(map(type, value)) == {float}:
        return value
    return [_numbers(item, shape[1:], (*index, i), label) for i, item in enumerate(value)]
