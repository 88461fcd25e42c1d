"""What a release wrote opens, whole, in every later one. Add samples; never rewrite one.

The table files beside these are opened in tests/tables.
"""

import json
import pickle
from pathlib import Path

import formulas
import numpy as np
import pytest

import posenc
from posenc import ALiBi, Axes, Learned, RoPE, Sinusoidal, T5Buckets, scaling

STORED = Path(__file__).parents[1] / "stored"

SCALINGS = [
    scaling.Linear(2),
    scaling.NTK(3),
    scaling.DynamicNTK(4, original_length=64, length=100),
    scaling.YaRN(
        4,
        original_length=64,
        beta_fast=16,
        beta_slow=2,
        truncate=False,
        mscale=1,
        mscale_all_dim=0.5,
        attention_factor=1.25,
    ),
    scaling.Llama3(8, original_length=64, low_freq_factor=2, high_freq_factor=3),
    scaling.LongRoPE(
        [1, 2], [3, 4], original_length=8, factor=2, attention_factor=(1, 2), length=9
    ),
    scaling.Proportional(0.5, factor=2),
    scaling.PerFrequency([1, 8]),
]
SCHEMES = [
    Sinusoidal(7, base=1e3, layout="half", cos_first=True, endpoint=True, odd="pad"),
    Sinusoidal(8, scale=0.1, offset=0.5, gain=2, axes=Axes((1, 3), coordinates=(1, 0))),
    RoPE(8, base=5e5, layout="interleaved", rotary_dim=6, axes=Axes((2, 1), kind="chunked")),
    *(RoPE(4, scaling=rule) for rule in SCALINGS),
    ALiBi(6, max_bias=16),
    T5Buckets(16, 64, bidirectional=False),
    Learned(514, 8, offset=2),
]


def new_model(torch):
    return torch.nn.ModuleDict(
        {
            "sinusoidal": posenc.torch.PositionalEncoding(4, 9, dropout=0.5, batch_first=False),
            "learned": posenc.torch.LearnedPositions(Learned(6, 4, offset=2)),
            "rotary": posenc.torch.RotaryEmbedding(RoPE(4, layout="interleaved"), seq_axis=0),
            "bias": posenc.torch.RelativeBias(2, T5Buckets(8, 16)),
        }
    )


def test_scheme_json():
    stored = json.loads((STORED / "schemes-1.json").read_text())
    assert [posenc.from_dict(scheme) for scheme in stored] == SCHEMES


def test_relative_schemes():
    schemes = [
        posenc.ClippedDistances(64, 8),
        posenc.LogBuckets(256, 512),
        posenc.GridDistances((14, 20), prefix=1),
    ]
    stored = json.loads((STORED / "relative-1.json").read_text())
    assert [posenc.from_dict(scheme) for scheme in stored] == schemes
    assert pickle.loads((STORED / "relative-1.pickle").read_bytes()) == schemes


def test_pickled_schemes():
    assert pickle.loads((STORED / "schemes-1.pickle").read_bytes()) == SCHEMES


@pytest.mark.parametrize("whole", [False, True])
def test_module_checkpoints(whole):
    """Each weight in the samples counts up from 0."""
    torch = pytest.importorskip("torch")
    if whole:
        model = torch.load(STORED / "modules-1.pt", weights_only=False)
        assert repr(model) == repr(new_model(torch))
    else:
        model = new_model(torch)
        model.load_state_dict(torch.load(STORED / "state-1.pt"), strict=True)
    model.eval().requires_grad_(False)
    x = torch.ones(3, 1, 4)
    added = 1 + formulas.sinusoidal(range(3), 4).astype(float)
    turned = formulas.rotate(
        x[:, 0].tolist(), *formulas.cos_sin(range(3), [1, 0.01]), "interleaved"
    )
    np.testing.assert_allclose(model["sinusoidal"](x)[:, 0], added, atol=1e-6)
    np.testing.assert_allclose(model["rotary"](x)[:, 0], turned, atol=1e-6)
    assert model["learned"](x, start=1)[0, 0].tolist() == [13, 14, 15, 16]
    assert model["bias"](2)[0].tolist() == [[[0, 10], [2, 0]], [[1, 11], [3, 1]]]


def test_pickled_results():
    gemma, nanochat, match = pickle.loads((STORED / "results-1.pickle").read_bytes())
    assert gemma.schemes == {
        "sliding_attention": RoPE(256),
        "full_attention": RoPE(256, base=1e6, scaling=scaling.Linear(8)),
        "vision": Learned(4, 768),
    }
    assert gemma.layers == ("sliding_attention",) * 5 + ("full_attention",)
    assert (gemma.trained_length, gemma.extended_length) == (16384, 131072)
    with pytest.raises(posenc.PosencError, match="has 2 schemes"):
        gemma.only()
    with pytest.raises(posenc.PosencError, match="turns its pairs the opposite way"):
        nanochat.only()
    assert (match.preset, match.size, match.start) == ("whisper", 40, 2)
    assert repr(gemma) and repr(match)


def test_a_pickled_patched_model():
    torch = pytest.importorskip("torch")
    pytest.importorskip("transformers", minversion="5.27")
    model = torch.load(STORED / "patched-1.pt", weights_only=False).requires_grad_(False)
    ids = torch.arange(8)[None]

    def run(start):
        return model(ids, position_ids=ids + start, use_cache=False)[0]

    far = run(10**9)
    posenc.hf.unpatch(model)
    assert (far - run(0)).abs().max() < 1e-4 < (far - run(10**9)).abs().max()
