"""The part of a picture that shows the retina: the camera's field, without its surround."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from srcl.features._filters import quantiles
from srcl.features._pictures import (
    Box,
    Pixels,
    fit_within,
    largest_piece,
    mask_box,
    pixel_centres,
    sample_pixels,
    whole_box,
)

_SIDE = 160
_DARK = 0.1  # Of the way from the surround's black to the lit retina.
_COLOUR_TOLERANCE = 0.04  # Covers the ringing of a JPEG.


@dataclass(frozen=True)
class Field:
    mask: NDArray[np.bool_]  # Of the whole picture, at a low resolution, in a border of False.
    image_shape: tuple[int, ...]
    box: Box
    has_surround: bool
    colours: Pixels  # A sample of its pixels, as (pixel, channel).

    def visible(self, box: Box, shape: tuple[int, int]) -> NDArray[np.bool_]:
        """Tell which pixels of ``resample(image, box, shape)`` lie in the picture and the field."""
        rows, columns = (
            (1 + pixel_centres(box, shape, axis) * ((side - 2) / length)).astype(np.intp)
            for axis, side, length in zip((0, 1), self.mask.shape, self.image_shape, strict=False)
        )
        return self.mask.take(rows, 0, mode="clip").take(columns, 1, mode="clip")


def find_field(image: NDArray[Any]) -> Field:
    """The surround may be black, any plain colour, one inside the other, or absent."""
    whole = whole_box(image)
    small = sample_pixels(image, whole, fit_within(whole, _SIDE))
    planes = small.transpose(2, 0, 1)
    inside = ~_plain_surround(planes)
    if inside.any():
        inside &= ~_dark_surround(planes.max(axis=0), inside)
    if not inside.all():
        # Pixels on the edge are part surround.
        inside = ~_widened(_joined_to_border(~largest_piece(inside)))
    if np.count_nonzero(inside) < 0.01 * inside.size:
        inside = np.ones_like(inside)
    has_surround = int(inside[[0, 0, -1, -1], [0, -1, 0, -1]].sum()) <= 1
    box = mask_box(inside, image.shape)
    colours = small[::4, ::4][inside[::4, ::4]]
    return Field(np.pad(inside, 1), image.shape, box, has_surround, colours)


def _plain_surround(planes: Pixels) -> NDArray[np.bool_]:
    """Return what joins the border in a light colour that fills most corners evenly."""
    corners = np.array(
        [planes[:, ::down, ::across][:, :3, :3] for down in (1, -1) for across in (1, -1)]
    ).reshape(4, 3, -1)
    colour = np.sort(corners[..., 0], axis=0)[1:3].mean(axis=0)
    # One corner may hold a label. A retina is never as even as this.
    is_even = np.count_nonzero(np.abs(corners - colour[:, None]).max(axis=(1, 2)) < 0.006) >= 3
    if not is_even or colour.max() < 0.1:
        return np.zeros(planes.shape[1:], bool)
    return _joined_to_border(np.abs(planes - colour[:, None, None]).max(axis=0) < _COLOUR_TOLERANCE)


def _dark_surround(brightness: Pixels, inside: NDArray[np.bool_]) -> NDArray[np.bool_]:
    black, lit = quantiles(brightness[inside][::7], [0.01, 0.95])
    black = black if black < 0.2 * lit else 0
    return np.asarray(brightness <= black + _DARK * (lit - black))


def _joined_to_border(mask: NDArray[np.bool_]) -> NDArray[np.bool_]:
    pieces, _ = ndimage.label(np.pad(mask, 1, constant_values=True))
    return np.asarray(pieces[1:-1, 1:-1] == pieces[0, 0])


def _widened(mask: NDArray[np.bool_]) -> NDArray[np.bool_]:
    wide = mask.copy()
    for lines in (wide, wide.T):
        lines[1:] |= lines[:-1]
        lines[:-1] |= lines[1:]
    return wide
