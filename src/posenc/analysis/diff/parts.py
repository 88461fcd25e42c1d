"""The comparison of one part of A with one part of B."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from posenc._errors import InvalidValueError
from posenc.analysis.diff.findings import Difference, Finding
from posenc.analysis.diff.settings import compare_schemes, kind_of
from posenc.analysis.diff.sides import Part, Table
from posenc.analysis.diff.values import compare_values, gap_between
from posenc.analysis.identify import naming
from posenc.analysis.identify.noise import HALF, UNIT
from posenc.analysis.identify.rows import Rows
from posenc.analysis.identify.search import take_sample
from posenc.checkpoints.tables.tensor import Tensor, Values
from posenc.schemes.learned import Learned
from posenc.schemes.sinusoidal import Sinusoidal

# What rounding blurs, so that two readings of the same settings may not be equal.
_MEASURED = (("base", "endpoint", "odd"), ("scale",), ("gain",))


def compare_parts(a: Part, b: Part) -> Iterator[Finding]:
    if isinstance(a.scheme, Sinusoidal) and isinstance(b.scheme, Sinusoidal):
        second = _nearest_reading(b.scheme, b.table, a.scheme)
        first = _nearest_reading(a.scheme, a.table, second)
        yield from compare_schemes(first, second)
        yield from _starts(a, b)
        yield from _precision(a, b)
        yield from _shapes(a, b)
    elif (rows := _rows(a, b)) and (other := _rows(b, a)):
        yield from _by_values(a, b, rows, other)
    elif a.scheme is None or b.scheme is None:
        yield _kinds_differ(a, b)
    elif isinstance(a.scheme, Learned) and isinstance(b.scheme, Learned):
        # A table's numbers do not show the row at which its model begins to read.
        offset = {} if not (a.table or b.table) else {"offset": 0}
        yield from compare_schemes(replace(a.scheme, **offset), replace(b.scheme, **offset))
        yield "a config gives only the shape of a learned table; --tensor compares the weights"
    else:
        yield from compare_schemes(a.scheme, b.scheme)


def _nearest_reading(scheme: Sinusoidal, table: Table | None, other: Sinusoidal) -> Sinusoidal:
    """The table's scheme, with those of the other's settings that its numbers allow too."""
    if table is None or scheme == other or scheme.axes or not isinstance(table.match.start, int):
        return scheme
    sample, _ = take_sample(table.rows)
    for names in _MEASURED:
        with contextlib.suppress(InvalidValueError):
            reading = replace(scheme, **{name: getattr(other, name) for name in names})
            if sample.allows(reading, table.match.start, table.match.computed_in or "float64"):
                scheme = reading
    return scheme


def _start(part: Part) -> Any:
    """The position of the first row or token; on a grid, perhaps one for each axis."""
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
    """float32's drift is a note until it passes the coarsest storage's rounding."""
    alike = None
    if a.table and b.table and a.table.match.computed_in and b.table.match.computed_in:
        alike = a.width == b.width and not gap_between(a.table.rows, b.table.rows).rows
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


def _zeros(table: Table) -> str:
    rows = table.match.zero_rows
    if not rows:
        return "no row of zeros"
    return f"zeros in row{'s' * (len(rows) > 1)} {', '.join(map(str, rows))}"


def _rows(part: Part, other: Part) -> Rows | None:
    """A part's numbers. A scheme gives as many rows as the other part has."""
    scheme = part.scheme
    if part.table or not other.table or not isinstance(scheme, Sinusoidal) or scheme.axes:
        return part.table.rows if part.table else None
    count, dim = other.table.rows.count, scheme.dim

    def fetch(start: int, stop: int) -> Values:
        rows: Values = scheme.table((stop - start) // dim, start=start // dim, dtype="float64")
        return rows.reshape(-1)

    return Rows(Tensor("", repr(scheme), (count, dim), "float64", fetch), (count,), dim)


def _by_values(a: Part, b: Part, first: Rows, second: Rows) -> Iterator[Finding]:
    found = list(compare_values(first, second))
    unexplained = any(isinstance(f, Difference) and f.setting in ("values", "dim") for f in found)
    if unexplained and kind_of(a.scheme) != kind_of(b.scheme):
        yield _kinds_differ(a, b)
    is_formula = any(isinstance(part.scheme, Sinusoidal) for part in (a, b))
    for one in found:
        # A formula serves any length.
        is_length = isinstance(one, Difference) and one.setting == "size"
        yield one.cause if isinstance(one, Difference) and is_length and is_formula else one
    for letter, part in (("A", a), ("B", b)):
        if unexplained and part.table and part.table.match.kind == "unknown":
            yield from (f"{letter}: {note}" for note in part.table.match.notes)


def _kinds_differ(a: Part, b: Part) -> Difference:
    fix = "use A's encoding in B, unless B was trained with its own"
    return Difference("kind", f"A is {kind_of(a.scheme)}, B is {kind_of(b.scheme)}", fix)
