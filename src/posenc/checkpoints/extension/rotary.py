"""Choosing the RoPE scaling that gives a model a longer context."""

import re
from dataclasses import replace
from typing import Any, TypeGuard, cast

from posenc import scaling
from posenc._errors import InvalidValueError
from posenc.checkpoints.configs.layer_types import SLIDING, read_layer_types
from posenc.checkpoints.configs.rope_scaling import LENGTH, ORIGINAL, PARAMETERS
from posenc.checkpoints.extension.dialect import split_by_type, write_scaling
from posenc.checkpoints.extension.notes import Notes
from posenc.checkpoints.extension.section import TextSection
from posenc.checkpoints.model import ModelPositions
from posenc.schemes.base import Scheme
from posenc.schemes.rope import RoPE

METHODS = ("yarn", "dynamic", "linear")

_SCALING_NAMES: dict[type, str] = {
    scaling.YaRN: "yarn",
    scaling.DynamicNTK: "dynamic",
    scaling.Linear: "linear",
    scaling.Llama3: "llama3",
    scaling.LongRoPE: "longrope",
    scaling.Proportional: "proportional",
    scaling.NTK: "alpha",
}
# The model was trained with these scalings from the start, so they cannot be replaced.
_BUILT_IN = ("proportional", "alpha")
# An unused key with such a name may control a scaling that the model's own code applies.
_OWN_SCALING = re.compile(r"ntk|yarn|logn|ratio|scal|interpolat")


def is_rope(scheme: Scheme | None) -> TypeGuard[RoPE]:
    """Whether a layer's scheme rotates its queries and keys."""
    return scheme is not None and scheme._acts_on == "queries and keys"


def ropes_by_type(section: TextSection, model: ModelPositions) -> dict[str, RoPE]:
    """Return the RoPE of each layer type that has one."""
    names = dict(zip(read_layer_types(section.settings) or (), model.layers, strict=False))
    schemes = {layer_type: model.schemes.get(name or "") for layer_type, name in names.items()}
    return {layer_type: scheme for layer_type, scheme in schemes.items() if is_rope(scheme)}


def scale(
    section: TextSection, model: ModelPositions, length: int, method: str | None, notes: Notes
) -> None:
    """Edit `section` so that the model's RoPE reaches `length`."""
    ropes = filter(is_rope, model._own().values())
    rope = max(ropes, key=lambda rope: rope.scaling is not None)
    trained = model.trained_length or 1
    old_length = model.extended_length or trained
    kind = _SCALING_NAMES.get(type(rope.scaling))
    method = method or kind or METHODS[0]
    minimum = old_length if method == kind else trained
    # Raising only the stated length is safe if the frequencies do not depend on it. They do with
    # other scalings, and with a YaRN that states no factor.
    ignores_length = kind is None or (
        kind == method and kind in ("yarn", "llama3") and _has_factor(section)
    )
    if length > minimum and ignores_length and _all_rope_is_windowed(section, model, old_length):
        section.set_length(length)
        notes.add("no scaling is needed: every layer with RoPE has a window, so no distance is new")
        return
    _check(section, model, rope, kind, method)
    if length <= minimum:
        raise too_short_error(model, length, minimum)

    values = _scaling_values(rope, method, trained, old_length, length)
    _add_scaling_notes(rope, kind, method, values, trained, notes)
    if _takes_longrope_only(section):
        values = _as_longrope(section, rope, method, trained, length)
        notes.add(f"{section.family.name} takes only longrope, so {method} is written as one")
    if method == "yarn" != kind and section.family.uses("yarn_without_attention_factor"):
        values["attention_factor"] = 1.0
    elif method == "yarn" == kind:
        values |= _attention_factor(rope, values["factor"], notes)
    split_by_type(section, ropes_by_type(section, model))
    write_scaling(section, values, replacing=method != kind)
    if section.family.needs_head_dim and not section.settings.has("head_dim"):
        section.values["head_dim"] = rope.dim
    if section.family.needs_version_5 and not section.settings.has("rope_parameters"):
        notes.warn(f"the result needs transformers 5; 4.57 cannot scale {section.family.name}")
    # transformers starts a dynamic scaling at this length.
    section.set_length(trained if method == "dynamic" else length)
    # A linear scaling has no key for the trained length, so that is recorded next to it.
    if section.settings.has(ORIGINAL) or method == "linear" or "long_factor" in values:
        section.values[ORIGINAL] = trained


def too_short_error(model: ModelPositions, length: int, old_length: int) -> InvalidValueError:
    way = ""
    if "length" in model._assumed:
        way = (
            ". If its stated length is the one after its linear scaling, give --trained-length, "
            f"or set {ORIGINAL} to the trained length"
        )
    return InvalidValueError(
        f"length is {length:,}, but the model already reaches {old_length:,}; give more{way}"
    )


def _check(
    section: TextSection, model: ModelPositions, rope: RoPE, kind: str | None, method: str
) -> None:
    family = section.family
    if "family" in model._assumed:
        if own := [key for key in model.unused_keys if _OWN_SCALING.search(key)]:
            raise InvalidValueError(
                f"{family.name} has keys for a scaling of its own ({', '.join(own[:4])}), which "
                "posenc does not know; set those by hand"
            )
        if not {"rope_theta", *PARAMETERS} & section.values.keys():
            raise InvalidValueError(
                f"nothing shows that the code of {family.name} reads rope_scaling; if it does, "
                'add "rope_scaling": null to the config'
            )
    if kind in _BUILT_IN and method != kind:
        raise InvalidValueError(
            f"method is {method!r}, but the weights depend on {rope.scaling}; leave the method "
            "out to raise its factor"
        )
    if method == "longrope":
        raise InvalidValueError(
            "its longrope factors were searched for one length, and no rule gives those of "
            "another; name a method, such as yarn, to replace them"
        )
    if method == "dynamic" and _takes_longrope_only(section):
        raise InvalidValueError(f"{family.name} takes no dynamic scaling; use yarn or linear")


def _takes_longrope_only(section: TextSection) -> bool:
    family = section.family
    return family.rope_types.get("yarn") == "longrope" or family.uses("long_mscale")


def _has_factor(section: TextSection) -> bool:
    return any(section.settings.has(f"{key}.factor") for key in PARAMETERS)


def _all_rope_is_windowed(section: TextSection, model: ModelPositions, old_length: int) -> bool:
    """Whether every layer with RoPE has a window no longer than the model's present length."""
    settings, key = section.settings, section.family.window
    if settings.is_null(key or "sliding_window"):
        return False
    if settings.flag("use_sliding_window") is False:
        return False
    window = settings.integer(key or "sliding_window", low=0)
    if key:
        return bool(window) and (window or 0) <= old_length
    layers = zip(read_layer_types(settings) or (), model.layers, strict=False)
    return {kind for kind, name in layers if name} == {SLIDING} and (window or 0) <= old_length


def _attention_factor(rope: RoPE, factor: float, notes: Notes) -> dict[str, float]:
    """Recompute a stated attention factor, but only if it came from YaRN's formula."""
    rule = cast(scaling.YaRN, rope.scaling)
    if rule.attention_factor is None:
        return {}
    old, new = (
        replace(rule, attention_factor=None, factor=each)._attention_factor()
        for each in (rule.factor, factor)
    )
    # Publishers round it to as few as three digits.
    if abs(rope.attention_factor - old) < 5e-3 and rope.attention_factor != 1:
        return {"attention_factor": new}
    notes.add(
        f"attention_factor stays at {rope.attention_factor:g}, as it was not YaRN's own; YaRN's "
        f"would now be {new:.4f}"
    )
    return {}


def _scaling_values(
    rope: RoPE, method: str, trained: int, old_length: int, length: int
) -> dict[str, Any]:
    """Return the new values of the scaling's keys."""
    if method not in METHODS:
        # Llama 3's factor is not the ratio of two lengths, so it can only grow in proportion.
        factor = getattr(rope.scaling, "factor", 1.0) * length / old_length
        return {"alpha" if method == "alpha" else "factor": factor}
    values = {"rope_type": method, "factor": length / trained}
    return values | {ORIGINAL: trained} if method == "yarn" else values


def _as_longrope(
    section: TextSection, rope: RoPE, method: str, trained: int, length: int
) -> dict[str, Any]:
    """Return the keys of a longrope scaling that equals `method`, with a divisor per pair."""
    factor = length / trained
    yarn = scaling.YaRN(factor, original_length=trained)
    scaled = replace(rope, scaling=yarn if method == "yarn" else scaling.Linear(factor))
    divisors = (replace(rope, scaling=None).frequencies / scaled.frequencies).round(12).tolist()
    gains = ["attention_factor"]
    if section.family.uses("short_mscale"):
        gains += ["short_mscale", "long_mscale"]
    values = {"rope_type": "longrope", "factor": factor, ORIGINAL: trained}
    lists = {"short_factor": divisors, "long_factor": list(divisors)}
    return values | lists | dict.fromkeys(gains, scaled.attention_factor)


def _add_scaling_notes(
    rope: RoPE, kind: str | None, method: str, values: dict[str, Any], trained: int, notes: Notes
) -> None:
    factor = values.get("factor") or values["alpha"]
    old = getattr(rope.scaling, "factor", None)
    if kind == method:
        notes.warn(
            f"existing scaling: {kind} is kept, and its factor goes from {old:g} to {factor:g}"
        )
    elif kind:
        notes.warn(
            f"existing scaling: {kind} with factor {old:g} is replaced by {method} with factor "
            f"{factor:g}, counted from the trained length of {trained:,}; weights that were "
            f"tuned with {kind} will need tuning again. To keep it, leave --method out, or in "
            "Python pass method=None"
        )
    if method == "dynamic":
        notes.add(f"{LENGTH} is the trained length, where a dynamic scaling sets in")
