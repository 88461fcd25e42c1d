"""The type of each layer, from the config's list or else from the family's pattern."""

from collections.abc import Mapping

from posenc import _checks
from posenc._errors import InvalidValueError
from posenc.checkpoints.configs.settings import Settings
from posenc.checkpoints.configs.values import as_integer

MAX_LAYERS = 10_000

FULL = "full_attention"
SLIDING = "sliding_attention"
LINEAR = "linear_attention"
# The types of layer that have no positional encoding in any family.
POSITIONLESS = frozenset({LINEAR, "conv", "mlp", "moe", "cross_attention"})

_LETTERS = {
    "F": FULL,
    "S": SLIDING,
    "L": LINEAR,
    "C": "conv",
    "H": "hybrid",
    "I": "indexed_attention",
    "X": "compressed_attention",
}
_LISTS_OF_LAYERS = ("layer_types", "layers_block_type", "hybrid_override_pattern", "block_configs")
_SYNONYMS = {
    "attention": FULL,
    "mamba": LINEAR,
    "recurrent": LINEAR,
    "deepseek_sparse_attention": "indexed_attention",
}


def layer_count(settings: Settings) -> int | None:
    """The stated number of layers, or else the length of a list of layers, or else the default."""
    pattern = settings.family.pattern
    listed = next(filter(None, map(settings.stated, _LISTS_OF_LAYERS)), ("", None))[1]
    if isinstance(listed, (list, tuple, str)) and listed and not settings.has("num_hidden_layers"):
        count = len(listed)
    elif (stated := settings.integer("num_hidden_layers", low=0)) is None:
        return None
    else:
        count = stated * pattern.get("sublayers", 1)
    _check_count(count)
    return count


def read_layer_types(settings: Settings) -> list[str] | None:
    """One type for each layer, or None if the number of layers is unknown."""
    types = _listed_types(settings)
    count = layer_count(settings)
    if count is None:
        return None
    if not types:
        types = from_pattern(settings, count)
    elif len(types) < count:
        raise too_short("layer_types", len(types), count)
    # Any further entries belong to multi-token prediction layers, which only draft tokens.
    types = types[:count]
    if settings.family.pattern.get("mlp_layers") and "mlp" in types:
        types = [name for name in types if name != "mlp"]
    if settings.family.uses("cross_attention_layers"):
        cross_attention_layers = indices(settings, "cross_attention_layers") or set()
        types = [
            "cross_attention" if i in cross_attention_layers else name
            for i, name in enumerate(types)
        ]
    if settings.family.uses("block_configs"):
        for i, (_, block) in enumerate((settings.items("block_configs") or [])[: len(types)]):
            own = block.get("attention") if isinstance(block, Mapping) else None
            if isinstance(own, Mapping) and (own.get("no_op") or own.get("replace_with_linear")):
                types[i] = "mlp"
    return types


def indices(settings: Settings, key: str) -> set[int] | None:
    items = settings.items(key)
    return None if items is None else {as_integer(*item, low=0) for item in items}


def too_short(key: str, entries: int, layers: int) -> InvalidValueError:
    return InvalidValueError(
        f"{key} has {entries:,} entries for {layers:,} layers; give one for each layer"
    )


def _listed_types(settings: Settings) -> list[str]:
    items = settings.items("layer_types") or []
    _check_count(len(items))
    return [_type_name(*item) for item in items]


def _type_name(path: str, value: object) -> str:
    if not isinstance(value, str):
        raise InvalidValueError(f"{path} must be a name such as {FULL}, got {_checks.show(value)}")
    return _SYNONYMS.get(value.strip(), value.strip())


def from_pattern(settings: Settings, count: int) -> list[str]:
    """The types of `count` layers, from the family's `pattern`."""
    pattern = settings.family.pattern
    cycle = [_LETTERS[letter] for letter in pattern.get("cycle", "F")]
    if "marks" in pattern and (marks := settings.numbers(pattern["marks"]["key"])):
        if len(marks) < count:
            raise too_short(pattern["marks"]["key"], len(marks), count)
        return [_LETTERS[pattern["marks"]["set" if mark else "zero"]] for mark in marks]
    if "full_at" in pattern and (full := indices(settings, pattern["full_at"])) is not None:
        return [FULL if i in full else _LETTERS[pattern["others"]] for i in range(count)]
    if "cycle_key" in pattern and (items := settings.items(pattern["cycle_key"])):
        cycle = [_type_name(*item) for item in items]
    elif "period" in pattern and (found := settings.stated(pattern["period"])):
        path, value = found
        # EXAONE gives one letter for each layer of the period, as in "LLLG".
        is_letters = isinstance(value, str) and value.isalpha()
        period = len(value) if is_letters else as_integer(path, value, high=MAX_LAYERS)
        if cycle[0] == FULL:
            cycle = [FULL] + cycle[-1:] * (period - 1)
        else:
            cycle = cycle[:1] * (period - 1) + cycle[-1:]
    elif len(cycle) > 1:
        settings.note_default(f"layer types that repeat every {len(cycle)} layers")
    shift = -count if pattern.get("from_end") else 0
    types = [cycle[(i + shift) % len(cycle)] for i in range(count)]
    first = [_LETTERS[letter] for letter in pattern.get("first", "")][:count]
    types[: len(first)] = first
    if types and "last" in pattern:
        types[-1] = _LETTERS[pattern["last"]]
    return types


def _check_count(count: int) -> None:
    if count > MAX_LAYERS:
        raise InvalidValueError(f"it has {count:,} layers, over the limit of {MAX_LAYERS:,}")
