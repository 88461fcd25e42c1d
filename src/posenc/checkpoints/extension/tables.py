"""Finding the stored position tables that must grow with the length, and computing their rows."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeGuard, cast

from posenc._arrays import Array, adapter_of
from posenc.schemes.base import Scheme
from posenc.schemes.learned import Learned
from posenc.schemes.resize import resize_table
from posenc.schemes.sinusoidal import Sinusoidal

_TABLE_NAME = re.compile(r"(^|[._])(positions?|positional|pos|wpe)([._]|$)")
# Tables that are indexed by a coordinate on a page or in an image. They may have the same shape.
_COORDINATE_TABLE = re.compile(r"(^|\.)([xyhw]|row|col)_position")


@dataclass(frozen=True)
class TableGrowth:
    """How one position table grows.

    Attributes:
        scheme: The table's scheme before it grows.
        length: The number of positions that the table has now.
        added: The number of positions to add.
        part: A word that the tensor's name must contain. It is set when another part of the
            model has a table of the same shape that must not grow.
        others: The names of further tables, of any width, that have a row for each position.
    """

    scheme: Learned | Sinusoidal
    length: int
    added: int
    part: str = ""
    others: tuple[str, ...] = ()

    @property
    def shape(self) -> tuple[int, int]:
        return self.length + int(self.scheme.offset), self.scheme.dim

    def fits(self, name: str, shape: Sequence[int]) -> bool:
        """Whether the tensor with this name and shape is this table, or the ids that index it."""
        if holds_ids(name):
            return self.part in name and tuple(shape) in ((1, self.length), (1, self.shape[0]))
        if self.part not in name or not _TABLE_NAME.search(name) or _COORDINATE_TABLE.search(name):
            return False
        if any(other in name for other in self.others):
            return tuple(shape[:-1]) == self.shape[:1]
        return tuple(shape) == self.shape

    def apply(self, table: Array) -> Array:
        """Return the longer table. A learned one is interpolated; a sinusoidal one is continued."""
        if is_learned_table(self.scheme):
            size = self.length + self.added
            return resize_table(table, size, grid=(self.length,), prefix=self.scheme.offset)
        rows = cast(Sinusoidal, self.scheme).table(self.added, start=self.length, like=table)
        return adapter_of(table).concat([table, rows], 0)


def is_table(scheme: Scheme) -> TypeGuard[Learned | Sinusoidal]:
    """Whether a scheme is a table whose rows are added to the embeddings."""
    return scheme._acts_on == "embeddings"


def is_learned_table(scheme: Scheme) -> TypeGuard[Learned]:
    return is_table(scheme) and scheme._has_weights


def holds_ids(name: str) -> bool:
    """Whether a tensor has one id for each position of a text model, as in old BERT files."""
    return name.endswith(("position_ids", "token_type_ids")) and "vision" not in name


def find_growth(
    growths: Sequence[TableGrowth], name: str, shape: Sequence[int]
) -> TableGrowth | None:
    return next((growth for growth in growths if growth.fits(name, shape)), None)
