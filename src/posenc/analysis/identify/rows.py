"""Reads a table as rows, a block at a time, whatever its array library, file or batch axes."""

import math
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from posenc import _checks
from posenc._arrays import Floats, adapter_of
from posenc._arrays.arguments import as_array
from posenc._errors import InvalidTypeError, InvalidValueError
from posenc.checkpoints.tables.tensor import Tensor, Values, in_memory

Indices = NDArray[np.int64]

# A sample begins with this many consecutive rows.
HEAD = 32
_BLOCK_VALUES = 2**17
_FLOAT16_OVERFLOW = 65520
# A fit squares the values, and the squares of larger ones could overflow float64.
_LARGEST = 1e150


@dataclass(frozen=True)
class Rows:
    """A tensor viewed as `count` rows of width `dim`."""

    tensor: Tensor
    axes: tuple[int, ...]  # the sizes of the axes along which the rows differ
    dim: int

    @property
    def count(self) -> int:
        return math.prod(self.axes)

    def block(self, first: int, stop: int) -> Values:
        return self.tensor.fetch(first * self.dim, stop * self.dim).reshape(-1, self.dim)

    def blocks(self, first: int = 0, stop: int | None = None) -> Iterator[tuple[int, Values]]:
        """Yield the index of each block's first row, and the block, which fits in the CPU cache."""
        stop = self.count if stop is None else stop
        step = max(_BLOCK_VALUES // self.dim, 1)
        for row in range(first, stop, step):
            yield row, self.block(row, min(row + step, stop))

    def take(self, indices: Iterable[int]) -> Floats:
        with np.errstate(all="ignore"):
            values = np.concatenate([self.block(i, i + 1) for i in map(int, indices)])
            values = values.astype(np.float64)
        if not np.abs(values).max() < _LARGEST:
            self.check_finite()
        return values

    def check_finite(self) -> None:
        for first, block in self.blocks():
            with np.errstate(all="ignore"):
                usable = np.abs(block.astype(np.float64)) < _LARGEST
            if not usable.all():
                row, column = map(int, np.argwhere(~usable)[0])
                cause = "check how it was computed"
                if first + row == _FLOAT16_OVERFLOW:
                    cause = "positions overflow there in float16, so compute it in a wider dtype"
                raise InvalidValueError(
                    f"{self.tensor.label} holds {block[row, column]} at row {first + row:,}, "
                    f"column {column:,}; {cause}"
                )

    def channels_last(self) -> "Rows":
        """The same values, with the first axis moved to the end to be the width."""
        moved = np.moveaxis(self.tensor.read().reshape(*self.axes, self.dim), 0, -1)
        return _of_values(self.tensor, moved)


def sample_indices(count: int) -> Indices:
    """The indices of the rows to sample: the first ones, and then rows with growing gaps.

    The gaps grow slowly enough that a fit can count the whole turns between two sampled rows.
    """
    if count <= 4 * HEAD:
        return np.arange(count)
    spread = [np.geomspace(HEAD, count - 1, 2 * HEAD), np.linspace(HEAD, count - 1, HEAD)]
    return np.unique(np.concatenate([np.arange(HEAD), *spread]).round().astype(np.int64))


def as_rows(table: Any, label: str = "table") -> Rows:
    """Check a table, and drop the axes along which it only repeats."""
    tensor = table if isinstance(table, Tensor) else _as_tensor(table, label)
    if not any(kind in tensor.dtype for kind in ("float", "object")):
        raise InvalidTypeError(f"{tensor.label} has dtype {tensor.dtype}, and a table holds floats")
    if len(tensor.shape) < 2 or not tensor.size:
        raise InvalidValueError(
            f"{tensor.label} has shape {tensor.shape}, and a table has shape (positions, width), "
            "with at least one of each"
        )
    *leading, dim = tensor.shape
    _checks.width(f"the width of {tensor.label}", dim)
    rows = Rows(tensor, tuple(size for size in leading if size > 1) or (1,), dim)
    for axis in range(len(rows.axes)):
        if len(rows.axes) > 1 and _repeats_along(rows, axis):
            values = tensor.read().reshape(*rows.axes, dim).take(0, axis)
            return as_rows(_of_values(tensor, values).tensor)
    return rows


def _repeats_along(rows: Rows, axis: int) -> bool:
    first, second = rows.take([0, math.prod(rows.axes[axis + 1 :])])
    if (first != second).any():
        return False
    values = rows.tensor.read().reshape(*rows.axes, rows.dim)
    return bool((values == values.take([0], axis)).all())


def _of_values(tensor: Tensor, values: Values) -> Rows:
    fetch = in_memory(lambda: values)
    return Rows(
        replace(tensor, shape=values.shape, fetch=fetch), values.shape[:-1], values.shape[-1]
    )


def _as_tensor(table: Any, label: str) -> Tensor:
    if isinstance(table, (str, os.PathLike)):
        raise InvalidTypeError(
            f"table must be an array, got {_checks.show(table)}; load the file first, or run "
            "`posenc inspect` on it"
        )
    array = as_array(label, table)
    adapter = adapter_of(array)
    if not adapter.is_concrete(array):
        raise InvalidValueError(
            "table has no values to read: it is traced, or on the meta device; pass a plain array"
        )
    fetch = in_memory(lambda: np.asarray(adapter.to_numpy(array)))
    dtype = adapter.dtype_name(array)
    if dtype == "object":
        raise InvalidTypeError("table has dtype object, and a table holds floats")
    return Tensor("", label, tuple(array.shape), dtype, fetch)
