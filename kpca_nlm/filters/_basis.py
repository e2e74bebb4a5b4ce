"""Kernel principal components of patches, fitted once and applied to a whole image."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kpca_nlm import _core
from kpca_nlm._arrays.canvas import Canvas, Plane, Tile

KERNELS = ("linear", "rbf", "polynomial")
_LANDMARKS = 64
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
        """Return the kernel between the rows of two matrices, or of two stacks of them."""
        products = left @ right.swapaxes(-1, -2)
        if self.name == "linear":
            return products
        if self.name == "polynomial":
            return self.width / 2 * (1 + products / self.width) ** 2
        norms = (left**2).sum(-1)[..., :, None] + (right**2).sum(-1)[..., None, :]
        return self.width * np.exp(np.minimum(products - norms / 2, 0) / self.width)


@dataclass(frozen=True)
class Basis:
    """The (z, y, x) taps of a patch, and the arguments of ``_core.project_patches``."""

    taps: NDArray[np.intp]
    n_components: int
    kernel: str
    landmarks: Plane
    offsets: Plane
    tap_weights: Plane
    mixing: Plane

    def project(
        self, canvas: Canvas, tile: Tile, guide: Plane, known: Plane, features: Plane
    ) -> None:
        """Write the components of the patches of one tile."""
        _core.project_patches(
            tile.box,
            guide,
            known,
            canvas.offsets(self.taps),
            KERNELS.index(self.kernel),
            self.landmarks,
            self.offsets,
            self.tap_weights,
            self.mixing,
            features[: self.n_components],
        )


def linear_basis(
    taps: NDArray[np.intp], covariance: Matrix, weights: Matrix, n_components: int, gain: float
) -> Basis:
    """Fit the linear kernel. Squared feature distance is ``gain**2`` times the weighted one."""
    root = np.sqrt(weights)
    axes = _leading_axes(covariance * np.outer(root, root), n_components)
    landmarks = _padded(gain * axes * root)
    return Basis(taps, len(axes), "linear", landmarks, _NOTHING[0], _NOTHING[0], _NOTHING)


def fit_basis(
    taps: NDArray[np.intp], patches: Matrix, kernel: Kernel, n_components: int | None, gain: float
) -> Basis:
    """Fit any kernel to centred patches that are divided by the root of their size.

    The components come from a Nyström approximation on k-means landmarks.
    """
    size = len(taps)
    if kernel.name == "linear":
        weights = np.full(size, 1 / size)
        return linear_basis(taps, _covariance(patches), weights, n_components or size, gain)
    landmarks = _k_means(patches, max(_LANDMARKS, n_components or 0))
    strengths, directions = np.linalg.eigh(kernel(landmarks, landmarks))
    kept = strengths > _WEAKEST_DIRECTION * strengths[-1]
    whitening = directions[:, kept] / np.sqrt(strengths[kept])
    mapped = kernel(patches, landmarks) @ whitening
    axes = _leading_axes(_covariance(mapped), n_components or len(landmarks))
    mixing = gain * kernel.width * axes @ whitening.T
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
        np.full(size, rate / (2 * size), np.float32),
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
    if len(points) <= count:
        return points
    # Starting from every level of brightness needs no seed, and misses no kind of tissue.
    order = np.argsort(points.sum(1), kind="stable")
    centres = points[order[np.linspace(0, len(points) - 1, count).astype(int)]]
    for _ in range(_LLOYD_STEPS):
        nearest = ((centres**2).sum(1) - 2 * points @ centres.T).argmin(1)
        members = (nearest == np.arange(count)[:, None]).astype(float)
        sizes = members.sum(1, keepdims=True)
        centres = np.where(sizes > 0, members @ points / np.maximum(sizes, 1), centres)
    return centres


def _padded(rows: NDArray[Any]) -> Plane:
    """Add rows of zeros up to a multiple of four, as the projection kernel needs."""
    padded = np.zeros((len(rows) + -len(rows) % 4, *rows.shape[1:]), np.float32)
    padded[: len(rows)] = rows
    return padded
