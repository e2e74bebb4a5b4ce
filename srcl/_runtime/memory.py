"""Arrays laid out for the kernels' vector loads."""

import math

import numpy as np
from numpy.typing import NDArray

_CACHE_LINE = 64


def aligned_empty(*shape: int) -> NDArray[np.float32]:
    """Return an uncleared float32 array that starts on a cache line."""
    size = math.prod(shape)
    memory = np.empty(size + _CACHE_LINE // 4, np.float32)
    skip = -memory.ctypes.data % _CACHE_LINE // memory.itemsize
    return memory[skip : skip + size].reshape(shape)
