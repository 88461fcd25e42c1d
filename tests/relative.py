"""The relative schemes, each beside its definition for one query and one key."""

import math

import numpy as np

from posenc import ClippedDistances, GridDistances, LogBuckets, T5Buckets


def clipped_row(query, key):
    return min(max(key - query, -4), 2) + 4


def log_row(query, key):
    far = abs(query - key)
    bucket = far if far <= 3 else 3 + math.ceil(2 * math.log(far / 3) / math.log(8 / 3))
    return min(max(6 + int(math.copysign(bucket, query - key)), 0), 11)


def t5_row(query, key):
    return sum(abs(key - query) >= edge for edge in (1, 2, 7)) + 4 * (key > query)


def grid_row(query, key):
    if query == 0 or key == 0:
        return 37 if query == key else 35 if query == 0 else 36
    (query_row, query_column), (key_row, key_column) = divmod(query - 1, 4), divmod(key - 1, 4)
    return (query_row - key_row + 2) * 7 + query_column - key_column + 3


# Each scheme, its number of rows, and its definition. All can take TOKENS tokens.
SCHEMES = {
    "clipped": (ClippedDistances(4, 2), 7, clipped_row),
    "log": (LogBuckets(6, 9), 12, log_row),
    "t5": (T5Buckets(8, 20), 8, t5_row),
    "grid": (GridDistances((3, 4), prefix=1), 38, grid_row),
}
TOKENS = 13


def whole_numbers(*shape, seed=0):
    """Values so small that even bfloat16 holds a sum of three products exactly."""
    return np.random.default_rng([seed, *shape]).integers(-8, 9, shape).astype(np.float32)


def index(row, queries, keys):
    """Shape (batch or 1, queries, keys)."""
    queries, keys = np.atleast_2d(queries).tolist(), np.atleast_2d(keys).tolist()
    batch = max(len(queries), len(keys))
    lines = zip(queries * (batch // len(queries)), keys * (batch // len(keys)), strict=True)
    return np.array([[[row(i, j) for j in js] for i in line] for line, js in lines])


def expected(rows, weights, table, q, k):
    """The bias and both scores, through a vector for every head and pair."""
    vectors = table[:, rows].swapaxes(0, 1)
    return {
        "bias": weights.T[:, rows].swapaxes(0, 1),
        "scores": (q[:, :, :, None] * vectors).sum(-1),
        "key_scores": (k[:, :, None] * vectors).sum(-1),
    }


def results(scheme, weights, table, q, k, queries, keys):
    return {
        "bias": scheme.bias(weights, queries, keys),
        "scores": scheme.scores(q, table, queries, keys),
        "key_scores": scheme.key_scores(k, table, queries, keys),
    }


def arrays(row_count, queries=TOKENS, keys=TOKENS):
    """Weights, a table, q and k, for a batch of 2 with 2 heads of width 3."""
    shapes = (row_count, 2), (2, row_count, 3), (2, 2, queries, 3), (2, 2, keys, 3)
    return [whole_numbers(*shape, seed=seed) for seed, shape in enumerate(shapes)]
