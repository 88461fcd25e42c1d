"""One test body for NumPy, torch, JAX and MLX, eager and traced."""

import numpy as np
import pytest
from frameworks import everything as e

X = e.sample(2, 5, e.WIDTH)


def check(library, results, wanted, dtype="float32"):
    """`e.check`, for results that must also be in the library."""
    e.check(
        {k: library.numpy(r).astype(library.dtype(r)) for k, r in results.items()}, wanted, dtype
    )


def test_positions(library):
    positions = np.array([[0, 0, 0, 1, 2], [10**6, 10**6 + 9, 2**24 + 1, -7, 10**9]])
    arrays = map(library.array, (X, positions, e.TABLE, e.BUCKETS))
    check(library, library.run(e.at_positions, *arrays), e.expected(X, positions))


@pytest.mark.parametrize("start", [10**6, [0, 2**31 - 5]], ids=["one", "each row"])
def test_a_start_that_is_an_array(library, start):
    arrays = map(library.array, (X, start, e.TABLE, e.BUCKETS))
    check(library, library.run(e.from_start, *arrays), e.expected_from(X, start))


def test_a_start_past_int32_and_a_cache_of_keys(library):
    def step(x, table, buckets):
        return e.from_start(x, 2**52, table, buckets, keys=30)

    results = library.run(step, *map(library.array, (X, e.TABLE, e.BUCKETS)))
    check(library, results, e.expected_from(X, 2**52, keys=30))


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_half_precision_is_rounded_once(library, dtype):
    positions = np.array([0, 1, 4095, 10**6, 10**9])
    x, table = library.array(X, dtype), library.array(e.TABLE, dtype)
    results = library.run(e.at_positions, x, library.array(positions), table, table[:8, :6])
    wanted = e.expected(library.numpy(x), positions, library.numpy(table))
    # "partial" is left out: it is handed cosines and sines that are themselves rounded.
    for name in ("rows", "sinusoidal", "rope", "learned"):
        assert library.dtype(results[name]) == dtype
        binade = 2.0 ** np.floor(np.log2(np.maximum(abs(wanted[name]), 2.0**-14)))
        half_ulp = binade * {"float16": 2.0**-11, "bfloat16": 2.0**-8}[dtype]
        assert (abs(library.numpy(results[name]) - wanted[name]) <= half_ulp + 2.0**-20).all()


def test_queries_and_keys_of_different_dtypes_each_keep_their_precision(library):
    dtypes = ("float32", "float64" if library.has_float64 else "float16")
    xs = tuple(library.array(X, dtype) for dtype in dtypes)
    results = library.run(lambda *xs: e.ROPE(xs, start=10**9), *xs)
    assert tuple(map(library.dtype, results)) == dtypes
    for result, dtype in zip(results, dtypes, strict=True):
        if dtype in e.CONTRACT:
            check(library, {"rope": result}, {"rope": e.expected_from(X, 10**9)["rope"]}, dtype)


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16", "int32", "uint32"])
def test_both_ends_of_each_integer_type(library, dtype):
    limits = np.iinfo(dtype)
    positions = np.array([limits.min, limits.min + 1, 1, limits.max - 1, limits.max], dtype)
    results = library.run(e.ROPE.cos_sin, library.array(positions))
    for result, wanted in zip(results, e.cos_sin(positions, base=500000), strict=True):
        np.testing.assert_allclose(library.numpy(result), wanted, rtol=0, atol=2.0**-22)
