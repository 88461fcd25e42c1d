"""A position's bits depend on nothing else: not the start, the length, the threads or the route."""

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from posenc import Axes, Sinusoidal
from posenc._kernels import cpu

DTYPES = ["float64", "float32", "float16", "bfloat16"]


def same(a, b):
    return a.shape == b.shape and a.dtype == b.dtype and a.tobytes() == b.tobytes()


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    dim=st.integers(1, 150) | st.sampled_from([1030, 8200]),
    layout=st.sampled_from(["interleaved", "half"]),
    odd=st.sampled_from(["exact", "pad", "crop"]),
    offset=st.sampled_from([0, 2, -0.5]),
    start=st.integers(-50, 50) | st.integers(-(2**53), 2**53 - 100),
    length=st.integers(1, 100),
    dtype=st.sampled_from(DTYPES),
)
def test_table_equals_calls_in_any_order(native, dim, layout, odd, offset, start, length, dtype):
    encoding = Sinusoidal(dim, layout=layout, odd=odd, offset=offset)
    table = encoding.table(length, start=start, dtype=dtype)
    positions = np.arange(length) + start
    assert same(encoding(positions, dtype=dtype), table)
    assert same(encoding(positions[::-1], dtype=dtype)[::-1], table)
    assert same(encoding(positions.astype(float), dtype=dtype), table)
    assert same(encoding(start + length - 1, dtype=dtype), table[-1])


@pytest.mark.parametrize("dtype", DTYPES)
def test_thread_count(native, threads, dtype):
    tables = []
    for count in (1, 2, 7):
        threads(count)
        tables.append(Sinusoidal(130).table(4001, start=-7, dtype=dtype))
    assert same(tables[0], tables[1])
    assert same(tables[0], tables[2])


@pytest.mark.parametrize("dtype", DTYPES[1:])
def test_instruction_sets_agree(native, dtype):
    encoding = Sinusoidal(256)
    table = encoding.table(4096, start=10**9, dtype=dtype)
    cpu.select("baseline")
    assert same(encoding(np.arange(4096)[::-1] + 10**9, dtype=dtype)[::-1], table)


def test_fractions_that_only_look_consecutive(native):
    # 0.1 + k rounds differently for each k, so these are no run, and 0.5 + k is one.
    encoding = Sinusoidal(64, scale=1000)
    for first in (0.1, 0.5, 1e-20, -3 + 2.0**-51):
        positions = first + np.arange(70)
        assert same(encoding(positions), np.array([encoding(p) for p in positions]))


@pytest.mark.parametrize("kind", ["axial", "chunked", "interleaved"])
def test_runs_in_several_coordinates(native, kind):
    encoding = Sinusoidal(256, axes=Axes((48, 40, 40), kind=kind))
    positions = np.arange(50)[:, None] + np.array([0, -20, 10**10])
    positions[30:, 1] = 4
    assert same(encoding(positions), np.array([encoding(p) for p in positions]))


@pytest.mark.parametrize("dtype", ["int8", "uint8", "uint16", "int32", "uint64", ">i8", "float16"])
def test_type_of_the_positions(native, dtype):
    encoding = Sinusoidal(16)
    assert same(encoding(np.arange(100).astype(dtype)), encoding.table(100))
