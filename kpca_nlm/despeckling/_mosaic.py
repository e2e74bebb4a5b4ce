"""Slices laid out as one tall picture on the network's grid, and local means over it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from kpca_nlm import _core
from kpca_nlm._arrays.canvas import Plane

# Two of the network's coarsest cells, and more than a local mean reaches.
GRID = 32
CELL = 8
_MEAN_TAPS = (1, 2, 2, 2, 1)
MEAN_REACH = 3 * CELL + CELL // 2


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
        self._first_cell = (corner[0] - top) // CELL, (corner[1] - left) // CELL
        self._inside = np.s_[:, top : top + height, left : left + width]

    def lay_out(self, slices: NDArray[Any]) -> NDArray[Any]:
        """Return the tall picture, which is zero between the slices."""
        picture = np.zeros(self._shape, slices.dtype)
        picture[self._inside] = slices
        return picture.reshape(-1, self._shape[2])

    def sheets(self, picture: NDArray[Any]) -> NDArray[Any]:
        """View the tall picture as (z, y, x), each slice with its margins."""
        return picture.reshape(self._shape)

    def cell_places(self) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """Return the scan's row of cells for each row of `cell_sums`, and likewise its columns."""
        depth, height, width = self._shape
        # The gap under each slice ends in the border of the next.
        period = height // CELL + 2 * (depth == 1)
        rows, columns = np.arange(depth * height // CELL + 2) % period, np.arange(width // CELL + 2)
        return rows + self._first_cell[0] - 1, columns + self._first_cell[1] - 1

    def slices(self, picture: Plane) -> Plane:
        """Undo `lay_out`."""
        return self.sheets(picture)[self._inside]


class LocalMean:
    """Means over a mosaic's tissue, taken in cells of 8x8 pixels and interpolated between them.

    ``taps`` weigh the cells nearby, along each axis. Pictures are zero where there is no tissue.
    """

    def __init__(self, tissue: NDArray[np.bool_], taps: Sequence[float] = _MEAN_TAPS) -> None:
        self._tissue, self._taps = tissue.view(np.uint8), taps
        self._totals = spread(cell_sums(self._tissue), taps)

    def __call__(self, picture: Plane) -> Plane:
        return self._enlarged(spread(cell_sums(picture), self._taps))

    def of_cells(self, picture: Plane) -> Plane:
        """Return the mean at each cell, with a border of one cell."""
        return np.asarray(spread(cell_sums(picture), self._taps) / np.maximum(self._totals, 1))

    def interpolate(self, cells: Plane) -> Plane:
        """Turn a value at each of those cells into a picture."""
        return self._enlarged(cells * self._totals)

    def _enlarged(self, sums: Plane) -> Plane:
        means = np.empty(self._tissue.shape, np.float32)
        _core.divide_enlarged(sums, self._totals, self._tissue, means)
        return means


def spread(cells: Plane, taps: ArrayLike) -> Plane:
    """Correlate with the taps along each of the last two axes, with zeros all round."""
    planes = np.ascontiguousarray(cells).reshape(-1, *cells.shape[-2:])
    result = np.empty_like(planes)
    _core.spread_cells(planes, np.array(taps, np.float32), result)
    return result.reshape(cells.shape)


def cell_sums(picture: NDArray[Any]) -> Plane:
    """Return the sum of each cell, within a border of one empty cell."""
    sums = np.zeros([length // CELL + 2 for length in picture.shape], np.float32)
    _core.sum_cells(picture, sums)
    return sums
