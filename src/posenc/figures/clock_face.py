"""The parts of a clock. A hand points at (sin, cos), so it starts at twelve and turns clockwise."""

import math

from matplotlib.axes import Axes
from matplotlib.patches import Circle, FancyArrow, Wedge

from posenc._arrays import Floats
from posenc.figures.style import MUTED


def degrees(hand: Floats) -> float:
    """Clockwise from twelve o'clock, from 0 to 360."""
    return math.degrees(math.atan2(*hand)) % 360


def draw_face(axes: Axes, centre: tuple[float, float]) -> None:
    axes.add_artist(Circle(centre, 1, fill=False, color=MUTED, linewidth=0.9, in_layout=False))


def draw_sweep(
    axes: Axes,
    centre: tuple[float, float],
    start: float,
    angle: float,
    radius: float,
    color: str,
    alpha: float,
) -> None:
    """The sector from `start` through `angle`, both in degrees clockwise."""
    low, high = sorted((90 - start, 90 - start - angle))
    if high - low > 1e-6:
        sector = Wedge(centre, radius, low, high, color=color, alpha=alpha, linewidth=0)
        axes.add_artist(sector).set_in_layout(False)


def draw_hand(
    axes: Axes, centre: tuple[float, float], tip: Floats, color: str, width: float
) -> None:
    arrow = FancyArrow(*centre, *tip, width=width, length_includes_head=True, color=color)
    arrow.set_data(head_width=0.13 + 1.5 * width, head_length=0.16 + 1.5 * width)
    axes.add_artist(arrow).set(linewidth=0, in_layout=False)
