"""Language models that also take images or video, and their parts."""

import copy
import sys
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
import transformers
from configs.sweep import _HALF_TURNS, _REPAIRS
from families.blueprint import config_of, real
from families.observations import Rotation, Rows, Table
from families.probes import CLASSES, SETTINGS, WHOLES, probe, tables, unrelated
from families.probes.common import counting

from posenc import ClippedDistances

# The sweep varies no key inside an object, so the whole model has another base than the tower.
_GEMMA4_TOWER = {"rope_parameters": {"rope_type": "axial", "rope_theta": 777.0}}

for _whole in (
    *("cohere_compass", "deepseek_ocr2", "diffusion_gemma", "qwen4_exp"),
    *("glm4v", "glm4v_moe", "glm_image"),
):
    SETTINGS[_whole] = {"text_config": _REPAIRS[f"{_whole}_text"]}
SETTINGS["glm46v"] = SETTINGS["glmga"] = SETTINGS["glm4v"]
SETTINGS["diffusion_gemma"]["vision_config"] = {"model_type": "gemma4_vision"}
SETTINGS.update(
    aya_vision={"vision_config": {"model_type": "siglip_vision_model"}},
    emu3={"vocabulary_map": {"<image>": 1, "<|extra_200|>": 2}},
    gemma4={"vision_config": _GEMMA4_TOWER, "audio_config": {}},
    gemma4_unified={"vision_config": {}, "audio_config": {}},
    granite4_vision={"downsample_rate": "4/8", "deepstack_layer_map": [[-1, 0]]},
    hunyuan_vl={"text_config": {"head_dim": 128}},
    hunyuan_vl_text={"head_dim": 128},
    # transformers ignores rotary_dim, so a reading is verified only where the share agrees with it.
    minimax_m3_vl={"text_config": _HALF_TURNS},
    minimax_m3_vl_text=_HALF_TURNS,
    t5gemma2_encoder={"text_config": _REPAIRS["t5gemma2_text"]},
)


def _idefics_resampler(config):
    whole = transformers.IdeficsConfig(perceiver_config=config, use_resampler=True)
    return transformers.IdeficsModel(whole).perceiver_resampler


CLASSES.update(
    idefics_perciever=_idefics_resampler,
    pp_chart2table=lambda config: transformers.GotOcr2ForConditionalGeneration(config),
)
WHOLES.update(
    gemma4_unified_audio=("gemma4_unified", "audio_config"),
    gemma4_unified_vision=("gemma4_unified", "vision_config"),
)

tables(
    r"Llama4VisionModel\.positional_embedding_vlm",
    r"Muse(Glimmer|Spark)VisionPatchEmbedder\.position_embedding_table",
    r"Molmo3PoolingPositionEmbedding\.bias",
    r"Granite4VisionWindowQFormerDownsampler\.image_positions",
    r"Glm5NextTextIndexer\.index_kpool_compress_ape",
)
unrelated(
    "code that only resizes a learned table, or picks its nearest rows",
    r"(Qwen3VL(Moe)?|Qwen3_5(Moe)?|Qwen4(Exp|Moe)?|CohereCompass)VisionModel",
    r"(Idefics[23]|SmolVLM|Glm4v(Moe)?|GlmImage|Ovis2_5|PaddleOCR|Inkling2)VisionEmbeddings",
    r"MiniCPM(Ocr|V4_[67])VisionEmbeddings",
    r"Muse(Glimmer|Spark)VisionPatchEmbedder",
)
unrelated("code that only gives tokens the coordinates that RoPE takes", "MiniCPMV4_7Model")
unrelated(
    "learned queries",
    r"(AriaProjector|Granite4VisionWindowQFormerDownsampler)\.query",
    r"Idefics2?PerceiverResampler\.latents",
    r"DeepseekOcr2VisionModel\.query_\d+_resolution",
    r"Inkling2(Loop)?(Block|Message)AttentionResidual\.query",
)
unrelated(
    "the weights of a projection, a gain or a convolution",
    r"(T5Gemma2|Gemma3)MultiModalProjector\.mm_input_projection_weight",
    r"Glm5NextTextIndexer\.index_kpool_compress_gate",
    r"Inkling2(Loop)?(Log)?ScaledL2Clip\.scale",
    r"Inkling2(Loop)?DynamicShortConvolution\.static_weight",
)
unrelated(
    "the embeddings of the tokens of images and sounds",
    r"JanusModel\.generation_embeddings",
    r"Ovis2Model\.visual_embeddings_table",
    r"InklingAudioModelEmbeddings\.embed_audio_tokens",
)
unrelated("a constant in the class token", r"Inkling2VisionEmbeddings\.cls_position_embedding")
unrelated("the step of a diffusion", r"PI05?TimestepEmbeddings\.sinusoid_freq")


def _remade(module, **changes):
    """Like `real`, with changes to the config that make the module small."""
    config = copy.deepcopy(config_of(module))
    config.update(changes)
    return type(module)(config).eval()


def _scope(module):
    return sys.modules[type(module).__module__]


@probe("IdeficsVisionEmbeddings", covers="position_embedding")
def frozen_table(module):
    """The whole model freezes this table, which is trained when the tower stands alone."""
    assert _remade(module, embed_dim=1).position_embedding.weight.requires_grad
    yield Table(tuple(module.position_embedding.weight.shape))


@probe(r"(HunYuan|HYV4)VLVisionPatchEmbed", covers="position_embedding")
def table_with_a_spare_row(module):
    small, side = _remade(module, hidden_size=1), module.position_edge
    small.position_embedding.weight = counting(small.num_positions)
    first = small.interpolate_pos_encoding(torch.zeros(1), side, side)[0, 0, 0]
    yield Table(tuple(module.position_embedding.weight.shape), round(float(first)))


@probe("Gemma4VisionPatchEmbedder", covers="position_embedding_table")
def a_table_for_each_axis(module):
    yield from (Table(tuple(table.shape)) for table in module.position_embedding_table)


@probe("Gemma4UnifiedVisionEmbedder", covers="pos_embedding")
def a_column_for_each_axis(module):
    yield from (Table(tuple(table.shape)) for table in module.pos_embedding.unbind(1))


@probe("Gemma4VisionRotaryEmbedding")
def each_half_by_one_axis(module):
    positions = torch.tensor([[[0, 3], [5, 1], [2, 9]]])
    before = torch.linspace(-1, 2, 3 * module.config.head_dim).view(1, 3, 1, -1)
    cos, sin = real(module)(before, positions)
    after = _scope(module).apply_multidimensional_rope(before, cos, sin, positions)
    halves = (x[0, :, 0].chunk(2, -1) for x in (before, after))
    yield from map(Rotation, positions[0].T, *halves)


@probe("Gemma4AudioModel", covers=r"rel_pos_enc|layers\.\d+\.self_attn\.relative_k_proj")
def shifted_sinusoid(module):
    """The rows that the first query of a chunk meets, for each key that it may see."""
    rows, attention = real(module.rel_pos_enc)(torch.zeros(1))[0], module.layers[0].self_attn
    scores = rows.T[:, None].expand(-1, attention.chunk_size, -1)
    back, ahead = attention.max_past_horizon, attention.max_future_horizon
    met = attention._rel_shift(scores[None, None])[0, 0, :, 0, : back + ahead + 1]
    yield Rows(back - torch.arange(back + ahead + 1), met.T)


@probe("Gemma3nAudioRelativePositionEmbedding", covers="pos_proj")
def sinusoid_in_scores(module):
    """With a head for each channel and no projection, a query's scores are the rows themselves."""
    module = real(module)
    module.pos_proj, module.num_heads, module.head_dim = torch.nn.Identity(), module.channels, 1
    keys = torch.arange(module.max_backward + module.max_forward + 1)
    query = torch.ones(1, 1, 1, module.channels, 1)
    scores = module(query, torch.zeros(1, 1, len(keys), module.channels, 1))
    yield Rows(module.max_backward - keys, scores[0, :, 0, 0].T)


@probe("Kimi_K25VisionPositionEmbeddings", covers="time_position_embeddings")
def sinusoid_of_frames(module):
    module = _remade(module, pos_emb_height=1, pos_emb_width=1)
    grids = torch.tensor([[1, 1, 1], [module.num_frames, 1, 1]])
    added = module(torch.zeros(1 + module.num_frames, module.dim), grids)
    assert not added[0].any()
    yield Rows(torch.arange(module.num_frames), added[1:])


@probe("GraniteDoclingPositionEmbedding", covers="pos_embed")
def sinusoid_of_merged_patches(module):
    side = min(module.grid_size, 4)
    added = type(module)(module.embed_dim, side)(torch.zeros(1))
    yield Rows(torch.cartesian_prod(torch.arange(side), torch.arange(side)), added)


@probe("LlavaOnevision15VisionClassEmbeddings", covers="class_pos_emb")
def class_token_at_learned_angles(module):
    module = real(module)
    angles = module.class_pos_emb.uniform_(-3, 3).repeat(1, 2)
    patches, turns = torch.zeros(2, len(module.class_embedding)), torch.rand(2, angles.shape[1])
    _, (cos, sin) = module(patches, turns, turns, [2])
    assert module.class_pos_emb.requires_grad and torch.equal(cos[1:], turns)
    torch.testing.assert_close(sin[:1].atan2(cos[:1]), angles)
    yield from ()


@probe(r"MllamaPrecomputed(Position|AspectRatio)Embedding", covers="(tile_)?embedding")
def tables_of_tiles(module):
    """A stored row holds one row for each tile, or for each patch of each tile, in that order."""
    small = _remade(module, hidden_size=1)
    if hasattr(small, "tile_embedding"):
        yield Table(tuple(module.embedding.shape))
    table = getattr(small, "tile_embedding", small.embedding)
    rows, ratios = table.weight.numel(), torch.arange(table.num_embeddings)
    table.weight.copy_(torch.arange(rows).view_as(table.weight))
    small.gate.fill_(torch.inf)
    added = small(torch.zeros(len(ratios), 1, 1, 1), ratios)
    assert torch.equal(added.flatten(), torch.arange(float(rows)))
    yield Table((rows, module.hidden_size))


@dataclass
class _Behind:
    """The row, in a table of `rows`, that a query reads for itself and for each earlier key."""

    rows: int
    index: Any = field(repr=False)

    def matches(self, scheme):
        is_alike = isinstance(scheme, ClippedDistances) and scheme._row_count == self.rows
        keys = np.arange(len(self.index))[::-1].copy()
        return is_alike and np.array_equal(scheme.index(keys[:1], keys)[0], self.index)


def _counting_down(module):
    """Number the stored distances from the far end, leaving 0 for the keys that get no bias."""
    module.proj = torch.nn.Parameter(torch.arange(float(module.rel_extent), 0, -1)[None])
    return torch.arange(module.rel_extent + 9)


@probe("InklingAttention", covers="rel_logits_proj")
def inkling_bias(module):
    bias = real(module.rel_logits_proj)
    distances = _counting_down(bias)
    seen = bias(torch.ones(1, 1, 1, 1), torch.zeros(1, dtype=torch.long), -distances)
    yield _Behind(bias.rel_extent + 1, seen.flatten())


@probe(r"Inkling2(Loop)?RelativePositionBias", covers="proj")
def inkling2_bias(module):
    bias = real(module)
    distances = _counting_down(bias)
    bias.linear, bias.num_heads = torch.nn.Identity(), 1
    bias.norm.forward = lambda states, positions: states
    seen = bias(torch.ones(1, 1, 1), distances[None], None)
    yield _Behind(bias.rel_extent + 1, seen.flatten())


@probe(r"Inkling2(Loop)?TextModel")
def inkling2_distances(module):
    """The distances that the model hands to each layer's bias are query − key."""
    distances = _scope(module).get_relative_distance(torch.zeros(1, 3, 1), None, is_sliding=False)
    assert distances.tolist() == [[0, -1, -2], [1, 0, -1], [2, 1, 0]]
    yield from ()
