"""Reading how the model in a GGUF file encodes positions when llama.cpp runs it."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from posenc._errors import InvalidValueError, PosencError
from posenc.checkpoints.configs import families
from posenc.checkpoints.configs.families import Family
from posenc.checkpoints.configs.kinds import apply_switch, note_family, read_stacks
from posenc.checkpoints.configs.layer_types import LINEAR
from posenc.checkpoints.configs.record import Record
from posenc.checkpoints.configs.settings import Settings
from posenc.checkpoints.configs.stack import Stack
from posenc.checkpoints.gguf.header import Header, read_header
from posenc.checkpoints.gguf.layers import layers_with_rope, main_layer_count, read_layer_types
from posenc.checkpoints.gguf.rope import FACTOR_TENSORS, Factors, read_gguf_rope
from posenc.checkpoints.model import ModelPositions

_SHARD = re.compile(r"(.*)-\d{5}-of-(\d{5})\.gguf", re.DOTALL)
_LATER_BIAS_TABLE = re.compile(r"(enc|dec)\.blk\.[1-9]\d*\.attn_rel_b\.weight")


def read_gguf(path: Path) -> ModelPositions:
    """Read a model, given any of its shards. Only the headers and RoPE's factors are loaded."""
    paths = _shards(path)
    headers = [read_header(shard) for shard in paths if shard.exists()]
    metadata = headers[0].metadata
    architecture = metadata.get("general.architecture")
    if not isinstance(architecture, str):
        advice = (
            f"put {paths[0].name} beside it" if not paths[0].exists() else "give a model's file"
        )
        raise InvalidValueError(f"{path} names no general.architecture; {advice}")
    if metadata.get("general.type") in ("adapter", "imatrix"):
        raise InvalidValueError(f"{path} holds an {metadata['general.type']}; give its base model")

    prefix = f"{architecture}."
    own = {key: value for key, value in metadata.items() if key.startswith(prefix)}
    scope = {key.removeprefix(prefix): value for key, value in own.items()}
    try:
        settings = settings_of(architecture, scope)
        if settings.family.kind == "rope":
            factors = _factors(headers)
            if not factors and len(headers) < len(paths):
                settings.assume("value", "the shards that are missing hold no rope factors")
            stack = read_rotary_stack(settings, factors)
        else:
            stack = read_stacks(settings)
        if any(_LATER_BIAS_TABLE.fullmatch(name) for shard in headers for name in shard.tensors):
            settings.note_trait("has a table of biases in each layer")
    except PosencError as error:
        raise InvalidValueError(f"{path}: {error}") from None
    return settings.record.result(architecture, own, stack, Stack())


def settings_of(architecture: str, keys: dict[str, Any]) -> Settings:
    """Return the settings for `keys`, whose names lack the architecture's prefix, as "llama."."""
    settings = Settings([(f"{architecture}.", keys)], Family(), Record())
    settings = settings.of(_family(settings, architecture))
    # llama.cpp tells some sizes of a model apart by their number of layers.
    counted = ("", {"main_layer_count": main_layer_count(settings)})
    return apply_switch(replace(settings, scopes=[*settings.scopes, counted]))


def read_rotary_stack(settings: Settings, factors: Factors) -> Stack:
    note_family(settings)
    if settings.family.uses("temperature") and (scale := settings.number("temperature")):
        gain = f"1 + {scale:g} ln(1 + floor(position / trained length))"
        settings.note_trait(f"multiplies its queries by {gain}")
    types = read_layer_types(settings)
    stack = Stack()
    names: dict[tuple[str, bool | None], str | None] = {}
    for layer in zip(types, layers_with_rope(settings, len(types)), strict=True):
        layer_type, has_rope = layer
        if layer not in names:
            names[layer] = None
            own = settings.family.for_layer(layer_type)
            if layer_type != LINEAR and (own.kind == "rope" if has_rope is None else has_rope):
                names[layer] = stack.add_once(
                    layer_type, *read_gguf_rope(settings.of(own), factors)
                )
        stack.layers.append(names[layer])
    return stack.simplified()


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
    name, settings.record.keys_known = architecture[:100], False
    keys = settings.scopes[0][1]
    # Converters write rope.scaling.finetuned, and a rope.dimension_count of 0, even without RoPE.
    rope_keys = {key for key in keys if key.startswith("rope.")} - {"rope.scaling.finetuned"}
    if not rope_keys or keys.get("rope.dimension_count") == 0:
        note = "is not in the table of families, and its file shows no sign of RoPE"
        return replace(common, name=name, kind="unknown", note=note)
    settings.assume(
        "family",
        f"{name} is not in the table of families, so it is read as RoPE with the half "
        "layout; check its code",
    )
    return replace(common, name=name).changed({"like": "gguf_windowed", "reads": ["rope_pattern"]})
