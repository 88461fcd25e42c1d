"""Reading a number of tokens from the command line."""

import re
import unicodedata
from fractions import Fraction

import typer

from posenc import _checks

_LENGTH = re.compile(r"([+-]?(?:\d{1,3}(?:[, ]\d{3})+|\d+(?:_\d+)*))|(\d+(?:\.\d+)?) ?([km])i?")
_UNITS = {"k": 2**10, "m": 2**20}


def parse_length(text: str) -> int:
    """Parse a number of tokens, such as 8192, 8,192 or 8k."""
    match = _LENGTH.fullmatch(unicodedata.normalize("NFKC", text).strip().lower())
    if match and len(text) < 100:
        whole, number, unit = match.groups()
        value = Fraction(number) * _UNITS[unit] if unit else int(re.sub("[, ]", "", whole))
        if value.denominator == 1:
            return int(value)
    raise typer.BadParameter(
        f"{_checks.show(text)} is not a whole number of tokens; write it as 8192, 8,192 or 8k"
    )
