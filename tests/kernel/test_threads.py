"""The kernel's threads and settings."""

import os
import signal
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from posenc import PosencError, Sinusoidal
from posenc._kernels import cpu


def test_eight_callers_at_once(native, threads):
    threads(3)
    encoding = Sinusoidal(256)
    wanted = encoding.table(1100)

    def call(start):
        return np.array_equal(encoding.table(1000, start=start), wanted[start : start + 1000])

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(call, range(100)))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this platform has no fork")
@pytest.mark.filterwarnings("ignore:.*fork.*")
def test_fork_after_threads(native, threads):
    threads(3)
    wanted = Sinusoidal(256).table(2000)
    child = os.fork()
    if child == 0:
        signal.alarm(60)
        os._exit(0 if np.array_equal(Sinusoidal(256).table(2000), wanted) else 1)
    assert os.waitpid(child, 0)[1] == 0


@pytest.mark.skipif(sys.platform != "linux", reason="threads are counted through /proc")
def test_the_limit_is_the_number_of_threads_started(native, threads):
    def count():
        return len(os.listdir("/proc/self/task"))

    threads(1)
    before = count()
    Sinusoidal(512).table(8192)
    assert count() <= before
    threads(12)
    Sinusoidal(512).table(8192)
    assert count() >= 12


@pytest.mark.parametrize(
    ("own", "openmp", "wanted"),
    [("5", "1", 5), ("", "1", 1), ("", "2,4", 2), ("", "64", 3), ("", "many", 3), ("", "0", 3)],
)
def test_thread_limit(monkeypatch, threads, own, openmp, wanted):
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: {0, 4, 5}, raising=False)
    monkeypatch.setenv("OMP_NUM_THREADS", openmp)
    threads(own)
    assert cpu.thread_limit() == wanted


@pytest.mark.parametrize("value", ["0", "-1", "two", "1.5"])
def test_a_wrong_thread_limit_is_named(native, threads, value):
    threads(value)
    with pytest.raises(PosencError, match=f"POSENC_NUM_THREADS is '{value}'"):
        Sinusoidal(8).table(2)


def test_kernel_setting(monkeypatch):
    try:
        monkeypatch.setenv("POSENC_KERNEL", "array")
        cpu.select(None)
        assert cpu.kernel() is None
        monkeypatch.setenv("POSENC_KERNEL", "mmx")
        cpu.select(None)
        with pytest.raises(PosencError, match=r"POSENC_KERNEL is 'mmx'.*array"):
            Sinusoidal(8).table(2)
    finally:
        cpu.select(None)
