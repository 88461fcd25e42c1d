"""The transformers of diffusers that rotate the patches of images."""

from types import SimpleNamespace

import torch
from families.probes import tables, unrelated
from families.probes.diffusers_runs import (
    SHAPE,
    TEXT,
    along,
    assignments,
    at,
    cells,
    denoiser,
    forward,
    latents,
    pipeline,
    scattered,
)

tables(r"HunyuanDiT2DModel\.text_embedding_padding")
unrelated(
    "the kind of an input, and the step of a diffusion",
    r"(Qwen|NucleusMoE)TimestepProjEmbeddings\.addition_t_embedding",
    r"Ideogram4Transformer2DModel\.embed_image_indicator",
    r"HunyuanCombinedTimestepTextSizeStyleEmbedding\.style_embedder",
    r"Ideogram4EmbedScalar",
)
unrelated("the embeddings of tokens", r"GlmImageTransformer2DModel\.prior_token_embedding")
unrelated("the size of the whole image", r"PRXResolutionEmbedder")
unrelated("learned queries", r"BriaFibo2PerceiverResampler\.latent_queries")
unrelated("the modulation of a layer", r"JoyImage(EditPlus)?Modulate\.modulate_table")
unrelated(
    "the number of a modulation, which is the same for every token",
    r"ChromaCombinedTimestepTextProjEmbeddings\.mod_proj",
)

IMAGE, PATCHES = SHAPE[1:], 15
WORDS = torch.arange(TEXT)


def centred(rows, columns):
    """The cells of a grid, counted from its middle."""
    return cells(rows, columns) - torch.tensor([(rows + 1) // 2, (columns + 1) // 2])


def in_plane(first, grid):
    return torch.cat([at(len(grid), first), grid], 1)


def with_ids(model, config, **inputs):
    text, image = (scattered(count, len(config.axes_dims_rope)) for count in (TEXT, PATCHES))
    states = torch.zeros(1, PATCHES, config.in_channels)
    sequences = (text, image, torch.cat([text, image]))
    return forward(model, states, *sequences, txt_ids=text, img_ids=image, **inputs)


@denoiser(
    *("FluxTransformer2DModel", "Flux2Transformer2DModel", "ChromaTransformer2DModel"),
    *("BriaTransformer2DModel", "LongCatImageTransformer2DModel", "OvisImageTransformer2DModel"),
    covers="pos_embed",
)
def flux(model, config):
    return with_ids(model, config)


@denoiser("Flux3Transformer2DModel", covers="pos_embed")
def flux3(model, config):
    return with_ids(model, config, target_timestep=torch.ones(1) if config.flow_map else None)


@denoiser("BriaFiboTransformer2DModel", covers="pos_embed")
def fibo(model, config):
    layers = [torch.zeros(1, TEXT, config.text_encoder_dim)] * len(model.caption_projection)
    return with_ids(model, config, text_encoder_layers=layers)


@denoiser(
    "BriaFibo2Transformer2DModel",
    dim=256,
    injection_layer_ids=[0],
    min_num_gist_tokens=8,
    max_num_gist_tokens=16,
    gist_step=4,
)
def fibo2(model, config):
    text = along(torch.arange(config.min_num_gist_tokens) + 1, 1, 0, 0)
    image = in_plane(config.max_num_gist_tokens + 1, cells(*IMAGE))
    states = latents(config.in_channels, IMAGE, config.patch_size)
    words = torch.zeros(1, 2, TEXT, config.cap_feat_dim)
    return forward(model, states, image, torch.cat([text, image]), encoder_hidden_states=words)


@denoiser(
    "Krea2Transformer2DModel",
    covers="rotary_emb",
    num_text_layers=2,
    text_hidden_dim=16,
    text_num_attention_heads=2,
    text_num_key_value_heads=2,
    text_intermediate_size=8,
)
def krea2(model, config):
    ids, states = scattered(TEXT + PATCHES, 3), torch.zeros(1, PATCHES, config.in_channels)
    words = torch.zeros(1, TEXT, config.num_text_layers, config.text_hidden_dim)
    return forward(model, states, ids, position_ids=ids, encoder_hidden_states=words)


@denoiser(
    "HiDreamImageTransformer2DModel",
    covers="pe_embedder",
    also=[{"axes_dims_rope": [32, 20, 12]}],
    caption_channels=[8, 8],
    llama_layers=[0, 0, 0],
    text_emb_dim=8,
    num_routed_experts=0,
)
def hidream(model, config):
    ids = scattered(PATCHES, 3)
    return forward(
        model,
        torch.zeros(1, PATCHES, config.in_channels * config.patch_size**2),
        torch.cat([ids, at(3 * TEXT, 0, 0, 0)]),
        timesteps=torch.ones(1),
        encoder_hidden_states_t5=torch.zeros(1, TEXT, config.caption_channels[0]),
        encoder_hidden_states_llama3=torch.zeros(5, 1, TEXT, config.caption_channels[1]),
        pooled_embeds=torch.zeros(1, config.text_emb_dim),
        img_ids=ids[None],
        img_sizes=torch.tensor([IMAGE]),
        hidden_states_masks=torch.ones(1, PATCHES),
    )


@denoiser("Ideogram4Transformer2DModel", covers="rotary_emb", llm_features_dim=8)
def ideogram4(model, config):
    ids, kinds = scattered(PATCHES, 3), torch.full((1, PATCHES), 2)
    return forward(
        model,
        torch.zeros(1, PATCHES, config.in_channels),
        ids,
        encoder_hidden_states=torch.zeros(1, PATCHES, config.llm_features_dim),
        position_ids=ids[None],
        segment_ids=kinds,
        indicator=kinds,
    )


@denoiser("QwenImageTransformer2DModel", covers="pos_embed")
def qwen_image(model, config):
    second = -1 if config.use_layer3d_rope else 1
    images = [in_plane(number, centred(*IMAGE)) for number in (0, second)]
    return forward(
        model,
        torch.zeros(1, 2 * PATCHES, config.in_channels),
        torch.cat([along(WORDS + max(IMAGE) // 2, 1, 1, 1), *images]),
        img_shapes=[[(1, *IMAGE)] * 2],
        additional_t_cond=torch.zeros(1).long() if config.use_additional_t_cond else None,
        guidance=None,
    )


@denoiser("NucleusMoEImageTransformer2DModel", covers="pos_embed", num_experts=2)
def nucleus(model, config):
    image, text = in_plane(0, centred(*IMAGE)), along(WORDS + max(IMAGE) // 2, 1, 1, 1)
    states = torch.zeros(1, PATCHES, config.in_channels)
    return forward(model, states, image, torch.cat([image, text]), img_shapes=[(1, *IMAGE)])


@denoiser("QwenImage21Transformer2DModel", covers="pos_embed")
def qwen_image_21(model, config):
    text, image = along(WORDS, 1, 1, 1), in_plane(TEXT, centred(4, 6))
    return forward(
        model,
        torch.zeros(1, len(image), config.in_channels),
        *(text, image, torch.cat([text, image])),
        img_shapes=[[(1, 4, 6)]],
        img_mask=torch.arange(TEXT + len(image) // 4)[None] >= TEXT,
    )


@denoiser("Lumina2Transformer2DModel", covers="rope_embedder", hidden_size=192)
def lumina2(model, config):
    text, image = along(WORDS, 1, 0, 0), in_plane(TEXT, cells(*IMAGE))
    states = latents(config.in_channels, IMAGE, config.patch_size)
    return forward(model, states, text, image, torch.cat([text, image]))


@denoiser("LuminaNextDiT2DModel", hidden_size=48)
def lumina_next(model, config):
    made = assignments(
        pipeline("lumina.pipeline_lumina.LuminaPipeline").__call__,
        "image_rotary_emb",
        self=SimpleNamespace(transformer=model),
        linear_factor=1.0,
        ntk_factor=1.0,
    )
    return forward(
        model,
        latents(config.in_channels, IMAGE, config.patch_size),
        cells(*IMAGE),
        crosses=True,
        encoder_mask=torch.ones(1, TEXT),
        image_rotary_emb=made["image_rotary_emb"],
        cross_attention_kwargs={},
    )


@denoiser("ZImageTransformer2DModel", dim=256)
def z_image(model, config):
    text, image = along(torch.arange(32) + 1, 1, 0, 0), cells(2, 4, 8) + torch.tensor([33, 0, 0])
    patch, frames = config.all_patch_size[0], config.all_f_patch_size[0]
    return forward(
        model,
        list(latents(config.in_channels, (2, 4, 8), (frames, patch, patch))),
        *(text, image, torch.cat([image, text])),
        t=torch.ones(1),
        cap_feats=[torch.zeros(TEXT, config.cap_feat_dim)],
        patch_size=patch,
        f_patch_size=frames,
    )


@denoiser("CogView4Transformer2DModel", covers="rope")
def cogview4(model, config):
    image = cells(*IMAGE) * torch.tensor(config.rope_axes_dim) // torch.tensor(IMAGE)
    states = latents(config.in_channels, IMAGE, config.patch_size)
    return forward(model, states, torch.cat([at(TEXT, 0, 0), image]))


@denoiser("GlmImageTransformer2DModel", covers="rope", prior_vq_quantizer_codebook_size=4)
def glm_image(model, config):
    return forward(
        model,
        latents(config.in_channels, IMAGE, config.patch_size),
        torch.cat([at(TEXT, 0, 0), cells(*IMAGE)]),
        prior_token_id=torch.zeros(1, PATCHES).long(),
        prior_token_drop=torch.zeros(1, PATCHES).bool(),
    )


@denoiser(
    "HunyuanImageTransformer2DModel",
    covers="rope",
    also=[{"patch_size": [1, 1, 1], "rope_axes_dim": [16, 56, 56]}],
)
def hunyuan_image(model, config):
    shape = SHAPE[-len(config.patch_size) :]
    positions = torch.cat([cells(*shape), torch.zeros(TEXT, len(shape))])
    return forward(model, latents(config.in_channels, shape, config.patch_size), positions)


@denoiser(
    "HunyuanDiT2DModel",
    covers="pos_embed",
    also=[{"attention_head_dim": 24, "hidden_size": 48}],
    hidden_size=176,
    cross_attention_dim_t5=16,
    text_len=3,
    text_len_t5=4,
)
def hunyuan_dit(model, config):
    # The keys of the pool would differ by its table, as if they were rotated.
    model.time_extra_emb.pooler.positional_embedding.zero_()
    made = assignments(
        pipeline("hunyuandit.pipeline_hunyuandit.HunyuanDiTPipeline").__call__,
        *("grid_height", "grid_width", "base_size", "grid_crops_coords", "image_rotary_emb"),
        self=SimpleNamespace(transformer=model),
        height=64 * config.patch_size,
        width=64 * config.patch_size,
        device="cpu",
    )
    return forward(
        model,
        latents(config.in_channels, (8, 8), config.patch_size),
        cells(8, 8) / 8 * (64 // config.patch_size),
        crosses=True,
        encoder_hidden_states=torch.zeros(1, config.text_len, config.cross_attention_dim),
        text_embedding_mask=torch.ones(1, config.text_len),
        encoder_hidden_states_t5=torch.zeros(1, config.text_len_t5, config.cross_attention_dim_t5),
        text_embedding_mask_t5=torch.ones(1, config.text_len_t5),
        image_meta_size=torch.ones(1, 6),
        style=torch.zeros(1).long(),
        image_rotary_emb=made["image_rotary_emb"],
    )


@denoiser(
    "PRXTransformer2DModel",
    covers="pe_embedder",
    also=[{"axes_dim": [24, 40]}, {"hidden_size": 96, "num_heads": 3, "axes_dim": [12, 20]}],
    hidden_size=128,
)
def prx(model, config):
    states, image = latents(config.in_channels, IMAGE, config.patch_size), cells(*IMAGE)
    return forward(model, states, image, torch.cat([at(TEXT, 0, 0), image]))


@denoiser("JoyImageEditTransformer3DModel", also=[{"rope_type": "mrope"}], hidden_size=256)
def joy_image(model, config):
    text = along(WORDS + max(SHAPE), 1, 1, 1) * (config.rope_type == "mrope")
    states = latents(config.in_channels, SHAPE, config.patch_size)
    return forward(model, states, torch.cat([cells(*SHAPE), text]))


@denoiser("JoyImageEditPlusTransformer3DModel", hidden_size=256)
def joy_image_plus(model, config):
    states = torch.zeros(1, 2 * PATCHES, config.in_channels, *config.patch_size)
    positions = torch.cat([cells(*SHAPE), at(TEXT, 0, 0, 0)])
    return forward(model, states, positions, shape_list=[[(1, *IMAGE)] * 2])


@denoiser(
    *("MiniMaxH3Transformer3DModel", "MiniMaxH3ImageTransformer2DModel"),
    covers="rope",
    also=[{"rope_freq_dim": 12}],
    hidden_size=16,
    time_embed_hidden_dim=8,
)
def minimax_h3(model, config):
    order, ids = torch.arange(TEXT + PATCHES), scattered(TEXT + PATCHES, 3)
    if "audio_in_channels" in config:
        sound = torch.zeros(1, 2, config.audio_in_channels)
        inputs = {"audio_hidden_states": sound, "audio_indices": order[-2:]}
        inputs["video_indices"] = patches = order[TEXT:-2]
    else:
        inputs = {"pdd_step_index": 0, "image_indices": (patches := order[TEXT:])}
    return forward(
        model,
        torch.zeros(1, len(patches), model.proj_in.in_features),
        ids,
        position_ids=ids,
        timestep_indices=0 * order,
        token_tags=0 * order,
        text_indices=order[:TEXT],
        **inputs,
    )
