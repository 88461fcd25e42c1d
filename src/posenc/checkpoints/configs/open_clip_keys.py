"""The keys that open_clip takes in each section. It refuses a config that has any other."""

_WHOLE = """
    audio_cfg custom_text embed_dim init_logit_bias init_logit_scale multimodal_cfg
    nonscalar_logit_scale output_dict quick_gelu text_cfg vision_cfg
"""
_TEXT = """
    act_kwargs attention_bias attention_mode attn_gated block_type bos_id context_length
    correct_cls_mask embed_cls eos_id final_ln_after_pool freeze_pad_embed gate_bias heads
    hf_model_config hf_model_dtype hf_model_name hf_model_pretrained hf_pooler_type hf_proj_type
    hf_tokenizer_name layers ls_init_value mlp_bias mlp_ratio mlp_type no_causal_mask norm_eps
    norm_kwargs norm_placement norm_type output_tokens pad_id pool_type pos_embed pre_norm proj_bias
    proj_type qk_norm reg_tokens rope_temperature scale_attn scale_attn_inner scale_fc scale_heads
    scaled_cosine_attn text_arch tiktoken_bpe_path tiktoken_config_path tiktoken_name
    tokenizer_kwargs tokenizer_mode tokenizer_type use_pad_mask value_residual variable_text
    vocab_size width zero_init_residual
"""
_DECODER = _TEXT + "attn_pooler_heads cross_attn_ratio dim_head n_queries tie_lm_head"
_IMAGE = """
    act_kwargs attentional_pool attn_pooler_heads attn_pooler_queries block_type final_ln_after_pool
    head_width image_seq_len image_size layers ls_init_value mlp_ratio naflex_patch_interp no_ln_pre
    norm_kwargs output_tokens patch_dropout patch_size pool_type pos_embed_type qk_norm scale_attn
    scale_attn_inner scale_fc scale_heads scaled_cosine_attn timm_drop timm_drop_path
    timm_model_kwargs timm_model_name timm_model_pretrained timm_pool timm_proj timm_proj_bias width
"""

# By the name of a row in families/open_clip.toml.
KEYS = {
    "whole": _WHOLE.split(),
    "text": _TEXT.split(),
    **dict.fromkeys(("coca", "mammut"), _DECODER.split()),
    **dict.fromkeys(("vit", "resnet"), _IMAGE.split()),
}
