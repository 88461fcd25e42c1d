"""Learned position tables."""

from dataclasses import dataclass
from typing import Any

from posenc import _checks
from posenc._arrays import FLOATS, Array, adapter_of
from posenc._arrays.arguments import as_array, as_positions, check_x, positions_for, table_for
from posenc._errors import InvalidTypeError, InvalidValueError, OutOfTableError
from posenc._kernels import combine, engine
from posenc._plan import Span
from posenc.schemes.base import Chart, Scheme


@dataclass(frozen=True, repr=False)
class Learned(Scheme):
    """Describes a table of `size` rows, in which position p is row p + `offset`.

    The weights are the caller's. RoBERTa's table is `Learned(514, 768, offset=2)`.
    """

    size: int
    dim: int
    offset: int = 0

    _noun = "learned"
    _acts_on = "embeddings"
    _has_weights = True

    def __post_init__(self) -> None:
        size = _checks.integer("size", self.size, 1, _checks.MAX_POSITION)
        self._set(
            size=size,
            dim=_checks.width("dim", self.dim),
            offset=_checks.integer("offset", self.offset, 0, size - 1),
        )

    def __call__(self, weights: Array, positions: Any) -> Array:
        """The row of `weights` for each position: shape `positions.shape + (dim,)`.

        A position outside the table is an error. Where the positions cannot be read (traced, or
        on an accelerator), its row is NaN instead.
        """
        weights = self._check_weights(weights)
        adapter = adapter_of(weights)
        weights = table_for(adapter, weights, positions)
        return self._rows(weights, as_positions(adapter, positions, weights))

    def add(
        self, weights: Array, x: Array, positions: Any = None, *, start: Any = 0, seq_axis: int = -2
    ) -> Array:
        """x plus the rows of `weights`, in x's dtype; the rest is as in `Sinusoidal.add`."""
        weights, x = self._check_weights(weights), as_array("x", x)
        adapter = adapter_of(x)
        if adapter_of(weights) is not adapter:
            raise InvalidTypeError(
                f"weights is a {adapter_of(weights).name} array and x a {adapter.name} one; "
                "pass both in one library"
            )
        axis = check_x(adapter, x, self.dim, seq_axis)
        positions = positions_for(adapter, x, axis, positions, start)
        if not isinstance(positions, Span):
            positions = engine.beside_tokens(adapter, positions, x, axis)
        weights = table_for(adapter, weights, x)
        if not adapter.same_device(weights, x):
            raise InvalidValueError(
                f"weights is on {_place(weights)} and x on {_place(x)}; move one to the other"
            )
        rows = self._rows(weights, positions)
        if isinstance(positions, Span):
            rows = adapter.spread(rows, x, [axis])
        return combine.add(adapter, x, rows, axis)

    def _rows(self, weights: Array, positions: Span | Array) -> Array:
        adapter = adapter_of(weights)
        if isinstance(positions, Span):
            self._check_range(positions.start, positions.start + positions.length - 1)
            return adapter.rows_from(weights, positions.start + self.offset, positions.length)

        own = adapter_of(positions)
        if own.dtype_name(positions) in FLOATS and 0 not in positions.shape:
            raise InvalidTypeError(
                f"a learned table needs integer positions, got dtype {own.dtype_name(positions)}; "
                "for rows in between, use resize_table"
            )
        index = own.cast_index(positions) + self.offset
        if own.is_on_cpu(positions):
            if 0 not in positions.shape:
                values = own.to_numpy(positions)
                self._check_range(int(values.min()), int(values.max()))
            return adapter.take(weights, index, 0)
        inside = adapter.xp.clip(index, 0, self.size - 1)
        rows = adapter.take(weights, inside, 0)
        return adapter.where((inside != index)[..., None], float("nan"), rows)

    def _check_range(self, low: int, high: int) -> None:
        if low + self.offset < 0 or high + self.offset >= self.size:
            position = low if low + self.offset < 0 else high
            raise OutOfTableError(
                f"position {position} is outside this learned table of {self.size} rows, which "
                f"holds positions up to {self.size - self.offset - 1}; shorten the input, or "
                "stretch the table with posenc.resize_table"
            )

    def _check_weights(self, weights: Array) -> Array:
        weights = as_array("weights", weights)
        if tuple(weights.shape) != (self.size, self.dim):
            raise InvalidValueError(
                f"weights has shape {tuple(weights.shape)}, but this table has shape "
                f"{(self.size, self.dim)}"
            )
        return weights

    @property
    def _max_length(self) -> int:
        return self.size - self.offset

    def _chart(self) -> Chart:
        return Chart("table", [], {"size": self.size, "dim": self.dim})

    def _facts(self) -> dict[str, str]:
        return {
            "use": f"added to the embeddings; {self.size * self.dim:,} parameters",
            "positions": f"0 to {self.size - self.offset - 1:,}, from row {self.offset}",
        }


def _place(array: Array) -> str:
    return "a device mesh" if adapter_of(array).sharded(array) else str(array.device)
