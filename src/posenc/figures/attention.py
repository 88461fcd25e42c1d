"""The `word_order` figure: self-attention on a sentence, and on its words in another order."""

import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from posenc._arrays import Floats
from posenc.figures import fonts, limits, parts, word_labels, words
from posenc.figures.lettering import fixed, text_width
from posenc.figures.style import BLUE, INK, MUTED, new_figure, styled, translator

KEY_WIDTH, VALUE_WIDTH = 64, 6
# The greatest width, in inches, of a sentence that is used as a panel's title.
_TITLE_ROOM = 2.8


def head_weights(dim: int) -> tuple[Floats, Floats]:
    """Fixed random projections of variance 1/dim: one for queries and keys, and one for values.

    Queries and keys share a projection, so that a word attends most to itself and to similar words.
    With separate ones, every word would get nearly the same average, and the rows would look alike.
    """
    width = KEY_WIDTH + VALUE_WIDTH
    weights = words.hashed_uniform("attention", dim * width).reshape(dim, width) * math.sqrt(
        3 / dim
    )
    return weights[:, :KEY_WIDTH], weights[:, KEY_WIDTH:]


def self_attention(x: Floats) -> Floats:
    """softmax(Q Kᵀ / √width) V, with no mask."""
    keys, values = (x @ projection for projection in head_weights(x.shape[1]))
    scores = keys @ keys.T / math.sqrt(KEY_WIDTH)
    weights = np.exp(scores - scores.max(1, keepdims=True))
    outputs: Floats = weights / weights.sum(1, keepdims=True) @ values
    return outputs


@styled()
def word_order(
    *,
    sentence: str | None = None,
    reordered: str | None = None,
    dim: int = 16,
    base: float = 10000.0,
    lang: str = "en",
) -> Figure:
    """Draw self-attention's outputs for two word orders, without and with positional encoding.

    Args:
        sentence: Up to 40 words of English or Japanese. The default is an example in `lang`.
        reordered: The same words in another order. By default, two words are swapped.
        dim: The width of the encoding, from 2 to 8,192.
        base: The base of the frequencies: above 1, and at most 10^12.
        lang: The language of the labels, "en" or "ja".

    Returns:
        A matplotlib figure.
    """
    tr, encoding = translator(lang), limits.encoding(dim, base)
    default = tr("the dog chases the cat", "犬が猫を追う")
    first = words.split(default if sentence is None else sentence)
    second = words.swapped(first) if reordered is None else words.split(reordered, "reordered")
    places = words.permutation(first, second)
    labels = [word_labels.labels_for(order) for order in (first, second)]
    inputs = [words.embed(order, dim) for order in (first, second)]
    plain = [self_attention(x) for x in inputs]
    marked = [self_attention(encoding.add(x)) for x in inputs]
    changes = [np.linalg.norm(a - b[places], axis=1) for a, b in (plain, marked)]

    height = max(0.32 * len(first), 1.4)
    figure = new_figure(
        9.4 + 3 * word_labels.label_width(labels[0]),
        3.8 + 2 * height,
        tr(
            "Without positions, self-attention cannot see word order",
            "位置情報がなければ、セルフアテンションは語順を区別できない",
        ),
        tr(
            "Each row is a word's output from one head of unmasked self-attention, with fixed "
            "random embeddings and weights. Lines join the same word; bars give the distance "
            "between its two outputs.",
            "各行は、マスクなしのセルフアテンション（1 ヘッド）による各単語の出力。"
            "埋め込みと重みは固定した乱数。"
            "線は同じ単語を結び、棒はその 2 つの出力の距離を示す。",
        )
        + parts.settings_note(encoding, tr),
    )
    headings = (
        tr(
            "Without positions: the same outputs, in another order",
            "位置情報なし：出力は同じで、並び順が変わるだけ",
        ),
        tr(
            "With the encoding added: different outputs",
            "位置エンコーディングあり：出力そのものが変わる",
        ),
    )
    titles = [word_labels.quoted(order) for order in labels]
    if text_width(titles[0], 11) > _TITLE_ROOM:
        titles = [tr("the sentence", "元の文"), tr("reordered", "並べ替えた文")]
    halves = figure.subfigures(2, squeeze=False)[:, 0]
    for row, (half, outputs) in enumerate(zip(halves, (plain, marked), strict=True)):
        half.suptitle(headings[row], x=0.012, ha="left", size=12, color=BLUE)
        left, links, right, bars = half.subplots(1, 4, width_ratios=[1, 0.22, 1, 0.55])
        limit = np.abs(outputs).max()
        for axes, values, names, title in zip((left, right), outputs, labels, titles, strict=True):
            image = parts.show_grid(axes, values, (-limit, limit))
            parts.write_cells(axes, image, places=2, size=8.5)
            word_labels.label_rows(axes, names)
            axes.set_title(title, family=fonts.families_for(title)[0])
            axes.set_xlabel(tr("output dimension", "出力の次元"))
            axes.set_xticks(range(VALUE_WIDTH))
        _link(links, places)
        _bars(bars, changes[row], changes[1].max(), labels[0])
        bars.set(title=tr("change in output", "出力の変化"), xlabel=tr("distance", "距離"))
    return figure


def _link(axes: Axes, places: list[int]) -> None:
    for source, target in enumerate(places):
        color, width = (MUTED, 0.7) if source == target else (INK, 1.6)
        axes.plot([0, 1], [source, target], color=color, linewidth=width, marker="o", markersize=3)
    axes.set_ylim(len(places) - 0.5, -0.5)
    axes.set_axis_off()


def _bars(axes: Axes, changes: Floats, longest: float, labels: list[str]) -> None:
    bars = axes.barh(range(len(changes)), changes, height=0.6, color=BLUE)
    axes.bar_label(bars, [fixed(change) for change in changes], padding=3, size=9)
    axes.set(xlim=(0, 1.45 * max(longest, 0.01)), ylim=(len(changes) - 0.5, -0.5))
    axes.locator_params(axis="x", nbins=3)
    word_labels.label_rows(axes, labels)
