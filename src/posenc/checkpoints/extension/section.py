"""Editing the section of a config that describes the text model."""

import copy
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, cast

from posenc.checkpoints.configs.families import Family
from posenc.checkpoints.configs.kinds import built_stacks
from posenc.checkpoints.configs.read import text_settings
from posenc.checkpoints.configs.record import Record
from posenc.checkpoints.configs.rope_scaling import LENGTH, PARAMETERS
from posenc.checkpoints.configs.settings import Settings

# Other names for the length, which older code reads if the config has them.
_LENGTH_ALIASES = (
    LENGTH,
    "n_positions",
    "n_ctx",
    "max_seq_len",
    "seq_length",
    "max_sequence_length",
)
# Tokenizers, `generate` and servers stop at these.
_LIMITS = ("model_max_length", "tokenizer_model_max_length", "max_seq_length", "max_length")


@dataclass
class TextSection:
    """The section of a config that describes the text model.

    Attributes:
        values: The section's dict inside the whole config. Changing it changes the config.
        family: The text model's family.
        parents: The dicts that contain this section, outermost first.
        overridden: A section that this one overrides, as CLIP's text_config_dict overrides its
            text_config, or None.
    """

    values: dict[str, Any]
    family: Family
    parents: list[dict[str, Any]]
    overridden: dict[str, Any] | None

    @property
    def settings(self) -> Settings:
        return Settings([("", self.values)], self.family, Record())

    def length(self) -> int | None:
        return self.settings.integer(LENGTH)

    def set_length(self, length: int) -> None:
        """Set the length under the key that this config uses, or else the key of its family."""
        key, old = self.settings.stated(LENGTH) or (self.settings.spelling(LENGTH), None)
        aliases = [
            name for name in _LENGTH_ALIASES if old is not None and self.values.get(name) == old
        ]
        self.values |= dict.fromkeys([key, *aliases], length)

    def raise_limits(self, old_length: int, length: int) -> Iterator[str]:
        """Raise each limit that was at least `old_length`, and yield a note for each lower one."""
        for values in (self.values, *self.parents):
            for key in _LIMITS:
                limit = values.get(key)
                if type(limit) is not int or limit >= length:
                    continue
                if limit >= old_length:
                    values[key] = length
                elif key != "max_length":  # Its usual value is the default of `generate`, 20.
                    yield f"{key} stays at {limit:,}, as it was below the model's length already"

    def update_copies(self, old: dict[str, Any]) -> Iterator[str]:
        """Copy the changes since `old` to the sections that repeat this one.

        Yields a note for each such section that must stay as it is.
        """
        changes = {key: value for key, value in self.values.items() if value != old.get(key)}
        if self.overridden is not None:
            self.overridden |= copy.deepcopy(changes)
        for values in self.parents:
            shared = {key for key in old.keys() & values.keys() if old[key] == values[key]}
            if shared & {"rope_theta", *PARAMETERS} and changes.keys() - {LENGTH}:
                # transformers 5 fails on a scaling at this level.
                yield "the top level repeats these keys for old readers, and is unchanged"
            else:
                values |= {key: value for key, value in changes.items() if key in shared}


def text_section(config: dict[str, Any]) -> TextSection:
    """Return the section that `read_config` reads as the text model."""
    settings = text_settings(config)
    (prefix, values), family = settings.scopes[0], settings.family
    parents, overridden = [config], None
    for key in prefix.split(".")[:-1]:
        overridden = parents[-1].get(key.removesuffix("_dict")) if key.endswith("_dict") else None
        parents.append(parents[-1][key])
    if family.stacks:
        # Whisper's decoder has a length of its own.
        stacks = built_stacks(settings)
        family = family.changed(family.stacks["decoder" if "decoder" in stacks else stacks[0]])
    return TextSection(cast(dict[str, Any], values), family, parents[:-1], overridden)
