"""The format of a file, and whether it holds tensors."""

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
# What a folder's weights may be, the most direct first.
_FOLDER_PATTERNS = (
    INDEX,
    WEIGHTS,
    "*.safetensors.index.json",
    "*.safetensors",
    "*.bin.index.json",
    "*model*.bin",
)


def format_of(path: Path) -> str | None:
    """The format by the first bytes, where they tell, and else by the suffix."""
    with open_binary(path) as file:
        head = file.read(64)
    if head.startswith(b"\x93NUMPY"):
        return "npy"
    if head.startswith(b"PK\3\4"):
        return "zip"
    # The size of a header, and its JSON, which may begin with white space.
    if head[4:8] == bytes(4) and head[8:] and head[8:].lstrip()[:1] in (b"{", b""):
        return "safetensors"
    if head.startswith(b"GGUF"):
        return "gguf"
    kind = _BY_SUFFIX.get(path.suffix.lower())
    start = head.translate(None, b"\xef\xbb\xbf\xff\xfe\0 \t\r\n")
    # A CSV file may begin with a token such as [CLS].
    openings = {None: (b"{", b"["), "csv": (b'{"', b"[[", b"[{")}
    return "json" if start.startswith(openings.get(kind, ())) else kind


def holds_tensors(path: Path, file_format: str | None) -> bool:
    """Whether a file is a table, weights or an index of shards, and not a config."""
    if file_format != "json":
        return file_format is not None
    # A table this large is not parsed twice, and a config this large is past its limit.
    if path.stat().st_size > 2**20:
        with open_binary(path) as file:
            head = file.read(2**16).translate(None, b" \t\r\n\0")
        if (b"[[" in head or head.count(b":0.") > 100) and b'"model_type"' not in head:
            return True
    value = read_json(path, lines=True)
    return is_index(value) or holds_tables(value)


def is_weights(path: Path) -> bool:
    """Whether a file is named as a model's weights are."""
    by_suffix = _BY_SUFFIX.get(path.suffix.lower())
    return path.name.endswith(".index.json") or by_suffix in ("safetensors", "torch")


def is_index(value: Any) -> bool:
    """Whether JSON data is the index of a model's shards."""
    return isinstance(value, dict) and isinstance(value.get("weight_map"), dict)


def weight_files(folder: Path) -> list[Path]:
    """The files of one copy of a folder's weights."""
    return next(filter(None, (sorted(folder.glob(pattern)) for pattern in _FOLDER_PATTERNS)), [])
