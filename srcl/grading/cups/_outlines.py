"""The outlines of a disc and its cup, and what is measured on them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray

from srcl.features._masks import as_mask
from srcl.features._measurement import Measurement
from srcl.features._pictures import Picture
from srcl.features.disc._cup import area, reach, resize_cup, vertical_ratio
from srcl.features.disc._frame import DiscFrame, Floats

__all__ = ["Outlines"]

CUP_COLUMNS = (
    "horizontal_ratio",
    "area_ratio",
    "rim_inferior",
    "rim_superior",
    "rim_nasal",
    "rim_temporal",
    "rim_least",
    "rim_least_angle",
)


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


def outline(cup: Floats, disc: DiscFrame, mask: Picture | None) -> Outlines:
    """Put a cup into its photograph. A disc's mask of the same size is kept as given."""
    outlines = Outlines(disc.image_shape, disc.outline(), disc.to_picture(cup))
    if mask is not None and (given := as_mask(mask, disc.image_shape)).shape == disc.image_shape:
        vars(outlines)["disc"] = given.copy()
    return outlines


def usual_correction(measured: Sequence[Measurement]) -> Floats | None:
    """Return how far each point of a drawn cup lies from that of a traced one of its height.

    Graders differ in how wide they draw a cup, and a few of their outlines show it.
    """
    gaps = [
        item.cup - resize_cup(item.traced, edge, vertical_ratio(item.cup, edge))
        for item in measured
        if item.cup is not None and item.cup.any() and item.traced is not None and item.frame
        for edge in [item.frame.edge]
    ]
    # One is added, as a single outline says as much of its eye as of its grader.
    return np.sum(gaps, axis=0) / (len(gaps) + 1) if gaps else None


def cup_at_grade(item: Measurement, grade: float, correction: Floats | None) -> Floats:
    """Return the traced cup, grown or shrunk so that it never contradicts the grade."""
    assert item.traced is not None and item.frame is not None
    cup, edge = item.traced, item.frame.edge
    if correction is not None:
        # A small cup, or a thin rim, has less room for it.
        ratio = vertical_ratio(cup, edge)
        cup = cup + 4 * ratio * (1 - ratio) * correction
    return resize_cup(cup, edge, grade)


def measure_cup(cup: Floats, disc: DiscFrame) -> dict[str, float]:
    """Return `CUP_COLUMNS`. Opposite rims and the ratio between them add up to 1."""
    edge = disc.edge
    size = np.ptp(edge, axis=0)
    superior, nasal = (cup.min(axis=0) - edge.min(axis=0)) / size
    inferior, temporal = (edge.max(axis=0) - cup.max(axis=0)) / size
    horizontal, share = np.ptp(cup[:, 1]) / size[1], area(cup) / area(edge)
    angles = np.arctan2(*cup.T)
    rims = (reach(edge, np.zeros(2), angles) - np.hypot(*cup.T)) / 2
    shares = np.clip([horizontal, share, inferior, superior, nasal, temporal, rims.min()], 0, 1)
    # As clinicians count: from temporal, by way of superior at 90 degrees, to inferior at 270.
    angle = float(round(np.degrees(-angles[rims.argmin()])) % 360)
    return dict(zip(CUP_COLUMNS, [*shares.tolist(), angle], strict=True))
