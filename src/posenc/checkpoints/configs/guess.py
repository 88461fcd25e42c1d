"""Guessing the family of a config whose model_type is missing or is not in the table."""

import re
from dataclasses import replace

from posenc.checkpoints.configs import families
from posenc.checkpoints.configs.families import Family
from posenc.checkpoints.configs.settings import Settings
from posenc.checkpoints.configs.values import architecture

_ROTARY = re.compile(r"(?<![a-z])m?rope|rotary")
_ROTARY_SWITCH = re.compile(r"use_(rope|rotary\w*)")
_RELATIVE = re.compile(r"relative|rel_pos|alibi|sinusoid")
_KIND_DESCRIPTIONS = {
    "rope": "RoPE",
    "learned": "a learned table",
    "alibi": "ALiBi",
    "t5": "T5's buckets",
    "sinusoidal": "the original sinusoids",
}
_KIND_BY_EMBEDDING_TYPE = {"absolute": "learned", "rotary": "rope", "nope": "none"}


def looks_like_a_model(settings: Settings) -> bool:
    sized = settings.has("num_attention_heads") or settings.has("head_dim")
    return sized or _has_rotary_keys(settings)


def family_by_keys(settings: Settings, named: Family | None) -> Family | None:
    """Recognise a publisher's own format by its keys. `named` is the model_type's family."""
    config = settings.scopes[0][1]
    if "_class_name" in config or (named and (named.kind != "rope" or "hidden_size" in config)):
        return None
    # A converter may add a model_type but keep the original code's keys, and with them its layout.
    keys = " ".join(map(str, config)) + (" rope" if named else "")
    for family in families.with_key_patterns():
        if all(re.search(rf"\b({pattern})\b", keys) for pattern in family.key_patterns):
            settings.record.keys_known = False
            reason = f"its keys are those of {family.name}, whose layout and defaults are taken"
            settings.assume("family", reason)
            return family
    return None


def guess_family(settings: Settings, model_type: str | None) -> Family:
    """Guess the family. Its kind is "unknown" unless a key or the saved class shows the scheme."""
    name = model_type[:100] if model_type else "this model"
    settings.record.keys_known = False
    family = replace(Family().changed({"like": "guess"}), name=name)
    settings = settings.of(family)
    kind = _guess_kind(settings)
    if (model_type is None or kind is None) and (named := family_by_class(settings)):
        settings.assume("family", f"the family is {named.name}, from the name in architectures")
        return named
    if kind is None:
        note = "is not in the table of families, and its config does not say what it uses"
        return replace(family, kind="unknown", note=note)
    if kind == "rope" and _lists_axes(settings):
        family = family.changed({"like": "diffusion"})
    elif kind == "rope" and _takes_patches(settings):
        note = "is not in the table of families, and its config does not say how its axes rotate"
        return replace(family, kind="unknown", note=note)
    elif settings.has("qk_rope_head_dim"):
        family = family.changed({"like": "latent"})
    reading = _KIND_DESCRIPTIONS.get(kind, "no positions")
    if kind == "rope" and not settings.has("rope_interleave"):
        reading += f" with the {family.layout} layout"
    known = f"{name} is not in the table of families" if model_type else "there is no model_type"
    settings.assume("family", f"{known}, so it is read as {reading}; check its code")
    return replace(family, kind=kind)


def _guess_kind(settings: Settings) -> str | None:
    if stated := settings.word("position_embedding_type"):
        kind = _KIND_BY_EMBEDDING_TYPE.get(stated, stated)
        return kind if kind in (*_KIND_DESCRIPTIONS, "none") else None
    if settings.word("alibi") in ("true", "1"):
        return "alibi"
    if settings.has("relative_attention_num_buckets"):
        return "t5"
    if _has_rotary_keys(settings):
        return "rope"
    # A length alone does not imply a learned table, so look for BERT's or GPT-2's set of keys.
    config = settings.scopes[0][1]
    tables = ({"type_vocab_size", "max_position_embeddings"}, {"n_embd", "n_positions"})
    has_table = any(all(config.get(key) for key in keys) for keys in tables)
    is_relative = any(_RELATIVE.search(str(key)) and value for key, value in config.items())
    return "learned" if has_table and settings.has("hidden_size") and not is_relative else None


def _has_rotary_keys(settings: Settings) -> bool:
    config = {str(key): value for key, value in settings.scopes[0][1].items()}
    if any(_ROTARY_SWITCH.fullmatch(key) and value is False for key, value in config.items()):
        return False
    return any(_ROTARY.search(key) and value not in (None, False) for key, value in config.items())


def _lists_axes(settings: Settings) -> bool:
    """Whether the config divides the channels of a head among axes, as diffusion models do."""
    widths = settings.numbers("axes_dims") if settings.has("head_dim") else None
    return bool(widths) and sum(widths or ()) == settings.integer("head_dim")


def _takes_patches(settings: Settings) -> bool:
    """Whether this is a model of images or video, whose positions have several axes."""
    diffusion = settings.word("_class_name") or ""
    if "1d" in diffusion or settings.has("vocab_size") or settings.has("num_key_value_heads"):
        return False
    return bool(diffusion) or settings.has("patch_size")


def family_by_class(settings: Settings) -> Family | None:
    """The family that the class in `architectures` is named after."""
    stem = re.split("For[A-Z]|LMHead|Model", architecture(settings.scopes[0][1]))[0].lower()
    matches = (name for name in families.names() if name.replace("-", "").replace("_", "") == stem)
    return families.find(next(matches, None))
