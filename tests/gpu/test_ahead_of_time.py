"""The kernel compiles for GPUs that are absent, as it would for real calls, with no spills.

This needs Triton's compiler, so it cannot share a process with the interpreter.
"""

import re
import subprocess
from types import SimpleNamespace

import pytest
import torch
import triton
from triton.backends.compiler import GPUTarget

from posenc import RoPE, Sinusoidal
from posenc._kernels.array import ADD, HALF, INTERLEAVED, INVERSE
from posenc._kernels.gpu import kernel, launch, plan

TARGETS = {
    "sm_80": GPUTarget("cuda", 80, 32),
    "sm_90": GPUTarget("cuda", 90, 32),
    "gfx942": GPUTarget("hip", "gfx942", 64),
}
AT = torch.zeros(2, 16, dtype=torch.int64)


def heads(dim, dtype=torch.bfloat16):
    return [torch.empty(2, 16, count, dim, dtype=dtype).transpose(1, 2) for count in (32, 8)]


# The operation, the scheme or the sines, the xs, and the positions or the cosines.
CALLS = {
    "llama": (HALF, RoPE(128), heads(128), AT),
    "backward, from a start": (HALF + INVERSE, RoPE(64), heads(64, torch.float32), None),
    "interleaved, partial": (INTERLEAVED, RoPE(256, rotary_dim=64), heads(256, torch.half), AT),
    "three axes": (HALF, RoPE(128, axes=(16, 24, 24)), heads(128), torch.stack([AT] * 3, -1)),
    "given angles": (HALF, torch.empty(16, 64), heads(128), torch.empty(16, 64)),
    "add": (ADD, Sinusoidal(768), heads(768)[:1], None),
    "table": (plan.FILL, Sinusoidal(768), [torch.empty(1, 1, 16, 768)], None),
    "narrow: a width of 72": (HALF, RoPE(72), heads(72), AT),
    "narrow: strided channels": (HALF, RoPE(10), [x[..., ::2] for x in heads(20)], AT),
}


def compiled_for(target, operation, source, xs, a, monkeypatch):
    """Make a real launch, with a driver that names `target` and runs nothing."""
    driver = SimpleNamespace(
        get_current_device=lambda: target,
        get_current_stream=lambda device: 0,
        get_current_target=lambda: target,
    )
    results, function = [], kernel.apply

    class Compiler:
        def __getitem__(self, grid):
            return lambda *given, **options: results.append(
                function.warmup(*given, grid=grid, **options)
            )

    monkeypatch.setattr(triton.runtime.driver, "_active", driver)
    monkeypatch.setattr(kernel, "apply", Compiler())
    monkeypatch.setattr(launch, "_launches", {})
    monkeypatch.setattr(launch, "_warp_size", lambda like: target.warp_size)
    # Where a profiler or a server sets this hook, Triton writes the kernel's constants as JSON.
    monkeypatch.setattr(triton.knobs.runtime, "jit_post_compile_hook", lambda **details: None)
    axes, b = 0, source
    if not torch.is_tensor(source):
        axes = source._description.columns.coordinates
        b = torch.tensor(plan.constants(source._description)[0])
    launch.launch(operation, xs[0].shape[-1], 2, axes, xs, None, a, b, 0, True)
    return results[0]


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("name", CALLS)
def test_no_spills_and_no_float64(name, target, monkeypatch, tmp_path):
    if triton.knobs.runtime.interpret:
        pytest.skip("the interpreter compiles nothing")
    compiled = compiled_for(TARGETS[target], *CALLS[name], monkeypatch)
    if target.startswith("sm"):
        (tmp_path / "kernel").write_bytes(compiled.asm["cubin"])
        command = [triton.knobs.nvidia.cuobjdump.path, "-res-usage", tmp_path / "kernel"]
        spilled = re.findall(r"(?:STACK|LOCAL):(\d+)", subprocess.check_output(command, text=True))
        code, store, wide = compiled.asm["ptx"], r"st\.global\S*", "v4.b32"
    else:
        code, store, wide = compiled.asm["amdgcn"], r"(?:global|buffer)_store\w*", "dwordx4"
        spilled = re.findall(r"\.(?:vgpr_spill_count|private_segment_fixed_size): +(\d+)", code)
    assert spilled == ["0", "0"]
    assert not re.search(r"[._]f64\b|\bsin\.|v_sin", code)
    if not name.startswith("narrow"):
        assert {each.endswith(wide) for each in re.findall(store, code)} == {True}
    if name == "llama":
        assert compiled.metadata.shared == 0
