"""Evaluating the formulas in a family's row, whose names are the keys of a config."""

import ast
import functools
import math
from collections.abc import Mapping
from typing import Any

from posenc import _checks, presets
from posenc._errors import InvalidValueError, PosencError
from posenc._value import _TYPES
from posenc.checkpoints.configs import families
from posenc.checkpoints.configs.families import Conditional, Family
from posenc.checkpoints.configs.settings import Settings
from posenc.checkpoints.configs.values import as_number, is_null, loose, show

_MAX_ITEMS = 10_000


class _Items(tuple[Any, ...]):
    """A config's list. Where a number was expected, it must fail, and not repeat itself."""

    __mul__ = __rmul__ = None  # type: ignore[assignment]


class _Part:
    """A nested config, whose attributes are its keys."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    def __getattr__(self, key: str) -> Any:
        return _value(self._settings, key)


def _pair(value: Any) -> tuple[Any, ...]:
    """A height and a width, from either those or one number for both."""
    return tuple(value) if isinstance(value, tuple) else (value, value)


def _grid(image: Any, patch: Any) -> tuple[Any, ...]:
    """The whole patches along each side of an image."""
    return tuple(side // step for side, step in zip(_pair(image), _pair(patch), strict=True))


def _range(*arguments: int) -> range:
    return range(*arguments)[:_MAX_ITEMS]


_NAMES: dict[str, Any] = {
    **_TYPES,
    **{f.__name__: f for f in (all, any, int, len, max, min, math.prod, sum, zip)},
    "pi": math.pi,
    "pair": _pair,
    "grid": _grid,
    "range": _range,
    "presets": presets,
}


def evaluate(settings: Settings, formula: str) -> Any:
    """The value of `formula`. Each key that it names counts as used, in whichever branch."""
    values = {key: _value(settings, key) for key in keys_of(formula)}
    try:
        # The text is posenc's own. A config gives only the values of its names.
        return eval(formula, {"__builtins__": {}, **_NAMES, **values})
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        prefix = settings.scopes[0][0]
        given = [(key, value) for key, value in values.items() if not isinstance(value, _Part)]
        listed = ", ".join(f"{prefix}{settings.spelling(k)} = {show(v)}" for k, v in given)
        cause = f" ({error})" if isinstance(error, PosencError) else ""
        raise InvalidValueError(
            f"{settings.family.name} cannot have {listed or 'the sizes of these parts'}{cause}; "
            "correct the one that is wrong"
        ) from None


def holding(settings: Settings, entries: Conditional) -> list[str]:
    """The entries that hold for this config: a lone one always, and a table's by its formula."""
    if not isinstance(entries, Mapping):
        return [entries] if entries else []
    return [name for name, when in entries.items() if when is True or evaluate(settings, str(when))]


@functools.cache
def keys_of(formula: str) -> tuple[str, ...]:
    names = [node for node in ast.walk(ast.parse(formula)) if isinstance(node, ast.Name)]
    bound = {name.id for name in names if isinstance(name.ctx, ast.Store)} | _NAMES.keys()
    return tuple(dict.fromkeys(name.id for name in names if name.id not in bound))


def _value(settings: Settings, key: str) -> Any:
    """A key's value, which must be of the same type as its default. A stated null stays None."""
    default = settings.family.defaults.get(key)
    found = None if settings.is_null(key) else settings.get(key)
    if found is None or is_null(found[1]):
        return None
    path, value = found
    if isinstance(value, Mapping):
        stated = value.get("model_type")
        family = families.find(stated if isinstance(stated, str) else None)
        family = family or families.find(settings.family.parts.get(key)) or Family()
        return _Part(Settings([(f"{path}.", value)], family, settings.record))
    if isinstance(default, bool):
        return settings.flag(key)
    is_word = isinstance(default, str) and not isinstance(value, (list, tuple))
    return settings.word(key) if is_word else _plain(path, value)


def _plain(path: str, value: Any) -> Any:
    value = loose(value)
    if value is None or isinstance(value, (bool, Mapping)):
        return value
    if isinstance(value, (list, tuple)):
        if len(value) > _MAX_ITEMS:
            raise InvalidValueError(f"{path} has {len(value):,} entries, over {_MAX_ITEMS:,}")
        return _Items(
            item.lower() if isinstance(item, str) else _plain(f"{path}[{i}]", item)
            for i, item in enumerate(map(loose, value))
        )
    number = as_number(path, value)
    return int(number) if number.is_integer() and abs(number) <= _checks.MAX_POSITION else number
