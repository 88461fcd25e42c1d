"""CSV and JSON tables as people save them."""

import csv
import itertools
import json

import numpy as np
import pytest
from tables.handmade import learned, table

import posenc
from posenc.checkpoints.source import resolve
from posenc.checkpoints.tensors import find_tables

CELLS = [[f"{value:.6f}" for value in row] for row in table(6, 4)]
VALUES = np.array(CELLS, dtype=float)

TOKENS = ["the", "cat", "sat", "on", "a", "mat"]


def lines(separator=",", cell="{}", before=""):
    return [
        before.format(i) + separator.join(cell.format(text) for text in row)
        for i, row in enumerate(CELLS)
    ]


def text(rows):
    return "\n".join(rows) + "\n"


def labelled(labels, separator=",", rows=None):
    rows = rows or lines(separator)
    return text(f"{label}{separator}{row}" for label, row in zip(labels, rows, strict=True))


PLAIN = text(lines())
SHORT = [",".join(f"{value:g}" for value in row) for row in VALUES]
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
    "a title that begins as a bitmap does": "BM25 baseline\n" + PLAIN,
    "pandas after reset_index": text([",index,0,1,2,3", *lines(before="{0},{0},")]),
    "pandas twice": text([",Unnamed: 0,0,1,2,3", *lines(before="{0},{0},")]),
    "pandas with a strided index": text([",0,1,2,3", *lines(before="{}0,")]),
    "pandas with times": text([",0,1,2,3", *lines(before="0.{}5,")]),
    "pandas with frequencies as names": text([",1.0,1.0,0.01,0.01", *lines(before="{},")]),
    "pandas with levels of names": text(
        ["pair,0,0,1,1", "wave,sin,cos,sin,cos", "pos,,,,", *lines(before="{},")]
    ),
    "pandas with levels of numbers": ",0,0,1,1\n,0,1,0,1\n" + labelled(TOKENS),
    "pandas with a grid": "y,x,0,1,2,3\n" + labelled(f"{i // 3},{i % 3}" for i in range(6)),
    "R's write.csv": '"","V1","V2","V3","V4"\n'
    + labelled((f'"{i + 1}"' for i in range(6)), rows=SHORT),
    "R's write.table": '"V1" "V2" "V3" "V4"\n' + text(lines(" ", before='"1{}" ')),
    "token ids": labelled([101, 1996, 4937, 102, 0, 0]),
    "only word pieces": ",0,1,2,3\n" + labelled(f"##{token}" for token in TOKENS),
    "quotes that nobody escaped": labelled(['"', "the", "cat", "sat", '"', "mat"]),
    "a class token before positions": labelled(["cls", *range(5)]),
    "a numbered row that is commented out": text(lines(before="{},")) + "#6,0.1,0.2,0.3,0.4\n",
    "settings above a header": "dropout,0.1,,,\ntoken,a,b,c,d\n" + labelled(TOKENS),
    "no units": text(["pos,a,b,c,d", "-,-,-,-,-", *lines(before="{},")]),
    "units": "token,a,b,c,d\n,rad,rad,rad,rad\n" + labelled(TOKENS),
    "Markdown": "|pos|a|b|c|d|\n|---|---|---|---|---|\n"
    + text(f"|{x}|" for x in lines("|", before="{}|")),
    "reversed names": "d3,d2,d1,d0\n" + text(",".join(row[::-1]) for row in CELLS),
    "names in an order that is meant": "d0,d2,d1,d3\n" + PLAIN,
}
NAMES = ["0", "1", "2", "3"]
RECORDS = [dict(zip(NAMES, row, strict=True)) for row in VALUES.tolist()]
LABELLED = [{"index": i, "token": TOKENS[i], **record} for i, record in enumerate(RECORDS)]


def by_column(records):
    return {name: {i: record[name] for i, record in enumerate(records)} for name in records[0]}


JSON = {
    "lists": json.dumps(VALUES.tolist()),
    "strings": json.dumps(CELLS),
    "object": json.dumps({"note": None, "table": VALUES.tolist()}, indent=2),
    "nested": json.dumps({"model": {"pe": VALUES.tolist()}}),
    "UTF-16": json.dumps(VALUES.tolist()).encode("utf-16"),
    "byte-order mark": json.dumps(VALUES.tolist()).encode("utf-8-sig"),
    "columns": json.dumps(by_column(RECORDS)),
    "columns with labels": json.dumps(by_column(LABELLED)),
    "index": json.dumps(dict(enumerate(RECORDS))),
    "index with labels": json.dumps(dict(enumerate(LABELLED))),
    "records": json.dumps(LABELLED),
    "records on lines": text(map(json.dumps, LABELLED)),
    "values with labels": json.dumps([list(record.values()) for record in LABELLED]),
    "split": json.dumps(
        {"columns": [0, 1, 2, 3], "index": list(enumerate(TOKENS)), "data": VALUES.tolist()}
    ),
    "table": json.dumps({"schema": {"fields": [{"name": "index"}]}, "data": LABELLED}),
    "rows by token": json.dumps(dict(zip(TOKENS, VALUES.tolist(), strict=True))),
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


@pytest.mark.parametrize(
    "token",
    [
        *("##ing", "#", "# x", "2024", "3.14", "1", "1,000", "nan", "#N/A", "-", ";", ",", "|"),
        *('"', "", " ", "\t", "\n", "a\nb", "[CLS]", "{", "```", "position"),
    ],
)
def test_any_token_may_label_any_row(tmp_path, token):
    forms = itertools.product(",;\t", (0, 3, 5), (False, True), (False, True))
    for delimiter, place, has_header, has_index in forms:
        tokens = [*TOKENS[:place], token, *TOKENS[place + 1 :]]
        rows = [[i] * has_index + [tokens[i], *cells] for i, cells in enumerate(CELLS)]
        header = ["", "piece", *NAMES] if has_index else ["", *NAMES]
        with open(tmp_path / "t.csv", "w", newline="") as file:
            csv.writer(file, delimiter=delimiter).writerows([header] * has_header + rows)
        (found,) = tables_of(tmp_path / "t.csv")
        np.testing.assert_array_equal(found.read(), VALUES)


@pytest.mark.parametrize("mark", ["n/a", "", "#N/A", "-", "oops"])
@pytest.mark.parametrize("label", ["", "{},", "word{},"])
def test_no_damaged_row_is_dropped(tmp_path, mark, label):
    gaps = [each for count in (1, 2, 3) for each in itertools.combinations(range(4), count)]
    # A first row with no number is a header if it has words, and blank if it has nothing.
    gaps += [range(4)] * (mark not in ("", "oops"))
    for header, row, columns in itertools.product((False, True), (0, 5), gaps):
        cells = [[*each] for each in CELLS]
        for column in columns:
            cells[row][column] = mark
        rows = [label.format(i) + ",".join(each) for i, each in enumerate(cells)]
        content = text(["," * bool(label) + "0,1,2,3"] * header + rows)
        with pytest.raises(posenc.PosencError, match=f"line {row + header + 1}, column"):
            tables_of(write(tmp_path / "t.csv", content))


@pytest.mark.parametrize("positions", [range(12), range(100, 220, 10)])
@pytest.mark.parametrize("form", ["%.18e", "%g"])
def test_a_transposed_table_under_its_positions(tmp_path, positions, form):
    np.savetxt(tmp_path / "t.txt", np.vstack([positions, table(12, 8).T]), fmt=form)
    np.testing.assert_allclose(tables_of(tmp_path / "t.txt")[0].read(), table(12, 8).T, atol=1e-6)


@pytest.mark.parametrize("orient", ["columns", "index"])
def test_a_learned_frame_is_turned_by_its_names_and_ordered_by_their_numbers(tmp_path, orient):
    values = learned(12, 14).astype(float)
    records = [{f"d{i}": value for i, value in enumerate(row)} for row in values.tolist()]
    frame = by_column(records) if orient == "columns" else dict(enumerate(records))
    content = json.dumps(json.loads(json.dumps(frame)), sort_keys=True)
    np.testing.assert_array_equal(tables_of(write(tmp_path / "t.json", content))[0].read(), values)


def test_the_sections_of_a_config_are_no_frame(tmp_path):
    sections = {"full": {"factor": 1.5, "base": 0.5}, "sliding": {"factor": 2.5, "base": 0.5}}
    content = json.dumps({"dim": 64, "rope_parameters": sections})
    assert resolve(write(tmp_path / "params.json", content)).kind == "config"


UNICODE = ["utf-8", "utf-8-sig", *(f"utf-{n}{end}" for n in (16, 32) for end in ("", "-le", "-be"))]


@pytest.mark.parametrize("encoding", [*UNICODE, "cp1252"])
@pytest.mark.parametrize("repeats", [1, 1500])
def test_one_sign_at_the_end_is_read_in_any_encoding(tmp_path, encoding, repeats):
    before, _, after = (PLAIN * repeats).rpartition("-")
    for sign in ("-", "–", "\xa0-", "-" if encoding == "cp1252" else "−"):
        (found,) = tables_of(write(tmp_path / "t.csv", (before + sign + after).encode(encoding)))
        np.testing.assert_array_equal(found.read(), np.tile(VALUES, (repeats, 1)))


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
        ("t.csv", "#N/A,#N/A\n0.1,0.2\n", "line 1, column 1 is '#N/A'"),
        ("t.csv", text(x.rpartition(",")[0] + "," for x in lines()), "column 4 is empty"),
        ("t.csv", text("," + x.partition(",")[2] for x in lines()), "column 1 is empty"),
        ("t.csv", "0.1,0.2,,\n0.3,0.4,,\n", "column 3 is empty"),
        ("t.csv", "0.1,0.2,n/a\n0.3,0.4,n/a\n", "line 1, column 3 is 'n/a'"),
        ("t.csv", "(0.1),0.2\n(0.3),0.4\n0.5,0.6\n", "line 1, column 1 is '(0.1)'"),
        ("t.csv", ",0,1,2,3\nthe,,,,\n" + labelled(TOKENS), "line 2, column 2 is empty"),
        ("t.csv", labelled(TOKENS) + "##ing,0.1", "truncated: line 7 has 2 cells"),
        ("t.csv", CSV["pandas"] * 2, "line 8 looks like a header"),
        ("t.csv", labelled(TOKENS) + "Total," + ",".join(map(str, VALUES.sum(0))), "a summary"),
        ("t.csv", labelled([*range(5), "mean"]), "line 6 looks like a header or a summary"),
        (
            "t.json",
            json.dumps([*RECORDS, {**RECORDS[1], "2": None}]),
            "row 6, column '2' is 'null'",
        ),
        ("t.json", json.dumps(by_column([*RECORDS, {**RECORDS[1], "2": None}])), "is 'null'"),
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
