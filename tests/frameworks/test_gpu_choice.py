"""The choice of the GPU's kernel, where there is no GPU. tests/gpu tests the kernel itself."""

import json
import os

import pytest


def test_the_array_path_is_the_default(cli, monkeypatch):
    monkeypatch.delenv("POSENC_GPU_KERNEL", raising=False)
    assert json.loads(cli("info", "--json").out)["gpu_kernel"] == "array"
    assert "POSENC_GPU_KERNEL=triton" in cli("info").out


def test_a_misspelt_kernel_is_named(cli, monkeypatch):
    monkeypatch.setenv("POSENC_GPU_KERNEL", "cuda")
    done = cli("info")
    assert done.code == 2 and "'cuda'; set it to array or triton" in done.err


def test_info_says_when_there_is_no_gpu(cli, monkeypatch):
    monkeypatch.setattr(pytest.importorskip("torch").cuda, "device_count", lambda: 0)
    monkeypatch.delenv("TRITON_INTERPRET", raising=False)
    monkeypatch.setenv("POSENC_GPU_KERNEL", " Triton")
    report = json.loads(cli("info", "--json").out)
    assert (report["gpu_kernel"], report["gpu_kernel_fault"]) == ("array", "torch finds no GPU")


def test_without_triton_there_is_one_warning_and_the_array_path(python):
    pytest.importorskip("torch")
    program = """
import math, sys, warnings
sys.modules["triton"] = None
import torch, posenc
rope = posenc.RoPE(2)
compiled = torch.compile(lambda x, start: rope(x, start=start), backend="eager", fullgraph=True)
with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always")
    for call in (compiled, rope, rope):
        y = call(torch.tensor([[1.0, 0.0]]), start=10**15)
        assert abs(y[0, 1].item() - math.sin(10**15)) < 2**-22
print(*[warning.message for warning in caught if "posenc" in str(warning.message)], sep="\\n")
"""
    settings = {"POSENC_GPU_KERNEL": "triton", "TRITON_INTERPRET": "1"}
    (line,) = python(program, env=os.environ | settings).splitlines()
    assert "ModuleNotFoundError" in line and "array path is taken" in line
