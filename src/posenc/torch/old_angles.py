"""Checkpoints that stored frequencies, as `inv_freq`, or tables of their cosines and sines."""

import contextlib
import itertools
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch

from posenc._arrays import Floats
from posenc._errors import InvalidValueError, PosencError
from posenc.analysis.identify.noise import UNIT, Noise
from posenc.analysis.rounding import round_to
from posenc.schemes.rope import RoPE
from posenc.schemes.sinusoidal import LAYOUTS, Sinusoidal
from posenc.torch.old_keys import Tensors, has_rows, old_tensors, to_delete
from posenc.torch.rotary import RotaryEmbedding
from posenc.torch.sinusoidal import PositionalEncoding

_NAME = re.compile(r"freq|theta|div_term|(^|_)(cos|sin)(ines?)?($|_)", re.IGNORECASE)
# The spacing of float16's smallest values.
_SUBNORMAL = 2.0**-24


class _Stored(NamedTuple):
    """Frequencies, of shape (columns,), or a table of shape (positions, columns)."""

    values: Floats
    unit: float  # the relative error of the format that holds them


def drop_old_angles(module: RotaryEmbedding, state_dict: dict[str, Any], prefix: str) -> None:
    """Remove the stored frequencies and tables, once they are known to be the module's."""
    scheme = module.scheme
    found = _frequencies(module, state_dict, prefix)
    # The rows of a grid's table do not say what positions they are.
    if scheme.axes is None:
        for key, tensor in old_tensors(module, state_dict, prefix).items():
            if has_rows(tensor) and (_NAME.search(key.removeprefix(prefix)) or _turns(tensor)):
                found[key] = tensor
    options = "" if module.seq_axis == -2 else f", seq_axis={module.seq_axis}"
    _check(found, scheme, "RotaryEmbedding", options)
    for key in found:
        del state_dict[key]


def check_frequencies(
    module: PositionalEncoding, state_dict: dict[str, Any], prefix: str
) -> list[str]:
    """The keys of the stored frequencies, once they are known to be the module's."""
    found = _frequencies(module, state_dict, prefix)
    _check(found, module.scheme, "PositionalEncoding", module._options())
    return list(found)


def _turns(table: torch.Tensor) -> bool:
    """Whether all columns start alike and then part, as the pairs do from position 0."""
    rows = _parts(table)[0]
    return not rows.is_meta and len(rows[0].unique()) == 1 < len(rows[-1].unique())


def _frequencies(module: torch.nn.Module, state_dict: dict[str, Any], prefix: str) -> Tensors:
    """The vectors with a name of frequencies, or that fall from 1 as frequencies do."""

    def falls(vector: torch.Tensor) -> bool:
        return not vector.is_meta and bool(vector[0] == 1 and (vector.diff() < 0).all())

    return {
        key: tensor
        for key, tensor in old_tensors(module, state_dict, prefix).items()
        if tensor.numel() > 1 and tensor.is_floating_point() and not has_rows(tensor)
        if _NAME.search(key.removeprefix(prefix)) or (tensor.numel() > 2 and falls(tensor.ravel()))
    }


def _check(found: Tensors, scheme: RoPE | Sinusoidal, name: str, options: str) -> None:
    """Refuse tensors that are not those of `scheme`, and say what module they belong to."""
    stored = {
        key: [_as_stored(part) for part in _parts(tensor)]
        for key, tensor in found.items()
        if not tensor.is_meta
    }
    wrong = [key for key, parts in stored.items() if not _agree(parts, scheme)]
    if not wrong:
        return
    parts = [part for parts in stored.values() for part in parts]
    fitting = next((each for each in _guesses(parts, scheme) if _agree(parts, each)), None)
    ignore = f"to use this module's values all the same, {to_delete(wrong)}"
    if fitting is None:
        raise InvalidValueError(
            f"the checkpoint's {wrong[0]} does not hold the values of {scheme}, nor those of "
            f"another base: it was scaled, trained, or computed in half precision; {ignore}"
        )
    raise InvalidValueError(
        f"the checkpoint's {wrong[0]} belongs to {fitting}, but this module computes {scheme}; "
        f"{ignore}; to keep the model as it was trained, build it as "
        f"{name}({fitting._call(qualified=True)}{options})"
    )


def _parts(tensor: torch.Tensor) -> list[torch.Tensor]:
    """A vector, a table, or the cosines and the sines of a table that holds both."""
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


def _agree(parts: list[_Stored], scheme: RoPE | Sinusoidal) -> bool:
    """Whether all are the scheme's, with its scaling or from before it was extended."""
    schemes = [scheme]
    if isinstance(scheme, RoPE) and scheme.scaling:
        longest = max(len(part.values) if part.values.ndim > 1 else 1 for part in parts)
        schemes += [scheme.for_length(longest), replace(scheme, scaling=None)]
    return all(any(_holds(part, each) for each in schemes) for part in parts)


def _holds(stored: _Stored, scheme: RoPE | Sinusoidal) -> bool:
    """Whether storage and float32 arithmetic explain all that the values are off by."""
    values, unit = stored
    frequencies, columns = scheme.frequencies, values.shape[-1]
    if columns == 2 * len(frequencies):
        # A column for each channel, which also shows how the channels are paired.
        frequencies = (np.tile if scheme.layout == "half" else np.repeat)(frequencies, 2)
    drift = Noise(0, "float32").drift(frequencies)
    if values.ndim == 1 and scheme.axes and len(frequencies) % columns == 0:
        values = np.tile(values, len(frequencies) // columns)  # The axes share one vector.
    if values.shape[-1] != len(frequencies):
        return False

    def near(exact: Floats, slack: Floats) -> bool:
        return bool((np.abs(values - exact) <= unit * np.abs(exact) + slack + _SUBNORMAL).all())

    if values.ndim == 1:
        return near(frequencies, drift)
    positions = np.arange(len(values))[:, None]
    angles, slack = positions * frequencies, positions * drift
    gain = scheme.attention_factor if isinstance(scheme, RoPE) else scheme.gain
    waves = (gain * wave(angles) for wave in (np.cos, np.sin))
    slack_of_waves = gain * (slack + 8 * UNIT["float32"])
    return near(angles, slack) or any(near(exact, slack_of_waves) for exact in waves)


def _guesses(parts: list[_Stored], scheme: RoPE | Sinusoidal) -> Iterator[RoPE | Sinusoidal]:
    """Schemes like this one with the width and base that the values suggest, roundest first."""
    for values, _ in parts:
        # In a table of sines or angles, the row of position 1 gives the frequencies.
        rows = [values] if values.ndim == 1 else [np.arcsin(values[1].clip(-1, 1)), values[1]]
        for row in rows if values.ndim == 1 or not values[0].any() else ():
            speeds = np.unique(row[row > 0])[::-1]
            pairs = len(speeds)
            with np.errstate(all="ignore"):
                bases = [
                    (speeds[0] / speeds[i]) ** (pairs / i) for i in (pairs - 1, 1) if 0 < i < pairs
                ]
            for digits, base in itertools.product(range(7), bases):
                yield from _variants(scheme, pairs, float(f"{base:.{digits}e}"))


def _variants(scheme: RoPE | Sinusoidal, pairs: int, base: float) -> Iterator[RoPE | Sinusoidal]:
    changes: list[dict[str, Any]] = [{}, {"dim": 2 * pairs}]
    if isinstance(scheme, RoPE):
        width = {"dim": max(scheme.dim, 2 * pairs), "rotary_dim": 2 * pairs}
        changes = [{}, width, *({**width, "layout": layout} for layout in LAYOUTS)]
    for change in changes:
        with contextlib.suppress(PosencError):
            yield replace(scheme, base=base, **change)
