"""The distance d between an image and each reference."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np
from numpy.polynomial import legendre
from numpy.typing import ArrayLike, NDArray
from sklearn.metrics.pairwise import additive_chi2_kernel

from srcl._common.checks import check_choice, check_magnitude

Floats = NDArray[np.float64]
Distance = str | Callable[[Floats, Floats], ArrayLike]

_NAMES = ("euclidean", "chi2", "gaussian", "surface")
_SURFACE_DEGREE = 6
_LARGEST_GAUSSIAN_EXPONENT = 30.0


def check_distance(distance: Distance) -> None:
    if not callable(distance):
        check_choice(distance, "distance, unless a callable,", _NAMES)


def check_features(distance: Distance, X: Floats) -> None:
    """Refuse features on which `distance` is not defined."""
    if distance == "chi2" and X.min() < 0:
        row, column = np.argwhere(X < 0)[0]
        raise ValueError(
            f"Negative values in data (row {row}, feature {column}): distance='chi2' "
            "compares histograms. Use distance='euclidean' for signed features."
        )
    if distance == "surface" and (math.isqrt(X.shape[1]) ** 2 != X.shape[1] or X.shape[1] < 9):
        raise ValueError(
            "distance='surface' needs each row to be a flattened square picture of at least "
            f"3x3 pixels, got {X.shape[1]} feature(s)."
        )


def squared_euclidean_between(rows: Floats, columns: Floats) -> Floats:
    """As scikit-learn's ``euclidean_distances``, without the cost of its checks."""
    squared = -2 * (rows @ columns.T)
    squared += np.einsum("ij,ij->i", rows, rows)[:, None]
    squared += np.einsum("ij,ij->i", columns, columns)
    return np.asarray(np.maximum(squared, 0, out=squared))


class SquaredDistances:
    """The squares of one kind of distance, to a fixed set of references."""

    def __init__(self, distance: Distance, references: Floats, bandwidth: float) -> None:
        self._distance = distance
        self._references = references
        self._bandwidth = bandwidth
        if distance == "surface":
            self._basis = _surface_basis(math.isqrt(references.shape[1]))
            self._surfaces = references @ self._basis

    def __call__(self, X: Floats, squared_euclidean: Floats) -> Floats:
        if callable(self._distance):
            return self._checked(self._distance(X, self._references), len(X)) ** 2
        if self._distance == "chi2":
            # scikit-learn's kernel refuses read-only arrays.
            writable = (np.require(side, requirements="W") for side in (X, self._references))
            return (additive_chi2_kernel(*writable) / 2) ** 2
        if self._distance == "surface":
            return squared_euclidean_between(X @ self._basis, self._surfaces)
        if self._distance == "gaussian":
            ceiling = _LARGEST_GAUSSIAN_EXPONENT * self._bandwidth**2
            return np.exp(np.minimum(squared_euclidean, ceiling) / self._bandwidth**2)
        return squared_euclidean

    def _checked(self, result: ArrayLike, n_samples: int) -> Floats:
        distances = np.asarray(result, dtype=np.float64, order="C")
        expected = (n_samples, len(self._references))
        if distances.shape != expected:
            raise ValueError(
                "distance(X, references) must return one row per image and one column per "
                f"reference, shape {expected}, but returned shape {distances.shape}."
            )
        if not np.isfinite(distances).all():
            raise ValueError("distance(X, references) returned NaN or infinity.")
        # A cosine distance of a vector to itself can round to just below zero.
        if distances.min() < -1e-6 * (distances.max() if distances.max() > 0 else 1):
            raise ValueError("distance(X, references) returned a negative distance.")
        check_magnitude("the result of distance(X, references)", distances)
        return distances


def _surface_basis(side: int) -> Floats:
    """Orthonormal polynomial surfaces on a square, without brightness and tilt."""
    curves, _ = np.linalg.qr(
        legendre.legvander(np.linspace(-1, 1, side), min(_SURFACE_DEGREE, side - 1))
    )
    surfaces = [
        np.outer(down, across).ravel()
        for i, down in enumerate(curves.T)
        for j, across in enumerate(curves.T)
        if 2 <= i + j <= _SURFACE_DEGREE
    ]
    return np.column_stack(surfaces)
