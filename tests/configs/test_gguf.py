"""What GGUF metadata means. The expected readings are llama.cpp's."""

import math

import numpy as np
import pytest
from configs.gguf_files import gguf, write_gguf

from posenc import ALiBi, Axes, Learned, PosencError, RoPE, T5Buckets, read_config
from posenc.checkpoints.configs import families
from posenc.scaling import Linear, LongRoPE, PerFrequency, Proportional, YaRN

YARN = {
    "rope.scaling.type": "yarn",
    "rope.scaling.factor": 4.0,
    "rope.scaling.original_context_length": 1024,
}
WINDOW = {"attention.sliding_window": 512}
PATTERN = {"attention.rope_pattern": [False, True, True, False]}


@pytest.fixture
def read(tmp_path):
    return lambda *given, **options: read_config(write_gguf(tmp_path / "m.gguf", *given, **options))


@pytest.mark.parametrize(
    ("architecture", "keys", "expected"),
    [
        ("llama", {"rope.freq_base": 5e5}, RoPE(64, base=5e5, layout="interleaved")),
        ("qwen3", {"attention.key_length": 128}, RoPE(128)),
        ("gptneox", {"rope.dimension_count": 16}, RoPE(64, rotary_dim=16)),
        ("qwen2", {"rope.scaling.factor": 2.1}, RoPE(64, scaling=Linear(2.1))),
        ("qwen2", {"rope.scale_linear": 2.0}, RoPE(64, scaling=Linear(2))),
        ("qwen2", {"rope.scaling.type": "none", "rope.scaling.factor": 2.0}, RoPE(64)),
        ("qwen2", {"rope.scaling.factor": 0.0}, RoPE(64)),
        ("qwen2", YARN, RoPE(64, scaling=YaRN(4, original_length=1024))),
        ("grok", YARN, RoPE(64, scaling=YaRN(4, original_length=1024, beta_fast=8))),
        (
            "mistral3",
            YARN | {"rope.scaling.yarn_log_multiplier": 0.5, "rope.scaling.yarn_beta_slow": 2.0},
            RoPE(
                64,
                layout="interleaved",
                scaling=YaRN(4, original_length=1024, beta_slow=2, mscale=1, mscale_all_dim=0.5),
            ),
        ),
        ("openelm", {"attention.head_count": [2, 2, 4, 4]}, RoPE(64)),
        (
            "qwen2vl",
            {"rope.dimension_sections": [8, 12, 12, 0]},
            RoPE(64, axes=Axes((8, 12, 12), kind="chunked")),
        ),
        (
            "qwen3vl",
            {"rope.dimension_sections": [12, 10, 10, 0]},
            RoPE(64, axes=Axes((12, 10, 10), kind="interleaved")),
        ),
        ("glm4", {}, RoPE(64, layout="interleaved")),
        (
            "glm4",
            {"rope.dimension_sections": [8, 12, 12, 0]},
            RoPE(64, axes=Axes((8, 12, 12), kind="chunked")),
        ),
        ("deepseek4", {"rope.dimension_count": 16}, RoPE(16, layout="interleaved")),
        ("granite_swa", {}, RoPE(64, layout="interleaved")),
        # Its own code overrides the interleaved layout that llama.cpp lists for it.
        ("deepseek2-ocr", YARN | {"rope.dimension_count": 0}, RoPE(64)),
        ("cogvlm", YARN | {"rope.freq_base": 5e5, "rope.scaling.attn_factor": 2.0}, RoPE(64)),
        ("cohere2", WINDOW | {"rope.freq_base_swa": 50.0}, RoPE(64, layout="interleaved")),
        ("hunyuan_vl", {"rope.scaling.alpha": 3.0, "attention.key_length": 4}, RoPE(4, base=9e4)),
        (
            "hunyuan_vl",
            {"rope.dimension_sections": [8] * 4},
            RoPE(64, axes=Axes((8,) * 4, kind="chunked")),
        ),
        (
            "qwen35",
            {"rope.dimension_sections": [11, 11, 10, 0], "rope.section_order": "zyxt"},
            RoPE(64, axes=Axes((11, 11, 10), kind="interleaved", coordinates=(3, 1, 2))),
        ),
        ("dflash", {}, RoPE(64)),
        ("dflash", {"attention.kv_lora_rank": 8}, RoPE(64, layout="interleaved")),
        ("gpt2", {}, Learned(4096, 256)),
        ("bloom", {}, ALiBi(4)),
        ("mpt", {"attention.max_alibi_bias": 16.0}, ALiBi(4, max_bias=16)),
        ("mpt", {"attention.max_alibi_bias": 0.0}, Learned(4096, 256)),
        ("baichuan", {"block_count": 40}, ALiBi(4)),
        ("baichuan", {"block_count": 32}, RoPE(64, layout="interleaved")),
        ("t5encoder", {"attention.relative_buckets_count": 16}, T5Buckets(16)),
    ],
)
def test_the_scheme(read, architecture, keys, expected):
    assert read(architecture, keys).only() == expected


@pytest.mark.parametrize(
    ("architecture", "keys", "turning"),
    [
        ("llama4", {}, "1110"),
        ("llama4", {"attention.sliding_window": 0}, "1111"),
        ("smollm3", {}, "1110"),
        ("cohere2", WINDOW | {"attention.sliding_window_pattern": 2}, "1010"),
        ("smallthinker", WINDOW, "0111"),
        ("exaone4", WINDOW, "1111"),
        ("exaone4", {"block_count": 64}, "1110" * 16),
        ("exaone4", {"block_count": 65, "nextn_predict_layers": 1}, "1110" * 16),
        ("cohere2", WINDOW | {"attention.sliding_window_pattern": 0}, "1111"),
        ("cohere2", WINDOW | {"attention.sliding_window_pattern": 1}, "0000"),
        ("cohere2moe", WINDOW | {"block_count": 5, "leading_dense_block_count": 1}, "11110"),
        ("granite_swa", WINDOW | PATTERN, "0110"),
        ("flint", WINDOW | PATTERN, "0110"),
        ("llama", PATTERN, "1111"),
        ("granitemoe", {"rope.scaling.finetuned": False}, "1111"),
        ("minimax-01", {"block_count": 8}, "00000001"),
        ("baichuan", {}, "0000"),
        ("qwen2", {"rope.dimension_count": 0}, "0000"),
        ("lfm2", {"attention.head_count_kv": [0, 2, 0, 0]}, "0100"),
        ("qwen35", {"full_attention_interval": 2}, "0101"),
        ("qwen3next", {"attention.recurrent_layers": [False, True, True, False]}, "1001"),
        ("glm4moe", {"nextn_predict_layers": 1}, "111"),
        ("granitehybrid", {"rope.scaling.finetuned": False}, "0000"),
        ("mamba", {"attention.head_count": 0}, "0000"),
    ],
)
def test_the_layers_that_turn(read, architecture, keys, turning):
    assert "".join("1" if name else "0" for name in read(architecture, keys).layers) == turning


def test_gemma3_scales_only_its_full_layers(read):
    keys = {"block_count": 6, "rope.freq_base": 1e6, "rope.scaling.factor": 8.0}
    model = read("gemma3", keys | WINDOW)
    assert model.layers == ("sliding_attention",) * 5 + ("full_attention",)
    assert model.schemes["sliding_attention"] == RoPE(64)
    assert model.schemes["full_attention"] == RoPE(64, base=1e6, scaling=Linear(8))
    assert (model.trained_length, model.extended_length) == (512, 4096)


def test_gemma4_stills_pairs_with_huge_factors(read):
    keys = {
        "attention.sliding_window_pattern": [True, False, True, True],
        "attention.key_length_swa": 32,
        "rope.dimension_count": 64,
        "rope.dimension_count_swa": 32,
    }
    model = read("gemma4", keys | WINDOW, {"rope_freqs": [1] * 8 + [1e30] * 24})
    expected = [RoPE(32), RoPE(64, scaling=Proportional(0.25)), RoPE(32), RoPE(32)]
    assert [model.schemes[name] for name in model.layers] == expected


def test_deepseek_keeps_a_tenth_of_its_mscale(read):
    widths = {"attention.key_length": 576, "attention.key_length_mla": 192}
    keys = YARN | widths | {"rope.dimension_count": 64, "rope.scaling.yarn_log_multiplier": 0.0707}
    model = read("deepseek2", keys)
    rule = YaRN(4, original_length=1024, mscale=0.707, mscale_all_dim=0.707)
    assert model.only() == RoPE(64, layout="interleaved", scaling=rule)
    assert "the scheme applies to the last 64 of each head's 192 channels" in model.notes


def test_a_stored_attention_factor_multiplies_that_of_yarn(read):
    rope = read("qwen2", YARN | {"rope.scaling.attn_factor": 2.0}).only()
    assert rope.attention_factor == pytest.approx(2 * 1.138629)


def test_step35_turns_half_of_each_head_in_its_full_layers(read):
    keys = WINDOW | {"attention.sliding_window_pattern": [False, True, True, True]}
    model = read("step35", keys, {"rope_freqs": [2] * 16 + [1] * 16})
    assert model.schemes["full_attention"] == RoPE(
        64, rotary_dim=32, scaling=PerFrequency([2] * 16)
    )
    assert model.schemes["sliding_attention"] == RoPE(64)


def llama3_factors():
    wavelengths = math.tau * 5e5 ** (np.arange(64) / 64)
    kept = np.clip((8192 / wavelengths - 1) / 3, 0, 1)
    return 1 / ((1 - kept) / 8 + kept)


@pytest.mark.parametrize("order", list(gguf.GGUFEndian))
def test_llama3_factors_give_its_frequencies_and_its_lengths(read, order):
    keys = {"embedding_length": 512, "rope.freq_base": 5e5, "context_length": 131072}
    tensors = {"token_embd": np.ones(5), "rope_freqs": llama3_factors()}
    model = read("llama", keys, tensors, endianess=order)
    assert model.only().frequencies[-1] == pytest.approx(3.068926e-7, rel=1e-6)
    assert (model.trained_length, model.extended_length) == (8192, 131072)


def test_other_factors_are_kept_with_the_linear_one(read):
    model = read("qwen2", {"rope.scaling.factor": 2.0}, {"rope_freqs": np.arange(1, 33)})
    assert model.only().scaling == PerFrequency(range(2, 66, 2))
    assert (model.trained_length, model.extended_length) == (4096, None)
    tensors = {"rope_factors_short": [1] * 32, "rope_factors_long": [3] * 32}
    rule = read("phi3", {"rope.scaling.factor": 2.0}, tensors).only().scaling
    assert (rule.short_factors, rule.long_factors) == ((2,) * 32, (6,) * 32)


@pytest.mark.parametrize(("stored", "given"), [(math.sqrt(1.2), None), (1.5, 1.5), (None, 1.0)])
def test_longrope_comes_from_two_tensors(read, stored, given):
    keys = {"rope.scaling.original_context_length": 1024, "rope.scaling.attn_factor": stored}
    short, long = [1.1] * 32, list(range(1, 33))
    model = read("phi3", keys, {"rope_factors_long": long, "rope_factors_short": short})
    rule = LongRoPE(short, long, original_length=1024, factor=4, attention_factor=given)
    assert model.only().scaling == rule
    assert (model.trained_length, model.extended_length) == (1024, 4096)


def test_any_shard_or_the_folder_stands_for_the_model(tmp_path):
    tensors = {"token_embd": np.ones(8), "rope_freqs": [2] * 32}
    write_gguf(tmp_path / "m.gguf", "qwen2", {}, tensors, split_max_tensors=1)
    first, second = sorted(tmp_path.iterdir())
    for source in (first, second, tmp_path):
        assert read_config(source).only().scaling == PerFrequency([2] * 32)
    second.rename(tmp_path / "aside")
    assert "assumed: the shards that are missing hold no rope factors" in read_config(first).notes
    (tmp_path / "aside").rename(second)
    first.unlink()
    with pytest.raises(PosencError, match=f"put {first.name} beside it"):
        read_config(second)


def test_an_unknown_architecture_is_assumed_or_not_understood(read):
    model = read("novel", {"rope.freq_base": 100.0, "rope.twist": 3})
    assert model.only() == RoPE(64, base=100)
    assert model.notes[0].startswith("assumed: novel is not in the table")
    assert model.notes[-1] == "ignored: novel.rope.twist = 3"
    assert not model.verified
    assert read("novel", {"rope.freq_base": 100.0} | PATTERN).layers == (None, "main", "main", None)
    for keys in ({}, {"rope.scaling.finetuned": False}, {"rope.dimension_count": 0}):
        model = read("novel", keys)
        assert (model.understood, model.schemes) == (False, {})


def test_only_an_architecture_that_is_run_in_llama_cpp_is_verified(read):
    assert read("llama").verified
    assert read("xverse").assumptions == (
        "the rule for xverse is not tested against the code that runs it",
    )


@pytest.mark.parametrize(
    ("architecture", "key", "value"),
    [
        ("gpt-oss", "rope.scaling.yarn_truncate", False),
        ("llama", "rope.scaling.yarn_beta_fast", 16.0),
        ("llama", "rope.scaling.yarn_attn_factor", 1.5),
        ("llama", "rope.scaling.alpha", 50.0),
        ("llama", "rope.freq_base_swa", 50.0),
        ("smollm3", "attention.rope_pattern", [False] * 4),
        ("glm-dsa", "rope.scaling.yarn_log_multiplier", 0.1),
    ],
)
def test_a_key_that_llama_cpp_does_not_read_changes_nothing(read, architecture, key, value):
    plain, model = (
        read(architecture, YARN | WINDOW),
        read(architecture, YARN | WINDOW | {key: value}),
    )
    assert (model.schemes, model.layers) == (plain.schemes, plain.layers)
    assert (plain.unused_keys, model.unused_keys) == ((), (f"{architecture}.{key}",))
    assert not model.verified


@pytest.mark.parametrize("architecture", ["gemma2", "gpt-oss"])
def test_sliding_layers_take_their_own_base_and_the_common_scaling(read, architecture):
    model = read(architecture, YARN | WINDOW | {"rope.freq_base_swa": 50.0})
    rule = YaRN(4, original_length=1024)
    expected = [RoPE(64, base=50, scaling=rule), RoPE(64, scaling=rule)] * 2
    assert [model.schemes[name] for name in model.layers] == expected


def test_deepseek4_scales_only_its_compressed_layers(read):
    keys = {"attention.compress_ratios": [0, 4, 128, 0], "attention.compress_rope_freq_base": 16e4}
    model = read("deepseek4", keys | YARN | WINDOW)
    rule = YaRN(4, original_length=1024, attention_factor=1)
    plain, far = (
        RoPE(64, layout="interleaved"),
        RoPE(64, base=16e4, layout="interleaved", scaling=rule),
    )
    assert [model.schemes[name] for name in model.layers] == [plain, far, far, plain]


def test_a_stored_attention_factor_holds_without_yarn(read):
    gain = {"rope.scaling.attn_factor": 1.5}
    rope = read("qwen2", gain | {"rope.scaling.factor": 2.0}).only().for_length(9)
    assert rope.attention_factor == 1.5
    assert rope.frequencies == pytest.approx(1e4 ** (-np.arange(32) / 32) / 2)
    for architecture, expected in (("gemma3", 1.5), ("olmo2", 1)):
        model = read(architecture, gain | WINDOW)
        assert model.schemes[model.layers[0]].for_length(9).attention_factor == expected


def test_yarn_runs_with_a_tensor_of_divisors(read):
    rope = read("qwen2", YARN, {"rope_freqs": [2] * 32}).only().for_length(9)
    assert rope.frequencies[[0, -1]] == pytest.approx([1 / 2, 1e4 ** (-31 / 32) / 8])
    assert rope.attention_factor == pytest.approx(1 + 0.1 * math.log(4))


def test_deepseek_scales_its_softmax_under_any_scaling(read):
    expected = pytest.approx((1 + 0.1 * math.log(4)) ** 2)
    for keys in (
        YARN,
        YARN | {"rope.scaling.yarn_log_multiplier": 0.1},
        {"rope.scaling.factor": 4.0},
    ):
        assert read("deepseek2", keys).softmax_factor == expected


def test_pairs_that_the_sections_leave_over_are_a_doubt(read):
    keys = {"attention.key_length": 128, "rope.dimension_sections": [24, 20, 20, 0]}
    assert "2 slow pair(s)" in read("qwen3vl", keys).assumptions[0]
    assert read("qwen3vl", keys | {"rope.dimension_sections": [22, 21, 21, 0]}).verified


def test_umt5_has_a_table_in_each_layer(read):
    keys, trait = {"attention.relative_buckets_count": 32}, "has a table of biases in each layer"
    tables = {f"enc.blk.{i}.attn_rel_b": np.ones(4) for i in range(4)}
    assert read("t5encoder", keys, tables)._traits == {(False, trait)}
    assert not read("t5encoder", keys, {"enc.blk.0.attn_rel_b": np.ones(4)})._traits


@pytest.mark.parametrize(
    ("keys", "tensors", "message"),
    [
        ({"rope.scaling.type": "cubic"}, {}, "rope.scaling.type is 'cubic'"),
        ({"rope.scaling.type": "longrope"}, {}, "lacks the tensor rope_factors_short"),
        ({"rope.scaling.attn_factor": 0.0}, {}, "attn_factor must be"),
        ({}, {"rope_freqs": [2] * 5}, "5 entries, but this RoPE rotates 32 pairs"),
        ({}, {"rope_freqs": [1] + [1e30] * 4}, "5 entries, but this RoPE rotates 32 pairs"),
        ({"block_count": None}, {}, "llama.block_count is missing"),
        ({"block_count": 10001}, {}, "over the limit of 10,000"),
        ({"attention.head_count_kv": [1, 1]}, {}, "2 entries for 4 layers"),
        ({"general.type": "adapter"}, {}, "holds an adapter"),
    ],
)
def test_what_cannot_be_read_is_an_error_that_names_the_file(read, keys, tensors, message):
    with pytest.raises(PosencError, match=f"m.gguf.*{message}"):
        read("llama", keys, tensors)


def test_every_architecture_in_the_table_reads(read):
    keys = {"attention.relative_buckets_count": 32}
    unknown = [name for name in families.names("gguf") if not read(name, keys).understood]
    assert unknown == ["clip", "inkling2", "inkling2_loop", "kokoro", "sensenova_u1"]
    assert len(families.names("gguf")) == 180
