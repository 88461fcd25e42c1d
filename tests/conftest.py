"""Fixtures that every test may use."""

import gc
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import settings
from libraries import LIBRARIES

from posenc._kernels import cpu

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

ROOT = Path(__file__).parent.parent

# torch.compile would reuse code that it cached for another vector width, and give wrong values.
if limit := os.environ.get("ATEN_CPU_CAPABILITY"):
    os.environ.setdefault("TORCHINDUCTOR_CACHE_DIR", str(ROOT / "build" / f"inductor-{limit}"))


def pytest_addoption(parser):
    parser.addoption(
        "--device", default="cpu", help="the torch device to test, such as cuda or mps"
    )


def pytest_itemcollected(item):
    """Mark the tests that would use a GPU: torch's take `device`, and JAX takes one unasked."""
    library = getattr(item, "callspec", SimpleNamespace(params={})).params.get("library", "")
    in_jax = "jax" in item.nodeid or "jit" in item.name
    if "device" in item.fixturenames or library == "torch" or in_jax:
        item.add_marker("gpu")


@pytest.fixture
def device(request):
    """The torch device named by --device."""
    torch = pytest.importorskip("torch")
    name = request.config.getoption("--device")
    if not torch.get_device_module(torch.device(name).type).is_available():
        pytest.skip(f"this machine has no {name} device")
    return torch.device(name)


@pytest.fixture(params=LIBRARIES)
def library(request):
    """Each array library in turn, behind one small interface."""
    return LIBRARIES[request.param](request)


@pytest.fixture(params=[*cpu.available(), "array"])
def kernel(request):
    """Each instruction set of this machine in turn, and then the array path."""
    cpu.select(request.param)
    yield request.param
    cpu.select(None)


@pytest.fixture
def cli(capsys):
    """Run the command line in this process: `cli("info").code`, `.out` and `.err`."""
    from posenc.cli import main

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        return SimpleNamespace(code=stop.value.code or 0, out=out, err=err)

    return run


@pytest.fixture
def python():
    """Run a program in a new interpreter, which must succeed, and return what it printed."""

    def run(program, **options):
        done = subprocess.run(
            [sys.executable, "-c", program], capture_output=True, text=True, timeout=600, **options
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run


@pytest.fixture(scope="session")
def published():
    """The local folder of a model on the hub. The test skips where it cannot be had."""
    hub = pytest.importorskip("huggingface_hub")

    def fetch(name):
        try:
            patterns = ["*.json", "model.safetensors", "*.txt", "*.model"]
            return Path(hub.snapshot_download(name, allow_patterns=patterns))
        except Exception as error:
            pytest.skip(f"{name} cannot be downloaded: {type(error).__name__}")

    return fetch


@pytest.fixture(scope="session")
def real_files():
    """A folder of publishers' own files, with configs/ and gguf/, kept outside the repository."""
    folder = ROOT.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the folder of publishers' configs and GGUF files is absent")
    return folder


def pytest_collection_finish():
    """The frameworks are millions of objects that never die, so spare the collector from them."""
    gc.freeze()
    gc.set_threshold(20_000, 10, 10)


def pytest_unconfigure():
    """Otherwise Triton's bindings report the frozen objects as leaks."""
    gc.unfreeze()
