"""The JAX adapter."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import NamedSharding, PartitionSpec

from posenc._arrays.numpy import NUMPY, Adapter, Array, MakeConstants, host_constants
from posenc._errors import InvalidTypeError


@functools.cache
def _jitted(function: Callable[..., Array], static: int) -> Any:
    return jax.jit(function, static_argnums=range(static))


def _sharding(array: Array) -> Any:
    """The sharding that JAX will not infer: that of a concrete array, or one on explicit axes."""
    if isinstance(array, jax.core.Tracer):
        sharding = getattr(jax.typeof(array), "sharding", None)
    else:
        sharding = array.sharding
    return sharding if isinstance(sharding, NamedSharding) and any(sharding.spec) else None


def _spec(array: Array) -> tuple[Any, ...]:
    sharding = _sharding(array)
    spec = () if sharding is None else tuple(sharding.spec)
    return (*spec, *[None] * (array.ndim - len(spec)))


def _following(like: Array, axes: Sequence[int | None]) -> Any:
    spec = [None if axis is None else _spec(like)[axis] for axis in axes]
    return NamedSharding(_sharding(like).mesh, PartitionSpec(*spec))


def _iota(length: int, sharding: Any, *, traced: bool) -> Array:
    """0 to length − 1, of which each device builds only its own part."""
    dtype = jax.dtypes.canonicalize_dtype(int)
    if not traced:
        return jax.make_array_from_callback(
            (length,), sharding, lambda part: np.arange(*part[0].indices(length), dtype=dtype)
        )
    if sharding.mesh.explicit_axes:
        return jax.lax.broadcasted_iota(dtype, (length,), 0, out_sharding=sharding)
    return jax.lax.with_sharding_constraint(jnp.arange(length), sharding)


class Jax(Adapter):
    name = "JAX"
    xp = jnp

    def dtype(self, name: str, like: Array = None) -> Any:
        if name == "float64" and not self.has_float64(None):
            raise InvalidTypeError(
                "dtype is float64, which JAX has switched off; use float32, or call "
                'jax.config.update("jax_enable_x64", True)'
            )
        return jnp.dtype(name)

    def from_numpy(self, array: Array, like: Array) -> Array:
        return self.move(jnp.asarray(array), like)

    def can_represent(self, array: Array, like: Array) -> bool:
        narrow = jax.dtypes.canonicalize_dtype(array.dtype)
        with np.errstate(over="ignore"):
            return bool(narrow == array.dtype or (array.astype(narrow) == array).all())

    def arange(self, start: int, length: int, like: Array, axis: int | None = None) -> Array:
        if not self.has_float64(like) and not -(2**31) <= start < 2**31 - max(length - 1, 0):
            return NUMPY.arange(start, length, None)
        if axis is not None and self.is_sharded(like):
            return (
                _iota(length, _following(like, [axis]), traced=not self.is_concrete(like)) + start
            )
        return self.move(jnp.arange(length) + start, like)

    def constants(self, make: MakeConstants, arguments: Any, like: Array) -> tuple[Array, ...]:
        # JAX remembers how it narrowed an ndarray, even once float64 is switched on or off.
        arrays = host_constants(make, arguments)
        return tuple(jnp.asarray(a.astype(jax.dtypes.canonicalize_dtype(a.dtype))) for a in arrays)

    def check_writable(self, out: Array) -> None:
        raise InvalidTypeError("out cannot be a JAX array, which is immutable; leave it out")

    def is_concrete(self, array: Array) -> bool:
        return not isinstance(array, jax.core.Tracer)

    def is_on_cpu(self, array: Array) -> bool:
        return (
            self.is_concrete(array)
            and array.is_fully_addressable
            and all(device.platform == "cpu" for device in array.devices())
        )

    def has_float64(self, like: Array) -> bool:
        return bool(jax.dtypes.canonicalize_dtype(np.float64) == np.float64)

    def is_sharded(self, array: Array) -> bool:
        return _sharding(array) is not None

    def shard_like(self, array: Array, like: Array, axes: Sequence[int | None]) -> Array:
        if not self.is_sharded(like):
            return array
        sharding = _following(like, axes)
        if self.is_concrete(like) and self.is_concrete(array):
            return jax.device_put(array, sharding)
        if sharding.mesh.explicit_axes:
            return jax.sharding.reshard(array, sharding)
        return jax.lax.with_sharding_constraint(array, sharding)

    def map_positions(self, function: Any, arguments: tuple[Any, ...], positions: Array) -> Array:
        # Outside `jit` too this is one launch, whose constants are already on the device.
        return _jitted(function, 1 + len(arguments))(self, *arguments, positions)

    def move(self, array: Array, like: Array) -> Array:
        if (
            self.is_concrete(like)
            and self.is_concrete(array)
            and like.committed
            and len(like.devices()) == 1
        ):
            return jax.device_put(array, next(iter(like.devices())))
        return array

    def needs_gradient(self, *arrays: Array) -> bool:
        return not all(map(self.is_concrete, arrays))

    def memory_of(self, array: Array) -> None:
        return None

    def is_plain(self, array: Array) -> bool:
        return False

    def contiguous(self, array: Array) -> Array:
        return array

    def has_windows(self, like: Array) -> bool:
        return False

    def cast(self, array: Array, dtype: str) -> Array:
        return array.astype(self.dtype(dtype))

    def cast_index(self, array: Array) -> Array:
        return array.astype(int)

    def materialize(self, array: Array) -> Array:
        # XLA's CPU compiler drops barriers before it fuses, and copies `sin`, which it takes for
        # cheap, into each reader. It never copies a division, so divide by a 1 that it cannot see.
        return jax.lax.optimization_barrier(array / jnp.where(jnp.isnan(array), array, 1))

    def take(self, array: Array, index: Array, axis: int) -> Array:
        axis %= array.ndim
        selected = array.at[(slice(None),) * axis + (index,)]
        for operand in (array, index):
            if self.is_sharded(operand) and _sharding(operand).mesh.explicit_axes:
                spec = PartitionSpec(*_spec(array)[:axis], *_spec(index), *_spec(array)[axis + 1 :])
                return selected.get(out_sharding=NamedSharding(_sharding(operand).mesh, spec))
        return selected.get()

    def rows_from(self, table: Array, first: int, count: int) -> Array:
        # To slice for a sharded sum, XLA divides the whole table and then sends rows about.
        return self.take(table, first + jnp.arange(count), 0)

    def affine(self, digits: Array, matrix: Array, origin: Array) -> Array:
        product = jnp.matmul(digits, matrix, precision=jax.lax.Precision.HIGHEST)
        return product + origin


JAX = Jax()
