"""Hub ids and their configs, against a stand-in for the hub on this machine."""

import json
import os

import pytest

from posenc import PosencError, read_config
from posenc.checkpoints.source import resolve

pytest_plugins = ["mock_hub"]


def config(base):
    return {"model_type": "llama", "rope_theta": base}


def base_of(source):
    return read_config(source).only().base


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def refusal(cli):
    def run(source):
        done = cli("inspect", source)
        assert (done.code, done.out, done.err.count("\n")) == (2, "", 1), done.err
        return done.err

    return run


def test_only_the_config_is_fetched_and_it_is_checked_again(hub):
    hub.commit({"config.json": config(100), "model.safetensors": b"large"})
    assert base_of("team/model") == 100
    assert {line.rsplit("/", 1)[1] for line in hub.requests if "team" in line} == {"config.json"}
    hub.commit({"config.json": config(200)})
    assert base_of("team/model") == 200


def test_revisions_subfolders_and_old_names(hub):
    first = hub.commit({"config.json": config(100), "a/b/config.json": config(200)})
    hub.commit({"config.json": config(300), "text/config.json": config(400)})
    hub.commit({"config.json": config(500), "text/config.json": config(600)}, branch="refs/pr/7")
    hub.commit({"config.json": config(700)}, branch="me/v1.0")
    hub.aliases["old"] = "team/model"
    expected = {
        f"team/model@{first}": 100,
        f"hf://team/model@{first}/a/b": 200,
        "hf://team/model": 300,
        "hf://models/team/model/": 300,
        "old": 300,
        "team/model/text": 400,
        "old@main/text": 400,
        "team/model@refs/pr/7": 500,
        "team/model@refs/pr/7/text": 600,
        "team/model@me%2Fv1.0": 700,
    }
    assert {source: base_of(source) for source in expected} == expected


@pytest.mark.parametrize(
    "source",
    ["./model", "../model", "/no/model", "model/", "models/big/7b", "a/config.json", "dangling"],
)
def test_a_mistyped_path_never_reaches_the_hub(hub, refusal, source):
    os.mkdir("models")
    os.symlink("gone", "dangling")
    assert "does not exist; check the path" in refusal(source)
    assert hub.requests == []


def test_a_local_folder_wins_unless_the_id_is_marked(tmp_path):
    (tmp_path / "team/model").mkdir(parents=True)
    (tmp_path / "team/model/config.json").write_text("{}")
    kinds = [resolve(name).kind for name in ("team/model", "hf://team/model", "team/other")]
    assert kinds == ["model", "hub", "hub"]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("team/absent", "team/absent is not a file or folder, and the hub has no such model"),
        ("team/model@v9", "has no revision v9"),
        ("team/model/absent", "team/model/absent has no config.json"),
        ("hf://team/model/config.json", "give its folder, hf://team/model,"),
        ("hf://datasets/team/model", "is not a model on the hub"),
        ("hf://team/model/../x", "is not a model on the hub"),
        ("hf://", "is not a model on the hub"),
    ],
)
def test_what_is_not_there(hub, refusal, source, message):
    hub.commit({"config.json": config(100)})
    assert message in refusal(source)
    assert hub.waits == []


@pytest.mark.parametrize(
    ("status", "headers", "token", "message"),
    [
        (403, {"X_Error_Code": "GatedRepo"}, "", "team/model is gated"),
        (401, {"X_Error_Code": "GatedRepo"}, "", "team/model is gated"),
        (403, {"X_Error_Message": "No scope"}, "hf_x", "forbids access to it (HTTP 403: No scope)"),
        (401, {"X_Error_Message": "Invalid username or password."}, "", "no such model"),
        (401, {"X_Error_Message": "The token is expired"}, "hf_x", "does not accept your token"),
        (401, {"X_Error_Message": "Invalid credentials in Authorization header"}, "hf_x", "token;"),
        (418, {}, "", "answered with HTTP 418"),
    ],
)
def test_a_refusal_gives_its_cause_at_once(
    hub, refusal, monkeypatch, status, headers, token, message
):
    monkeypatch.setenv("HF_TOKEN", token)
    hub.fail("team", status, **headers)
    assert message in refusal("team/model")
    assert hub.waits == []


def test_a_mirror_that_does_not_say_what_it_lacks(hub, refusal):
    hub.fail("team", 404)
    assert "no such model or revision that" in refusal("team/model@v9")


def test_a_token_pasted_with_its_quotes(hub, refusal, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "“hf_secret”")
    message = refusal("team/model")
    assert "does not accept your token" in message and "secret" not in message


@pytest.mark.parametrize(
    ("method", "reply"),
    [*((m, r) for m in ("HEAD", "GET") for r in (429, 503)), ("HEAD", "drop"), ("GET", "cut")],
)
def test_a_temporary_failure_is_retried(hub, method, reply):
    hub.commit({"config.json": config(100)})
    hub.fail(f"{method} .*config.json", reply, times=3)
    assert base_of("team/model") == 100
    assert hub.faults[0].times == 0 and hub.waits


def test_a_lasting_failure_is_named(hub):
    hub.fail("team", 503)
    with pytest.raises(PosencError, match="answered with HTTP 503; try again later"):
        read_config("team/model")


def test_without_a_network_the_cache_serves_and_the_rest_fails_at_once(hub, refusal):
    hub.commit({"config.json": config(100)})
    base_of("team/model")
    hub.stop()
    assert base_of("team/model") == 100
    assert "the hub cannot be reached" in refusal("team/other")
    assert hub.waits == []


@pytest.mark.parametrize(
    ("variable", "message"),
    [("HF_HUB_OFFLINE", "HF_HUB_OFFLINE is set"), ("HF_HOME", "cache cannot be used")],
)
def test_settings_that_the_client_reads_on_import(hub, python, tmp_path, variable, message):
    hub.commit({"config.json": config(100)})
    (tmp_path / "1").write_text("a file, where HF_HOME should be a folder")
    kept = {key: value for key, value in os.environ.items() if "HF_" not in key}
    settings = {"HF_ENDPOINT": hub.url, "HF_HOME": "home", variable: "1"}
    program = (
        "import json, posenc\ntry: posenc.read_config('team/model')\n"
        "except posenc.PosencError as error: print(json.dumps(str(error)))"
    )
    assert message in json.loads(python(program, env=kept | settings))
