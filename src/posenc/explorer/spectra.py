"""What the page draws for each scheme of a model."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from posenc import scaling
from posenc._errors import InvalidValueError
from posenc.analysis.source import Source, at_full_length
from posenc.schemes.alibi import ALiBi
from posenc.schemes.base import Scheme
from posenc.schemes.learned import Learned
from posenc.schemes.rope import RoPE
from posenc.schemes.sinusoidal import Sinusoidal
from posenc.schemes.t5 import T5Buckets

MAX_POINTS = 2**15

Data = dict[str, Any]


def of_source(source: Source) -> Data:
    points = sum(_points(scheme) for scheme in source.schemes.values())
    if points > MAX_POINTS:
        raise InvalidValueError(
            f"{source.name} has {points:,} pairs, heads or distances to draw, and the page takes "
            f"{MAX_POINTS:,}; posenc inspect describes it in words"
        )
    indices = {name: index for index, name in enumerate(source.schemes)}
    model = {
        "name": source.name,
        "notes": list(source.notes),
        "understood": source.understood,
        "layers": [None if name is None else indices[name] for name in source.layers],
    }
    return {"model": model, "spectra": [_spectrum(source, name) for name in source.schemes]}


def examples() -> Data:
    """Four scalings of one RoPE, for a page without a source."""
    trained, factor = 4096, 8
    scalings = {
        "YaRN": scaling.YaRN(factor, original_length=trained),
        "Llama 3": scaling.Llama3(factor, original_length=trained),
        "NTK": scaling.NTK(factor),
        "Linear": scaling.Linear(factor),
    }
    source = Source(
        name="",
        schemes={name: RoPE(128, scaling=way) for name, way in scalings.items()},
        trained_length=trained,
        extended_length=trained * factor,
    )
    return {"model": None, "spectra": [_spectrum(source, name) for name in scalings]}


def _points(scheme: Scheme | None) -> int:
    if isinstance(scheme, (RoPE, Sinusoidal)):
        return scheme.dim // 2
    if isinstance(scheme, T5Buckets):
        return 2 * scheme.max_distance
    return scheme.num_heads if isinstance(scheme, ALiBi) else 0


def _spectrum(source: Source, name: str) -> Data:
    """A chart's `kind` and `values`, and the `facts` to list beside it."""
    scheme = source.schemes[name]
    chart: Data
    facts: Data
    if isinstance(scheme, (RoPE, Sinusoidal)):
        chart, facts = _waves(scheme, *source.lengths(name))
    elif isinstance(scheme, ALiBi):
        chart = {"kind": "slopes", "values": scheme.slopes.tolist()}
        facts = {"num_heads": scheme.num_heads}
    elif isinstance(scheme, T5Buckets):
        distances = np.arange(-scheme.max_distance, scheme.max_distance + 1)
        chart = {"kind": "buckets", "values": scheme(distances).tolist()}
        facts = {"num_buckets": scheme.num_buckets, "max_distance": scheme.max_distance}
    elif isinstance(scheme, Learned):
        chart, facts = {"kind": "table"}, {"size": scheme.size, "dim": scheme.dim}
    else:
        chart, facts = {"kind": "unidentified"}, {}
    facts = {"layers": source.layers.count(name), **facts}
    known = {fact: value for fact, value in facts.items() if value}
    call = None if scheme is None else scheme._call(qualified=True)
    return {"name": name, "call": call, "facts": known, **chart}


def _waves(
    scheme: RoPE | Sinusoidal, trained: int | None, extended: int | None
) -> tuple[Data, Data]:
    full = at_full_length(scheme, extended)
    values = _wavelengths(full)
    chart: Data = {"kind": "wavelengths", "values": values}
    turning = sum(value is not None for value in values)
    facts = {"dim": full.dim, "pairs": turning, "base": full.base, "trained_length": trained}
    if full._axes is not None:
        chart["coordinates"] = full._axes._pair_coordinates()
    scaled = isinstance(full, RoPE) and full.scaling is not None
    unscaled = _wavelengths(replace(full, scaling=None)) if scaled else values
    # The sliders show the textbook table, which lacks axial sections or an endpoint.
    chart["plain"] = unscaled == _wavelengths(Sinusoidal(2 * len(values), base=full.base))
    if scaled:
        short = _wavelengths(scheme)
        # A scaling that only stops pairs has no "before" worth drawing.
        if any(new not in (None, old) for new, old in zip(values, unscaled, strict=True)):
            chart["unscaled"] = unscaled
        if short not in (unscaled, values):
            chart["short"] = short
        if extended != trained:
            facts["extended_length"] = extended
        if full.attention_factor != 1:
            facts["attention_factor"] = full.attention_factor
    return chart, facts


def _wavelengths(scheme: RoPE | Sinusoidal) -> list[float | None]:
    """JSON has no infinity, so a pair that does not turn is None."""
    return [value if math.isfinite(value) else None for value in scheme.wavelengths.tolist()]
