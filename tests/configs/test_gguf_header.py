"""The GGUF parser, against the gguf package and against damage."""

import random
import struct
import sys

import numpy as np
import pytest
from configs.gguf_files import gguf, write_gguf

from posenc import PosencError, read_config
from posenc.checkpoints.gguf.header import read_header

KEYS = {"rope.freq_base": 5e5, "attention.head_count_kv": [2, 2, 0, 2], "rope.scaling.type": "none"}
TENSORS = {"token_embd": np.ones((3, 5)), "rope_freqs": np.arange(1, 33)}


@pytest.fixture
def sample(tmp_path):
    return write_gguf(tmp_path / "m.gguf", "llama", KEYS, TENSORS)


def start(tensors=0, keys=1, version=3):
    return b"GGUF" + struct.pack("<IQQ", version, tensors, keys)


def text(value):
    return struct.pack("<Q", len(value)) + value


def test_every_type_of_value_reads_as_in_the_gguf_package(tmp_path):
    writer = gguf.GGUFWriter(tmp_path / "m.gguf", "llama")
    writer.add_custom_alignment(1024)
    for kind in gguf.GGUFValueType:
        value = {"U": 200, "I": -100, "F": 0.25, "B": True, "S": "位置", "A": [1, 2]}[kind.name[0]]
        writer.add_key_value(kind.name, value, kind)
    writer.add_tensor("first", np.ones(3, np.float32))
    writer.add_tensor("second", np.array([0.5, 7], np.float16))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()

    ours, theirs = read_header(tmp_path / "m.gguf"), gguf.GGUFReader(tmp_path / "m.gguf")
    fields = {k: field.contents() for k, field in theirs.fields.items() if k[:5] != "GGUF."}
    assert ours.metadata == fields
    for tensor in theirs.tensors:
        assert ours.floats(tensor.name) == tensor.data.tolist()


def test_a_file_cut_at_any_byte_is_called_truncated(sample):
    data = sample.read_bytes()
    for size in range(4, len(data)):
        sample.write_bytes(data[:size])
        with pytest.raises(PosencError, match=r"m\.gguf is truncated"):
            read_config(sample)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "is empty"),
        (b"GG", "is not a GGUF file"),
        (b"<!DOCTYPE html>", "is not a GGUF file"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        (start(version=1), "GGUF version 1"),
        (start(keys=0), "names no general.architecture"),
        (start(keys=2**60), "keys, over the limit"),
        (start(tensors=2**60), "tensors, over the limit"),
        (start() + struct.pack("<Q", 2**63), "truncated"),
        (start() + text(b"k") + struct.pack("<IIQ", 9, 8, 2**61), "truncated"),
        (start() + text(b"k") + struct.pack("<IIQ", 9, 12, 2**64 - 1), "truncated"),
        (start() + text(b"k") + struct.pack("<I", 99), "unknown type 99"),
        (start() + text(b"k") + b"\x09\0\0\0" + struct.pack("<IQ", 9, 1) * 99, "nested deeper"),
        (start() + text(b"general.alignment") + struct.pack("<II", 4, 0), "alignment is 0"),
        (start(keys=2) + text(b"k") + b"\0\0\0\0a" + text(b"k") + b"\0\0\0\0b", "'k' twice"),
        (start(1, 0) + text(b"t") + struct.pack("<IQIQ", 1, 2**40, 0, 0), "the tensor 't' runs"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_header_is_one_message(cli, tmp_path, data, message):
    (tmp_path / "m.gguf").write_bytes(data)
    result = cli("inspect", tmp_path / "m.gguf")
    assert (result.code, result.out, result.err.count("\n")) == (2, "", 1)
    assert "m.gguf" in result.err and message in result.err


def test_a_header_over_the_limit_is_refused_unread(tmp_path):
    with open(tmp_path / "m.gguf", "wb") as file:
        file.write(start() + text(b"k") + struct.pack("<IIQ", 9, 8, 2**24))
        file.truncate(2**28)
    with pytest.raises(PosencError, match="header is over the limit of 64 MB"):
        read_config(tmp_path / "m.gguf")


@pytest.mark.filterwarnings("error")
def test_damaged_bytes_give_a_reading_or_our_error(sample):
    data, chance, refused = sample.read_bytes(), random.Random(0), 0
    for _ in range(1500):
        damaged = bytearray(data)
        for _ in range(chance.randint(1, 3)):
            damaged[chance.randrange(len(data))] = chance.choice([0, 1, 6, 8, 9, 127, 255])
        sample.write_bytes(damaged)
        try:
            read_config(sample)
        except PosencError as error:
            refused += 1
            assert "m.gguf" in str(error)
    assert 0 < refused < 1500


@pytest.mark.skipif(sys.platform != "linux", reason="needs sparse files and /proc")
def test_eight_gigabytes_are_inspected_from_the_header(tmp_path, python):
    writer = gguf.GGUFWriter(path := tmp_path / "m.gguf", "qwen2")
    writer.add_block_count(80)
    writer.add_key_length(64)
    writer.add_token_list([b"token%d" % i for i in range(150_000)])
    writer.add_tensor_info("token_embd.weight", (2**31,), np.dtype("f4"), 2**33)
    writer.add_tensor_info("rope_freqs.weight", (32,), np.dtype("f4"), 128)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    writer.close()
    with open(path, "r+b") as file:
        file.seek(-(-path.stat().st_size // 32) * 32 + 2**33)
        file.write(np.full(32, 3, "<f4").tobytes())
    out = python(
        f"import posenc.cli\ntry: posenc.cli.main(['inspect', {str(path)!r}])\n"
        "finally: print(open('/proc/self/status').read(), open('/proc/self/io').read())"
    )
    assert "32 values from 3 to 3" in out
    assert int(out.split("VmHWM:")[1].split()[0]) < 200_000
    assert int(out.split("rchar:")[1].split()[0]) < 50_000_000
