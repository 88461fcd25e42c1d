"""The wavelength of every pair, before and after a scaling."""

import math
from dataclasses import replace
from typing import Any

from matplotlib.figure import Figure

from posenc import _checks, scaling
from posenc._errors import InvalidValueError
from posenc.analysis.source import Source, at_full_length, read_source
from posenc.figures import limits
from posenc.figures.lettering import legible, number
from posenc.figures.spectrum_panels import Row, Waves, draw_rows
from posenc.figures.style import styled, translator
from posenc.schemes.alibi import ALiBi
from posenc.schemes.rope import RoPE
from posenc.schemes.t5 import T5Buckets


@styled()
def spectrum(
    source: Any = None,
    *,
    tensor: str | None = None,
    dim: int | None = None,
    base: float | None = None,
    trained_length: int | None = None,
    length: int | None = None,
    lang: str = "en",
) -> Figure:
    """The wavelengths of a source's RoPE or sinusoidal encoding, before and after its scaling.

    `source` is a scheme, anything that `read_config` reads or returns, or a table's file, in which
    `tensor` may name a table or scheme. Without one, four scalings stretch RoPE(`dim`, `base`) from
    `trained_length` to `length`: by default RoPE(128), from 4,096 to eight times that.
    """
    tr = translator(lang)
    example = {"dim": dim, "base": base, "trained_length": trained_length, "length": length}
    if source is None:
        if tensor is not None:
            raise InvalidValueError("tensor names a table in a source; give the source too")
        trained, extended = limits.lengths(trained_length, length, default=4096, ratio=8)
        encoding = limits.encoding(128 if dim is None else dim, 1e4 if base is None else base)
        rope = RoPE(encoding.dim, base=encoding.base, rotary_dim=encoding.dim // 2 * 2)
        times = number(extended / trained)
        title = tr(
            f"Four ways to stretch RoPE over {times} times the length",
            f"RoPE を {times} 倍の長さに引き伸ばす 4 つの方法",
        )
        return draw_rows(
            title, "", [Row("", _four_ways(rope, trained, extended), trained, extended)], tr
        )
    for name, value in example.items():
        if value is not None:
            raise InvalidValueError(f"{name} is {value}, but the source sets it; leave one out")
    read = read_source(source, tensor)
    name = legible(read.name, 60)
    title = tr(f"Wavelengths of {name}", f"{name} の波長") if name else tr("Wavelengths", "波長")
    caveat = ""
    if not read.verified:
        caveat = tr(
            " Part of this model is assumed, or not verified; posenc inspect says which.",
            "このモデルには推定した設定や未検証の設定がある（posenc inspect で確認できる）。",
        )
    return draw_rows(title, caveat, _rows_of(read), tr)


def _rows_of(source: Source) -> list[Row]:
    rows = []
    for name, scheme in source.schemes.items():
        if isinstance(scheme, Waves):
            trained, extended = source.lengths(name)
            scheme = _drawable(at_full_length(scheme, extended))
            rows.append(Row(name, [scheme], trained, extended))
    if len(rows) > limits.MAX_PANELS:
        raise InvalidValueError(
            f"{source.name} has {len(rows):,} schemes, and a figure has room for "
            f"{limits.MAX_PANELS}; name one with tensor, as in --tensor {rows[0].name}"
        )
    if not rows:
        raise InvalidValueError(f"{source.name or 'source'} has no wavelengths: {_why(source)}")
    return rows


def _drawable(scheme: Waves) -> Waves:
    turning = [length for length in scheme.wavelengths if math.isfinite(length)]
    if not turning or not 1e-100 < min(turning) <= max(turning) < 1e100:
        raise InvalidValueError(
            f"{_checks.show(scheme)} cannot be drawn: some pair must turn, and the wavelengths "
            "must lie between 10^-100 and 10^100"
        )
    return scheme


def _why(source: Source) -> str:
    if any(isinstance(scheme, (ALiBi, T5Buckets)) for scheme in source.schemes.values()):
        return "it adds a bias to the attention scores; the figure for that is bias"
    if source.schemes:
        return "its positions are learned, not RoPE or sinusoidal"
    if not source.understood:
        return f"its positions are not understood: {source.obstacle}"
    return "no positional encoding is in it"


def _four_ways(rope: RoPE, trained: int, extended: int) -> list[Waves]:
    factor = extended / trained
    scalings = (
        scaling.Linear(factor),
        scaling.NTK(factor),
        scaling.YaRN(factor, original_length=trained),
        scaling.Llama3(factor, original_length=trained),
    )
    return [replace(rope, scaling=way) for way in scalings]
