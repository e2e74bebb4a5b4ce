"""The weight step (eq. 14): each method as a call to one batched solver."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from srcl.grading._distances import Floats
from srcl.solvers._gram import Gram
from srcl.solvers._group import Groups, solve_sparse_group
from srcl.solvers._lars import solve_lars
from srcl.solvers._ridge import solve_ridge

METHODS = ("llc", "sc", "sdc", "ssgl")


@dataclass(frozen=True)
class Objective:
    """The terms of eq. 13 other than the range constraint, in the paper's scaling."""

    method: str
    distance_penalty: float
    l1_penalty: float
    group_penalty: float
    lars_steps: int | None
    n_grade_bands: int
    positive: bool


@dataclass
class Coder:
    """Finds the weights of one objective on one set of graded references."""

    gram: Gram
    grades: Floats
    objective: Objective
    n_jobs: int | None
    n_unconverged: int = 0

    def solve(
        self, signals: Floats, correlations: Floats, diagonals: Floats, start: Floats | None = None
    ) -> Floats:
        objective = self.objective
        if objective.method == "ssgl":
            return self._solve_sparse_group(correlations, diagonals, start)
        if objective.method == "llc" and not objective.positive:
            return solve_ridge(self.gram, signals, correlations, diagonals)
        # Non-negative ridge regression is the end of the non-negative lasso's path.
        return solve_lars(
            self.gram,
            correlations,
            diagonals,
            penalty=objective.l1_penalty / 2,
            max_steps=None if objective.method == "llc" else objective.lars_steps,
            positive=objective.positive,
            n_jobs=self.n_jobs,
        )

    def _solve_sparse_group(
        self, correlations: Floats, diagonals: Floats, start: Floats | None
    ) -> Floats:
        bands = grade_bands(self.grades, self.objective.n_grade_bands)
        result = solve_sparse_group(
            self.gram,
            correlations,
            diagonals,
            Groups.from_labels(bands, np.sqrt(np.bincount(bands))),
            l1_penalty=self.objective.l1_penalty / 2,
            group_penalty=self.objective.group_penalty / 2,
            start=start,
            positive=self.objective.positive,
            n_jobs=self.n_jobs,
        )
        self.n_unconverged += int(np.count_nonzero(~result.converged))
        return result.weights


def grade_bands(grades: Floats, n_bands: int) -> NDArray[np.intp]:
    """Cut the grades' range into equal bands, and number those that hold a reference."""
    position = (grades - grades.min()) / (np.ptp(grades) or 1.0)
    # The nudge keeps a grade on a boundary in the same band whatever its units.
    bands = np.minimum(np.floor(position * n_bands + 1e-9), n_bands - 1)
    return np.unique(bands, return_inverse=True)[1]
