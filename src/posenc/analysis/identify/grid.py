"""Identifies tables over a grid, in which each run of columns encodes one axis."""

import contextlib
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from posenc._arrays import Floats
from posenc._errors import InvalidValueError
from posenc.analysis.identify.choice import Choice, choose
from posenc.analysis.identify.fit import Sample, fit_sample
from posenc.analysis.identify.noise import WIDE
from posenc.analysis.identify.rows import Indices, Rows, sample_indices
from posenc.analysis.identify.storage import Storage
from posenc.analysis.identify.verify import MAX_ZERO_ROWS
from posenc.schemes.axes import Axes
from posenc.schemes.sinusoidal import Odd


@dataclass(frozen=True)
class AxisColumns:
    """The columns that encode one axis of a grid, and the settings that fit them, if any."""

    axis: int
    columns: range
    choice: Choice | None


def grid_shape(rows: Rows, step: float) -> tuple[int, ...] | None:
    """The table's own axes, or the grid that its rows were flattened from."""
    own = rows.axes if len(rows.axes) > 1 else None
    found = _unflattened(rows, step)
    return found if found and len(found) > len(own or ()) else own


def _unflattened(rows: Rows, step: float) -> tuple[int, ...] | None:
    head = rows.take(range(min(rows.count, MAX_ZERO_ROWS + 1)))
    prefix = int(np.argmax(head.any(1)))
    cells, stride = rows.count - prefix, 1
    shape: list[int] = []
    while cells > 1:
        corner, neighbour = rows.take([prefix, prefix + stride])
        moving = np.abs(neighbour - corner) > step
        if not moving.any():
            return None
        # The size of an axis is the number of steps after which its columns return to their first
        # values.
        size = next(
            (
                size
                for size in _divisors(cells)
                if (np.abs(rows.take([prefix + stride * size])[0] - corner)[moving] <= step).all()
            ),
            cells,
        )
        shape.insert(0, size)
        cells, stride = cells // size, stride * size
    return tuple(shape) if len(shape) > 1 else None


def columns_by_axis(rows: Rows, shape: tuple[int, ...], storage: Storage) -> list[AxisColumns]:
    """Find and fit the columns of each axis. The result is in the order of the columns."""
    prefix = rows.count - math.prod(shape)
    lines = []
    for axis, size in enumerate(shape):
        indices = sample_indices(size)
        values = rows.take(prefix + indices * math.prod(shape[axis + 1 :]))
        indices, values = indices[values.any(1)], values[values.any(1)]
        if len(values) < 2:
            return []
        # A column belongs to this axis if it differs in most rows. A damaged cell changes every
        # column, but only in one row.
        moving = (np.abs(values[1:] - values[0]) > storage.step).mean(0) > 0.5
        lines.append((int(np.argmax(moving)) // 2 * 2, axis, indices, values))
    lines.sort(key=lambda line: line[0])
    ends = [line[0] for line in lines[1:]] + [rows.dim]
    if lines[0][0] or len(set(ends)) < len(ends) or not ends[0]:
        return []
    return [
        AxisColumns(axis, range(begin, end), _choice(indices, values[:, begin:end], storage))
        for (begin, axis, indices, values), end in zip(lines, ends, strict=True)
    ]


def _choice(indices: Indices, values: Floats, storage: Storage) -> Choice | None:
    sample = Sample(indices, values, storage.step)
    fit = fit_sample(sample)
    if fit is None:
        return None
    return choose(
        sample.only(sample.agreeing(fit.scheme, fit.start, fit.computed_in)), storage, fit
    )


def grid_fits(
    sections: list[AxisColumns], dim: int
) -> Iterator[tuple[Choice, int | tuple[int, ...], tuple[str, ...]]]:
    """Yield each scheme that the axes suggest, with its start and the dtypes to verify it in."""
    choices = [section.choice for section in sections if section.choice is not None]
    if not choices:
        return
    by_axis = sorted(sections, key=lambda section: section.axis)
    starts = tuple((section.choice or choices[0]).fit.start for section in by_axis)
    dtypes = tuple(dict.fromkeys([*WIDE, *(choice.fit.computed_in for choice in choices)]))
    coordinates = [section.axis for section in sections]
    own = [len(section.columns) // 2 for section in sections]
    equal = own[:1] * len(own)
    splits: list[tuple[list[int], Odd]] = [(own, "exact"), (equal, "crop"), (equal, "pad")]
    for choice in sorted(choices, key=lambda choice: (not choice.certain, choice.fit.digits)):
        for sizes, odd in splits:
            with contextlib.suppress(InvalidValueError):
                axes = Axes(sizes, coordinates=coordinates)
                fit = replace(
                    choice.fit, scheme=replace(choice.fit.scheme, dim=dim, odd=odd, axes=axes)
                )
                yield (
                    replace(choice, fit=fit),
                    starts[0] if len(set(starts)) == 1 else starts,
                    dtypes,
                )


def _divisors(number: int) -> list[int]:
    small = [n for n in range(2, math.isqrt(number) + 1) if number % n == 0]
    return sorted({*small, *(number // n for n in small)})
