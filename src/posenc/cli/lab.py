"""`posenc lab`: train tiny Transformers, and compare the schemes."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer
from rich import box
from rich.table import Table

from posenc._errors import InvalidValueError
from posenc._files import check_destination
from posenc.cli.output import JsonFlag, console, print_json, print_line
from posenc.cli.waiting import long_wait
from posenc.lab import experiments
from posenc.lab.results import LABELS, SeedSummary, caveats

_STEPS = ", ".join(f"{steps:,} for {name}" for name, steps in experiments.DEFAULT_STEPS.items())


def command(
    experiment: Annotated[
        str,
        typer.Argument(
            metavar="order|extrapolate",
            help="order: tell a sentence from its reordering (seconds). "
            "extrapolate: train at length 64 and score up to 512 (minutes).",
        ),
    ],
    seeds: Annotated[
        int, typer.Option(metavar="N", help="Repeat with seeds 0 to N − 1, and show the spread.")
    ] = 1,
    steps: Annotated[
        int | None, typer.Option(metavar="N", help=f"Training steps of each model: {_STEPS}.")
    ] = None,
    text: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="For extrapolate: a text in place of Python's help."),
    ] = None,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also draw the results: PNG, SVG or PDF.")
    ] = None,
    lang: Annotated[str, typer.Option(metavar="en|ja", help="The language of the plot.")] = "en",
    as_json: JsonFlag = False,
) -> None:
    """Train tiny Transformers on the CPU, one for each scheme, and score them on held-out data."""
    draw = _plotter(plot, lang)
    if plot is not None:
        check_destination(plot, source=text)
    report = experiments.run(experiment, seeds=seeds, steps=steps, text=text, progress=long_wait)
    # The report is printed first, so that it is not lost if the plot cannot be written.
    if as_json:
        print_json(report)
    else:
        {"order": _print_order, "extrapolate": _print_extrapolate}[experiment](report)
    draw(report)


def _plotter(path: Path | None, lang: str) -> Callable[[dict[str, Any]], None]:
    """Return the function that saves the plot, after checking its options before any training."""
    if path is None:
        if lang != "en":
            raise InvalidValueError(f"--lang {lang} sets the plot's language; add --plot FILE")
        return lambda report: None
    from posenc.figures import saving, style
    from posenc.lab import plots

    style.translator(lang)
    saving.check_path(path)
    return lambda report: saving.save(plots.plot(report, lang), path)


def _print_order(report: dict[str, Any]) -> None:
    sentences = report["sentences"]
    print_line(
        f"Which comes first, hunter or prey? {sentences['held_out_pairs']:,} held-out pairs:"
    )
    for sentence in sentences["example"]:
        print_line(f"  {sentence}")
    rows = {
        name: [_cell(result["accuracy"], ".1%"), f"{result['change']['mean']:.3f}"]
        for name, result in report["results"].items()
    }
    _print_table(report, ["accuracy", "change"], rows)
    print_line("Chance is 50%. Change: how far reordering moves the model's probability.")


def _print_extrapolate(report: dict[str, Any]) -> None:
    text = report["text"]
    print_line(f"Text: {text['name']}")
    print_line(
        f"Trained at length {report['trained_length']} on {text['training_characters']:,} "
        f"characters, scored on {text['held_out_characters']:,} others."
    )
    print_line("Bits per character at each length; lower is better.")
    rows = {
        name: [_cell(score, ".2f") for score in result["bits_per_character"]]
        for name, result in report["results"].items()
    }
    _print_table(report, list(map(str, report["lengths"])), rows)
    print_line(f"Character frequencies alone give {text['frequency_bits']:.2f}.")
    for caveat in caveats(report):
        print_line(caveat)


def _print_table(report: dict[str, Any], columns: list[str], rows: dict[str, list[str]]) -> None:
    seeds = report["seeds"]
    # Cells with a range fit 80 columns only without padding.
    padding = (0, 0 if seeds > 1 else 1)
    table = Table(box=box.SIMPLE_HEAD, padding=padding, pad_edge=False, show_edge=False)
    table.add_column("scheme", overflow="fold")
    for column in columns:
        table.add_column(column, justify="right", overflow="fold")
    for name, cells in rows.items():
        table.add_row(LABELS[name][0], *cells)
    console().print("", table, "")
    summary = f"Mean (lowest–highest) of {seeds} seeds" if seeds > 1 else "One seed"
    print_line(f"{summary}; training steps: {report['steps']:,}.")


def _cell(score: SeedSummary | None, form: str) -> str:
    if score is None:
        return "impossible"
    mean = format(score["mean"], form)
    if len(score["by_seed"]) == 1:
        return mean
    return f"{mean} ({score['min']:{form}}–{score['max']:{form}})"
