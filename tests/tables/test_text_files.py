"""CSV and JSON tables as people save them."""

import json

import numpy as np
import pytest
from tables.handmade import table

import posenc
from posenc.checkpoints.source import resolve
from posenc.checkpoints.tables.read import find_tables

CELLS = [[f"{value:.6f}" for value in row] for row in table(6, 4)]
VALUES = np.array(CELLS, dtype=float)


def lines(separator=",", cell="{}", before=""):
    return [
        before.format(i) + separator.join(cell.format(text) for text in row)
        for i, row in enumerate(CELLS)
    ]


def text(rows):
    return "\n".join(rows) + "\n"


PLAIN = text(lines())
CSV = {
    "plain": PLAIN,
    "no last newline": PLAIN.strip(),
    "byte-order mark": PLAIN.encode("utf-8-sig"),
    "UTF-16": PLAIN.encode("utf-16"),
    "CRLF": PLAIN.replace("\n", "\r\n"),
    "CR": PLAIN.replace("\n", "\r"),
    "semicolons": text(lines(";")),
    "decimal commas": text(lines(";")).replace(".", ","),
    "quoted decimal commas": text(lines(",", '"{}"')).replace(".", ","),
    "tabs": text(lines("\t")),
    "tabs and decimal commas": text(lines("\t")).replace(".", ","),
    "spaces": text(lines("  ")),
    "commas and spaces": text(lines(", ")),
    "header": "a,b,c,d\n" + PLAIN,
    "pandas": text([",0,1,2,3", *lines(before="{},")]),
    "pandas without its index": "0,1,2,3\n" + PLAIN,
    "index": text(lines(before="{},")),
    "named index": text(["position,a,b,c,d", *lines(before="{}0,")]),
    "index last": text(f"{line},{i}" for i, line in enumerate(lines())),
    "remarks": "a,b,c,d,remark\n" + PLAIN.replace("\n", ",checked\n", 2),
    "code fence": f"```csv\n{PLAIN}```\n",
    "full-width digits": PLAIN.translate(str.maketrans("01.", "０１．")),
    "title above spaces": "The table at width four\n" + text(lines(" ")),
    "labels": text(lines(before="row {},")),
    "title": "Positional encoding, d = 4\n\n" + PLAIN,
    "year as title": "2024\n" + PLAIN,
    "many titles": "2024\nnotes\n" * 2000 + PLAIN,
    "Excel's sep line": "sep=;\n" + text(lines(";")),
    "comment": "# 1.5 2.5 3.5 4.5 5.5 6.5 7.5\n" + PLAIN,
    "blank rows": "\n" + PLAIN.replace("\n", "\n\n,,,\n"),
    "empty last column": PLAIN.replace("\n", ",\n"),
    "empty first column": text(lines(before=",")),
    "typeset minus": PLAIN.replace("-", "−"),
    "Japanese header": ("位置,甲,乙,丙,丁\n" + text(lines(before="{},"))).encode("cp932"),
}
JSON = {
    "lists": json.dumps(VALUES.tolist()),
    "strings": json.dumps(CELLS),
    "object": json.dumps({"note": None, "table": VALUES.tolist()}, indent=2),
    "nested": json.dumps({"model": {"pe": VALUES.tolist()}}),
    "UTF-16": json.dumps(VALUES.tolist()).encode("utf-16"),
    "byte-order mark": json.dumps(VALUES.tolist()).encode("utf-8-sig"),
}


def tables_of(path):
    return find_tables(resolve(path))


def write(path, content):
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


@pytest.mark.parametrize("form", CSV)
def test_csv(tmp_path, form):
    (found,) = tables_of(write(tmp_path / "t.csv", CSV[form]))
    np.testing.assert_array_equal(found.read(), VALUES)


@pytest.mark.parametrize("form", JSON)
def test_json(tmp_path, form):
    (found,) = tables_of(write(tmp_path / "t.json", JSON[form]))
    np.testing.assert_array_equal(found.read(), VALUES)


def test_a_column_that_only_begins_by_counting_is_kept(tmp_path):
    (found,) = tables_of(write(tmp_path / "t.csv", "-1,0.5\n0,0.5\n1,0.5\n0.5,0.5\n"))
    assert found.shape == (4, 2)


def test_a_first_row_of_zero_and_one_is_no_header(tmp_path):
    (found,) = tables_of(write(tmp_path / "t.csv", "0,1\n0.84,0.54\n0.91,-0.42\n"))
    assert found.shape == (3, 2)


@pytest.mark.parametrize("form", ["%.3f", "%.6f", "%.4g", "%.8e", "%.18e"])
@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.float16])
def test_printed_digits_do_not_hide_the_convention(tmp_path, form, dtype):
    np.savetxt(tmp_path / "t.txt", table(60, 16, start=2, layout="half").astype(dtype), fmt=form)
    match = posenc.identify(*tables_of(tmp_path / "t.txt"))
    assert (match.preset, match.start, match.computed_in) == ("marian", 2, None)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("t.csv", "", "is empty"),
        ("t.csv", "a,b\nc,d\n", "no row of numbers"),
        ("t.csv", PLAIN[:-12], "truncated: line 6 has 3 cells"),
        ("t.csv", "0.1,0.2\n0.1,0.2,0.3\n0.1,0.2\n", "line 2 has 3 cells"),
        ("t.csv", "0.1,0.2,0.3\n0.1,,0.3\n", "line 2, column 2 is empty"),
        ("t.csv", "0.1,0.2,0.3\n0.1,#N/A,0.3\n", "line 2, column 2 is '#N/A'"),
        ("t.csv", "0.1,0.2,0.3\n#N/A,0.2,0.3\n0.1,0.2,0.3\n", "line 2, column 1 is '#N/A'"),
        ("t.csv", "#DIV/0!,0.2,0.3\n0.1,0.2,0.3\n", "line 1, column 1 is '#DIV/0!'"),
        ("t.csv", "0.1,0.2,n/a\n0.1,0.2,0.3\n", "line 1, column 3 is 'n/a'"),
        ("t.csv", "a,b,c\n0.1,0.2,\n0.1,0.2,\n", "column 'c' is empty"),
        ("t.csv", "#N/A,#N/A\n0.1,0.2\n", "line 1, column 2 is '#N/A'"),
        ("t.csv", "0.1,0.2\n0.3,nan\n", "holds nan at row 1, column 1"),
        ("t.csv", "1,234;2,345\n3,456;4,567\n", "ambiguous"),
        ("t.csv", PLAIN.replace(".", ","), "ambiguous"),
        ("t.json", "[[0.1, 0.2], [0.3]]", "row [1] has 1 values"),
        ("t.json", "[[0.1, 0.2], [0.3, null]]", "entry [1, 1] is null"),
        ("t.json", "[[0.1, 0.2], [0.3, true]]", "entry [1, 1] is True"),
        ("t.json", "[[0.1, 0.2], [0.3", "truncated"),
        ("t.json", "[0.1, 0.2]", "shape (2,)"),
        ("t.json", "[" * 100 + "]" * 100, "deeper than the limit"),
    ],
    ids=lambda value: value[:24],
)
def test_faults_are_named(refused, tmp_path, name, content, cause):
    message = refused("inspect", write(tmp_path / name, content))
    assert name in message
    assert cause in message
