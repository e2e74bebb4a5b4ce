"""Small image filters that the locators and the disc features share."""

from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import ndimage

from srcl import _core

from ._pictures import Pixels


def smooth(image: Pixels, sigma: float, order: tuple[int, int] = (0, 0)) -> Pixels:
    """SciPy's Gaussian filter along the last two axes, with the border repeated."""
    result = np.empty(image.shape, np.float32)
    down, across = _gaussian_taps(sigma, order[0]), _gaussian_taps(sigma, order[1])
    _core.correlate_planes(_as_planes(image), down, across, _as_planes(result))
    return result


@lru_cache(maxsize=64)
def _gaussian_taps(sigma: float, order: int) -> Pixels:
    reach = int(4 * sigma + 0.5)
    impulse = np.pad(np.ones(1, np.float32), reach)
    return np.array(ndimage.gaussian_filter1d(impulse, sigma, order=order, mode="constant")[::-1])


def gradient(image: Pixels, sigma: float) -> tuple[Pixels, Pixels]:
    """Return the smoothed slopes down the rows and along them."""
    return smooth(image, sigma, (1, 0)), smooth(image, sigma, (0, 1))


def close_vessels(image: Pixels, width: int) -> Pixels:
    """Fill every dark line narrower than the odd `width` from its two sides."""
    return _round_extremes(_round_extremes(image, width, sign=1), width, sign=-1)


def remove_glints(image: Pixels, width: int) -> Pixels:
    """Level every bright spot narrower than the odd `width`."""
    return _round_extremes(_round_extremes(image, width, sign=-1), width, sign=1)


def _round_extremes(image: Pixels, width: int, sign: int) -> Pixels:
    result = np.empty(image.shape, np.float32)
    _core.round_extremes(_as_planes(image), width, sign, _as_planes(result))
    return result


def _as_planes(image: Pixels) -> Pixels:
    return np.ascontiguousarray(image, np.float32).reshape(-1, *image.shape[-2:])


def quantiles(values: Pixels, shares: ArrayLike) -> NDArray[np.float64]:
    """`np.quantile` of a few thousand values, in a tenth of its time."""
    ordered = np.sort(values)
    places = np.multiply(shares, len(ordered) - 1)
    below, above = ordered[places.astype(int)], ordered[np.ceil(places).astype(int)]
    return np.asarray(below + places % 1 * (above - below))


@lru_cache(maxsize=64)
def gaussian_matrix(size: int, sigma: float) -> Pixels:
    """Return the matrix that smooths a column, which is faster than a filter if `sigma` is wide."""
    identity = np.eye(size, dtype=np.float32)
    return np.asarray(ndimage.gaussian_filter1d(identity, sigma, 0, mode="nearest"))
