"""What the array path asks of an accelerator.

Without --device, two things stand in for one. Meta tensors have no values, so any attempt to read
one back fails. CPU tensors under a dispatch mode are kept from the kernel, and so take the very
operations that a GPU's tensors do.
"""

import numpy as np
import pytest
from frameworks import everything as e
from frameworks.modules import Everything, loss, tokens, torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import posenc
from posenc._arrays import torch as backend
from posenc.scaling import DynamicNTK, YaRN

POSITIONS = np.array([[0, 0, 0, 1, 2], [10**6, -(2**53), 2**24 + 1, -7, 2**53 - 3]]) // [[1], [2]]
# Operations whose result, or the size of it, has to come back to the host.
SYNCHRONISING = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}


class Recorder(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.operations, self.tensors = [], []

    def __torch_dispatch__(self, op, types, arguments=(), keywords=None):
        result = op(*arguments, **(keywords or {}))
        self.operations.append(op)
        leaves = tree_leaves((arguments, keywords, result))
        self.tensors += [leaf for leaf in leaves if isinstance(leaf, torch.Tensor)]
        return result

    @property
    def launches(self):
        return [op for op in self.operations if not op.is_view and "view" not in str(op)]


def second_call(function, monkeypatch):
    """The operations of a call after the first. `torch.tensor` copies without being seen."""
    with Recorder():
        function()
    with monkeypatch.context() as patch, Recorder() as recorder:
        for name in ("numpy", "tolist"):
            patch.setattr(torch.Tensor, name, lambda *_, **__: pytest.fail("a copy to the host"))
        for name in ("tensor", "as_tensor", "from_numpy"):
            patch.setattr(torch, name, lambda *_, **__: pytest.fail("a copy from the host"))
        function()
    return recorder


@pytest.fixture(params=["float64", "float32"])
def widest(request, device, monkeypatch):
    """For float32, every device is treated as Apple's are."""
    if request.param == "float32":
        monkeypatch.setattr(backend, "_FLOAT64_DEVICES", ())
    elif device.type == "mps":
        pytest.skip("this device has no float64")
    return request.param


@pytest.mark.parametrize("meta", [False, True], ids=["device", "meta"])
def test_nothing_crosses_to_or_from_the_host_after_one_call(meta, device, widest, monkeypatch):
    accelerator = torch.device("meta") if meta else device
    model, x = Everything().to(accelerator), tokens(5, accelerator)[1].half().requires_grad_()
    positions = torch.tensor(POSITIONS, device=accelerator)
    fixed = posenc.RoPE(e.WIDTH, scaling=DynamicNTK(2, original_length=4)).for_length(64)
    steps = iter(range(1, 3))

    def step():
        n = next(steps)
        results = [
            *model(x, positions).values(),
            *model(x[:, :n], start=n * 10**6, keys=n + 5).values(),
            *model(x, start=positions[:, 0]).values(),
            e.SINUSOIDAL(positions.float()),
            e.T5(positions[0, 0]),
            posenc.presets.mae(16).table((n, 3), like=x),
            fixed(x, posenc.positions_from_mask(positions > 0)),
        ]
        sum(result.sum() for result in results).backward()

    recorder = second_call(step, monkeypatch)
    assert {tensor.device.type for tensor in recorder.tensors} == {accelerator.type}
    synchronising = {op for op in recorder.operations if SYNCHRONISING & set(op.tags)}
    # Indexing has the tag for the sake of boolean masks, and these indices are integers.
    assert synchronising <= {torch.ops.aten.index.Tensor}
    assert any(t.dtype == torch.float64 for t in recorder.tensors) == (widest == "float64")


# Launches with float64, and without.
LAUNCHES = {
    "cos_sin": (7, 12),
    "cos_sin of a batch, with a factor": (8, 13),
    "cos_sin of floats": (11, 15),
    "table": (6, 11),
    "add": (7, 12),
    "rope of q and k": (15, 20),
    "rotate of q and k": (9, 9),
    "learned": (1, 1),
    "alibi": (6, 6),
    "alibi of one query": (5, 5),
    "t5": (8, 8),
}


@pytest.mark.parametrize("name", LAUNCHES)
def test_launches(name, device, widest, monkeypatch):
    x, positions = tokens(5, device)[1], torch.tensor(POSITIONS, device=device)
    line, times = positions[0], positions[0].float()
    model = Everything().to(device)
    yarn = posenc.RoPE(e.WIDTH, scaling=YaRN(4, original_length=64))
    cos, sin = e.ROPE.cos_sin(line)
    call = {
        "cos_sin": lambda: e.ROPE.cos_sin(line),
        "cos_sin of a batch, with a factor": lambda: yarn.cos_sin(positions),
        "cos_sin of floats": lambda: e.ROPE.cos_sin(times),
        "table": lambda: e.SINUSOIDAL.table(5, like=x),
        "add": lambda: e.SINUSOIDAL.add(x),
        "rope of q and k": lambda: e.ROPE((x, x)),
        "rotate of q and k": lambda: e.ROPE.rotate((x, x), cos, sin),
        "learned": lambda: model.learned(x),
        "alibi": lambda: e.ALIBI.bias(5, causal=True, like=x),
        "alibi of one query": lambda: e.ALIBI.bias(1, 5, causal=True, like=x),
        "t5": lambda: model.t5(5, causal=True),
    }[name]
    recorder = second_call(call, monkeypatch)
    assert len(recorder.launches) <= LAUNCHES[name][widest == "float32"], recorder.launches
    if name == "cos_sin":
        assert len(recorder.operations) <= 16


@pytest.mark.parametrize("autocast", [False, True])
def test_the_contract_holds(device, widest, autocast):
    model = Everything().to(device)
    x, tensor = tokens(5, device)
    positions = torch.tensor(POSITIONS, device=device)
    rng = np.random.default_rng(0)
    samples = [rng.integers(-(2**53), 2**53, 40), rng.uniform(-1e6, 1e6, 40).astype(np.float32)]
    # The recorder also keeps the native kernel out.
    with torch.autocast(device.type, enabled=autocast), Recorder() as recorder:
        results = model(tensor.requires_grad_(), positions)
        waves = [posenc.RoPE(128).cos_sin(torch.tensor(at, device=device)) for at in samples]
    assert any(t.dtype == torch.float64 for t in recorder.tensors) == (widest == "float64")
    e.check(results, e.expected(x, POSITIONS))
    e.check_gradients(
        torch.autograd.grad(loss(results), [tensor, *model.parameters()]), x, POSITIONS
    )
    for pair, at in zip(waves, samples, strict=True):
        e.check({"rows": torch.stack(pair)}, {"rows": e.cos_sin(at, pairs=64)})


def test_the_contract_holds_over_two_million_values(device, widest):
    """The kernel's float64 stands in for mpmath, against which tests/kernel holds it to 2^-51."""
    rng = np.random.default_rng(1)
    positions = rng.integers(-(2**53), 2**53, 2**14) >> rng.integers(0, 53, 2**14)
    encoding = posenc.Sinusoidal(128)
    with Recorder():
        rows = encoding(torch.tensor(positions, device=device))
    e.check({"rows": rows}, {"rows": encoding(positions, dtype="float64")})


def test_an_apple_device_is_known_to_lack_float64():
    from torch._subclasses import FakeTensorMode

    with FakeTensorMode():
        x = torch.empty(5, e.WIDTH, device="mps")
        assert not backend.TORCH.has_float64(x)
        with pytest.raises(posenc.PosencError, match="float64, which the device mps"):
            e.SINUSOIDAL.table(5, dtype="float64", like=x)
