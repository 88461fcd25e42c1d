"""The one answer to "what is this path or id?"."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from posenc._errors import InvalidValueError
from posenc.checkpoints import hub
from posenc.checkpoints.tables import formats
from posenc.checkpoints.text import FilePath

CONFIG = "config.json"

_LATER_SHARD = re.compile(r"-(?!00001)\d{5}-of-\d{5}\.gguf$")


@dataclass(frozen=True)
class Source:
    """What a user has named.

    Attributes:
        name: What the user typed.
        kind: "hub" for a model on the hub, "model" for a folder with a config.json, "config" for
            any other JSON file, "gguf", "weights" for a file of weights with a config.json beside
            it, or "tensors" for any other file or folder of tensors.
        path: The file or folder. It means nothing for a model on the hub.
    """

    name: str
    kind: Literal["hub", "model", "config", "gguf", "weights", "tensors"]
    path: Path

    def config_path(self) -> Path:
        """The config that this source stands for. From the hub, only that file is downloaded."""
        if self.kind == "hub":
            return hub.fetch(self.name, CONFIG)
        if self.kind == "model":
            return self.path / CONFIG
        if self.kind == "weights":
            return self.path.with_name(CONFIG)
        if self.kind == "config":
            return self.path
        place = "in" if self.path.is_dir() else "beside"
        raise InvalidValueError(
            f"{self.path} is not a model config, and has no {CONFIG} {place} it"
        )


def resolve(source: FilePath) -> Source:
    """Decide what a path or a hub id is. This reads local files, and never asks the hub."""
    name = os.fsdecode(source)
    if not name:
        raise InvalidValueError("source is empty; give a config.json, a model folder or a hub id")
    if re.match("https?://", name):
        raise InvalidValueError(
            f"{name} is an address; give a hub id such as openai/whisper-tiny, or a local path"
        )
    path = Path(os.path.expanduser(name))
    if isinstance(source, str) and hub.is_hub_id(source):
        return Source(name, "hub", path)
    if os.path.isdir(path):
        return _folder(name, path)
    file_format = formats.format_of(path)
    if file_format == "gguf":
        return Source(name, "gguf", path)
    if formats.is_weights(path) and os.path.lexists(path.with_name(CONFIG)):
        return Source(name, "weights", path)
    return Source(name, "tensors" if formats.holds_tensors(path, file_format) else "config", path)


def _folder(name: str, path: Path) -> Source:
    if os.path.lexists(path / CONFIG):
        return Source(name, "model", path)
    files = sorted(file for file in path.glob("*.gguf") if not _LATER_SHARD.search(file.name))
    # A projector file holds the vision tower of the model beside it.
    files = [file for file in files if "mmproj" not in file.name] or files
    if len(files) > 1:
        names = ", ".join(file.name for file in files[:8])
        raise InvalidValueError(f"{path} holds {len(files)} GGUF files ({names}); name one")
    if files:
        return Source(name, "gguf", files[0])
    if formats.weight_files(path):
        return Source(name, "tensors", path)
    parts = sorted(part.parent.name for part in path.glob(f"*/{CONFIG}"))
    way = f"one of its folders ({', '.join(parts[:8])})" if parts else "a model's folder"
    raise InvalidValueError(f"{path} has no {CONFIG}, no GGUF file and no weights; give {way}")
