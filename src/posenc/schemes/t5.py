"""T5's relative position buckets."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from posenc import _checks
from posenc._arrays import FLOATS, Array, ArrayLike, Result, Same, adapter_of
from posenc._arrays.arguments import as_array, check_integers, for_lookup, replicate_for, widen
from posenc._errors import InvalidTypeError, InvalidValueError
from posenc.schemes import distances
from posenc.schemes.base import Chart
from posenc.schemes.relative import ByDistance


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
    _acts_on = "scores"
    _has_weights = True

    def __post_init__(self) -> None:
        both = _checks.flag("bidirectional", self.bidirectional)
        least = 4 if both else 2
        buckets = _checks.integer("num_buckets", self.num_buckets, least, _checks.MAX_WIDTH)
        farthest = _checks.integer(
            "max_distance", self.max_distance, buckets // least + 1, _checks.MAX_WIDTH
        )
        self._set(num_buckets=buckets, max_distance=farthest, bidirectional=both)

    def __call__(self, key_minus_query: ArrayLike[Result]) -> Result:
        """The bucket of each distance.

        Args:
            key_minus_query: Signed integers of any shape.

        Returns:
            Integers from 0 to `num_buckets` − 1, in the same shape.
        """
        distance = as_array("key_minus_query", key_minus_query)
        adapter = adapter_of(distance)
        _check_integers(distance)
        reach = self.max_distance
        index = adapter.cast_index(adapter.xp.clip(widen(distance), -reach, reach)) + reach
        return adapter.take(self._lookup(distance), index, 0)  # type: ignore[no-any-return]

    def bias(
        self, weights: Same | list[Any], queries: Any, keys: Any = None, *, causal: bool = False
    ) -> Same:
        """The bias to add to attention scores.

        Args:
            weights: The learned table, of shape (num_buckets, heads).
            queries, keys, causal: As in `ALiBi.bias`. Positions must be integers.

        Returns:
            Shape (batch or 1, heads, queries, keys), with the dtype and device of `weights`.
        """
        table, causal = self._check_weights(weights), _checks.flag("causal", causal)
        adapter = adapter_of(table)
        for positions in (queries, keys):
            if not (positions is None or _checks.is_integer(positions) or adapter.is_tracing()):
                _check_integers(as_array("positions", positions))
        dtype = adapter.dtype_name(table)
        table = for_lookup(replicate_for(adapter, replicate_for(adapter, table, queries), keys))

        def of_distance(distance: Array) -> Array:
            # No form of moveaxis suits both torch's vmap and MLX.
            bias = adapter.take(table, self(distance), 0).swapaxes(2, 3).swapaxes(1, 2)
            return distances.hide_future(adapter, distance, bias) if causal else bias

        arguments = table.shape[1], queries, keys, dtype, table, self.max_distance
        return distances.dense_bias(of_distance, *arguments)  # type: ignore[no-any-return]

    def score_mod(
        self, weights: Array, queries: Any = None, keys: Any = None, *, causal: bool = False
    ) -> distances.ScoreMod:
        """The same bias for torch's FlexAttention, with no array of size queries × keys.

        Args:
            weights, queries, keys, causal: As in `bias`. By default, a position is an index.

        Returns:
            A function to pass as `flex_attention(..., score_mod=)`.
        """
        weights = for_lookup(self._check_weights(weights))
        adapter = adapter_of(weights)
        if adapter.name != "torch":
            raise InvalidTypeError(
                f"score_mod needs weights in a tensor, got an array of {adapter.name}"
            )
        for positions in (queries, keys):
            if adapter_of(positions) is adapter:
                _check_integers(positions)
        lookup, reach = adapter.materialize(self._lookup(weights)), self.max_distance

        def of_distance(score: Any, head: Any, distance: Any) -> Any:
            return weights[lookup[distance.clamp(-reach, reach) + reach], head]

        return distances.score_mod(of_distance, queries, keys, causal=causal)

    @property
    def _row_count(self) -> int:
        return self.num_buckets

    @property
    def _limits(self) -> tuple[int, int]:
        return -self.max_distance, self.max_distance

    def _lookup(self, like: Array) -> Array:
        arguments = (self.num_buckets, self.max_distance, self.bidirectional)
        return adapter_of(like).constants(_buckets, arguments, like)[0]

    def _check_weights(self, weights: Array) -> Array:
        weights = as_array("weights", weights)
        if weights.ndim != 2 or weights.shape[0] != self.num_buckets:
            raise InvalidValueError(
                f"weights has shape {tuple(weights.shape)}, but must be ({self.num_buckets}, heads)"
            )
        dtype = adapter_of(weights).dtype_name(weights)
        if dtype not in FLOATS:
            raise InvalidTypeError(f"weights must be floats, got dtype {dtype}")
        return weights

    def _chart(self) -> Chart:
        settings = {"num_buckets": self.num_buckets, "max_distance": self.max_distance}
        return Chart("buckets", self._lookup(None).tolist(), settings)

    def _facts(self) -> dict[str, str]:
        each = self.num_buckets // 2 if self.bidirectional else self.num_buckets
        return {
            "use": f"added to the attention scores; {self.num_buckets} parameters per head",
            "directions": "past and future" if self.bidirectional else "past only",
            "exact distances": f"0 to {each // 2 - 1}",
            "logarithmic": f"up to {self.max_distance}; all beyond share the last bucket",
        }


def _check_integers(array: Array) -> None:
    check_integers(array, "T5 buckets need integer distances")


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
