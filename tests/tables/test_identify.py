import itertools
import math
import random

import numpy as np
import pytest
from tables import sweep
from tables.handmade import DTYPES, learned, table

import posenc
from posenc import Sinusoidal, identify

PRESETS = {
    "transformer": {},
    "whisper": {"layout": "half", "endpoint": True},
    "marian": {"layout": "half"},
    "musicgen": {"layout": "half", "endpoint": True, "cos_first": True},
    "adm": {"layout": "half", "cos_first": True},
}


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("preset", PRESETS)
def test_presets_are_named_through_rounding(preset, dtype):
    exact = table(300, 64, **PRESETS[preset])
    stored = exact.astype(DTYPES[dtype])
    match = identify(stored)
    assert (match.kind, match.preset, match.size, match.start) == ("sinusoidal", preset, 300, 0)
    assert match.scheme == getattr(posenc.presets, preset)(64)
    assert (match.rounded_to, match.computed_in) == (dtype, None)
    error = np.abs(stored.astype(float) - exact).max()
    assert match.max_error == pytest.approx(error, abs=1e-12)


@pytest.mark.parametrize("seed", range(60))
def test_every_setting_is_recovered(seed):
    choose = random.Random(seed).choice
    dim, start = choose([16, 33, 64, 128]), choose([0, 1, 2, 100, -5])
    settings = {
        "base": choose([100.0, 1e4, 5e5, 1e6]),
        "layout": choose(["half", "interleaved"]),
        "cos_first": choose([False, True]),
        "endpoint": choose([False, True]),
        "odd": choose(["exact", "pad"]) if dim % 2 else "exact",
        "scale": choose([1.0, 1.0, 0.25]),
        "gain": choose([1.0, 0.5, -2.0, math.sqrt(1 / dim)]),
    }
    values = table(choose([50, 700]), dim, start=start, computed_in="float32", **settings)
    match = identify(values.astype(DTYPES[choose(["float32", "float16", "bfloat16"])]))
    assert (match.scheme, match.start) == (Sinusoidal(dim, **settings), start)


@pytest.mark.parametrize(
    "settings",
    [
        {"odd": "exact"},
        {"odd": "pad"},
        {"odd": "crop"},
        {"scale": 1000.0},
        {"offset": 0.5},
        {"base": 12345.0},
    ],
    ids=str,
)
def test_rare_settings(settings):
    assert identify(table(40, 33, **settings)).scheme == Sinusoidal(33, **settings)


@pytest.mark.parametrize("start", [5000, 10**6, 10**9])
def test_a_far_first_position(start):
    match = identify(table(64, 32, start=start).astype(np.float32))
    assert (match.preset, match.start) == ("transformer", start)


def test_rows_that_count_down():
    values = table(100, 32, layout="half")[::-1]
    match = identify(values)
    assert np.abs(match.scheme.table(100, start=match.start) - values).max() < 1e-7
    assert "count down from position 99" in " ".join(match.notes)


@pytest.mark.parametrize("shape", [(1, 50, 16), (50, 1, 16)])
def test_axes_of_one_are_set_aside(shape, library):
    match = identify(library.array(table(50, 16).reshape(shape), "float32"))
    assert (match.preset, match.size) == ("transformer", 50)


def test_a_batch_of_copies_is_one_table():
    match = identify(np.stack([table(50, 16)] * 3))
    assert (match.preset, match.size) == ("transformer", 50)


def test_a_zeroed_padding_row_means_fairseq():
    values = table(100, 32, layout="half", endpoint=True).astype(np.float32)
    values[1] = 0
    match = identify(values)
    assert (match.preset, match.start, match.zero_rows) == ("fairseq", 0, (1,))
    assert match.max_error < 3e-8


def test_a_transposed_table():
    match = identify(table(100, 32).T)
    assert (match.preset, match.size) == ("transformer", 100)
    assert "transposed" in match.notes[0]


@pytest.mark.parametrize("flat", [False, True])
def test_grids(flat):
    rows, columns = table(5, 16, layout="half"), table(7, 16, layout="half")
    cells = [[*column, *row] for row, column in itertools.product(rows, columns)]
    values = np.array([[0.0] * 32, *cells]) if flat else np.reshape(cells, (5, 7, 32))
    match = identify(values.astype(np.float32))
    assert (match.preset, match.size, match.zero_rows) == ("mae", (5, 7), (0,) if flat else ())


def test_frames_of_flattened_patches():
    lines = [table(size, dim, layout="half") for size, dim in ((3, 24), (4, 36), (6, 36))]
    cells = [[*frame, *column, *row] for frame, row, column in itertools.product(*lines)]
    values = np.reshape(cells, (3, 24, 96))
    match = identify(values)
    assert (match.preset, match.size) == ("video", (3, 4, 6))


@pytest.mark.parametrize(("dtype", "row"), [("float16", 2049), ("bfloat16", 257)])
@pytest.mark.parametrize("stored", [None, np.float32])
def test_a_table_computed_in_half_precision(dtype, row, stored):
    values = table(3000, 64, computed_in=dtype)
    assert (values[row] == values[row - 1]).all()
    match = identify(values.astype(stored or values.dtype))
    assert (match.preset, match.start, match.computed_in) == ("transformer", 0, dtype)
    assert match.notes[0] == f"it was computed in {dtype}: rows repeat from {row:,}"


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize(("rows", "dim", "start"), [(100, 32, 2), (50, 16, 2), (16, 64, 1)])
def test_half_precision_is_not_taken_for_a_far_start(dtype, rows, dim, start):
    match = identify(table(rows, dim, start=start, computed_in=dtype))
    assert (match.preset, match.start) == ("transformer", start)


def test_the_float32_snippet_is_recognised():
    values = table(5000, 64, computed_in="float32")
    match = identify(values)
    assert (match.preset, match.computed_in) == ("transformer", "float32")
    assert match.max_error == pytest.approx(np.abs(values - table(5000, 64)).max())


def test_two_readings_of_one_table_are_both_given():
    match = identify(table(100, 8, base=1000.0, endpoint=True))
    assert match.preset == "transformer"
    assert "a base of about 1,000 with endpoint=True" in " ".join(match.notes)


@pytest.mark.parametrize("seed", range(20))
def test_the_last_bit_of_each_value_decides_no_tie(seed):
    values = table(100, 8, base=1000.0, endpoint=True)
    values += np.spacing(values) * np.random.default_rng(seed).integers(-1, 2, values.shape)
    assert identify(values).scheme == Sinusoidal(8)


@pytest.mark.parametrize("rows", [16, 100, 512])
def test_no_base_is_named_where_its_neighbours_fit(rows):
    match = identify(table(rows, 8, base=1e5, endpoint=True, computed_in="bfloat16"))
    assert (match.kind, match.scheme, match.preset) == ("unknown", None, None)
    assert match.notes[0].startswith("the numbers cannot tell the base")


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize(("rows", "dim"), [(50, 16), (512, 128), (3000, 32)])
def test_fairseqs_start_is_read_in_half_precision(dtype, rows, dim):
    match = identify(table(rows, dim, start=2, computed_in=dtype, **PRESETS["whisper"]))
    assert (match.preset, match.start, match.computed_in) == ("whisper", 2, dtype)


@pytest.mark.parametrize(("begin", "end"), [(100, 200), (0, 100), (50, 60), (3, 200)])
def test_every_wiped_row_is_counted(begin, end):
    values = table(200, 64).astype(np.float32)
    values[begin:end] = 0
    match = identify(values)
    assert match.kind == "unknown"
    expected = f"{end - begin} of its 200 rows, first in row {begin}; those rows are all zeros"
    assert expected in match.notes[0]


def by_column(angles):
    return np.where(np.arange(angles.shape[1]) % 2, np.cos(angles), np.sin(angles))


def by_row(angles):
    return np.where(np.arange(len(angles))[:, None] % 2, np.cos(angles), np.sin(angles))


@pytest.mark.parametrize(("rows", "dim"), [(200, 64), (50, 16)])
@pytest.mark.parametrize(
    ("exponent", "waves", "words"),
    [
        (lambda j, d: -(j // 2 * 2) / d, by_column, "multiplies the position by base^(2i/d)"),
        (lambda j, d: j // 2 * 4 / d, by_column, "has the exponent 4i/d"),
        (lambda j, d: j // 2 / d, by_column, "has the exponent i/d"),
        (lambda j, d: j // 2 * 2 // d, by_column, "an integer division"),
        (lambda j, d: 2 * j / d, by_column, "uses each column's own index"),
        (lambda j, d: j // 2 * 2 / d, np.sin, "the same one of sine and cosine in every column"),
        (lambda j, d: j // 2 * 2 / d, by_row, "from row to row"),
    ],
)
def test_a_slip_in_the_formula_is_named(rows, dim, exponent, waves, words):
    powers = np.float32(10000) ** exponent(np.arange(dim), dim).astype(np.float32)
    match = identify(waves(np.arange(rows, dtype=np.float32)[:, None] / powers))
    assert match.kind != "learned"
    assert match.preset is None
    assert words in " ".join(match.notes)


@pytest.mark.parametrize(
    ("seed", "verdict"),
    [(501465, "read"), (502154, "unknown"), (502989, "read"), (700559, "unknown")],
    ids=["a far start in float64", "two pairs that repeat", "a gain in bfloat16", "16 values"],
)
def test_tables_that_fit_an_odd_setting_too(seed, verdict):
    assert [found for *_, found in sweep.run([seed])] == [verdict]


def test_the_first_tables_of_the_sweep():
    verdicts = [found for *_, found in sweep.run(range(40))]
    assert "misread" not in verdicts
    assert verdicts.count("read") >= 30


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("smooth", [False, True])
def test_learned_tables(dtype, smooth):
    values = learned(200, 48).cumsum(0) if smooth else learned(200, 48)
    match = identify(values.astype(DTYPES[dtype]))
    assert (match.kind, match.scheme, match.max_error) == ("learned", None, math.inf)


def test_a_table_trained_from_a_sinusoid_is_learned():
    match = identify(table(200, 48) + learned(200, 48))
    assert (match.kind, match.scheme) == ("learned", None)
    assert "Sinusoidal(48) from position 0" in match.notes[0]


@pytest.mark.parametrize("row", [3, 1234, 4999])
def test_every_row_is_checked(row):
    values = table(5000, 32).astype(np.float32)
    values[row, 30] += 1e-4
    match = identify(values)
    assert (match.kind, match.scheme) == ("unknown", None)
    assert f"1 of its 5,000 rows, first in row {row:,}" in match.notes[0]


def scaled():
    angles = np.arange(100)[:, None] * 1e4 ** (-np.arange(16) / 16) / np.repeat([1, 8], 8)
    return np.concatenate([np.sin(angles), np.cos(angles)], 1)


@pytest.mark.parametrize(
    ("values", "note"),
    [
        (table(1, 16, start=3), "one row"),
        (np.zeros((9, 16)), "all the same or all zero"),
        (scaled(), "not the powers of one base"),
        (table(100, 32)[:, np.random.default_rng(0).permutation(32)], "do not pair up"),
        (table(100, 32)[np.random.default_rng(0).permutation(100)], "not evenly spaced"),
    ],
)
def test_what_cannot_be_told_is_not_called_learned(values, note):
    match = identify(values)
    assert (match.kind, match.scheme) == ("unknown", None)
    assert note in match.notes[0]


@pytest.mark.parametrize(
    ("value", "error", "message"),
    [
        (np.zeros(5), ValueError, r"shape \(5,\)"),
        (np.zeros((0, 4)), ValueError, r"shape \(0, 4\)"),
        (np.zeros((4, 4), int), TypeError, "int64"),
        (np.zeros((4, 4), complex), TypeError, "complex"),
        (np.zeros((2, 2**20 + 1), np.float16), ValueError, "at most 1,048,576"),
        ("table.npy", TypeError, "posenc inspect"),
    ],
)
def test_bad_input(value, error, message):
    with pytest.raises(error, match=message) as caught:
        identify(value)
    assert isinstance(caught.value, posenc.PosencError)


@pytest.mark.parametrize("values", [table(5000, 8), learned(5000, 8)], ids=["sinusoid", "learned"])
@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_value_that_is_not_finite_is_located(values, bad):
    values = values.copy()
    values[4321, 5] = bad
    with pytest.raises(ValueError, match=f"holds {bad} at row 4,321, column 5"):
        identify(values)


@pytest.mark.filterwarnings("error")
def test_any_small_array_gets_an_answer_that_holds():
    random = np.random.default_rng(0)
    pool = [0.0, 1.0, -1.0, 0.5, 1e-300, 1e30, 0.8414709848, 0.5403023059]
    for _ in range(150):
        shape = random.integers(1, 6, random.integers(2, 4))
        values = random.choice(pool[: random.integers(2, 9)], shape)
        match = identify(values)
        if match.scheme is not None:
            assert match.max_error <= 0.05 * np.abs(values).max(), values
