"""Checks of array arguments, and the rule for where a result goes."""

from typing import Any

import numpy as np

from posenc import _checks
from posenc._arrays import FLOATS, NUMPY, Adapter, Array, adapter_of, float_name, is_array
from posenc._errors import InvalidTypeError, InvalidValueError
from posenc._kernels.combine import batch_axis
from posenc._plan import Span


def as_array(name: str, value: Any) -> Array:
    """An array of any library as it is, and Python numbers as an ndarray."""
    if is_array(value):
        return value
    try:
        array = np.asarray(value)
    except (ValueError, TypeError) as error:
        raise InvalidValueError(
            f"{name} is not a regular array of numbers: {_checks.show(value)}"
        ) from error
    if array.dtype.kind in "Of" and array.size:
        # NumPy turns integers that are too large into objects or, silently, into floats.
        integers = [v for v in np.asarray(value, dtype=object).flat if isinstance(v, int)]
        _checks.position_range(min(integers, default=0), max(integers, default=0))
    if array.dtype.kind in "OUSMm":
        raise InvalidTypeError(f"{name} must be an array of numbers, got {_checks.show(value)}")
    return array


def target(
    source: Any = None, *, dtype: Any = None, like: Array = None, out: Array = None
) -> tuple[Adapter, Array, str]:
    """The library, an array on the device, and the dtype of a result."""
    for name, array in (("like", like), ("out", out)):
        if array is not None and not is_array(array):
            raise InvalidTypeError(
                f"{name} must be a NumPy, torch or JAX array, got {_checks.show(array)}"
            )
    model = like if like is not None else out
    if dtype is not None:
        dtype = float_name(dtype)
    else:
        dtype = "float32"
        for array in (like, out):
            if array is not None and adapter_of(array).dtype_name(array) in FLOATS:
                dtype = adapter_of(array).dtype_name(array)
    if model is None and is_array(source):
        model = source
    adapter = adapter_of(model)
    adapter.check_dtype(dtype, model)
    return adapter, model, dtype


def beside(adapter: Adapter, array: Array, like: Array) -> Array:
    """`array` in the library and on the device of `like`; in NumPy, if that would change it."""
    own = adapter_of(array)
    if own is adapter:
        if adapter.same_device(array, like):
            return array
        if adapter.has_float64(like) or adapter.dtype_name(array) != "float64":
            return adapter.move(array, like)
    if not own.is_concrete(array):
        raise InvalidTypeError(
            f"a traced {own.name} array cannot be used with {adapter.name} arrays; "
            "pass all arrays in one library"
        )
    if own is not NUMPY:
        array = own.to_numpy(array)
    return adapter.from_numpy(array, like) if adapter.holds(array, like) else array


def table_for(adapter: Adapter, weights: Array, reader: Any) -> Array:
    """Weights that a sharded `reader` can use. Plain ones count as the same on every device."""
    if adapter_of(reader) is adapter and adapter.sharded(reader) and not adapter.sharded(weights):
        return adapter.spread(weights, reader, ())
    return weights


def as_positions(
    adapter: Adapter, positions: Any, like: Array, coordinates: int = 0, name: str = "positions"
) -> Array:
    if adapter.tracing() and not is_array(positions):
        positions = adapter.from_python(positions, like)
    positions = as_array(name, positions)
    own = adapter_of(positions)
    dtype = own.dtype_name(positions)
    if dtype not in FLOATS and not dtype.startswith(("int", "uint")):
        advice = "; for a padding mask, use positions_from_mask" if dtype == "bool" else ""
        raise InvalidTypeError(f"{name} must be integers or floats, got dtype {dtype}{advice}")
    if coordinates and (positions.ndim == 0 or positions.shape[-1] != coordinates):
        raise InvalidValueError(
            f"{name} has shape {tuple(positions.shape)}, but this scheme has {coordinates} axes, "
            f"so the last axis must hold {coordinates} coordinates; see grid_positions"
        )
    return beside(adapter, positions, like)


def consecutive(
    adapter: Adapter, start: Any, length: int, like: Array, axis: int | None = None
) -> Span | Array:
    """`length` positions from `start`: an integer, or an array of one for each batch row.

    `axis` is the sequence's axis in `like`, if it has one.
    """
    if _checks.is_integer(start):
        if isinstance(start, np.integer):
            start = int(start)
        if not adapter.tracing():
            _checks.position_range(start, start + max(length - 1, 0))
        return Span(start, length)
    if is_array(start) or isinstance(start, (list, tuple)):
        first = as_positions(adapter, start, like, name="start")
        own = adapter_of(first)
        if first.ndim <= 1 and own.dtype_name(first) not in FLOATS:
            return own.cast_index(first)[..., None] + own.arange(0, length, like, axis)
    raise InvalidTypeError(
        f"start must be an integer, or one for each row of the batch; got {_checks.show(start)}. "
        "For fractional positions, pass `positions`"
    )


def check_x(adapter: Adapter, x: Array, width: int, seq_axis: int) -> int:
    """Check embeddings or heads against a scheme's width, and return the sequence's axis."""
    dtype = adapter.dtype_name(x)
    if dtype not in FLOATS:
        advice = "; pass embeddings, not token ids" if "int" in dtype else ""
        raise InvalidTypeError(f"x has dtype {dtype}, not one of {', '.join(FLOATS)}{advice}")
    ndim: int = x.ndim
    if ndim < 2:
        raise InvalidValueError(
            f"x has shape {tuple(x.shape)}, but needs a sequence axis and a last axis of {width}; "
            "for a single token, pass x[None]"
        )
    if x.shape[-1] != width:
        raise InvalidValueError(
            f"x has shape {tuple(x.shape)}, but this encoding has width {width}; "
            "the last axis must equal it"
        )
    axis = _checks.integer("seq_axis", seq_axis)
    if not -ndim <= axis < ndim or axis % ndim == ndim - 1:
        raise InvalidValueError(
            f"seq_axis is {axis}, but x has shape {tuple(x.shape)}; "
            "name any axis but the last, which holds the channels"
        )
    return axis % ndim


def check_fit(name: str, shape: tuple[int, ...], x: Array, axis: int, rest: str = "") -> None:
    """Refuse per-position data unless its leading `shape` is (length,) or (batch or 1, length)."""
    length = x.shape[axis]
    batch = x.shape[batch_axis(axis)] if x.ndim > 2 else None
    if len(shape) == 1 and shape[0] == length:
        return
    batched = len(shape) == 2 and batch is not None and shape[1] == length
    if batched and (shape[0] == batch or shape[0] == 1):
        return
    wanted = f"({length},{rest})" + ("" if batch is None else f" or ({batch}, {length},{rest})")
    given = ", ".join(str(size) for size in shape)
    raise InvalidValueError(
        f"{name} of shape ({given},{rest}) cannot go with x of shape {tuple(x.shape)}, whose "
        f"sequence is axis {axis}; give shape {wanted}, or another seq_axis"
    )


def positions_for(
    adapter: Adapter, x: Array, axis: int, positions: Any, start: Any, coordinates: int = 0
) -> Span | Array:
    """The positions of x's tokens: those given, or else consecutive ones from `start`."""
    if positions is None:
        span = consecutive(adapter, start, x.shape[axis], x, axis)
        if not isinstance(span, Span):
            check_fit("positions from start", tuple(span.shape), x, axis)
        return span
    if not _checks.is_integer(start) or start != 0:
        raise InvalidValueError(
            f"both positions and start={_checks.show(start)} were given; "
            "add the start to the positions, or pass only one"
        )
    positions = as_positions(adapter, positions, x, coordinates)
    if coordinates:
        check_fit("positions", tuple(positions.shape[:-1]), x, axis, f" {coordinates}")
    else:
        check_fit("positions", tuple(positions.shape), x, axis)
    return positions
