"""The relation between the numbers of two tables, where no scheme explains both."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from posenc._arrays import Floats
from posenc.analysis.diff.findings import Difference, Finding
from posenc.analysis.diff.settings import reordering, sizes_differ, widths_differ
from posenc.analysis.identify.noise import UNIT, WIDE, Noise
from posenc.analysis.identify.rows import HEAD, Indices, Rows
from posenc.analysis.identify.search import take_sample
from posenc.analysis.identify.verify import tolerance
from posenc.checkpoints.tables.tensor import Tensor, Values
from posenc.schemes.sinusoidal import Sinusoidal

# A shift is sought among this many rows at the top of each table.
_MOST_SHIFT = 64
_MOST_TRANSPOSED = 2**26


@dataclass(frozen=True)
class _Relation:
    """Row i of B, with its columns in `order`, is `gain` × row i + `shift` of A."""

    shift: int = 0
    gain: float = 1.0
    order: Indices | None = None


_EQUAL = _Relation()


@dataclass(frozen=True)
class Formula:
    """The scheme that two tables are read as, which lets them differ by float32's drift too."""

    scheme: Sinusoidal
    start: int
    zero_rows: tuple[int, ...]  # those of either table, which are not compared


@dataclass
class Gap:
    """How far two tables are from a relation."""

    largest: float = 0.0
    rows: int = 0  # those further apart than storage explains
    of: int = 0
    first: int = 0

    def as_difference(self, likeness: str = "") -> Difference:
        cause = (
            f"the values differ in {self.rows:,} of {self.of:,} rows, first in row {self.first:,} "
            f"and by up to {self.largest:.2g}{likeness}"
        )
        return Difference("values", cause, "copy A's table into B")


def rows_of(scheme: Sinusoidal, count: int) -> Rows:
    """The exact table of a scheme with one axis."""
    dim = scheme.dim

    def fetch(start: int, stop: int) -> Values:
        rows: Values = scheme.table((stop - start) // dim, start=start // dim, dtype="float64")
        return rows.reshape(-1)

    return Rows(Tensor("", repr(scheme), (count, dim), "float64", fetch), (count,), dim)


def gap_between(a: Rows, b: Rows, formula: Formula | None = None) -> Gap:
    return _Tables(a, b, formula).gap(_EQUAL)


def compare_values(a: Rows, b: Rows) -> Iterator[Finding]:
    if (a.count, a.dim) == (b.dim, b.count) and a.tensor.size <= _MOST_TRANSPOSED:
        symmetric = a.dim == b.dim and not gap_between(a, b).rows
        if len(b.axes) == 1 and not symmetric and not gap_between(a, b.channels_last()).rows:
            yield Difference("shape", "same values; B is A transposed", "transpose B")
            return
    if a.dim != b.dim:
        yield widths_differ(a.dim, b.dim)
        return
    tables = _Tables(a, b)
    plain = tables.gap(_EQUAL)
    if not plain.rows:
        if a.count != b.count:
            sizes = sizes_differ(a.count, b.count)
            yield replace(sizes, cause=f"the first {plain.of:,} rows agree; {sizes.cause}")
        elif plain.largest:
            first, second = (storage.name for storage in tables.storages)
            yield (
                f"the values agree to within rounding, by up to {plain.largest:.2g}: A is rounded "
                f"to {first}, B to {second}"
            )
        return
    for relation in tables.guesses():
        if not tables.gap(relation).rows:
            yield _named(relation)
            return
    if a.count != b.count:
        yield sizes_differ(a.count, b.count)
    yield plain.as_difference(tables.likeness())


class _Tables:
    def __init__(self, a: Rows, b: Rows, formula: Formula | None = None) -> None:
        self.a, self.b, self.formula = a, b, formula
        self.storages = [take_sample(table)[1] for table in (a, b)]
        self.heads = [t.take(range(min(t.count, _MOST_SHIFT + HEAD))) for t in (a, b)]

    def gap(self, relation: _Relation) -> Gap:
        shift, gap = relation.shift, Gap()
        # `_allowed` is never below this, and costs more than the rest of the comparison.
        least = Noise(0, "float32").floor(self.formula.scheme.gain) if self.formula else 0
        for row, block in self.b.blocks(max(-shift, 0), min(self.b.count, self.a.count - shift)):
            second = block.astype(np.float64)
            second = second if relation.order is None else second[:, relation.order]
            first = self.a.block(row + shift, row + shift + len(block)).astype(np.float64)
            errors = np.abs(relation.gain * first - second)
            indices = np.arange(row, row + len(block))
            if self.formula:
                errors[np.isin(indices, self.formula.zero_rows)] = 0
            wrong = indices[:0]
            if (errors > least).any():
                allowed = self._allowed(first, second, relation.gain, indices)
                wrong = np.flatnonzero((errors > allowed).any(1))
            if wrong.size and not gap.rows:
                gap.first = row + int(wrong[0])
            gap.largest = max(gap.largest, float(errors.max()))
            gap.rows, gap.of = gap.rows + wrong.size, gap.of + len(block)
            # One wrong row refutes a guess.
            if gap.rows and relation is not _EQUAL:
                break
        return gap

    def _allowed(self, first: Floats, second: Floats, gain: float, rows: Indices) -> Floats:
        """How far apart the roundings of one source can lie."""
        a, b = self.storages
        errors = abs(gain) * a.error(first), b.error(second)
        both: Floats = errors[0] + errors[1]
        if formula := self.formula:
            # A finer rounding may have gone before the last, and a gain adds two of its own.
            drift = tolerance(formula.scheme, rows + formula.start, Noise(0, "float32"))
            return both * (1.5 if formula.scheme.gain == 1 else 3) + 2 * drift
        if gain != 1:
            # A gain is itself measured, and its product was rounded once more.
            return 3 * both
        if a.name == b.name and a.name not in WIDE:
            # One rounding of one source always gives the same value.
            either: Floats = np.maximum(*errors) + np.abs(first) * 2 * UNIT["float32"]
            return either
        return both * (2 if a.name == b.name else 1)

    def guesses(self) -> Iterator[_Relation]:
        first, second = self._aligned(0)
        if power := float(np.vdot(first, first)):
            yield _Relation(gain=float(np.vdot(first, second)) / power)
        reach = min(_MOST_SHIFT, self.a.count // 2, self.b.count // 2)
        shifts = [sign * shift for shift in range(1, reach + 1) for sign in (1, -1)]
        if shifts:
            yield _Relation(
                min(shifts, key=lambda s: np.abs(np.subtract(*self._aligned(s))).mean())
            )
        # Each column's nearest partner. The usual two orders need no search, whatever the width.
        dim = self.a.dim
        yield from (_Relation(order=order) for order in _layout_orders(dim).values())
        if dim <= 2**12:
            order = np.argmax(first.T @ second - (second**2).sum(0) / 2, axis=1)
            if len(set(order.tolist())) == dim:
                yield _Relation(order=order)

    def likeness(self) -> str:
        first, second = self._aligned(0)
        norms = np.linalg.norm(first) * np.linalg.norm(second)
        if norms and np.vdot(first, second) > 0.9 * norms:
            return "; they are alike, as after further training or a partial overwrite"
        return ""

    def _aligned(self, shift: int) -> tuple[Floats, Floats]:
        first, second = self.heads[0][max(shift, 0) :], self.heads[1][max(-shift, 0) :]
        count = min(len(first), len(second))
        return first[:count], second[:count]


def _layout_orders(dim: int) -> dict[str, Indices]:
    """The order that takes B's columns to each layout from the other."""
    to_half = np.concatenate([np.arange(0, dim, 2), np.arange(1, dim, 2)])
    return {"half": to_half, "interleaved": np.argsort(to_half)}


def _named(relation: _Relation) -> Difference:
    if (order := relation.order) is not None:
        for layout, known in _layout_orders(len(order)).items():
            if (order == known).all():
                other = "half" if layout == "interleaved" else "interleaved"
                fix = f"reorder B's columns: {reordering(layout)}"
                return Difference("layout", f"same columns; A is {layout}, B is {other}", fix)
        begins = ", ".join(map(str, order[:8]))
        fix = f"reorder B's columns: A's first are B's {begins}"
        return Difference("layout", "same columns, in another order", fix)
    if shift := relation.shift:
        later, earlier = "AB" if shift > 0 else "BA"
        cause = f"same rows; {earlier} starts at {later}'s row {abs(shift)}"
        return Difference("start", cause, f"read position p from row p + {abs(shift)} of {later}")
    gain = f"{relation.gain:.6g}"
    return Difference("gain", f"B is A times {gain}", f"divide B by {gain}")
