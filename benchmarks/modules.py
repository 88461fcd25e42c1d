"""`PositionalEncoding` beside the pasted class, and ALiBi's bias beside a fill."""

from functools import partial

import torch

import posenc
from benchmarks.tables import fill, torch_snippet
from benchmarks.timing import Cases


class Cached(torch.nn.Module):
    def __init__(self, dim: int) -> None:
        super().__init__()
        self.register_buffer("pe", torch_snippet(torch.arange(5000), dim)[None])

    def forward(self, x: torch.Tensor, *, start: int = 0) -> torch.Tensor:
        return x + self.pe[:, start : start + x.size(1)]


def forward(device: str) -> Cases:
    for shape in [(1, 1, 512), (16, 300, 256), (32, 128, 512), (8, 2048, 512)]:
        ours, cached = posenc.torch.PositionalEncoding(shape[-1]), Cached(shape[-1]).to(device)
        x, start = torch.randn(shape, device=device), 1000 if shape[1] == 1 else 0
        contenders = {
            "posenc": partial(ours, x, start=start),
            "cached buffer": partial(cached, x, start=start),
        }
        yield f"{'one token' if start else 'batch'}, {shape}", contenders


def biases(device: str) -> Cases:
    like = torch.empty(0, device=device)
    for heads, length in [(12, 512), (16, 2048)]:
        contenders = {
            "posenc": partial(posenc.ALiBi(heads).bias, length, causal=True, like=like),
            "fill": partial(fill, heads * length, length, device),
        }
        yield f"ALiBi, {heads} heads, L = {length:,}", contenders
        weights = torch.randn(32, heads, device=device, requires_grad=True)
        contenders = {**contenders, "posenc": partial(posenc.T5Buckets().bias, weights, length)}
        yield f"T5, {heads} heads, L = {length:,}", contenders
