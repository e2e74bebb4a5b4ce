"""The outlines of a disc and its cup, and how the references' cups make the cup's."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray

from srcl.features._masks import as_mask
from srcl.features._pictures import Picture
from srcl.features.disc._frame import ANGLES, DiscFrame, outline_points
from srcl.grading.coding._distances import Floats
from srcl.grading.cups._shapes import CUP_ANGLES

__all__ = ["Outlines"]

CUP_COLUMNS = (
    "horizontal_ratio",
    "area_ratio",
    "rim_inferior",
    "rim_superior",
    "rim_nasal",
    "rim_temporal",
)

# The mean of all cups counts as this much weight. It decides where no weighted reference has one.
_MEAN_CUP_WEIGHT = 0.1
_FITTING_ROUNDS = 8


@dataclass(frozen=True, eq=False)
class Outlines:
    """The disc and the cup of one photograph, from `ImageGrader.predict_outlines`.

    The cup lies within the disc, and its height is the grade times the disc's.

    Attributes
    ----------
    shape : (int, int)
        The photograph's rows and columns.
    disc_contour, cup_contour : array-like of shape (n_points, 2)
        Rows and columns, where pixel i spans i to i + 1.
    disc, cup : ndarray of bool, of `shape`
        The pixels inside each. They are drawn when first asked for.

    Examples
    --------
    >>> import numpy as np
    >>> from srcl import Outlines
    >>> square = np.array([[0, 0], [0, 1], [1, 1], [1, 0]])
    >>> outlines = Outlines((6, 6), 1 + 4 * square, 2 + 2 * square)
    >>> int(outlines.disc.sum()), int(outlines.cup.sum())
    (16, 4)
    """

    shape: tuple[int, int]
    disc_contour: ArrayLike = field(repr=False)
    cup_contour: ArrayLike = field(repr=False)

    @cached_property
    def disc(self) -> NDArray[np.bool_]:
        return self._fill(self.disc_contour)

    @cached_property
    def cup(self) -> NDArray[np.bool_]:
        return self._fill(self.cup_contour) & self.disc

    def _fill(self, contour: ArrayLike) -> NDArray[np.bool_]:
        """A pixel is inside if the contour crosses its row an odd number of times before it."""
        starts = np.asarray(contour, float) - 0.5
        ends = np.roll(starts, 1, axis=0)
        top, left = np.clip(np.ceil(starts.min(axis=0)), 0, self.shape).astype(int)
        bottom, right = np.clip(np.ceil(starts.max(axis=0)), 0, self.shape).astype(int)
        heights = np.arange(top, bottom)[:, None]
        rows, edges = np.nonzero((starts[:, 0] <= heights) != (ends[:, 0] <= heights))
        (down, across), first = (ends - starts)[edges].T, starts[edges]
        columns = np.ceil(first[:, 1] + (top + rows - first[:, 0]) / down * across).astype(int)
        crossed = np.zeros((bottom - top, right - left + 1), bool)
        np.logical_xor.at(crossed, (rows, columns.clip(left, right) - left), True)
        mask = np.zeros(self.shape, bool)
        mask[top:bottom, left:right] = np.logical_xor.accumulate(crossed, axis=1)[:, :-1]
        return mask


def outline(cup: Floats, grade: float, disc: DiscFrame, mask: Picture | None) -> Outlines:
    """Put a mean cup into its photograph. A disc's mask of the same size is kept as given."""
    points = fit_cup(cup, grade, disc)
    outlines = Outlines(disc.image_shape, disc.outline(), disc.to_picture(points))
    if mask is not None and (given := as_mask(mask, disc.image_shape)).shape == disc.image_shape:
        vars(outlines)["disc"] = given.copy()
    return outlines


def mean_cups(cups: Floats, weights: Floats | None, count: int) -> Floats:
    """Return the references' cups under each image's weights, or without any their plain mean."""
    drawn = cups[:, 2] > 0
    if not drawn.any():
        return np.tile(np.concatenate([[0, 0], np.ones(cups.shape[1] - 2)]), (count, 1))
    # Negative weights sharpen a grade, but would bend an outline out of any real shape.
    shares = np.zeros((count, len(cups))) if weights is None else np.maximum(weights, 0)
    shares /= np.maximum(shares.sum(axis=1, keepdims=True), 1e-300)
    shares = shares[:, drawn] + _MEAN_CUP_WEIGHT / drawn.sum()
    return np.asarray(shares @ cups[drawn] / shares.sum(axis=1, keepdims=True))


def fit_cup(mean: Floats, grade: float, disc: DiscFrame) -> Floats:
    """Return a mean cup as points of the disc's frame, as high as the grade says."""
    center, half_size, radii = mean[:2], mean[2:4], mean[4:]
    offsets = outline_points(np.interp(ANGLES, CUP_ANGLES, radii, period=2 * np.pi))
    offsets -= (offsets.min(axis=0) + offsets.max(axis=0)) / 2
    offsets *= half_size / np.ptp(offsets, axis=0)
    return _fit_into(disc, center, offsets, float(np.clip(grade, 0, 1)))


def _fit_into(disc: DiscFrame, center: Floats, offsets: Floats, ratio: float) -> Floats:
    """Scale a cup to its height. Where it then crosses the disc's edge, it follows that edge."""
    edge = outline_points(disc.radii)
    top, bottom = edge[:, 0].min(), edge[:, 0].max()
    height = ratio * (bottom - top)
    middle = np.clip(center[0], top + height / 2, max(bottom - height / 2, top + height / 2))
    points = np.array([middle, center[1]]) + offsets * height / np.ptp(offsets[:, 0])
    for _ in range(_FITTING_ROUNDS if height else 0):
        reach = np.interp(np.arctan2(*points.T), ANGLES, disc.radii, period=2 * np.pi)
        shrinkage = np.minimum(reach / np.maximum(np.hypot(*points.T), 1e-12), 1)
        if shrinkage.min() == 1:
            break
        points *= shrinkage[:, None]
        points[:, 0] = middle + (points[:, 0] - middle) * height / np.ptp(points[:, 0])
    return np.asarray(points)


def measure_cup(cup: Floats, disc: DiscFrame) -> dict[str, float]:
    """Return `CUP_COLUMNS`. Opposite rims and the ratio between them add up to 1."""
    edge = outline_points(disc.radii)
    size = np.ptp(edge, axis=0)
    superior, nasal = (cup.min(axis=0) - edge.min(axis=0)) / size
    inferior, temporal = (edge.max(axis=0) - cup.max(axis=0)) / size
    horizontal, area = np.ptp(cup[:, 1]) / size[1], _area(cup) / _area(edge)
    values = np.clip([horizontal, area, inferior, superior, nasal, temporal], 0, 1)
    return dict(zip(CUP_COLUMNS, values.tolist(), strict=True))


def _area(points: Floats) -> float:
    down, across = np.concatenate([points, points[:1]]).T
    return float(abs(down[1:] @ across[:-1] - across[1:] @ down[:-1]) / 2)
