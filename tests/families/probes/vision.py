"""Backbones for images and video."""

import copy
import inspect
import math

import torch
from families import vision_peers
from families.blueprint import config_of, real
from families.observations import Index, Mechanism, Rows
from families.probes import CLASSES, SETTINGS, VARIANTS, probe, tables, unrelated
from families.probes.common import counting

CLASSES["hiera"] = "HieraForPreTraining"
CLASSES["videomae"] = "VideoMAEForPreTraining"
CLASSES["vit_mae"] = "ViTMAEForPreTraining"
CLASSES["timm_backbone"] = lambda config: vision_peers.load("timm").create_model(config.backbone)
SETTINGS["timm_backbone"] = {"backbone": "resnet50"}
VARIANTS["timm_backbone"] = [{"backbone": f"resnet{depth}"} for depth in (18, 34, 101, 152)]
SETTINGS["depth_pro"] = {"use_fov_model": True}
SETTINGS["hiera"] = {"decoder_hidden_size": 512, "decoder_depth": 2, "decoder_num_heads": 16}
SETTINGS["vitdet"] = {"window_size": 5, "window_block_indices": [0, 1, 3]}
# These two fill their tables in loops of Python, which is slow for many patches.
SETTINGS["levit"] = {"image_size": 112}
SETTINGS["videomae"] = {"image_size": 32, "num_frames": 4}

tables(r"TimesformerEmbeddings\.time_embeddings", r"HieraDecoder\.decoder_position_embeddings")
unrelated("tokens that are the same in each input", r"RadioPatchEmbeddings\.cls_register_token")
unrelated("it only hands the table of biases to its layers", "Data2VecVisionEncoder")


@probe("SwinRelativePositionBias|DonutSwinSelfAttention", covers="relative_position_bias_table")
def swin_bias(module):
    module = real(module)
    tokens = module.window_size[0] * module.window_size[1]
    rows = len(module.relative_position_bias_table)
    yield Index(rows, module.relative_position_index.view(tokens, tokens))


@probe("(Swinv2|Swin2SR)SelfAttention", covers="relative_coords_table|continuous_position_bias_mlp")
def swinv2_bias(module):
    """The network has an input for each row of the table: that row's offset, stretched."""
    module = real(module)
    offsets, index = module.relative_coords_table.view(-1, 2), module.relative_position_index
    yield Index(len(offsets), index)
    cells = torch.cartesian_prod(*map(torch.arange, module.window_size))
    assert torch.equal(offsets[index].sign(), (cells[:, None] - cells).sign().float())
    assert len(offsets.unique(dim=0)) == len(offsets)
    assert module.continuous_position_bias_mlp(offsets).shape[1] == module.num_attention_heads
    yield Mechanism("bias_network")


@probe("(Beit|Data2VecVision)RelativePositionBias", covers="relative_position_bias_table")
def beit_bias(module):
    module = real(module)
    rows = len(module.relative_position_bias_table)
    module.relative_position_bias_table = counting(rows)
    yield Index(rows, module(module.window_size)[0, 0])


@probe("LevitAttention(Subsample)?", covers="attention_biases")
def levit_bias(module):
    """Two pairs of patches share a bias exactly if they are as many rows and columns apart."""
    side = math.isqrt(module.len_points)
    keys = torch.cartesian_prod(torch.arange(side), torch.arange(side))
    stride = module.queries_subsample.stride if hasattr(module, "queries_subsample") else 1
    apart = (keys[(keys % stride == 0).all(1), None] - keys).abs()
    index = torch.tensor(module.indices).view(apart.shape[:2])
    assert torch.equal(index, apart[..., 0] * side + apart[..., 1])
    assert module.attention_biases.shape == (module.num_attention_heads, side**2)
    yield Mechanism("unsigned_offsets")


@probe("VitDetAttention", covers="rel_pos_[hw]")
def vitdet_bias(module):
    """The tables count query − key, so their rows are the scheme's in reverse."""
    if module.use_relative_position_embeddings:
        look_up = inspect.getmodule(module).get_rel_pos
        for rows in (len(module.rel_pos_h), len(module.rel_pos_w)):
            side = (rows + 1) // 2
            yield Index(rows, look_up(side, side, counting(rows).flip(0))[..., 0])


@probe("VideoMAE(Embeddings|ForPreTraining)")
def videomae_table(module):
    table = module.position_embeddings[0]
    yield Rows(torch.arange(len(table)), table)


@probe("ViTMAE(Embeddings|Decoder)", covers="position_embeddings|decoder_pos_embed")
def mae_table(module):
    config = copy.deepcopy(config_of(module))
    config.image_size, config.patch_size, config.decoder_num_hidden_layers = 5, 1, 0
    if hasattr(module, "decoder_pos_embed"):
        table = type(module)(config, 25).decoder_pos_embed[0]
    else:
        module = type(module)(config)
        module.initialize_weights()
        table = module.position_embeddings[0]
    assert not table[0].any()
    yield Rows(torch.cartesian_prod(torch.arange(5), torch.arange(5)), table[1:])
