"""How strong the speckle is at each place of a scan, which is what the network is told.

The level is the speckle's standard deviation in plain tissue. It is the product of a curve over
brightness, which the scanner's grey map sets, and a smooth gain over the picture, which follows
depth and focus. Both are fitted once, so the level holds still through a loop.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kpca_nlm._arrays.canvas import Plane
from kpca_nlm.despeckling._mosaic import CELL, LocalMean, Mosaic, cell_sums, spread

Mask = NDArray[np.bool_]

# Pixels this many grains apart have independent speckle. Longer lags would take in more anatomy.
_LAG_GRAINS, _LONGEST_LAG = 1.5, 16
# Away from its focus, a beam is up to this many times as wide as the usual grain.
_WIDEST_BEAM = 3
_NEARBY = (1, 2, 1)
# The brightness is a local mean taken twice.
REACH = 2 * (2 * CELL + CELL // 2)
# Each point of the curve rests on this many cells at least, so that no one structure sets it.
_CELLS_PER_BAND, _MOST_BANDS = 48, 16
# The gain is smoothed by a Gaussian of 5 cells: more than a lesion's rim, less than a focal zone.
_GAIN_TAPS = np.exp(-0.5 * (np.arange(-15, 16) / 5) ** 2) / (5 * math.sqrt(2 * math.pi))
# Where less than about this share of the picture is tissue, the gain tends to 1.
_GAIN_PRIOR = 0.02
# A cell this many times as rough as the fit counts half, as it likely holds anatomy too.
_ROUGH = 1.35
_N_FITS = 3
# Text or a bright wall may fill most of a band, so the fit starts below its median.
_PLAIN_QUANTILE = 0.35
_TINY = 1e-12


class Cells(NamedTuple):
    """For each cell of 8x8 pixels with tissue: its place, its share of tissue, and its measures.

    ``texture`` is the speckle's standard deviation, from ``a - b - c + d`` at the corners of a
    rectangle larger than the grain. Shading cancels in that, as do layers along an axis.
    """

    rows: NDArray[np.intp]
    columns: NDArray[np.intp]
    share: Plane
    brightness: Plane
    texture: Plane

    @classmethod
    def of(
        cls, values: Plane, tissue: Mask, corner: Sequence[int], grain: Sequence[float]
    ) -> Cells:
        """Measure (z, y, x) slices that are zero where there is no tissue."""
        mosaic = Mosaic(values.shape, corner)
        picture, used = mosaic.lay_out(values), mosaic.lay_out(tissue)
        brightness = _brightness(picture, LocalMean(used, _NEARBY))
        # A beam is no narrower than its pulse, though noise from line to line may make it seem so.
        # A grain of 2 pixels is that of a scan that was scaled down, whose anatomy is as fine.
        widths = grain[0], max(grain) * min(max(max(grain) - 1, 1), _WIDEST_BEAM)
        lags = [
            min(round(_LAG_GRAINS * width), _LONGEST_LAG, length // 2)
            for width, length in zip(widths, values.shape[1:], strict=True)
        ]
        differences, whole = picture, used
        for axis, lag in enumerate(lags):
            if lag:
                near, far = ((slice(None),) * axis + (part,) for part in np.s_[:-lag, lag:])
                differences, whole = differences[near] - differences[far], whole[near] & whole[far]
        margins = [(lag // 2, lag - lag // 2) for lag in lags]
        counts = cell_sums(np.pad(whole, margins).view(np.uint8))
        sums = cell_sums(np.pad(np.abs(differences * whole), margins))
        at = np.nonzero(counts)
        # One cell may hold less than a grain, and so is pooled with its neighbours.
        pooled = spread(sums, _NEARBY)[at] / spread(counts, _NEARBY)[at]
        # Each difference doubles the variance, and a normal variable's standard deviation is
        # sqrt(pi / 2) times its mean modulus.
        texture = pooled * math.sqrt(math.pi / 2 / 2 ** np.count_nonzero(lags))
        rows, columns = mosaic.cell_places()
        share: Any = counts[at] / CELL**2
        return cls(rows[at[0]], columns[at[1]], share, brightness[at], texture)


@dataclass(frozen=True)
class LevelMap:
    """The curve through (``brightness``, ``levels``), and ``gains`` from ``first_cell`` on."""

    brightness: Plane
    levels: Plane
    gains: Plane
    first_cell: tuple[int, int]

    @classmethod
    def fit(cls, cells: Cells) -> LevelMap:
        """Start from the plainer cells of each brightness, then fit gains and curve in turn."""
        top, left = int(cells.rows.min()), int(cells.columns.min())
        shape = int(cells.rows.max()) - top + 1, int(cells.columns.max()) - left + 1
        places = (cells.rows - top) * shape[1] + cells.columns - left
        n_bands = min(max(len(places) // _CELLS_PER_BAND, 1), _MOST_BANDS)
        order = cells.brightness.argsort()
        bands = np.empty_like(order)
        bands[order] = np.arange(len(order)) * n_bands // len(order)
        sizes = np.bincount(bands)
        brightness: Any = np.bincount(bands, cells.brightness) / sizes
        textures = np.split(cells.texture[order], sizes.cumsum()[:-1])
        levels = np.array([np.sort(band)[int(_PLAIN_QUANTILE * len(band))] for band in textures])

        def nearby(values: Plane) -> Plane:
            sums = np.bincount(places, values, math.prod(shape)).reshape(shape)
            return spread(sums.astype(np.float32), _GAIN_TAPS)

        gains = np.ones(shape, np.float32)
        for _ in range(_N_FITS):
            curve = np.interp(cells.brightness, brightness, levels)
            roughness = cells.texture / (curve * gains.take(places) + _TINY)
            weights = cells.share / (1 + (roughness / _ROUGH) ** 6)
            prior = _GAIN_PRIOR * float(curve.mean()) + _TINY
            gains = (nearby(weights * cells.texture) + prior) / (nearby(weights * curve) + prior)
            totals = np.bincount(bands, weights * gains.take(places)) + _TINY
            levels = np.asarray(np.bincount(bands, weights * cells.texture) / totals)
        return cls(brightness, levels, gains, (top, left))

    def at(self, mosaic: Mosaic, picture: Plane, tissue: Mask) -> Plane:
        """Return the level at each pixel of a mosaic's tissue, and zero elsewhere."""
        local_mean = LocalMean(tissue, _NEARBY)
        levels = np.interp(_brightness(picture, local_mean), self.brightness, self.levels)
        rows, columns = mosaic.cell_places()
        gains = self.gains.take(rows - self.first_cell[0], 0, mode="clip")
        levels *= gains.take(columns - self.first_cell[1], 1, mode="clip")
        return local_mean.interpolate(levels.astype(np.float32))


def _brightness(picture: Plane, local_mean: LocalMean) -> Plane:
    """Return each cell's mean with the peaks cut off, so that no mark raises its own level."""
    return local_mean.of_cells(np.minimum(picture, local_mean(picture)))
