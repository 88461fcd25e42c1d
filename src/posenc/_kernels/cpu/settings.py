"""The loader of the C kernel, and the settings that govern it.

Settings are read on first use, so a wrong one is an ordinary error and not a failed import.
"""

import functools
import importlib
import os
from typing import Any

from posenc._errors import InvalidValueError
from posenc._kernels.cpu.plan import kernel_plan

_selected: str | None = None


@functools.cache
def _extension() -> Any:
    try:
        return importlib.import_module("posenc._kernels.cpu._kernel")
    except ImportError:
        return None


def available() -> tuple[str, ...]:
    """The instruction sets that this build has and this machine runs, best first."""
    return tuple(_extension().available()) if _extension() else ()


@functools.cache
def kernel_name() -> str:
    """The path that eager CPU arrays take: an instruction set's name, or "array"."""
    options = (*available(), "array")
    name = _selected or os.environ.get("POSENC_KERNEL", "").strip().lower() or options[0]
    if name not in options:
        raise InvalidValueError(
            f"POSENC_KERNEL is {name!r}, but this installation and machine have "
            f"{', '.join(options)}; name one of those, or unset it"
        )
    return name


@functools.cache
def kernel() -> Any:
    """The extension module, or None where the array path is to be taken."""
    if kernel_name() == "array":
        return None
    _extension().choose(kernel_name())
    return _extension()


@functools.cache
def thread_limit() -> int:
    """POSENC_NUM_THREADS, else OMP_NUM_THREADS and the CPUs that this process may run on."""
    own = os.environ.get("POSENC_NUM_THREADS", "").strip()
    if own:
        if not own.isdecimal() or not 0 < float(own) < 2**31:
            raise InvalidValueError(
                f"POSENC_NUM_THREADS is {own!r}; set it to a positive integer, or unset it"
            )
        return int(own)
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    # OpenMP allows a list, with one number for each level of nesting.
    shared = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return min(cpus, int(shared) or cpus) if shared.isdecimal() else cpus


def select(name: str | None) -> None:
    """Choose a kernel as POSENC_KERNEL does, and read the other settings again."""
    global _selected
    _selected = name
    for setting in (kernel_name, kernel, kernel_plan, thread_limit):
        setting.cache_clear()


if hasattr(os, "register_at_fork"):
    # A worker often narrows its CPUs or its thread count before it starts work.
    os.register_at_fork(after_in_child=thread_limit.cache_clear)
