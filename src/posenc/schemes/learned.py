"""Learned position tables."""

from dataclasses import dataclass
from typing import Any

from posenc import _checks
from posenc._arrays import FLOATS, NUMPY, Array, Same, adapter_of
from posenc._arrays import arguments as arrays
from posenc._errors import InvalidTypeError, InvalidValueError, OutOfTableError
from posenc._kernels import array
from posenc.schemes.base import Chart, Scheme


@dataclass(frozen=True, repr=False)
class Learned(Scheme):
    """A learned table of positions, as in BERT and GPT-2. The weights are the caller's.

    Args:
        size: The number of rows.
        dim: The width of a row.
        offset: Position p is row p + `offset`. RoBERTa's table is `Learned(514, 768, offset=2)`.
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

    def __call__(self, weights: Same | list[Any], positions: Any) -> Same:
        """Look up the row of each position.

        Args:
            weights: The table, of shape (size, dim).
            positions: Integers of any shape. One outside the table is an error; where they cannot
                be read (traced, on an accelerator, or in MLX), its row is NaN instead.

        Returns:
            Shape `positions.shape + (dim,)`, with the dtype and device of `weights`.
        """
        table = self._check_weights(weights)
        adapter = adapter_of(table)
        table = arrays.replicate_for(adapter, table, positions)
        wide = arrays.for_lookup(table)
        rows: Same = self._rows(wide, arrays.as_positions(adapter, positions, table), positions)
        return rows if wide is table else adapter.cast(rows, adapter.dtype_name(table))

    def add(
        self,
        weights: Array,
        x: Same | list[Any],
        positions: Any = None,
        *,
        start: Any = 0,
        seq_axis: int = -2,
    ) -> Same:
        """Add the table's rows to embeddings.

        Args:
            weights: The table, of shape (size, dim).
            x, positions, start, seq_axis: As in `Sinusoidal.add`.

        Returns:
            The sum, with the shape, dtype and device of x.
        """
        weights, y = self._check_weights(weights), arrays.as_array("x", x)
        adapter = adapter_of(y)
        if adapter_of(weights) is not adapter:
            raise InvalidTypeError(
                f"weights is in {adapter_of(weights).name} and x in {adapter.name}; "
                "pass both in one library"
            )
        axis = arrays.check_x(y, self.dim, seq_axis)
        at, start = arrays.token_positions(y, axis, positions, start)
        weights = arrays.replicate_for(adapter, weights, y)
        if not adapter.same_device(weights, y):
            raise InvalidValueError(
                f"weights is on {_place(weights)} and x on {_place(y)}; move one to the other"
            )
        if at is None:
            self._check_range(start, start + y.shape[axis] - 1)
            rows = adapter.rows_from(weights, start + self.offset, y.shape[axis])
            rows = adapter.shard_like(rows, y, [axis])
        else:
            at = array.shard_as_tokens(at, y, axis)
            rows = self._rows(arrays.for_lookup(weights), at, positions)
        return array.add(y, rows, axis)  # type: ignore[no-any-return]

    def _rows(self, weights: Array, positions: Array, given: Any) -> Array:
        """The rows at `positions`, which the caller passed as `given`, or as a start if None."""
        adapter, own = adapter_of(weights), adapter_of(positions)
        if own.dtype_name(positions) in FLOATS and 0 not in positions.shape:
            raise InvalidTypeError(
                f"a learned table needs integer positions, got dtype {own.dtype_name(positions)}; "
                "for rows in between, use resize_table"
            )
        if own.is_on_cpu(positions):
            _checks.check_fits((*positions.shape, self.dim), weights.dtype.itemsize)
            values = own.to_numpy(positions)
        elif given is not None and not adapter.is_tracing() and adapter_of(given) is NUMPY:
            values = NUMPY.to_numpy(given)
        else:
            return self._rows_or_nan(weights, own.cast_index(positions) + self.offset)
        if values.size:
            self._check_range(int(values.min()), int(values.max()))
        return adapter.take(weights, own.cast_index(positions) + self.offset, 0)

    def _rows_or_nan(self, weights: Array, index: Array) -> Array:
        adapter = adapter_of(weights)
        if "float" not in (dtype := adapter.dtype_name(weights)):
            raise InvalidTypeError(
                f"weights has dtype {dtype}, which has no NaN to mark a position outside the "
                "table, and these positions cannot be read to check them; cast weights to floats"
            )
        inside = adapter.xp.clip(index, 0, self.size - 1)
        rows = adapter.take(weights, inside, 0)
        # In torch 2.8, a DTensor has no `!=`.
        return adapter.where(~(inside == index)[..., None], float("nan"), rows)

    def _check_range(self, low: int, high: int) -> None:
        if low + self.offset < 0 or high + self.offset >= self.size:
            position = low if low + self.offset < 0 else high
            raise OutOfTableError(
                f"position {position} is outside this learned table of {self.size} rows, which "
                f"holds positions up to {self.size - self.offset - 1}; shorten the input, or "
                "stretch the table with posenc.resize_table"
            )

    def _check_weights(self, weights: Array) -> Array:
        weights = arrays.as_array("weights", weights)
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
    return "a device mesh" if adapter_of(array).is_sharded(array) else str(array.device)
