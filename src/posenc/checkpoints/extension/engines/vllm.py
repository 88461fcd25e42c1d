"""Predicting how vLLM runs a config."""

import copy
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from posenc import scaling
from posenc.checkpoints.configs.rope_scaling import ORIGINAL
from posenc.checkpoints.configs.values import loose
from posenc.checkpoints.extension.engines.differences import (
    Differences,
    EngineVerdict,
    compare,
    compare_length,
    layers_of,
)
from posenc.checkpoints.extension.engines.rules import (
    RuleRow,
    find_row,
    load_rules,
    rope_parameters,
)
from posenc.checkpoints.extension.plan import Extension
from posenc.checkpoints.extension.rotary import is_rope
from posenc.checkpoints.extension.section import TextSection, text_section
from posenc.schemes.rope import RoPE

RULES_FILE = "vllm"


def judge(extension: Extension) -> EngineVerdict | None:
    """Compare vLLM with the intended model. Return None if there is no rule for the model."""
    row = find_row(RULES_FILE, extension.config)
    section = text_section(extension.config)
    if row is None or section.length() is None:
        return None
    rotation = _rotation_differences(extension, section, row)
    served, longest = _lengths(extension, section)
    length = compare_length(served, extension.length)

    flags = ["--model-impl", "transformers"] if rotation else []
    flags += ["--max-model-len", str(extension.length)] if length else []
    through_transformers = row | {"rotary": "transformers"}
    flags_suffice = not rotation or (
        row["runs_in_transformers"]
        and not _rotation_differences(extension, section, through_transformers)
    )
    return EngineVerdict(
        rotation | length, tuple(flags) if flags_suffice and longest >= extension.length else ()
    )


def rewrites(extension: Extension) -> Iterator[dict[str, Any]]:
    """Yield configs that state a shorter length, which vLLM multiplies up to the intended one."""
    for adding in (False, True):
        config = copy.deepcopy(extension.config)
        section = text_section(config)
        factor = _length_factor(section)
        stated = round(extension.length / factor)
        if adding:
            section.values[load_rules(RULES_FILE)["spare_length_key"]] = stated
        else:
            section.set_length(stated)
            section.values |= dict.fromkeys(_stated_lengths(section), stated)
        if stated * factor < extension.length:
            # vLLM rounds the product down.
            for parameters in rope_parameters(section):
                if parameters.get("factor") == factor:
                    parameters["factor"] = math.nextafter(factor, math.inf)
        yield config


def _rotation_differences(extension: Extension, section: TextSection, row: RuleRow) -> Differences:
    layers = layers_of(extension.after)
    rules = {layer.scaling for layer in layers if is_rope(layer)}
    if row["rotary"] == "transformers":
        if any(isinstance(rule, scaling.DynamicNTK) for rule in rules):
            return {"frequencies": "rescale every request by the longest one in its batch"}
        return {}
    if row["yarn_only"] and not all(rule is None or type(rule) is scaling.YaRN for rule in rules):
        return {"loading": "take the scaling for a YaRN that lacks its keys"}
    for parameters in rope_parameters(section):
        if lacking := [key for key in row["needs"] if key not in parameters]:
            return {"loading": f"fail to load a scaling without {' and '.join(lacking)}"}
    softmax_factor = extension.after.softmax_factor
    if row["latent"] and any(getattr(rule, "attention_factor", None) == 1 for rule in rules):
        softmax_factor = 1.0
    runs = {layer: _rope_in_vllm(layer, row) if is_rope(layer) else layer for layer in set(layers)}
    differences = compare(extension, [runs[layer] for layer in layers], softmax_factor)
    if None in rules and (stated := section.length() or 0) < extension.length:
        differences["length"] = f"have angles for only {stated:,} positions in its unscaled layers"
    return differences


def _rope_in_vllm(rope: RoPE, row: RuleRow) -> RoPE:
    """Return the RoPE that vLLM's own rotary classes build in place of `rope`."""
    rule = rope.scaling
    if rule is None:
        return rope
    if row["rotary"] == "unscaled" or isinstance(rule, scaling.DynamicNTK):
        return replace(rope, scaling=None)
    if not isinstance(rule, scaling.YaRN):
        if isinstance(rule, scaling.Proportional):
            rule = replace(rule, factor=1.0)
        return replace(rope, scaling=rule, axes=None)
    plain = scaling.YaRN(rule.factor, original_length=rule.original_length)
    rule = replace(rule, **{name: getattr(plain, name) for name in row["ignores"]})
    if row["latent"]:
        growth = 0.1 * math.log(rule.factor)
        mscale = 1.0 if rule.mscale is None else rule.mscale
        gain = (1 + growth * mscale) / (1 + growth * (rule.mscale_all_dim or 0))
        rule = replace(rule, attention_factor=gain)
    if rope.axes:
        rule = replace(rule, original_length=rule.original_length * row["mrope_length_factor"])
    return replace(rope, scaling=rule)


def _lengths(extension: Extension, section: TextSection) -> tuple[int, int]:
    """Return the length that vLLM serves by default, and the most that --max-model-len allows."""
    stated = _stated_lengths(section)
    shortest = min([section.length() or 0, *stated.values()])
    longest = int((stated.get("model_max_length") or shortest) * _length_factor(section))
    for layer in layers_of(extension.after):
        if is_rope(layer) and isinstance(layer.scaling, scaling.LongRoPE):
            return section.settings.integer(ORIGINAL) or longest, longest
    return longest, longest


def _stated_lengths(section: TextSection) -> dict[str, int]:
    values = {key: loose(section.values.get(key)) for key in load_rules(RULES_FILE)["length_keys"]}
    return {key: int(n) for key, n in values.items() if isinstance(n, float) and math.isfinite(n)}


def _length_factor(section: TextSection) -> float:
    """Return the factor by which vLLM multiplies the stated length."""
    rules, factor = load_rules(RULES_FILE), 1.0
    if rules["never_multiplied"] not in section.family.name:
        for parameters in rope_parameters(section):
            name = parameters.get("rope_type") or parameters.get("type")
            if name not in rules["not_multiplied"]:
                stated = loose(parameters.get("factor"))
                factor = stated if isinstance(stated, float) and 1 <= stated < math.inf else factor
    return factor
