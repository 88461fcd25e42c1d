"""Reading how a model encodes positions from its config."""

import os
from collections.abc import Mapping
from typing import Any

from posenc import _checks
from posenc._errors import InvalidValueError, PosencError
from posenc.checkpoints.configs import families
from posenc.checkpoints.configs.families import Family
from posenc.checkpoints.configs.guess import guess_family, looks_like_a_model
from posenc.checkpoints.configs.kinds import read_stacks, within
from posenc.checkpoints.configs.load import load_config
from posenc.checkpoints.configs.record import Record
from posenc.checkpoints.configs.settings import Settings
from posenc.checkpoints.configs.stack import Stack
from posenc.checkpoints.gguf.read import read_gguf
from posenc.checkpoints.model import ModelPositions
from posenc.checkpoints.source import Source, resolve

# Where a config of several parts keeps its text model, the likeliest first.
_TEXT_PARTS = (
    "text_config",
    "llm_config",
    "language_config",
    "thinker_config",
    "vlm_config",
    "decoder_config",
    "decoder",
)


def read_config(source: Any) -> ModelPositions:
    """Read the positional encoding of each layer of a model.

    `source` is a config.json, a model folder, a GGUF file, a hub id, a dict or a transformers
    config. No weights are fetched, and neither torch nor transformers is imported.

    >>> config = {"model_type": "gpt_neox", "hidden_size": 512, "num_attention_heads": 8}
    >>> read_config(config).only()
    RoPE(64, rotary_dim=16)
    """
    if isinstance(source, (str, os.PathLike)):
        source = resolve(source)
    if isinstance(source, Source) and source.kind == "gguf":
        return read_gguf(source.path)
    config, name = load_config(source)
    record = Record()
    settings = Settings([("", config)], Family(), record)
    try:
        model_type = _model_type(settings)
        is_model = not _is_scheme(config) and (
            model_type or looks_like_a_model(settings) or _parts(settings)
        )
        text, others = _read(settings, None) if is_model else (Stack(), Stack())
    except PosencError as error:
        raise InvalidValueError(f"{name}: {error}") from None
    if not is_model:
        raise InvalidValueError(f"{name} is not a model config: {_what_it_is(config)}")
    return record.result(model_type, config, text, others)


def _read(settings: Settings, expected: str | None) -> tuple[Stack, Stack]:
    """The schemes of a config's text model, and those of its other parts."""
    model_type = _model_type(settings)
    family = _family(model_type, expected)
    parts = _parts(settings.of(family or Family()))
    types = family.parts if family else {}

    text_key = None
    if family is None or family.kind == "parts":
        text_key = next((key for key in _TEXT_PARTS if key in parts), None)
        flat = next((types[key] for key in _TEXT_PARTS if key in types), None)
        if text_key is None and flat:
            # Older configs keep the text model's keys at the top level.
            family = families.find(flat)
    if family and family.kind == "parts" and family.note:
        settings.give_up(f"{family.name} {family.note}")
    if text_key:
        text, others = _read(parts.pop(text_key), types.get(text_key))
    elif family and family.kind == "parts":
        text, others = Stack(), Stack()
    else:
        family = family or guess_family(settings, model_type)
        text, others = read_stacks(settings.of(family)), Stack()

    for key, part in parts.items():
        others += within(key.removesuffix("_config"), _read_part(part, key, types.get(key)))
    if text_key and "decoder" in text_key:
        text = within("decoder", text)
    return text, others


def _family(model_type: str | None, expected: str | None) -> Family | None:
    """A part often bears no name, or that of the whole model, in place of the `expected` one."""
    family = families.find(model_type)
    if expected is None:
        return family
    if family:
        is_whole = family.kind == "parts" and expected in _leaves(family)
    else:
        is_whole = model_type is None or model_type.startswith(expected.partition("_")[0])
    return families.find(expected) if is_whole else family


def _read_part(part: Settings, key: str, expected: str | None) -> Stack:
    """Trouble in a vision tower or a codec leaves the text model readable."""
    outer, part.record.in_tower = part.record.in_tower, True
    try:
        text, others = _read(part, expected)
    except PosencError as error:
        part.give_up(f"{key}: {error}")
        return Stack()
    finally:
        part.record.in_tower = outer
    return text + others


def _parts(settings: Settings) -> dict[str, Settings]:
    prefix, config = settings.scopes[0]
    parts = {}
    for key, value in config.items():
        if isinstance(key, str) and isinstance(value, Mapping):
            part = Settings([(f"{prefix}{key}.", value)], Family(), settings.record)
            named = key.endswith(("_config", "encoder", "decoder")) and key != "attn_config"
            nested = any(name in value for name in _TEXT_PARTS)
            known = isinstance(value.get("model_type"), str) and families.find(value["model_type"])
            if (
                key in settings.family.parts
                or known
                or (named and (nested or looks_like_a_model(part)))
            ):
                parts[key] = part
    return parts


def _leaves(family: Family) -> set[str]:
    found = set(family.parts.values())
    for part in filter(None, map(families.find, family.parts.values())):
        found |= _leaves(part)
    return found


def _model_type(settings: Settings) -> str | None:
    path, value = settings.stated("model_type") or ("", None)
    if value is not None and not isinstance(value, str):
        raise InvalidValueError(f"{path} must be a name, got {_checks.show(value)}")
    return value and value.strip()


def _is_scheme(config: Mapping[str, Any]) -> bool:
    return {"format", "type"} <= config.keys() and "model_type" not in config


def _what_it_is(config: Mapping[str, Any]) -> str:
    if base := config.get("base_model_name_or_path"):
        return f"it describes an adapter; read its base model, {_checks.show(base)}"
    if _is_scheme(config):
        return "it holds a scheme; load it with posenc.from_dict"
    return "it has no model_type, no number of heads and no rope keys; give a model's config.json"
