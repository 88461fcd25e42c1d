"""The relative schemes whose row depends only on the distance from the query to the key."""

from collections.abc import Callable
from typing import Any

import numpy as np

from posenc._arrays import Array, adapter_of
from posenc._arrays.arguments import check_integers, widen
from posenc.schemes import distances
from posenc.schemes.relative import Extent, Relative

_SHORT = 256


class ByDistance(Relative):
    """Clips key − query to the scheme's limits, and looks its row up."""

    # The values of key − query below and above which the row no longer changes.
    _limits: Extent

    def _lookup(self, like: Array) -> Array:
        """The row of each distance within the limits; None if those are the rows, in order."""
        return None

    def _rows_at(self, distance: Array) -> Array:
        check_integers(distance, "the rows of a table need integer distances")
        adapter, (low, high) = adapter_of(distance), self._limits
        index = adapter.cast_index(adapter.xp.clip(widen(distance), low, high)) - low
        lookup = self._lookup(distance)
        return index if lookup is None else adapter.take(lookup, index, 0)

    def _rows(self, queries: Array, keys: Array) -> Array:
        return self._rows_at(keys - queries)

    def _span(self, queries: Extent, keys: Extent, like: Array) -> Extent:
        is_tracing, (low, high) = adapter_of(like).is_tracing(), self._limits
        # Distances may be symbols, at which no lookup can be read. Comparing one with a limit
        # costs a second compilation when a sequence outgrows it, which a short table is not worth.
        if is_tracing and (self._row_count <= _SHORT or self._lookup(like) is not None):
            return 0, self._row_count - 1
        # Of symbols, `min` and `max` would give shapes that take torch's compiler many minutes.
        first, last = [
            (low if distance < low else high if distance > high else distance) - low
            for distance in (keys[0] - queries[1], keys[1] - queries[0])
        ]
        if is_tracing or (lookup := self._lookup(None)) is None:
            return first, last
        return int(lookup[first : last + 1].min()), int(lookup[first : last + 1].max())

    def _bias(self, weights: Array, queries: Any, keys: Any, causal: bool, dtype: str) -> Array:
        adapter, (low, high) = adapter_of(weights), self._limits
        self._check_positions(adapter, queries, keys)

        def of_distance(distance: Array) -> Array:
            # No form of moveaxis suits both torch's vmap and MLX.
            bias = adapter.take(weights, self._rows_at(distance), 0).swapaxes(2, 3).swapaxes(1, 2)
            return distances.hide_future(adapter, distance, bias) if causal else bias

        # The mask changes between distances 0 and 1, even where the row does not.
        reach = max(-low, high, 1)
        heads = weights.shape[1]
        return distances.dense_bias(of_distance, heads, queries, keys, dtype, weights, reach)

    def _reader(self, weights: Array) -> Callable[[Any, Any, Any, Any], Any]:
        lookup, (low, high) = self._lookup(weights), self._limits
        lookup = None if lookup is None else adapter_of(weights).materialize(lookup)

        def read(score: Any, head: Any, query: Any, key: Any) -> Any:
            index = (key - query).clamp(low, high) - low
            return weights[index if lookup is None else lookup[index], head]

        return read

    def _line(self) -> list[float]:
        """The row of each distance out to the farther limit on both sides, for a chart."""
        reach = max(-self._limits[0], self._limits[1], 1)
        return self._rows_at(np.arange(-reach, reach + 1)).tolist()  # type: ignore[no-any-return]
