"""The comparison of two whole sources."""

from collections.abc import Iterator, Sequence

from posenc._errors import InvalidValueError
from posenc.analysis.diff.findings import Comparison, Difference, Finding, Report
from posenc.analysis.diff.models import cannot_tell, compare_models
from posenc.analysis.diff.pairing import Pair, pairs
from posenc.analysis.diff.parts import compare_parts
from posenc.analysis.diff.settings import kind_of
from posenc.analysis.diff.sides import Part, Side, read_sides


def diff(a: str, b: str, tensors: Sequence[str] = ()) -> Report:
    """Compare two sources or preset names. `tensors` names a table in both, or one in each."""
    first, second = read_sides(a, b, tensors)
    unknown = cannot_tell(first.model, second.model)
    for source, side in ((a, first), (b, second)):
        if unknown and side.model and not side.model.understood:
            reason = side.model._obstacle
            raise InvalidValueError(f"cannot compare {source}: not understood: {reason}")
    comparisons, notes = [], list(_whole_notes(first, second))
    for pair in pairs(first, second):
        if pair.a and pair.b:
            comparisons.append(_comparison(pair, list(compare_parts(pair.a, pair.b))))
        elif part := pair.a or pair.b:
            letters, own, other = ("AB", first, second) if pair.a else ("BA", second, first)
            if pair.layers or _is_missed(part, own, other):
                comparisons.append(_comparison(pair, [_one_sided(part, letters, pair)]))
            else:
                notes.append(f"{letters[0]} also has {part.name}, which was not compared")
    if first.model and second.model and (found := [*compare_models(first.model, second.model)]):
        comparisons.append(_comparison(Pair(None, None), found))
    doubts = [
        f"{letter}: {doubt}"
        for letter, side in (("A", first), ("B", second))
        for doubt in (side.model._doubts() if side.model else ())
    ]
    return Report(tuple(comparisons), tuple(notes), tuple(doubts), unknown)


def _comparison(pair: Pair, found: Sequence[Finding]) -> Comparison:
    return Comparison(
        pair.a.name if pair.a else None,
        pair.b.name if pair.b else None,
        pair.layers,
        tuple(one for one in found if isinstance(one, Difference)),
        tuple(one for one in found if isinstance(one, str)),
    )


def _is_missed(part: Part, own: Side, other: Side) -> bool:
    """Whether the other side should have this part. One table stands for no whole model."""
    if other.model is None:
        return own.model is None and len(other.parts) > 1
    # A text model is often converted without its vision tower.
    return not other.parts or not own.is_tower(part)


def _one_sided(part: Part, letters: str, pair: Pair) -> Difference:
    has, lacks = letters[0], letters[1]
    where = " in these layers" if pair.layers else ""
    cause = f"{has} is {kind_of(part.scheme)}{where}, and {lacks} has nothing in its place"
    return Difference("kind", cause, "add it to B" if has == "A" else "remove it from B")


def _whole_notes(a: Side, b: Side) -> Iterator[str]:
    if a.model and b.model:
        counts = [
            ("depth", len(a.model.layers), len(b.model.layers)),
            ("trained length", a.model.trained_length, b.model.trained_length),
            ("extended length", a.model.extended_length, b.model.extended_length),
        ]
        for name, first, second in counts:
            if first and second and first != second:
                yield f"the {name} is {first:,} in A and {second:,} in B"
