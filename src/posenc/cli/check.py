"""`posenc check`."""

import math
from typing import Annotated

import typer

from posenc.analysis.properties import Measurements, measure
from posenc.cli.output import JsonFlag, print_json, print_line, progress
from posenc.cli.table_flags import DIM_HELP, LENGTH_HELP, TableFlags, with_table_flags


@with_table_flags
def command(
    dim: Annotated[int, typer.Option(metavar="N", help=DIM_HELP)],
    length: Annotated[str, typer.Option(metavar="N", help=LENGTH_HELP)],
    as_json: JsonFlag = False,
    *,
    flags: TableFlags,
) -> None:
    """Measure the defining properties of a sinusoidal table. Exits 1 if one does not hold."""
    table = flags.table(length, dim)
    with progress("Measuring", 1) as advance:
        report = measure(table, advance)
    if as_json:
        print_json(report)
    else:
        print_line(table, "")
        for name, (claim, evidence) in _sentences(report).items():
            holds = report["properties"][name]["holds"]
            verdict, style = ("holds", "green") if holds else ("FAILS", "bold red")
            print_line(f"{verdict}  {claim}", style=style)
            print_line(f"       {evidence}")
    raise typer.Exit(0 if report["holds"] else 1)


def _sentences(report: Measurements) -> dict[str, tuple[str, str]]:
    """Each property's claim, and what was measured."""
    found = report["properties"]
    distinct, accuracy, wavelengths = found["distinct"], found["accuracy"], found["wavelengths"]
    closest = ""
    if distinct["closest"]:
        (first, second), distance = (
            distinct["closest"]["positions"],
            distinct["closest"]["distance"],
        )
        closest = f"; the closest are {first} and {second}, {distance:.6g} apart"
    distances = ", ".join(map(str, found["shift"]["distances"]))
    span = "no pair turns"
    if math.isfinite(wavelengths["shortest"]):
        span = f"{wavelengths['shortest']:,.6g} to {wavelengths['longest']:,.6g} positions"

    def error(name: str) -> str:
        return f"{found[name]['max_error']:.2e} (bound {found[name]['bound']:.2e})"

    return {
        "range": (
            "The values lie within [-1, 1]",
            f"from {found['range']['min']:.9g} to {found['range']['max']:.9g}",
        ),
        "distinct": (
            "Every position has its own row",
            f"{distinct['rows']:,} distinct rows of {distinct['of']:,}{closest}",
        ),
        "shift": (
            "A shift is one fixed rotation",
            f"off by {error('shift')} at distances {distances}",
        ),
        "similarity": (
            "The inner product depends on distance alone",
            f"varies by {error('similarity')} at distances {distances}",
        ),
        "accuracy": (
            "The values match the formula in high precision",
            f"off by {error('accuracy')}; the float32 snippet by {accuracy['snippet_error']:.2e}",
        ),
        "wavelengths": (
            f"The wavelengths are the formula's: {span}",
            f"frequencies off by {error('wavelengths')} radians per position",
        ),
    }
