"""Sentences in which a hunter chases its prey, each paired with one that swaps the two."""

import itertools

import numpy as np

from posenc.lab.corpus import Tokens

HUNTERS = ("dog", "wolf", "fox", "lion", "tiger", "bear", "hawk", "owl", "lynx", "eagle")
PREY = ("cat", "rabbit", "mouse", "deer", "sheep", "goat", "duck", "frog", "hen", "vole")
VERBS = ("chases", "follows", "catches", "watches")
ADJECTIVES = ("old", "young", "brown", "quick")
WORDS = ("the", *HUNTERS, *PREY, *VERBS, *ADJECTIVES)

# "the old dog chases the young cat" becomes "the young cat chases the old dog".
_SWAPPED = [4, 5, 6, 3, 0, 1, 2]
LENGTH = len(_SWAPPED)

_HELD_OUT_PREY = 2


def split_sentences(seed: int) -> tuple[Tokens, Tokens]:
    """Return the training and the held-out sentences, each of shape (count, 2, LENGTH).

    The middle axis holds a sentence and its reordering. Every hunter and every prey occurs in
    training, but never in a combination that is held out.
    """
    draws = np.random.default_rng(seed)
    hunter_rank, prey_rank = draws.permutation(len(HUNTERS)), draws.permutation(len(PREY))
    training: list[list[int]] = []
    held_out: list[list[int]] = []
    for (h, hunter), (p, prey) in itertools.product(enumerate(HUNTERS), enumerate(PREY)):
        unseen = (hunter_rank[h] - prey_rank[p]) % len(PREY) < _HELD_OUT_PREY
        for first, verb, second in itertools.product(ADJECTIVES, VERBS, ADJECTIVES):
            words = ("the", first, hunter, verb, "the", second, prey)
            (held_out if unseen else training).append([WORDS.index(word) for word in words])
    return _with_reorderings(training), _with_reorderings(held_out)


def to_text(tokens: Tokens) -> str:
    return " ".join(WORDS[token] for token in tokens)


def _with_reorderings(sentences: list[list[int]]) -> Tokens:
    tokens = np.array(sentences, np.int64)
    return np.stack([tokens, tokens[:, _SWAPPED]], 1)
