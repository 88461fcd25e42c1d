"""Reading open_clip's configs, which have a section for each tower and no model_type."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from posenc.checkpoints.configs import families
from posenc.checkpoints.configs.families import Family
from posenc.checkpoints.configs.kinds import named_after, read_stacks
from posenc.checkpoints.configs.open_clip_keys import KEYS
from posenc.checkpoints.configs.record import Record
from posenc.checkpoints.configs.settings import Settings
from posenc.checkpoints.configs.stack import Stack
from posenc.checkpoints.model import ModelPositions, first_few

NAME = "open_clip"

# open_clip_config.json has the model under this key, and a file of model_configs/ has it bare.
_WRAPPER = "model_cfg"
_TOWERS = ("text_cfg", "vision_cfg", "multimodal_cfg")
# Each describes one transformer that takes both text and an image or a sound.
_JOINT_MODELS = ("genlip_cfg", "genlap_cfg")
# The first MaMMUT configs have these keys, and their decoder in text_cfg.
_OLD_DECODER_KEYS = ("does_full_decoding", "has_mlp")


def is_open_clip(config: Mapping[str, Any]) -> bool:
    if "model_type" in config or "_class_name" in config:
        return False
    model = config.get(_WRAPPER, config if "embed_dim" in config else None)
    return isinstance(model, Mapping) and any(key in model for key in _TOWERS)


def whole_settings(config: Mapping[str, Any]) -> Settings:
    """The section that holds the towers."""
    scope = (f"{_WRAPPER}.", config[_WRAPPER]) if _WRAPPER in config else ("", config)
    return Settings([scope], _row("whole"), Record())


def read_open_clip(config: Mapping[str, Any]) -> ModelPositions:
    whole, others = whole_settings(config), Stack()
    record = whole.record
    if joint := next(filter(whole.has, _JOINT_MODELS), None):
        text = _not_read(whole, f"has one model for all its inputs, in {joint}, which is not read")
        return record.result(NAME, config, text, others)

    _check_keys(whole)
    text = _read_text(whole)
    record.in_tower = True
    if whole.has("audio_cfg"):
        _not_read(_tower(whole, "audio_cfg"), "has an audio tower, which is not read")
    else:
        others += named_after("vision", _read_vision(_tower(whole, "vision_cfg")))
    if whole.has("text_cfg") and whole.has("multimodal_cfg"):
        others += named_after("multimodal", _read(_tower(whole, "multimodal_cfg"), _row("coca")))
    return record.result(NAME, config, text, others)


def _read_text(whole: Settings) -> Stack:
    if whole.has("multimodal_cfg") and not whole.has("text_cfg"):
        return _read(_tower(whole, "multimodal_cfg"), _row("mammut"))
    tower = _tower(whole, "text_cfg")
    is_decoder = tower.flag("does_full_decoding") or tower.has("cross_attn_ratio")
    if is_decoder and not whole.has("multimodal_cfg"):
        return _read(tower, _row("mammut").changed({"reads": _OLD_DECODER_KEYS}))
    if named := _name(tower, "hf_model_name"):
        origin = f"takes its text tower from Hugging Face's {named!r}"
        return _not_read(tower, f"{origin}, which is not read; inspect that model")
    return _read(tower, _row("text"))


def _read_vision(tower: Settings) -> Stack:
    if named := _name(tower, "timm_model_name"):
        return _not_read(tower, f"takes its image tower from timm's {named!r}, which is not read")
    has_stages = isinstance(tower.scopes[0][1].get("layers"), (list, tuple))
    return _read(tower, _row("resnet" if has_stages else "vit"))


def _name(tower: Settings, key: str) -> str:
    """The model that `key` names, in its own letter case, or an empty string."""
    found = tower.stated(key)
    return str(found[1])[:200] if found and found[1] else ""


def _read(tower: Settings, row: Family) -> Stack:
    _check_keys(tower.of(row))
    return read_stacks(tower.of(row))


def _not_read(section: Settings, why: str) -> Stack:
    section.record.use_all(*section.scopes[0])
    section.record.keys_known = False
    section.note_not_understood(f"{NAME} {why}")
    return Stack(obstacle=f"{NAME} {why}")


def _check_keys(section: Settings) -> None:
    """Forks such as EVA-CLIP keep the format, and add keys that choose other towers."""
    prefix, values = section.scopes[0]
    if unknown := [f"{prefix}{key}"[:200] for key in values if key not in section.family.reads]:
        section.record.keys_known = False
        section.mark_unverified(
            f"{NAME} does not take {first_few(unknown)}, so the config may be for other code"
        )


def _tower(whole: Settings, key: str) -> Settings:
    scope = whole.scope(key)
    if scope is None:
        raise whole.missing(key)
    return replace(whole, scopes=[scope])


def _row(name: str) -> Family:
    """A row of the table, whose `reads` are all the keys that open_clip takes there."""
    return replace(families.find(name, NAME) or Family(), reads=KEYS[name])
