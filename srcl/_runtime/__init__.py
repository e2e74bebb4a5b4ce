"""What both packages need: the choice of kernels, the thread pool and atomic writes."""

from .atomic import atomic_write
from .isa import kernel_forwarder, kernel_info
from .threads import effective_n_jobs, run_tasks, same_threads

__all__ = [
    "atomic_write",
    "effective_n_jobs",
    "kernel_forwarder",
    "kernel_info",
    "run_tasks",
    "same_threads",
]
