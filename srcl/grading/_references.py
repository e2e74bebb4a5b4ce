"""The references as solver atoms, and images as queries against them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from srcl.grading._distances import Floats, SquaredDistances
from srcl.solvers._gram import Gram


@dataclass(frozen=True)
class Queries:
    """A batch of images, with one column per reference in the last two arrays."""

    signals: Floats
    correlations: Floats
    squared_distances: Floats

    def against(self, references: NDArray[np.intp]) -> Queries:
        return Queries(
            self.signals,
            self.correlations.take(references, axis=1),
            self.squared_distances.take(references, axis=1),
        )


class ReferenceSet:
    """One Gram matrix for every image, penalty and fold.

    The sum penalty ``mu (1 - sum(w))^2`` is the squared residual of one more
    feature, whose value is ``sqrt(mu)`` for the references and the images alike.
    """

    def __init__(
        self, features: Floats, center: Floats, sum_penalty: float, distances: SquaredDistances
    ) -> None:
        self._features = features
        self._center = center
        self._constant = sum_penalty**0.5
        self._distances = distances
        self.gram = Gram(self._as_signals(features))

    def query(self, X: Floats) -> tuple[Queries, Floats]:
        """The queries, and each image's Euclidean distance to its nearest reference."""
        signals = self._as_signals(X)
        correlations = self.gram.correlate(signals)
        euclidean = self._squared_euclidean(signals, correlations)
        queries = Queries(signals, correlations, self._distances(X, euclidean))
        return queries, np.sqrt(euclidean.min(axis=1))

    def query_own(self, rows: NDArray[np.intp]) -> Queries:
        """Some of the references as queries, read from the Gram matrix where it is stored."""
        signals, matrix = self.gram.atoms[rows], self.gram.matrix
        correlations = self.gram.correlate(signals) if matrix is None else matrix[rows]
        euclidean = self._squared_euclidean(signals, correlations)
        return Queries(signals, correlations, self._distances(self._features[rows], euclidean))

    def _as_signals(self, X: Floats) -> Floats:
        if not self._constant and not self._center.any():
            return X
        signals = np.empty((len(X), X.shape[1] + 1))
        np.subtract(X, self._center, out=signals[:, :-1])
        signals[:, -1] = self._constant
        return signals

    def _squared_euclidean(self, signals: Floats, correlations: Floats) -> Floats:
        squared = -2 * correlations
        squared += self.gram.diagonal
        squared += np.einsum("ij,ij->i", signals, signals)[:, None]
        return np.maximum(squared, 0, out=squared)
