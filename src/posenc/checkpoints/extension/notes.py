"""The notes for the user that are collected while an extension is planned."""

from dataclasses import dataclass, field


@dataclass
class Notes:
    """`all` holds every note in order. `warnings` holds those that the user must not miss."""

    all: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def add(self, text: str) -> None:
        self.all.append(text)

    def warn(self, text: str) -> None:
        self.add(text)
        self.warnings.append(text)
