"""The classic speckle filters, to compare others with.

All take pictures or volumes, and model speckle as multiplicative: its standard deviation is
``noise`` times the brightness. Brightness is measured from zero, or from the darkest value in an
image whose mean is negative, such as one in decibels. A black surround stays exactly black.
"""

from __future__ import annotations

import functools
import itertools
import math
import warnings
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import ndimage

from srcl._common.checks import check_image, check_integer, check_number

from .filters._diffusion import diffuse
from .filters._range import UnitRange, keep_surround

__all__ = ["frost", "gamma_map", "homomorphic_wavelet", "kuan", "lee", "srad"]

_Floats = NDArray[np.float64]
_Result = NDArray[np.floating[Any]]

SRAD_ITERATIONS = 50
_LARGEST_WINDOW = 101
_NEGLIGIBLE = 1e-14  # a squared coefficient of variation that rounding alone can give
_DARKEST_SHARE = 0.05  # of the mean: the floor under a logarithm or a ratio


def lee(image: ArrayLike, size: int = 7, *, noise: float | None = None) -> _Result:
    """Lee's filter: the local mean, plus the share of the pixel's departure that is not speckle.

    Parameters
    ----------
    image : array_like
        A picture or a volume.
    size : int, default=7
        Side of the window: odd, from 3 to 101.
    noise : float, optional
        The speckle's coefficient of variation; larger smooths more. By default, the median ``C``.

    Returns
    -------
    ndarray
        The shape and units of `image`; float64 for float64 input, and otherwise float32.

    Notes
    -----
    For a pixel ``v``, let ``m`` be the mean of its window, and ``C`` the window's standard
    deviation over ``m``. The result is::

        m + (v - m) * max(1 - noise**2 / C**2, 0)

    References
    ----------
    Lee, "Digital image enhancement and noise filtering by use of local statistics", IEEE
    Transactions on Pattern Analysis and Machine Intelligence 2(2), 1980.
    :doi:`10.1109/TPAMI.1980.4766994`

    Examples
    --------
    >>> import numpy as np
    >>> from kpca_nlm import classic, metrics, simulate
    >>> noisy = simulate.rayleigh(np.ones((64, 64)), random_state=0)
    >>> metrics.enl(classic.lee(noisy)) > 10 * metrics.enl(noisy)
    True
    """

    def rule(values: _Floats, mean: _Floats, variation: _Floats, speckle: float) -> _Floats:
        return mean + (values - mean) * (1 - speckle / np.maximum(variation, speckle))

    return _filter_by_window(image, size, noise, rule)


def kuan(image: ArrayLike, size: int = 7, *, noise: float | None = None) -> _Result:
    """Kuan's filter: as :func:`lee`, but it keeps a smaller share where the speckle is strong.

    Parameters
    ----------
    image : array_like
        A picture or a volume.
    size : int, default=7
        Side of the window: odd, from 3 to 101.
    noise : float, optional
        The speckle's coefficient of variation; larger smooths more. By default, the median ``C``.

    Returns
    -------
    ndarray
        The shape and units of `image`; float64 for float64 input, and otherwise float32.

    Notes
    -----
    For a pixel ``v``, let ``m`` be the mean of its window, and ``C`` the window's standard
    deviation over ``m``. The result is::

        m + (v - m) * max(1 - noise**2 / C**2, 0) / (1 + noise**2)

    References
    ----------
    Kuan, Sawchuk, Strand and Chavel, "Adaptive noise smoothing filter for images with
    signal-dependent noise", IEEE Transactions on Pattern Analysis and Machine Intelligence 7(2),
    1985. :doi:`10.1109/TPAMI.1985.4767641`

    Examples
    --------
    >>> from kpca_nlm import classic
    >>> classic.kuan([[1.0, 4.0, 1.0]], 3, noise=0.5).round(2)
    array([[3. , 2.8, 3. ]])
    """

    def rule(values: _Floats, mean: _Floats, variation: _Floats, speckle: float) -> _Floats:
        share = (1 - speckle / np.maximum(variation, speckle)) / (1 + speckle)
        return mean + (values - mean) * share

    return _filter_by_window(image, size, noise, rule)


def frost(image: ArrayLike, size: int = 7, *, noise: float | None = None) -> _Result:
    """Frost's filter: a mean whose weights fall off faster where the window varies more.

    Parameters
    ----------
    image : array_like
        A picture or a volume.
    size : int, default=7
        Side of the window: odd, from 3 to 101.
    noise : float, optional
        The speckle's coefficient of variation; larger smooths more. By default, the median ``C``.

    Returns
    -------
    ndarray
        The shape and units of `image`; float64 for float64 input, and otherwise float32.

    Notes
    -----
    Let ``C`` be the standard deviation of a pixel's window over its mean. Each value ``v`` in the
    window, at a distance of ``r`` pixels from its centre, has the weight ``w``::

        w = exp(-4 * r * C**2 / (size * noise**2))
        result = sum(w * v) / sum(w)

    References
    ----------
    Frost, Stiles, Shanmugan and Holtzman, "A model for radar images and its application to adaptive
    digital filtering of multiplicative noise", IEEE Transactions on Pattern Analysis and Machine
    Intelligence 4(2), 1982. :doi:`10.1109/TPAMI.1982.4767223`

    Examples
    --------
    >>> from kpca_nlm import classic
    >>> classic.frost([[1.0, 4.0, 1.0]], 3, noise=0.05)
    array([[1., 4., 1.]])
    """

    def rule(values: _Floats, _: _Floats, variation: _Floats, speckle: float) -> _Floats:
        padded = np.pad(values, size // 2, mode="reflect")
        rings = defaultdict(list)
        for corner in itertools.product(range(size), repeat=values.ndim):
            window = tuple(map(slice, corner, np.add(corner, values.shape)))
            rings[sum((i - size // 2) ** 2 for i in corner)].append(padded[window])
        decay = 4 * variation / (size * speckle)
        sums, totals = np.zeros_like(values), np.zeros_like(values)
        for squared_radius, ring in rings.items():
            weight = np.exp(-math.sqrt(squared_radius) * decay)
            sums += weight * sum(ring)
            totals += weight * len(ring)
        return sums / totals

    return _filter_by_window(image, size, noise, rule)


def gamma_map(image: ArrayLike, size: int = 7, *, noise: float | None = None) -> _Result:
    """The most probable brightness, if both the scene and the speckle are Gamma distributed.

    Parameters
    ----------
    image : array_like
        A picture or a volume.
    size : int, default=7
        Side of the window: odd, from 3 to 101.
    noise : float, optional
        The speckle's coefficient of variation; larger smooths more. By default, the median ``C``.

    Returns
    -------
    ndarray
        The shape and units of `image`; float64 for float64 input, and otherwise float32.

    Notes
    -----
    For a pixel ``v``, let ``m`` be the mean of its window, and ``C`` the window's standard
    deviation over ``m``. The result is ``m`` where ``C <= noise``, and ``v`` where
    ``C >= sqrt(2) * noise``. Between the two, with ``looks`` the shape of the speckle's
    distribution and ``a`` that of the scene's::

        looks = 1 / noise**2
        a = (1 + noise**2) / (C**2 - noise**2)
        b = (a - looks - 1) * m
        result = (b + sqrt(b**2 + 4 * a * looks * m * v)) / (2 * a)

    References
    ----------
    Lopes, Nezry, Touzi and Laur, "Maximum a posteriori speckle filtering and first order texture
    models in SAR images", International Geoscience and Remote Sensing Symposium, 1990.

    Examples
    --------
    >>> from kpca_nlm import classic
    >>> classic.gamma_map([[1.0, 4.0, 1.0]], 3, noise=1).round(2)
    array([[3., 2., 3.]])
    """

    def rule(values: _Floats, mean: _Floats, variation: _Floats, speckle: float) -> _Floats:
        scene = np.clip(variation - speckle, 0, speckle) / (1 + speckle)
        level = mean * (1 - scene * (1 / speckle + 1))
        product = np.maximum(mean * values, 0) * scene / speckle
        mode = (level + np.sqrt(level**2 + 4 * product)) / 2
        return np.where(variation <= speckle, mean, np.where(variation < 2 * speckle, mode, values))

    return _filter_by_window(image, size, noise, rule)


def srad(
    image: ArrayLike, n_iterations: int = SRAD_ITERATIONS, *, time_step: float = 0.8
) -> _Result:
    """Speckle reducing anisotropic diffusion, which keeps the image's mean.

    Brightness flows freely where a pixel's neighbours vary no more than speckle does, and slowly
    across edges.

    Parameters
    ----------
    image : array_like
        A picture or a volume.
    n_iterations : int, default=50
        Number of steps, at most 100,000. More smooths more.
    time_step : float, default=0.8
        Size of a step, as a share of the largest stable one.

    Returns
    -------
    ndarray
        The shape and units of `image`; float64 for float64 input, and otherwise float32.

    Notes
    -----
    A pixel has 4 nearest neighbours, or 6 in a volume. Let ``q`` be their standard deviation over
    their mean, and ``q0`` the median of ``q`` outside flat areas. Each step gives every pixel ``v``
    a diffusion coefficient ``c``, and then moves it towards each neighbour ``v_n``::

        c = min(1 / (1 + (q**2 - q0**2) / (q0**2 * (1 + q0**2))), 1)
        v += time_step * mean((c + c_n) / 2 * (v_n - v))

    Nothing flows across the border. The paper measures ``q0`` in a region that the user marks;
    the median needs none.

    References
    ----------
    Yu and Acton, "Speckle reducing anisotropic diffusion", IEEE Transactions on Image Processing
    11(11), 2002. :doi:`10.1109/TIP.2002.804276`

    Examples
    --------
    >>> import numpy as np
    >>> from kpca_nlm import classic, metrics, simulate
    >>> noisy = simulate.rayleigh(np.ones((64, 64)), random_state=0)
    >>> metrics.enl(classic.srad(noisy)) > 10 * metrics.enl(noisy)
    True
    """
    n_iterations = check_integer(n_iterations, "n_iterations", maximum=100_000)
    time_step = check_number(time_step, "time_step", maximum=1, strict=True)

    image = check_image(image)
    if (levels := UnitRange.of(image)).span == 0:
        return image.astype(levels.dtype)
    values, offset = _unit_brightness(image, levels, levels.dtype)
    darkest = _DARKEST_SHARE * float(np.abs(values + offset).mean(dtype=float))
    filtered = diffuse(
        values, n_iterations, time_step, offset=offset, darkest=darkest, negligible=_NEGLIGIBLE
    )
    keep_surround(values, filtered)
    return levels.from_unit(filtered)


def homomorphic_wavelet(
    image: ArrayLike, *, noise: float | None = None, wavelet: str = "sym4"
) -> _Result:
    """Soft wavelet shrinkage (scikit-image's BayesShrink) of the image's logarithm.

    Parameters
    ----------
    image : array_like
        A picture or a volume.
    noise : float, optional
        The speckle's standard deviation in the logarithm; larger smooths more. By default, the
        median over 7-pixel windows, which unlike a finest-scale estimate sees coarse speckle.
    wavelet : str, default="sym4"
        An orthogonal wavelet, by its name in PyWavelets.

    Returns
    -------
    ndarray
        The shape and units of `image`; float64 for float64 input, and otherwise float32.

    Notes
    -----
    The logarithm turns speckle into additive noise. It is taken of the image, raised to at least
    5% of its mean. In each band of its wavelet transform, every detail ``d`` shrinks to::

        threshold = noise**2 / sqrt(mean(d**2) - noise**2)
        sign(d) * max(abs(d) - threshold, 0)

    A band that is no stronger than `noise` is removed. The result is the exponential of the inverse
    transform, rescaled to the image's mean, which the logarithm would lower.

    References
    ----------
    Chang, Yu and Vetterli, "Adaptive wavelet thresholding for image denoising and compression",
    IEEE Transactions on Image Processing 9(9), 2000. :doi:`10.1109/83.862633`

    Examples
    --------
    >>> import numpy as np
    >>> from kpca_nlm import classic, metrics, simulate
    >>> noisy = simulate.rayleigh(np.ones((64, 64)), random_state=0)
    >>> metrics.enl(classic.homomorphic_wavelet(noisy)) > 2 * metrics.enl(noisy)
    True
    """
    from skimage.restoration import denoise_wavelet  # slow to import

    noise = _check_noise(noise)

    def shrink(values: _Floats) -> _Floats:
        logarithm = _logarithm(values)
        sigma = noise or _typical_deviation(logarithm)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Level value of")  # an image shorter than the wavelet
            shrunk = denoise_wavelet(logarithm, sigma, wavelet, rescale_sigma=False)
        smooth = np.exp(shrunk).reshape(values.shape)
        return np.asarray(smooth * (values.mean() / smooth.mean()))

    return _filter_brightness(image, shrink)


def default_noise(image: NDArray[Any], size: int = 7) -> float:
    """Return the ``noise`` that the window filters take by default, or 0 for a constant image."""
    size = _check_size(size)
    if (levels := UnitRange.of(image)).span == 0:
        return 0.0
    values, darkest = _unit_brightness(image, levels)
    return math.sqrt(_median_or_negligible(_mean_and_variation(values + darkest, size)[1]))


def default_log_noise(image: NDArray[Any]) -> float:
    """Return the ``noise`` that `homomorphic_wavelet` takes by default."""
    if (levels := UnitRange.of(image)).span == 0:
        return 0.0
    values, darkest = _unit_brightness(image, levels)
    return _typical_deviation(_logarithm(values + darkest))


def _logarithm(values: _Floats) -> _Floats:
    return np.asarray(np.log(np.maximum(values, _DARKEST_SHARE * np.abs(values).mean())).squeeze())


def _typical_deviation(logarithm: _Floats) -> float:
    return math.sqrt(_median_or_negligible(_local_moments(logarithm, 7)[1]))


def _unit_brightness(
    image: NDArray[Any], levels: UnitRange, dtype: type[np.floating[Any]] = np.float64
) -> tuple[_Floats, float]:
    """The image from 0 to 1, and the brightness of its darkest pixel on that scale."""
    values = levels.to_unit(image, dtype)
    darkest = levels.low / levels.span
    return values, darkest if values.mean(dtype=float) + darkest > 0 else 0.0


def _filter_brightness(image: ArrayLike, smooth: Callable[[_Floats], _Floats]) -> _Result:
    """Apply a filter to the brightness, scaled so that the image's range is one."""
    image = check_image(image)
    levels = UnitRange.of(image)
    if levels.span == 0:
        return image.astype(levels.dtype)
    values, darkest = _unit_brightness(image, levels)
    filtered = smooth(values + darkest) - darkest
    keep_surround(values, filtered)
    return levels.from_unit(filtered)


def _filter_by_window(
    image: ArrayLike,
    size: int,
    noise: float | None,
    rule: Callable[[_Floats, _Floats, _Floats, float], _Floats],
) -> _Result:
    """Apply a rule to each pixel, its window's mean, and the squares of ``C`` and ``noise``."""
    size = _check_size(size)
    noise = _check_noise(noise)

    def smooth(values: _Floats) -> _Floats:
        mean, variation = _mean_and_variation(values, size)
        speckle = _median_or_negligible(variation) if noise is None else noise**2
        return rule(values, mean, variation, speckle)

    return _filter_brightness(image, smooth)


def _mean_and_variation(values: _Floats, size: int) -> tuple[_Floats, _Floats]:
    mean, variance = _local_moments(values, size)
    return mean, variance / np.maximum(mean**2, 1e-24)


def _check_size(size: int) -> int:
    return check_integer(size, "size", minimum=3, maximum=_LARGEST_WINDOW, odd=True)


def _check_noise(noise: float | None) -> float | None:
    return None if noise is None else check_number(noise, "noise", minimum=1e-12, maximum=1e12)


def _local_moments(values: _Floats, size: int) -> tuple[_Floats, _Floats]:
    """Mean and variance of each window. Sums are direct, as running ones drift."""

    def average(array: _Floats, axis: int) -> _Floats:
        return np.asarray(ndimage.correlate1d(array, np.ones(size) / size, axis, mode="mirror"))

    mean, square = (functools.reduce(average, range(values.ndim), a) for a in (values, values**2))
    return mean, np.maximum(square - mean**2, 0)


def _median_or_negligible(variation: _Floats) -> float:
    """The median, leaving out flat areas, which hold no speckle."""
    varying = variation[variation > _NEGLIGIBLE]
    return float(np.median(varying)) if varying.size else _NEGLIGIBLE
