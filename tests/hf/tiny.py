"""Small models of any family, with random weights large enough for positions to matter."""

import inspect

import pytest
from packaging.version import Version

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

VOCABULARY, TRAINED = 50, 64

_SIZES = {
    "vocab_size": VOCABULARY,
    "max_position_embeddings": TRAINED,
    "initializer_range": 0.2,
    "init_std": 0.2,
    **dict.fromkeys(("hidden_size", "embedding_size", "word_embed_proj_dim"), 64),
    **dict.fromkeys(("num_attention_heads", "decoder_attention_heads"), 4),
    **dict.fromkeys(("num_key_value_heads", "num_hidden_layers", "decoder_layers"), 2),
    **dict.fromkeys(("intermediate_size", "moe_intermediate_size", "ffn_dim", "hidden_dim"), 32),
    **dict.fromkeys(("shared_expert_intermediate_size", "encoder_ffn_dim", "decoder_ffn_dim"), 32),
    **dict.fromkeys(("num_experts", "num_local_experts", "n_routed_experts"), 4),
    "num_experts_per_tok": 2,
}
_MIXED = {"layer_types": ["sliding_attention", "full_attention"], "sliding_window": 8}
_SPECIAL = {
    "apertus": {"max_position_embeddings": 65536},
    "gpt_oss": {"max_position_embeddings": 131072},
    "ministral3": {"max_position_embeddings": 262144},
    "cohere2": _MIXED,
    "exaone4": _MIXED,
    "gemma3_text": _MIXED,
    "olmo3": _MIXED,
    "ministral": {"head_dim": 16},
    "xglm": {"decoder_start_token_id": 1},
    "mpt": {"max_seq_len": TRAINED},
    "gpt_neo": {"attention_types": [[["global", "local"], 1]]},
    "lfm2": {"layer_types": ["conv", "full_attention"]},
    "smollm3": {"no_rope_layers": [1, 0]},
    "qwen3_next": {
        "layer_types": ["linear_attention", "full_attention"],
        **dict.fromkeys(("linear_key_head_dim", "linear_value_head_dim"), 8),
        **dict.fromkeys(("linear_num_key_heads", "linear_num_value_heads"), 2),
    },
}


def needs(release, reason):
    """A mark that skips a test on the releases of transformers before `release`."""
    too_old = Version(transformers.__version__) < Version(release)
    return pytest.mark.skipif(too_old, reason=f"before transformers {release}, {reason}")


def tiny_config(family, **settings):
    if family not in transformers.CONFIG_MAPPING:
        pytest.skip(f"this transformers has no {family}")
    kind = transformers.CONFIG_MAPPING[family]
    default = kind()
    names = {kind.attribute_map.get(key, key): value for key, value in _SIZES.items()}
    sizes = {key: value for key, value in names.items() if key in vars(default)}
    # In the first releases of transformers 5, a config is not a dataclass.
    if "head_dim" in getattr(kind, "__dataclass_fields__", inspect.signature(kind).parameters):
        sizes["head_dim"] = 16
    # In transformers 5.0, some configs lack the pad_token_id that their models read.
    tokens = {"pad_token_id", *(key for key in vars(default) if key.endswith("_token_id"))}
    sizes |= {key: 1 if key == "pad_token_id" else None for key in tokens}
    return kind(**{**sizes, **_SPECIAL.get(family, {}), **settings})


def auto_class(config):
    causal = config.model_type in ("llama", "gpt_neox", "gpt2")
    return transformers.AutoModelForCausalLM if causal else transformers.AutoModel


def tiny_model(family, **settings):
    config = tiny_config(family, **settings)
    torch.manual_seed(0)
    return auto_class(config).from_config(config).eval()


def tokens(length, batch=2):
    generator = torch.Generator().manual_seed(length)
    return torch.randint(3, VOCABULARY, (batch, length), generator=generator)


def output(model, length=20, **inputs):
    """The logits or last hidden states for a fixed batch."""
    ids = tokens(length)
    if model.config.is_encoder_decoder:
        inputs["decoder_input_ids"] = ids
    with torch.no_grad():
        return model(input_ids=ids, **inputs)[0]
