"""Which part of A is compared with which part of B."""

import difflib
import itertools
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from posenc.analysis.diff.settings import kind_of, settings_of
from posenc.analysis.diff.sides import Part, Side


class PartPair(NamedTuple):
    """A part of A and the part of B to compare it with. None means that a side has no such part."""

    a: Part | None
    b: Part | None
    layers: tuple[int, ...] = ()


def pair_up(a: Side, b: Side) -> Iterator[PartPair]:
    """Match each part of A with a part of B.

    Parts that serve the same layers are matched first, then parts with the same name, and then the
    most similar ones. Any part that is left is paired with None.
    """
    first, second = ({part.name: part for part in side.parts} for side in (a, b))
    by_layer = _by_layer(a, b)
    for (left, right), layers in by_layer.items():
        shown = tuple(layers) if len(by_layer) > 1 else ()
        if left or right:
            yield PartPair(first.get(left or ""), second.get(right or ""), shown)
    for left, right in by_layer:
        first.pop(left or "", None)
        second.pop(right or "", None)
    for name in [name for name in first if name in second]:
        yield PartPair(first.pop(name), second.pop(name))
    candidates = sorted(itertools.product(a.parts, b.parts), key=lambda pair: _distance(*pair))
    if a.model and b.model:
        candidates = [(x, y) for x, y in candidates if a.is_tower(x) == b.is_tower(y)]
    for one, other in candidates:
        if one.name in first and other.name in second:
            yield PartPair(first.pop(one.name), second.pop(other.name))
    # One model may use a single scheme where the other has several, so a part can be used again.
    for one, other in candidates if a.model and b.model else ():
        if first.pop(one.name, None) or second.pop(other.name, None):
            yield PartPair(one, other)
    yield from (PartPair(part, None) for part in first.values())
    yield from (PartPair(None, part) for part in second.values())


def _by_layer(a: Side, b: Side) -> dict[tuple[str | None, str | None], list[int]]:
    found = defaultdict(list)
    if a.model and b.model and len(a.model.layers) == len(b.model.layers):
        for layer, names in enumerate(zip(a.model.layers, b.model.layers, strict=True)):
            found[names].append(layer)
    return found


def _distance(a: Part, b: Part) -> tuple[bool, bool, bool, float]:
    """A sort key that puts the most similar parts first."""
    likeness = difflib.SequenceMatcher(None, a.name[-200:], b.name[-200:]).ratio()
    kinds_differ = kind_of(a.scheme) != kind_of(b.scheme)
    settings_differ = settings_of(a.scheme) != settings_of(b.scheme)
    return kinds_differ, a.width != b.width, settings_differ, -likeness
