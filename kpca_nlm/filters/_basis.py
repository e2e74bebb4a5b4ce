"""Kernel principal components of patches, fitted once and applied to a whole image."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kpca_nlm import _core
from kpca_nlm._arrays.canvas import Plane, Tile

KERNELS = ("linear", "rbf", "polynomial")
# On generated scenes, 8 components from 20 landmarks lose under 0.05 dB against those from 64.
_FEWEST_LANDMARKS, _LANDMARKS_PER_COMPONENT, _MOST_LANDMARKS = 20, 2, 64
_LLOYD_STEPS = 4
# Kernel values are float32, so weaker directions among the landmarks hold only rounding.
_WEAKEST_DIRECTION = 1e-5
_NOTHING = np.zeros((4, 1), np.float32)

Matrix = NDArray[np.float64]


@dataclass(frozen=True)
class Kernel:
    """A kernel on centred patches, scaled so that near patches keep their Euclidean distance."""

    name: str
    width: float

    @classmethod
    def for_patches(cls, name: str, patches: Matrix) -> Kernel:
        """Take as squared width twice the median squared distance between patches."""
        distances = ((patches - np.roll(patches, len(patches) // 3 + 1, 0)) ** 2).sum(1)
        return cls(name, max(2 * float(np.median(distances)), float(distances.mean()), 1e-12))

    def __call__(self, left: Matrix, right: Matrix) -> Matrix:
        """Return the kernel between the rows of two matrices."""
        products = left @ right.T
        if self.name == "linear":
            return products
        if self.name == "polynomial":
            return self.width / 2 * (1 + products / self.width) ** 2
        norms = np.vecdot(left, left)[:, None] + np.vecdot(right, right)
        return self.width * np.exp(np.minimum(products - norms / 2, 0) / self.width)


@dataclass(frozen=True)
class Basis:
    """The (z, y, x) taps of a patch, and the arguments of ``_core.project_patches``."""

    taps: NDArray[np.intp]
    n_components: int
    kernel: str
    landmarks: Plane
    offsets: Plane
    norm_weight: float
    mixing: Plane

    @property
    def cost(self) -> int:
        """The multiplications for each pixel."""
        return self.landmarks.size + self.mixing.size

    def project(
        self, tile: Tile, taps: NDArray[np.intp], guide: Plane, known: Plane | None, features: Plane
    ) -> None:
        """Write the components of the patches of one tile, whose taps have these flat offsets."""
        _core.project_patches(
            tile.box,
            guide,
            known,
            taps,
            KERNELS.index(self.kernel),
            self.landmarks,
            self.offsets,
            self.norm_weight,
            self.mixing,
            features[: self.n_components],
        )


def linear_basis(
    taps: NDArray[np.intp], covariance: Matrix, weights: Matrix, n_components: int
) -> Basis:
    """Fit the linear kernel. Squared feature distance is the weighted one."""
    root = np.sqrt(weights)
    axes = _leading_axes(covariance * np.outer(root, root), n_components)
    landmarks = _padded(axes * root)
    return Basis(taps, len(axes), "linear", landmarks, _NOTHING[0], 0.0, _NOTHING)


def fit_basis(
    taps: NDArray[np.intp], patches: Matrix, kernel: Kernel, n_components: int | None
) -> Basis:
    """Fit any kernel to centred patches that are divided by the root of their size.

    The components come from a Nyström approximation on k-means landmarks.
    """
    size = len(taps)
    if kernel.name == "linear":
        weights = np.full(size, 1 / size)
        return linear_basis(taps, _covariance(patches), weights, n_components or size)
    wanted = n_components or _MOST_LANDMARKS
    usual = min(max(_LANDMARKS_PER_COMPONENT * wanted, _FEWEST_LANDMARKS), _MOST_LANDMARKS)
    landmarks = _k_means(patches, max(usual, wanted))
    strengths, directions = np.linalg.eigh(kernel(landmarks, landmarks))
    kept = strengths > _WEAKEST_DIRECTION * strengths[-1]
    whitening = directions[:, kept] / np.sqrt(strengths[kept])
    mapped = kernel(patches, landmarks) @ whitening
    axes = _leading_axes(_covariance(mapped), n_components or len(landmarks))
    mixing = kernel.width * axes @ whitening.T
    if kernel.name == "rbf":
        rate = math.log2(math.e) / kernel.width
        offsets = -rate / 2 * (landmarks**2).sum(1)
    else:
        rate, offsets, mixing = 1 / kernel.width, np.ones(len(landmarks)), mixing / 2
    return Basis(
        taps,
        len(axes),
        kernel.name,
        _padded(landmarks * rate / math.sqrt(size)),
        _padded(offsets),
        rate / (2 * size),
        _padded(_padded(mixing.T).T),
    )


def grid_of_taps(reach: Any) -> NDArray[np.intp]:
    """Return every (z, y, x) offset within a reach along each axis, in C order."""
    reach = np.asarray(reach, np.intp)
    return np.indices(2 * reach + 1, np.intp).reshape(3, -1).T - reach


def _covariance(rows: Matrix) -> Matrix:
    centred = rows - rows.mean(0)
    return centred.T @ centred / len(rows)


def _leading_axes(covariance: Matrix, count: int) -> Matrix:
    return np.linalg.eigh(covariance)[1].T[::-1][:count]


def _k_means(points: Matrix, count: int) -> Matrix:
    if len(points) <= max(count, _MOST_LANDMARKS):
        return points
    # Starting from every level of brightness needs no seed, and misses no kind of tissue.
    points = points.astype(np.float32)
    starts = np.arange(count) * len(points) // count
    sums = np.add.reduceat(points[np.argsort(points.sum(1), kind="stable")], starts)
    centres = sums / np.diff(starts, append=len(points))[:, None].astype(np.float32)
    for _ in range(_LLOYD_STEPS):
        nearest = (points @ centres.T.copy() - np.vecdot(centres, centres) / 2).argmax(1)
        members = np.eye(count, dtype=np.float32)[nearest].T
        sizes = np.bincount(nearest, minlength=count)[:, None].astype(np.float32)
        centres = np.where(sizes > 0, members @ points / np.maximum(sizes, 1), centres)
    return centres.astype(float)


def _padded(rows: NDArray[Any]) -> Plane:
    """Add rows of zeros up to a multiple of four, as the projection kernel needs."""
    padded = np.zeros((len(rows) + -len(rows) % 4, *rows.shape[1:]), np.float32)
    padded[: len(rows)] = rows
    return padded
