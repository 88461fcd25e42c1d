"""The scaling that takes a rotary model to a longer context."""

from dataclasses import replace
from typing import Any

from posenc import scaling
from posenc._errors import InvalidValueError
from posenc.checkpoints.configs.layer_types import SLIDING, read_layer_types
from posenc.checkpoints.configs.rope_scaling import LENGTH, ORIGINAL
from posenc.checkpoints.extension.dialect import write_scaling
from posenc.checkpoints.extension.section import Section
from posenc.checkpoints.model import ModelPositions
from posenc.schemes.rope import RoPE

METHODS = ("yarn", "dynamic", "linear")

_NAMES: dict[type, str] = {
    scaling.YaRN: "yarn",
    scaling.DynamicNTK: "dynamic",
    scaling.Linear: "linear",
    scaling.Llama3: "llama3",
    scaling.LongRoPE: "longrope",
    scaling.Proportional: "proportional",
    scaling.NTK: "alpha",
}
# These are part of the architecture, not a stretch of it: without them the weights are useless.
_BUILT_IN = ("proportional", "alpha")
# transformers refuses a scaling in these.
_UNSCALABLE = ("cosmos3_edge_text", "ernie4_5_vl_moe_text")
# In these, transformers computes a scaling only if the config states the width of a head.
_NEED_HEAD_DIM = ("hunyuan_v1_dense", "hunyuan_v1_moe", "minimax", "ministral", "mixtral")


def scale(section: Section, model: ModelPositions, length: int, method: str | None) -> list[str]:
    """Edit `section` so that the model's RoPE reaches `length`, and return notes on it."""
    ropes = [s for name, s in model.schemes.items() if name not in model._others]
    rope = max((s for s in ropes if isinstance(s, RoPE)), key=lambda s: s.scaling is not None)
    trained, reach = model.trained_length or 1, model.extended_length or model.trained_length or 1
    kind = _NAMES.get(type(rope.scaling))
    method = method or kind or METHODS[0]
    _check(section, rope, kind, method)
    floor = reach if method == kind else trained
    if length <= floor:
        raise too_short(model, length, floor)
    if kind is None and _turns_in_windows_only(section, model):
        section.set_length(length)
        return ["no scaling is needed: only layers with a sliding window have positions"]

    values = _values(rope, method, trained, reach, length)
    notes = _notes(rope, kind, method, values, trained)
    if _takes_longrope_only(section):
        values = _as_longrope(section, rope, method, trained, length)
        notes.append(f"{section.family.name} takes only longrope, so {method} is written as one")
    if method == "yarn" != kind and section.family.uses("yarn_without_attention_factor"):
        values["attention_factor"] = 1.0
    write_scaling(section, values, replacing=method != kind)
    if section.family.name in _NEED_HEAD_DIM and not section.settings.has("head_dim"):
        section.values["head_dim"] = rope.dim
    # transformers starts a dynamic scaling at this length.
    section.set_length(trained if method == "dynamic" else length)
    # A linear scaling has no key of its own for the trained length, which a reader needs.
    if section.settings.has(ORIGINAL) or method == "linear" or "long_factor" in values:
        section.values[ORIGINAL] = trained
    return notes


def too_short(model: ModelPositions, length: int, reach: int) -> InvalidValueError:
    doubts = "".join(f" ({note})" for note in model.notes if "before the linear scaling" in note)
    way = f", or set {ORIGINAL} to the trained length" if doubts else ""
    return InvalidValueError(
        f"length is {length:,}, but the model already reaches {reach:,}{doubts}; give more{way}"
    )


def _check(section: Section, rope: RoPE, kind: str | None, method: str) -> None:
    family = section.family
    if not family.scaled or family.name in _UNSCALABLE:
        raise InvalidValueError(f"the code of {family.name} takes no RoPE scaling")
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


def _takes_longrope_only(section: Section) -> bool:
    family = section.family
    return family.rope_types.get("yarn") == "longrope" or family.uses("short_mscale")


def _turns_in_windows_only(section: Section, model: ModelPositions) -> bool:
    """Whether the layers that see far have no positions, so that no distance will be new."""
    layers = list(zip(read_layer_types(section.settings) or (), model.layers, strict=False))
    return {kind for kind, name in layers if name} == {SLIDING} and any(
        kind != SLIDING for kind, _ in layers
    )


def _values(rope: RoPE, method: str, trained: int, reach: int, length: int) -> dict[str, Any]:
    """The keys of the scaling that change."""
    if method not in METHODS:
        # Llama 3's factor is not the ratio of two lengths, so it can only grow in proportion.
        factor = getattr(rope.scaling, "factor", 1.0) * length / reach
        return {"alpha" if method == "alpha" else "factor": factor}
    values = {"rope_type": method, "factor": length / trained}
    return values | {ORIGINAL: trained} if method == "yarn" else values


def _as_longrope(
    section: Section, rope: RoPE, method: str, trained: int, length: int
) -> dict[str, Any]:
    """The same frequencies and attention factor, as one divisor for each pair."""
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


def _notes(
    rope: RoPE, kind: str | None, method: str, values: dict[str, Any], trained: int
) -> list[str]:
    notes = []
    factor = values.get("factor") or values["alpha"]
    old = getattr(rope.scaling, "factor", None)
    if kind == method:
        notes.append(
            f"existing scaling: {kind} is kept, and its factor goes from {old:g} to {factor:g}"
        )
    elif kind:
        notes.append(
            f"existing scaling: {kind} with factor {old:g} is replaced by {method} with factor "
            f"{factor:g}, counted from the trained length of {trained:,}; weights that were "
            f"tuned with {kind} will need tuning again. To keep it, leave --method out, or in "
            "Python pass method=None"
        )
    if method == "dynamic":
        notes.append(f"{LENGTH} is the trained length, where a dynamic scaling sets in")
    return notes
