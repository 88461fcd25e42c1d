"""`posenc explore`: write the interactive page and open it."""

import os
import sys
import webbrowser
from pathlib import Path
from typing import Annotated

import typer

from posenc.cli.output import print_line


def command(
    source: Annotated[
        str | None,
        typer.Argument(
            metavar="SOURCE",
            help="A model whose spectrum to show: anything that inspect reads.",
            show_default=False,
        ),
    ] = None,
    output: Annotated[
        str, typer.Option("--output", "-o", metavar="FILE", help="The page to write.")
    ] = "posenc-explorer.html",
    tensor: Annotated[
        str | None, typer.Option(metavar="NAME", help="The table to show, among a file's tensors.")
    ] = None,
    lang: Annotated[
        str | None,
        typer.Option(metavar="en|ja", help="The language to start in (default: the browser's)."),
    ] = None,
    no_open: Annotated[bool, typer.Option("--no-open", help="Only write the page.")] = False,
) -> None:
    """Write an interactive page that works offline, and open it in a browser."""
    from posenc.explorer.page import write_page

    path = write_page(output, source, tensor=tensor, lang=lang)
    print_line(f"Wrote {output}")
    if not no_open and not _open_page(path):
        print_line(f"No browser could be started here; open {path.as_uri()} in one.")


def _open_page(path: Path) -> bool:
    """Open the page in a browser, and return whether that worked."""
    # Without a screen, webbrowser would start a text browser, which cannot run the page.
    has_screen = sys.platform in ("darwin", "win32") or any(
        os.environ.get(name) for name in ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER")
    )
    return has_screen and webbrowser.open(path.as_uri())
