"""What the attention biases share: the distance from each query to each key."""

import math
import sys
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from posenc import _checks
from posenc._arrays import FLOATS, NUMPY, Adapter, Array, adapter_of, symbol_as_tensor
from posenc._arrays.arguments import as_positions, check_range, widen, working_dtype
from posenc._checks import check_fits
from posenc._errors import InvalidTypeError, InvalidValueError
from posenc._kernels import cpu

ScoreMod = Callable[[Any, Any, Any, Any, Any], Any]
# Maps key − query, of shape (batch, rows, columns), to the bias, with the heads as a second axis.
OfDistance = Callable[[Array], Array]

# On the CPU, a bias is computed this many values at a time.
_CHUNK = 2**17
# A warning names the first caller outside these modules.
_CALL_PATH = ("posenc.", "torch.nn.modules.")


def dense_bias(
    of_distance: OfDistance,
    heads: int,
    queries: Any,
    keys: Any,
    dtype: str,
    like: Array,
    reach: int = 2**55,
) -> Array:
    """A bias of shape (batch or 1, heads, queries, keys). It is constant beyond ±`reach`."""
    adapter = adapter_of(like)
    is_on_cpu = like is None or adapter.is_on_cpu(like)
    counts = counts_of(queries, keys)
    if counts is not None and adapter.has_windows(like):
        if is_on_cpu:
            check_fits((1, heads, *counts), FLOATS[dtype])
        result = _from_counts(of_distance, *counts, dtype, like) if all(counts) else None
        if result is not None:
            return result

    queries, keys = as_rows(adapter, queries, keys, like)
    shape = (max(queries.shape[0], keys.shape[0]), heads, queries.shape[1], keys.shape[1])
    own = adapter_of(keys)
    if is_on_cpu:
        check_fits(shape, FLOATS[dtype])
        plain = adapter.is_plain(like) and own.is_on_cpu(queries) and own.is_on_cpu(keys)
        if plain and not own.needs_gradient(queries, keys) and 0 not in queries.shape + keys.shape:
            on_host = own.to_numpy(queries), own.to_numpy(keys)
            result = _from_positions(of_distance, *on_host, shape, dtype, like, reach)
            if result is not None:
                return result
    if own.is_sharded(keys) and own.is_sharded(queries):
        # A device makes the rows of its own queries, and each row needs every key.
        keys = own.shard_like(keys, keys, [0])
    if dtype == "float64" and {own.dtype_name(queries), own.dtype_name(keys)} & FLOATS.keys():
        queries, keys = own.cast(queries, dtype), own.cast(keys, dtype)
    distance = keys[:, None, :] - queries[:, :, None]
    if own is not adapter:
        distance = _narrowed(adapter, distance, dtype, like)
    return adapter.contiguous(adapter.cast(of_distance(distance), dtype))


def _from_counts(
    of_distance: OfDistance, rows: int, columns: int, dtype: str, like: Array
) -> Array:
    """Every row of a head is a window on one line of values."""
    adapter, first = adapter_of(like), 1 - max(rows, columns)
    lines = of_distance(adapter.arange(first, rows + columns - 1, like)[None, None])
    if rows == 1:
        return adapter.contiguous(adapter.cast(lines, dtype))
    lines = lines[0, :, 0]
    if cpu.adapter_for(lines):
        queries, keys = NUMPY.arange(1 - first - rows, rows, None), NUMPY.arange(0, columns, None)
        return cpu.gather(lines, first, queries[None], keys[None], dtype)
    # Casting first saves memory, but gradients must be summed before they are rounded.
    lines = lines if adapter.needs_gradient(lines) else adapter.cast(lines, dtype)
    return adapter.cast(adapter.windows(adapter.contiguous(lines), columns), dtype)[None]


def _from_positions(
    of_distance: OfDistance,
    queries: Array,
    keys: Array,
    shape: Any,
    dtype: str,
    like: Array,
    reach: int,
) -> Array:
    """The bias on the CPU, with no temporary of its own size. The positions are ndarrays."""
    adapter, (batch, heads, rows, columns) = adapter_of(like), shape
    are_whole = all(np.isfinite(p).all() and not (p % 1).any() for p in (queries, keys))
    if are_whole and cpu.adapter_for(like):
        first = min(max(int(keys.min()) - int(queries.max()), -reach), reach)
        last = min(max(int(keys.max()) - int(queries.min()), -reach), reach)
        if last - first <= 2**12 + batch * rows * columns // 16:
            lines = of_distance(adapter.arange(first, last + 1 - first, like)[None, None])[0, :, 0]
            return cpu.gather(lines, first, queries, keys, dtype)
    result, step = adapter.allocate(shape, dtype)[1], max(_CHUNK // (batch * heads * columns), 1)
    for i in range(0, rows, step):
        distance = adapter.from_numpy(keys[:, None, :] - queries[:, i : i + step, None], like)
        if adapter.needs_gradient(values := of_distance(distance)):
            return None
        result[:, :, i : i + step] = values
    return result


def hide_future(adapter: Adapter, distance: Array, bias: Array) -> Array:
    """`bias`, whose second axis is the heads, with −inf where the key is later than the query."""
    return adapter.where(distance[:, None] > 0, -float("inf"), bias)


def score_mod(
    of_pair: Callable[[Any, Any, Any, Any], Any], queries: Any, keys: Any, *, causal: bool
) -> ScoreMod:
    """A FlexAttention function that adds `of_pair(score, head, query, key)`, of positions."""
    causal = _checks.flag("causal", causal)
    lead, table = 0, None
    host_lead: Array = None
    if queries is None and keys is not None:
        raise InvalidValueError("keys was given without queries; pass both, to line them up")
    counts = counts_of(queries, keys)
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
        # The CPU's kernel in torch 2.8 to 2.10 ignores where a slice starts, and the compiler
        # removes a plain copy, so the rows are gathered.
        table = [
            adapter.materialize(adapter.take(rows, adapter.arange(0, rows.shape[1], rows), 1))
            for rows in as_rows(adapter, queries, keys, like)
        ]

    def modify(score: Any, batch: Any, head: Any, query: Any, key: Any) -> Any:
        if table is None:
            # The CPU's kernel cannot take an expression of symbolic sizes, except in a tensor.
            in_tensor = host_lead is not None and score.is_cpu
            query = query + (host_lead[0] if in_tensor else lead)
        else:
            at_query, at_key = table
            query = at_query[batch, query] if len(at_query) > 1 else at_query[0][query]
            key = at_key[batch, key] if len(at_key) > 1 else at_key[0][key]
        score = score + of_pair(score, head, query, key)
        return score.masked_fill(key > query, -float("inf")) if causal else score

    return modify


def counts_of(queries: Any, keys: Any) -> tuple[int, int] | None:
    """The numbers of queries and of keys, if neither is given as positions."""
    keys = queries if keys is None else keys
    if not _checks.is_integer(queries) or not _checks.is_integer(keys):
        return None
    return _checks.count("queries", queries), _checks.count("keys", keys)


def _narrowed(adapter: Adapter, distance: Array, dtype: str, like: Array) -> Array:
    """Distances between positions that were themselves too wide for the device."""
    if distance.dtype.kind == "f":
        distance = distance.astype(working_dtype(dtype))
    elif not adapter.can_represent(distance, like):
        raise InvalidValueError(
            f"queries and keys are up to {abs(distance).max():,} apart, which int32 does not "
            'hold; call jax.config.update("jax_enable_x64", True)'
        )
    return adapter.from_numpy(distance, like)


def as_rows(adapter: Adapter, queries: Any, keys: Any, like: Array) -> tuple[Array, Array]:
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
    if positions is None:
        raise InvalidTypeError(
            f"{name} must be an array of positions or a count, got None; only GridDistances has "
            "a default"
        )
    given, positions = positions, as_positions(adapter, positions, like, name=name)
    if positions.ndim not in (1, 2):
        raise InvalidValueError(
            f"{name} has shape {tuple(positions.shape)}; give a count, or positions of shape "
            "(length,) or (batch, length)"
        )
    check_range(positions)
    if positions.ndim == 2 and not adapter.is_tracing() and 2 <= positions.shape[1] <= 4:
        _warn_of_a_grid(name, given)
    positions = widen(positions)
    return positions[None] if positions.ndim == 1 else positions


def _warn_of_a_grid(name: str, positions: Any) -> None:
    """Warn if the rows are every point of a grid, once each, as those of no real batch are."""
    own = adapter_of(positions)
    if len(positions) < 4 or not own.is_on_cpu(positions):
        return
    points = own.to_numpy(positions)
    if points.dtype.kind not in "iu" or points.min() != 0:
        return
    shape = tuple(last + 1 for last in points.max(0).tolist())
    is_full = math.prod(shape) == len(points) > max(shape)
    if not is_full or len(np.unique(points, axis=0)) < len(points):
        return
    level = 1
    while sys._getframe(level - 1).f_globals.get("__name__", "").startswith(_CALL_PATH):
        level += 1
    warnings.warn(
        f"{name} holds the coordinates of a grid of shape {shape}, but it is read as a batch of "
        f"{len(points)} sequences of {len(shape)} tokens. For a learned bias on a grid, use "
        f"posenc.GridDistances({shape}), and leave out queries and keys",
        stacklevel=level,
    )
