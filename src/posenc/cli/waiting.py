"""Showing the progress of work that takes minutes, on a terminal or in a log."""

import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from time import monotonic

from posenc.cli.output import console, progress

_LOG_SECONDS = 20


def long_wait(
    description: str, total: float, unit: str = "steps"
) -> AbstractContextManager[Callable[[float], None]]:
    """Report progress on stderr. The context manager yields the function that advances it."""
    errors = console(stderr=True)
    if errors.is_terminal:
        return progress(description, total)
    # A log file cannot show a progress bar, so print a line now and then during the long wait.
    errors.print(f"{description}, {total:,} {unit} in all")
    lock, done, logged = threading.Lock(), 0.0, monotonic()

    def advance(steps: float) -> None:
        nonlocal done, logged
        with lock:
            done += steps
            if (now := monotonic()) - logged >= _LOG_SECONDS:
                logged = now
                errors.print(f"{done / total:.0%} done")

    return nullcontext(advance)
