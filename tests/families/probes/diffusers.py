"""The transformers of diffusers that add their positions or have none, and those for sound."""

from types import SimpleNamespace

import torch
from families.observations import Rows
from families.probes import SETTINGS, tables, unrelated
from families.probes.diffusers_runs import (
    TEXT,
    added,
    assignments,
    cells,
    denoiser,
    forward,
    latents,
    pipeline,
)

_PATCHED = {"in_channels": 4, "patch_size": 2}
SETTINGS.update(
    DreamLiteTransformer2DModel={"in_channels": 32},
    EasyAnimateTransformer3DModel=_PATCHED | {"out_channels": 4},
    HiDreamImageTransformer2DModel={
        "patch_size": 2,
        "caption_channels": [4096, 4096],
        "axes_dims_rope": [64, 32, 32],
    },
    HunyuanDiT2DModel=_PATCHED,
    LatteTransformer3DModel=_PATCHED
    | {"out_channels": 4, "norm_type": "ada_norm_single", "caption_channels": 4096},
    LuminaNextDiT2DModel={"num_kv_heads": 8},
    OmniGenTransformer2DModel={
        "rope_scaling": {"type": "su", "short_factor": [1.5] * 48, "long_factor": [4.0] * 48}
    },
    Transformer2DModel={"in_channels": 32},
    TransformerTemporalModel={"in_channels": 32},
)

unrelated(
    "the step of a diffusion, which is the same for every token",
    r"Timesteps|TimestepEmbedder|AudioDiTSinusPositionEmbedding|MiniMaxMusic3FourierEmbedding",
    r"StableAudio(GaussianFourierProjection|3ExpoFourierFeatures)",
)
unrelated("the modulation of a layer", r"\w+\.scale_shift_table")
unrelated(
    "the embeddings of classes and of tokens",
    r"LabelEmbedding\.embedding_table",
    r"ImagePositionalEmbeddings\.emb",
    r"MiniMaxMusic3RVQDepthDecoder\.audio_embeddings",
)
unrelated("tokens that are the same in each input", r"StableAudio3DiTModel\.memory_tokens")
unrelated("a causal mask", r"PriorTransformer\.causal_attention_mask")
tables(
    r"ImagePositionalEmbeddings\.(height|width)_emb", r"MiniMaxMusic3RVQDepthDecoder\.pos_embedding"
)

IMAGE, LENGTH = (3, 5), 12
STEPS = torch.arange(LENGTH)
OTHER_HEADS = {"num_attention_heads": 3, "attention_head_dim": 16}


def spread(config, shape=IMAGE):
    """The cells of the image, stretched over the grid of the sample size."""
    return cells(*shape) / torch.tensor(shape) * (config.sample_size // config.patch_size)


def middle(side):
    """The cells of the image, in the middle of a larger square."""
    return cells(*IMAGE) + (side - torch.tensor(IMAGE)) // 2


def image(config, shape=IMAGE):
    return latents(config.in_channels, shape, config.patch_size)


def patches(model, config, **inputs):
    """These models can unpack only a square, but they add their sinusoids to any image."""
    square, side = image(config, (3, 3)), config.sample_size // config.patch_size
    yield Rows(spread(config, (3, 3)), added(model, model.pos_embed, square, **inputs)[0])
    for shape in (IMAGE, (side, side)):
        yield Rows(spread(config, shape), model.pos_embed(image(config, shape))[0])


@denoiser("DiTTransformer2DModel", covers="pos_embed", sample_size=8)
def dit(model, config):
    return patches(model, config, class_labels=torch.zeros(1).long())


@denoiser(
    "PixArtTransformer2DModel",
    covers="pos_embed",
    also=[{"sample_size": 128, "patch_size": 16, "use_additional_conditions": False}],
    sample_size=8,
    cross_attention_dim=144,
)
def pixart(model, config):
    sizes = {"resolution": torch.ones(1, 2), "aspect_ratio": torch.ones(1, 1)}
    return patches(model, config, added_cond_kwargs=sizes)


@denoiser(
    "Transformer2DModel",
    covers="pos_embed",
    modes=[
        {"patch_size": 16, "sample_size": 64, "norm_type": "ada_norm_zero"}
        | {"num_embeds_ada_norm": 4},
        {"in_channels": None, "num_vector_embeds": 5, "sample_size": 4},
    ],
)
def transformer_2d(model, config):
    inputs = {"class_labels": torch.zeros(1).long(), "encoder_attention_mask": None}
    if model.is_input_patches:
        return patches(model, config, **inputs)
    if model.is_input_vectorized:
        return forward(model, torch.zeros(1, config.sample_size**2).long(), adds=True, **inputs)
    return forward(model, latents(config.in_channels, IMAGE, 1), **inputs)


@denoiser("DreamLiteTransformer2DModel")
def dreamlite(model, config):
    return forward(model, latents(config.in_channels, IMAGE, 1), encoder_attention_mask=None)


@denoiser(
    "TransformerTemporalModel",
    covers=r"transformer_blocks\.\d+\.pos_embed",
    modes=[{"positional_embeddings": "sinusoidal", "num_positional_embeddings": LENGTH}],
)
def temporal(model, config):
    frames, seen = torch.zeros(LENGTH, config.in_channels, 1, 1), []
    for block in model.transformer_blocks:
        block.norm1.register_forward_hook(lambda _, __, x: 0 * x)
        block.attn1.register_forward_pre_hook(lambda _, given: seen.append(given[0][0]))
    forward(model, frames, adds=bool(config.positional_embeddings), num_frames=LENGTH)
    return [Rows(STEPS, rows) for rows in seen if rows.any()]


@denoiser(
    "LatteTransformer3DModel",
    covers="pos_embed|temp_pos_embed",
    also=[{"sample_size": 128}, OTHER_HEADS | {"cross_attention_dim": 48}],
    sample_size=8,
    cross_attention_dim=176,
    video_length=5,
)
def latte(model, config):
    seen, frames = [], config.video_length
    model.transformer_blocks[0].register_forward_hook(lambda _, __, x: 0 * x)
    first = model.temporal_transformer_blocks[0]
    first.register_forward_pre_hook(lambda _, given: seen.append(given[0][0]))
    states = torch.stack([image(config)] * frames, 2)
    rows, _ = added(model, model.pos_embed, states, encoder_attention_mask=None)
    return [Rows(spread(config), rows), Rows(torch.arange(frames), seen[0])]


@denoiser(
    "SD3Transformer2DModel",
    covers="pos_embed",
    also=[{"pos_embed_max_size": None}, OTHER_HEADS | {"caption_projection_dim": 48}],
    sample_size=16,
    pos_embed_max_size=12,
    caption_projection_dim=128,
)
def sd3(model, config):
    side = config.pos_embed_max_size
    assert ("pos_embed.pos_embed" in model.state_dict()) == bool(side)
    rows, _ = added(model, model.pos_embed, image(config))
    return [Rows(middle(side) if side else spread(config), rows)]


@denoiser(
    "SanaTransformer2DModel",
    covers="patch_embed",
    also=[OTHER_HEADS | {"cross_attention_dim": 48, "interpolation_scale": 2}],
    sample_size=8,
    cross_attention_dim=64,
)
def sana(model, config):
    rows, _ = added(model, model.patch_embed, image(config))
    return [Rows(spread(config), rows)] if rows.any() else []


@denoiser("CogView3PlusTransformer2DModel", covers="patch_embed", pos_embed_max_size=8)
def cogview3(model, config):
    rows, _ = added(model, model.patch_embed, image(config))
    assert not rows[:TEXT].any()
    return [Rows(cells(*IMAGE), rows[TEXT:])]


@denoiser(
    "AuraFlowTransformer2DModel",
    also=[OTHER_HEADS | {"caption_projection_dim": 48}],
    attention_head_dim=8,
    caption_projection_dim=16,
)
def aura_flow(model, config):
    embed, seen = model.pos_embed, []
    embed.proj.register_forward_hook(lambda _, __, x: 0 * x)
    embed.register_forward_hook(lambda _, __, x: seen.append(x[0]))
    forward(model, latents(config.in_channels, (4, 6), config.patch_size), adds=True)
    side = int(config.pos_embed_max_size**0.5)
    square = embed.pos_embed[0, : side**2].unflatten(0, (side, side))
    centre = square[side // 2 - 2 : side // 2 + 2, side // 2 - 3 : side // 2 + 3]
    assert torch.equal(seen[0], centre.flatten(0, 1))
    return []


@denoiser(
    "OmniGenTransformer2DModel",
    covers="rope|patch_embedding",
    also=[
        {"hidden_size": 24, "num_attention_heads": 3, "num_key_value_heads": 3}
        | {"rope_scaling": {"short_factor": [1, 2, 3, 4], "long_factor": [2, 5, 7, 9]}}
    ],
    hidden_size=192,
    pos_embed_max_size=12,
    max_position_embeddings=128,
    original_max_position_embeddings=32,
    vocab_size=4,
    pad_token_id=0,
)
def omnigen(model, config):
    inputs = {"input_ids": None, "input_img_latents": [], "input_image_sizes": {}}
    for start in (0, config.original_max_position_embeddings):
        steps = start + torch.arange(16)
        inputs |= {"position_ids": steps, "attention_mask": None}
        rows, rotations = added(model, model.patch_embedding, image(config), steps, **inputs)
        yield Rows(middle(config.pos_embed_max_size), rows)
        yield from rotations


@denoiser("PriorTransformer", embedding_dim=8, num_embeddings=TEXT)
def prior(model, config):
    embedding = torch.zeros(1, config.embedding_dim)
    words = torch.zeros(1, config.num_embeddings + config.additional_embeddings - 4, 1) + embedding
    return forward(
        model, embedding, adds=True, proj_embedding=embedding, encoder_hidden_states=words
    )


@denoiser("MiniMaxMusic3RVQDepthDecoder", hidden_size=16, audio_vocab_size=4)
def depth_decoder(model, config):
    return forward(model, torch.zeros(1, LENGTH, config.hidden_size), adds=True)


@denoiser("MiniMaxMusic3Transformer1DModel", covers="rotary_emb", condition_dim=8, ff_inner_dim=8)
def minimax_music(model, config):
    """The step of the diffusion is a token, before the others."""
    states = torch.zeros(1, config.in_channels, LENGTH - 1)
    condition = torch.zeros(1, LENGTH - 1, config.condition_dim)
    return forward(model, states, STEPS, encoder_hidden_states=condition)


@denoiser("AceStepTransformer1DModel", hidden_size=16)
def ace_step(model, config):
    length, sound = LENGTH * config.patch_size, config.audio_acoustic_hidden_dim
    return forward(
        model,
        torch.zeros(1, length, sound),
        STEPS,
        timestep_r=torch.ones(1),
        encoder_hidden_states=torch.zeros(1, TEXT, model.condition_embedder.in_features),
        context_latents=torch.zeros(1, length, config.in_channels - sound),
    )


@denoiser("LongCatAudioDiTTransformer", covers="rotary_embed", dit_dim=64, dit_heads=2)
def longcat_audio(model, config):
    states = torch.zeros(1, LENGTH, config.latent_dim)
    return forward(model, states, STEPS, torch.arange(TEXT), joins=config.cross_attn)


@denoiser("StableAudioDiTModel", num_key_value_attention_heads=2, global_states_input_dim=8)
def stable_audio(model, config):
    """The duration and the step of the diffusion are one token, before the others."""
    kind = pipeline("stable_audio.pipeline_stable_audio.StableAudioPipeline")
    owner = SimpleNamespace(transformer=model)
    states = torch.zeros(1, config.in_channels, LENGTH - 1)
    duration = torch.zeros(1, 1, config.global_states_input_dim)
    assignments(kind.__init__, "self.rotary_embed_dim", self=owner)
    scope = {"self": owner, "latents": states, "audio_duration_embeds": duration}
    return forward(
        model,
        states,
        STEPS,
        encoder_hidden_states=torch.zeros(1, TEXT, config.cross_attention_input_dim),
        encoder_attention_mask=None,
        global_hidden_states=duration,
        rotary_embedding=assignments(kind.__call__, "rotary_embedding", **scope)[
            "rotary_embedding"
        ],
    )


@denoiser("StableAudio3DiTModel", covers="rotary_pos_emb", embed_dim=128, num_memory_tokens=3)
def stable_audio_3(model, config):
    return forward(
        model,
        torch.zeros(1, config.io_channels, LENGTH * config.patch_size),
        torch.arange(config.num_memory_tokens + LENGTH),
        encoder_hidden_states=torch.zeros(1, TEXT, config.cond_token_dim),
        global_hidden_states=torch.zeros(1, config.global_cond_dim),
    )
