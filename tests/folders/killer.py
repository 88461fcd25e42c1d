"""A program that kills a command at each step in turn, and retries it.

Its arguments are the folder to run in and the command's words. Before each try, "work" is made a
copy of "start". It prints what was in "work" after each kill and after each retry.
"""

import contextlib
import hashlib
import io
import itertools
import json
import os
import shutil
import signal
import sys
from pathlib import Path

from posenc.cli import main

STEPS = ("open", "os.mkdir", "os.rename", "os.chmod", "os.remove", "os.rmdir", "fcntl.flock")


def run(folder, words):
    os.chdir(folder)
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        try:
            main(words)
        except SystemExit as stop:
            return stop.code or 0


def run_until(step, folder, words):
    """Whether the command was killed before it ended. Steps count from the first temporary file."""
    if child := os.fork():
        return os.WIFSIGNALED(os.waitpid(child, 0)[1])
    seen = []

    def count(event, arguments):
        if event == "tempfile.mkstemp" or (seen and event in STEPS):
            seen.append(event)
            if len(seen) > step:
                os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(count)
    os._exit(run(folder, words))


def state(top):
    return {
        str(path.relative_to(top)): path.is_file() and hashlib.sha1(path.read_bytes()).hexdigest()
        for path in top.rglob("*")
    }


def try_each_step(start, work, folder, words):
    def reset():
        shutil.rmtree(work, ignore_errors=True)
        shutil.copytree(start, work)

    reset()
    report = {"old": state(work), "code": run(folder, words), "new": state(work), "tries": []}
    for step in itertools.count():
        os.chdir(start)
        reset()
        if not run_until(step, folder, words):
            return report
        report["tries"].append([state(work), run(folder, words), state(work)])


if __name__ == "__main__":
    start, work, folder = (Path(name).absolute() for name in ("start", "work", sys.argv[1]))
    print(json.dumps(try_each_step(start, work, folder, sys.argv[2:])))
