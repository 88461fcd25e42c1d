"""No command changes the hub's cache, and `extend` does not change its source."""

import os
from pathlib import Path

import pytest
from folders.models import ROTARY, read, state, write

from posenc import PosencError
from posenc._files import check_destination

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs POSIX links")
pytest_plugins = ["mock_hub"]

WRITERS = {
    ".csv": ("table", 2, 2, "-o"),
    ".json": ("extend", "snapshot", "--length", 100, "--force", "-o"),
    "": ("extend", "snapshot", "--length", 100, "-o"),
    ".html": ("explore", "--no-open", "-o"),
    ".png": ("plot", "heatmap", "-o"),
    ".svg": ("lab", "order", "--steps", 1, "--plot"),
}


@pytest.fixture
def blob(hub):
    """The config's blob, in a cache that the client has made in a place of no special name."""
    client = pytest.importorskip("huggingface_hub")
    hub.commit(ROTARY)
    paths = [Path(client.hf_hub_download("team/model", name)) for name in ROTARY]
    Path("snapshot").symlink_to(paths[0].parent)
    before = state(hub.cache)
    yield paths[0].resolve()
    assert state(hub.cache) == before


@pytest.mark.parametrize("suffix", WRITERS)
def test_no_path_leads_into_the_cache(cli, blob, suffix):
    if suffix in (".png", ".svg"):
        pytest.importorskip("matplotlib")
    Path(f"blob{suffix}").symlink_to(blob)
    Path(f"chain{suffix}").symlink_to("snapshot/config.json")
    Path(f"dangling{suffix}").symlink_to("snapshot/new")
    stems = ["snapshot/config", "snapshot/new", "snapshot/../../refs/new", blob.with_name("new")]
    for stem in [*stems, "blob", "chain", "dangling"]:
        done = cli(*WRITERS[suffix], f"{stem}{suffix}")
        assert done.code == 2 and "hub's cache" in done.err, stem


def test_a_hard_link_is_replaced_and_its_blob_is_not(extend, blob):
    os.link(blob, "hard.json")
    extend("hard.json", "hard.json", "--force")
    assert read("hard.json")["max_position_embeddings"] == 100


def test_from_inside_the_cache(refusal, blob, monkeypatch):
    monkeypatch.chdir("snapshot")
    assert "hub's cache" in refusal(".", "config.json", "--force")


def test_other_layouts_of_a_cache():
    # Without links, as on Windows; with its blobs on another disk; with blobs that are shared.
    write({"a/snapshots/c/config.json": b"{}"}, "hub").joinpath("a").rename("hub/models--a")
    write({"disk/1": b"{}", "own/blobs/ab/2": b"{}", "own/models--b/snapshots/c/x": b""}, ".")
    Path("own/models--b/snapshots/c/config.json").symlink_to("../../../../disk/1")
    Path("far.json").symlink_to("own/models--b/snapshots/c/config.json")
    for path in ("hub/models--a/snapshots/c/config.json", "hub/x", "far.json", "own/blobs/ab/2"):
        with pytest.raises(PosencError, match="hub's cache"):
            check_destination(path)


def test_what_only_looks_like_a_cache_is_written():
    write({"snapshots/1/a": b"", "hub/a": b"", "models--mine/a": b"", "models--b/snapshots/a": b""})
    for folder in ("snapshots/1", "hub", "models--mine", ".", "models--b/snapshots/../.."):
        assert check_destination(f"short/{folder}/new.csv").name == "new.csv"


@pytest.mark.parametrize(
    "output", ["short/long", "short/empty", "link/long", "short/../short/long", "store/long"]
)
def test_a_folder_inside_the_source_is_refused(refusal, output):
    (write(ROTARY) / "empty").mkdir()
    Path("link").symlink_to("short")
    Path("short/linked").symlink_to(write({"a": b"a"}, "store").absolute())
    before = state(".")
    assert "inside the source" in refusal("short", output)
    assert state(".") == before


def test_force_replaces_a_config_and_no_other_file_of_the_source(extend, refusal):
    write(ROTARY | {"tokenizer.json": {"model": {}}})
    Path("link.json").symlink_to("short/tokenizer.json")
    Path("weights.json").symlink_to("short/model.safetensors")
    before = state(".")
    for output in ("short/tokenizer.json", "link.json", "weights.json"):
        assert "part of the source" in refusal("short", output, "--force")
    assert state(".") == before
    for output in ("short/long.json", "short/long.json", "short/config.json"):
        extend("short", output, "--force")
        assert read(output)["max_position_embeddings"] == 100


def test_a_destination_that_is_the_source_of_a_figure_or_a_page():
    write(ROTARY | {"page.html": b"an earlier page"})
    Path("link.html").symlink_to("short/config.json")
    for path, source in [("link.html", "short"), ("link.html", "short/config.json")]:
        with pytest.raises(PosencError, match="would change the source"):
            check_destination(path, source=source)
    assert check_destination("short/page.html", source="short").name == "page.html"


@pytest.mark.parametrize(
    "words",
    [
        "explore short --no-open -o link.html",
        "plot spectrum short -o link.png",
        "lab extrapolate --text short/config.json --plot link.png",
    ],
)
def test_no_command_writes_over_what_it_reads(cli, words):
    pytest.importorskip("matplotlib")
    before = state(write(ROTARY))
    Path(words.split()[-1]).symlink_to("short/config.json")
    assert "would change the source" in cli(*words.split()).err
    assert state("short") == before
