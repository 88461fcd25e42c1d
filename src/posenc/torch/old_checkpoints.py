"""Checkpoints of the pasted `PositionalEncoding` class, which stored its table as a buffer."""

import warnings
from dataclasses import replace
from typing import Any

import torch

from posenc._errors import InvalidValueError
from posenc.analysis.identify import Match, identify
from posenc.analysis.identify.grid import grid_shape
from posenc.analysis.identify.noise import HALF, WIDE
from posenc.analysis.identify.rows import Rows, as_rows
from posenc.analysis.identify.search import TRANSPOSED, take_sample
from posenc.analysis.identify.verify import verify
from posenc.checkpoints.tables.choice import named_as_table
from posenc.schemes.sinusoidal import Sinusoidal


def drop_old_table(
    state_dict: dict[str, Any], prefix: str, scheme: Sinusoidal, batch_first: bool, kept: set[str]
) -> None:
    """Remove the module's stored table, once it is known to hold the values of `scheme`.

    `kept` names the parameters and buffers of a subclass, which torch loads as usual.
    """
    for key in list(state_dict):
        name, table = key.removeprefix(prefix), state_dict[key]
        stale = key.startswith(prefix) and "." not in name and name not in kept
        if stale and named_as_table(name) and isinstance(table, torch.Tensor):
            _check(f"the checkpoint's {key}", table, scheme)
            _warn_of_axis(f"the checkpoint's {key}", tuple(table.shape), batch_first)
            del state_dict[key]


def _warn_of_axis(label: str, shape: tuple[int, ...], batch_first: bool) -> None:
    # No error, since the caller may have changed the order of x's axes too.
    if len(shape) == 3 and shape[batch_first] == 1 and shape[not batch_first] > 1:
        order = "(length, batch, width)" if batch_first else "(batch, length, width)"
        warnings.warn(
            f"{label} has shape {shape}, so its model took x as {order}; if yours still does, "
            f"build PositionalEncoding with batch_first={not batch_first}",
            stacklevel=2,
        )


def _check(label: str, table: torch.Tensor, scheme: Sinusoidal) -> None:
    if table.ndim < 2 or table.shape[-1] != scheme.dim:
        raise InvalidValueError(
            f"{label} has shape {tuple(table.shape)}, but this module has width {scheme.dim}; "
            "build it with the table's width, which must be the last axis"
        )
    if table.is_meta or not table.numel():
        return
    if not _follows(as_rows(table, label), scheme):
        found, way_out = _explain(identify(table))
        raise InvalidValueError(f"{label} {found}, but this module computes {scheme}; {way_out}")


def _follows(rows: Rows, scheme: Sinusoidal) -> bool:
    """Whether storage and the float32 snippet's drift explain all that the values are off by."""
    step = take_sample(rows)[1].step
    grid = grid_shape(rows, step) if scheme.axes else None
    if len(grid or rows.axes) != (scheme._waves.coordinates or 1) or (scheme.axes and not grid):
        return False
    verdict = verify(rows, scheme, 0, step, WIDE, grid)
    return verdict.first_wrong is None and not verdict.zero_rows


def _explain(match: Match) -> tuple[str, str]:
    """What the table is, and how to keep the model as it was trained."""
    keep = "to keep the model as it was trained, load the table into posenc.torch.LearnedPositions"
    if match.kind == "learned":
        return "is a learned table", keep
    if match.scheme is None or TRANSPOSED in match.notes:
        return f"is no table of this convention ({match.notes[0]})", keep
    if match.computed_in in HALF or match.zero_rows:
        fault = f"has zeros in row {match.zero_rows[0]}" if match.zero_rows else ""
        fault = fault or match.notes[0].removeprefix("it ")
        return fault, f"{keep}; to accept the exact values, delete that key"
    scheme = match.scheme
    found = f"is the {match.preset} table, {scheme}" if match.preset else f"is {scheme}"
    call = f"posenc.presets.{match.preset}({scheme.dim})" if match.preset else None
    if match.start:
        found += f", from position {match.start}"
    if isinstance(match.start, tuple):
        return found, f"delete that key, and pass positions that count from {match.start}"
    if match.start or call is None:
        call = replace(scheme, offset=scheme.offset + match.start)._call(qualified=True)
    return found, f"build it as PositionalEncoding({call})"
