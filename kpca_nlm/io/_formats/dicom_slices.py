"""Orders DICOM slices by their positions, whether they are files or the frames of one file."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from srcl._common.decoder.stored import UnreadableError

from .._geometry import Geometry, length
from .._stored import Plane

# Positions are text, often with two decimals. A missing slice is off by half a step or more.
_SHARE_OF_A_STEP, _MILLIMETRES = 0.02, 0.011
_PARALLEL = 1e-3
_ROUNDING = 2e-6  # Of the distance between two positions that have six decimals.


class SliceOrder(NamedTuple):
    order: list[int]
    spacing: float | None = None
    place: tuple[Plane, Plane] | None = None  # The first voxel, and the directions of x, y and z.

    def applied_to(self, geometry: Geometry) -> Geometry:
        geometry = replace(geometry, z=length(self.spacing)) if self.spacing else geometry
        return geometry.placed(*self.place) if self.place else geometry


def order_slices(positions: Sequence[Plane], orientations: Sequence[Plane | None]) -> SliceOrder:
    """Order slices along their normal, or refuse those that are not an even, parallel stack."""
    known = [each for each in orientations if each is not None]
    if known and np.ptp(known, axis=0).max() > _PARALLEL:
        raise UnreadableError("The slices are not parallel, so they are not one volume.")
    across, down = known[0].reshape(2, 3) if known else np.eye(3)[:2]
    normal = np.cross(across, down)
    order = np.argsort(np.dot(positions, normal), kind="stable")
    points = np.array(positions)[order]
    spacing = None
    if len(points) > 1:
        gaps = np.diff(points @ normal)
        if gaps.min() < 1e-6:
            raise UnreadableError(
                "Several slices have the same position, so they are not one volume."
            )
        step = (points[-1] - points[0]) / (len(points) - 1)
        distance = float(np.linalg.norm(step))
        if np.abs(np.diff(points, axis=0) - step).max() > max(
            _SHARE_OF_A_STEP * distance, _MILLIMETRES
        ):
            raise UnreadableError(
                f"The slices are not evenly spaced on a line: the gaps run from {gaps.min():g} to "
                f"{gaps.max():g} mm. A slice may be missing."
            )
        # The step leaves the normal where the slices were taken at a tilt.
        normal = normal if np.abs(step / distance - normal).max() < _PARALLEL else step / distance
        spacing = _shortest_decimal(distance, _ROUNDING / (len(points) - 1))
    place = (points[0], np.array([across, down, normal])) if known else None
    return SliceOrder(order.tolist(), spacing, place)


def _shortest_decimal(value: float, tolerance: float) -> float:
    rounded = (round(value, digits) for digits in range(16))
    return next(each for each in rounded if abs(each - value) <= tolerance)
