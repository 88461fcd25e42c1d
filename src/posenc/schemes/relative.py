"""What the learned relative schemes share: a map from a query and a key to a row of a table."""

from typing import Any

from posenc._arrays import Array, adapter_of, is_array
from posenc._arrays.arguments import resolve_result, widen
from posenc.schemes import distances
from posenc.schemes.base import Scheme


class Relative(Scheme):
    """The base of the schemes that give each pair of a query and a key a row of a trained table."""

    _acts_on = "scores"
    _has_weights = True

    @property
    def _row_count(self) -> int:
        """The number of rows in the table."""
        raise NotImplementedError

    def _rows(self, queries: Array, keys: Array) -> Array:
        """The row of each pair of integer positions, which broadcast against each other."""
        raise NotImplementedError

    def index(self, queries: Any = None, keys: Any = None, *, like: Array = None) -> Array:
        """The row of the table for each query and key."""
        queries = self._max_length if queries is None else queries
        adapter, like, _ = resolve_result(queries if is_array(queries) else keys, like=like)
        batched = any(getattr(p, "ndim", 0) == 2 for p in (queries, keys))
        queries, keys = distances._as_rows(adapter, queries, keys, like)
        rows = self._rows(queries[:, :, None], keys[:, None, :])
        return rows if batched else rows[0]


class ByDistance(Relative):
    """The base of the schemes whose row depends only on key − query."""

    @property
    def _limits(self) -> tuple[int, int]:
        """The distances below and above which the row no longer changes."""
        raise NotImplementedError

    def _lookup(self, like: Array) -> Array:
        """The row of each distance within the limits; None if they are the rows in order."""
        return None

    def _rows(self, queries: Array, keys: Array) -> Array:
        distance = keys - queries
        adapter, (low, high) = adapter_of(distance), self._limits
        index = adapter.cast_index(adapter.xp.clip(widen(distance), low, high)) - low
        lookup = self._lookup(distance)
        return index if lookup is None else adapter.take(lookup, index, 0)
