"""Checks the options that several figures share, and limits sizes to what can be drawn legibly."""

from typing import Any

from posenc import _checks
from posenc._errors import InvalidValueError
from posenc.schemes.sinusoidal import Sinusoidal

MAX_DIM = 8192
MAX_BASE = 10**12
MAX_POSITION = 10**9
MAX_CELLS = 2**23
MAX_PANELS = 8


def encoding(dim: int, base: float) -> Sinusoidal:
    if not 1 < _checks.real("base", base) <= MAX_BASE:
        raise InvalidValueError(f"base must be above 1 and at most 10^12, got {base:g}")
    return Sinusoidal(_checks.integer("dim", dim, 2, MAX_DIM), base=base)


def rows(length: int, dim: int) -> int:
    """Check `length` for a figure that computes that many whole rows of width `dim`."""
    length = _checks.integer("length", length, 2, MAX_POSITION)
    if length * dim > MAX_CELLS:
        raise InvalidValueError(
            f"length {length:,} × dim {dim:,} is too large to draw: the limit is {MAX_CELLS:,} "
            f"values, so at this dim length can be {MAX_CELLS // dim:,} at most"
        )
    return length


def lengths(
    trained: int | None, length: int | None, *, default: int, ratio: int
) -> tuple[int, int]:
    """Check a trained length and a longer one. If one is missing, derive it using `ratio`."""
    if length is not None:
        length = _checks.integer("length", length, 3, MAX_POSITION)
    if trained is None:
        trained = default if length is None else max(length // ratio, 2)
    trained = _checks.integer("trained_length", trained, 2, MAX_POSITION)
    if length is not None and length <= trained:
        raise InvalidValueError(
            f"length is {length:,}, but must exceed trained_length, {trained:,}, to go beyond it"
        )
    return trained, length or ratio * trained


def indices(name: str, values: Any, most: int, highest: int = MAX_POSITION) -> list[int]:
    """Check that `values` holds 1 to `most` integers, each from 0 to `highest`."""
    if isinstance(values, range):
        # A range may be far too long to list.
        values = values[: most + 1]
    entries = _checks.sequence(name, values)
    if not 1 <= len(entries) <= most:
        found = "more" if entries else "none"
        raise InvalidValueError(f"{name} must have 1 to {most} entries to be drawn, got {found}")
    return [_checks.integer(f"each of {name}", entry, 0, highest) for entry in entries]
