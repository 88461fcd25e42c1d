"""Every file of a model arrives in the extended folder, or is named."""

import errno
import os
from pathlib import Path

import pytest
from folders.models import LEARNED, ROTARY, line_with, read, rows, state, weights, write

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX links and modes")

KEPT = [
    "additional_chat_templates/tool_use.jinja",
    "sparse_linear.pt",
    "2_Dense/pytorch_model.bin",
    ".gitattributes",
    "code/deep/er/model.py",
    "表 [1].txt",
    "training_args.bin",
]
OTHER_WEIGHTS = [
    "pytorch_model.bin",
    "pytorch_model.fp16-00001-of-00002.bin",
    "pytorch_model.bin.index.fp16.json",
    "tf_model.h5",
    "flax_model.msgpack",
    "rust_model.ot",
    "optimizer.pt",
]
# What a note names, and a file that goes with it.
NEVER_KEPT = {
    ".git": ".git/HEAD",
    ".cache": ".cache/huggingface/download/config.json.metadata",
    "onnx": "onnx/tokenizer.json",
    "model.onnx_data": "model.onnx_data",
    "q/model-Q4.gguf": "q/model-Q4.gguf",
    "64.tflite": "64.tflite",
    "original": "original/params.json",
}


def left_out(text):
    lines = (line for line in text.splitlines() if "left out " in line)
    return {
        name for line in lines for name in line.split("left out ")[1].split(": ")[0].split(", ")
    }


@pytest.mark.parametrize(("model", "stale"), [(LEARNED, OTHER_WEIGHTS), (ROTARY, [])])
def test_only_what_is_stale_or_no_part_of_the_model_is_left_out(extend, model, stale):
    names = [*KEPT, *OTHER_WEIGHTS, *NEVER_KEPT.values(), "original/consolidated.00.pth"]
    (write(model | {name: name.encode() for name in names}) / "empty/too").mkdir(parents=True)
    assert left_out(extend()) == {*NEVER_KEPT, *stale}
    new = state("long")
    kept = {*KEPT, *OTHER_WEIGHTS} - {*stale}
    assert {name for name in new if new[name]} == {*kept, *model}
    assert all(new[name] == name.encode() for name in kept)
    assert "empty/too" in new


@posix
def test_modes_are_kept_and_the_folder_follows_the_umask(extend):
    short = write(LEARNED | {"bin/run.sh": b"x", "tokenizer_config.json": {"model_max_length": 64}})
    modes = {
        "bin": 0o710,
        "bin/run.sh": 0o755,
        "config.json": 0o444,
        "model.safetensors": 0o600,
        "tokenizer_config.json": 0o664,
    }
    for name, mode in modes.items():
        (short / name).chmod(mode)
    umask = os.umask(0o027)
    try:
        extend()
    finally:
        os.umask(umask)
    assert {name: Path("long", name).stat().st_mode & 0o777 for name in modes} == modes
    assert Path("long").stat().st_mode & 0o777 == 0o750


def test_a_disk_without_modes_is_named(extend, monkeypatch):
    def refuse(path, mode):
        raise OSError(errno.EPERM, "Operation not permitted")

    write(ROTARY)
    monkeypatch.setattr(Path, "chmod", refuse)
    assert "do not keep their modes" in extend()


@posix
def test_links_become_copies_and_what_cannot_be_copied_is_named(extend):
    short, _ = write(LEARNED), write({"vocab.txt": b"words", "more/a.txt": b"a"}, "store")
    (short / "model.safetensors").rename("store/blob")
    links = {
        "model.safetensors": "../store/blob",
        "vocab.txt": "../store/vocab.txt",
        "more": "../store/more",
        "more/back": "../../short",
        "up": "..",
        "gone": "nowhere",
        "loop": "loop",
    }
    for name, target in links.items():
        (short / name).symlink_to(target)
    os.mkfifo(short / "pipe")
    before = state("store")
    assert left_out(extend()) == {"more/back", "up", "gone", "loop", "pipe"}
    new = state("long")
    assert new.keys() == {*LEARNED, "vocab.txt", "more", "more/a.txt"}
    assert (new["vocab.txt"], new["more/a.txt"], rows("long/model.safetensors")) == (
        b"words",
        b"a",
        100,
    )
    assert state("store") == before


def test_every_copy_of_the_table_grows_and_no_other_tensor(extend):
    copies = {"model.fp16.safetensors": weights(dtype="f2"), "ema/model.safetensors": weights()}
    others = {
        "head.safetensors": weights("positional_embedding"),
        "checkpoint-5/model.safetensors": weights(),
        "checkpoint-5/config.json": LEARNED["config.json"],
        "sparse_linear.pt": b"head",
    }
    short = write(LEARNED | copies | others | {"base.safetensors": weights("wpe.weight")})
    out = extend()
    assert [rows(f"long/{name}") for name in copies] == [100, 100]
    assert rows("long/base.safetensors", "wpe.weight") == 100
    assert all(state("long")[name] == state(short)[name] for name in others)
    assert line_with(out, "copied unchanged").endswith(
        ": checkpoint-5/model.safetensors, sparse_linear.pt"
    )
    assert "n_positions in checkpoint-5/config.json stays at 64" in out


def test_a_variant_that_cannot_grow_is_left_out_with_the_cause(extend):
    causes = {
        "model.int8.safetensors": (weights(dtype="i1"), "has dtype int8"),
        "model.old.safetensors": (weights(shape=(32, 8)), "has shape (32, 8)"),
        "model.bf16.safetensors": (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
    }
    write(LEARNED | {name: data for name, (data, _) in causes.items()})
    out = extend()
    assert all(cause in line_with(out, f"left out {name}") for name, (_, cause) in causes.items())
    assert state("long").keys() == LEARNED.keys()


def test_a_missing_shard_is_refused(refusal):
    index = {"weight_map": {"a": "model-00001-of-00002.safetensors", "b": "two.safetensors"}}
    short = write(ROTARY | {"model.safetensors.index.json": index})
    (short / "model.safetensors").rename(short / "model-00001-of-00002.safetensors")
    assert "lacks the shard two.safetensors" in refusal()


def limits(length):
    return {
        "generation_config.json": {"max_length": length, "max_new_tokens": 30},
        "tokenizer_config.json": {"model_max_length": length, "max_length": length, "stride": 0},
        "sentence_bert_config.json": {"max_seq_length": length},
        "tokenizer.json": {
            "truncation": {"max_length": length, "stride": 0},
            "padding": {"strategy": {"Fixed": length}},
            "model": {"vocab": {"max_length": 3, "位": 4}},
        },
    }


def test_every_limit_follows_or_is_named(extend):
    others = {
        "qformer_tokenizer/tokenizer_config.json": {"model_max_length": 64},
        "open_clip_config.json": {"text_cfg": {"context_length": 64}},
        "vocab.json": {"max_length": 7},
        "processor_config.json": b"{",
        "params.json": {"dim": 8},
    }
    write(ROTARY | limits(64) | others)
    out = extend()
    assert {name: read(f"long/{name}") for name in limits(100)} == limits(100)
    assert all(state("long")[name] == state("short")[name] for name in others)
    assert (out.count("goes from 64 to 100"), out.count(" stays")) == (6, 4)
    for words in (
        "max_new_tokens in generation_config.json stays at 30",
        "model_max_length in qformer_tokenizer/tokenizer_config.json stays at 64",
        "text_cfg.context_length in open_clip_config.json stays at 64",
        "any length limit in processor_config.json stays",
        "params.json is not extended",
    ):
        assert words in out


def test_a_higher_limit_and_a_chosen_length_of_output_stay(extend):
    write(ROTARY | limits(10**30) | {"generation_config.json": {"max_length": 20}})
    assert "max_length in generation_config.json stays at 20" in extend()
    assert all(state("long")[name] == state("short")[name] for name in limits(0))


def test_a_config_alone_names_what_stays(extend):
    write(ROTARY | limits(64) | {"params.json": {}})
    out = extend("short", "short/config.json", "--force")
    assert out.count("stays at 64") == 6 and "params.json is not extended" in out
    assert read("short/tokenizer.json") == limits(64)["tokenizer.json"]
