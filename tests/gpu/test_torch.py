"""The kernel under autograd, torch.compile and CUDA graphs, and the calls that it declines."""

import contextlib

import numpy as np
import pytest
import torch
from frameworks import everything as e
from frameworks.modules import Everything, loss, tokens
from frameworks.test_compile import compile_, graphs  # noqa: F401
from gpu.rotations import FAR, check, rotated, sample
from torch.autograd import forward_ad

from posenc import PosencError, RoPE, Sinusoidal

ROPE = RoPE(16, rotary_dim=12)
POSITIONS = np.reshape(FAR, (2, 5)) // 2


def heads(device, seed=0, length=5):
    return tuple(sample(2, n, length, 16, device=device, seed=seed) for n in (3, 1))


@contextlib.contextmanager
def no_waiting(device):
    if device.type == "cuda":
        torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        if device.type == "cuda":
            torch.cuda.set_sync_debug_mode("default")


@pytest.mark.usefixtures("only_the_kernel")
@pytest.mark.parametrize("backend", [None, "inductor"])
def test_the_backward_pass_is_one_launch(backend, compile_, device, launches):  # noqa: F811
    xs, upstream = tuple(x.requires_grad_() for x in heads(device)), heads(device, seed=1)
    at = torch.tensor(POSITIONS, device=device)
    rope = compile_(ROPE, backend=backend) if backend else ROPE
    torch.autograd.grad(rope(xs, at), xs, upstream)
    launches.clear()
    with no_waiting(device):
        ys = rope(xs, at)
        gradients = torch.autograd.grad(ys, xs, upstream)
    assert len(launches) == 2
    for x, y, above, gradient in zip(xs, ys, upstream, gradients, strict=True):
        check(y, rotated(x, ROPE, POSITIONS))
        check(gradient, rotated(above, ROPE, -POSITIONS))
    assert [y.requires_grad for y in rope((xs[0], xs[1].detach()), at)] == [True, False]


@pytest.mark.usefixtures("only_the_kernel")
@pytest.mark.parametrize("backend", [None, "inductor"])
def test_every_scheme_and_its_gradients(backend, compile_, device):  # noqa: F811
    model, (x, tensor) = Everything().to(device), tokens(5, device)
    call = compile_(model, backend=backend) if backend else model
    results = call(tensor.requires_grad_(), torch.tensor(POSITIONS, device=device))
    e.check(results, e.expected(x, POSITIONS))
    gradients = torch.autograd.grad(loss(results), [tensor, *model.parameters()])
    e.check_gradients(gradients, x, POSITIONS)


@pytest.mark.usefixtures("only_the_kernel")
def test_a_second_derivative_and_positions_that_change_before_the_backward_pass(device):
    (x, _), (above, _) = heads(device), heads(device, seed=1)
    at = torch.tensor(POSITIONS, device=device)
    y = ROPE(x.requires_grad_(), at)
    at += 1
    (first,) = torch.autograd.grad(y, x, above.requires_grad_(), create_graph=True)
    check(first, rotated(above, ROPE, -POSITIONS))
    check(torch.autograd.grad(first, above, x)[0], rotated(x, ROPE, POSITIONS))


@pytest.mark.usefixtures("only_the_kernel")
@pytest.mark.parametrize("backend", [None, "aot_eager"])
def test_in_place_with_gradients(backend, compile_, device):  # noqa: F811
    def project_and_rotate(x):
        y = x * 1
        parts = y[:, :2], y[:, 2:]
        ROPE(parts, start=7, out=parts)
        return y

    call = compile_(project_and_rotate, backend=backend) if backend else project_and_rotate
    (x, _), (above, _) = heads(device), heads(device, seed=1)
    check(call(x), rotated(x, ROPE, range(7, 12)))
    call(x.requires_grad_()).backward(above)
    check(x.grad, rotated(above, ROPE, -np.arange(7, 12)))


@pytest.mark.usefixtures("only_the_kernel")
def test_autograd_notices_a_saved_tensor_that_was_rotated_in_place(device):
    x, weight = heads(device)[0], torch.ones(16, device=device, requires_grad=True)
    product = x * weight
    ROPE(x, out=x)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        product.sum().backward()


@pytest.mark.usefixtures("only_the_kernel")
def test_lengths_and_starts_recompile_nothing(compile_, graphs, device, launches):  # noqa: F811
    other = RoPE(16, base=77.0, layout="interleaved")
    call = compile_(lambda x, start: (ROPE(x, start=start), other(x, start=start)), dynamic=True)
    for length, start in ((5, 7), (9, 2**40), (32, -16)):
        x = heads(device, length=length)[0]
        for rope, result in zip((ROPE, other), call(x, start), strict=True):
            check(result, rotated(x, rope, range(start, start + length)))
    assert len(graphs) == 1 and len(set(launches)) == 2


@pytest.mark.parametrize("strict", [False, True])
def test_an_exported_program_does_not_need_posenc(strict, device, launches):
    class Model(torch.nn.Module):
        def forward(self, x):
            return ROPE(x, start=3)

    x = heads(device)[0]
    check(
        torch.export.export(Model(), (x,), strict=strict).module()(x), rotated(x, ROPE, range(3, 8))
    )
    assert not launches


@pytest.mark.usefixtures("only_the_kernel")
@pytest.mark.parametrize("how", ["captured", "reduce-overhead"])
def test_a_cuda_graph_reads_new_positions(how, device):
    if device.type != "cuda":
        pytest.skip("only a GPU has CUDA graphs")
    xs, at = heads(device), torch.tensor(POSITIONS, device=device)
    if how == "captured":
        ROPE(xs, at)
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            ys = ROPE(xs, at)
        # These push the graph's constants out of posenc's cache.
        for base in range(100):
            RoPE(16, rotary_dim=12, base=2.0 + base)(xs, at)
    else:
        call = torch.compile(lambda xs, at: ROPE(xs, at), mode=how, fullgraph=True)
    for step in range(1, 5):
        at += 1
        if how == "captured":
            graph.replay()
        else:
            ys = call(xs, at)
        for x, y in zip(xs, ys, strict=True):
            check(y, rotated(x, ROPE, POSITIONS + step))


def tangent_of(x):
    with forward_ad.dual_level():
        return forward_ad.unpack_dual(ROPE(forward_ad.make_dual(x * 0, x))).tangent


def with_trained_angles(x):
    cos, sin = torch.tensor(e.cos_sin(range(5), pairs=6), device=x.device).float().requires_grad_()
    y = ROPE.rotate(x, cos, sin)
    assert torch.autograd.grad(y.sum(), cos, retain_graph=True)[0].any()
    return y


DECLINED = {
    "float64": lambda x: ROPE(x.double()).float(),
    "fractional positions": lambda x: ROPE(x, torch.arange(5.0, device=x.device)),
    "three arrays": lambda x: ROPE((x, x, x))[2],
    "batches that differ": lambda x: ROPE((x[:1], x))[1],
    "uneven heads": lambda x: ROPE(torch.stack([x, x, x], 2)[:, :, :2])[:, :, 1],
    "a lazy negation": lambda x: ROPE(torch._neg_view(-x)),
    "vmap": lambda x: torch.vmap(ROPE)(x),
    "compiled vmap": lambda x: torch.compile(
        torch.vmap(lambda y: ROPE(y)), backend="aot_eager", fullgraph=True
    )(x),
    "forward mode": tangent_of,
    "trained angles": with_trained_angles,
}


@pytest.mark.parametrize("name", DECLINED)
def test_the_array_path_takes_the_rest(name, device, launches):
    x = heads(device)[0]
    check(DECLINED[name](x), rotated(x, ROPE, range(5)))
    assert not launches


def test_empty_tensors_and_extreme_gains(device, launches):
    x = heads(device)[0]
    assert ROPE(x[:, :, :0]).shape == (2, 3, 0, 16)
    assert Sinusoidal(4).table(0, like=x).shape == (0, 4)
    assert Sinusoidal(2, gain=1e50).table(1, like=x).tolist() == [[0, float("inf")]]
    assert not launches


@pytest.mark.usefixtures("only_the_kernel")
def test_a_call_like_an_earlier_one_is_still_checked(device):
    """A call that is recognised skips the checks, so each of these differs in one thing alone."""
    x, at = heads(device)[0], torch.arange(5, device=device)
    cos, sin = ROPE.cos_sin(at)
    memory = sample(2, 4, 5, 16, device=device)
    apart, overlapping = (memory[:, :2], memory[:, 2:]), (memory[:, :2], memory[:, 1:3])
    with torch.inference_mode():
        frozen = x.clone()
    calls = [
        (lambda: ROPE(x), lambda: RoPE(32, rotary_dim=12)(x), "has width 32"),
        (lambda: ROPE(x), lambda: ROPE(x, start=2**53), "within ±2"),
        (lambda: ROPE(x), lambda: ROPE(x, start=True), "start must be"),
        (lambda: ROPE(x, seq_axis=2), lambda: ROPE(x, seq_axis=6), "seq_axis is 6"),
        (lambda: ROPE(x, seq_axis=1), lambda: ROPE(x, seq_axis=True), "must be an integer"),
        (lambda: ROPE(x, at), lambda: ROPE(x, at, start=1), "both positions and start"),
        (lambda: ROPE.rotate(x, cos, sin), lambda: RoPE(16).rotate(x, cos, sin), "8 pairs"),
        (lambda: ROPE(apart, out=apart), lambda: ROPE(overlapping, out=overlapping), "overlaps"),
        (lambda: ROPE(x, out=x + 0), lambda: ROPE(x, out=frozen), "inference_mode"),
        (lambda: ROPE(x, out=x + 0), lambda: ROPE(x, out=(x + 0).requires_grad_()), "leaf"),
        (lambda: ROPE((x,), out=(x,)), lambda: ROPE((x,), out=x), "a tuple of 1"),
        (lambda: ROPE((x,), out=(x,)), lambda: ROPE(x, out=(x,)), "one array"),
    ]
    for right, wrong, message in calls:
        right()
        with pytest.raises(PosencError, match=message):
            wrong()


@pytest.mark.usefixtures("only_the_kernel")
def test_a_call_like_an_earlier_one_skips_the_checks_and_uses_its_own_values(device, monkeypatch):
    ROPE(heads(device), start=1)
    monkeypatch.setattr(RoPE, "_rotate_checked", None)
    xs, other = heads(device, seed=2), RoPE(16, rotary_dim=12, base=50.0)
    for x, y in zip(xs, other(xs, start=2**40), strict=True):
        check(y, rotated(x, other, range(2**40, 2**40 + 5)))
