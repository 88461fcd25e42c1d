"""What the attention biases share: the distance from each query to each key."""

from collections.abc import Callable
from typing import Any

from posenc import _checks
from posenc._arrays import FLOATS, Adapter, Array, adapter_of, symbol_as_tensor
from posenc._arrays.arguments import as_positions
from posenc._checks import check_fits
from posenc._errors import InvalidTypeError, InvalidValueError
from posenc._kernels import engine, native

ScoreMod = Callable[[Any, Any, Any, Any, Any], Any]


def dense_bias(
    adapter: Adapter,
    of_distance: Callable[[Array], Array],
    heads: int,
    queries: Any,
    keys: Any,
    dtype: str,
    like: Array,
) -> Array:
    """A bias of shape (batch or 1, heads, queries, keys).

    `of_distance` maps key − query, of shape (batch, rows, columns), to the bias in `dtype`, with
    the heads as a new second axis.
    """
    is_on_cpu = like is None or adapter.is_on_cpu(like)
    counts = _counts(queries, keys)
    if counts is not None and adapter.is_concrete(like):
        rows, columns = counts
        if is_on_cpu:
            check_fits((1, heads, rows, columns), FLOATS[dtype])
        if rows and columns:
            # Every row is a window on one line of values.
            line = adapter.arange(1 - max(rows, columns), rows + columns - 1, like)
            lines = adapter.contiguous(of_distance(line[None, None]))
            if rows == 1:
                return lines
            lines = lines[0, :, 0]
            result = native.windows(adapter, lines, rows, columns)
            if result is None:
                result = adapter.windows(lines, columns)
            if result is not None:
                return result[None]

    queries, keys = _as_rows(adapter, queries, keys, like)
    if is_on_cpu:
        batch = max(len(queries), len(keys))
        check_fits((batch, heads, queries.shape[1], keys.shape[1]), FLOATS[dtype])
    own = adapter_of(keys)
    if own.sharded(keys) and own.sharded(queries):
        # A device makes the rows of its own queries, and each row needs every key.
        keys = own.spread(keys, keys, [0])
    distance = keys[:, None, :] - queries[:, :, None]
    if own is not adapter:
        distance = _narrowed(adapter, distance, like)
    return adapter.contiguous(of_distance(distance))


def hide_future(adapter: Adapter, distance: Array, bias: Array) -> Array:
    """`bias`, whose second axis is the heads, with −inf where the key is later than the query."""
    return adapter.where(distance[:, None] > 0, -float("inf"), bias)


def score_mod(
    of_distance: Callable[[Any, Any, Any], Any], queries: Any, keys: Any, *, causal: bool
) -> ScoreMod:
    """A FlexAttention function that adds `of_distance(score, head, key − query)`."""
    causal = _checks.flag("causal", causal)
    lead, table = 0, None
    host_lead: Array = None
    if queries is None and keys is not None:
        raise InvalidValueError("keys was given without queries; pass both, to line them up")
    counts = _counts(queries, keys)
    if counts is not None:
        lead = max(counts[1] - counts[0], 0)
        host_lead = symbol_as_tensor(lead)
    elif queries is not None:
        like = keys if _checks.is_integer(queries) else queries
        adapter = adapter_of(like)
        if adapter.name != "torch":
            raise InvalidTypeError(
                f"score_mod takes counts or tensors as queries and keys, got {_checks.show(like)}"
            )
        table = [adapter.settle(rows) for rows in _as_rows(adapter, queries, keys, like)]

    def modify(score: Any, batch: Any, head: Any, query: Any, key: Any) -> Any:
        if table is None:
            # The CPU's kernel cannot take an expression of symbolic sizes, except in a tensor.
            in_tensor = host_lead is not None and score.is_cpu
            distance = key - query - (host_lead[0] if in_tensor else lead)
        else:
            at_query, at_key = table
            query = at_query[batch, query] if len(at_query) > 1 else at_query[0][query]
            key = at_key[batch, key] if len(at_key) > 1 else at_key[0][key]
            distance = key - query
        score = score + of_distance(score, head, distance)
        return score.masked_fill(distance > 0, -float("inf")) if causal else score

    return modify


def _counts(queries: Any, keys: Any) -> tuple[int, int] | None:
    """The numbers of queries and of keys, if neither is given as positions."""
    keys = queries if keys is None else keys
    if not _checks.is_integer(queries) or not _checks.is_integer(keys):
        return None
    return _checks.count("queries", queries), _checks.count("keys", keys)


def _narrowed(adapter: Adapter, distance: Array, like: Array) -> Array:
    """Distances between positions that were themselves too wide for the device."""
    if distance.dtype.kind == "f":
        distance = distance.astype("float32")
    elif not adapter.holds(distance, like):
        raise InvalidValueError(
            f"queries and keys are up to {abs(distance).max():,} apart, which int32 does not "
            'hold; call jax.config.update("jax_enable_x64", True)'
        )
    return adapter.from_numpy(distance, like)


def _as_rows(adapter: Adapter, queries: Any, keys: Any, like: Array) -> tuple[Array, Array]:
    """Positions of shape (batch or 1, length). Queries given as a count are the last keys."""
    if keys is None:
        rows = _positions(adapter, "queries", queries, like)
        return rows, rows
    counted = _checks.is_integer(keys)
    keys = _positions(adapter, "keys", keys, like)
    if _checks.is_integer(queries) and _checks.count("queries", queries) <= keys.shape[1]:
        queries = keys[:, keys.shape[1] - queries :]
    elif counted or not _checks.is_integer(queries):
        queries = _positions(adapter, "queries", queries, like)
    else:
        raise InvalidValueError(
            f"queries is {queries}, more than the {keys.shape[1]} keys; pass their positions"
        )
    batches = (queries.shape[0], keys.shape[0])
    if batches[0] != batches[1] and batches[0] != 1 and batches[1] != 1:
        raise InvalidValueError(
            f"queries has a batch of {batches[0]} and keys of {batches[1]}; make them equal, or 1"
        )
    if adapter_of(queries) is not adapter_of(keys):
        return adapter_of(queries).to_numpy(queries), adapter_of(keys).to_numpy(keys)
    return queries, keys


def _positions(adapter: Adapter, name: str, positions: Any, like: Array) -> Array:
    if _checks.is_integer(positions):
        count = _checks.count(name, positions)
        if like is None or adapter.is_on_cpu(like):
            check_fits((count,), 8)
        return adapter.arange(0, count, like)[None]
    positions = as_positions(adapter, positions, like, name=name)
    if positions.ndim not in (1, 2):
        raise InvalidValueError(
            f"{name} has shape {tuple(positions.shape)}; give a count, or positions of shape "
            "(length,) or (batch, length)"
        )
    engine.check_range(positions)
    own = adapter_of(positions)
    # Differences would wrap in unsigned integers and round in half precision.
    if own.dtype_name(positions) in FLOATS:
        positions = own.cast(positions, "float64" if own.has_float64(positions) else "float32")
    else:
        positions = own.cast_index(positions)
    return positions[None] if positions.ndim == 1 else positions
