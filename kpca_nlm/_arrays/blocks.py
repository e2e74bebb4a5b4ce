"""Statistics of the differences in small blocks of tissue."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kpca_nlm import _core
from kpca_nlm._arrays.canvas import Canvas, Plane
from kpca_nlm._arrays.stack import Piece

_BLOCK = 16
_MOST_BLOCKS = 400
_LONGEST_SHEET_LAG = 32
_LONGEST_VOLUME_LAG = 16
# Far outside any scan, yet no square of a feature overflows.
_LARGEST_VALUE = 1e6
_RANGE_SAMPLES = 4000
# An outlier lies this many times the span of the central 99% of the tissue beyond that span.
_OUTLIER_SPANS = 8


class Measures(NamedTuple):
    """Arrays of shape (lag, block). A block's weight is its share of usable pixels, squared.

    ``asymmetry`` is ``E[e |e|] / E[e^2]`` of the speckle e: like skewness, but steadier.
    """

    weight: NDArray[np.float64]
    brightness: NDArray[np.float64]
    level: NDArray[np.float64]
    asymmetry: NDArray[np.float64]


class _PlacedPiece(NamedTuple):
    """A piece of a scan on its canvas, with the flat positions of its blocks."""

    canvas: Canvas
    values: Plane
    valid: Plane
    corners: NDArray[np.intp]


class Blocks:
    """Blocks spread over the tissue of some pieces, as ``(pixels - centre) / unit``.

    Pixels outside ``bounds`` are left out, and ``range`` is that of the others.
    """

    def __init__(self, pieces: list[Piece]) -> None:
        values = np.concatenate([_tissue_values(piece) for piece in pieces] or [np.zeros(1)])
        self.bounds = outlier_bounds(values)
        if not (usual := within(values, self.bounds)).all():
            values = values[usual]
            pieces = [p._replace(tissue=p.tissue & within(p.pixels, self.bounds)) for p in pieces]
        self.range = self.low, high = float(values.min()), float(values.max())
        self.pieces = pieces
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
        count, total, roughness, signed, squares = np.concatenate(parts, 1, dtype=float).T
        used = np.maximum(count, 1)
        # The standard deviation of a normal variable is sqrt(pi / 2) times its mean modulus.
        level = roughness / used * math.sqrt(math.pi / (8 if cross else 16))
        weight = (count / _BLOCK**2) ** 2
        return Measures(weight.T, (total / (4 * used)).T, level.T, (signed / (squares + 1e-30)).T)

    def _place(self, piece: Piece, most: int) -> _PlacedPiece:
        canvas = Canvas(piece.pixels.shape, self.longest_lag, n_jobs=1)
        values, valid = canvas.planes(2)
        canvas.image(values)[...] = rescaled(piece.pixels, piece.tissue, self.centre, self.unit)
        canvas.image(valid)[...] = piece.tissue
        starts = [np.arange(0, length, _BLOCK) for length in piece.tissue.shape[1:]]
        thinned = piece.tissue
        for axis, length in enumerate(piece.tissue.shape[1:], 1):
            thinned = thinned.take(np.minimum(starts[axis - 1] + _BLOCK // 4, length - 1), axis)
        cells = np.argwhere(thinned) * (1, _BLOCK, _BLOCK)
        if len(cells) < 8:
            cells = np.unique(np.argwhere(piece.tissue) // (1, _BLOCK, _BLOCK), axis=0)
            cells *= (1, _BLOCK, _BLOCK)
        return _PlacedPiece(
            canvas, values, valid, canvas.positions(cells[spread_out(len(cells), most)])
        )


def rescaled(pixels: NDArray[Any], tissue: NDArray[np.bool_], centre: float, unit: float) -> Plane:
    """Return ``(pixels - centre) / unit`` where there is tissue, and zero elsewhere."""
    narrow = np.can_cast(pixels.dtype, np.float32) and 1e-30 < unit < 1e30
    dtype = np.float32 if narrow else np.float64
    with np.errstate(over="ignore", invalid="ignore"):
        moved = np.subtract(pixels, centre, dtype=dtype) if centre else pixels
        values = np.divide(moved, unit, dtype=dtype).astype(np.float32, copy=False)
    values.clip(-_LARGEST_VALUE, _LARGEST_VALUE, out=values)
    if not tissue.all():
        np.copyto(values, 0, where=~tissue)
    return values


def outlier_bounds(samples: NDArray[Any], spans: float = _OUTLIER_SPANS) -> tuple[float, float]:
    """Return the values beyond which a pixel is a fault or a mark, judging by some 1-D samples."""
    ordered = np.sort(samples[spread_out(len(samples), _RANGE_SAMPLES)])
    tail = len(ordered) // 200
    low, high = float(ordered[tail]), float(ordered[~tail])
    margin = spans * (high - low) or math.inf
    return low - margin, high + margin


def within(pixels: NDArray[Any], bounds: tuple[float, float]) -> NDArray[np.bool_]:
    """Compare in the pixels' own type, where a bound that is too large for it is infinite."""
    if pixels.dtype.kind in "iu" and np.isfinite(bounds).all():
        # NumPy 2.0 can crash on comparing with an integer that the type cannot hold.
        limits = np.iinfo(pixels.dtype)
        bounds = max(math.ceil(bounds[0]), limits.min), min(math.floor(bounds[1]), limits.max)
        if bounds[0] > bounds[1]:
            return np.zeros(pixels.shape, bool)
    with np.errstate(over="ignore"):
        return (pixels >= bounds[0]) & (pixels <= bounds[1])


def spread_out(count: int, most: int) -> NDArray[np.intp]:
    """Return at most ``most`` indices, evenly spread but in step with no row length."""
    if count <= most:
        return np.arange(count)
    order = np.arange(most)
    turns = order * 0.6180339887
    return ((order + (turns - np.floor(turns))) * (count / most)).astype(np.intp)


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


def _tissue_values(piece: Piece) -> NDArray[Any]:
    return piece.pixels.ravel() if piece.tissue.all() else piece.pixels[piece.tissue]
