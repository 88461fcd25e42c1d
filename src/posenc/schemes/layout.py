"""The move of trained weights from one RoPE layout to the other."""

import numpy as np

from posenc import _checks
from posenc._arrays import Array, adapter_of
from posenc._arrays.arguments import as_array
from posenc._errors import InvalidTypeError, InvalidValueError
from posenc.schemes.rope import RoPE
from posenc.schemes.sinusoidal import LAYOUTS


def convert_layout(weight: Array, rope: RoPE, layout: str, *, axis: int = 0) -> Array:
    """Permute a query or key projection that was trained with `rope`, to be used with `layout`.

    Attention scores stay the same once both projections are converted, with their biases and any
    per-channel norm weights. `axis` holds the output channels, of any number of heads: 0 for a
    torch `Linear`, and −1 for a Flax kernel.

    >>> convert_layout([0, 1, 2, 3], RoPE(4, layout="interleaved"), "half").tolist()
    [0, 2, 1, 3]
    """
    if not isinstance(rope, RoPE):
        raise InvalidTypeError(
            f"rope must be the RoPE that the weights were trained with, got {_checks.show(rope)}"
        )
    layout = _checks.choice("layout", layout, LAYOUTS)
    weight = as_array("weight", weight)
    axis = _checks.integer("axis", axis, -weight.ndim, weight.ndim - 1)
    channels = weight.shape[axis]
    if channels % rope.dim:
        raise InvalidValueError(
            f"weight has shape {tuple(weight.shape)}, and axis {axis} is not a whole number of "
            f"heads of width {rope.dim}; set `axis` to the output channels"
        )
    adapter = adapter_of(weight)
    arguments = (channels, rope.dim, rope._waves.width, rope.layout, layout)
    return adapter.take(weight, adapter.constants(_order, arguments, weight)[0], axis)


def _order(channels: int, dim: int, rotary_dim: int, source: str, layout: str) -> tuple[Array]:
    order = np.arange(channels, dtype=np.int64).reshape(-1, dim)
    if source != layout and channels:
        shape = (len(order), 2, -1) if source == "half" else (len(order), -1, 2)
        turning = order[:, :rotary_dim].reshape(shape).swapaxes(1, 2)
        order[:, :rotary_dim] = turning.reshape(len(order), rotary_dim)
    return (order.ravel(),)
