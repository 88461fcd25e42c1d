"""One row for each offset between two tokens of a grid."""

import math
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any, overload

from posenc import _checks
from posenc._arrays import FLOATS, Adapter, Array, ArrayLike, Result, Same, adapter_of
from posenc._arrays.arguments import move_to
from posenc._errors import InvalidValueError, OutOfTableError
from posenc.schemes import distances
from posenc.schemes.base import Chart
from posenc.schemes.relative import Extent, Pairs, Relative

# A query in the prefix, a key in it, and both.
_PREFIX_ROWS = 3


@dataclass(frozen=True, repr=False)
class GridDistances(Relative):
    """Each offset between two tokens of a grid has a learned row, as in Swin (Liu et al., 2021).

    A position is a token's number: the prefix comes first, and then the grid, row by row. On a
    grid of (h, w), the row is (Δrow + h − 1)(2w − 1) + Δcolumn + w − 1, where Δ is query − key.

    Args:
        shape: The size of each axis of the grid or window, such as (7, 7).
        prefix: The number of tokens before the grid, such as BEiT's class token. They share three
            more rows, at the end: for a query among them, for a key among them, and for both.

    >>> GridDistances((2, 2)).index().tolist()
    [[4, 3, 1, 0], [5, 4, 2, 1], [7, 6, 4, 3], [8, 7, 5, 4]]
    """

    shape: tuple[int, ...]
    _: KW_ONLY
    prefix: int = 0

    _noun = "a table of offsets on a grid"

    def __post_init__(self) -> None:
        sizes = _checks.grid_shape("shape", self.shape)
        self._set(
            shape=tuple(_checks.width("each entry of shape", size) for size in sizes),
            prefix=_checks.integer("prefix", self.prefix, 0, _checks.MAX_WIDTH),
        )
        if self._row_count >= 2**31:
            raise InvalidValueError(
                f"shape is {_checks.show(self.shape)}, whose table would have 2^31 rows or more; "
                "give the shape in patches, or that of one window"
            )

    # fmt: off
    @overload
    def index(self, queries: ArrayLike[Result] | None = None,
              keys: ArrayLike[Result] | None = None, *, like: None = None) -> Result: ...
    @overload
    def index(self, queries: ArrayLike[Any] | None = None, keys: ArrayLike[Any] | None = None, *,
              like: ArrayLike[Result] | None) -> Result: ...
    # fmt: on
    def index(self, queries: Any = None, keys: Any = None, *, like: Array = None) -> Array:
        """The row of the table for each query and key.

        Args:
            queries, keys, like: As in `ALiBi.bias`, with the tokens' numbers as positions. By
                default the queries are all the tokens.

        Returns:
            Integers of shape (queries, keys), or (batch, queries, keys) if the positions have a
            batch axis.
        """
        return super().index(self._or_all(queries, keys), keys, like=like)

    def bias(
        self,
        weights: Same | list[Any],
        queries: Any = None,
        keys: Any = None,
        *,
        causal: bool = False,
    ) -> Same:
        """The bias to add to attention scores.

        Args:
            weights: The learned table, of shape (rows, heads).
            queries, keys: As in `index`.
            causal: Give −inf to keys with higher numbers than the query.

        Returns:
            Shape (batch or 1, heads, queries, keys), with the dtype and device of `weights`.
        """
        return super().bias(weights, self._or_all(queries, keys), keys, causal=causal)

    def _or_all(self, queries: Any, keys: Any) -> Any:
        if queries is not None:
            return queries
        if keys is None or _checks.is_integer(keys):
            return self._max_length
        # Beside positions, a count would mean the last of them.
        return adapter_of(keys).arange(0, self._max_length, keys)

    @property
    def _max_length(self) -> int:
        return self.prefix + math.prod(self.shape)

    @property
    def _offsets(self) -> int:
        return math.prod([2 * size - 1 for size in self.shape])

    @property
    def _row_count(self) -> int:
        return self._offsets + (_PREFIX_ROWS if self.prefix else 0)

    def _place(self, token: Any) -> Any:
        """A token's number in a grid of 2 × size − 1 a side, where a difference names an offset."""
        place = token = token - self.prefix if self.prefix else token
        inner = stride = 1
        for size in self.shape[:0:-1]:
            inner *= size
            # Each whole line of this axis before the token is longer by size − 1 steps.
            place = place + token // inner * (stride * (size - 1))
            stride *= 2 * size - 1
        return place

    def _rows(self, queries: Array, keys: Array) -> Array:
        rows = self._place(queries) + self._offsets // 2 - self._place(keys)
        if not self.prefix:
            return rows
        kind = (queries < self.prefix) * 1 + (keys < self.prefix) * 2
        return adapter_of(rows).xp.where(kind > 0, kind + (self._offsets - 1), rows)

    def _span(self, queries: Extent, keys: Extent, like: Array) -> Extent:
        if adapter_of(like).is_tracing() or min(queries[0], keys[0]) < self.prefix:
            return 0, self._row_count - 1
        centre = self._offsets // 2
        first = self._place(queries[0]) - self._place(keys[1]) + centre
        return first, self._place(queries[1]) - self._place(keys[0]) + centre

    def _bias(self, weights: Array, queries: Any, keys: Any, causal: bool, dtype: str) -> Array:
        adapter = adapter_of(weights)
        pairs = self._pairs(adapter, queries, keys, weights)
        if adapter.is_on_cpu(weights):
            _checks.check_fits((pairs.shape[0], weights.shape[1], *pairs.shape[1:]), FLOATS[dtype])
        rows = move_to(adapter, self._rows(pairs.queries, pairs.keys), weights)
        bias = adapter.cast(adapter.take_pairs(weights.swapaxes(0, 1)[None], rows), dtype)
        if causal:
            distance = move_to(adapter, pairs.keys - pairs.queries, weights)
            bias = distances.hide_future(adapter, distance, bias)
        return pairs.marked(bias)

    def _reader(self, weights: Array) -> Callable[[Any, Any, Any, Any], Any]:
        def read(score: Any, head: Any, query: Any, key: Any) -> Any:
            query, key, outside = self._confined(query, key)
            return weights[self._rows(query, key), head].masked_fill(outside, float("nan"))

        return read

    def _pairs(self, adapter: Adapter, queries: Any, keys: Any, like: Array) -> Pairs:
        pairs = super()._pairs(adapter, queries, keys, like)
        if _extent(adapter, queries) and _extent(adapter, keys):
            return pairs
        return Pairs(*self._confined(pairs.queries, pairs.keys))

    def _confined(self, queries: Array, keys: Array) -> tuple[Array, Array, Array]:
        """Positions that could not be read to check them, moved into the grid and marked."""
        clip, last = adapter_of(keys).xp.clip, self._max_length - 1
        near_queries, near_keys = clip(queries, 0, last), clip(keys, 0, last)
        return near_queries, near_keys, ~((near_queries == queries) & (near_keys == keys))

    def _check_positions(self, adapter: Adapter, queries: Any, keys: Any) -> None:
        super()._check_positions(adapter, queries, keys)
        for name, given in (("queries", queries), ("keys", keys)):
            low, high = _extent(adapter, given) or (0, 0)
            if low < 0 or high >= self._max_length:
                raise OutOfTableError(
                    f"{name} has token {low if low < 0 else high}, but the {self._max_length} "
                    f"tokens of {self} are numbered from 0 to {self._max_length - 1}; give the "
                    "grid's true shape, and count a class token in `prefix`"
                )

    def _size_advice(self, rows: int) -> str:
        if rows == self._offsets + _PREFIX_ROWS:
            return "the three more rows are for a class token, as in BEiT, so pass prefix=1"
        if rows == self._offsets:
            return "it lacks the three rows for a prefix, as Swin's does, so pass prefix=0"
        for prefix in (0, 1):
            side = math.isqrt(max(rows - prefix * _PREFIX_ROWS, 0))
            if side % 2 and side**2 + prefix * _PREFIX_ROWS == rows:
                fitting = GridDistances((side // 2 + 1,) * 2, prefix=prefix)
                return f"it fits {fitting}, so use that, or resize it with posenc.resize_table"
        return "each axis has 2 × size − 1 offsets, and a prefix adds three rows to their product"

    def _chart(self) -> Chart:
        tokens = math.prod(self.shape)
        return Chart("grid", [], {"size": self._row_count, "tokens": tokens, "prefix": self.prefix})

    def _facts(self) -> dict[str, str]:
        facts = {
            "use": f"added to the attention scores; a table of {self._row_count} rows",
            "grid": f"{' × '.join(map(str, self.shape))} tokens, with a row for each offset",
        }
        if self.prefix:
            facts["prefix"] = f"{self.prefix} before the grid, with the last 3 rows"
        return facts


def _extent(adapter: Adapter, positions: Any) -> Extent | None:
    """The least and greatest of the positions as given; None if they cannot be read at no cost."""
    if positions is None:
        return 0, 0
    if _checks.is_integer(positions):
        return 0, positions - 1
    own = adapter_of(positions)
    if adapter.is_tracing() or not own.is_on_cpu(positions):
        return None
    values = own.to_numpy(positions)
    return (int(values.min()), int(values.max())) if values.size else (0, 0)
