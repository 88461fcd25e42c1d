"""Unusual arrays give the usual results, or the usual refusal."""

import formulas
import numpy as np
import pytest

import posenc
from posenc import ALiBi, Axes, Learned, PosencError, RoPE, Sinusoidal, T5Buckets, scaling

torch = pytest.importorskip("torch")

HALF = [torch.bfloat16, torch.float16]


def randn(*shape, **options):
    return torch.randn(shape, generator=torch.Generator().manual_seed(0), **options)


@pytest.mark.parametrize("dtype", HALF)
@pytest.mark.parametrize("given", [512, torch.arange(512)], ids=["count", "positions"])
def test_a_half_precision_bias_sums_its_gradient_in_float32(kernel, dtype, given):
    module = posenc.torch.RelativeBias(1).to(dtype)
    bias = module(given)
    assert bias.dtype == dtype
    bias.backward(torch.full_like(bias, 2**-4))
    # Bucket 15 has the keys 91 or more before the query: 1 + 2 + … + 421 of them.
    assert module.weight.grad[15, 0] == torch.tensor(421 * 422 / 2 * 2**-4).to(dtype)
    assert module.weight.grad[0, 0] == 512 * 2**-4


@pytest.mark.parametrize("dtype", HALF)
def test_a_half_precision_table_sums_its_gradient_in_float32(dtype):
    scheme, positions = Learned(4, 2), torch.zeros(5000, dtype=torch.long)
    x = torch.zeros(5000, 2, dtype=dtype)
    for use in (lambda w: scheme(w, positions), lambda w: scheme.add(w, x, positions)):
        weights = torch.zeros(4, 2, dtype=dtype, requires_grad=True)
        result = use(weights)
        assert result.dtype == dtype
        result.sum().backward()
        assert weights.grad[0, 0] == torch.tensor(5000.0).to(dtype)


def test_jax_sums_half_precision_gradients_in_float32():
    jax = pytest.importorskip("jax")
    weights = jax.numpy.zeros((32, 1), "bfloat16")
    gradient = jax.grad(lambda w: T5Buckets().bias(w, 512).astype("float32").sum())(weights)
    assert float(gradient[15, 0]) == pytest.approx(421 * 422 / 2, rel=2**-8)


@pytest.mark.parametrize("layout", ["half", "interleaved"])
def test_strides_and_position_dtypes_do_not_change_the_bits(kernel, layout):
    rope, x = RoPE(64, layout=layout), randn(4, 100, 64)
    wanted = rope(x)
    assert torch.equal(rope(x.mT.contiguous().mT), wanted)
    assert torch.equal(rope(x, torch.arange(100, dtype=torch.int16)), wanted)
    if kernel != "array":
        assert torch.equal(rope((x,) * 5 + (x.double(),))[4], wanted)
        assert np.array_equal(rope(np.asfortranarray(x), np.arange(100, dtype="u1")), wanted)
        assert torch.equal(rope(x.reshape(*[1] * 9, 4, 100, 64)).reshape(x.shape), wanted)


@pytest.mark.parametrize("axes", [None, Axes((2, 3, 3), kind="chunked")])
@pytest.mark.parametrize("start", [7, [7], [7, 2**40, -3]])
def test_an_array_of_starts(kernel, axes, start):
    x, first = randn(3, 2, 5, 16, dtype=torch.float64), np.array(start)
    positions = np.broadcast_to(first.reshape(-1, 1), (3, 1)) + np.arange(5)
    cos, sin = formulas.cos_sin(positions.ravel(), formulas.ladder(16))
    wanted = formulas.rotate(x.numpy(), cos.reshape(3, 1, 5, 8), sin.reshape(3, 1, 5, 8), "half")
    for given in (first, torch.tensor(start)):
        np.testing.assert_allclose(RoPE(16, axes=axes)(x, start=given), wanted, atol=1e-14)


def test_changing_the_positions_after_the_call_does_not_change_the_gradient(kernel):
    x, upstream, start = randn(1, 3, 8).requires_grad_(), randn(1, 3, 8), torch.tensor([5])
    y = RoPE(8)(x, start=start)
    start += 100
    cos, sin = formulas.cos_sin([-5, -6, -7], formulas.ladder(8))
    (gradient,) = torch.autograd.grad(y, x, upstream)
    wanted = formulas.rotate(upstream.numpy(), cos, sin, "half")
    np.testing.assert_allclose(gradient, wanted, atol=1e-6)


POSITIONS = {
    "runs": np.concatenate([np.arange(20), np.arange(300, 330), np.arange(10)]),
    "batch": np.random.default_rng(0).integers(-200, 200, (2, 60)),
    "far apart": np.arange(60) * 10**9,
    "whole floats": np.arange(60.0),
    "fractions": np.arange(60) / 8,
}


@pytest.mark.parametrize("name", POSITIONS)
@pytest.mark.parametrize("causal", [False, True])
def test_biases_at_given_positions(kernel, name, causal):
    keys = np.atleast_2d(POSITIONS[name])
    distance = (keys[:, None, :] - keys[:, -25:, None])[:, None]
    mask = np.where(causal & (distance > 0), -np.inf, 0)
    wanted = -np.abs(distance) * 2.0 ** -np.arange(2, 10, 2)[:, None, None] + mask
    for convert in (np.asarray, torch.tensor):
        bias = ALiBi(4).bias(25, convert(keys), causal=causal)
        np.testing.assert_array_equal(bias, wanted.astype(np.float32))
    if keys.dtype.kind == "i":
        weights, upstream = randn(32, 3).requires_grad_(), randn(len(keys), 3, 25, 60)
        looked_up = weights[T5Buckets()(distance[:, 0])].permute(0, 3, 1, 2)
        wanted = looked_up.masked_fill(torch.tensor(mask < 0), -np.inf)
        bias = T5Buckets().bias(weights, 25, torch.tensor(keys), causal=causal)
        assert torch.equal(bias, wanted)
        gradients = (torch.autograd.grad(y, weights, upstream) for y in (bias, wanted))
        torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-5)


def test_a_grid_start_in_half_precision():
    encoding, start = Sinusoidal(8, axes=2), torch.tensor(256, dtype=torch.bfloat16)
    wanted = formulas.sinusoidal([256, 257, 258], 4).astype(float)
    np.testing.assert_allclose(encoding.table((3, 1), start=start)[:, 0, :4], wanted, atol=1e-7)


def test_subnormal_inputs_give_the_same_bits_when_torch_flushes_them(kernel):
    if kernel == "array":
        pytest.skip("array operations follow torch's setting")
    x = randn(8, 512, 64) * 1e-39
    wanted = RoPE(64)(x).view(torch.int32)
    assert wanted.count_nonzero() > 0.99 * x.numel()
    try:
        torch.set_flush_denormal(True)
        result = RoPE(64)(x).view(torch.int32)
        assert not (x[0, 0] + x[0, 0]).view(torch.int32).bitwise_and(2**31 - 1).any()
    finally:
        torch.set_flush_denormal(False)
    assert torch.equal(result, wanted)


LARGEST = np.array([2**64 - 1], np.uint64)
X = np.zeros((1, 2, 8), np.float32)
M_ROPE = RoPE(8, axes=Axes((2, 1, 1), kind="chunked"))
REFUSALS = {
    "uint64 start": (lambda: RoPE(8)(X, start=LARGEST), "2\\^53"),
    "uint64 start of a table": (lambda: Sinusoidal(8).table(2, start=LARGEST), "2\\^53"),
    "uint64 corner": (
        lambda: Sinusoidal(8, axes=2).table((2, 2), start=LARGEST.repeat(2)),
        "2\\^53",
    ),
    "uint64 distance": (lambda: T5Buckets()(LARGEST), "2\\^53"),
    "lookup": (lambda: Learned(2, 2**16)(np.zeros((2, 2**16)), np.broadcast_to(0, 10**11)), "GB"),
    "table": (lambda: Sinusoidal(8).table(10**11, start=np.array([1])), "GB"),
    "sparse x": (lambda: RoPE(8)(torch.ones(2, 8).to_sparse()), "x is a sparse or nested"),
    "sparse positions": (lambda: Sinusoidal(8)(torch.ones(2).to_sparse()), "positions is a sparse"),
    "nested": (
        lambda: Sinusoidal(8).add(
            torch.nested.nested_tensor([torch.ones(2, 8)], layout=torch.jagged)
        ),
        "x is a sparse or nested",
    ),
    "shift": (lambda: Sinusoidal(2**20).shift(1), "GB"),
    "M-RoPE ids": (lambda: M_ROPE(X, np.zeros((3, 1, 2), int)), "permute the first axis"),
    "shapes": (lambda: RoPE(8)(X, 3), r"shape \(\) cannot .* give shape \(2,\) or \(1, 2\),"),
}


@pytest.mark.parametrize("name", REFUSALS)
def test_refusals(kernel, name):
    call, message = REFUSALS[name]
    with pytest.raises(PosencError, match=message):
        call()


def test_a_start_past_int32_in_jax():
    jax = pytest.importorskip("jax")
    with pytest.raises(PosencError, match="jax_enable_x64"):
        posenc.positions_from_mask(jax.numpy.ones(3), start=2**40)


def test_resizing_a_grid_as_a_line_warns():
    table = np.zeros((197, 4))
    for size in (576, 577):
        with pytest.warns(UserWarning, match=r"14 × 14.*grid=\(196,\)"):
            posenc.resize_table(table, size, prefix=1)
    with pytest.warns(UserWarning, match="14 × 14"):
        posenc.resize_table(table[1:], 576)


@pytest.mark.filterwarnings("error")
def test_resizing_a_sequence_does_not_warn():
    assert len(posenc.resize_table(np.zeros((197, 4)), 576, prefix=1, grid=(196,))) == 577
    assert len(posenc.resize_table(np.zeros((1024, 4)), 4096)) == 4096
    assert len(posenc.resize_table(np.zeros((1026, 4)), 4096, prefix=2)) == 4098


def test_a_parameter_as_factors_warns():
    with pytest.warns(UserWarning, match="factors requires gradients.*RoPE.rotate") as caught:
        scaling.PerFrequency(torch.nn.Parameter(torch.ones(4)))
    assert caught[0].filename == __file__
