"""What `posenc inspect` says of a model, as JSON data."""

from dataclasses import replace
from typing import Any

import numpy as np

from posenc._value import to_dict
from posenc.analysis.source import at_full_length
from posenc.checkpoints.model import AnyScheme, ModelPositions
from posenc.scaling import Proportional
from posenc.schemes.rope import RoPE
from posenc.schemes.sinusoidal import Sinusoidal


def model_report(model: ModelPositions) -> dict[str, Any]:
    return {
        "model_type": model.model_type,
        "understood": model.understood,
        "verified": model.verified,
        "assumptions": list(model.assumptions),
        "unused_keys": list(model.unused_keys),
        "softmax_factor": model.softmax_factor,
        "trained_length": model.trained_length,
        "extended_length": model.extended_length,
        "layers": list(model.layers),
        "schemes": {name: _scheme_report(model, name) for name in model.schemes},
        "notes": list(model.notes),
    }


def _scheme_report(model: ModelPositions, name: str) -> dict[str, Any]:
    scheme, trained = model.schemes[name], model._lengths[name]
    report: dict[str, Any] = {
        "scheme": to_dict(scheme),
        "python": scheme._call(qualified=True),
        "trained_length": trained,
    }
    if not isinstance(scheme, (RoPE, Sinusoidal)):
        return report
    extended = at_full_length(scheme, model.extended_length)
    wavelengths = extended.wavelengths[np.isfinite(extended.wavelengths)]
    unfinished = None if trained is None else int((_as_trained(scheme).wavelengths > trained).sum())
    report |= {
        "pairs": len(scheme.frequencies),
        "wavelengths": [wavelengths.min(), wavelengths.max()] if wavelengths.size else None,
        "unfinished_pairs": unfinished,
    }
    if isinstance(extended, RoPE):
        report["attention_factor"] = extended.attention_factor
    return report


def _as_trained(scheme: AnyScheme) -> Any:
    """The scheme without the scaling that came after training. Some are part of the design."""
    if not isinstance(scheme, RoPE) or scheme.scaling is None:
        return scheme
    if isinstance(scheme.scaling, Proportional):
        return replace(scheme, scaling=replace(scheme.scaling, factor=1.0))
    return replace(scheme, scaling=None)
