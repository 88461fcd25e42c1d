"""Commands that are stopped, or whose output fails, in real processes."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import time

import pytest

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals and limits")

# A shell ignores these signals in a background job, and its children inherit that.
PROGRAM = """
import resource, signal
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGHUP, signal.SIG_DFL)
{}
from posenc.cli import main
main()
"""


@contextlib.contextmanager
def running(*arguments, setup="", **options):
    # Under a limit on the size of files, Python would leave truncated bytecode for later runs.
    command = [sys.executable, "-B", "-c", PROGRAM.format(setup), *map(str, arguments)]
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, **options}
    with subprocess.Popen(command, **options) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.fixture
def old(tmp_path):
    """A file that must come through unchanged, and alone in its folder."""
    path = tmp_path / "table.csv"
    path.write_text("old")
    yield path
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_text() == "old"


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP"])
def test_a_signal_keeps_the_old_file(old, name):
    with running("table", 100_000, 512, "-o", old) as process:
        while not any(path.stat().st_size for path in old.parent.glob(".posenc-*")):
            assert process.poll() is None
            time.sleep(0.02)
        process.send_signal(getattr(signal, name))
        _, errors = process.communicate()
    assert process.returncode == 128 + getattr(signal, name)
    assert "Traceback" not in errors


def test_a_disk_that_fills_keeps_the_old_file(old):
    limit = "resource.setrlimit(resource.RLIMIT_FSIZE, (2**20, 2**20))"
    with running("table", 1000, 512, "-o", old, setup=limit) as process:
        _, errors = process.communicate()
    assert process.returncode == 2
    assert errors == f"error: cannot write {old}: File too large; nothing was changed\n"


@pytest.mark.parametrize(
    "words", ["plot clocks -o a.pdf", "plot clocks -o a.png", "explore --no-open -o a.html"]
)
def test_a_disk_that_fills_under_a_figure_or_a_page(tmp_path, words):
    if "plot" in words:
        # matplotlib writes its list of fonts on first use, which must not meet the limit.
        pytest.importorskip("matplotlib.font_manager")
    limit = "resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))"
    with running(*words.split(), setup=limit, cwd=tmp_path) as process:
        _, errors = process.communicate()
    assert errors.startswith(f"error: cannot write {words.split()[-1]}: File too large")
    assert (process.returncode, errors.count("\n"), list(tmp_path.iterdir())) == (2, 1, [])


def test_a_read_only_file_is_kept(cli, old, monkeypatch):
    # Root may write anything, so the answer is faked.
    monkeypatch.setattr(os, "access", lambda path, mode: False)
    assert "read-only" in cli("table", 2, 2, "-o", old).err


def test_a_link_and_a_mode_survive(cli, tmp_path):
    target, link = tmp_path / "target.csv", tmp_path / "link.csv"
    target.touch(0o600)
    link.symlink_to(target)
    cli("table", 1, 2, "-o", link)
    assert link.is_symlink() and target.read_text() == "0.0,1.0\n"
    assert target.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("flags", [[], ["--json"], ["--help"]])
def test_a_closed_pipe_is_quiet(flags):
    reader, writer = os.pipe()
    os.close(reader)
    with running("table", 4, 4, *flags, stdout=writer) as process:
        os.close(writer)
        assert (process.communicate()[1], process.returncode) == ("", 141)


@pytest.mark.parametrize("words", ["table 4 4", "info --json", "--version"])
def test_a_closed_stdout_is_one_line(words):
    with running(*words.split(), preexec_fn=lambda: os.close(1)) as process:
        assert process.communicate()[1].startswith("error: cannot print: stdout is closed")
        assert process.returncode == 2


def test_an_error_that_cannot_be_shown_keeps_its_code():
    with open(os.devnull) as read_only, running("table", 4, 0, stderr=read_only) as process:
        assert process.wait() == 2


@pytest.mark.parametrize(
    "words",
    [
        "table 4 4 -o {}.csv",
        "inspect {}.npy",
        "inspect {}.json",
        "inspect {}.absent",
        "diff {0}.npy {0}.npy",
        "extend {0}.json --length 1024 -o {0}.long.json",
        "explore --no-open -o {}.html",
    ],
)
def test_a_name_cannot_pose_as_output(cli, tmp_path, monkeypatch, words):
    monkeypatch.chdir(tmp_path)
    name = "a\nsame\r\x1b[2J\u2028z"
    config = {"model_type": "llama", "hidden_size": 64, "num_attention_heads": 4}
    (tmp_path / f"{name}.json").write_text(json.dumps(config | {"max_position_embeddings": 512}))
    cli("table", 8, 4, "-o", f"{name}.npy")
    result = cli(*(word.format(name) for word in words.split()))
    shown = result.out + result.err
    assert result.code == (2 if "absent" in words else 0)
    assert shown.count("[2J") == shown.count(r"a\nsame\r\x1b[2J\u2028z") > 0


def test_a_full_stdout_is_one_line(tmp_path):
    limit = "resource.setrlimit(resource.RLIMIT_FSIZE, (16, 16))"
    with (
        open(tmp_path / "out", "w") as out,
        running("info", "--json", setup=limit, stdout=out) as process,
    ):
        assert (process.communicate()[1].count("\n"), process.returncode) == (1, 2)


@pytest.mark.parametrize(
    ("words", "shown"), [("table --help", "N,N\\u2026"), ("table 1 2 -o 表.csv", "\\u8868.csv")]
)
def test_a_narrow_encoding_gets_escapes(tmp_path, words, shown):
    environment = {**os.environ, "PYTHONIOENCODING": "ascii", "PYTHONUTF8": "1"}
    with running(*words.split(), cwd=tmp_path, env=environment) as process:
        assert shown in process.communicate()[0] and process.returncode == 0


def test_progress_shows_on_a_terminal(tmp_path):
    screen, terminal = os.openpty()
    options = {"stderr": terminal, "cwd": tmp_path, "env": {**os.environ, "TERM": "xterm"}}
    shown = b""
    with running("table", 100, 64, "-o", "table.npy", **options) as process:
        os.close(terminal)
        with contextlib.suppress(OSError):
            while chunk := os.read(screen, 4096):
                shown += chunk
        os.close(screen)
        assert process.wait() == 0
    assert b"Writing table.npy" in shown and b"100%" in shown


def test_a_bug_cannot_be_taken_for_a_verdict(cli, monkeypatch):
    monkeypatch.setattr("posenc.cli.check.measure", lambda *arguments: 1 / 0)
    result = cli("check", "--dim", 2, "--length", 10)
    assert result.code == 70
    assert "ZeroDivisionError" in result.err
