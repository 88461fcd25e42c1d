"""Work on tensors runs on torch's threads, except after a fork, where those would hang."""

import os
import sys

import pytest

pytest.importorskip("torch")
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux lends its threads")

PROGRAM = """
import os, signal, torch

def threads():
    return len(os.listdir("/proc/self/task"))

def started_by_a_table():
    import posenc

    before = threads()
    table = posenc.Sinusoidal(256).table(4000, like=torch.empty(0))
    started = threads() - before
    pieces = (posenc.Sinusoidal(256).table(100, start=i) for i in range(0, 4000, 100))
    assert table.numpy().tobytes() == b"".join(piece.tobytes() for piece in pieces)
    return started

def in_a_child():
    if (child := os.fork()) == 0:
        signal.alarm(60)
        os._exit(10 + started_by_a_table())
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) - 10

torch.set_num_threads(4)
torch.ones(10**6).sin()
print(in_a_child() > 0, started_by_a_table() == 0, in_a_child() > 0)
"""


def test_before_and_after_posenc_is_imported(python):
    pytest.importorskip("posenc._kernels.cpu._kernel")
    settings = {**os.environ, "POSENC_NUM_THREADS": "3", "POSENC_KERNEL": ""}
    assert python(PROGRAM, env=settings).split() == ["True"] * 3
