"""open_clip's configs, wherever they are. tests/sweeps holds the readings to open_clip's code."""

import json

import pytest

from posenc import Learned, PosencError, RoPE, presets, read_config

pytest_plugins = ["mock_hub"]

FILE = "open_clip_config.json"
BARE = {"embed_dim": 512, "vision_cfg": {"patch_size": 32}, "text_cfg": {}}
SAVED = {"model_cfg": BARE, "preprocess_cfg": {"mean": [0.5, 0.5, 0.5]}}
SCHEMES = {"main": Learned(77, 512), "vision": Learned(50, 768)}


@pytest.fixture
def folder(tmp_path):
    (tmp_path / FILE).write_text(json.dumps(SAVED), "utf-8")
    return tmp_path


def test_both_forms_have_open_clips_defaults(folder):
    (folder / "open_clip_model.safetensors").write_bytes(b"\2\0\0\0\0\0\0\0{}")
    for source in (BARE, SAVED, folder, folder / FILE, folder / "open_clip_model.safetensors"):
        reading = read_config(source)
        assert (reading.model_type, reading.schemes) == ("open_clip", SCHEMES)
        assert reading.verified and (reading.trained_length, len(reading.layers)) == (77, 12)


def test_the_other_towers():
    def schemes(**towers):
        return read_config(BARE | towers).schemes

    assert schemes(text_cfg={"context_length": 76, "embed_cls": True}, multimodal_cfg={}) == SCHEMES
    assert schemes(vision_cfg={"pos_embed_type": "sin_cos_2d"})["vision"] == presets.mae(768)
    assert schemes(vision_cfg={"layers": [3, 4, 6, 3], "width": 64})["vision"] == Learned(50, 2048)
    assert schemes(text_cfg={"text_arch": "modern"})["main"] == RoPE(64, layout="interleaved")


@pytest.mark.parametrize(
    ("towers", "kept", "doubt"),
    [
        ({"vision_cfg": {"timm_model_name": "convnext_base"}}, ["main"], "timm's 'convnext_base'"),
        ({"text_cfg": {"hf_model_name": "roberta-base"}}, ["vision"], "inspect that model"),
        ({"vision_cfg": {"pos_embed_type": "other"}}, ["main"], "pos_embed_type 'other'"),
        ({"text_cfg": {"xattn": True}}, ["main", "vision"], "does not take text_cfg.xattn"),
    ],
)
def test_what_is_not_read_is_said(towers, kept, doubt):
    reading = read_config(BARE | towers)
    assert (list(reading.schemes), reading.understood) == (kept, "main" in kept)
    assert not reading.verified and doubt in reading.assumptions[0]


@pytest.mark.parametrize(
    ("towers", "message"),
    [
        ({"text_cfg": None}, "model_cfg.text_cfg is missing"),
        ({"vision_cfg": [1]}, "model_cfg.vision_cfg must be an object"),
        ({"text_cfg": {"context_length": -1}}, "model_cfg.text_cfg.context_length = -1"),
        ({"vision_cfg": {"patch_size": 0}}, "model_cfg.vision_cfg.patch_size"),
    ],
)
def test_a_wrong_value_is_named(towers, message):
    with pytest.raises(PosencError, match=message):
        read_config({"model_cfg": BARE | towers})


def test_config_json_comes_first(folder, hub):
    (folder / "config.json").write_text('{"model_type": "bert"}', "utf-8")
    hub.commit({"config.json": {"model_type": "bert"}, FILE: SAVED})
    assert read_config(folder).model_type == read_config("team/model").model_type == "bert"
    assert not any(FILE in line for line in hub.requests)


def test_on_the_hub_and_in_its_cache(hub):
    hub.commit({FILE: SAVED, f"small/{FILE}": SAVED, "open_clip_model.safetensors": b"large"})
    assert read_config("team/model").schemes == read_config("team/model/small").schemes == SCHEMES
    assert not any("safetensors" in line for line in hub.requests)
    hub.fail(".*", 403, times=99)
    assert read_config("team/model").schemes == SCHEMES


def test_extend_refuses_it_by_name(folder, hub, cli):
    hub.commit({FILE: SAVED})
    for source in (folder, folder / FILE, "team/model"):
        for output in (folder / "new", folder / "new.json"):
            done = cli("extend", source, "--length", 248, "-o", output)
            assert done.code == 2 and "open_clip models are not extended" in done.err
            assert not output.exists()
