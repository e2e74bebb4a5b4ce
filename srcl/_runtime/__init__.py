"""The CPU's kernels, vectors and threads."""

from .blas import one_blas_thread, with_callers_limit
from .isa import kernel_forwarder, kernel_info
from .threads import (
    Stopped,
    checkpoint,
    effective_n_jobs,
    run_tasks,
    same_threads,
    stopped_by,
    with_helpers,
)

__all__ = [
    "Stopped",
    "checkpoint",
    "effective_n_jobs",
    "kernel_forwarder",
    "kernel_info",
    "one_blas_thread",
    "run_tasks",
    "same_threads",
    "stopped_by",
    "with_callers_limit",
    "with_helpers",
]
