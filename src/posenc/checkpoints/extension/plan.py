"""What changes in a config, and in the weights, for a longer context."""

import copy
import os
from collections.abc import Container, Iterator
from dataclasses import dataclass, replace
from typing import Any

from posenc import _checks
from posenc._errors import InvalidValueError, PosencError
from posenc.checkpoints.configs.load import load_config
from posenc.checkpoints.configs.read import read_config
from posenc.checkpoints.configs.rope_axes import GRIDS
from posenc.checkpoints.configs.rope_scaling import LENGTH
from posenc.checkpoints.extension import rotary
from posenc.checkpoints.extension.notes import Notes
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
    # Those of the notes that the user must not miss.
    warnings: tuple[str, ...] = ()

    @property
    def needs_weights(self) -> bool:
        return any(isinstance(growth.scheme, Learned) for growth in self.growths)

    def changes(self) -> dict[str, tuple[Any, Any]]:
        """The old and the new value of each key that differs, by its dotted path."""
        return dict(_changes(self.old_config, self.config, ""))


def plan_extension(
    source: Any, length: int, method: str | None, trained_length: int | None = None
) -> Extension:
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
    notes = Notes()
    try:
        section = text_section(config)
        _check(section, before)
        if trained_length is not None:
            before = _trained_at(before, trained_length)
        _warn_of_doubts(section, before, notes, asked=trained_length is not None)
        unedited = copy.deepcopy(section.values)
        _edit(section, before, length, method, notes)
        if reach := before.extended_length or before.trained_length:
            notes.all += section.raise_limits(reach, length)
        notes.all += section.update_copies(unedited)
        after = read_config(config)
        _verify(before, after, length, dict(_changes(old, config, "")))
    except PosencError as error:
        cause = str(error).removeprefix("the config: ")
        raise InvalidValueError(f"cannot extend {name}: {cause}") from None
    if before._others:
        notes.say(f"only the text model is extended, not {', '.join(sorted(before._others))}")
    growths = tuple(dict.fromkeys(_growths(before, after, section)))
    said = tuple(notes.all), tuple(notes.warnings)
    return Extension(name, length, old, config, before, after, growths, *said)


def _kinds(model: ModelPositions) -> set[type]:
    return set(map(type, model._own().values()))


def _check(section: Section, model: ModelPositions) -> None:
    """Refuse a model that no edit is known to extend."""
    family, kinds = section.family, _kinds(model)
    if not model.understood:
        raise InvalidValueError(f"not understood: {model._obstacle}")
    if family.refusal:
        raise InvalidValueError(f"{family.name} {family.refusal}")
    is_bounded = kinds & {RoPE, Learned, Sinusoidal}
    is_grid = family.kind == "patches" or family.axes in GRIDS
    if is_grid or family.kind == "parts" or (is_bounded and section.length() is None):
        raise InvalidValueError(
            f"{model.model_type or 'it'} has no text model with a length, such as {LENGTH}; for a "
            "table over an image, use posenc.resize_table"
        )
    if "section" in model._assumed:
        raise InvalidValueError(
            f"transformers reads the text model of {model.model_type} from a section of its own, "
            "such as text_config, and this config has none; give the model's whole config"
        )
    if "family" in model._assumed and kinds & {Learned, Sinusoidal}:
        raise InvalidValueError(
            f"its position table is only a guess ({model.assumptions[0]}), and no table is changed "
            "on a guess; resize it with posenc.resize_table"
        )


def _trained_at(model: ModelPositions, trained: int) -> ModelPositions:
    """The reading with the trained length that the user has given."""
    trained = _checks.integer("--trained-length", trained, 1, _checks.MAX_POSITION)
    if RoPE not in _kinds(model):
        raise InvalidValueError(f"--trained-length is {trained:,}, but it has no RoPE; drop it")
    old, reach = model.trained_length or trained, model.extended_length
    return replace(
        model,
        trained_length=trained,
        extended_length=reach and round(reach * trained / old),
        _assumed=model._assumed - {"length"},
    )


def _warn_of_doubts(section: Section, model: ModelPositions, notes: Notes, *, asked: bool) -> None:
    for doubt in model._doubts():
        notes.warn(f"assumed, and not verified: {doubt}")
    stated, family = section.length(), section.family
    if asked or stated is None or model.extended_length:
        return
    way = "give --trained-length" if RoPE in _kinds(model) else "state it in the config"
    if not section.settings.has(LENGTH):
        notes.warn(
            f"assumed: the config states no length, so the default of {family.name}, {stated:,}, "
            f"is taken as the trained one; if it was another, {way}"
        )
    if published := family.trained_lengths.get(str(stated)):
        notes.warn(
            f"assumed: the stated length of {stated:,} is the trained one. The publisher of "
            f"{family.name} scales from {published:,}; to do the same, give --trained-length "
            f"{published}"
        )


def _edit(
    section: Section, model: ModelPositions, length: int, method: str | None, notes: Notes
) -> None:
    kinds, stated = _kinds(model), section.length()
    if RoPE in kinds:
        rotary.scale(section, model, length, method, notes)
        return
    # "yarn" is `hf.extend`'s default, so it cannot be told from no choice.
    if method not in (None, "yarn", "linear" if Learned in kinds else None):
        raise InvalidValueError(f"method is {method!r}, but it has no RoPE; leave the method out")
    if stated is None:
        notes.say("nothing changes: neither its positions nor its config limit the length")
        return
    trained = model.trained_length or stated
    if length <= trained:
        raise rotary.too_short(model, length, trained)
    block = section.settings.need(section.family.multiple) if section.family.multiple else 1
    if spare := -length % block:
        length += spare
        notes.say(f"the model pads its input to whole blocks, so the length becomes {length:,}")
    # RoBERTa's stated length counts the rows before its first position.
    section.set_length(stated + length - trained)
    if Learned in kinds:
        notes.say(
            "the learned table is stretched linearly, which moves every position, so short inputs "
            "get worse too; fine-tune the model before you use it"
        )
    else:
        notes.say("only the stated length changes, as these positions are defined at any length")


def _verify(
    before: ModelPositions, after: ModelPositions, length: int, written: Container[str]
) -> None:
    """Refuse an edit that lost a setting or fell short, as one in an unforeseen dialect might."""
    kept = set(map(_unscaled, after.schemes.values()))
    for old in before.schemes.values():
        if _unscaled(old) not in kept:
            raise InvalidValueError(f"the edit would lose a setting of {old}; edit it by hand")
    reach = after.extended_length or after.trained_length
    if reach is not None and reach < length:
        raise InvalidValueError(f"the edit would reach only {reach:,} tokens; edit it by hand")
    for key in after.unused_keys:
        if key in written and key not in before.unused_keys:
            raise InvalidValueError(f"the model would not read {key}; edit it by hand")


def _unscaled(scheme: AnyScheme) -> object:
    if isinstance(scheme, Learned):
        return scheme.dim, scheme.offset
    return replace(scheme, scaling=None) if isinstance(scheme, RoPE) else scheme


def _growths(before: ModelPositions, after: ModelPositions, section: Section) -> Iterator[Growth]:
    tables = {
        name: Growth(scheme, length, (after._lengths.get(name) or length) - length)
        for name, scheme in before.schemes.items()
        if isinstance(scheme, (Learned, Sinusoidal)) and (length := before._lengths.get(name))
    }
    staying = {table.shape for table in tables.values() if not table.added}
    for name, table in tables.items():
        if table.added:
            part = "decoder" if name.startswith("decoder") else "text"
            others = tuple(section.family.more_tables)
            yield replace(table, part=part if table.shape in staying else "", others=others)


def _changes(old: Any, new: Any, path: str) -> Iterator[tuple[str, tuple[Any, Any]]]:
    if isinstance(new, dict) and (old is None or isinstance(old, dict)):
        old = old or {}
        for key in old | new:
            yield from _changes(old.get(key), new.get(key), f"{path}.{key}" if path else key)
    elif old is not new and old != new:
        yield path, (old, new)
