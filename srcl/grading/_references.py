"""The references as solver atoms, and images as queries against them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from srcl.grading._distances import Floats, SquaredDistances
from srcl.solvers._gram import Gram


@dataclass(frozen=True)
class Queries:
    """A batch of images, with one column per reference in all but `signals`."""

    signals: Floats
    correlations: Floats
    squared_distances: Floats
    squared_euclidean: Floats

    def against(self, references: NDArray[np.intp], rows: slice = slice(None)) -> Queries:
        return Queries(
            self.signals[rows],
            self.correlations[rows].take(references, axis=1),
            self.squared_distances[rows].take(references, axis=1),
            self.squared_euclidean[rows].take(references, axis=1),
        )

    def neighborhoods(self, size: int) -> Iterator[tuple[NDArray[np.intp], Queries]]:
        """For each image, its nearest references and the query against them alone."""
        for row, (signal, squared) in enumerate(
            zip(self.signals, self.squared_euclidean, strict=True)
        ):
            last = np.partition(squared, size - 1)[size - 1]
            # Rounding must not break a tie for the last place: it differs between batchings.
            slack = 1e-12 * (last + signal @ signal)
            near = np.flatnonzero(squared <= last + slack)
            is_tied = squared[near] >= last - slack
            references = np.sort(near[np.argsort(is_tied, kind="stable")[:size]])
            yield references, self.against(references, slice(row, row + 1))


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

    def query(self, X: Floats) -> Queries:
        signals = self._as_signals(X)
        return self._queries(X, signals, self.gram.correlate(signals))

    def query_own(self, rows: NDArray[np.intp]) -> Queries:
        """Some of the references as queries, read from the Gram matrix where it is stored."""
        signals, matrix = self.gram.atoms[rows], self.gram.matrix
        correlations = self.gram.correlate(signals) if matrix is None else matrix[rows]
        return self._queries(self._features[rows], signals, correlations)

    def _as_signals(self, X: Floats) -> Floats:
        if not self._constant and not self._center.any():
            return X
        signals = np.empty((len(X), X.shape[1] + 1))
        np.subtract(X, self._center, out=signals[:, :-1])
        signals[:, -1] = self._constant
        return signals

    def _queries(self, X: Floats, signals: Floats, correlations: Floats) -> Queries:
        squared = -2 * correlations
        squared += self.gram.diagonal
        squared += np.einsum("ij,ij->i", signals, signals)[:, None]
        np.maximum(squared, 0, out=squared)
        return Queries(signals, correlations, self._distances(X, squared), squared)
