"""Run one function over many items, on this machine's cores or on a Dask cluster."""

import logging
import sys
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, closing, nullcontext
from dataclasses import dataclass
from functools import partial
from threading import Event
from typing import Any, Generic, TypeVar

from srcl._common.errors import describe_error
from srcl._common.extras import require
from srcl._runtime import (
    checkpoint,
    effective_n_jobs,
    one_blas_thread,
    stopped_by,
    with_callers_limit,
)

Item = TypeVar("Item")
Value = TypeVar("Value")

_Result = tuple[Any, str | None]  # A value, or the message of an error.
_Finished = Generator[tuple[int, _Result], None, None]  # Each item's index and result, as it ends.

# Results wait for their turn, so this bounds memory while one slow item holds the line.
_PENDING_PER_WORKER = 16
_CONNECT_SECONDS = 10
# Windows does not deliver Ctrl-C to a wait without a timeout.
_POLL_SECONDS = 0.2


@dataclass(frozen=True)
class Outcome(Generic[Item, Value]):
    """What became of one item: a value, or the message of its error."""

    item: Item
    value: Value | None
    error: str | None


def run_batch(
    function: Callable[[Item], Value],
    items: Sequence[Item],
    *,
    n_jobs: int | None = -1,
    scheduler: str | None = None,
    progress: bool = True,
    unit: str = "file",
    keep: Callable[[Outcome[Item, Value]], None] | None = None,
) -> Generator[Outcome[Item, Value], None, None]:
    """Yield the outcome of `function` on each item, in order.

    An exception spoils its own item only. `keep` gets each outcome on the caller's thread as soon
    as it is known, ahead of its turn, which is where a journal records it. Closing the generator,
    or Ctrl-C, stops the work in hand at its next `checkpoint`. A cluster runs an item again if its
    worker dies, so `function` must be safe to repeat. The progress bar shows only on a terminal.
    """
    if scheduler is None:
        finished = _on_threads(function, items, effective_n_jobs(n_jobs))
    else:
        finished = _on_cluster(function, items, scheduler)
    early: dict[int, Outcome[Item, Value]] = {}
    turn = 0
    with one_blas_thread(), closing(finished), progress_bar(len(items), unit, show=progress) as bar:
        for index, (value, error) in finished:
            early[index] = Outcome(items[index], value, error)
            if keep is not None:
                keep(early[index])
            bar.update()
            while turn in early:
                yield early.pop(turn)
                turn += 1


def threads_per_item(n_items: int, n_jobs: int | None) -> int:
    """Return how many threads each item may use, so that a short batch fills the cores."""
    return max(1, effective_n_jobs(n_jobs) // max(1, n_items))


class _NoBar:
    def update(self) -> None:
        pass


def progress_bar(total: int, unit: str, *, show: bool = True) -> AbstractContextManager[Any]:
    """Return a bar that draws itself only on a terminal, and only for several steps."""
    if not show or total <= 1:
        return nullcontext(_NoBar())
    from tqdm import tqdm  # slow to import

    return tqdm(total=total, unit=unit, disable=None, leave=False)


def say(text: str) -> None:
    """Print a line on standard error without breaking the progress bar."""
    from tqdm import tqdm

    tqdm.write(text, file=sys.stderr)


def _attempt(function: Callable[[Any], Any], item: Any) -> _Result:
    try:
        return function(item), None
    except Exception as error:
        return None, describe_error(error)


def _as_finished(
    submit: Callable[[Any], Future[Any]],
    items: Sequence[Any],
    window: int,
    check: Callable[[], None] = checkpoint,
) -> Iterator[tuple[int, Future[Any]]]:
    """Yield each item's index and future as it ends, never `window` items past the oldest."""
    running: dict[Future[Any], int] = {}
    n_submitted = 0
    while running or n_submitted < len(items):
        check()
        oldest = next(iter(running.values()), n_submitted)
        while n_submitted < min(len(items), oldest + window):
            running[submit(items[n_submitted])] = n_submitted
            n_submitted += 1
        done, _ = wait(running, _POLL_SECONDS, FIRST_COMPLETED)
        for future in sorted(done, key=running.__getitem__):
            yield running.pop(future), future


def _on_threads(function: Callable[[Any], Any], items: Sequence[Any], n_workers: int) -> _Finished:
    if min(n_workers, len(items)) <= 1:
        yield from enumerate(_attempt(function, item) for item in items)
        return
    stop = Event()

    @with_callers_limit
    def work(item: Any) -> _Result:
        with stopped_by(stop):
            checkpoint()
            return _attempt(function, item)

    with ThreadPoolExecutor(n_workers) as pool:
        try:
            window = _PENDING_PER_WORKER * n_workers
            for index, future in _as_finished(lambda item: pool.submit(work, item), items, window):
                yield index, future.result()
        finally:
            stop.set()


def _on_cluster(function: Callable[[Any], Any], items: Sequence[Any], address: str) -> _Finished:
    distributed = require("distributed", "distributed", "--scheduler")
    # A message that is being sent as the scheduler goes away is logged with a traceback.
    logging.getLogger("distributed.batched").setLevel(logging.WARNING)
    try:
        client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ConnectionError(f"No Dask scheduler answers at {address}: {error}") from error
    lost = ConnectionError(
        f"The Dask scheduler at {address} went away. Finished work is kept; --resume does the rest."
    )

    def check_connection() -> None:
        if client.status != "running":
            raise lost

    with client:
        try:
            # As a task of its own, the function and the model in it travel once.
            shared = client.submit(partial, function, pure=False)
            submit = partial(_submit_to_cluster, client, shared)
            n_workers = sum(client.nthreads().values())
            if n_workers == 0:
                say(f"The scheduler at {address} has no workers yet; waiting for one.")
            # A cluster that grows on demand needs a queue to grow towards.
            window = _PENDING_PER_WORKER * max(n_workers, 16)
            for index, future in _as_finished(submit, items, window, check_connection):
                remote = future.result()
                if remote.cancelled():
                    raise lost
                try:
                    yield index, remote.result()
                except distributed.KilledWorker as error:
                    yield index, (None, describe_error(error))
        except Exception as error:
            # Dask reports a lost scheduler as any of several errors.
            if client.status == "running" and not isinstance(error, OSError):
                raise
            _close_quietly(client)
            raise lost from None


def _submit_to_cluster(client: Any, function: Any, item: Any) -> Future[Any]:
    """Return a local future whose result is Dask's own, once that has ended in any way."""
    ended: Future[Any] = Future()
    client.submit(_attempt, function, item, pure=False).add_done_callback(ended.set_result)
    return ended


def _close_quietly(client: Any) -> None:
    """A client that is closed while it tries to reconnect logs a traceback."""
    level = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        client.close()
    finally:
        logging.disable(level)
