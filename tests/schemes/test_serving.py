"""Shifted keys, packed sequences and angles for each head, with one body for every library."""

import formulas
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from posenc import Axes, PosencError, RoPE, positions_from_lengths
from posenc._kernels import cpu
from posenc._kernels.array import HALF
from posenc.scaling import DynamicNTK, LongRoPE, YaRN

# Two roundings of cos and sin within the contract, on values of at most 1, and those of the sums.
BOUND = 1e-6


def sample(*shape):
    return np.random.default_rng(shape).uniform(-1, 1, shape).astype(np.float32)


def turned(x, positions, frequencies, layout="half"):
    """x of shape (batch, heads, length, dim) at positions that broadcast to (batch, length)."""
    positions = np.broadcast_to(np.array(positions, object), (len(x), x.shape[2]))
    waves = formulas.cos_sin(positions.flat, frequencies)
    return formulas.rotate(x, *(w.reshape(len(x), 1, x.shape[2], -1) for w in waves), layout)


@pytest.mark.parametrize(
    "delta", [0, -3, 2**31, 2**53, -(2**53) + 1, 0.3, -1000000.3, np.int8(-7), np.float32(2.7)]
)
def test_a_number_moves_every_token(library, delta):
    x = sample(2, 2, 3, 8)
    y = library.run(lambda x: RoPE(8).rerotate(x, delta), library.array(x))
    assert library.dtype(y) == "float32"
    assert_allclose(library.numpy(y), turned(x, delta, formulas.ladder(8)), rtol=0, atol=BOUND)


@pytest.mark.parametrize(
    ("shape", "layout", "seq_axis", "dtype"),
    [
        ((), "half", -2, "int32"),
        ((), "interleaved", 1, "float32"),
        ((3,), "half", -2, "int32"),
        ((1, 3), "interleaved", 1, "float32"),
        ((2, 3), "half", 0, "int32"),
        ((1, 1), "half", -2, "int32"),
        ((2, 1), "interleaved", 1, "float32"),
        ((2, 1), "half", 0, "int32"),
    ],
    ids=str,
)
def test_an_array_moves_tokens_or_rows(library, shape, layout, seq_axis, dtype):
    rope, xs = RoPE(10, layout=layout, rotary_dim=6), (sample(2, 4, 3, 10), sample(2, 1, 3, 10))
    delta = (sample(*shape) * 10**6).astype(dtype) if shape else np.array(-77, dtype)
    q, k = (library.array(np.moveaxis(x, 2, seq_axis)) for x in xs)
    ys = library.run(
        lambda q, k, d: rope.rerotate((q, k), d, seq_axis=seq_axis), q, k, library.array(delta)
    )
    for x, y in zip(xs, ys, strict=True):
        wanted = turned(x, delta.tolist(), formulas.ladder(6), layout)
        assert_allclose(np.moveaxis(library.numpy(y), seq_axis, 2), wanted, rtol=0, atol=BOUND)


def test_the_attention_factor_is_applied_once(library):
    factors = [1.0] * 4, [2.0] * 4
    scaling = LongRoPE(*factors, original_length=4, attention_factor=(1.0, 1.5))
    rope, x = RoPE(8, scaling=scaling).for_length(99), sample(1, 2, 3, 8)
    y = library.run(lambda x: rope.rerotate(rope(x, start=50), -47), library.array(x))
    wanted = 1.5 * turned(x, [3, 4, 5], [w / 2 for w in formulas.ladder(8)])
    assert_allclose(library.numpy(y), wanted, rtol=0, atol=3 * BOUND)


def test_shifted_keys_are_those_of_transformers_under_yarn():
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    from transformers.models.llama import modeling_llama as llama

    yarn = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 64}
    config = transformers.LlamaConfig(head_dim=16, max_position_embeddings=256, rope_scaling=yarn)
    x = torch.from_numpy(sample(1, 2, 5, 16))

    def keys(start):
        waves = llama.LlamaRotaryEmbedding(config)(x, start + torch.arange(5)[None])
        return llama.apply_rotary_pos_emb(x, x, *waves)[1]

    rope = RoPE(16, scaling=YaRN(4, original_length=64))
    assert_allclose(rope.rerotate(keys(7), -3), keys(4), rtol=0, atol=5e-6)


@pytest.mark.parametrize(
    ("shape", "kind"),
    [
        (None, "axial"),
        ((), "chunked"),
        ((3, 2), "axial"),
        ((2, 3, 2), "chunked"),
        ((2, 1, 2), "axial"),
    ],
    ids=str,
)
def test_a_grid_moves_along_each_coordinate(library, shape, kind):
    rope, x = RoPE(8, axes=Axes((2, 2), kind=kind)), sample(2, 2, 3, 8)
    delta = np.array(5.3 if shape is None else sample(1, *shape)[0] * 99, np.float32)
    if shape is None:
        y = library.run(lambda x: rope.rerotate(x, float(delta)), library.array(x))
    else:
        y = library.run(rope.rerotate, library.array(x), library.array(delta))
    ladder = formulas.ladder(4) * 2 if kind == "axial" else formulas.ladder(8)
    wanted, moves = x, np.broadcast_to(delta, (2, 3, 2))
    for axis in range(2):
        own = [w * (pair // 2 == axis) for pair, w in enumerate(ladder)]
        wanted = turned(wanted, moves[..., axis].tolist(), own)
    assert_allclose(library.numpy(y), wanted, rtol=0, atol=BOUND)


@pytest.mark.parametrize("delta", [10**15, 0.1, [[4], [-9]], [1, 2, 3]], ids=str)
def test_float64_keys_move_in_float64_and_in_place(library, delta):
    if not (library.has_float64 and library.mutable):
        pytest.skip("this library cannot write float64 in place")
    x = sample(2, 2, 5, 8).astype(np.float64)
    part = library.array(x, "float64")[:, :, 1:4]
    assert RoPE(8).rerotate(part, delta, out=part) is part
    wanted = turned(x[:, :, 1:4], delta, formulas.ladder(8))
    assert_allclose(library.numpy(part), wanted, rtol=0, atol=2**-49)


def test_half_precision_keys_are_rounded_once(library):
    x = library.array(sample(1, 2, 3, 8), "bfloat16")
    y = library.run(lambda x: RoPE(8).rerotate(x, 4095.3), x)
    wanted = turned(library.numpy(x), 4095.3, formulas.ladder(8))
    assert library.dtype(y) == "bfloat16"
    assert_allclose(library.numpy(y), wanted, rtol=2**-8, atol=BOUND)


@pytest.mark.parametrize("shape", [(0, 2, 3, 8), (2, 2, 0, 8), (0, 8)], ids=str)
def test_an_empty_cache_can_be_moved(library, shape):
    assert tuple(RoPE(8).rerotate(library.array(np.zeros(shape), "float32"), 3).shape) == shape


X, GRID = np.ones((2, 4, 3, 8)), RoPE(8, axes=2)
DYNAMIC = RoPE(8, scaling=DynamicNTK(2, original_length=4))


@pytest.mark.parametrize(
    ("rope", "x", "delta", "message"),
    [
        (RoPE(8), X, [1, 2], r"delta of shape \(2,\).*\(2, 1\) for each row"),
        (RoPE(8), X, [1], r"give one number, or shape \(3,\) for each token"),
        (RoPE(8), X, [[1]] * 3, r"delta of shape \(3, 1\)"),
        (RoPE(8), X[0, 0], [[1]], r"shape \(3,\) for each token$"),
        (RoPE(8), (X, X[:1]), [[1], [2]], r"x of shape \(1, 4, 3, 8\)"),
        (GRID, X, [1, 2], r"delta of shape \(2,\).*\(3, 2\) for each token"),
        (GRID, X, [[1, 2]], r"delta of shape \(1, 2\)"),
        (GRID, X, [[1], [2]], r"\(2, 1, 2\) for each row"),
        (RoPE(8), X, 2**53 + 1, r"within ±2\^53"),
        (RoPE(8), X, [[2**53 + 1], [0]], r"within ±2\^53"),
        (RoPE(8), X, float("nan"), "delta must be finite, got nan"),
        (RoPE(8), X, True, "delta must be integers or floats"),
        (RoPE(8), X, None, "delta must be an array of numbers, got None"),
        (DYNAMIC, X, 1, "DynamicNTK depends on.*for_length"),
    ],
)
def test_a_shift_that_cannot_be_made_is_refused(rope, x, delta, message):
    with pytest.raises(PosencError, match=message):
        rope.rerotate(x, delta)


def test_a_long_double_is_refused_as_positions_are():
    if np.finfo(np.longdouble).bits == 64:
        pytest.skip("long double is float64 here")
    with pytest.raises(PosencError, match="delta must be integers or floats, got dtype float"):
        RoPE(8).rerotate(X, np.longdouble(2.5))


def packed(lengths, starts, total=0):
    counted = [s + i for n, s in zip(lengths, starts, strict=True) for i in range(n)]
    return counted + [0] * (total - len(counted))


@pytest.mark.parametrize(
    ("lengths", "padding"), [([3, 2], 0), ([0, 0, 2, 0, 0, 1, 0], 3), ([0], 0), ([], 3)], ids=str
)
def test_packing_with_a_total(library, lengths, padding):
    starts, total = [10**9 - 7**i for i in range(len(lengths))], sum(lengths) + padding

    def pack(lengths, starts, start):
        return [positions_from_lengths(lengths, start=s, total=total) for s in (starts, start, -4)]

    results = library.run(pack, *(library.array(a, "int32") for a in (lengths, starts, 6)))
    for result, firsts in zip(results, (starts, [6] * 7, [-4] * 7), strict=True):
        assert library.numpy(result).tolist() == packed(lengths, firsts[: len(lengths)], total)


def test_narrow_lengths_and_starts_do_not_wrap(library):
    arrays = library.array([200, 100], "uint8"), library.array([-100, 100], "int8")
    result = library.run(lambda n, s: positions_from_lengths(n, start=s, total=300), *arrays)
    assert library.numpy(result).tolist() == packed([200, 100], [-100, 100])


def test_starts_give_their_library_to_a_list_of_lengths(library):
    result = library.run(lambda s: positions_from_lengths([2, 1], start=s), library.array([5, 9]))
    assert library.numpy(result).tolist() == [5, 6, 9]


@given(st.lists(st.tuples(st.integers(0, 5), st.integers(-(2**52), 2**52))), st.integers(0, 4))
def test_any_packing(sequences, padding):
    lengths, starts = [n for n, _ in sequences], [s for _, s in sequences]
    assert positions_from_lengths(lengths, start=starts).tolist() == packed(lengths, starts)
    total = sum(lengths) + padding
    result = positions_from_lengths(lengths, start=starts, total=total)
    assert result.tolist() == packed(lengths, starts, total)


@pytest.mark.parametrize(
    ("lengths", "options", "message"),
    [
        ([3, 2], {"total": 4}, "total is 4, but lengths sum to 5"),
        ([3, 2], {"total": 0}, "total is 0, but lengths sum to 5"),
        ([3, 2], {"total": -1}, "total must be at least 0"),
        ([3, 2], {"total": 5.0}, "total must be an integer"),
        ([3, 2], {"total": 10**15}, "GB of memory"),
        ([3, -2], {"total": 9}, "must not be negative, got -2"),
        ([3.0, 2.0], {"total": 5}, "lengths must be integers"),
        ([[3, 2]], {"total": 5}, "one axis"),
        ([3, 2], {"start": [1]}, r"start has shape \(1,\), but lengths has shape \(2,\)"),
        ([3, 2], {"start": 0.5}, "start must be integers"),
        ([3, 2], {"start": [0, 2**60]}, r"within ±2\^53"),
    ],
)
def test_a_packing_that_cannot_be_made_is_refused(lengths, options, message):
    with pytest.raises(PosencError, match=message):
        positions_from_lengths(lengths, **options)


@pytest.mark.parametrize("rows", [(2, 3), (1, 3), (2, 1)], ids=str)
@pytest.mark.parametrize(("layout", "seq_axis"), [("half", -2), ("interleaved", 1), ("half", 0)])
def test_angles_for_each_head(library, rows, layout, seq_axis):
    # There are as many heads as tokens, so that to confuse the two would raise no error.
    rope, xs = RoPE(10, layout=layout, rotary_dim=6), (sample(2, 3, 3, 10), -sample(2, 3, 3, 10))
    angles = 9 * sample(*rows, 3, 3)
    waves = np.cos(angles), np.sin(angles)
    ys = library.run(
        lambda q, k, cos, sin: rope.rotate((q, k), cos, sin, seq_axis=seq_axis),
        *(library.array(np.moveaxis(a, 2, seq_axis)) for a in (*xs, *waves)),
    )
    for x, y in zip(xs, ys, strict=True):
        y = np.moveaxis(library.numpy(y), seq_axis, 2)
        assert_allclose(y, formulas.rotate(x, *waves, layout), rtol=0, atol=BOUND)


def test_the_native_kernel_declines_angles_for_each_head(kernel):
    x, waves = sample(3, 3, 3, 6), (sample(3, 3, 3, 3), sample(3, 3, 3, 3)[::-1])
    wanted, out = formulas.rotate(x, *waves, "half"), x.copy()
    assert cpu.apply(HALF, 6, -2, (3, *waves), out, out) is None
    assert_array_equal(out, x)
    assert RoPE(6).rotate(out, *waves, out=out) is out
    assert_allclose(out, wanted, rtol=0, atol=BOUND)


@pytest.mark.parametrize(
    ("x", "shape", "seq_axis", "message"),
    [
        ((X, X[:, :2]), (1, 4, 3, 4), -2, r"differ in heads.*\(2, 2, 3, 4\).*each on its own"),
        ((X, X[:, :1]), (1, 4, 3, 4), -2, "differ in heads"),
        (X, (3, 4, 3, 4), -2, "differ in batch"),
        (X, (2, 4, 1, 4), -2, "differ in length"),
        (X.swapaxes(1, 2), (1, 4, 3, 4), 1, r"\(batch, length, heads, pairs\)"),
        (X[0], (1, 4, 3, 4), -2, r"cannot go with x of shape \(4, 3, 8\)"),
    ],
)
def test_angles_for_other_heads_are_refused(x, shape, seq_axis, message):
    with pytest.raises(PosencError, match=message):
        RoPE(8).rotate(x, np.ones(shape), np.zeros(shape), seq_axis=seq_axis)


def test_angles_for_each_head_give_the_attention_of_mochi():
    torch = pytest.importorskip("torch")
    mochi = pytest.importorskip("diffusers.models.transformers.transformer_mochi")
    torch.manual_seed(0)
    attention = mochi.MochiTransformerBlock(24, 3, 8, 8).attn1
    x, text, hidden = torch.randn(2, 12, 24), torch.randn(2, 1, 8), torch.zeros(2, 1)
    cos, sin = mochi.MochiRoPE()(torch.randn(3, 3, 4), 2, 2, 3, dtype=torch.float32)
    wanted, _ = attention(x, text, hidden, image_rotary_emb=(cos, sin))

    # With no angles of its own, the same layer takes queries and keys that posenc has rotated.
    def rotate(norm, inputs, y):
        return RoPE(8, layout="interleaved").rotate(y, cos[None], sin[None], seq_axis=1)

    assert (attention(x, text, hidden)[0] - wanted).abs().max() > 0.01
    for norm in (attention.norm_q, attention.norm_k):
        norm.register_forward_hook(rotate)
    torch.testing.assert_close(attention(x, text, hidden)[0], wanted, rtol=0, atol=BOUND)
