"""Drawing a report's perplexity by position, and its passkey rates by length and depth."""

import itertools
import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

from posenc.figures.lettering import printable
from posenc.figures.style import COLORS, FAINT, INK, MARKERS, MUTED, new_figure, styled
from posenc.lab._measure.verdict import UNEXTENDED, WINDOW

_LONGEST_NAME = 60
# The two baselines coincide within the window, so one is a ring around the other.
_BASELINES: dict[str, dict[str, Any]] = {
    UNEXTENDED: {"color": MUTED, "linestyle": ":", "ms": 9, "markerfacecolor": "none"},
    WINDOW: {"color": INK, "linestyle": "--"},
}


@styled()
def plot(report: dict[str, Any]) -> Figure:
    results = report["results"]
    has_passkey = bool(results[WINDOW]["passkey"])
    title = f"{printable(report['model'], _LONGEST_NAME)} at {report['length']:,} tokens"
    if report["against"]:
        title += f", against {printable(report['against'], _LONGEST_NAME)}"
    note = (
        f"{report['findings'][-1]} The shaded positions are within the unextended model's length. "
        f"Text: {printable(report['text']['name'], _LONGEST_NAME)}. Passages: "
        f"{len(report['text']['starts'])}."
    )
    if has_passkey:
        note += f" Keys for each cell: {report['rounds']}. Depth 0 is the start of the prompt."
    figure = new_figure(10, 7 if has_passkey else 4.8, title, note)
    rows = [["perplexity"] * len(results), list(results)][: 1 + has_passkey]
    panels = figure.subplot_mosaic(rows, height_ratios=[2, 1][: len(rows)])
    _draw_perplexity(panels["perplexity"], report)
    if has_passkey:
        for name, result in results.items():
            _draw_passkey(panels[name], name, result["passkey"])
        panels[UNEXTENDED].set_ylabel("passkey found (%)\nat each depth")
    return figure


def _draw_perplexity(axes: Axes, report: dict[str, Any]) -> None:
    centres = [(start + end) / 2 for start, end in itertools.pairwise(report["positions"])]
    colors = itertools.cycle(COLORS)
    for (name, result), marker in zip(report["results"].items(), itertools.cycle(MARKERS)):
        style: dict[str, Any] = {"marker": marker, "ms": 4}
        style |= _BASELINES.get(name) or {"color": next(colors)}
        axes.plot(centres, np.array(result["perplexity"], float), label=name, **style)
    axes.axvspan(0, report["window"], color=FAINT, alpha=0.6, linewidth=0, zorder=0)
    axes.set(xlim=(0, report["length"]), xlabel="position", yscale="log")
    axes.set_ylabel("perplexity (lower is better)")
    low, high = axes.get_ylim()
    if high < 1000 * low:
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.yaxis.set_major_formatter("{x:,g}")
    axes.yaxis.set_minor_formatter(NullFormatter())
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.grid(axis="y")
    axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=len(report["results"]))


def _draw_passkey(axes: Axes, name: str, passkey: dict[str, dict[str, float | None]]) -> None:
    rates = np.array([list(row.values()) for row in passkey.values()], float).T
    axes.imshow(rates, cmap="Blues", vmin=-0.1, vmax=1.1, aspect="auto")
    for (row, column), rate in np.ndenumerate(rates):
        label = "–" if math.isnan(rate) else f"{100 * rate:.0f}"
        color = "white" if rate > 0.5 else INK
        axes.text(column, row, label, ha="center", va="center", size=9, color=color)
    axes.set_xticks(range(len(passkey)), [f"{int(length):,}" for length in passkey])
    axes.set_yticks(range(len(rates)), next(iter(passkey.values())))
    axes.set(title=name, xlabel="length")
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
