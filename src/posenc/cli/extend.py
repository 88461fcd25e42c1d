"""`posenc extend`."""

import json
from typing import TYPE_CHECKING, Annotated, Any

import typer

from posenc._value import to_dict
from posenc.cli.output import JsonFlag, print_json, print_line, progress

if TYPE_CHECKING:
    from posenc.checkpoints.extension.plan import Extension

_WIDEST_VALUE = 60


def command(
    source: Annotated[
        str, typer.Argument(metavar="SOURCE", help="A config.json, a model folder or a hub id.")
    ],
    length: Annotated[int, typer.Option(metavar="N", help="The number of tokens to reach.")],
    method: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="For RoPE: yarn, dynamic or linear. By default the scaling that the model "
            "already has, or else yarn.",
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
    from posenc.checkpoints.extension.output import write_extension
    from posenc.checkpoints.extension.plan import plan_extension
    from posenc.checkpoints.source import resolve

    found = resolve(source)
    extension = plan_extension(found, length, method)
    notes = list(extension.notes)
    if output is not None:
        with progress(f"Writing {output}", 1) as advance:
            notes += write_extension(extension, found, output, force=force, advance=advance)
    if as_json:
        print_json(_report(extension, notes, output))
        return
    for line in _lines(extension, notes):
        print_line(line)
    print_line("Nothing was written; give -o to write it." if output is None else f"Wrote {output}")


def _report(extension: "Extension", notes: list[str], output: str | None) -> dict[str, Any]:
    return {
        "trained_length": extension.before.trained_length,
        "extended_length": extension.length,
        "schemes": {name: to_dict(scheme) for name, scheme in extension.after.schemes.items()},
        "changes": {
            key: {"old": old, "new": new} for key, (old, new) in extension.changes().items()
        },
        "notes": notes,
        "output": output,
    }


def _lines(extension: "Extension", notes: list[str]) -> list[str]:
    reach = extension.before.extended_length or extension.before.trained_length
    start = f"from {reach:,} " if reach else ""
    lines = [f"{extension.name}: {start}to {extension.length:,} tokens"]
    lines += [
        f"  {key}: {_short(old)} -> {_short(new)}"
        for key, (old, new) in extension.changes().items()
    ]
    return lines + [f"note: {note}" for note in notes]


def _short(value: Any) -> str:
    text = "unset" if value is None else json.dumps(value)
    return text if len(text) <= _WIDEST_VALUE else f"{text[: _WIDEST_VALUE - 3]}..."
