"""The comparison of two whole sources."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from posenc._errors import InvalidValueError
from posenc.analysis.diff.dumps import compare_with_dump
from posenc.analysis.diff.findings import Comparison, Difference, DiffReport, Finding
from posenc.analysis.diff.models import cannot_tell, compare_models
from posenc.analysis.diff.pairing import PartPair, pair_up
from posenc.analysis.diff.parts import compare_parts
from posenc.analysis.diff.settings import kind_of
from posenc.analysis.diff.sides import Part, Side, read_sides


def diff(a: str, b: str, tensors: Sequence[str] = ()) -> DiffReport:
    """Compare two sources or preset names.

    `tensors` holds one name, which selects a table in both sources, or one name for each source.
    """
    first, second = read_sides(a, b, tensors)
    unknown = cannot_tell(first.model, second.model)
    for source, side in ((a, first), (b, second)):
        if unknown and side.model and not side.model.understood:
            reason = side.model._obstacle
            raise InvalidValueError(f"cannot compare {source}: not understood: {reason}")
    return compare_sides(first, second)


def compare_sides(first: Side, second: Side) -> DiffReport:
    """Compare two sources that have been read. `first` is A, the reference."""
    report = (compare_with_dump if first.dump or second.dump else _compare_parts)(first, second)
    doubts = [
        f"{letter}: {doubt}"
        for letter, side in (("A", first), ("B", second))
        for doubt in (side.model._doubts() if side.model else ())
    ]
    unknown = report.cannot_tell or cannot_tell(first.model, second.model)
    return replace(report, doubts=tuple(doubts), cannot_tell=unknown)


def _compare_parts(first: Side, second: Side) -> DiffReport:
    comparisons, notes = [], list(_model_notes(first, second))
    for pair in pair_up(first, second):
        if pair.a and pair.b:
            comparisons.append(_comparison(pair, list(compare_parts(pair.a, pair.b))))
        elif part := pair.a or pair.b:
            letters, own, other = ("AB", first, second) if pair.a else ("BA", second, first)
            if pair.layers or _should_have(part, own, other):
                comparisons.append(_comparison(pair, [_missing_part(part, letters, pair)]))
            else:
                notes.append(f"{letters[0]} also has {part.name}, which was not compared")
    if first.model and second.model and (found := [*compare_models(first.model, second.model)]):
        comparisons.append(_comparison(PartPair(None, None), found))
    return DiffReport(tuple(comparisons), tuple(notes))


def _comparison(pair: PartPair, found: Sequence[Finding]) -> Comparison:
    return Comparison(
        pair.a.name if pair.a else None,
        pair.b.name if pair.b else None,
        pair.layers,
        tuple(one for one in found if isinstance(one, Difference)),
        tuple(one for one in found if isinstance(one, str)),
    )


def _should_have(part: Part, own: Side, other: Side) -> bool:
    """Whether it is a difference that the other side lacks this part.

    A single table is not expected to cover all the parts of a model.
    """
    if other.model is None:
        return own.model is None and len(other.parts) > 1
    # A text model is often converted without its vision tower.
    return not other.parts or not own.is_tower(part)


def _missing_part(part: Part, letters: str, pair: PartPair) -> Difference:
    has, lacks = letters[0], letters[1]
    where = " in these layers" if pair.layers else ""
    cause = f"{has} is {kind_of(part.scheme)}{where}, and {lacks} has nothing in its place"
    return Difference("kind", cause, "add it to B" if has == "A" else "remove it from B")


def _model_notes(a: Side, b: Side) -> Iterator[str]:
    if a.model and b.model:
        counts = [
            ("depth", len(a.model.layers), len(b.model.layers)),
            ("trained length", a.model.trained_length, b.model.trained_length),
            ("extended length", a.model.extended_length, b.model.extended_length),
        ]
        for name, first, second in counts:
            if first and second and first != second:
                yield f"the {name} is {first:,} in A and {second:,} in B"
