"""A cup that a person drew, from its mask to an outline in the frame of its disc."""

from __future__ import annotations

import os
from dataclasses import replace
from typing import Any

import numpy as np

from srcl.features._masks import Mask, read_regions
from srcl.features._measurement import Measurement, cause_of
from srcl.features._pictures import Picture, is_path, mask_box
from srcl.features.disc._frame import ANGLES, DiscFrame, Floats, mask_radii, outline_points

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
        points = cup_outline(region if inner is None else inner, found.frame)
    except (ValueError, OSError) as error:
        if _is_same(mask, cup):
            return found  # Its second level is something else, such as the fovea.
        where = f" {os.fspath(cup)}" if isinstance(cup, str | os.PathLike) else ""
        return Measurement(error=f"the cup{where}: {cause_of(error, cup)}")
    height = float(np.ptp(points[:, 0])) / 2
    notes = () if height else ("the cup's mask is empty, so the eye is taken to have no cup",)
    # Against a disc that was only searched for, the ratio would be no manual grade.
    ratio = None if mask is None else min(height, 1.0)
    return replace(found, cup=points, cup_ratio=ratio, warnings=found.warnings + notes)


def _is_same(mask: Any, cup: Any) -> bool:
    if is_path(mask) and is_path(cup):
        return os.path.abspath(mask) == os.path.abspath(cup)
    return not is_path(mask) and not is_path(cup) and np.array_equal(mask, cup)


def cup_outline(cup: Mask, disc: DiscFrame) -> Floats:
    if not cup.any() or cup.all():
        return np.zeros((len(ANGLES), 2))
    box = mask_box(cup, disc.image_shape)
    corners = disc.to_frame(np.reshape(box, (2, 2)))
    if np.abs(corners).max() > _FARTHEST_EDGE:
        raise ValueError("it reaches outside the disc; are the disc and the cup swapped?")
    points = outline_points(mask_radii(DiscFrame(box, disc.eye, disc.image_shape), cup))
    # The rays may miss the outermost pixels, which decide the ratio.
    shares = (points - points.min(axis=0)) / np.maximum(np.ptp(points, axis=0), 1e-9)
    return np.asarray(corners.min(axis=0) + shares * np.ptp(corners, axis=0))
