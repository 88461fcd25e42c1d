"""Measures the defining properties of a sinusoidal table, on every row, in the table's dtype.

Each bound follows from the accuracy contract, so a correct table always meets it.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from posenc._checks import total_memory
from posenc._errors import InvalidValueError, TooLargeError
from posenc._kernels import cpu
from posenc.analysis.closest import RowHasher, closest_pair, count_distinct
from posenc.analysis.lazy_table import LazyTable
from posenc.analysis.phasors import ReferenceTable
from posenc.analysis.reference import float32_rows, formula_of
from posenc.analysis.rounding import round_to
from posenc.schemes.base import wavelengths_of

Measurements = dict[str, Any]

# Each row needs a hash, a spacing, and the indices that are used to sort the hashes.
_BYTES_PER_ROW = 72
# The largest error that a measurement's own float64 arithmetic adds to a value of magnitude 1.
_ARITHMETIC = 2.0**-50
# The largest error that the accuracy contract allows in a value of magnitude 1.
_CONTRACT = {
    "float64": 2.0**-51,
    "float32": 2.0**-22,
    "float16": 2.0**-12 + 2.0**-22,
    "bfloat16": 2.0**-9 + 2.0**-22,
}
_NATIVE_FLOAT32 = 3.0e-8
# The smallest positive value of each dtype.
_TINIEST = {
    "float64": 2.0**-1074,
    "float32": 2.0**-149,
    "float16": 2.0**-24,
    "bfloat16": 2.0**-133,
}


def measure(
    table: LazyTable, advance: Callable[[float], None] = lambda share: None
) -> Measurements:
    """Make the report of `posenc check`.

    `advance` is called after each piece of work, with that piece's fraction of the total.
    """
    if table.count < 2:
        raise InvalidValueError(
            f"length must give at least 2 positions to compare, got {table.count}"
        )
    if table.count * _BYTES_PER_ROW > total_memory():
        raise TooLargeError(
            f"length gives {table.count:,} positions, and this machine has the memory to compare "
            f"{total_memory() // _BYTES_PER_ROW:,}; check a shorter run, with --start to place it"
        )
    steps = [
        tuple(k * (i == axis) for i in range(len(table.size)))
        for axis, length in enumerate(table.size)
        for k in sorted({1, length // 2})
        if length > 1
    ]
    # The pass against the reference takes about as long as two of the others.
    total = table.count * (len(steps) + 3)

    def advance_rows(rows: int) -> None:
        advance(rows / total)

    reference = ReferenceTable(table)
    with np.errstate(all="ignore"):
        limits, distinct, accuracy = _measure_rows(table, reference, advance_rows)
        shift, similarity, wavelengths = _measure_shifts(table, reference, steps, advance_rows)
    properties = {
        "range": limits,
        "distinct": distinct,
        "shift": shift,
        "similarity": similarity,
        "accuracy": accuracy,
        "wavelengths": wavelengths,
    }
    return {
        **table.describe(),
        "kernel": cpu.kernel_name(),
        "holds": all(found["holds"] for found in properties.values()),
        "properties": properties,
    }


def error_bound(dtype: str, gain: float) -> float:
    """The error that the accuracy contract allows in values as large as `gain`."""
    native = dtype == "float32" and cpu.kernel_name() != "array"
    bound = _NATIVE_FLOAT32 if native else _CONTRACT[dtype]
    fraction, exponent = math.frexp(abs(gain))
    if fraction == 0.5:
        exponent -= 1
    else:
        # A gain that is not a power of two adds one rounding to the table and one to the reference.
        bound += 2.0**-53
    return max(math.ldexp(bound, exponent), _TINIEST[dtype])


def _within(error: Any, bound: float, **more: Any) -> Measurements:
    return {"holds": bool(error <= bound), "max_error": float(error), "bound": bound, **more}


def _measure_rows(
    table: LazyTable, reference: ReferenceTable, advance: Callable[[int], None]
) -> tuple[Measurements, ...]:
    """Measure the range of the values, the number of distinct rows, and the accuracy."""
    scheme, formula = table.scheme, formula_of(table.scheme)
    hashes, spacing = np.empty(table.count, np.uint64), np.empty(table.count)
    hasher, complete = RowHasher(scheme.dim), np.repeat(formula.complete, 2).astype(np.float64)
    corner = reference.phasors(table.cells([0]))
    # np.maximum keeps a NaN, where max would drop it.
    largest = np.full(5, -np.inf)
    for piece, cells in zip(table.slices(table.count), table.blocks(), strict=True):
        rows = table.rows(cells).astype(np.float64)
        hashes[piece] = hasher(rows)
        phasors = reference.phasors(cells)
        moved = np.ascontiguousarray((phasors - corner).sum(0)).view(np.float64)
        spacing[piece] = abs(scheme.gain) * np.sqrt(moved**2 @ complete)

        head, tail = formula.rows(phasors.imag, phasors.real) * scheme.gain
        errors = rows - head - tail
        snippet = round_to(float32_rows(scheme, table.positions(cells)), table.dtype) - head - tail
        squares = np.einsum("ij,ij->i", errors, errors)
        found = [-rows.min(), rows.max(), abs(errors).max(), abs(snippet).max(), squares.max()]
        largest = np.maximum(largest, found)
        advance(2 * len(cells))
    below, high, error, snippet_error, square = largest.tolist()

    distinct, pair = count_distinct(table, hashes)
    if pair is None and math.isfinite(square + spacing.max()):
        pair = closest_pair(table, spacing, math.sqrt(square), advance)
    closest = None
    if pair is not None:
        closest = {"positions": table.positions(pair.cells).tolist(), "distance": pair.distance}
    return (
        {"holds": below <= 1 and high <= 1, "min": -below, "max": high},
        {"holds": distinct == table.count, "rows": distinct, "of": table.count, "closest": closest},
        _within(error, error_bound(table.dtype, scheme.gain), snippet_error=snippet_error),
    )


def _measure_shifts(
    table: LazyTable,
    reference: ReferenceTable,
    steps: list[tuple[int, ...]],
    advance: Callable[[int], None],
) -> tuple[Measurements, ...]:
    """Measure the shift, similarity and wavelength properties, on rows that are `steps` apart."""
    formula, gain = formula_of(table.scheme), abs(table.scheme.gain)
    paired = np.stack([formula.cosines, formula.sines], -1)[formula.complete].ravel()
    # A column without a partner cannot be rotated, so the property holds only if it is constant.
    single = np.setdiff1d(np.arange(formula.dim), paired)
    residual = spread = drift = np.float64(0)
    for step in steps:
        corner, moved = reference.phasors(np.array([[0] * len(step), step])).sum(0)
        rotation = (moved * corner.conj())[formula.complete]
        least, most, turned, count = np.inf, -np.inf, np.zeros(len(rotation)), 0
        for cells, here, there in table.pairs(step):
            expected = here.take(paired, 1).view(np.complex128) * rotation
            actual = there.take(paired, 1).view(np.complex128)
            for missed in ((actual - expected).view(float), there[:, single] - here[:, single]):
                residual = np.maximum(residual, abs(missed).max(initial=0))
            products = (here * there).sum(-1)
            least, most = np.minimum(least, products.min()), np.maximum(most, products.max())
            if sum(step) == 1:
                turned += np.angle(actual * expected.conj()).sum(0)
            count += len(cells)
            advance(len(cells))
        spread = np.maximum(spread, most - least)
        drift = np.maximum(drift, abs(turned).max(initial=0) / count)

    error = error_bound(table.dtype, gain)
    root2, pairs = math.sqrt(2), len(formula.axes)
    # The error in the inner product of two pairs whose values are each off by `error`, plus the
    # rounding of a pairwise sum.
    product_error = 2 * root2 * gain * error + 2 * error * error + 4 * _ARITHMETIC * gain * gain
    # The angles between consecutive rows form a telescoping sum, so only the errors of the first
    # and the last row remain.
    angle_error = math.asin(root2 * error / gain) if root2 * error < gain / 2 else math.inf
    shortest_line = min(length for length in table.size if length > 1) - 1
    wavelengths = wavelengths_of(reference.frequencies)
    distances = [list(step) if table.scheme._axes else step[0] for step in steps]
    return (
        _within(residual, (1 + root2) * error + _ARITHMETIC * gain, distances=distances),
        _within(spread, 2 * pairs * product_error, distances=distances),
        _within(
            drift,
            2 * angle_error / shortest_line + _ARITHMETIC,
            shortest=float(wavelengths.min(initial=math.inf)),
            longest=float(wavelengths.max()) if pairs else math.inf,
        ),
    )
