"""Any model type of transformers, shrunk from its default config until it builds in a moment."""

import copy
import importlib
import inspect
import re

from configs.hollow import without_weights
from configs.sweep import _REPAIRS
from hf.tiny import torch, transformers

TRAINED, WINDOW, VOCABULARY = 32, 8, 48

_LENGTH = "max_position_embeddings|n_positions|max_seq_len|max_(target|source)_positions"
_LAYERS = r"(num_|n_|.*coder_)(hidden_)?layers?|depth|layers"
_HEADS = r"(?!mamba)(.*_)?(attention_heads|heads?)"
# The first pattern that a key matches gives its largest value.
_LARGEST = {
    _LENGTH: TRAINED,
    "model_max_length|context_length": TRAINED,
    "original_max_position_embeddings": TRAINED // 2,
    "sliding_window(_size)?|attention_(window|chunk)(_size)?|local_attention": WINDOW,
    r".*vocab_size.*": VOCABULARY,
    r".*(intermediate|ffn|mlp|inner|feed_?forward).*_(size|dim)(_mlp)?|d_ff|dff|.*expert_dim": 16,
    r".*lora_rank": 16,
    r"(?!index).*(experts?_per_tok.*|top_?k(_experts)?|selected_experts)": 2,
    r"(num|n)_(local_|routed_)?experts|moe_num_experts|zero_expert_num": 4,
    r"n_group|topk_group|num_expert_group": 1,
    r"(mamba_)?chunk_size|(ssm_|mamba_d_)?state(_size)?": 8,
    r"codebook_size|num_experts_.*|moe_k": 4,
    r"encoder_hash_byte_group_vocab|base_channels": 32,
    r"num_kv_shared_layers|num_nextn_predict_layers": 0,
}
# What the patterns leave wrong or too large, by model type.
_SPECIAL = {
    "deepseek_v2": {"num_experts_per_tok": 2},
    "esm": {"vocab_size": VOCABULARY},
    "xmod": {"default_language": "en_XX"},
    "mamba2": {"num_heads": 2, "head_dim": 16, "hidden_size": 16},
    "xlstm": {"hidden_size": 128, "embedding_dim": 128, "num_heads": 2, "num_blocks": 2},
    "kolibri1_1": {"index_layers": [4]},
    **{name: {"num_codebooks": 1} for name in ("musicgen_decoder", "musicgen_melody_decoder")},
    "rwkv": {"hidden_size": 16, "attention_hidden_size": 16},
    "mimo_v2_flash": {"num_key_value_heads": 1},
    "pix2struct_text_model": {"initializer_range": 0.02},
    "gemma3n_text": {"laurel_rank": 4, "hidden_size_per_layer_input": 4, "intermediate_size": 16},
    "emu3": {"vocabulary_map": {"<image>": 1}},
}
_MOST_VALUES = 100_000_000


def default_config(name):
    settings = copy.deepcopy(_REPAIRS.get(name, {}))
    return transformers.CONFIG_MAPPING[name](**settings).to_dict()


def _shrunk(config, depth, narrow):
    """`depth` is the most layers, and `narrow` whether to leave two heads of the same width."""
    small = copy.deepcopy(config | _SPECIAL.get(config.get("model_type"), {}))
    config = copy.deepcopy(small)
    layers = next((v for k, v in config.items() if re.fullmatch(_LAYERS, k) and type(v) is int), 0)
    heads = next((v for k, v in config.items() if re.fullmatch(_HEADS, k) and type(v) is int), 0)
    heads = config.get("num_attention_heads") or heads
    for key, value in config.items():
        largest = next((n for pattern, n in _LARGEST.items() if re.fullmatch(pattern, key)), None)
        if isinstance(value, dict) and key == "per_layer_config":
            small[key] = {i: own for i, own in value.items() if int(i) < depth}
        elif isinstance(value, dict) and all(isinstance(name, str) for name in value):
            repairs = _REPAIRS.get(value.get("model_type"), {})
            small[key] = _shrunk(value | repairs, depth, narrow)
        elif isinstance(value, list) and len(value) == layers > depth:
            small[key] = value[:depth]
        elif type(value) is not int:
            continue
        elif re.fullmatch(r".*token_(id|index)|(pad|bos|eos)_index", key):
            small[key] = value if value < 4 else 3
        elif largest is not None:
            small[key] = min(value, largest)
        elif re.fullmatch(_LAYERS, key):
            small[key] = min(value, depth)
        elif narrow and re.fullmatch(_HEADS, key):
            small[key] = min(value, 2)
        elif narrow and heads and re.fullmatch("hidden_size|d_model|n_embd|(emb(ed)?_)?dim", key):
            small[key] = value // heads * min(heads, 2) if value % (2 * heads) == 0 else 128
        elif narrow and re.fullmatch("embedding_size|word_embed_proj_dim|pooler_hidden_size", key):
            small[key] = None
    width = small.get("hidden_size")
    if narrow and width:
        # A state-space layer has heads of its own, which together are a multiple of the width.
        inner = width * (config.get("mamba_expand") or config.get("expand") or 1)
        sizes = {"mamba_d_ssm": inner, "mamba_n_heads": 2, "mamba_num_heads": 2, "n_groups": 1}
        sizes |= dict.fromkeys(("mamba_d_head", "mamba_head_dim"), inner // 2)
        small |= {key: size for key, size in sizes.items() if key in config}
    small |= {k: width or v for k, v in config.items() if small[k] is None and v is not None}
    if "original_max_position_embeddings" in small and "factor" in small:
        small["factor"] = 2.0
    return small


def model_classes(config):
    """The classes that take this config: the base model first, and then the others."""
    package = type(config).__module__.rpartition(".")[0]
    try:
        auto = transformers.MODEL_MAPPING[type(config)]
    except (KeyError, ValueError):
        auto = ()
    found = set(auto if isinstance(auto, tuple) else [auto])
    for name in dir(module := importlib.import_module(package)):
        if re.search("Model|For[A-Z]|coder", name) and not re.search("PreTrained|Output", name):
            kind = getattr(module, name)
            if getattr(kind, "config_class", None) is type(config) and hasattr(kind, "forward"):
                found.add(kind)
    return sorted(
        found, key=lambda kind: ("For" in kind.__name__, len(kind.__name__), kind.__name__)
    )[:3]


def _joined(config):
    """`config` with the output of each tower as wide as the text model."""
    width = (config.get("text_config") or {}).get("hidden_size")
    for part in config.values():
        if width and isinstance(part, dict) and "out_hidden_size" in part:
            part["out_hidden_size"] = width
    return config


def shrunk_model(name, **changes):
    """A model with random weights that runs at its trained length. It raises where none does."""
    config, errors = default_config(name), []
    for depth, narrow in ((2, True), (6, True), (99, True), (2, False)):
        try:
            small = _joined(_shrunk(config, depth, narrow)) | changes
            small = transformers.CONFIG_MAPPING[name].from_dict(small)
            kinds = model_classes(small)
        except Exception as error:
            errors.append(error)
            continue
        for kind in kinds:
            try:
                return _running(kind, small)
            except Exception as error:
                errors.append(error)
    raise Unbuilt(repr(errors[0]) if errors else "transformers has no class for it alone")


def _running(kind, config):
    with without_weights():
        weights = kind(copy.deepcopy(config)).named_parameters(remove_duplicate=False)
    size = sum(weight.numel() for _, weight in weights)
    assert size < _MOST_VALUES, f"{size:,} values"
    torch.manual_seed(0)
    model = kind(copy.deepcopy(config)).eval()
    run(model, TRAINED // 2)
    return model


class Unbuilt(Exception):
    """No shrunk model of this type builds and runs."""


def run(model, length, ids=None):
    """The last hidden states or logits of the text model, for one fixed sequence."""
    if ids is None:
        ids = torch.arange(length)[None] * 7 % (VOCABULARY - 5) + 5
    error = None
    for part in (model, *(p for p in model.modules() if _is_text_part(p, model))):
        accepted = inspect.signature(part.forward).parameters
        inputs = {key: ids for key in ("input_ids", "decoder_input_ids") if key in accepted}
        if "bbox" in accepted:
            inputs["bbox"] = torch.zeros(1, length, 4, dtype=torch.long)
        if "input_ids" not in inputs and "inputs_embeds" in accepted:
            inputs["inputs_embeds"] = torch.eye(VOCABULARY, part.config.hidden_size)[ids]
        inputs |= {"use_cache": False} if "use_cache" in accepted else {}
        inputs |= {"attention_mask": torch.ones_like(ids)} if "attention_mask" in accepted else {}
        try:
            result = part(**inputs)[0]
            assert result.shape[1] >= length or result.ndim == 2, "the output has no tokens"
            return result
        except Exception as failure:
            error = error or failure
    raise error


def _is_text_part(part, model):
    config = model.config.get_text_config(decoder=True)
    is_text = type(getattr(part, "config", None)) is type(config) and part is not model
    return is_text and "input_ids" in inspect.signature(part.forward).parameters
