"""Reducing the outcomes to figures, and telling a difference from the noise of the sample."""

import itertools
import math
from typing import Any

import numpy as np

from posenc.lab._measure.passkey import DEPTHS
from posenc.lab._measure.trials import Losses, Outcome, Trials
from posenc.lab._measure.verdict import STANDARD_ERRORS, UNEXTENDED

_BINS = 16
# Neighbouring tokens are alike, so the noise is estimated from this many blocks of each passage.
_BLOCKS = 8
# A difference in loss below this, in nats, is a tie however steady it is. It is 0.1% in perplexity.
_NEGLIGIBLE = 1e-3


def bin_edges(window: int, length: int) -> list[int]:
    """The positions that divide a passage into bins. The window's end is one of them."""
    inside = min(max(round(_BINS * window / length), 1), _BINS - 1)
    edges = *np.linspace(0, window, inside + 1), *np.linspace(window, length, _BINS - inside + 1)
    # The first token has no loss, so it cannot be a bin alone.
    return sorted({round(edge) for edge in edges} - {1})


def summarize(outcomes: dict[str, Outcome], trials: Trials) -> dict[str, dict[str, Any]]:
    """Return the report's `results`."""
    edges = bin_edges(trials.window, trials.length)
    beyond = {name: outcome.losses[:, trials.window - 1 :] for name, outcome in outcomes.items()}
    return {
        name: {
            "perplexity": [
                _perplexity(outcome.losses[:, max(start - 1, 0) : end - 1])
                for start, end in itertools.pairwise(edges)
            ],
            "short_perplexity": _perplexity(outcome.short),
            "long_perplexity": _perplexity(beyond[name]),
            "beats": [other for other in outcomes if beats(beyond[name], beyond[other])],
            "worse_on_short": beats(outcomes[UNEXTENDED].short, outcome.short),
            **_passkey(outcome, trials),
        }
        for name, outcome in outcomes.items()
    }


def beats(losses: Losses, others: Losses) -> bool:
    """Whether `losses` are lower than `others`, on the same tokens, by more than the noise.

    They must be lower in every passage, and their mean by several standard errors.
    """
    if losses.shape != others.shape or not np.isfinite(losses).all():
        return False
    if not np.isfinite(others).all():
        return True
    if losses.shape[1] < _BLOCKS:
        return False
    gains = others - losses
    blocks = np.array([block.mean(axis=1) for block in np.array_split(gains, _BLOCKS, axis=1)])
    noise = STANDARD_ERRORS * blocks.std(ddof=1) / math.sqrt(blocks.size)
    return bool(gains.mean() > max(noise, _NEGLIGIBLE) and (gains.mean(axis=1) > 0).all())


def _perplexity(losses: Losses) -> float | None:
    """The perplexity. It is None if no token was scored, and infinite if the model overflowed."""
    if not losses.size:
        return None
    with np.errstate(over="ignore"):
        return float(np.exp(np.nan_to_num(losses.mean(), nan=np.inf)))


def _passkey(outcome: Outcome, trials: Trials) -> dict[str, Any]:
    answers = list(zip(trials.prompts, outcome.found, strict=True))

    def rate(length: int, depth: float) -> float | None:
        found = [hit for p, hit in answers if (len(p.tokens), p.depth) == (length, depth)]
        return None if None in found else sum(map(bool, found)) / len(found)

    lengths = sorted({len(prompt.tokens) for prompt in trials.prompts})
    far = [hit for prompt, hit in answers if trials.is_far(prompt) and hit is not None]
    return {
        "passkey": {str(n): {str(depth): rate(n, depth) for depth in DEPTHS} for n in lengths},
        "far_keys": {"found": sum(far), "asked": len(far)},
    }
