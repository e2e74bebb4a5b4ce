"""The arrays that tissue finding works on, and SciPy's morphology with squares."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

Plane = NDArray[Any]
Mask = NDArray[np.bool_]

# For each axis: every pixel, and the one after it.
NEIGHBOURS = (np.s_[:-1, :], np.s_[1:, :]), (np.s_[:, :-1], np.s_[:, 1:])
SQUARE = np.ones((3, 3), bool)


def grow(mask: Mask, radius: int, axes: tuple[int, ...] = (0, 1)) -> Mask:
    """Dilate by `radius` pixels along `axes`."""
    return ndimage.maximum_filter(mask, 2 * radius + 1, axes=axes) if mask.any() else mask.copy()


def shrink(mask: Mask, radius: int, axes: tuple[int, ...] = (0, 1)) -> Mask:
    """Erode by `radius` pixels along `axes`. The frame's edge does not erode."""
    return ndimage.minimum_filter(mask, 2 * radius + 1, axes=axes) if mask.any() else mask.copy()


def spread(seeds: Mask, within: Mask, steps: int) -> Mask:
    """Let `seeds` take up to `steps` pixels of `within` that they reach."""
    return ndimage.binary_dilation(seeds, SQUARE, steps, within)


def steps_from(levels: Plane, axis: int) -> Plane:
    """Return the larger difference of each pixel from its two neighbours along `axis`."""
    before, after = NEIGHBOURS[axis]
    steps = np.zeros_like(levels)
    steps[before] = differences = np.abs(levels[after] - levels[before])
    steps[after] = np.maximum(steps[after], differences)
    return steps
