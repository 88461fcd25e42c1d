"""Several processes, devices and threads. The programs that these tests start lie beside them."""

import contextlib
import json
import multiprocessing
import os
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from frameworks import everything as e

import posenc

RANK_CHECKS = [
    "ddp",
    "fsdp2",
    "dtensor_from_a_start",
    "dtensor_at_positions",
    "dtensor_in_other_placements",
    "dtensor_compiled",
    "contiguous_shards",
    "zigzag_shards",
]


@contextlib.contextmanager
def started(program, *arguments, **environment):
    tests = str(Path(__file__).parent.parent)
    path = os.pathsep.join(filter(None, [tests, os.environ.get("PYTHONPATH")]))
    with subprocess.Popen(
        [sys.executable, "-m", f"frameworks.{program}", *map(str, arguments)],
        env={**os.environ, "PYTHONPATH": path, "PYTHONDONTWRITEBYTECODE": "1", **environment},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def output(process):
    out, err = process.communicate(timeout=900)
    assert process.returncode == 0, err
    return out


def test_two_ranks(tmp_path):
    """One pair of processes runs every check, since starting them is most of the cost."""
    torch = pytest.importorskip("torch")
    if not torch.distributed.is_gloo_available():
        pytest.skip("this torch has no gloo")
    # Before torch 2.9, FSDP2 over gloo sums the gradients of any model where it should average.
    checks = [name for name in RANK_CHECKS if name != "fsdp2" or torch.__version__ >= "2.9"]
    loopback = next(name for _, name in socket.if_nameindex() if name.startswith("lo"))
    environment = {"GLOO_SOCKET_IFNAME": loopback, "OMP_NUM_THREADS": "1"}
    with (
        started("ranks", tmp_path, 0, *checks, **environment) as first,
        started("ranks", tmp_path, 1, *checks, **environment) as second,
    ):
        output(first)
        output(second)
    for rank in (0, 1):
        outcomes = json.loads((tmp_path / f"{rank}.json").read_text())
        assert list(outcomes) == checks
        failures = [text for text in outcomes.values() if text != "passed"]
        assert not failures, "\n".join(failures)


def test_four_jax_devices_each_build_a_quarter_with_no_collective():
    pytest.importorskip("jax")
    flags = "--xla_force_host_platform_device_count=4"
    with started("jax_devices", XLA_FLAGS=flags, JAX_PLATFORMS="cpu") as process:
        reports = json.loads(output(process))
    compiled = {"collectives": [], "sines": [7], "rows": [7]}
    assert reports == {
        **dict.fromkeys(["auto", "explicit", "shard_map"], compiled),
        **{way: {"rows": [7]} for way in ["auto eager", "explicit eager"]},
    }


def test_dataloader_workers_after_the_parent_used_threads():
    pytest.importorskip("torch")
    methods = [m for m in ("fork", "spawn") if m in multiprocessing.get_all_start_methods()]
    with started("workers", *methods, POSENC_NUM_THREADS="2", OMP_NUM_THREADS="2") as process:
        assert output(process).splitlines() == [f"{m} {i}" for m in methods for i in range(3)]


def test_eight_threads_share_one_model(device, kernel):
    from frameworks.modules import Everything, tokens, torch

    model, together = Everything().to(device), threading.Barrier(8)

    def work(thread):
        # Every thread asks for this plan at once, and no other test has made it.
        rope = posenc.RoPE(64, base=1234)
        together.wait()
        large = rope(torch.ones(4, 1024, 64, device=device), start=thread)[-1, -1]
        x = tokens(2 + thread, device)[1]
        return large, [model(x, start=thread * 10**6 + step) for step in range(5)]

    with ThreadPoolExecutor(8) as pool:
        outcomes = list(pool.map(work, range(8)))
    for thread, (large, steps) in enumerate(outcomes):
        wanted = e.rotated(np.ones(64), *e.cos_sin(thread + 1023, base=1234, pairs=32))
        e.check({"rope": large}, {"rope": wanted})
        for step, results in enumerate(steps):
            e.check(results, e.expected_from(tokens(2 + thread)[0], thread * 10**6 + step))
