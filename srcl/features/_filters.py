"""Small image filters that the locators and the disc features share."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from ._pictures import Pixels


def smooth(image: Pixels, sigma: float, order: tuple[int, int] = (0, 0)) -> Pixels:
    return np.asarray(ndimage.gaussian_filter(image, sigma, order=order, mode="nearest"))


def gradient(image: Pixels, sigma: float) -> tuple[Pixels, Pixels]:
    """Return the smoothed slopes down the rows and along them."""
    return smooth(image, sigma, (1, 0)), smooth(image, sigma, (0, 1))


def smooth_inside(image: Pixels, inside: NDArray[np.bool_], sigma: float) -> Pixels:
    """Smooth with no part taken by the pixels outside."""
    weight = inside.astype(np.float32)
    return np.asarray(smooth(image * weight, sigma) / np.maximum(smooth(weight, sigma), 1e-6))


def round_footprint(width: int) -> NDArray[np.bool_]:
    return np.asarray(np.hypot(*(np.indices((width, width)) - width // 2)) <= width / 2)


def close_vessels(image: Pixels, width: int) -> Pixels:
    """Fill every dark line narrower than `width` from its two sides."""
    return np.asarray(ndimage.grey_closing(image, footprint=round_footprint(width)))


def largest_piece(mask: NDArray[np.bool_]) -> NDArray[np.bool_]:
    pieces, count = ndimage.label(mask, structure=np.ones((3, 3)))
    return np.asarray(pieces == 1 + np.bincount(pieces.ravel())[1:].argmax()) if count else mask
