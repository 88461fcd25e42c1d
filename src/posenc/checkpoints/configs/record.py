"""Tracking the keys, defaults and assumptions that are used while a config is read."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from posenc.checkpoints.configs.stack import Stack
from posenc.checkpoints.configs.values import is_null, loose, show
from posenc.checkpoints.model import AnyScheme, ModelPositions, Topic, first_few

_POSITIONAL = re.compile(
    r"(?<![a-z])(m|xd|long)?rope|rotary|alibi|(?<!dropout_)position|pos_e(mb|nc)|sinusoid"
    r"|rel(ative)?_(att|pos|bias)|ntk|yarn|theta|nope_layer|logn_attn|attn_temperature|max_seq_len"
    r"|\b(max_)?seq_length",
    re.IGNORECASE,
)
# In a family that posenc does not know, any key except these may affect positions.
_UNRELATED = re.compile(
    r"vocab|drop|_eps|dtype|token_id|_act$|activation|initializer|init_std|intermediate|ffn|mlp"
    r"|expert|version|name_or_path|use_cache|tie_|^output_|return_dict|architectures|commit|use_flash"
)
_NOT_SETTINGS = ("id2label", "label2id", "quantization_config", "task_specific_params", "auto_map")


@dataclass
class Record:
    """What has been used and assumed so far. A dict whose values are None is an ordered set."""

    # The dotted path of each key that was used.
    used: set[str] = field(default_factory=set)
    # Each note, and whether it repeats an assumption.
    notes: dict[str, bool] = field(default_factory=dict)
    # For each family, a description of each default that was applied.
    defaults: dict[str, dict[str, None]] = field(default_factory=dict)
    assumptions: dict[str, None] = field(default_factory=dict)
    # See `ModelPositions._traits`.
    traits: set[tuple[bool, str]] = field(default_factory=set)
    last_channels: set[tuple[int, int]] = field(default_factory=set)
    # The value of each default that was applied, by the path that its key would have.
    default_values: dict[str, Any] = field(default_factory=dict)
    # For each section that repeats another one, the path prefixes of the copy and the original.
    copies: list[tuple[str, str]] = field(default_factory=list)
    # False once some part is read for which the table does not say which keys affect positions.
    keys_known: bool = True
    # True while a part other than the text model is read. The fields below ignore such parts.
    in_tower: bool = False
    assumed: set[Topic] = field(default_factory=set)
    softmax_factor: float = 1.0
    # See `ModelPositions._further`.
    further: set[AnyScheme] = field(default_factory=set)

    def result(
        self, model_type: str | None, config: Mapping[str, Any], text: Stack, others: Stack
    ) -> ModelPositions:
        """Build the result for `config` from the text model's schemes and the other parts'."""
        values = dict(_flattened(config, ""))
        unused = [path for path in values if self._is_unused(path, values)]
        notes = list(self.notes)
        for family, defaults in self.defaults.items():
            listed = first_few(list(defaults))
            notes.append(f"default: the config is silent, so {family} has {listed}")
        if unused:
            listed = first_few([f"{path[:200]} = {show(values[path])}" for path in unused])
            notes.append(f"ignored: {listed}")
        whole = text + others
        return ModelPositions(
            model_type,
            whole.schemes,
            tuple(text.layers),
            *text.context_lengths(),
            notes=tuple(notes),
            understood=not text.obstacle,
            verified=not (self.assumptions or unused),
            assumptions=tuple(self.assumptions),
            unused_keys=tuple(unused),
            softmax_factor=self.softmax_factor,
            mechanisms=tuple(whole.mechanisms),
            _further=frozenset(self.further),
            _remarks=tuple(note for note in notes if not self.notes.get(note)),
            _obstacle=text.obstacle,
            _others=frozenset(others.schemes),
            _lengths={name: trained for name, (trained, _) in whole.lengths.items()},
            _assumed=frozenset(self.assumed),
            _traits=frozenset(self.traits),
            _last_channels=frozenset(self.last_channels),
            _keys=frozenset(
                (path, json.dumps(loose(value), default=repr))
                for path, value in values.items()
                if path in self.used
                or _POSITIONAL.search(path)
                or not (self.keys_known or _UNRELATED.search(path))
            ),
        )

    def use_all(self, prefix: str, section: Mapping[Any, Any]) -> None:
        """Keep a section that no layer of the model reads from being reported as unused."""
        self.used.update(path for path, _ in _flattened(section, prefix))

    def _is_unused(self, path: str, values: Mapping[str, Any]) -> bool:
        if path in self.used or not _POSITIONAL.search(path):
            return False
        # A key that only repeats the value of another section's key is not reported.
        originals = (to + path.removeprefix(at) for at, to in self.copies if path.startswith(at))
        repeated = (values.get(each, self.default_values.get(each)) for each in originals)
        return all(loose(value) != loose(values[path]) for value in repeated)


def _flattened(config: Mapping[Any, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for key, value in config.items():
        if isinstance(value, Mapping):
            if key not in _NOT_SETTINGS:
                yield from _flattened(value, f"{prefix}{key}.")
        elif not is_null(value):
            yield f"{prefix}{key}", value
