"""Every model type of transformers that has a rotary module, with a config that it can run."""

import copy
import functools
import inspect
import re
from importlib import import_module
from pathlib import Path

from configs.hollow import transformers

_BUILDS_ROTARY = re.compile(r"(= |^ +)\w*(Rotary|Rope|RoPE)\w*Embedding\w*\(", re.MULTILINE)

# Types whose rotation lives in their attention layers, or whose class names no config of its own.
_OWNERS = {
    "codegen": "codegen.CodeGenModel",
    "deepseek_v4": "deepseek_v4.DeepseekV4Model",
    "gptj": "gptj.GPTJModel",
    "idefics": "idefics.IdeficsModel",
    "kyutai_speech_to_text": "kyutai_speech_to_text.KyutaiSpeechToTextModel",
    "lightglue": "lightglue.LightGlueForKeypointMatching",
    "moshi": "moshi.MoshiModel",
    "recurrent_gemma": "recurrent_gemma.RecurrentGemmaModel",
    "roformer": "roformer.RoFormerEncoder",
    "sam3_vit_model": "sam3.Sam3ViTLayer",
    "seamless_m4t": "seamless_m4t.SeamlessM4TConformerEncoder",
    "t5_gemma_module": "t5gemma.T5GemmaEncoder",
    "vjepa2": "vjepa2.VJEPA2Encoder",
    "wav2vec2-bert": "wav2vec2_bert.Wav2Vec2BertEncoder",
    "wav2vec2-conformer": "wav2vec2_conformer.Wav2Vec2ConformerEncoder",
}
# Types that have a config class of their own, and run on another type's model.
_BORROWERS = (
    *("exaone", "internlm3", "iquestcoder", "param2moe", "sarvam_mla", "sarvam_moe"),
    *("mimi_decoder", "mimi_encoder"),
    *("pocket_tts_audio_tokenizer_decoder", "pocket_tts_audio_tokenizer_encoder"),
)
# These build their rotary module from a nested config, whose own type is in the sweep.
_WRAPPERS = ("diffusion_gemma", "t5gemma")

_EXPERTS = {"moe_intermediate_size": 8, "num_experts_per_tok": 1}
_MIXED = {"layer_types": ["linear_attention", "full_attention"] * 16}
_HALF_TURNS = {"rope_parameters": {"rope_type": "default", "partial_rotary_factor": 0.5}}
_INDEXER = {"n_heads": 2, "kv_heads": 1, "head_dim": 256, "budget": 16, "compress_ratio": 4}
# What some default configs lack to run at all, or to have any layer that rotates.
_REPAIRS = {
    "bamba": {"attn_layer_indices": [9, 18, 27]},
    "chameleon": {"vocabulary_map": {"<image>": 1}},
    "cohere_compass_text": {
        "rope_parameters": {"full_attention": {"rope_type": "default", "rope_theta": 5e4}}
    },
    "dbrx": {"attn_config": {"rope_theta": 1e4, "clip_qkv": 8.0}},
    "deepseek_ocr2_text": {"mlp_layer_types": ["dense"] * 32},
    "diffusion_gemma_text": {"num_experts": 2, "top_k_experts": 1, "moe_intermediate_size": 8},
    "dots1": {"n_routed_experts": 2, "n_shared_experts": 1, **_EXPERTS},
    "esm": {"vocab_size": 33, "pad_token_id": 1, "position_embedding_type": "rotary"},
    "gemma4_text": {"hidden_size_per_layer_input": 0},
    "glm4v_moe_text": {"head_dim": 128},
    "glm4v_text": _HALF_TURNS,
    "glm_image_text": _HALF_TURNS,
    "granitemoehybrid": {"position_embedding_type": "rope", **_MIXED},
    "hunyuan_v1_dense": {"head_dim": 128},
    "hunyuan_v1_moe": {"head_dim": 128},
    "lfm2_moe": {"layer_types": ["conv", "full_attention"] * 16},
    "ministral": {"head_dim": 128},
    "moonshine_streaming": {"num_key_value_heads": 8},
    "nemotron": {"num_key_value_heads": 8},
    "qwen3_omni_moe_talker_text": {"shared_expert_intermediate_size": 8, "head_dim": 128},
    "qwen3_omni_moe_text": {"head_dim": 128},
    "qwen4_exp_text": {f"indexer_{key}": value for key, value in _INDEXER.items()},
    "seamless_m4t": {"position_embeddings_type": "rotary"},
    "step3p5": {"sliding_window": 512},
    "t5_gemma_module": {"dropout_rate": 0.0},
    "t5gemma2_decoder": {"dropout_rate": 0.0},
    "t5gemma2_text": {"dropout_rate": 0.0},
    "wav2vec2-bert": {"position_embeddings_type": "rotary"},
    "wav2vec2-conformer": {"position_embeddings_type": "rotary"},
    "zamba2": {"use_mem_rope": True},
}


# Their rows are formulas, which tests/sweeps/test_families.py holds to their code.
PROBED = {"clvp_encoder", "gemma4_vision", "lightglue", "neucodec", "xcodec2"}
NOT_UNDERSTOOD = {
    "esmfold2",
    "hunyuan_vl_text",
    "mistral_large4_text",
    "molmo3",
    "musicflamingo",
    "nanochat",
    "vjepa2",
}


def each(names, check):
    """Run `check` on every name, and report all that fail. Listing the names takes seconds, so
    they are not parameters, which pytest would list even to run another file."""
    failures = {}
    for name in names:
        try:
            check(name)
        except Exception as error:
            failures[name] = f"{type(error).__name__}: {error}"[:200]
    assert not failures, "\n".join(f"{name}: {text}" for name, text in failures.items())


def understood():
    return [name for name in rotary_types() if name not in NOT_UNDERSTOOD | PROBED]


@functools.cache
def rotary_types():
    """For each model type, the class that builds its rotary module, and its config class."""
    found = {}
    for file in sorted((Path(transformers.__file__).parent / "models").glob("*/modeling_*.py")):
        source = file.read_text("utf-8")
        if "Rotary" not in source and "RopePosition" not in source:
            continue
        for text in filter(_BUILDS_ROTARY.search, source.split("\nclass ")[1:]):
            module = import_module(f"transformers.models.{file.parent.name}.{file.stem}")
            owner = getattr(module, re.match(r"\w+", text)[0])
            given = inspect.signature(owner.__init__).parameters["config"].annotation
            config = getattr(owner, "config_class", None) or given
            if model_type := getattr(config, "model_type", None):
                found.setdefault(model_type, (owner, config))
    for model_type, path in _OWNERS.items():
        folder, name = path.split(".")
        module = import_module(f"transformers.models.{folder}.modeling_{folder}")
        configs = (kind for kind in vars(module).values() if _is_config(kind, model_type))
        found[model_type] = getattr(module, name), next(configs)
    for model_type in _BORROWERS:
        config = transformers.CONFIG_MAPPING[model_type]
        found[model_type] = transformers.MODEL_MAPPING[config], config
    return {name: found[name] for name in sorted(found) if name not in _WRAPPERS}


def runnable_config(model_type, **changes):
    settings = copy.deepcopy(_REPAIRS.get(model_type, {}) | changes)
    return rotary_types()[model_type][1](**settings)


def _is_config(kind, model_type):
    is_config = isinstance(kind, type) and issubclass(kind, transformers.PreTrainedConfig)
    return is_config and kind.model_type == model_type
