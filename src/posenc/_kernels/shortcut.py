"""Calls into the native kernel that need no checks beforehand.

The kernel declines all that it does not take, wrong arguments included, and these functions then
return None. So a scheme tries them first: for one token, checks in Python cost more than the work.
"""

from typing import Any

from posenc._arrays import Array
from posenc._kernels import cpu
from posenc._kernels.hosts import Host, host_of
from posenc._kernels.kernel_plan import kernel_plan
from posenc._plan import Waves

# As in kernel.h. The interleaved rotation follows the half one.
_ADD, _ROTATE = 0, 1
_FRESH, _CHECKED, _UNCHECKED = range(3)


def table(waves: Waves, size: Any, start: Any, dtype: Any, like: Any) -> Array:
    host = host_of(like)
    if host is None or type(size) is not int or type(start) is not int:
        return None
    if not 0 < size < 2**31 or waves.coordinates:
        return None
    return _rows(host, waves, start, (size, waves.width), host.float_name(dtype, like))


def rows(waves: Waves, positions: Any, dtype: Any, like: Any) -> Array:
    host = host_of(positions if like is None else like)
    at = None if host is None or waves.coordinates else host.describe(positions)
    if host is None or at is None:
        return None
    shape = (*positions.shape, waves.width)
    return _rows(host, waves, at, shape, host.float_name(dtype, like))


def add(waves: Waves, x: Any, positions: Any, start: Any, axis: Any) -> Array:
    host = host_of(x)
    if host is None or type(start) is not int or (start and positions is not None):
        return None
    fresh = host.with_result(x)
    if fresh is None:
        return None
    read, written, result = fresh
    done = cpu.kernel().apply_at(
        _ADD,
        [read],
        [written],
        waves.width,
        axis,
        kernel_plan(waves.key, waves.length),
        start if positions is None else host.describe(positions),
        waves.coordinates,
        _FRESH,
        host.threads(),
    )
    return result if done else None


def rotate(
    waves: Waves,
    dim: int,
    interleaved: bool,
    x: Any,
    positions: Any,
    start: Any,
    axis: Any,
    out: Any = None,
    checked: bool = False,
) -> Any:
    """`x` is an array or a tuple, and so is `out`. `checked` vouches that it overlaps nothing."""
    host = host_of(x[0] if type(x) is tuple and x else x)
    if host is None or type(start) is not int or (start and positions is not None):
        return None
    at = start if positions is None else host.describe(positions)
    angles = kernel_plan(waves.key, waves.length), at, waves.coordinates
    return _turn(host, cpu.kernel().apply_at, interleaved, dim, x, axis, angles, out, checked)


def rotate_by(
    pairs: int,
    dim: int,
    interleaved: bool,
    x: Any,
    cos: Any,
    sin: Any,
    axis: Any,
    out: Any = None,
    checked: bool = False,
) -> Any:
    host = host_of(x[0] if type(x) is tuple and x else x)
    if host is None:
        return None
    angles = host.describe(cos), host.describe(sin), pairs
    return _turn(host, cpu.kernel().apply_by, interleaved, dim, x, axis, angles, out, checked)


def _rows(host: Host, waves: Waves, at: Any, shape: tuple[int, ...], dtype: str | None) -> Array:
    if dtype is None:
        return None
    written, result = host.empty(shape, dtype)
    plan = kernel_plan(waves.key, waves.length)
    return result if cpu.kernel().rows(plan, at, written, True, host.threads()) else None


def _turn(
    host: Host,
    job: Any,
    interleaved: bool,
    dim: int,
    x: Any,
    axis: Any,
    angles: tuple[Any, Any, int],
    out: Any,
    checked: bool,
) -> Any:
    xs = x if type(x) is tuple else (x,)
    outs = out if xs is x else (out,)
    if out is not None and (type(outs) is not tuple or len(outs) != len(xs)):
        return None
    read, written, results = [], [], []
    for i, array in enumerate(xs):
        views = host.with_result(array) if out is None else host.with_out(array, outs[i])
        if views is None:
            return None
        read.append(views[0])
        written.append(views[1])
        results.append(views[2])
    known = _FRESH if out is None else _CHECKED if checked else _UNCHECKED
    if not job(_ROTATE + interleaved, read, written, dim, axis, *angles, known, host.threads()):
        return None
    if out is not None:
        host.mark_written(results)
    return tuple(results) if xs is x else results[0]
