"""Listing a model's files, in a folder or on the hub, and choosing which of them to copy."""

import os
import re
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from posenc._errors import InvalidValueError
from posenc._files import is_inside
from posenc._staging import PREFIX
from posenc.checkpoints.source import CONFIG, Source
from posenc.checkpoints.tables.formats import INDEX, WEIGHTS
from posenc.checkpoints.tensors import shards
from posenc.checkpoints.text import read_json

_NOT_THE_MODEL = re.compile(rf"\.(git|hg|svn|cache)|{re.escape(PREFIX)}.*\.(lock|partial)")
# Exported models, as files or folders. They have the old positions and length built in.
_EXPORT = re.compile(
    r".*\.(onnx([._]data.*)?|ort|gguf|tflite|mlmodelc?|mlpackage|pte|engine|llamafile)"
    r"|openvino_.*model.*\.(xml|bin)|onnx|openvino|coreml"
)
# Copies of the weights that posenc cannot rewrite, with their indexes, and an optimizer's state.
_OTHER_WEIGHTS = re.compile(
    r"((pytorch|tf|flax|rust)_)?model([.-].*)?\.(bin|h5|msgpack|ot|pth?|ckpt)([.-].*)?"
    r"|optimizer\.(pt|bin)"
)
_DEFAULT_WEIGHTS = re.compile(r"model(-\d+-of-\d+)?\.safetensors")


@dataclass
class ModelFolder:
    """The files to copy. Names are relative to the model's folder, with "/" between parts.

    Attributes:
        source: Where the model comes from.
        root: The local folder. For a model on the hub, the files are there only after `download`.
        files: The size of each file.
        folders: The subfolders of a local model, empty ones too, each after its parent.
        left_out: The names that are not copied, grouped by the reason.
    """

    source: Source
    root: Path
    files: dict[str, int] = field(default_factory=dict)
    folders: list[str] = field(default_factory=list)
    left_out: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))

    def leave_out(self, name: str, reason: str) -> None:
        """Exclude a file, or a folder and everything in it, from the copy."""

        def stays(other: str) -> bool:
            return not f"{other}/".startswith(f"{name}/")

        self.files = {file: size for file, size in self.files.items() if stays(file)}
        self.folders = list(filter(stays, self.folders))
        self.left_out[reason].append(name)

    def main_weights(self) -> list[str]:
        """Return the safetensors files that transformers loads by default.

        If there are none, return variants such as model.fp16.safetensors, or else any others.
        """
        names = [name for name in self.files if "/" not in name and name.endswith(".safetensors")]
        variants = [name for name in names if name.startswith("model")]
        others = [] if any(name.startswith("pytorch_model") for name in self.files) else names
        return list(filter(_DEFAULT_WEIGHTS.fullmatch, names)) or variants or others

    def own_files(self) -> list[str]:
        """Return the files, except those in a subfolder that has a config of its own."""
        parts = tuple(name.removesuffix(CONFIG) for name in self.files if f"/{CONFIG}" in name)
        return [name for name in self.files if not name.startswith(parts)]

    def download(self) -> None:
        """Fetch a model from the hub, the small files first so that a refusal comes early."""
        if self.source.hub:
            for name in sorted(self.files, key=self.files.__getitem__):
                self.source.hub.fetch(name)

    def notes(self) -> list[str]:
        notes = [f"left out {', '.join(names)}: {why}" for why, names in self.left_out.items()]
        if self.source.hub and self.source.hub.unlisted:
            notes.append(
                "the hub did not list the model's files, so only those in the cache were copied: "
                + ", ".join(sorted(self.files))
            )
        return notes


def list_folder(source: Source, *, tables_grow: bool) -> ModelFolder:
    """List a model's files, and refuse a model that cannot be copied. No weights are downloaded."""
    config = source.config_path()
    folder = ModelFolder(source, config.parent)
    if source.hub:
        folder.files = dict(source.hub.files)
    elif has_weights(config):
        _walk(folder, "", [folder.root])
    _check_weights(folder, tables_grow)
    for name in [*folder.folders, *folder.files]:
        if name in folder.files or name in folder.folders:
            _leave_out_if_stale(folder, name, tables_grow)
    return folder


def has_weights(config: Path) -> bool:
    """Whether a local config is that of a whole model, with weights beside it."""
    return config.name == CONFIG and any(map(_is_weights, os.listdir(config.parent)))


def _is_weights(name: str) -> bool:
    is_weights = name.endswith((".safetensors", ".bin")) and name != "training_args.bin"
    return is_weights and "/" not in name


def _walk(folder: ModelFolder, prefix: str, above: list[Path]) -> None:
    """Add a folder's contents. Links are followed, so that the copy has no link to the source."""
    for path in sorted(above[-1].iterdir()):
        name = prefix + path.name
        if _NOT_THE_MODEL.fullmatch(path.name):
            folder.left_out["no part of the model"].append(name)
        elif not os.path.exists(path):
            folder.left_out["a link that leads nowhere"].append(name)
        elif not os.access(path, os.R_OK):
            raise InvalidValueError(f"{path} may not be read; change its mode, or move it away")
        elif path.is_file():
            folder.files[name] = path.stat().st_size
        elif not path.is_dir():
            folder.left_out["not a regular file"].append(name)
        elif any(is_inside(each, path) for each in above):
            folder.left_out["a link to a folder that holds it"].append(name)
        else:
            folder.folders.append(name)
            _walk(folder, f"{name}/", [*above, path])


def _check_weights(folder: ModelFolder, tables_grow: bool) -> None:
    name, hub = folder.source.name, folder.source.hub
    unlisted = hub.unlisted if hub else None
    if not any(map(_is_weights, folder.files)):
        raise unlisted or InvalidValueError(
            f"{name} has no weights to copy; give the model's folder or hub id, or for the config "
            "alone, give -o a name that ends in .json"
        )
    if tables_grow and not folder.main_weights():
        raise unlisted or InvalidValueError(
            f"{name} has no .safetensors weights, and its position table must grow, which extend "
            "does in no other kind; load the model, call posenc.hf.extend on it, and save it"
        )
    index = INDEX if folder.main_weights() else "pytorch_model.bin.index.json"
    if index in folder.files and WEIGHTS not in folder.files:
        path = hub.fetch(index) if hub else folder.root / index
        for shard in sorted(set(shards(read_json(path), path)) - folder.files.keys()):
            raise unlisted or InvalidValueError(
                f"{name} lacks the shard {shard}, which {index} lists; download the model again"
            )


def _leave_out_if_stale(folder: ModelFolder, name: str, tables_grow: bool) -> None:
    parts = PurePosixPath(name).parts
    export = next((at for at, part in enumerate(parts) if _EXPORT.fullmatch(part)), None)
    if export is not None:
        reason = "exported at the old length; export the new folder again"
        folder.leave_out("/".join(parts[: export + 1]), reason)
    elif name == "original/params.json":
        folder.leave_out("original", "the publisher's own format, at the old length")
    elif tables_grow and "/" not in name and _OTHER_WEIGHTS.fullmatch(name):
        folder.leave_out(name, "made for the old table, in a format that extend does not rewrite")
