import threading
from concurrent.futures import CancelledError

import pytest
from lab.texts import coin_flips

torch = pytest.importorskip("torch")

from posenc.lab.corpus import make_corpus  # noqa: E402
from posenc.lab.extrapolate import run_seed  # noqa: E402
from posenc.lab.threads import run_in_parallel  # noqa: E402

PATIENCE = 60


@pytest.fixture
def threads():
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)


def test_jobs_run_at_once_on_one_thread_each(threads):
    threads(3)
    all_running, done = threading.Barrier(3), []

    def job(number):
        def run(advance):
            all_running.wait(PATIENCE)
            advance(number)
            return number, torch.get_num_threads()

        return run

    assert run_in_parallel([job(1), job(2), job(3)], done.append) == [(1, 1), (2, 1), (3, 1)]
    assert sorted(done) == [1, 2, 3]
    assert torch.get_num_threads() == 3


def test_an_error_stops_the_other_jobs(threads):
    threads(2)
    both_running, ends = threading.Barrier(2), []

    def long(advance):
        both_running.wait(PATIENCE)
        try:
            for _ in range(100 * PATIENCE):
                threading.Event().wait(0.01)
                advance(1)
        except CancelledError:
            ends.append("stopped")

    def faulty(advance):
        both_running.wait(PATIENCE)
        raise KeyError

    with pytest.raises(KeyError):
        run_in_parallel([long, faulty], lambda steps: None)
    assert ends == ["stopped"]


def test_the_scores_do_not_depend_on_the_number_of_threads(threads):
    corpus, scores = make_corpus(coin_flips(6000), "coins"), []
    for count in (1, 6):
        threads(count)
        scores.append(run_seed(corpus, 0, 2, lambda steps: None))
    assert scores[0] == scores[1]
