"""Loads checkpoints of the commonly pasted `PositionalEncoding`, which stores its table."""

import math
import warnings
from dataclasses import replace
from typing import Any

import torch

from posenc._errors import InvalidValueError
from posenc.analysis.diff.settings import settings_of
from posenc.analysis.identify import Match, identify
from posenc.analysis.identify.grid import grid_shape
from posenc.analysis.identify.noise import HALF, WIDE
from posenc.analysis.identify.rows import Rows, as_rows
from posenc.analysis.identify.search import take_sample
from posenc.analysis.identify.verify import verify
from posenc.schemes.sinusoidal import Sinusoidal
from posenc.torch.old_angles import check_frequencies
from posenc.torch.old_keys import SinusoidalModule, old_tables, to_delete


def drop_old_table(module: SinusoidalModule, state_dict: dict[str, Any], prefix: str) -> None:
    """Check that the stored table and frequencies match the module, and then remove them."""
    tables = old_tables(module, state_dict, prefix)
    for key, table in tables.items():
        _check(key, table, module)
        _warn_of_axis(f"the checkpoint's {key}", tuple(table.shape), module.batch_first)
    for key in [*tables, *check_frequencies(module, state_dict, prefix)]:
        del state_dict[key]


def _warn_of_axis(label: str, shape: tuple[int, ...], batch_first: bool) -> None:
    # This is only a warning, because the caller may have changed the order of x's axes too.
    if len(shape) == 3 and shape[batch_first] == 1 and shape[not batch_first] > 1:
        order = "(length, batch, width)" if batch_first else "(batch, length, width)"
        warnings.warn(
            f"{label} has shape {shape}, so its model took x as {order}; if yours still does, "
            f"build PositionalEncoding with batch_first={not batch_first}",
            stacklevel=2,
        )


def _check(key: str, table: torch.Tensor, module: SinusoidalModule) -> None:
    label, scheme, shape = f"the checkpoint's {key}", module.scheme, tuple(table.shape)
    if shape[-1] != scheme.dim:
        advice = _replacement(key, table, module)[1]
        if shape[-2] == scheme.dim:
            entry = f"state_dict[{key!r}]"
            advice = f"if its width comes first, move it with {entry} = {entry}.mT"
        raise InvalidValueError(
            f"{label} has shape {shape}, but this module has width {scheme.dim}; {advice}"
        )
    if not table.is_meta and table.numel() and not _matches(as_rows(table, label), scheme):
        found, advice = _replacement(key, table, module)
        raise InvalidValueError(f"{label} {found}, but this module computes {scheme}; {advice}")


def _matches(rows: Rows, scheme: Sinusoidal) -> bool:
    """Whether the rows are the scheme's, within the errors of float32 and of their storage."""
    step = take_sample(rows)[1].step
    grid = grid_shape(rows, step) if scheme.axes else None
    if len(grid or rows.axes) != (scheme._axes._count() if scheme._axes else 1) or (
        scheme.axes and not grid
    ):
        return False
    verification = verify(rows, scheme, 0, step, WIDE, grid)
    return verification.first_wrong is None and not verification.zero_rows


def _replacement(key: str, table: torch.Tensor, module: SinusoidalModule) -> tuple[str, str]:
    """Return a description of the table, and advice on which module would load it."""
    size = f"{max(math.prod(table.shape[:-1]), 1)}, {max(table.shape[-1], 1)}"
    keep = (
        "to keep the model as it was trained, build it as "
        f"posenc.torch.LearnedPositions({size}{module._options(limit=False)})"
    )
    if table.is_meta or not table.numel():
        return "has no values", keep
    rows = as_rows(table, f"the checkpoint's {key}")
    match = identify(rows.tensor)
    found = _describe(match)
    if match.scheme is not None and isinstance(match.start, int):
        scheme = replace(match.scheme, offset=match.scheme.offset + match.start)
        if scheme.dim == rows.dim and _matches(rows, scheme):
            call = scheme._call(qualified=True)
            if match.preset and not match.start:
                call = f"posenc.presets.{match.preset}({scheme.dim})"
            return found, f"build it as PositionalEncoding({call}{module._options()})"
    if settings_of(match.scheme) == settings_of(module.scheme) and not match.start:
        return found, f"to accept the exact values, {to_delete([key])}; {keep}"
    return found, keep


def _describe(match: Match) -> str:
    if match.kind == "learned":
        return "is a learned table"
    if match.scheme is None:
        return f"is no table of this convention ({match.notes[0]})"
    found = f"is the {match.preset} table, {match.scheme}" if match.preset else f"is {match.scheme}"
    if match.start:
        found += f", from position {match.start}"
    if match.zero_rows:
        found += f", with zeros in row {match.zero_rows[0]}"
    return f"{found} ({match.notes[0]})" if match.computed_in in HALF else found
