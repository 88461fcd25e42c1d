"""Translating the scaling keys of Meta's, Mistral's and DeepSeek's code into transformers'."""

from dataclasses import replace
from typing import Any

from posenc.checkpoints.configs.rope_scaling import LENGTH, ORIGINAL, has_parameters
from posenc.checkpoints.configs.settings import Settings


def with_scaling(settings: Settings) -> Settings:
    """Add a rope_scaling to `settings` if the config gives a scaling in its publisher's keys."""
    family, scaling = settings.family, None
    if has_parameters(settings):
        return settings
    if family.uses("yarn") and settings.has("yarn"):
        scaling = _mistral(settings)
    elif family.uses("use_scaled_rope") and settings.flag("use_scaled_rope"):
        scaling = _meta(settings)
    elif family.uses("rope_factor"):
        scaling = _deepseek(settings)
    if scaling is None:
        return settings
    prefix = settings.scopes[-1][0]
    return replace(settings, scopes=[*settings.scopes, (prefix, {"rope_scaling": scaling})])


def _meta(settings: Settings) -> dict[str, Any]:
    # Llama 4 changed two of the constants. It is the only Llama with experts.
    factor, high = (16, 1) if settings.has("moe_args") else (8, 4)
    if not settings.has("rope_scale_factor"):
        settings.assume(
            "value",
            f"use_scaled_rope means Llama 3's scaling with the factor of Meta's code, {factor}; "
            "the config.json that Meta publishes for Llama 3.2 1B and 3B has 32 instead",
        )
    return {
        "rope_type": "llama3",
        "factor": settings.number("rope_scale_factor") or factor,
        "low_freq_factor": 1,
        "high_freq_factor": settings.number("high_freq_factor") or high,
        ORIGINAL: 8192,
    }


def _mistral(settings: Settings) -> dict[str, Any]:
    return {
        "rope_type": "yarn",
        "factor": settings.number("yarn.factor"),
        ORIGINAL: settings.integer(f"yarn.{ORIGINAL}"),
        "beta_fast": settings.number("yarn.beta"),
        "beta_slow": settings.number("yarn.alpha"),
        "attention_factor": 1 if settings.flag("yarn.apply_scale") is False else None,
    }


def _deepseek(settings: Settings) -> dict[str, Any] | None:
    """DeepSeek's code scales only if its length is above the trained one, as it is by default."""
    original = settings.need("original_seq_len")
    values = {key: settings.number(key) for key in ("beta_fast", "beta_slow", "mscale")}
    scaling = {"rope_type": "yarn", "factor": settings.number("rope_factor"), ORIGINAL: original}
    if (settings.integer(LENGTH) or original + 1) <= original:
        return None
    return scaling | values | {"mscale_all_dim": values["mscale"]}
