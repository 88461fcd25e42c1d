"""The panels of `spectrum`: the wavelengths, and beside them how far each is stretched."""

from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from posenc import scaling
from posenc._arrays import Floats
from posenc.checkpoints.model import MAIN
from posenc.figures import fonts, parts
from posenc.figures.lettering import printable
from posenc.figures.style import COLORS, INK, MARKERS, MUTED, new_figure
from posenc.schemes.base import Periodic

_JAPANESE_NOUNS = {"sinusoidal": "正弦波"}


class PanelRow(NamedTuple):
    """One row of panels. It shows schemes that differ only in their scaling."""

    name: str
    schemes: list[Periodic]
    trained: int | None
    extended: int | None


def draw_rows(title: str, caveat: str, rows: list[PanelRow], tr: parts.Translate) -> Figure:
    stretched = any(
        np.any((scheme.frequencies != 0) & (scheme.frequencies != scheme._unscaled().frequencies))
        for row in rows
        for scheme in row.schemes
    )
    note = tr(
        "A wavelength is the number of positions in one turn.",
        "波長は、1 周するのにかかる位置の数。",
    )
    if any(row.trained for row in rows):
        note += tr(
            " A pair whose unscaled wavelength exceeds the trained length never finishes a turn "
            "within it.",
            "元の波長が学習時の長さを超えるペアは、その範囲では 1 周しない。",
        )
    figure = new_figure(10.5 if stretched else 8.5, 1.2 + 3.7 * len(rows), title, note + caveat)
    grid = figure.subplots(len(rows), 1 + stretched, squeeze=False)
    for panels, (name, schemes, trained, extended) in zip(grid, rows, strict=True):
        _draw_schemes(panels, schemes, tr)
        marks = {
            extended: ("-.", tr("extended length", "拡張後の長さ")),
            trained: (":", tr("trained length", "学習時の長さ")),
        }
        for length, (dashes, label) in marks.items():
            if length:
                label = f"{label}\n{length:,}"
                panels[0].axhline(length, color=INK, linestyle=dashes, linewidth=1, label=label)
        # Extend the axis to whole powers of ten, so that it has at least two labels.
        low, high = np.log10(panels[0].dataLim.intervaly)
        panels[0].set_ylim(10 ** np.floor(low - 0.05), 10 ** np.ceil(high + 0.05))
        heading = _describe(schemes[0], tr)
        if name not in ("", MAIN):
            heading = f"{printable(name, 44)}\n{heading}"
        panels[0].set_title(heading, size=10.5, family=fonts.families_for(heading)[0])
        entries = panels[0].get_legend_handles_labels()
        panels[-1].legend(*entries, loc="upper left", bbox_to_anchor=(1, 1), labelspacing=0.8)
    return figure


def _draw_schemes(panels: Any, schemes: list[Periodic], tr: parts.Translate) -> None:
    before = schemes[0]._unscaled().wavelengths
    if schemes[0]._unscaled() != schemes[0]:
        plain = tr("before scaling", "スケーリング前")
        panels[0].plot(before, color=MUTED, linestyle="--", linewidth=1.3, zorder=3, label=plain)
    for i, scheme in enumerate(schemes):
        after = scheme.wavelengths
        _plot(panels[0], after, i, len(schemes), label=_name(scheme, tr))
        for axes in panels[1:]:
            _plot(axes, after / before, i, len(schemes))
    panels[0].set(yscale="log", ylabel=tr("wavelength, in positions", "波長（位置の数）"))
    parts.log_ticks(panels[0].yaxis)
    for axes in panels[1:]:
        axes.set_title(tr("how far each pair is stretched", "各ペアの引き伸ばし率"), size=10.5)
        axes.set_ylabel(tr("wavelength after ÷ before", "波長の比（後 ÷ 前）"))
        axes.set_ylim(0, max(1.06 * axes.dataLim.y1, 2))
    for axes in panels:
        margin = 0.5 + 0.02 * len(before)
        axes.set(xlabel=tr("pair", "ペア"), xlim=(-margin, len(before) - 1 + margin))
        parts.integer_ticks(axes.xaxis, 3.4)
        axes.grid()


def _plot(axes: Axes, values: Floats, i: int, count: int, label: str | None = None) -> None:
    every = max(len(values) // 8, 1) if count > 1 else max(len(values) // 64, 1)
    axes.plot(
        np.where(np.isfinite(values), values, np.nan),
        color=COLORS[i],
        marker=MARKERS[i],
        markersize=5 if count > 1 else 3,
        markevery=(i * every // count, every),
        linewidth=1.5,
        label=label,
    )


def _name(scheme: Periodic, tr: parts.Translate) -> str:
    way = getattr(scheme, "scaling", None)
    lines = [type(way).__name__ if way else tr("no scaling", "スケーリングなし")]
    if isinstance(way, scaling.DynamicNTK):
        lines.append(tr(f"at length {way.length:,}", f"長さ {way.length:,} のとき"))
    if still := int(np.isinf(scheme.wavelengths).sum()):
        lines.append(tr(f"pairs that never turn: {still:,}", f"{still:,} ペアは回転しない"))
    return "\n".join(lines)


def _describe(scheme: Periodic, tr: parts.Translate) -> str:
    kind = tr(scheme._noun, _JAPANESE_NOUNS.get(scheme._noun, scheme._noun))
    pairs, base = len(scheme.frequencies), f"{scheme.base:,.13g}"
    counted = f"{pairs:,} pair" + "s" * (pairs != 1)
    if scheme._axes is not None:
        kind += tr(" on a grid", "（多軸）")
    return tr(f"{kind}: {counted}, base {base}", f"{kind}：{pairs:,} ペア、基数 {base}")
