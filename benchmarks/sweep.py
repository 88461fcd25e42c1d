"""Varies one thing at a time about a usual call, to find inputs that cost much more."""

import math
import timeit
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import torch

import posenc
from posenc import Axes, RoPE, Sinusoidal, scaling

VALUES = 2**19
RANDOM = np.random.default_rng(0)
WIDTHS = [2, 4, 8, 16, 20, 32, 64, 80, 96, 256, 1000, 4096, 2**15, 2**16]
DTYPES = ["float64", "float16", "bfloat16"]
SETTINGS = [
    {"layout": "half"},
    {"cos_first": True, "endpoint": True},
    {"dim": 129},
    {"dim": 129, "odd": "pad"},
    {"base": 2},
    {"base": 1e-9},
    {"base": 1e100},
    {"scale": math.pi},
    {"scale": math.tau, "base": 2.0**64},
    {"scale": 1e-20},
    {"scale": 1e15},
    {"scale": 0},
    {"offset": 0.1},
    {"offset": 1e15},
    {"gain": 0.7},
    {"gain": 1e-40},
]
SCALINGS = [
    scaling.Linear(4),
    scaling.NTK(4),
    scaling.DynamicNTK(4, original_length=64),
    scaling.YaRN(4, original_length=64),
    scaling.Llama3(8, original_length=64),
    scaling.LongRoPE([1] * 64, [4] * 64, original_length=64, factor=4),
    scaling.Proportional(0.25),
]
Cases = Iterator[tuple[str, Callable[[], object]]]


def named(settings: dict) -> str:
    return ", ".join(
        f"{k}={v:g}" if isinstance(v, float) else f"{k}={v}" for k, v in settings.items()
    )


def tables() -> Cases:
    def table(
        dim: int = 128, start: int = 0, dtype: str = "float32", **settings: object
    ) -> Callable:
        return partial(Sinusoidal(dim, **settings).table, VALUES // dim, start=start, dtype=dtype)

    starts = [{"start": start} for start in (-1000, 10**9, 10**15)]
    for settings in [
        {},
        *({"dim": d} for d in WIDTHS),
        *({"dtype": d} for d in DTYPES),
        *starts,
        *SETTINGS,
    ]:
        yield named(settings), table(**settings)
    yield "a grid", partial(Sinusoidal(128, axes=2).table, (64, VALUES // 128 // 64))


def rows() -> Cases:
    count = VALUES // 128
    uniform = RANDOM.random(count)
    for settings in [{}, *({"dim": width} for width in WIDTHS), *SETTINGS]:
        encoding = Sinusoidal(**{"dim": 128} | settings)
        yield named(settings), partial(encoding, 1000 * RANDOM.random(VALUES // encoding.dim))
    for dtype in DTYPES:
        yield f"dtype={dtype}", partial(Sinusoidal(128), 1000 * uniform, dtype=dtype)
    for name, positions in {
        **{f"positions up to {size:g}": size * uniform for size in (1e-310, 1e-40, 1e-12, 1, 1e15)},
        **{f"{t} positions": (100 * uniform).astype(t) for t in ("uint8", "int64", "float16")},
        "positions all zero": np.zeros(count),
        "positions all NaN": np.full(count, np.nan),
        "descending positions": np.arange(count)[::-1],
        "multiples of 355": 355 * np.arange(count),
    }.items():
        yield name, partial(Sinusoidal(128), positions)


def rotations() -> Cases:
    x, rope = torch.randn(2, 8, VALUES // 16 // 128, 128), RoPE(128)
    length = x.shape[2]
    yield "", partial(rope, x)
    for width in WIDTHS[:-2]:
        yield f"dim={width}", partial(RoPE(width), torch.randn(2, 8, VALUES // 16 // width, width))
    for rule in SCALINGS:
        yield type(rule).__name__, partial(RoPE(128, scaling=rule), x)
    for settings in [{"layout": "interleaved"}, {"rotary_dim": 32}, {"base": 1e30}]:
        yield named(settings), partial(RoPE(128, **settings), x)
    yield "M-RoPE text", partial(RoPE(128, axes=Axes((24, 20, 20), kind="interleaved")), x)
    for kind in ("axial", "chunked", "interleaved"):
        cells = posenc.grid_positions((4, 8, length // 32), like=x)
        yield f"{kind} axes", partial(RoPE(128, axes=Axes((24, 20, 20), kind=kind)), x, cells)
    for name, other in {
        **{f"dtype={dtype}": x.to(getattr(torch, dtype)) for dtype in DTYPES},
        "heads inside tokens": x.transpose(1, 2).contiguous().transpose(1, 2),
        "a slice of wider heads": torch.cat([x, x], -1)[..., :128],
        "an expanded batch": x[:1].expand_as(x),
        "channels not side by side": x.mT.contiguous().mT,
        "one head": x.reshape(1, 1, -1, 128),
        "one token": x.reshape(-1, 32, 1, 128),
        "subnormal values": x * 1e-39,
    }.items():
        yield name, partial(rope, other)
    yield "start=1e+15", partial(rope, x, start=10**15)
    yield "random positions", partial(rope, x, torch.randint(10**6, (2, length)))
    yield (
        "a start for each token",
        partial(rope, x.reshape(-1, 32, 1, 128), start=torch.arange(128) * 7),
    )


def measure() -> dict:
    """For each kind of call, each input's least time over that of the first, the usual one."""
    results = {}
    for kind, cases in {"table": tables, "call on positions": rows, "RoPE": rotations}.items():
        calls = dict(cases())
        times = dict.fromkeys(calls, math.inf)
        for _ in range(5):
            for name, call in calls.items():
                times[name] = min(times[name], *timeit.repeat(call, number=1, repeat=4))
        results[kind] = {name: time / times[""] for name, time in times.items() if name}
    return results
