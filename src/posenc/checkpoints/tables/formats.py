"""Detecting a file's format, and whether the file holds tensors."""

from pathlib import Path
from typing import Any

from posenc.checkpoints.tables.json import holds_tables
from posenc.checkpoints.text import open_binary, read_json

WEIGHTS, INDEX = "model.safetensors", "model.safetensors.index.json"

_BY_SUFFIX = {
    ".npy": "npy",
    ".npz": "zip",
    ".safetensors": "safetensors",
    ".json": "json",
    ".gguf": "gguf",
    **dict.fromkeys((".csv", ".tsv", ".txt"), "csv"),
    **dict.fromkeys((".pt", ".pth", ".bin", ".ckpt"), "torch"),
}
# The file names that a folder's weights may have, in order of preference.
_FOLDER_PATTERNS = (
    INDEX,
    WEIGHTS,
    "*.safetensors.index.json",
    "*.safetensors",
    "*.bin.index.json",
    "*model*.bin",
)


def format_of(path: Path) -> str | None:
    """Detect the format from the file's first bytes or, failing that, from its suffix."""
    with open_binary(path) as file:
        head = file.read(64)
    if head.startswith(b"\x93NUMPY"):
        return "npy"
    if head.startswith(b"PK\3\4"):
        return "zip"
    # A safetensors file starts with an 8-byte size and then JSON, which may begin with white space.
    if head[4:8] == bytes(4) and head[8:] and head[8:].lstrip()[:1] in (b"{", b""):
        return "safetensors"
    if head.startswith(b"GGUF"):
        return "gguf"
    kind = _BY_SUFFIX.get(path.suffix.lower())
    start = head.translate(None, b"\xef\xbb\xbf\xff\xfe\0 \t\r\n")
    # A CSV file may begin with a token such as [CLS].
    openings = {None: (b"{", b"["), "csv": (b'{"', b"[[", b"[{")}
    return "json" if start.startswith(openings.get(kind, ())) else kind


def has_tensors(path: Path, file_format: str | None) -> bool:
    """Whether a file is a table, weights or an index of shards, and not a config."""
    if file_format != "json":
        return file_format is not None
    # Judge a large file by its start, so that a large table is not parsed twice. A config is rarely
    # this large.
    if path.stat().st_size > 2**20:
        with open_binary(path) as file:
            head = file.read(2**16).translate(None, b" \t\r\n\0")
        if (b"[[" in head or head.count(b":0.") > 100) and b'"model_type"' not in head:
            return True
    value = read_json(path, lines=True)
    return is_index(value) or holds_tables(value)


def is_weights(path: Path) -> bool:
    """Whether a file has the kind of name that a model's weights have."""
    by_suffix = _BY_SUFFIX.get(path.suffix.lower())
    return path.name.endswith(".index.json") or by_suffix in ("safetensors", "torch")


def is_index(value: Any) -> bool:
    """Whether JSON data is the index of a model's shards."""
    return isinstance(value, dict) and isinstance(value.get("weight_map"), dict)


def weight_files(folder: Path) -> list[Path]:
    """The files that hold a folder's weights. If it has them in several formats, only the first."""
    return next(filter(None, (sorted(folder.glob(pattern)) for pattern in _FOLDER_PATTERNS)), [])
