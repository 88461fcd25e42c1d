"""RoPE on a GPU, on q (1, 32, L, 128) and k (1, 8, L, 128) in bfloat16: `make gpu` runs this.

Both lie in memory token by token, as a projection leaves them. posenc computes its angles in every
call, and the peers are handed theirs, ready made. Liger works in place.
"""

import os
import sys
from collections.abc import Callable, Sequence
from functools import partial
from importlib.metadata import version
from importlib.util import find_spec

import torch
import triton
from transformers.models.llama.modeling_llama import apply_rotary_pos_emb

import posenc
from benchmarks import report
from benchmarks.goals import PEERS, Goal
from benchmarks.timing import Contenders, compare
from posenc._kernels.gpu import devices

LENGTHS = (1, 512, 4096, 32768)
ROPE = posenc.RoPE(128)
# A graph holds this many calls, so that the cost of replaying it is small beside theirs.
CALLS = 10


def contenders(length: int, device: str) -> Contenders:
    q, k = (
        torch.rand(1, length, n, 128, device=device).bfloat16().transpose(1, 2) for n in (32, 8)
    )
    at, spare = torch.arange(length, device=device)[None], (q.clone(), k.clone())
    cos, sin = (torch.cat([wave, wave], -1) for wave in ROPE.cos_sin(at, like=q))

    def array_path() -> object:
        os.environ["POSENC_GPU_KERNEL"] = "array"
        result = ROPE((q, k), at)
        os.environ["POSENC_GPU_KERNEL"] = "triton"
        return result

    compiled = torch.compile(apply_rotary_pos_emb, fullgraph=True, dynamic=False)
    calls = {
        "posenc": partial(ROPE, (q, k), at),
        "posenc, in place": partial(ROPE, spare, at, out=spare),
        "copy": lambda: (q.clone(), k.clone()),
        "transformers": partial(apply_rotary_pos_emb, q, k, cos, sin),
        "transformers compiled": partial(compiled, q, k, cos, sin),
    }
    if q.is_cuda:
        calls["posenc, array path"] = array_path
    # Triton's interpreter has no arithmetic in bfloat16, which Liger uses.
    if q.is_cuda and find_spec("liger_kernel"):
        from liger_kernel.ops.rope import LigerRopeFunction

        calls["Liger"] = partial(LigerRopeFunction.apply, q.clone(), k.clone(), cos, sin)
    wanted = calls["transformers"]()
    for name in calls.keys() - {"copy"}:
        torch.testing.assert_close(calls[name](), wanted, rtol=0, atol=2**-5, msg=name)
    return calls


def captured(function: Callable[[], object]) -> Callable[[], object]:
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        for _ in range(CALLS):
            function()
    return graph.replay


def measure(device: str, lengths: Sequence[int]) -> dict:
    """Seconds for each call: from Python, and on a GPU also as part of a CUDA graph."""
    results: dict = {"eager": {}, "CUDA graph": {}}
    for length in lengths:
        calls = contenders(length, device)
        case = f"L = {length:,}" + " (long)" * (length >= 4096)
        results["eager"][case] = compare(calls, device)
        if device != "cpu":
            times = compare({name: captured(call) for name, call in calls.items()}, device)
            results["CUDA graph"][case] = {name: time / CALLS for name, time in times.items()}
    return results


def tables(results: dict) -> str:
    goals = [
        goal
        for how in results
        for goal in (Goal(f"{how}, long", how, "copy", 1.15, "long"), Goal(how, how, PEERS, 1))
    ]
    parts = [f"{how}\n\n{report.comparison(cases)}" for how, cases in results.items() if cases]
    return "\n\n".join([*parts, report.goals(results, goals)])


def main(device: str = "cuda") -> None:
    """On the CPU this is a rehearsal, with one token in Triton's interpreter."""
    os.environ["POSENC_GPU_KERNEL"] = "triton"
    if fault := devices.first_fault():
        sys.exit(f"the Triton kernel cannot be measured: {fault}")
    results = measure(device, LENGTHS[:1] if device == "cpu" else LENGTHS)
    if not devices.works_on(torch.empty(0, device=device).device):
        sys.exit("the Triton kernel failed along the way, so these are the array path's times")
    packages = f"torch {torch.__version__}, Triton {triton.__version__}"
    card = "no GPU" if device == "cpu" else torch.cuda.get_device_name(device)
    machine = f"{card}, {packages}, transformers {version('transformers')}"
    print(f"{machine}\n\n{tables(results)}")


if __name__ == "__main__":
    main(*sys.argv[1:])
