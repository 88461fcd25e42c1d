"""torch.export and ONNX, each traced at one length and run at others."""

import re

import numpy as np
import pytest
from frameworks import everything as e
from frameworks.modules import Everything, needs_torch, tokens, torch

import posenc
from posenc.scaling import DynamicNTK, LongRoPE
from posenc.torch import RotaryEmbedding

LENGTH = torch.export.Dim("length", max=e.WRAP)


class Served(torch.nn.Module):
    """A prompt from position 0, tokens at given positions, and timesteps in both precisions."""

    def __init__(self):
        super().__init__()
        self.model = Everything()

    def forward(self, x, positions, times):
        waves = [e.ROPE.cos_sin(times), e.ROPE.cos_sin(positions, dtype="float64")]
        return self.model(x), self.model(x, positions), waves


def inputs(length, start):
    positions = start + np.arange(2 * length).reshape(2, length)
    return tokens(length)[0], positions, positions[0] + 0.375


EXAMPLE = tuple(map(torch.tensor, inputs(5, 0)))
SHAPES = ({1: LENGTH}, {1: LENGTH}, {0: LENGTH})
RUNS = [(1, 10**6), (3, -4), (40, 10**6), (e.WRAP, 2**40)]


def check(results, x, positions, times):
    prompt, given, (narrow, wide) = results
    e.check(prompt, e.expected_from(x, 0))
    e.check(given, e.expected(x, positions))
    for waves, at, dtype in ((narrow, times, "float32"), (wide, positions, "float64")):
        for wave, wanted in zip(waves, e.cos_sin(at, base=500000), strict=True):
            e.check({"rows": wave}, {"rows": wanted}, dtype)


@pytest.fixture(scope="module")
def exported():
    return torch.export.export(Served().eval(), EXAMPLE, dynamic_shapes=SHAPES, strict=False)


def check_program(program):
    for length, start in RUNS:
        arrays = inputs(length, start)
        check(program.module()(*map(torch.tensor, arrays)), *arrays)


def test_export(exported):
    check_program(exported)


def test_strict_export():
    check_program(torch.export.export(Served().eval(), EXAMPLE, dynamic_shapes=SHAPES, strict=True))


@needs_torch("2.9", "a program that holds an infinity or a NaN cannot be saved")
def test_a_saved_program(exported, tmp_path):
    torch.export.save(exported, tmp_path / "model.pt2")
    check_program(torch.export.load(tmp_path / "model.pt2"))


def test_exporting_leaves_no_fake_tensor_for_eager_calls(exported):
    x, tensor = tokens(5)
    e.check(Everything()(tensor), e.expected_from(x, 0))


def test_onnx_runtime(exported, tmp_path):
    pytest.importorskip("onnxscript")
    runtime = pytest.importorskip("onnxruntime")
    torch.onnx.export(exported, f=tmp_path / "model.onnx", dynamo=True, verbose=False)
    session = runtime.InferenceSession(tmp_path / "model.onnx")
    for length, start in RUNS:
        arrays = inputs(length, start)
        flat = session.run(None, dict(zip(["x", "positions", "times"], arrays, strict=True)))
        check(exported.call_spec.out_spec.unflatten(flat), *arrays)


@pytest.mark.parametrize("strict", [False, True])
def test_onnx_without_float64_or_bitwise_operations(monkeypatch, tmp_path, strict):
    pytest.importorskip("onnxscript")
    onnx, runtime = pytest.importorskip("onnx"), pytest.importorskip("onnxruntime")
    monkeypatch.setenv("POSENC_EXPORT_FLOAT32", "1")
    module, path = RotaryEmbedding(e.WIDTH), tmp_path / "model.onnx"
    program = torch.export.export(module, EXAMPLE[:2], dynamic_shapes=SHAPES[:2], strict=strict)
    torch.onnx.export(program, f=path, dynamo=True, verbose=False)
    graph = onnx.shape_inference.infer_shapes(onnx.load(path)).graph
    types = {value.type.tensor_type.elem_type for value in graph.value_info}
    assert onnx.TensorProto.FLOAT in types
    assert onnx.TensorProto.DOUBLE not in types | {t.data_type for t in graph.initializer}
    assert not [node.op_type for node in graph.node if node.op_type.startswith("Bit")]
    session = runtime.InferenceSession(path)
    for length, start in [(3, -4), (40, 100_000), (40, 2**40)]:
        x, positions, _ = inputs(length, start)
        (result,) = session.run(None, {"x": x, "positions": positions})
        e.check({"rope": result}, {"rope": e.rotated(x, *e.cos_sin(positions))})


@pytest.mark.parametrize(
    "strict",
    [False, pytest.param(True, marks=needs_torch("2.9", "Dynamo drops an error's message"))],
)
@pytest.mark.parametrize(
    "scaling",
    [DynamicNTK(2, original_length=8), LongRoPE([1] * 4, [3] * 4, original_length=8)],
    ids=["DynamicNTK", "LongRoPE"],
)
def test_a_scaling_that_needs_the_length_names_for_length(scaling, strict):
    model = RotaryEmbedding(posenc.RoPE(e.WIDTH, scaling=scaling))
    shapes = ({1: torch.export.Dim.AUTO},)
    with pytest.raises(Exception, match=re.escape("rope.for_length(n)")):
        torch.export.export(model, EXAMPLE[:1], dynamic_shapes=shapes, strict=strict)


def test_for_length_makes_it_exportable():
    rope = posenc.RoPE(e.WIDTH, scaling=LongRoPE([1] * 4, [3] * 4, original_length=8))
    model = RotaryEmbedding(rope.for_length(64))
    program = torch.export.export(model, EXAMPLE[:1], dynamic_shapes=SHAPES[:1])
    x, tensor = tokens(20)
    wanted = e.rotated(x, *e.cos_sin(range(20), divisor=3))
    e.check({"rope": program.module()(tensor)}, {"rope": wanted})
