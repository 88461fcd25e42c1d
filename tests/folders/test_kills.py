"""A kill at any step leaves the old state or the new, and a retry clears up after it."""

import errno
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from folders.models import LEARNED, state, write

from posenc import PosencError
from posenc._files import atomic_write
from posenc.checkpoints.extension.new_folder import atomic_folder

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs fork, SIGKILL and modes")

MODEL = LEARNED | {"templates/tool_use.jinja": b"template", "vocab.txt": b"words"}


def killed(folder, *words):
    command = [sys.executable, Path(__file__).with_name("killer.py"), folder, *words]
    done = subprocess.run(command, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    report = json.loads(done.stdout)
    assert report["code"] == 0 and report["old"] != report["new"]
    return report["old"], report["new"], report["tries"]


def visible(entries):
    return {name: data for name, data in entries.items() if ".posenc-" not in name}


def test_a_file():
    write({"table.csv": b"old"}, "start")
    old, new, tries = killed("work", "table", "2", "2", "-o", "table.csv")
    assert {visible(left) == new for left, _, _ in tries} == {False, True}
    for left, code, retried in tries:
        assert visible(left) in (old, new) and (code, retried) == (0, new)


@pytest.mark.parametrize("place", ["new", "empty", "current"])
def test_a_folder(place):
    source = write(MODEL).absolute()
    Path("start" if place == "new" else "start/long").mkdir(parents=True)
    folder, output = ("work/long", ".") if place == "current" else ("work", "long")
    old, new, tries = killed(folder, "extend", source, "--length", "100", "-o", output)
    assert {visible(left) == new for left, _, _ in tries} == {False, True}
    for left, code, retried in tries:
        # The current folder is filled entry by entry, and is no model until it has its config.
        is_unfinished = place == "current" and "long/config.json" not in left
        assert visible(left) in (old, new) or is_unfinished
        assert (code, retried) == (2 if visible(left) == new else 0, new)


def test_an_empty_folder_keeps_its_mode_and_a_mount_point_stays(extend, monkeypatch):
    write(MODEL)
    for name in ("long", "mount"):
        os.mkdir(name, 0o700)
    extend()
    assert os.stat("long").st_mode & 0o777 == 0o700
    inode = os.stat("mount").st_ino
    monkeypatch.setattr(os.path, "ismount", lambda path: True)
    extend("short", "mount")
    assert (os.stat("mount").st_ino, state("mount")) == (inode, state("long"))


def test_a_failure_while_filling_is_undone(monkeypatch):
    rename = Path.rename

    def fail_on_the_last(path, target):
        if path.name == "last":
            raise OSError(errno.EIO, "Input/output error")
        return rename(path, target)

    monkeypatch.setattr(Path, "rename", fail_on_the_last)
    with pytest.raises(PosencError, match="nothing was"), atomic_folder(".", last="last") as new:
        write({"a/b": b"", "last": b"", "z": b""}, new)
    assert state(".") == {}


@pytest.mark.parametrize("output", ["long", "."])
def test_a_file_that_arrives_meanwhile_is_not_replaced(output):
    with pytest.raises(PosencError, match="not empty"), atomic_folder(output, last="a") as new:
        write({"a": b"ours"}, new)
        write({"a": b"theirs"}, output)
    assert state(output) == {"a": b"theirs"}


def test_a_writer_that_is_alive_is_left_alone():
    with atomic_write("a") as first:
        first.write(b"a")
        with atomic_write("b") as second:
            second.write(b"b")
    assert state(".") == {"a": b"a", "b": b"b"}


def test_what_an_older_release_left_does_not_stop_a_retry(extend):
    write(MODEL)
    write({".posenc-0123456789ab.partial/vocab.txt": b"wo"}, "long")
    extend()
    assert state("long").keys() == state("short").keys()


def test_a_new_file_follows_the_umask():
    umask = os.umask(0o027)
    try:
        with atomic_write("a") as file:
            file.write(b"a")
    finally:
        os.umask(umask)
    assert os.stat("a").st_mode & 0o777 == 0o640
