"""Converting a config's values, which may be numbers written as strings or NumPy scalars."""

import math
import re
from collections.abc import Mapping
from typing import Any

from posenc import _checks
from posenc._errors import InvalidValueError

_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", re.ASCII)
_NULLS = ("", "null", "none")


def as_number(path: str, value: Any) -> float:
    number = loose(value)
    if not isinstance(number, float) or not math.isfinite(number):
        hint = ", without separators" if isinstance(value, str) and "," in value else ""
        raise InvalidValueError(f"{path} must be a finite number{hint}, got {_checks.show(value)}")
    return number


def as_integer(path: str, value: Any, low: int = 1, high: int = _checks.MAX_POSITION) -> int:
    number = as_number(path, value)
    if not number.is_integer():
        raise InvalidValueError(f"{path} must be a whole number, got {_checks.show(value)}")
    return _checks.integer(path, int(number), low, high)


def show(value: Any) -> str:
    """Format a config's value briefly for a message, with true and false as in JSON."""
    if isinstance(value, bool):
        return str(value).lower()
    return f"{value:.10g}" if isinstance(value, float) else _checks.show(value)


def is_null(value: Any) -> bool:
    return value is None or (isinstance(value, str) and value.strip().lower() in _NULLS)


def loose(value: Any) -> Any:
    """Normalise a value for comparison: 2, 2.0 and "2" all become 2.0, and text is stripped."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, str):
        return float(value) if _NUMBER.fullmatch(value.strip()) else value.strip()
    if isinstance(value, int) and not isinstance(value, bool):
        return float(value) if value.bit_length() < 1024 else math.inf
    return value


def architecture(config: Mapping[Any, Any]) -> str:
    """The name of the class that was saved, or an empty string."""
    names = config.get("architectures")
    return str(names[0]) if isinstance(names, list) and names else ""
