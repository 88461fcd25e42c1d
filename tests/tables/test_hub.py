"""Tables on the hub, against a stand-in for the hub on this machine."""

import json

import numpy as np
import pytest
from tables.handmade import table

client = pytest.importorskip("huggingface_hub")
safetensors = pytest.importorskip("safetensors.numpy")

pytest_plugins = ["mock_hub"]

SMALL = safetensors.save({"pe": table(20, 16)})
HALVES = safetensors.save({"pe": table(20, 16, layout="half")})
SHARDS = {
    "model.safetensors.index.json": {"weight_map": {"pe": "2.safetensors", "w": "1.safetensors"}},
    "1.safetensors": safetensors.save({"w": np.ones((4, 4))}),
    "2.safetensors": HALVES,
}


@pytest.fixture
def preset(cli):
    def run(source="team/model"):
        done = cli("inspect", source, "--weights", "--json")
        assert done.code == 0, done.err
        (found,) = json.loads(done.out)["tables"]
        return found["preset"]

    return run


def test_only_the_table_is_fetched(hub, preset):
    # The table begins and ends in the middle of a requested range.
    filler = np.zeros((2500, 1000), np.float32)
    weights = safetensors.save({"a": filler, "pe": table(9000, 64).astype("f4"), "z": filler})
    hub.commit({"model.safetensors": weights})
    assert preset() == "transformer"
    assert 9000 * 64 * 4 < hub.sent < len(weights) / 3


def test_shards_revisions_subfolders_and_old_names(hub, preset):
    hub.commit(SHARDS)
    part = {"diffusion_pytorch_model.safetensors": SMALL, "x.fp16.safetensors": HALVES}
    hub.commit({f"unet/{name}": data for name, data in part.items()}, branch="v2")
    hub.aliases["old"] = "team/model"
    assert [preset(), preset("old"), preset("old@v2/unet")] == ["marian", "marian", "transformer"]


def test_all_shards_are_of_one_commit(hub, preset):
    hub.commit(SHARDS)
    hub.fail("index.json", lambda: hub.commit(SHARDS | {"2.safetensors": SMALL}), times=1)
    assert [preset(), preset()] == ["marian", "transformer"]


def test_cached_weights_are_used_until_they_change_and_offline(hub, preset):
    hub.commit({"model.safetensors": SMALL})
    client.hf_hub_download("team/model", "model.safetensors")
    assert (preset(), hub.sent) == ("transformer", len(SMALL))
    hub.commit({"model.safetensors": HALVES})
    assert preset() == "marian"
    hub.stop()
    assert (preset(), hub.waits) == ("transformer", [])


@pytest.mark.parametrize("reply", [429, 503, "cut"])
@pytest.mark.parametrize("step", ["models/team/model$", "/revision/", "/tree/", "/storage/"])
def test_a_temporary_failure_is_retried_at_each_step(hub, preset, step, reply):
    hub.commit({"model.safetensors": SMALL})
    hub.fail(step, reply, times=2)
    assert preset() == "transformer"
    assert hub.faults[0].times == 0


def test_a_misspelt_preset(hub, refused):
    assert "The presets are transformer, whisper" in refused("diff", "whispr", "marian")


def test_faults(hub, refused):
    def message():
        return refused("inspect", "team/model", "--weights")

    assert "no such model" in message()
    hub.commit({"pytorch_model.bin": b"weights"})
    assert "has no model.safetensors" in message()
    hub.commit({name: data for name, data in SHARDS.items() if name != "1.safetensors"})
    assert "lists the shard 1.safetensors, which the hub does not have" in message()
    hub.commit({"model.safetensors": SMALL})
    hub.ranges = False
    assert "did not send the part" in message()
    hub.fail("/resolve/", 403, X_Error_Code="GatedRepo")
    assert "is gated" in message()
    hub.stop()
    assert "cannot be reached" in message()
    assert hub.waits == []
