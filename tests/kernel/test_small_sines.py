"""Values near 0 and ±1, where the kernel's error bound is relative, against mpmath."""

import functools
import math

import formulas
import numpy as np
import pytest
from formulas import mp

from posenc import RoPE, Sinusoidal, scaling

DTYPES = ["float32", "float16", "bfloat16"]
TABLES = {
    "large base": {"dim": 24, "base": 1e12},
    "vast base": {"dim": 24, "base": 1e60, "layout": "half"},
    "whole turns": {"dim": 16, "scale": math.tau},
    "quarter turns": {"dim": 8, "base": 16, "scale": math.tau, "cos_first": True},
    "tiny scale": {"dim": 8, "scale": 2.0**-40},
    "inexact gain": {"dim": 12, "base": 1e20, "gain": 1.139},
    "gain on a tie in bfloat16": {"dim": 12, "base": 1e20, "gain": 1 + 3 * 2.0**-8},
    "negative gain, odd": {"dim": 9, "base": 1e12, "gain": -2.0, "scale": -math.pi},
    "offset": {"dim": 12, "base": 1e12, "offset": -40.0, "scale": math.pi},
    "inexact offset": {"dim": 8, "base": 1e9, "offset": 1e-9},
}
CALLS = {
    "tiny positions": ({"dim": 16}, np.random.default_rng(0).uniform(-1e-6, 1e-6, 60)),
    "tiny float32": ({"dim": 8}, np.geomspace(1e-12, 1e-3, 60).astype(np.float32)),
    "NeRF": ({"dim": 20, "base": 2.0**-10, "scale": math.pi}, np.arange(-256, 257, 7) / 256),
    "cancelling offset": (
        {"dim": 8, "base": 1e60, "offset": -(2**50)},
        2**50 + np.arange(-20, 20, 3),
    ),
}


@functools.cache
def table_of(name, start):
    return formulas.sinusoidal(range(start, start + 70), **TABLES[name])


@functools.cache
def rows_of(name):
    return formulas.sinusoidal(CALLS[name][1], **CALLS[name][0])


@pytest.mark.parametrize("start", [-3, 10**6, 2**45])
@pytest.mark.parametrize("name", TABLES)
def test_tables(native, name, start):
    encoding = Sinusoidal(**TABLES[name])
    for dtype in DTYPES:
        wanted = formulas.correctly_rounded(table_of(name, start), dtype)
        table = encoding.table(70, start=start, dtype=dtype)
        np.testing.assert_array_equal(table.astype(float), wanted)
        backwards = encoding(np.arange(start, start + 70)[::-1], dtype=dtype)
        assert backwards[::-1].tobytes() == table.tobytes()


@pytest.mark.parametrize("name", CALLS)
def test_calls(native, name):
    settings, positions = CALLS[name]
    for dtype in DTYPES:
        result = Sinusoidal(**settings)(positions, dtype=dtype).astype(float)
        np.testing.assert_array_equal(result, formulas.correctly_rounded(rows_of(name), dtype))


def test_small_sines_a_hair_from_a_boundary(native):
    """The error bound is far below an absolute one here, so one that is too small would show."""
    values = np.geomspace(1e-30, 1e-2, 150)
    spacings = [formulas.ulp(v, "float32") for v in values]
    ties = [(mp.floor(v / ulp) + 0.5) * ulp for v, ulp in zip(values, spacings, strict=True)]
    positions = [float(mp.asin(tie)) for tie in ties]
    wanted = formulas.correctly_rounded(formulas.sinusoidal(positions, 2), "float32")
    np.testing.assert_array_equal(Sinusoidal(2)(positions).astype(float), wanted)

    # The same values in the fifth row of a table, which is a step from its centre.
    scales = [float(mp.asin(tie) / 5) for tie in ties]
    truth = np.concatenate([formulas.sinusoidal([5], 2, scale=scale) for scale in scales])
    stepped = np.array([Sinusoidal(2, scale=scale).table(65)[5] for scale in scales])
    np.testing.assert_array_equal(stepped, formulas.correctly_rounded(truth, "float32"))


@pytest.mark.parametrize("length", [101, 102, 4097, 10**9, 2**53])
def test_dynamic_ntk_at_each_length(kernel, length):
    stretch = 2 * mp.mpf(length) / 100 - 1
    frequencies = formulas.ladder(16, 10000 * stretch ** (mp.mpf(16) / 14))
    rope = RoPE(16, scaling=scaling.DynamicNTK(2, original_length=100))
    results = rope.cos_sin([length - 1], dtype="float64")
    for result, wanted in zip(results, formulas.cos_sin([length - 1], frequencies), strict=True):
        formulas.assert_within_contract(result, wanted, "float64", kernel != "array")
