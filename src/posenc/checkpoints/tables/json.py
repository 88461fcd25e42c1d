"""Reading tables from JSON: nested lists or data frames, at the top level or inside objects."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from posenc import _checks
from posenc._errors import InvalidValueError
from posenc.checkpoints.tables.cells import parse_number
from posenc.checkpoints.tables.choice import named_as_table
from posenc.checkpoints.tables.csv import text_limit
from posenc.checkpoints.tables.frames import Frame, as_frame
from posenc.checkpoints.tables.tensor import MAX_DIMENSIONS, Tensor, Values, in_memory
from posenc.checkpoints.text import read_json

# Keys that only a model's config has. Some configs hold lists of lists, such as image sizes.
_CONFIG_KEYS = {"model_type", "architectures", "_class_name", "hidden_size", "num_attention_heads"}


def read_table_json(path: Path) -> Any:
    return read_json(path, text_limit(), lines=True)


def holds_tables(value: Any) -> bool:
    """Whether JSON data is a table or an object of tables, and not a config."""
    if isinstance(value, dict):
        return not _CONFIG_KEYS & value.keys() and any(_tables(value, ()))
    return isinstance(value, list)


def list_json(value: Any, path: Path) -> dict[str, Tensor]:
    found = dict(_tables(value, ())) or {"": value}
    return {name: _tensor(name, str(path), table) for name, table in found.items()}


def _tables(
    value: Any, keys: tuple[str, ...], names: Any = None
) -> Iterator[tuple[str, Frame | list[Any]]]:
    """Yield each data frame and each nested list, named by the dotted path of keys to it."""
    name = ".".join(keys)
    is_nested = isinstance(value, list) and bool(value) and isinstance(value[0], list)
    if is_nested:
        # A row has labels if it mixes integers or strings with its floats.
        types = set(map(type, value[-1])) if isinstance(value[-1], list) else set()
        may_be_frame = bool(names or (float in types and types & {int, str}))
    else:
        # A config's sections can look like a frame, so a frame must be unnamed or named like a
        # table.
        may_be_frame = name in ("", "data", "table") or named_as_table(name)
    frame = as_frame(value, names) if may_be_frame else None
    if frame and frame.has_fractions():
        yield name, frame
    elif is_nested:
        yield name, value
    elif isinstance(value, dict):
        is_split = "columns" in value and "data" in value
        for key, item in value.items():
            if not (is_split and key in ("columns", "index")):
                yield from _tables(item, (*keys, key), value["columns"] if is_split else None)


def _tensor(name: str, file: str, table: Frame | list[Any]) -> Tensor:
    if not isinstance(table, Frame):
        return _array(name, file, table)
    label = f"{name} in {file}" if name else file
    try:
        values = table.read(label)
    except InvalidValueError:
        # Report the error only if this table is read, because the file may hold other, valid ones.
        shape = len(table.rows), len(table.rows[0])
        return Tensor(name, file, shape, "float64", in_memory(lambda: table.read(label)))
    return Tensor(name, file, values.shape, "float64", in_memory(lambda: values))


def _array(name: str, file: str, rows: list[Any]) -> Tensor:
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
    """Check that `value` has this shape and holds numbers, converting any that are strings."""
    if not shape:
        if type(value) in (int, float, str):
            number = parse_number(str(value))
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
