"""The comparison of one part of A with one part of B."""

from collections.abc import Iterator
from dataclasses import replace

from posenc.analysis.diff.findings import Difference, Finding
from posenc.analysis.diff.settings import compare_schemes, kind_of
from posenc.analysis.diff.sides import Part
from posenc.analysis.diff.sinusoids import compare_sinusoids
from posenc.analysis.diff.values import compare_values, rows_of
from posenc.analysis.identify.rows import Rows
from posenc.schemes.learned import Learned
from posenc.schemes.sinusoidal import Sinusoidal


def compare_parts(a: Part, b: Part) -> Iterator[Finding]:
    matches = {letter: part.table.match for letter, part in (("A", a), ("B", b)) if part.table}
    yield from (f"{letter}: {doubt}" for letter in matches for doubt in matches[letter]._doubts)
    a, b = _likeliest(a), _likeliest(b)
    if isinstance(a.scheme, Sinusoidal) and isinstance(b.scheme, Sinusoidal):
        is_ambiguous = any(match._likeliest for match in matches.values())
        yield from compare_sinusoids(a, b, a.scheme, b.scheme, is_ambiguous=is_ambiguous)
        for letter, match in matches.items():
            if match._mistake and a.scheme != b.scheme:
                yield f"{letter}: {match._mistake}"
    elif (rows := _rows(a, b)) and (other := _rows(b, a)):
        yield from _by_values(a, b, rows, other)
    elif a.scheme is None or b.scheme is None:
        yield _kinds_differ(a, b)
    elif isinstance(a.scheme, Learned) and isinstance(b.scheme, Learned):
        # A table's values do not show which row its model uses for position 0.
        offset = {} if not (a.table or b.table) else {"offset": 0}
        yield from compare_schemes(replace(a.scheme, **offset), replace(b.scheme, **offset))
        yield "a config gives only the shape of a learned table; --tensor compares the weights"
    else:
        yield from compare_schemes(a.scheme, b.scheme)


def _likeliest(part: Part) -> Part:
    """If a table fits several schemes, give it the one with the roundest settings."""
    if not (part.table and (match := part.table.match._likeliest)):
        return part
    match = replace(match, _transposed=part.table.transposed)
    return Part(part.name, match.scheme, replace(part.table, match=match))


def _rows(part: Part, other: Part) -> Rows | None:
    """The values of a part, if it has any. A formula gives as many rows as the other part has."""
    scheme = part.scheme
    if part.table or not other.table or not isinstance(scheme, Sinusoidal) or scheme.axes:
        return part.table.rows if part.table else None
    return rows_of(scheme, other.table.rows.count)


def _by_values(a: Part, b: Part, first: Rows, second: Rows) -> Iterator[Finding]:
    found = list(compare_values(first, second))
    unexplained = any(isinstance(f, Difference) and f.setting in ("values", "dim") for f in found)
    if unexplained and kind_of(a.scheme) != kind_of(b.scheme):
        yield _kinds_differ(a, b)
    is_formula = any(isinstance(part.scheme, Sinusoidal) for part in (a, b))
    for one in found:
        # A formula works at any length, so a different length is only a note.
        is_length = isinstance(one, Difference) and one.setting == "size"
        yield one.cause if isinstance(one, Difference) and is_length and is_formula else one
    for letter, part in (("A", a), ("B", b)):
        if unexplained and part.table and part.table.match.kind == "unknown":
            yield from (f"{letter}: {note}" for note in part.table.match.notes)


def _kinds_differ(a: Part, b: Part) -> Difference:
    fix = "use A's encoding in B, unless B was trained with its own"
    return Difference("kind", f"A is {kind_of(a.scheme)}, B is {kind_of(b.scheme)}", fix)
