"""The references as solver atoms, and images as queries against them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from srcl.grading.coding._distances import Floats, SquaredDistances
from srcl.grading.coding._weights import Problem
from srcl.solvers._gram import Gram

# Bounds the Gram matrices that a batch holds, where each image has its own.
_MOST_GRAM_VALUES = 2**21
# With more features than this, a Gram matrix takes longer to compute than a path does to trace.
_MOST_FEATURES_TO_RECOMPUTE = 50
_MOST_KEPT_ATOMS = 400
# Bounds the copy of the images' features that each part makes.
_MOST_SIGNAL_VALUES = 2**23


@dataclass(frozen=True)
class Queries:
    """Some images, and how they relate to the references that they are to be coded on."""

    signals: Floats
    correlations: Floats
    squared_distances: Floats
    squared_euclidean: Floats
    columns: NDArray[np.intp] | None = None
    """Those references: one row for all of the images, or one for each. None is the whole set."""

    def restricted(
        self, n_neighbors: int | None, among: NDArray[np.intp] | None = None
    ) -> Iterator[Queries]:
        """Yield the images in order, in parts, each image against its nearest references alone."""
        if among is not None and (n_neighbors is None or n_neighbors >= len(among)):
            yield self._against(among[None], slice(None))
        elif n_neighbors is None:
            yield self
        else:
            rows = range(len(self.signals))
            nearest = np.array([self._nearest(row, n_neighbors, among) for row in rows])
            size = max(_MOST_GRAM_VALUES // n_neighbors**2, 1)
            for part in (slice(start, start + size) for start in rows[::size]):
                yield self._against(nearest[part], part)

    def _against(self, columns: NDArray[np.intp], rows: slice) -> Queries:
        correlations, distances, euclidean = (
            np.take_along_axis(values[rows], columns, axis=1)
            for values in (self.correlations, self.squared_distances, self.squared_euclidean)
        )
        return Queries(self.signals[rows], correlations, distances, euclidean, columns)

    def _nearest(self, row: int, size: int, among: NDArray[np.intp] | None) -> NDArray[np.intp]:
        signal, squared = self.signals[row], self.squared_euclidean[row]
        squared = squared if among is None else squared[among]
        last = np.partition(squared, size - 1)[size - 1]
        # Rounding must not break a tie for the last place: it differs between batchings.
        slack = 1e-12 * (last + signal @ signal)
        near = np.flatnonzero(squared <= last + slack)
        is_tied = squared[near] >= last - slack
        nearest = np.sort(near[np.argsort(is_tied, kind="stable")[:size]])
        return nearest if among is None else among[nearest]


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

    def query(
        self, X: Floats, n_neighbors: int | None, among: NDArray[np.intp] | None
    ) -> Iterator[Queries]:
        """Yield the images in order, in parts, each against the references that it is coded on."""
        size = max(min(self.gram.batch_size, _MOST_SIGNAL_VALUES // X.shape[1]), 1)
        for start in range(0, len(X), size):
            part = X[start : start + size]
            signals = self._as_signals(part)
            queries = self._queries(part, signals, self.gram.correlate(signals))
            yield from queries.restricted(n_neighbors, among)

    def query_own(self, rows: NDArray[np.intp]) -> Queries:
        """Some of the references as queries, read from the Gram matrix where it is stored."""
        signals, matrix = self.gram.atoms[rows], self.gram.matrix
        correlations = self.gram.correlate(signals) if matrix is None else matrix[rows]
        return self._queries(self._features[rows], signals, correlations)

    def problem(self, queries: Queries, grades: Floats, grams: list[Gram] | None = None) -> Problem:
        """Join queries to their references. `grams` are those of an earlier problem of the same."""
        if queries.columns is None:
            grams, grades = [self.gram], grades[None]
        else:
            grams = grams or [self.gram.subset(columns) for columns in queries.columns]
            grades = grades[queries.columns]
        images = queries.signals, queries.correlations, queries.squared_distances
        return Problem.of(grams, grades, *images)

    def is_worth_keeping(self, grams: list[Gram]) -> bool:
        """Tell whether these Gram matrices are slow to make again, and small enough to hold."""
        is_slow = self.gram.matrix is None and self.gram.n_features > _MOST_FEATURES_TO_RECOMPUTE
        return is_slow and grams[0].n_atoms <= _MOST_KEPT_ATOMS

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
