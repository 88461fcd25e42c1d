"""Predicting how llama.cpp runs a config.

This works out the keys that llama.cpp's converter would write, and reads them as a GGUF file.
"""

import copy
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from posenc import scaling
from posenc.checkpoints.configs import layer_types
from posenc.checkpoints.configs.layer_types import POSITIONLESS, SLIDING
from posenc.checkpoints.extension.engines.differences import (
    Differences,
    EngineVerdict,
    Layers,
    compare,
    compare_length,
    layers_of,
)
from posenc.checkpoints.extension.engines.rules import RuleRow, find_row, rope_parameters
from posenc.checkpoints.extension.plan import Extension
from posenc.checkpoints.extension.rotary import is_rope
from posenc.checkpoints.extension.section import TextSection, text_section
from posenc.checkpoints.gguf.layers import RECURRENT, WINDOW, WINDOW_PATTERN, read_layer_types
from posenc.checkpoints.gguf.read import read_rotary_stack, settings_of
from posenc.checkpoints.gguf.rope import (
    ATTENTION,
    FREQS,
    LONG,
    SECTIONS,
    SHORT,
    STILL,
    TYPE,
    Factors,
)
from posenc.schemes.rope import RoPE

RULES_FILE = "llama_cpp"

_CONTEXT = "context_length"
_BASE = "rope.freq_base"
_FACTOR = "rope.scaling.factor"
_ORIGINAL = "rope.scaling.original_context_length"
_LOG_MULTIPLIER = "rope.scaling.yarn_log_multiplier"
_FLAGS = {TYPE: "--rope-scaling", _FACTOR: "--rope-scale", _ORIGINAL: "--yarn-orig-ctx"}
_BETAS = {"beta_fast": 32.0, "beta_slow": 1.0}


@dataclass(frozen=True)
class _Simulation:
    """Each layer's scheme and type in llama.cpp, and how they differ from the intended ones."""

    layers: Layers
    types: list[str]
    differences: Differences


def judge(extension: Extension) -> EngineVerdict | None:
    """Compare llama.cpp with the intended model. Return None if there is no rule for the model."""
    row = find_row(RULES_FILE, extension.config)
    if row is None:
        return None
    section = text_section(extension.config)
    context = _context_length(section, row)
    if context is None:
        return EngineVerdict(
            {"loading": f"fail to convert a config without {row['length_keys'][0]}"}
        )
    for parameters in rope_parameters(section):
        if lacking := [key for key in row["needs"] if key not in parameters]:
            return EngineVerdict({"loading": f"fail to convert a scaling without {lacking[0]}"})
    ropes = [layer for layer in layers_of(extension.after) if is_rope(layer)]
    if bool(ropes) != (settings_of(row["architecture"], {}).family.kind == "rope"):
        return None
    if not ropes:
        return EngineVerdict(compare_length(context, extension.length))

    rope = max(ropes, key=lambda rope: rope.scaling is not None)
    ideal_keys = _layer_keys(extension, section) | _scaling_keys(rope, row)
    keys, factors = _converted(ideal_keys | {_CONTEXT: context}, rope, row)
    differences = _simulate(extension, row, keys, factors).differences
    flags = _flags(extension, row, rope, ideal_keys, keys, factors) if differences else ()
    return EngineVerdict(differences, flags)


def rewrites(extension: Extension) -> Iterator[dict[str, Any]]:
    """Yield a config with the intended length in the key that the converter reads first."""
    if row := find_row(RULES_FILE, extension.config):
        config = copy.deepcopy(extension.config)
        text_section(config).values[row["length_keys"][0]] = extension.length
        yield config


def _context_length(section: TextSection, row: RuleRow) -> int | None:
    lengths = (section.settings.integer(key) for key in row["length_keys"])
    return next(filter(None, lengths), None)


def _layer_keys(extension: Extension, section: TextSection) -> dict[str, Any]:
    """Return the GGUF keys that describe each layer's RoPE, apart from its scaling."""
    layers = layers_of(extension.after)
    types = layer_types.read_layer_types(section.settings) or [layer_types.FULL] * len(layers)
    sliding = [name == SLIDING for name in types]
    keys: dict[str, Any] = {
        "block_count": len(layers),
        RECURRENT: [name in POSITIONLESS for name in types],
        "attention.rope_pattern": [layer is not None for layer in layers],
    }
    if any(sliding):
        # No frequency depends on the size of the window.
        keys |= {WINDOW: 1, WINDOW_PATTERN: sliding}
    ropes = {
        windowed: layer for windowed, layer in zip(sliding, layers, strict=True) if is_rope(layer)
    }
    for suffix, rope in (("", ropes.get(False) or ropes[True]), ("_swa", ropes.get(True))):
        if rope:
            keys[f"attention.key_length{suffix}"] = rope.dim
            keys[f"rope.dimension_count{suffix}"] = rope.rotary_dim or rope.dim
            keys[f"{_BASE}{suffix}"] = rope.base
    if sections := _sections(section):
        keys[SECTIONS] = sections
    return keys


def _sections(section: TextSection) -> list[int] | None:
    stated = [own["mrope_section"] for own in rope_parameters(section) if "mrope_section" in own]
    return next(iter(stated), None) or section.family.defaults.get("mrope_section")


def _scaling_keys(rope: RoPE, row: RuleRow) -> dict[str, Any]:
    """Return the GGUF keys that describe the scaling, as far as the format can."""
    rule = rope.scaling
    if isinstance(rule, scaling.YaRN):
        keys = {TYPE: "yarn", _FACTOR: rule.factor, _ORIGINAL: rule.original_length}
        all_dim = (rule.mscale_all_dim or 0) * row["log_multiplier"]
        betas = {f"rope.scaling.yarn_{name}": getattr(rule, name) for name in _BETAS}
        return keys | betas | {_LOG_MULTIPLIER: all_dim}
    if isinstance(rule, (scaling.Linear, scaling.Proportional)):
        return {TYPE: "linear", _FACTOR: rule.factor}
    return {_ORIGINAL: rule.original_length} if isinstance(rule, scaling.LongRoPE) else {}


def _converted(
    ideal_keys: dict[str, Any], rope: RoPE, row: RuleRow
) -> tuple[dict[str, Any], Factors]:
    """Return the keys and the tensors that the converter really writes for this model."""
    keys = {
        key: value for key, value in ideal_keys.items() if not key.startswith(tuple(row["drops"]))
    }
    rule, factors = rope.scaling, {}
    if row["writes"] == "linear" and rule is not None:
        keys |= {TYPE: "linear", _FACTOR: getattr(rule, "factor", 1.0)}
    elif row["writes"] == "llama3" and isinstance(rule, scaling.Llama3):
        factors[FREQS] = (replace(rope, scaling=None).frequencies / rope.frequencies).tolist()
    elif row["writes"] == "proportional" and isinstance(rule, scaling.Proportional):
        factors[FREQS] = [1.0 if frequency else STILL for frequency in rope.frequencies]
    elif row["writes"] == "longrope" and isinstance(rule, scaling.LongRoPE):
        factors = {SHORT: list(rule.short_factors), LONG: list(rule.long_factors)}
        usual = replace(rule, factor=keys[_CONTEXT] / rule.original_length, attention_factor=None)
        keys[ATTENTION] = usual._attention_factor()
    return keys, factors


def _simulate(
    extension: Extension,
    row: RuleRow,
    keys: dict[str, Any],
    factors: Factors,
    reads: tuple[str, ...] = (),
) -> _Simulation:
    """Read the keys as llama.cpp would. `reads` are the settings that launch flags supply."""
    # Without an original length, the reader would have to guess what a linear scaling starts from.
    settings = settings_of(row["architecture"], {_ORIGINAL: keys[_CONTEXT]} | keys)
    settings = settings.of(settings.family.changed({"tested": True, "reads": reads}))
    stack = read_rotary_stack(settings, factors)
    layers = [stack.schemes[name] if name else None for name in stack.layers]
    differences = compare(extension, layers, settings.record.softmax_factor)
    if settings.record.assumptions:
        differences.setdefault("frequencies", "not turn the pairs that mrope_section leaves over")
    types = read_layer_types(settings)
    # An extension leaves a layer's RoPE as it was only where a window limits the distances.
    kept = set(layers_of(extension.before))
    for layer, name in zip(layers_of(extension.after), types, strict=True):
        if layer and layer in kept and name != SLIDING:
            differences["layers"] = "ignore the sliding window that keeps distances short"
    return _Simulation(
        layers, types, differences | compare_length(keys[_CONTEXT], extension.length)
    )


def _flags(
    extension: Extension,
    row: RuleRow,
    rope: RoPE,
    ideal_keys: dict[str, Any],
    keys: dict[str, Any],
    factors: Factors,
) -> tuple[str, ...]:
    """Return launch flags that restore what the converter lost, or () if no flags are enough."""
    overrides: dict[str, Any] = {}
    scaling_keys = {key: ideal_keys[key] for key in (TYPE, _FACTOR, _ORIGINAL) if key in ideal_keys}
    if not scaling_keys.items() <= keys.items():
        overrides |= scaling_keys
    if ideal_keys[_BASE] != keys.get(_BASE, 10000):
        overrides[_BASE] = ideal_keys[_BASE]
    if keys[_CONTEXT] != extension.length:
        overrides[_CONTEXT] = extension.length
    latent = settings_of(row["architecture"], {}).family.uses("scaled_softmax")
    if latent and isinstance(rope.scaling, scaling.YaRN) and rope.scaling.factor > 1:
        # llama.cpp's softmax factor is (attention factor × (1 + multiplier × ln factor))².
        ratio = math.sqrt(extension.after.softmax_factor) / rope.attention_factor
        multiplier = (ratio - 1) / math.log(rope.scaling.factor)
        if not math.isclose(multiplier, keys[_LOG_MULTIPLIER], abs_tol=1e-9):
            overrides[_LOG_MULTIPLIER] = multiplier
    betas = {
        name: value
        for name, usual in _BETAS.items()
        if (value := getattr(rope.scaling, name, usual)) != usual
    }
    supplied = keys | {f"rope.scaling.yarn_{name}": value for name, value in betas.items()}

    run = _simulate(extension, row, supplied | overrides, factors, tuple(betas))
    got = run.layers[list(layers_of(extension.after)).index(rope)]
    if is_rope(got):
        wanted, gain = (each.for_length(extension.length).attention_factor for each in (rope, got))
        if not math.isclose(wanted, gain):
            overrides[ATTENTION] = keys.get(ATTENTION, 1.0) * wanted / gain
            run = _simulate(extension, row, supplied | overrides, factors, tuple(betas))
    if run.differences:
        return ()
    flags = []
    # These flags do not reach a sliding layer, which takes its factor from the keys alone.
    sliding = (layer for layer, name in zip(run.layers, run.types, strict=True) if name == SLIDING)
    if not any(is_rope(layer) and layer.scaling for layer in sliding):
        for key, flag in _FLAGS.items():
            flags += [flag, _flag_value(overrides.pop(key))] if key in overrides else []
    if overrides:
        listed = (
            f"{row['architecture']}.{key}={type(value).__name__}:{_flag_value(value)}"
            for key, value in overrides.items()
        )
        flags += ["--override-kv", ",".join(listed)]
    for name, value in betas.items():
        flags += [f"--yarn-{name.replace('_', '-')}", _flag_value(value)]
    return tuple(flags)


def _flag_value(value: Any) -> str:
    return f"{value:.9g}" if isinstance(value, float) else str(value)
