"""The product of each token's vector with the rows of a table that its pairs choose.

Each vector is multiplied by the rows in its reach, and each pair then picks one product. So no
vector is ever stored for a pair.
"""

from collections.abc import Callable

from posenc._arrays import FLOATS, Array, adapter_of
from posenc._arrays.arguments import for_lookup, working_dtype
from posenc._checks import check_fits

# Temporaries of this many bytes are not worth dividing.
_SMALL = 2**17
# Each part costs launches, and under a JAX trace a copy of the code.
_MOST_PARTS = 64


def products(
    x: Array,
    table: Array,
    shape: tuple[int, int, int],
    axis: int,
    rows: Callable[[int, int], Array],
    span: Callable[[int, int], tuple[int, int]],
) -> Array:
    """result[batch, head, i, j] = x[batch, head, i or j] · table[head, row of (i, j)].

    Args:
        x, table: Shapes (batch, heads, tokens, dim), and (rows, dim) or (heads or 1, rows, dim).
        shape: That of all the pairs' rows, (batch or 1, queries, keys).
        axis: The axis of `shape` that holds x's tokens.
        rows: Gives the rows of the pairs of x's tokens from a start to a stop.
        span: Gives a first and a last row, outside which those pairs have none.
    """
    adapter, (own_batch, heads, tokens, dim) = adapter_of(x), x.shape
    batch, dtype = own_batch if shape[0] == 1 else shape[0], adapter.dtype_name(x)
    if adapter.is_on_cpu(x):
        check_fits((batch, heads, *shape[1:]), FLOATS[dtype])
    is_tracked = adapter.needs_gradient(x, table)
    table_dtype = adapter.dtype_name(table)
    # For one token, a wider copy of the table would be far larger than the result.
    is_widened = table_dtype != dtype or (is_tracked and tokens > 1)
    work = working_dtype(dtype, table_dtype) if is_widened else dtype

    is_empty = shape[0] == 0 or shape[1] == 0 or shape[2] == 0
    offset, last = (0, 0) if is_empty else span(0, tokens)
    # All parts share one cast, so that a row's gradient is summed over them before it is rounded.
    table = adapter.cast(table[..., offset : last + 1, :], work)

    def part(start: int, stop: int, first: int, last: int) -> Array:
        count, reach = stop - start, last + 1 - first
        # With the heads first, a batch does not need its own copy of the table.
        vectors = adapter.cast(x[:, :, start:stop], work).swapaxes(0, 1)
        groups = table.shape[0] if table.ndim == 3 else 1
        vectors = vectors.reshape(*table.shape[:-2], heads // groups * own_batch * count, dim)
        near = table[..., first - offset : last + 1 - offset, :]
        line = (vectors @ near.swapaxes(-1, -2)).reshape(heads, own_batch, count * reach)
        line = for_lookup(line) if is_tracked else adapter.cast(line, dtype)
        line = adapter.contiguous(line.swapaxes(0, 1))
        origins = adapter.arange(0, count, x) * reach - first
        index = rows(start, stop) + (origins[:, None] if axis == 1 else origins)
        return adapter.cast(adapter.take_pairs(line, index), dtype)

    # A compiler fuses the index away, and the sizes may be symbols.
    if is_empty or adapter.is_tracing():
        return part(0, tokens, offset, last)
    # The tokens are divided until the temporaries of a part are no larger than the result.
    others, size = shape[3 - axis], FLOATS[work]
    each = own_batch * heads * (last + 1 - offset + dim) * size + 2 * 8 * shape[0] * others
    # The picked products are wider than the result, as are those in torch's gather for a batch.
    if work != dtype or (size == 2 and shape[0] > 1):
        each += batch * heads * others * max(size, 4)
    allowed = max(batch * heads * tokens * others * FLOATS[dtype], _SMALL)
    step = max(allowed // each, -(-tokens // _MOST_PARTS))
    if step >= tokens:
        return part(0, tokens, offset, last)
    ends = [(start, min(start + step, tokens)) for start in range(0, tokens, step)]
    return adapter.concat([part(*end, *span(*end)) for end in ends], axis + 1)
