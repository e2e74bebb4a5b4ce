"""Blank what surrounds a camera's field, where it may have written the patient's name."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from srcl.features._pictures import Box, fit_within, resample, resample_mask, whole_box

_SIDE = 192  # The field is found on a copy of this size.
_FLAT = 0.04  # How far a surround's pixels stray from its colour, as a share of white.
_THICKEST_LABEL = 0.1  # As a share of the shorter side.
_SMALLEST_FIELD = 0.2  # As a share of the picture.


def blank_surround(image: NDArray[Any], box: Box | None) -> NDArray[Any]:
    """Return the picture with nothing on its surround. The `box` that was graded stays.

    A surround is the flat black, grey or white in which the corners lie.
    """
    from scipy import ndimage  # Slow to import, and only pictures for reports need these.
    from skimage.morphology import convex_hull_image

    whole = whole_box(image)
    small = resample(image, whole, fit_within(whole, _SIDE))
    reach = max(round(_THICKEST_LABEL * min(small.shape[:2])), 1)
    ends = np.r_[:reach, -reach:0]
    corners = small[np.ix_(ends, ends)].reshape(-1, 3)
    colour = np.median(corners, axis=0)
    if np.ptp(colour) > 2 * _FLAT or np.median(np.abs(corners - colour).max(axis=1)) > _FLAT / 2:
        return image
    drawn = np.abs(small - colour).max(axis=2) > _FLAT
    pieces, _ = ndimage.label(ndimage.binary_opening(drawn, np.ones((reach, reach))))
    field = pieces == 1 + np.bincount(pieces.ravel(), minlength=2)[1:].argmax()
    has_field = field.mean() >= _SMALLEST_FIELD
    kept = convex_hull_image(field) if has_field else np.zeros_like(field)
    kept = resample_mask(kept, image.shape, whole, (image.shape[0], image.shape[1]))
    if box is not None and tuple(box) != whole:
        top, left, bottom, right = (max(round(edge), 0) for edge in box)
        kept[top:bottom, left:right] = True
    elif not has_field:
        return image
    white = 1 if image.dtype.kind == "f" else np.iinfo(image.dtype).max
    return np.where(kept[..., None], image, (colour * white).astype(image.dtype))
