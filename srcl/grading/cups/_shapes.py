"""A reference's cup, from its mask to a few numbers in the frame of its disc.

The numbers are the cup's centre, half its height and width, and its outline within those bounds.
A weighted mean of such vectors is again a cup.
"""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from srcl.features._masks import Mask, read_regions
from srcl.features._measurement import Measurement, cause_of
from srcl.features._pictures import Picture, is_path, mask_box
from srcl.features.disc._frame import ANGLES, DiscFrame, mask_radii

CUP_ANGLES = ANGLES[::3]
CUP_LENGTH = 4 + len(CUP_ANGLES)

# In disc radii. Two outlines drawn apart may cross by a little.
_FARTHEST_EDGE = 1.15


def with_cup(found: Measurement, mask: Picture | None, cup: Picture | None) -> Measurement:
    """Add the cup to a measurement, or turn it into an error that names the cause."""
    if cup is None or found.error is not None:
        return found
    if found.frame is None:
        return Measurement(error="a cup needs the disc's outline, which these features do not give")
    try:
        region, inner = read_regions(cup, found.frame.image_shape, is_disc=True)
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


def stack_cups(
    measured: Sequence[Measurement], earlier: NDArray[Any] | None = None, n_earlier: int = 0
) -> NDArray[Any] | None:
    """Return a row for each earlier reference and each new one, or None if none has a cup."""
    if earlier is None and all(item.cup is None for item in measured):
        return None
    cups = np.zeros((n_earlier + len(measured), CUP_LENGTH), dtype=np.float32)
    cups[:n_earlier] = 0 if earlier is None else earlier
    for row, item in enumerate(measured, n_earlier):
        cups[row] = 0 if item.cup is None else item.cup
    return cups


def _is_same(mask: Any, cup: Any) -> bool:
    if is_path(mask) and is_path(cup):
        return os.path.abspath(mask) == os.path.abspath(cup)
    return not is_path(mask) and not is_path(cup) and np.array_equal(mask, cup)


def _describe(cup: Mask, disc: DiscFrame) -> NDArray[np.float64]:
    if not cup.any() or cup.all():
        return np.concatenate([np.zeros(4), np.ones(len(CUP_ANGLES))])
    box = mask_box(cup, disc.image_shape)
    corners = disc.to_frame(np.reshape(box, (2, 2)))
    if np.abs(corners).max() > _FARTHEST_EDGE:
        raise ValueError("it reaches outside the disc; are the disc and the cup swapped?")
    radii = mask_radii(DiscFrame(box, disc.eye, disc.image_shape), cup)
    return np.concatenate([corners.mean(axis=0), np.ptp(corners, axis=0) / 2, radii[::3]])
