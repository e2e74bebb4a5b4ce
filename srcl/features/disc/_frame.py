"""The frame in which all discs are alike, and the map between it and a photograph."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike, NDArray

from srcl.features._pictures import Box, scale_box

Floats = NDArray[np.float64]

# The features look at a square that reaches this many disc radii from the centre.
MARGIN = 1.15
# An outline is its distance from the centre in these directions: 0 is temporal, pi / 2 is down.
ANGLES = np.arange(72) * 2 * np.pi / 72
_DIRECTIONS = np.column_stack([np.sin(ANGLES), np.cos(ANGLES)])


@dataclass(frozen=True, eq=False)
class DiscFrame:
    """Where a disc lies in a photograph.

    A point of the frame is (down, temporal), in which the disc's bounds run from -1 to 1 and a
    right eye is mirrored. A point of the photograph is (row, column), where pixel i spans i to
    i + 1.

    Attributes
    ----------
    box : (top, left, bottom, right)
        The disc's bounds in the photograph.
    eye : {"left", "right"}
    image_shape : (int, int)
        The photograph's rows and columns.
    radii : ndarray of shape (72,)
        The outline's distance from the frame's centre, from temporal round by way of down.
    """

    box: Box
    eye: str
    image_shape: tuple[int, int]
    radii: Floats = field(default_factory=lambda: np.ones(len(ANGLES)))

    @property
    def edge(self) -> Floats:
        """The disc's outline as (72, 2) points of the frame."""
        return outline_points(self.radii)

    def to_picture(self, points: ArrayLike) -> Floats:
        """Return the photograph's (row, column) for each point of the frame."""
        centre, unit = self._axes()
        return np.asarray(centre + np.asarray(points) * unit)

    def to_frame(self, points: ArrayLike) -> Floats:
        """Return the frame's (down, temporal) for each point of the photograph."""
        centre, unit = self._axes()
        return np.asarray((np.asarray(points) - centre) / unit)

    def outline(self) -> Floats:
        """Return the disc's outline as (72, 2) points of the photograph."""
        return self.to_picture(self.edge)

    def disc_mask(self) -> NDArray[np.bool_]:
        """Return the photograph's pixels inside the disc's outline."""
        window, points = self._window(float(self.radii.max()))
        down, temporal = np.moveaxis(points, 2, 0)
        reach = np.interp(np.arctan2(down, temporal), ANGLES, self.radii, period=2 * np.pi)
        mask = np.zeros(self.image_shape, bool)
        mask[window] = np.hypot(down, temporal) <= reach
        return mask

    def _axes(self) -> tuple[Floats, Floats]:
        first, last = np.reshape(self.box, (2, 2))
        return (first + last) / 2, (last - first) / 2 * (1, -1 if self.eye == "right" else 1)

    def _window(self, reach: float) -> tuple[tuple[slice, slice], Floats]:
        """Return the pixels within `reach` radii, and each one's centre in the frame."""
        first, last = np.reshape(scale_box(self.box, reach), (2, 2))
        top, left = np.clip(np.floor(first), 0, self.image_shape).astype(int)
        bottom, right = np.clip(np.ceil(last), 0, self.image_shape).astype(int)
        window = np.s_[top:bottom, left:right]
        return window, self.to_frame(np.moveaxis(np.mgrid[window], 0, 2) + 0.5)


def outline_points(radii: Floats) -> Floats:
    """Return the points of the frame at these distances along `ANGLES`."""
    return np.asarray(radii[..., None] * _DIRECTIONS)


def mask_radii(frame: DiscFrame, mask: NDArray[np.bool_]) -> Floats:
    """Return how far a mask of the photograph reaches from the frame's centre along `ANGLES`."""
    step = 1 / 128
    rays = outline_points(np.ones(len(ANGLES))) * np.arange(step / 2, 1.5, step)[:, None, None]
    first, last = np.reshape(frame.box, (2, 2))
    points = frame.to_picture(rays)
    in_box = ((points >= first) & (points < last)).all(axis=2)
    places = (points * np.divide(mask.shape, frame.image_shape)).astype(int)
    rows, columns = np.moveaxis(np.clip(places, 0, np.subtract(mask.shape, 1)), 2, 0)
    inside = mask[rows, columns] & in_box
    # The last point inside counts, so a mask of the rim alone gives the same outline.
    return np.asarray((inside * np.arange(1, len(inside) + 1)[:, None]).max(axis=0) * step)


def outline_radii(frame: DiscFrame, outline: Floats) -> Floats:
    """Return how far an outline of the photograph lies from the frame's centre along `ANGLES`."""
    down, temporal = frame.to_frame(outline).T
    angles, distances = np.arctan2(down, temporal), np.hypot(down, temporal)
    return np.asarray(np.interp(ANGLES, angles, distances, period=2 * np.pi))
