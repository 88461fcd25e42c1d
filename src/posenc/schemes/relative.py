"""What the learned relative schemes share: a map from a query and a key to a row of a table."""

from collections.abc import Callable
from typing import Any, overload

import numpy as np

from posenc import _checks
from posenc._arrays import FLOATS, Adapter, Array, ArrayLike, Result, Same, adapter_of, is_array
from posenc._arrays.arguments import (
    as_array,
    check_integers,
    for_lookup,
    move_to,
    replicate_for,
    resolve_result,
)
from posenc._errors import InvalidTypeError, InvalidValueError
from posenc._kernels.products import products
from posenc.schemes import distances
from posenc.schemes.base import Scheme

# The least and the greatest of some positions.
Extent = tuple[int, int]

_INTEGERS = "{} must be integers, as they choose the rows of a table"


class Pairs:
    """Checked positions, of shapes (batch or 1, queries, 1) and (batch or 1, 1, keys)."""

    def __init__(self, queries: Array, keys: Array, outside: Array = None) -> None:
        self.queries, self.keys = queries, keys
        batch = keys.shape[0] if queries.shape[0] == 1 else queries.shape[0]
        self.shape: tuple[int, int, int] = batch, queries.shape[1], keys.shape[2]
        # True for each pair that has no row. It is None where that was ruled out.
        self.outside = outside

    def marked(self, values: Array) -> Array:
        """Values of shape (batch, heads, queries, keys), with NaN for the pairs with no row."""
        if self.outside is None:
            return values
        adapter = adapter_of(values)
        return adapter.where(move_to(adapter, self.outside, values)[:, None], float("nan"), values)


class Relative(Scheme):
    """The base of the schemes that give each pair of a query and a key a row of a trained table."""

    _acts_on = "scores"
    _has_weights = True

    # fmt: off
    @overload
    def index(self, queries: ArrayLike[Result], keys: ArrayLike[Result] | None = None, *,
              like: None = None) -> Result: ...
    @overload
    def index(self, queries: ArrayLike[Any], keys: ArrayLike[Any] | None = None, *,
              like: ArrayLike[Result] | None) -> Result: ...
    # fmt: on
    def index(self, queries: Any, keys: Any = None, *, like: Array = None) -> Array:
        """The row of the table for each query and key.

        Args:
            queries, keys, like: As in `ALiBi.bias`. Positions must be integers.

        Returns:
            Integers of shape (queries, keys), or (batch, queries, keys) if the positions have a
            batch axis.
        """
        adapter, like, _ = resolve_result(
            queries if is_array(queries) else keys, dtype="float32", like=like
        )
        pairs = self._pairs(adapter, queries, keys, like)
        if like is None or adapter.is_on_cpu(like):
            _checks.check_fits(pairs.shape, 8)
        rows = self._rows(pairs.queries, pairs.keys)
        if pairs.outside is not None:
            rows = adapter_of(rows).xp.where(pairs.outside, self._row_count, rows)
        rows = rows if like is None else move_to(adapter, rows, like)
        return rows if _has_batch(queries) or _has_batch(keys) else rows[0]

    def bias(
        self, weights: Same | list[Any], queries: Any, keys: Any = None, *, causal: bool = False
    ) -> Same:
        """The bias to add to attention scores.

        Args:
            weights: The learned table, of shape (rows, heads).
            queries, keys, causal: As in `ALiBi.bias`. Positions must be integers.

        Returns:
            Shape (batch or 1, heads, queries, keys), with the dtype and device of `weights`.
        """
        table, causal = self._check_weights(weights), _checks.flag("causal", causal)
        adapter = adapter_of(table)
        dtype = adapter.dtype_name(table)
        table = for_lookup(replicate_for(adapter, replicate_for(adapter, table, queries), keys))
        return self._bias(table, queries, keys, causal, dtype)  # type: ignore[no-any-return]

    def scores(
        self, q: Same | list[Any], table: Array, queries: Any = None, keys: Any = None
    ) -> Same:
        """The product of each query with its row for each key: q[i] · table[index[i, j]].

        It is not scaled. No array of shape (queries, keys, dim) is built.

        Args:
            q: The queries' vectors, of shape (batch, heads, queries, dim).
            table: The learned vectors, of shape (rows, dim), or (heads, rows, dim) if each head
                has its own.
            queries, keys: As in `bias`. By default the queries are q's tokens and so are the keys.
                To decode from a cache, pass only `keys`.

        Returns:
            Shape (batch, heads, queries, keys), with the dtype and device of q.
        """
        x, table = self._check_vectors("q", q, table)
        if queries is None:
            queries = x.shape[2] if keys is not None else self._max_length or x.shape[2]
        return self._scores("q", x, table, queries, keys)  # type: ignore[no-any-return]

    def key_scores(
        self, k: Same | list[Any], table: Array, queries: Any = None, keys: Any = None
    ) -> Same:
        """The product of each key with its row for each query: k[j] · table[index[i, j]].

        This is DeBERTa's position-to-content term. It is not scaled.

        Args:
            k: The keys' vectors, of shape (batch, heads, keys, dim).
            table: As in `scores`.
            queries, keys: As in `bias`. By default the keys are k's tokens and so are the queries.
                To decode from a cache, pass the number of new tokens as `queries`.

        Returns:
            Shape (batch, heads, queries, keys), with the dtype and device of k.
        """
        x, table = self._check_vectors("k", k, table)
        if queries is None and keys is None:
            queries = self._max_length or x.shape[2]
        elif queries is None:
            queries = keys
        elif keys is None and _checks.is_integer(queries):
            keys = x.shape[2]
        return self._scores("k", x, table, queries, keys)  # type: ignore[no-any-return]

    def score_mod(
        self, weights: Array, queries: Any = None, keys: Any = None, *, causal: bool = False
    ) -> distances.ScoreMod:
        """The same bias as `bias` for torch's FlexAttention, with no array of size queries × keys.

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
        self._check_positions(adapter, queries, keys)
        return distances.score_mod(self._reader(weights), queries, keys, causal=causal)

    # What a scheme defines.

    @property
    def _row_count(self) -> int:
        """The number of rows in the table."""
        raise NotImplementedError

    def _rows(self, queries: Array, keys: Array) -> Array:
        """The row of each pair of integer positions, which broadcast against each other."""
        raise NotImplementedError

    def _span(self, queries: Extent, keys: Extent, like: Array) -> Extent:
        """A first and a last row, outside which such positions have none."""
        raise NotImplementedError

    def _bias(self, weights: Array, queries: Any, keys: Any, causal: bool, dtype: str) -> Array:
        """`bias` for checked weights, which may be wider than the result's `dtype`."""
        raise NotImplementedError

    def _reader(self, weights: Array) -> Callable[[Any, Any, Any, Any], Any]:
        """A function from a score, a head and two positions to the weight, for FlexAttention."""
        raise NotImplementedError

    def _size_advice(self, rows: int) -> str:
        """The likely reason why a table has this wrong number of rows."""
        raise NotImplementedError

    # The shared steps.

    def _scores(self, name: str, x: Array, table: Array, queries: Any, keys: Any) -> Array:
        adapter, axis = adapter_of(x), 1 if name == "q" else 2
        pairs = self._pairs(adapter, queries, keys, x)
        self._check_tokens(name, x, pairs.shape[0], pairs.shape[axis])
        counts, own = distances.counts_of(queries, keys), adapter_of(pairs.keys)
        on_host = counts is None and own.is_on_cpu(pairs.queries) and own.is_on_cpu(pairs.keys)

        def part(start: int, stop: int) -> tuple[Array, Array]:
            if axis == 1:
                return pairs.queries[:, start:stop], pairs.keys
            return pairs.queries, pairs.keys[:, :, start:stop]

        def span(start: int, stop: int) -> Extent:
            if on_host:
                at = [own.to_numpy(positions) for positions in part(start, stop)]
                extents = [(int(positions.min()), int(positions.max())) for positions in at]
            elif counts is not None and not adapter.is_exporting():
                lead = counts[1] - counts[0] if counts[0] <= counts[1] else 0
                extents = [(lead, lead + counts[0] - 1), (0, counts[1] - 1)]
                first = extents[axis - 1][0]
                extents[axis - 1] = first + start, first + stop - 1
            else:
                return 0, self._row_count - 1
            return self._span(extents[0], extents[1], x)

        def rows(start: int, stop: int) -> Array:
            return move_to(adapter, self._rows(*part(start, stop)), x)

        return pairs.marked(products(x, table, pairs.shape, axis, rows, span))

    def _pairs(self, adapter: Adapter, queries: Any, keys: Any, like: Array) -> Pairs:
        self._check_positions(adapter, queries, keys)
        queries, keys = distances.as_rows(adapter, queries, keys, like)
        own = adapter_of(keys)
        for positions in (queries, keys):
            check_integers(positions, _INTEGERS.format("positions"))
        return Pairs(own.cast_index(queries)[:, :, None], own.cast_index(keys)[:, None, :])

    def _check_positions(self, adapter: Adapter, queries: Any, keys: Any) -> None:
        for name, given in (("queries", queries), ("keys", keys)):
            if given is None or _checks.is_integer(given):
                continue
            # torch's compiler cannot look at the dtype of an ndarray.
            if adapter_of(given) is adapter or not adapter.is_tracing():
                check_integers(as_array(name, given), _INTEGERS.format(name))

    def _check_weights(self, weights: Array) -> Array:
        weights, rows = as_array("weights", weights), self._row_count
        shape = tuple(weights.shape)
        if len(shape) != 2 or shape[0] != rows:
            if len(shape) != 2:
                advice = "give one column for each head; a table of vectors goes to `scores`"
            else:
                advice = "transpose it" if shape[1] == rows else self._size_advice(shape[0])
            raise InvalidValueError(
                f"weights has shape {shape}, but must be ({rows}, heads) for {self}; {advice}"
            )
        _check_floats("weights", weights)
        return weights

    def _check_vectors(self, name: str, x: Any, table: Any) -> tuple[Array, Array]:
        x, table = as_array(name, x), as_array("table", table)
        adapter = adapter_of(x)
        if adapter_of(table) is not adapter:
            raise InvalidTypeError(
                f"table is in {adapter_of(table).name} and {name} in {adapter.name}; "
                "pass both in one library"
            )
        _check_floats(name, x)
        _check_floats("table", table)
        if x.ndim != 4:
            raise InvalidValueError(
                f"{name} has shape {tuple(x.shape)}, but must be (batch, heads, length, dim); "
                "add an axis of size 1 for each that it lacks"
            )
        shape, heads, rows, dim = tuple(table.shape), x.shape[1], self._row_count, x.shape[3]
        if len(shape) not in (2, 3) or shape[-2:] != (rows, dim) or shape[:-2] not in (
            (), (1,), (heads,)
        ):  # fmt: skip
            if len(shape) in (2, 3) and rows not in shape:
                advice = self._size_advice(shape[-2])
            elif sorted(shape) in (sorted((rows, dim)), sorted((heads, rows, dim))):
                advice = "transpose it"
            else:
                advice = f"{name} is read as (batch, heads, length, dim)"
            raise InvalidValueError(
                f"table has shape {shape}, but must be ({rows}, {dim}) or ({heads}, {rows}, {dim}) "
                f"for {self} and {name} of shape {tuple(x.shape)}; {advice}"
            )
        table = replicate_for(adapter, table, x)
        if not adapter.same_device(table, x):
            raise InvalidValueError(
                f"table is on {table.device} and {name} on {x.device}; move one to the other"
            )
        return x, table

    def _check_tokens(self, name: str, x: Array, batch: int, length: int) -> None:
        """Refuse positions that are not those of x's tokens."""
        role = "queries" if name == "q" else "keys"
        if length != x.shape[2]:
            raise InvalidValueError(
                f"{name} has shape {tuple(x.shape)}, with {x.shape[2]} tokens on axis 2, but "
                f"{self} has {length} {role} here; pass `{role}` with one position for each token"
            )
        if batch != 1 and x.shape[0] != 1 and batch != x.shape[0]:
            raise InvalidValueError(
                f"{name} has a batch of {x.shape[0]} and the positions of {batch}; "
                "make them equal, or 1"
            )


def _has_batch(positions: Any) -> bool:
    if positions is None or _checks.is_integer(positions):
        return False
    return bool((positions.ndim if is_array(positions) else np.ndim(positions)) == 2)


def _check_floats(name: str, array: Array) -> None:
    dtype = adapter_of(array).dtype_name(array)
    if dtype not in FLOATS:
        raise InvalidTypeError(f"{name} must be floats, got dtype {dtype}")
