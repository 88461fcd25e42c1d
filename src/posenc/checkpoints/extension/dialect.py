"""Writing a RoPE scaling into a config, with the keys and nesting that the config already uses."""

from collections.abc import Mapping
from typing import Any

from posenc.checkpoints.configs.layer_types import SLIDING
from posenc.checkpoints.configs.rope import BASE, FRACTION
from posenc.checkpoints.configs.rope_scaling import ORIGINAL, PARAMETERS
from posenc.checkpoints.extension.section import TextSection
from posenc.schemes.rope import RoPE

# The keys that are removed when a scaling is replaced. The base, partial_rotary_factor and
# mrope_section are not part of the scaling, so they stay.
_SCALING_KEYS = (
    *("factor", ORIGINAL, "attention_factor", "beta_fast", "beta_slow", "truncate", "mscale"),
    *("mscale_all_dim", "low_freq_factor", "high_freq_factor", "short_factor", "long_factor"),
)


def write_scaling(section: TextSection, values: dict[str, Any], *, replacing: bool) -> None:
    """Set `values` in the RoPE parameters. If `replacing`, first remove the old scaling's keys."""
    config = section.values
    keys = [key for key in PARAMETERS if _is_nonempty_dict(config.get(key))]
    if not keys:
        # Every release of transformers reads rope_scaling. That key replaces the family's default
        # parameters, so the defaults are copied into it.
        default = section.family.rope
        own = default if isinstance(default, Mapping) else {}
        config["rope_scaling"] = _edited(own, values, replacing)
        if "defaults" in section.family.dropped:
            kept = {key: section.settings.number(key) for key in (BASE, FRACTION)}
            config["rope_scaling"] |= {key: value for key, value in kept.items() if value}
    for key in keys:
        given = config[key]
        by_type = {name: own for name, own in given.items() if isinstance(own, Mapping)}
        edits = {
            name: _edited(by_type[name], values, replacing)
            for name in _layer_types_to_scale(by_type, section)
        }
        config[key] = given | edits if by_type else _edited(given, values, replacing)
        if "type" in section.family.dropped and "type" in config[key]:
            config[key]["rope_type"] = config[key]["type"]


def split_by_type(section: TextSection, ropes: Mapping[str, RoPE]) -> None:
    """Write separate RoPE parameters for each layer type, if the model's family requires that.

    `ropes` maps each layer type to its scheme.
    """
    config, family, given = section.values, section.family, _given_parameters(section)
    is_dropped = "rope_parameters" in family.dropped and given is config.get("rope_parameters")
    if (family.by_type or is_dropped) and not any(map(_is_nonempty_dict, given.values())):
        config["rope_parameters"] = parameters_by_type(section, ropes)
        config.pop("rope_scaling", None)


def parameters_by_type(section: TextSection, ropes: Mapping[str, RoPE]) -> dict[str, Any]:
    """Return the RoPE parameters of each layer type, or {} if the family has one set for all."""
    family, given = section.family, _given_parameters(section)
    if any(map(_is_nonempty_dict, given.values())):
        return given
    if not (family.by_type or "rope_parameters" in family.dropped):
        return {}
    by_type = {}
    for layer_type, rope in ropes.items():
        own = family.for_layer(layer_type)
        default = own.rope if isinstance(own.rope, Mapping) else {}
        entry = {**(given if given and own.scaled else default), BASE: rope.base}
        entry.setdefault("rope_type", entry.get("type", "default"))
        if rope.rotary_dim != rope.dim:
            entry.setdefault(FRACTION, section.settings.of(own).number(FRACTION))
        by_type[own.label or layer_type] = entry
    return by_type


def _given_parameters(section: TextSection) -> dict[str, Any]:
    return next(filter(_is_nonempty_dict, map(section.values.get, PARAMETERS)), None) or {}


def _is_nonempty_dict(parameters: Any) -> bool:
    return isinstance(parameters, dict) and bool(parameters)


def _layer_types_to_scale(by_type: dict[str, Any], section: TextSection) -> list[str]:
    """Return the layer types that are already scaled, or else those with no sliding window."""
    scaled = [
        name
        for name, own in by_type.items()
        if (own.get("rope_type") or own.get("type") or "default") not in ("default", "mrope")
    ]
    label = section.family.layer_types.get(SLIDING, {}).get("label")
    without_window = [name for name in by_type if "sliding" not in name and name != label]
    return scaled or without_window or list(by_type)


def _edited(old: Mapping[str, Any], values: dict[str, Any], replacing: bool) -> dict[str, Any]:
    new = dict(old)
    if replacing:
        # Mistral's scale on the queries reads the trained length too.
        kept = (ORIGINAL,) if "llama_4_scaling_beta" in old else ()
        new = {key: item for key, item in new.items() if key in kept or key not in _SCALING_KEYS}
    values = dict(values)
    if name := values.pop("rope_type", None):
        spellings = [key for key in ("rope_type", "type") if key in old] or ["rope_type"]
        new |= dict.fromkeys(spellings, name)
    return new | values
