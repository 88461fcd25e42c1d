"""The best reading of a config whose family is not in the table."""

import re
from dataclasses import replace

from posenc.checkpoints.configs import families
from posenc.checkpoints.configs.families import Family
from posenc.checkpoints.configs.settings import Settings

_ROTARY = re.compile(r"(?<![a-z])m?rope|rotary")
_KINDS = {
    "rope": "RoPE",
    "learned": "a learned table",
    "alibi": "ALiBi",
    "t5": "T5's buckets",
    "sinusoidal": "the original sinusoids",
}
_STATED = {"absolute": "learned", "rotary": "rope", "nope": "none"}


def looks_like_a_model(settings: Settings) -> bool:
    sized = settings.has("num_attention_heads") or settings.has("head_dim")
    return sized or _has_rotary_keys(settings)


def guess_family(settings: Settings, model_type: str | None) -> Family:
    """A family to read the config by. Whatever it is, a note says that it is a guess."""
    config = settings.scopes[0][1]
    name = model_type[:100] if model_type else "this model"
    if model_type is None and (family := _by_architecture(config.get("architectures"))):
        settings.assume("family", f"the family is {family.name}, from the name in architectures")
        return family
    settings.record.known = False
    family = replace(Family().changed({"like": "guess"}), name=name)
    settings = settings.of(family)
    kind = _guess_kind(settings)
    if kind is None:
        note = "is not in the table of families, and its config does not say what it uses"
        return replace(family, kind="unknown", note=note)
    if settings.has("qk_rope_head_dim"):
        family = family.changed({"reads": ["qk_rope_head_dim"], "layout": "interleaved"})
    elif model_type is None and {"dim", "n_heads", "n_layers"} <= config.keys():
        # These are the keys of the params.json that Meta's and Mistral's own code reads.
        family = replace(family, layout="interleaved")
    reading = _KINDS.get(kind, "no positions")
    if kind == "rope" and not settings.has("rope_interleave"):
        reading += f" with the {family.layout} layout"
    known = f"{name} is not in the table of families" if model_type else "there is no model_type"
    settings.assume("family", f"{known}, so it is read as {reading}; check its code")
    return replace(family, kind=kind)


def _guess_kind(settings: Settings) -> str | None:
    if stated := settings.word("position_embedding_type"):
        kind = _STATED.get(stated, stated)
        return kind if kind in (*_KINDS, "none") else None
    if settings.word("alibi") in ("true", "1"):
        return "alibi"
    if settings.has("relative_attention_num_buckets"):
        return "t5"
    if _has_rotary_keys(settings):
        return "rope"
    if not (settings.has("hidden_size") and settings.has("num_attention_heads")):
        return None
    if settings.has("rms_norm_eps") or settings.has("num_key_value_heads"):
        return "rope"
    return "learned" if settings.has("max_position_embeddings") else None


def _has_rotary_keys(settings: Settings) -> bool:
    config = settings.scopes[0][1]
    return any(_ROTARY.search(str(key)) and config[key] not in (None, False) for key in config)


def _by_architecture(architectures: object) -> Family | None:
    if not isinstance(architectures, list) or not architectures:
        return None
    stem = re.split("For[A-Z]|LMHead|Model", str(architectures[0]))[0].lower()
    matches = (name for name in families.names() if re.sub("[-_]", "", name) == stem)
    return families.find(next(matches, None))
