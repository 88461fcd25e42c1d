"""Publishers' own configs, and converters' own GGUF files."""

import json

import pytest

from posenc import Axes, Learned, RoPE, read_config
from posenc.scaling import Llama3, Proportional, YaRN


def latent(base, factor=None):
    rule = factor and YaRN(factor, original_length=4096, mscale=1, mscale_all_dim=1)
    return RoPE(64, base=base, layout="interleaved", scaling=rule)


def woven(*sections):
    return Axes(sections, kind="interleaved")


COMPRESSED = YaRN(16, original_length=65536, attention_factor=1)
# The text model's schemes with the number of layers that have each, and its two lengths.
EXPECTED = {
    "MiniMax-M2.5.json": ({RoPE(128, base=5e6, rotary_dim=64): 62}, 196608, None),
    "Qwen3-30B-A3B.json": ({RoPE(128, base=1e6): 48}, 40960, None),
    "Qwen3-8B.json": ({RoPE(128, base=1e6): 36}, 40960, None),
    "Qwen3-VL-32B-Instruct.json": ({RoPE(128, base=5e6, axes=woven(24, 20, 20)): 64}, 262144, None),
    "Qwen3.5-27B.json": (
        {RoPE(256, base=1e7, rotary_dim=64, axes=woven(11, 11, 10)): 16, None: 48},
        262144,
        None,
    ),
    "MiMo-7B-Base.json": ({RoPE(128, base=64e4): 36}, 32768, None),
    "DeepSeek-V3.json": ({latent(1e4, 40): 61}, 4096, 163840),
    "DeepSeek-V4-Flash.json": (
        {latent(1e4): 2, RoPE(64, base=16e4, layout="interleaved", scaling=COMPRESSED): 41},
        65536,
        1048576,
    ),
    "gemma-4-26B-A4B.json": (
        {RoPE(256): 25, RoPE(512, base=1e6, scaling=Proportional(0.25)): 5},
        262144,
        None,
    ),
    "Llama-4-Maverick-17B-128E-Instruct.json": (
        {RoPE(128, base=5e5, layout="interleaved"): 36, None: 12},
        1048576,
        None,
    ),
    "Meta-Llama-3.1-8B.json": (
        {RoPE(128, base=5e5, scaling=Llama3(8, original_length=8192)): 32},
        8192,
        131072,
    ),
    "Mixtral-8x7B-v0.1.json": ({RoPE(128, base=1e6): 32}, 32768, None),
    "Kimi-K2.5.json": ({latent(5e4, 64): 61}, 4096, 262144),
    "Nemotron-H-56B-Base-8K.json": ({None: 118}, 8192, None),
    "gpt-oss-20b.json": (
        {RoPE(64, base=15e4, scaling=YaRN(32, original_length=4096, truncate=False)): 24},
        4096,
        131072,
    ),
    "Step-3.7-Flash.json": ({RoPE(128): 45}, 65536, None),
    "GLM-5.json": ({latent(1e6): 78}, 202752, None),
    "bert-bge.gguf": ({Learned(512, 384): 12}, 512, None),
    "llama-spm.gguf": ({RoPE(128, layout="interleaved"): 32}, 4096, None),
    "phi-3.gguf": ({RoPE(96): 32}, 4096, None),
}


@pytest.mark.parametrize("name", EXPECTED)
def test_a_real_file(real_files, cli, name):
    (path,) = real_files.glob(f"*/*{name}")
    model = read_config(path)
    schemes = [model.schemes.get(layer) for layer in model.layers]
    counts = {scheme: schemes.count(scheme) for scheme in schemes}
    assert (counts, model.trained_length, model.extended_length) == EXPECTED[name]
    assert any(note.startswith("assumed") for note in model.notes) == name.startswith(
        ("MiMo", "Step")
    )
    assert cli("inspect", path).code == 0
    assert json.loads(cli("inspect", path, "--json").out)["layers"] == list(model.layers)
