"""The published names of a recovered scheme, and the notes that go with a match."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace

from posenc import presets
from posenc._errors import InvalidValueError
from posenc.analysis.identify.match import Match
from posenc.analysis.identify.noise import HALF, first_repeat
from posenc.analysis.identify.rows import Rows
from posenc.schemes.sinusoidal import Sinusoidal

_SETTINGS = ("base", "scale", "offset", "gain")


def preset_names(scheme: Sinusoidal) -> list[str]:
    """Every preset that gives this scheme's table at its width."""
    names = []
    for name, make in presets._BY_NAME.items():
        with contextlib.suppress(InvalidValueError):
            preset = make(scheme.dim)
            # `odd` has no effect if whole pairs fill the width.
            idle = scheme.dim % 2 == 0 and (scheme.axes is None or scheme.odd == "exact")
            if scheme == (replace(preset, odd=scheme.odd) if idle else preset):
                names.append(name)
    return names


def name_notes(scheme: Sinusoidal, preset: str | None, start: object) -> Iterator[str]:
    """Notes on the presets that equal the scheme, or that differ only in a few settings."""
    others = [name for name in preset_names(scheme) if name != preset]
    if preset and others:
        yield f"at this width the same values come from {' and '.join(others)}"
    if not preset:
        plain = Sinusoidal(2)
        changed = [name for name in _SETTINGS if getattr(scheme, name) != getattr(plain, name)]
        names = preset_names(replace(scheme, **{name: getattr(plain, name) for name in changed}))
        if names:
            settings = ", ".join(f"{name}={getattr(scheme, name)!r}" for name in changed)
            yield f"it is the {names[0]} preset with {settings}"
    if scheme.scale == -1 and isinstance(start, int):
        yield f"its rows count down from position {-start:,}, as in Transformer-XL"


def repeat_row(rows: Rows, start: int, dtype: str) -> int | None:
    """The row from which rows repeat because their positions were rounded to `dtype`."""
    row = first_repeat(dtype) - start
    if not 0 < row < rows.count:
        return None
    before, here = rows.take([row - 1, row])
    return row if (before == here).all() else None


def precision_fault(rows: Rows, match: Match) -> str:
    """Describe the error from computing a table in low precision. The caller adds the subject."""
    dtype = match.computed_in or "float64"
    row = repeat_row(rows, match.start, dtype) if isinstance(match.start, int) else None
    if row is not None:
        return f"was computed in {dtype}: rows repeat from {row:,}"
    harm = "values are" if dtype in HALF else "the error grows with position, and values are"
    return f"was computed in {dtype}: {harm} off by up to {match.max_error:.2g}"
