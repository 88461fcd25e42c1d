"""The differences between a RoPE and a port of it, which is known only by what it does."""

from collections.abc import Iterator

import numpy as np

from posenc.analysis.diff.findings import Difference, Finding
from posenc.analysis.diff.settings import compare_schemes, divergence_note
from posenc.analysis.rotation.port import Port, length_limit, show_position
from posenc.scaling import PerFrequency
from posenc.schemes.rope import RoPE

_PRECISION_FIX = (
    "keep the positions, the frequencies and their product in float32 or better, and round only "
    "cos and sin; a cast of the whole model also casts a buffer of frequencies"
)


def compare_port(rope: RoPE, port: Port, letter: str = "B") -> Iterator[Finding]:
    """The differences and notes, where `letter` is the port's side and `rope` is the other."""
    found = [*_differences(rope, port, letter)]
    yield from (one for one in found if _setting(one) not in port.unsure)
    if port.unsure and port.doubt:
        reason, advice = port.doubt.reason, port.doubt.advice
        is_scaling = all(name.startswith("scaling") for name in port.unsure)
        setting, subject = ("scaling", "scalings") if is_scaling else ("angles", "angles")
        yield Difference(
            setting, f"the {subject} differ, but it is not clear how: {reason}", advice
        )
    if port.computed_in == "float32":
        yield f"{letter} computes its angles in float32, and is off by up to {port.max_error:.2g}"
    yield from port.remarks
    if port.span:
        yield f"positions checked: {port.span}"


def _setting(finding: Finding) -> str | None:
    return finding.setting if isinstance(finding, Difference) else None


def _differences(rope: RoPE, port: Port, letter: str) -> Iterator[Finding]:
    for fault in port.faults:
        yield Difference(fault.setting, f"{letter} {fault.cause}", fault.fix)
    if port.rope:
        a, b = (rope, port.rope) if letter == "B" else (port.rope, rope)
        yield from _settings(a, b, is_listed=port.rope.scaling != rope.scaling)
        if rope._needs_length and (length := getattr(port.rope.scaling, "length", None)):
            which = "short" if length <= length_limit(rope) else "long"
            yield Difference(
                "scaling.length",
                f"{letter} uses the frequencies of a {which} sequence where it should not",
                f"change them past {length_limit(rope):,} tokens, unless the length is fixed on "
                "purpose, as some engines fix it to keep their cache valid",
            )
        # A scaling that differs brings its own attention factor, which is no second fault.
        known = [*_gains(rope), *_gains(port.rope)]
        both = zip(_gains(rope), (port.gain, port.long_gain or port.gain), strict=True)
        if wrong := [pair for pair in both if pair[1] not in known]:
            gains = wrong[0][:: 1 if letter == "B" else -1]
            yield Difference(
                "attention_factor",
                f"A multiplies cos and sin by {gains[0]:.6g}, B by {gains[1]:.6g}",
                f"multiply them by {gains[0]:.6g} in B, unless it makes up for this by multiplying "
                f"its softmax scale by {(gains[0] / gains[1]) ** 2:.6g}",
            )
    if port.start:
        shift = f"{'+' if port.start > 0 else '-'} {show_position(abs(port.start))}"
        yield Difference(
            "start",
            f"{letter} has an offset in its positions: it turns position p as p {shift}",
            "remove the offset; scores change if the queries and the cached keys do not share it",
        )
    if port.rounding:
        yield Difference("precision", f"{letter} {port.rounding}", _PRECISION_FIX)


def _gains(rope: RoPE) -> list[float]:
    """The attention factors of a short and of a long sequence."""
    return [rope.for_length(length).attention_factor for length in (1, 2**53)]


def _settings(a: RoPE, b: RoPE, is_listed: bool) -> Iterator[Finding]:
    """Compare two schemes. `is_listed` says that a `PerFrequency` is a list of measurements."""
    for one in compare_schemes(a, b):
        setting = _setting(one)
        is_measured = is_listed and PerFrequency in (type(a.scaling), type(b.scaling))
        if not isinstance(one, Difference):
            continue
        if is_measured and setting and setting.startswith("scaling"):
            yield _unnamed(a, b)
        elif setting not in ("attention_factor", "axes", "scaling.length"):
            yield one
    yield from divergence_note(a.frequencies, b.frequencies)


def _unnamed(a: RoPE, b: RoPE) -> Difference:
    pairs = min(len(a.frequencies), len(b.frequencies))
    first, second = a.frequencies[:pairs], b.frequencies[:pairs]
    apart = np.flatnonzero(~np.isclose(first, second, rtol=1e-6, atol=0))
    pair = int(apart.min(initial=pairs - 1))
    return Difference(
        "frequencies",
        f"the frequencies of {len(apart)} of {pairs} pairs differ, by no known rule; pair {pair} "
        f"has {first[pair]:.6g} in A and {second[pair]:.6g} in B",
        "compare B's frequencies, pair by pair, with those of A's scheme",
    )
