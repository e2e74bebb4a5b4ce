"""Statistics of the differences in small blocks of tissue."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kpca_nlm import _core
from kpca_nlm._canvas import Canvas, Plane, Tile
from kpca_nlm._stack import Piece

_BLOCK = 16
_MOST_BLOCKS = 400
_LONGEST_SHEET_LAG = 32
_LONGEST_VOLUME_LAG = 16
# Far outside any scan, yet no square of a feature overflows.
_LARGEST_VALUE = 1e6


class Measures(NamedTuple):
    """Arrays of shape (lag, block). A block's weight is its share of usable pixels, squared."""

    weight: NDArray[np.float64]
    brightness: NDArray[np.float64]
    level: NDArray[np.float64]
    lopsidedness: NDArray[np.float64]


class Sample(NamedTuple):
    """A piece of a scan on its canvas, with the flat positions of its blocks."""

    canvas: Canvas
    values: Plane
    valid: Plane
    corners: NDArray[np.intp]


class Blocks:
    """Blocks spread over the tissue of some pieces, as ``(pixels - centre) / unit``."""

    def __init__(self, pieces: list[Piece]) -> None:
        ranges = np.array([_tissue_range(piece) for piece in pieces] or [(0.0, 0.0)])
        self.range = self.low, high = float(ranges.min()), float(ranges.max())
        self.unit = high / 2 - self.low / 2 or 1.0
        # Zero is kept where it is in range, so that the dark parts of an envelope stay precise.
        self.centre = 0.0 if abs(self.low) <= self.unit else self.low / 2 + high / 2
        shape = np.max([piece.pixels.shape for piece in pieces] or [(1, 1, 1)], axis=0)
        longest = _LONGEST_SHEET_LAG if shape[0] == 1 else _LONGEST_VOLUME_LAG
        self.longest_lag = [min(int(length) // 2, longest) for length in shape]
        self.longest_axis = 2 - int(np.argmax(self.longest_lag[::-1]))
        self.samples = [self._place(piece, -(-_MOST_BLOCKS // len(pieces))) for piece in pieces]

    def measure(self, axis: int, lags: Sequence[int], cross_lags: Sequence[int]) -> Measures:
        """Measure differences along ``axis`` of differences along another axis.

        Taking both removes trends, and layers that run along either axis.
        """
        other = max((a for a in (1, 2, 0) if a != axis), key=lambda a: min(self.longest_lag[a], 4))
        cross = min(cross_lags[other], self.longest_lag[other])
        parts = [np.zeros((len(lags), 0, 5), np.float32)]
        for canvas, values, valid, corners in self.samples:
            sums = np.empty((len(lags), len(corners), 5), np.float32)
            height, strides = min(_BLOCK, canvas.shape[1]), canvas.strides
            for lag, row in zip(lags, sums, strict=True):
                steps = min(lag, self.longest_lag[axis]) * strides[axis], cross * strides[other]
                _core.sum_blocks(values, valid, corners, height, strides[1], *steps, row)
            parts.append(sums)
        count, total, roughness, lopsided, spread = np.concatenate(parts, 1, dtype=float).T
        used = np.maximum(count, 1)
        # The standard deviation of a normal variable is sqrt(pi / 2) times its mean modulus.
        level = roughness / used * math.sqrt(math.pi / (8 if cross else 16))
        weight = (count / _BLOCK**2) ** 2
        return Measures(weight.T, (total / (4 * used)).T, level.T, (lopsided / (spread + 1e-30)).T)

    def _place(self, piece: Piece, most: int) -> Sample:
        canvas = Canvas(piece.pixels.shape, self.longest_lag, n_jobs=1, cost=None)
        values, valid = canvas.planes(2)
        load(piece, self.centre, self.unit, canvas, values, valid)
        starts = [np.arange(0, length, _BLOCK) for length in piece.tissue.shape[1:]]
        thinned = piece.tissue
        for axis, length in enumerate(piece.tissue.shape[1:], 1):
            thinned = thinned.take(np.minimum(starts[axis - 1] + _BLOCK // 4, length - 1), axis)
        cells = np.argwhere(thinned) * (1, _BLOCK, _BLOCK)
        if len(cells) < 8:
            cells = np.unique(np.argwhere(piece.tissue) // (1, _BLOCK, _BLOCK), axis=0)
            cells *= (1, _BLOCK, _BLOCK)
        return Sample(canvas, values, valid, canvas.positions(cells[spread_out(len(cells), most)]))


def load(
    piece: Piece, centre: float, unit: float, canvas: Canvas, values: Plane, valid: Plane
) -> None:
    """Write ``(pixels - centre) / unit`` where there is tissue, and zero elsewhere."""
    narrow = np.can_cast(piece.pixels.dtype, np.float32) and 1e-30 < unit < 1e30
    dtype = np.float32 if narrow else np.float64
    value_image, valid_image = canvas.image(values), canvas.image(valid)

    def fill(tile: Tile) -> None:
        pixels = piece.pixels[tile.window]
        with np.errstate(over="ignore", invalid="ignore"):
            moved = np.subtract(pixels, centre, dtype=dtype) if centre else pixels
            np.divide(moved, unit, out=value_image[tile.window], dtype=dtype)
        valid_image[tile.window] = piece.tissue[tile.window]
        _core.confine_box(tile.box, valid, _LARGEST_VALUE, values)

    canvas.run_light(fill)


def spread_out(count: int, most: int) -> NDArray[np.intp]:
    """Return at most ``most`` indices, evenly spread but in step with no row length."""
    if count <= most:
        return np.arange(count)
    order = np.arange(most)
    return ((order + order * 0.6180339887 % 1) * (count / most)).astype(np.intp)


def weighted_median(values: NDArray[Any], weights: NDArray[Any]) -> NDArray[np.float64]:
    """Return the weighted mean of the middle third of each row, or 0 with no weight.

    It ignores outliers as the median does, but moves smoothly with the data.
    """
    length = values.shape[-1]
    order = values.argsort()
    if values.ndim > 1:
        order += np.arange(0, values.size, length)[:, None]
    ends = weights.take(order).cumsum(-1)
    ends /= ends[..., -1:] + 1e-30
    shares = np.minimum(np.maximum(3 * ends - 1, 0), 1)
    shares[..., 1:] -= shares[..., :-1]
    return np.vecdot(shares, values.take(order))


def _tissue_range(piece: Piece) -> tuple[float, float]:
    pixels = piece.pixels if piece.tissue.all() else piece.pixels[piece.tissue]
    return float(pixels.min()), float(pixels.max())
