"""The comparison of a port's saved arrays with a model, or with another port's."""

import textwrap
from collections.abc import Iterator

from posenc._errors import InvalidValueError
from posenc.analysis.diff.findings import Comparison, Difference, DiffReport, Finding
from posenc.analysis.diff.ports import compare_port
from posenc.analysis.diff.settings import kind_of
from posenc.analysis.diff.sides import Side
from posenc.analysis.rotation.dump import Dump
from posenc.analysis.rotation.match import as_match
from posenc.analysis.rotation.port import Port
from posenc.schemes.rope import RoPE


def compare_with_dump(a: Side, b: Side) -> DiffReport:
    """Compare a dump with the RoPE of the other side that it is most like."""
    letter, own, other = ("B", b, a) if b.dump else ("A", a, b)
    assert own.dump
    ropes = {part.name: part.scheme for part in other.parts if isinstance(part.scheme, RoPE)}
    reference = _reference(other.dump) if other.dump else None
    if reference and reference.scheme:
        ropes = {"": reference.scheme}
    if not ropes:
        kinds = " and ".join(dict.fromkeys(kind_of(part.scheme) for part in other.parts))
        raise InvalidValueError(
            f"{letter} is the dump of a RoPE, and the other source is {kinds or 'without one'}; "
            "compare it with a model that has RoPE, or with another dump"
        )
    tries = {}
    for name in sorted(
        ropes, key=lambda name: other.model is not None and name in other.model._others
    ):
        port = own.dump.identify(ropes[name])
        findings = [*_findings(ropes[name], port, letter, other, reference)]
        differences = tuple(one for one in findings if isinstance(one, Difference))
        doubt = str(port.doubt) if port.doubt and not port.unsure else None
        notes = [one for one in (*findings, doubt if differences else None) if isinstance(one, str)]
        tries[name] = differences, tuple(notes), doubt
        if not (differences or doubt):
            break
    best = min(tries, key=lambda name: (len(tries[name][0]), bool(tries[name][2])))
    differences, remarks, doubt = tries[best]
    layers = other.model.layers if other.model else ()
    rest = [name for name in dict.fromkeys(layers) if name in ropes and ropes[name] != ropes[best]]
    own_layers = tuple(at for at, name in enumerate(layers) if rest and name == best)
    names = (best, "") if letter == "B" else ("", best)
    return DiffReport(
        (Comparison(*names, own_layers, differences, remarks),),
        tuple(f"if the dump is of a layer with {name}, it has the wrong RoPE" for name in rest),
        cannot_tell=doubt,
    )


def _reference(dump: Dump) -> Port:
    port = dump.identify(None)
    if port.scheme is None or port.start or port.rounding:
        raise InvalidValueError(
            f"{dump.tensors[0].file} cannot be the reference: {as_match(port).notes[0]}. Compare "
            "with the model's config instead"
        )
    return port


def _findings(
    rope: RoPE, port: Port, letter: str, other: Side, reference: Port | None
) -> Iterator[Finding]:
    """Those of `compare_port`, as far as the other side has the settings, with its own notes."""
    unknown = set()
    if reference and reference.unchecked:
        unknown = {"dim", "channels", *(name.replace(" ", "_") for name in reference.unchecked)}
    elif port.rope and port.head > port.rope.dim:
        known = other.model._last_channels if other.model else ()
        if (rope.dim, port.head) not in known:
            unknown = {"channels"}
            cause = f"{letter} turns only {rope.dim} channels in a row of {port.head:,}"
            yield Difference("channels", cause, f"turn every head of {rope.dim}")
    for one in compare_port(rope, port, letter):
        if not isinstance(one, Difference) or one.setting not in unknown:
            yield one
    if rope.axes:
        yield "the dump has one coordinate for each token, so the axes were not checked"
    if reference:
        yield textwrap.shorten(f"A is {rope}", 300)
        yield from reference.remarks[: bool(reference.unchecked)]
    if letter == "A":
        yield "the fixes change B; for those that change the dump, give the dump second"
