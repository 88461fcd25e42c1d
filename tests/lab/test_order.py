import pytest

from posenc.lab.sentences import HUNTERS, PREY, split_sentences, to_text


@pytest.mark.parametrize("seed", range(3))
def test_held_out_animals_never_meet_in_training(seed):
    training, held_out = (
        {tuple(to_text(sentence).split()[2::4]) for sentence in part[:, 0]}
        for part in split_sentences(seed)
    )
    assert (len(training), len(held_out), training & held_out) == (80, 20, set())
    assert {animal for pair in training for animal in pair} == {*HUNTERS, *PREY}


def test_a_reordering_swaps_the_two_noun_phrases():
    for sentence, reordering in split_sentences(0)[1]:
        words = to_text(sentence).split()
        assert to_text(reordering).split() == words[4:] + words[3:4] + words[:3]


@pytest.mark.parametrize(("name", "accuracy"), [("none", 0.5), ("sinusoidal", 1.0), ("rope", 1.0)])
def test_only_a_model_with_positions_learns_the_task(name, accuracy):
    pytest.importorskip("torch")
    from posenc.lab.order import run_scheme

    score = run_scheme(name, seed=0, steps=120, advance=lambda steps: None)
    assert score.accuracy == accuracy
    assert score.change < 1e-12 if name == "none" else score.change > 0.9


def test_the_score_comes_from_the_held_out_sentences(monkeypatch):
    pytest.importorskip("torch")
    from posenc.lab import order

    training, held_out = split_sentences(0)
    monkeypatch.setattr(order, "split_sentences", lambda seed: (training, held_out[:, [1, 0]]))
    assert order.run_scheme("learned", seed=0, steps=60, advance=lambda steps: None).accuracy < 0.1
