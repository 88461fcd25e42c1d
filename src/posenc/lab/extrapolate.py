"""Train a character model on short windows, and score it on longer ones."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from posenc.lab.corpus import UNKNOWN, WINDOW, Corpus
from posenc.lab.model import Transformer
from posenc.lab.results import summarize
from posenc.lab.threads import run_in_parallel
from posenc.lab.training import Advance, seeded, train
from posenc.scaling import YaRN
from posenc.schemes.alibi import ALiBi
from posenc.schemes.base import Scheme
from posenc.schemes.learned import Learned
from posenc.schemes.rope import RoPE
from posenc.schemes.sinusoidal import Sinusoidal
from posenc.schemes.t5 import T5Buckets
from posenc.torch import RotaryEmbedding

TRAINED_LENGTH = 64
LENGTHS = (TRAINED_LENGTH, 128, 256, WINDOW)
LAYERS, WIDTH, HEADS, BATCH, RATE = 2, 64, 4, 16, 6e-3
POSITION_BIN = 16

SCHEMES: dict[str, Scheme | None] = {
    "none": None,
    "learned": Learned(TRAINED_LENGTH, WIDTH),
    "sinusoidal": Sinusoidal(WIDTH),
    "rope": RoPE(WIDTH // HEADS),
    "alibi": ALiBi(HEADS),
    # This maximum distance lets training reach the last bucket, as it does in T5. With the usual
    # 128, some buckets would never be trained.
    "t5": T5Buckets(16, TRAINED_LENGTH // 2, bidirectional=False),
}

_TOKENS_PER_BATCH = 1024


@dataclass(frozen=True)
class BitsPerCharacter:
    """One model's held-out loss: by window length, and by position in the longest window."""

    by_length: dict[int, float]
    by_position: list[float]


def run_seed(
    corpus: Corpus, seed: int, steps: int, advance: Advance
) -> dict[str, BitsPerCharacter]:
    """Train one model for each scheme, from the same weights and on the same batches."""
    jobs = [partial(_run_scheme, name, corpus, seed, steps) for name in SCHEMES]
    return {
        name: score for scores in run_in_parallel(jobs, advance) for name, score in scores.items()
    }


def _run_scheme(
    name: str, corpus: Corpus, seed: int, steps: int, advance: Advance
) -> dict[str, BitsPerCharacter]:
    scheme, held_out = SCHEMES[name], torch.from_numpy(corpus.held_out)
    model = trained_model(scheme, corpus, seed, steps, advance)
    limit = None if scheme is None else scheme._max_length
    lengths = [n for n in LENGTHS if limit is None or n <= limit]
    bits = {length: character_bits(model, held_out, length) for length in lengths}
    scores = {name: _score(bits)}
    if isinstance(scheme, RoPE):
        # YaRN, which only RoPE can take, changes the frequencies. The weights are not trained
        # further.
        for length in LENGTHS[1:]:
            yarn = YaRN(length / TRAINED_LENGTH, original_length=TRAINED_LENGTH)
            model.rotary = RotaryEmbedding(replace(scheme, scaling=yarn))
            bits[length] = character_bits(model, held_out, length)
        scores["rope_yarn"] = _score(bits)
    return scores


def trained_model(
    scheme: Scheme | None, corpus: Corpus, seed: int, steps: int, advance: Advance
) -> Transformer:
    with seeded(seed):
        model = Transformer(
            scheme,
            vocabulary=corpus.vocabulary,
            outputs=corpus.vocabulary,
            width=WIDTH,
            heads=HEADS,
            layers=LAYERS,
            causal=True,
        )
    windows = torch.from_numpy(corpus.training).unfold(0, TRAINED_LENGTH + 1, 1)
    draws = np.random.default_rng(seed)

    def next_loss() -> Tensor:
        batch = windows[torch.from_numpy(draws.integers(len(windows), size=BATCH))]
        return cross_entropy(model(batch[:, :-1]).flatten(0, 1), batch[:, 1:].flatten())

    train(model, next_loss, steps=steps, rate=RATE, advance=advance)
    return model


@torch.no_grad()
def character_bits(model: torch.nn.Module, tokens: Tensor, length: int) -> Tensor:
    """The loss in bits on each next token, with shape (windows, length).

    The windows do not overlap, so every length scores the same characters. An unknown character
    gets NaN, because predicting "unknown" does not say which character it is.
    """
    inputs, targets = tokens[:-1].view(-1, length), tokens[1:].view(-1, length)
    rows = _TOKENS_PER_BATCH // length
    nats = [
        cross_entropy(model(x).flatten(0, 1), y.flatten(), reduction="none")
        for x, y in zip(inputs.split(rows), targets.split(rows), strict=True)
    ]
    bits = torch.cat(nats).view(-1, length).double() / math.log(2)
    return bits.masked_fill(targets == UNKNOWN, math.nan)


def _score(bits: dict[int, Tensor]) -> BitsPerCharacter:
    along = bits[max(bits)].unflatten(1, (-1, POSITION_BIN)).nanmean((0, 2))
    return BitsPerCharacter(
        {length: each.nanmean().item() for length, each in bits.items()}, along.tolist()
    )


def make_report(
    corpus: Corpus, steps: int, runs: Sequence[dict[str, BitsPerCharacter]]
) -> dict[str, Any]:
    """Combine the scores of all seeds into JSON data, with None for a length out of reach."""
    return {
        "experiment": "extrapolate",
        "seeds": len(runs),
        "steps": steps,
        "model": {"layers": LAYERS, "width": WIDTH, "heads": HEADS, "batch": BATCH, "rate": RATE},
        "text": {
            "name": corpus.name,
            "encoding": corpus.encoding,
            "sha256": corpus.sha256,
            "training_characters": len(corpus.training),
            "held_out_characters": len(corpus.held_out) - 1,
            "unknown_characters": int(np.sum(corpus.held_out[1:] == UNKNOWN)),
            "overlap": corpus.overlap,
            "frequency_bits": corpus.frequency_bits(),
        },
        "trained_length": TRAINED_LENGTH,
        "lengths": list(LENGTHS),
        "position_bin": POSITION_BIN,
        "results": {name: _over_seeds([run[name] for run in runs]) for name in runs[0]},
    }


def _over_seeds(scores: Sequence[BitsPerCharacter]) -> dict[str, Any]:
    reached = scores[0].by_length
    return {
        "bits_per_character": [
            summarize([score.by_length[length] for score in scores]) if length in reached else None
            for length in LENGTHS
        ],
        "bits_by_position": np.mean([score.by_position for score in scores], 0).tolist(),
    }
