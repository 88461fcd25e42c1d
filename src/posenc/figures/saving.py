"""Figures as files."""

import io
import os
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from posenc._errors import InvalidValueError
from posenc._files import atomic_write, check_destination
from posenc.figures.style import styled

# Without a date, the same figure is the same file.
_METADATA: dict[str, dict[str, Any]] = {
    "png": {},
    "svg": {"Date": None},
    "pdf": {"CreationDate": None},
}
FORMATS = tuple(_METADATA)


def check_path(path: str | os.PathLike[str]) -> str:
    """Refuse a path that `save` could not write, and return its format."""
    check_destination(path)
    suffix = Path(path).suffix.lower().removeprefix(".")
    if suffix not in FORMATS:
        raise InvalidValueError(f"cannot write {path}: the name must end in .png, .svg or .pdf")
    return suffix


def save(figure: Figure, path: str | os.PathLike[str]) -> None:
    """Write a PNG (200 dots per inch), an SVG or a PDF, by the suffix, whole or not at all."""
    suffix = check_path(path)
    # Drawn in memory, because a write that fails inside matplotlib's PDF writer breaks it.
    drawn = io.BytesIO()
    with styled():
        figure.savefig(drawn, format=suffix, metadata=_METADATA[suffix])
    with atomic_write(path, drawn.tell()) as file:
        file.write(drawn.getbuffer())
