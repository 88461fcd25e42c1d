"""The transformers of diffusers for video."""

import math
from types import SimpleNamespace
from unittest import mock

import torch
from families.observations import Mechanism, Rotation, Rows
from families.probes import tables, unrelated
from families.probes.diffusers_runs import (
    SHAPE,
    TEXT,
    added,
    at,
    cells,
    denoiser,
    forward,
    known,
    latents,
    pipeline,
    scattered,
)

from posenc import RoPE

tables(r"CosmosLearnablePositionalEmbed\.pos_emb_[thw]")
unrelated(
    "the kind of an input, or its rate of frames",
    r"HunyuanVideo15Transformer3DModel\.cond_type_embed",
    r"SkyReelsV2Transformer3DModel\.fps_embedding",
    r"Kandinsky6Transformer3DModel\.visual_token_type_embeddings",
)
unrelated("the step of a diffusion", r"Kandinsky(5|6)TimeEmbeddings")
unrelated(
    "the weights and queries that encode a face",
    r"Motion(Conv2d|Linear)\.(weight|blur_kernel)",
    r"WanAnimateMotionEncoder\.motion_synthesis_weight",
    r"LocalFacialExtractor\.(latents|proj_out)",
)
unrelated("a linear layer for each kind of robot", r"DomainAwareLinear\.(fc|bias)")

GRID = cells(*SHAPE)
IMAGE_TABLE = [{"image_dim": 8, "pos_embed_seq_len": 10}]


def video(config, shape=SHAPE):
    patch = config.patch_size
    if isinstance(patch, int):
        patch = (config.get("patch_size_t") or 1, patch, patch)
    return latents(config.in_channels, shape, patch)


def then_text(positions, count=TEXT):
    """Tokens that are not rotated are as if at the origin."""
    return torch.cat([positions, at(count, 0, 0, 0)])


def stretched(rows, columns):
    """The smallest video with the proportions of this grid, and its cells stretched over it."""
    step = math.gcd(rows, columns)
    shape = (2, rows // step, columns // step)
    return shape, cells(*shape) * torch.tensor([1, step, step])


@denoiser("WanTransformer3DModel", covers="rope", also=IMAGE_TABLE)
def wan(model, config):
    return forward(model, video(config), GRID)


@denoiser("SkyReelsV2Transformer3DModel", covers="rope", also=IMAGE_TABLE)
def skyreels(model, config):
    return forward(model, video(config), GRID, fps=[0])


@denoiser("WanVACETransformer3DModel", covers="rope", also=IMAGE_TABLE, vace_layers=[0])
def vace(model, config):
    control = latents(config.vace_in_channels, SHAPE, config.patch_size)
    return forward(model, video(config), GRID, control_hidden_states=control)


@denoiser(
    "WanAnimateTransformer3DModel",
    covers="rope",
    also=IMAGE_TABLE,
    image_dim=8,
    motion_encoder_size=4,
    motion_style_dim=8,
    motion_dim=4,
    motion_encoder_dim=8,
    face_encoder_hidden_dim=8,
    inject_face_latents_blocks=1,
)
def wan_animate(model, config):
    states, side = video(config), config.motion_encoder_size
    pose, face = states[:, : config.latent_channels, 1:], torch.zeros(1, 3, 4, side, side)
    return forward(model, states, GRID, pose_hidden_states=pose, face_pixel_values=face)


@denoiser(
    "ChronoEditTransformer3DModel", covers="rope", also=[*IMAGE_TABLE, {"attention_head_dim": 50}]
)
def chrono_edit(model, config):
    yield from forward(model, video(config, (3, 3, 5)), cells(3, 3, 5))
    if config.patch_size[0] == 1:
        apart = GRID * torch.tensor([config.rope_temporal_skip_len - 1, 1, 1])
        yield from forward(model, video(config), apart)


@denoiser("AnyFlowTransformer3DModel", covers="rope")
def any_flow(model, config):
    steps = torch.ones(1, SHAPE[0])
    return forward(model, video(config).transpose(1, 2), GRID, timestep=steps, r_timestep=steps)


@denoiser(
    "SanaVideoTransformer3DModel",
    covers="rope",
    also=[{"attention_head_dim": 40, "cross_attention_dim": 80}],
    cross_attention_dim=224,
)
def sana_video(model, config):
    """Its attention is linear: it multiplies by the keys, and then by the queries."""
    with mock.patch("torch.matmul", wraps=torch.matmul) as product:
        forward(model, video(config), at(1, 0), adds=True)
    assert product.call_count == 2 * config.num_layers
    for i, call in enumerate(product.call_args_list):
        after = call.args[1][0, 0].T if i % 2 else call.args[1][0, 0]
        yield Rotation(GRID, known(after.shape[1]).expand_as(after), after)


@denoiser("HunyuanVideoTransformer3DModel", covers="rope")
def hunyuan_video(model, config):
    return forward(model, video(config), then_text(GRID))


@denoiser("HunyuanVideo15Transformer3DModel", covers="rope", text_embed_2_dim=8, image_embed_dim=8)
def hunyuan_video_15(model, config):
    return forward(
        model,
        video(config),
        then_text(GRID, TEXT + 2),
        encoder_hidden_states_2=torch.zeros(1, 1, config.text_embed_2_dim),
        encoder_attention_mask_2=torch.ones(1, 1),
        image_embeds=torch.zeros(1, 1, config.image_embed_dim),
    )


@denoiser("MotifVideoTransformer3DModel", covers="rope", num_attention_heads=1)
def motif(model, config):
    has_single = config.num_single_layers > config.num_decoder_layers
    crosses = config.enable_text_cross_attention_dual or (
        config.enable_text_cross_attention_single and has_single
    )
    sequences = (GRID, then_text(GRID), then_text(GRID, len(GRID)))
    return forward(model, video(config), *sequences, crosses=crosses)


@denoiser("PAN2Transformer3DModel", covers="rope")
def pan2(model, config):
    scaled = GRID * torch.tensor([config.rope_temporal_scale, 1, 1])
    return forward(model, video(config), then_text(scaled))


@denoiser("EasyAnimateTransformer3DModel", covers="rope_embedding")
def easy_animate(model, config):
    shape, positions = stretched(60 // config.patch_size, 90 // config.patch_size)
    return forward(model, video(config, shape), torch.cat([at(TEXT, 0, 0, 0), positions]))


def cog_video(model, config, path, **inputs):
    patch, words = config.patch_size, config.max_text_seq_length
    inputs["encoder_hidden_states"] = torch.zeros(1, words, config.text_embed_dim)
    if not config.use_rotary_positional_embeddings:
        rows, _ = added(model, model.patch_embed, video(config).transpose(1, 2), **inputs)
        assert not rows[:words].any()
        scales = [config.temporal_interpolation_scale, *[config.spatial_interpolation_scale] * 2]
        return [Rows(GRID / torch.tensor(scales), rows[words:])]
    shape, positions = stretched(config.sample_height // patch, config.sample_width // patch)
    if config.get("patch_size_t"):
        positions = cells(*shape)
    states = video(config, shape).transpose(1, 2)
    owner = SimpleNamespace(transformer=model, vae_scale_factor_spatial=1)
    prepare = pipeline(path)._prepare_rotary_positional_embeddings
    angles = prepare(owner, *states.shape[3:], states.shape[1], "cpu")
    positions = torch.cat([at(words, 0, 0, 0), positions])
    return forward(model, states, positions, image_rotary_emb=angles, **inputs)


SMALL_FACE = {
    **dict.fromkeys(("LFE_id_dim", "LFE_vit_dim", "LFE_dim_head", "cross_attn_dim_head"), 8),
    **dict.fromkeys(("LFE_depth", "LFE_num_scale", "LFE_num_querie", "LFE_num_id_token"), 1),
    # Two thirds of the model's width.
    "LFE_output_dim": 85,
    "also": [{"is_train_face": True, "use_rotary_positional_embeddings": True}],
}
COG_VIDEO = {
    "covers": "patch_embed",
    "modes": [{"use_rotary_positional_embeddings": True}],
    "sample_height": 12,
    "sample_width": 20,
    "sample_frames": 5,
    "max_text_seq_length": TEXT,
}


@denoiser(
    "CogVideoXTransformer3DModel",
    also=[{"use_rotary_positional_embeddings": True, "patch_size_t": 2, "ofs_embed_dim": 8}],
    **COG_VIDEO,
)
def cogvideox(model, config):
    path = "cogvideo.pipeline_cogvideox.CogVideoXPipeline"
    return cog_video(model, config, path, ofs=torch.ones(1))


@denoiser("ConsisIDTransformer3DModel", **COG_VIDEO, **SMALL_FACE)
def consis_id(model, config):
    face = {
        "id_cond": torch.zeros(1, config.LFE_id_dim),
        "id_vit_hidden": [torch.zeros(1, 1, config.LFE_vit_dim)] * config.LFE_num_scale,
    }
    return cog_video(model, config, "consisid.pipeline_consisid.ConsisIDPipeline", **face)


@denoiser(
    "CosmosTransformer3DModel",
    covers="rope",
    also=[{"extra_pos_embed_type": None, "rope_scale": [1.5, 4.0, 3.0]}],
    max_size=[8, 24, 40],
    encoder_hidden_states_channels=8,
)
def cosmos(model, config):
    adds, states = bool(config.extra_pos_embed_type), video(config)
    # The model needs torchvision only to resize its padding mask.
    transforms = mock.Mock(**{"functional.resize.return_value": states[:, :1, 0]})
    for fps, step in ((None, 1), (16, 24 / 16)):
        positions = GRID * torch.tensor([step, 1, 1])
        with mock.patch(f"{type(model).__module__}.transforms", transforms, create=True):
            rotations = forward(model, states, positions, adds=adds, fps=fps)
        yield from rotations


@denoiser(
    "Cosmos3OmniTransformer",
    covers="rotary_emb",
    also=[{"rope_axes_dim": [30, 20, 14]}],
    hidden_size=16,
    vocab_size=4,
)
def cosmos3(model, config):
    order, ids = torch.arange(TEXT + len(GRID)), scattered(TEXT + len(GRID), 3)
    patch = config.latent_patch_size
    return forward(
        model,
        0 * order[:TEXT],
        *(ids, ids[:TEXT], ids[TEXT:]),
        text_indexes=order[:TEXT],
        position_ids=ids.T,
        und_len=TEXT,
        sequence_length=len(order),
        vision_tokens=[latents(config.latent_channel, SHAPE, (1, patch, patch))],
        vision_token_shapes=[SHAPE],
        vision_sequence_indexes=order[TEXT:],
        vision_mse_loss_indexes=order[TEXT:],
        vision_timesteps=torch.ones(len(GRID)),
        vision_noisy_frame_indexes=[torch.arange(SHAPE[0])],
    )


@denoiser("MochiTransformer3DModel", covers="rope|pos_frequencies|patch_embed")
def mochi(model, config):
    middle, side = (torch.tensor([1, *SHAPE[1:]]) - 1) / 2, 192 / math.sqrt(math.prod(SHAPE[1:]))
    positions = then_text((GRID - middle) * torch.tensor([1, side, side]))
    angles = positions @ model.pos_frequencies[:, 0]
    rope = RoPE(config.attention_head_dim, layout="interleaved")
    for seen in forward(model, video(config), positions):
        turned = rope.rotate(seen.before, angles.cos(), angles.sin())
        torch.testing.assert_close(turned, seen.after, rtol=0, atol=1e-4)
        yield Mechanism("learned_frequencies")


def kandinsky_video(config):
    channels = 2 * config.in_visual_dim + 1 if config.visual_cond else config.in_visual_dim
    return latents(channels, SHAPE, config.patch_size).movedim(1, -1)


@denoiser("Kandinsky5Transformer3DModel", covers=r"\w+_rope_embeddings", model_dim=128)
@mock.patch("torch.bfloat16", torch.float32)
def kandinsky5(model, config):
    """It rounds its rotated queries to bfloat16, which would hide a small error."""
    return forward(
        model,
        kandinsky_video(config),
        GRID / torch.tensor([1, 2, 4]),
        torch.arange(TEXT),
        visual_rope_pos=[torch.arange(side) for side in SHAPE],
        text_rope_pos=torch.arange(TEXT),
        scale_factor=(1, 2, 4),
    )


@denoiser(
    "Kandinsky6Transformer3DModel",
    covers=r"\w+_rope_embeddings",
    also=[{"axes_dims_a": [8, 12, 12], "audio_freqs_scaling": 0.25}],
    model_dim=256,
)
def kandinsky6(model, config):
    return forward(
        model,
        kandinsky_video(config),
        *(GRID / torch.tensor(config.scale_factor), torch.arange(TEXT), torch.arange(9)),
        joins=config.ca_rope,
        audio_hidden_states=torch.zeros(1, 9, config.in_audio_dim),
    )
