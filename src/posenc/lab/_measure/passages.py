"""Cutting the passages to score from a text."""

import itertools
import random
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from posenc._errors import InvalidValueError
from posenc.checkpoints.text import read_text
from posenc.lab.corpus import MAX_BYTES, python_help, without_repeats

# A long file is tokenised only as far as it needs to be. Few tokenizers average more than a fifth
# of this many characters to a token.
_CHARACTERS_PER_TOKEN = 32
_LEAST_CHARACTERS = 2**20
# A token counts as repeated if it ends a run of this many that its passage has had before.
_RUN = 16


@dataclass(frozen=True)
class Passages:
    """Inputs of one length that do not overlap.

    Attributes:
        prefix: The tokens that the tokenizer puts before every input, such as BOS.
        starts: The index of each passage's first token among those of the text.
        inputs: The prefix and then the tokens of each passage.
    """

    prefix: list[int]
    starts: list[int]
    inputs: list[list[int]]

    def repeated(self) -> float:
        """The fraction of the tokens that a model could copy from earlier in their passage."""
        if len(self.inputs[0]) < _RUN:
            return 0.0
        runs = np.lib.stride_tricks.sliding_window_view(np.array(self.inputs), _RUN, axis=1)
        return 1 - float(np.mean([len(np.unique(each, axis=0)) / len(each) for each in runs]))


def load_text(path: Path | None) -> tuple[str, str]:
    """Return the text of a file, or else Python's help topics, and a name for it."""
    if path is not None:
        return read_text(path, MAX_BYTES)[0], str(path)
    text, name = python_help()
    # Many topics quote each other whole, and a repeat would measure copying.
    return without_repeats(text), name


def encode(tokenizer: Any, text: str) -> list[int]:
    return list(tokenizer(text, add_special_tokens=False)["input_ids"])


def cut_passages(
    tokenizer: Any, text: str, name: str, length: int, count: int, seed: int
) -> Passages:
    """Draw `count` passages of `length` tokens, or as many as the text holds."""
    sample = tokenizer("a", return_special_tokens_mask=True)
    added = len(list(itertools.takewhile(bool, sample["special_tokens_mask"])))
    prefix = list(sample["input_ids"][:added])
    tokens = encode(
        tokenizer, text[: max(_LEAST_CHARACTERS, _CHARACTERS_PER_TOKEN * length * count)]
    )
    size = length - len(prefix)
    if len(tokens) < size:
        raise InvalidValueError(
            f"the text, {name}, is too short: it has {len(tokens):,} tokens, and --length "
            f"{length:,} needs {size:,}; give a longer one with --text FILE, or a smaller --length"
        )
    places = range(0, len(tokens) - size + 1, size)
    starts = sorted(random.Random(seed).sample(places, min(count, len(places))))
    return Passages(prefix, starts, [prefix + tokens[start : start + size] for start in starts])
