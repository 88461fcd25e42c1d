"""Choosing the extensions to compare, applying each, and writing the command for it."""

import itertools
import os
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

from posenc import _checks
from posenc._errors import InvalidValueError
from posenc._files import is_inside
from posenc.checkpoints.extension.folder import list_folder
from posenc.checkpoints.extension.plan import Extension, plan_extension
from posenc.checkpoints.extension.rotary import _SCALING_NAMES, METHODS, is_rope
from posenc.checkpoints.extension.tables import is_learned_table
from posenc.checkpoints.model import ModelPositions
from posenc.hf._update import update_model
from posenc.lab._measure.checkpoint import Checkpoint
from posenc.lab._measure.scoring import twin
from posenc.lab._measure.verdict import EXTENDED


class Methods:
    """The ways to extend one checkpoint to one length.

    Attributes:
        trained: The length that the model was trained on, before any scaling that it has.
        window: The length that it reaches now, which is less than the one to measure.
        plans: The extension for each method that was chosen, by name.
        notes: Sentences on the methods that were left out, and the warnings of the others.
    """

    def __init__(self, checkpoint: Checkpoint, length: int, trained_length: int | None) -> None:
        self._checkpoint, self._length = checkpoint, length
        positions = checkpoint.positions
        stated = positions.trained_length
        self._has_rope = _has_rope(positions)
        self._trained_length = trained_length if self._has_rope else None
        if trained_length is not None and stated is not None and not self._has_rope:
            raise InvalidValueError(
                f"--trained-length is {trained_length:,}, but {checkpoint.name} has no RoPE and "
                f"states a length of {stated:,}; drop it"
            )
        trained = stated if trained_length is None else trained_length
        if trained is None:
            raise InvalidValueError(
                f"{checkpoint.name} states no trained length, which the window needs; give it "
                "with --trained-length N"
            )
        self.trained = _checks.integer("--trained-length", trained, 4, _checks.MAX_POSITION)
        self.window = round(trained * (reach(positions) or trained) / (stated or trained))
        if length <= self.window:
            way = "give more"
            if self.window > trained:
                way += ", or compare it with its original by --against MODEL"
            elif self._has_rope and trained_length is None:
                way += ", or --trained-length if it was trained on less"
            raise InvalidValueError(
                f"--length is {length:,}, but {checkpoint.name} already reaches "
                f"{self.window:,}; {way}"
            )
        self.plans: dict[str, Extension] = {}
        self.notes: list[str] = []

    def choose(self, names: Sequence[str]) -> None:
        """Plan the methods that the user named, or else every one that applies."""
        offered = self._offered()
        for name in names:
            if name not in offered and not self._has_rope:
                raise InvalidValueError(
                    f"--method is {name!r}, but {self._checkpoint.name} has no RoPE; leave it out"
                )
            _checks.choice("--method", name, offered)
        refusals = {}
        for name in dict.fromkeys(names or offered):
            try:
                self.plans[name] = self._plan(self._checkpoint.source, name)
            except InvalidValueError as error:
                refusals[name] = error
        if refusals and (names or not self.plans):
            raise next(iter(refusals.values()))
        self.notes += [f"{name} is left out: {error}" for name, error in refusals.items()]
        if not names:
            self._drop_idle_plans()
        for name, plan in self.plans.items():
            if plan.needs_weights:
                # This refuses what the command that is to be printed would refuse.
                list_folder(self._checkpoint.source, tables_grow=True)
            self.notes += [
                note if note.startswith("assumed") else f"{name}: {note}" for note in plan.warnings
            ]

    def apply(self, model: Any, name: str) -> Any:
        """Return a twin of the loaded model that is extended by a method."""
        extended = twin(model)
        # The loaded config may be in another dialect than the file, so it gets a plan of its own.
        update_model(extended, self._plan(model.config, name))
        shared = set(model.parameters())
        with torch.no_grad():
            for table in set(extended.parameters()) - shared:
                # A written folder holds a stretched table in the dtype of its other weights.
                table.copy_(table.to(self._checkpoint.stored_dtype))
        return extended

    def command(self, name: str) -> str:
        """The command that writes the model under a method, into a folder that does not exist."""
        source = self._checkpoint.source
        words = ["posenc", "extend", source.name, "--length", str(self._length)]
        if name in METHODS:
            words += ["--method", name]
        if self._trained_length is not None:
            words += ["--trained-length", str(self._trained_length)]
        if source.hub:
            stem = source.hub.repository.rpartition("/")[2]
        else:
            folder = Path(os.path.abspath(source.config_path().parent))
            # extend does not write inside its source.
            stem = str(folder) if is_inside(Path(), folder) else folder.name
        first = f"{stem}-{name}-{self._length}"
        outputs = itertools.chain([first], (f"{first}-{number}" for number in itertools.count(2)))
        return shlex.join([*words, "-o", next(itertools.filterfalse(os.path.lexists, outputs))])

    def _offered(self) -> list[str]:
        if self._has_rope:
            return list(dict.fromkeys([*_own_scaling(self._checkpoint.positions), *METHODS]))
        is_learned = any(map(is_learned_table, self._checkpoint.positions._main()))
        return ["linear" if is_learned else EXTENDED]

    def _plan(self, source: Any, name: str) -> Extension:
        method = name if name in METHODS else None
        return plan_extension(source, self._length, method, self._trained_length)

    def _drop_idle_plans(self) -> None:
        """Drop the plans that change no computation, since each would repeat `unextended`."""
        if has_no_limit(self._checkpoint):
            for name, plan in list(self.plans.items()):
                if plan.after.schemes == plan.before.schemes:
                    self.notes += plan.notes
                    del self.plans[name]


def reach(positions: ModelPositions) -> int | None:
    """The length that a config states, with any scaling."""
    return positions.extended_length or positions.trained_length


def has_no_limit(checkpoint: Checkpoint) -> bool:
    """Whether a model takes inputs past its stated length, which no table of positions does."""
    positions, stated = checkpoint.positions, reach(checkpoint.positions)
    if stated is None or _own_scaling(positions):
        return True
    try:
        # A family whose RoPE takes no scaling, such as GPT-J, keeps its angles in a table.
        plan_extension(checkpoint.source, stated + 1, None)
    except InvalidValueError:
        return False
    return _has_rope(positions)


def _has_rope(positions: ModelPositions) -> bool:
    return any(map(is_rope, positions._main()))


def _own_scaling(positions: ModelPositions) -> list[str]:
    ropes = filter(is_rope, positions._main())
    return [_SCALING_NAMES[type(rope.scaling)] for rope in ropes if rope.scaling]
