"""The files that make up a model, in a folder or on the hub."""

from collections.abc import Iterable
from pathlib import Path

from posenc._errors import InvalidValueError
from posenc._extras import require
from posenc.checkpoints import hub
from posenc.checkpoints.source import CONFIG, Source

# Further copies of the weights, which would keep the old length.
_OTHER_FORMATS = ("*.h5", "*.msgpack", "*.onnx", "*.ot", "*.tflite", "*.gguf", "*.pt", "*.pth")
# sentence-transformers keeps its pooling in numbered folders.
_MODULES = "[0-9]_*/*"


def model_files(source: Source) -> tuple[Path, list[Path]]:
    """The model's folder, and its files with one copy of the weights. A hub id is downloaded."""
    config = source.config_path()
    if source.kind == "hub":
        _download(source.name)
    folder = config.parent
    files = _wanted(sorted(filter(Path.is_file, [*folder.iterdir(), *folder.glob(_MODULES)])))
    if config.name != CONFIG or not {file.suffix for file in files} & {".safetensors", ".bin"}:
        raise InvalidValueError(
            f"{source.name} has no weights to copy; give the model's folder or hub id, or for the "
            "config alone, give -o a name that ends in .json"
        )
    return folder, files


def _download(hub_id: str) -> None:
    client = require("huggingface_hub", "downloading a model")
    try:
        names = [Path(name) for name in client.list_repo_files(hub_id)]
    except Exception as error:  # The hub's errors, and its HTTP client's, share no other base.
        raise InvalidValueError(
            f"the hub does not list the files of {hub_id} ({type(error).__name__}); check the "
            "network, or give the model's folder"
        ) from error
    for name in _wanted(name for name in names if len(name.parts) == 1 or name.match(_MODULES)):
        hub.fetch(hub_id, name.as_posix())


def _wanted(files: Iterable[Path]) -> list[Path]:
    files = list(files)
    safe = {file.parent for file in files if file.match("model*.safetensors")}
    files = [file for file in files if not (file.match("pytorch_model*") and file.parent in safe)]
    return [file for file in files if not any(map(file.match, (".*", *_OTHER_FORMATS)))]
