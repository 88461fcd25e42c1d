"""What a model's own code was seen to do with positions, and whether a reading accounts for it.

Each observation's `matches(scheme)` says whether that scheme, or that mechanism's name, is what was
seen.
"""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from configs.agreement import RELATIVE

from posenc import ALiBi, Learned, RoPE, Sinusoidal
from posenc.schemes.relative import Relative


def _numbers(values):
    return np.asarray(values.detach().double() if hasattr(values, "detach") else values, float)


def _close(ours, theirs, scheme, positions):
    """Peers compute their angles in float32, so the bound grows with the largest one."""
    angle = (np.abs(positions).max() + abs(getattr(scheme, "offset", 0))) * scheme.frequencies.max()
    bound = RELATIVE * np.abs(theirs).max() * (1 + angle)
    return ours.shape == theirs.shape and np.abs(ours - theirs).max() <= bound


def _has_coordinates(scheme, positions):
    return positions.shape[1:] == ((scheme.axes._count(),) if scheme.axes else ())


@dataclass
class Table:
    """A trained table with this shape, of which the first position reads the row `offset`."""

    shape: tuple
    offset: int = 0

    def matches(self, scheme):
        sides = [side for side in self.shape if side > 1] or [1]
        return (
            isinstance(scheme, Learned)
            and scheme.dim in (self.shape[-1], *sides[: len(self.shape) > 3])
            and (scheme.size * scheme.dim, scheme.offset) == (math.prod(sides), self.offset)
        )


@dataclass
class Rows:
    """Fixed `values`, (tokens, dim), for `positions` of shape (tokens,) or (tokens, axes)."""

    positions: Any = field(repr=False)
    values: Any = field(repr=False)

    def matches(self, scheme):
        positions, values = _numbers(self.positions), _numbers(self.values)
        if not (isinstance(scheme, Sinusoidal) and _has_coordinates(scheme, positions)):
            return False
        return _close(scheme(positions, dtype="float64"), values, scheme, positions)


@dataclass
class Rotation:
    """One head's queries `before` and `after`, of shape (tokens, dim), at `positions`."""

    positions: Any = field(repr=False)
    before: Any = field(repr=False)
    after: Any = field(repr=False)

    def matches(self, scheme):
        positions, before, after = map(_numbers, (self.positions, self.before, self.after))
        if not (isinstance(scheme, RoPE) and _has_coordinates(scheme, positions)):
            return False
        fits = scheme.dim == before.shape[-1]
        return fits and _close(scheme(before, positions), after, scheme, positions)


@dataclass
class Index:
    """The row, in a table of `rows`, that each of some consecutive tokens reads for each other."""

    rows: int
    index: Any = field(repr=False)

    def matches(self, scheme):
        index = _numbers(self.index)
        if not (isinstance(scheme, Relative) and scheme._row_count == self.rows):
            return False
        fits = scheme._max_length in (None, len(index))
        return fits and np.array_equal(scheme.index(len(index)), index)


@dataclass
class Slopes:
    """The bias of each head for one step of distance."""

    slopes: Any = field(repr=False)

    def matches(self, scheme):
        slopes = _numbers(self.slopes).ravel()
        is_alike = isinstance(scheme, ALiBi) and scheme.slopes.shape == slopes.shape
        return is_alike and np.allclose(scheme.slopes, slopes, rtol=RELATIVE, atol=0)


@dataclass
class Swept:
    """A RoPE that the sweep in tests/configs holds to the model's code."""

    rope: RoPE

    def matches(self, scheme):
        return scheme == self.rope


@dataclass
class Mechanism:
    """A mechanism that is not a scheme. The probe has checked that it is what the name says."""

    name: str
    # Most convolutions only make features, so a reading need not name one.
    optional: bool = False

    def matches(self, scheme):
        return scheme == self.name


def assert_accounts_for(reading, seen):
    """All that was seen is in the reading, and all that is in the reading was seen."""
    claims = dict(reading.schemes) | {name: name.split(".")[-1] for name in reading.mechanisms}
    faults, confirmed = [], set()
    for place, observation in seen:
        if observation is None:
            faults.append(f"no probe explains {place}")
            continue
        matched = {name for name, claim in claims.items() if observation.matches(claim)}
        confirmed |= matched
        if not (matched or getattr(observation, "optional", False)):
            faults.append(f"the reading lacks {place}: {observation}")
    faults += [f"the model lacks {name}: {claims[name]}" for name in claims.keys() - confirmed]
    assert not faults, "; ".join(dict.fromkeys(faults))
