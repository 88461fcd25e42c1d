"""The corners of a table, as lines that fit a terminal."""

import math

from posenc._arrays import FLOATS
from posenc._checks import total_memory
from posenc._errors import TooLargeError
from posenc.analysis.lazy_table import LazyTable

_ROWS = 16
_GAP = "..."


def check_showable(table: LazyTable) -> None:
    """Refuse, as `Sinusoidal.table` does, a table that no array on this machine could hold."""
    size = math.prod(table.shape) * FLOATS[table.dtype]
    if size > total_memory():
        raise TooLargeError(
            f"a table of {table.count:,} rows of {table.scheme.dim:,} needs {size // 10**9:,} GB, "
            f"and this machine has {total_memory() / 1e9:,.1f} GB of memory; show fewer rows, "
            "with --start to place them, or write it to a file with -o"
        )


def excerpt(table: LazyTable, width: int) -> list[str]:
    if not table.count:
        return []
    indices = _ends(table.count, _ROWS)
    cells = table.cells([index for index in indices if index is not None])
    labels = [",".join(map(str, position)) for position in (cells + table.start).tolist()]
    style = "z.4f" if 0.1 <= abs(table.scheme.gain) < 1e4 else ".3e"

    left = max(len(label) for label in ["position", *labels])
    each = 2 + max(len(f"{-abs(table.scheme.gain):{style}}"), len(str(table.scheme.dim - 1)))
    columns = _ends(table.scheme.dim, max(3, (width - left) // each))

    def line(label: str, texts: list[str]) -> str:
        return label.rjust(left) + "".join(text.rjust(each) for text in texts)

    lines = [line("position", [_GAP if j is None else str(j) for j in columns])]
    for label, cell in zip(labels, cells, strict=True):
        (row,) = table.rows(cell[None])
        lines.append(line(label, [_GAP if j is None else f"{row[j]:{style}}" for j in columns]))
    if None in indices:
        lines.insert(1 + indices.index(None), line(_GAP, []))
    return lines


def _ends(count: int, room: int) -> list[int | None]:
    """All of range(count), or its start and its end with None between them."""
    if count <= room:
        return list(range(count))
    last = max(1, room // 4)
    return [*range(room - last - 1), None, *range(count - last, count)]
