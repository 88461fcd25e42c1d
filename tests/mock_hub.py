"""A stand-in for the Hugging Face hub on this machine, which the real client talks to.

A test module gets the fixture `hub` with `pytest_plugins = ["mock_hub"]`.
"""

import contextlib
import hashlib
import json
import re
import threading
import time
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, quote, unquote, urlsplit

import pytest

_FILE = re.compile(r"/(?P<id>.+?)/resolve/(?P<revision>[^/]+)/(?P<file>.+)")
_API = re.compile(
    r"/api/models/(?P<id>.+?)"
    r"(/(?P<call>revision|tree|paths-info)/(?P<revision>[^/]+)(/(?P<folder>.*))?)?"
)


@dataclass
class Fault:
    """What the next `times` requests that match get: a status, "cut" or "drop", or a call."""

    pattern: str
    reply: object
    times: float
    headers: dict


class Hub(ThreadingHTTPServer):
    """As on the hub, weights are redirected to another host, and other files to their commit.

    `sent` counts the bytes of weights.
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.commits, self.refs, self.aliases, self.blobs = {}, {}, {}, {}
        self.faults, self.requests, self.waits = [], [], []
        self.sent, self.ranges = 0, True
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def commit(self, files, *, model="team/model", branch="main"):
        """Publish these files, as bytes or as JSON data, and no others. Return the commit."""
        files = {k: v if isinstance(v, bytes) else json.dumps(v).encode() for k, v in files.items()}
        commit = _digest(str(len(self.commits)).encode())
        self.commits[commit] = files
        self.blobs |= {_digest(data): data for data in files.values()}
        self.refs.setdefault(model, {}).update({branch: commit, commit: commit})
        return commit

    def fail(self, pattern, reply, times=float("inf"), **headers):
        """`pattern` is sought in "METHOD /path". `X_Error_Code=` gives the header X-Error-Code."""
        headers = {key.replace("_", "-"): value for key, value in headers.items()}
        self.faults.append(Fault(pattern, reply, times, headers))

    def stop(self):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub, path = self.server, urlsplit(self.path).path
        self.form = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        self.cut, request = False, f"{self.command} {path}"
        hub.requests.append(request)
        for fault in hub.faults:
            if fault.times and re.search(fault.pattern, request):
                fault.times -= 1
                if isinstance(fault.reply, int):
                    return self.reply(fault.reply, b"", fault.headers)
                if fault.reply == "drop":
                    return None
                self.cut = fault.reply == "cut"
                if callable(fault.reply):
                    fault.reply()
        if path.startswith("/storage/"):
            return self.send_weights(hub.blobs[path.removeprefix("/storage/")])
        match = _API.fullmatch(path) or _FILE.fullmatch(path)
        if not match:
            return self.reply(404)
        if moved := hub.aliases.get(match["id"]):
            return self.reply(307, b"", {"Location": self.path.replace(match["id"], moved, 1)})
        if match["id"] not in hub.refs:
            return self.reply(401, b"", {"X-Error-Code": "RepoNotFound"})
        commit = hub.refs[match["id"]].get(unquote(match["revision"] or "main"))
        if not commit:
            return self.reply(404, b"", {"X-Error-Code": "RevisionNotFound"})
        return (self.send_file if match.re is _FILE else self.send_api)(match, commit)

    do_HEAD = do_POST = do_GET

    def send_file(self, match, commit):
        name, headers = unquote(match["file"]), {"X-Repo-Commit": commit}
        data = self.server.commits[commit].get(name)
        if data is None:
            return self.reply(404, b"", headers | {"X-Error-Code": "EntryNotFound"})
        if not name.endswith((".safetensors", ".bin")):
            if match["revision"] != commit:
                pinned = f"/{match['id']}/resolve/{commit}/{match['file']}"
                return self.reply(307, b"", headers | {"Location": pinned})
            return self.reply(200, data, headers | {"ETag": f'"{_digest(data)}"'})
        location = f"http://localhost:{self.server.server_port}/storage/{quote(_digest(data))}"
        linked = {"X-Linked-Etag": f'"{_digest(data)}"', "X-Linked-Size": len(data)}
        return self.reply(302, b"", headers | linked | {"Location": location})

    def send_weights(self, data):
        status, headers = 200, {}
        if self.server.ranges and (span := self.headers.get("Range")):
            first, last = span.removeprefix("bytes=").split("-")
            first, last = int(first), min(int(last or len(data)), len(data) - 1)
            headers = {"Content-Range": f"bytes {first}-{last}/{len(data)}"}
            status, data = 206, data[first : last + 1]
        self.server.sent += len(data)
        self.reply(status, data, headers)

    def send_api(self, match, commit):
        files = self.server.commits[commit]
        entries = {
            name: {"type": "file", "path": name, "size": len(data), "oid": _digest(data)}
            for name, data in files.items()
        }
        for folder in {name.rpartition("/")[0] for name in files} - {""}:
            entries[folder] = {"type": "directory", "path": folder, "oid": commit}
        if match["call"] == "paths-info":
            value = [entries[name] for name in parse_qs(self.form)["paths"] if name in entries]
        elif match["call"] == "tree":
            folder, whole = unquote(match["folder"] or ""), "recursive=true" in self.path.lower()
            value = [v for k, v in entries.items() if whole or k.rpartition("/")[0] == folder]
        else:
            value = {"id": match["id"], "sha": commit}
        self.reply(200, json.dumps(value).encode())

    def reply(self, status, body=b"", headers=None):
        self.send_response(status)
        for key, value in {**(headers or {}), "Content-Length": len(body)}.items():
            self.send_header(key, value)
        self.end_headers()
        if self.command != "HEAD":
            with contextlib.suppress(ConnectionError):
                self.wfile.write(body[: len(body) // 2] if self.cut else body)

    def log_message(self, *_):
        pass


def _digest(data):
    return hashlib.sha1(data).hexdigest()


@pytest.fixture
def hub(tmp_path_factory, monkeypatch):
    """A hub that the client in this process uses, with an empty `.cache` and no token.

    Nothing sleeps: `.waits` has the seconds that would have been slept.
    """
    pytest.importorskip("huggingface_hub")
    from huggingface_hub import constants, file_download, hf_api, utils

    server, home = Hub(), tmp_path_factory.mktemp("home")
    server.cache = home / "elsewhere"
    settings = {
        "ENDPOINT": server.url,
        "HUGGINGFACE_CO_URL_TEMPLATE": server.url + "/{repo_id}/resolve/{revision}/{filename}",
        "HF_HUB_CACHE": str(server.cache),
        "HF_TOKEN_PATH": str(home / "token"),
        "AGENT_HARNESSES_PATH": str(home / "agents"),
        "HF_HUB_OFFLINE": False,
    }
    for name, value in settings.items():
        # Older releases copy the constants into the module that downloads.
        for module in (constants, file_download):
            monkeypatch.setattr(module, name, value, raising=False)
    monkeypatch.setattr(hf_api.api, "endpoint", server.url)
    for name in ("HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setattr(time, "sleep", server.waits.append)
    # The client logs each retry, to whichever stderr there was when it was imported.
    monkeypatch.setattr(utils.logging.get_logger(), "handlers", [])
    monkeypatch.setattr(utils.logging.get_logger(), "propagate", True)
    utils.disable_progress_bars()
    yield server
    utils.enable_progress_bars()
    server.stop()
