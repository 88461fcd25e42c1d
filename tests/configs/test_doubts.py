"""How sure a reading is, and configs that were once read wrongly with confidence."""

import json

import pytest

from posenc import ALiBi, Axes, Learned, LogBuckets, RoPE, Sinusoidal, read_config
from posenc.scaling import Llama3, YaRN

SIZES = {"hidden_size": 512, "num_attention_heads": 4, "num_hidden_layers": 4}
LLAMA = {"model_type": "llama", **SIZES, "max_position_embeddings": 4096}
META = {"dim": 2048, "n_heads": 32, "n_layers": 16, "rope_theta": 500000}
DEEPSEEK = {"dim": 7168, "n_heads": 128, "n_layers": 61, "qk_rope_head_dim": 64}


def test_a_verified_reading_has_no_doubts():
    model = read_config(LLAMA)
    assert (model.verified, model.assumptions, model.unused_keys) == (True, (), ())
    assert model.softmax_factor == 1


@pytest.mark.parametrize(
    ("changes", "doubt", "unused"),
    [
        ({"rope_scaling": {"rope_type": "default", "twist": 2}}, None, ("rope_scaling.twist",)),
        ({"model_type": "novel", "rope_theta": 1e4}, "novel is not in the table", ()),
        ({"model_type": "orion"}, "not tested against the code", ()),
        ({"rope_scaling": {"type": "linear", "factor": 2}}, "the length before the linear", ()),
        ({"vision_config": {"model_type": "dinat"}}, "not understood: dinat", ()),
        ({"model_type": "step3p7"}, "there is no text_config", ()),
        ({"architectures": ["CohereForCausalLM"]}, "CohereForCausalLM, encodes positions", ()),
        ({"architectures": ["Novel"], "auto_map": {"AutoModel": "a.Novel"}}, "own code", ()),
        ({"rope_freq_constant": 20000}, "rope_freq_constant = 20000 is followed", ()),
    ],
)
def test_each_doubt_is_data_and_is_printed_first(cli, tmp_path, changes, doubt, unused):
    model = read_config(LLAMA | changes)
    assert (model.understood, model.verified, model.unused_keys) == (True, False, unused)
    assert [doubt in text for text in model.assumptions] == [True] * bool(doubt)
    (tmp_path / "config.json").write_text(json.dumps(LLAMA | changes))
    first = cli("inspect", tmp_path).out.splitlines()[1]
    assert "not verified" in first and (doubt or unused[0]) in first


@pytest.mark.parametrize("name", ["MistralForCausalLM", "LlamaForCausalLM"])
def test_a_class_with_the_same_rule_is_no_doubt(name):
    keys = {"architectures": [name], "auto_map": {"AutoModel": f"modeling.{name}"}}
    assert read_config(LLAMA | keys).verified


def test_a_repeated_key_is_unused_only_if_it_differs():
    whole = {"model_type": "qwen2_vl", "text_config": SIZES | {"rope_theta": 500}}
    assert read_config(whole | {"rope_theta": 500, "max_position_embeddings": 32768}).verified
    assert read_config(whole | {"rope_theta": 600}).unused_keys == ("rope_theta",)


@pytest.mark.parametrize(
    "keys",
    [
        {},
        {"rms_norm_eps": 1e-6, "num_key_value_heads": 2},
        {"num_key_value_heads": 4, "conv_kernel_size": 9},
        {"rope_theta": 1e4, "use_rope": False},
        {"rope_theta": 1e4, "patch_size": 14},
        {"type_vocab_size": 2, "max_relative_position": 64},
        {"model_type": "gpt2", "max_position_embeddings": 0, "rotary_emb_fraction": 0.5},
    ],
    ids=str,
)
def test_no_scheme_is_given_without_a_sign_of_it(keys):
    model = read_config(LLAMA | {"model_type": "novel"} | keys)
    assert (model.understood, model.verified, model.schemes) == (False, False, {})


def test_relative_attention_is_not_read_as_rope_or_as_a_table():
    parakeet = read_config({"model_type": "parakeet_encoder", "num_key_value_heads": 4})
    assert parakeet.only() == Sinusoidal(1024) and "distance" in str(parakeet.notes)
    keys = {"position_biased_input": False, "relative_attention": True, "position_buckets": 256}
    deberta = read_config({"model_type": "deberta-v2", "pos_att_type": "p2c|c2p", **keys})
    assert deberta.verified and deberta.only() == LogBuckets(256, 512)


def interleaved(dim, **settings):
    return RoPE(dim, layout="interleaved", **settings)


CHATGLM = {"model_type": "chatglm", "kv_channels": 128, "num_layers": 28, "seq_length": 8192}
MISTRAL_YARN = {"factor": 16, "original_max_position_embeddings": 16384, "apply_scale": False}


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        (CHATGLM, interleaved(128, rotary_dim=64)),
        (CHATGLM | {"rope_ratio": 50}, interleaved(128, base=5e5, rotary_dim=64)),
        (
            META | {"use_scaled_rope": True},
            interleaved(64, base=5e5, scaling=Llama3(8, original_length=8192)),
        ),
        (
            META | {"use_scaled_rope": True, "rope_scale_factor": 32, "use_hf_rope": True},
            RoPE(64, base=5e5, scaling=Llama3(32, original_length=8192)),
        ),
        ({"model_type": "llama", "dim": 4096, "n_heads": 32, "n_layers": 32}, interleaved(128)),
        ({"dim": 4096, "n_heads": 32, "n_layers": 32, "multiple_of": 256}, interleaved(128)),
        ({"dim": 512, "n_head": 4, "n_layer": 2, "rope_base": 500}, interleaved(128, base=500)),
        (
            META | {"yarn": MISTRAL_YARN},
            interleaved(64, base=5e5, scaling=YaRN(16, original_length=16384, attention_factor=1)),
        ),
        (DEEPSEEK | {"max_seq_len": 4096}, interleaved(64)),
        (DEEPSEEK | {"hidden_dim": 8}, interleaved(64)),
        (LLAMA | {"rope_traditional": True}, interleaved(128)),
        (
            {"attention_head_dim": 128, "axes_dims_rope": [32] * 4, "rope_theta": 2000},
            interleaved(128, base=2000, axes=Axes((16,) * 4)),
        ),
        (LLAMA | {"model_type": "baichuan", "num_hidden_layers": 40}, ALiBi(4)),
        (LLAMA | {"model_type": "novel", "architectures": ["LlamaForCausalLM"]}, RoPE(128)),
    ],
    ids=range(14),
)
def test_other_code_than_transformers(config, expected):
    model = read_config(config)
    assert (model.only(), model.verified) == (expected, False)


def test_metas_factor_is_named_beside_the_other_one():
    assumptions = read_config(META | {"use_scaled_rope": True}).assumptions
    assert any("8" in text and "32" in text for text in assumptions)


def test_deepseeks_own_code_scales_by_default():
    model = read_config(DEEPSEEK)
    assert model.only().frequencies[-1] == pytest.approx(3.334e-6, rel=1e-3)
    assert model.only().attention_factor == 1
    assert model.softmax_factor == pytest.approx(1.368888**2)


@pytest.mark.parametrize(
    "config",
    [
        {"model_type": "nomic_bert", "rotary_emb_base": 500},
        {"model_type": "llama", "rope_base": 500},
        {"model_type": "gpt_neox", "rope_theta": 500},
        {"model_type": "apertus", "rope_theta": 500},
    ],
    ids=str,
)
def test_the_files_base_beats_a_default_and_the_disagreement_is_said(config):
    model = read_config(config)
    assert model.only().base == 500
    assert ["transformers disagrees" in text for text in model.assumptions] == [True]


def test_a_tower_that_bears_the_name_of_the_whole_keeps_its_own_sizes():
    tower = {"model_type": "siglip", "hidden_size": 1152, "image_size": 980, "patch_size": 14}
    assert read_config(LLAMA | {"vision_config": tower}).schemes["vision"] == Learned(4900, 1152)


def test_clips_older_section_takes_the_place_of_the_newer():
    transformers = pytest.importorskip("transformers")
    config = {
        "text_config": {"max_position_embeddings": 248},
        "text_config_dict": {"hidden_size": 64},
    }
    theirs = transformers.CLIPConfig(**json.loads(json.dumps(config))).text_config
    model = read_config({"model_type": "clip", **config})
    assert model.only() == Learned(theirs.max_position_embeddings, theirs.hidden_size)
    assert model.unused_keys == ("text_config.max_position_embeddings",)


@pytest.mark.parametrize(
    ("config", "layers"),
    [
        ({"model_type": "nemotron_h", "layers_block_type": ["mamba", "moe"] * 54}, (None,) * 108),
        ({"model_type": "nemotron_h", "hybrid_override_pattern": "M-M*-"}, (None,) * 5),
        (
            {"model_type": "t5", "architectures": ["T5EncoderModel"], "num_layers": 24},
            ("encoder",) * 24,
        ),
        (
            LLAMA
            | {"model_type": "nemotron-nas"}
            | {"block_configs": [{"attention": {"no_op": i == 1}} for i in range(4)]},
            ("main", None, "main", "main"),
        ),
        (
            LLAMA
            | {"model_type": "novel", "rope_theta": 1e4}
            | {"layers_block_type": ["mamba", "attention"] * 2},
            (None, "main") * 2,
        ),
    ],
    ids=range(5),
)
def test_the_layers_are_those_that_the_config_lists(config, layers):
    assert read_config(config).layers == layers


@pytest.mark.parametrize("length", [0, -1])
def test_a_length_that_means_none(length):
    model = read_config({"model_type": "nomic_bert", "n_positions": length, "img_size": 224})
    assert (model.trained_length, model.verified) == (None, False)


def test_publishers_unusual_files(real_files):
    def read(name):
        return read_config(real_files / "unusual" / f"{name}.json")

    assert read("chatglm3-6b").only() == interleaved(128, rotary_dim=64)
    assert read("cogvideox-5b-transformer").only() == interleaved(64, axes=(8, 12, 12))
    assert read("flux.1-dev-transformer").only() == interleaved(128, axes=(8, 28, 28))
    assert read("minicpm-v-2.6").schemes["vision"] == Learned(4900, 1152)
    assert len(read("nemotron-3-ultra").layers) == 108
    torchchat = read("torchchat-llama-3.1-8b")
    scaling = Llama3(8, original_length=8192)
    assert torchchat.only() == interleaved(128, base=5e5, scaling=scaling)
    assert torchchat.extended_length == 131072


def test_truncate_by_layer_type_is_said_to_be_ignored():
    transformers = pytest.importorskip("transformers")
    from transformers.models.olmo3.modeling_olmo3 import Olmo3RotaryEmbedding

    yarn = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 512}
    configs = [transformers.Olmo3Config(rope_scaling=yarn | {"truncate": t}) for t in (True, False)]
    first, second = (Olmo3RotaryEmbedding(config).full_attention_inv_freq for config in configs)
    assert first.equal(second)
    assert [read_config(config).verified for config in configs] == [True, False]
