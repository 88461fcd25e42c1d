"""Reading which layers of a model have RoPE, and which RoPE each of them has."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from posenc.checkpoints.configs import layer_types
from posenc.checkpoints.configs.families import Family
from posenc.checkpoints.configs.layer_types import FULL, POSITIONLESS, SLIDING
from posenc.checkpoints.configs.rope import BASE, FRACTION, read_rope
from posenc.checkpoints.configs.settings import Scope, Settings
from posenc.checkpoints.configs.stack import Stack
from posenc.checkpoints.configs.values import as_integer, as_number

_WIDTHS = ("head_dim", "qk_rope_head_dim", "qk_nope_head_dim", "num_attention_heads", "hidden_size")


def read_rotary_stack(settings: Settings) -> Stack:
    stated = layer_types.read_layer_types(settings)
    types = stated or [FULL]
    has_rope = _layers_with_rope(settings, types)
    lists = _per_layer_settings(settings, len(types))
    overrides = _overrides(settings)
    scaled = None
    if settings.family.uses("rope_scaling_layers"):
        scaled = layer_types.indices(settings, "rope_scaling_layers")

    stack = Stack()
    # Layers with the same settings are read only once.
    names: dict[str, str | None] = {}
    for i, layer_type in enumerate(types):
        own = {key: values[i] for key, values in lists.items()}
        scopes = [*overrides.get(i, ()), ("", {"this_layer": own}), *settings.scopes]
        unscaled = scaled is not None and i not in scaled
        widths = [scope.get(key) for _, scope in overrides.get(i, ()) for key in _WIDTHS]
        signature = repr((layer_type, has_rope[i], own, unscaled, widths))
        if signature not in names:
            names[signature] = None
            family = _family_of(settings, layer_type, force_rope=has_rope[i] is True)
            family = replace(family, scaled=family.scaled and not unscaled)
            label = family.label or layer_type
            rotates = has_rope[i] is not False and family.kind == "rope"
            if rotates and (found := read_rope(Settings(scopes, family, settings.record), label)):
                names[signature] = stack.add_once("unscaled" if unscaled else label, *found)
        stack.layers.append(names[signature])
    _skip_absent_layer_types(settings, types)
    _note_temperature(settings, stack)
    stack = stack.simplified()
    return stack if stated else replace(stack, layers=[])


def _skip_absent_layer_types(settings: Settings, types: list[str]) -> None:
    """Do not report the parameters for a layer type that this model lacks as unused."""
    labels = {settings.family.for_layer(name).label or name for name in types}
    prefix, given = settings.scope("rope_parameters") or ("", {})
    if labels & given.keys():
        others = {k: v for k, v in given.items() if isinstance(v, Mapping) and k not in labels}
        settings.record.use_all(prefix, others)


def _note_temperature(settings: Settings, stack: Stack) -> None:
    if settings.family.uses("floor_scale") and _has_temperature_tuning(settings):
        gain, step = settings.number("attn_scale"), settings.number("floor_scale")
        if None in stack.layers:
            settings.note_trait(
                f"multiplies its queries by 1 + {gain:g} ln(1 + floor((position + 1) / {step:g})) "
                "in the layers without RoPE"
            )


def _has_temperature_tuning(settings: Settings) -> bool:
    """Whether Llama 4's temperature tuning is on. Some configs write true as the number 4."""
    return settings.word("attn_temperature_tuning") not in ("false", "0")


def _family_of(settings: Settings, layer_type: str, *, force_rope: bool) -> Family:
    family = settings.family
    if force_rope:
        return family
    changed = family.for_layer(layer_type)
    if not settings.has("per_layer_config"):
        return changed
    # per_layer_config gives each layer's widths, so ignore the older keys for this layer type's.
    return replace(
        changed,
        keys={k: v for k, v in changed.keys.items() if k not in _WIDTHS} | {**family.keys},
        defaults={**changed.defaults} | {k: v for k, v in family.defaults.items() if k in _WIDTHS},
    )


def _layers_with_rope(settings: Settings, types: list[str]) -> list[bool | None]:
    """For each layer: False if it has no RoPE, True if it has, None if that depends on its type."""
    family, count = settings.family, len(types)
    has_rope: list[bool | None] = [None] * count
    if family.uses("no_rope_layers"):
        # Despite its name, this list holds a 1 for each layer that does have RoPE.
        flags = _per_layer(settings, "no_rope_layers", count)
        interval = settings.integer("no_rope_layer_interval") if not flags else None
        if interval:
            flags = [(i + 1) % interval for i in range(count)]
        elif flags and 0 in flags:
            settings.mark_used("no_rope_layer_interval", flags.index(0) + 1)
        has_rope = [None if flag else False for flag in flags or [1] * count]
    by_base = family.uses("layer_rope_theta") or family.uses("layer_rope_flags")
    if by_base and (bases := _per_layer(settings, "layer_rope_theta", count)):
        has_rope = [bool(base) for base in bases]
    if family.uses("sliding_window") and settings.is_null("sliding_window"):
        has_rope = [True] * count
    if family.uses("prefix_dense_sliding_window_pattern"):
        _apply_dense_prefix(settings, types, has_rope)
    return [
        False if t in POSITIONLESS else rotates for t, rotates in zip(types, has_rope, strict=True)
    ]


def _apply_dense_prefix(settings: Settings, types: list[str], has_rope: list[bool | None]) -> None:
    """Update both lists for the dense layers at the start of Cohere's mixtures of experts."""
    period = settings.need("prefix_dense_sliding_window_pattern")
    first = min(settings.integer("first_k_dense_replace", low=0) or 0, len(types))
    if not settings.has("layer_types"):
        prefix = [SLIDING if (i + 1) % period else FULL for i in range(first)]
        types[:] = (prefix + types)[: len(types)]
    kinds = [kind for _, kind in settings.items("mlp_layer_types") or ()] or ["dense"] * first
    for i, kind in enumerate(kinds[: len(types)]):
        if kind == "dense" and period == 1:
            has_rope[i] = True


def _per_layer_settings(settings: Settings, count: int) -> dict[str, list[float]]:
    """The settings that the config gives as one value for each layer."""
    family, lists = settings.family, {}
    if family.uses("layer_rope_theta"):
        lists[BASE] = _per_layer(settings, "layer_rope_theta", count)
    if family.uses("rope_theta_list") and isinstance(settings.scopes[0][1].get(BASE), list):
        lists[BASE] = _per_layer(settings, BASE, count)
    if family.uses("partial_rotary_factors"):
        lists[FRACTION] = _per_layer(settings, "partial_rotary_factors", count)
    return {key: values for key, values in lists.items() if values}


def _per_layer(settings: Settings, key: str, count: int) -> list[float]:
    items = settings.items(key) or []
    if 0 < len(items) < count:
        raise layer_types.too_short(key, len(items), count)
    return [
        float(bool(value)) if value is None or isinstance(value, bool) else as_number(path, value)
        for path, value in items[:count]
    ]


def _overrides(settings: Settings) -> dict[int, list[Scope]]:
    prefix, layers = settings.scope("per_layer_config") or ("", {})
    entries: dict[Any, Any] = {key: own for key, own in layers.items() if isinstance(own, Mapping)}
    return {
        as_integer(f"each key of {prefix[:-1]}", key, low=0): [(f"{prefix}{key}.", own)]
        for key, own in entries.items()
    }
