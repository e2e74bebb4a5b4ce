"""Optimised Bayesian non-local means (Coupé et al., 2009)."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike, NDArray

from kpca_nlm import _core
from srcl._common.checks import (
    check_choice,
    check_image,
    check_integer,
    check_number,
    result_dtype,
)
from srcl._runtime import effective_n_jobs

from ._lanes import BlockLanes, Shape, Vectors, in_calls
from ._range import UnitRange, keep_surround

__all__ = ["denoise_obnlm"]

_EXPANDED, _PEARSON, _SYMMETRIC = range(3)
_DEFAULT_OFFSET = 100 / 255
_LARGEST_PATCH = {2: 51, 3: 15}
_LARGEST_DISTANCE = {2: 100, 3: 15}
_BLOCK_VOLUME = {1: 128, 2: 32_768, 3: 40_000}
_SAMPLED_PAIRS = 1024
# Two lines at once need twice the memory for weights, so larger windows take one.
_TANDEM_SHIFTS = 1000


def denoise_obnlm(
    image: ArrayLike,
    patch_size: int = 5,
    patch_distance: int = 5,
    h: float | None = None,
    *,
    distance: str = "pearson",
    step: int = 2,
    mean_ratio: float = 0.9,
    offset: float | None = None,
    n_jobs: int | None = None,
) -> NDArray[np.floating[Any]]:
    """Blockwise non-local means with the Pearson distance, for speckle.

    Patches on a grid are each replaced by a weighted mean of the patches around them, and their
    overlaps are averaged.
    The method is the subject of a patent application by INRIA (WO/2009/133307).

    Parameters
    ----------
    image : array_like
        A picture or a volume. A black surround stays exactly black.
    patch_size : int, default=5
        Side of a patch, odd: at most 51 in 2-D and 15 in 3-D. Let it span a few speckle grains.
    patch_distance : int, default=5
        How far to search along each axis: at most 100 in 2-D and 15 in 3-D.
    h : float, optional
        Strength, in the square root of the image's units. By default ``h**2`` is the median
        distance between nearby patches, most of which differ by speckle alone.
    distance : {"pearson", "symmetric"}, default="pearson"
        "symmetric" divides by ``(a + b) / 2`` in place of ``b``, as Coupé's program does.
    step : int, default=2
        Spacing of the grid, which is never more than `patch_size`. Larger is faster.
    mean_ratio : float, default=0.9
        A candidate counts only if the ratio of its mean to the patch's lies between this and its
        inverse. 0 admits every candidate.
    offset : float, optional
        Added to the grey levels to make them positive, for the weights only. The default puts the
        darkest at 100/255 of the image's range, as Coupé's program does. 0 gives the paper's form.
    n_jobs : int, optional
        Threads to use: None is one, and -1 all cores. The result does not depend on it.

    Returns
    -------
    ndarray
        The shape and units of `image`; float64 for float64 input, and otherwise float32.

    Notes
    -----
    For a patch ``a``, each other patch ``b`` in its window has the weight ``w``, with `offset`
    added to both::

        w = exp(-mean((a - b)**2 / b) / h**2)
        restored = sum(w * b) / sum(w)

    ``w`` is 0 unless ``mean_ratio < mean(b) / mean(a) < 1 / mean_ratio``. The sums include ``a``
    itself, with the largest of the other weights.

    References
    ----------
    Coupé, Hellier, Kervrann and Barillot, "Nonlocal means-based speckle filtering for ultrasound
    images", IEEE Transactions on Image Processing 18(10), 2009.

    Examples
    --------
    >>> from kpca_nlm import denoise_obnlm, metrics, simulate
    >>> truth = simulate.coupe_phantom()
    >>> noisy = simulate.multiplicative(truth, 0.4, random_state=0)
    >>> metrics.coupe_score(truth, denoise_obnlm(noisy)) > metrics.coupe_score(truth, noisy) + 20
    True
    """
    image = check_image(image)
    size = check_integer(
        patch_size, "patch_size", minimum=1, maximum=_LARGEST_PATCH[image.ndim], odd=True
    )
    reach = check_integer(patch_distance, "patch_distance", maximum=_LARGEST_DISTANCE[image.ndim])
    h = None if h is None else check_number(h, "h")
    check_choice(distance, "distance", ("pearson", "symmetric"))
    step = min(check_integer(step, "step", minimum=1), size)
    mean_ratio = check_number(mean_ratio, "mean_ratio", maximum=1)
    offset = None if offset is None else check_number(offset, "offset", minimum=-math.inf)
    effective_n_jobs(n_jobs)
    levels = UnitRange.of(image)
    if levels.span == 0 or h == 0 or reach == 0:
        return image.astype(result_dtype(image.dtype))
    floor = _darkest_level(levels, offset)
    values = np.ascontiguousarray(levels.to_unit(image, np.float32).squeeze())
    if h is None:
        h_squared = _typical_distance(values, floor, size)
    else:
        h_squared = h * (levels.scaled(h) / levels.span)
    form = _SYMMETRIC if distance == "symmetric" else _PEARSON
    # The expanded form errs by about 1e-7 (1 + floor) in the distance.
    if form == _PEARSON and 1 + floor < 4096 * h_squared:
        form = _EXPANDED
    gain = math.log2(math.e) / min(max(h_squared, 1e-20), 1e20)
    restored = _PatchGrid(values.shape, size, reach, step, n_jobs).restore(
        values, (form, floor, mean_ratio, gain)
    )
    keep_surround(values, restored)
    return levels.from_unit(restored).reshape(image.shape)


def default_h(image: NDArray[Any], patch_size: int = 5) -> float:
    """Return the ``h`` that `denoise_obnlm` takes by default, or 0 for a constant image."""
    levels = UnitRange.of(image)
    if levels.span == 0:
        return 0.0
    values = levels.to_unit(image, np.float32).squeeze()
    distance = _typical_distance(values, _DEFAULT_OFFSET, patch_size)
    return math.sqrt(math.ldexp(distance * levels.span, levels.exponent))


def _darkest_level(levels: UnitRange, offset: float | None) -> float:
    """The darkest value with the offset added, as a share of the image's range."""
    if offset is None:
        return _DEFAULT_OFFSET
    floor = (levels.low + levels.scaled(offset)) / levels.span
    if floor < 1e-12:
        darkest = math.ldexp(levels.low, levels.exponent)
        raise ValueError(
            f"offset={offset:g} must make every value positive, but the least is {darkest:g}."
        )
    return min(floor, 1e12)


def _typical_distance(values: Vectors, floor: float, size: int) -> float:
    """Median distance between patches that lie more than a speckle grain apart.

    Pairs that are alike to the bit, such as those in a black surround, hold no speckle.
    """
    sides = [min(max(size, 5), max(length // 2, 1)) for length in values.shape]
    patches = sliding_window_view(values, sides)
    spacing = max(1, round((values.size / _SAMPLED_PAIRS) ** (1 / values.ndim)))
    lags = [min(max(side, 7), count - 1) for side, count in zip(sides, patches.shape, strict=False)]
    first = patches[tuple(slice(None, -lag, spacing) for lag in lags)]
    second = patches[tuple(slice(lag, None, spacing) for lag in lags)]
    terms = (first - second) ** 2 / ((first + second) / 2 + floor)
    distances = terms.reshape(-1, math.prod(sides)).mean(axis=1)
    return float(np.median(distances[distances > 0])) if distances.any() else 0.0


class _PatchGrid:
    """The patches that cover one block: centres ``step`` apart, starting at its first pixel."""

    def __init__(
        self, shape: Shape, size: int, distance: int, step: int, n_jobs: int | None
    ) -> None:
        radius = size // 2
        reach = [min(distance, length - 1) for length in shape]
        n_shifts = math.prod(2 * far + 1 for far in reach)
        self.size, self.step = size, step
        self.overhang = overhang = radius + radius // step * step
        # At the usual settings, the kernel takes two neighbouring lines in tandem.
        in_tandem = len(shape) == step == 2 and size in (5, 7) and n_shifts < _TANDEM_SHIFTS
        n_lines = 2 if in_tandem else 1
        margin = [far + 2 * radius for far in reach]
        margin[-1] += (n_lines - 1) * step
        self.blocks = blocks = BlockLanes(
            shape,
            tuple(margin),
            longest=(0, 128 if n_lines * n_shifts < 256 else 64),  # whole lines' weights are kept
            volume=_BLOCK_VOLUME[len(shape)],
            work=n_shifts,
            n_jobs=n_jobs,
            # Slices are restored in pairs, and a line has the same partner in any block.
            multiple=math.lcm(step * n_lines, 2),
        )
        # The kernel follows lines of patches along the first axis. In 1-D a slice is one pixel.
        across = [range(-overhang, side, step * n_lines) for side in blocks.shape[1:]]
        self.starts = self._offsets([range(-overhang, 1 - overhang), *across]) + blocks.origin
        rows = self._offsets([range(1), range(size)][: len(shape) - 1])
        window_rows = self._offsets(range(-far, far + 1) for far in reach[:-1]) - reach[-1]
        width, window = size if across else 1, 2 * reach[-1] + 1
        line = int(blocks.strides[0]), overhang, blocks.shape[0], n_lines
        self.layout = (rows, window_rows, window, width, size, step, *line)
        slices = n_lines * (blocks.shape[0] + 2 * size)
        self.work_per_line = n_shifts * len(rows) * width * slices // 3 + 1

    def _offsets(self, ranges: Iterable[range]) -> NDArray[np.intp]:
        offsets = np.zeros(1, dtype=np.intp)
        for steps, stride in zip(ranges, self.blocks.strides, strict=False):
            offsets = np.add.outer(offsets, np.array(steps, dtype=np.intp) * stride).ravel()
        return offsets

    def _average_overlaps(self, sums: Vectors) -> None:
        """Divide each pixel by the number of patches that hold it."""
        for axis, length in enumerate(sums.shape):
            position = np.arange(length) + self.overhang
            count = position // self.step - (position - self.size) // self.step
            np.moveaxis(sums, axis, -1)[...] /= count.astype(np.float32)

    def restore(self, values: Vectors, rule: tuple[int, float, float, float]) -> Vectors:
        blocks = self.blocks
        restored = np.empty(values.shape, dtype=np.float32)
        taps = np.full(self.size, 1 / self.size, dtype=np.float32)

        def worker(groups: Iterator[Sequence[Shape]]) -> Iterator[None]:
            planes, sums = blocks.allocate((4, *blocks.outer), blocks.outer)
            pixels, planes, workspace = planes[0], planes.reshape(4, -1), _core.Workspace()
            for corners in groups:
                sums.fill(0)
                blocks.gather(values, corners, pixels)
                _core.obnlm_prepare(planes, blocks.strides, taps, rule[1])
                for starts in in_calls(self.starts, self.work_per_line):
                    _core.obnlm_grid_lines(
                        planes, sums.ravel(), workspace, starts, *self.layout, *rule
                    )
                    yield
                blocks.scatter(sums, corners, restored)

        blocks.run(worker)
        self._average_overlaps(restored)
        return restored
