"""DETR and its relatives, and other models that detect, segment or match what is in an image."""

import contextlib
import inspect
import sys
from types import SimpleNamespace
from unittest import mock

import torch
import transformers
from families.blueprint import real
from families.observations import Index, Mechanism, Rows, Table
from families.probes import CLASSES, SETTINGS, VARIANTS, probe, tables, unrelated
from families.probes.common import decomposed_bias

CPU = torch.device("cpu")
SHAPE = (5, 7)
CELLS = torch.cartesian_prod(*map(torch.arange, SHAPE))
# Each is (x, y, width, height), in fractions of the image.
BOXES = torch.tensor([[0.1, 0.7, 0.15, 0.4], [0.55, 0.25, 0.8, 0.3], [0.9, 0.5, 0.05, 0.95]])

RESNET = {"model_type": "resnet", "depths": [1] * 4, "out_indices": [2, 3, 4]}
_SWIN = {"model_type": "swin", "depths": [1] * 4, "out_indices": [2, 3, 4]}
_SHAPES = ("vertical_long_to_small", "horizontal_small_to_long")
_BRANCHES = [*(f"{shape}_conv" for shape in _SHAPES), "symmetric_conv_long"]
_TEXT_DETECTOR = {
    "kernel_list": [3, 2, 2],
    "intraclass_block_config": {
        **{
            f"{name}_{size}ratio": [3, 1, 1]
            for name in _BRANCHES
            for size in ("long", "mid", "short")
        },
        **{name: [1, 1, 0] for name in ("reduce_channel", "return_channel")},
    },
}
_ROUTER = {"hidden_size": 24, "intermediate_size": 8, "num_attention_heads": 2}

for _name in ("detr", "conditional_detr", "dab-detr", "table-transformer"):
    SETTINGS[_name] = {"backbone_config": RESNET}
SETTINGS["deformable_detr"] = {"backbone_config": RESNET, "with_box_refine": True}
SETTINGS["omdet-turbo"] = {"backbone_config": _SWIN}
SETTINGS["pp_ocrv5_server_det"] = SETTINGS["pp_ocrv6_medium_det"] = _TEXT_DETECTOR
SETTINGS["sapiens2_head"] = {
    "upsample_out_channels": [8],
    "upsample_kernel_sizes": [4],
    "conv_out_channels": [8],
    "conv_kernel_sizes": [1],
}

CLASSES["dpt"] = "DPTForDepthEstimation"
CLASSES["pp_doclayout_v2"] = "PPDocLayoutV2ForObjectDetection"
CLASSES["sapiens2_head"] = lambda config: (
    transformers.models.sapiens2.modeling_sapiens2.Sapiens2Head(
        transformers.Sapiens2Config(head_config=config)
    )
)

VARIANTS["dab-detr"] = [
    {"temperature_height": 50, "temperature_width": 50, "sine_position_embedding_scale": 3.0}
]
VARIANTS["deimv2"] = [{"encoder_type": "lite"}]
VARIANTS["dpt"] = [
    {"is_hybrid": True, "backbone_featmap_shape": [1, 1024, 24, 24]},
    {"backbone_config": {"model_type": "dinov2", "hidden_size": 96}},
]
VARIANTS["maskformer"] = [
    {"decoder_config": {"model_type": "detr", "d_model": 64, "position_embedding_type": "learned"}}
]
VARIANTS["zoedepth"] = [
    {
        "bin_configurations": [
            {"name": name, "n_bins": 4, "min_depth": 0.1, "max_depth": 9.0} for name in "ab"
        ],
        "num_patch_transformer_layers": 4,
        **{f"patch_transformer_{key}": value for key, value in _ROUTER.items()},
    }
]

_DETR = "Detr|ConditionalDetr|DabDetr|DeformableDetr|TableTransformer|(MM)?GroundingDino"
_REAL_TIME = "RTDetr(V2)?|DFine|Deimv2|PPDocLayoutV[234]"
_MASKS = "(Mask2?|One)Former"

tables(rf"({_DETR})LearnedPositionEmbedding\.(row|column)_embeddings")
unrelated(
    "learned object queries, and the boxes that they start from",
    rf"({_DETR})Model\.(query_position_embeddings|query_refpoint_embeddings|patterns|reference_points)",
    rf"({_REAL_TIME})Model\.weight_embedding",
    rf"{_MASKS}TransformerModule\.queries_(embedder|features)",
    r"(Lw|Rf)DetrModel\.(reference_point_embed|query_feat)",
    r"(Eomt|EomtDinov3|Videomt)ForUniversalSegmentation\.query",
    r"OmDetTurboDecoder\.tgt_embed",
    r"OneFormerTextMapper\.prompt_ctx",
    r"YolosEmbeddings\.detection_tokens",
)
unrelated(
    "the embeddings of a level of features, and of classes",
    rf"(({_DETR})Model|{_MASKS}(PixelDecoder|TransformerModule))\.level_embed",
    rf"({_REAL_TIME})Model\.denoising_class_embed",
)
unrelated(
    "code that makes anchors, or the offsets at which attention samples",
    rf"({_REAL_TIME}|(MM)?GroundingDino|(Lw|Rf)Detr)Model",
    r"(RTDetrV2|DFine|Deimv2)MultiscaleDeformableAttention",
)
unrelated(
    "projections of positions that are already encoded",
    r"(ConditionalDetr|DabDetr)Decoder\w+\.\w*_pos_(sine_)?proj",
    r"DeformableDetrModel\.pos_trans",
)
unrelated("masks of the diagonal", r"PPDocLayoutV4\w+\.(one_minus_)?eye")
unrelated("a projection of the text's features", r"OmDetTurboLanguageBackbone\.text_projection")


class _Reached(Exception):
    pass


def running(module, forward):
    """A context in which `forward` stands for that of `module`, which has no weights."""
    return mock.patch.object(module, "forward", forward)


def call(function, **given):
    """Call `function` with those of `given` that it names, and with None for what else it needs."""
    parameters = inspect.signature(function).parameters
    needed = (k for k, p in parameters.items() if p.default is p.empty and p.kind != p.VAR_KEYWORD)
    return function(**dict.fromkeys(needed) | {k: v for k, v in given.items() if k in parameters})


def inputs_of(module, function, **given):
    """Run `function` as far as its first call of `module`, and return that call's arguments."""
    with running(module, mock.Mock(side_effect=_Reached)) as forward, contextlib.suppress(_Reached):
        call(function, **given)
    return [*forward.call_args.args, *forward.call_args.kwargs.values()]


def _on_cells(module, padding):
    """The encoding of each cell of an image that has this many rows and columns of padding."""
    mask = torch.nn.functional.pad(torch.ones(1, *SHAPE, dtype=torch.bool), (0, padding) * 2)
    pixels = torch.ones(1, 1, *mask.shape[1:])
    older = {"pixel_values": pixels, "pixel_mask": mask}
    newer = {"shape": pixels.shape, "device": CPU, "dtype": pixels.dtype}
    values = call(module.forward, **older, **newer, mask=mask if padding else None)
    return values[0, :, : SHAPE[0], : SHAPE[1]].flatten(1).T


@probe(rf"(Detr|ConditionalDetr|TableTransformer|(MM)?GroundingDino|{_MASKS})SinePositionEmbedding")
def fractions_of_the_image(module, first=1):
    for padding in (0, 2):
        yield Rows((CELLS + first) / torch.tensor(SHAPE), _on_cells(module, padding))


@probe("DeformableDetrSinePositionEmbedding")
def centres_of_cells(module):
    yield from fractions_of_the_image(module, first=0.5)


@probe("DabDetrSinePositionEmbedding")
def a_base_for_each_axis(module):
    for rows in fractions_of_the_image(module):
        if module.temperature_height == module.temperature_width:
            yield rows
        else:
            yield from map(Rows, rows.positions.T, rows.values.chunk(2, 1))


@probe(rf"({_REAL_TIME})SinePositionEmbedding")
def whole_cells(module):
    yield Rows(CELLS, module(height=SHAPE[0], width=SHAPE[1], device=CPU, dtype=torch.float32)[0])


@probe("OmDetTurboHybridEncoder")
def transposed_cells(module):
    features = [torch.ones(1, 1, *SHAPE)] * (1 + max(module.encoder_projection_indices))
    projections = torch.nn.ModuleList(torch.nn.Identity() for _ in features)
    if module.eval_size is None:
        with mock.patch.dict(module._modules, channel_projection_layers=projections):
            values = inputs_of(module.encoder[0], module.forward, inputs_embeddings=features)[1]
        yield Rows(torch.cartesian_prod(*map(torch.arange, SHAPE[::-1])), values[0])


@probe("ConditionalDetrDecoder")
def points_of_queries(module):
    points = BOXES[:, :2]
    with running(module.ref_point_head, lambda queries: points[None].logit()):
        values = inputs_of(module.layers[0], module.forward, inputs_embeds=points[None])[4]
    yield Rows(points, values[0])


@probe("(DabDetr|(MM)?GroundingDino|LwDetr|RfDetr)Decoder")
def boxes_of_queries(module):
    head = getattr(module, "ref_point_head", None) or module.reference_points_head
    given = {"reference_points": BOXES[None], "query_position_embeddings": BOXES[None].logit()}
    given |= {"inputs_embeds": BOXES[None], "valid_ratios": torch.ones(1, 1, 2)}
    yield Rows(BOXES, inputs_of(head, module.forward, **given)[0][0])


@probe("DeformableDetrModel")
def proposed_boxes(module):
    if hasattr(module, "pos_trans"):
        yield Rows(BOXES, module.get_proposal_pos_embed(BOXES[None].logit())[0])


@probe("(MM)?GroundingDinoEncoderLayer")
def tokens_of_phrases(module):
    split = sys.modules[type(module).__module__].generate_masks_with_special_tokens_and_transfer_map
    # The tokens 1 and 2 begin and end the text, and 3 ends a phrase.
    tokens = torch.tensor([[1, 9, 9, 9, 3, 9, 3, 2]])
    ids = split(tokens, torch.tensor([1, 2, 3]))[1]
    values = module.get_text_position_embeddings(torch.ones(1, 8, 1), None, ids)
    yield Rows([0, 1, 2, 3, 0, 1], values[0, 1:-1])


def _is_network(module):
    return sum(isinstance(part, torch.nn.Linear) for part in module.modules()) > 1


def _boxes_through(head, decoder, **given):
    """The first layer receives what `head` makes of the boxes."""
    marker = torch.tensor([0.123])
    with running(head, mock.Mock(return_value=marker)) as forward:
        received = inputs_of(decoder.layers[0], decoder.forward, **given)
    torch.testing.assert_close(forward.call_args.args[0][0, :, :4], BOXES)
    assert _is_network(head) and any(torch.is_tensor(x) and x.equal(marker) for x in received)
    return Mechanism("coordinate_network")


@probe(rf"({_REAL_TIME})Decoder")
def network_of_boxes(module):
    more = getattr(module.config, "num_coords", 4) - 4
    logits = torch.nn.functional.pad(BOXES[None].logit(), (0, more))
    with mock.patch.dict(module._parameters, {key: torch.ones(1) for key in module._parameters}):
        seen = _boxes_through(
            module.query_pos_head, module, inputs_embeds=logits, reference_points=logits
        )
    yield seen


@probe("OmDetTurboDecoder")
def network_of_proposals(module):
    proposals = (BOXES[None], BOXES[None].logit(), None, None, None)
    with (
        mock.patch.object(module, "_get_encoder_input", return_value=([], [], [], [])),
        mock.patch.object(module, "_get_decoder_input", return_value=proposals),
        mock.patch.dict(module._modules, task_encoder=torch.nn.Identity(), task_project=None),
    ):
        task = {"task_features": torch.ones(1, 1, 1), "task_mask": torch.ones(1, 1)}
        seen = _boxes_through(module.query_position_head, module, **task)
    yield seen


@probe("PPDocLayoutV4DeformHead")
def coordinates_as_channels(module):
    given = inputs_of(module.body[0], module.forward, features=torch.ones(1, 1, *SHAPE))[0]
    cells = (given[0, 1:].flatten(1).T.flip(1) + 1) / 2 * CELLS[-1]
    torch.testing.assert_close(cells, CELLS.float())
    yield Mechanism("coordinate_network")


@probe("SuperGlueKeypointEncoder")
def network_of_keypoints(module):
    points = BOXES[None, :, :2]
    given = inputs_of(module.encoder[0], module.forward, keypoints=points, scores=torch.ones(1, 3))
    assert given[0][..., :2].equal(points) and _is_network(module)
    yield Mechanism("coordinate_network")


@probe("LightGluePositionalEncoder")
def learned_angles(module):
    module, points = real(module), BOXES[:, :2]
    rates = module.projector.weight.uniform_(-2, 2)
    rotate = sys.modules[type(module).__module__].apply_rotary_pos_emb
    ones = torch.tensor([1.0, 0.0]).repeat(1, 1, len(points), len(rates))
    for turned in rotate(ones, ones, *module(points[None])[0]):
        pairs = torch.view_as_complex(turned[0, 0].unflatten(-1, (-1, 2)))
        torch.testing.assert_close(pairs, torch.exp(1j * (points @ rates.T)))
    yield Mechanism("learned_frequencies")


@probe("MaskFormerSwinSelfAttention", covers="relative_position_bias_table")
def windows(module):
    yield Index(len(module.relative_position_bias_table), module.create_relative_position_index())


@probe("SegGptAttention", covers="rel_pos_[hw]")
def rows_and_columns(module):
    parts = {"use_rel_pos": module.use_relative_position_embeddings, **module._parameters}
    yield from decomposed_bias(SimpleNamespace(get_rel_pos=module.get_rel_pos, **parts))


@probe("InterpolateMidPositionEmbeddings", covers="mid_position_embeddings")
def between_layers(module):
    assert len(module.mid_position_embeddings) == module.config.num_hidden_layers - 1
    yield from (Table(tuple(table.shape)) for table in module.mid_position_embeddings[:1])


@probe("ZoeDepthPatchTransformerEncoder")
def cells_in_a_line(module):
    zeros = torch.zeros(1, module.embedding_convPxP.out_channels, *SHAPE)
    with running(module.embedding_convPxP, lambda x: zeros):
        values = inputs_of(module.transformer_encoder[0], module.forward)[0][0]
    yield Rows(torch.arange(1 + len(CELLS)), values)


@probe("(SLANet|SLANeXt)AttentionGRUCell", covers="rnn")
def recurrent_decoder(module):
    if isinstance(module.rnn, torch.nn.RNNCellBase):
        yield Mechanism("recurrence")
