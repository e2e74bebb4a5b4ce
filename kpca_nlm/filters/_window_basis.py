"""Kernel PCA non-local means with a basis for each search window: the slow reference."""

from __future__ import annotations

import itertools

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from kpca_nlm.filters._basis import Kernel, Matrix
from srcl._runtime import effective_n_jobs, run_tasks

# OpenBLAS has buffers for only so many callers at once.
_MOST_THREADS = 8
_CENTRES_AT_ONCE = 1024


def average_by_windows(
    values: Matrix,
    patches: Matrix,
    kernel: Kernel,
    n_components: int | None,
    distance: int,
    h: float,
    blockwise: bool,
    n_jobs: int | None,
) -> Matrix:
    """Filter a (z, y, x) image, given the patch of each pixel as (z, y, x, z, y, x)."""
    reach = [int(blockwise and length > 1) for length in values.shape]
    block = tuple(2 * r + 1 for r in reach)
    padded = np.pad(values, [(r, r) for r in reach], "reflect")
    blocks = sliding_window_view(padded, block)
    mean = values.mean()

    def restore_block(centre: tuple[int, ...]) -> Matrix:
        window = tuple(slice(max(c - distance, 0), c + distance + 1) for c in centre)
        shape = values[window].shape
        rows = patches[window].reshape(np.prod(shape), -1)
        own = np.ravel_multi_index([min(c, distance) for c in centre], shape)
        squares = _distances((rows - mean) / np.sqrt(rows.shape[1]), int(own), kernel, n_components)
        weights = np.exp(-squares / h**2).reshape(shape)
        return np.tensordot(weights / weights.sum(), blocks[window], 3)

    sums, counts = np.zeros((2, *padded.shape))
    grid = itertools.product(
        *(range(0, n, 1 + r) for n, r in zip(values.shape, reach, strict=True))
    )
    threads = min(effective_n_jobs(n_jobs), _MOST_THREADS)
    while centres := list(itertools.islice(grid, _CENTRES_AT_ONCE)):
        for centre, result in zip(centres, run_tasks(restore_block, centres, threads), strict=True):
            covered = tuple(slice(c, c + size) for c, size in zip(centre, block, strict=True))
            sums[covered] += result
            counts[covered] += 1
    inside = tuple(slice(r, r + n) for n, r in zip(values.shape, reach, strict=True))
    return sums[inside] / counts[inside]


def _distances(
    rows: Matrix, own: int, kernel: Kernel, n_components: int | None
) -> NDArray[np.float64]:
    """Return squared distances from one row to all, in their leading kernel components."""
    gram = kernel(rows, rows)
    if n_components is None or n_components >= len(rows):
        return np.maximum(gram.diagonal() + gram[own, own] - 2 * gram[own], 0)
    gram -= gram.mean(0)
    gram -= gram.mean(1, keepdims=True)
    strengths, axes = np.linalg.eigh(gram)
    leading = axes[:, -n_components:]
    return (leading - leading[own]) ** 2 @ np.maximum(strengths[-n_components:], 0)
