"""Non-local means with the signature and the results of scikit-image's."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from numpy.typing import ArrayLike, NDArray

from kpca_nlm import _core
from srcl._common.checks import check_image, check_integer, check_number
from srcl._runtime import effective_n_jobs

from ._integer_rule import integer_rule
from ._lanes import BlockLanes, Shape, Vectors, in_calls
from ._range import finite_range

__all__ = ["denoise_nl_means"]

_LARGEST_PATCH = {2: 129, 3: 25, 4: 11}
_LARGEST_WINDOW = {2: 1025, 3: 129, 4: 41}
_LARGEST_VALUE = 1e37  # any difference of two stays finite in float32
_SHIFTS_PER_RUN = {2: 24, 3: 9, 4: 5}
_WIDEST_BLOCK = 256
_BLOCK_VOLUME = {2: 32_768, 3: 120_000, 4: 40_000}


def denoise_nl_means(
    image: ArrayLike,
    patch_size: int = 7,
    patch_distance: int = 11,
    h: float = 0.1,
    fast_mode: bool = True,
    sigma: float = 0.0,
    *,
    preserve_range: bool = False,
    channel_axis: int | None = None,
    n_jobs: int | None = None,
) -> NDArray[np.floating[Any]]:
    """Non-local means for additive noise, as ``skimage.restoration.denoise_nl_means``.

    Each pixel becomes a mean of the pixels around it, weighted by how alike their patches are.
    For ultrasound speckle, use :func:`despeckle`.

    Parameters
    ----------
    image : array_like
        2, 3 or 4 spatial axes, and a channel axis if `channel_axis` names one.
    patch_size : int, default=7
        Side of a patch. An even size is raised by one. At most 129 in 2-D, 25 in 3-D and 11 in 4-D.
    patch_distance : int, default=11
        How far to search along each axis. Time grows with its square in 2-D and its cube in 3-D.
    h : float, default=0.1
        Strength, in grey levels after integers are rescaled. Start near the noise's standard
        deviation, or at 0.8 times that if `sigma` is given (0.6 without `fast_mode`).
    fast_mode : bool, default=True
        True weighs the pixels of a patch equally. False weighs them by a Gaussian, and takes 2 or
        3 spatial axes.
    sigma : float, default=0.0
        The noise's standard deviation, if known.
    preserve_range : bool, default=False
        Keep the values of an integer image, which otherwise are rescaled as by ``img_as_float``.
    channel_axis : int, optional
        The axis of the channels, which share their weights.
    n_jobs : int, optional
        Threads to use: None is one, and -1 all cores. The result does not depend on it.

    Returns
    -------
    ndarray
        The shape of `image`; float32 for float16 and float32 input, and otherwise float64.

    Notes
    -----
    For a pixel's patch ``a``, each pixel ``v`` in its window, with patch ``b``, has the weight
    ``w``::

        distance = sum(g * ((a - b)**2 - 2 * sigma**2)) / h**2
        w = exp(-max(distance, 0))
        result = sum(w * v) / sum(w)

    Squares are averaged over the channels. In fast mode ``g`` is one over the patch's number of
    pixels, but 0 at its first place along each axis. Otherwise it is a Gaussian that sums to 1.
    As in scikit-image, ``w`` is 0 past a distance of about 5, and ``exp`` is Schraudolph's
    approximation.

    References
    ----------
    Buades, Coll and Morel, "A non-local algorithm for image denoising", IEEE Conference on Computer
    Vision and Pattern Recognition, 2005. :doi:`10.1109/CVPR.2005.38`

    Darbon, Cunha, Chan, Osher and Jensen, "Fast nonlocal filtering applied to electron
    cryomicroscopy", IEEE International Symposium on Biomedical Imaging, 2008.
    :doi:`10.1109/ISBI.2008.4541250`

    Examples
    --------
    >>> import numpy as np
    >>> from kpca_nlm import denoise_nl_means
    >>> clean = np.zeros((64, 64))
    >>> clean[16:48, 16:48] = 1
    >>> noisy = clean + np.random.default_rng(0).normal(0, 0.1, clean.shape)
    >>> bool(np.std(denoise_nl_means(noisy, h=0.1) - clean) < 0.03)
    True
    """
    original = check_image(image, ndim=None)
    pixels = _channels_last(original, channel_axis)
    size, distance = _check_sizes(patch_size, patch_distance, pixels.ndim - 1, fast_mode)
    h = check_number(np.asarray(h).item() if np.size(h) == 1 else h, "h")
    sigma = check_number(np.asarray(sigma).item() if np.size(sigma) == 1 else sigma, "sigma")
    effective_n_jobs(n_jobs)
    if original.dtype.kind == "f":
        low, high = finite_range(original)
        pixels = pixels.astype(np.float32 if pixels.itemsize <= 4 else np.float64, copy=False)
    else:
        pixels = pixels.astype(np.float64) if preserve_range else _rescale_integers(pixels)
        low, high = finite_range(pixels)
    if low == high or distance == 0 or (h == sigma == 0 and size > 1):
        result = pixels.copy()
    else:
        levels = _Levels.of(low, high, math.inf if size == 1 else h, sigma)
        kind = _FlatPatches if fast_mode else _GaussianPatches
        result = _filter(pixels, levels, kind(pixels.shape, size, distance, levels, n_jobs))
    return result[..., 0] if channel_axis is None else np.moveaxis(result, -1, channel_axis)


def _channels_last(image: NDArray[Any], channel_axis: int | None) -> NDArray[Any]:
    if channel_axis is None:
        return image[..., np.newaxis]
    axis = check_integer(channel_axis, "channel_axis", minimum=-image.ndim)
    return np.moveaxis(image, normalize_axis_index(axis, image.ndim, "channel_axis"), -1)


class UnsupportedDimensionsError(NotImplementedError, ValueError):
    """A bad shape is a ValueError here, and a NotImplementedError in scikit-image."""


def _check_sizes(patch_size: int, patch_distance: int, ndim: int, fast_mode: bool) -> Shape:
    if not 2 <= ndim <= (4 if fast_mode else 3):
        raise UnsupportedDimensionsError(
            f"image must have 2 or 3 spatial dimensions, or 4 with fast_mode, but it has {ndim}."
        )
    size = check_integer(patch_size, "patch_size", maximum=_LARGEST_PATCH[ndim]) | 1
    farthest = (_LARGEST_WINDOW[ndim] - size) // 2
    return size, check_integer(patch_distance, "patch_distance", maximum=farthest)


def _rescale_integers(image: NDArray[Any]) -> NDArray[np.float64]:
    from skimage.util import img_as_float64  # slow to import

    return np.asarray(img_as_float64(image))


class _Levels(NamedTuple):
    """The grey levels that matter, divided by ``2**exponent`` to keep their squares in float32."""

    exponent: int
    h: float
    sigma: float
    span: float
    largest: float

    @classmethod
    def of(cls, low: float, high: float, h: float, sigma: float) -> _Levels:
        largest = max(-low, high)
        _, exponent = math.frexp(min(max(h, sigma), largest))
        exponent = exponent if abs(exponent) > 12 else 0
        with np.errstate(over="ignore"):
            scaled = np.ldexp([low, high, h, sigma], -exponent)
        low, high, h, sigma = scaled.clip(-1e100, 1e100).tolist()
        span = (high - low) or math.inf
        # Past these bounds, no weight changes by as much as float32 can show.
        sigma = min(sigma, span)
        h = min(max(h, 1e-6 * sigma), 1e5 * span)
        return cls(exponent, h, sigma, span, max(-low, high))

    def as_float32(self, image: NDArray[Any], *, is_narrow: bool) -> Vectors:
        """The scaled channels, followed by their rounding errors where those could matter.

        If the span is narrow beside h, it is enough to take away an offset.
        """
        if self.exponent or self.largest > _LARGEST_VALUE:
            with np.errstate(over="ignore"):
                image = np.ldexp(image, -self.exponent).clip(-_LARGEST_VALUE, _LARGEST_VALUE)
        if is_narrow and self.largest > 2 * self.span:
            return (image - image.min()).astype(np.float32, copy=False)
        rounded = image.astype(np.float32, copy=False)
        if image.dtype == np.float64 and self.largest > 256 * min(self.h, self.span):
            return np.concatenate([rounded, image - rounded], axis=-1, dtype=np.float32)
        return rounded


def _filter(
    image: NDArray[Any], levels: _Levels, patches: _FlatPatches | _GaussianPatches
) -> NDArray[Any]:
    """Add to each pixel the weighted mean of its differences from the others.

    Unlike a mean of values, that keeps its precision under any offset.
    """
    blocks, channels = patches.blocks, image.shape[-1]
    source = levels.as_float32(image, is_narrow=patches.scale is not None)
    source, scale = np.require(source, requirements=("C", "A")), patches.scale or 1
    change = np.empty(image.shape, np.float32)

    def worker(groups: Iterator[Sequence[Shape]]) -> Iterator[None]:
        pixels, sums = blocks.allocate(
            (*blocks.outer, source.shape[-1]), (*blocks.outer, channels + 1)
        )
        workspace = _core.Workspace()
        for corners in groups:
            sums.fill(0)
            blocks.gather(source, corners, pixels, scale)
            yield from patches.add_pairs(pixels, sums, workspace, corners)
            _core.nl_means_divide(sums.ravel(), channels)
            blocks.scatter(sums, corners, change, 1 / scale)

    blocks.run(worker)
    result = change.astype(image.dtype, copy=False)
    if levels.exponent:  # in two halves, as the whole could overflow
        half = np.ldexp(result, levels.exponent - 1)
        return np.add(image + half, half, out=result)
    return np.add(image, result, out=result)


def _forward_shifts(reach: Sequence[int]) -> list[Shape]:
    """One of each pair of opposite shifts: a weight serves both of its pixels."""
    shifts = list(itertools.product(*(range(-far, far + 1) for far in reach)))
    return shifts[len(shifts) // 2 + 1 :]


def _plan_blocks(shape: Shape, size: int, reach: Shape, n_jobs: int | None) -> BlockLanes:
    *spatial, channels = shape
    return BlockLanes(
        tuple(spatial),
        tuple(far + size // 2 for far in (*reach[:-1], max(reach[-1], min(2 * reach[-1], 4)))),
        longest=(-1, max(_WIDEST_BLOCK, 2 * reach[-1])),
        volume=max(_BLOCK_VOLUME[len(spatial)] // -(-channels // 3), 256),
        work=channels * math.prod(2 * far + 1 for far in reach) / 2,
        n_jobs=n_jobs,
    )


class _FlatPatches:
    """Fast mode: the window reaches into the mirrored image, and a patch is one pixel short."""

    def __init__(
        self, shape: Shape, size: int, distance: int, levels: _Levels, n_jobs: int | None
    ) -> None:
        ndim, size = len(shape) - 1, max(size, 3)
        self.blocks = _plan_blocks(shape, size, (distance,) * ndim, n_jobs)
        self.side = size - 1
        self.scale, self.rule = integer_rule(
            size, ndim, shape[-1], h=levels.h, sigma=levels.sigma, span=levels.span
        )
        window = 2 * distance + 1
        length = math.ceil(window / math.ceil(window / _SHIFTS_PER_RUN[ndim]))  # even runs
        self.runs = np.array(
            [
                (*leading, dx, min(dx + length, distance + 1))
                for leading in [(0,) * (ndim - 1), *_forward_shifts((distance,) * (ndim - 1))]
                for dx in range(-distance if any(leading) else 1, distance + 1, length)
            ],
            dtype=np.intp,
        )
        spans = [side + distance + size for side in self.blocks.shape]
        self.work_per_run = length * math.prod(spans) * shape[-1]

    def add_pairs(
        self, pixels: Vectors, sums: Vectors, workspace: _core.Workspace, _: Sequence[Shape]
    ) -> Iterator[None]:
        blocks = self.blocks
        arrays = pixels.ravel(), sums.ravel(), workspace, *_layout(blocks, pixels, sums)
        for runs in in_calls(self.runs, self.work_per_run):
            _core.nl_means_flat(*arrays, runs, self.side, self.rule)
            yield


def _layout(
    blocks: BlockLanes, pixels: Vectors, sums: Vectors
) -> tuple[NDArray[np.intp], NDArray[np.intp], int, int, int]:
    shape = np.array(blocks.shape, dtype=np.intp)
    return shape, blocks.strides, blocks.origin, sums.shape[-2] - 1, pixels.shape[-2]


class _GaussianPatches:
    """Classic mode: the window stops at the image's border."""

    scale = None

    def __init__(
        self, shape: Shape, size: int, distance: int, levels: _Levels, n_jobs: int | None
    ) -> None:
        *spatial, channels = shape
        reach = tuple(min(distance, length - 1) for length in spatial)
        self.blocks = _plan_blocks(shape, size, reach, n_jobs)
        self.shifts = np.array(_forward_shifts(reach), dtype=np.intp)
        taps = np.exp(-2 * np.linspace(-1, 1, size) ** 2)
        self.rule = (
            (taps / taps.sum()).astype(np.float32),
            2 * levels.sigma**2 * channels,
            1 / (channels * levels.h**2),
        )
        self.work_per_shift = math.prod(self.blocks.outer) * (channels + size // 2)

    def add_pairs(
        self, pixels: Vectors, sums: Vectors, workspace: _core.Workspace, corners: Sequence[Shape]
    ) -> Iterator[None]:
        blocks = self.blocks
        [inside] = blocks.allocate(blocks.outer)
        blocks.mark_inside(corners, inside)
        arrays = (
            pixels.ravel(),
            inside.ravel(),
            sums.ravel(),
            workspace,
            *_layout(blocks, pixels, sums),
        )
        for shifts in in_calls(self.shifts, self.work_per_shift):
            _core.nl_means_gaussian(*arrays, shifts, *self.rule)
            yield
