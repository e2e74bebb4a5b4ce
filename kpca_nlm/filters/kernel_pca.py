"""Non-local means on the kernel principal components of patches."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike, NDArray

from kpca_nlm._arrays.blocks import outlier_bounds, spread_out, within
from kpca_nlm.filters._basis import KERNELS, Kernel, Matrix, fit_basis, grid_of_taps
from kpca_nlm.filters._blocks import BlockGrid
from kpca_nlm.filters._range import UnitRange, finite_range, keep_surround
from kpca_nlm.filters._shared_basis import average_with_basis
from kpca_nlm.filters._window_basis import average_by_windows
from kpca_nlm.speckle import estimate_speckle
from srcl._common.checks import check_choice, check_image, check_integer, check_number
from srcl._runtime import effective_n_jobs, one_blas_thread, same_threads

__all__ = ["default_h", "denoise_kpca_nlm"]

# By the number of dimensions: the default, and the limit.
_PATCH_SIZE = {2: (9, 31), 3: (5, 9)}
_PATCH_DISTANCE = {2: (7, 50), 3: (3, 10)}
_MOST_COMPONENTS = 512
_LARGEST_WINDOW_BASIS = 1400
_SAMPLE_PATCHES = 1000
_OUTLIER_SPANS = 1000
_H_PER_NOISE = 1.3
# As shares of the image's range. Float32 cannot tell patches apart that are closer than the first.
_H_BOUNDS = (1e-9, 1e9)


@one_blas_thread()
@same_threads()
def denoise_kpca_nlm(
    image: ArrayLike,
    patch_size: int | None = None,
    patch_distance: int | None = None,
    h: float | None = None,
    *,
    n_components: int | None = 8,
    kernel: str = "rbf",
    basis: str = "shared",
    blockwise: bool = True,
    n_jobs: int | None = None,
) -> NDArray[np.floating[Any]]:
    """Filter by non-local means, comparing patches by their kernel principal components.

    Each pixel becomes a mean of its search window, with weights ``exp(-d / h**2)``. Here d is the
    squared distance between the components of two patches, scaled so that with the linear kernel
    and all components it is their mean squared difference per pixel. This is the filter of Salih,
    Zhang and Ding (2022), with its settings in the open; `despeckle` needs none, and does better.

    Parameters
    ----------
    image : array_like
        A grey image or volume.
    patch_size : int, optional
        Odd width of a patch: 9 for an image (at most 31), 5 for a volume (at most 9).
    patch_distance : int, optional
        Reach of the search: 7 for an image (at most 50), 3 for a volume (at most 10).
    h : float, optional
        In the image's units; larger smooths more. None takes `default_h`.
    n_components : int or None, default=8
        How many components to keep, up to 512; None keeps all. A shared basis has at most as
        many as a patch has pixels (linear), or as it has landmarks, which for None is 64.
    kernel : {"rbf", "polynomial", "linear"}, default="rbf"
        The kernel between patches. The polynomial has degree 2.
    basis : {"shared", "window"}, default="shared"
        One basis for the image, or one for each search window, which is a hundred times
        slower, and takes windows of up to 1,400 pixels.
    blockwise : bool, default=True
        Restore a block 3 pixels wide at every second pixel, and not each pixel alone.
    n_jobs : int, optional
        Threads: None is one, and -1 all cores. The result does not depend on it.

    Returns
    -------
    ndarray
        The image's shape and units: float64 for float64 input, else float32.

    References
    ----------
    .. [1] Salih, Zhang and Ding, "Kernel PCA Based Non-Local Means Method for Speckle Reduction in
       Medical Ultrasound Images", Open Access Library Journal, 2022. :doi:`10.4236/oalib.1108618`

    Examples
    --------
    >>> import numpy as np
    >>> from kpca_nlm import denoise_kpca_nlm, simulate
    >>> noisy, truth = simulate.bmode(simulate.cyst_phantom().echogenicity, 1, random_state=0)
    >>> bool(np.std(denoise_kpca_nlm(noisy) - truth) < np.std(noisy - truth) / 2)
    True
    """
    array = check_image(image)
    reach = _patch_reach(array, patch_size)
    distance = _setting(patch_distance, "patch_distance", _PATCH_DISTANCE[_ndim(array)], minimum=0)
    h = None if h is None else check_number(h, "h")
    _check_components(n_components)
    check_choice(kernel, "kernel", KERNELS)
    if check_choice(basis, "basis", ("shared", "window")) == "window":
        _check_window(array.shape, distance)
    effective_n_jobs(n_jobs)
    confined = _without_outliers(array)
    levels = UnitRange.of(confined)
    if levels.span == 0 or distance == 0 or h == 0:
        return array.astype(levels.dtype)

    values = levels.to_unit(confined, np.float32).reshape(_sides(array))
    mean = np.float32(values.mean(dtype=float))
    centred, grid = values - mean, BlockGrid.of(values.shape, blockwise)

    def find_h() -> float:
        given = None if h is None else levels.scaled(h) / levels.span
        width = _estimate_h(values, reach, n_components) if given is None else given
        return min(max(width, _H_BOUNDS[0]), _H_BOUNDS[1])

    sample = _sample_patches(centred, reach)
    similarity = Kernel.for_patches(kernel, sample)
    if basis == "window":
        settings = reach, similarity, n_components, distance, find_h()
        result = average_by_windows(centred, *settings, grid, n_jobs)
    else:
        shared = fit_basis(grid_of_taps(reach), sample, similarity, n_components)
        result = average_with_basis(centred, shared, distance, find_h, grid, n_jobs)
    result = np.add(result, mean, out=centred)
    keep_surround(values, result)
    result = levels.from_unit(result).reshape(array.shape)
    if confined is not array:
        np.copyto(result, array, where=array != confined)
    return result


def default_h(
    image: ArrayLike, patch_size: int | None = None, n_components: int | None = 8
) -> float:
    """Return the ``h`` that `denoise_kpca_nlm` takes when it is given none.

    It follows the speckle that `estimate_speckle` finds. Use it to give all frames of a loop one
    setting, or as the starting point for your own.

    Parameters
    ----------
    image, patch_size, n_components
        As for `denoise_kpca_nlm`.

    Returns
    -------
    float
        In the image's units, and 0 if it shows no speckle.

    Examples
    --------
    >>> import numpy as np
    >>> image = np.random.default_rng(0).normal(100, 10, (128, 128))
    >>> round(default_h(image))
    4
    """
    array = check_image(image)
    reach = _patch_reach(array, patch_size)
    _check_components(n_components)
    confined = _without_outliers(array)
    levels = UnitRange.of(confined)
    if levels.span == 0:
        return 0.0
    values = levels.to_unit(confined, np.float32).reshape(_sides(array))
    return math.ldexp(_estimate_h(values, reach, n_components) * levels.span, levels.exponent)


def _sides(array: NDArray[Any]) -> tuple[int, ...]:
    """Return the shape as (z, y, x), with any axes of length 1 first."""
    return (1, 1, 1, *(side for side in array.shape if side > 1))[-3:]


def _ndim(array: NDArray[Any]) -> int:
    return 3 if _sides(array)[0] > 1 else 2


def _patch_reach(array: NDArray[Any], patch_size: int | None) -> NDArray[np.intp]:
    size = _setting(patch_size, "patch_size", _PATCH_SIZE[_ndim(array)], minimum=1, odd=True)
    return np.where(np.array(_sides(array)) > 1, size // 2, 0)


def _check_components(n_components: int | None) -> None:
    if n_components is not None:
        check_integer(n_components, "n_components", minimum=1, maximum=_MOST_COMPONENTS)


def _without_outliers(array: NDArray[Any]) -> NDArray[Any]:
    """Clip values so far from the rest that float32 could not hold both. They are not filtered."""
    low, high = finite_range(array)
    bounds = outlier_bounds(array.reshape(-1), _OUTLIER_SPANS)
    if bounds[0] <= low and high <= bounds[1]:
        return array
    usual = array[within(array, bounds)]
    return array.clip(usual.min(), usual.max())


def _setting(value: int | None, name: str, bounds: tuple[int, int], **rules: Any) -> int:
    return bounds[0] if value is None else check_integer(value, name, maximum=bounds[1], **rules)


def _check_window(shape: tuple[int, ...], distance: int) -> None:
    pixels = math.prod(min(length, 2 * distance + 1) for length in shape)
    if pixels > _LARGEST_WINDOW_BASIS:
        raise ValueError(
            f"basis='window' takes search windows of up to {_LARGEST_WINDOW_BASIS} pixels, but "
            f"patch_distance={distance} gives {pixels}."
        )


def _sample_patches(values: NDArray[Any], reach: NDArray[np.intp]) -> Matrix:
    """Return patches from all over the image, divided by the root of their size."""
    patches = sliding_window_view(np.pad(values, reach[:, None], "reflect"), tuple(2 * reach + 1))
    picked = np.unravel_index(spread_out(values.size, _SAMPLE_PATCHES), values.shape)
    sample = patches[picked].reshape(len(picked[0]), -1)
    return np.divide(sample, math.sqrt(sample.shape[1]), dtype=float)


def _estimate_h(values: NDArray[Any], reach: NDArray[np.intp], n_components: int | None) -> float:
    """Return a multiple of the speckle that this many components can hold at most."""
    speckle = estimate_speckle(values)
    shares: Matrix = np.ones(1)
    for radius, grain in zip(reach, speckle.grain, strict=True):
        lags = np.subtract.outer(*[np.arange(2 * radius + 1)] * 2)
        shares = np.outer(shares, np.linalg.eigvalsh(0.5 ** ((2 * lags / grain) ** 2))).ravel()
    held = np.sort(shares)[::-1][:n_components].sum() / shares.sum()
    return _H_PER_NOISE * speckle.level * math.sqrt(held)
