"""Axes, grids and labels that several figures are built from."""

from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import Colormap, Normalize
from matplotlib.image import AxesImage
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator
from PIL import Image

from posenc.figures.lettering import fixed, scientific
from posenc.figures.style import DIVERGING, INK
from posenc.schemes.sinusoidal import Sinusoidal

Translate = Callable[[str, str], str]

# The most rows and columns that get at least one pixel each in a saved figure.
_MAX_ROWS, _MAX_COLUMNS = 640, 1024


def settings_note(encoding: Sinusoidal, tr: Translate) -> str:
    """A sentence that gives the width and the base, for the end of a figure's note."""
    dim, base = encoding.dim, f"{encoding.base:,.13g}"
    english, japanese = f"Width {dim:,}, base {base}.", f"次元数 {dim:,}、基数 {base}。"
    return tr(" ", "") + tr(english, japanese).replace(" ", "\N{NO-BREAK SPACE}")


def integer_ticks(axis: Axis, room: float) -> None:
    """Put ticks at integers, as many as fit on an axis that is about `room` inches long."""
    longest = max(len(f"{end:,.0f}") for end in axis.get_view_interval())
    each = 0.3 + 0.09 * longest if axis.axis_name == "x" else 0.4  # type: ignore[attr-defined]
    bins = int(min(max(room / each, 1), 10))
    axis.set_major_locator(MaxNLocator(bins, integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))
    axis.set_major_formatter(FuncFormatter(_whole_tick))


def log_ticks(axis: Axis) -> None:
    """Put ticks at powers of ten, labelled in plain text."""
    axis.set_major_locator(LogLocator(numticks=10))
    axis.set_minor_locator(NullLocator())
    axis.set_major_formatter(FuncFormatter(_power_tick))


# These have names because a figure with a lambda in it cannot be pickled.
def _whole_tick(value: float, _: int | None) -> str:
    return f"{value:z,.0f}".replace("-", "−")


def _power_tick(value: float, _: int | None) -> str:
    return scientific(value)


def show_grid(
    axes: Axes, values: Any, ends: tuple[float, float] = (-1, 1), cmap: str | Colormap = DIVERGING
) -> AxesImage:
    """Draw a cell for each value, on a colour scale that runs between `ends`."""
    height, width = values.shape
    axes.spines[:].set_visible(True)
    extent = (-0.5, width - 0.5, height - 0.5, -0.5)
    image = axes.imshow([[0]], cmap, Normalize(*ends), aspect="auto", extent=extent)
    image.set_interpolation("nearest")
    if height > _MAX_ROWS or width > _MAX_COLUMNS:
        # Sampling would draw moiré, and averaging the values would paint a fast wave as zero.
        # So the colours are averaged, and only along a side that is too long.
        size = min(width, _MAX_COLUMNS), min(height, _MAX_ROWS)
        colors = Image.fromarray(image.to_rgba(values, bytes=True))
        values = np.asarray(colors.resize(size, Image.Resampling.LANCZOS))
    image.set_data(values)
    return image


def blending_note(shape: tuple[int, ...], tr: Translate) -> str:
    """A sentence that warns of mixed colours, if `show_grid` has to shrink a grid of this shape."""
    if shape[0] <= _MAX_ROWS and shape[1] <= _MAX_COLUMNS:
        return ""
    return tr(
        " Where stripes are too fine to draw, their colours are mixed.",
        "細かすぎて描けない縞は、色を混ぜて表している。",
    )


def write_cells(axes: Axes, image: AxesImage, places: int = 2, size: float = 9) -> None:
    """Print each value in its cell, in whichever of black and white stands out."""
    values = np.asarray(image.get_array())
    # At a luminance of 0.2, the two have the same contrast.
    luminance = image.to_rgba(values)[..., :3] ** 2.2 @ [0.2126, 0.7152, 0.0722]
    for (row, column), value in np.ndenumerate(values):
        color = INK if luminance[row, column] > 0.2 else "white"
        text = axes.text(column, row, fixed(value, places), ha="center", va="center")
        text.set(color=color, size=size, in_layout=False)
    separate_rows(axes, len(values))
    between = np.arange(1, values.shape[1]) - 0.5
    axes.vlines(between, *axes.get_ylim(), color="white", linewidth=1.2)


def separate_rows(axes: Axes, count: int) -> None:
    """Draw white lines between the rows of a grid."""
    axes.hlines(np.arange(1, count) - 0.5, *axes.get_xlim(), color="white", linewidth=1.2)


def add_colorbar(image: AxesImage, axes: Any, label: str, height: float) -> Any:
    """Add a colour bar right of `axes`. Their `height`, in inches, keeps its width constant."""
    return axes.figure.colorbar(image, ax=axes, label=label, pad=0.015, aspect=height / 0.14)
