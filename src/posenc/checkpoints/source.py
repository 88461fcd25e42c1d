"""Deciding what kind of thing a path or a hub id names."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal
from urllib.parse import unquote

from posenc._errors import InvalidValueError
from posenc.checkpoints.hub import HubModel
from posenc.checkpoints.tables import formats
from posenc.checkpoints.text import FilePath

CONFIG = "config.json"
# This is read only where there is no config.json.
_OPEN_CLIP_CONFIG = "open_clip_config.json"

_LATER_SHARD = re.compile(r"-(?!00001)\d{5}-of-\d{5}\.gguf$")
# The syntax of huggingface_hub. Its own parser is not used, because only recent releases have it
# and it refuses an old id such as "gpt2".
_HUB_ID = re.compile(
    r"(?P<repository>\w[\w.-]{0,95}(/\w[\w.-]{0,95})?)"
    r"(@(?P<revision>refs/(pr|convert)/[\w.-]+|\w[^/]*))?"
    r"(?P<subfolder>(/(?!\.\.?(/|$))[^/]+)*)",
    re.ASCII,
)
_FILE_NAME = re.compile(r".*\.(json|gguf|safetensors|np[yz]|[ct]sv|txt|bin|pth?|ckpt|ya?ml)", re.I)


@dataclass(frozen=True)
class Source:
    """A file, a folder or a model on the hub, as named by the user.

    Attributes:
        name: What the user typed.
        kind: "hub" for a model on the hub, "model" for a folder with a config, "config" for any
            other JSON file, "gguf", "weights" for a file of weights with a config beside it, or
            "tensors" for any other file or folder of tensors.
        path: The file or folder. It is unused for a model on the hub.
        hub: The model, if `kind` is "hub". Everything read through it comes from the same commit.
    """

    name: str
    kind: Literal["hub", "model", "config", "gguf", "weights", "tensors"]
    path: Path
    hub: HubModel | None = field(default=None, compare=False)

    def config_path(self) -> Path:
        """The path of the source's config. For a model on the hub, this downloads that one file."""
        if self.hub:
            return self.hub.fetch_either(CONFIG, _OPEN_CLIP_CONFIG)
        if self.kind in ("model", "weights"):
            folder = self.path if self.kind == "model" else self.path.parent
            return _config_in(folder) or folder / CONFIG
        if self.kind == "config":
            return self.path
        place = "in" if self.path.is_dir() else "beside"
        raise InvalidValueError(
            f"{self.path} is not a model config, and has no {CONFIG} {place} it"
        )


def resolve(source: FilePath) -> Source:
    """Classify a path or a hub id. This may read local files, but never contacts the hub."""
    name = os.fsdecode(source)
    if not name:
        raise InvalidValueError("source is empty; give a config.json, a model folder or a hub id")
    if re.match("https?://", name):
        raise InvalidValueError(
            f"{name} is an address; give a hub id such as openai/whisper-tiny, or a local path"
        )
    path = Path(os.path.expanduser(name))
    if isinstance(source, str) and (hub := _hub_model(source)):
        return Source(name, "hub", path, hub)
    if os.path.isdir(path):
        return _folder(name, path)
    file_format = formats.format_of(path)
    if file_format == "gguf":
        return Source(name, "gguf", path)
    if formats.is_weights(path) and _config_in(path.parent):
        return Source(name, "weights", path)
    return Source(name, "tensors" if formats.has_tensors(path, file_format) else "config", path)


def _hub_model(name: str) -> HubModel | None:
    """The hub model that `name` refers to, or None if `name` looks like a local path."""
    has_prefix = name.startswith("hf://")
    text = re.sub("^hf://(models/)?|/$", "", name) if has_prefix else name
    match = _HUB_ID.fullmatch(text)
    if has_prefix and (not match or re.match("(datasets|spaces|buckets)/", text)):
        raise InvalidValueError(
            f"{name} is not a model on the hub; write hf://org/name, with @revision and "
            "/subfolder where needed"
        )
    if not match or os.path.lexists(name):
        return None
    revision, subfolder = match["revision"], match["subfolder"][1:]
    # "org/name" is a hub id even if a local folder is called "org". A longer path that starts with
    # an existing folder is more likely a mistyped path.
    is_in_a_folder = subfolder and not revision and os.path.isdir(name.partition("/")[0])
    if not has_prefix and (is_in_a_folder or _FILE_NAME.fullmatch(name)):
        return None
    if _FILE_NAME.fullmatch(subfolder):
        raise InvalidValueError(
            f"{name} is one file on the hub; give its folder, {name.rpartition('/')[0]}, or "
            "download the file and give its path"
        )
    return HubModel(name, match["repository"], revision and unquote(revision), subfolder)


def _config_in(folder: Path) -> Path | None:
    return next(filter(os.path.lexists, (folder / CONFIG, folder / _OPEN_CLIP_CONFIG)), None)


def _folder(name: str, path: Path) -> Source:
    if os.path.lexists(path / CONFIG):
        return Source(name, "model", path)
    files = sorted(file for file in path.glob("*.gguf") if not _LATER_SHARD.search(file.name))
    # An mmproj file holds only the vision tower of the model in the same folder.
    files = [file for file in files if "mmproj" not in file.name] or files
    if len(files) > 1:
        names = ", ".join(file.name for file in files[:8])
        raise InvalidValueError(f"{path} holds {len(files)} GGUF files ({names}); name one")
    if files:
        return Source(name, "gguf", files[0])
    if _config_in(path):
        return Source(name, "model", path)
    if formats.weight_files(path):
        return Source(name, "tensors", path)
    parts = sorted(part.parent.name for part in path.glob(f"*/{CONFIG}"))
    way = f"one of its folders ({', '.join(parts[:8])})" if parts else "a model's folder"
    raise InvalidValueError(f"{path} has no {CONFIG}, no GGUF file and no weights; give {way}")
