"""T5's relative position buckets."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from posenc import _checks
from posenc._arrays import FLOATS, Array, adapter_of
from posenc._arrays.arguments import as_array, table_for
from posenc._errors import InvalidTypeError, InvalidValueError
from posenc.schemes import distances
from posenc.schemes.base import Chart, Scheme


@dataclass(frozen=True, repr=False)
class T5Buckets(Scheme):
    """Sorts key − query into buckets, each with a learned bias per head (Raffel et al., 2019).

    Each direction has half of the buckets, or the past has all if not `bidirectional`. Half of
    those hold one distance each, and the rest widen logarithmically up to `max_distance`.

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

    def __call__(self, key_minus_query: Any) -> Array:
        """The bucket of each signed distance, in the same shape."""
        distance = as_array("key_minus_query", key_minus_query)
        adapter = adapter_of(distance)
        _check_integers(distance)
        reach = self.max_distance
        index = adapter.xp.clip(adapter.cast_index(distance), -reach, reach) + reach
        return adapter.take(self._lookup(distance), index, 0)

    def bias(
        self, weights: Array, queries: Any, keys: Any = None, *, causal: bool = False
    ) -> Array:
        """The bias from `weights` of shape (num_buckets, heads); the rest is as in `ALiBi.bias`."""
        weights, causal = self._check_weights(weights), _checks.flag("causal", causal)
        adapter = adapter_of(weights)
        weights = table_for(adapter, table_for(adapter, weights, queries), keys)

        def of_distance(distance: Array) -> Array:
            # torch's vmap has a rule for moveaxis only where the axes are tuples.
            bias = adapter.xp.moveaxis(adapter.take(weights, self(distance), 0), (-1,), (1,))
            return distances.hide_future(adapter, distance, bias) if causal else bias

        heads, dtype = weights.shape[1], adapter.dtype_name(weights)
        return distances.dense_bias(adapter, of_distance, heads, queries, keys, dtype, weights)

    def score_mod(
        self, weights: Array, queries: Any = None, keys: Any = None, *, causal: bool = False
    ) -> distances.ScoreMod:
        """The same bias as a `score_mod` for torch's FlexAttention; see `ALiBi.score_mod`."""
        weights = self._check_weights(weights)
        adapter = adapter_of(weights)
        if adapter.name != "torch":
            raise InvalidTypeError(
                f"score_mod needs weights in a tensor, got a {adapter.name} array"
            )
        for positions in (queries, keys):
            if adapter_of(positions) is adapter:
                _check_integers(positions)
        lookup, reach = adapter.settle(self._lookup(weights)), self.max_distance

        def of_distance(score: Any, head: Any, distance: Any) -> Any:
            return weights[lookup[distance.clamp(-reach, reach) + reach], head]

        return distances.score_mod(of_distance, queries, keys, causal=causal)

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
    dtype = adapter_of(array).dtype_name(array)
    # An empty list becomes an array of floats.
    if "int" not in dtype and 0 not in array.shape:
        raise InvalidTypeError(f"T5 buckets need integer distances, got dtype {dtype}")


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
