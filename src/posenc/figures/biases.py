"""The schemes that add to attention scores: ALiBi's slopes and T5's buckets."""

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import Colormap, ListedColormap
from matplotlib.figure import Figure

from posenc import _checks
from posenc.figures import parts
from posenc.figures.lettering import number
from posenc.figures.style import BLUE, RED, new_figure, styled, translator
from posenc.schemes.alibi import ALiBi
from posenc.schemes.t5 import T5Buckets

MAX_LENGTH = 2048
MAX_HEADS = 256
_MAX_NAMED_HEADS = 8


@styled()
def bias(*, num_heads: int = 8, length: int = 128, lang: str = "en") -> Figure:
    """Draw ALiBi's bias and T5's buckets, against distance and for every query and key.

    Args:
        num_heads: The number of ALiBi heads, from 1 to 256.
        length: The number of query and key positions, from 2 to 2,048.
        lang: The language of the labels, "en" or "ja".

    Returns:
        A matplotlib figure.
    """
    tr = translator(lang)
    alibi = ALiBi(_checks.integer("num_heads", num_heads, 1, MAX_HEADS))
    length = _checks.integer("length", length, 2, MAX_LENGTH)
    t5 = T5Buckets()
    figure = new_figure(
        10,
        8,
        tr(
            "Relative biases add a term for the distance to each attention score",
            "バイアス方式：距離に応じた値をアテンションスコアに足す",
        ),
        tr(
            "ALiBi subtracts slope × distance, with a fixed slope for each head. T5 sorts "
            f"distances into {t5.num_buckets} buckets, finely nearby and coarsely up to "
            f"{t5.max_distance}, and learns a bias for each bucket and head. Both are shown "
            "without a causal mask.",
            "ALiBi は「傾き × 距離」を引く。傾きはヘッドごとに固定。"
            f"T5 は距離を {t5.num_buckets} 個のバケットに分け（近くは細かく、遠くは "
            f"{t5.max_distance} まで粗く）、バケットとヘッドごとにバイアスを学習する。"
            "どちらも因果マスクなしの図。",
        ),
    )
    (lines, matrix), (steps, buckets) = figure.subplots(2, 2, width_ratios=[1.25, 1])
    distances = np.arange(1 - length, length)
    by_head = alibi.bias([0], distances, dtype=np.float64)[0, :, 0]
    _draw_heads(lines, alibi, distances, by_head, tr)
    lines.set(title=tr("ALiBi: a slope for each head", "ALiBi：ヘッドごとの傾き"))
    lines.set_ylabel(tr("bias", "バイアス"))
    for side, color in ((distances <= 0, BLUE), (distances > 0, RED)):
        edges = np.append(distances[side], distances[side][-1] + 1) - 0.5
        steps.stairs(t5(distances[side]), edges, baseline=None, color=color, linewidth=1.8)
    steps.set_ylim(-1, t5.num_buckets)
    steps.set(title=tr("T5: the bucket of each distance", "T5：距離ごとのバケット"))
    steps.set_ylabel(tr("bucket", "バケット番号"))
    parts.integer_ticks(steps.yaxis, 2.6)
    for axes in (lines, steps):
        axes.set_xlabel(tr("key position − query position", "キーの位置 − クエリの位置"))
        axes.grid()
        parts.integer_ticks(axes.xaxis, 3.6)

    offsets = np.arange(length) - np.arange(length)[:, None]
    first = by_head[0][offsets + length - 1]
    image = parts.show_grid(matrix, first, (first.min(), 0), "Greys_r")
    parts.add_colorbar(image, matrix, lines.get_ylabel(), 2.6)
    matrix.set_title(tr("ALiBi: the bias of head 0", "ALiBi：ヘッド 0 のバイアス"))
    ends = -0.5, t5.num_buckets - 0.5
    image = parts.show_grid(buckets, t5(offsets), ends, _bucket_colors(t5.num_buckets))
    parts.integer_ticks(parts.add_colorbar(image, buckets, steps.get_ylabel(), 2.6).ax.yaxis, 2.6)
    buckets.set_title(tr("T5: the bucket of each score", "T5：各スコアのバケット"))
    for axes in (matrix, buckets):
        axes.set(xlabel=tr("key position", "キーの位置"))
        axes.set(ylabel=tr("query position", "クエリの位置"))
        parts.integer_ticks(axes.xaxis, 2.8)
        parts.integer_ticks(axes.yaxis, 2.6)
    return figure


def _bucket_colors(count: int) -> Colormap:
    """Blue for the keys before the query and orange for those after it, darker with distance."""
    # Every other bucket is a little darker, so that the edges between neighbours show.
    shades = np.linspace(0, 0.85, count // 2) + 0.09 * (np.arange(count // 2) % 2)
    return ListedColormap(np.vstack([colormaps[hue](shades) for hue in ("Blues", "Oranges")]))


def _draw_heads(
    axes: Axes, alibi: ALiBi, distances: np.ndarray, by_head: np.ndarray, tr: parts.Translate
) -> None:
    """Draw a line for each head, darker for a steeper slope. The legend names up to eight."""
    order = np.argsort(alibi.slopes)
    named = set(np.linspace(0, len(order) - 1, _MAX_NAMED_HEADS).round())
    colors = colormaps["viridis"](np.linspace(0.85, 0, len(order)))
    for rank, head in enumerate(order):
        label = f"{head}: 1/{number(1 / alibi.slopes[head])}" if rank in named else None
        axes.plot(distances, by_head[head], color=colors[rank], linewidth=1.5, label=label)
    title = tr("head: slope", "ヘッド：傾き")
    axes.legend(title=title, loc="upper left", bbox_to_anchor=(1, 1), handlelength=1.2)
