"""Comparing the positions that an engine would compute with those that an extension intends."""

import dataclasses
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from posenc.checkpoints.extension.plan import Extension
from posenc.checkpoints.extension.rotary import is_rope
from posenc.checkpoints.model import AnyScheme, ModelPositions
from posenc.schemes.rope import RoPE

DifferenceKind = Literal["loading", "layers", "frequencies", "attention_factor", "length"]
# For each kind of difference, what the engine would do, in words that follow "it would".
Differences = dict[DifferenceKind, str]
Layers = Sequence[AnyScheme | None]

# Engines keep their settings in float32.
_TOLERANCE = 1e-6


@dataclass(frozen=True)
class EngineVerdict:
    """How one engine differs from the intended model, and the launch flags that correct it.

    `flags` is empty if no flags would remove every difference.
    """

    differences: Differences
    flags: tuple[str, ...] = ()


def layers_of(model: ModelPositions) -> Layers:
    """Return each text layer's scheme, or each scheme once if the number of layers is unknown."""
    layers = [model.schemes[name] if name else None for name in model.layers]
    return layers or list(model._own().values())


def compare(extension: Extension, layers: Layers, softmax_factor: float) -> Differences:
    """Compare an engine's layers with the intended ones.

    The layout is not compared, because a converter may reorder the weights to change it.
    """
    found: Differences = {}
    for intended, run in dict.fromkeys(zip(layers_of(extension.after), layers, strict=True)):
        if is_rope(intended) and is_rope(run):
            found = _compare_ropes(intended, run, extension.length) | found
        elif intended != run:
            found["layers"] = "give positions to other layers than the config does"
    wanted = extension.after.softmax_factor
    if not math.isclose(softmax_factor, wanted, rel_tol=_TOLERANCE):
        text = f"multiply the softmax scale by {softmax_factor:.4g} instead of {wanted:.4g}"
        found.setdefault("attention_factor", text)
    return found


def compare_length(served: int, intended: int) -> Differences:
    if served == intended:
        return {}
    return {"length": f"serve {served:,} tokens instead of {intended:,}"}


def _compare_ropes(intended: RoPE, run: RoPE, length: int) -> Differences:
    found: Differences = {}
    # Some scalings depend on the length of the input.
    for tokens in (1, length):
        wanted, got = intended.for_length(tokens), run.for_length(tokens)
        if not _same_frequencies(wanted, got):
            found["frequencies"] = _describe_frequency_change(intended, run)
        if not math.isclose(got.attention_factor, wanted.attention_factor, rel_tol=_TOLERANCE):
            found["attention_factor"] = (
                f"use an attention factor of {got.attention_factor:.4g} instead of "
                f"{wanted.attention_factor:.4g}"
            )
    if intended.axes and not run.axes:
        found.setdefault("frequencies", "drop mrope_section")
    return found


def _same_frequencies(a: RoPE, b: RoPE) -> bool:
    # In a GGUF file, a pair that does not rotate has its frequency divided by 1e30.
    return len(a.frequencies) == len(b.frequencies) and np.allclose(
        a.frequencies, b.frequencies, rtol=_TOLERANCE, atol=1e-25
    )


def _describe_frequency_change(intended: RoPE, run: RoPE) -> str:
    wanted, got = intended.scaling, run.scaling
    if run.base != intended.base:
        return f"use a base of {run.base:.10g} instead of {intended.base:.10g}"
    if wanted is None or got == wanted:
        return "change the frequencies of layers that should keep theirs"
    if got is None:
        return "drop the scaling"
    if type(got) is not type(wanted):
        return f"scale by {type(got).__name__} instead of {type(wanted).__name__}"
    others = [
        f"{name}={getattr(got, name)} instead of {value}"
        for name, value in dataclasses.asdict(wanted).items()  # type: ignore[call-overload]
        if isinstance(value, (int, float)) and getattr(got, name) not in (value, None)
    ]
    return f"use {', '.join(others) or 'other frequencies'}"
