"""The sharing of a scheme's pairs among the coordinates of a grid."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal

from posenc import _checks
from posenc._errors import InvalidValueError
from posenc._plan.columns import pair_coordinates
from posenc._value import Value

Kind = Literal["axial", "chunked", "interleaved"]
MAX_AXES = 16


@dataclass(frozen=True, repr=False)
class Axes(Value):
    """Shares a scheme's pairs among the coordinates of a position, for images and video.

    As a scheme's `axes`, a tuple is short for axial sections, and an integer for that many equal
    ones.

    Args:
        sections: How many pairs each coordinate gets.
        kind: With "axial", each section has its own series of frequencies from 1 down. The others
            share one series: "chunked" cuts it into consecutive sections (Qwen2-VL's M-RoPE), and
            "interleaved" gives its pairs to the sections in turn, the rest to the first (Qwen3-VL).
        coordinates: The coordinate that each section reads. By default, section i reads the i-th.
    """

    sections: Sequence[int]
    _: KW_ONLY
    kind: Kind = "axial"
    coordinates: Sequence[int] | None = None

    def __post_init__(self) -> None:
        kind = _checks.choice("kind", self.kind, ("axial", "chunked", "interleaved"))
        sections = tuple(
            _checks.integer("each section", size, 1, _checks.MAX_WIDTH)
            for size in _checks.sequence("sections", self.sections)
        )
        if not sections:
            raise InvalidValueError("sections is empty; give the number of pairs for each axis")
        coordinates = in_order = tuple(range(len(sections)))
        if self.coordinates is not None:
            coordinates = tuple(
                _checks.integer("each coordinate", coordinate, 0)
                for coordinate in _checks.sequence("coordinates", self.coordinates)
            )
        if len(coordinates) != len(sections):
            raise InvalidValueError(
                f"coordinates has {len(coordinates)} entries for {len(sections)} sections; "
                "give one for each"
            )
        _checks.integer("the number of coordinates", max(coordinates) + 1, 1, MAX_AXES)
        self._set(
            sections=sections,
            kind=kind,
            coordinates=None if coordinates == in_order else coordinates,
        )

    def _count(self) -> int:
        """How many coordinates a position has."""
        return len(self.sections) if self.coordinates is None else max(self.coordinates) + 1

    def _describe(self) -> tuple[int, tuple[Any, ...]]:
        """The last two fields of `Columns`."""
        reads = self.coordinates or tuple(range(len(self.sections)))
        return self._count(), (self.sections, reads, self.kind == "interleaved")

    def _pair_coordinates(self) -> list[int]:
        return pair_coordinates(*self._describe()[1])

    def _series_sizes(self) -> Sequence[int]:
        """The sizes of the runs of pairs whose frequencies start again from 1."""
        return self.sections if self.kind == "axial" else (sum(self.sections),)


def as_axes(axes: Any, dim: int, name: str, odd: str = "exact") -> Axes | None:
    """Resolve the short forms against the width `dim`, which is the argument `name`.

    The sections must fill the width, unless `odd` allows cropping their columns or padding them.
    """
    if axes is None:
        return None
    if _checks.is_integer(axes):
        count = _checks.integer("axes", axes, 1, MAX_AXES)
        size = -(-dim // (2 * count)) if odd == "crop" else dim // (2 * count)
        if size == 0 or (odd == "exact" and 2 * size * count != dim):
            raise InvalidValueError(
                f"{name} {dim} does not split into {count} equal sections of whole pairs; use a "
                f"multiple of {2 * count}, or give the pairs of each axis as a tuple"
            )
        axes = (size,) * count
    resolved = axes if isinstance(axes, Axes) else Axes(_checks.sequence("axes", axes))
    spare = 2 * sum(resolved.sections) - dim
    limit = 2 * len(resolved.sections)
    if spare and not {"exact": False, "crop": 0 < spare < limit, "pad": 0 < -spare < limit}[odd]:
        raise InvalidValueError(
            f"the sections {resolved.sections} sum to {sum(resolved.sections)} pairs, but {name} "
            f"{dim} has {dim / 2:g}; sections count pairs, not channels"
        )
    return resolved
