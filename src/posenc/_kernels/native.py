"""The engine's way into the native kernel. Each function returns None where it cannot be used."""

from collections.abc import Sequence
from typing import Any

from posenc._arrays import FLOATS, Adapter, Array, adapter_of
from posenc._kernels import cpu, shortcut
from posenc._kernels.combine import angles_dtype
from posenc._kernels.hosts import Host, host_of
from posenc._kernels.kernel_plan import kernel_plan
from posenc._plan import Span, Waves, rows_shape


def rows(
    adapter: Adapter,
    waves: Waves,
    positions: Span | Array,
    dtype: str,
    like: Array,
    out: Array,
) -> Array:
    host = host_of(like)
    if host is None:
        return None
    at = positions.start if isinstance(positions, Span) else _describe_positions(host, positions)
    if at is None:
        return None
    plan, job = kernel_plan(waves.key, waves.length), cpu.kernel().rows
    if out is not None and job(plan, at, host.describe(out), False, host.threads()):
        host.mark_written([out])
        return out
    # A strided or unaligned `out` goes through a copy, to get the same bits as any other.
    written, result = host.empty(rows_shape(waves, positions), dtype)
    if not job(plan, at, written, True, host.threads()):
        return None
    return result if out is None else adapter.assign(out, result)


def add(adapter: Adapter, waves: Waves, x: Array, positions: Span | Array, axis: int) -> Array:
    host = host_of(x)
    if host is None or host.needs_gradient(positions):
        return None
    if not host.needs_gradient(x):
        return shortcut.add(waves, x, *_where(positions), axis)
    from posenc._kernels.gradients import Shift

    total = shortcut.add(waves, x.detach(), *_where(positions), axis)
    return None if total is None else Shift.apply(x, [total])


def rotate(
    adapter: Adapter,
    waves: Waves,
    interleaved: bool,
    xs: Sequence[Array],
    positions: Span | Array,
    axis: int,
    outs: Sequence[Array] | None,
) -> Any:
    host = host_of(xs[0])
    if host is None or host.needs_gradient(positions):
        return None
    if not any(map(host.needs_gradient, xs)):
        dim, at, out = xs[0].shape[-1], _where(positions), outs and tuple(outs)
        return shortcut.rotate(waves, dim, interleaved, tuple(xs), *at, axis, out, checked=True)
    # The backward pass needs the angles again, so they are kept as a table.
    table = rows(adapter, waves, positions, angles_dtype(adapter, xs), xs[0], None)
    if table is None:
        return None
    cos, sin = adapter.halves(table)
    return rotate_by(adapter, interleaved, xs, cos, sin, axis, outs)


def rotate_by(
    adapter: Adapter,
    interleaved: bool,
    xs: Sequence[Array],
    cos: Array,
    sin: Array,
    axis: int,
    outs: Sequence[Array] | None,
) -> Any:
    host = host_of(xs[0])
    if host is None or host.needs_gradient(cos) or host.needs_gradient(sin):
        return None
    if not any(map(host.needs_gradient, xs)):
        pairs, dim, out = cos.shape[-1], xs[0].shape[-1], outs and tuple(outs)
        return shortcut.rotate_by(
            pairs, dim, interleaved, tuple(xs), cos, sin, axis, out, checked=True
        )
    if outs is not None or not all(map(host_of, (*xs, cos, sin))):
        return None
    from posenc._kernels.gradients import Rotation

    return Rotation.apply(interleaved, axis, cos, sin, *xs)


def windows(adapter: Adapter, line: Array, rows: int, columns: int) -> Array:
    """result[head, row, column] = line[head, rows − 1 − row + column]."""
    host = host_of(line)
    if host is None:
        return None
    if host.needs_gradient(line):
        from posenc._kernels.gradients import Windows

        result = windows(adapter, line.detach(), rows, columns)
        return None if result is None else Windows.apply(line, [result])
    line = adapter.contiguous(line)
    written, result = host.empty((len(line), rows, columns), adapter.dtype_name(line))
    done = cpu.kernel().windows(host.describe(line), written, host.threads())
    return result if done else None


def _where(positions: Span | Array) -> tuple[Array, int]:
    return (None, positions.start) if isinstance(positions, Span) else (positions, 0)


def _describe_positions(host: Host, positions: Array) -> Any:
    """Positions of a type or a layout that the kernel does not read are copied into one it does."""
    own = adapter_of(positions)
    if host.needs_gradient(positions) or not own.is_on_cpu(positions):
        return None
    name = own.dtype_name(positions)
    if name in ("int64", "int32", "float64", "float32") and hasattr(positions, "data_ptr"):
        view = host.describe(positions)
        if view is not None and positions.ndim <= 8:
            return view
    values = own.to_numpy(positions)
    if name == "uint64" and values.size and values.max() >= 2**63:
        return None
    wide = "float64" if name in FLOATS else "int64"
    return values.astype(wide, order="C", subok=False, copy=not values.flags.aligned).reshape(-1)
