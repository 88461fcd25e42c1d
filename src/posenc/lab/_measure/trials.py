"""Putting the passages and the passkey prompts to one model, whole or through a window."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from posenc.checkpoints.model import ModelPositions
from posenc.lab._measure.passages import Passages
from posenc.lab._measure.passkey import Prompt
from posenc.lab._measure.scoring import completes, score

Advance = Callable[[float], None]
Losses = NDArray[np.float64]


@dataclass(frozen=True)
class Outcome:
    """What one model did.

    Attributes:
        losses: A row for each passage, in which entry i is the loss of token i + 1. The rows end
            early if the model cannot take the whole length.
        short: The same, for the start of each passage as an input of its own.
        found: For each prompt, whether the model gave the key, or None if it is too long to take.
    """

    losses: Losses
    short: Losses
    found: list[bool | None]


@dataclass(frozen=True)
class Trials:
    """The inputs that every model gets.

    Attributes:
        passages: The passages of the text.
        prompts: The passkey prompts.
        trained: The length of a short input.
        window: The most tokens that the sliding window holds.
        length: The length of a passage.
    """

    passages: Passages
    prompts: list[Prompt]
    trained: int
    window: int
    length: int

    def whole(self, model: Any, positions: ModelPositions, limit: int, advance: Advance) -> Outcome:
        """Give the model each input in one piece, up to `limit` tokens."""
        losses = self._losses(model, limit, advance)
        short = losses[:, : self.trained - 1]
        if _follows_length(positions):
            short = self._losses(model, self.trained, advance)
        found = [
            _finds(model, prompt.tokens, prompt, advance) if len(prompt.tokens) <= limit else None
            for prompt in self.prompts
        ]
        return Outcome(losses, short, found)

    def whole_cost(self, positions: ModelPositions, limit: int) -> int:
        """The number of tokens that `whole` reads."""
        passage = limit + self.trained * _follows_length(positions)
        prompts = (len(prompt.tokens) for prompt in self.prompts)
        return passage * len(self.passages.inputs) + sum(n for n in prompts if n <= limit)

    def windowed(self, model: Any, unextended: Outcome, advance: Advance) -> Outcome:
        """Give the model only a window of each input. What fits in one is as in `unextended`."""
        is_short = self.window == self.trained
        firsts = unextended.short if is_short else self._losses(model, self.window, advance)
        rows = []
        for tokens, first in zip(self.passages.inputs, firsts, strict=True):
            pieces = [first]
            for end, count in self._strides():
                pieces.append(score(model, self._last_window(tokens[:end]), count))
                advance(self.window)
            rows.append(np.concatenate(pieces))
        found = [
            _finds(model, self._last_window(prompt.tokens), prompt, advance)
            if len(prompt.tokens) > self.window
            else before
            for prompt, before in zip(self.prompts, unextended.found, strict=True)
        ]
        return Outcome(np.stack(rows), unextended.short, found)

    def windowed_cost(self) -> int:
        """The number of tokens that `windowed` reads."""
        windows = len(list(self._strides())) + (self.window != self.trained)
        prompts = sum(len(prompt.tokens) > self.window for prompt in self.prompts)
        return self.window * (windows * len(self.passages.inputs) + prompts)

    def is_far(self, prompt: Prompt) -> bool:
        """Whether the key lies wholly outside the window."""
        return prompt.distance >= self.window - len(self.passages.prefix)

    def _strides(self) -> Iterator[tuple[int, int]]:
        """Yield the end of each window after the first, and the number of tokens that it adds."""
        stride = self.window // 2
        for start in range(self.window, self.length, stride):
            end = min(start + stride, self.length)
            yield end, end - start

    def _last_window(self, tokens: list[int]) -> list[int]:
        # A model that was trained with a BOS token is much worse without it.
        prefix = self.passages.prefix
        return prefix + tokens[len(prefix) - self.window :]

    def _losses(self, model: Any, length: int, advance: Advance) -> Losses:
        rows = []
        for tokens in self.passages.inputs:
            rows.append(score(model, tokens[:length], length - 1))
            advance(length)
        return np.stack(rows)


def _follows_length(positions: ModelPositions) -> bool:
    """Whether a short input may be treated otherwise than the start of a long one."""
    schemes = positions._main()
    return not positions.understood or any(getattr(s, "_needs_length", False) for s in schemes)


def _finds(model: Any, tokens: list[int], prompt: Prompt, advance: Advance) -> bool:
    found = completes(model, tokens, prompt.answer)
    advance(len(tokens))
    return found
