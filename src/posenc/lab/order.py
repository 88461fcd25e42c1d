"""Train a model to tell a sentence from the same words in another order."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import softplus

from posenc.lab.model import Transformer
from posenc.lab.results import summarize
from posenc.lab.sentences import LENGTH, WORDS, split_sentences, to_text
from posenc.lab.threads import one_thread
from posenc.lab.training import Advance, seeded, train
from posenc.schemes.alibi import ALiBi
from posenc.schemes.base import Scheme
from posenc.schemes.learned import Learned
from posenc.schemes.rope import RoPE
from posenc.schemes.sinusoidal import Sinusoidal
from posenc.schemes.t5 import T5Buckets

LAYERS, WIDTH, HEADS, BATCH, RATE = 1, 32, 4, 32, 6e-3

SCHEMES: dict[str, Scheme | None] = {
    "none": None,
    "learned": Learned(LENGTH, WIDTH),
    "sinusoidal": Sinusoidal(WIDTH),
    "rope": RoPE(WIDTH // HEADS),
    "alibi": ALiBi(HEADS),
    "t5": T5Buckets(),
    "none_causal": None,
}

# The target sign of the logit for a sentence, and for its reordering.
_SIGNS = (1.0, -1.0)


@dataclass(frozen=True)
class OrderScore:
    """One model's accuracy on held-out pairs, and the mean change in its probability on a swap."""

    accuracy: float
    change: float


def run_seed(seed: int, steps: int, advance: Advance) -> dict[str, OrderScore]:
    """Train one model for each scheme, from the same weights and on the same batches."""
    # The models train one after another. At this size most of the time is spent in Python, where
    # threads would only compete for the interpreter.
    with one_thread():
        return {name: run_scheme(name, seed, steps, advance) for name in SCHEMES}


def run_scheme(name: str, seed: int, steps: int, advance: Advance) -> OrderScore:
    training, held_out = map(torch.from_numpy, split_sentences(seed))
    with seeded(seed):
        model = Transformer(
            SCHEMES[name],
            vocabulary=len(WORDS),
            outputs=1,
            width=WIDTH,
            heads=HEADS,
            layers=LAYERS,
            causal=name == "none_causal",
        )
    draws, signs = np.random.default_rng(seed), torch.tensor(_SIGNS)

    def next_loss() -> Tensor:
        pairs = training[torch.from_numpy(draws.integers(len(training), size=BATCH // 2))]
        return softplus(-signs * _logits(model, pairs)).mean()

    train(model, next_loss, steps=steps, rate=RATE, advance=advance)
    # Scoring uses float64. A model without positions learns logits near zero, and float32 rounding,
    # which depends on the order of a sum, could flip their sign.
    with torch.no_grad():
        logits = _logits(model.double(), held_out)
    return OrderScore(
        accuracy=((logits > 0) == (signs > 0)).double().mean().item(),
        change=logits.sigmoid().diff().abs().mean().item(),
    )


def _logits(model: Transformer, pairs: Tensor) -> Tensor:
    """One logit for each sentence. It is the mean over the words, which favours no position."""
    scores: Tensor = model(pairs.flatten(0, 1))
    return scores.mean((1, 2)).view(-1, 2)


def make_report(steps: int, runs: Sequence[dict[str, OrderScore]]) -> dict[str, Any]:
    """Combine the scores of all seeds into JSON data."""
    training, held_out = split_sentences(0)
    return {
        "experiment": "order",
        "seeds": len(runs),
        "steps": steps,
        "model": {"layers": LAYERS, "width": WIDTH, "heads": HEADS, "batch": BATCH, "rate": RATE},
        "sentences": {
            "training_pairs": len(training),
            "held_out_pairs": len(held_out),
            "example": [to_text(tokens) for tokens in held_out[1]],
        },
        "results": {
            name: {
                "accuracy": summarize([run[name].accuracy for run in runs]),
                "change": summarize([run[name].change for run in runs]),
            }
            for name in SCHEMES
        },
    }
