"""Rotary position embedding."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, Field, dataclass, replace
from decimal import Decimal
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from posenc import _checks
from posenc._arrays import FLOATS, Adapter, Array, Floats, adapter_of, is_array
from posenc._arrays.arguments import as_array, as_positions, beside, check_fit, check_x, target
from posenc._arrays.out import check_outs
from posenc._errors import InvalidTypeError, InvalidValueError
from posenc._kernels import engine, shortcut
from posenc._plan import Plan, Span, Waves, make_plan, plan_of, rows_shape
from posenc._plan.precise import Ladder, precision
from posenc._value import to_dict
from posenc.scaling import Proportional, Scaling
from posenc.schemes.axes import Axes, as_axes, token_positions
from posenc.schemes.base import Layout, Periodic, describe_wavelengths, wavelengths_of
from posenc.schemes.sinusoidal import LAYOUTS


@dataclass(frozen=True, repr=False)
class RoPE(Periodic):
    """Turns each pair of channels of a query or key by position × ω_i (Su et al., 2021).

    Args:
        dim: The width of one head.
        base: ω_i = base^(−2i/rotary_dim).
        layout: "half" pairs channel i with i + rotary_dim/2; "interleaved" pairs 2i with 2i + 1.
        rotary_dim: How many of the first channels turn; by default, all.
        scaling: One of `posenc.scaling`.
        axes: Shares the pairs among the coordinates of a grid; see `Axes`.

    >>> RoPE(4)([[1.0, 2.0, 3.0, 4.0]], start=1).round(4).tolist()
    [[-1.9841, 1.9599, 2.4624, 4.0198]]
    """

    dim: int
    _: KW_ONLY
    base: float = 10000.0
    layout: Layout = "half"
    rotary_dim: int | None = None
    scaling: Scaling | None = None
    axes: Axes | Sequence[int] | int | None = None

    _noun = "RoPE"
    _acts_on = "queries and keys"

    if TYPE_CHECKING:

        @property
        def _fixed(self) -> bool: ...

    def __post_init__(self) -> None:
        dim = _checks.width("dim", self.dim)
        name = "dim" if self.rotary_dim is None else "rotary_dim"
        turning = dim if self.rotary_dim is None else _checks.width(name, self.rotary_dim)
        if turning > dim:
            raise InvalidValueError(f"rotary_dim is {turning}, but must not exceed dim, {dim}")
        if turning % 2:
            raise InvalidValueError(
                f"{name} is {turning}, but channels turn in pairs; give an even rotary_dim"
            )
        base = _checks.positive("base", self.base)
        if isinstance(self.scaling, Scaling):
            self.scaling._check(turning // 2, base)
        elif self.scaling is not None:
            raise InvalidTypeError(
                "scaling must be one of posenc.scaling, such as Linear(4); got "
                f"{_checks.show(self.scaling)}. For a model's config, use read_config"
            )
        axes = as_axes(self.axes, turning, name)
        layout = _checks.choice("layout", self.layout, LAYOUTS)
        self._set(dim=dim, base=base, layout=layout, rotary_dim=turning, axes=axes, _axes=axes)
        self._set(_fixed=self.scaling is None or not self.scaling._needs_length())
        self._set(_waves=Waves(repr(to_dict(self)), None, turning, axes._count() if axes else 0))

    def __call__(
        self,
        x: Any,
        positions: Any = None,
        *,
        start: Any = 0,
        seq_axis: int = -2,
        out: Any = None,
    ) -> Any:
        """Rotate an array, or a tuple such as (q, k), whose head counts may differ.

        `positions` has shape (length,) or (batch, length). Without it, tokens count from `start`,
        an integer or an array with one for each row of the batch. `out` has the form of `x`, and
        may be `x` itself.
        """
        interleaved = self.layout == "interleaved"
        if self._fixed:
            done = shortcut.rotate(
                self._waves, self.dim, interleaved, x, positions, start, seq_axis, out
            )
            if done is not None:
                return done
        adapter, xs, axis = self._inputs(x, seq_axis)
        if getattr(positions, "ndim", 0) > 2 + bool(self._axes) and positions.shape[-1] == self.dim:
            raise InvalidValueError(
                f"positions has shape {tuple(positions.shape)}, which looks like keys; to rotate "
                "queries and keys together, pass them as one tuple: rope((q, k))"
            )
        positions = token_positions(adapter, self._axes, xs[0], axis, positions, start)
        waves = self._waves_for(adapter, positions)
        if not isinstance(positions, Span):
            for other in xs[1:]:
                check_fit("positions", rows_shape(waves, positions)[:-1], other, axis)
        outs = _outputs(adapter, out, x, xs)
        results = engine.rotate(adapter, waves, interleaved, xs, positions, axis, outs)
        return tuple(results) if isinstance(x, tuple) else results[0]

    def cos_sin(
        self, positions: Any, *, dtype: Any = None, like: Array = None
    ) -> tuple[Array, Array]:
        """cos and sin of each position's angles, times the attention factor: a column per pair."""
        rows = shortcut.rows(self._waves, positions, dtype, like) if self._fixed else None
        if rows is None:
            adapter, like, dtype = target(positions, dtype=dtype, like=like)
            positions = as_positions(adapter, positions, like, self._waves.coordinates)
            rows = engine.rows(adapter, self._waves_for(adapter, positions), positions, dtype, like)
        adapter = adapter_of(rows)
        cos, sin = adapter.halves(rows)
        return adapter.contiguous(cos), adapter.contiguous(sin)

    def rotate(self, x: Any, cos: Array, sin: Array, *, seq_axis: int = -2, out: Any = None) -> Any:
        """Rotate by the result of `cos_sin`, so that all layers share one set of angles."""
        interleaved, pairs = self.layout == "interleaved", self._waves.width // 2
        done = shortcut.rotate_by(pairs, self.dim, interleaved, x, cos, sin, seq_axis, out)
        if done is not None:
            return done
        adapter, xs, axis = self._inputs(x, seq_axis)
        cos, sin = as_array("cos", cos), as_array("sin", sin)
        if cos.shape != sin.shape or cos.ndim == 0 or cos.shape[-1] != pairs:
            raise InvalidValueError(
                f"cos and sin have shapes {tuple(cos.shape)} and {tuple(sin.shape)}, but both need "
                f"one column for each of the {pairs} pairs, as cos_sin gives them"
            )
        for array in (cos, sin):
            dtype = adapter_of(array).dtype_name(array)
            if dtype not in FLOATS:
                raise InvalidTypeError(f"cos and sin must be floats, got dtype {dtype}")
        for array in xs:
            check_fit("cos and sin", tuple(cos.shape[:-1]), array, axis, f" {pairs}")
        cos, sin = beside(adapter, cos, xs[0]), beside(adapter, sin, xs[0])
        outs = _outputs(adapter, out, x, xs, (cos, sin))
        results = engine.rotate_by(adapter, interleaved, xs, cos, sin, axis, outs)
        return tuple(results) if isinstance(x, tuple) else results[0]

    @property
    def frequencies(self) -> Floats:
        """Radians per position after scaling, one for each rotated pair.

        A length-dependent scaling shows its short-sequence values until `for_length` fixes it.
        """
        return plan_of(self._waves.key, None).frequencies.copy()

    @property
    def wavelengths(self) -> Floats:
        """The positions in one turn of each pair."""
        return wavelengths_of(self.frequencies)

    @property
    def attention_factor(self) -> float:
        """The factor that cos and sin carry. Attention scores grow by its square."""
        return 1.0 if self.scaling is None else self.scaling._attention_factor()

    def for_length(self, n: int) -> Self:
        """This RoPE with a length-dependent scaling fixed to sequences of `n` tokens."""
        n = _checks.count("n", n)
        scaling: Any = self.scaling
        if not hasattr(scaling, "length"):
            return self
        return replace(self, scaling=replace(scaling, length=scaling._regime(n)))

    def _inputs(self, x: Any, seq_axis: int) -> tuple[Adapter, list[Array], int]:
        if isinstance(x, list) and x and is_array(x[0]):
            # NumPy would stack them into one array, without their gradients.
            raise InvalidTypeError("x is a list of arrays; pass a tuple such as (q, k)")
        xs = [as_array("x", array) for array in (x if isinstance(x, tuple) else (x,))]
        if not xs:
            raise InvalidValueError("x is an empty tuple; pass an array, or a tuple such as (q, k)")
        first = xs[0]
        adapter = adapter_of(first)
        axis = check_x(adapter, first, self.dim, seq_axis)
        for other in xs[1:]:
            if adapter_of(other) is not adapter or not adapter.same_device(other, first):
                raise InvalidTypeError("the arrays in x must be in one library and on one device")
            check_x(adapter, other, self.dim, seq_axis)
            if other.ndim != first.ndim or other.shape[axis] != first.shape[axis]:
                raise InvalidValueError(
                    f"x holds shapes {tuple(first.shape)} and {tuple(other.shape)}, which cannot "
                    f"share positions along axis {axis}; check seq_axis, or rotate each on its own"
                )
        return adapter, xs, axis

    def _waves_for(self, adapter: Adapter, positions: Span | Array) -> Waves:
        waves = self._waves
        if self.scaling is None or self._fixed:
            return waves
        length = _length_of(positions)
        if length is not None:
            length = adapter.pin(self.scaling._regime, length)
        if length is None:
            raise InvalidValueError(
                f"{type(self.scaling).__name__} depends on the sequence's length, which tracing "
                "or sharding hides here; fix it first with rope.for_length(n)"
            )
        return Waves(waves.key, length, waves.width, waves.coordinates)

    def _make_plan(self, length: int | None) -> Plan:
        fixed = self if length is None else self.for_length(length)
        pairs = self._waves.width // 2
        frequencies: list[Decimal] = []
        with precision():
            for size in self._axes._series_sizes() if self._axes else (pairs,):
                ladder = Ladder(Decimal(self.base), size, len(frequencies))
                scaling = fixed.scaling
                frequencies += scaling._frequencies(ladder) if scaling else ladder.frequencies()
        return make_plan(
            frequencies,
            self._axes._pair_coordinates() if self._axes else [0] * pairs,
            [(pair, is_cos) for is_cos in (True, False) for pair in range(pairs)],
            gain=fixed.attention_factor,
        )

    def _unscaled(self) -> Self:
        return replace(self, scaling=None)

    def _as_trained(self) -> Self:
        if isinstance(self.scaling, Proportional):
            return replace(self, scaling=replace(self.scaling, factor=1.0))
        return self._unscaled()

    def _at_full_length(self, length: int | None) -> Self:
        if self._fixed:
            return self
        scaling: Any = self.scaling
        original = scaling.original_length
        if length is None or length <= original:
            length = max(round(original * scaling.factor), original + 1)
        return self.for_length(length)

    def _is_default(self, field: "Field[Any]") -> bool:
        if field.name == "rotary_dim":
            return self.rotary_dim == self.dim
        return super()._is_default(field)

    def _facts(self) -> dict[str, str]:
        pairs = self._waves.width // 2
        short = "" if self._fixed else " (up to the original length; see for_length)"
        return {
            "use": "rotates queries and keys; no parameters, no length limit",
            "pairs": f"{pairs}, in {2 * pairs} of {self.dim} channels",
            "pairing": f"i with i + {pairs}" if self.layout == "half" else "2i with 2i + 1",
            "wavelengths": describe_wavelengths(self.frequencies) + short,
            "attention factor": f"{self.attention_factor:.6g}",
        }


def _length_of(positions: Span | Array) -> int | None:
    """The largest position plus one, if it can be read."""
    if isinstance(positions, Span):
        return positions.start + positions.length
    adapter = adapter_of(positions)
    if not adapter.is_concrete(positions):
        return None
    values = adapter.to_numpy(positions)
    largest = values[np.isfinite(values)].max(initial=0).item()
    _checks.position_range(0, largest)
    return int(largest) + 1


def _outputs(
    adapter: Adapter, out: Any, x: Any, xs: Sequence[Array], others: Sequence[Array] = ()
) -> Sequence[Array] | None:
    if out is None:
        return None
    outs = out if isinstance(out, tuple) else (out,)
    if isinstance(out, tuple) != isinstance(x, tuple) or len(outs) != len(xs):
        form = f"a tuple of {len(xs)} arrays" if isinstance(x, tuple) else "one array"
        raise InvalidTypeError(f"out must be {form}, as x is")
    check_outs(adapter, outs, xs, others)
    return outs
