"""What the two batched solvers share: dealing rows to threads, and growing a working set."""

import threading
import warnings
from collections.abc import Callable
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike

from srcl._runtime import effective_n_jobs, run_tasks

from ._gram import Floats, Indices

Kernel = TypeVar("Kernel")
Result = TypeVar("Result")

MOST_WORKING_ATOMS = 8192
_FEWEST_NEW_ATOMS = 160
_CHUNKS_PER_THREAD = 16


def per_signal(value: ArrayLike, n_signals: int) -> Floats:
    return np.full(n_signals, value, dtype=np.float64)


def contiguous(values: Floats | None) -> Floats | None:
    return None if values is None else np.ascontiguousarray(values, dtype=np.float64)


def part(values: Floats | None, index: int | slice | Indices) -> Floats | None:
    return None if values is None else values[index]


def run_chunks(
    make_kernel: Callable[[], Kernel],
    solve: Callable[[Kernel, slice], Result],
    n_signals: int,
    n_jobs: int | None,
) -> list[Result]:
    """Call ``solve`` on slices that cover the signals, with one kernel for each thread."""
    n_threads = min(effective_n_jobs(n_jobs), n_signals)
    if n_threads <= 1:
        return [solve(make_kernel(), slice(None))]
    size = -(-n_signals // (n_threads * _CHUNKS_PER_THREAD))
    own = threading.local()

    def run(start: int) -> Result:
        if not hasattr(own, "kernel"):
            own.kernel = make_kernel()
        return solve(own.kernel, slice(start, start + size))

    return run_tasks(run, range(0, n_signals, size), n_threads)


def enlarge(working: Indices, urgency: Floats) -> Indices:
    """Add the most urgent of the other atoms to a sorted working set. Minus infinity stays out."""
    if len(working) >= MOST_WORKING_ATOMS:
        raise ValueError(
            f"The solution involves more than {MOST_WORKING_ATOMS} of the {len(urgency)} atoms, "
            "which is the limit. Raise the l1 penalty, or take fewer steps."
        )
    waiting = -urgency
    waiting[working] = np.inf
    count = min(max(_FEWEST_NEW_ATOMS, len(working) // 2), MOST_WORKING_ATOMS - len(working))
    others = waiting.argpartition(min(count, len(waiting) - 1))[:count]
    return np.sort(np.concatenate([working, others[waiting[others] < np.inf]]))


def warn_unconverged(message: str, *, stacklevel: int) -> None:
    from sklearn.exceptions import ConvergenceWarning  # slow to import, and rarely needed

    warnings.warn(message, ConvergenceWarning, stacklevel=stacklevel + 1)
