"""The fused sums and rotations, against plain NumPy on the same table."""

import itertools
import tracemalloc

import ml_dtypes
import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from posenc import ALiBi, RoPE, Sinusoidal
from posenc._kernels import array

DTYPES = [np.float64, np.float32, np.float16, ml_dtypes.bfloat16]


@pytest.fixture
def fused_only(native, monkeypatch):
    """Fail if a call falls back to the array path."""
    monkeypatch.delattr(array, "align")


def work(dtype):
    return np.float64 if dtype == np.float64 else np.float32


def random(shape, dtype, order=None):
    """Normal values whose axes lie in memory in the given order."""
    order = list(order or range(len(shape)))
    stored = np.random.default_rng(0).normal(size=[shape[i] for i in order]).astype(dtype)
    return stored.transpose(np.argsort(order))


def rotated(x, cos, sin, layout):
    pairs = cos.shape[-1]
    first = np.arange(pairs) * (1 if layout == "half" else 2)
    second = first + (pairs if layout == "half" else 1)
    result = x.astype(work(x.dtype))
    a, b = result[..., first], result[..., second]
    result[..., first], result[..., second] = a * cos - b * sin, b * cos + a * sin
    return result.astype(x.dtype)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=60)
@given(
    dtype=st.sampled_from(DTYPES),
    layout=st.sampled_from(["half", "interleaved"]),
    pairs=st.sampled_from([1, 3, 8, 21, 32, 64]),
    spare=st.sampled_from([0, 0, 1, 16]),
    length=st.sampled_from([1, 2, 35, 300]),
    order=st.sampled_from(list(itertools.permutations(range(3)))),
    batched=st.booleans(),
    count=st.integers(1, 5),
)
def test_rotation(fused_only, threads, dtype, layout, pairs, spare, length, order, batched, count):
    threads(count)
    dim = 2 * pairs + spare
    rope = RoPE(dim, rotary_dim=2 * pairs, layout=layout)
    q, k = (random((2, heads, length, dim), dtype, (*order, 3)) for heads in (5, 1))
    positions = np.arange(length) + np.array([[7], [-(10**9)]] if batched else [[7]])
    cos, sin = rope.cos_sin(positions, dtype=work(dtype))
    wanted = [rotated(x, cos[:, None], sin[:, None], layout) for x in (q, k)]

    copies = (q.copy(), k.copy())
    swapped = rope((q.swapaxes(1, 2), k.swapaxes(1, 2)), positions, seq_axis=1)
    routes = [
        rope((q, k), positions),
        rope.rotate((q, k), cos, sin),
        rope(copies, positions, out=copies),
        [x.swapaxes(1, 2) for x in swapped],
    ]
    if not batched:
        routes += [rope((q, k), start=7), rope.rotate((q, k), cos[0], sin[0])]
    for results in routes:
        for result, expected in zip(results, wanted, strict=True):
            assert result.tobytes() == expected.tobytes()


@pytest.mark.parametrize("dtype", [np.float32, ml_dtypes.bfloat16])
@pytest.mark.parametrize("order", [(0, 1, 2), (1, 0, 2)])
def test_rotation_of_more_than_a_cache_holds(fused_only, threads, dtype, order):
    threads(3)
    rope = RoPE(128, rotary_dim=96)
    x = random((65, 515, 128), dtype, order)
    wanted = rotated(x, *rope.cos_sin(np.arange(515)), "half").tobytes()
    gapped = np.empty((65, 515, 136), dtype)[..., :128]
    for out in (None, gapped, x):
        assert rope(x, out=out).tobytes() == wanted


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("shape", [(1, 1, 1), (3, 70, 33), (40, 5, 512), (2, 700, 130)])
def test_sum(fused_only, threads, dtype, shape):
    threads(3)
    batch, length, dim = shape
    encoding, x = Sinusoidal(dim), random(shape, dtype)
    positions = np.arange(length) + 100 * np.arange(batch)[:, None]
    table = encoding(positions, dtype=work(dtype))
    each, shared = ((x.astype(work(dtype)) + rows).astype(dtype) for rows in (table, table[0]))

    assert encoding.add(x).tobytes() == shared.tobytes()
    assert encoding.add(x[::-1]).tobytes() == shared[::-1].tobytes()
    assert encoding.add(x, positions).tobytes() == each.tobytes()
    first = np.ascontiguousarray(x.swapaxes(0, 1))
    assert encoding.add(first, positions, seq_axis=0).swapaxes(0, 1).tobytes() == each.tobytes()


@pytest.mark.parametrize("dtype", DTYPES[2:])
@pytest.mark.parametrize("factor", [1.0, 0.37, 3.0, 2.0**-11])
def test_every_half_precision_value(fused_only, dtype, factor):
    """Subnormals, ties, overflow and NaN, at a width with no whole vectors and one with."""
    for dim in (2, 16):
        x = np.arange(2**16, dtype=np.uint16).view(dtype).reshape(-1, dim)
        cos = np.full((len(x), dim // 2), factor, dtype=np.float32)
        with np.errstate(all="ignore"):
            wanted = rotated(x, cos, 0 * cos, "half").astype(np.float32)
            result = RoPE(dim).rotate(x, cos, 0 * cos).astype(np.float32)
        np.testing.assert_array_equal(result, wanted)


def test_a_nan_angle_with_a_full_payload_stays_nan(fused_only):
    nan = np.full((1, 4), 0x7FFFFFFF, dtype=np.uint32).view(np.float32)
    result = RoPE(8).rotate(np.ones((1, 8), ml_dtypes.bfloat16), nan, nan)
    assert np.isnan(result.astype(np.float32)).all()


@pytest.mark.parametrize("angles", DTYPES)
@pytest.mark.parametrize("dtype", DTYPES)
def test_angles_of_another_dtype(fused_only, dtype, angles):
    rope, x = RoPE(20), random((3, 9, 20), dtype)
    cos, sin = rope.cos_sin(np.arange(9), dtype=angles)
    wanted = rotated(x, cos.astype(work(dtype)), sin.astype(work(dtype)), "half")
    assert rope.rotate(x, cos, sin).tobytes() == wanted.tobytes()


def awkward(x):
    """The same values, stored in ways that a vector loop cannot take as they are."""
    unaligned = np.empty(x.nbytes + 1, np.uint8)[1:].view(x.dtype).reshape(x.shape)
    unaligned[...] = x
    yield unaligned
    yield np.repeat(x, 2, -1)[..., ::2]
    yield x[..., ::-1].copy()[..., ::-1]
    yield np.asfortranarray(x)
    yield x.astype(x.dtype.newbyteorder())


def test_awkward_arrays_give_the_same_values(kernel):
    encoding, rope, x = Sinusoidal(16), RoPE(16), random((2, 40, 16), np.float32)
    for other in awkward(x):
        np.testing.assert_array_equal(encoding.add(other), encoding.add(x))
        np.testing.assert_array_equal(rope(other), rope(x))
        np.testing.assert_array_equal(encoding(other), encoding(x))
    for out in awkward(x):
        assert rope(x, out=out) is out
        np.testing.assert_array_equal(out, rope(x))
        encoding.table(40, out=out[1])
        np.testing.assert_array_equal(out[1], encoding.table(40))
    deep = x.reshape(2, *[1] * 9, 40, 16)
    np.testing.assert_array_equal(rope(deep).reshape(x.shape), rope(x))


def test_positions_inside_out_are_read_first(kernel):
    out = np.zeros((3000, 32))
    positions = out.reshape(-1)[-3000:]
    positions[:] = np.arange(3000) * 3
    wanted = Sinusoidal(32)(np.arange(3000.0) * 3, dtype="float64")
    np.testing.assert_array_equal(Sinusoidal(32)(positions[::-1], out=out), wanted[::-1])


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(("queries", "keys"), [(1, 1), (3, 700), (300, 300), (9, 4)])
def test_bias_windows(native, threads, dtype, queries, keys):
    threads(3)
    distance = np.arange(keys) - np.arange(queries)[:, None] - max(keys - queries, 0)
    wanted = np.where(distance > 0, -np.inf, distance * np.array([1 / 16, 1 / 256])[:, None, None])
    bias = ALiBi(2).bias(queries, keys, causal=True, dtype=dtype)
    np.testing.assert_array_equal(bias.astype(float), wanted[None].astype(dtype).astype(float))


def test_no_large_temporaries(native):
    encoding, rope = Sinusoidal(512), RoPE(128)
    x = np.ones((1, 8, 2048, 128), np.float32)
    tracemalloc.start()
    try:
        table = encoding.table(4096)
        assert tracemalloc.get_traced_memory()[1] < table.nbytes + 2**20
        del table
        tracemalloc.reset_peak()
        rope(x.swapaxes(1, 2), seq_axis=1, out=x.swapaxes(1, 2))
        assert tracemalloc.get_traced_memory()[1] < 2**20
    finally:
        tracemalloc.stop()


def test_sums_from_position_zero_cannot_tell_that_rows_are_kept(fused_only):
    encoding = Sinusoidal(512, base=777)
    wanted = encoding(np.arange(600)[::-1])[::-1]
    for length in (3, 70, 2, 71, 512, 513, 600, 5):
        total = encoding.add(np.zeros((2, length, 512), np.float32))
        np.testing.assert_array_equal(total, [wanted[:length]] * 2)
        total[...] = np.nan
        wide = encoding.add(np.zeros((length, 512)))
        np.testing.assert_array_equal(wide, encoding.table(length, dtype="float64"))
