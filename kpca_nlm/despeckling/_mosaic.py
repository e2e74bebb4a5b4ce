"""Slices laid out as one tall picture on the network's grid, and local means over it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kpca_nlm import _core
from kpca_nlm._arrays.canvas import Plane

# Two of the network's coarsest cells, and more than a local mean reaches.
GRID = 32
_CELL = 8
_MEAN_TAPS = (1, 2, 2, 2, 1)
MEAN_REACH = 3 * _CELL + _CELL // 2


class Mosaic:
    """Places (z, y, x) slices one below another, with gaps that nothing reads across.

    ``corner`` is the row and column at which the slices start in the whole scan. It fixes the
    grid, so a pixel's result does not depend on the window or chunk that it is filtered in.
    """

    def __init__(self, shape: Sequence[int], corner: Sequence[int]) -> None:
        depth, height, width = shape
        top, left = corner[0] % GRID, corner[1] % GRID
        rows, columns = (-(-length // GRID) * GRID for length in (top + height, left + width))
        self._shape = depth, rows + GRID * (depth > 1), columns
        self._inside = np.s_[:, top : top + height, left : left + width]

    def lay_out(self, slices: NDArray[Any]) -> NDArray[Any]:
        """Return the tall picture, which is zero between the slices."""
        picture = np.zeros(self._shape, slices.dtype)
        picture[self._inside] = slices
        return picture.reshape(-1, self._shape[2])

    def sheets(self, picture: NDArray[Any]) -> NDArray[Any]:
        """View the tall picture as (z, y, x), each slice with its margins."""
        return picture.reshape(self._shape)

    def slices(self, picture: Plane) -> Plane:
        """Undo `lay_out`."""
        return self.sheets(picture)[self._inside]


class LocalMean:
    """The mean of a mosaic's tissue within about 20 pixels, interpolated between cells of 8."""

    def __init__(self, tissue: NDArray[np.bool_]) -> None:
        self._tissue = tissue.view(np.uint8)
        self._totals = _sums_nearby(self._tissue)

    def __call__(self, picture: Plane) -> Plane:
        """Average a picture that is zero where there is no tissue, as the result is."""
        means = np.empty_like(picture)
        _core.divide_enlarged(_sums_nearby(picture), self._totals, self._tissue, means)
        return means


def spread(cells: Plane, taps: Sequence[float]) -> Plane:
    """Correlate with the taps along each of the last two axes, with zeros all round."""
    planes = np.ascontiguousarray(cells).reshape(-1, *cells.shape[-2:])
    result = np.empty_like(planes)
    _core.spread_cells(planes, np.array(taps, np.float32), result)
    return result.reshape(cells.shape)


def _sums_nearby(picture: NDArray[Any]) -> Plane:
    sums = np.zeros([length // _CELL + 2 for length in picture.shape], np.float32)
    _core.sum_cells(picture, sums)
    return spread(sums, _MEAN_TAPS)
