"""Compares two tables by their values, for when no scheme describes both."""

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

# The largest shift between the rows of two tables that is searched for.
_MAX_SHIFT = 64
# Transposing needs a whole table in memory, so it is tried only up to this many values.
_MAX_TRANSPOSED = 2**26
_DUMP_FIX = (
    "these look like rotated queries or keys; to find the cause, save B's arrays from before and "
    "after the rotation under those names in one .npz, and compare it with the model"
)


@dataclass(frozen=True)
class _Relation:
    """Row i of B, with its columns in `order`, is `gain` × row i + `shift` of A."""

    shift: int = 0
    gain: float = 1.0
    order: Indices | None = None


_EQUAL = _Relation()


@dataclass(frozen=True)
class SharedScheme:
    """The scheme that both tables were identified as.

    When it is known, the tables may also differ by the error of computing it in float32.
    """

    scheme: Sinusoidal
    start: int
    zero_rows: tuple[int, ...]  # the zero rows of either table, which are not compared


@dataclass
class Mismatch:
    """How far two tables are from satisfying a relation."""

    largest: float = 0.0
    rows: int = 0  # the number of rows that differ by more than rounding explains
    compared: int = 0  # the number of rows that were compared
    first: int = 0  # the first row that differs

    def as_difference(self, likeness: str = "") -> Difference:
        cause = (
            f"the values differ in {self.rows:,} of {self.compared:,} rows, "
            f"first in row {self.first:,} and by up to {self.largest:.2g}{likeness}"
        )
        return Difference("values", cause, "copy A's table into B")


def rows_of(scheme: Sinusoidal, count: int) -> Rows:
    """The exact table of a scheme with one axis."""
    dim = scheme.dim

    def fetch(start: int, stop: int) -> Values:
        rows: Values = scheme.table((stop - start) // dim, start=start // dim, dtype="float64")
        return rows.reshape(-1)

    return Rows(Tensor("", repr(scheme), (count, dim), "float64", fetch), (count,), dim)


def mismatch_between(a: Rows, b: Rows, shared: SharedScheme | None = None) -> Mismatch:
    return _TablePair(a, b, shared).mismatch(_EQUAL)


def compare_values(a: Rows, b: Rows) -> Iterator[Finding]:
    if (a.count, a.dim) == (b.dim, b.count) and a.tensor.size <= _MAX_TRANSPOSED:
        symmetric = a.dim == b.dim and not mismatch_between(a, b).rows
        if len(b.axes) == 1 and not symmetric and not mismatch_between(a, b.channels_last()).rows:
            yield Difference("shape", "same values; B is A transposed", "transpose B")
            return
    if a.dim != b.dim:
        yield widths_differ(a.dim, b.dim)
        return
    tables = _TablePair(a, b)
    plain = tables.mismatch(_EQUAL)
    if not plain.rows:
        if a.count != b.count:
            sizes = sizes_differ(a.count, b.count)
            yield replace(sizes, cause=f"the first {plain.compared:,} rows agree; {sizes.cause}")
        elif plain.largest:
            first, second = (storage.name for storage in tables.storages)
            yield (
                f"the values agree to within rounding, by up to {plain.largest:.2g}: A is rounded "
                f"to {first}, B to {second}"
            )
        return
    for relation in tables.guesses():
        if not tables.mismatch(relation).rows:
            yield _as_difference(relation)
            return
    if a.count != b.count:
        yield sizes_differ(a.count, b.count)
    found = plain.as_difference(tables.likeness())
    # A rotation keeps each row's length, and even a faulty one leaves position 0 as it was.
    is_rotated = tables.lengths_agree() or (plain.first == 1 and 2 * plain.rows > plain.compared)
    yield replace(found, fix=_DUMP_FIX) if is_rotated else found


class _TablePair:
    """Two tables of one width, and the search for a relation between them."""

    def __init__(self, a: Rows, b: Rows, shared: SharedScheme | None = None) -> None:
        self.a, self.b, self.shared = a, b, shared
        self.storages = [take_sample(table)[1] for table in (a, b)]
        self.heads = [t.take(range(min(t.count, _MAX_SHIFT + HEAD))) for t in (a, b)]

    def lengths_agree(self) -> bool:
        """Whether the first rows of B are as long as A's, up to one factor, and A's vary."""
        count = min(map(len, self.heads))
        first, second = (np.linalg.norm(head[:count], axis=1) + 1e-300 for head in self.heads)
        return bool(np.ptp(np.log(second / first)) < min(0.02, np.ptp(np.log(first)) / 8))

    def mismatch(self, relation: _Relation) -> Mismatch:
        shift, mismatch = relation.shift, Mismatch()
        # `_allowed` is slow, and never returns less than this, so smaller errors skip it.
        least = Noise(0, "float32").floor(self.shared.scheme.gain) if self.shared else 0
        for row, block in self.b.blocks(max(-shift, 0), min(self.b.count, self.a.count - shift)):
            second = block.astype(np.float64)
            second = second if relation.order is None else second[:, relation.order]
            first = self.a.block(row + shift, row + shift + len(block)).astype(np.float64)
            errors = np.abs(relation.gain * first - second)
            indices = np.arange(row, row + len(block))
            if self.shared:
                errors[np.isin(indices, self.shared.zero_rows)] = 0
            wrong = indices[:0]
            if (errors > least).any():
                allowed = self._allowed(first, second, relation.gain, indices)
                wrong = np.flatnonzero((errors > allowed).any(1))
            if wrong.size and not mismatch.rows:
                mismatch.first = row + int(wrong[0])
            mismatch.largest = max(mismatch.largest, float(errors.max()))
            mismatch.rows += wrong.size
            mismatch.compared += len(block)
            # One wrong row refutes a guess.
            if mismatch.rows and relation is not _EQUAL:
                break
        return mismatch

    def _allowed(self, first: Floats, second: Floats, gain: float, rows: Indices) -> Floats:
        """The largest difference between two values that were rounded from the same exact value."""
        a, b = self.storages
        errors = abs(gain) * a.error(first), b.error(second)
        both: Floats = errors[0] + errors[1]
        if shared := self.shared:
            # A value may have been rounded to a finer dtype first. A gain adds two more roundings.
            drift = tolerance(shared.scheme, rows + shared.start, Noise(0, "float32"))
            return both * (1.5 if shared.scheme.gain == 1 else 3) + 2 * drift
        if gain != 1:
            # The gain is only an estimate, and the product with it was rounded once more.
            return 3 * both
        if a.name == b.name and a.name not in WIDE:
            # One value rounded to one format always gives one result, so the errors do not add.
            either: Floats = np.maximum(*errors) + np.abs(first) * 2 * UNIT["float32"]
            return either
        return both * (2 if a.name == b.name else 1)

    def guesses(self) -> Iterator[_Relation]:
        """The relations worth testing: a gain, a shift of the rows, and other column orders."""
        first, second = self._aligned(0)
        if power := float(np.vdot(first, first)):
            yield _Relation(gain=float(np.vdot(first, second)) / power)
        reach = min(_MAX_SHIFT, self.a.count // 2, self.b.count // 2)
        shifts = [sign * shift for shift in range(1, reach + 1) for sign in (1, -1)]
        if shifts:
            yield _Relation(
                min(shifts, key=lambda s: np.abs(np.subtract(*self._aligned(s))).mean())
            )
        # Try the two usual layouts, which works at any width. Then, unless the tables are too wide,
        # match each column of A with the nearest column of B.
        dim = self.a.dim
        yield from (_Relation(order=order) for order in _layout_orders(dim).values())
        if dim <= 2**12:
            order = np.argmax(first.T @ second - (second**2).sum(0) / 2, axis=1)
            if len(set(order.tolist())) == dim:
                yield _Relation(order=order)

    def likeness(self) -> str:
        """A clause to add to the cause if the first rows of both tables are nearly parallel."""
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
    """For each layout, the order of columns that converts the other layout to it."""
    to_half = np.concatenate([np.arange(0, dim, 2), np.arange(1, dim, 2)])
    return {"half": to_half, "interleaved": np.argsort(to_half)}


def _as_difference(relation: _Relation) -> Difference:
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
