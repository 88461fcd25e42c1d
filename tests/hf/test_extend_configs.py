"""`posenc.hf.extend` on configs. Stock transformers says what each result means."""

import copy
import json
import sys

import pytest
from hf.tiny import needs, torch, transformers

import posenc
from posenc.checkpoints.extension.releases import is_installed_before
from posenc.hf import extend

pytestmark = pytest.mark.filterwarnings("ignore:existing scaling", "ignore:assumed")

SIZES = {"hidden_size": 128, "num_attention_heads": 2, "num_key_value_heads": 2}
LLAMA = {"model_type": "llama", **SIZES, "max_position_embeddings": 2048}
PYTHIA = {**LLAMA, "model_type": "gpt_neox", "rotary_emb_base": 500, "rotary_pct": 0.5}
YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 2048}
LLAMA3 = {**YARN, "rope_type": "llama3", "low_freq_factor": 1.0, "high_freq_factor": 4.0}
WINDOWS_ONLY = {**LLAMA, "model_type": "gemma3_text", "num_hidden_layers": 2}
WINDOWS_ONLY["sliding_window"] = 4096
LISTS = {"short_factor": [1.0] * 32, "long_factor": [2.0] * 32}


def load(config):
    return transformers.CONFIG_MAPPING[config["model_type"]].from_dict(copy.deepcopy(config))


def rotary(config, name="Llama"):
    family = type(config).__module__.replace("configuration_", "modeling_")
    __import__(family)
    return getattr(sys.modules[family], f"{name}RotaryEmbedding")(config)


def scaled(**rope_scaling):
    return {**LLAMA, "max_position_embeddings": 8192, "rope_scaling": rope_scaling}


@pytest.mark.parametrize(
    ("method", "changes"),
    [
        (None, {"max_position_embeddings": 8192, "rope_scaling": YARN}),
        ("yarn", {"max_position_embeddings": 8192, "rope_scaling": YARN}),
        ("dynamic", {"rope_scaling": {"rope_type": "dynamic", "factor": 4.0}}),
        (
            "linear",
            {
                "max_position_embeddings": 8192,
                "original_max_position_embeddings": 2048,
                "rope_scaling": {"rope_type": "linear", "factor": 4.0},
            },
        ),
    ],
)
def test_pythia_keeps_its_share_its_base_and_its_dialect(method, changes):
    source = {**PYTHIA, "name": "ピュティア", "unknown": {"nested": [1, None]}}
    before = copy.deepcopy(source)
    result = extend(source, 8192, method)
    assert result == {**before, **changes}
    assert list(result)[: len(before)] == list(before)
    assert source == before
    parameters = load(result).rope_parameters
    assert (parameters["partial_rotary_factor"], parameters["rope_theta"]) == (0.5, 500)
    read = posenc.read_config(result)
    assert (read.trained_length, read.extended_length) == (2048, 8192)


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"rope_scaling": None}, {"rope_scaling": YARN}),
        ({"rope_scaling": {}}, {"rope_scaling": YARN}),
        (
            {"rope_scaling": None, "rope_parameters": {"rope_theta": 5e5, "rope_type": "default"}},
            {"rope_scaling": None, "rope_parameters": {"rope_theta": 5e5, **YARN}},
        ),
        (
            {"rope_scaling": {"type": "default"}},
            {"rope_scaling": {"type": "yarn", "factor": 4.0, **dict([*YARN.items()][2:])}},
        ),
        (
            {"rope_scaling": {"type": "default", "rope_type": "default"}},
            {"rope_scaling": {"type": "yarn", **YARN}},
        ),
        (
            {"original_max_position_embeddings": 512},
            {"original_max_position_embeddings": 2048, "rope_scaling": YARN},
        ),
        ({"max_position_embeddings": "2048"}, {"rope_scaling": YARN}),
    ],
)
def test_dialects(given, expected):
    result = extend({**LLAMA, **given}, 8192)
    assert result == {**LLAMA, "max_position_embeddings": 8192, **expected}
    assert rotary(load(result)).attention_scaling == pytest.approx(1.138629)


def test_numbers_saved_as_strings_give_the_same_config():
    text = {"transformers_version": "4.2", "id2label": {"0": "1", "1": "2"}}
    clean = {**scaled(**YARN), "rms_norm_eps": 1e-05, "eos_token_id": [1, 2], **text}
    quoted = json.loads(json.dumps(clean), parse_int=str, parse_float=str)
    assert json.dumps(extend(quoted, 16384)) == json.dumps(extend(clean, 16384))
    assert extend({**LLAMA, "pattern": "110"}, 4096)["pattern"] == "110"


def test_a_config_object_is_copied_and_keeps_what_to_dict_leaves_out():
    config = transformers.GPTNeoXConfig(rotary_pct=0.5, attn_implementation="eager")
    before = config.to_dict()
    result = extend(config, 8192)
    assert config.to_dict() == before
    assert type(result) is type(config)
    assert result._attn_implementation == "eager"
    parameters = {**YARN, "rope_theta": 10000.0, "partial_rotary_factor": 0.5}
    changes = {"max_position_embeddings": 8192, "rope_parameters": parameters}
    assert result.to_dict() == {**before, **changes}


def test_a_path_gives_a_config_object(tmp_path):
    (tmp_path / "config.json").write_text(json.dumps(PYTHIA))
    assert extend(tmp_path, 8192).rope_parameters["factor"] == 4
    assert json.loads((tmp_path / "config.json").read_text()) == PYTHIA


@pytest.mark.parametrize("nested", [False, True])
def test_m_rope_keeps_its_sections_and_the_vision_tower_is_left_alone(nested):
    text = {**SIZES, "max_position_embeddings": 2048, "rope_theta": 1e6}
    text["rope_scaling"] = {"type": "mrope", "mrope_section": [8, 12, 12]}
    source = {"model_type": "qwen2_vl", **text, "vision_config": {"depth": 2}}
    if nested:
        source["text_config"] = copy.deepcopy(text)
    result = extend(source, 8192)
    assert result["vision_config"] == {"depth": 2}
    parameters = load(result).text_config.rope_parameters
    assert parameters.items() >= {**YARN, "mrope_section": [8, 12, 12], "rope_theta": 1e6}.items()


@pytest.mark.parametrize("as_object", [False, True])
def test_gemma3_scales_only_the_layers_that_see_far(as_object):
    text = {"max_position_embeddings": 2048, "rope_local_base_freq": 300}
    source = {"model_type": "gemma3", "text_config": {"model_type": "gemma3_text", **text}}
    result = extend(load(source), 8192) if as_object else load(extend(source, 8192))
    parameters = result.text_config.rope_parameters
    assert {key: own for key, own in parameters.items() if isinstance(own, dict)} == {
        "full_attention": {**YARN, "rope_theta": 1e6},
        "sliding_attention": {"rope_type": "default", "rope_theta": 300},
    }


@pytest.mark.parametrize("method", ["yarn", "dynamic"])
def test_mixtral_gets_the_head_width_without_which_transformers_fails(method):
    result = extend({**LLAMA, "model_type": "mixtral"}, 8192, method)
    assert len(rotary(load(result), "Mixtral").inv_freq) == 32


@needs("5.8", "there is no DeepSeek-V4")
def test_deepseek_v4_scales_its_compressed_layers_without_an_attention_factor():
    source = {"model_type": "deepseek_v4", "max_position_embeddings": 2048}
    from_file, from_object = load(extend(source, 8192)), extend(load(source), 8192)
    assert from_object.rope_parameters == from_file.rope_parameters
    assert from_object.rope_parameters["main"]["rope_type"] == "default"
    assert (
        from_object.rope_parameters["compress"].items() >= {**YARN, "attention_factor": 1}.items()
    )


def test_no_scaling_where_only_windows_have_positions():
    source = {**LLAMA, "model_type": "cohere2"}
    assert extend(source, 8192) == {**source, "max_position_embeddings": 8192}


@pytest.mark.parametrize(
    ("old", "factor"),
    [
        ({**YARN, "beta_fast": 16.0, "truncate": False, "mscale": 0.7, "mscale_all_dim": 1.0}, 8),
        ({**LLAMA3, "factor": 3.0}, 6),
        ({"rope_type": "proportional", "partial_rotary_factor": 0.25, "factor": 1.5}, 3),
    ],
)
def test_an_existing_scaling_keeps_its_kind_and_options(old, factor):
    said = f"{old['rope_type']} is kept, and its factor goes from {old['factor']:g} to {factor}$"
    with pytest.warns(UserWarning, match=said):
        result = extend(scaled(**old), 16384, None)
    assert result["rope_scaling"] == {**old, "factor": factor}
    assert load(result).max_position_embeddings == 16384


@pytest.mark.parametrize("first", ["yarn", "dynamic", "linear"])
@pytest.mark.parametrize("second", [None, "yarn", "dynamic", "linear"])
def test_two_steps_end_where_one_does(first, second):
    with pytest.warns(UserWarning, match=f"existing scaling: {first}"):
        twice = extend(extend(PYTHIA, 4096, first), 16384, second)
    once = extend(PYTHIA, 16384, second or first)
    assert twice == once or twice == {**once, "original_max_position_embeddings": 2048}


@pytest.mark.parametrize("old", [LLAMA3, {**YARN, "rope_type": "longrope", **LISTS}])
def test_a_named_method_replaces_another_scaling_whole(old):
    with pytest.warns(UserWarning, match=f"{old['rope_type']} with factor 4 is replaced by yarn"):
        result = extend(scaled(**old, rope_theta=5e5), 16384)
    assert result["rope_scaling"] == {**YARN, "factor": 8.0, "rope_theta": 5e5}


def test_hunyuan_gets_a_larger_alpha():
    source = {**scaled(type="dynamic", alpha=1000.0, factor=1.0), "head_dim": 64}
    result = extend({**source, "model_type": "hunyuan_v1_dense"}, 16384, None)
    assert result["rope_scaling"] == {"type": "dynamic", "alpha": 2000, "factor": 1}
    slowest = rotary(load(result), "HunYuanDenseV1").inv_freq[-1]
    assert slowest == pytest.approx(1e4 ** (-31 / 32) / 2000, rel=1e-5)


def test_ministral3_keeps_the_length_that_its_query_scale_reads():
    parameters = load(extend({"model_type": "ministral3"}, 2**19, "linear")).rope_parameters
    assert parameters["original_max_position_embeddings"] == 16384
    assert (parameters["llama_4_scaling_beta"], parameters["factor"]) == (0.1, 32)


def test_a_scaling_that_is_the_default_of_its_family_is_kept():
    parameters = load(extend({"model_type": "gpt_oss"}, 2**18)).rope_parameters
    assert parameters.items() >= {"factor": 64, "truncate": False, "rope_theta": 15e4}.items()


@pytest.mark.parametrize("method", ["yarn", "linear"])
@pytest.mark.parametrize(
    "name", ["Phi3", pytest.param("Phimoe", marks=needs("5.1", "PhiMoE runs with no scaling"))]
)
def test_families_that_take_only_longrope_get_the_same_angles(name, method):
    source = {**LLAMA, "rope_theta": 1e4}
    module = rotary(load(extend({**source, "model_type": name.lower()}, 8192, method)), name)
    wanted = rotary(load(extend(source, 8192, method)))
    for last in (5, 8191):
        inputs = torch.zeros(1), torch.tensor([[1, last]])
        torch.testing.assert_close(module(*inputs), wanted(*inputs), rtol=0, atol=2e-3)


@pytest.mark.parametrize(
    ("source", "changes"),
    [
        ({"model_type": "mpt", "max_seq_len": 2048}, {"max_seq_len": 4096}),
        ({"model_type": "bloom"}, {}),
        (
            {"model_type": "ctrl", "n_positions": 256, "n_ctx": 256},
            {"n_positions": 4096, "n_ctx": 4096},
        ),
        ({"model_type": "t5", "n_positions": 512}, {"n_positions": 4096}),
        ({"model_type": "m2m_100"}, {"max_position_embeddings": 4096}),
    ],
    ids=lambda value: value.get("model_type", ""),
)
def test_schemes_without_a_limit_change_only_the_stated_length(source, changes):
    assert extend(source, 4096) == {**source, **changes}


@pytest.mark.parametrize(
    ("source", "length", "method", "message"),
    [
        (LLAMA, 2048, None, "length is 2,048, but the model already reaches 2,048"),
        (scaled(**YARN), 4096, None, "already reaches 8,192"),
        (scaled(type="linear", factor=2), 9000, None, "or set original_max_position_embeddings"),
        ({"model_type": "mpt"}, 100, None, "already reaches 2,048"),
        (LLAMA, 0, None, "length must be at least 1"),
        (LLAMA, 4096.5, None, "length must be an integer"),
        (LLAMA, 4096, "ntk", "method must be one of 'yarn', 'dynamic', 'linear'"),
        (scaled(**{**YARN, "rope_type": "longrope"}, **LISTS), 16384, None, "name a method"),
        (scaled(rope_type="proportional"), 16384, "yarn", "the weights depend on Proportional"),
        (scaled(rope_type="unheard"), 16384, None, "does not know"),
        ({"model_type": "phi3"}, 16384, "dynamic", "phi3 takes no dynamic scaling"),
        ({"model_type": "gptj"}, 4096, None, "gptj takes no RoPE scaling"),
        ({"model_type": "ernie4_5_vl_moe"}, 2**20, None, "takes no RoPE scaling"),
        (WINDOWS_ONLY, 4096, "yarn", "would not read rope_scaling"),
        (WINDOWS_ONLY, 4096, "dynamic", "would reach only 2,048"),
        ({"model_type": "gpt2"}, 4096, None, "pass the loaded model"),
        ({"model_type": "bloom"}, 4096, "dynamic", "has no RoPE"),
        ({"model_type": "vit"}, 4096, None, "use posenc.resize_table"),
        ({"model_type": "unheard"}, 4096, None, "not understood"),
        (torch.nn.Linear(1, 1), 4096, None, "Linear is not a transformers model"),
        (7, 4096, None, "got 7"),
    ],
)
def test_refusals(source, length, method, message):
    with pytest.raises(posenc.PosencError, match=message):
        extend(source, length, method)


def test_publishers_configs_load_with_only_the_scaling_and_the_length_changed(real_files):
    loaded = 0
    for path in sorted((real_files / "configs").glob("*.json")):
        source, before = json.loads(path.read_text()), posenc.read_config(path)
        length = 2 * (before.extended_length or before.trained_length)
        if "Step" in path.name:
            continue  # It is refused, because transformers reads nothing of this trimmed file.
        result = extend(source, length, None)
        if source["model_type"] not in transformers.CONFIG_MAPPING:
            continue
        old, new = (load(config).get_text_config().to_dict() for config in (source, result))
        differing = {key for key in old | new if old.get(key) != new.get(key)}
        assert differing <= {"max_position_embeddings", "rope_parameters", "head_dim"}, path.name
        assert new["max_position_embeddings"] == length, path.name
        for was, now in zip(_entries(old), _entries(new), strict=True):
            changed = {key for key in was if was[key] != now[key]}
            assert changed <= {"factor", "rope_type"}, path.name
        # Llama 4 rotates only within chunks, so it needs no scaling.
        growth = 2 if _entries(old) and "Llama-4" not in path.name else 1
        assert max(_factors(new)) == growth * max(_factors(old)), path.name
        loaded += 1
    # Earlier releases have no class for up to three of these models.
    assert loaded >= (9 if is_installed_before(27) else 12)


def _factors(config):
    return [1, *(entry.get("factor", 1) for entry in _entries(config))]


def _entries(config):
    parameters = config.get("rope_parameters") or {}
    nested = [value for value in parameters.values() if isinstance(value, dict)]
    return nested or ([parameters] if parameters else [])
