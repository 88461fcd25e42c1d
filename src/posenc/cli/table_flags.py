"""The flags that say which sinusoidal table is meant, shared by `table` and `check`."""

import dataclasses
import functools
import inspect
import re
from collections.abc import Callable
from decimal import Decimal
from typing import Annotated, Any

import typer

from posenc import _checks, presets
from posenc._errors import InvalidValueError
from posenc.analysis.lazy_table import LazyTable

LENGTH_HELP = "The number of positions, or a grid such as 14x14."
DIM_HELP = "The width of the encoding."

_INTEGER = re.compile(r"[+-]?\d{1,30}(_\d{1,30}){0,9}([eE]\d{1,2})?")


def _option(metavar: str | None, text: str) -> Any:
    return typer.Option(help=text, metavar=metavar, rich_help_panel="Encoding")


@dataclasses.dataclass(frozen=True, kw_only=True)
class TableFlags:
    """The flags' values. A flag that was not given is None, and the preset's setting is kept."""

    start: Annotated[
        str, typer.Option(metavar="N", help="The first position; on a grid, also as in 1,1.")
    ] = "0"
    dtype: Annotated[
        str, typer.Option(metavar="NAME", help="float64, float32, float16 or bfloat16.")
    ] = "float32"
    preset: Annotated[
        str,
        _option(
            "NAME",
            f"A published convention, which other flags override: {', '.join(presets._BY_NAME)}.",
        ),
    ] = "transformer"
    base: Annotated[float | None, _option("X", "The base (default: 10000).")] = None
    layout: Annotated[
        str | None, _option("NAME", "interleaved, or half: all sines, then all cosines.")
    ] = None
    cos_first: Annotated[bool | None, _option(None, "Swap the sines with the cosines.")] = None
    endpoint: Annotated[bool | None, _option(None, "Make the last frequency 1/base.")] = None
    odd: Annotated[str | None, _option("NAME", "At an odd width: exact, pad or crop.")] = None
    scale: Annotated[float | None, _option("X", "Multiply the angles.")] = None
    offset: Annotated[float | None, _option("X", "Add this to the positions.")] = None
    gain: Annotated[float | None, _option("X", "Multiply the values.")] = None
    axes: Annotated[
        str | None,
        _option("N,N…", "Each axis's pairs in a grid, as in 8,12,12, or the number of equal axes."),
    ] = None

    def table(self, length: str, dim: int) -> LazyTable:
        size = _integers("length", length, "[x×]", "512, or 14x14 for a grid")
        for each in size:
            _checks.integer("length", each, 0)
        given = {name: value for name, value in vars(self).items() if value is not None}
        start = _integers("start", given.pop("start"), ",", "100, or 1,1 for a grid")
        dtype = given.pop("dtype")
        name = _checks.choice("preset", given.pop("preset"), list(presets._BY_NAME))
        if self.axes is not None:
            sections = _integers("axes", self.axes, ",", "2, or 8,12,12")
            given["axes"] = sections if len(sections) > 1 else sections[0]
        scheme = presets._BY_NAME[name](dim, **given)
        if scheme.axes is None and len(size) > 1:
            scheme = dataclasses.replace(scheme, axes=len(size))
        return LazyTable(scheme, size, start, dtype)


def with_table_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command a flag for each field of `TableFlags`, and pass their values as `flags`."""
    shared = inspect.signature(TableFlags).parameters
    own = [p for p in inspect.signature(command).parameters.values() if p.name != "flags"]

    @functools.wraps(command)
    def gathered(**arguments: Any) -> None:
        flags = TableFlags(**{name: arguments.pop(name) for name in shared})
        command(flags=flags, **arguments)

    gathered.__signature__ = inspect.Signature([*own, *shared.values()])  # type: ignore[attr-defined]
    return gathered


def _integers(name: str, text: str, separator: str, examples: str) -> tuple[int, ...]:
    parts = [part.strip() for part in re.split(separator, text.lower())]
    if not all(_INTEGER.fullmatch(part) for part in parts):
        raise InvalidValueError(
            f"{name} must be a whole number, such as {examples}; got {_checks.show(text)}"
        )
    return tuple(int(Decimal(part)) for part in parts)
