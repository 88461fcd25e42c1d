"""What a comparison finds. A is the reference, so each fix changes B."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Difference:
    """A setting in which A and B differ, how it differs, and what to change in B."""

    setting: str
    cause: str
    fix: str


# A string is a note: something worth saying that does not change how positions are encoded.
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
class DiffReport:
    """The result of `diff`. Its fields are also the keys of the command's JSON output."""

    comparisons: tuple[Comparison, ...]
    notes: tuple[str, ...]
    # The reasons why posenc's description of A or B is not verified.
    doubts: tuple[str, ...] = ()
    # If set, the reason why A and B may differ even though no difference was found.
    cannot_tell: str | None = None

    @property
    def differs(self) -> bool:
        return any(comparison.differences for comparison in self.comparisons)

    @property
    def same(self) -> bool:
        return not (self.differs or self.cannot_tell)
