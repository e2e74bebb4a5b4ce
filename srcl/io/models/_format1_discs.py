"""The disc features of format 1: a bright patch that vessels cross, then its ellipse.

Files of that format were fitted with them, so their results must not change.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from srcl.features._base import Sample
from srcl.features._ellipses import PATCH_SIDE, Ellipse, EllipseSearch, saturated_slopes
from srcl.features._filters import close_vessels, smooth
from srcl.features._inputs import ImageInput
from srcl.features._pictures import (
    Box,
    Pixels,
    fit_within,
    largest_piece,
    mask_box,
    resample,
    resample_mask,
    square_round,
    whole_box,
)
from srcl.features.disc._field import find_field
from srcl.features.disc._transformer import DiscRegion, checked, given_region
from srcl.features.disc._vectors import VESSEL_WEIGHT, pixels, profiles
from srcl.io.models._format2_discs import Format2DiscFeatures

# The search runs at two fixed scales, so the photograph's resolution does not matter.
_FIELD_SIDE = 192  # across the camera's field; a disc is then about 28 pixels high
_PATCH_SHARE = 0.34  # of the field, for the patch in which the outline is fitted
_USUAL_RADIUS = 28.0  # in the patch, for a field of about 45 degrees
_USUAL_ASPECT = 0.93
_OUTLINES = EllipseSearch(np.geomspace(16, 54, 27), np.array([0.85, _USUAL_ASPECT, 1.02]), 20)
# The steepest fall in brightness lies just outside the rim, on the pale ring round it.
_RIM_SHARE = 0.96

_MIN_CONTRAST = 0.08  # in log brightness
_MIN_CONFIDENCE = 0.32
_MIN_FIELD_AREA = 0.2  # of the square on the picture's shorter side
_FAINT_OUTLINE = 0.4

# A loose crop passes for either kind. To be comparable it should go the way the references went,
# so they set by how much a small disc's outline must beat a large central one.
_CROP_ALLOWANCES = {None: 0.1, "crop": 0.25, "whole": -0.1}
# A search that must beat this wins in 1% of ORIGA's photographs with the surround cut off.
_HIGH_CONFIDENCE = 0.65

# Its vector is the start of today's, with another weight on the slopes that keep the vessels.
_LENGTH, _WITH_VESSELS, _VESSEL_WEIGHT = 2675, slice(953, 1721), 1.25


class Format1DiscFeatures(Format2DiscFeatures):
    """It uses a crop as given, and warns where today's features refuse.

    It holds what the fitted pictures with no surround were taken for, and their discs' median
    height over the diameter of the camera's field.
    """

    usual_framing_: str | None = None
    usual_size_: float | None = None

    def _read(self, source: ImageInput) -> Sample:
        return Sample.read(source, is_disc=True)

    def _find(self, sample: Sample) -> DiscRegion:
        ellipse = None
        if sample.mask is None and self.framing != "crop":
            learned = self.usual_framing_, self.usual_size_
            ellipse = _find_ellipse(sample.image, self.framing, *learned)
        region = given_region(sample) if ellipse is None else DiscRegion(ellipse.box, "located")
        if ellipse is not None and ellipse.confidence < _FAINT_OUTLINE:
            region = region._replace(notes=("the disc's outline is faint",))
        return checked(region, sample, find_field(sample.image))

    def _vector(self, patch: Pixels, height_over_width: float) -> Pixels:
        if self.kind == "pixels":
            return pixels(patch)
        vector = profiles(patch, height_over_width)[:_LENGTH]
        vector[_WITH_VESSELS] *= _VESSEL_WEIGHT / VESSEL_WEIGHT
        return vector


def _find_ellipse(
    image: NDArray[Any], framing: str, usual_framing: str | None, usual_size: float | None
) -> Ellipse | None:
    """Return the disc, or None for a crop that is to be used as given."""
    field = _round_field(image)
    if framing == "auto" and field is None:
        needed = _crop_confidence(image) + _CROP_ALLOWANCES[usual_framing]
        disc = _search_disc(image, None) if needed < _HIGH_CONFIDENCE else None
        if (disc.confidence if disc else 0) < needed:
            return None
    else:
        disc = _search_disc(image, field, usual_size)
    if disc is None:
        raise ValueError("no optic disc was found; if there is one, give its mask")
    return disc


def _round_field(image: NDArray[Any]) -> NDArray[np.bool_] | None:
    """Return a small mask of the camera's field, or None if the picture has no black surround."""
    whole = whole_box(image)
    brightness = resample(image, whole, fit_within(whole, 128)).max(axis=2)
    corners = [brightness[::down, ::across][:5, :5] for down in (1, -1) for across in (1, -1)]
    # One corner may hold a label.
    black = sorted(float(np.median(corner)) for corner in corners)[2]
    lit = float(np.percentile(brightness, 90))
    if black >= 0.15 * lit:
        return None
    field = largest_piece(brightness > black + 0.12 * (lit - black))
    return np.asarray(ndimage.binary_fill_holes(field))


def _diameter(box: Box) -> float:
    return max(box[2] - box[0], box[3] - box[1])


def _search_disc(
    image: NDArray[Any], field: NDArray[np.bool_] | None, usual_size: float | None = None
) -> Ellipse | None:
    if field is not None:
        if field.sum() < _MIN_FIELD_AREA * min(field.shape) ** 2:
            return None
        box = mask_box(field, image.shape)
        return _search_field(image, field, box, _diameter(box), usual_size)
    # With no surround the size of the field is unknown; it is no smaller than the diagonal.
    everything, diagonal = np.ones((1, 1), bool), float(np.hypot(*image.shape[:2]))
    found = [_search_field(image, everything, whole_box(image), k * diagonal) for k in (1, 1.5)]
    return max(filter(None, found), key=lambda disc: disc.confidence, default=None)


def _search_field(
    image: NDArray[Any],
    field: NDArray[np.bool_],
    box: Box,
    diameter: float,
    usual_size: float | None = None,
) -> Ellipse | None:
    height, width = box[2] - box[0], box[3] - box[1]
    shape = fit_within(box, round(_FIELD_SIDE * max(height, width) / diameter))
    peak, contrast = _brightest_crossing(
        resample(image, box, shape), resample_mask(field, image.shape, box, shape)
    )
    if contrast < _MIN_CONTRAST:
        return None
    row = box[0] + (peak[0] + 0.5) * height / shape[0]
    column = box[1] + (peak[1] + 0.5) * width / shape[1]
    patch_box = square_round(row, column, _PATCH_SHARE * diameter / 2)
    scores = _outline_scores(resample(image, patch_box, (PATCH_SIDE, PATCH_SIDE)))
    outline = _OUTLINES.best(scores, _penalties(usual_size))._in_photograph(patch_box)
    if outline.confidence < _MIN_CONFIDENCE:
        return None
    down, across = outline.radii
    return Ellipse(outline.center, (down * _RIM_SHARE, across * _RIM_SHARE), outline.confidence)


def _penalties(usual_size: float | None) -> NDArray[np.float64]:
    size = np.log(_OUTLINES.radius / _USUAL_RADIUS)
    shape = np.log(_OUTLINES.aspect / _USUAL_ASPECT)
    shift = np.hypot(_OUTLINES.row, _OUTLINES.column) / _USUAL_RADIUS
    penalties = 0.2 * size**2 + 0.3 * shape**2 + 0.1 * shift**2
    if usual_size is not None:
        # This keeps a sharp cup from passing for the disc. The cap lets another camera through.
        usual_radius = usual_size / _RIM_SHARE / _PATCH_SHARE * PATCH_SIDE / 2
        penalties += np.minimum(1.3 * np.log(_OUTLINES.radius / usual_radius) ** 2, 0.1)
    return np.asarray(penalties)


def _brightest_crossing(rgb: Pixels, field: NDArray[np.bool_]) -> tuple[tuple[int, int], float]:
    """Return the pixel that is most a bright blob crossed by upright vessels, and its contrast."""
    depth = ndimage.distance_transform_edt(np.pad(field, 1))[1:-1, 1:-1]
    inside, searched = depth > 4, depth > 6
    if not searched.any():
        return (0, 0), 0.0
    luminance = rgb @ np.array([0.3, 0.6, 0.1], np.float32)
    luminance = np.log(luminance + 0.06 * np.median(luminance[inside]) + 1e-6)
    _, nearest = ndimage.distance_transform_edt(~inside, return_indices=True)
    luminance = luminance[tuple(nearest)]
    closed = close_vessels(luminance, 5)
    blob = _smooth_inside(closed, inside, 5) - _smooth_inside(closed, inside, 16)
    # A flare along the field's edge is a blob too, but it is long, so an opening keeps it.
    compact = smooth((closed - ndimage.grey_opening(closed, (45, 45))) * inside, 5)
    upright = (ndimage.grey_closing(luminance, (1, 5)) - luminance) * searched
    score = np.maximum(blob, 0) * compact * ndimage.gaussian_filter(upright, (12, 6)) * searched
    row, column = np.unravel_index(score.argmax(), score.shape)
    return (int(row), int(column)), float(compact[row, column]) if score[row, column] > 0 else 0.0


def _smooth_inside(image: Pixels, inside: NDArray[np.bool_], sigma: float) -> Pixels:
    """Smooth with no part taken by the pixels outside."""
    weight = inside.astype(np.float32)
    return np.asarray(smooth(image * weight, sigma) / np.maximum(smooth(weight, sigma), 1e-6))


def _outline_scores(patch: Pixels) -> Pixels:
    red, green = (close_vessels(smooth(patch[..., channel], 0.6), 9) for channel in (0, 1))
    # Red counts double, as it shows the disc's edge and hardly the cup's, unless it is clipped.
    middle = red[24:-24, 24:-24]
    clipped = np.mean(middle > 0.97 * middle.max())
    weight = 2 / 3 * float(np.clip((0.8 - clipped) / 0.3, 0, 1))
    return _OUTLINES.scores(weight * saturated_slopes(red) + (1 - weight) * saturated_slopes(green))


def _crop_confidence(image: NDArray[Any]) -> float:
    """Return the confidence of the best central outline of about half the picture or more."""
    rows, columns = image.shape[:2]
    box = square_round(rows / 2, columns / 2, 0.6 * min(rows, columns))
    scores = _outline_scores(resample(image, box, (PATCH_SIDE, PATCH_SIDE)))
    return float(scores[_OUTLINES.radius.ravel() > 24, :, 8:-8, 8:-8].max())
