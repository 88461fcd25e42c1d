"""A scaling written into a config, in the config's own dialect."""

from collections.abc import Mapping
from typing import Any

from posenc.checkpoints.configs.layer_types import SLIDING
from posenc.checkpoints.configs.rope_scaling import ORIGINAL
from posenc.checkpoints.extension.section import Section

# What goes with a scaling when it is replaced. The base, the share and the sections stay.
_SCALING_KEYS = (
    *("factor", ORIGINAL, "attention_factor", "beta_fast", "beta_slow", "truncate", "mscale"),
    *("mscale_all_dim", "low_freq_factor", "high_freq_factor", "short_factor", "long_factor"),
)


def write_scaling(section: Section, values: dict[str, Any], *, replacing: bool) -> None:
    """Lay `values` over the parameters. If `replacing`, the old scaling's own keys go first."""
    config = section.values
    keys = [key for key in ("rope_scaling", "rope_parameters") if _is_filled(config.get(key))]
    if not keys:
        # Every release reads rope_scaling. It takes the place of a family's default scaling.
        default = section.family.rope
        own = default if isinstance(default, Mapping) else {}
        config["rope_scaling"] = _edited(own, values, replacing)
    for key in keys:
        given = config[key]
        by_type = {name: own for name, own in given.items() if isinstance(own, Mapping)}
        edits = {
            name: _edited(by_type[name], values, replacing)
            for name in _far_seeing(by_type, section)
        }
        config[key] = given | edits if by_type else _edited(given, values, replacing)


def _is_filled(parameters: Any) -> bool:
    return isinstance(parameters, dict) and bool(parameters)


def _far_seeing(by_type: dict[str, Any], section: Section) -> list[str]:
    """The layer types to scale: those already scaled, or else those that no window limits."""
    scaled = [
        name
        for name, own in by_type.items()
        if (own.get("rope_type") or own.get("type") or "default") not in ("default", "mrope")
    ]
    label = section.family.layer_types.get(SLIDING, {}).get("label")
    unlimited = [name for name in by_type if "sliding" not in name and name != label]
    return scaled or unlimited or list(by_type)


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
