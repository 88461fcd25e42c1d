"""Sinusoidal rows in float32: whole tables, arbitrary positions, and single rows."""

import math
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import torch
from positional_encodings.torch_encodings import PositionalEncoding1D

import posenc
from benchmarks.timing import Cases

SIZES = [(512, 512), (5000, 512), (32768, 128), (131072, 512)]


def torch_snippet(positions: torch.Tensor, dim: int) -> torch.Tensor:
    steps = torch.arange(0, dim, 2, device=positions.device)
    angles = positions[:, None] * torch.exp(steps * (-math.log(10000.0) / dim))
    table = torch.empty(len(positions), dim, device=positions.device)
    table[:, 0::2], table[:, 1::2] = torch.sin(angles), torch.cos(angles)
    return table


def numpy_snippet(length: int, dim: int) -> np.ndarray:
    frequencies = (10000.0 ** (-np.arange(0, dim, 2) / dim)).astype(np.float32)
    angles = np.arange(length, dtype=np.float32)[:, None] * frequencies
    table = np.empty((length, dim), np.float32)
    table[:, 0::2], table[:, 1::2] = np.sin(angles), np.cos(angles)
    return table


@partial(jax.jit, static_argnums=1)
def jax_snippet(positions: jax.Array, dim: int) -> jax.Array:
    angles = positions[:, None] * 10000.0 ** (-jnp.arange(0, dim, 2) / dim)
    return jnp.stack([jnp.sin(angles), jnp.cos(angles)], -1).reshape(-1, dim)


def package(module: PositionalEncoding1D, x: torch.Tensor) -> torch.Tensor:
    module.cached_penc = None
    return module(x)


def fill(length: int, dim: int, device: str) -> torch.Tensor:
    """The quickest fill we know: on the host, NumPy's huge pages and torch's threads."""
    if device == "cpu" and length * dim * 4 > 2**25:
        return torch.from_numpy(np.empty((length, dim), np.float32)).fill_(1.0)
    return torch.full((length, dim), 1.0, device=device)


def tables(device: str) -> Cases:
    like = torch.empty(0, device=device)
    for length, dim in SIZES:
        x = torch.empty(1, 1, dim, device=device).expand(1, length, dim)
        contenders = {
            "posenc": partial(posenc.Sinusoidal(dim).table, length, like=like),
            "fill": partial(fill, length, dim, device),
            "torch snippet": partial(torch_snippet, torch.arange(length, device=device), dim),
            "positional-encodings": partial(package, PositionalEncoding1D(dim).to(device), x),
        }
        if device == "cpu":
            line = jnp.arange(length)
            contenders["np.full"] = partial(np.full, (length, dim), 1, np.float32)
            contenders["jax.jit"] = lambda p=line, d=dim: jax_snippet(p, d).block_until_ready()
            contenders["NumPy snippet"] = partial(numpy_snippet, length, dim)
        yield f"{length:,} × {dim}", contenders


def positions(device: str) -> Cases:
    torch.manual_seed(0)
    for length, dim in SIZES:
        kinds = {
            "integers below 10^6": torch.randint(10**6, (length,), device=device),
            "fractions below 1,000": 1000 * torch.rand(length, device=device),
        }
        for kind, given in kinds.items():
            contenders = {
                "posenc": partial(posenc.Sinusoidal(dim), given),
                "torch snippet": partial(torch_snippet, given, dim),
            }
            yield f"{length:,} × {dim}, {kind}", contenders


def far_row(device: str) -> Cases:
    row = partial(posenc.Sinusoidal(512).table, 1, like=torch.empty(0, device=device))
    yield "one row of 512", {"posenc": partial(row, start=10**12), "usual": partial(row, start=10)}
