"""DeBERTa's relative position buckets."""

import math
from dataclasses import dataclass

import numpy as np

from posenc import _checks
from posenc._arrays import Array, adapter_of
from posenc._errors import InvalidValueError
from posenc.schemes.base import Chart
from posenc.schemes.by_distance import ByDistance


@dataclass(frozen=True, repr=False)
class LogBuckets(ByDistance):
    """DeBERTa-v2's buckets: exact nearby, and logarithmic farther away (He et al., 2021).

    The row is `num_buckets` plus the signed bucket of query − key, so the table has
    2 × `num_buckets` rows, and later keys have the lower ones.

    Args:
        num_buckets: The number of buckets for each direction, which DeBERTa calls
            `position_buckets`. Half hold one distance each, and the rest widen logarithmically.
        max_distance: The length that the buckets are spread over, which DeBERTa calls
            `max_relative_positions`. Keys much farther away share the row at that end.

    >>> LogBuckets(8, 64).index([100], [0, 80, 96, 99, 100, 101, 104, 120, 200]).tolist()
    [[15, 14, 12, 9, 8, 7, 4, 2, 0]]
    """

    num_buckets: int
    max_distance: int

    _noun = "a table of logarithmic buckets"

    def __post_init__(self) -> None:
        buckets = _checks.integer("num_buckets", self.num_buckets, 4, _checks.MAX_WIDTH)
        farthest = _checks.integer(
            "max_distance", self.max_distance, buckets // 2 + 2, _checks.MAX_WIDTH
        )
        reach = _reach(buckets, farthest)
        if reach > 4 * _checks.MAX_WIDTH:
            raise InvalidValueError(
                f"num_buckets is {buckets}, which is odd, so with max_distance={farthest} the last "
                f"bucket would start about {reach:,} positions away; use an even number"
            )
        self._set(num_buckets=buckets, max_distance=farthest, _limits=(-reach, reach))

    @property
    def _row_count(self) -> int:
        return 2 * self.num_buckets

    def _lookup(self, like: Array) -> Array:
        return adapter_of(like).constants(_buckets, (self.num_buckets, self.max_distance), like)[0]

    def _size_advice(self, rows: int) -> str:
        return "each direction has num_buckets rows, so num_buckets is half of the table's rows"

    def _chart(self) -> Chart:
        settings = {"num_buckets": self.num_buckets, "max_distance": self.max_distance}
        return Chart("rows", self._line(), {"size": self._row_count, **settings})

    def _facts(self) -> dict[str, str]:
        return {
            "use": f"added to the attention scores; a table of {self._row_count} rows",
            "directions": "past and future",
            "exact distances": f"0 to {self.num_buckets // 2}",
            "logarithmic": f"up to {self.max_distance}; farther keys share the row at that end",
        }


def _reach(num_buckets: int, max_distance: int) -> int:
    """A distance from which on the rows are the first and the last."""
    exact = num_buckets // 2
    edge: float = exact * ((max_distance - 1) / exact) ** ((num_buckets - 1 - exact) / (exact - 1))
    # Rounding to float32 moves the edge by a few parts in a million.
    return math.floor(edge * (1 + 2**-16)) + 1


def _buckets(num_buckets: int, max_distance: int) -> tuple[Array]:
    """The row of each key − query within the reach."""
    exact, reach = num_buckets // 2, _reach(num_buckets, max_distance)
    signed = np.arange(-reach, reach + 1, dtype=np.int64)
    distance = np.abs(signed)

    def log(distance: Array) -> Array:
        # The models were trained with each step rounded to float32, which moves some edges.
        ratio = np.asarray(distance, np.float32) / np.float32(exact)
        return np.log(ratio.astype(np.float64)).astype(np.float32)

    steps = log(np.maximum(distance, exact)) / log(max_distance - 1) * np.float32(exact - 1)
    bucket = np.minimum(distance, exact) + np.ceil(steps).astype(np.int64)
    return (np.clip(num_buckets - np.sign(signed) * bucket, 0, 2 * num_buckets - 1),)
