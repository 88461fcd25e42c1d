"""Loads checkpoints that store frequencies, such as `inv_freq`, or cosine and sine tables."""

import contextlib
import itertools
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch

from posenc._arrays import Floats
from posenc._errors import InvalidValueError, PosencError
from posenc.analysis.identify.noise import UNIT, Noise
from posenc.analysis.rounding import round_to
from posenc.schemes.base import LAYOUTS, Periodic
from posenc.schemes.rope import RoPE
from posenc.torch.old_keys import (
    LoadingModule,
    RotaryModule,
    SinusoidalModule,
    Tensors,
    has_rows,
    old_tensors,
    to_delete,
)

_NAME = re.compile(r"freq|theta|div_term|(^|_)(cos|sin)(ines?)?($|_)", re.IGNORECASE)
# The spacing of float16's smallest values.
_SUBNORMAL = 2.0**-24

# Sets of keyword arguments for `dataclasses.replace`.
Changes = list[dict[str, Any]]


class _Stored(NamedTuple):
    """Frequencies, of shape (columns,), or a table of shape (positions, columns)."""

    values: Floats
    unit: float  # the relative error of the format that holds them


class _ModuleKind(NamedTuple):
    """What differs between the checks for the two modules."""

    name: str
    # From the module's scheme and the number of stored rows: the schemes whose values are accepted.
    stored_forms: Callable[[Any, int], list[Periodic]]
    # From the module's scheme and the number of stored pairs: the other settings worth trying.
    changes: Callable[[Any, int], Changes]


def _rope_forms(rope: RoPE, rows: int) -> list[Periodic]:
    """A checkpoint may hold the scaled values, or those from before the model was extended."""
    return [rope, rope.for_length(rows), rope._unscaled()] if rope.scaling else [rope]


def _rope_changes(rope: RoPE, pairs: int) -> Changes:
    width = {"dim": max(rope.dim, 2 * pairs), "rotary_dim": 2 * pairs}
    return [{}, width, *({**width, "layout": layout} for layout in LAYOUTS)]


_ROTARY = _ModuleKind("RotaryEmbedding", _rope_forms, _rope_changes)
_SINUSOIDAL = _ModuleKind(
    "PositionalEncoding", lambda scheme, _: [scheme], lambda _, pairs: [{}, {"dim": 2 * pairs}]
)


def drop_old_angles(module: RotaryModule, state_dict: dict[str, Any], prefix: str) -> None:
    """Check that the stored frequencies and tables match the module, and then remove them."""
    scheme = module.scheme
    found = _frequencies(module, state_dict, prefix)
    # A grid's table cannot be checked, because the positions of its rows are unknown.
    if scheme.axes is None:
        for key, tensor in old_tensors(module, state_dict, prefix).items():
            if has_rows(tensor) and (
                _NAME.search(key.removeprefix(prefix)) or _looks_like_angles(tensor)
            ):
                found[key] = tensor
    options = "" if module.seq_axis == -2 else f", seq_axis={module.seq_axis}"
    _check(found, scheme, _ROTARY, options)
    for key in found:
        del state_dict[key]


def check_frequencies(
    module: SinusoidalModule, state_dict: dict[str, Any], prefix: str
) -> list[str]:
    """Check that the stored frequencies match the module, and return their keys."""
    found = _frequencies(module, state_dict, prefix)
    _check(found, module.scheme, _SINUSOIDAL, module._options())
    return list(found)


def _looks_like_angles(table: torch.Tensor) -> bool:
    """Whether the first row is constant and the last is not, as in angles from position 0."""
    rows = _parts(table)[0]
    return not rows.is_meta and len(rows[0].unique()) == 1 < len(rows[-1].unique())


def _frequencies(module: LoadingModule, state_dict: dict[str, Any], prefix: str) -> Tensors:
    """The stored vectors that are named like frequencies, or that decrease from 1 like them."""

    def falls(vector: torch.Tensor) -> bool:
        return not vector.is_meta and bool(vector[0] == 1 and (vector.diff() < 0).all())

    return {
        key: tensor
        for key, tensor in old_tensors(module, state_dict, prefix).items()
        if tensor.numel() > 1 and tensor.is_floating_point() and not has_rows(tensor)
        if _NAME.search(key.removeprefix(prefix)) or (tensor.numel() > 2 and falls(tensor.ravel()))
    }


def _check(found: Tensors, scheme: Periodic, kind: _ModuleKind, options: str) -> None:
    """Raise if the tensors do not match `scheme`. The error names a module that would match."""
    stored = {
        key: [_as_stored(part) for part in _parts(tensor)]
        for key, tensor in found.items()
        if not tensor.is_meta
    }
    wrong = [key for key, parts in stored.items() if not _agree(parts, scheme, kind)]
    if not wrong:
        return
    parts = [part for parts in stored.values() for part in parts]
    fitting = next(
        (each for each in _guesses(parts, scheme, kind) if _agree(parts, each, kind)), None
    )
    ignore = f"to use this module's values all the same, {to_delete(wrong)}"
    if fitting is None:
        raise InvalidValueError(
            f"the checkpoint's {wrong[0]} does not hold the values of {scheme}, nor those of "
            f"another base: it was scaled, trained, or computed in half precision; {ignore}"
        )
    raise InvalidValueError(
        f"the checkpoint's {wrong[0]} belongs to {fitting}, but this module computes {scheme}; "
        f"{ignore}; to keep the model as it was trained, build it as "
        f"{kind.name}({fitting._call(qualified=True)}{options})"
    )


def _parts(tensor: torch.Tensor) -> list[torch.Tensor]:
    """Split a tensor that holds both cosines and sines. Any other gives one vector or table."""
    if not has_rows(tensor):
        return [tensor.ravel()]
    tensor = (
        torch.view_as_real(tensor.resolve_conj()) if tensor.is_complex() else tensor
    ).squeeze()
    if tensor.ndim == 3 and tensor.shape[-1] == 2:
        return list(tensor.unbind(-1))
    return [tensor.flatten(1)]


def _as_stored(tensor: torch.Tensor) -> _Stored:
    # A model that was cast to half precision and back has float32 tensors with coarser values.
    values = tensor.detach().cpu().double().numpy()
    coarse = (name for name in ("bfloat16", "float16") if (round_to(values, name) == values).all())
    return _Stored(values, UNIT[next(coarse, "float32")])


def _agree(parts: list[_Stored], scheme: Periodic, kind: _ModuleKind) -> bool:
    """Whether each part holds the values of the scheme, in one of the forms it can be stored in."""
    longest = max(len(part.values) if part.values.ndim > 1 else 1 for part in parts)
    forms = kind.stored_forms(scheme, longest)
    return all(any(_holds(part, form) for form in forms) for part in parts)


def _holds(stored: _Stored, scheme: Periodic) -> bool:
    """Whether the values are the scheme's, within the errors of float32 and of their storage."""
    values, unit = stored
    frequencies, columns = scheme.frequencies, values.shape[-1]
    if columns == 2 * len(frequencies):
        # There is a column for each channel, so the layout is checked too.
        frequencies = (np.tile if scheme.layout == "half" else np.repeat)(frequencies, 2)
    drift = Noise(0, "float32").drift(frequencies)
    if values.ndim == 1 and scheme._axes and len(frequencies) % columns == 0:
        values = np.tile(values, len(frequencies) // columns)  # The axes share one vector.
    if values.shape[-1] != len(frequencies):
        return False

    def near(exact: Floats, tolerance: Floats) -> bool:
        return bool((np.abs(values - exact) <= unit * np.abs(exact) + tolerance + _SUBNORMAL).all())

    if values.ndim == 1:
        return near(frequencies, drift)
    positions = np.arange(len(values))[:, None]
    angles, tolerance = positions * frequencies, positions * drift
    gain = scheme._gain
    sinusoids = (gain * function(angles) for function in (np.cos, np.sin))
    sinusoid_tolerance = gain * (tolerance + 8 * UNIT["float32"])
    return near(angles, tolerance) or any(near(exact, sinusoid_tolerance) for exact in sinusoids)


def _guesses(parts: list[_Stored], scheme: Periodic, kind: _ModuleKind) -> Iterator[Periodic]:
    """Schemes like this one with the width and base that the values suggest, roundest first."""
    for values, _ in parts:
        # In a table of sines or angles, the row of position 1 gives the frequencies.
        rows = [values] if values.ndim == 1 else [np.arcsin(values[1].clip(-1, 1)), values[1]]
        for row in rows if values.ndim == 1 or not values[0].any() else ():
            frequencies = np.unique(row[row > 0])[::-1]
            pairs = len(frequencies)
            with np.errstate(all="ignore"):
                bases = [
                    (frequencies[0] / frequencies[i]) ** (pairs / i)
                    for i in (pairs - 1, 1)
                    if 0 < i < pairs
                ]
            changes = kind.changes(scheme, pairs)
            for digits, base in itertools.product(range(7), bases):
                yield from _variants(scheme, float(f"{base:.{digits}e}"), changes)


def _variants(scheme: Periodic, base: float, changes: Changes) -> Iterator[Periodic]:
    for change in changes:
        with contextlib.suppress(PosencError):
            yield replace(scheme, base=base, **change)
