"""Writing an extension as one config file or as a new model folder. Both writes are atomic."""

import json
import os
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

from posenc._errors import InvalidValueError
from posenc._files import atomic_write, check_destination, is_inside
from posenc.checkpoints.extension import limits, weights
from posenc.checkpoints.extension.folder import ModelFolder, has_weights, list_folder
from posenc.checkpoints.extension.loading import loading_note
from posenc.checkpoints.extension.new_folder import atomic_folder, check_new_folder
from posenc.checkpoints.extension.plan import Extension
from posenc.checkpoints.source import CONFIG, Source
from posenc.checkpoints.text import read_json

Advance = Callable[[float], None]


def write_extension(
    extension: Extension, source: Source, output: str, *, force: bool, advance: Advance
) -> list[str]:
    """Write a config if `output` ends in .json, and else a model folder. Return notes on it.

    `advance` is called after each step, with the fraction of the work that the step did.
    """
    target = Path(os.path.expanduser(output))
    if target.suffix.lower() == ".json":
        return _write_config(extension, source, target, force)
    return _write_folder(extension, source, target, advance)


def _write_config(extension: Extension, source: Source, target: Path, force: bool) -> list[str]:
    if extension.needs_weights:
        raise InvalidValueError(
            f"{extension.name} has a learned table, so its weights change too; give -o the name "
            "of a new folder"
        )
    config = source.config_path()
    if check_destination(target).exists() and target.stat().st_size:
        _check_replacing(extension, config, target, force)
    notes = []
    if extension.growths:
        notes.append(
            "if the weights hold a copy of the table, it must grow too: give -o a new folder"
        )
    if source.hub:
        notes.append(
            "any length limit of the tokenizer or of generation stays; -o FOLDER raises it"
        )
    elif has_weights(config):
        others = sorted(set(os.listdir(config.parent)) - {CONFIG, target.name})
        notes += limits.check_limits(config.parent, others, extension, change=False)[1]
    if "model_type" in extension.config:
        notes.append(loading_note(extension.config, source, target))
    with atomic_write(target) as file:
        file.write(_encoded(extension.config))
    return notes


def _check_replacing(extension: Extension, config: Path, target: Path, force: bool) -> None:
    is_in_source = has_weights(config) and is_inside(target, config.parent)
    # In the model's folder, only a config may be replaced, and never a file such as the tokenizer.
    if is_in_source and not _is_config_of(target, extension):
        raise InvalidValueError(
            f"{target} is part of the source, and is not its config; give another name"
        )
    if not force:
        what = "is the source" if target.samefile(config) else "exists"
        raise InvalidValueError(f"{target} {what}; give another name, or --force to replace it")


def _is_config_of(path: Path, extension: Extension) -> bool:
    try:
        value = read_json(path)
    except InvalidValueError:
        return False
    return isinstance(value, dict) and value.get("model_type") == extension.config.get("model_type")


def _write_folder(
    extension: Extension, source: Source, target: Path, advance: Advance
) -> list[str]:
    old = list_folder(source, tables_grow=bool(extension.growths))
    folders = [old.root / name for name in ("", *old.folders)]
    check_new_folder(target, sum(old.files.values()), sources=folders)
    old.download()
    tables, notes = weights.grow_tables(old, extension)
    others = [name for name in old.files if name != CONFIG]
    changed, limit_notes = limits.check_limits(old.root, others, extension, change=True)
    changed |= {**weights.updated_indexes(old, tables), CONFIG: extension.config}
    total = sum(old.files.values())
    with atomic_folder(target, last=CONFIG) as new:
        for name in old.folders:
            (new / name).mkdir()
        for name, size in old.files.items():
            (new / name).parent.mkdir(parents=True, exist_ok=True)
            if name in changed:
                (new / name).write_bytes(_encoded(changed[name]))
            elif name in tables:
                weights.rewrite(old.root / name, new / name, tables[name])
            else:
                shutil.copyfile(old.root / name, new / name)
            advance(size / total)
        # The hub stores no file permissions, so those in its cache are not worth copying.
        if not source.hub:
            notes += _copy_modes(old, new)
    return [*notes, *limit_notes, *old.notes()]


def _copy_modes(old: ModelFolder, new: Path) -> list[str]:
    try:
        for name in (*old.files, *old.folders):
            # Folders stay writable for their owner, so that a failed copy can be removed.
            least = 0 if name in old.files else 0o700
            (new / name).chmod((old.root / name).stat().st_mode & 0o777 | least)
    except OSError as error:
        return [f"the files do not keep their modes, which this disk refuses: {error.strerror}"]
    return []


def _encoded(value: Any) -> bytes:
    return f"{json.dumps(value, indent=2)}\n".encode()
