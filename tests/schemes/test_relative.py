"""The relative schemes against their definitions, written as plain loops."""

import itertools
import tracemalloc
import warnings

import numpy as np
import pytest
import relative
from relative import SCHEMES, TOKENS, whole_numbers

import posenc
from posenc import ALiBi, ClippedDistances, GridDistances, LogBuckets, PosencError, T5Buckets

ALL = np.arange(TOKENS)
PADDED = np.array([[0] * 4 + list(range(9)), list(range(13))])
SHUFFLED = np.array([7, 0, 12, 3, 3, 9])
# The arguments, and the positions that they stand for.
PLACES = {
    "a count": ((TOKENS, None), ALL, ALL),
    "a step of decoding": ((1, 9), [8], range(9)),
    "more queries than keys": ((7, 3), range(7), range(3)),
    "shuffled": ((SHUFFLED, None), SHUFFLED, SHUFFLED),
    "lists": (([[5, 6]], [9, 4, 5]), [[5, 6]], [9, 4, 5]),
    "narrow integers": ((SHUFFLED.astype(np.uint8), 4), SHUFFLED, range(4)),
    "a padded cache": ((2, PADDED), PADDED[:, -2:], PADDED),
    "a batch of queries": ((PADDED, SHUFFLED), PADDED, SHUFFLED),
}


def assert_equal(results, wanted):
    for name, values in wanted.items():
        np.testing.assert_array_equal(results[name], values, name, strict=True)


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("name", SCHEMES)
def test_every_way_to_give_positions(name, place):
    (scheme, count, row), (given, queries, keys) = SCHEMES[name], PLACES[place]
    rows = relative.index(row, queries, keys)
    has_batch = np.ndim(queries) == 2 or np.ndim(keys) == 2
    np.testing.assert_array_equal(scheme.index(*given), rows if has_batch else rows[0], strict=True)
    arrays = relative.arrays(count, *rows.shape[1:])
    wanted = relative.expected(rows, *arrays)
    assert_equal(relative.results(scheme, *arrays, *given), wanted)
    future = relative.index(lambda query, key: key > query, queries, keys)[:, None]
    causal = scheme.bias(arrays[0], *given, causal=True)
    np.testing.assert_array_equal(causal, np.where(future, -np.inf, wanted["bias"]))


def test_every_library(library):
    """The grid takes a batch of positions, and the buckets a count and one table for all heads."""
    (grid, count, grid_row), (buckets, _, log_row) = SCHEMES["grid"], SCHEMES["log"]
    arrays = relative.arrays(count, 2)

    def run(positions, weights, table, q, k, shared):
        return {
            "index": grid.index(2, positions),
            "bias": grid.bias(weights, 2, positions),
            "key_scores": grid.key_scores(k, table, 2, positions),
            "scores": buckets.scores(q, shared, keys=TOKENS),
        }

    shared, rows = whole_numbers(12, 3), relative.index(grid_row, PADDED[:, -2:], PADDED)
    results = library.run(run, *map(library.array, [PADDED, *arrays, shared]))
    wanted = {**relative.expected(rows, *arrays), "index": rows}
    vectors = shared[relative.index(log_row, ALL[-2:], ALL)]
    wanted["scores"] = (arrays[2][:, :, :, None] * vectors).sum(-1)
    for key, values in wanted.items():
        np.testing.assert_array_equal(library.numpy(results[key]), values, key)
        assert library.dtype(results[key]).startswith("int" if key == "index" else "float32")


@pytest.mark.parametrize("name", SCHEMES)
def test_decoding_gives_the_rows_of_the_whole(name):
    scheme, count, row = SCHEMES[name]
    weights, table, q, k = relative.arrays(count)
    whole = relative.expected(relative.index(row, ALL, ALL), weights, table, q, k)
    np.testing.assert_array_equal(scheme.scores(q, table), whole["scores"])
    np.testing.assert_array_equal(scheme.key_scores(k, table), whole["key_scores"])
    for length in range(1, TOKENS + 1):
        step = {
            "scores": scheme.scores(q[:, :, length - 1 : length], table, keys=length),
            "key_scores": scheme.key_scores(k[:, :, :length], table, 1),
        }
        assert_equal(step, {key: whole[key][:, :, length - 1 : length, :length] for key in step})


@pytest.mark.parametrize("shape", [(5,), (3, 1), (2, 3, 4), (3, 1, 2)], ids=str)
@pytest.mark.parametrize("prefix", [0, 2])
def test_a_grid_of_any_rank_numbers_its_offsets_in_order(shape, prefix):
    offsets = list(itertools.product(*(range(1 - size, size) for size in shape)))
    points = [None] * prefix + list(np.ndindex(shape))

    def row(query, key):
        query, key = points[query], points[key]
        if query is None or key is None:
            return len(offsets) + (2 if query is key else 0 if query is None else 1)
        return offsets.index(tuple(np.subtract(query, key)))

    scheme, tokens = GridDistances(shape, prefix=prefix), range(len(points))
    rows = relative.index(row, tokens, tokens)
    np.testing.assert_array_equal(scheme.index(), rows[0])
    np.testing.assert_array_equal(scheme.index(keys=[2, 0]), rows[0][:, [2, 0]])
    arrays = relative.arrays(rows.max() + 1, len(points), len(points))
    assert_equal(relative.results(scheme, *arrays, None, None), relative.expected(rows, *arrays))


@pytest.mark.parametrize("given", ["counts", "positions"])
@pytest.mark.parametrize(
    ("scheme", "count"),
    [
        (ClippedDistances(500, 300), 801),
        (LogBuckets(256, 512), 512),
        (T5Buckets(256, 300), 256),
        (GridDistances((12, 15)), 667),
    ],
    ids=["clipped", "log", "t5", "grid"],
)
def test_scores_in_parts_use_the_right_rows_of_a_long_table(scheme, count, given):
    """The index is checked above and against the models. Here only some rows are multiplied."""
    at = (120, 170) if given == "counts" else (np.arange(120)[::-1] + 7, np.arange(170))
    arrays = relative.arrays(count, 120, 170)
    wanted = relative.expected(scheme.index(*at)[None], *arrays)
    assert_equal(relative.results(scheme, *arrays, *at), wanted)


@pytest.mark.parametrize("dtypes", [("float16",) * 2, ("float16", "float32"), ("float32", "f8")])
def test_scores_have_the_dtype_of_q(dtypes):
    scheme, count, row = SCHEMES["clipped"]
    weights, table, q, k = relative.arrays(count)
    wanted = relative.expected(relative.index(row, ALL, ALL), weights, table[:1], q, k)["scores"]
    scores = scheme.scores(q.astype(dtypes[0]), table[:1].astype(dtypes[1]))
    np.testing.assert_array_equal(scores, wanted.astype(dtypes[0]), strict=True)


@pytest.mark.parametrize("name", SCHEMES)
@pytest.mark.parametrize(("queries", "keys"), [(0, 5), (5, 0), ([], [])])
def test_no_tokens(name, queries, keys):
    scheme, count, _ = SCHEMES[name]
    shape = queries or 0, keys or 0
    assert scheme.index(queries, keys).shape == shape
    results = relative.results(scheme, *relative.arrays(count, *shape), queries, keys)
    assert {result.shape[1:] for result in results.values()} == {(2, *shape)}


def test_a_table_of_one_row_is_still_masked():
    bias = ClippedDistances(0, 0).bias([[3.0]], np.arange(2), causal=True)
    assert bias.tolist() == [[[[3, -np.inf], [3, 3]]]]


@pytest.mark.parametrize("method", ["scores", "key_scores"])
@pytest.mark.parametrize(
    ("scheme", "table", "heads", "at"),
    [
        (ClippedDistances(64, 8), (73, 64), 8, (300, 300)),
        (ClippedDistances(64, 8), (73, 64), 1, (400, 400)),
        (ClippedDistances(4999, 4999), (4, 9999, 64), 4, (300, 300)),
        (ClippedDistances(4999, 4999), (4, 9999, 64), 4, (np.arange(300) * 9,) * 2),
        (LogBuckets(256, 512), (8, 512, 64), 8, (100, 100)),
        (GridDistances((16, 16), prefix=1), (964, 64), 4, (257, 257)),
    ],
    ids=["Shaw", "one head", "Conformer", "spread out", "DeBERTa", "grid"],
)
def test_peak_memory_is_within_three_times_the_result(scheme, table, heads, at, method):
    x = np.ones((1, heads, np.size(at[0]) if np.ndim(at[0]) else at[0], 64), np.float32)
    assert peak_over_result(getattr(scheme, method), x, np.ones(table, np.float32), *at) < 3


def test_one_decoded_token_neither_copies_the_table_nor_multiplies_all_of_it():
    q, table = np.ones((4, 8, 1, 16), np.float32), np.ones((8, 19999, 16), np.float32)
    assert peak_over_result(ClippedDistances(9999, 9999).scores, q, table, 1, 2000) < 3


def peak_over_result(call, *arguments):
    call(*arguments)
    tracemalloc.start()
    try:
        result = call(*arguments)
        return tracemalloc.get_traced_memory()[1] / result.nbytes
    finally:
        tracemalloc.stop()


SWIN, BEIT, SHAW = GridDistances((7, 7)), GridDistances((7, 7), prefix=1), ClippedDistances(4, 2)
Q, TABLE = whole_numbers(2, 3, 5, 8), whole_numbers(7, 8)


@pytest.mark.parametrize(
    ("call", "kind", "message"),
    [
        (lambda: ClippedDistances(-1, 2), ValueError, "left must be at least 0, got -1"),
        (lambda: ClippedDistances(1, 2.0), TypeError, "right must be an integer"),
        (lambda: LogBuckets(-1, 512), ValueError, "num_buckets must be at least 4"),
        (lambda: LogBuckets(256, 129), ValueError, "max_distance must be at least 130"),
        (lambda: LogBuckets(5, 10**5), ValueError, "use an even number"),
        (lambda: GridDistances(7), TypeError, "shape must be a sequence"),
        (lambda: GridDistances((7, 0)), ValueError, "shape must be at least 1"),
        (lambda: GridDistances((10**5, 10**5)), ValueError, "in patches"),
        (lambda: GridDistances((7, 7), prefix=-1), ValueError, "prefix"),
        (lambda: SWIN.bias(np.ones((172, 3))), ValueError, r"\(169, heads\).*prefix=1"),
        (lambda: BEIT.bias(np.ones((169, 3))), ValueError, r"\(172, heads\).*prefix=0"),
        (lambda: SWIN.bias(np.ones((732, 3))), ValueError, r"fits Grid.*\(14, 14\), prefix=1"),
        (lambda: SWIN.bias(np.ones((50, 3))), ValueError, "2 × size − 1"),
        (lambda: SWIN.bias(np.ones((3, 169))), ValueError, r"\(169, heads\).*transpose"),
        (lambda: SWIN.bias(np.ones(169)), ValueError, "one column for each head"),
        (lambda: T5Buckets().bias(np.ones((64, 3)), 2), ValueError, "num_buckets=64"),
        (lambda: LogBuckets(8, 32).bias(np.ones((8, 3)), 2), ValueError, r"\(16, heads\).*half"),
        (lambda: SHAW.scores(Q, TABLE[1:]), ValueError, r"\(7, 8\) or \(3, 7, 8\).*right = 5"),
        (lambda: SHAW.scores(Q, TABLE.T), ValueError, "transpose"),
        (lambda: SHAW.scores(Q, np.ones((7, 3, 8))), ValueError, "transpose"),
        (lambda: SHAW.scores(Q, np.ones((5, 7, 8))), ValueError, "q is read as"),
        (lambda: SHAW.key_scores(Q[0], TABLE), ValueError, r"k has shape \(3, 5, 8\)"),
        (lambda: SHAW.scores(Q, TABLE.astype(int)), TypeError, "table must be floats"),
        (lambda: SHAW.scores(Q, TABLE, 4), ValueError, "5 tokens on axis 2.* 4 queries"),
        (lambda: SHAW.key_scores(Q, TABLE, [4]), ValueError, "pass `keys`"),
        (lambda: SHAW.scores(Q, TABLE, np.ones((3, 5), int)), ValueError, "batch of 2 .* of 3"),
        (lambda: SHAW.index([0.5]), TypeError, "queries must be integers"),
        (lambda: SHAW.bias(TABLE, 2, np.arange(3.0)), TypeError, "keys must be integers"),
        (lambda: SHAW.index(None), TypeError, "got None; only GridDistances"),
        (lambda: SHAW.index(10**7), MemoryError, "GB"),
        (lambda: BEIT.scores(np.ones((1, 1, 49, 2)), np.ones((172, 2))), ValueError, "50 queries"),
        (lambda: SWIN.index(50), IndexError, "queries has token 49.*`prefix`"),
        (lambda: SWIN.index(1, [3, -1]), IndexError, "keys has token -1"),
    ],
)
def test_bad_input(call, kind, message):
    with pytest.raises(kind, match=message) as caught:
        call()
    assert isinstance(caught.value, PosencError)


@pytest.mark.parametrize("shape", [(7, 7), (2, 3), (1, 4, 2)], ids=str)
@pytest.mark.parametrize("bias", [ALiBi(2).bias, T5Buckets().index, SWIN.index])
def test_the_coordinates_of_a_grid_are_not_silently_a_batch(bias, shape):
    with pytest.warns(UserWarning, match=rf"GridDistances\(\({str(shape)[1:-1]}\)\)") as caught:
        bias(posenc.grid_positions(shape)[::-1])
    assert [warning.filename for warning in caught] == [__file__]


@pytest.mark.parametrize(
    "batch",
    [
        [[0, 1]] * 4,
        [[0, 0], [0, 1], [0, 1], [1, 1]],
        [[0, 0], [0, 1], [0, 2], [0, 3]],
        [[0, 1], [1, 2], [2, 3], [3, 4]],
        [[0, 0, 0], [0, 0, 1], [0, 1, 2], [0, 1, 0]],
    ],
)
def test_a_real_batch_of_short_sequences_gets_no_warning(batch):
    with warnings.catch_warnings(action="error"):
        assert len(ALiBi(2).bias(batch)) == 4
