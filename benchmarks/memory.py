"""Peak memory, and time per byte, at the usual sizes and at ten times the largest. Linux only."""

import re
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np

import posenc

TABLES = [(512, 512), (5000, 512), (32768, 128), (131072, 512), (1310720, 512)]
LENGTHS = [4096, 40960]


def resident(field: str) -> int:
    status = Path("/proc/self/status").read_text()
    return 1024 * int(re.search(rf"{field}:\s*(\d+)", status)[1])


def cases() -> Iterator[tuple[str, Callable]]:
    for length, dim in TABLES:
        yield f"table, {length:,} × {dim}", lambda n=length, d=dim: [posenc.Sinusoidal(d).table(n)]
    for length in LENGTHS:
        qk = tuple(np.ones((1, heads, length, 128), np.float32) for heads in (32, 8))
        yield f"RoPE, L = {length:,}", partial(posenc.RoPE(128), qk)
    positions, weights = np.arange(2048), np.ones((32, 8), np.float32)
    yield "ALiBi from 2,048 positions", lambda: [posenc.ALiBi(8).bias(positions)]
    yield "ALiBi from fractional positions", lambda: [posenc.ALiBi(8).bias(positions / 8)]
    yield "T5 from 2,048 positions", lambda: [posenc.T5Buckets().bias(weights, positions)]
    q = np.ones((1, 16, 900, 64), np.float32)
    for name, left, right in [("Shaw", 64, 8), ("Conformer", 4999, 4999)]:
        table = np.ones((left + right + 1, 64), np.float32)
        scores = partial(posenc.ClippedDistances(left, right).scores, q, table)
        yield f"`scores` of {name}, L = 900, {len(table):,} rows", lambda call=scores: [call()]
    distances = np.arange(200_000)
    yield (
        "`similarity` of 200,000 at width 512",
        lambda: [posenc.Sinusoidal(512).similarity(distances)],
    )


def measure() -> dict:
    """For each case: the output's bytes, the first call's rise in peak memory, the best time."""
    results, kept = {}, []
    for name, call in cases():
        Path("/proc/self/clear_refs").write_text("5")  # resets the peak
        before = resident("VmRSS")
        outputs = call()
        peak = resident("VmHWM") - before
        size = sum(output.nbytes for output in outputs)
        # A small output that was freed would be used again, and hide the next case's rise.
        kept += outputs if size < 2**25 else []
        del outputs
        results[name] = {"output": size, "peak": peak, "call": call}
    for result in results.values():
        call, times = result.pop("call"), []
        for _ in range(5):
            begin = time.perf_counter()
            call()
            times.append(time.perf_counter() - begin)
        result["seconds"] = min(times)
    return results
