"""Inputs that could be slow, each beside the usual input of the same size."""

import math
from functools import partial

import torch
from transformers import LlamaConfig
from transformers.models.llama.modeling_llama import LlamaRotaryEmbedding, apply_rotary_pos_emb

import posenc
from benchmarks.rotary import ROPE, inputs
from benchmarks.timing import Cases

LENGTH = 4096


def small_sines(device: str) -> Cases:
    like = torch.empty(0, device=device)
    usual = partial(posenc.Sinusoidal(512).table, LENGTH, like=like)
    for name, settings in [
        ("base 10^9", {"base": 1e9}),
        ("base 10^30", {"base": 1e30}),
        ("`scale=2π`", {"scale": math.tau}),
    ]:
        table = partial(posenc.Sinusoidal(512, **settings).table, LENGTH, like=like)
        yield f"table, {name}", {"posenc": table, "usual": usual}

    torch.manual_seed(0)
    uniform = torch.rand(LENGTH, device=device)
    rows = posenc.Sinusoidal(512)
    contenders = {"posenc": partial(rows, 1e-6 * uniform), "usual": partial(rows, 1000 * uniform)}
    yield "positions up to 10^−6", contenders

    nerf = posenc.Sinusoidal(20, base=2.0**-10, scale=math.pi)
    pixels = torch.randint(256, (16 * LENGTH,), device=device) / 256
    anywhere = torch.rand(16 * LENGTH, device=device)
    yield "NeRF at k/256", {"posenc": partial(nerf, pixels), "usual": partial(nerf, anywhere)}


def one_token(device: str) -> Cases:
    qk, x = inputs(1, torch.float32, device), torch.randn(1, 1, 512, device=device)
    tracked = tuple(array.clone().requires_grad_() for array in (*qk, x))
    start, add = torch.tensor([1000], device=device), posenc.Sinusoidal(512).add
    for name, call, plain, with_gradients in [
        ("RoPE", ROPE, qk, tracked[:2]),
        ("sum", add, x, tracked[2]),
    ]:
        usual = {"usual": partial(call, plain, start=1000)}
        yield f"{name}, `start` as a tensor", {"posenc": partial(call, plain, start=start)} | usual
        contenders = {"posenc": partial(call, with_gradients, start=1000)} | usual
        yield f"{name}, with gradients", contenders


def dynamic_ntk(device: str) -> Cases:
    """Each step has a new length, and so new frequencies."""
    q, k = inputs(1, torch.float32, device)
    rope = posenc.RoPE(128, scaling=posenc.scaling.DynamicNTK(2, original_length=2048))
    parameters = {"rope_type": "dynamic", "factor": 2.0, "rope_theta": 10000.0}
    config = LlamaConfig(max_position_embeddings=2048, rope_parameters=parameters)
    angles = LlamaRotaryEmbedding(config).to(device)
    ours, theirs = (torch.tensor([[4096]], device=device) for _ in range(2))
    contenders = {
        "posenc": lambda: rope((q, k), ours.add_(1)),
        "transformers": lambda: apply_rotary_pos_emb(q, k, *angles(q, theirs.add_(1))),
    }
    yield "`DynamicNTK`, a new length at each step", contenders


def bias_positions(device: str) -> Cases:
    like, weights = torch.empty(0, device=device), torch.randn(32, 8, device=device)
    packed = posenc.positions_from_lengths(torch.tensor([700, 48, 1300], device=device))
    for name, bias in [
        ("ALiBi", partial(posenc.ALiBi(8).bias, like=like)),
        ("T5", partial(posenc.T5Buckets().bias, weights)),
    ]:
        for kind, given in [
            ("consecutive", torch.arange(2048, device=device)),
            ("packed", packed),
            ("shuffled", torch.randperm(2048, device=device)),
        ]:
            yield f"{name}, {kind}", {"posenc": partial(bias, given), "usual": partial(bias, 2048)}
