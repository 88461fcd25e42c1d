"""What is particular to MLX: laziness, its transforms and compiler, and float64."""

from concurrent.futures import ThreadPoolExecutor

import formulas
import numpy as np
import pytest
from frameworks import everything as e
from frameworks import test_options
from numpy.testing import assert_allclose, assert_array_equal

import posenc
from posenc import PosencError
from posenc.scaling import LongRoPE

mx = pytest.importorskip("mlx.core")

X = e.sample(2, 5, e.WIDTH)
POSITIONS = np.array([[0, 0, 0, 1, 2], [10**6, 2**53 - 3, 2**24 + 1, -7, -(10**15)]])
WEIGHTS = (e.TABLE, e.BUCKETS)

both = pytest.mark.parametrize("library", ["mlx", "mlx-compile"], indirect=True)
eager = pytest.mark.parametrize("library", ["mlx"], indirect=True)
compiled = pytest.mark.parametrize("library", ["mlx-compile"], indirect=True)


def arrays(*values):
    return [mx.array(value) for value in values]


def check(results, wanted, dtype="float32"):
    assert all(isinstance(result, mx.array) for result in results.values())
    e.check({name: np.array(result) for name, result in results.items()}, wanted, dtype)


@both
@pytest.mark.parametrize("dtype", ["int64", "float32"])
def test_the_contract_at_a_real_width(library, dtype):
    random = np.random.default_rng(0)
    positions = random.integers(-(2**53), 2**53, 60) >> random.integers(0, 53, 60)
    positions = np.append(positions, [2**53, -(2**53)])
    if dtype == "float32":
        positions = (positions / 1000).astype(dtype)
    results = library.run(posenc.RoPE(128).cos_sin, mx.array(positions))
    assert_allclose(results, e.cos_sin(positions, pairs=64), rtol=0, atol=2.0**-22)


@compiled
def test_a_constant_of_one_element_keeps_every_bit(library):
    # Seven digits do not identify 2^-14, the weight of the lowest digit at this scale.
    times, settings = np.array([0.3, 77.7, -1000.1], np.float32), {"dim": 4, "scale": 100.0}
    rows = library.run(posenc.Sinusoidal(**settings), mx.array(times))
    wanted = formulas.sinusoidal(times.tolist(), **settings)
    formulas.assert_within_contract(library.numpy(rows), wanted, "float32", False)
    bias = library.run(posenc.ALiBi(1, max_bias=14).bias, mx.array([0, 1]))
    assert bias.tolist() == [[[[0, -(2.0**-14)], [-(2.0**-14), 0]]]]


@both
@pytest.mark.parametrize("layout", ["half", "interleaved"])
@pytest.mark.parametrize("start", [10**6, [5, 10**6, 0]], ids=["one start", "one for each"])
def test_one_token_in_each_of_several_sequences(library, layout, start):
    x, rope = e.sample(3, 2, 1, e.WIDTH), posenc.RoPE(e.WIDTH, layout=layout)
    result = library.run(lambda x, start: rope(x, start=start), *arrays(x, start))
    wanted = e.rotated(x, *e.cos_sin(np.reshape(start, (-1, 1, 1))), layout == "interleaved")
    check({"rope": result}, {"rope": wanted})


@pytest.mark.parametrize("traditional", [False, True])
def test_it_replaces_the_rope_of_mlx(traditional):
    peer = pytest.importorskip("mlx.nn").RoPE(6, traditional, base=500, scale=1 / 4)
    layout = "interleaved" if traditional else "half"
    rope = posenc.RoPE(8, rotary_dim=6, base=500, layout=layout, scaling=posenc.scaling.Linear(4))
    x = mx.array(e.sample(2, 3, 5, 8))
    assert_allclose(rope(x, start=7), peer(x, offset=7), atol=2e-6)


@compiled
def test_one_trace_serves_every_start(library):
    traces = []

    @mx.compile
    def step(*arguments):
        traces.append(None)
        return e.from_start(*arguments)

    for start in (0, 7, 2**52):
        check(step(*arrays(X, np.array(start), *WEIGHTS)), e.expected_from(X, start))
    assert len(traces) == 1


@compiled
def test_every_scaling_and_kind_of_axes(library):
    x, cells = test_options.inputs(5)
    check(
        library.run(test_options.encode, *arrays(x, cells)),
        test_options.encode(x.astype(float), cells),
    )


@both
def test_grad(library):
    def objective(x, table, buckets, positions):
        return e.loss(e.at_positions(x, positions, table, buckets), mx.array)

    gradients = library.run(mx.grad(objective, (0, 1, 2)), *arrays(X, *WEIGHTS, POSITIONS))
    e.check_gradients(gradients, X, POSITIONS)


def test_grad_with_positions_that_come_from_its_argument():
    def total(x):
        return e.LEARNED.add(mx.array(e.TABLE), x, (x[..., 0] > 0).astype(mx.int32)).sum()

    assert_array_equal(mx.grad(total)(mx.array(X)), np.ones_like(X))


def test_half_precision_gradients_are_summed_in_float32():
    weights = mx.zeros((32, 1), mx.bfloat16)
    gradient = mx.grad(lambda w: posenc.T5Buckets().bias(w, 512).astype(mx.float32).sum())(weights)
    # In bfloat16, a running sum of ones stops at 256.
    assert gradient[0].item() == 512


def test_fractional_positions_have_a_derivative():
    times = np.array([0.0, 0.5, -3.0, 1000003.25], np.float32)
    cos, sin = e.cos_sin(times)
    wanted = (np.stack([cos, -sin], -1) * 0.1 ** np.arange(4)[:, None]).reshape(4, -1)
    _, (slopes,) = mx.jvp(e.SINUSOIDAL, [mx.array(times)], [mx.ones(4)])
    assert_allclose(slopes, wanted, atol=2.0**-21)
    gradient = mx.grad(lambda t: e.SINUSOIDAL(t)[:, 1].sum())(mx.array(times))
    assert_allclose(gradient, wanted[:, 1], atol=2.0**-21)


def test_vmap():
    mapped = mx.vmap(e.at_positions, (0, 0, None, None))
    results = mapped(*arrays(X[:, None], POSITIONS[:, None], *WEIGHTS))
    check({name: result[:, 0] for name, result in results.items()}, e.expected(X, POSITIONS))


def test_vmap_over_starts():
    def step(start):
        results = e.from_start(mx.array(X), start, *arrays(*WEIGHTS))
        return {name: results[name] for name in ("rows", "sinusoidal", "rope", "learned")}

    results = mx.vmap(step)(mx.array([3, 10**6]))
    for i, start in enumerate([3, 10**6]):
        wanted = e.expected_from(X, start)
        check({k: result[i] for k, result in results.items()}, {k: wanted[k] for k in results})


@compiled
def test_shapeless_lookups_and_biases(library):
    def step(x, positions, table, buckets):
        return {
            "learned": e.LEARNED.add(table, x, positions),
            "alibi": e.ALIBI.bias(positions, causal=True),
            "t5": e.T5.bias(buckets, positions),
        }

    shapeless = mx.compile(step, shapeless=True)
    for length in (1, 5):
        x, positions = X[:, :length], 9 * np.arange(length)
        results, wanted = shapeless(*arrays(x, positions, *WEIGHTS)), e.expected(x, positions)
        check(results, {name: wanted[name] for name in results})


@pytest.mark.parametrize(
    "call",
    [
        lambda x: e.ROPE(x),
        lambda x: e.SINUSOIDAL.add(x),
        lambda x: e.LEARNED.add(mx.array(e.TABLE), x, start=mx.array(3)),
        lambda x: e.ALIBI.bias(x.shape[1], like=x),
    ],
)
def test_shapeless_refuses_what_would_keep_the_first_length(call):
    with pytest.raises(ValueError, match="cannot infer output shapes"):
        mx.compile(call, shapeless=True)(mx.array(X[:, :1]))


def test_a_call_computes_nothing():
    def calls(x, positions, *weights):
        return e.at_positions(x, positions, *weights), e.from_start(x, 3, *weights)

    # Each argument hangs on 4 MB that are only allocated if it is evaluated.
    zero = mx.arange(2**20).min()
    lazy = [array + zero for array in arrays(X, POSITIONS, *WEIGHTS)]
    mx.synchronize()
    mx.reset_peak_memory()
    limit = mx.get_active_memory() + 2**21
    results = calls(*lazy)
    assert mx.get_peak_memory() < limit
    check(results[0], e.expected(X, POSITIONS))
    assert mx.get_peak_memory() > limit


def test_threads_share_the_constants():
    def rotate(start):
        return np.array(e.ROPE(mx.array(X), start=start))

    # The constants are made here, and MLX cannot evaluate one thread's operations in another.
    e.ROPE(mx.array(X))
    with ThreadPoolExecutor(2) as pool:
        for start, result in enumerate(pool.map(rotate, range(4))):
            e.check({"rope": result}, {"rope": e.expected_from(X, start)["rope"]})


@both
def test_a_position_outside_a_learned_table_gives_nan(library):
    positions = np.array([-3, 0, e.LEARNED.size - 2, 2**32, -(2**40)])
    rows = library.numpy(library.run(e.LEARNED, *arrays(e.TABLE, positions)))
    assert np.isnan(rows[[0, 2, 3, 4]]).all()
    assert_array_equal(rows[1], e.TABLE[2])


@compiled
def test_a_scaling_that_needs_the_length(library):
    rope = posenc.RoPE(e.WIDTH, scaling=LongRoPE([1] * 4, [3] * 4, original_length=8))
    wanted = {"rope": e.rotated(X, *e.cos_sin(9 + np.arange(5), divisor=3))}
    x, positions = arrays(X, 9 + np.arange(5))
    check({"rope": library.run(lambda x: rope(x, start=9), x)}, wanted)
    check({"rope": library.run(rope.for_length(14), x, positions)}, wanted)
    for transform in (mx.compile, mx.vmap):
        with pytest.raises(PosencError, match="for_length"):
            transform(rope)(x[None], positions[None])


@eager
def test_float64_keeps_the_contract_or_is_refused(library):
    def call():
        x, *weights = (mx.array(array, mx.float64) for array in (X, *WEIGHTS))
        return e.at_positions(x, mx.array(POSITIONS), *weights)

    if not library.has_float64:
        with pytest.raises(PosencError, match=r"float64.*use float32"):
            e.SINUSOIDAL(mx.arange(3), dtype="float64")
        return
    check(call(), e.expected(X, POSITIONS), "float64")
    for positions in ([0.1, 10**6], np.array([0.1, 10**6], np.float32)):
        bias = e.ALIBI.bias(positions, causal=True, dtype="float64", like=mx.array(X))
        wanted = e.biases(*[np.array(positions, np.float64)] * 2)["alibi"]
        check({"alibi": bias}, {"alibi": wanted}, "float64")


def test_a_sine_that_is_float32_inside_is_found(monkeypatch):
    from posenc._arrays import mlx

    sin = mx.sin
    monkeypatch.setattr(mx, "sin", lambda x: sin(x.astype(mx.float32)).astype(x.dtype))
    monkeypatch.setattr(mlx, "_sin_has_float64", mlx._sin_has_float64.__wrapped__)
    with mx.stream(mx.cpu), pytest.raises(PosencError, match="sines in float32"):
        e.SINUSOIDAL(mx.arange(3), dtype="float64")


def test_a_gpu_needs_no_float64(monkeypatch):
    monkeypatch.setattr(mx, "default_device", lambda: mx.Device(mx.gpu))
    x = mx.array(X)
    check(e.at_positions(x, *arrays(POSITIONS, *WEIGHTS)), e.expected(X, POSITIONS))
    for times in ([0.5, 1, 2, 3, 4], [0.1, 1, 2, 3, 10**9 + 0.3]):
        wanted = e.rotated(X, *e.cos_sin(times, base=500000))
        check({"rope": e.ROPE(x, times)}, {"rope": wanted})
        bias = e.ALIBI.bias(times, causal=True, like=x)
        check({"alibi": bias}, {"alibi": e.biases(times, times)["alibi"]})
    with pytest.raises(PosencError, match=r"mx\.stream\(mx\.cpu\)"):
        e.SINUSOIDAL(mx.arange(3), dtype=mx.float64)


def test_its_own_dtypes_and_identify():
    table = posenc.Sinusoidal(16, base=500).table(64, like=mx.array(0), dtype=mx.bfloat16)
    assert table.dtype == mx.bfloat16
    assert posenc.identify(table).scheme == posenc.Sinusoidal(16, base=500)


def test_convert_layout():
    weight = posenc.convert_layout(mx.arange(8), posenc.RoPE(4, layout="interleaved"), "half")
    assert isinstance(weight, mx.array)
    assert weight.tolist() == [0, 2, 1, 3, 4, 6, 5, 7]


def test_out():
    q, k, rows = mx.array(X), mx.array(X), mx.zeros((5, e.WIDTH))
    assert e.ROPE((q, k), start=3, out=(q, k))[1] is k
    assert e.SINUSOIDAL.table(5, start=3, out=rows) is rows
    wanted = e.expected_from(X, 3)
    check(
        {"q": q, "k": k, "rows": rows},
        dict.fromkeys("qk", wanted["rope"]) | {"rows": wanted["rows"]},
    )


@pytest.mark.parametrize("other", ["list", "reversed", "swapped bytes", "torch", "jax.numpy"])
def test_positions_of_another_library(other):
    positions = np.array([10**9, 3, 2, 1, 0])
    forms = {
        "list": positions.tolist(),
        "reversed": positions[::-1].copy()[::-1],
        "swapped bytes": positions.astype(positions.dtype.newbyteorder()),
    }
    given = forms[other] if other in forms else pytest.importorskip(other).asarray(positions)
    check({"rope": e.ROPE(mx.array(X), given)}, {"rope": e.expected(X, positions)["rope"]})


def test_its_positions_with_numpy():
    result = e.ROPE(X, mx.array(POSITIONS))
    assert isinstance(result, np.ndarray)
    e.check({"rope": result}, {"rope": e.expected(X, POSITIONS)["rope"]})


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x, p: e.ROPE(X, p), "traced MLX array"),
        (lambda x, p: e.ALIBI.bias(p, [0.1]), "traced MLX array"),
        (lambda x, p: e.ROPE((x, X)), "one library"),
        (lambda x, p: e.ROPE(x, p > 0), "dtype bool"),
        (lambda x, p: e.ROPE(x, start=x[0, 0, 0]), "start must be an integer"),
        (lambda x, p: e.ROPE(x, [0, 1, 2, 3, 2**60]), "within ±2"),
        (lambda x, p: e.ROPE((x, x), out=(x, x)), "one array twice"),
        (lambda x, p: e.ROPE(x, out=X), "array of MLX"),
        (lambda x, p: e.SINUSOIDAL(p, dtype=mx.int32), "dtype must be one of"),
        (lambda x, p: posenc.Sinusoidal(8, axes=2).table((2, 2), start=p), "one integer or 2"),
        (lambda x, p: e.SINUSOIDAL.table(10**12, like=x), "int32"),
        (lambda x, p: e.ALIBI.bias(10**7, like=x), "memory"),
        (lambda x, p: e.LEARNED.add(e.TABLE, x), "weights is in NumPy and x in MLX"),
        (lambda x, p: e.LEARNED(mx.array(e.TABLE), [0, 999]), "position 999 is outside"),
        (lambda x, p: e.LEARNED.add(mx.array(e.TABLE), x, [-3] * 5), "position -3 is outside"),
        (lambda x, p: e.LEARNED(mx.array(e.TABLE).astype(mx.int32), p), "no NaN"),
        (lambda x, p: posenc.positions_from_lengths(p), "traced"),
        (lambda x, p: posenc.identify(x[0]), "traced"),
    ],
)
def test_bad_input_is_named_while_compiling(call, message):
    with pytest.raises(PosencError, match=message):
        mx.compile(call)(mx.array(X), mx.arange(5))


def test_posenc_does_not_import_it(python):
    program = "import sys, posenc; posenc.RoPE(2)([[1.0, 2.0]]); print('mlx' in sys.modules)"
    assert python(program) == "False\n"
