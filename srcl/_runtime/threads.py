"""A thread pool that lives for one call, so that it survives ``fork`` and needs no OpenMP."""

import numbers
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from queue import SimpleQueue
from typing import Any, TypeVar

from .blas import with_callers_limit

Task = TypeVar("Task")
Result = TypeVar("Result")

_worker = threading.local()


class Stopped(BaseException):
    """Ends work whose result nobody waits for. Like Ctrl-C, it passes ``except Exception``."""


def checkpoint() -> None:
    """Raise if this work was stopped, as by Ctrl-C or a failed sibling. Long loops call this."""
    for stop in getattr(_worker, "stops", ()):
        if stop.is_set():
            raise Stopped


@contextmanager
def stopped_by(*stops: threading.Event) -> Iterator[None]:
    """Make `checkpoint` raise, here and in the tasks started from here, once an event is set."""
    outer = getattr(_worker, "stops", ())
    _worker.stops = (*outer, *stops)
    try:
        yield
    finally:
        _worker.stops = outer


def effective_n_jobs(n_jobs: int | None) -> int:
    """The thread count that ``n_jobs`` stands for: None is 1, -1 all cores, -2 all but one."""
    if n_jobs is None:
        return 1
    if not isinstance(n_jobs, numbers.Integral) or n_jobs == 0:
        raise ValueError(f"n_jobs must be None or a non-zero integer, not {n_jobs!r}.")
    if n_jobs > 0:
        return int(n_jobs)
    from joblib import cpu_count  # slow to import; unlike os.cpu_count, it knows container quotas

    return max(cpu_count() + 1 + int(n_jobs), 1)


class _Team:
    """Helper threads, which start when first needed and wait between rounds of work."""

    def __init__(self) -> None:
        self._threads: list[threading.Thread] = []
        self._jobs: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self._finished: SimpleQueue[None] = SimpleQueue()

    def start(self, work: Callable[[], None], n_helpers: int) -> None:
        """Have each helper call ``work``, which must not raise."""
        for _ in range(n_helpers):
            self._jobs.put(work)
        while len(self._threads) < n_helpers:
            self._threads.append(threading.Thread(target=self._serve, daemon=True))
            self._threads[-1].start()

    def wait(self, n_helpers: int) -> None:
        for _ in range(n_helpers):
            self._finished.get()

    def dismiss(self) -> None:
        for _ in self._threads:
            self._jobs.put(None)
        for thread in filter(threading.Thread.is_alive, self._threads):
            thread.join()

    def _serve(self) -> None:
        for work in iter(self._jobs.get, None):
            work()
            self._finished.put(None)


@contextmanager
def same_threads() -> Iterator[None]:
    """Let successive calls of ``run_tasks`` share threads, as waking is quicker than starting."""
    teams: list[_Team] = []
    outer, _worker.spare = getattr(_worker, "spare", None), teams
    try:
        yield
    finally:
        _worker.spare = outer
        for team in teams:
            team.dismiss()


@contextmanager
def with_helpers(
    work: Callable[[], None], stop: Callable[[], None], n_helpers: int
) -> Iterator[None]:
    """Call ``work``, which must not raise, on other threads, and wait for them after the block.

    After an error or Ctrl-C, ``stop`` is called, which must make ``work`` return soon.
    """
    # A team at work is no longer spare, so a task that runs tasks of its own gets another.
    spare = getattr(_worker, "spare", None)
    team = spare.pop() if spare else _Team()
    try:
        team.start(with_callers_limit(work), n_helpers)
        yield
        team.wait(n_helpers)
    except BaseException:
        stop()
        team.dismiss()
        raise
    if spare is None:
        team.dismiss()
    else:
        spare.append(team)


def run_tasks(
    function: Callable[[Task], Result], tasks: Iterable[Task], n_jobs: int | None
) -> list[Result]:
    """Return ``[function(task) for task in tasks]``, computed on ``n_jobs`` threads.

    The caller's thread works too. After an error or Ctrl-C no further task starts, and the call
    raises once the running ones end, so each task should be short or call ``checkpoint``.
    """
    tasks = list(tasks)
    n_threads = min(effective_n_jobs(n_jobs), len(tasks))
    if n_threads <= 1:
        results: list[Any] = []
        for task in tasks:
            checkpoint()
            results.append(function(task))
        return results

    results = [None] * len(tasks)
    waiting = list(enumerate(tasks))[::-1]
    errors: list[BaseException] = []
    failed = threading.Event()
    stops = (*getattr(_worker, "stops", ()), failed)

    def work() -> None:
        try:
            with stopped_by(*stops):
                while True:
                    try:
                        index, task = waiting.pop()
                    except IndexError:
                        return
                    checkpoint()
                    results[index] = function(task)
        except BaseException as error:
            errors.append(error)
            failed.set()

    with with_helpers(work, failed.set, n_threads - 1):
        work()
    if errors:
        raise next((error for error in errors if isinstance(error, KeyboardInterrupt)), errors[0])
    return results
