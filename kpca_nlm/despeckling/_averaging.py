"""Kernel PCA non-local means across slices or frames, which the network sees one at a time."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kpca_nlm import _core
from kpca_nlm._arrays.blocks import Blocks, spread_out
from kpca_nlm._arrays.canvas import Canvas, Plane
from kpca_nlm.despeckling._search import Search, half_window
from kpca_nlm.filters._basis import Basis, grid_of_taps, linear_basis
from srcl._runtime import run_tasks


class SearchSettings(NamedTuple):
    """The settings that training/despeckling/tune_search.py chooses.

    ``h`` is a share of the speckle that the network removed nearby. The search is a Gaussian, of
    ``within`` pixels in a slice or frame and ``across`` pixels between them.
    """

    h: float
    within: float
    across: float
    n_shifts: int


VOLUME = SearchSettings(h=1.0, within=0.7, across=2.5, n_shifts=16)
LOOP = SearchSettings(h=0.6, within=0.7, across=4.0, n_shifts=32)

_PATCH = grid_of_taps((0, 1, 1)) * 2
_N_COMPONENTS = 3
_BASIS_PATCHES = 512
_SEARCH_SIGMAS = 2.0
_LONGEST_SHIFT = 16
# Keeps the weights finite where nothing was removed.
_LEAST_H = 1e-7


@dataclass(frozen=True)
class Averaging:
    """How patches are compared, which ones, and how alike they must be."""

    basis: Basis
    search: Search
    h: float

    @classmethod
    def fit(cls, blocks: Blocks, spacing: Sequence[float], frame_radius: int) -> Averaging:
        """``spacing`` is along z, y and x for a volume, and along y and x for a loop."""
        recipe = LOOP if frame_radius else VOLUME
        log_steps = np.log(spacing)
        stretch = np.zeros(3)
        stretch[-len(spacing) :] = log_steps[-2:].mean() - log_steps
        # Distant slices share less anatomy, but less speckle too, so they are still worth a search.
        stretch[0] /= 2
        sigmas = np.exp(stretch.clip(-3, 1)) * [recipe.across, recipe.within, recipe.within]
        search = _gaussian_search(sigmas, frame_radius, recipe.n_shifts)
        return cls(_fit_basis(blocks), search, recipe.h)

    def apply(
        self, estimate: Plane, removed: Plane, tissue: NDArray[np.bool_], n_jobs: int | None
    ) -> Plane:
        """Average the estimate. Where the network removed nothing, neither does this."""
        basis, search = self.basis, self.search
        canvas = Canvas(estimate.shape, np.maximum(search.reach, basis.taps.max(0)), n_jobs)
        canvas.keep_tiles(tissue)
        planes = canvas.planes(4 + basis.n_components)
        (guide, valid, precisions, result), features = planes[:4], planes[4:]
        steps = (
            partial(_core.set_precisions, removed, self.h, _LEAST_H, canvas.image(precisions)),
            partial(np.copyto, canvas.image(guide), estimate),
            partial(np.copyto, canvas.image(valid), tissue),
        )
        run_tasks(operator.call, steps, n_jobs)
        taps = canvas.offsets(basis.taps)
        canvas.run(lambda tile: basis.project(tile, taps, guide, valid, features))
        canvas.run(lambda tile: search.average(tile, features, guide, valid, result, precisions))
        return canvas.image(result)


def _fit_basis(blocks: Blocks) -> Basis:
    """Take the principal components of patches of tissue, under the linear kernel."""
    patches = []
    for canvas, values, valid, corners in blocks.samples:
        chosen = corners[spread_out(len(corners), _BASIS_PATCHES // len(blocks.samples) + 1)]
        at = chosen[:, None] + canvas.offsets(_PATCH + np.array([0, 4, 4]))
        patches.append(values.take(at, mode="clip")[valid.take(at, mode="clip").all(1)])
    sample = np.concatenate(patches, dtype=float)
    sample -= sample.sum(0) / max(len(sample), 1)
    covariance = sample.T @ sample
    covariance /= max(covariance.diagonal().mean(), 1e-30)
    # The estimate is smoother than these raw patches, and a scan may show little but speckle.
    covariance += 4 * np.exp(-((_PATCH[:, None] - _PATCH) ** 2).sum(-1) / 18)
    weights = np.exp(-(_PATCH**2).sum(1) / 8)
    return linear_basis(_PATCH, covariance, weights / weights.sum(), _N_COMPONENTS)


def _gaussian_search(sigmas: NDArray[np.float64], frame_radius: int, count: int) -> Search:
    """Pick at most ``count`` shifts under a Gaussian, sparser and heavier with distance."""
    reach = np.minimum(_SEARCH_SIGMAS * sigmas, _LONGEST_SHIFT).astype(np.intp)
    reach[0] = frame_radius or reach[0]
    shifts = half_window(np.maximum(reach, (0, 0, 1)))
    squares = (shifts**2) @ np.maximum(sigmas, 0.1) ** -2.0
    density = np.exp(-squares / 2) + 1e-30
    # A low-discrepancy threshold spreads the chosen shifts evenly, yet on no lattice.
    ranks = (0.5 + shifts @ (0.4142135624, 0.7548776662, 0.5698402910)) % 1 / density
    cut = np.partition(ranks, count)[count] if len(ranks) > count else math.inf
    kept = ranks < cut
    return Search.of(shifts[kept], np.log2(np.maximum(density[kept], 1 / cut)))
