"""The command line. Each command is one module with a `command` function: parse, call, print."""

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

COMMANDS = ("table", "check", "inspect", "diff", "extend", "plot", "explore", "lab", "info")

BAD_INPUT = 2
# Python would exit 1, which here means "differs".
BUG = 70
# What a shell reports for a program whose reader has left: 128 + SIGPIPE.
CLOSED_PIPE = 141

_STOP_SIGNALS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]

# Click's UsageError, which typer takes from click in some releases and from its own copy in others.
_UsageError: Any = typer.BadParameter.__base__


class _Shared:
    def get_params(self, ctx: Any) -> list[Any]:
        parameters: list[Any] = super().get_params(ctx)  # type: ignore[misc]
        for parameter in parameters:
            if getattr(parameter, "is_flag", False):
                # The help would show "<bool>", as if the flag took a value.
                parameter.metavar = ""
        return parameters

    def make_context(self, *args: Any, **kwargs: Any) -> Any:
        # --help and --version print while the arguments are parsed.
        with _printing():
            return super().make_context(*args, **kwargs)  # type: ignore[misc]


class _Group(_Shared, TyperGroup):
    pass


class _Command(_Shared, TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        # A negative length or width should meet its own check, not "no such option: -3".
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
        with _printing():
            return super().invoke(ctx)


@contextlib.contextmanager
def _printing() -> Iterator[None]:
    """A block whose output is sent by its end, so that a failure to send it is met here."""
    try:
        try:
            yield
        finally:
            sys.stdout.flush()
    except (BrokenPipeError, SystemExit) as error:
        # typer would exit 1, which here means "differs", and rich has done so if it printed help.
        if BrokenPipeError not in (type(error), type(error.__context__)):
            raise
        _drop(sys.stdout)
        raise typer.Exit(CLOSED_PIPE) from None


def _drop(stream: TextIO | None) -> None:
    """Give up on a stream that cannot be written, so that Python does not try again at exit."""
    if stream is not None:
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def _refuse(message: str) -> NoReturn:
    _drop(sys.stdout)
    with contextlib.suppress(OSError):
        print_error(message)
    _drop(sys.stderr)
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
    # Leave by an exception, so that a half-written file is removed.
    raise SystemExit(128 + number)


def main(arguments: list[str] | None = None) -> None:
    """Run a command. This always ends in `SystemExit`."""
    if sys.stdout is None:
        _refuse(f"cannot print: stdout is closed; to discard the output, send it to {os.devnull}")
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
        _refuse(f"{message} (see {' '.join(['posenc', *named])} --help)")
    except (PosencError, MemoryError) as error:
        _refuse(str(error) or "out of memory; ask for less at a time")
    except OSError as error:
        _refuse(str(error) if error.filename else f"cannot finish the output: {error}")
    except Exception as error:
        traceback.print_exception(error)
        sys.exit(BUG)
    finally:
        for number in caught:
            signal.signal(number, signal.SIG_DFL)
