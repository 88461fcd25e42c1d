"""An extension on disk: one config file, or a new model folder. Either is whole or absent."""

import contextlib
import json
import os
import secrets
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from posenc._errors import InvalidValueError
from posenc._files import atomic_write, check_destination
from posenc.checkpoints.extension import weights
from posenc.checkpoints.extension.folder import model_files
from posenc.checkpoints.extension.plan import Extension
from posenc.checkpoints.source import CONFIG, Source
from posenc.checkpoints.text import read_json

_INDEX = "model.safetensors.index.json"
# Text that was still cut at the old length would hide the extension.
_INPUT_LIMITS = {
    "tokenizer_config.json": "model_max_length",
    "sentence_bert_config.json": "max_seq_length",
}

Advance = Callable[[float], None]


def write_extension(
    extension: Extension, source: Source, output: str, *, force: bool, advance: Advance
) -> list[str]:
    """Write a config if `output` ends in .json, and else a model folder. Return notes on it.

    `advance` gets the share of the work that each step has done.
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
    if target.is_symlink() and "snapshots" in target.absolute().parts:
        raise InvalidValueError(
            f"{target} is in the hub's cache, which must match the hub; write somewhere else"
        )
    if not force and target.is_file() and target.stat().st_size:
        what = "is the source" if target.samefile(source.config_path()) else "exists"
        raise InvalidValueError(f"{target} {what}; give another name, or --force to replace it")
    _write_json(target, extension.config)
    if extension.growths:
        return ["if the weights hold a copy of the table, it must grow too: give -o a new folder"]
    return []


def _write_folder(
    extension: Extension, source: Source, target: Path, advance: Advance
) -> list[str]:
    with _new_folder(target) as new:
        old, files = model_files(source)
        tables = weights.find_tables(old, files, extension)
        total = sum(file.stat().st_size for file in files)
        if total > (free := shutil.disk_usage(new).free):
            raise InvalidValueError(
                f"cannot write {target}: it needs {total:,} bytes and the disk has {free:,} free; "
                "write elsewhere"
            )
        for file in files:
            copy = new / file.relative_to(old)
            copy.parent.mkdir(exist_ok=True)
            weights.copy(file, copy, tables)
            advance(file.stat().st_size / total)
        _write_json(new / CONFIG, extension.config)
        if tables and (new / _INDEX).exists():
            _write_json(new / _INDEX, weights.recounted(read_json(old / _INDEX), tables))
        grown = [
            f"{table.name} grows from {table.shape[0]:,} to {table.shape[0] + growth.added:,} rows"
            for table, growth in tables.items()
        ]
        return [*grown, *_raise_input_limits(old, new, extension.length)]


@contextlib.contextmanager
def _new_folder(target: Path) -> Iterator[Path]:
    """A folder that takes the name `target` only if the block ends without an exception."""
    real = Path(os.path.realpath(target))
    if real.exists() and not (real.is_dir() and not any(real.iterdir())):
        raise InvalidValueError(
            f"{target} exists; give -o a new folder for the whole model, or a name that ends in "
            ".json for the config alone"
        )
    if not real.exists():
        check_destination(target)
    # An empty folder is filled, not replaced: it may be a mount point, or a shell may be in it.
    partial = (real if real.exists() else real.parent) / f".posenc-{secrets.token_hex(6)}.partial"
    try:
        partial.mkdir()
        yield partial
        if partial.parent != real:
            partial.rename(real)
            return
        # Without its config, a folder is no model.
        for entry in sorted(partial.iterdir(), key=lambda entry: entry.name == CONFIG):
            entry.rename(real / entry.name)
    except OSError as error:
        raise InvalidValueError(
            f"cannot write {target}: {error.strerror or error}; nothing was changed"
        ) from error
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def _raise_input_limits(old: Path, new: Path, length: int) -> Iterator[str]:
    for name, key in _INPUT_LIMITS.items():
        settings = read_json(old / name) if (old / name).is_file() else None
        if isinstance(settings, dict) and type(settings.get(key)) is int and settings[key] < length:
            _write_json(new / name, {**settings, key: length})
            yield f"{key} in {name} goes from {settings[key]:,} to {length:,}"


def _write_json(path: Path, value: Any) -> None:
    with atomic_write(path) as file:
        file.write(f"{json.dumps(value, indent=2)}\n".encode())
