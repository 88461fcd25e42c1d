"""Splits sentences into words, and gives each word a stand-in embedding."""

import functools
import hashlib
import re
import unicodedata
from collections import Counter
from typing import Any

import numpy as np

from posenc import _checks
from posenc._arrays import Floats
from posenc._errors import InvalidTypeError, InvalidValueError
from posenc._extras import require

MAX_WORDS = 40
MAX_CHARACTERS = 2000

_HIRAGANA, _KATAKANA, _HAN = "ぁ-ゖ", "ァ-ヺーｦ-ﾟ", "々\u3400-\u9fff\U00020000-\U0003134f"
_JAPANESE = f"[{_HIRAGANA}{_KATAKANA}{_HAN}]"
_PUNCTUATION = re.compile(r"[、。，！？「」『』（）“”]|[.,!?;:]+(?=\s|$)")

_PARTICLES = "から|まで|より|には|では|とは|にも|でも|への|との|[がをはにへとでのも]"
_CASE_MARKERS = ("が", "は", "を", "に", "から", "まで")
_COPULAS = "です|でした|である|であった|だった"
# Words that only look as if they ended in a particle.
_WHOLE = re.compile(
    "(?:[こそあど]の|こと|もの|とても|いつも|ども|ひと|あと|っと|なに|こんにちは|こんばんは"
    f"|^でも|[{_HAN}][んい]で)$"
)
# Places to split a phrase after a particle: 犬が|猫, を|おう, 花子に|りんごを.
_INSIDE = re.compile(
    f"(?<=[^ ][がをはにへでの])(?=[{_KATAKANA}{_HAN}A-Za-z0-9])|(?<=を)(?=.)"
    f"|(?<=[{_KATAKANA}{_HAN}]{{2}}[はに])(?=[{_HIRAGANA}]{{2,}}を)"
)
_ENDING = re.compile(f"(.+?)((?:{_COPULAS})[かねよ]?|{_PARTICLES})")
_FUNCTION_WORD = re.compile(f"(?:{_COPULAS})[かねよ]?|{_PARTICLES}|an?|the")


def split(sentence: str, name: str = "sentence") -> list[str]:
    """The words of a sentence, without its punctuation.

    >>> split("犬が猫を追う。"), split("Dogs chase cats!")
    (['犬', 'が', '猫', 'を', '追う'], ['Dogs', 'chase', 'cats'])
    """
    if not isinstance(sentence, str):
        raise InvalidTypeError(f"{name} must be a string, got {_checks.show(sentence)}")
    if len(sentence) > MAX_CHARACTERS:
        raise InvalidValueError(
            f"{name} has {len(sentence):,} characters; a figure takes up to {MAX_CHARACTERS:,}"
        )
    sentence = unicodedata.normalize("NFC", sentence)
    words = _PUNCTUATION.sub(" ", sentence).split()
    # If Japanese text has spaces, its writer has already split it into words.
    if not re.search(rf"{_JAPANESE}\s+{_JAPANESE}", sentence):
        has_kana = bool(re.search(f"[{_HIRAGANA}{_KATAKANA}]", sentence))
        words = [word for run in words for word in _unspaced(run, has_kana)]
    if not 1 <= len(words) <= MAX_WORDS:
        raise InvalidValueError(
            f"{name} has {len(words)} words, and a figure has room for 1 to {MAX_WORDS}"
        )
    return words


def is_japanese(text: str) -> bool:
    return bool(re.search(_JAPANESE, text))


def _unspaced(run: str, has_kana: bool) -> list[str]:
    if not is_japanese(run):
        return [run]
    if not has_kana:
        return re.findall(f"[{_HAN}]|[^{_HAN}]+", run)
    # BudouX finds phrases such as 犬が; swapping 犬 with 猫 needs the particle apart from its noun.
    words: list[str] = []
    phrases = _INSIDE.sub(" ", " ".join(_phrase_parser().parse(run)))
    for part in re.sub("(?<=[男女]の) (?=子)", "", phrases).split():
        whole = _WHOLE.search(part) or _FUNCTION_WORD.fullmatch(part)
        ending = None if whole else _ENDING.fullmatch(part)
        words += ending.groups() if ending else [part]
    if words[1:] and re.fullmatch(_PARTICLES, words[0]) and re.match(f"[{_HIRAGANA}]", words[1]):
        # No sentence begins with a particle, so this is part of a word, as に is of にわとり.
        words[:2] = [words[0] + words[1]]
    return words


@functools.cache
def _phrase_parser() -> Any:
    return require("budoux", "splitting a Japanese sentence").load_default_japanese_parser()


def swapped(words: list[str]) -> list[str]:
    """Swap two different words of a sentence, preferably its subject and its object."""
    places = range(len(words))
    content = [i for i in places if not _FUNCTION_WORD.fullmatch(words[i].casefold())]
    nouns = [i for i in content if re.fullmatch(_PARTICLES, "".join(words[i + 1 : i + 2]))]
    marked = [i for i in nouns if words[i + 1] in _CASE_MARKERS]
    # Japanese marks both with particles; in English the subject is first and the object last.
    choices = marked, nouns, content[:1] + content[:0:-1], list(places)
    for first, *others in filter(None, choices):
        for other in others:
            if words[other].casefold() != words[first].casefold():
                result = list(words)
                result[first], result[other] = words[other], words[first]
                return result
    raise InvalidValueError(
        f"sentence needs two different words to have an order, got {_checks.show(words)}; "
        "put spaces between the words"
    )


def permutation(words: list[str], reordered: list[str]) -> list[int]:
    """Where in `reordered` each of `words` is. A repeated word stays in place where it can."""
    before, after = ([word.casefold() for word in row] for row in (words, reordered))
    if Counter(before) != Counter(after):
        raise InvalidValueError(
            f"reordered must have the words of sentence, {' / '.join(words)}, but has "
            f"{' / '.join(reordered)}; put spaces between the words to split them differently"
        )
    if before == after:
        raise InvalidValueError("reordered has the same order as sentence; move at least one word")
    places = list(range(len(words)))
    moved = [i for i in places if before[i] != after[i]]
    by_word = (sorted(moved, key=row.__getitem__) for row in (before, after))
    for source, target in zip(*by_word, strict=True):
        places[source] = target
    return places


def embed(words: list[str], dim: int) -> Floats:
    """A random vector in [−1, 1] for each word, which depends on that word alone.

    The values have two decimals, so that a sum printed to two decimals adds up.
    """
    return np.array([hashed_uniform(word.casefold(), dim) for word in words]).round(2)


def hashed_uniform(seed: str, count: int) -> Floats:
    """Uniform values in [−1, 1), from a hash, so that they never change with NumPy's version."""
    digest = hashlib.shake_128(seed.encode(errors="backslashreplace")).digest(2 * count)
    return np.frombuffer(digest, "<i2").astype(np.float64) / 2**15
