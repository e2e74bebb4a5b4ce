"""A fitted regressor at work: images in, batch by batch, and grades or explanations out."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from srcl.grading.coding._alternation import Trace, alternate, read_grades, solve_unconstrained
from srcl.grading.coding._distances import Floats
from srcl.grading.coding._references import Queries, ReferenceSet
from srcl.grading.coding._weights import Batch, Coder, Objective
from srcl.grading.explanation import Explanation

# Bounds the copy of the images' features that each batch makes.
_MOST_BATCH_VALUES = 2**23


class _Coded(NamedTuple):
    """Some of the images, with their weights before the constraint, and their run."""

    rows: slice
    queries: Queries
    batch: Batch
    initial_weights: Floats
    trace: Trace


@dataclass(frozen=True)
class Predictor:
    references: ReferenceSet
    grades: Floats
    objective: Objective
    range_penalty: float
    iterations: int
    tol: float
    readout: str
    n_neighbors: int | None
    n_jobs: int | None

    def predict(self, features: Floats) -> Floats:
        grades = np.empty(len(features))
        for coded in self._run(features):
            grades[coded.rows] = coded.trace.history(self.readout)[:, -1]
        return grades

    def explain(self, features: Floats, familiar_distance: float) -> Explanation:
        n = len(features)
        weights, initial_weights = np.zeros((2, n, len(self.grades)))
        history, raw_grades = np.empty((n, self.iterations + 1)), np.empty(n)
        degenerate, unfamiliar = np.empty((2, n), dtype=bool)
        for rows, queries, batch, initial, trace in self._run(features):
            cells = rows if queries.columns is None else (np.arange(n)[rows, None], queries.columns)
            weights[cells], initial_weights[cells] = trace.weights, initial
            history[rows] = trace.history(self.readout)
            raw_grades[rows] = read_grades(initial, batch).linear
            degenerate[rows] = trace.degenerate(self.readout)
            unfamiliar[rows] = np.sqrt(queries.squared_euclidean.min(axis=1)) > familiar_distance
        return Explanation(
            grades=history[:, -1].copy(),
            weights=weights,
            initial_weights=initial_weights,
            reference_grades=self.grades.copy(),
            history=history,
            raw_grades=raw_grades,
            degenerate=degenerate,
            unfamiliar=unfamiliar,
        )

    def _run(self, features: Floats) -> Iterator[_Coded]:
        coder, done = Coder(self.objective, self.n_jobs), 0
        for queries in self._queries(features):
            batch = self.references.batch(queries, self.grades)
            initial = solve_unconstrained(coder, batch)
            trace = alternate(
                coder,
                batch,
                initial,
                range_penalty=self.range_penalty,
                iterations=self.iterations,
                tol=self.tol,
            )
            yield _Coded(slice(done, done + len(initial)), queries, batch, initial, trace)
            done += len(initial)
        if coder.n_unconverged:
            warnings.warn(
                f"The sparse group solver reached its iteration limit {coder.n_unconverged} "
                "time(s), so some grades are approximate. Raise distance_penalty or l1_penalty.",
                ConvergenceWarning,
                stacklevel=4,
            )

    def _queries(self, features: Floats) -> Iterator[Queries]:
        most = min(self.references.gram.batch_size, _MOST_BATCH_VALUES // features.shape[1])
        size = max(most, 1)
        for start in range(0, len(features), size):
            queries = self.references.query(features[start : start + size])
            yield from queries.restricted(self.n_neighbors)
