"""Folders that are written from a model on the hub."""

import pytest
from folders.models import LEARNED, ROTARY, line_with, read, rows, state, weights, write

pytest_plugins = ["mock_hub"]

MODEL = LEARNED | {
    "tokenizer.json": {"truncation": None},
    "additional_chat_templates/tool_use.jinja": b"template",
    "model.fp16.safetensors": weights(dtype="f2"),
}


def test_it_gives_what_a_local_copy_gives_and_fetches_nothing_stale(hub, extend):
    files = MODEL | {"pytorch_model.bin": b"stale", "onnx/model.onnx": b"stale"}
    hub.commit(files)
    write(files)
    out = extend("team/model")
    extend("short", "local")
    assert state("long") == state("local") and rows("long/model.fp16.safetensors") == 100
    assert "left out onnx:" in out and "left out pytorch_model.bin:" in out
    assert not [line for line in hub.requests if "onnx" in line or ".bin" in line]


def test_a_subfolder_at_a_revision(hub, extend):
    hub.commit(ROTARY)
    hub.commit({**ROTARY, **{f"text/{name}": MODEL[name] for name in MODEL}}, branch="v2")
    extend("hf://team/model@v2/text")
    assert {name for name, data in state("long").items() if data} == MODEL.keys()
    assert rows("long/model.safetensors") == 100


@pytest.mark.parametrize("step", ["GET .*config.json", "/revision/", "/tree/", "/storage/"])
def test_every_file_is_of_one_commit(hub, extend, step):
    hub.commit(MODEL)
    hub.fail(step, lambda: hub.commit(ROTARY | {"new.txt": b"new"}), times=1)
    extend("team/model")
    assert hub.faults[0].times == 0
    assert {name for name, data in state("long").items() if data} == MODEL.keys()
    assert (read("long/config.json")["n_positions"], rows("long/model.safetensors")) == (100, 100)


@pytest.mark.parametrize("reply", [429, 503, "cut"])
def test_a_download_is_retried(hub, extend, reply):
    hub.commit(MODEL)
    hub.fail("/storage/", reply, times=2)
    extend("team/model")
    assert (hub.faults[0].times, rows("long/model.fp16.safetensors")) == (0, 100)


def test_a_cached_model_works_offline_and_the_cache_is_unchanged(hub, extend):
    hub.commit(MODEL)
    extend("team/model", "online")
    hub.stop()
    before = state(hub.cache)
    assert "tokenizer.json" in line_with(extend("team/model"), "only those in the cache")
    assert (state("long"), state(hub.cache), hub.waits) == (state("online"), before, [])


def test_a_half_cached_model_is_refused_offline(hub, refusal):
    shards = {"a": "model-00001-of-00002.safetensors", "b": "model-00002-of-00002.safetensors"}
    index = {"model.safetensors.index.json": {"weight_map": shards}}
    files = {shards["a"]: weights("a"), shards["b"]: weights("b", (99, 99))}
    hub.commit({"config.json": ROTARY["config.json"]} | index | files)
    hub.fail("00002-of", 403)
    assert "HTTP 403" in refusal("team/model")
    hub.stop()
    assert "cannot be reached" in refusal("team/model")
    assert state(".") == {}


@pytest.mark.parametrize(
    ("files", "output", "message"),
    [
        ({"pytorch_model.bin": b"x"}, "long", "team/model has no .safetensors weights"),
        ({"pytorch_model.bin": b"x", "head.safetensors": b"x"}, "long", "no .safetensors weights"),
        ({"training_args.bin": b"x"}, "long", "has no weights"),
        (MODEL, "absent/long", "does not exist"),
    ],
)
def test_a_refusal_comes_before_the_download(hub, refusal, files, output, message):
    hub.commit({"config.json": LEARNED["config.json"]} | files)
    assert message in refusal("team/model", output)
    assert (hub.sent, state(".")) == (0, {})
