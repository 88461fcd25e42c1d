"""The part of a config that describes the text model, open for editing."""

from dataclasses import dataclass
from typing import Any

from posenc.checkpoints.configs import families
from posenc.checkpoints.configs.families import Family
from posenc.checkpoints.configs.read import _TEXT_PARTS
from posenc.checkpoints.configs.record import Record
from posenc.checkpoints.configs.rope_scaling import LENGTH
from posenc.checkpoints.configs.settings import Settings

# Older code reads these beside the length, where a config has them.
_ECHOES = (LENGTH, "n_positions", "n_ctx", "max_seq_len", "seq_length", "max_sequence_length")


@dataclass
class Section:
    """`values` is a dict inside the whole config, so a change to it changes the whole."""

    values: dict[str, Any]
    family: Family

    @property
    def settings(self) -> Settings:
        return Settings([("", self.values)], self.family, Record())

    def length(self) -> int | None:
        return self.settings.integer(LENGTH)

    def set_length(self, length: int) -> None:
        """Set the length under the name that this config, or else its family, has for it."""
        own = self.family.keys.get(LENGTH, LENGTH)
        key, old = self.settings.stated(LENGTH) or (own if isinstance(own, str) else own[0], None)
        echoes = [name for name in _ECHOES if old is not None and self.values.get(name) == old]
        self.values |= dict.fromkeys([key, *echoes], length)


def text_section(config: dict[str, Any]) -> Section:
    """Follow a config of several parts down to the text model, as `read_config` does."""
    section = Section(config, _family(config, None))
    while section.family.kind == "parts" or not section.family.name:
        values, parts = section.values, section.family.parts
        key = next((key for key in _TEXT_PARTS if isinstance(values.get(key), dict)), None)
        if key is not None:
            section = Section(values[key], _family(values[key], parts.get(key)))
        elif flat := next((families.find(parts[key]) for key in _TEXT_PARTS if key in parts), None):
            section.family = flat
        else:
            break
    # Whisper's decoder has a length of its own.
    section.family = section.family.changed(section.family.stacks.get("decoder", {}))
    return section


def _family(config: dict[str, Any], expected: str | None) -> Family:
    own = families.find(str(config.get("model_type")).strip())
    if own and not (expected and own.kind == "parts" and expected in own.parts.values()):
        return own
    return families.find(expected) or Family()
