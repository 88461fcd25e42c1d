"""The ways in which configs spell one RoPE, and what they leave unsaid."""

import pytest

from posenc import Axes, PosencError, RoPE, read_config
from posenc.scaling import DynamicNTK, Linear, Llama3, LongRoPE, YaRN

SIZES = {
    "hidden_size": 512,
    "num_attention_heads": 4,
    "num_hidden_layers": 4,
    "max_position_embeddings": 4096,
}
ORIGINAL = "original_max_position_embeddings"
FACTORS = {"short_factor": [1] * 64, "long_factor": [2] * 64}


def read(model_type="llama", **keys):
    return read_config({"model_type": model_type, **SIZES, **keys})


@pytest.mark.parametrize(
    "keys",
    [
        {"rope_theta": 1e6, "rope_scaling": {"type": "linear", "factor": 2}},
        {"rope_theta": 1e6, "rope_scaling": {"rope_type": "linear", "type": "linear", "factor": 2}},
        {"rope_parameters": {"rope_type": "linear", "factor": 2, "rope_theta": 1e6}},
        {"rope_parameters": {"rope_type": "linear", "factor": 2}, "rope_theta": 1e6},
        {"rope_scaling": {"rope_type": " Linear", "factor": "2.0", "rope_theta": "1e6"}},
    ],
)
def test_each_spelling_gives_the_same_scheme_and_ignores_nothing(keys):
    model = read(**keys)
    assert model.only() == RoPE(128, base=1e6, scaling=Linear(2))
    assert not [note for note in model.notes if note.startswith("ignored")]


def test_a_nested_base_wins_and_the_other_is_named():
    model = read(rope_parameters={"rope_theta": 1e6}, rope_theta=1e4)
    assert model.only().frequencies[1] == pytest.approx(0.805842, abs=1e-6)
    assert model.notes == ("ignored: rope_theta = 10000",)


@pytest.mark.parametrize(
    ("model_type", "keys", "expected"),
    [
        ("qwen3", {"head_dim": 64}, RoPE(64)),
        (
            "gpt_neox",
            {"rotary_pct": 0.5, "rotary_emb_base": 500},
            RoPE(128, base=500, rotary_dim=64),
        ),
        ("phi", {"partial_rotary_factor": 0.25}, RoPE(128, rotary_dim=32)),
        ("phi", {"rope_parameters": {"partial_rotary_factor": 0.25}}, RoPE(128, rotary_dim=32)),
        ("gptj", {"rotary_dim": 16}, RoPE(128, layout="interleaved", rotary_dim=16)),
        ("deepseek_v3", {"qk_rope_head_dim": 32}, RoPE(32, layout="interleaved")),
        ("deepseek_v3", {"rope_interleave": False}, RoPE(64)),
        (
            "qwen2_vl",
            {"rope_scaling": {"type": "mrope", "mrope_section": [8, 28, 28]}},
            RoPE(128, base=1e6, axes=Axes((8, 28, 28), kind="chunked")),
        ),
    ],
)
def test_widths_and_layouts(model_type, keys, expected):
    assert read(model_type, **keys).only() == expected


@pytest.mark.parametrize(
    ("given", "rule", "lengths"),
    [
        ({"type": "linear", "factor": 2}, Linear(2), (4096, 8192)),
        ({"type": "linear", "factor": 2, ORIGINAL: 2048}, Linear(2), (2048, 4096)),
        ({"type": "dynamic", "factor": 2}, DynamicNTK(2, original_length=4096), (4096, 8192)),
        ({"type": "yarn", "factor": 4}, YaRN(4, original_length=4096), (4096, 16384)),
        ({"type": "yarn", ORIGINAL: 512}, YaRN(8, original_length=512), (512, 4096)),
        (
            {"type": "yarn", "factor": 2, "beta_fast": 8, "beta_slow": 2, "truncate": "false"},
            YaRN(2, original_length=4096, beta_fast=8, beta_slow=2, truncate=False),
            (4096, 8192),
        ),
        (
            {"type": "yarn", "factor": 2, "attention_factor": 1.5},
            YaRN(2, original_length=4096, attention_factor=1.5),
            (4096, 8192),
        ),
        (
            {"type": "llama3", "factor": 8, ORIGINAL: 256, "high_freq_factor": 1},
            Llama3(8, original_length=256, high_freq_factor=1),
            (256, 4096),
        ),
        (
            {"type": "su", ORIGINAL: 1024, **FACTORS},
            LongRoPE([1] * 64, [2] * 64, original_length=1024, factor=4),
            (1024, 4096),
        ),
    ],
)
def test_scalings_and_their_lengths(given, rule, lengths):
    model = read(rope_scaling=given)
    assert model.only().scaling == rule
    assert (model.trained_length, model.extended_length) == lengths


def test_phi3_keeps_its_original_length_at_the_top():
    model = read("phi3", rope_scaling={"type": "longrope", **FACTORS}, **{ORIGINAL: 1024})
    assert model.only().attention_factor == pytest.approx(1.2**0.5)


def test_deepseek_moves_the_attention_factor_into_the_softmax():
    yarn = {"type": "yarn", "factor": 40, "mscale": 1, "mscale_all_dim": 1}
    model = read("deepseek_v3", rope_scaling=yarn)
    assert model.only().attention_factor == 1
    assert f"mscale_all_dim also multiplies the softmax scale, by {1.368888**2:.5f}" in model.notes


def test_the_params_file_of_metas_code_is_interleaved():
    model = read_config({"dim": 4096, "n_heads": 32, "n_layers": 32, "rope_theta": 5e5})
    assert model.only() == RoPE(128, base=5e5, layout="interleaved")


def test_sliding_layers_have_a_base_of_their_own():
    scaling = {"rope_type": "linear", "factor": 8}
    old = read(
        "gemma3_text", sliding_window_pattern=2, rope_local_base_freq=50, rope_scaling=scaling
    )
    new = read(
        "gemma3_text",
        layer_types=["sliding_attention", "full_attention"] * 2,
        rope_parameters={"sliding_attention": {"rope_theta": 50}, "full_attention": scaling},
    )
    for model in (old, new):
        expected = [RoPE(256, base=50), RoPE(256, base=1e6, scaling=Linear(8))] * 2
        assert [model.schemes[name] for name in model.layers] == expected
    with pytest.raises(PosencError, match=r"2 schemes .*'sliding_attention': RoPE\(256, base=50"):
        old.only()


def test_layers_and_models_without_positions():
    assert read("smollm3", no_rope_layers=[1, 0, 0, 1]).layers == ("main", None, None, "main")
    model = read("jamba", rope_theta=1e4)
    assert (model.schemes, model.layers, model.trained_length) == ({}, (None,) * 4, 4096)
    assert model.notes == ("ignored: rope_theta = 10000",)
    with pytest.raises(PosencError, match="no positional encoding"):
        model.only()


def test_a_stated_layout_is_named_only_where_the_family_has_another():
    assert read(rope_theta=1e4, rope_interleaved=False).notes == ()
    assert read(rope_theta=1e4, rope_interleaved=True).notes == (
        "ignored: rope_interleaved = true",
    )


def test_a_key_that_the_family_does_not_read_is_named():
    model = read(partial_rotary_factor=0.5, rope_scaling={"rope_type": "default", "twist": 2})
    assert model.only() == RoPE(128)
    assert model.notes[-1] == "ignored: partial_rotary_factor = 0.5, rope_scaling.twist = 2"


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"rope_theta": 500, "rotary_pct": 0.5}, "RoPE(128, base=500.0, rotary_dim=64)"),
        ({"rotary_emb_interleaved": True}, "RoPE(128, layout='interleaved')"),
        ({"qk_rope_head_dim": 32}, "RoPE(32, layout='interleaved')"),
        ({"alibi": True}, "ALiBi(4)"),
        ({"relative_attention_num_buckets": 16}, "T5Buckets(num_buckets=16)"),
        ({"type_vocab_size": 2}, "Learned(4096, 512)"),
    ],
)
def test_an_unknown_family_is_marked_as_assumed(keys, expected):
    model = read("novel", **keys)
    assert repr(model.only()) == expected
    assert model.notes[0].startswith("assumed: novel is not in the table")


def test_what_is_not_understood_gives_no_scheme():
    for model in (read("nanochat"), read("bert", position_embedding_type="relative_key")):
        assert (model.understood, model.schemes) == (False, {})
        with pytest.raises(PosencError, match="not understood"):
            model.only()


def test_trouble_in_a_vision_tower_leaves_the_text_model_readable():
    tower = {"rope_parameters": {"rope_type": "spiral"}}
    model = read_config({"model_type": "mistral3", "text_config": SIZES, "vision_config": tower})
    assert model.only() == RoPE(128)
    assert any(note.startswith("not understood: vision_config") for note in model.notes)


@pytest.mark.parametrize("model_type", ["llama", "novel", "gemma3_text", "gpt_oss"])
@pytest.mark.parametrize("key", ["rope_scaling", "rope_parameters"])
def test_an_unknown_scaling_is_never_plain_rope(model_type, key):
    with pytest.raises(PosencError, match=f"{key}.rope_type is 'cubic', a scaling that"):
        read(model_type, num_hidden_layers=6, **{key: {"rope_type": "cubic", "factor": 2}})


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"rope_scaling": {"factor": 2}}, "rope_scaling.rope_type is missing"),
        ({"rope_scaling": {"type": "linear"}}, "rope_scaling.factor is missing"),
        ({"rope_scaling": "yarn"}, "rope_scaling must be an object"),
        ({"rope_theta": "10,000"}, "rope_theta must be a finite number, without separators"),
        ({"rope_theta": 0}, "rope_theta must be positive"),
        ({"rope_theta": True}, "rope_theta must be a finite number"),
        ({"head_dim": 2**21}, "head_dim must be at most 1,048,576"),
        ({"head_dim": 1.5}, "head_dim must be a whole number"),
        ({"num_hidden_layers": 10_001}, "over the limit of 10,000"),
        ({"layer_types": ["full_attention"]}, "1 entries for 4 layers"),
    ],
)
def test_a_bad_value_is_named(keys, message):
    with pytest.raises(PosencError, match=message):
        read(**keys)
