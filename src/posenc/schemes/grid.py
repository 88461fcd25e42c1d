"""One row for each offset between two tokens of a grid."""

import math
from dataclasses import KW_ONLY, dataclass

from posenc import _checks
from posenc._arrays import Array, adapter_of
from posenc.schemes.relative import Relative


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

    @property
    def _max_length(self) -> int:
        return self.prefix + math.prod(self.shape)

    @property
    def _offsets(self) -> int:
        return math.prod([2 * size - 1 for size in self.shape])

    @property
    def _row_count(self) -> int:
        return self._offsets + (3 if self.prefix else 0)

    def _rows(self, queries: Array, keys: Array) -> Array:
        rows = self._place(queries) + self._offsets // 2 - self._place(keys)
        if not self.prefix:
            return rows
        kind = (queries < self.prefix) * 1 + (keys < self.prefix) * 2
        return adapter_of(rows).xp.where(kind > 0, kind + (self._offsets - 1), rows)

    def _place(self, tokens: Array) -> Array:
        """Each token's number in a grid of 2 × size − 1, where a difference names one offset."""
        rest, place, stride = tokens - self.prefix, 0, 1
        for size in self.shape[:0:-1]:
            rest, place, stride = (
                rest // size,
                place + rest % size * stride,
                stride * (2 * size - 1),
            )
        return place + rest * stride

    def _facts(self) -> dict[str, str]:
        facts = {
            "use": f"added to the attention scores; a table of {self._row_count} rows",
            "grid": f"{' × '.join(map(str, self.shape))} tokens, with a row for each offset",
        }
        if self.prefix:
            facts["prefix"] = f"{self.prefix} before the grid, with the last 3 rows"
        return facts
