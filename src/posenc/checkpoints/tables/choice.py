"""Choosing the position tables among a checkpoint's tensors."""

import difflib
import re
from collections.abc import Iterable

from posenc import _checks
from posenc._errors import InvalidValueError
from posenc.checkpoints.tables.tensor import Tensor

_TABLE_NAME = re.compile(
    r"pos(ition(al|s)?)?_?(emb|enc|table)|emb\w*_pos(ition(al|s)?)?$|sinusoid|sincos"
    r"|(^|_)w?pe$|^(image_)?positions$",
    re.IGNORECASE,
)
# Relative and rotary encodings have similar names, but are not tables of absolute positions.
_NOT_A_TABLE = re.compile(r"(^|[._/])rel(ative)?_|rotary", re.IGNORECASE)
# A last part of a name that only says what kind of parameter it is, such as ".weight".
_PARAMETER_SUFFIX = re.compile(r"[./](_?weights?|embeddings?|w|value)(:0)?$")


def position_tables(tensors: dict[str, Tensor]) -> list[Tensor]:
    """The tensors named like position tables, or else the only tensor that could be a table."""
    tables = [tensor for tensor in tensors.values() if _could_be_table(tensor)]
    named = [tensor for tensor in tables if named_as_table(tensor.name)]
    if len(tensors) == 1:
        return list(tensors.values())
    return named or (tables if len(tables) == 1 else [])


def choose(tensors: dict[str, Tensor], name: str, source: object) -> Tensor:
    """Return the tensor called `name`, or else the only one whose name contains `name`.

    Position tables are searched before the other tensors.
    """
    if name in tensors:
        return tensors[name]
    if list(tensors) == [""]:
        raise InvalidValueError(f"{source} holds one table, which has no name; leave --tensor out")
    tables = position_tables(tensors)
    for candidates in (tables, tensors.values()):
        found = [tensor for tensor in candidates if name in tensor.name]
        if len(found) == 1:
            return found[0]
        if found:
            raise InvalidValueError(
                f"{len(found):,} tensors in {source} match {_checks.show(name)}: "
                f"{listed(found)}; give --tensor more of the name"
            )
    close = [tensors[key] for key in difflib.get_close_matches(name, tensors)]
    hint = f"; try {listed(tables or close or tensors.values())}" if tensors else ""
    raise InvalidValueError(f"{source} has no tensor {_checks.show(name)}{hint}")


def listed(tensors: Iterable[Tensor]) -> str:
    names = [tensor.name[:200] for tensor in tensors]
    return ", ".join(names[:6]) + (f" and {len(names) - 6:,} more" if names[6:] else "")


def _could_be_table(tensor: Tensor) -> bool:
    return "float" in tensor.dtype and sum(size > 1 for size in tensor.shape) >= 2


def named_as_table(name: str) -> bool:
    own = re.split("[./]", _PARAMETER_SUFFIX.sub("", name[-200:]))[-1]
    return bool(_TABLE_NAME.search(own)) and not _NOT_A_TABLE.search(name)
