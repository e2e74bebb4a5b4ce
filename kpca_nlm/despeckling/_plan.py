"""The settings of `despeckle`: what it takes from a sample of the scan, and from its arguments."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from kpca_nlm._arrays.blocks import Blocks, spread_out
from kpca_nlm._arrays.stack import Stack
from kpca_nlm.despeckling._levels import Levels
from kpca_nlm.filters._basis import Basis, grid_of_taps, linear_basis
from kpca_nlm.filters._search import Search, half_window
from kpca_nlm.speckle import Speckle


class Recipe(NamedTuple):
    """Non-local means at strength 1. training/despeckling/tune_search.py chooses these.

    ``h`` is a share of the speckle that the network removed nearby. The search is a Gaussian, of
    ``within`` pixels in a slice or frame and ``across`` pixels between them.
    """

    h: float
    within: float
    across: float
    n_shifts: int


PICTURE = Recipe(h=0.2, within=4.0, across=0.0, n_shifts=8)
VOLUME = Recipe(h=0.7, within=0.7, across=2.5, n_shifts=16)
LOOP = Recipe(h=0.45, within=0.7, across=4.0, n_shifts=32)

_PATCH = grid_of_taps((0, 1, 1)) * 2
_N_COMPONENTS = 3
_BASIS_PATCHES = 512
_SEARCH_SIGMAS = 2.0
_LONGEST_SHIFT = 16
# Each unit of strength past 1 adds these. They are a matter of taste: 2 should be plainly smoother.
_H_PER_STRENGTH = 1.0
_WIDTH_PER_STRENGTH = 1.5
_SHIFTS_PER_STRENGTH = 32
_MOST_EXTRA_STRENGTH = 3


@dataclass(frozen=True)
class Calibration:
    """All that is taken from a sample of the scan."""

    levels: Levels
    basis: Basis
    grain: tuple[float, ...]

    @classmethod
    def of(cls, blocks: Blocks, speckle: Speckle) -> Calibration:
        return cls(Levels.of(blocks, speckle.scale), _fit_basis(blocks), speckle.grain)


@dataclass(frozen=True)
class Plan:
    """All that filtering needs.

    ``share`` is how much of the change is applied, and ``grain`` is along y and x.
    """

    levels: Levels
    basis: Basis
    search: Search
    h: float
    share: float
    grain: Sequence[float]

    @classmethod
    def of(
        cls,
        calibration: Calibration,
        stack: Stack,
        strength: float,
        spacing: Sequence[float],
        frame_radius: int,
    ) -> Plan:
        recipe = LOOP if frame_radius else VOLUME if stack.is_volume else PICTURE
        log_steps = np.zeros(3)
        log_steps[stack.places] = np.log(spacing)
        if frame_radius:
            log_steps[0] = log_steps[1:].mean()
        sigmas = np.array([recipe.across, recipe.within, recipe.within])
        extra = max(strength - 1, 0)
        sigmas[1:] += _WIDTH_PER_STRENGTH * min(extra, _MOST_EXTRA_STRENGTH)
        stretch = log_steps[1:].mean() - log_steps
        # Distant slices share less anatomy, but less speckle too, so they are still worth a search.
        stretch[0] /= 2
        sigmas *= np.exp(np.clip(stretch, -3, 1))
        n_shifts = recipe.n_shifts + round(_SHIFTS_PER_STRENGTH * min(extra, _MOST_EXTRA_STRENGTH))
        return cls(
            calibration.levels,
            calibration.basis,
            _gaussian_search(tuple(sigmas), frame_radius, n_shifts),
            recipe.h * min(strength, 1) + _H_PER_STRENGTH * extra,
            1 - (1 - min(strength, 1)) ** 2,
            [calibration.grain[stack.places.index(axis)] for axis in (1, 2)],
        )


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
    return linear_basis(_PATCH, covariance, weights / weights.sum(), _N_COMPONENTS, gain=1)


@functools.lru_cache(maxsize=16)
def _gaussian_search(sigmas: tuple[float, ...], frame_radius: int, count: int) -> Search:
    """Pick at most ``count`` shifts under a Gaussian, sparser and heavier with distance."""
    reach = np.minimum(np.multiply(_SEARCH_SIGMAS, sigmas), _LONGEST_SHIFT).astype(np.intp)
    reach[0] = frame_radius or reach[0]
    shifts = half_window(np.maximum(reach, (0, 0, 1)))
    squares = (shifts**2) @ np.maximum(sigmas, 0.1) ** -2.0
    density = np.exp(-squares / 2) + 1e-30
    # A low-discrepancy threshold spreads the chosen shifts evenly, yet on no lattice.
    ranks = (0.5 + shifts @ (0.4142135624, 0.7548776662, 0.5698402910)) % 1 / density
    cut = np.partition(ranks, count)[count] if len(ranks) > count else math.inf
    kept = ranks < cut
    return Search.of(shifts[kept], np.log2(np.maximum(density[kept], 1 / cut)))
