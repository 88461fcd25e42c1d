"""The differences between two schemes. Settings that give the same values count as equal."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np

from posenc._arrays import Floats
from posenc._value import Value
from posenc.analysis.diff.findings import Difference, Finding
from posenc.schemes.base import Scheme
from posenc.schemes.learned import Learned
from posenc.schemes.rope import RoPE
from posenc.schemes.sinusoidal import Sinusoidal

# GGUF files keep their settings in float32.
_CLOSE = 1e-6

_RETRAIN = "no setting makes up for this: check that both are the same model"


def kind_of(scheme: Scheme | None) -> str:
    """The words that complete "A is …" for this scheme."""
    return "of no known convention" if scheme is None else scheme._noun


def settings_of(scheme: Scheme | None) -> dict[str, Any]:
    """A scheme's fields by name. Unlike the schemes, these compare equal across subclasses."""
    fields = () if scheme is None else dataclasses.fields(scheme)
    return {field.name: getattr(scheme, field.name) for field in fields}


def compare_schemes(a: Scheme, b: Scheme) -> Iterator[Finding]:
    """The differences between two schemes, and notes on them.

    Any two schemes of one kind can be compared field by field. Three kinds have their own
    comparison, which explains the cause and the fix better.
    """
    if a._noun != b._noun:
        yield Difference("kind", f"A is {kind_of(a)}, B is {kind_of(b)}", _RETRAIN)
    elif isinstance(a, Sinusoidal) and isinstance(b, Sinusoidal):
        yield from _sinusoidal(a, b)
    elif isinstance(a, RoPE) and isinstance(b, RoPE):
        yield from _rope(a, b)
    elif isinstance(a, Learned) and isinstance(b, Learned):
        yield from _learned(a, b)
    else:
        yield from _fields(a, b, *(name for name in settings_of(a) if name in settings_of(b)))


def widths_differ(a: int, b: int) -> Difference:
    return Difference("dim", f"A has width {a:,}, B has width {b:,}", _RETRAIN)


def sizes_differ(a: int, b: int) -> Difference:
    fix = "cut B's table, or stretch it with posenc.resize_table"
    return Difference("size", f"A has {a:,} rows, B has {b:,}", fix)


def reordering(layout: str) -> str:
    """The code that converts B's columns from the other layout to `layout`."""
    if layout == "half":
        return "concatenate([B[..., 0::2], B[..., 1::2]], -1)"
    return "stack(split(B, 2, -1), -1).reshape(B.shape)"


def _learned(a: Learned, b: Learned) -> Iterator[Difference]:
    if a.dim != b.dim:
        yield widths_differ(a.dim, b.dim)
    if a.size != b.size:
        yield sizes_differ(a.size, b.size)
    if a.offset != b.offset:
        cause = f"A reads position 0 from row {a.offset}, B from row {b.offset}"
        yield Difference("offset", cause, f"move B's rows to begin at row {a.offset}")


def _sinusoidal(a: Sinusoidal, b: Sinusoidal) -> Iterator[Finding]:
    if a.dim != b.dim:
        yield widths_differ(a.dim, b.dim)
    same = _close(a.frequencies, b.frequencies)
    lead = "same frequencies; " if same else ""
    if a.layout != b.layout:
        fix = f"build B with layout={a.layout!r}"
        if same and a.axes is None and b.axes is None and a.dim % 2 == 0:
            fix += f", or reorder its columns: {reordering(a.layout)}"
        yield Difference("layout", f"{lead}A is {a.layout}, B is {b.layout}", fix)
    if a.cos_first != b.cos_first:
        first = {False: "the sines", True: "the cosines"}
        cause = f"{lead}A has {first[a.cos_first]} first, B {first[b.cos_first]}"
        yield Difference("cos_first", cause, f"build B with cos_first={a.cos_first}")
    if not same:
        if a.endpoint != b.endpoint:
            divisor = {False: "by half the width", True: "by one less than the pairs"}
            cause = f"A divides its exponents {divisor[a.endpoint]}, B {divisor[b.endpoint]}"
            yield Difference("endpoint", cause, f"build B with endpoint={a.endpoint}")
        odd = ["odd"] if a.dim % 2 and b.dim % 2 else []
        yield from _fields(a, b, "base", "scale", *odd)
        yield from divergence_note(a.frequencies, b.frequencies)
    yield from _fields(a, b, "gain")
    if a._axes and b._axes and _swapped(a, b):
        yield Difference(
            "axes",
            f"the axes are swapped: A gives its first columns to axis {_first_axis(a)}, B to axis "
            f"{_first_axis(b)}",
            f"build B with axes={a._axes._call(qualified=True)}",
        )
    else:
        yield from _fields(a, b, "axes")


def _first_axis(scheme: Sinusoidal) -> int:
    return scheme._axes._pair_coordinates()[0] if scheme._axes else 0


def _swapped(a: Sinusoidal, b: Sinusoidal) -> bool:
    return _first_axis(a) != _first_axis(b) and _close(a.frequencies, b.frequencies)


def _rope(a: RoPE, b: RoPE) -> Iterator[Finding]:
    # A length-dependent scaling can agree on short sequences and differ on long ones.
    limits = [getattr(rope.scaling, "original_length", 1) for rope in (a, b)]
    lengths = sorted({1, *(limit + 1 for limit in limits), 4 * max(limits)})
    fixed = [(a.for_length(n), b.for_length(n)) for n in lengths]
    apart = [(x, y) for x, y in fixed if not _close(x.frequencies, y.frequencies)]
    if a.dim != b.dim:
        yield Difference("dim", f"A has heads of width {a.dim}, B of width {b.dim}", _RETRAIN)
    if a.rotary_dim != b.rotary_dim and (a.rotary_dim, b.rotary_dim) != (a.dim, b.dim):
        yield Difference(
            "rotary_dim",
            f"A turns {a.rotary_dim} of each head's {a.dim} channels, B {b.rotary_dim} of {b.dim}",
            f"give B rotary_dim={a.rotary_dim}; a config calls it partial_rotary_factor or "
            "rotary_pct, and gives it as a share",
        )
    if a.layout != b.layout:
        yield Difference(
            "layout",
            f"{'' if apart else 'same frequencies; '}A is {a.layout}, B is {b.layout}",
            "permute the query and key projections with posenc.convert_layout, unless a converter "
            f"has, as those to GGUF do; for the same weights, give B layout={a.layout!r}",
        )
    if apart:
        yield from _fields(a, b, "base")
        yield from _scalings(a, b)
        if apart[0] is fixed[0] or not _close(a.frequencies, b.frequencies):
            yield from divergence_note(a.frequencies, b.frequencies)
        else:
            yield f"the frequencies agree on sequences of up to {min(set(limits) - {1}):,} tokens"
    elif a.scaling != b.scaling:
        yield "the scalings are written differently and give the same frequencies"
    if not _close(a.attention_factor, b.attention_factor):
        yield Difference(
            "attention_factor",
            f"A multiplies cos and sin by {a.attention_factor:.6g}, B by {b.attention_factor:.6g}",
            f"give B A's scaling, or attention_factor={a.attention_factor:.6g}",
        )
    yield from _fields(a, b, "axes")


def _scalings(a: RoPE, b: RoPE) -> Iterator[Difference]:
    first, second = a.scaling, b.scaling
    if first is not None and second is not None and type(first) is type(second):
        names = [name for name in first.__dataclass_fields__ if name != "attention_factor"]
        for found in _fields(first, second, *names, of=f"'s {type(first).__name__} scaling"):
            yield dataclasses.replace(found, setting=f"scaling.{found.setting}")
    elif first != second:
        said = [
            "has no scaling" if s is None else f"is scaled by {_show(s)}" for s in (first, second)
        ]
        fix = "remove B's scaling" if first is None else "give B the same scaling"
        yield Difference("scaling", f"A {said[0]}, B {said[1]}", fix)


def _fields(a: Value, b: Value, *names: str, of: str = "") -> Iterator[Difference]:
    """A difference for each named field that differs. `of` follows "A" and "B" in the text."""
    for name in names:
        first, second = getattr(a, name), getattr(b, name)
        numeric = all(isinstance(value, (float, tuple)) for value in (first, second))
        if _close(first, second) if numeric else first == second:
            continue
        cause = f"A{of} has {name}={_show(first)}, B{of} has {name}={_show(second)}"
        fix = f"give B{of} {name}={_show(first)}"
        if isinstance(first, tuple) and isinstance(second, tuple) and len(first) == len(second):
            i = int(np.argmin(np.isclose(first, second, rtol=_CLOSE, atol=0)))
            cause = f"A{of} has {name}[{i}]={first[i]:.8g}, B{of} has {name}[{i}]={second[i]:.8g}"
            fix = f"copy A's {name} to B"
        yield Difference(name, cause, fix)


def _show(value: Any) -> str:
    text = f"{value:.10g}" if isinstance(value, float) else repr(value)
    return text if len(text) <= 160 else f"{text[:100]}…)"


def _close(a: Any, b: Any) -> bool:
    return np.shape(a) == np.shape(b) and bool(np.allclose(a, b, rtol=_CLOSE, atol=0))


def divergence_note(a: Floats, b: Floats) -> Iterator[str]:
    """Say at which position two sets of frequencies first give angles a radian apart."""
    if a.shape == b.shape and not _close(a, b):
        gaps = np.abs(a - b)
        position = np.ceil(1 / gaps.max())
        yield f"the angles of pair {gaps.argmax()} are a radian apart by position {position:,.0f}"
