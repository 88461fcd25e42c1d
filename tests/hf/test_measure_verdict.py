"""What `posenc measure` concludes from losses and keys whose truth is known."""

import numpy as np
import pytest

pytest.importorskip("transformers")

from posenc.lab._measure import summary, verdict
from posenc.lab._measure.passages import Passages
from posenc.lab._measure.passkey import DEPTHS, Prompt
from posenc.lab._measure.trials import Outcome, Trials

WINDOW, LENGTH = 512, 1024
ALL, NEAR, NONE = [True] * 10, [True] * 5 + [False] * 3 + [True] * 2, [False] * 10


def judged(**models):
    """Judge models, each given as its extra loss on short inputs and long ones, and its keys."""
    random = np.random.default_rng(0)
    text = random.exponential(2, (3, LENGTH - 1))
    outcomes = {}
    for name, (short, long, found) in models.items():
        losses = text + random.normal(0, 0.3, text.shape)
        outcomes[name] = Outcome(losses + long, losses[:, : WINDOW - 1] + short, found)
    prompts = [
        Prompt(d, [0] * n, 1, int(n * (1 - d)) - 1) for n in (WINDOW, LENGTH) for d in DEPTHS
    ]
    trials = Trials(Passages([], [], []), prompts, WINDOW, WINDOW, LENGTH)
    results = summary.summarize(outcomes, trials)
    report = {"results": results, "window": WINDOW, "trained_length": WINDOW, "rounds": 1}
    report |= {"best": verdict.methods_in(results)[0], "recommended": verdict.recommend(results)}
    return report["best"], report["recommended"], " ".join(verdict.findings(report))


@pytest.mark.parametrize(
    ("unextended", "yarn", "choice", "words"),
    [
        (2, (0, -0.2, NEAR), "yarn", "yarn beats the window"),
        (2, (0.2, -0.2, NEAR), "yarn", "yarn raises the perplexity"),
        (2, (0, -0.01, NEAR), "window", "no more than the noise"),
        (2, (0, 0, ALL), "yarn", "if you need it to recall"),
        (2, (0, 0.2, ALL), "window", "No method beats the sliding window"),
        (-0.2, (0, -0.21, NEAR), "unextended", "better than the unextended model"),
        (-0.2, (0, -0.2, ALL), "unextended", "outside the window, yarn finds 3"),
    ],
)
def test_recommendation(unextended, yarn, choice, words):
    best, chosen, text = judged(
        unextended=(0, unextended, NEAR), window=(0, 0, NEAR), linear=(1, 1, NONE), yarn=yarn
    )
    assert (best, chosen) == ("yarn", choice)
    assert words in text
    assert "fails the passkey" not in text


def test_a_model_that_never_finds_the_key_is_said_to_fail():
    text = judged(unextended=(0, 2, NONE), window=(0, 0, NONE), yarn=(0, 0, NONE))[2]
    assert "fails the passkey even unextended: it finds 0 of 5" in text


def test_equal_models_rarely_win_even_where_neighbouring_tokens_are_alike():
    random = np.random.default_rng(0)
    samples = np.repeat(random.normal(0, 0.1, (1000, 2, 3, 16)), 8, axis=-1)
    assert sum(summary.beats(a, b) for a, b in samples) <= 10
    assert sum(summary.beats(a - 0.15, b) for a, b in samples) >= 990


def test_a_gain_that_one_passage_contradicts_is_no_win():
    gains = np.array([[1.0], [1.0], [-0.01]]).repeat(64, axis=1)
    assert not summary.beats(3 - gains, np.full((3, 64), 3.0))


def test_a_method_that_overflows_is_never_the_best():
    broken, poor = (np.nan, np.nan, NONE), (1, 1, NONE)
    found = judged(unextended=(0, 2, NEAR), window=(0, 0, NEAR), yarn=broken, linear=poor)
    assert found[:2] == ("linear", "window")
