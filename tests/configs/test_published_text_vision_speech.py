"""Older keys, aliases and classes that published configs have, against transformers."""

import inspect
import re
from pathlib import Path

import pytest

from posenc import read_config

transformers = pytest.importorskip("transformers", minversion="5.27")
pytestmark = pytest.mark.filterwarnings("ignore")

STATIC = {"static_position_embeddings": True, "extra_pos_embeddings": 1}
LEARNED = {"static_position_embeddings": False, "extra_pos_embeddings": 2}
ABSOLUTE = {"position_embedding_type": "absolute"}
# Keys that the publishers' files have, and that the model's code never reads.
LEFTOVERS = {
    **dict.fromkeys(("marian", "pegasus", "pegasus_x"), STATIC),
    **dict.fromkeys(("bart", "mbart", "blenderbot", "blenderbot-small"), LEARNED),
    **dict.fromkeys(("modernbert", "modernbert-decoder", "mra", "nystromformer", "yoso"), ABSOLUTE),
    **{key: {"rotary": True} for key in ("codegen", "gptj")},
    **{key: {"rope_theta": 10000.0} for key in ("kimi_linear", "zamba")},
    "bloom": {"offset_alibi": 100},
    "cohere2": {"position_embedding_type": "rope_gptj"},
    "funnel": {"max_position_embeddings": 512, "rel_attn_type": "factorized"},
    "nemotron_h": {"rope_theta": 1e4, "partial_rotary_factor": 1.0},
    "qwen2": {"use_mrope": False},
    "reformer": {"sinusoidal_pos_embds": False},
    "sew-d": {"position_biased_input": False},
}
WIDER, DEEPER = {"hidden_size": 160}, {"num_hidden_layers": 3}
# Keys that transformers stores under another name, or that leave another at its default.
RESPELLED = {
    **dict.fromkeys(("autoformer", "informer", "time_series_transformer"), WIDER),
    **dict.fromkeys(("funnel", "patchtst", "pegasus_x"), WIDER),
    **dict.fromkeys(("granite_speech_encoder", "granite_speech_plus_encoder"), DEEPER),
    **dict.fromkeys(("qwen2_5_omni_audio_encoder", "qwen3_asr_encoder"), WIDER | DEEPER),
    **{key: {"head_dim": 32} for key in ("glm4_moe_lite", "jetmoe")},
    "patchtsmixer": WIDER | {"use_positional_encoding": True},
    "qwen3_omni_moe_audio_encoder": WIDER | DEEPER,
    "swin2sr": WIDER | {"use_absolute_embeddings": True},
    "switch_transformers": {"num_layers": 3},
    "voxtral_realtime_encoder": {"encoder_layers": 3},
    "zamba2": {"use_mem_rope": True, "head_dim": 32},
}


def read(name, **keys):
    return read_config({"model_type": name, **keys})


def loaded(name, **keys):
    return transformers.CONFIG_MAPPING[name].from_dict(keys)


@pytest.mark.parametrize("name", LEFTOVERS)
def test_a_key_that_the_model_never_reads_leaves_it_verified(name):
    folder = Path(inspect.getfile(transformers.CONFIG_MAPPING[name])).parent
    code = "".join(file.read_text("utf-8") for file in folder.glob("modeling_*.py"))
    assert not re.search(rf"""(config\.|["'])({"|".join(LEFTOVERS[name])})\b""", code)
    model = read(name, **LEFTOVERS[name])
    assert model.verified
    assert model.schemes == read(name).schemes


@pytest.mark.parametrize("name", ["granitemoehybrid", "zamba2"])
def test_a_base_is_no_doubt_where_rope_is_off(name):
    for model in (read(name, rope_theta=1e4), read_config(loaded(name))):
        assert model.verified
        assert not model.schemes


@pytest.mark.parametrize("name", RESPELLED)
def test_a_file_reads_as_the_config_that_transformers_makes_of_it(name):
    ours, theirs = read(name, **RESPELLED[name]), read_config(loaded(name, **RESPELLED[name]))
    assert ours.verified
    assert (ours.schemes, ours.layers) == (theirs.schemes, theirs.layers)


def test_zamba2_is_unverified_where_transformers_derives_a_setting():
    wide = {"use_mem_rope": True, "hidden_size": 3584}
    width = loaded("zamba2", **wide).attention_head_dim
    assert not read("zamba2", **wide).verified
    stated = read("zamba2", **wide, attention_head_dim=width)
    assert (stated.verified, stated.only().dim) == (True, width)

    long = {"use_long_context": True, "max_position_embeddings": 4096}
    assert loaded("zamba2", **long).max_position_embeddings == 16384
    assert not read("zamba2", **long).verified


@pytest.mark.parametrize(
    ("name", "keys"),
    [
        ("esm", {"is_folding_model": True}),
        ("seamless_m4t", {"architectures": ["SeamlessM4TForTextToText"]}),
    ],
)
def test_other_parts_than_the_row_describes_are_unverified(name, keys):
    assert read(name).verified
    assert not read(name, **keys).verified


def test_deberta_v2_xlarge_has_a_convolution():
    assert read("deberta-v2", conv_kernel_size=3).mechanisms == ("convolution",)
    assert not read("deberta-v2").mechanisms


def test_swinv2_says_when_its_offsets_are_scaled_for_other_windows():
    note = "swinv2 scales the offsets"
    assert note in " ".join(read("swinv2", pretrained_window_sizes=[12, 12, 12, 6]).notes)
    assert note not in " ".join(read("swinv2").notes)
