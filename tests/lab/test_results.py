import pytest

from posenc.lab.results import caveats


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({}, []),
        ({"unknown_characters": 1200}, ["absent in training: 1,200."]),
        ({"encoding": "utf-16"}, []),
        ({"encoding": "cp932"}, ["read as cp932"]),
        ({"overlap": 0.25}, ["25% of the held-out passages"]),
        ({"training_characters": 10_240}, ["over the text 100 times"]),
    ],
)
def test_only_a_weak_text_gets_a_caveat(change, expected):
    text = {"unknown_characters": 0, "overlap": 0.01, "training_characters": 300_000} | change
    report = {"steps": 1000, "model": {"batch": 16}, "trained_length": 64, "text": text}
    for part, caveat in zip(expected, caveats(report), strict=True):
        assert part in caveat
