"""The layers of a rotary model in a GGUF file: the type of each, and whether it rotates."""

from dataclasses import replace

from posenc.checkpoints.configs import layer_types
from posenc.checkpoints.configs.layer_types import FULL, LINEAR, SLIDING
from posenc.checkpoints.configs.settings import Settings

WINDOW = "attention.sliding_window"
WINDOW_PATTERN = "attention.sliding_window_pattern"
RECURRENT = "attention.recurrent_layers"

# The type of every attention layer in a file without a sliding window. No row of the table has
# special rules for this type.
_UNWINDOWED = "attention"


def main_layer_count(settings: Settings) -> int | None:
    """The number of layers, without the multi-token prediction layers, which only draft tokens."""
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
    if flags := _layer_flags(settings, RECURRENT, count):
        kept = [FULL if name == LINEAR else name for name in types]
        types = [LINEAR if flag else name for name, flag in zip(kept, flags, strict=True)]
    # A layer without attention is written as one with no heads.
    for key in ("attention.head_count", "attention.head_count_kv"):
        if flags := _layer_flags(settings, key, count):
            types = [name if flag else LINEAR for name, flag in zip(types, flags, strict=True)]
    return types


def layers_with_rope(settings: Settings, count: int) -> list[bool | None]:
    """For each layer: False if it has no RoPE, True if it has, None if that depends on its type."""
    family = settings.family
    if settings.integer("rotary_dim", low=0) == 0:
        return [False] * count
    if family.uses("rope_pattern") and (
        flags := _layer_flags(settings, "attention.rope_pattern", count)
    ):
        return list(flags)
    if interval := family.defaults.get("no_rope_layer_interval"):
        return [None if (i + 1) % interval else False for i in range(count)]
    if family.uses("leading_dense_block_count"):
        dense = settings.integer("leading_dense_block_count", low=0) or 0
        return [True if i < dense else None for i in range(count)]
    return [None] * count


def _by_window(settings: Settings, count: int) -> list[str]:
    if not settings.integer(WINDOW, low=0):
        return [_UNWINDOWED] * count
    if flags := _layer_flags(settings, WINDOW_PATTERN, count):
        return [SLIDING if flag else FULL for flag in flags]
    if settings.integer(WINDOW_PATTERN, low=0) == 0:
        return [SLIDING] * count
    pattern = {**settings.family.pattern, "period": WINDOW_PATTERN}
    return layer_types.from_pattern(settings.of(replace(settings.family, pattern=pattern)), count)


def _layer_flags(settings: Settings, key: str, count: int) -> list[bool]:
    """Whether each layer's entry in the list `key` is nonzero. Empty if `key` is not a list."""
    _, values = settings.stated(key) or (key, None)
    if not isinstance(values, list):
        return []
    if len(values) < count:
        raise layer_types.too_short(key, len(values), count)
    return [bool(value) for value in values[:count]]
