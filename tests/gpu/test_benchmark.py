"""The benchmark runs, and its contenders agree with transformers."""

import pytest
from docs.pages import ROOT


@pytest.mark.usefixtures("only_the_kernel")
def test_the_benchmark_on_one_token(device, monkeypatch, capsys):
    if device.type == "cuda":
        pytest.skip("`make gpu` runs the benchmark itself")
    monkeypatch.syspath_prepend(ROOT)
    from benchmarks import gpu, timing

    monkeypatch.setattr(timing, "ROUNDS", 1)
    gpu.main("cpu")
    assert "| posenc | posenc, in place | copy | transformers |" in capsys.readouterr().out
    slow = {"posenc": 1.2, "copy": 1.0, "transformers": 3.0}
    text = gpu.tables({"eager": {"L = 1": slow, "L = 4,096 (long)": slow}})
    assert "≤ 1.15: **missed** in 1 of 1" in text
