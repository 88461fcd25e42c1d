"""The stored tables that grow with the length: which they are, and their new rows."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from posenc._arrays import Array, adapter_of
from posenc.schemes.learned import Learned
from posenc.schemes.resize import resize_table
from posenc.schemes.sinusoidal import Sinusoidal

_TABLE_NAME = re.compile(r"(^|[._])(positions?|positional|pos|wpe)([._]|$)")
# Tables by a coordinate on a page or in an image, which may happen to have the same shape.
_ON_THE_PAGE = re.compile(r"(^|\.)([xyhw]|row|col)_position")


@dataclass(frozen=True)
class Growth:
    """A table of `length` positions that gets `added` more.

    `part` is a word in the table's name, where a table of the same shape elsewhere must stay.
    `others` names the further tables, of any width, that have a row for each position.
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
        """Whether the tensor of this name and shape is such a table, or its row of ids."""
        if holds_ids(name):
            return self.part in name and tuple(shape) in ((1, self.length), (1, self.shape[0]))
        if self.part not in name or not _TABLE_NAME.search(name) or _ON_THE_PAGE.search(name):
            return False
        if any(other in name for other in self.others):
            return tuple(shape[:-1]) == self.shape[:1]
        return tuple(shape) == self.shape

    def apply(self, table: Array) -> Array:
        """Learned rows are interpolated. Sinusoidal ones stay, and the formula gives the rest."""
        if isinstance(self.scheme, Learned):
            return resize_table(table, self.length + self.added, prefix=self.scheme.offset)
        rows = self.scheme.table(self.added, start=self.length, like=table)
        return adapter_of(table).concat([table, rows], 0)


def holds_ids(name: str) -> bool:
    """Whether a tensor is a text model's row of ids, one for each position, as BERT once saved."""
    return name.endswith(("position_ids", "token_type_ids")) and "vision" not in name


def growth_of(growths: Sequence[Growth], name: str, shape: Sequence[int]) -> Growth | None:
    return next((growth for growth in growths if growth.fits(name, shape)), None)
