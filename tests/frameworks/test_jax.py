"""JAX's transforms, with float64 off and on."""

import math
import re

import numpy as np
import pytest
from frameworks import everything as e

import posenc
from posenc.scaling import LongRoPE

jax = pytest.importorskip("jax")
jnp = jax.numpy

X = e.sample(2, 5, e.WIDTH)
POSITIONS = np.array([[0, 0, 0, 1, 2], [10**6, 10**6 + 9, 2**24 + 1, -7, 10**9]])
WEIGHTS = (e.TABLE, e.BUCKETS)


@pytest.fixture
def x64():
    jax.config.update("jax_enable_x64", True)
    yield
    jax.config.update("jax_enable_x64", False)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_with_float64_on(x64, dtype):
    x, *weights = (array.astype(dtype) for array in (X, *WEIGHTS))
    far = POSITIONS * 2**23 + 1
    e.check(jax.jit(e.at_positions)(x, far, *weights), e.expected(X, far), dtype)
    e.check(jax.jit(e.from_start)(x, 2**52, *weights), e.expected_from(X, 2**52), dtype)


def test_with_float64_off_it_is_refused():
    with pytest.raises(posenc.PosencError, match="jax_enable_x64"):
        e.SINUSOIDAL(jnp.arange(3), dtype="float64")


def test_the_contract_across_int32_at_a_real_width():
    positions = np.random.default_rng(0).integers(-(2**31), 2**31, 100)
    results = jax.jit(posenc.RoPE(128).cos_sin)(positions)
    np.testing.assert_allclose(results, e.cos_sin(positions, pairs=64), rtol=0, atol=2.0**-22)


def test_one_trace_serves_every_start():
    traces = []

    @jax.jit
    def step(x, start, *weights):
        traces.append(start)
        return e.from_start(x, start, *weights)

    for start in (0, 7, 10**6, 2**31 - 5):
        e.check(step(X, start, *WEIGHTS), e.expected_from(X, start))
    assert len(traces) == 1


def test_schemes_are_static_arguments():
    rotate = jax.jit(lambda rope, x: rope(x, start=9), static_argnums=0)
    for base in (100, 7):
        wanted = e.rotated(X, *e.cos_sin(9 + np.arange(5), base=base))
        e.check({"rope": rotate(posenc.RoPE(e.WIDTH, base=base), X)}, {"rope": wanted})


def test_grad():
    def objective(x, table, buckets, positions):
        return e.loss(e.at_positions(x, positions, table, buckets))

    gradients = jax.jit(jax.grad(objective, (0, 1, 2)))(X, *WEIGHTS, POSITIONS)
    e.check_gradients(gradients, X, POSITIONS)


@pytest.mark.parametrize("jacobian", [jax.jacfwd, jax.jacrev])
def test_fractional_positions_have_a_derivative(jacobian):
    times = np.array([0.0, 0.5, -3.0, 1000003.25], np.float32)
    values, slopes = jax.jit(jax.vmap(lambda t: (e.SINUSOIDAL(t), jacobian(e.SINUSOIDAL)(t))))(
        times
    )
    cos, sin = e.cos_sin(times)
    e.check({"rows": values}, {"rows": np.stack([sin, cos], -1).reshape(4, -1)})
    wanted = np.stack([cos, -sin], -1) * 0.1 ** np.arange(4)[:, None]
    np.testing.assert_allclose(slopes, wanted.reshape(4, -1), atol=2.0**-21)


def test_vmap():
    mapped = jax.jit(jax.vmap(e.at_positions, (0, 0, None, None)))
    results = mapped(X[:, None], POSITIONS[:, None], *WEIGHTS)
    results = {name: np.asarray(result)[:, 0] for name, result in results.items()}
    e.check(results, e.expected(X, POSITIONS))


def test_vmap_over_starts():
    starts = np.array([3, 10**6])
    results = jax.jit(jax.vmap(e.from_start, (None, 0, None, None)))(X, starts, *WEIGHTS)
    for i, start in enumerate(starts):
        e.check({name: np.asarray(r)[i] for name, r in results.items()}, e.expected_from(X, start))


def test_scan_decodes_one_token_at_a_time():
    start = 10**6
    keys = start + np.arange(5)

    def step(position, token):
        results = e.from_start(token[:, None], position, *map(jnp.asarray, WEIGHTS))
        results["alibi"] = e.ALIBI.bias(position[None], keys, causal=True)
        results["t5"] = e.T5.bias(jnp.asarray(e.BUCKETS), position[None], keys)
        return position + 1, results

    _, steps = jax.lax.scan(step, jnp.int32(start), X.swapaxes(0, 1))
    results = {name: np.concatenate(np.asarray(rows), -2) for name, rows in steps.items()}
    e.check(results, e.expected_from(X, start))


def test_a_traced_position_outside_a_learned_table_gives_nan():
    rows = np.asarray(jax.jit(e.LEARNED)(e.TABLE, np.array([-3, 0, e.LEARNED.size - 2])))
    assert np.isnan(rows[[0, 2]]).all()
    np.testing.assert_array_equal(rows[1], e.TABLE[2])


def test_a_scaling_that_needs_the_length():
    rope = posenc.RoPE(e.WIDTH, scaling=LongRoPE([1] * 4, [3] * 4, original_length=8))
    wanted = {"rope": e.rotated(X, *e.cos_sin(9 + np.arange(5), divisor=3))}
    e.check({"rope": jax.jit(lambda x: rope(x, start=9))(X)}, wanted)
    e.check({"rope": jax.jit(rope.for_length(14))(X, start=9)}, wanted)
    with pytest.raises(posenc.PosencError, match="for_length"):
        jax.jit(rope)(X, start=9)


def test_distances_past_int32_are_refused():
    with pytest.raises(posenc.PosencError, match="jax_enable_x64"):
        e.ALIBI.bias([0, 2**40], like=jnp.zeros(1))


@pytest.mark.parametrize("layout", ["half", "interleaved"])
@pytest.mark.parametrize("backward", [False, True])
def test_no_sine_is_fused_into_a_loop_over_heads(layout, backward):
    rope = posenc.RoPE(64, layout=layout)

    def scores(q, k):
        return sum((x**3).sum() for x in rope((q, k)))

    function = jax.grad(scores, (0, 1)) if backward else lambda q, k: rope((q, k))
    on_cpu = jax.device_put([e.sample(1, heads, 5, 64) for heads in (7, 3)], jax.devices("cpu")[0])
    lowered = jax.jit(function).lower(*on_cpu)
    (fusion,) = [part for part in lowered.compile().as_text().split("\n}\n") if " sine(" in part]
    sizes = re.findall(r"f32\[([\d,]+)\]", fusion.partition("ROOT")[2])[0]
    assert math.prod(map(int, sizes.split(","))) == 5 * 64
