"""Segment Anything and its successors."""

import importlib
import math
from unittest import mock

import torch
import transformers
from families.blueprint import real
from families.observations import Mechanism, Rows, Table
from families.probes import CLASSES, SETTINGS, VARIANTS, probe, tables, unrelated
from families.probes.common import counting
from families.probes.detection import (
    BOXES,
    CPU,
    RESNET,
    SHAPE,
    fractions_of_the_image,
    inputs_of,
    running,
)

_VIDEO = "(Sam2|EdgeTam|Sam3Tracker)Video"
_SAM = rf"(Sam|SamHQ|Sam2|EdgeTam|Sam3Tracker|{_VIDEO})"
_SAM3 = "Sam3(LiteText)?"


def _prompt_encoder(package, prefix):
    """These are made with the config of the whole model."""

    def make(config):
        code = importlib.import_module(f"transformers.models.{package}.modeling_{package}")
        whole = transformers.CONFIG_MAPPING[package](prompt_encoder_config=config)
        return getattr(code, f"{prefix}PromptEncoder")(whole)

    return make


CLASSES["sam_prompt_encoder"] = _prompt_encoder("sam", "Sam")
CLASSES["sam_hq_prompt_encoder"] = _prompt_encoder("sam_hq", "SamHQ")
for _name in (
    "Sam2",
    "Sam2_Video",
    "EdgeTam",
    "EdgeTam_Video",
    "Sam3_Tracker",
    "Sam3_Tracker_Video",
):
    for _part in ("Mask_Decoder", "Prompt_Encoder"):
        CLASSES[f"{_name}_{_part}".lower()] = f"{_name}{_part}".replace("_", "")
SETTINGS["edgetam_vision_model"] = {"backbone_config": RESNET}
SETTINGS["edgetam"] = {
    "vision_config": {"model_type": "edgetam_vision_model", "backbone_config": RESNET}
}
VARIANTS["sam2_video"] = [
    {"vision_config": {"model_type": "sam2_vision_model", "fpn_hidden_size": 128}}
]

tables(r"Sam2HieraDetModel\.pos_embed_window")
unrelated(
    "the embeddings of the kinds of prompt",
    rf"{_SAM}PromptEncoder\.(no_mask|point|not_a_point)_embed",
    rf"{_SAM3}GeometryEncoder\.(label|cls)_embed",
)
unrelated(
    "learned queries, and the boxes that they start from",
    rf"{_SAM}MaskDecoder\.(iou|hq|obj_score)_token",
    rf"{_SAM3}DetrDecoder\.(query_embed|reference_points|presence_token)",
    r"EdgeTamVideoPerceiverResampler\.latents_[12]d",
)
unrelated("one vector that stands for no memory", rf"{_VIDEO}Model\.no_memory_positional_encoding")
unrelated(
    "the positions that it gives to its RoPE, which the rotary sweep holds",
    r"Sam3ViTLayer\.position_ids",
)

probe(rf"(Sam2|EdgeTam)SinePositionEmbedding|{_VIDEO}PositionEmbeddingSine")(fractions_of_the_image)


@probe("Sam3VisionNeck", covers="position_encoding")
def neck(module):
    yield from fractions_of_the_image(module.position_encoding)


@probe(rf"{_SAM}PositionalEmbedding", covers="positional_embedding")
def stored_frequencies(module):
    """Each pair turns at a constant rate along each axis, which the stored matrix gives."""
    module, points = real(module), BOXES[:, :2].double()
    rates = module.double().positional_embedding.uniform_(-2, 2)
    sines, cosines = module(points).chunk(2, -1)
    phases = torch.exp(4j * math.pi * ((points - 0.5) @ rates))
    torch.testing.assert_close(torch.complex(cosines, sines), phases)
    yield Mechanism("fourier_features")


@probe(
    rf"{_VIDEO}Model",
    covers="memory_temporal_positional_encoding|temporal_positional_encoding_projection_layer",
)
def ages(module):
    table, zero = module.memory_temporal_positional_encoding, torch.zeros(1, 1, 1)
    memories = [
        (n, {"maskmem_features": zero, "maskmem_pos_enc": zero[None]}) for n in range(len(table))
    ]
    numbers = counting(len(table))[..., None, None]
    with mock.patch.dict(module._parameters, memory_temporal_positional_encoding=numbers):
        rows = module._build_memory_attention_inputs(memories, CPU)[1]
    assert [int(row) for row in rows] == [len(table) - 1, *range(len(table) - 1)]
    yield Table(tuple(table.shape))

    frames, width = [0, 1, 4, -3, 15], module.hidden_dim
    pointers = [torch.ones(1, width)] * len(frames)
    projected = mock.Mock(return_value=torch.ones(len(frames), module.mem_dim))
    with running(module.temporal_positional_encoding_projection_layer, projected):
        module._process_object_pointers(frames, pointers, 16, 1, width, CPU)
    for (values,), _ in projected.call_args_list:
        assert values[:, ::2].equal(values[:, 1::2])
        yield Rows(torch.tensor(frames) / 15, values[:, ::2])


@probe(rf"{_SAM3}GeometryEncoder", covers="position_encoding|boxes_pos_enc_project")
def prompted_boxes(module):
    yield Rows(BOXES[:, :2], module._encode_box_coordinates(*BOXES.T)[:, :-2])
    layer = module.boxes_direct_project
    given = inputs_of(
        layer, module._encode_boxes, boxes=BOXES[None], vision_features=torch.ones(SHAPE)
    )
    assert given[0].equal(BOXES[None]) and isinstance(layer, torch.nn.Linear)
    yield Mechanism("coordinate_projection")


@probe(rf"{_SAM3}DetrDecoder", covers="position_encoding")
def boxes_and_their_bias(module):
    yield Rows(BOXES, module.position_encoding.encode_boxes(BOXES[None])[0])

    # A box that moves by one cell on each axis takes its bias with it.
    step = torch.tensor([1 / SHAPE[1], 1 / SHAPE[0], 0, 0])
    networks = {name: real(part) for name, part in module.named_children() if "rpb" in name}
    random = torch.Generator().manual_seed(0)
    for weight in (weight for network in networks.values() for weight in network.parameters()):
        weight.uniform_(-0.1, 0.1, generator=random)
    with mock.patch.dict(module._modules, networks):
        bias = module._get_rpb_matrix(torch.stack([BOXES, BOXES + step]), SHAPE)
    before, after = bias.unflatten(-1, SHAPE)
    torch.testing.assert_close(before[..., :-1, :-1], after[..., 1:, 1:])
    assert not torch.allclose(before, after, atol=1e-3)
    yield Mechanism("bias_network")
