"""`posenc inspect` on a table, or on the position tables among a model's weights."""

import dataclasses
from typing import Any

from posenc._value import to_dict
from posenc.analysis.identify import Match, identify
from posenc.checkpoints.source import Source
from posenc.checkpoints.tables.tensor import Tensor
from posenc.checkpoints.tensors import find_tables
from posenc.cli.output import print_json, print_line
from posenc.schemes.base import describe_wavelengths


def run(source: Source, tensor: str | None, as_json: bool) -> None:
    """Report each position table of a file, folder or hub id, or the one that `tensor` names."""
    found = [(table, identify(table)) for table in find_tables(source, tensor)]
    if as_json:
        print_json({"source": source.name, "tables": [_as_data(*entry) for entry in found]})
        return
    for index, (table, match) in enumerate(found):
        if index:
            print_line()
        print_line(f"{table.name or source.name}: {_headline(match)}", style="bold")
        for name, text in _facts(table, match):
            print_line(f"  {name:<12} {text}")


def _as_data(table: Tensor, match: Match) -> dict[str, Any]:
    names = [field.name for field in dataclasses.fields(match) if not field.name.startswith("_")]
    return {
        "name": table.name,
        "shape": table.shape,
        "dtype": table.dtype,
        **{name: getattr(match, name) for name in names},
        "scheme": match.scheme and to_dict(match.scheme),
        "python": _python(match),
    }


def _headline(match: Match) -> str:
    if match.preset:
        return f"sinusoidal, the {match.preset} preset"
    if match._likeliest:
        return "a sinusoid whose settings the numbers cannot tell"
    return "no known convention" if match.kind == "unknown" else match.kind


def _facts(table: Tensor, match: Match) -> list[tuple[str, str]]:
    rounded = "" if match.rounded_to == table.dtype else f", rounded to {match.rounded_to}"
    facts = [("doubt", doubt) for doubt in match._doubts]
    facts.append(("table", f"{_shape_text(table.shape)} in {table.dtype}{rounded}"))
    if scheme := match.scheme:
        if isinstance(match.size, tuple):
            facts.append(("grid", _shape_text(match.size)))
        facts += [
            ("layout", f"{scheme.layout}: {scheme._facts()['columns']}"),
            ("base", f"{scheme.base:,.10g}, {'with' if scheme.endpoint else 'without'} endpoint"),
            ("wavelengths", describe_wavelengths(scheme.frequencies)),
            ("start", f"position {match.start}"),
            ("gain", f"{scheme.gain:.10g}"),
            ("max error", f"{match.max_error:.2e}"),
        ]
        if match.zero_rows:
            facts.append(("zero rows", ", ".join(map(str, match.zero_rows))))
        facts.append(("python", str(_python(match))))
    return facts + [("note", note) for note in match.notes if note not in match._doubts]


def _shape_text(shape: tuple[int, ...]) -> str:
    return " x ".join(f"{size:,}" for size in shape)


def _python(match: Match) -> str | None:
    """The call that rebuilds the table."""
    if match.scheme is None:
        return None
    scheme = match.scheme._call(qualified=True)
    if match.preset:
        scheme = f"posenc.presets.{match.preset}({match.scheme.dim})"
    return f"{scheme}.table({match.size}{f', start={match.start}' if match.start else ''})"
