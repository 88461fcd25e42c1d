"""T5's relative position buckets."""

import math
from dataclasses import dataclass

import numpy as np

from posenc import _checks
from posenc._arrays import Array, ArrayLike, Result, adapter_of
from posenc._arrays.arguments import as_array
from posenc.schemes.base import Chart
from posenc.schemes.by_distance import ByDistance


@dataclass(frozen=True, repr=False)
class T5Buckets(ByDistance):
    """T5's relative bias: each bucket of distances has a learned bias (Raffel et al., 2019).

    Args:
        num_buckets: The number of buckets. Of those for one direction, half hold one distance
            each, and the rest widen logarithmically.
        max_distance: The distance from which all share the last bucket.
        bidirectional: Whether later keys get half of the buckets, as in an encoder.

    >>> T5Buckets()([-128, -16, -1, 0, 1, 16, 128]).tolist()
    [15, 10, 1, 0, 17, 26, 31]
    """

    num_buckets: int = 32
    max_distance: int = 128
    bidirectional: bool = True

    _noun = "a T5 bias"

    def __post_init__(self) -> None:
        both = _checks.flag("bidirectional", self.bidirectional)
        least = 4 if both else 2
        buckets = _checks.integer("num_buckets", self.num_buckets, least, _checks.MAX_WIDTH)
        farthest = _checks.integer(
            "max_distance", self.max_distance, buckets // least + 1, _checks.MAX_WIDTH
        )
        self._set(num_buckets=buckets, max_distance=farthest, bidirectional=both)
        self._set(_limits=(-farthest, farthest))

    def __call__(self, key_minus_query: ArrayLike[Result]) -> Result:
        """The bucket of each distance.

        Args:
            key_minus_query: Signed integers of any shape.

        Returns:
            Integers from 0 to `num_buckets` − 1, in the same shape.
        """
        return self._rows_at(as_array("key_minus_query", key_minus_query))  # type: ignore[no-any-return]

    @property
    def _row_count(self) -> int:
        return self.num_buckets

    def _lookup(self, like: Array) -> Array:
        arguments = (self.num_buckets, self.max_distance, self.bidirectional)
        return adapter_of(like).constants(_buckets, arguments, like)[0]

    def _size_advice(self, rows: int) -> str:
        return f"a table of {rows} rows has num_buckets={rows}"

    def _chart(self) -> Chart:
        settings = {"num_buckets": self.num_buckets, "max_distance": self.max_distance}
        return Chart("buckets", self._line(), settings)

    def _facts(self) -> dict[str, str]:
        each = self.num_buckets // 2 if self.bidirectional else self.num_buckets
        return {
            "use": f"added to the attention scores; {self.num_buckets} parameters per head",
            "directions": "past and future" if self.bidirectional else "past only",
            "exact distances": f"0 to {each // 2 - 1}",
            "logarithmic": f"up to {self.max_distance}; all beyond share the last bucket",
        }


def _buckets(num_buckets: int, max_distance: int, bidirectional: bool) -> tuple[Array]:
    """The bucket of each distance from −max_distance to max_distance."""
    each = num_buckets // 2 if bidirectional else num_buckets
    exact = each // 2
    signed = np.arange(-max_distance, max_distance + 1, dtype=np.int64)
    distance = np.abs(signed) if bidirectional else np.maximum(-signed, 0)
    # The models were trained with each of these steps rounded to float32, which moves some edges.
    ratio = np.maximum(distance, exact).astype(np.float32) / np.float32(exact)
    log = np.log(ratio.astype(np.float64)).astype(np.float32)
    steps = log / np.float32(math.log(max_distance / exact)) * np.float32(each - exact)
    far = np.minimum(exact + steps.astype(np.int64), each - 1)
    return (np.where(distance < exact, distance, far) + each * (bidirectional & (signed > 0)),)
