"""The fonts that are installed with the package, and fallbacks for characters that they lack."""

import functools
import importlib.util
from collections.abc import Iterable
from pathlib import Path

from matplotlib import font_manager, ft2font

from posenc._extras import require

# matplotlib takes each character from the first of these that has it.
FAMILIES = ("DejaVu Sans", "IPAexGothic")


@functools.cache
def register() -> None:
    """Make the Japanese font known to matplotlib, without making it anyone's default."""
    if any(font.name == FAMILIES[1] for font in font_manager.fontManager.ttflist):
        return
    # Importing matplotlib_fontja would change the caller's rcParams, so only its file is used.
    spec = importlib.util.find_spec("matplotlib_fontja")
    package = spec.origin if spec else require("matplotlib_fontja", "posenc.figures").__file__
    font_manager.fontManager.addfont(Path(str(package)).parent / "fonts" / "ipaexg.ttf")


def families_for(text: str) -> tuple[list[str], set[str]]:
    """Return the font families to draw `text` with, and the characters that no font has.

    The families are our own, followed by any other installed ones that the text needs.
    """
    register()
    families, missing = list(FAMILIES), set(text) - {"\n"}
    for family in FAMILIES:
        missing -= _covered(font_manager.findfont(family), missing)
    for font in sorted(font_manager.fontManager.ttflist, key=lambda font: (font.name, font.fname)):
        if not missing:
            break
        # The Last Resort font "has" every character, as a box.
        usable = font.style == "normal" and font.weight == 400 and "Last Resort" not in font.name
        if usable and (found := _covered(font.fname, missing)):
            families.append(font.name)
            missing -= found
    return families, missing


def _covered(path: str, characters: Iterable[str]) -> set[str]:
    try:
        font = ft2font.FT2Font(str(path))
    except (OSError, RuntimeError):
        # matplotlib's font cache can list files that no longer exist.
        return set()
    return {character for character in characters if font.get_char_index(ord(character))}
