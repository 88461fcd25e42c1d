"""What changes in a config, and in the weights, for a longer context."""

import copy
import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from posenc import _checks
from posenc._errors import InvalidValueError, PosencError
from posenc.checkpoints.configs.load import load_config
from posenc.checkpoints.configs.read import read_config
from posenc.checkpoints.extension import rotary
from posenc.checkpoints.extension.numbers import restore_numbers
from posenc.checkpoints.extension.section import Section, text_section
from posenc.checkpoints.extension.tables import Growth
from posenc.checkpoints.model import AnyScheme, ModelPositions
from posenc.checkpoints.source import Source, resolve
from posenc.schemes.learned import Learned
from posenc.schemes.rope import RoPE
from posenc.schemes.sinusoidal import Sinusoidal


@dataclass(frozen=True)
class Extension:
    """The config before and after, what each says, and the tables that grow with it."""

    name: str
    length: int
    old_config: dict[str, Any]
    config: dict[str, Any]
    before: ModelPositions
    after: ModelPositions
    growths: tuple[Growth, ...]
    notes: tuple[str, ...]

    @property
    def needs_weights(self) -> bool:
        return any(isinstance(growth.scheme, Learned) for growth in self.growths)

    def changes(self) -> dict[str, tuple[Any, Any]]:
        """The old and the new value of each key that differs, by its dotted path."""
        return dict(_changes(self.old_config, self.config, ""))


def plan_extension(source: Any, length: int, method: str | None) -> Extension:
    """Work out the extension of whatever `read_config` reads, and check it by reading it back."""
    length = _checks.integer("length", length, 1, _checks.MAX_POSITION)
    if method is not None:
        _checks.choice("method", method, rotary.METHODS)
    if isinstance(source, (str, os.PathLike)):
        source = resolve(source)
    if isinstance(source, Source) and source.kind == "gguf":
        raise InvalidValueError(
            f"{source.path} is a GGUF file, which extend does not write; extend the "
            "config.json that it was converted from, or give llama.cpp --rope-scaling and "
            "--rope-scale"
        )
    old, name = load_config(source)
    before, config = read_config(source), restore_numbers(copy.deepcopy(old))
    try:
        section = text_section(config)
        notes = _edit(section, before, length, method)
        after = read_config(config)
        _verify(before, after, length)
    except PosencError as error:
        cause = str(error).removeprefix("the config: ")
        raise InvalidValueError(f"cannot extend {name}: {cause}") from None
    notes = [note for note in before.notes if note.startswith("assumed")] + notes
    if before._others:
        notes.append(f"only the text model is extended, not {', '.join(sorted(before._others))}")
    growths = tuple(dict.fromkeys(_growths(before, after)))
    return Extension(name, length, old, config, before, after, growths, tuple(notes))


def _own(model: ModelPositions) -> dict[str, AnyScheme]:
    return {name: scheme for name, scheme in model.schemes.items() if name not in model._others}


def _edit(section: Section, model: ModelPositions, length: int, method: str | None) -> list[str]:
    if not model.understood:
        raise InvalidValueError(f"not understood: {model._obstacle}")
    kinds = {type(scheme) for scheme in _own(model).values()}
    stated = section.length()
    unbounded = not kinds & {RoPE, Learned, Sinusoidal}
    if section.family.kind in ("patches", "parts") or (stated is None and not unbounded):
        raise InvalidValueError(
            "it has no text model with a length, such as max_position_embeddings; for a table "
            "over an image, use posenc.resize_table"
        )
    if RoPE in kinds:
        return rotary.scale(section, model, length, method)
    # "yarn" is `hf.extend`'s default, so it cannot be told from no choice.
    if method not in (None, "yarn", "linear" if Learned in kinds else None):
        raise InvalidValueError(f"method is {method!r}, but it has no RoPE; leave the method out")
    if stated is None:
        return ["nothing changes: neither its positions nor its config limit the length"]
    trained = model.trained_length or stated
    if length <= trained:
        raise rotary.too_short(model, length, trained)
    # RoBERTa's stated length counts the rows before its first position.
    section.set_length(stated + length - trained)
    if Learned in kinds:
        return ["the learned table is stretched linearly; fine-tune the model before you use it"]
    return ["only the stated length changes, as these positions are defined at any length"]


def _verify(before: ModelPositions, after: ModelPositions, length: int) -> None:
    """Refuse an edit that lost a setting or fell short, as one in an unforeseen dialect might."""
    kept = set(map(_unscaled, after.schemes.values()))
    for old in before.schemes.values():
        if _unscaled(old) not in kept:
            raise InvalidValueError(f"the edit would lose a setting of {old}; edit it by hand")
    reach = after.extended_length or after.trained_length
    if reach is not None and reach < length:
        raise InvalidValueError(f"the edit would reach only {reach:,} tokens; edit it by hand")


def _unscaled(scheme: AnyScheme) -> object:
    if isinstance(scheme, Learned):
        return scheme.dim, scheme.offset
    return replace(scheme, scaling=None) if isinstance(scheme, RoPE) else scheme


def _growths(before: ModelPositions, after: ModelPositions) -> Iterator[Growth]:
    tables = {
        name: Growth(scheme, length, (after._lengths.get(name) or length) - length)
        for name, scheme in before.schemes.items()
        if isinstance(scheme, (Learned, Sinusoidal)) and (length := before._lengths.get(name))
    }
    staying = {table.shape for table in tables.values() if not table.added}
    for name, table in tables.items():
        if table.added:
            part = "decoder" if name.startswith("decoder") else "text"
            yield replace(table, part=part if table.shape in staying else "")


def _changes(old: Any, new: Any, path: str) -> Iterator[tuple[str, tuple[Any, Any]]]:
    if isinstance(new, dict) and (old is None or isinstance(old, dict)):
        old = old or {}
        for key in old | new:
            yield from _changes(old.get(key), new.get(key), f"{path}.{key}" if path else key)
    elif old is not new and old != new:
        yield path, (old, new)
