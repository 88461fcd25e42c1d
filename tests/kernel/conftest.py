import os

import pytest

from posenc._kernels import cpu


@pytest.fixture(params=cpu.available() or [None])
def native(request):
    """Each instruction set of this machine in turn."""
    if request.param is None:
        assert os.environ.get("POSENC_BUILD_NATIVE") != "require", "the kernel did not load"
        pytest.skip("the native kernel is not built")
    cpu.select(request.param)
    yield request.param
    cpu.select(None)


@pytest.fixture
def threads(monkeypatch):
    """Set the kernel's thread limit, also past the number of cores."""

    def limit(count):
        monkeypatch.setenv("POSENC_NUM_THREADS", str(count))
        cpu.thread_limit.cache_clear()

    yield limit
    cpu.thread_limit.cache_clear()
