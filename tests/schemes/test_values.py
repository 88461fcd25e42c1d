"""A scheme is a value: it compares, hashes, prints, pickles and goes through JSON."""

import dataclasses
import json
import pickle

import numpy as np
import pytest

import posenc
from posenc import ALiBi, Axes, Learned, RoPE, Sinusoidal, T5Buckets, scaling

SCHEMES = [
    Sinusoidal(8),
    Sinusoidal(7, base=1e3, layout="half", cos_first=True, endpoint=True, odd="pad"),
    Sinusoidal(8, scale=0.1, offset=0.5, gain=2, axes=Axes((1, 3), coordinates=(1, 0))),
    RoPE(8),
    RoPE(8, layout="interleaved", rotary_dim=4, scaling=scaling.Linear(2)),
    RoPE(8, scaling=scaling.YaRN(4, original_length=64, mscale=1, mscale_all_dim=0)),
    RoPE(4, scaling=scaling.LongRoPE([1, 2], [3, 4], original_length=8, attention_factor=(1, 2))),
    RoPE(8, scaling=scaling.DynamicNTK(2, original_length=8)).for_length(20),
    ALiBi(6, max_bias=16),
    T5Buckets(16, 64, bidirectional=False),
    posenc.ClippedDistances(64, 8),
    posenc.LogBuckets(256, 512),
    posenc.GridDistances([7]),
    posenc.GridDistances(np.array([3, 5]), prefix=1),
    Learned(514, 8, offset=2),
]


@pytest.mark.parametrize("scheme", SCHEMES, ids=repr)
def test_round_trips(scheme):
    copies = [
        posenc.from_dict(json.loads(json.dumps(posenc.to_dict(scheme)))),
        pickle.loads(pickle.dumps(scheme)),
        eval(repr(scheme), {**vars(posenc), **vars(scaling)}),
        dataclasses.replace(scheme),
    ]
    assert all(copy == scheme and hash(copy) == hash(scheme) for copy in copies)
    assert SCHEMES.count(scheme) == 1


@pytest.mark.parametrize("scheme", SCHEMES, ids=repr)
def test_frozen(scheme):
    with pytest.raises(dataclasses.FrozenInstanceError):
        setattr(scheme, dataclasses.fields(scheme)[0].name, 2)


def test_equal_settings_are_one_value():
    assert repr(Sinusoidal(np.int64(8), base=10000, offset=0.0)) == "Sinusoidal(8)"
    assert RoPE(8, rotary_dim=8, axes=2) == RoPE(8, axes=Axes([2, 2]))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": 2}, "upgrade posenc"),
        ({"type": "Fourier"}, "'Fourier'"),
        ({"theta": 1e6}, "no parameter 'theta'"),
        ({"dim": "8"}, "dim must be an integer"),
        ({"scaling": {"type": "YaRN", "factor": 2}}, "needs the key 'original_length'"),
        ({"scaling": {"type": "ALiBi", "num_heads": 2}}, "scaling must be"),
    ],
)
def test_a_wrong_dict(change, message):
    with pytest.raises(posenc.PosencError, match=message):
        posenc.from_dict(posenc.to_dict(RoPE(8)) | change)


def test_a_model_config_is_not_a_scheme():
    with pytest.raises(ValueError, match="read_config"):
        posenc.from_dict({"rope_theta": 1e6})
