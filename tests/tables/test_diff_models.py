import json

import numpy as np
import pytest
from tables.handmade import learned, table

LLAMA = {
    "model_type": "llama",
    "hidden_size": 128,
    "num_attention_heads": 2,
    "num_hidden_layers": 4,
    "max_position_embeddings": 2048,
    "rope_theta": 10000,
}
YARN = {"rope_type": "yarn", "factor": 4, "original_max_position_embeddings": 2048}
GPT2 = {"model_type": "gpt2", "n_embd": 32, "n_head": 2, "n_layer": 2, "n_positions": 100}


@pytest.fixture
def diff(cli, saved):
    """The exit code and the printed report for two configs, arrays or names."""

    def run(a, b, *flags):
        a, b = (
            saved(name, x) if isinstance(x, (dict, np.ndarray)) else x
            for name, x in (("a", a), ("b", b))
        )
        result = cli("diff", a, b, *flags)
        assert not result.err
        return result.code, result.out

    return run


def causes(out):
    return [line.removeprefix("differs  ") for line in out.splitlines() if line[:7] == "differs"]


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"rope_theta": 5e5}, ["A has base=10000, B has base=500000"]),
        ({"model_type": "cohere"}, ["same frequencies; A is half, B is interleaved"]),
        ({"head_dim": 32}, ["A has heads of width 64, B of width 32"]),
        (
            {"model_type": "gpt_neox", "rotary_pct": 0.25},
            ["A turns 64 of each head's 64 channels, B 16 of 64"],
        ),
        (
            {"rope_scaling": YARN},
            [
                "A has no scaling, B is scaled by YaRN(4.0, original_length=2048)",
                "A multiplies cos and sin by 1, B by 1.13863",
            ],
        ),
        (
            {"rope_scaling": {"type": "dynamic", "factor": 2}},
            ["A has no scaling, B is scaled by DynamicNTK(2.0, original_length=2048)"],
        ),
        ({"model_type": "bloom"}, ["A is RoPE, B is ALiBi"]),
        ({"rope_scaling": {"type": "linear", "factor": 1}}, []),
        ({"max_position_embeddings": 4096, "num_hidden_layers": 8}, []),
    ],
    ids=str,
)
def test_rope(diff, changes, expected):
    code, out = diff(LLAMA, LLAMA | changes)
    assert (code, causes(out)) == (int(bool(expected)), expected)


def test_one_setting_of_a_scaling(diff):
    _, out = diff(LLAMA | {"rope_scaling": YARN}, LLAMA | {"rope_scaling": YARN | {"beta_fast": 8}})
    assert causes(out) == ["A's YaRN scaling has beta_fast=32, B's YaRN scaling has beta_fast=8"]


def test_how_soon_a_difference_matters(diff):
    linear = LLAMA | {"rope_scaling": {"type": "linear", "factor": 1.3}}
    assert "pair 0 are a radian apart by position 5\n" in diff(LLAMA, linear)[1]
    dynamic = LLAMA | {"rope_scaling": {"type": "dynamic", "factor": 2}}
    assert "agree on sequences of up to 2,048 tokens" in diff(LLAMA, dynamic)[1]


def test_layers_without_positions(diff):
    sparse = LLAMA | {"model_type": "smollm3", "no_rope_layers": [1, 0, 1, 0]}
    code, out = diff(LLAMA, sparse)
    assert code == 1
    assert "layers 1, 3\ndiffers  A is RoPE in these layers, and B has nothing" in out
    _, out = diff(LLAMA | {"num_hidden_layers": 6}, sparse)
    assert causes(out) == ["A has no positions in 0 of 6 layers, B in 2 of 4"]


def test_one_scheme_is_compared_with_each_of_several(diff):
    gemma = LLAMA | {"model_type": "gemma3_text", "head_dim": 64, "num_hidden_layers": 6}
    _, out = diff(LLAMA, gemma | {"rope_theta": 1e6, "rope_local_base_freq": 1e4})
    assert causes(out) == ["A has base=10000, B has base=1000000"]
    assert "B's sliding_attention\nsame " in out


def test_a_vision_tower_is_never_compared_with_a_text_model(diff):
    vision = {
        "model_type": "clip_vision_model",
        "hidden_size": 32,
        "image_size": 28,
        "patch_size": 14,
    }
    code, out = diff({"model_type": "llava", "text_config": LLAMA, "vision_config": vision}, LLAMA)
    assert (code, "A also has vision, which was not compared" in out) == (0, True)


def test_learned_tables_in_configs(diff):
    bert = {"model_type": "bert", "hidden_size": 32, "max_position_embeddings": 66}
    _, out = diff(bert, bert | {"model_type": "roberta"})
    assert causes(out) == ["A reads position 0 from row 0, B from row 2"]


def test_a_model_without_positions(diff):
    mamba = {"model_type": "mamba", "hidden_size": 64, "num_hidden_layers": 2}
    assert diff(mamba, mamba)[0] == 0
    assert diff(mamba, LLAMA)[0] == diff("whisper", mamba)[0] == 1


def test_biases(diff):
    bloom = {"model_type": "bloom", "hidden_size": 64, "n_head": 8, "n_layer": 2}
    assert causes(diff(bloom, bloom | {"n_head": 4})[1]) == ["A has num_heads=8, B has num_heads=4"]
    t5 = {"model_type": "t5", "d_model": 64, "num_heads": 2, "num_layers": 2}
    _, out = diff(t5, t5 | {"relative_attention_max_distance": 256})
    assert set(causes(out)) == {"A has max_distance=128, B has max_distance=256"}


def test_a_config_against_a_table(diff):
    code, out = diff(GPT2, learned(100, 32))
    assert (code, "only the shape" in out) == (0, True)
    assert causes(diff(GPT2, learned(50, 32))[1]) == ["A has 100 rows, B has 50"]
    assert causes(diff(GPT2, table(100, 32))[1]) == ["A is learned, B is sinusoidal"]


def test_fairseq_models_skip_the_padding_row(diff):
    config = {"model_type": "xglm", "d_model": 32, "attention_heads": 2, "num_layers": 2}
    values = table(100, 32, layout="half", endpoint=True)
    assert causes(diff(config, values)[1]) == ["A starts at position 2, B at 0"]
    values[1] = 0
    assert diff(config, values)[0] == 0


NOVEL = LLAMA | {"model_type": "brand_new"}


def verdicts(out):
    return [line.split()[0] for line in out.splitlines()[3:] if line[:7].strip() in VERDICTS]


VERDICTS = ("doubt", "unknown", "same", "differs")


@pytest.mark.parametrize(
    ("a", "b", "cause"),
    [
        (LLAMA, NOVEL, "A's family is llama and B's is brand_new"),
        (NOVEL, NOVEL | {"model_type": "other"}, "neither is verified"),
        (NOVEL, NOVEL | {"window_size": 7}, "they differ in window_size"),
        (LLAMA, LLAMA | {"rope_twist": 2}, "they differ in rope_twist"),
        (LLAMA | {"rope_twist": 1}, LLAMA | {"rope_twist": 2}, "they differ in rope_twist"),
        (GPT2 | {"pos_emb_scale": 2}, learned(100, 32), "A's reading is not verified"),
    ],
)
def test_a_guess_is_never_the_same_as_something_else(diff, a, b, cause):
    code, out = diff(a, b)
    assert (code, verdicts(out)[0], verdicts(out)[-1]) == (1, "doubt", "unknown")
    assert cause in out and "same" not in verdicts(out)
    assert json.loads(diff(a, b, "--json")[1])["same"] is False


@pytest.mark.parametrize("config", [NOVEL, LLAMA | {"rope_twist": 2}, {"model_type": "nanochat"}])
def test_two_guesses_are_the_same_if_every_key_about_position_is(diff, config):
    code, out = diff(config, config | {"vocab_size": 7, "torch_dtype": "float16"})
    assert (code, verdicts(out)[0], verdicts(out)[-1]) == (0, "doubt", "same")


@pytest.mark.parametrize(
    ("a", "b", "cause"),
    [
        (LLAMA, LLAMA | {"rope_traditional": True}, "A is half, B is interleaved"),
        ({"model_type": "t5"}, {"model_type": "umt5", "num_layers": 6}, "B has a table of biases"),
        (
            {"_class_name": "FluxTransformer2DModel"},
            {"_class_name": "WanTransformer3DModel"},
            "axes=Axes((8, 28, 28)), B has axes=Axes((22, 21, 21))",
        ),
        ({"model_type": "roformer"}, {"model_type": "roformer", "rotary_value": True}, "values"),
        (
            {"model_type": "deepseek_v3", "rope_scaling": YARN | {"attention_factor": 1}},
            {
                "model_type": "deepseek_v3",
                "rope_scaling": YARN | {"mscale": 1, "mscale_all_dim": 1},
            },
            "A multiplies its softmax scale by 1, B by 1.29648",
        ),
        (
            {"model_type": "vit", "image_size": [32, 64]},
            {"model_type": "vit", "image_size": [64, 32]},
            "A has 2 × 4 patches",
        ),
    ],
)
def test_what_sets_models_apart_beyond_their_frequencies(diff, a, b, cause):
    code, out = diff(a, b)
    assert code == 1 and any(cause in line for line in causes(out))


def test_the_keys_of_the_report(diff):
    report = json.loads(diff(LLAMA, LLAMA | {"rope_theta": 100}, "--json")[1])
    assert list(report) == ["a", "b", "same", "comparisons", "notes", "doubts", "cannot_tell"]
    (comparison,) = report["comparisons"]
    assert list(comparison) == ["a", "b", "layers", "differences", "notes"]
    assert list(comparison["differences"][0]) == ["setting", "cause", "fix"]


def test_whisper_against_presets_and_its_own_weights(diff, published):
    folder = published("openai/whisper-tiny")
    assert diff(folder, "whisper")[0] == diff(folder, folder / "model.safetensors")[0] == 0
    assert diff(folder, "whisper", "--tensor", "encoder")[0] == 0
    assert len(causes(diff(folder / "model.safetensors", "transformer")[1])) == 2


def test_gguf_against_a_config(diff, real_files):
    llama_2 = LLAMA | {"hidden_size": 4096, "num_attention_heads": 32, "num_hidden_layers": 32}
    _, out = diff(llama_2, real_files / "gguf" / "llama-spm.gguf")
    assert causes(out) == ["same frequencies; A is half, B is interleaved"]


def test_models_with_one_scheme_and_another_use_of_it_are_not_called_the_same(diff):
    code, out = diff({"model_type": "roformer"}, {"model_type": "roformer", "rotary_value": True})
    assert (code, "\nsame " in out) == (1, False)
    assert "the whole model\ndiffers" in out
