"""The comparison of every row of a table with a scheme."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from posenc._arrays import Floats
from posenc._plan.columns import indices_of
from posenc.analysis.identify.noise import Noise
from posenc.analysis.identify.rows import Indices, Rows
from posenc.schemes.sinusoidal import Sinusoidal

# Up to this many rows of zeros count as padding or class tokens. More than that count as wrong.
MAX_ZERO_ROWS = 8


@dataclass
class Verification:
    """The result of comparing every row of a table with a scheme."""

    computed_in: str  # the first dtype whose rounding explains the errors
    max_error: float = 0.0
    zero_rows: list[int] = field(default_factory=list)
    wrong_rows: int = 0
    first_wrong: int | None = None
    zeroed_rows: int = 0  # how many of the wrong rows are all zeros


def tolerance(scheme: Sinusoidal, positions: Indices, noise: Noise) -> Floats:
    """The most that rounding can move each value of the rows at these positions."""
    indices = indices_of(scheme._description.columns)
    drift = abs(scheme.gain) * noise.drift(np.append(scheme.frequencies, 0))[indices.pair]
    counted = np.abs(positions + float(scheme.offset)).reshape(len(positions), -1).max(1)
    bound: Floats = np.multiply.outer(counted, drift)
    bound += noise.floor(scheme.gain)
    return bound


def verify(
    rows: Rows,
    scheme: Sinusoidal,
    start: int | tuple[int, ...],
    step: float,
    dtypes: Sequence[str],
    grid: tuple[int, ...] | None = None,
) -> Verification:
    """Compare each row with the scheme's row for its position.

    `step` is the spacing of the stored values, and `dtypes` are the dtypes that the table may have
    been computed in, finest first. With `grid`, the table's last rows are a grid of that shape in
    row-major order, and any rows before it are counted as zero rows.
    """
    prefix = rows.count - math.prod(grid) if grid else 0
    verification = Verification(dtypes[0], zero_rows=list(range(prefix)))
    wider, zeros = list(dtypes[1:]), 0
    for first, block in rows.blocks(prefix):
        indices = np.arange(first, first + len(block))
        if grid:
            positions = np.stack(np.unravel_index(indices - prefix, grid), -1) + start
            errors = scheme(positions, dtype="float64")
        else:
            positions = indices + start
            errors = scheme.table(len(block), start=int(positions[0]), dtype="float64")
        with np.errstate(all="ignore"):
            errors -= block
            worst = float(np.abs(errors, out=errors).max())
        if not math.isfinite(worst):
            rows.check_finite()
        if worst > Noise(step, verification.computed_in).floor(scheme.gain):
            if worst > abs(scheme.gain) / 2:
                blank = np.flatnonzero(~block.any(1))
                verification.zero_rows += indices[blank[:MAX_ZERO_ROWS]].tolist()
                zeros += blank.size
                errors[blank] = 0
                worst = float(errors.max())
            wrong = _beyond(errors, scheme, positions, Noise(step, verification.computed_in))
            for dtype in list(wider) if wrong.size else ():
                if not _beyond(errors, scheme, positions, Noise(step, dtype)).size:
                    verification.computed_in, wrong = dtype, wrong[:0]
                    wider = wider[wider.index(dtype) + 1 :]
                    break
            if wrong.size and wider:
                wrong = _beyond(errors, scheme, positions, Noise(step, wider[-1]))
            if wrong.size and verification.first_wrong is None:
                verification.first_wrong = first + int(wrong[0])
            verification.wrong_rows += wrong.size
        verification.max_error = max(verification.max_error, worst)
    if zeros and prefix + zeros > MAX_ZERO_ROWS:
        firsts = [*verification.zero_rows[prefix:], verification.first_wrong]
        verification.first_wrong = min(row for row in firsts if row is not None)
        verification.wrong_rows += zeros
        verification.zeroed_rows = zeros
        verification.max_error = max(verification.max_error, abs(scheme.gain))
        del verification.zero_rows[prefix:]
    return verification


def _beyond(errors: Floats, scheme: Sinusoidal, positions: Indices, noise: Noise) -> Indices:
    """The indices of the rows in a block whose error exceeds their tolerance."""
    if positions.ndim == 1:
        # Most blocks pass even with the tolerance of their row nearest to position 0.
        nearest = np.argmin(np.abs(positions + float(scheme.offset)))
        if (errors.max(0) <= tolerance(scheme, positions[nearest : nearest + 1], noise)).all():
            return np.empty(0, np.int64)
    return np.flatnonzero((errors > tolerance(scheme, positions, noise)).any(1))
