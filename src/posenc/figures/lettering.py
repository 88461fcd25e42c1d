"""Formats numbers, and measures and wraps text, for the figures."""

import functools
import math
import re

from matplotlib.backends.backend_agg import RendererAgg
from matplotlib.font_manager import FontProperties

from posenc.figures import fonts

_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")
# A line may end after a space or within Japanese, but not inside a word, at a no-break space,
# or before closing punctuation.
_STEM = r"[!-~¡-\u2fff]{1,40}|[ァ-ー]{1,20}[ぁ-ゖ]{0,8}|[一-鿿]{1,8}[ぁ-ゖ]{0,8}|[ぁ-ゖ]{1,8}|."
_WORD = rf"[（「]?(?:{_STEM})[、。）」っゃゅょ：]*"
# Do not break between a number and its Japanese counter word, as in "30 桁", or between a Latin
# word and its particle.
_GLUE = r"\xa0|(?<=\d) (?=[ぁ-鿿])| (?=[ぁ-ゖ])"
_PIECE = re.compile(rf"{_WORD}(?:(?:{_GLUE}){_WORD}){{0,8}} *")
_MEASURING_DPI = 200


def number(value: float) -> str:
    """Format a magnitude with three digits, or as an integer: 6.28, 471, 54,410, 1.2×10⁻⁷."""
    if value == 0 or not math.isfinite(value):
        return "∞" if value else "0"
    if not 1e-3 <= value < 1e7:
        return scientific(value)
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def scientific(value: float) -> str:
    digits, exponent = f"{value:.1e}".split("e")
    power = "10" + str(int(exponent)).translate(_SUPERSCRIPTS)
    return power if digits == "1.0" else f"{digits}×{power}"


def fixed(value: float, places: int = 2) -> str:
    """Format with `places` decimals and a typographic minus sign. Zero never gets a sign."""
    return f"{value:z.{places}f}".replace("-", "−")


def printable(text: str, most: int) -> str:
    """Shorten a user's text to `most` characters, and escape those that no font can draw."""
    if len(text) > most:
        text = f"{text[: most // 2]}…{text[len(text) - (most - 1) // 2 :]}"
    missing = fonts.families_for(text)[1]
    return "".join(
        ascii(character)[1:-1] if character in missing or not character.isprintable() else character
        for character in text
    )


def text_width(text: str, size: float) -> float:
    """The width of `text` in inches, at a font size in points."""
    font = FontProperties(family=fonts.families_for(text)[0], size=size)
    width = _renderer().get_text_width_height_descent(text, font, ismath=False)[0]
    return float(width) / _MEASURING_DPI


def wrap(text: str, width: float, size: float) -> str:
    """Break `text` into lines of at most `width` inches. matplotlib only breaks at spaces."""
    lines = []
    for paragraph in text.split("\n"):
        line, used = "", 0.0
        for piece in _PIECE.findall(paragraph):
            advance = _advance(piece) * size
            if line and used + advance > width:
                lines.append(line.rstrip())
                line, used = "", 0.0
            line, used = line + piece, used + advance
        lines.append(line.rstrip())
    return "\n".join(lines)


def _advance(piece: str) -> float:
    return sum(map(_character_advance, piece))


@functools.lru_cache(4096)
def _character_advance(character: str) -> float:
    """A character's width in inches per point of font size, plus a margin for hinting."""
    return 1.03 * (text_width(f"|{character}|", 20) - text_width("||", 20)) / 20


@functools.cache
def _renderer() -> RendererAgg:
    return RendererAgg(1, 1, _MEASURING_DPI)
