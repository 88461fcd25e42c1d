"""The groups of measurements. Each runs in a process of its own, with its own limits."""

import importlib
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

# Functions that take a device and yield contenders to be timed in turn.
COMPARISONS = {
    "tables": "tables.tables",
    "positions": "tables.positions",
    "far-row": "tables.far_row",
    "forward": "modules.forward",
    "biases": "modules.biases",
    "relative": "relative.scores",
    "rope": "rotary.fresh",
    "decoding": "rotary.decoding",
    "training": "rotary.training",
    "compiled": "compiled.cases",
    "small-sines": "inputs.small_sines",
    "one-token": "inputs.one_token",
    "dynamic-ntk": "inputs.dynamic_ntk",
    "bias-positions": "inputs.bias_positions",
}
# Modules whose `measure()` returns its own results. These run on the CPU.
MEASUREMENTS = ["sweep", "memory", "commands", "generation", "explorer", "import_time", "rounding"]
# Left alone, glibc returns freed memory to the system at some calls and not at others, and the page
# faults then decide a comparison by luck. With these, it keeps what it can for reuse.
ALLOCATOR = {"MALLOC_MMAP_THRESHOLD_": str(2**25), "MALLOC_TRIM_THRESHOLD_": str(2**32)}
LIMITS = {
    "avx2": {
        "POSENC_KERNEL": "avx2",
        "ATEN_CPU_CAPABILITY": "avx2",
        "MKL_ENABLE_INSTRUCTIONS": "AVX2",
        "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
        "XLA_FLAGS": "--xla_cpu_max_isa=AVX2",
    },
    "one-thread": {"POSENC_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"},
}
LIMITED = [f"{group}:{limit}" for limit in LIMITS for group in ("tables", "rope")]
GROUPS = [*COMPARISONS, *LIMITED, *MEASUREMENTS]


def run(group: str, device: str) -> Any:
    """The results of a group, or None if it failed; its process has then said why."""
    environment = os.environ | LIMITS.get(group.partition(":")[2], {})
    environment |= {} if group in MEASUREMENTS else ALLOCATOR
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder) / "results.json"
        command = [sys.executable, "-m", __name__, group, device, str(output)]
        failed = subprocess.run(command, env=environment, check=False).returncode
        return None if failed else json.loads(output.read_text())


def _measure(group: str, device: str) -> Any:
    group, _, limit = group.partition(":")
    if limit == "one-thread":
        # XLA takes its number of threads from the CPUs that it may use.
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    if group in MEASUREMENTS:
        return importlib.import_module(f"benchmarks.{group}").measure()
    from benchmarks.timing import compare

    module, function = COMPARISONS[group].split(".")
    cases = getattr(importlib.import_module(f"benchmarks.{module}"), function)
    return {name: compare(contenders, device) for name, contenders in cases(device)}


if __name__ == "__main__":
    Path(sys.argv[3]).write_text(json.dumps(_measure(sys.argv[1], sys.argv[2])))
