"""The command line. Each command is a module whose `command` function calls the library."""

import contextlib
import importlib
import os
import re
import signal
import sys
import traceback
from collections.abc import Iterable, Iterator
from types import FrameType
from typing import Annotated, Any, NoReturn, TextIO

import typer
from typer.core import TyperCommand, TyperGroup

from posenc import __version__, _checks
from posenc._errors import PosencError
from posenc.cli.output import escape_unencodable, print_error, print_line

COMMANDS = (
    *("table", "check", "inspect", "diff", "extend", "measure"),
    *("plot", "explore", "lab", "info"),
)

BAD_INPUT = 2
# The status for an unexpected exception. Python's own is 1, which posenc uses for "differs".
BUG = 70
# The status that a shell reports when a program's output pipe is closed: 128 + SIGPIPE.
CLOSED_PIPE = 141

_STOP_SIGNALS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]

# Click's UsageError. Some releases of typer import it from click, and others have their own copy.
_UsageError: Any = typer.BadParameter.__base__


class _CommandMixin:
    """Behaviour that the top-level group and each command share."""

    def get_params(self, ctx: Any) -> list[Any]:
        parameters: list[Any] = super().get_params(ctx)  # type: ignore[misc]
        for parameter in parameters:
            if getattr(parameter, "is_flag", False):
                # Otherwise the help shows "<bool>", as if the flag took a value.
                parameter.metavar = ""
        return parameters

    def make_context(self, *args: Any, **kwargs: Any) -> Any:
        # --help and --version print while the arguments are parsed.
        with _flushing_stdout():
            return super().make_context(*args, **kwargs)  # type: ignore[misc]


class _Group(_CommandMixin, TyperGroup):
    pass


class _Command(_CommandMixin, TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        # Pass a negative length or width on to the command's own check, which gives a better
        # message than "no such option: -3".
        ctx.ignore_unknown_options = any(
            re.match(r"-\d", word) and not re.match(r"--?[a-z]", before)
            for before, word in zip(["", *args], args, strict=False)
        )
        try:
            return super().parse_args(ctx, list(args))
        except typer.BadParameter as error:
            # Some releases of typer leave the value out of the message.
            given = self.make_parser(ctx).parse_args(args)[0].get(getattr(error.param, "name", ""))
            if isinstance(given, str) and repr(given) not in error.message:
                error.message += f"; got {_checks.show(given)}"
            raise

    def invoke(self, ctx: Any) -> Any:
        with _flushing_stdout():
            return super().invoke(ctx)


@contextlib.contextmanager
def _flushing_stdout() -> Iterator[None]:
    """Flush stdout when the block ends, and exit with `CLOSED_PIPE` if its reader has gone."""
    try:
        try:
            yield
        finally:
            sys.stdout.flush()
    except (BrokenPipeError, SystemExit) as error:
        # On a broken pipe typer would exit with 1, which posenc uses for "differs". If rich was
        # printing the help, it has already raised that SystemExit.
        if BrokenPipeError not in (type(error), type(error.__context__)):
            raise
        _flush_or_discard(sys.stdout)
        raise typer.Exit(CLOSED_PIPE) from None


def _flush_or_discard(stream: TextIO | None) -> None:
    """Flush a stream. If that fails, send it to the null device, or Python would retry at exit."""
    if stream is not None:
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def _exit_with_error(message: str) -> NoReturn:
    _flush_or_discard(sys.stdout)
    with contextlib.suppress(OSError):
        print_error(message)
    _flush_or_discard(sys.stderr)
    sys.exit(BAD_INPUT)


def _show_version(wanted: bool) -> None:
    if wanted:
        print_line(f"posenc {__version__}")
        raise typer.Exit


def _options(
    version: Annotated[
        bool,
        typer.Option("--version", help="Show the version.", callback=_show_version, is_eager=True),
    ] = False,
) -> None:
    """Exact positional encodings: compute them, check them, and read them from models."""


def build_app(names: Iterable[str] = COMMANDS) -> typer.Typer:
    app = typer.Typer(
        cls=_Group,
        callback=_options,
        add_completion=False,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    for name in names:
        app.command(name, cls=_Command)(importlib.import_module(f"posenc.cli.{name}").command)
    return app


def _terminate(number: int, frame: FrameType | None) -> None:
    # Exit by raising an exception, so that a half-written file is removed.
    raise SystemExit(128 + number)


def main(arguments: list[str] | None = None) -> None:
    """Run a command. This always ends in `SystemExit`."""
    if sys.stdout is None:
        _exit_with_error(
            f"cannot print: stdout is closed; to discard the output, send it to {os.devnull}"
        )
    # A signal that is ignored, as under nohup, stays ignored.
    caught = [number for number in _STOP_SIGNALS if signal.getsignal(number) == signal.SIG_DFL]
    for number in caught:
        signal.signal(number, _terminate)
    escape_unencodable()
    words = (sys.argv[1:] if arguments is None else arguments) or ["--help"]
    # A command starts sooner if the others are not imported.
    named = [words[0]] if words[0] in COMMANDS else []
    try:
        sys.exit(build_app(named or COMMANDS)(words, prog_name="posenc", standalone_mode=False))
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
    except _UsageError as error:
        message = " ".join(error.format_message().split()).removesuffix(".")
        _exit_with_error(f"{message} (see {' '.join(['posenc', *named])} --help)")
    except (PosencError, MemoryError) as error:
        _exit_with_error(str(error) or "out of memory; ask for less at a time")
    except OSError as error:
        _exit_with_error(str(error) if error.filename else f"cannot finish the output: {error}")
    except Exception as error:
        traceback.print_exception(error)
        sys.exit(BUG)
    finally:
        for number in caught:
            signal.signal(number, signal.SIG_DFL)
