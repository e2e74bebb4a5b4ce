"""What a strength over 1 adds: the estimate loses its faint anatomy too."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from kpca_nlm._arrays.canvas import Plane
from kpca_nlm.despeckling._mosaic import spread

_SIGMA, _RADIUS = 3, 8
_TAPS = np.exp(-0.5 * (np.arange(-_RADIUS, _RADIUS + 1) / _SIGMA) ** 2)
REACH = 2 * _RADIUS
_TINY = 1e-20


def without_faint_anatomy(estimate: Plane, faint: Plane, tissue: NDArray[np.bool_]) -> Plane:
    """Halve detail whose local deviation is ``faint``, by a guided filter (He et al., 2013).

    Weaker detail goes and stronger stays. All pictures are zero where there is no tissue.
    """
    used = tissue.astype(np.float32)
    weights = used / np.maximum(spread(used, _TAPS), 1)

    def blurred(picture: Plane) -> Plane:
        return np.multiply(spread(picture, _TAPS), weights, dtype=np.float32)

    mean = blurred(estimate)
    variance = np.maximum(blurred(estimate**2) - mean**2, 0)
    kept = variance / (variance + faint**2 + _TINY)
    return blurred(kept) * estimate + blurred((1 - kept) * mean)
