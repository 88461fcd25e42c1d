"""`posenc extend`."""

import dataclasses
import functools
import json
from typing import TYPE_CHECKING, Annotated, Any

import typer

from posenc._value import to_dict
from posenc.cli.lengths import parse_length
from posenc.cli.output import JsonFlag, print_json, print_line, progress

if TYPE_CHECKING:
    from posenc.checkpoints.extension.engines.compatibility import EngineReport
    from posenc.checkpoints.extension.plan import Extension

_WIDEST_VALUE = 60


def command(
    source: Annotated[
        str, typer.Argument(metavar="SOURCE", help="A config.json, a model folder or a hub id.")
    ],
    length: Annotated[
        int,
        typer.Option(
            metavar="N",
            parser=parse_length,
            help="The number of tokens to reach, such as 32768, or 32k, which is the same.",
        ),
    ],
    method: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="For RoPE: yarn, dynamic or linear. By default the scaling that the model "
            "already has, or else yarn.",
        ),
    ] = None,
    trained_length: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            parser=parse_length,
            help="For RoPE: the trained length to scale from, if the config states another.",
        ),
    ] = None,
    engines: Annotated[
        list[str] | None,
        typer.Option(
            "--for",
            metavar="ENGINE",
            help="transformers (the default), vllm or llama.cpp; repeat it for several. Write "
            "what they all obey, or refuse and say what would work.",
        ),
    ] = None,
    output: Annotated[
        str | None,
        typer.Option(
            "--output",
            "-o",
            metavar="PATH",
            help="A .json file for the config, or a new folder for the whole model. Without it, "
            "only show the changes.",
        ),
    ] = None,
    force: Annotated[
        bool, typer.Option("--force", help="Replace a config file that exists, even the source.")
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    """Give a model a longer context, and keep every other setting."""
    from posenc.checkpoints.extension.engines.compatibility import adapt_to_engines
    from posenc.checkpoints.extension.output import write_extension
    from posenc.checkpoints.extension.plan import plan_extension
    from posenc.checkpoints.source import resolve

    found = resolve(source)
    plan = functools.partial(
        plan_extension, source=found, length=length, method=method, trained_length=trained_length
    )
    extension, reports = adapt_to_engines(plan(), engines or (), plan)
    notes = list(extension.notes)
    if output is not None:
        with progress(f"Writing {output}", 1) as advance:
            notes += write_extension(extension, found, output, force=force, advance=advance)
    if as_json:
        print_json(_report(extension, notes, reports, output))
        return
    for line in _lines(extension, notes, reports):
        print_line(line)
    print_line("Nothing was written; give -o to write it." if output is None else f"Wrote {output}")


def _report(
    extension: "Extension", notes: list[str], reports: dict[str, "EngineReport"], output: str | None
) -> dict[str, Any]:
    return {
        "trained_length": extension.before.trained_length,
        "extended_length": extension.length,
        "schemes": {name: to_dict(scheme) for name, scheme in extension.after.schemes.items()},
        "changes": {
            key: {"old": old, "new": new} for key, (old, new) in extension.changes().items()
        },
        "notes": notes,
        "engines": {name: dataclasses.asdict(report) for name, report in reports.items()},
        "output": output,
    }


def _lines(
    extension: "Extension", notes: list[str], reports: dict[str, "EngineReport"]
) -> list[str]:
    old_length = extension.before.extended_length or extension.before.trained_length
    start = f"from {old_length:,} " if old_length else ""
    lines = [f"{extension.name}: {start}to {extension.length:,} tokens"]
    lines += [f"warning: {note}" for note in extension.warnings]
    lines += [
        f"  {key}: {_short(old)} -> {_short(new)}"
        for key, (old, new) in extension.changes().items()
    ]
    lines += [f"note: {note}" for note in notes if note not in extension.warnings]
    return lines + [
        f"{'note' if report.agrees is None else 'warning'}: {report.message}"
        for report in reports.values()
        if not report.agrees
    ]


def _short(value: Any) -> str:
    text = "unset" if value is None else json.dumps(value)
    return text if len(text) <= _WIDEST_VALUE else f"{text[: _WIDEST_VALUE - 3]}..."
