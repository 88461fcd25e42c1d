"""The readings of open_clip's configs, against the models that open_clip builds from them."""

import copy
import dataclasses
import inspect
import json
import re
from unittest import mock

import numpy as np
import pytest
from families import vision_peers

from posenc import Learned, RoPE, Sinusoidal, grid_positions, read_config
from posenc.checkpoints.configs.open_clip_keys import KEYS

torch = pytest.importorskip("torch")

pytestmark = pytest.mark.filterwarnings("ignore")

SHIPPED = {
    file.stem: json.loads(file.read_text("utf-8"))
    for file in sorted(vision_peers.FOLDER.glob("open_clip/model_configs/*.json"))
}
NARROW = {"width": 48, "heads": 4, "layers": 2, "vocab_size": 50}
MODERN = NARROW | {"text_arch": "modern", "eos_id": 49}
VIT = {"width": 64, "layers": 1, "output_tokens": True}
RESNET = {"width": 4, "layers": [1, 1, 1, 1]}
MAMMUT = {"proj_type": "linear", "reg_tokens": 0}
TEXTS = [
    {},
    *(NARROW | change for change in ({"context_length": 31}, {"embed_cls": True})),
    NARROW | {"pos_embed": "none", "rope_temperature": 50, "reg_tokens": 2},
    {"text_arch": "modern", "eos_id": 49, "vocab_size": 50},
    MODERN | {"rope_temperature": 500, "context_length": 40, "embed_cls": True},
    *(MODERN | {"pos_embed": word} for word in ("none", "")),
    MODERN | {"reg_tokens": 3, "heads": 2},
]
IMAGES = [
    {},
    VIT | {"image_size": [96, 160], "patch_size": [8, 32]},
    VIT | {"image_size": 100, "patch_size": 14, "pool_type": "avg", "attentional_pool": True},
    VIT | {"pos_embed_type": "sin_cos_2d", "image_size": 80},
    {"pos_embed_type": "sin_cos_2d", "layers": 1},
    {"layers": [1, 1, 1, 1]},
    RESNET | {"image_size": [96, 170], "patch_size": None, "pos_embed_type": "sin_cos_2d"},
]
OLD_DECODERS = [
    NARROW | {"embed_cls": True} | key
    for key in ({"cross_attn_ratio": 2}, {"does_full_decoding": True, "has_mlp": True})
]
CHANGED = [
    *({"text_cfg": text, "vision_cfg": VIT} for text in (*TEXTS, *OLD_DECODERS)),
    *({"text_cfg": NARROW, "vision_cfg": image} for image in IMAGES),
    *({"text_cfg": NARROW, "vision_cfg": VIT, "multimodal_cfg": text} for text in TEXTS),
    *({"vision_cfg": VIT, "multimodal_cfg": text | MAMMUT} for text in TEXTS),
]


@pytest.fixture(scope="module")
def open_clip():
    return vision_peers.load("open_clip")


@pytest.fixture
def build(open_clip, tmp_path):
    """A function from a config to its reading and to the model that open_clip makes of its file."""

    def both(config, device):
        (tmp_path / "open_clip_config.json").write_text(json.dumps({"model_cfg": config}), "utf-8")
        with torch.device(device):
            model = open_clip.create_model(f"local-dir:{tmp_path}", device=device)
        return read_config(tmp_path), model.eval()

    return both


def towers(model):
    """Each tower, by the name of its scheme."""
    found = {"main": getattr(model, "text", model), "vision": model.visual}
    return found | ({"multimodal": model.text_decoder} if hasattr(model, "text_decoder") else {})


def table_of(tower):
    pooled = type(tower).__name__ == "ModifiedResNet"
    return getattr(tower.attnpool if pooled else tower, "positional_embedding", None)


def assert_agrees(reading, model):
    seen = {}
    for name, tower in towers(model).items():
        table, rope = table_of(tower), getattr(tower, "rope", None)
        if rope:
            seen[name] = RoPE(rope.dim, base=rope.temperature, layout="interleaved")
        elif table is not None:
            seen[name] = Learned(*table.shape) if table.requires_grad else reading.schemes[name]
            assert table.requires_grad or isinstance(seen[name], Sinusoidal)
    assert reading.verified and reading.schemes == seen
    tensors = dict((*model.named_parameters(), *model.named_buffers()))
    assert sum(bool(re.search("pos(?!t)|freq", name)) for name in tensors) == len(seen)
    is_resnet = type(model.visual).__name__ == "ModifiedResNet"
    assert reading.mechanisms == ("vision.convolution",) * is_resnet

    text = towers(model)["main"]
    stack = getattr(text, "transformer", text)
    blocks = stack.blocks if hasattr(stack, "blocks") else stack.resblocks
    assert reading.layers == ("main" if "main" in seen else None,) * len(blocks)
    assert reading.trained_length == text.context_length


@pytest.mark.parametrize("name", SHIPPED)
def test_each_shipped_config(name, build):
    config = copy.deepcopy(SHIPPED[name])
    reading = read_config(config)
    assert reading.model_type == "open_clip"
    if config.keys() & {"genlip_cfg", "genlap_cfg"}:
        assert not (reading.understood or reading.verified or reading.schemes)
        return

    # A tower that is not read gives way to one that can be built, so that the others are checked.
    unread = {}
    if model_name := config.get("text_cfg", {}).get("hf_model_name"):
        unread["main"], config["text_cfg"] = model_name, NARROW
    if config.pop("audio_cfg", None):
        unread["vision"], config["vision_cfg"] = "audio tower", VIT
    if model_name := config["vision_cfg"].get("timm_model_name"):
        unread["vision"], config["vision_cfg"] = model_name, VIT
    whole, model = build(config | {"custom_text": True} if unread else config, "meta")
    assert_agrees(whole, model)
    assert reading.schemes == {k: v for k, v in whole.schemes.items() if k not in unread}
    assert (reading.verified, reading.understood) == (not unread, "main" not in unread)
    assert len(reading._doubts()) == len(unread)
    assert all(word in str(reading.assumptions) for word in unread.values())


@pytest.mark.parametrize("config", CHANGED)
def test_changed_settings(config, build):
    config = config | {"embed_dim": 48, "custom_text": True}
    assert_agrees(*build(config, "meta"))


@pytest.mark.parametrize(("width", "side"), [(64, 5), (192, 3)])
def test_the_fixed_table_has_the_values_of_its_scheme(width, side, build):
    image = VIT | {"pos_embed_type": "sin_cos_2d", "width": width, "image_size": 16 * side}
    reading, model = build({"embed_dim": 8, "text_cfg": NARROW, "vision_cfg": image}, "cpu")
    table = model.visual.positional_embedding.numpy()
    ours = reading.schemes["vision"](grid_positions((side, side)))
    np.testing.assert_allclose(table[1:], ours.reshape(-1, width), atol=1e-6)
    assert not table[0].any()


@pytest.mark.parametrize(
    ("keys", "registers"),
    [(["text_cfg"], 3), (["multimodal_cfg"], 0), (["text_cfg", "multimodal_cfg"], 0)],
)
def test_each_rotation_in_a_forward_pass_is_the_scheme(keys, registers, build, open_clip):
    text = MODERN | {"reg_tokens": registers, "output_tokens": len(keys) > 1}
    config = {key: text | {"rope_temperature": 300 * len(key)} for key in keys}
    image = VIT | {"image_size": 32, "attentional_pool": len(keys) > 1}
    reading, model = build(config | {"embed_dim": 48, "vision_cfg": image}, "cpu")
    rotate, ropes = open_clip.transformer._apply_rope_1d, set(reading.schemes.values())
    ropes, used = {rope for rope in ropes if isinstance(rope, RoPE)}, set()

    def checked(x, angles):
        theirs = rotate(x, angles)
        assert x.shape[-2] == 9 + registers
        (rope,) = (rope for rope in ropes if torch.allclose(rope(x), theirs, atol=1e-5))
        used.add(rope)
        return theirs

    with mock.patch.object(open_clip.transformer, "_apply_rope_1d", checked), torch.no_grad():
        model(torch.rand(1, 3, 32, 32), torch.arange(41, 50)[None])
    assert used == ropes and len(used) == len(keys)
    assert any("register tokens" in note for note in reading.notes) == bool(registers)


def test_the_known_keys_are_those_that_open_clip_takes(open_clip):
    decoder = open_clip.coca_model.MultimodalCfg
    sections = {"text": open_clip.CLIPTextCfg, "coca": decoder, "mammut": decoder}
    sections |= dict.fromkeys(("vit", "resnet"), open_clip.CLIPVisionCfg)
    for row, section in sections.items():
        assert set(KEYS[row]) == {field.name for field in dataclasses.fields(section)}
    models = (open_clip.CLIP, open_clip.CoCa, open_clip.MaMMUT, open_clip.CLAP)
    taken = {key for model in models for key in inspect.signature(model).parameters}
    assert set(KEYS["whole"]) == taken - {"cast_dtype"} | {"custom_text"}
