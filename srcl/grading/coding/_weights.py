"""The weight step (eq. 14): each method as a call to one batched solver."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from srcl._runtime import run_tasks
from srcl.grading.coding._distances import Floats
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


@dataclass(frozen=True)
class Problem:
    """Images, and the references that they are coded on.

    The first four have one entry for all of the images, or one for each.
    """

    grams: list[Gram]
    grades: Floats
    middles: Floats
    """The median of the grades."""
    bounds: Floats
    """The lowest and the highest of them."""
    signals: Floats
    correlations: Floats
    squared_distances: Floats

    @classmethod
    def of(cls, grams: list[Gram], grades: Floats, *images: Floats) -> Problem:
        bounds = np.column_stack([grades.min(axis=1), grades.max(axis=1)])
        return cls(grams, grades, np.median(grades, axis=1), bounds, *images)

    def take(self, is_kept: NDArray[np.bool_]) -> Problem:
        images = (
            each[is_kept] for each in (self.signals, self.correlations, self.squared_distances)
        )
        if len(self.grams) == 1:
            return Problem(self.grams, self.grades, self.middles, self.bounds, *images)
        references = (each[is_kept] for each in (self.grades, self.middles, self.bounds))
        return Problem(list(compress(self.grams, is_kept)), *references, *images)


@dataclass
class Coder:
    """Finds the weights of one objective."""

    objective: Objective
    n_jobs: int | None = None
    n_unconverged: int = 0

    def solve(self, problem: Problem, diagonals: Floats, start: Floats | None = None) -> Floats:
        is_shared = len(problem.grams) == 1

        def solve_on(index: int) -> tuple[Floats, int]:
            rows = slice(None) if is_shared else slice(index, index + 1)
            gram, correlations = problem.grams[index], problem.correlations[rows]
            if self.objective.method == "ssgl":
                first = None if start is None else start[rows]
                grades = problem.grades[index]
                return self._solve_sparse_group(gram, grades, correlations, diagonals[rows], first)
            if self.objective.method == "llc" and not self.objective.positive:
                return solve_ridge(gram, problem.signals[rows], correlations, diagonals[rows]), 0
            return self._solve_lars(gram, correlations, diagonals[rows]), 0

        solved = run_tasks(solve_on, range(len(problem.grams)), self.n_jobs)
        self.n_unconverged += sum(count for _, count in solved)
        return solved[0][0] if is_shared else np.vstack([weights for weights, _ in solved])

    def _solve_lars(self, gram: Gram, correlations: Floats, diagonals: Floats) -> Floats:
        # Non-negative ridge regression is the end of the non-negative lasso's path.
        return solve_lars(
            gram,
            correlations,
            diagonals,
            penalty=self.objective.l1_penalty / 2,
            max_steps=None if self.objective.method == "llc" else self.objective.lars_steps,
            positive=self.objective.positive,
            n_jobs=self.n_jobs,
        )

    def _solve_sparse_group(
        self,
        gram: Gram,
        grades: Floats,
        correlations: Floats,
        diagonals: Floats,
        start: Floats | None,
    ) -> tuple[Floats, int]:
        bands = grade_bands(grades, self.objective.n_grade_bands)
        result = solve_sparse_group(
            gram,
            correlations,
            diagonals,
            Groups.from_labels(bands, np.sqrt(np.bincount(bands))),
            l1_penalty=self.objective.l1_penalty / 2,
            group_penalty=self.objective.group_penalty / 2,
            start=start,
            positive=self.objective.positive,
            n_jobs=self.n_jobs,
        )
        return result.weights, int(np.count_nonzero(~result.converged))


def grade_bands(grades: Floats, n_bands: int) -> NDArray[np.intp]:
    """Cut the grades' range into equal bands, and number those that hold a reference."""
    position = (grades - grades.min()) / (np.ptp(grades) or 1.0)
    # The nudge keeps a grade on a boundary in the same band whatever its units.
    bands = np.minimum(np.floor(position * n_bands + 1e-9), n_bands - 1)
    return np.unique(bands, return_inverse=True)[1]
