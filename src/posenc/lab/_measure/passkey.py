"""Making prompts that hide a number in filler, and ask for it at the end."""

import itertools
import random
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from posenc.lab._measure.passages import encode

# How far into the filler the key lies. None is near a half, where a window of half the length ends.
DEPTHS = (0.0, 0.2, 0.4, 0.7, 0.9)

_FILLER = " The river runs to the sea. The hills are quiet. The road goes on. Night follows day."
_STATEMENT = " The pass key is {key}. Keep {key} in mind."
_QUESTION = " What is the pass key? The pass key is"


@dataclass(frozen=True)
class Prompt:
    """One trial.

    Attributes:
        depth: One of `DEPTHS`.
        tokens: The whole input, which ends with the right answer.
        answer: The number of tokens in that answer.
        distance: The number of tokens that follow the statement of the key.
    """

    depth: float
    tokens: list[int]
    answer: int
    distance: int


def make_prompts(
    tokenizer: Any, prefix: list[int], lengths: Sequence[int], rounds: int, seed: int
) -> list[Prompt]:
    """Make `rounds` prompts at each length and depth, each with a key of its own.

    There are none if the shortest length has no room for one, or the tokenizer cannot spell a key.
    """
    draw = random.Random(seed)
    filler, question = encode(tokenizer, _FILLER), encode(tokenizer, _QUESTION)
    prompts = []
    for _, length, depth in itertools.product(range(rounds), lengths, DEPTHS):
        key = str(draw.randrange(10_000, 100_000))
        statement = encode(tokenizer, _STATEMENT.format(key=key))
        # The key is tokenised with the question, because a word alone may get other tokens.
        ending = encode(tokenizer, f"{_QUESTION} {key}")
        answer = ending[len(question) :]
        room = length - len(prefix + statement + ending)
        if room < 0 or key not in tokenizer.decode(answer).replace(" ", ""):
            return []
        padding = list(itertools.islice(itertools.cycle(filler), room))
        cut = int(depth * room) // len(filler) * len(filler)
        after = padding[cut:] + ending
        tokens = prefix + padding[:cut] + statement + after
        prompts.append(Prompt(depth, tokens, len(answer), len(after)))
    return prompts
