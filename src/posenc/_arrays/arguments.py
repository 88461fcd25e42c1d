"""Checks of array arguments, and the rule for where a result goes."""

from typing import Any

import numpy as np

from posenc import _checks
from posenc._arrays import FLOATS, NUMPY, Adapter, Array, adapter_of, is_array
from posenc._errors import InvalidTypeError, InvalidValueError


def float_name(dtype: Any) -> str:
    """The name of a result dtype that is given as a string or in any library's own way."""
    name = dtype if isinstance(dtype, str) else str(dtype).rpartition(".")[2]
    if name not in FLOATS:
        try:
            name = np.dtype(dtype).name
        except (TypeError, ValueError):
            name = ""
    if name not in FLOATS:
        listed = ", ".join(FLOATS)
        raise InvalidTypeError(f"dtype must be one of {listed}; got {_checks.show(dtype)}")
    return name


def working_dtype(*dtypes: str) -> str:
    """The dtype to compute in: float32, unless one of the arrays is wider."""
    return "float64" if "float64" in dtypes else "float32"


def batch_axis(axis: int) -> int:
    """The batch is x's first axis, or its second where the sequence is the first."""
    return 1 if axis == 0 else 0


def as_array(name: str, value: Any) -> Array:
    """An array of any library as it is, and Python numbers as an ndarray."""
    if is_array(value):
        if adapter_of(value).is_sparse(value):
            raise InvalidTypeError(
                f"{name} is a sparse or nested tensor; pass a dense one, from to_dense() or "
                "to_padded_tensor(0), or packed tokens with positions_from_lengths"
            )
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


def resolve_result(
    source: Any = None, *, dtype: Any = None, like: Array = None, out: Array = None
) -> tuple[Adapter, Array, str]:
    """The library, an array on the device, and the dtype of a result."""
    for name, array in (("like", like), ("out", out)):
        if array is not None and not is_array(array):
            raise InvalidTypeError(
                f"{name} must be a NumPy, torch, JAX or MLX array, got {_checks.show(array)}"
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
    adapter.dtype(dtype, model)
    return adapter, model, dtype


def move_to(adapter: Adapter, array: Array, like: Array) -> Array:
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
    return adapter.from_numpy(array, like) if adapter.can_represent(array, like) else array


def replicate_for(adapter: Adapter, weights: Array, reader: Any) -> Array:
    """Weights that a sharded `reader` can use. Plain ones count as the same on every device."""
    needed = adapter_of(reader) is adapter and not adapter.is_sharded(weights)
    return adapter.shard_like(weights, reader, ()) if needed else weights


def for_lookup(weights: Array) -> Array:
    """Trained weights in float32 or better, so that repeated lookups sum their gradients in it."""
    adapter = adapter_of(weights)
    if adapter.needs_gradient(weights) and adapter.dtype_name(weights) in ("float16", "bfloat16"):
        return adapter.cast(weights, "float32")
    return weights


def as_array_for(adapter: Adapter, name: str, value: Any, like: Array) -> Array:
    """`as_array`, but a tensor while torch compiles, as it cannot look at an ndarray's dtype."""
    if adapter.is_tracing() and adapter_of(value) is NUMPY:
        value = adapter.from_numpy(np.asarray(value), like)
    return as_array(name, value)


def check_integers(array: Array, requirement: str) -> None:
    dtype = adapter_of(array).dtype_name(array)
    # An empty list becomes an array of floats.
    if not dtype.startswith(("int", "uint")) and 0 not in array.shape:
        raise InvalidTypeError(f"{requirement}, got dtype {dtype}")


def as_positions(
    adapter: Adapter, positions: Any, like: Array, coordinates: int = 0, name: str = "positions"
) -> Array:
    positions = as_array_for(adapter, name, positions, like)
    own = adapter_of(positions)
    dtype = own.dtype_name(positions)
    if dtype not in FLOATS and not dtype.startswith(("int", "uint")):
        advice = "; for a padding mask, use positions_from_mask" if dtype == "bool" else ""
        raise InvalidTypeError(f"{name} must be integers or floats, got dtype {dtype}{advice}")
    if coordinates and (positions.ndim == 0 or positions.shape[-1] != coordinates):
        advice = "see grid_positions"
        if positions.ndim > 1 and positions.shape[0] == coordinates:
            advice = f"permute the first axis to the end, with moveaxis({name}, 0, -1)"
        raise InvalidValueError(
            f"{name} has shape {tuple(positions.shape)}, but this scheme has {coordinates} axes, "
            f"so the last axis must hold {coordinates} coordinates; {advice}"
        )
    if own is NUMPY and adapter is not NUMPY and not adapter.is_on_cpu(like):
        check_range(positions)  # Once they are on the device, it is too late.
    return move_to(adapter, positions, like)


def check_range(positions: Array) -> None:
    """Refuse positions past 2^53, where they can be read at no cost."""
    adapter = adapter_of(positions)
    if adapter.is_on_cpu(positions):
        values = adapter.to_numpy(positions)
        if values.dtype.kind not in "iu":
            values = values[np.isfinite(values)]
        if values.size:
            _checks.position_range(values.min().item(), values.max().item())


def widen(positions: Array) -> Array:
    """Positions as signed integers or wide floats, whose sums neither wrap nor round."""
    own = adapter_of(positions)
    dtype = own.dtype_name(positions)
    if dtype in FLOATS:
        return own.cast(positions, "float64" if own.has_float64(positions) else "float32")
    wide = own.cast_index(positions)
    if dtype == "uint64" and own.is_on_cpu(positions) and (wide < 0).any():
        check_range(positions)
    return wide


def consecutive(
    adapter: Adapter, start: Any, length: int, like: Array, axis: int | None = None
) -> tuple[Array, int]:
    """`length` positions as (None, start), or as (array, 0) if each batch row has its own start.

    `axis` is the sequence's axis in `like`, if it has one.
    """
    if _checks.is_integer(start):
        start = int(start) if isinstance(start, np.integer) else start
        if not adapter.is_tracing():
            _checks.position_range(start, start + max(length - 1, 0))
        return None, start
    if is_array(start) or isinstance(start, (list, tuple)):
        first = as_positions(adapter, start, like, name="start")
        own = adapter_of(first)
        if first.ndim <= 1 and own.dtype_name(first) not in FLOATS:
            if own.is_on_cpu(first):
                _checks.check_fits((*first.shape, length), 8)
            return widen(first)[..., None] + own.arange(0, length, like, axis), 0
    raise InvalidTypeError(
        f"start must be an integer, or one for each row of the batch; got {_checks.show(start)}. "
        "For fractional positions, pass `positions`"
    )


def check_x(x: Array, width: int, seq_axis: int) -> int:
    """Check embeddings or heads against a scheme's width, and return the sequence's axis."""
    dtype = adapter_of(x).dtype_name(x)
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


def check_fit(name: str, shape: tuple[int, ...], x: Array, axis: int, columns: int = 0) -> None:
    """Refuse a shape other than (length,) or (batch or 1, length), then `columns` if not 0."""
    length, last = x.shape[axis], (columns,) if columns else ()
    wanted = [(length, *last)]
    if x.ndim > 2:
        wanted += [(1, length, *last), (x.shape[batch_axis(axis)], length, *last)]
    if not any(len(shape) == len(option) and shape == option for option in wanted):
        raise InvalidValueError(
            f"{name} of shape {shape} cannot go with x of shape {tuple(x.shape)}, whose sequence "
            f"is axis {axis}; give shape {' or '.join(map(str, wanted[::2]))}, or another seq_axis"
        )


def token_positions(
    x: Array, axis: int, positions: Any, start: Any, coordinates: int = 0
) -> tuple[Array, int]:
    """The positions of x's tokens, as `consecutive` gives them. Text has equal coordinates."""
    adapter = adapter_of(x)
    if positions is None:
        positions, start = consecutive(adapter, start, x.shape[axis], x, axis)
        if positions is not None:
            check_fit("positions from start", tuple(positions.shape), x, axis)
        if not coordinates:
            return positions, start
        line = adapter.arange(start, x.shape[axis], x, axis) if positions is None else positions
        # In torch 2.8, a DTensor stacked along axis -1 is divided along the wrong axis.
        return adapter_of(line).xp.stack([line] * coordinates, line.ndim), 0
    if not _checks.is_integer(start) or start != 0:
        raise InvalidValueError(
            f"both positions and start={_checks.show(start)} were given; "
            "add the start to the positions, or pass only one"
        )
    positions = as_positions(adapter, positions, x, coordinates)
    check_fit("positions", tuple(positions.shape), x, axis, coordinates)
    return positions, 0
