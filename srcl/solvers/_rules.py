"""How far a LARS path goes, and how much of its arithmetic is rounding."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from srcl import _core

FLOAT64_NOISE = 2.0**-46
UNLIMITED = 2**62
_NOISE_BY_ITEMSIZE = {2: 2.0**-9, 4: 2.0**-22}  # twice the precision of float16 and float32


def noise_of(*products: NDArray[np.generic] | None) -> float:
    """The relative rounding error to expect in inner products that the caller computed."""
    noise = FLOAT64_NOISE
    for array in products:
        if array is not None and array.dtype.kind == "f":
            noise = max(noise, _NOISE_BY_ITEMSIZE.get(array.itemsize, 0))
    return noise


class Rules(NamedTuple):
    max_steps: int = UNLIMITED
    lasso: bool = True
    positive: bool = False
    noise: float = FLOAT64_NOISE  # the relative rounding error of the Gram matrix

    def kernel(self, products: "_core.Products") -> "_core.Lars":
        max_steps = min(self.max_steps, UNLIMITED)
        return _core.Lars(products, max_steps, self.lasso, self.positive, self.noise)
