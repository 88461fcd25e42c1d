"""What reading one config has used and assumed, and the result that follows from it."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from posenc.checkpoints.configs.stack import Stack
from posenc.checkpoints.configs.values import is_null, loose, show
from posenc.checkpoints.model import ModelPositions, Topic, first_few

_POSITIONAL = re.compile(
    r"(?<![a-z])(m|xd|long)?rope|rotary|alibi|(?<!dropout_)position|pos_e(mb|nc)|sinusoid"
    r"|rel(ative)?_(att|pos|bias)|ntk|yarn|theta|nope_layer|logn_attn|attn_temperature|max_seq_len"
    r"|\b(max_)?seq_length",
    re.IGNORECASE,
)
# In a family that posenc does not know, any key but these may bear on position.
_UNRELATED = re.compile(
    r"vocab|drop|_eps|dtype|token_id|_act$|activation|initializer|init_std|intermediate|ffn|mlp"
    r"|expert|version|name_or_path|use_cache|tie_|^output_|return_dict|architectures|commit|use_flash"
)
_NOT_SETTINGS = ("id2label", "label2id", "quantization_config", "task_specific_params", "auto_map")


@dataclass
class Record:
    """The dicts whose values are None are sets that keep their order."""

    used: set[str] = field(default_factory=set)
    # For each note, whether it is among the assumptions too.
    notes: dict[str, bool] = field(default_factory=dict)
    defaults: dict[str, dict[str, None]] = field(default_factory=dict)
    assumptions: dict[str, None] = field(default_factory=dict)
    traits: set[tuple[bool, str]] = field(default_factory=set)
    # The defaults that were taken, by the path that the key would have.
    taken: dict[str, Any] = field(default_factory=dict)
    # For each section that repeats another, the start of its paths and of the other's.
    copies: list[tuple[str, str]] = field(default_factory=list)
    # Whether the table of families tells which keys bear on position in every part so far.
    known: bool = True
    # True while a part other than the text model is read. The fields below leave such parts out.
    in_tower: bool = False
    assumed: set[Topic] = field(default_factory=set)
    softmax_factor: float = 1.0

    def result(
        self, model_type: str | None, config: Mapping[str, Any], text: Stack, others: Stack
    ) -> ModelPositions:
        """The reading of `config`, from the text model's stack and that of the other parts."""
        values = dict(_flattened(config, ""))
        unused = [path for path in values if self._is_unused(path, values)]
        notes = list(self.notes)
        for family, taken in self.defaults.items():
            listed = first_few(list(taken))
            notes.append(f"default: the config is silent, so {family} has {listed}")
        if unused:
            listed = first_few([f"{path[:200]} = {show(values[path])}" for path in unused])
            notes.append(f"ignored: {listed}")
        whole = text + others
        return ModelPositions(
            model_type,
            whole.schemes,
            tuple(text.layers),
            *text.span(),
            notes=tuple(notes),
            understood=not text.obstacle,
            verified=not (self.assumptions or unused),
            assumptions=tuple(self.assumptions),
            unused_keys=tuple(unused),
            softmax_factor=self.softmax_factor,
            _remarks=tuple(note for note in notes if not self.notes.get(note)),
            _obstacle=text.obstacle,
            _others=frozenset(others.schemes),
            _lengths={name: trained for name, (trained, _) in whole.lengths.items()},
            _assumed=frozenset(self.assumed),
            _traits=frozenset(self.traits),
            _keys=frozenset(
                (path, json.dumps(loose(value), default=repr))
                for path, value in values.items()
                if path in self.used
                or _POSITIONAL.search(path)
                or not (self.known or _UNRELATED.search(path))
            ),
        )

    def use_all(self, prefix: str, section: Mapping[Any, Any]) -> None:
        """Count a whole section as used, because no layer of the model looks at it."""
        self.used.update(path for path, _ in _flattened(section, prefix))

    def _is_unused(self, path: str, values: Mapping[str, Any]) -> bool:
        if path in self.used or not _POSITIONAL.search(path):
            return False
        repeated = (to + path.removeprefix(at) for at, to in self.copies if path.startswith(at))
        return all(loose(values.get(p, self.taken.get(p))) != loose(values[path]) for p in repeated)


def _flattened(config: Mapping[Any, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for key, value in config.items():
        if isinstance(value, Mapping):
            if key not in _NOT_SETTINGS:
                yield from _flattened(value, f"{prefix}{key}.")
        elif not is_null(value):
            yield f"{prefix}{key}", value
