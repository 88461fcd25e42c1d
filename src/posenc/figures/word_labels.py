"""A sentence's words as the labels of a grid's rows."""

from matplotlib.axes import Axes

from posenc._errors import InvalidValueError
from posenc.figures import fonts, words
from posenc.figures.lettering import printable, text_width

_SIZE = 11
_LONGEST_WORD = 20


def labels_for(tokens: list[str]) -> list[str]:
    """The words as they are drawn. A word in a script that no font has is an error."""
    missing = sorted(filter(str.isalpha, fonts.families_for("".join(tokens))[1]))
    if missing:
        raise InvalidValueError(
            f"no font that matplotlib knows has {missing[0]!r}, which is in the sentence; install "
            "one that does, such as a Noto font, and delete matplotlib's font cache"
        )
    return [printable(word, _LONGEST_WORD) for word in tokens]


def quoted(labels: list[str]) -> str:
    """Join the words into a sentence in quotation marks.

    >>> quoted(["猫", "が", "犬", "を", "追う"]), quoted(["cats", "chase", "dogs"])
    ('「猫が犬を追う」', '“cats chase dogs”')
    """
    if any(map(words.is_japanese, labels)):
        return "「" + "".join(labels) + "」"
    return "“" + " ".join(labels) + "”"


def label_width(labels: list[str]) -> float:
    """The width of the widest label, in inches."""
    return max(text_width(label, _SIZE) for label in labels)


def label_rows(axes: Axes, labels: list[str]) -> None:
    family = fonts.families_for("".join(labels))[0]
    axes.set_yticks(range(len(labels)), labels, size=_SIZE, family=family)
    axes.tick_params(axis="y", length=0, pad=6)
