"""torch.compile, always with fullgraph=True, so that a graph break fails the test."""

import re

import numpy as np
import pytest
from frameworks import everything as e
from frameworks.modules import Everything, loss, needs_torch, tokens, torch

import posenc
from posenc.scaling import DynamicNTK, LongRoPE, YaRN

LENGTHS = [5, 2, 3, 8, 6, 17, 32, 33, 64, 127]
DYNAMIC = posenc.RoPE(e.WIDTH, scaling=DynamicNTK(2, original_length=8))
LONG = posenc.RoPE(e.WIDTH, scaling=LongRoPE([1] * 4, [3] * 4, original_length=8))


@pytest.fixture
def graphs():
    return []


@pytest.fixture
def compile_(graphs):
    """Compile with a backend that keeps each graph and runs it as it is."""

    def backend(graph, inputs):
        graphs.append(graph)
        return graph.forward

    torch.compiler.reset()
    return lambda function, **options: torch.compile(
        function, **{"backend": backend, "fullgraph": True, **options}
    )


def check_rope(result, x, start=0, **ladder):
    wanted = e.rotated(x, *e.cos_sin(start + np.arange(x.shape[1]), **ladder))
    e.check({"rope": result}, {"rope": wanted})


def stretched_base(length):
    """The base that DYNAMIC has at this length."""
    return 10000 * max(2 * length / 8 - 1, 1) ** (8 / 6)


def test_ten_lengths_recompile_once(compile_, graphs, device):
    model = compile_(Everything().to(device))
    for length in LENGTHS:
        x, tensor = tokens(length, device)
        e.check(model(tensor), e.expected_from(x, 0))
    assert len(graphs) == 2


def test_a_hundred_decoding_steps_recompile_once(compile_, graphs, device):
    model = compile_(Everything().to(device))
    x, tensor = tokens(1, device)
    for step in range(5, 105):
        start = 10**6 + step
        e.check(model(tensor, start=start, keys=step), e.expected_from(x, start, step))
    assert len(graphs) == 2


def test_lengths_and_decoding_together_recompile_once_if_dynamic(compile_, graphs, device):
    model = compile_(Everything().to(device), dynamic=True)
    calls = [np.arange(length) for length in LENGTHS] + [
        10**6 + np.arange(1) + i for i in range(100)
    ]
    for positions in calls:
        x, tensor = tokens(len(positions), device)
        e.check(model(tensor, torch.tensor(positions, device=device)), e.expected(x, positions))
    assert len(graphs) == 2


def test_schemes_passed_to_one_function_keep_their_own_constants(compile_):
    @compile_
    def encode(x, rope, alibi, t5):
        return rope(x), alibi.bias(3, like=x)[0, :, 0, 1], t5(torch.tensor(-6))

    cases = [(8, 100, 2, 8.0, 20, 2), (8, 7, 2, 4.0, 7, 3), (4, 9, 4, 2.0, 50, 2)]
    for width, base, heads, max_bias, reach, bucket in cases:
        x = e.sample(1, 3, width)
        schemes = posenc.ALiBi(heads, max_bias=max_bias), posenc.T5Buckets(8, reach)
        results = encode(torch.tensor(x), posenc.RoPE(width, base=base), *schemes)
        check_rope(results[0], x, base=base, pairs=width // 2)
        slopes = 2 ** (-max_bias * np.arange(1, heads + 1) / heads)
        np.testing.assert_allclose(-results[1], slopes, rtol=2.0**-23)
        assert results[2] == bucket


@needs_torch("2.11", "Dynamo hashes a scheme before its fields are set")
def test_schemes_can_be_made_inside(compile_):
    @compile_
    def encode(x, buckets):
        yarn = YaRN(1, original_length=64, attention_factor=0.5)
        return (
            posenc.RoPE(x.shape[-1], base=77.0, scaling=yarn)(x) * 2,
            DYNAMIC.for_length(32)(x),
            posenc.presets.mae(16).table((2, 3), like=x),
            posenc.ALiBi(e.HEADS).bias(3, causal=True, like=x),
            posenc.T5Buckets(8, 20).bias(buckets, 3),
            posenc.Learned(3, e.WIDTH).add(x[0], x),
        )

    x, tensor = tokens(3)
    yarn, fixed, grid, alibi, t5, learned = encode(tensor, torch.tensor(e.BUCKETS))
    check_rope(yarn, x, base=77)
    check_rope(fixed, x, base=stretched_base(32))
    cell = np.concatenate([*e.cos_sin(2)[::-1], *e.cos_sin(1)[::-1]])
    e.check({"rows": grid[1, 2], "learned": learned}, {"rows": cell, "learned": x + x[0]})
    e.check({"alibi": alibi, "t5": t5}, e.biases(range(3), range(3)))


def test_longrope_has_a_graph_for_each_side_of_its_length(compile_, graphs):
    rope = compile_(lambda x: LONG(x), dynamic=True)
    for length in LENGTHS:
        x, tensor = tokens(length)
        check_rope(rope(tensor), x, divisor=3 if length > 8 else 1)
    assert len(graphs) == 2


def test_dynamic_ntk_has_one_graph_up_to_its_length(compile_, graphs):
    rope = compile_(lambda x: DYNAMIC(x), dynamic=True)
    for length in (3, 8, 5):
        x, tensor = tokens(length)
        check_rope(rope(tensor), x)
    assert len(graphs) == 1


@needs_torch("2.9", "Dynamo drops an error's message")
def test_dynamic_ntk_past_its_length_names_for_length(compile_):
    rope = compile_(lambda x: DYNAMIC(x), dynamic=True)
    rope(tokens(3)[1])
    with pytest.raises(Exception, match=re.escape("rope.for_length(n)")):
        rope(tokens(20)[1])
    with pytest.raises(Exception, match=re.escape("rope.for_length(n)")):
        compile_(lambda x: LONG(x, torch.arange(3)))(tokens(3)[1])


def test_dynamic_ntk_falls_back_where_a_graph_may_break(compile_):
    rope = compile_(lambda x: DYNAMIC(x), fullgraph=False)
    for length in (20, 5, 30, 12):
        x, tensor = tokens(length)
        check_rope(rope(tensor), x, base=stretched_base(length))


def test_a_numpy_result_inside_a_function_that_may_break(compile_):
    table = compile_(lambda: e.SINUSOIDAL.table(3, start=10**9), fullgraph=False)()
    e.check({"rows": table}, {"rows": e.expected_from(tokens(3)[0], 10**9)["rows"]})


def test_in_place_and_fractional_positions(compile_):
    x, tensor = tokens(3)
    positions = np.array([0.5, -1e6 - 0.25, 2.0**40])
    compile_(lambda x, p: e.ROPE(x, p, out=x), backend="aot_eager")(tensor, torch.tensor(positions))
    e.check({"rope": tensor}, {"rope": e.rotated(x, *e.cos_sin(positions, base=500000))})


def test_inductor_forward_and_backward(compile_, device):
    model = Everything().to(device)
    compiled = compile_(model, backend="inductor")
    x, tensor = tokens(5, device)
    positions = np.array([[0, 0, 0, 1, 2], [10**6, 10**6 + 9, 2**24 + 1, -7, 2**53 - 3]])
    results = compiled(tensor.requires_grad_(), torch.tensor(positions, device=device))
    e.check(results, e.expected(x, positions))
    e.check_gradients(
        torch.autograd.grad(loss(results), [tensor, *model.parameters()]), x, positions
    )


def test_inductor_computes_each_sine_once_for_all_heads(compile_):
    from torch._inductor.utils import run_and_get_code

    rope = posenc.RoPE(64)
    q, k = e.sample(1, 7, 5, 64), e.sample(1, 3, 5, 64)
    rotate = compile_(lambda q, k: rope((q, k), start=10**9), backend="inductor")
    results, (code,) = run_and_get_code(rotate, torch.tensor(q), torch.tensor(k))
    check_rope(results[1][0], k[0], start=10**9, pairs=32)
    # Each loop nest starts at the indentation of the kernel's body.
    (nest,) = [nest for nest in code.split("\n    {\n") if re.search(r"\bsin\(", nest)]
    sizes = re.findall(r"x\d+<static_cast<int64_t>\((\d+)L+\); x\d", nest)
    assert np.prod([int(size) for size in sizes]) == 5 * 64


@pytest.mark.parametrize("library", [np, torch], ids=["numpy", "torch"])
@pytest.mark.parametrize("dtype", ["int64", "uint32"])
def test_positions_in_numpy_or_unsigned(compile_, library, dtype):
    x, tensor = tokens(5)
    positions = library.asarray(np.arange(2**31, 2**31 + 5).astype(dtype))
    rope = posenc.RoPE(e.WIDTH)
    check_rope(compile_(rope.__call__, backend="inductor")(tensor, positions), x, 2**31)
    module = posenc.torch.PositionalEncoding(e.WIDTH, max_len=2**31 + 5)
    torch.testing.assert_close(compile_(module)(tensor, positions), module(tensor, positions))
    with pytest.raises(ValueError, match="position 2147483652 is past max_len=9"):
        posenc.torch.PositionalEncoding(e.WIDTH, max_len=9)(tensor, positions)
