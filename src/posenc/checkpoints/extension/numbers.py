"""Numbers that were saved as strings. posenc reads them, but transformers does not."""

import json
import re
from typing import Any

_NUMBER = re.compile(r"-?(0|[1-9]\d{0,30})(\.\d+)?([eE][+-]?\d{1,2})?", re.ASCII)
_SURELY_NUMERIC = re.compile(r"(_size|_dim|_heads|_layers|_embeddings|_positions|theta|factor)$")
_SURELY_TEXT = re.compile(r"version|name|path|revision|id2label|_token$")


def restore_numbers(config: dict[str, Any]) -> dict[str, Any]:
    """Convert quoted numbers back to numbers, if a key that must be numeric holds a string.

    Any other config is returned as it is, because a string of digits may be intended there.
    """
    return dict(_unquoted(config)) if _is_quoted(config) else config


def _is_number(value: Any) -> bool:
    return isinstance(value, str) and bool(_NUMBER.fullmatch(value.strip()))


def _is_quoted(config: dict[str, Any]) -> bool:
    return any(
        _is_quoted(value)
        if isinstance(value, dict)
        else _is_number(value) and _SURELY_NUMERIC.search(str(key))
        for key, value in config.items()
    )


def _unquoted(value: Any) -> Any:
    if isinstance(value, dict):
        return {k: v if _SURELY_TEXT.search(str(k)) else _unquoted(v) for k, v in value.items()}
    if isinstance(value, list):
        return [_unquoted(item) for item in value]
    return json.loads(value) if _is_number(value) else value
