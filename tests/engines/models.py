"""The tiny models that are run in llama.cpp, by the GGUF architecture that they convert to.

Each is its class, the family of its text model, and settings beyond those of `hf.tiny`.
"""

FULL, SLIDING, LINEAR = "full_attention", "sliding_attention", "linear_attention"


def windows(period):
    types = [SLIDING] * (period - 1) + [FULL]
    return {"num_hidden_layers": period, "layer_types": types, "sliding_window": 32}


def rope(**parameters):
    return {"rope_parameters": {"rope_type": "default", "rope_theta": 500.0, **parameters}}


def yarn(**parameters):
    stretch = {"rope_type": "yarn", "factor": 2.0, "original_max_position_embeddings": 64}
    return rope(**stretch, **parameters) | {"max_position_embeddings": 128}


LLAMA3 = {"rope_type": "llama3", "low_freq_factor": 1.0, "high_freq_factor": 4.0}
LLAMA3 = rope(**LLAMA3, factor=2.0, original_max_position_embeddings=32)
GROUPS = {"n_group": 1, "topk_group": 1, "first_k_dense_replace": 1, "n_shared_experts": 1}
GROUPS |= {"scoring_func": "sigmoid", "num_nextn_predict_layers": 0}
LATENT = GROUPS | {"num_key_value_heads": 4, "kv_lora_rank": 32, "q_lora_rank": 32, "head_dim": 8}
LATENT |= {"qk_rope_head_dim": 8, "qk_nope_head_dim": 16, "v_head_dim": 16}
HYBRID = {"num_hidden_layers": 4, "layer_types": [LINEAR] * 3 + [FULL], "head_dim": 64}
HYBRID |= dict.fromkeys(("linear_key_head_dim", "linear_value_head_dim"), 16)
HYBRID |= dict.fromkeys(("linear_num_key_heads", "linear_num_value_heads"), 2)
MROPE = {"mrope_section": [3, 3, 2], "mrope_interleaved": True}
QWEN2_VL = rope(mrope_section=[2, 3, 3]) | {"rms_norm_eps": 1e-6}
GEMMA4 = windows(2) | {
    "global_head_dim": 32,
    "hidden_size_per_layer_input": 0,
    "num_experts": None,
    "initializer_range": 0.05,
}
MINISTRAL = yarn(mscale=1.0, mscale_all_dim=1.0, llama_4_scaling_beta=0.1)

MODELS = {
    "apertus": [("ApertusForCausalLM", "apertus", LLAMA3 | {"max_position_embeddings": 64})],
    "arcee": [("ArceeForCausalLM", "arcee", rope())],
    "bert": [("BertModel", "bert", {})],
    "cohere2": [("Cohere2ForCausalLM", "cohere2", windows(4) | {"rotary_pct": 1.0})],
    "command-r": [("CohereForCausalLM", "cohere", {"model_max_length": 64})],
    "deepseek2": [
        ("DeepseekV3ForCausalLM", "deepseek_v3", LATENT | yarn(mscale=1.0, mscale_all_dim=1.0)),
        (
            "DeepseekV2ForCausalLM",
            "deepseek_v2",
            LATENT | yarn(mscale=0.7, mscale_all_dim=0.7) | {"scoring_func": "softmax"},
        ),
        ("Glm4MoeLiteForCausalLM", "glm4_moe_lite", LATENT | {"norm_topk_prob": True}),
    ],
    "dots1": [("Dots1ForCausalLM", "dots1", GROUPS | {"num_key_value_heads": 4})],
    "ernie4_5": [("Ernie4_5ForCausalLM", "ernie4_5", {})],
    "ernie4_5-moe": [
        (
            "Ernie4_5_MoeForCausalLM",
            "ernie4_5_moe",
            {"moe_num_experts": 4, "moe_k": 2, "moe_num_shared_experts": 0},
        )
    ],
    "exaone4": [
        ("Exaone4ForCausalLM", "exaone4", {"sliding_window": None, "layer_types": [FULL] * 2}),
        (
            "Exaone4ForCausalLM",
            "exaone4",
            windows(4)
            | {
                "num_hidden_layers": 64,
                "initializer_range": 0.05,
                "layer_types": windows(4)["layer_types"] * 16,
            },
        ),
    ],
    "gemma": [("GemmaForCausalLM", "gemma", {})],
    "gemma2": [("Gemma2ForCausalLM", "gemma2", windows(2) | {"query_pre_attn_scalar": 16})],
    "gemma3": [
        ("Gemma3ForCausalLM", "gemma3_text", windows(6) | {"query_pre_attn_scalar": 16}),
        (
            "Gemma3ForConditionalGeneration",
            "gemma3_text",
            windows(6) | {"query_pre_attn_scalar": 16},
        ),
    ],
    "gemma4": [("Gemma4ForCausalLM", "gemma4_text", GEMMA4)],
    "glm4": [("Glm4ForCausalLM", "glm4", {})],
    "glm4moe": [("Glm4MoeForCausalLM", "glm4_moe", GROUPS | {"head_dim": 16})],
    "gpt-oss": [("GptOssForCausalLM", "gpt_oss", windows(2) | yarn())],
    "gpt2": [("GPT2LMHeadModel", "gpt2", {"n_ctx": 64})],
    "granite": [("GraniteForCausalLM", "granite", {"attention_multiplier": 0.25})],
    "granitemoe": [("GraniteMoeForCausalLM", "granitemoe", {"attention_multiplier": 0.25})],
    "hunyuan-dense": [("HunYuanDenseV1ForCausalLM", "hunyuan_v1_dense", {"head_dim": 16})],
    "lfm2": [("Lfm2ForCausalLM", "lfm2", {})],
    "llama": [
        ("LlamaForCausalLM", "llama", rope()),
        ("LlamaForCausalLM", "llama", LLAMA3),
        ("MistralForCausalLM", "mistral", {"sliding_window": None}),
        ("MixtralForCausalLM", "mixtral", {"head_dim": 16}),
    ],
    "llama4": [
        (
            "Llama4ForCausalLM",
            "llama4_text",
            {"num_hidden_layers": 4, "intermediate_size_mlp": 32, "num_experts_per_tok": 1},
        )
    ],
    "minimax-m2": [
        (
            "MiniMaxM2ForCausalLM",
            "minimax_m2",
            rope(partial_rotary_factor=0.5) | {"rotary_dim": 8, "scoring_func": "sigmoid"},
        )
    ],
    "mistral3": [
        ("Ministral3ForCausalLM", "ministral3", MINISTRAL),
        ("Mistral3ForConditionalGeneration", "mistral", {"sliding_window": None}),
    ],
    "modern-bert": [
        (
            "ModernBertModel",
            "modernbert",
            {
                "num_hidden_layers": 3,
                "local_attention": 32,
                "global_attn_every_n_layers": 3,
                "layer_norm_eps": 1e-5,
            },
        )
    ],
    "nemotron": [("NemotronForCausalLM", "nemotron", {})],
    "olmo": [("OlmoForCausalLM", "olmo", {})],
    "olmo2": [("Olmo2ForCausalLM", "olmo2", {}), ("Olmo3ForCausalLM", "olmo3", windows(4))],
    "olmoe": [("OlmoeForCausalLM", "olmoe", {"num_key_value_heads": 4})],
    "phi2": [("PhiForCausalLM", "phi", {"num_key_value_heads": 4, "intermediate_size": 256})],
    "phi3": [("Phi3ForCausalLM", "phi3", {"original_max_position_embeddings": 64})],
    "qwen2": [("Qwen2ForCausalLM", "qwen2", rope())],
    "qwen2moe": [("Qwen2MoeForCausalLM", "qwen2_moe", {})],
    "qwen2vl": [
        ("Qwen2VLForConditionalGeneration", "qwen2_vl_text", QWEN2_VL),
        ("Qwen2_5_VLForConditionalGeneration", "qwen2_5_vl_text", QWEN2_VL),
    ],
    "qwen3": [("Qwen3ForCausalLM", "qwen3", rope())],
    "qwen35": [("Qwen3_5ForConditionalGeneration", "qwen3_5_text", HYBRID | rope(**MROPE))],
    "qwen35moe": [
        ("Qwen3_5MoeForConditionalGeneration", "qwen3_5_moe_text", HYBRID | rope(**MROPE))
    ],
    "qwen3moe": [("Qwen3MoeForCausalLM", "qwen3_moe", {"norm_topk_prob": True})],
    "qwen3next": [("Qwen3NextForCausalLM", "qwen3_next", HYBRID)],
    "qwen3vl": [("Qwen3VLForConditionalGeneration", "qwen3_vl_text", rope(**MROPE))],
    "seed_oss": [("SeedOssForCausalLM", "seed_oss", {})],
    "smollm3": [
        ("SmolLM3ForCausalLM", "smollm3", {"num_hidden_layers": 4, "no_rope_layers": [1, 1, 1, 0]})
    ],
    "stablelm": [("StableLmForCausalLM", "stablelm", {"partial_rotary_factor": 0.5})],
    "starcoder2": [("Starcoder2ForCausalLM", "starcoder2", {})],
    "bloom": [("BloomForCausalLM", "bloom", {})],
    "starcoder": [("GPTBigCodeForCausalLM", "gpt_bigcode", {})],
    "t5encoder": [("T5EncoderModel", "t5", {"d_kv": 16, "d_ff": 32})],
}
