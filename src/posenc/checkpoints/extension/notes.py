"""What planning an extension has to tell the user."""

from dataclasses import dataclass, field


@dataclass
class Notes:
    """Every sentence in order, and those among them that Python callers get as warnings."""

    all: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def say(self, text: str) -> None:
        self.all.append(text)

    def warn(self, text: str) -> None:
        self.say(text)
        self.warnings.append(text)
