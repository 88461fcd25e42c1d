"""Reading how a model encodes positions from its config."""

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any

from posenc import _checks
from posenc._errors import InvalidValueError, PosencError
from posenc.checkpoints.configs import families
from posenc.checkpoints.configs.families import Family
from posenc.checkpoints.configs.guess import (
    family_by_class,
    family_by_keys,
    guess_family,
    looks_like_a_model,
)
from posenc.checkpoints.configs.kinds import (
    apply_switch,
    named_after,
    note_family,
    read_stacks,
    single_stack,
    with_formulas,
)
from posenc.checkpoints.configs.load import load_config
from posenc.checkpoints.configs.open_clip import is_open_clip, read_open_clip, whole_settings
from posenc.checkpoints.configs.record import Record
from posenc.checkpoints.configs.settings import Settings
from posenc.checkpoints.configs.stack import Stack
from posenc.checkpoints.configs.values import architecture
from posenc.checkpoints.model import ModelPositions

# The keys under which a nested config may keep its text model, in order of preference.
_TEXT_PARTS = (
    "text_config",
    "llm_config",
    "language_config",
    "thinker_config",
    "vlm_config",
    "decoder_config",
    "decoder",
)


def read_json_config(source: Any) -> ModelPositions:
    """Read a config in the format of transformers, diffusers or open_clip, from any source."""
    config, name = load_config(source)
    record = Record()
    settings = Settings([("", config)], Family(), record)
    try:
        if is_open_clip(config):
            return read_open_clip(config)
        model_type = _model_type(settings)
        named = settings.has("model_type") or families.find(model_type)
        is_model = not _is_scheme(config) and (
            named or looks_like_a_model(settings) or _parts(settings)
        )
        text, others, _ = _read(settings, None) if is_model else (Stack(), Stack(), settings)
    except PosencError as error:
        raise InvalidValueError(f"{name}: {error}") from None
    if not is_model:
        raise InvalidValueError(f"{name} is not a model config: {_why_not_a_model(config)}")
    return record.result(model_type, config, text, others)


def text_settings(config: Mapping[str, Any]) -> Settings:
    """Return the section of `config` that describes the text model, together with its family."""
    if is_open_clip(config):
        return whole_settings(config)
    return _read(Settings([("", config)], Family(), Record()), None)[2]


def _read(settings: Settings, expected: str | None) -> tuple[Stack, Stack, Settings]:
    """Return the text model's schemes, the other parts' schemes, and the text model's settings.

    For a nested config, `expected` is the family that the outer config's row gives to this part.
    """
    model_type = _model_type(settings)
    family = _family(model_type, expected)
    parts = _parts(settings.of(family or Family()))
    types = family.parts if family else {}

    text_key = None
    if family is None or family.kind == "parts":
        text_key = next((key for key in _text_keys(family) if key in parts), None)
        if {"encoder", "decoder"} <= parts.keys() and single_stack(settings) == "encoder":
            prefix, unbuilt = parts.pop("decoder").scopes[0]
            settings.record.use_all(prefix, unbuilt)
            text_key = "encoder"
    if family and family.kind == "parts":
        note_family(settings.of(family))
    if text_key:
        text, others, own = _read_text_part(settings, family, parts.pop(text_key), text_key)
        if family:
            with _outside_text_model(settings.record):
                others += with_formulas(settings.of(family), Stack())
    else:
        if family and family.kind == "parts":
            family = _flat_part(settings, family)
        family = family_by_keys(settings, family) or family or guess_family(settings, model_type)
        own = apply_switch(settings.of(family))
        text, others = Stack() if family.kind == "parts" else read_stacks(own), Stack()
        _check_class(own, text)

    for key, part in parts.items():
        others += named_after(key.removesuffix("_config"), _read_part(part, key, types.get(key)))
    missing = [key for key in types if key not in (*parts, *_text_keys(family))]
    # With no scheme anywhere, the positions may all be in a part that is missing or unknown.
    is_blank = own.family.kind == "formulas" and not (text_key or text.schemes or others.schemes)
    if is_blank and missing:
        text.obstacle = _describe_missing(missing)
        own.note_not_understood(text.obstacle)
    elif is_blank:
        text.obstacle = others.obstacle
    elif missing:
        own.note(_describe_missing(missing))
    if text_key and (text_key.startswith("decoder") or text_key not in _TEXT_PARTS):
        text = named_after(text_key.removesuffix("_config"), text)
    return text, others, own


def _describe_missing(keys: list[str]) -> str:
    return f"the config has no {' or '.join(keys)}, so posenc has not read the positions there"


def _text_keys(family: Family | None) -> tuple[str, ...]:
    return (family.main,) if family and family.main else _TEXT_PARTS


def _check_class(settings: Settings, found: Stack) -> None:
    """Mark the result unverified if the saved class implies other schemes than model_type does.

    This matters because vLLM and llama.cpp choose their code by the class.
    """
    if not (settings.family.tested and settings.record.keys_known and found.schemes):
        return
    config = settings.scopes[0][1]
    family, name = settings.family.name, architecture(config)[:100]
    by_class = family_by_class(settings)
    if by_class is None:
        if "AutoModel" in str(config.get("auto_map")):
            settings.mark_unverified(
                f"auto_map names the publisher's own code, which may not be {family}'s"
            )
    elif by_class.kind != "parts" and by_class.name != family:
        # Give both families the same defaults, so that only their rules are compared.
        by_class = by_class.changed({"defaults": settings.family.defaults})
        with contextlib.suppress(PosencError):
            if read_stacks(Settings(settings.scopes, by_class, Record())).schemes == found.schemes:
                return
        settings.mark_unverified(
            f"it is read as {family}, but its class, {name}, encodes positions otherwise"
        )


def _read_text_part(
    whole: Settings, family: Family | None, part: Settings, key: str
) -> tuple[Stack, Stack, Settings]:
    record = whole.record
    # Some older configs repeat the text model's keys at the top level.
    record.copies.append((whole.scopes[0][0], part.scopes[0][0]))
    defaults_before = len(record.default_values)
    found = _read(part, family.parts.get(key) if family else None)
    if family is None:
        name = (_model_type(whole) or "the whole model")[:100]
        record.keys_known = False
        whole.mark_unverified(f"{name} is not in the table of families, so only its parts are read")
    elif family.part_defaults and len(record.default_values) > defaults_before:
        whole.assume(
            "value",
            f"what {key} leaves out has its usual default, though {family.name} has defaults of "
            "its own",
        )
    return found


def _flat_part(settings: Settings, whole: Family) -> Family:
    """The family of the part whose keys are at the top level, as in older configs."""
    is_tower = settings.has("patch_size") and not settings.has("vocab_size")
    keys = ("vision_config",) * is_tower + _text_keys(whole)
    key = next((key for key in keys if key in whole.parts), None)
    if key is None:
        settings.note_not_understood(
            f"{whole.name} has its positions in parts that this config leaves out"
        )
        return whole
    if not whole.flat:
        settings.assume(
            "section",
            f"there is no {key}, so the keys at the top level are read in its place; transformers "
            "disagrees: it ignores them and builds that part from its defaults",
        )
    part = families.find(whole.parts[key]) or whole
    return _flat_part(settings, part) if part.kind == "parts" and part != whole else part


def _family(model_type: str | None, expected: str | None) -> Family | None:
    """Look up a part's family. Use `expected` if its model_type is absent or the whole model's."""
    family = families.find(model_type)
    if expected is None:
        return family
    if family:
        is_whole = family.kind == "parts" and expected in _part_families(family)
    else:
        is_whole = model_type is None or model_type.startswith(expected.partition("_")[0])
    return families.find(expected) if is_whole else family


def _read_part(part: Settings, key: str, expected: str | None) -> Stack:
    """Read a part such as a vision tower. An error in it becomes a note, and is not raised."""
    with _outside_text_model(part.record):
        try:
            text, others, _ = _read(part, expected)
        except PosencError as error:
            part.note_not_understood(f"{key}: {error}")
            return Stack(obstacle=f"{key}: {error}")
    return text + others


@contextlib.contextmanager
def _outside_text_model(record: Record) -> Iterator[None]:
    outer, record.in_tower = record.in_tower, True
    try:
        yield
    finally:
        record.in_tower = outer


def _parts(settings: Settings) -> dict[str, Settings]:
    """The nested configs that describe parts of the model, by key."""
    prefix, config = settings.scopes[0]
    parts = {}
    for key, value in config.items():
        if isinstance(key, str) and isinstance(value, Mapping) and not key.endswith("_dict"):
            part = Settings([(f"{prefix}{key}.", value)], Family(), settings.record)
            named = key.endswith(("_config", "encoder", "decoder")) and key != "attn_config"
            nested = any(name in value for name in _TEXT_PARTS)
            kind = value.get("model_type")
            typed = kind and isinstance(kind, str) and kind != config.get("model_type")
            if key not in settings.family.inert and (
                key in settings.family.parts
                or typed
                or (named and (nested or looks_like_a_model(part)))
            ):
                parts[key] = part
    if "backbone_config" in settings.family.parts.keys() - parts and settings.has("backbone"):
        # Older configs only name their backbone.
        only_named = {"model_type": "timm_backbone", "backbone": config["backbone"]}
        parts["backbone_config"] = Settings([(prefix, only_named)], Family(), settings.record)
    # In CLIP and its relatives, an older text_config_dict overrides text_config.
    has_dicts = settings.family.uses("config_dicts") or not settings.family.name
    for key in ("text_config", "vision_config"):
        if has_dicts and isinstance(older := config.get(f"{key}_dict"), Mapping):
            path = f"{prefix}{key}_dict."
            settings.record.copies.append((f"{prefix}{key}.", path))
            named_in = parts[key].scopes[0][1] if key in parts else {}
            scopes = [(path, older), (path, {"model_type": named_in.get("model_type")})]
            parts[key] = Settings(scopes, Family(), settings.record)
    return parts


def _part_families(family: Family) -> set[str]:
    """The families of all parts of `family`, at any depth."""
    found = set(family.parts.values())
    for part in filter(None, map(families.find, family.parts.values())):
        found |= _part_families(part)
    return found


def _model_type(settings: Settings) -> str | None:
    path, value = settings.stated("model_type") or settings.stated("_class_name") or ("", None)
    if value is not None and not isinstance(value, str):
        raise InvalidValueError(f"{path} must be a name, got {_checks.show(value)}")
    return value and families.canonical_name(value)


def _is_scheme(config: Mapping[str, Any]) -> bool:
    return {"format", "type"} <= config.keys() and "model_type" not in config


def _why_not_a_model(config: Mapping[str, Any]) -> str:
    if base := config.get("base_model_name_or_path"):
        return f"it describes an adapter; read its base model, {_checks.show(base)}"
    if _is_scheme(config):
        return "it holds a scheme; load it with posenc.from_dict"
    return "it has no model_type, no number of heads and no rope keys; give a model's config.json"
