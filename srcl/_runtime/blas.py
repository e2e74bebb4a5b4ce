"""Keeps BLAS from starting threads that ``n_jobs`` did not ask for."""

import functools
import os
import sys
import threading
from collections.abc import Callable
from contextlib import ContextDecorator
from typing import Any, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])


class _Callers:
    """Those who share a thread count. The last to leave restores it."""

    def __init__(self) -> None:
        self.count = 0
        self.lowered: list[tuple[Any, int]] = []

    def leave(self) -> None:
        self.count -= 1
        while self.count == 0 and self.lowered:
            _set_threads(*self.lowered.pop())


class _CallersOnThisThread(_Callers, threading.local):
    pass


class _SharedLimit(ContextDecorator):
    """One BLAS thread for as long as any caller asks for it.

    ``threadpool_limits`` ends with the caller who began it, which is wrong when callers on two
    threads overlap.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._in_process = _Callers()
        self.on_this_thread = _CallersOnThisThread()

    def __enter__(self) -> None:
        with self._lock:
            for library in _loaded_blas().lib_controllers:
                if (count := library.get_num_threads() or 1) > 1 and _set_threads(library, 1):
                    callers = self.on_this_thread if _is_per_thread(library) else self._in_process
                    callers.lowered.append((library, count))
            self._in_process.count += 1
            self.on_this_thread.count += 1

    def __exit__(self, *_error: object) -> None:
        with self._lock:
            self._in_process.leave()
            self.on_this_thread.leave()

    def after_fork(self) -> None:
        self._lock = threading.Lock()


_limit = _SharedLimit()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_limit.after_fork)


def one_blas_thread() -> _SharedLimit:
    """Return a context manager and decorator that holds BLAS to the thread that calls it.

    Its own threads spin while they wait, which on a busy machine costs many times the work, and
    their number can change the last bits of a result.
    """
    return _limit


def with_callers_limit(work: Function) -> Function:
    """Return ``work`` so that another thread runs it under this thread's limit, if it has one."""
    return _limit(work) if _limit.on_this_thread.count else work


def _is_per_thread(library: Any) -> bool:
    """Whether each thread has a count of its own. Most libraries have one for the process."""
    if library.internal_api == "openblas":
        return bool(library.threading_layer == "openmp")
    return bool(library.internal_api == "mkl")


def _set_threads(library: Any, count: int) -> bool:
    """Set the library's count, and return whether it obeyed.

    The thread that sets OpenBLAS's count owns it, and threadpoolctl ignores all other threads,
    until the owner leaves a ``with`` block of limits. The empty block here gives it up.
    """
    library.set_num_threads(count)
    with _loaded_blas().select(user_api=[]).limit():
        return bool(library.get_num_threads() == count)


def _loaded_blas() -> Any:
    return _find_blas("numpy" in sys.modules, "scipy.linalg" in sys.modules)


@functools.cache
def _find_blas(*_loaded: bool) -> Any:
    """The search is slow, so it is repeated only when NumPy or SciPy has loaded its BLAS."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")
