"""Collecting the schemes of a stack of layers, such as an encoder or a decoder."""

from collections.abc import Callable
from dataclasses import dataclass, field

from posenc.checkpoints.model import MAIN, AnyScheme


@dataclass
class Stack:
    """Schemes by name, and the name of each layer's scheme, as in `ModelPositions`."""

    schemes: dict[str, AnyScheme] = field(default_factory=dict)
    layers: list[str | None] = field(default_factory=list)
    # The trained and the extended length of each scheme.
    lengths: dict[str, tuple[int | None, int | None]] = field(default_factory=dict)
    # Why the layers are not understood, if they are not.
    obstacle: str = ""
    # The trained length, for a stack that has no scheme.
    length: int | None = None
    # See `ModelPositions.mechanisms`.
    mechanisms: list[str] = field(default_factory=list)
    _names: dict[AnyScheme, str] = field(default_factory=dict)

    def add(
        self, name: str, scheme: AnyScheme, trained: int | None, extended: int | None = None
    ) -> None:
        self.schemes[name] = scheme
        self.lengths[name] = (trained, extended)

    def add_once(
        self, name: str, scheme: AnyScheme, trained: int | None, extended: int | None
    ) -> str:
        """Add a scheme unless an earlier layer has it, and return its name."""
        if scheme not in self._names:
            self._names[scheme] = f"{name}_{len(self.layers)}" if name in self.schemes else name
            self.add(self._names[scheme], scheme, trained, extended)
        return self._names[scheme]

    def simplified(self) -> "Stack":
        """If there is only one scheme, name it `MAIN`."""
        return self.renamed(lambda name: MAIN) if len(self.schemes) == 1 else self

    def renamed(self, rename: Callable[[str], str]) -> "Stack":
        return Stack(
            {rename(name): scheme for name, scheme in self.schemes.items()},
            [name and rename(name) for name in self.layers],
            {rename(name): lengths for name, lengths in self.lengths.items()},
            self.obstacle,
            self.length,
            list(map(rename, self.mechanisms)),
        )

    def __add__(self, other: "Stack") -> "Stack":
        return Stack(
            self.schemes | other.schemes,
            self.layers + other.layers,
            self.lengths | other.lengths,
            self.obstacle or other.obstacle,
            self.length or other.length,
            self.mechanisms + other.mechanisms,
        )

    def context_lengths(self) -> tuple[int | None, int | None]:
        """The trained and extended lengths of the first scaled scheme, or else of the shortest."""
        known = [lengths for lengths in self.lengths.values() if lengths[0]]
        shortest = min(known, key=lambda pair: pair[0] or 0, default=(self.length, None))
        return next((pair for pair in known if pair[1]), shortest)
