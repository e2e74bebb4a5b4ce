"""Putting back the point echoes, such as wires and calcifications, that speckle cannot explain.

The network gives a mean over all that a picture could show, so it dims a point that it is unsure
of. This is a test at a constant false alarm rate instead, as in radar: a peak comes back if the
speckle that was removed around it would all but never rise so high.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from kpca_nlm import _core
from kpca_nlm._arrays.canvas import Plane
from kpca_nlm.despeckling._mosaic import spread

# A peak's least height, in root mean squares of the residual's positive part. Fully developed
# speckle all but never passes it; training/despeckling/tune_echoes.py counts how often.
LIMIT = 4.4
# A point is as narrow as the beam, and a peak of speckle is wider by the root of 2.
SHARPNESS_EXPONENT = 0.3
# A grain of fewer pixels than this shows that difference only in part, and white speckle hardly.
_RESOLVED_GRAIN_AREA = 4
# Peaks within this share of the limit come back in part, so that they do not blink in a loop.
_DOUBT = 0.035
# The residual's negative part over its positive part, and the limit's factor that goes with it.
# That ratio is 1 for Gaussian noise, 1.25 for two looks under log compression, and 1.36 for one
# look, whose bright tail is the shortest. Points nearby lower it a little.
_ASYMMETRIES, _LIMIT_FACTORS = (0, 1, 1.25, 1.29), (5, 2, 1.22, 1)
# Speckle right beside a peak is taken to be stronger only if it is so by more than chance.
_NEAR_BY_CHANCE = 1.25
_RING_GRAINS = 2
_RADII = 4, 12
_RING_POINTS = 24
# The kernel's cells and border, and how many cells to each side are taken together.
_CELL, _BORDER = 8, 4
_NEAR_CELLS, _WIDE_CELLS = 1, 6
_TINY = 1e-12
REACH = _RADII[1] + (_WIDE_CELLS + 1) * _CELL + _BORDER


def restore(
    pictures: Plane, tissue: NDArray[np.bool_], estimates: Plane, grain: Sequence[float]
) -> None:
    """Change the estimates of (z, y, x) pictures. Both are zero where there is no tissue."""
    depth, height, width = pictures.shape
    residuals = np.zeros((depth, height + 2 * _BORDER, width + 2 * _BORDER), np.float32)
    np.subtract(pictures, estimates, out=residuals[:, _BORDER:-_BORDER, _BORDER:-_BORDER])
    used = tissue.view(np.uint8)
    down, across = (min(max(round(length / 3), 1), _BORDER) for length in grain)
    sums = np.empty((depth, 4, height // _CELL, width // _CELL), np.float32)
    for z in range(depth):
        _core.sum_tails(residuals[z], used[z], down, across, sums[z])
    limits, curvatures = _limits(sums)
    steps = _ring(grain)
    exponent = SHARPNESS_EXPONENT * min(grain[0] * grain[1] / _RESOLVED_GRAIN_AREA, 1)
    for z in range(depth):
        _core.restore_echoes(
            pictures[z],
            residuals[z],
            used[z],
            down,
            across,
            steps,
            limits[z],
            curvatures[z],
            exponent,
            _DOUBT,
            estimates[z],
        )


def _ring(grain: Sequence[float]) -> NDArray[np.intp]:
    radii = np.clip(np.ceil(_RING_GRAINS * np.array(grain)), *_RADII)
    angles = np.arange(_RING_POINTS) * (2 * np.pi / _RING_POINTS)
    return np.rint(np.column_stack([np.sin(angles), np.cos(angles)]) * radii).astype(np.intp)


def _limits(sums: Plane) -> tuple[Plane, Plane]:
    """Return the height that a peak must pass in each cell, and the curvature of bright speckle."""
    count, above, below, curved = np.maximum(_around(sums, _WIDE_CELLS), _TINY).swapaxes(0, 1)
    near_count, near_above = np.maximum(_around(sums[:, :2], _NEAR_CELLS), _TINY).swapaxes(0, 1)
    variance = np.maximum(above / count, near_above / near_count / _NEAR_BY_CHANCE**2)
    factors = np.interp(np.sqrt(below / above), _ASYMMETRIES, _LIMIT_FACTORS).astype(np.float32)
    return LIMIT * factors * np.sqrt(variance), curved / above


def _around(cells: Plane, radius: int) -> Plane:
    return spread(cells, [1] * (2 * radius + 1))
