"""Embedding + encoding = input: a few numbers in `concept`, and whole vectors in `addition`."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.image import AxesImage

from posenc.figures import limits, parts, word_labels, words
from posenc.figures.style import MUTED, new_figure, styled, translator
from posenc.schemes.sinusoidal import Sinusoidal

_SHOWN = 4


@styled()
def concept(
    *, sentence: str | None = None, dim: int = 4, base: float = 10000.0, lang: str = "en"
) -> Figure:
    """Draw word embedding + positional encoding = input, with the values of four dimensions.

    Args:
        sentence: Up to 40 words of English or Japanese. The default is an example in `lang`.
        dim: The width of the encoding, from 2 to 8,192.
        base: The base of the frequencies: above 1, and at most 10^12.
        lang: The language of the labels, "en" or "ja".

    Returns:
        A matplotlib figure.
    """
    tr, encoding = translator(lang), limits.encoding(dim, base)
    default = tr("the dog chases the cat", "犬が猫を追う")
    note = tr(
        "The embedding says which word it is, and the encoding says where it stands; the model "
        "receives their sum. Random numbers stand in for learned embeddings.",
        "埋め込みは「どの単語か」を、位置エンコーディングは「何番目か」を表し、"
        "モデルはその和を受け取る。学習済みの埋め込みの代わりに乱数を使っている。",
    )
    if dim > _SHOWN:
        note += tr(" Only the first four dimensions are shown.", "図は最初の 4 次元。")
    title = tr(
        "Word embedding + positional encoding = input",
        "単語埋め込み ＋ 位置エンコーディング ＝ 入力",
    )
    tokens = words.split(default if sentence is None else sentence)
    figure, panels = _sum(tokens, encoding, min(dim, _SHOWN), 0.46, title, note, tr)
    for axes, image in panels:
        parts.write_cells(axes, image, size=10)
        axes.set_xticks(range(min(dim, _SHOWN)))
    return figure


@styled()
def addition(
    *, sentence: str | None = None, dim: int = 32, base: float = 10000.0, lang: str = "en"
) -> Figure:
    """Draw a sentence's embeddings, the positional encoding and their sum, on one colour scale.

    Args:
        sentence: Up to 40 words of English or Japanese. The default is an example in `lang`.
        dim: The width of the encoding, from 2 to 8,192.
        base: The base of the frequencies: above 1, and at most 10^12.
        lang: The language of the labels, "en" or "ja".

    Returns:
        A matplotlib figure.
    """
    tr, encoding = translator(lang), limits.encoding(dim, base)
    default = tr(
        "the dog chases the cat and the cat chases the mouse", "犬が猫を追い、猫が鼠を追う"
    )
    note = tr(
        "A repeated word has the same embedding each time, but a different input. "
        "Random numbers stand in for learned embeddings.",
        "同じ単語の埋め込みはどこでも同じだが、入力は位置ごとに異なる。"
        "学習済みの埋め込みの代わりに乱数を使っている。",
    )
    title = tr(
        "Adding the encoding marks each word with its place", "足し合わせて、単語に位置の印を付ける"
    )
    tokens = words.split(default if sentence is None else sentence)
    figure, panels = _sum(tokens, encoding, dim, 0.28, title, note, tr)
    for axes, _ in panels:
        parts.separate_rows(axes, len(tokens))
        parts.integer_ticks(axes.xaxis, 2.2)
    axes, image = panels[-1]
    scale = parts.add_colorbar(image, axes, tr("value", "値"), max(0.28 * len(tokens), 1.2))
    scale.set_ticks([-2, -1, 0, 1, 2])
    return figure


def _sum(
    tokens: list[str],
    encoding: Sinusoidal,
    shown: int,
    row_height: float,
    title: str,
    note: str,
    tr: parts.Translate,
) -> tuple[Figure, list[tuple[Axes, AxesImage]]]:
    labels = word_labels.labels_for(tokens)
    embeddings = words.embed(tokens, encoding.dim)
    terms = {
        tr("word embedding", "単語埋め込み"): embeddings,
        tr("positional encoding", "位置エンコーディング"): encoding.table(
            len(tokens), dtype=np.float64
        ),
        tr("input to the model", "モデルへの入力"): encoding.add(embeddings),
    }
    size = 9.2 + word_labels.label_width(labels), 2 + max(row_height * len(tokens), 1.2)
    figure = new_figure(*size, title, note + parts.settings_note(encoding, tr))
    cells = figure.subplots(1, 5, width_ratios=[1, 0.08, 1, 0.08, 1])
    panels = []
    for axes, (name, values) in zip(cells[::2], terms.items(), strict=True):
        panels.append((axes, parts.show_grid(axes, values[:, :shown], (-2, 2))))
        axes.set(title=name, xlabel=tr("dimension", "次元"), yticks=[])
    word_labels.label_rows(cells[0], labels)
    cells[0].set_ylabel(tr("word", "単語"))
    cells[2].set_yticks(range(len(tokens)))
    cells[2].set_ylabel(tr("position", "位置"))
    for axes, sign in zip(cells[1::2], "+=", strict=True):
        axes.text(0.5, 0.5, sign, size=22, color=MUTED, ha="center", va="center")
        axes.set_axis_off()
    return figure, panels
