"""`posenc extend --for`. The engines' behaviour is theirs; test_llama_cpp.py runs one of them."""

import json
import math
import re

import pytest
from engines.models import MODELS

from posenc import read_config
from posenc.checkpoints.configs import families
from posenc.checkpoints.extension.engines.rules import load_rules

SIZES = {"hidden_size": 256, "num_attention_heads": 2, "max_position_embeddings": 4096}
YARN = {"rope_type": "yarn", "factor": 2.0, "original_max_position_embeddings": 2048}
DEEPSEEK = {"rope_scaling": YARN | {"mscale": 1.0, "mscale_all_dim": 1.0}}
MROPE = {"rope_scaling": {"rope_type": "default", "mrope_section": [16, 24, 24]}}
PLAIN = {"rope_type": "default", "rope_theta": 1e4}
BY_TYPE = {"rope_parameters": {"sliding_attention": PLAIN, "full_attention": PLAIN}}
QUARTER = {"rope_type": "proportional", "rope_theta": 1e6, "partial_rotary_factor": 0.25}
GEMMA4 = {"rope_parameters": {"sliding_attention": PLAIN, "full_attention": QUARTER}}
AS_YARN = "--rope-scaling yarn --rope-scale 4 --yarn-orig-ctx 4096"


@pytest.fixture
def extend(cli, tmp_path):
    """Extend a config to 16,384 tokens. The result has `.config` if one was written."""

    def run(model_type, *options, length=16384, **keys):
        source, output = tmp_path / "config.json", tmp_path / "long.json"
        source.write_text(json.dumps({"model_type": model_type, **SIZES, **keys}))
        output.unlink(missing_ok=True)
        done = cli("extend", source, "--length", length, "-o", output, *options)
        done.config = json.loads(output.read_text()) if output.exists() else None
        return done

    return run


def engines(done):
    return json.loads(done.out)["engines"]


@pytest.mark.parametrize("model_type", ["llama", "qwen2", "qwen3", "gemma3_text", "olmo3"])
def test_yarn_suits_every_engine(extend, model_type):
    plain = extend(model_type)
    assert not re.search("vllm|llama.cpp", plain.out.partition("\n")[2].rpartition("Wrote")[0])
    named = extend(model_type, "--for", "vllm", "--for", "llama.cpp", "--for", "transformers")
    assert named.config == plain.config
    assert [report["agrees"] for report in engines(extend(model_type, "--json")).values()] == [
        True
    ] * 3


# The model, the method, the engine, what it would do, and the advice.
REFUSED = [
    ("gemma", {}, None, "llama.cpp", "drop the scaling", AS_YARN),
    ("phi", {}, None, "llama.cpp", "drop the scaling", AS_YARN),
    ("stablelm", {}, None, "llama.cpp", "drop the scaling", AS_YARN),
    ("cohere", {}, None, "llama.cpp", "drop the scaling", AS_YARN),
    ("gemma2", {}, None, "llama.cpp", "drop the scaling", "gemma2.rope.scaling.factor=float:4"),
    ("gemma", {"rope_theta": 1e6}, None, "llama.cpp", "base of 10000", "freq_base=float:1000000"),
    ("nemotron", {}, None, "llama.cpp", "Linear instead of YaRN", "--method linear"),
    ("llama", {}, "dynamic", "llama.cpp", "drop the scaling", "--method yarn"),
    ("llama", {}, "dynamic", "vllm", "longest one in its batch", "--method yarn"),
    ("qwen3", {}, "dynamic", "vllm", "drop the scaling", "--method yarn"),
    ("gemma", {}, "dynamic", "llama.cpp", "drop the scaling", "--method yarn, leave out"),
    ("phi3", {}, None, "llama.cpp", "1.08 instead of 1.139", "attn_factor=float:1.1386294"),
    ("phi3", {}, None, "vllm", "serve 4,096 tokens", "--max-model-len 16384"),
    (
        "gemma4_text",
        GEMMA4,
        None,
        "llama.cpp",
        "factor=1.0 instead of 4.0",
        "linear --rope-scale 4",
    ),
    ("gemma4_text", GEMMA4, None, "vllm", "factor=1.0 instead of 4.0", "--model-impl transformers"),
    ("deepseek_v3", DEEPSEEK, "linear", "vllm", "for a YaRN", "--method yarn"),
    ("deepseek_v3", DEEPSEEK, "dynamic", "vllm", "for a YaRN", "--method yarn"),
    ("deepseek_v3", DEEPSEEK, "linear", "llama.cpp", "softmax scale by 1.459", "--method yarn"),
    ("deepseek_v3", {}, None, "llama.cpp", "softmax scale by 1.296", "multiplier=float:-0.0878"),
    ("qwen2_vl", MROPE, "linear", "vllm", "drop mrope_section", "--model-impl transformers"),
    ("qwen2_vl", MROPE, None, "vllm", "original_length=16384", "--model-impl transformers"),
    ("qwen3_vl_text", MROPE, "linear", "vllm", "drop mrope_section", "--method yarn"),
    (
        "llama",
        {"rope_scaling": YARN | {"beta_fast": 8}},
        None,
        "llama.cpp",
        "beta_fast=32",
        "--yarn-beta-fast 8",
    ),
    (
        "llama",
        {"rope_scaling": YARN | {"truncate": False}},
        None,
        "llama.cpp",
        "truncate=True",
        "which replaces",
    ),
    (
        "llama",
        {"rope_scaling": YARN | {"attention_factor": 2}},
        None,
        "llama.cpp",
        "instead of 2",
        "attn_factor=float:1.6557",
    ),
    ("exaone4", {"num_hidden_layers": 32}, None, "llama.cpp", "sliding window", "knows no method"),
    (
        "smollm3",
        {"no_rope_layer_interval": 2},
        None,
        "llama.cpp",
        "other layers",
        "knows no method",
    ),
]


@pytest.mark.parametrize(("model_type", "keys", "method", "engine", "cause", "advice"), REFUSED)
def test_an_engine_that_would_differ(extend, model_type, keys, method, engine, cause, advice):
    options = ["--method", method] if method else []
    refused = extend(model_type, *options, "--for", engine, **keys)
    assert (refused.code, refused.config) == (2, None)
    assert cause in refused.err
    assert advice in refused.err

    warned = extend(model_type, *options, **keys)
    (line,) = [line for line in warned.out.splitlines() if line.startswith(f"warning: {engine}")]
    assert warned.config
    assert cause in line
    for remedy in engines(extend(model_type, *options, "--json", **keys))[engine]["remedies"]:
        chosen = ["--method", remedy["method"]] if remedy["method"] else options
        named = [word for name in remedy["engines"] for word in ("--for", name)]
        assert extend(model_type, *chosen, *named, **keys).code == 0


def test_vllm_multiplies_the_length_by_a_linear_factor(extend):
    assert (
        "would serve 65,536 tokens instead of 16,384; give --for vllm"
        in extend("llama", "--method", "linear").out
    )
    config = extend("llama", "--method", "linear", "--for", "vllm").config
    assert (config["max_position_embeddings"], config["rope_scaling"]["factor"]) == (4096, 4)
    assert read_config(config).extended_length == 16384


@pytest.mark.parametrize(
    ("model_type", "keys", "others"),
    [("llama", {}, ["--for", "llama.cpp"]), ("modernbert", BY_TYPE, [])],
)
def test_vllm_gets_a_key_of_its_own_where_the_stated_length_must_stay(
    extend, model_type, keys, others
):
    config = extend(model_type, "--method", "linear", "--for", "vllm", *others, **keys).config
    assert (config["max_position_embeddings"], config["seq_len"]) == (16384, 4096)


def test_a_key_left_for_vllm_follows_a_second_extension(extend):
    first = extend("llama", "--method", "linear", "--for", "vllm", "--for", "llama.cpp").config
    del first["model_type"]
    assert "serve 4,096" in extend("llama", "--method", "yarn", **first).out
    assert extend("llama", "--method", "yarn", "--for", "vllm", **first).config["seq_len"] == 16384


def test_vllm_does_not_round_the_length_down(extend):
    length = next(n for n in range(4000, 5000) if int(3000 * (n / 3000)) < n)
    options = ("--method", "linear", "--for", "vllm")
    config = extend("llama", *options, length=length, max_position_embeddings=3000).config
    factor = config["rope_scaling"]["factor"]
    assert int(config["max_position_embeddings"] * factor) == length
    assert math.isclose(factor, length / 3000, rel_tol=1e-15)


def test_a_shorter_limit_that_vllm_reads_is_raised(extend):
    assert extend("llama", "--for", "vllm", max_seq_length=1024).config["max_seq_length"] == 16384


@pytest.mark.parametrize(
    ("model_type", "keys"),
    [
        ("helium", {}),
        ("llama", {"architectures": ["LlamaForQuestionAnswering"]}),
        ("novel", {"rope_theta": 1e4, "architectures": ["LlamaForCausalLM"]}),
    ],
)
@pytest.mark.parametrize("engine", ["vllm", "llama.cpp"])
def test_a_model_without_a_rule_is_never_said_to_agree(extend, model_type, keys, engine):
    reports = engines(extend(model_type, "--json", **keys))
    assert reports[engine]["agrees"] is None
    assert reports["transformers"]["agrees"] is (None if model_type == "novel" else True)
    assert f"cannot tell how {engine}" in extend(model_type, **keys).out
    assert f"cannot tell how {engine}" in extend(model_type, "--for", engine, **keys).err


@pytest.mark.parametrize("model_type", ["mistral", "starcoder2"])
def test_llama_cpp_ignores_a_window_that_makes_a_scaling_needless(extend, model_type):
    assert "rope_scaling" not in extend(model_type, "--for", "vllm", sliding_window=1024).config
    refused = extend(model_type, "--for", "llama.cpp", sliding_window=1024)
    assert "set sliding_window to null" in refused.err
    assert "rope_scaling" in extend(model_type, "--for", "llama.cpp", sliding_window=None).config


def test_the_names_of_engines(extend):
    assert extend("llama", "--for", "vLLM", "--for", "vllm").code == 0
    done = extend("llama", "--for", "ollama")
    assert done.code == 2
    assert all(word in done.err for word in ("--for", "ollama", "llama.cpp"))


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        *[(text, 8192) for text in ("8k", "8K", "8 k", "8Ki", "8,192", "8_192", " 8192", "８ｋ")],
        *[("128K", 131072), ("1M", 1048576), ("1.5m", 1572864), ("1,048,576", 1048576)],
    ],
)
def test_a_length_as_people_write_it(extend, text, tokens):
    assert extend("llama", length=text).config["max_position_embeddings"] == tokens


@pytest.mark.parametrize("text", ["8.192", "8,19", "1,5k", "8.1k", "k", "8kb", "", "9" * 5000])
def test_a_length_that_is_unclear(extend, text):
    done = extend("llama", length=text)
    assert (done.code, done.config) == (2, None)
    assert "length" in done.err


def test_what_is_called_tested_is_what_runs_in_llama_cpp():
    common = families.Family().changed({"like": "gguf"})
    tested = {name for name in families.names("gguf") if families.find(name, "gguf", common).tested}
    assert tested == set(MODELS)
    assert {row["architecture"] for row in load_rules("llama_cpp")["models"]} <= tested
