"""What `extend` does where a family or a config is out of the ordinary."""

import copy
import json

import pytest
from configs.sweep import each
from hf.shrunk import TRAINED, WINDOW, run, shrunk_model
from hf.tiny import torch, transformers

import posenc
from posenc.checkpoints.configs import families
from posenc.checkpoints.extension.plan import plan_extension
from posenc.hf import extend

pytestmark = pytest.mark.filterwarnings("ignore")

SIZES = {"hidden_size": 128, "num_attention_heads": 2, "max_position_embeddings": 2048}
LLAMA = {"model_type": "llama", **SIZES}
NOVEL = {"model_type": "novel", **SIZES}
ORIGINAL = "original_max_position_embeddings"


def load(config):
    return transformers.CONFIG_MAPPING[config["model_type"]].from_dict(copy.deepcopy(config))


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ({"model_type": "qwen", **SIZES}, "qwen has no rope_scaling in its code"),
        ({"model_type": "chatglm", "seq_length": 2048}, "chatglm has no rope_scaling"),
        ({"model_type": "esm", "position_embedding_type": "rotary"}, "esm takes no RoPE scaling"),
        ({"model_type": "step3p7", **SIZES}, "step3p7 from a section of its own"),
        ({"dim": 128, "n_heads": 2, "n_layers": 1, "rope_theta": 9}, "extend the model's config"),
        (NOVEL | {"rotary_emb_base": 1e4}, "nothing shows that the code of novel reads"),
        (NOVEL | {"rope_theta": 1e4, "use_dynamic_ntk": True}, r"its own \(use_dynamic_ntk\)"),
        (NOVEL | {"position_embedding_type": "absolute"}, "no table is changed on a guess"),
        (NOVEL | {"position_embedding_type": "sinusoidal"}, "no table is changed on a guess"),
        ({"model_type": "parakeet_encoder"}, "parakeet_encoder tells position by Sinusoidal"),
        ({"_class_name": "WanTransformer3DModel"}, "has positions on a grid"),
    ],
    ids=range(11),
)
def test_a_model_that_would_not_obey_is_refused_by_name(source, message):
    with pytest.raises(posenc.PosencError, match=message):
        extend(source, 8192)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (NOVEL | {"rope_theta": 1e4}, "not verified: novel is not in the table"),
        (LLAMA | {"rope_twist": 1}, "not verified: posenc did not use rope_twist"),
        ({"model_type": "llama"}, "states no length, so the default of llama, 2,048"),
        ({"model_type": "qwen3", "max_position_embeddings": 40960}, "--trained-length 32768"),
        ({"model_type": "olmo2", **SIZES}, "needs transformers 5"),
    ],
    ids=range(5),
)
def test_each_doubt_is_a_warning(source, message):
    with pytest.warns(UserWarning, match=message):
        extend(source, 131072)


@pytest.mark.filterwarnings("error")
def test_a_verified_reading_gives_no_warning():
    assert extend(LLAMA, 4096)["rope_scaling"]["factor"] == 2


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({}, {"rope_type": "yarn", "factor": 4, ORIGINAL: 32768}),
        ({"rope_scaling": {"type": "linear", "factor": 1.25}}, {"type": "linear", "factor": 4}),
    ],
)
def test_the_trained_length_can_be_given(cli, tmp_path, keys, expected):
    source, output = tmp_path / "config.json", tmp_path / "long.json"
    source.write_text(json.dumps({"model_type": "qwen3", "max_position_embeddings": 40960, **keys}))
    result = cli("extend", source, "--length", 131072, "--trained-length", 32768, "-o", output)
    assert (result.code, "--trained-length" in result.out) == (0, False)
    assert json.loads(output.read_text())["rope_scaling"] == expected
    model = posenc.read_config(output)
    assert (model.trained_length, model.extended_length) == (32768, 131072)


@pytest.mark.parametrize(
    ("source", "trained", "message"),
    [
        (LLAMA, 0, "--trained-length must be at least 1"),
        (LLAMA, 9000, "already reaches 9,000"),
        ({"model_type": "gpt2"}, 512, "it has no RoPE"),
    ],
)
def test_a_trained_length_that_makes_no_sense(source, trained, message):
    with pytest.raises(posenc.PosencError, match=message):
        plan_extension(source, 8192, None, trained)


def test_each_family_with_a_window_looks_no_further_and_keeps_its_logits():
    def check(name):
        keys = {"use_sliding_window": True, families.find(name).window: WINDOW}
        model = shrunk_model(name, **keys).requires_grad_(False)
        ids = torch.arange(5, 5 + TRAINED)[None]
        before = run(model, TRAINED, ids)
        # Llama 4 and RecurrentGemma also have layers that see far, without RoPE.
        if None not in posenc.read_config(model.config).layers:
            other = run(model, TRAINED, torch.cat([ids[:, 1:2], ids[:, 1:]], 1))
            torch.testing.assert_close(other[:, -1], before[:, -1], rtol=0, atol=1e-6)
        extend(model, 4 * TRAINED)
        assert torch.equal(run(model, TRAINED, ids), before)

    names = [name for name in families.names() if families.find(name).window]
    # The last two have no model that takes tokens, and RecurrentGemma states no length.
    each(set(names) - {"recurrent_gemma", "mimi", "voxtral_realtime_text"}, check)


@pytest.mark.parametrize(
    "keys",
    [
        {"model_type": "mistral", "sliding_window": None},
        {"model_type": "mistral", "sliding_window": 4096},
        {"model_type": "llama", "sliding_window": 16},
        {"model_type": "qwen3_moe", "sliding_window": 16},
        {"model_type": "gemma2", "sliding_window": 16},
    ],
    ids=str,
)
def test_a_window_that_leaves_new_distances_needs_a_scaling(keys):
    assert extend(SIZES | keys, 8192)["rope_scaling"]["factor"] == 4


def test_a_family_that_takes_its_scaling_by_layer_type():
    source = {"model_type": "mimo_v2_flash", "max_position_embeddings": 2048, "rope_theta": 5e6}
    share = {"partial_rotary_factor": 0.334}
    assert load(extend(source, 8192)).rope_parameters == {
        "full_attention": {"rope_type": "yarn", "rope_theta": 5e6, "factor": 4, ORIGINAL: 2048}
        | share,
        "sliding_attention": {"rope_type": "default", "rope_theta": 1e4} | share,
    }


def test_gemma3_gets_the_spelling_that_transformers_reads():
    source = {"model_type": "gemma3_text", "rope_scaling": {"type": "linear", "factor": 8}}
    parameters = load(extend(source, 262144, None)).rope_parameters["full_attention"]
    assert (parameters["rope_type"], parameters["factor"]) == ("linear", 16)


@pytest.mark.parametrize(("old", "new"), [(1.2079, 1.2773), (1.0, 1.0), (1.5, 1.5)])
def test_an_attention_factor_follows_only_if_it_was_the_formulas(old, new):
    yarn = {"rope_type": "yarn", "factor": 8, ORIGINAL: 256, "attention_factor": old}
    extension = plan_extension(LLAMA | {"rope_scaling": yarn}, 4096, None)
    assert extension.config["rope_scaling"]["attention_factor"] == pytest.approx(new, abs=1e-4)
    assert any("attention_factor stays" in note for note in extension.notes) == (old == new)


def test_every_limit_in_the_config_follows_or_is_named():
    limits = {"model_max_length": 2048, "max_seq_length": 512, "max_length": 20}
    source = {"model_type": "llava", "text_config": LLAMA | limits}
    extension = plan_extension(source | {"tokenizer_model_max_length": 2048}, 8192, "dynamic")
    assert extension.config["tokenizer_model_max_length"] == 8192
    assert extension.config["text_config"].items() >= (limits | {"model_max_length": 8192}).items()
    assert sum("max_seq_length stays at 512" in note for note in extension.notes) == 1


def test_both_of_clips_sections_change():
    text = {"max_position_embeddings": 77}
    source = {
        "model_type": "clip",
        "text_config": dict(text),
        "text_config_dict": {"vocab_size": 9},
    }
    config = plan_extension(source, 248, None).config
    assert load(config).text_config.max_position_embeddings == 248
    assert config["text_config"]["max_position_embeddings"] == 248


@pytest.mark.parametrize(
    ("name", "changes", "length", "rows"),
    [
        ("layoutlmv3", {}, 70, 72),
        ("lilt", {}, 70, 71),
        ("big_bird", {"block_size": 4, "num_random_blocks": 1}, 130, 132),
        ("layoutlm", {"max_2d_position_embeddings": TRAINED}, 70, 70),
        ("mra", {}, 96, 98),
        ("clap_text_model", {}, 70, 72),
    ],
)
def test_tables_grow_as_the_model_needs(cli, tmp_path, name, changes, length, rows):
    model = shrunk_model(name, **changes)
    model.save_pretrained(tmp_path / "old")
    result = cli("extend", tmp_path / "old", "--length", length, "-o", tmp_path / "new")
    assert (result.code, "short inputs get worse" in result.out) == (0, True)
    new = type(model).from_pretrained(tmp_path / "new")
    assert len(new.embeddings.position_embeddings.weight) == rows
    in_place = extend(type(model).from_pretrained(tmp_path / "old"), length)
    torch.testing.assert_close(run(new, length), run(in_place, length))


def test_publishers_unusual_files(real_files):
    def source(name):
        return json.loads(next(real_files.glob(f"*/*{name}*.json")).read_text())

    parameters = load(extend(source("mimo-v2-flash"), 2**19)).rope_parameters
    assert [own.get("factor") for own in parameters.values()] == [2, None]
    for name in ("qwen-7b-chat", "Step-3.7", "chatglm3", "torchchat"):
        with pytest.raises(posenc.PosencError, match="cannot extend"):
            extend(source(name), 2**19)
