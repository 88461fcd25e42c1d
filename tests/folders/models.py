"""The files of two small models of 64 positions, made without torch."""

import json
import os
from pathlib import Path

import numpy as np
import pytest

safetensors = pytest.importorskip("safetensors.numpy")


def weights(name="transformer.wpe.weight", shape=(64, 8), dtype="f4"):
    return safetensors.save({name: np.ones(shape, dtype), "wte.weight": np.ones((5, 8), "f4")})


LEARNED = {
    "config.json": {"model_type": "gpt2", "n_positions": 64, "n_embd": 8, "n_head": 2},
    "model.safetensors": weights(),
}
ROTARY = {
    "config.json": {"model_type": "llama", "max_position_embeddings": 64, "rope_theta": 1e4},
    "model.safetensors": weights("lm_head.weight"),
}


def write(files, folder="short"):
    for name, value in files.items():
        path = Path(folder, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(value if isinstance(value, bytes) else json.dumps(value).encode())
    return Path(folder)


def state(folder):
    """Every entry under a folder: a link's target, a file's bytes, or None."""

    def content(path):
        if path.is_symlink():
            return os.readlink(path)
        return path.read_bytes() if path.is_file() else None

    return {path.relative_to(folder).as_posix(): content(path) for path in Path(folder).rglob("*")}


def read(path):
    return json.loads(Path(path).read_bytes())


def rows(path, name="transformer.wpe.weight"):
    return len(safetensors.load_file(path)[name])


def line_with(text, words):
    (line,) = (line for line in text.splitlines() if words in line)
    return line
