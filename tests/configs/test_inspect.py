"""`posenc inspect` on a model."""

import json
import math
import re

import pytest

import posenc

LLAMA = {
    "model_type": "llama",
    "hidden_size": 4096,
    "num_attention_heads": 32,
    "num_hidden_layers": 2,
    "max_position_embeddings": 131072,
    "rope_theta": 5e5,
    "rope_scaling": {
        "rope_type": "llama3",
        "factor": 8,
        "low_freq_factor": 1,
        "high_freq_factor": 4,
        "original_max_position_embeddings": 8192,
    },
}


@pytest.fixture
def inspect(cli, tmp_path):
    def run(config, *flags):
        (tmp_path / "config.json").write_text(json.dumps(config))
        result = cli("inspect", tmp_path, *flags)
        assert (result.code, result.err) == (0, "")
        return json.loads(result.out) if flags else re.sub(" +", " ", result.out)

    return run


def test_the_json_report(inspect, tmp_path):
    report = inspect(LLAMA, "--json")
    scheme = report["schemes"]["main"].pop("scheme")
    assert posenc.from_dict(scheme) == posenc.read_config(LLAMA).only()
    assert report == {
        "source": str(tmp_path),
        "model_type": "llama",
        "understood": True,
        "verified": True,
        "assumptions": [],
        "unused_keys": [],
        "softmax_factor": 1,
        "mechanisms": [],
        "trained_length": 8192,
        "extended_length": 131072,
        "layers": ["main", "main"],
        "schemes": {
            "main": {
                "python": "posenc.RoPE(128, base=500000.0, "
                "scaling=posenc.scaling.Llama3(8.0, original_length=8192))",
                "trained_length": 8192,
                "pairs": 64,
                "wavelengths": pytest.approx([math.tau, math.tau / 3.068926e-7]),
                "unfinished_pairs": sum(math.tau * 5e5 ** (i / 64) > 8192 for i in range(64)),
                "attention_factor": 1,
            }
        },
        "notes": [],
    }


def test_the_text_report(inspect):
    lines = inspect(LLAMA).splitlines()
    for line in (
        " trained length 8,192",
        " extended length 131,072 (16 times)",
        " parameters dim=128, base=500000, layout=half, rotary_dim=128",
        " scaling Llama3: factor=8, original_length=8192, low_freq_factor=1, high_freq_factor=4",
        " wavelengths 6.283 to 20,473,564 positions",
        " unfinished 29 of 64 pairs never finish a turn in 8,192 positions, before scaling",
    ):
        assert line in lines


@pytest.mark.parametrize(
    "model_type", ["gemma4", "kimi_k25_vision", "qwen3_vl", "gpt_oss", "whisper", "t5", "mpt"]
)
def test_the_python_line_rebuilds_each_scheme(inspect, model_type):
    config = {"model_type": model_type}
    lines = re.findall("^ python (.*)", inspect(config), re.MULTILINE)
    rebuilt = [eval(line, {"posenc": posenc}) for line in lines]
    assert rebuilt and rebuilt == list(posenc.read_config(config).schemes.values())


def test_layers_are_listed_as_runs(inspect):
    text = inspect({"model_type": "smollm3", "num_hidden_layers": 9})
    assert " no positions in 3, 7 (2 of 9)\n" in text
    assert " layers 0-2, 4-6, 8 (7 of 9)\n" in text


def test_a_scaling_that_depends_on_length_is_shown_at_its_full_length(inspect):
    config = LLAMA | {"rope_scaling": {"type": "dynamic", "factor": 2}}
    longest = inspect(config, "--json")["schemes"]["main"]["wavelengths"][1]
    assert longest == pytest.approx(3 * math.tau * 5e5 ** (63 / 64))


def test_pairs_that_stand_still_never_finish_a_turn(inspect):
    report = inspect({"model_type": "gemma4_text"}, "--json")["schemes"]["full_attention"]
    assert (report["pairs"], report["unfinished_pairs"]) == (256, 192)
    assert report["wavelengths"][1] == pytest.approx(math.tau * 1e6 ** (63 / 256))


def test_no_positions_and_not_understood_are_told_apart(inspect):
    assert " positions none" in inspect({"model_type": "mamba"})
    assert " positions not understood" in inspect({"model_type": "nanochat"})


def test_text_from_a_file_stays_text(inspect):
    name = "[red]x[/] :smile: \x1b[2J\nmain"
    text = inspect({"model_type": name, "head_dim": 8, "rope_theta": 9, f"rope {name}": 1})
    assert text.count("[red]x[/] :smile: \\x1b[2J\\nmain") >= 2
    assert "\x1b" not in text
