"""Keys that publishers' configs have and that transformers no longer writes."""

import copy

import pytest

from posenc import Learned, read_config

transformers = pytest.importorskip("transformers", minversion="5.27")

MOLMO_TOWER = {"model_type": "molmo2", "hidden_size": 576, "num_attention_heads": 8}
KIMI_TOWER = {
    "model_type": "kimi_k25_vision",
    "pos_emb_type": "divided_fixed",
    "init_pos_emb_height": 64,
    "init_pos_emb_width": 64,
    "init_pos_emb_time": 4,
    "vt_hidden_size": 1152,
    "vt_num_attention_heads": 16,
    "vt_num_hidden_layers": 27,
}
MARKUPLM = {"model_type": "markuplm", "has_relative_attention_bias": False, "rel_pos_bins": 32}
DPT = {"model_type": "dpt", "backbone_config": {"model_type": "dinov2"}}
DIT = {
    "_class_name": "Transformer2DModel",
    "norm_type": "ada_norm_zero",
    "in_channels": 4,
    "patch_size": 2,
}
OLDER = [
    {"model_type": "bros", "position_embedding_type": "absolute"},
    {
        "model_type": "dots3_note_audio_encoder",
        "whisper_adapter_in_dim": 1024,
        "whisper_config": {"d_model": 1024, "encoder_attention_heads": 8, "encoder_layers": 3},
    },
    {
        "model_type": "dots3_note_vision_encoder",
        "embed_dim": 768,
        "adapter_in_dim": 768,
        "hidden_size": 5120,
    },
    KIMI_TOWER,
    MARKUPLM,
    {"model_type": "molmo2_vision", "image_num_pos": 576},
    {"model_type": "siglip_vision_model", "patch_size": 14, "num_positions": 256},
    {"model_type": "step3p5_vision", "width": 768, "hidden_size": 1536},
    {"model_type": "trocr", "num_hidden_layers": 3},
    {
        "model_type": "xclip",
        "text_config": {},
        "vision_config": {"num_frames": 8, "mit_hidden_size": 768},
        "vision_config_dict": {"num_frames": 32},
    },
]


def loaded(config):
    return transformers.CONFIG_MAPPING[config["model_type"]].from_dict(copy.deepcopy(config))


@pytest.mark.parametrize("config", OLDER, ids=lambda config: config["model_type"])
def test_older_keys_are_read_as_transformers_loads_them(config):
    peer = loaded(config)
    known = type(peer)().to_dict()
    theirs = read_config({key: value for key, value in peer.to_dict().items() if key in known})
    ours = read_config(config)
    assert ours.verified, ours.notes
    assert (ours.schemes, ours.layers) == (theirs.schemes, theirs.layers)


def test_molmo2_has_a_table_and_no_rope_in_its_vit_config():
    config = {
        "model_type": "molmo2",
        "text_config": {"model_type": "molmo2_text"},
        "vit_config": MOLMO_TOWER | {"image_num_pos": 576},
    }
    tower, reading = loaded(config).vision_config, read_config(config)
    assert reading.verified
    assert list(reading.schemes) == ["main", "vit"]
    assert reading.schemes["vit"] == Learned(tower.num_position_embeddings, tower.hidden_size)


@pytest.mark.parametrize(
    ("config", "change", "why"),
    [
        (KIMI_TOWER, {"vt_hidden_size": 576}, "which transformers ignores"),
        (KIMI_TOWER, {"init_pos_emb_width": 32}, "which transformers ignores"),
        (KIMI_TOWER, {"pos_emb_type": "other"}, "pos_emb_type"),
        (
            {"model_type": "dots3_note_audio_encoder"},
            {"whisper_config": {"max_source_positions": 1500}},
            "another length",
        ),
        (MARKUPLM, {"has_relative_attention_bias": True}, "does not build"),
        (
            DPT | {"architectures": ["DPTForDepthEstimation"]},
            {"architectures": ["DPTModel"]},
            "own ViT",
        ),
        (DPT, {"architectures": ["DPTForSemanticSegmentation"]}, "own ViT"),
        (DIT | {"sample_size": 64}, {"sample_size": 128}, "DiTTransformer2DModel"),
        ({"model_type": "molmo2", "text_config": {}}, {"vit_config": MOLMO_TOWER}, "image_num_pos"),
    ],
)
def test_a_key_that_the_peer_does_not_follow_is_a_doubt(config, change, why):
    assert read_config(config).verified
    changed = read_config(config | change)
    assert not changed.verified
    assert why in " ".join(changed.assumptions)
