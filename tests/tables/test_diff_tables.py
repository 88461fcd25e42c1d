import json

import numpy as np
import pytest
from tables.handmade import DTYPES, learned, table

BASE = table(100, 32)
WEIGHTS = learned(100, 32)


@pytest.fixture
def diff(cli, saved):
    """The differences between two arrays or names, by setting, and all the notes as one text."""

    def run(a, b, *flags):
        a, b = (saved(n, x) if isinstance(x, np.ndarray) else x for n, x in (("a", a), ("b", b)))
        result = cli("diff", a, b, *flags, "--json")
        report = json.loads(result.out)
        found = {d["setting"]: d for c in report["comparisons"] for d in c["differences"]}
        assert (result.code, report["same"]) == (int(bool(found)), not found)
        notes = [note for part in (report, *report["comparisons"]) for note in part["notes"]]
        return found, "\n".join(notes)

    return run


def zeroed(values, row):
    return np.where(np.arange(len(values))[:, None] == row, 0, values)


@pytest.mark.parametrize(
    ("b", "setting", "cause", "fix"),
    [
        ({"layout": "half"}, "layout", "same frequencies; A is interleaved, B is half", "'inter"),
        ({"start": 2}, "start", "B starts at position 2", "from 0"),
        ({"cos_first": True}, "cos_first", "A has the sines first", "cos_first=False"),
        ({"endpoint": True}, "endpoint", "A divides its exponents by half", "endpoint=False"),
        ({"base": 1000.0}, "base", "A has base=10000, B has base=1000", "base=10000"),
        ({"base": 10001.0}, "base", "B has base=10001", "base=10000"),
        ({"scale": 0.5}, "scale", "B has scale=0.5", "scale=1"),
        ({"gain": 0.25}, "gain", "B has gain=0.25", "gain=1"),
    ],
    ids=str,
)
@pytest.mark.parametrize("a", [BASE, "transformer"], ids=["table", "preset"])
def test_each_setting_is_named_alone(diff, a, b, setting, cause, fix):
    found, _ = diff(a, table(100, 32, **b).astype(np.float32))
    assert list(found) == [setting]
    assert cause in found[setting]["cause"]
    assert fix in found[setting]["fix"]


@pytest.mark.parametrize("kind", ["sinusoidal", "learned"])
@pytest.mark.parametrize("swap", [False, True])
def test_the_code_in_a_fix_works(diff, kind, swap):
    a = BASE if kind == "sinusoidal" else WEIGHTS
    b = np.concatenate([a[:, 0::2], a[:, 1::2]], 1)
    a, b = (b, a) if swap else (a, b)
    code = diff(a, b)[0]["layout"]["fix"].partition("columns: ")[2]
    np.testing.assert_array_equal(eval(code, {**vars(np), "B": b}), a)


def test_the_printed_report(cli, saved):
    a, b = saved("a", table(3000, 32, computed_in="float16")), saved("b", table(9, 32, start=2))
    result = cli("diff", a, b)
    assert result.code == 1
    assert "differs  A was computed in float16: rows repeat from 2,049\n    fix  " in result.out
    assert "differs  B starts at position 2" in result.out
    result = cli("diff", a, a)
    assert (result.code, "\nsame " in result.out) == (0, True)


@pytest.mark.parametrize(
    ("b", "note"),
    [
        (BASE.astype(DTYPES["bfloat16"]), "B to bfloat16"),
        (table(5000, 32, computed_in="float32"), "B was computed in float32"),
        (BASE[None, :40], "A has size 100, B 40"),
        (BASE[:1], "B has 1"),
    ],
)
def test_storage_and_length_are_only_notes(diff, b, note):
    found, notes = diff(BASE, b)
    assert not found
    assert note in notes


def test_float32_counts_once_its_drift_is_large(diff):
    found, _ = diff("transformer", table(400_000, 16, computed_in="float32"))
    assert "B was computed in float32" in found["computed_in"]["cause"]


def test_rounding_does_not_invent_a_difference(diff):
    exact = table(100, 16, base=12345.0, gain=0.731)
    coarse = exact.astype(DTYPES["bfloat16"])
    assert not diff(exact, coarse)[0]
    assert not diff(coarse, exact)[0]
    assert list(diff(exact, table(100, 16, base=12345.0, layout="half", gain=0.731))[0]) == [
        "layout"
    ]


@pytest.mark.parametrize(
    ("b", "setting", "cause"),
    [
        (zeroed(BASE, 1), "zero_rows", "B has zeros in row 1"),
        (BASE.T, "shape", "B is transposed"),
        (table(100, 16), "dim", "A has width 32, B has width 16"),
        (WEIGHTS, "kind", "A is sinusoidal, B is learned"),
        (BASE[:, np.random.default_rng(0).permutation(32)], "layout", "in another order"),
        (BASE + 0.1 * (np.arange(100)[:, None] == 77), "values", "1 of 100 rows, first in row 77"),
    ],
)
def test_other_faults_of_a_sinusoidal_table(diff, b, setting, cause):
    assert cause in diff(BASE, b)[0][setting]["cause"]


@pytest.mark.parametrize(
    ("b", "setting", "cause"),
    [
        (WEIGHTS[2:], "start", "B starts at A's row 2"),
        (np.concatenate([learned(3, 32, 1), WEIGHTS]), "start", "A starts at B's row 3"),
        (WEIGHTS[:60], "size", "the first 60 rows agree; A has 100 rows, B has 60"),
        (WEIGHTS * 8.5, "gain", "B is A times 8.5"),
        (WEIGHTS.T, "shape", "B is A transposed"),
        (WEIGHTS + learned(100, 32, 1) / 1000, "values", "further training"),
        (learned(100, 32, 1), "values", "100 of 100 rows"),
    ],
)
def test_learned_tables_are_compared_by_value(diff, b, setting, cause):
    found, _ = diff(WEIGHTS, b)
    assert list(found) == [setting]
    assert cause in found[setting]["cause"]


@pytest.mark.parametrize("dtype", ["float64", "float16", "bfloat16"])
def test_a_cast_of_a_learned_table_is_the_same(diff, dtype):
    assert not diff(WEIGHTS, WEIGHTS.astype(DTYPES[dtype]))[0]


def test_a_large_entry_does_not_hide_changes_in_small_ones(diff):
    a = WEIGHTS.copy()
    a[0, 0] = 8
    assert "values" in diff(a, (a + 0.002).astype(DTYPES["bfloat16"]))[0]


@pytest.mark.parametrize("largest", [1.0, 0.5, 1024.0])
@pytest.mark.parametrize("change", [5e-3, 1e-4])
def test_one_round_entry_does_not_make_a_table_look_rounded(diff, largest, change):
    a = WEIGHTS.copy()
    b = a * np.random.default_rng(1).uniform(1 - change, 1 + change, a.shape).astype(np.float32)
    a[3, 5] = b[3, 5] = largest
    assert list(diff(a, b)[0]) == ["values"]


def test_tables_whose_base_cannot_be_told_are_compared_by_value(diff):
    a, b = (table(100, 8, base=x, endpoint=True, computed_in="bfloat16") for x in (1e5, 2e5))
    found, notes = diff(a, a)
    assert not found
    assert "A: the numbers cannot tell the base" in notes
    assert "values" in diff(a, b)[0]
    assert "base" not in diff(a, b)[0]


def test_swapped_axes(diff):
    rows, columns = table(3, 16, layout="half")[:, None], table(5, 16, layout="half")[None]
    rows, columns = np.broadcast_arrays(rows, columns)
    assert not diff("mae", np.concatenate([columns, rows], -1))[0]
    assert "swapped" in diff("mae", np.concatenate([rows, columns], -1))[0]["axes"]["cause"]


def test_presets(diff):
    assert list(diff("transformer", "whisper")[0]) == ["layout", "endpoint"]
    assert not diff("marian", "transformer_xl")[0]
    found, notes = diff("whisper", "fairseq")
    assert not found
    assert "odd width" in notes
    padded = table(50, 33, layout="half", endpoint=True, odd="pad")
    assert not diff("fairseq", padded)[0]
    assert list(diff("whisper", padded)[0]) == ["odd"]


def test_tables_of_two_checkpoints_are_paired(diff, tmp_path):
    a, b = tmp_path / "a.npz", tmp_path / "b.npz"
    np.savez(a, **{"enc.embed_positions": BASE, "dec.embed_positions": WEIGHTS, "w": WEIGHTS})
    np.savez(b, **{"dec.pos_embedding": WEIGHTS, "enc.pos_embedding": BASE, "v": WEIGHTS * 2})
    assert not diff(a, b)[0]
    assert not diff(a, b, "--tensor", "dec")[0]
    assert list(diff(a, b, "--tensor", "w", "--tensor", "v")[0]) == ["gain"]
    assert diff(a, "transformer") == ({}, "A also has dec.embed_positions, which was not compared")
    assert "kind" in diff(a, "transformer", "--tensor", "dec")[0]


def test_bad_input(refused, saved):
    path = saved("a", BASE)
    assert "absent.npy does not exist" in refused("diff", path, "absent.npy")
    assert "no named tensors" in refused("diff", path, "whisper", "--tensor", "pe")
    assert "3 times" in refused("diff", path, path, *["--tensor", "pe"] * 3)
