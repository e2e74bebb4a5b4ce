"""Kernel PCA non-local means with a basis for each search window."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kpca_nlm import _core
from kpca_nlm._arrays.canvas import Plane
from kpca_nlm.filters._basis import KERNELS, Kernel, grid_of_taps
from kpca_nlm.filters._blocks import BlockGrid
from srcl._runtime import run_tasks

# Subspace iteration converges as the first eigenvalue that it leaves out falls below those wanted.
_FEWEST_SPARE_ROWS = 8


def average_by_windows(
    values: Plane,
    patch_reach: NDArray[np.intp],
    kernel: Kernel,
    n_components: int | None,
    distance: int,
    h: float,
    grid: BlockGrid,
    n_jobs: int | None,
) -> Plane:
    """Filter a (z, y, x) image whose mean is zero."""
    border = np.maximum(patch_reach, grid.reach)
    padded = np.pad(values, border[:, None], "reflect")
    strides = np.array(padded.strides, np.intp) // padded.itemsize
    taps, places = grid_of_taps(patch_reach) @ strides, grid.places @ strides
    starts: Any = np.tensordot(strides[:2], np.indices(values.shape[:2]), 1) + border @ strides
    blocks = np.empty((*grid.shape, len(places)), np.float32)
    length, step = values.shape[2], int(grid.steps[2])
    n_columns = min(2 * distance + 1, length)

    def restore_row(row: tuple[int, ...]) -> None:
        centre = grid.steps[:2] * row
        first = np.maximum(centre - distance, 0)
        lines = starts[*map(slice, first, centre + distance + 1)]
        # Centring leaves one component fewer than there are pixels.
        count = n_components if n_components and n_components < lines.size * n_columns - 1 else 0
        window = _core.SlidingWindow(
            padded.ravel(),
            taps,
            places,
            lines.ravel(),
            n_columns,
            KERNELS.index(kernel.name),
            kernel.width,
            count,
            count and count + max(_FEWEST_SPARE_ROWS, count // 2),
            math.log2(math.e) / h**2,
        )
        own_line = int(np.ravel_multi_index(tuple(centre - first), lines.shape))
        window.restore_row(own_line, length, distance, step, blocks[row])

    run_tasks(restore_row, np.ndindex(grid.shape[:2]), n_jobs)
    return grid.merge(np.moveaxis(blocks, -1, 0))
