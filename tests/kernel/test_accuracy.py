"""The accuracy contract and correct rounding, on each instruction set and on the array path."""

import functools

import formulas
import numpy as np
import pytest
from formulas import mp

from posenc import RoPE, Sinusoidal, scaling
from posenc._arrays import NUMPY
from posenc._kernels import cpu

DTYPES = ["float64", "float32", "float16", "bfloat16"]
RANDOM = np.random.default_rng(0)
EDGES = [0, 1, -1, 10**5, 10**6, 2**17, 2**18 - 1, 2**24 + 1, 2**31 - 1, -(2**31), 2**35, 10**12]
INTEGERS = (
    *EDGES,
    2**53,
    -(2**53),
    *(int(RANDOM.integers(-(2**k), 2**k)) for k in range(6, 54, 4)),
)
FRACTIONS = (0.5, -0.1, 1e-30, 2.0**-19, 999.999, 1e9 + 0.3, -(2.0**51) - 0.5, 2.0**53, 7.0)
SETTINGS = {
    "paper": {"dim": 32},
    "whisper": {"dim": 18, "layout": "half", "endpoint": True},
    "odd": {"dim": 5},
    "odd half": {"dim": 7, "layout": "half", "cos_first": True},
    "pad": {"dim": 9, "odd": "pad", "cos_first": True, "base": 5e5},
    "crop": {"dim": 9, "odd": "crop", "layout": "half"},
    "shifted": {"dim": 8, "scale": 1000.0, "offset": -2.5, "gain": -0.75},
    "huge base": {"dim": 12, "base": 1e40},
    "small base": {"dim": 6, "base": 1e-9},
    "one column": {"dim": 1},
    "one pair": {"dim": 2, "endpoint": True},
}


@functools.cache
def expected(name, positions):
    return formulas.sinusoidal(positions, **SETTINGS[name])


@pytest.mark.parametrize("positions", [INTEGERS, FRACTIONS], ids=["integers", "fractions"])
@pytest.mark.parametrize("name", SETTINGS)
def test_contract(kernel, name, positions):
    for dtype in DTYPES:
        result = Sinusoidal(**SETTINGS[name])(positions, dtype=dtype)
        assert result.dtype.name == dtype
        formulas.assert_within_contract(result, expected(name, positions), dtype, kernel != "array")


@pytest.mark.parametrize("positions", [INTEGERS, FRACTIONS], ids=["integers", "fractions"])
@pytest.mark.parametrize("name", SETTINGS)
def test_contract_without_float64(monkeypatch, name, positions):
    monkeypatch.setattr(type(NUMPY), "has_float64", lambda self, like: False)
    monkeypatch.setattr(cpu, "kernel", lambda: None)
    if positions is FRACTIONS:
        positions = tuple(np.array(positions, dtype=np.float32))
    for dtype in DTYPES[1:]:
        result = Sinusoidal(**SETTINGS[name])(np.array(positions), dtype=dtype)
        formulas.assert_within_contract(result, expected(name, positions), dtype, native=False)


@pytest.mark.parametrize("start", [-20, 2**24 - 20, 2**53 - 40])
@pytest.mark.parametrize("name", SETTINGS)
def test_tables_are_correctly_rounded(native, name, start):
    truth = expected(name, tuple(range(start, start + 41)))
    for dtype in DTYPES[1:]:
        table = Sinusoidal(**SETTINGS[name]).table(41, start=start, dtype=dtype)
        np.testing.assert_array_equal(table.astype(float), formulas.correctly_rounded(truth, dtype))


def near_multiples_of_pi():
    """Numerators of the convergents of π/2: the integers whose sin or cos is nearest zero."""
    rest, (a, b) = mp.pi / 2, (0, 1)
    while True:
        a, b = b, int(mp.floor(rest)) * b + a
        rest = 1 / mp.frac(rest)
        if b > 2**53 - 20:
            return
        yield b


def near_boundaries(dtype):
    """Integers whose sine is within about 2^-50 of a midpoint of `dtype`.

    For each midpoint m, the nearest lattice point to p − 2πk = asin(m), by greedy descent.
    """
    random = np.random.default_rng(1)
    steps = [4 * numerator for numerator in near_multiples_of_pi() if numerator < 2**49]
    for value in random.uniform(0.01, 0.99, 12):
        spacing = formulas.ulp(value, dtype)
        angle, position = mp.asin((mp.floor(value / spacing) + 0.5) * spacing), 0
        for step in steps:
            gap, move = (x - 2 * mp.pi * mp.nint(x / 2 / mp.pi) for x in (angle - position, step))
            position += step * int(mp.nint(gap / move))
        if abs(position) < 2**53 - 20:
            yield position


@pytest.mark.parametrize("dtype", DTYPES[1:])
def test_hard_cases_are_correctly_rounded(native, dtype):
    boundaries = list(near_boundaries(dtype))
    positions = [*near_multiples_of_pi(), *boundaries]
    truth = formulas.sinusoidal(positions, 2)
    margins = [
        abs(mp.frac(v / formulas.ulp(v, dtype)) - 0.5) * formulas.ulp(v, dtype)
        for v in truth[-len(boundaries) :, 0]
    ]
    assert min(margins) < 2.0**-49

    wanted, encoding = formulas.correctly_rounded(truth, dtype), Sinusoidal(2)
    np.testing.assert_array_equal(encoding(positions, dtype=dtype).astype(float), wanted)
    stepped = [encoding.table(33, start=p - 5, dtype=dtype)[5] for p in positions]
    np.testing.assert_array_equal(np.array(stepped).astype(float), wanted)


@pytest.mark.parametrize("dtype", DTYPES[1:])
def test_values_a_hair_from_a_boundary(native, dtype):
    """sin of a float that is the arcsine of a midpoint: double precision cannot settle these."""
    values = np.random.default_rng(2).uniform(0.01, 0.99, 200)
    midpoints = [
        (mp.floor(v / formulas.ulp(v, dtype)) + 0.5) * formulas.ulp(v, dtype) for v in values
    ]
    positions = [float(mp.asin(m)) for m in midpoints] + [float(mp.acos(m)) for m in midpoints]
    wanted = formulas.correctly_rounded(formulas.sinusoidal(positions, 2), dtype)
    np.testing.assert_array_equal(Sinusoidal(2)(positions, dtype=dtype).astype(float), wanted)


@pytest.mark.parametrize("dtype", DTYPES[1:])
def test_values_at_every_small_distance_from_a_boundary(native, dtype):
    """At one of these distances, the value plus the kernel's error bound is exactly a tie."""
    spacing = formulas.ulp(0.3, dtype)
    midpoints = [
        sign * (mp.floor(0.3 / spacing) + n) * spacing for sign in (1, -1) for n in (0.5, 1.5)
    ]
    positions = [float(mp.asin(m)) + j * 2.0**-54 for m in midpoints for j in range(-70, 71)]
    wanted = formulas.correctly_rounded(formulas.sinusoidal(positions, 2), dtype)
    np.testing.assert_array_equal(Sinusoidal(2)(positions, dtype=dtype).astype(float), wanted)
    stepped = [Sinusoidal(2, offset=p).table(5, start=-1, dtype=dtype)[1] for p in positions]
    np.testing.assert_array_equal(np.array(stepped).astype(float), wanted)


def test_a_tiny_angle_on_a_boundary_rounds_toward_zero(native):
    # The angle (2^24 + 3) × 2^-100 is a tie in float32, and its sine is a little less.
    value = Sinusoidal(2, scale=2.0**-100)(2**24 + 3)[0]
    assert value == (2**24 + 2) * 2.0**-100


def yarn(w, i):
    low, high = (8 * mp.log(4096 / (turns * 2 * mp.pi)) / mp.log(10000) for turns in (32, 1))
    ramp = min(max((i - low) / (high - low), 0), 1)
    return w * (1 - ramp) + w / 4 * ramp


def llama3(w, i):
    smooth = min(max((8192 * w / (2 * mp.pi) - 1) / 3, 0), 1)
    return (1 - smooth) * w / 8 + smooth * w


FACTORS = [1.0 + 0.37 * i for i in range(8)]
SCALINGS = [
    (None, lambda w, i: w),
    (scaling.Linear(3), lambda w, i: w / 3),
    (scaling.NTK(3), lambda w, i: (10000 * 3 ** (mp.mpf(16) / 14)) ** (mp.mpf(-i) / 8)),
    (
        scaling.DynamicNTK(2, original_length=100, length=300),
        lambda w, i: (10000 * 5 ** (mp.mpf(16) / 14)) ** (mp.mpf(-i) / 8),
    ),
    (scaling.YaRN(4, original_length=4096, truncate=False, attention_factor=1), yarn),
    (scaling.Llama3(8, original_length=8192), llama3),
    (
        scaling.LongRoPE([1] * 8, FACTORS, original_length=100, length=101),
        lambda w, i: w / FACTORS[i],
    ),
    (scaling.Proportional(0.5, factor=3), lambda w, i: w / 3 * (i < 4)),
    (scaling.PerFrequency(FACTORS), lambda w, i: w / FACTORS[i]),
]


@pytest.mark.parametrize(("rule", "formula"), SCALINGS, ids=[type(s).__name__ for s, _ in SCALINGS])
def test_contract_for_every_scaling(kernel, rule, formula):
    frequencies = [formula(w, i) for i, w in enumerate(formulas.ladder(16))]
    truth = formulas.cos_sin(INTEGERS, frequencies)
    for dtype in DTYPES[:2]:
        results = RoPE(16, scaling=rule).cos_sin(INTEGERS, dtype=dtype)
        for result, wanted in zip(results, truth, strict=True):
            formulas.assert_within_contract(result, wanted, dtype, kernel != "array")


@pytest.mark.parametrize("gain", [0.0, 1e-200, 1e200])
def test_extreme_gains(kernel, gain):
    result = Sinusoidal(4, gain=gain)([3], dtype="float64")
    wanted = formulas.sinusoidal([3], 4, gain=gain).astype(float)
    np.testing.assert_allclose(result, wanted, rtol=1e-14)
