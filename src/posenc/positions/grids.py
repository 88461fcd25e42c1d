"""The coordinates of the cells of a grid."""

from collections.abc import Sequence

from posenc import _checks
from posenc._arrays import ArrayLike, Result
from posenc._arrays.arguments import resolve_result
from posenc._errors import InvalidValueError


def grid_positions(
    shape: Sequence[int], *, like: ArrayLike[Result] | None = None, merge: int = 1
) -> Result:
    """The coordinates of each cell of a grid, in row-major order, for a scheme with `axes`.

    Args:
        shape: The size of each axis, such as (rows, columns) or (frames, rows, columns).
        like: An array whose library and device the result gets. By default it is in NumPy.
        merge: List the last two axes in blocks of merge × merge cells, one block after another.
            Vision towers pack patches in this order when they merge each block into one token.

    Returns:
        Integers of shape (cells, len(shape)).

    >>> grid_positions((2, 3)).tolist()
    [[0, 0], [0, 1], [0, 2], [1, 0], [1, 1], [1, 2]]
    >>> grid_positions((2, 4), merge=2).tolist()
    [[0, 0], [0, 1], [1, 0], [1, 1], [0, 2], [0, 3], [1, 2], [1, 3]]
    """
    shape, merge = _checks.grid_shape("shape", shape), _checks.integer("merge", merge, 1)
    adapter, like, _ = resolve_result(like=like)
    if not adapter.is_tracing():
        _checks.check_fits((*shape, len(shape)), 8)
    lines = [adapter.arange(0, size, like) for size in shape]
    cells = adapter.xp.stack(adapter.xp.meshgrid(*lines, indexing="ij"), -1)
    if merge > 1:
        rows, columns = count_blocks("shape", shape, merge)
        cells = cells.reshape((*shape[:-2], rows, merge, columns, merge, len(shape)))
        cells = cells.swapaxes(-4, -3)
    return cells.reshape((-1, len(shape)))  # type: ignore[no-any-return]


def count_blocks(name: str, shape: Sequence[int], merge: int) -> tuple[int, int]:
    """The rows and columns that are left when each block of a grid becomes one token."""
    if len(shape) < 2 or shape[-2] % merge or shape[-1] % merge:
        raise InvalidValueError(
            f"{name} is {tuple(shape)}, but merge={merge} needs rows and columns that are "
            f"multiples of {merge}; give the sides in patches, before merging, and the model's "
            "spatial_merge_size as `merge`"
        )
    return shape[-2] // merge, shape[-1] // merge
