"""One row for each distance, up to a limit on each side."""

from dataclasses import dataclass

from posenc import _checks
from posenc.schemes.base import Chart
from posenc.schemes.by_distance import ByDistance


@dataclass(frozen=True, repr=False)
class ClippedDistances(ByDistance):
    """Each distance has a learned row, up to a limit on each side (Shaw et al., 2018).

    The row is clip(key − query, −left, right) + left, so the table has left + right + 1 rows.

    Args:
        left: How far back the rows reach. Earlier keys share the first row.
        right: How far ahead the rows reach. Later keys share the last row.

    >>> ClippedDistances(2, 1).index(4).tolist()
    [[2, 3, 3, 3], [1, 2, 3, 3], [0, 1, 2, 3], [0, 0, 1, 2]]
    """

    left: int
    right: int

    _noun = "a table of clipped distances"

    def __post_init__(self) -> None:
        left = _checks.integer("left", self.left, 0, _checks.MAX_WIDTH)
        right = _checks.integer("right", self.right, 0, _checks.MAX_WIDTH)
        self._set(left=left, right=right, _limits=(-left, right))

    @property
    def _row_count(self) -> int:
        return self.left + self.right + 1

    def _size_advice(self, rows: int) -> str:
        return f"distance 0 has a row too, so a table of {rows} rows has left + right = {rows - 1}"

    def _chart(self) -> Chart:
        settings = {"size": self._row_count, "left": self.left, "right": self.right}
        return Chart("rows", self._line(), settings)

    def _facts(self) -> dict[str, str]:
        return {
            "use": f"added to the attention scores; a table of {self._row_count} rows",
            "exact distances": f"{self.left} back and {self.right} ahead",
            "beyond": "farther keys share the row at that end",
        }
