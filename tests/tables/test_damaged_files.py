"""A damaged file gets one of our errors, naming it, and never another exception."""

import contextlib
import io
import json
import random
import re

import numpy as np
import pytest
from tables.handmade import table

import posenc
from posenc.checkpoints.source import resolve
from posenc.checkpoints.tables.safetensors import list_safetensors
from posenc.checkpoints.tensors import find_tables, is_table_source

safetensors = pytest.importorskip("safetensors.numpy")

from safetensors import SafetensorError, deserialize  # noqa: E402

VALUES = table(9, 4).astype(np.float32)
FORMATS = ["npy", "npz", "safetensors", "pt", "csv", "json"]
LFS = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 123\n"


def sample(suffix):
    file = io.BytesIO()
    if suffix == "safetensors":
        return safetensors.save({"pe": VALUES, "w": VALUES})
    if suffix == "json":
        return json.dumps({"pe": VALUES.astype(float).round(4).tolist()}).encode()
    if suffix == "pt":
        torch = pytest.importorskip("torch")
        torch.save({"pe": torch.tensor(VALUES)}, file)
    elif suffix == "csv":
        np.savetxt(file, VALUES, fmt="%.4f", delimiter=",", header="a,b,c,d", comments="")
    elif suffix == "npz":
        np.savez_compressed(file, pe=VALUES)
    else:
        np.save(file, VALUES)
    return file.getvalue()


@pytest.mark.parametrize("suffix", FORMATS)
def test_pointers_halves_and_absent_files(refused, tmp_path, suffix):
    path = tmp_path / f"t.{suffix}"
    assert f"{path} does not exist" in refused("inspect", path)
    path.write_bytes(LFS)
    assert f"{path} is a Git LFS pointer" in refused("inspect", path)
    path.write_bytes(sample(suffix)[:-12])
    assert f"{path} is truncated" in refused("inspect", path)


def entry(**changes):
    return {"pe": {"dtype": "F32", "shape": [2, 2], "data_offsets": [0, 16], **changes}}


@pytest.mark.parametrize(
    ("header", "cause"),
    [
        (entry(shape=[2**40, 2]), "does not fill its place"),
        (entry(shape=[2**40, 2], data_offsets=[0, 2**43]), "truncated"),
        (entry(shape=[-2, -2]), "no valid dtype and shape"),
        (entry(data_offsets=[-16, 0]), "no valid place"),
        (entry(dtype="F8_E4M3", shape=[4, 4]), "F8_E4M3, which posenc does not read"),
        (entry(dtype="F7"), "unknown dtype 'F7'"),
        (entry() | {"w": entry()["pe"]}, "'w' overlaps"),
        (entry(shape=[1, 2], data_offsets=[8, 16]), "leaves a gap"),
        (entry(shape=[1, 2], data_offsets=[0, 8]), "8 bytes after its last tensor"),
        ({"pe": 3}, "no valid dtype and shape"),
        ({}, "16 bytes after"),
    ],
)
def test_false_safetensors_headers(refused, tmp_path, header, cause):
    text = json.dumps(header).encode()
    (tmp_path / "t.safetensors").write_bytes(len(text).to_bytes(8, "little") + text + bytes(16))
    assert cause in refused("inspect", tmp_path / "t.safetensors")


HEADER = (
    '{"__metadata__":{"format":"pt"},"pe":{"dtype":"F32","shape":[2,2],"data_offsets":[0,16]},'
    '"none":{"dtype":"I64","shape":[0,3],"data_offsets":[16,16]},'
    '"w":{"dtype":"U8","shape":[8],"data_offsets":[16,24]}}'
)
PIECES = [
    *(" ", "\n\t", "\0", "\ufeff", "null", "NaN", "true", "1", "0", "8", "24", "-1", "2.0", "[]"),
    *("{}", '"x"', '"\\ud800"', '"pe"', '"shape"', '"__metadata__"', '"extra":1,', '"shape":[4],'),
    *(f'"{code}"' for code in ("BOOL", "BF16", "F4", "F6_E2M3", "F8_E8M0", "C64", "f32", "F128")),
]


def test_headers_are_accepted_and_refused_as_the_library_does():
    parts, seeded, verdicts = re.findall(r'"[^"]*"|\d+|.', HEADER), random.Random(0), []
    for _ in range(5000):
        changed = [*parts]
        at = seeded.randrange(len(parts) + 1)
        changed[at : at + seeded.randrange(2)] = [seeded.choice(PIECES)]
        header = "".join(changed).encode()
        data = (
            len(header).to_bytes(8, "little") + header + bytes(seeded.choice([24] * 6 + [23, 25]))
        )
        try:
            expected = {name: tuple(entry["shape"]) for name, entry in deserialize(data)}
        except SafetensorError:
            expected = None
        try:
            found = list_safetensors("t", len(data), lambda at, n, data=data: data[at : at + n])
            shapes = {name: tensor.shape for name, tensor in found.items()}
        except posenc.PosencError:
            shapes = None
        assert shapes == expected, header
        verdicts.append(shapes is None)
    assert 200 < verdicts.count(False) < 4000


@pytest.mark.parametrize("spaces", [" ", "\n" * 100])
@pytest.mark.parametrize("name", ["t.safetensors", "t.bin"])
def test_a_header_may_begin_with_white_space(tmp_path, name, spaces):
    header, values = (spaces + json.dumps(entry())).encode(), VALUES[:2, :2]
    (tmp_path / name).write_bytes(len(header).to_bytes(8, "little") + header + values.tobytes())
    np.testing.assert_array_equal(safetensors.load_file(tmp_path / name)["pe"], values)
    np.testing.assert_array_equal(find_tables(resolve(tmp_path / name))[0].read(), values)


def test_sizes_past_the_file(refused, tmp_path):
    (tmp_path / "t.safetensors").write_bytes((10**7).to_bytes(8, "little") + b"{}")
    assert "claims 10,000,000 bytes" in refused("inspect", tmp_path / "t.safetensors")
    with open(tmp_path / "t.npy", "wb") as file:
        header = {"descr": "<f4", "fortran_order": False, "shape": (10**12, 8)}
        np.lib.format.write_array_header_1_0(file, header)
    assert "truncated" in refused("inspect", tmp_path / "t.npy")


@pytest.mark.parametrize("shard", ["../t.safetensors", "absent.safetensors", None])
def test_a_bad_shard(refused, saved, shard):
    index = saved("model.safetensors.index", {"weight_map": {"pe": shard}})
    assert str(shard) in refused("inspect", index)


class Marker:
    """Unpickling one makes a file."""

    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return open, (self.path, "w")


def test_nothing_is_unpickled(refused, tmp_path):
    torch = pytest.importorskip("torch")
    marker = tmp_path / "marker"
    np.save(tmp_path / "t.npy", np.full((2, 2), Marker(marker)))
    torch.save({"pe": Marker(marker)}, tmp_path / "t.pt")
    assert "pickled" in refused("inspect", tmp_path / "t.npy")
    assert "pickled" in refused("inspect", tmp_path / "t.pt")
    assert not marker.exists()


def mutate(data, random):
    data = bytearray(data)
    pieces = [b"\0", b"\xff" * 8, b"-", b"9" * 20, b'"', b",", b";", b"\n", b"[", b"}", b"e999"]
    for _ in range(random.randint(1, 3)):
        at = random.randrange(len(data))
        new = random.choice([random.randbytes(1), random.choice(pieces), b""])
        data[at : at + random.choice([len(new), len(new), 0, 4])] = new
    return data


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("suffix", FORMATS)
def test_fuzz(tmp_path, suffix):
    path, clean, seeded = tmp_path / f"t.{suffix}", sample(suffix), random.Random(0)
    opened = 0
    for _ in range(300):
        path.write_bytes(mutate(clean, seeded))
        try:
            is_table_source(resolve(path))
            found = find_tables(resolve(path))
            for tensor in found:
                tensor.read()
        except posenc.PosencError as error:
            assert path.name in str(error)
            continue
        opened += 1
        if opened < 12:
            with contextlib.suppress(posenc.PosencError):
                posenc.identify(found[0])
    assert 0 < opened < 300
