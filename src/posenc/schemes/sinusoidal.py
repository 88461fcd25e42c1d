"""The sinusoidal encoding."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from decimal import Decimal
from typing import Any, Literal

import numpy as np

from posenc import _checks
from posenc._arrays import FLOATS, Adapter, Array, Floats, adapter_of
from posenc._arrays.arguments import as_array, as_positions, check_x, consecutive, target
from posenc._arrays.out import check_out
from posenc._checks import check_fits
from posenc._errors import InvalidValueError
from posenc._kernels import engine, shortcut
from posenc._plan import Plan, Span, Waves, make_plan, plan_of, rows_shape
from posenc._plan.precise import powers, precision
from posenc._value import to_dict
from posenc.positions import grid_positions
from posenc.schemes.axes import Axes, as_axes, token_positions
from posenc.schemes.base import Layout, Periodic, describe_wavelengths, wavelengths_of

Odd = Literal["exact", "pad", "crop"]
LAYOUTS: tuple[Layout, ...] = ("interleaved", "half")
ODD: tuple[Odd, ...] = ("exact", "pad", "crop")


@dataclass(frozen=True, repr=False)
class Sinusoidal(Periodic):
    """gain × sin and cos of scale × (position + offset) × ω_i (Vaswani et al., 2017).

    Args:
        dim: The width of a row.
        base: ω_i = base^(−2i/dim).
        layout: "interleaved" is sin, cos, sin, cos…; "half" is all sines, then all cosines.
        cos_first: Swap the sines with the cosines.
        endpoint: Use ω_i = base^(−i/(pairs − 1)), so that the last is exactly 1/base.
        odd: At an odd width, "exact" keeps the width in the exponent and leaves the last pair one
            column; "pad" computes at dim − 1 and appends a zero; "crop" computes at dim + 1 and
            drops the last column. With `axes`, the last two also serve widths that do not split.
        axes: Shares the pairs among the coordinates of a grid; see `Axes`.

    >>> Sinusoidal(4).table(2).round(3).tolist()[0]
    [0.0, 1.0, 0.0, 1.0]
    """

    dim: int
    _: KW_ONLY
    base: float = 10000.0
    layout: Layout = "interleaved"
    cos_first: bool = False
    endpoint: bool = False
    odd: Odd = "exact"
    scale: float = 1.0
    offset: float = 0
    gain: float = 1.0
    axes: Axes | Sequence[int] | int | None = None

    _noun = "sinusoidal"
    _acts_on = "embeddings"

    def __post_init__(self) -> None:
        dim = _checks.width("dim", self.dim)
        odd = _checks.choice("odd", self.odd, ODD)
        axes = as_axes(self.axes, dim, "dim", odd)
        offset = _checks.real("offset", self.offset)
        if abs(self.offset) > _checks.MAX_POSITION:
            raise InvalidValueError(f"offset must lie within ±2^53, got {self.offset}")
        self._set(
            dim=dim,
            base=_checks.positive("base", self.base),
            layout=_checks.choice("layout", self.layout, LAYOUTS),
            cos_first=_checks.flag("cos_first", self.cos_first),
            endpoint=_checks.flag("endpoint", self.endpoint),
            odd=odd,
            scale=_checks.real("scale", self.scale),
            offset=int(offset) if offset == int(offset) else offset,
            gain=_checks.real("gain", self.gain),
            axes=axes,
            _axes=axes,
        )
        self._set(_waves=Waves(repr(to_dict(self)), None, dim, axes._count() if axes else 0))

    def __call__(
        self, positions: Any, *, dtype: Any = None, like: Array = None, out: Array = None
    ) -> Array:
        """The encoding of each position: shape `positions.shape + (dim,)`.

        With `axes`, the last axis of `positions` holds coordinates and becomes the row.
        """
        done = shortcut.rows(self._waves, positions, dtype, like) if out is None else None
        if done is not None:
            return done
        adapter, like, dtype = target(positions, dtype=dtype, like=like, out=out)
        positions = as_positions(adapter, positions, like, self._waves.coordinates)
        return self._rows(adapter, positions, dtype, like, out)

    def table(
        self,
        size: int | Sequence[int],
        *,
        start: Any = 0,
        dtype: Any = None,
        like: Array = None,
        out: Array = None,
    ) -> Array:
        """The rows of `size` positions from `start`: shape (size, dim).

        With `axes`, `size` is the shape of a grid, `start` is one integer or one for each axis,
        and the result has shape `size + (dim,)`.
        """
        done = shortcut.table(self._waves, size, start, dtype, like) if out is None else None
        if done is not None:
            return done
        adapter, like, dtype = target(start, dtype=dtype, like=like, out=out)
        if self._axes is not None:
            positions = self._grid(adapter, size, start, dtype, like)
        else:
            if isinstance(size, (tuple, list)):
                if len(size) != 1:
                    raise InvalidValueError(
                        f"size {tuple(size)} is a grid, but this encoding has one axis; "
                        f"make it with axes={len(size)}"
                    )
                size = size[0]
            positions = consecutive(adapter, start, _checks.count("size", size), like)
        return self._rows(adapter, positions, dtype, like, out)

    def add(self, x: Array, positions: Any = None, *, start: Any = 0, seq_axis: int = -2) -> Array:
        """x plus the encoding, in x's dtype.

        `positions` has shape (length,) or (batch, length). Without it, tokens count from `start`,
        an integer or an array with one for each row of the batch.
        """
        done = shortcut.add(self._waves, x, positions, start, seq_axis)
        if done is not None:
            return done
        x = as_array("x", x)
        adapter = adapter_of(x)
        axis = check_x(adapter, x, self.dim, seq_axis)
        positions = token_positions(adapter, self._axes, x, axis, positions, start)
        return engine.add(adapter, self._waves, x, positions, axis)

    @property
    def frequencies(self) -> Floats:
        """scale × ω_i, in radians per position: one for each pair."""
        # The plan ends with one more pair, of frequency zero, whose sine is the padding.
        return plan_of(self._waves.key, None).frequencies[:-1].copy()

    @property
    def wavelengths(self) -> Floats:
        """The positions in one turn of each pair."""
        return wavelengths_of(self.frequencies)

    def shift(self, k: Any) -> Floats:
        """The float64 matrix M with `M @ enc(p) == enc(p + k)` for every p."""
        sines, cosines, sin, cos = self._turned_by(k, "shift")
        if sin.ndim != 1:
            raise InvalidValueError(f"k must be one distance, got {_checks.show(k)}")
        check_fits((self.dim, self.dim), 8)
        matrix = np.eye(self.dim)
        matrix[sines, sines] = matrix[cosines, cosines] = cos
        matrix[sines, cosines] = sin
        matrix[cosines, sines] = -sin
        return matrix

    def similarity(self, k: Any) -> Any:
        """`enc(p) @ enc(p + k)`, which is the same for every p: float64, in the shape of `k`."""
        return self.gain**2 * self._turned_by(k, "similarity")[3].sum(-1)

    def _turned_by(self, k: Any, what: str) -> tuple[Array, Array, Array, Array]:
        """Each pair's sine and cosine columns, and the sine and cosine of its angle over k."""
        plan = plan_of(self._waves.key, None)
        used = np.flatnonzero(plan.column_pair < len(plan.frequencies) - 1)
        used = used[np.argsort(plan.column_pair[used], kind="stable")]
        sines, cosines = used[~plan.column_is_cos[used]], used[plan.column_is_cos[used]]
        if len(sines) != len(cosines):
            raise InvalidValueError(
                f"{what} does not exist at dim {self.dim} with odd={self.odd!r}: a column without "
                'its partner depends on p itself; use an even width, or odd="pad"'
            )
        plain = replace(self, offset=0, gain=1.0)
        k = as_array("k", k)
        row = plain(k, dtype="float64", like=np.empty(0))
        return sines, cosines, row[..., sines], row[..., cosines]

    def _rows(
        self, adapter: Adapter, positions: Span | Array, dtype: str, like: Array, out: Array
    ) -> Array:
        if out is not None:
            check_out(adapter, out, rows_shape(self._waves, positions), dtype, like)
        return engine.rows(adapter, self._waves, positions, dtype, like, out)

    def _grid(self, adapter: Adapter, size: Any, start: Any, dtype: str, like: Array) -> Array:
        count = self._waves.coordinates
        shape = _checks.grid_shape("size", (size,) if _checks.is_integer(size) else size)
        if len(shape) != count:
            raise InvalidValueError(
                f"size is {size}, but this encoding has {count} axes; give one size for each"
            )
        if like is None or adapter.is_on_cpu(like):
            check_fits((*shape, self.dim), FLOATS[dtype])
        cells = grid_positions(shape, like=like).reshape((*shape, count))
        if _checks.is_integer(start) and start == 0:
            return cells
        corner = as_positions(adapter, start, like, name="start")
        if tuple(corner.shape) not in ((), (count,)):
            raise InvalidValueError(f"start must be one integer or {count}, got {start}")
        return corner + (cells if adapter_of(corner) is adapter else adapter.to_numpy(cells))

    def _make_plan(self, length: None) -> Plan:
        if self._axes is not None:
            widths = [2 * pairs for pairs in self._axes._series_sizes()]
        else:
            widths = [self.dim + self.dim % 2 * {"exact": 0, "pad": -1, "crop": 1}[self.odd]]
        frequencies: list[Decimal] = []
        columns: list[tuple[int, bool]] = []
        for width in filter(None, widths):
            pairs = range(len(frequencies), len(frequencies) + (width + 1) // 2)
            if self.layout == "half":
                order = [(pair, second) for second in (False, True) for pair in pairs]
            else:
                order = [(pair, second) for pair in pairs for second in (False, True)]
            columns += [(pair, second != self.cos_first) for pair, second in order[:width]]
            with precision():
                steps = Decimal(max(len(pairs) - 1, 1)) if self.endpoint else Decimal(width) / 2
                ladder = powers(Decimal(self.base), -1 / steps, len(pairs))
                frequencies += [Decimal(self.scale) * frequency for frequency in ladder]
        coordinate = self._axes._pair_coordinates() if self._axes else [0] * len(frequencies)
        columns += [(len(frequencies), False)] * (self.dim - len(columns))
        return make_plan(
            [*frequencies, Decimal(0)],
            [*coordinate, 0],
            columns[: self.dim],
            offset=self.offset,
            gain=self.gain,
        )

    def _facts(self) -> dict[str, str]:
        first, second = ("cos", "sin") if self.cos_first else ("sin", "cos")
        orders = {
            "interleaved": f"{first}, {second}, {first}, {second}, …",
            "half": f"every {first}, then every {second}",
        }
        sectioned = self.layout == "half" and self._axes and self._axes.kind == "axial"
        return {
            "use": "added to the embeddings; no parameters, no length limit",
            "pairs": str(len(self.frequencies)),
            "wavelengths": describe_wavelengths(self.frequencies),
            "columns": orders[self.layout] + (", within each axis" if sectioned else ""),
        }


def positional_encoding(length: int, d_model: int, n: float = 10000.0) -> Floats:
    """The textbook table in float64: PE[pos, 2i] = sin(pos / n^(2i/d)), PE[pos, 2i+1] = cos.

    >>> positional_encoding(2, 128)[1, :4].round(3).tolist()
    [0.841, 0.54, 0.762, 0.648]
    """
    encoding = Sinusoidal(_checks.width("d_model", d_model), base=_checks.positive("n", n))
    table: Floats = encoding.table(_checks.integer("length", length, 0), dtype="float64")
    return table
