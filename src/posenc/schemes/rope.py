"""Rotary position embedding."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, Field, dataclass
from typing import Any, Self, overload

import numpy as np

from posenc import _checks, _kernels
from posenc._arrays import FLOATS, Array, ArrayLike, Result, Same, adapter_of, is_array
from posenc._arrays import arguments as arrays
from posenc._arrays.out import check_outs
from posenc._errors import InvalidTypeError, InvalidValueError
from posenc._kernels import cpu
from posenc._kernels.array import HALF, INTERLEAVED, Table
from posenc._plan import Description
from posenc._plan.columns import Columns
from posenc.scaling import Proportional, Scaling
from posenc.schemes.axes import Axes, as_axes
from posenc.schemes.base import LAYOUTS, Layout, Periodic, describe_wavelengths

_OPERATIONS = {"half": HALF, "interleaved": INTERLEAVED}


@dataclass(frozen=True, repr=False)
class RoPE(Periodic):
    """Rotary position embedding (Su et al., 2021).

    It rotates the i-th pair of channels of a query or key by the angle position × ω_i. Call it as
    `q, k = rope((q, k))`, on arrays of shape (batch, heads, length, dim).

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
        widths = tuple(2 * pairs for pairs in axes._series_sizes()) if axes else (turning,)
        columns = Columns(turning, widths, "rotary", True, *(axes._describe() if axes else ()))
        self._set(_description=self._describe(columns, None))

    def __call__(
        self,
        x: Same | list[Any],
        positions: Any = None,
        *,
        start: Any = 0,
        seq_axis: int = -2,
        out: Any = None,
    ) -> Same:
        """Rotate queries or keys by their positions.

        Args:
            x: Floats of shape (..., length, dim), or a tuple of them such as (q, k), whose numbers
                of heads may differ.
            positions: Shape (length,) or (batch, length), and then the coordinates if there are
                `axes`. By default the tokens count from `start`.
            start: The first position, or an array of one for each row of the batch.
            seq_axis: The axis of x that holds the sequence: 1 for (batch, length, heads, dim).
            out: Arrays to write to, in the form of x. Pass x itself to rotate in place.

        Returns:
            An array or a tuple, with the shapes, dtypes and device of x.
        """
        if self._axes is not None:
            self._check_grid(positions)
        description: Any = self._description
        if self.scaling is not None and self._needs_length:
            length = cpu.length_of(x, seq_axis, positions, start)
            description = length and self._describe(description.columns, length)
        operation, table = _OPERATIONS[self.layout], (description, positions, start)
        done = _kernels.offer(operation, self.dim, seq_axis, table, x, out) if description else None
        if done is None:
            done = self._rotate_checked(x, positions, start, seq_axis, out)
        return done  # type: ignore[no-any-return]

    def _rotate_checked(self, x: Any, positions: Any, start: Any, seq_axis: int, out: Any) -> Any:
        xs, axis = self._inputs(x, seq_axis)
        coordinates = self._description.columns.coordinates
        max_ndim = 2 if self._axes is None else 3
        if getattr(positions, "ndim", 0) > max_ndim and positions.shape[-1] == self.dim:
            raise InvalidValueError(
                f"positions has shape {tuple(positions.shape)}, which looks like keys; to rotate "
                "queries and keys together, pass them as one tuple: rope((q, k))"
            )
        positions, start = arrays.token_positions(xs[0], axis, positions, start, coordinates)
        description = self._description_for(xs[0], positions, start + xs[0].shape[axis])
        for other in () if positions is None else xs[1:]:
            arrays.check_fit("positions", tuple(positions.shape), other, axis, coordinates)
        table, outs = (description, positions, start), check_outs(out, x, xs)
        results = _kernels.apply(_OPERATIONS[self.layout], axis, table, xs, outs)
        return tuple(results) if isinstance(x, tuple) else results[0]

    # fmt: off
    @overload
    def cos_sin(self, positions: ArrayLike[Result], *, dtype: Any = None,
                like: None = None) -> tuple[Result, Result]: ...
    @overload
    def cos_sin(self, positions: ArrayLike[Any], *, dtype: Any = None,
                like: ArrayLike[Result] | None) -> tuple[Result, Result]: ...
    # fmt: on
    def cos_sin(self, positions: Any, *, dtype: Any = None, like: Array = None) -> Any:
        """The cosines and sines of each position's angles, times the attention factor.

        Args:
            positions: Numbers of any shape, and then the coordinates if there are `axes`.
            dtype: The dtype of the results. By default it is that of `like`, or else float32.
            like: An array whose library and device the results get, in place of `positions`' own.

        Returns:
            (cos, sin), each of shape `positions.shape + (rotary_dim // 2,)`, for `rotate`.
        """
        rows = None if self._needs_length else cpu.rows(self._description, positions, dtype, like)
        if rows is None:
            adapter, like, dtype = arrays.resolve_result(positions, dtype=dtype, like=like)
            columns = self._description.columns
            positions = arrays.as_positions(adapter, positions, like, columns.coordinates)
            shape = (*(positions.shape[:-1] if self._axes else positions.shape), columns.width)
            description = self._description_for(like, positions, 0)
            rows = _kernels.rows(description, positions, 0, shape, dtype, like)
        adapter = adapter_of(rows)
        cos, sin = adapter.halves(rows)
        return adapter.contiguous(cos), adapter.contiguous(sin)

    def rotate(
        self, x: Same | list[Any], cos: Array, sin: Array, *, seq_axis: int = -2, out: Any = None
    ) -> Same:
        """Rotate by given angles, so that all layers can share one result of `cos_sin`.

        Args:
            cos, sin: Shape (length, pairs) or (batch, length, pairs), where pairs is
                rotary_dim // 2. Angles for each head have four axes, in the order of x's own:
                (batch or 1, heads, length, pairs), or with `seq_axis=1`, (batch or 1, length,
                heads, pairs). They may be your own, and get gradients.
            x, seq_axis, out: As in a call.

        Returns:
            An array or a tuple, with the shapes, dtypes and device of x.
        """
        operation, pairs = _OPERATIONS[self.layout], self._description.columns.width // 2
        done = _kernels.offer(operation, self.dim, seq_axis, (pairs, cos, sin), x, out)
        if done is None:
            xs, axis = self._inputs(x, seq_axis)
            cos, sin = _check_angles(cos, sin, pairs, xs, axis)
            outs = check_outs(out, x, xs, (cos, sin))
            results = _kernels.apply(operation, axis, (pairs, cos, sin), xs, outs)
            done = tuple(results) if isinstance(x, tuple) else results[0]
        return done  # type: ignore[no-any-return]

    def rerotate(
        self, x: Same | list[Any], delta: Any, *, seq_axis: int = -2, out: Any = None
    ) -> Same:
        """Move rotated keys to other positions: `rerotate(rope(k, p), d)` is `rope(k, p + d)`.

        Unlike a second call of the RoPE, this does not apply the attention factor again. It does
        round again, so do not shift the same half-precision keys many times.

        Args:
            x: Queries or keys that this RoPE has rotated, or a tuple of them.
            delta: What to add to the positions. A number moves every token, along every coordinate
                if there are `axes`. An array is shaped like `positions`, so one axis always means
                one shift for each token. For one shift for each row of the batch, give shape
                (batch, 1), and then the coordinates if there are `axes`.
            seq_axis, out: As in a call.

        Returns:
            An array or a tuple, with the shapes, dtypes and device of x.

        >>> rope = RoPE(4)
        >>> rope.rerotate(rope([[1.0, 2.0, 3.0, 4.0]], start=9), -8).round(4).tolist()
        [[-1.9841, 1.9599, 2.4624, 4.0198]]
        """
        if self._needs_length:
            raise InvalidValueError(
                f"{type(self.scaling).__name__} depends on the sequence's length, and rotated keys "
                "do not tell theirs; rotate and rerotate them with one rope.for_length(n)"
            )
        xs, axis = self._inputs(x, seq_axis)
        own = self._description
        table = _shift_table(Description(own.columns, own.base, 1.0, own.scaling), delta, xs, axis)
        results = _kernels.apply(_OPERATIONS[self.layout], axis, table, xs, check_outs(out, x, xs))
        return tuple(results) if isinstance(x, tuple) else results[0]  # type: ignore[return-value]

    @property
    def attention_factor(self) -> float:
        """The factor that cos and sin carry. Attention scores grow by its square."""
        return self._description.gain

    def for_length(self, n: int) -> Self:
        """Fix a scaling that depends on the length, as compiled code and cached decoding need.

        Args:
            n: The number of tokens in the whole sequence.

        Returns:
            A RoPE that uses the frequencies of `n` tokens at every length. It is this one if the
            scaling is neither `DynamicNTK` nor `LongRoPE`.
        """
        n = _checks.count("n", n)
        if self.scaling is None or not hasattr(self.scaling, "length"):
            return self
        length = self.scaling._canonical_length(n)
        return self._replace(scaling=self.scaling._replace(length=length))

    @property
    def _needs_length(self) -> bool:
        return getattr(self.scaling, "length", 0) is None

    def _describe(self, columns: Columns, length: int | None) -> Description:
        if self.scaling is None:
            return Description(columns, self.base, 1.0)
        gain = self.scaling._attention_factor(length)
        return Description(columns, self.base, gain, self.scaling._rule(length))

    def _description_for(self, like: Array, positions: Array, end: int) -> Description:
        """The description at `positions`, or if those are None, for a sequence of `end` tokens."""
        if self.scaling is None or not self._needs_length:
            return self._description
        length = end if positions is None else _length_of(positions)
        if length is not None:
            length = adapter_of(like).specialize(self.scaling._canonical_length, length)
        if length is None:
            raise InvalidValueError(
                f"{type(self.scaling).__name__} depends on the sequence's length, which tracing "
                "or sharding hides here; fix it first with rope.for_length(n)"
            )
        return self._describe(self._description.columns, length)

    def _inputs(self, x: Any, seq_axis: int) -> tuple[list[Array], int]:
        if isinstance(x, list) and x and is_array(x[0]):
            # NumPy would stack them into one array, without their gradients.
            raise InvalidTypeError("x is a list of arrays; pass a tuple such as (q, k)")
        xs = [arrays.as_array("x", array) for array in (x if isinstance(x, tuple) else (x,))]
        if not xs:
            raise InvalidValueError("x is an empty tuple; pass an array, or a tuple such as (q, k)")
        first = xs[0]
        adapter, axis = adapter_of(first), arrays.check_x(first, self.dim, seq_axis)
        for other in xs[1:]:
            if adapter_of(other) is not adapter or not adapter.same_device(other, first):
                raise InvalidTypeError("the arrays in x must be in one library and on one device")
            arrays.check_x(other, self.dim, seq_axis)
            if other.ndim != first.ndim or other.shape[axis] != first.shape[axis]:
                raise InvalidValueError(
                    f"x holds shapes {tuple(first.shape)} and {tuple(other.shape)}, which cannot "
                    f"share positions along axis {axis}; check seq_axis, or rotate each on its own"
                )
        return xs, axis

    def _unscaled(self) -> Self:
        return self._replace(scaling=None)

    def _as_trained(self) -> Self:
        if isinstance(self.scaling, Proportional):
            return self._replace(scaling=self.scaling._replace(factor=1.0))
        return self._unscaled()

    def _at_full_length(self, length: int | None) -> Self:
        if not self._needs_length:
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
        pairs = self._description.columns.width // 2
        short = " (up to the original length; see for_length)" if self._needs_length else ""
        return {
            "use": "rotates queries and keys; no parameters, no length limit",
            "pairs": f"{pairs}, in {2 * pairs} of {self.dim} channels",
            "pairing": f"i with i + {pairs}" if self.layout == "half" else "2i with 2i + 1",
            "wavelengths": describe_wavelengths(self.frequencies) + short,
            "attention factor": f"{self.attention_factor:.6g}",
        }


def _check_angles(cos: Any, sin: Any, pairs: int, xs: Sequence[Array], axis: int) -> list[Array]:
    cos, sin = arrays.as_array("cos", cos), arrays.as_array("sin", sin)
    if cos.shape != sin.shape or cos.ndim == 0 or cos.shape[-1] != pairs:
        raise InvalidValueError(
            f"cos and sin have shapes {tuple(cos.shape)} and {tuple(sin.shape)}, but both need "
            f"one column for each of the {pairs} pairs, as cos_sin gives them"
        )
    for dtype in (adapter_of(angles).dtype_name(angles) for angles in (cos, sin)):
        if dtype not in FLOATS:
            raise InvalidTypeError(f"cos and sin must be floats, got dtype {dtype}")
    for x in xs:
        if cos.ndim == x.ndim == 4:
            _check_heads(tuple(cos.shape), x, axis)
        else:
            arrays.check_fit("cos and sin", tuple(cos.shape), x, axis, pairs)
    return [arrays.move_to(adapter_of(xs[0]), angles, xs[0]) for angles in (cos, sin)]


def _check_heads(shape: tuple[int, ...], x: Array, axis: int) -> None:
    """Refuse angles for each head unless they have x's own axes, or 1 for the batch or heads."""
    names = ["batch", "heads"]
    names.insert(axis, "length")
    for i, name in enumerate(names):
        if (i == axis or shape[i] != 1) and shape[i] != x.shape[i]:
            advice = "; if q and k differ in heads, rotate each on its own" * (name == "heads")
            raise InvalidValueError(
                f"cos and sin of shape {shape} cannot go with x of shape {tuple(x.shape)}, whose "
                f"sequence is axis {axis}: they differ in {name}. Angles for each head are "
                f"({', '.join(names)}, pairs), so give shape {(*x.shape[:3], shape[3])}{advice}"
            )


def _shift_table(description: Description, delta: Any, xs: Sequence[Array], axis: int) -> Table:
    """The table that turns each of `xs` on by `delta`."""
    x, adapter, columns = xs[0], adapter_of(xs[0]), description.columns
    if _checks.is_integer(delta) or isinstance(delta, (float, np.float32, np.float16)):
        parts = _on_device(delta, x)
    elif (delta := arrays.as_positions(adapter, delta, x, name="delta")).ndim == 0:
        parts = [delta[None]]
    else:
        for other in xs:
            _check_delta(tuple(delta.shape), other, axis, columns.coordinates)
        if delta.shape[-2 if columns.coordinates else -1] != 1:
            return description, delta, 0
        parts = [delta]
    if columns.coordinates and parts[0].ndim == 1:
        parts = [adapter_of(part).xp.stack([part] * columns.coordinates, 1) for part in parts]
    tokens = parts[0].shape[:-1] if columns.coordinates else parts[0].shape
    # All tokens share one row, so its sines are computed once.
    dtype = arrays.working_dtype(*map(adapter.dtype_name, xs))
    row = _kernels.rows(description, parts[0], 0, (*tokens, columns.width), dtype, x)
    for part in parts[1:]:
        (row,) = _kernels.apply(HALF, 0, (description, part, 0), [row])
    shape = (*tokens[:-1], x.shape[axis], columns.width // 2)
    cos, sin = (adapter.xp.broadcast_to(half, shape) for half in adapter.halves(row))
    return columns.width // 2, cos, sin


def _on_device(delta: Any, like: Array) -> list[Array]:
    """Arrays of shape (1,) that sum to the number `delta`, made with no copy from the host."""
    adapter = adapter_of(like)
    delta = delta.item() if isinstance(delta, np.generic) else delta
    if not adapter.is_tracing():
        _checks.real("delta", delta)
        _checks.position_range(delta, delta)
    if _checks.is_integer(delta):
        return [adapter.arange(delta, 1, like)]
    zero = adapter.arange(0, 1, like)
    if not adapter.has_float64(like):
        # As one float32, 1,000,000.3 would be off by a hundredth of a radian.
        whole = round(delta)
        return [adapter.arange(whole, 1, like), adapter.cast(zero, "float32") + (delta - whole)]
    if adapter.is_tracing() and adapter.specialize(lambda same: same, delta) is not None:
        # The trace has fixed this number, and ONNX would round a Python float to float32.
        return list(adapter.constants(_float64, (delta,), like))
    return [adapter.cast(zero, "float64") + delta]


def _float64(number: float) -> tuple[Array]:
    return (np.array([number], np.float64),)


def _check_delta(shape: tuple[int, ...], x: Array, axis: int, coordinates: int) -> None:
    length, last = x.shape[axis], (coordinates,) if coordinates else ()
    wanted = [(length, *last)]
    if x.ndim > 2:
        batch = x.shape[arrays.batch_axis(axis)]
        wanted += [(rows, tokens, *last) for rows in (1, batch) for tokens in (1, length)]
    if not any(len(shape) == len(option) and shape == option for option in wanted):
        ways = f"{wanted[0]} for each token"
        if x.ndim > 2:
            ways += f", {wanted[3]} for each row of the batch, or {wanted[4]} for both"
        raise InvalidValueError(
            f"delta of shape {shape} cannot go with x of shape {tuple(x.shape)}, whose sequence is "
            f"axis {axis}; give one number, or shape {ways}"
        )


def _length_of(positions: Array) -> int | None:
    """The largest position plus one, if it can be read."""
    adapter = adapter_of(positions)
    if not adapter.is_concrete(positions):
        return None
    values = adapter.to_numpy(positions)
    largest = values[np.isfinite(values)].max(initial=0).item()
    _checks.position_range(0, largest)
    return int(largest) + 1
