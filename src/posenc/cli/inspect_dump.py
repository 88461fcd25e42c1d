"""`posenc inspect` on the arrays that a port of RoPE has saved."""

from posenc._value import to_dict
from posenc.analysis.rotation.dump import Dump
from posenc.analysis.rotation.match import as_match
from posenc.analysis.rotation.port import Port, show_position
from posenc.cli.output import print_json, print_line


def run(source: str, dump: Dump, as_json: bool) -> None:
    port = dump.identify(None)
    match = as_match(port)
    python = match.scheme and match.scheme._call(qualified=True)
    if as_json:
        found = {
            **vars(match),
            "scheme": match.scheme and to_dict(match.scheme),
            "python": python,
            "faults": [fault._asdict() for fault in port.faults],
            "cannot_tell": port.doubt and str(port.doubt),
            "unchecked": port.unchecked,
        }
        print_json({"source": source, "arrays": [one.name for one in dump.tensors], **found})
        return
    print_line(f"{source}: {_headline(port)}", style="bold")
    if port.doubt:
        print_line(f"  {'doubt':<17}{port.doubt}", style="yellow")
    for fault in port.faults:
        print_line(f"  {'fault':<17}it {fault.cause}", style="bold red")
        print_line(f"  {'fix':<17}{fault.fix}")
    if port.rounding:
        print_line(f"  {'fault':<17}it {port.rounding}", style="bold red")
    first = dump.tensors[0]
    facts = [("arrays", f"{dump.name}, of shape {first.shape} in {first.dtype}"), *_facts(port)]
    facts += [("note", note) for note in port.remarks]
    print_line(*(f"  {name:<17}{text}" for name, text in facts))


def _headline(port: Port) -> str:
    if port.faults or port.rounding:
        return "RoPE with a fault" if port.rope else "no RoPE"
    return "a rotation whose settings the numbers cannot tell" if port.doubt else "RoPE"


def _facts(port: Port) -> list[tuple[str, str]]:
    if (rope := port.likeliest) is None:
        return []
    own, seen = rope._facts(), "layout" not in port.unchecked
    offset = f"an offset of {show_position(port.start)}" if port.start else "no offset"
    facts = {
        "layout": f"{rope.layout}: {own['pairing']}" if seen else "not checked",
        "pairs": own["pairs"] if seen else str(len(rope.frequencies)),
        "wavelengths": own["wavelengths"],
        "attention factor": f"{port.gain:.6g}",
        "positions": f"{port.span}, with {offset}",
        "computed in": port.computed_in or "float32 or better",
        "max error": f"{port.max_error:.2e}",
        "python" if port.scheme else "closest": rope._call(qualified=True),
    }
    hidden = (*port.unchecked, "max error") if "positions" in port.unchecked else ()
    return [(name, text) for name, text in facts.items() if name not in hidden[1:]]
