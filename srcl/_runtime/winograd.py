"""The transform of three taps that goes with the kernels of winograd.pxi."""

import numpy as np

TAPS_TO_POINTS = (
    np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24
)
