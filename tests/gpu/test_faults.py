"""A kernel that is wrong, or does not compile, gives one warning and leaves the results right."""

import json
import warnings

import pytest
import torch
import triton
from gpu.rotations import check, rotated, sample

from posenc import RoPE, Sinusoidal
from posenc._kernels.gpu import devices, launch, plan

ROPE = RoPE(8)


@pytest.fixture
def untried(launches, monkeypatch):
    """A patcher, on a device that the kernel has yet to be tried on."""
    with monkeypatch.context() as patch:
        patch.setattr(devices, "_faults", {})
        yield patch


def cannot_compile(*arguments):
    raise RuntimeError("at 1:1:\nthe source") from ValueError("ptxas failed")


def warns_once(message, call, x):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for _ in range(2):
            check(call(x.clone()), rotated(x, ROPE, range(5)))
    (warning,) = [str(w.message) for w in caught if "posenc" in str(w.message)]
    assert message in warning and "POSENC_GPU_KERNEL=array" in warning


@pytest.mark.parametrize("row", [0, 1, 2, 3, 5], ids=["high", "middle", "low", "origin", "gain"])
def test_a_wrong_result_is_noticed(row, untried, device):
    def spoiled(fields, right=plan.constants):
        (words,) = right(fields)
        words[row] ^= 2**28
        return (words,)

    untried.setattr(plan, "constants", spoiled)
    warns_once("its results differ", ROPE, sample(5, 8, device=device))


def test_a_kernel_that_writes_nothing_is_noticed(untried, device):
    untried.setattr(launch.Launch, "__call__", lambda *arguments: None)
    warns_once("its results differ", ROPE, sample(5, 8, device=device))


def test_an_old_triton_is_named(untried, device):
    untried.setattr(triton, "__version__", "3.5.1")
    warns_once("this is 3.5.1", ROPE, sample(5, 8, device=device))


@pytest.mark.parametrize("when", ["at first", "for a later form"])
@pytest.mark.parametrize("how", ["in place", "compiled"])
def test_a_failure_to_compile(when, how, untried, device):
    def in_place(x):
        return ROPE(x, out=x) + Sinusoidal(8).table(1, like=x)[0, 0]

    x = sample(5, 8, device=device)
    torch.compiler.reset()
    call = (
        torch.compile(in_place, backend="aot_eager", fullgraph=True)
        if how == "compiled"
        else in_place
    )
    if when != "at first":
        call(x.clone())
    untried.setattr(launch.Launch, "__call__", cannot_compile)
    warns_once("(ValueError: ptxas failed)", call, x)


def test_info_says_which_path_runs(untried, cli):
    report = json.loads(cli("info", "--json").out)
    assert (report["gpu_kernel"], report["gpu_kernel_fault"]) == ("triton", None)
    assert f"triton {triton.__version__}" in cli("info").out
    untried.setattr(launch.Launch, "__call__", cannot_compile)
    assert json.loads(cli("info", "--json").out)["gpu_kernel"] == "array"
    assert "ptxas failed" in cli("info").out
