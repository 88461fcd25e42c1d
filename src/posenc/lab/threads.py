"""Training several models at once, each on one thread.

The models are too small to gain from several threads each, and a sum that is split among threads is
rounded differently for each number of threads. With one thread for each model, all cores are used
and the scores do not depend on how many there are.
"""

import contextlib
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, wait
from typing import TypeVar

import torch

from posenc.lab.training import Advance

T = TypeVar("T")

# On Windows, Ctrl-C does not interrupt a wait, so the main thread wakes up this often.
_WAKE_SECONDS = 0.2


@contextlib.contextmanager
def one_thread() -> Iterator[int]:
    """Limit torch to one thread within the block, and yield its previous number of threads."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield threads
    finally:
        torch.set_num_threads(threads)


def run_in_parallel(jobs: Sequence[Callable[[Advance], T]], advance: Advance) -> list[T]:
    """Run the jobs, as many at once as torch has threads, and return their results in order.

    After an error or Ctrl-C, the other jobs stop at their next step.
    """
    stopped = threading.Event()

    def advance_or_stop(steps: float) -> None:
        if stopped.is_set():
            raise CancelledError
        advance(steps)

    with one_thread() as threads:
        pool = ThreadPoolExecutor(threads, initializer=torch.set_num_threads, initargs=(1,))
        try:
            futures = [pool.submit(job, advance_or_stop) for job in jobs]
            pending = set(futures)
            while pending:
                done, pending = wait(pending, _WAKE_SECONDS)
                for future in done:
                    future.result()
        finally:
            stopped.set()
            pool.shutdown(cancel_futures=True)
    return [future.result() for future in futures]
