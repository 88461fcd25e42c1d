"""How the model in a GGUF file encodes positions, as llama.cpp runs it."""

import re
from dataclasses import replace
from pathlib import Path

from posenc._errors import InvalidValueError, PosencError
from posenc.checkpoints.configs import families, layer_types
from posenc.checkpoints.configs.families import Family
from posenc.checkpoints.configs.kinds import note_family, read_stacks, switched
from posenc.checkpoints.configs.layer_types import FULL, LINEAR, SLIDING
from posenc.checkpoints.configs.record import Record
from posenc.checkpoints.configs.settings import Settings
from posenc.checkpoints.configs.stack import Stack
from posenc.checkpoints.gguf.header import Header, read_header
from posenc.checkpoints.gguf.rope import FACTOR_TENSORS, Factors, read_gguf_rope
from posenc.checkpoints.model import ModelPositions

_SHARD = re.compile(r"(.*)-\d{5}-of-(\d{5})\.gguf", re.DOTALL)
_WINDOW_PATTERN = "attention.sliding_window_pattern"


def read_gguf(path: Path) -> ModelPositions:
    """Only headers and the rope factor tensors are read. Any shard stands for the whole model."""
    paths = _shards(path)
    headers = [read_header(shard) for shard in paths if shard.exists()]
    metadata = headers[0].metadata
    architecture = metadata.get("general.architecture")
    if not isinstance(architecture, str):
        way = f"put {paths[0].name} beside it" if not paths[0].exists() else "give a model's file"
        raise InvalidValueError(f"{path} names no general.architecture; {way}")
    if metadata.get("general.type") in ("adapter", "imatrix"):
        raise InvalidValueError(f"{path} holds an {metadata['general.type']}; give its base model")

    prefix = f"{architecture}."
    own = {key: value for key, value in metadata.items() if key.startswith(prefix)}
    scope = {key.removeprefix(prefix): value for key, value in own.items()}
    settings = Settings([(prefix, scope)], Family(), Record())
    try:
        settings = switched(settings.of(_family(settings, architecture)))
        if settings.family.kind == "rope":
            factors = _factors(headers)
            if not factors and len(headers) < len(paths):
                settings.assume("value", "the shards that are missing hold no rope factors")
            stack = _read_rotary_stack(settings, factors)
        else:
            stack = read_stacks(settings)
    except PosencError as error:
        raise InvalidValueError(f"{path}: {error}") from None
    return settings.record.result(architecture, own, stack, Stack())


def _shards(path: Path) -> list[Path]:
    match = _SHARD.fullmatch(path.name)
    count = int(match[2]) if match else 0
    paths = [
        path.with_name(f"{match[1]}-{i + 1:05}-of-{match[2]}.gguf") for i in range(count) if match
    ]
    return paths if path in paths else [path]


def _factors(headers: list[Header]) -> Factors:
    return {
        name: header.floats(name)
        for header in headers
        for name in FACTOR_TENSORS
        if name in header.tensors
    }


def _family(settings: Settings, architecture: str) -> Family:
    common = Family().changed({"like": "gguf"})
    if family := families.find(architecture, "gguf", common):
        return family
    name, settings.record.known = architecture[:100], False
    if not any(key.startswith("rope.") for key in settings.scopes[0][1]):
        note = "is not in the table of families, and its file has no rope keys"
        return replace(common, name=name, kind="unknown", note=note)
    settings.assume(
        "family",
        f"{name} is not in the table of families, so it is read as RoPE with the half "
        "layout; check its code",
    )
    return replace(common, name=name).changed({"like": "gguf_windowed"})


def _read_rotary_stack(settings: Settings, factors: Factors) -> Stack:
    family = settings.family
    note_family(settings)
    types = _layer_types(settings)
    stack = Stack()
    names: dict[str, str | None] = {LINEAR: None}
    for layer_type in types:
        if layer_type not in names:
            # Without sliding layers, no type of layer is set apart.
            own = family.for_layer(layer_type) if SLIDING in types else family
            found = own.kind == "rope" and read_gguf_rope(settings.of(own), factors)
            names[layer_type] = stack.share(layer_type, *found) if found else None
        stack.layers.append(names[layer_type])
    if interval := family.defaults.get("no_rope_layer_interval"):
        for i in range(interval - 1, len(types), interval):
            stack.layers[i] = None
    return stack.simplified()


def _layer_types(settings: Settings) -> list[str]:
    count = layer_types.layer_count(settings)
    if count is None:
        raise settings.missing("num_hidden_layers")
    count -= settings.integer("nextn_predict_layers", low=0, high=count) or 0
    pattern = settings.family.pattern
    windowed = "S" in pattern.get("cycle", "")
    if windowed and not settings.integer("attention.sliding_window", low=0):
        types = [FULL] * count
    elif windowed and (marks := _marks(settings, _WINDOW_PATTERN, count)):
        types = [SLIDING if mark else FULL for mark in marks]
    else:
        period = {"period": _WINDOW_PATTERN} if windowed else {}
        patterned = settings.of(replace(settings.family, pattern={**pattern, **period}))
        types = layer_types.from_pattern(patterned, count)
    if marks := _marks(settings, "attention.recurrent_layers", count):
        types = [LINEAR if mark else FULL for mark in marks]
    # A layer without attention is written as one with no heads.
    for key in ("attention.head_count", "attention.head_count_kv"):
        if marks := _marks(settings, key, count):
            types = [name if mark else LINEAR for name, mark in zip(types, marks, strict=True)]
    return types


def _marks(settings: Settings, key: str, count: int) -> list[bool]:
    """For each layer, whether a key that is written as a list has something other than zero."""
    values = settings.scopes[0][1].get(key)
    if not isinstance(values, list):
        return []
    if len(values) < count:
        raise layer_types.too_short(key, len(values), count)
    return [bool(value) for value in values[:count]]
