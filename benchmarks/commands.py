"""The CPU time and peak memory of whole commands, start-up included. Unix only."""

import os
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

COMMANDS = [
    "info",
    "table 1000000 512 -o big.npy",
    "table 10000 512 -o big.csv",
    "table 16 1048576 -o wide.npy",
    "check --dim 128 --length 10000",
    "check --dim 128 --length 1000000",
    "table 1000000 128 -o a.npy",
    "table 1000000 128 --preset marian --dtype bfloat16 -o b.safetensors",
    "inspect a.npy",
    "diff a.npy b.safetensors",
    "inspect model.gguf",
    "lab order --seeds 1",
    "lab extrapolate --seeds 1",
]


def write_gguf(path: Path) -> None:
    """A sparse file of 8.4 GB, with 262,144 tokens, 500,000 merges and 1,000 tensors."""
    import gguf
    import numpy as np

    writer = gguf.GGUFWriter(path, "llama")
    writer.add_block_count(32)
    writer.add_context_length(8192)
    writer.add_embedding_length(4096)
    writer.add_head_count(32)
    writer.add_token_list([f"token{i}" for i in range(2**18)])
    writer.add_token_merges([f"a{i} b{i}" for i in range(500_000)])
    for i in range(1000):
        writer.add_tensor_info(f"blk.{i}.weight", (2048, 2048), np.dtype("float16"), 2**23)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    writer.close()
    os.truncate(path, path.stat().st_size + 1000 * 2**23 + 32)


def run(command: str, folder: str) -> dict:
    environment = os.environ | {"POSENC_NUM_THREADS": "1", "PYTHONDONTWRITEBYTECODE": ""}
    arguments = [sys.executable, "-m", "posenc", *command.split()]
    with subprocess.Popen(
        arguments, cwd=folder, env=environment, stdout=subprocess.DEVNULL
    ) as child:
        _, status, usage = os.wait4(child.pid, 0)
    # `diff` exits with 1 when it finds a difference.
    if os.waitstatus_to_exitcode(status) != command.startswith("diff"):
        raise RuntimeError(f"posenc {command} failed")
    output = Path(folder, command.partition(" -o ")[2])
    size = output.stat().st_size if output.is_file() else 0
    return {
        "seconds": usage.ru_utime + usage.ru_stime,
        "peak": 1024 * usage.ru_maxrss,
        "output": size,
    }


def measure() -> dict:
    with tempfile.TemporaryDirectory() as folder:
        # In another process, because a child's peak memory starts at its parent's.
        with ProcessPoolExecutor(1) as pool:
            pool.submit(write_gguf, Path(folder, "model.gguf")).result()
        run("info", folder)  # writes the bytecode
        return {command: run(command, folder) for command in COMMANDS}
