"""A reference's cup, from its mask to a few numbers in the frame of its disc.

The numbers are the cup's centre, half its height and width, and its outline within those bounds.
A weighted mean of such vectors is again a cup.
"""

from __future__ import annotations

import os
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from srcl._common.photographs import read_labels
from srcl.features._base import Measurement, cause_of
from srcl.features._pictures import Picture, as_mask, is_path, mask_box
from srcl.features.disc._frame import ANGLES, DiscFrame, mask_radii

Mask = NDArray[np.bool_]

CUP_ANGLES = ANGLES[::3]
CUP_LENGTH = 4 + len(CUP_ANGLES)

# In disc radii. Two outlines drawn apart may cross by a little.
_FARTHEST_EDGE = 1.15
# Shares of the contrast with the background: compression moves a level by less than this.
_SAME_LEVEL = 0.12


def with_cup(found: Measurement, mask: Picture | None, cup: Picture | None) -> Measurement:
    """Add the cup to a measurement, or turn it into an error that names the cause."""
    if cup is None or found.error is not None:
        return found
    if found.frame is None:
        return Measurement(error="a cup needs the disc's outline, which these features do not give")
    try:
        region, inner = _read_levels(cup, found.frame.image_shape)
        if inner is None and _is_same(mask, cup):
            return found
        vector = _describe(region if inner is None else inner, found.frame)
    except (ValueError, OSError) as error:
        if _is_same(mask, cup):
            return found  # Its second level is something else, such as the fovea.
        where = f" {os.fspath(cup)}" if isinstance(cup, str | os.PathLike) else ""
        return Measurement(error=f"the cup{where}: {cause_of(error, cup)}")
    notes = () if vector[2] else ("the cup's mask is empty, so the eye is taken to have no cup",)
    # Against a disc that was only searched for, the ratio would be no manual grade.
    ratio = None if mask is None else min(float(vector[2]), 1.0)
    return replace(
        found, cup=vector.astype(np.float32), cup_ratio=ratio, warnings=found.warnings + notes
    )


def _is_same(mask: Any, cup: Any) -> bool:
    if is_path(mask) and is_path(cup):
        return os.path.abspath(mask) == os.path.abspath(cup)
    return not is_path(mask) and not is_path(cup) and np.array_equal(mask, cup)


def _read_levels(picture: Any, shape: tuple[int, int]) -> tuple[Mask, Mask | None]:
    """Return all that is not background and, if that has two levels, the inner one."""
    labels = read_labels(picture) if is_path(picture) else np.asarray(picture)
    if labels.ndim in (2, 3) and labels.size and (labels == labels[0, 0]).all():
        return np.zeros(labels.shape[:2], dtype=bool), None
    marked = as_mask(labels, shape)
    (window,) = ndimage.find_objects(marked.view(np.uint8), max_label=1)
    labels = np.atleast_3d(labels)
    background = np.sort(labels[[0, 0, -1, -1], [0, -1, 0, -1]], axis=0)[1]
    values = labels[window].astype(np.float32) - background.astype(np.float32)
    levels = _plateaus(values)
    nearest = np.argmin([_difference(values, level) for level in (0, *levels)], axis=0)
    region, inner = np.zeros((2, *marked.shape), dtype=bool)
    region[window] = nearest > 0
    if len(levels) != 2:
        return region, None
    rows, columns = np.nonzero(nearest)
    remoteness = np.hypot(rows - rows.mean(), columns - columns.mean())
    inner[window] = nearest == min(
        (1, 2), key=lambda level: remoteness[nearest[rows, columns] == level].mean()
    )
    return region, inner


def _plateaus(values: NDArray[np.float32]) -> list[NDArray[np.float32]]:
    """Return the levels that a mask was drawn with, less those that smoothing or JPEG added."""
    sizes = _difference(values, 0)
    exact = _peel_levels(values, sizes > 0, 0.0)
    if len(exact) <= 2:
        return exact
    tolerance = _SAME_LEVEL * float(sizes.max())
    flat = ndimage.morphological_gradient(values, size=(3, 3, 1)).max(axis=2) <= tolerance
    return _peel_levels(values, flat & (sizes > 2 * tolerance), tolerance) or exact[:1]


def _peel_levels(values: NDArray[np.float32], left: Mask, tolerance: float) -> list[Any]:
    """Return up to three levels among the pixels that are `left`."""
    levels: list[Any] = []
    # A few flat pixels can lie in the ripples that JPEG leaves.
    fewest = 0.005 * np.count_nonzero(left) if tolerance else 0
    while np.count_nonzero(left) > fewest and len(levels) < 3:
        pixels = values[left]
        levels.append(pixels[np.argsort(pixels.sum(axis=1), kind="stable")[len(pixels) // 2]])
        left = left & (_difference(values, levels[-1]) > 2 * tolerance)
    return levels


def _difference(values: NDArray[np.float32], level: Any) -> NDArray[np.float32]:
    return np.asarray(np.abs(values - level).max(axis=2))


def _describe(cup: Mask, disc: DiscFrame) -> NDArray[np.float64]:
    if not cup.any():
        return np.concatenate([np.zeros(4), np.ones(len(CUP_ANGLES))])
    box = mask_box(cup, disc.image_shape)
    corners = disc.to_frame(np.reshape(box, (2, 2)))
    if np.abs(corners).max() > _FARTHEST_EDGE:
        raise ValueError("it reaches outside the disc; are the disc and the cup swapped?")
    radii = mask_radii(DiscFrame(box, disc.eye, disc.image_shape), cup)
    return np.concatenate([corners.mean(axis=0), np.ptp(corners, axis=0) / 2, radii[::3]])
