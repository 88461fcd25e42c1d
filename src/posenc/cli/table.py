"""`posenc table`."""

from collections.abc import Callable, Iterator
from typing import Annotated, Any

import typer

from posenc.analysis.lazy_table import LazyTable
from posenc.checkpoints.tables.write import json_chunks, write_table
from posenc.cli.excerpt import check_showable, excerpt
from posenc.cli.output import console, print_json, print_line, progress
from posenc.cli.table_flags import DIM_HELP, LENGTH_HELP, TableFlags, with_table_flags


@with_table_flags
def command(
    length: Annotated[str, typer.Argument(metavar="LENGTH", help=LENGTH_HELP)],
    dim: Annotated[int, typer.Argument(metavar="DIM", help=DIM_HELP)],
    output: Annotated[
        str | None,
        typer.Option(
            "--output", "-o", metavar="FILE", help="Write .npy, .safetensors, .csv or .json."
        ),
    ] = None,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print JSON: the whole table, or with -o a summary.")
    ] = False,
    *,
    flags: TableFlags,
) -> None:
    """Print an excerpt of a sinusoidal table, or write all of it to a file."""
    table = flags.table(length, dim)
    if output is not None:
        with progress(f"Writing {output}", table.count) as advance:
            size = write_table(output, table.describe(), _blocks(table, advance))
        if as_json:
            print_json({**table.describe(), "output": output, "bytes": size})
        else:
            print_line(table, f"Wrote {output} ({size:,} bytes)")
        return
    check_showable(table)
    if as_json:
        for chunk in json_chunks(table.describe(), map(table.rows, table.blocks())):
            print(chunk.decode(), end="")
    else:
        print_line(table, *excerpt(table, console().width))


def _blocks(table: LazyTable, advance: Callable[[float], None]) -> Iterator[Any]:
    for cells in table.blocks():
        yield table.rows(cells)
        advance(len(cells))
