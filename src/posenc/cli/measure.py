"""`posenc measure`."""

import functools
from pathlib import Path
from typing import Annotated, Any

import typer
from rich import box
from rich.table import Table

from posenc import _checks
from posenc._extras import require
from posenc._files import check_destination
from posenc.cli.lengths import parse_length
from posenc.cli.output import JsonFlag, console, print_json, print_line
from posenc.cli.waiting import long_wait
from posenc.lab._measure.passages import load_text
from posenc.lab._measure.verdict import UNEXTENDED, WINDOW, keys_found, number

_MAX_ROUNDS = 100


def command(
    model: Annotated[
        str, typer.Argument(metavar="MODEL", help="A causal language model: a folder or a hub id.")
    ],
    length: Annotated[
        int,
        typer.Option(
            metavar="N",
            parser=parse_length,
            help="The number of tokens to measure at, such as 8192, or 8k, which is the same.",
        ),
    ],
    method: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help="yarn, dynamic or linear; repeat it for several. By default, all that apply.",
        ),
    ] = None,
    against: Annotated[
        str | None,
        typer.Option(metavar="MODEL", help="The original, if MODEL is already extended."),
    ] = None,
    trained_length: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            parser=parse_length,
            help="The trained length, if the config states another or none.",
        ),
    ] = None,
    text: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A text to score in place of Python's help.")
    ] = None,
    rounds: Annotated[
        int,
        typer.Option(
            metavar="N", help="Each round scores 3 passages, and a key at each length and depth."
        ),
    ] = 1,
    seed: Annotated[int, typer.Option(metavar="N", help="Chooses the passages and the keys.")] = 0,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also draw the results: PNG, SVG or PDF.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Measure whether extending a model works, against a plain sliding window."""
    _checks.integer("--length", length, 1, _checks.MAX_POSITION)
    _checks.integer("--rounds", rounds, 1, _MAX_ROUNDS)
    _checks.integer("--seed", seed, 0)
    if plot is not None:
        require("matplotlib", "--plot")
        from posenc.figures import saving
        from posenc.lab._measure.plot import plot as draw

        saving.check_path(plot)
        check_destination(plot, source=text)
    content, text_name = load_text(text)
    require("transformers", "posenc measure")
    require("torch", "posenc measure")
    from posenc.lab._measure.run import measure

    report = measure(
        model,
        length,
        names=method or (),
        against=against,
        trained_length=trained_length,
        text=content,
        text_name=text_name,
        rounds=rounds,
        seed=seed,
        progress=functools.partial(long_wait, unit="tokens"),
    )
    # The report is printed first, so that it is not lost if the plot cannot be written.
    (print_json if as_json else _print_report)(report)
    if plot is not None:
        saving.save(draw(report), plot)


def _print_report(report: dict[str, Any]) -> None:
    against = f", against {report['against']}" if report["against"] else ""
    count = len(report["text"]["starts"])
    print_line(
        f"{report['model']}{against}: from {report['window']:,} to {report['length']:,} tokens, "
        f"in {report['dtype']} on {report['device']}",
        f"Text: {count} passage{'s' * (count > 1)} of {report['text']['name']}; "
        f"seed {report['seed']}",
    )
    console().print("", _table(report), "")
    print_line(*(f"note: {note}" for note in report["notes"]), *report["findings"])
    if report["command"]:
        if report["recommended"] in (UNEXTENDED, WINDOW):
            print_line("To extend it all the same:")
        print_line(f"  {report['command']}")


def _table(report: dict[str, Any]) -> Table:
    results = report["results"]
    lengths = results[UNEXTENDED]["passkey"]
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
    table.add_column("", overflow="fold")
    for heading in (
        f"perplexity\nup to {report['trained_length']:,}",
        "cost",
        f"perplexity\npast {report['window']:,}",
        *(f"passkey\n{int(length):,}" for length in lengths),
    ):
        table.add_column(heading, justify="right", overflow="fold")
    for name, result in results.items():
        short, long = result["short_perplexity"], result["long_perplexity"]
        cost = short / results[UNEXTENDED]["short_perplexity"] - 1
        keys = (keys_found(result, length, report["rounds"]) for length in lengths)
        table.add_row(
            name,
            number(short),
            f"{cost:+.1%}" if cost else "",
            "-" if long is None else number(long),
            *(f"{found}/{asked}" if asked else "-" for found, asked in keys),
        )
    return table
