"""Shifted keys, packed sequences and angles for each head: compiled, on devices, differentiated."""

import formulas
import numpy as np
import pytest
from frameworks.modules import torch
from frameworks.test_accelerators import SYNCHRONISING, Recorder, second_call, widest  # noqa: F401
from frameworks.test_compile import compile_, graphs  # noqa: F401
from numpy.testing import assert_allclose
from schemes.test_serving import BOUND, packed, sample, turned

from posenc import PosencError, RoPE, positions_from_lengths
from posenc.scaling import LongRoPE

# ruff: noqa: F811

# Its attention factor must never show.
SCALING = LongRoPE([1.0] * 4, [2.0] * 4, original_length=4, attention_factor=1.5, length=5)
ROPE, FREQUENCIES = RoPE(8, scaling=SCALING), [w / 2 for w in formulas.ladder(8)]
X = sample(2, 3, 5, 8)


def assert_close(result, wanted, bound=BOUND):
    result = result.detach().cpu() if torch.is_tensor(result) else result
    assert_allclose(np.asarray(result), wanted, rtol=0, atol=bound)


@pytest.mark.parametrize(
    "deltas",
    [[-3, -4, 5, 0, 1, -1, 2**53, 1 - 2**40], [-3.1, 4.2, 1e6 + 0.3, 0.0, 1.0, 2.0**40 + 0.25]],
    ids=["integers", "fractions"],
)
def test_a_number_as_delta_recompiles_once(deltas, compile_, device):
    # A float is fixed to one value, if at all, only after Dynamo, so count what comes later.
    from torch._dynamo.testing import CompileCounterWithBackend

    counter = CompileCounterWithBackend("aot_eager" if device.type == "cpu" else "inductor")
    shift = compile_(lambda x, delta: ROPE.rerotate(x, delta, out=x), backend=counter)
    for delta in deltas:
        x = torch.tensor(X, device=device)
        shift(x, delta)
        assert_close(x, turned(X, delta, FREQUENCIES))
    assert counter.frame_count == 2


class Step(torch.nn.Module):
    def forward(self, x, rows, tokens, cos, sin, lengths, starts):
        return (
            ROPE.rerotate(x, -3),
            ROPE.rerotate(x, 1e6 + 0.3),
            ROPE.rerotate(x, rows),
            ROPE.rerotate(x, tokens),
            ROPE.rotate(x, cos, sin),
            positions_from_lengths(lengths, start=starts, total=x.shape[2]),
        )


def inputs(length, lengths):
    angles, starts = 9 * sample(1, 3, length, 4), [10**15 + 7**i for i in range(len(lengths))]
    rows, tokens = np.array([[2**53], [-5]]), 10**9 * np.arange(length)
    arrays = sample(2, 3, length, 8), rows, tokens, np.cos(angles), np.sin(angles), lengths, starts
    return [np.array(array) for array in arrays]


def check(results, x, rows, tokens, cos, sin, lengths, starts):
    *shifted, rotated, positions = results
    for result, delta in zip(shifted, (-3, 1e6 + 0.3, rows, tokens), strict=True):
        assert_close(result, turned(x, delta, FREQUENCIES))
    assert_close(rotated, formulas.rotate(x, cos, sin, "half"))
    assert positions.tolist() == packed(lengths, starts, x.shape[2])


RUNS = [inputs(7, [1, 0, 2, 0, 3]), inputs(3, [0, 3]), inputs(9, [1, 0] * 9), inputs(2, [0, 0, 0])]


def test_one_graph_serves_every_length_and_number_of_sequences(compile_, graphs, device):
    step = compile_(Step(), dynamic=True)
    for arrays in RUNS:
        check(step(*(torch.tensor(array, device=device) for array in arrays)), *arrays)
    assert len(graphs) == 1


def test_a_total_and_a_start_that_change_recompile_once(compile_, graphs):
    pack = compile_(lambda lengths, n: positions_from_lengths(lengths, start=9 * n, total=n))
    for total in range(5, 15):
        assert pack(torch.tensor([3, 2]), total).tolist() == packed([3, 2], [9 * total] * 2, total)
    assert len(graphs) == 2


def test_a_list_goes_with_a_tensor_in_compiled_code(compile_):
    def pack(tensor):
        pairs = (tensor, [7, 9]), ([1, 2], tensor)
        return [positions_from_lengths(n, start=s, total=4) for n, s in pairs]

    results = compile_(pack)(torch.tensor([3, 1]))
    assert [result.tolist() for result in results] == [[7, 8, 9, 9], [3, 1, 2, 0]]


@pytest.fixture(scope="module")
def exported():
    length, count = torch.export.Dim("length"), torch.export.Dim("count")
    shapes = {2: length}, None, {0: length}, {2: length}, {2: length}, {0: count}, {0: count}
    example = tuple(map(torch.tensor, RUNS[0]))
    return torch.export.export(Step().eval(), example, dynamic_shapes=shapes, strict=False)


def test_export(exported):
    for arrays in RUNS:
        check(exported.module()(*map(torch.tensor, arrays)), *arrays)


def test_onnx_runtime(exported, tmp_path):
    pytest.importorskip("onnxscript")
    runtime = pytest.importorskip("onnxruntime")
    torch.onnx.export(exported, f=tmp_path / "model.onnx", dynamo=True, verbose=False)
    session = runtime.InferenceSession(tmp_path / "model.onnx")
    names = [argument.name for argument in session.get_inputs()]
    for arrays in RUNS:
        check(session.run(None, dict(zip(names, arrays, strict=True))), *arrays)


@pytest.mark.parametrize("meta", [False, True], ids=["device", "meta"])
def test_nothing_crosses_to_or_from_the_host_after_one_call(meta, device, widest, monkeypatch):
    tensors = [torch.tensor(array, device="meta" if meta else device) for array in RUNS[0]]
    results = []
    recorder = second_call(lambda: results.append(Step()(*tensors)), monkeypatch)
    assert {tensor.device for tensor in recorder.tensors} == {tensors[0].device}
    synchronising = {op for op in recorder.operations if SYNCHRONISING & set(op.tags)}
    assert synchronising <= {torch.ops.aten.index.Tensor}
    assert any(t.dtype == torch.float64 for t in recorder.tensors) == (widest == "float64")
    if not meta:
        check(results[-1], *RUNS[0])


def test_packing_on_a_device_takes_memory_for_tokens_plus_sequences(device):
    lengths = np.random.default_rng(0).integers(0, 9, 1000)
    with Recorder() as recorder:
        positions = positions_from_lengths(torch.tensor(lengths, device=device), total=8192)
    assert positions.tolist() == packed(lengths, [0] * 1000, 8192)
    assert max(tensor.numel() for tensor in recorder.tensors) <= 8192 + 1000


def test_lengths_that_cannot_be_read_need_a_total_and_are_cut_to_it():
    with pytest.raises(PosencError, match="pass the number of tokens as `total`"):
        positions_from_lengths(torch.ones(3, dtype=torch.int64, device="meta"))
    rows = torch.func.vmap(lambda lengths: positions_from_lengths(lengths, total=4))
    assert rows(torch.tensor([[3, 2], [9, 1]])).tolist() == [[0, 1, 2, 0], [0, 1, 2, 3]]


def test_starts_past_int32_are_refused_under_jit():
    jax = pytest.importorskip("jax")
    for start in (2**31 - 2, [0, 2**31]):
        pack = jax.jit(lambda n, start=start: positions_from_lengths(n, start=start, total=5))
        with pytest.raises(PosencError, match="jax_enable_x64"):
            pack(jax.numpy.array([3, 2]))


def torch_gradients(loss, *arrays):
    tensors = [torch.tensor(array, requires_grad=True) for array in arrays]
    return torch.autograd.grad(loss(*tensors), tensors)


def jax_gradients(loss, *arrays):
    jax = pytest.importorskip("jax")
    return jax.jit(jax.grad(loss, range(len(arrays))))(*arrays)


def mlx_gradients(loss, *arrays):
    mx = pytest.importorskip("mlx.core")
    return mx.grad(loss, list(range(len(arrays))))(*map(mx.array, arrays))


GRADIENTS = [torch_gradients, jax_gradients, mlx_gradients]
WEIGHTS = X[::-1, ::-1].copy()


@pytest.mark.parametrize("gradients", GRADIENTS)
def test_a_shift_has_gradients(gradients):
    delta = np.array([[2.5], [-700.25]], np.float32)
    by_x, _ = gradients(lambda x, w: (ROPE.rerotate(x, -3) * w).sum(), X, WEIGHTS)
    assert_close(by_x, turned(WEIGHTS, 3, FREQUENCIES))
    by_delta, *_ = gradients(lambda d, x, w: (ROPE.rerotate(x, d) * w).sum(), delta, X, WEIGHTS)
    # Each pair moves at its frequency, a quarter turn ahead of where it points.
    speeds = np.array(FREQUENCIES, float)
    velocity = formulas.rotate(turned(X, delta.tolist(), FREQUENCIES), 0 * speeds, speeds, "half")
    assert_close(by_delta[:, 0], (velocity * WEIGHTS).sum((1, 2, 3)), 10 * BOUND)


@pytest.mark.parametrize("gradients", GRADIENTS)
@pytest.mark.parametrize("seq_axis", [2, 1])
def test_angles_for_each_head_have_gradients(gradients, seq_axis):
    cos, sin = np.split(sample(2, 3, 5, 4), 2)
    arrays = [array.swapaxes(2, seq_axis).copy() for array in (X, cos, sin, WEIGHTS)]
    by_x, by_cos, by_sin, _ = gradients(
        lambda x, cos, sin, w: (ROPE.rotate(x, cos, sin, seq_axis=seq_axis) * w).sum(), *arrays
    )
    x, w = (a[..., :4].astype(complex) + 1j * a[..., 4:] for a in (X, WEIGHTS))
    by_angle = (w * x.conj()).sum(0, keepdims=True)
    wanted = formulas.rotate(WEIGHTS, cos, -sin, "half"), by_angle.real, by_angle.imag
    for result, expected in zip((by_x, by_cos, by_sin), wanted, strict=True):
        assert_close(result, expected.swapaxes(2, seq_axis))


@pytest.fixture
def mesh():
    """The second of two ranks. It has no peer, so nothing that it is sent has any value."""
    if not torch.distributed.is_available():
        pytest.skip("this torch has no torch.distributed")
    from torch.distributed.device_mesh import init_device_mesh
    from torch.testing._internal.distributed.fake_pg import FakeStore

    torch.distributed.init_process_group("fake", store=FakeStore(), rank=1, world_size=2)
    yield init_device_mesh("cpu", (2,))
    torch.distributed.destroy_process_group()


@pytest.mark.parametrize("axis", [0, 1, 2], ids=["batch", "heads", "length"])
def test_a_dtensor_is_rotated_where_it_lies(mesh, axis):
    from torch.distributed.tensor import Shard, distribute_tensor
    from torch.distributed.tensor.debug import CommDebugMode

    x, *others = map(torch.tensor, RUNS[0])
    with CommDebugMode() as messages:
        shards = distribute_tensor(x, mesh, [Shard(axis)], src_data_rank=None)
        *results, positions = Step()(shards, *others)
    assert messages.get_total_counts() == 0
    assert {result.placements for result in results} == {(Shard(axis),)}
    # The first rank's half comes from plain tensors.
    firsts = [result.chunk(2, axis)[0] for result in Step()(x, *others)[:-1]]
    wholes = [torch.cat([a, b.to_local()], axis) for a, b in zip(firsts, results, strict=True)]
    check([*wholes, positions], *RUNS[0])
