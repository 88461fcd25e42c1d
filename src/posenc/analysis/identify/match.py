"""The result of `identify`."""

import math
from dataclasses import dataclass, field

from posenc.schemes.sinusoidal import Sinusoidal


@dataclass(frozen=True, kw_only=True)
class Match:
    """What a table is. Where it is sinusoidal, `scheme.table(size, start=start)` rebuilds it.

    Attributes:
        kind: "sinusoidal"; "learned"; or "unknown", for a table that has some marks of a formula
            and fits none, or fits several that its numbers cannot tell apart. The notes say which.
        scheme: The convention, or None where the table is not sinusoidal.
        preset: The name in `posenc.presets` that gives `scheme`, if one does.
        size: The number of rows, or the shape of a grid.
        start: The position of the first row; for a grid, one for all axes or one for each.
        max_error: The largest distance of a value from the scheme's, `zero_rows` aside; infinite
            where there is no scheme.
        rounded_to: The coarsest dtype, or number of decimals, that holds the values.
        computed_in: The dtype whose rounding shows in the angles, or None where none does.
        zero_rows: Rows of zeros, for padding or a class token. Those before a grid are no cells.
        notes: What was set aside, and what the numbers cannot tell.
    """

    kind: str
    scheme: Sinusoidal | None = None
    preset: str | None = None
    size: int | tuple[int, ...]
    start: int | tuple[int, ...] = 0
    max_error: float = math.inf
    rounded_to: str
    computed_in: str | None = None
    zero_rows: tuple[int, ...] = ()
    notes: tuple[str, ...] = ()
    _transposed: bool = field(default=False, repr=False, compare=False)
    # Those of the notes that say what the numbers leave open about a sinusoid.
    _doubts: tuple[str, ...] = field(default=(), repr=False, compare=False)
    # The note that names a slip in the formula, where that gives a sinusoid of another base.
    _mistake: str | None = field(default=None, repr=False, compare=False)
    # A reading that fits every row, where none is named because a neighbour of it fits too.
    _likeliest: "Match | None" = field(default=None, repr=False, compare=False)
