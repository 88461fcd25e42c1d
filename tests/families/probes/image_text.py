"""Dual encoders, captioners and models of documents."""

import copy
import sys

import torch
from families.blueprint import config_of, real
from families.observations import Index, Mechanism, Rotation, Rows, Table
from families.probes import CLASSES, SETTINGS, probe, tables, unrelated
from families.probes.common import after_padding, counting, t5_buckets

CLASSES["flava"] = "FlavaForPreTraining"
CLASSES["kosmos_2_5_vision_model"] = "Kosmos2_5VisionModel"
# Nested settings are not varied, so these differ from the defaults and from the other sizes.
SETTINGS["xclip"] = {"vision_config": {"num_frames": 5, "mit_hidden_size": 96}}
SETTINGS["florence2"] = {
    "vision_config": {"max_position_embeddings": 21, "embed_dim": [32, 64, 128, 192]}
}

tables(
    r"(LayoutLM|LayoutLMv3Text|LiltLayout|UdopCell)Embeddings\.([xyhw]|box)_position_embeddings",
    r"(Pix2Struct|Kosmos2_5)VisionEmbeddings\.(row|column)_embedder",
    r"Florence2VisionLearnedAbsolutePositionEmbedding2D\.(row|column)_embeddings",
    r"TvpVisualInputEmbedding\.(row|col)_position_embeddings",
    r"XPathEmbeddings\.xpath_subs_sub_embeddings",
)
unrelated(
    "learned queries and prompts",
    r"GroupViTStage\.group_token",
    r"Kosmos2(_5)?ImageToTextProjection\.latent_query",
    r"TvpModel\.text_prompt",
    r"TvpFrame(Down)?PadPrompter\.pad_\w+",
)
unrelated(
    "the embeddings of tokens, tags and modalities",
    r"Kosmos2_5TextTransformer\.segment_emb",
    r"NeoMMEModel\.value_embeddings",
    r"VisualBertEmbeddings\.visual_token_type_embeddings",
    r"XPathEmbeddings\.xpath_tag_sub_embeddings",
)
unrelated(
    "a projection and a classifier",
    r"XCLIPModel\.prompts_visual_projection",
    r"FlavaITMHead\.seq_relationship",
)
unrelated("every region reads row 0", r"VisualBertEmbeddings\.visual_position_embeddings")
unrelated("a table that is never read", r"TvpVisualInputEmbedding\.position_embeddings")
unrelated(
    "code that only lists the positions and boxes at which tables are read",
    r"LayoutLMv3(Model|TextEmbeddings)",
)

probe(r"Kosmos2(_5)?TextSinusoidalPositionalEmbedding", covers="weights")(after_padding)


def small(module, **changes):
    """A real module like this one, with no layers and a few words."""
    config = copy.deepcopy(config_of(module))
    config.update({"num_hidden_layers": 0, "vocab_size": 16} | changes)
    return type(module)(config).eval()


def recorded(module):
    """A list that gains the arguments, the options and the result of each call of `module`."""
    calls = []
    module.register_forward_hook(lambda _, *call: calls.append(call), with_kwargs=True)
    return calls


@probe(r"(Lxmert|BridgeTowerText|TvpTextInput|Text)Embeddings", covers="position_embeddings")
def rows_that_words_read(module):
    """The text of these models cannot be run without an image."""
    module, tokens = small(module, num_hidden_layers=1), torch.full((1, 9), 9)
    calls = recorded(module.position_embeddings)
    module(input_ids=tokens, token_type_ids=0 * tokens)
    rows = calls[0][0][0][0]
    assert (rows.diff() == 1).all()
    yield Table(tuple(module.position_embeddings.weight.shape), int(rows[0]))


@probe("LxmertVisualFeatureEncoder", covers="box_fc")
def projected_boxes(module):
    module = small(module, visual_feat_dim=4)
    calls, boxes = recorded(module.box_fc), torch.rand(1, 2, module.box_fc.in_features)
    first, second = module(torch.zeros(1, 2, 4), boxes)[0]
    assert type(module.box_fc) is torch.nn.Linear and calls[0][0][0] is boxes
    assert not torch.allclose(first, second)
    yield Mechanism("coordinate_projection")


@probe("Aimv2VisionEmbeddings")
def native_resolution(module):
    if module.config.is_native:
        module = small(module, patch_size=1)
        module.patch_embed.bias.zero_()
        grid = torch.cartesian_prod(torch.arange(3), torch.arange(5))
        yield Rows(grid, module(torch.zeros(1, module.config.num_channels, 3, 5))[0])


@probe("BrosModel", covers="bbox_embeddings")
def sinusoids_between_boxes(module):
    module = small(module)
    module.bbox_embeddings.bbox_projection = torch.nn.Identity()
    calls = recorded(module.bbox_embeddings)
    boxes = torch.rand(1, 6, module.config.dim_bbox, generator=torch.Generator().manual_seed(0))
    module(torch.full((1, 6), 9), boxes)
    query = 2
    yield Rows(boxes[0] - boxes[0, query], calls[0][2][query, :, 0])


@probe("Florence2VisionPositionalEmbeddingCosine1D", covers="pos_idx_to_embed")
def frames(module):
    yield Rows(torch.arange(20), real(module)(torch.zeros(1, 20, 1)))


@probe("GitModel", covers="img_temporal_embedding")
def vector_for_each_frame(module):
    if vectors := list(getattr(module, "img_temporal_embedding", ())):
        yield Table((len(vectors), vectors[0].numel()))


@probe("LayoutLMv3Encoder", covers=r"rel_pos_([xy]_)?bias")
def biases_between_words_and_edges(module):
    module, steps = small(module, hidden_size=4, num_attention_heads=1), torch.arange(300)[None]
    biases = {name: bias for name, bias in module.named_children() if name.endswith("bias")}
    for name, bias in biases.items():
        for other in biases.values():
            other.weight.zero_()
        bias.weight += torch.arange(bias.in_features)
        boxes = torch.zeros(1, 300, 4, dtype=torch.long)
        if edge := {"rel_pos_x_bias": [0], "rel_pos_y_bias": [3]}.get(name):
            boxes[..., edge] = steps[..., None]
        added = module._compute_position_bias(0 * steps if edge else steps, boxes)
        if added is not None:
            # A head is 4 wide, so the bias has been halved.
            yield Index(bias.in_features, 2 * added[0, 0])


@probe("MLCDVisionModel", covers="class_pos_emb")
def learned_angles_of_the_class_token(module):
    module = small(module, patch_size=1)
    calls = recorded(module.encoder)
    module(torch.zeros(1, module.config.num_channels, 3, 5))
    cos, sin = calls[0][1]["position_embeddings"]
    angles = module.class_pos_emb[0]
    torch.testing.assert_close(cos[0, : len(angles)], angles.cos())
    before = torch.randn(16, 1, cos.shape[-1], generator=torch.Generator().manual_seed(0))
    rotate = sys.modules[type(module).__module__].apply_rotary_pos_emb_vision
    grid = torch.cartesian_prod(torch.arange(3), torch.arange(5))
    yield Rotation(grid, before[1:, 0], rotate(before, before, cos, sin)[0][1:, 0])


@probe("Tipsv2SinusoidalPositionalEmbedding", covers="weights")
def sinusoids_from_zero(module):
    yield Rows(torch.arange(20), real(module)(torch.arange(20)))


@probe("VideoPrismTextEmbeddings", covers="position_embedding")
def sinusoids_before_a_class_token(module):
    module = small(module)
    added = module(inputs_embeds=torch.zeros(1, 20, module.config.hidden_size))[0]
    assert not added[20].any()
    yield Rows(torch.arange(20), added[:20])


@probe("UdopAttention", covers="relative_attention_bias")
def buckets_of_the_decoder(module):
    """The encoder builds this table too, but its stack passes it another bias."""
    if module.is_decoder:
        yield from t5_buckets(module)


@probe("UdopStack", covers="relative_bias")
def biases_between_words_and_centres(module):
    """The decoder builds these too, and does not call them."""
    # The model truncates its distances, so each step is a little over a hundredth.
    centres, sizes = torch.arange(150.0) * 0.010001, torch.arange(150) % 3 / 50
    for bias in () if module.is_decoder else map(real, module.relative_bias.biases):
        table, boxes = bias.relative_attention_bias, torch.zeros(1, 150, 4)
        table.weight = counting(table.num_embeddings)
        axis = int("Vertical" in type(bias).__name__)
        boxes[0, :, axis], boxes[0, :, axis + 2] = centres - sizes, centres + sizes
        yield Index(table.num_embeddings, bias(torch.ones(1, 150), boxes)[0, 0])
