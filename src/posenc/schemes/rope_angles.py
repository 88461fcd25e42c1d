"""The angles of a rotation that is not by position: those given to `rotate`, and a shift's."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from posenc import _checks, _kernels
from posenc._arrays import FLOATS, Array, adapter_of
from posenc._arrays import arguments as arrays
from posenc._errors import InvalidTypeError, InvalidValueError
from posenc._kernels.array import HALF, Table
from posenc._plan import Description


def check_angles(cos: Any, sin: Any, pairs: int, xs: Sequence[Array], axis: int) -> list[Array]:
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


def shift_table(description: Description, delta: Any, xs: Sequence[Array], axis: int) -> Table:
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
