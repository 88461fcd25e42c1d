"""The part of a config that describes the text model, open for editing."""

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

# Older code reads these beside the length, where a config has them.
_ECHOES = (LENGTH, "n_positions", "n_ctx", "max_seq_len", "seq_length", "max_sequence_length")
# Tokenizers, `generate` and servers stop at these.
_LIMITS = ("model_max_length", "tokenizer_model_max_length", "max_seq_length", "max_length")


@dataclass
class Section:
    """`values` is a dict inside the whole config, so a change to it changes the whole.

    `around` holds the sections that contain it, and `twin` is one that it takes the place of.
    """

    values: dict[str, Any]
    family: Family
    around: list[dict[str, Any]]
    twin: dict[str, Any] | None

    @property
    def settings(self) -> Settings:
        return Settings([("", self.values)], self.family, Record())

    def length(self) -> int | None:
        return self.settings.integer(LENGTH)

    def set_length(self, length: int) -> None:
        """Set the length under the name that this config, or else its family, has for it."""
        key, old = self.settings.stated(LENGTH) or (self.settings.spelling(LENGTH), None)
        echoes = [name for name in _ECHOES if old is not None and self.values.get(name) == old]
        self.values |= dict.fromkeys([key, *echoes], length)

    def raise_limits(self, reach: int, length: int) -> Iterator[str]:
        """Raise each limit that stood at the old `reach`, and name those that are lower."""
        for values in (self.values, *self.around):
            for key in _LIMITS:
                limit = values.get(key)
                if type(limit) is not int or limit >= length:
                    continue
                if limit >= reach:
                    values[key] = length
                elif key != "max_length":  # Its usual value is the default of `generate`, 20.
                    yield f"{key} stays at {limit:,}, as it was below the model's length already"

    def update_copies(self, old: dict[str, Any]) -> Iterator[str]:
        """Make the changes since `old` in the sections that repeat this one, or say why not."""
        changes = {key: value for key, value in self.values.items() if value != old.get(key)}
        if self.twin is not None:
            self.twin |= copy.deepcopy(changes)
        for values in self.around:
            shared = {key for key in old.keys() & values.keys() if old[key] == values[key]}
            if shared & {"rope_theta", *PARAMETERS} and changes.keys() - {LENGTH}:
                # transformers 5 fails on a scaling at this level.
                yield "the top level repeats these keys for old readers, and is unchanged"
            else:
                values |= {key: value for key, value in changes.items() if key in shared}


def text_section(config: dict[str, Any]) -> Section:
    """The section that `read_config` reads as the text model."""
    settings = text_settings(config)
    (prefix, values), family = settings.scopes[0], settings.family
    around, twin = [config], None
    for key in prefix.split(".")[:-1]:
        twin = around[-1].get(key.removesuffix("_dict")) if key.endswith("_dict") else None
        around.append(around[-1][key])
    if family.stacks:
        # Whisper's decoder has a length of its own.
        stacks = built_stacks(settings)
        family = family.changed(family.stacks["decoder" if "decoder" in stacks else stacks[0]])
    return Section(cast(dict[str, Any], values), family, around[:-1], twin)
