"""Find the optic disc: the network votes on it at several scales, then outlines it from close."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from srcl import _core
from srcl._runtime import one_blas_thread
from srcl.features._ellipses import Ellipse
from srcl.features._pictures import (
    Box,
    Picture,
    Pixels,
    as_image,
    fit_within,
    resample,
    sample_pixels,
    square_round,
)

from ._field import Field, find_field
from ._frame import ANGLES, Floats, outline_points
from ._network import BLOCK, OUTLINE_RADIUS, Votes, normalise, segment, vote

# The field is viewed at each of these widths. The network knows radii of 5 to 25 pixels, so
# they cover discs from 4% of the field to all of it. The likeliest scale comes first.
_PHOTOGRAPH_WIDTHS, _CROP_WIDTHS = (128, 64, 256), (48, 128)
_CANDIDATES_IN_A_VIEW = 3
_CLOSE_SIDE = 64
_MOST_CLOSE_LOOKS = 4
# The edge is sought at these points, from a half to one and a half radii out.
_RAYS = outline_points(np.linspace(0.5, 1.5, 65)[1::2, None])
# With four harmonics an outline keeps its tilt and its egg shape, but no dents at the vessels.
_SMOOTHING = np.fft.irfft(np.fft.rfft(np.eye(len(ANGLES)))[:, :5], len(ANGLES))

# In log odds: a vote worth a close look, a disc, and a disc that ends the search.
_WORTH_A_LOOK, _ACCEPTED, _CERTAIN = -3.0, -1.0, 2.0
# What was found may be a part of a larger disc if it has from this to that share of its radius.
_SMALLEST_PART, _LARGEST_PART = 0.35, 0.85
_BENEFIT_OF_DOUBT = 1.0  # In log odds.


@dataclass(frozen=True)
class Disc(Ellipse):
    """An optic disc, as an upright ellipse in the photograph's pixels.

    Attributes
    ----------
    center : (row, column)
    radii : (vertical, horizontal)
    confidence : float
        How much it looks like a disc with vessels that leave it, from 0 to 1.
    box : (top, left, bottom, right)
    """


class FoundDisc(NamedTuple):
    outline: Floats  # (row, column) along ANGLES, where pixel i spans i to i + 1.
    log_odds: float
    edge_width: float  # How far the outline is uncertain, in disc radii.

    @property
    def box(self) -> Box:
        (top, left), (bottom, right) = self.outline.min(axis=0), self.outline.max(axis=0)
        return float(top), float(left), float(bottom), float(right)

    @property
    def confidence(self) -> float:
        return float(expit(self.log_odds))

    @property
    def is_plausible(self) -> bool:
        return self.log_odds > _ACCEPTED


class _Circle(NamedTuple):
    row: float
    column: float
    radius: float

    @classmethod
    def in_box(cls, box: Box) -> "_Circle":
        top, left, bottom, right = box
        return cls(
            (top + bottom) / 2, (left + right) / 2, ((bottom - top) * (right - left)) ** 0.5 / 2
        )

    def differs(self, other: "_Circle") -> float:
        """Return the change of size, or half the shift if that is more, in radii."""
        shift = np.hypot(self.row - other.row, self.column - other.column) / other.radius
        return float(max(abs(np.log(self.radius / other.radius)), shift / 2))


@one_blas_thread()
def locate_disc(image: Picture) -> Disc | None:
    """Find the optic disc in a fundus photograph, or in any crop of one.

    Parameters
    ----------
    image : array or path
        In colour or red-free, at any resolution. The surround may be black, white or absent.

    Returns
    -------
    Disc or None
        None when nothing in the picture looks like a disc.

    Examples
    --------
    >>> from skimage.data import retina
    >>> from srcl.features import locate_disc
    >>> row, column = locate_disc(retina()).center
    >>> round(row, -2), round(column, -2)
    (600.0, 200.0)
    >>> locate_disc(retina()[:, 600:]) is None
    True
    """
    pixels = as_image(image)
    found = find_disc(pixels, find_field(pixels))
    if found is None:
        return None
    top, left, bottom, right = found.box
    center = ((top + bottom - 1) / 2, (left + right - 1) / 2)
    return Disc(center, ((bottom - top) / 2, (right - left) / 2), found.confidence)


def find_disc(image: NDArray[Any], field: Field, *, is_whole: bool = False) -> FoundDisc | None:
    """Return the likeliest disc. `is_whole` rules out one that fills the picture.

    A tight crop leaves too little retina for the search, which may then take the cup for the disc.
    So a disc that fills the crop is tried too, and wins unless it is clearly less likely.
    """
    found = search_disc(image, field, is_whole=is_whole)
    if is_whole or field.has_surround:
        return found
    rows, columns = image.shape[:2]
    filling = _Circle(rows / 2, columns / 2, min(rows, columns) / 2)
    radius = 0.0 if found is None else _Circle.in_box(found.box).radius
    if found is not None and not _SMALLEST_PART < radius / filling.radius < _LARGEST_PART:
        return found
    larger = _outline(image, field, filling)
    needed = _CERTAIN if found is None else max(found.log_odds - _BENEFIT_OF_DOUBT, _ACCEPTED)
    is_larger = _LARGEST_PART * _Circle.in_box(larger.box).radius > radius
    return larger if is_larger and larger.log_odds > needed else found


def search_disc(image: NDArray[Any], field: Field, *, is_whole: bool = False) -> FoundDisc | None:
    """Return the likeliest of the discs that the network votes for."""
    best, tried = None, list[_Circle]()
    for width in _PHOTOGRAPH_WIDTHS if is_whole or field.has_surround else _CROP_WIDTHS:
        for circle, far_odds in _candidates(image, field, width):
            if any(circle.differs(other) < 0.15 for other in tried):
                continue
            tried.append(circle)
            found = _outline(image, field, circle)
            # From afar the vessels are seen to meet, and from close to enter the disc.
            found = found._replace(log_odds=(found.log_odds + far_odds) / 2)
            if found.log_odds > _CERTAIN:
                return found
            if found.log_odds > (_ACCEPTED if best is None else best.log_odds):
                best = found
    return best


def look_at(image: NDArray[Any], field: Field, box: Box) -> FoundDisc:
    """Return what the network makes of a disc that is said to have these bounds."""
    return _close_look(image, field, _Circle.in_box(box), mirrored=False)


def _candidates(image: NDArray[Any], field: Field, width: int) -> Iterator[tuple[_Circle, float]]:
    """Yield the likeliest places in one view of the field, each with its log odds."""
    top, left, bottom, right = field.box
    scale = max(bottom - top, right - left) / width
    rows, columns = (-(-side // BLOCK) * BLOCK for side in fit_within(field.box, width))
    top, left = (top + bottom - rows * scale) / 2, (left + right - columns * scale) / 2
    box = (top, left, top + rows * scale, left + columns * scale)
    votes = vote(
        normalise(_overview(image, box, rows, columns), field.visible(box, (rows, columns)))
    )
    left_over = votes.log_odds.copy()
    for _ in range(_CANDIDATES_IN_A_VIEW):
        peak = np.unravel_index(left_over.argmax(), left_over.shape)
        if left_over[peak] < _WORTH_A_LOOK:
            return
        row, column, radius = (
            float(each[peak]) for each in (votes.row, votes.column, votes.radius)
        )
        yield (
            _Circle(top + row * scale, left + column * scale, radius * scale),
            float(left_over[peak]),
        )
        left_over[np.hypot(votes.row - row, votes.column - column) < 1.5 * radius] = -np.inf


def _overview(image: NDArray[Any], box: Box, rows: int, columns: int) -> Pixels:
    if rows < 100 or box[2] - box[0] < 3 * rows:
        return resample(image, box, (rows, columns))
    # Four samples for each pixel are enough to find the disc, and cost far less than all.
    return sample_pixels(image, box, (rows, columns), side=2)


def _outline(image: NDArray[Any], field: Field, circle: _Circle) -> FoundDisc:
    """Close in until the disc stays in place, then average the last look with a mirrored one."""
    for _ in range(_MOST_CLOSE_LOOKS):
        first = _close_look(image, field, circle, mirrored=False)
        circle, before = _Circle.in_box(first.box), circle
        if first.log_odds < _WORTH_A_LOOK:
            return first
        if circle.differs(before) < 0.12:
            break
    second = _close_look(image, field, circle, mirrored=True)
    return FoundDisc(
        (first.outline + second.outline) / 2,
        (first.log_odds + second.log_odds) / 2,
        (first.edge_width + second.edge_width) / 2,
    )


def _close_look(image: NDArray[Any], field: Field, circle: _Circle, *, mirrored: bool) -> FoundDisc:
    scale, shape = circle.radius / OUTLINE_RADIUS, (_CLOSE_SIDE, _CLOSE_SIDE)
    box = square_round(circle.row, circle.column, scale * _CLOSE_SIDE / 2)
    view = normalise(resample(image, box, shape), field.visible(box, shape))
    side = -1 if mirrored else 1
    votes, inside = segment(view[:, ::side])
    log_odds, row, column, radius = _consensus(votes)
    centre = np.array([row, _CLOSE_SIDE - column if mirrored else column])
    radii, edge_width = _trace(inside[:, ::side], centre, radius)
    outline = np.array(box[:2]) + scale * (centre + outline_points(radii))
    return FoundDisc(outline, float(log_odds), edge_width)


def _consensus(votes: Votes) -> Floats:
    """Average each field of the votes in the view's middle half, by their chances."""
    quarter = len(votes.log_odds) // 4
    central = np.array(votes, float)[:, quarter:-quarter, quarter:-quarter].reshape(len(votes), -1)
    chances = expit(central[0]) + 1e-30
    return np.asarray(central @ chances / chances.sum())


def _trace(inside: Pixels, centre: Floats, radius: float) -> tuple[Floats, float]:
    """Return how far the disc reaches along ANGLES, and the width of its edge in radii."""
    chances = np.empty(_RAYS.shape[:2])
    _core.interpolate(inside, centre / 2 - 0.5, radius / 2, _RAYS.reshape(-1, 2), chances.ravel())
    radii = radius * (0.5 + chances.sum(axis=0) / len(chances))
    return _SMOOTHING @ radii, float(4 * np.vdot(chances, 1 - chances) / chances.size)
