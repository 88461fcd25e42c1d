"""What a comparison finds. A is the reference, so each fix changes B."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Difference:
    setting: str
    cause: str
    fix: str


# A string is a note: worth saying, and no difference in how positions are encoded.
Finding = Difference | str


@dataclass(frozen=True)
class Comparison:
    """One part of A against one part of B. A name is None where that side has no such part."""

    a: str | None
    b: str | None
    layers: tuple[int, ...]
    differences: tuple[Difference, ...]
    notes: tuple[str, ...]


@dataclass(frozen=True)
class Report:
    comparisons: tuple[Comparison, ...]
    notes: tuple[str, ...]
    # What keeps each reading from being verified.
    doubts: tuple[str, ...] = ()
    # Why finding no difference would not show that A and B are the same.
    cannot_tell: str | None = None

    @property
    def differs(self) -> bool:
        return any(comparison.differences for comparison in self.comparisons)

    @property
    def same(self) -> bool:
        return not (self.differs or self.cannot_tell)
