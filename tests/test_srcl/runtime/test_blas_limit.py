"""The limit on BLAS's threads, for libraries with a count for the process or for each thread."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import scipy.linalg  # noqa: F401  Loads its own BLAS.
from threadpoolctl import ThreadpoolController, threadpool_limits

from srcl._common.batch import run_batch
from srcl._runtime import blas, one_blas_thread, run_tasks


class LikeMkl(threading.local):
    internal_api, user_api = "mkl", "blas"
    count = 4

    def get_num_threads(self):
        return self.count

    def set_num_threads(self, count):
        self.count = count


def counts():
    return {library.get_num_threads() for library in blas._loaded_blas().lib_controllers}


@pytest.fixture(params=["installed", "like MKL"])
def usual(request, monkeypatch):
    """The counts outside any limit."""
    if request.param == "like MKL":
        controller = ThreadpoolController()
        controller.lib_controllers = [LikeMkl()]
        monkeypatch.setattr(blas, "_loaded_blas", lambda: controller)
    if counts() <= {1}:
        pytest.skip("this BLAS has no threads to limit")
    return counts()


@pytest.fixture
def elsewhere():
    """Call a function on one other thread, which lives as long as the test."""
    with ThreadPoolExecutor(1) as pool:
        yield lambda function: pool.submit(function).result()


def test_the_last_of_nested_callers_restores_the_count(usual):
    with one_blas_thread():
        with one_blas_thread():
            assert counts() == {1}
        assert counts() == {1}
    assert counts() == usual


def test_a_caller_on_another_thread_outlasts_the_first(usual, elsewhere):
    with one_blas_thread():
        elsewhere(one_blas_thread().__enter__)
    inside = elsewhere(counts)
    elsewhere(one_blas_thread().__exit__)
    assert inside == {1}
    assert counts() == elsewhere(counts) == usual


def test_threads_can_take_turns(usual, elsewhere):
    limited = one_blas_thread()(counts)
    assert limited() == elsewhere(limited) == limited() == {1}
    assert counts() == elsewhere(counts) == usual


def test_a_program_can_still_set_its_own_limit_from_any_thread(elsewhere):
    def own_limit():
        with threadpool_limits(1, "blas"):
            return counts()

    one_blas_thread()(counts)()
    assert elsewhere(own_limit) <= {1}


def test_a_programs_own_limit_is_restored_by_the_last_caller():
    with threadpool_limits(2, "blas"):
        if counts() != {2}:
            pytest.skip("this BLAS has no threads to set")
        with one_blas_thread():
            with one_blas_thread():
                pass
            assert counts() == {1}
        assert counts() == {2}


def test_helpers_work_under_their_callers_limit(usual):
    both = threading.Barrier(2, timeout=60)

    def task(_):
        both.wait()
        return counts()

    with one_blas_thread():
        assert run_tasks(task, range(2), 2) == [{1}, {1}]
    assert [outcome.value for outcome in run_batch(task, range(2), n_jobs=2)] == [{1}, {1}]
    assert run_tasks(task, range(2), 2) == [usual, usual]
