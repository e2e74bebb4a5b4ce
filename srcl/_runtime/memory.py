"""Arrays laid out for the kernels' vector loads."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

_CACHE_LINE = 64


def aligned_empty(*shape: int, dtype: type[np.floating[Any]] = np.float32) -> NDArray[Any]:
    """Return an uncleared array that starts on a cache line."""
    size = math.prod(shape)
    memory = np.empty(size + _CACHE_LINE // 4, dtype)
    skip = -memory.ctypes.data % _CACHE_LINE // memory.itemsize
    return memory[skip : skip + size].reshape(shape)
