"""The layers of a rotary model in a GGUF file: the type of each, and whether it rotates."""

from dataclasses import replace

from posenc.checkpoints.configs import layer_types
from posenc.checkpoints.configs.layer_types import FULL, LINEAR, SLIDING
from posenc.checkpoints.configs.settings import Settings

WINDOW = "attention.sliding_window"
WINDOW_PATTERN = "attention.sliding_window_pattern"
RECURRENT = "attention.recurrent_layers"

# The type of an attention layer in a file without windows, which no row of the table sets apart.
_PLAIN = "attention"


def main_layer_count(settings: Settings) -> int | None:
    """The number of layers, without those that only draft further tokens."""
    count = layer_types.layer_count(settings)
    return count and count - (settings.integer("nextn_predict_layers", low=0, high=count) or 0)


def read_layer_types(settings: Settings) -> list[str]:
    count = main_layer_count(settings)
    if count is None:
        raise settings.missing("num_hidden_layers")
    if "S" in settings.family.pattern.get("cycle", ""):
        types = _by_window(settings, count)
    else:
        types = layer_types.from_pattern(settings, count)
    if marks := _marks(settings, RECURRENT, count):
        kept = [FULL if name == LINEAR else name for name in types]
        types = [LINEAR if mark else name for name, mark in zip(kept, marks, strict=True)]
    # A layer without attention is written as one with no heads.
    for key in ("attention.head_count", "attention.head_count_kv"):
        if marks := _marks(settings, key, count):
            types = [name if mark else LINEAR for name, mark in zip(types, marks, strict=True)]
    return types


def read_turning(settings: Settings, count: int) -> list[bool | None]:
    """For each layer: False if it has no RoPE, True if it has, None if its type decides."""
    family = settings.family
    if settings.integer("rotary_dim", low=0) == 0:
        return [False] * count
    if family.uses("rope_pattern") and (marks := _marks(settings, "attention.rope_pattern", count)):
        return list(marks)
    if interval := family.defaults.get("no_rope_layer_interval"):
        return [None if (i + 1) % interval else False for i in range(count)]
    if family.uses("leading_dense_block_count"):
        dense = settings.integer("leading_dense_block_count", low=0) or 0
        return [True if i < dense else None for i in range(count)]
    return [None] * count


def _by_window(settings: Settings, count: int) -> list[str]:
    if not settings.integer(WINDOW, low=0):
        return [_PLAIN] * count
    if marks := _marks(settings, WINDOW_PATTERN, count):
        return [SLIDING if mark else FULL for mark in marks]
    if settings.integer(WINDOW_PATTERN, low=0) == 0:
        return [SLIDING] * count
    pattern = {**settings.family.pattern, "period": WINDOW_PATTERN}
    return layer_types.from_pattern(settings.of(replace(settings.family, pattern=pattern)), count)


def _marks(settings: Settings, key: str, count: int) -> list[bool]:
    """For each layer, whether a key that is written as a list has something other than zero."""
    _, values = settings.stated(key) or (key, None)
    if not isinstance(values, list):
        return []
    if len(values) < count:
        raise layer_types.too_short(key, len(values), count)
    return [bool(value) for value in values[:count]]
