"""Compares two sinusoidal parts by their settings, allowing for the rounding of their values."""

import contextlib
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from posenc._errors import InvalidValueError
from posenc.analysis.diff.findings import Difference, Finding
from posenc.analysis.diff.settings import compare_schemes
from posenc.analysis.diff.sides import IdentifiedTable, Part
from posenc.analysis.diff.values import Mismatch, SharedScheme, mismatch_between, rows_of
from posenc.analysis.identify import naming
from posenc.analysis.identify.noise import HALF, UNIT, Noise
from posenc.analysis.identify.search import take_sample
from posenc.analysis.identify.verify import tolerance
from posenc.schemes.sinusoidal import Sinusoidal

# The settings that are estimated from rounded values. Two tables that were built with the same
# settings may give slightly different estimates.
_MEASURED = (("base", "endpoint", "odd"), ("scale",), ("gain",))
_AMBIGUOUS = Difference(
    "values",
    "no one base, scale and gain fits both A and B, and the numbers cannot tell which differs",
    "copy A's table into B",
)


def compare_sinusoids(
    a: Part, b: Part, first: Sinusoidal, second: Sinusoidal, *, is_ambiguous: bool
) -> Iterator[Finding]:
    """Compare two parts whose schemes are `first` and `second`.

    `is_ambiguous` means that a table fits other settings too. A difference in an estimated setting
    is then reported without naming the setting.
    """
    second = _closest_settings(second, b.table, first)
    first = _closest_settings(first, a.table, second)
    settings, precision = [*compare_schemes(first, second), *_starts(a, b)], list(_precision(a, b))
    if not _differences(settings + precision):
        # `identify` accepts slightly more error than storage explains, so equal settings do not
        # prove that the values are equal.
        mismatch = _mismatch(a, b)
        settings += [mismatch.as_difference()] if mismatch and mismatch.rows else []
    elif is_ambiguous:
        mismatch, measured = _mismatch(a, b), sum(_MEASURED, ())
        found = _differences(settings) if mismatch is None or mismatch.rows else []
        settings = [*dict.fromkeys(_AMBIGUOUS if one.setting in measured else one for one in found)]
    yield from (*settings, *precision, *_shapes(a, b))


def _differences(found: Iterable[Finding]) -> list[Difference]:
    return [one for one in found if isinstance(one, Difference)]


def _closest_settings(
    scheme: Sinusoidal, table: IdentifiedTable | None, other: Sinusoidal
) -> Sinusoidal:
    """The table's scheme, changed to the settings of `other` wherever its values fit those too."""
    start = table.match.start if table else None
    if table is None or scheme == other or scheme.axes or not isinstance(start, int):
        return scheme
    sample, storage = take_sample(table.rows)
    positions = sample.rows + start
    allowed = storage.error(sample.values) + tolerance(scheme, positions, Noise(0, "float32"))

    def is_exact(reading: Sinusoidal) -> bool:
        return bool((np.abs(sample.values - reading(positions, dtype="float64")) <= allowed).all())

    must_be_exact = is_exact(scheme)
    for names in _MEASURED:
        with contextlib.suppress(InvalidValueError):
            reading = replace(scheme, **{name: getattr(other, name) for name in names})
            dtype = table.match.computed_in or "float64"
            if is_exact(reading) if must_be_exact else sample.allows(reading, start, dtype):
                scheme = reading
    return scheme


def _mismatch(a: Part, b: Part) -> Mismatch | None:
    """How far apart the values of two parts are, or None if their rows cannot be lined up."""
    part, other = (b, a) if b.table else (a, b)
    scheme, table = part.scheme, part.table
    if not (table and isinstance(scheme, Sinusoidal) and isinstance(other.scheme, Sinusoidal)):
        return None
    start, zeros = table.match.start, table.match.zero_rows
    is_grid = bool(scheme.axes or other.scheme.axes)
    shapes = [one.table and (one.table.match.size, one.table.rows.count) for one in (a, b)]
    if a.width != b.width or (is_grid and shapes[0] != shapes[1]):
        return None
    if other.table:
        theirs, zeros = other.table.rows, zeros + other.table.match.zero_rows
    else:
        # A model may read position 0 from the row after the padding row.
        offset = _start(part) if zeros else other.scheme.offset
        theirs = rows_of(replace(other.scheme, offset=offset), table.rows.count)
    farthest = start if isinstance(start, int) else max(map(abs, start))
    return mismatch_between(theirs, table.rows, SharedScheme(scheme, farthest, zeros))


def _start(part: Part) -> Any:
    """The position of the first row or token. A grid may have one for each axis."""
    offset = getattr(part.scheme, "offset", 0)
    start = part.table.match.start if part.table else 0
    return tuple(s + offset for s in start) if isinstance(start, tuple) else start + offset


def _starts(a: Part, b: Part) -> Iterator[Finding]:
    first, second = _start(a), _start(b)
    if first == second:
        return
    for table, other in ((a, b), (b, a)):
        padding = table.table.match.zero_rows if table.table and not _start(table) else ()
        if padding and not other.table and _start(other) == padding[-1] + 1:
            yield f"the model reads its first token from row {_start(other)}, after the padding row"
            return
    if first and second:
        cause = f"A starts at position {first}, B at {second}"
    else:
        moved, other_letter = "AB" if first else "BA"
        cause = f"{moved} starts at position {first or second}, {other_letter} at 0"
    yield Difference("start", cause, f"count B's positions from {first}")


def _precision(a: Part, b: Part) -> Iterator[Finding]:
    """Report the tables that were computed in low precision.

    The error of float32 is only a note, until it exceeds the rounding error of bfloat16.
    """
    alike = None
    if a.table and b.table and a.table.match.computed_in and b.table.match.computed_in:
        alike = a.width == b.width and not mismatch_between(a.table.rows, b.table.rows).rows
    for letter, part in (("A", a), ("B", b)):
        if part.table and (dtype := (match := part.table.match).computed_in) and match.scheme:
            cause = f"{letter} {naming.precision_fault(part.table.rows, match)}"
            harmful = dtype in HALF or match.max_error > UNIT["bfloat16"] * abs(match.scheme.gain)
            fix = (
                f"build {letter} with posenc, or compute its angles in float64, and round only "
                "the result; but keep the table that a model was trained with"
            )
            yield Difference("computed_in", cause, fix) if harmful and not alike else cause


def _shapes(a: Part, b: Part) -> Iterator[Finding]:
    if not (a.table and b.table):
        for letter, part in (("A", a), ("B", b)):
            if part.table and part.table.match.zero_rows:
                yield f"{letter} has {_zeros(part.table)}, which a scheme leaves to the model"
            if part.table and part.table.transposed:
                yield f"{letter} is transposed: the width is its first axis"
        if not (a.table or b.table) and getattr(a.scheme, "odd", "") != getattr(
            b.scheme, "odd", ""
        ):
            yield "A and B treat an odd width differently"
        return
    first, second = a.table.match, b.table.match
    if a.table.transposed != b.table.transposed:
        cause = f"{'A' if a.table.transposed else 'B'} is transposed: the width is its first axis"
        yield Difference("shape", cause, "transpose B")
    if first.zero_rows != second.zero_rows:
        cause = f"A has {_zeros(a.table)}, B has {_zeros(b.table)}"
        yield Difference("zero_rows", cause, "give B the same rows for padding or a class token")
    if first.size != second.size:
        yield f"A has size {first.size}, B {second.size}; a formula serves any size"
    if first.rounded_to != second.rounded_to:
        yield f"A is rounded to {first.rounded_to}, B to {second.rounded_to}"


def _zeros(table: IdentifiedTable) -> str:
    rows = table.match.zero_rows
    if not rows:
        return "no row of zeros"
    return f"zeros in row{'s' * (len(rows) > 1)} {', '.join(map(str, rows))}"
