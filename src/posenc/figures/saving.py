"""Writes figures to files."""

import io
import os
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from posenc._errors import InvalidValueError
from posenc._files import atomic_write, check_destination
from posenc.figures.style import styled

# Dates are left out, so that the same figure always gives the same bytes.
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
    """Write a figure atomically. The suffix selects PNG (at 200 dots per inch), SVG or PDF."""
    suffix = check_path(path)
    # Render into memory first, because matplotlib's PDF writer cannot recover from a failed write.
    drawn = io.BytesIO()
    with styled():
        figure.savefig(drawn, format=suffix, metadata=_METADATA[suffix])
    with atomic_write(path, drawn.tell()) as file:
        file.write(drawn.getbuffer())
