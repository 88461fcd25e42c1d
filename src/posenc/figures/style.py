"""The look that every figure shares. Build a figure inside `styled()`, from `new_figure`."""

import contextlib
import io
import threading
from collections.abc import Callable, Iterator
from typing import Any

import matplotlib.style
from cycler import cycler
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from posenc import _checks
from posenc.figures import fonts
from posenc.figures.lettering import wrap

LANGUAGES = ("en", "ja")

# Okabe and Ito's palette, which colour-blind readers can tell apart; its yellow is too pale.
COLORS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
BLUE, RED, GREEN, _, ORANGE = COLORS[:5]
MARKERS = ("o", "s", "^", "D", "v", "P", "X")
INK, MUTED, FAINT = "#1a1a1a", "#555555", "#dddddd"
DIVERGING = "RdBu_r"

_TITLE_SIZE, _NOTE_SIZE = 13.5, 9.5
_MARGIN = 0.12

_SETTINGS: dict[str, Any] = {
    "font.family": list(fonts.FAMILIES),
    "font.size": 10,
    "text.color": INK,
    "text.parse_math": False,
    "axes.titlesize": 11,
    "axes.labelcolor": INK,
    "axes.edgecolor": MUTED,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.prop_cycle": cycler(color=COLORS),
    "grid.color": FAINT,
    "grid.linewidth": 0.6,
    "legend.frameon": False,
    "legend.fontsize": 9.5,
    "lines.linewidth": 1.8,
    "xtick.labelsize": 9,
    "ytick.labelsize": 9,
    "figure.constrained_layout.h_pad": 0.07,
    "figure.constrained_layout.w_pad": 0.07,
    "savefig.dpi": 200,
    # Publishers refuse Type 3 fonts, and a fixed salt makes an SVG the same on every run.
    "pdf.fonttype": 42,
    "svg.hashsalt": "posenc",
}

# rcParams belong to the process: two threads that overlapped would restore each other's copy.
_SETTINGS_LOCK = threading.RLock()


class NotebookFigure(Figure):
    """A figure that a notebook shows without pyplot."""

    def _repr_png_(self) -> bytes:
        image = io.BytesIO()
        with styled():
            self.savefig(image, format="png", dpi=110)
        return image.getvalue()

    def __setstate__(self, state: dict[str, Any]) -> None:
        fonts.register()
        super().__setstate__(state)  # type: ignore[misc]


@contextlib.contextmanager
def styled() -> Iterator[None]:
    """Use our matplotlib settings instead of the caller's, in a `with` block or as a decorator."""
    with _SETTINGS_LOCK, matplotlib.style.context(["default", _SETTINGS]):
        fonts.register()
        yield


def translator(lang: str) -> Callable[[str, str], str]:
    """Return a function that takes a phrase in English and Japanese, and picks that of `lang`."""
    index = LANGUAGES.index(_checks.choice("lang", lang, LANGUAGES))
    return lambda english, japanese: (english, japanese)[index]


def new_figure(width: float, height: float, title: str = "", note: str = "") -> Figure:
    """An empty figure, sized in inches, with a title above and a note below, wrapped to fit."""
    figure = NotebookFigure(figsize=(width, height), layout="constrained")
    FigureCanvasAgg(figure)
    room = width - 2 * _MARGIN
    place: dict[str, Any] = {"x": _MARGIN / width, "ha": "left", "linespacing": 1.4}
    place["family"] = fonts.families_for(title + note)[0]
    if title:
        figure.suptitle(wrap(title, room, _TITLE_SIZE), size=_TITLE_SIZE, **place)
    if note:
        figure.supxlabel(wrap(note, room, _NOTE_SIZE), size=_NOTE_SIZE, color=MUTED, **place)
    return figure
