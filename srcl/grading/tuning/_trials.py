"""Trials of settings on held-out references. One run gives every count and both readouts."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from srcl._runtime import effective_n_jobs, run_tasks
from srcl.grading.coding._alternation import alternate, solve_unconstrained
from srcl.grading.coding._distances import Floats
from srcl.grading.coding._references import Queries, ReferenceSet
from srcl.grading.coding._weights import Coder, Objective
from srcl.grading.tuning._folds import TuningFold
from srcl.solvers._gram import MOST_BLAS_CALLERS, Gram

_READOUTS = ("linear", "squared")
_ROWS_PER_TASK = 48
# Weights on more references than this take too much memory to keep for the next trial.
_MOST_KEPT_WEIGHTS = 1000


class Settings(NamedTuple):
    objective: Objective
    range_penalty: float = 0.0
    range_iterations: int = 0


class Candidate(NamedTuple):
    trial: Settings
    readout: str

    def parameters(self) -> dict[str, Any]:
        objective, range_penalty, range_iterations = self.trial
        return {
            "method": objective.method,
            "distance_penalty": objective.distance_penalty,
            "l1_penalty": objective.l1_penalty,
            "group_penalty": objective.group_penalty,
            "lars_steps": objective.lars_steps,
            "range_penalty": range_penalty,
            "range_iterations": range_iterations,
            "readout": self.readout,
        }


Results = dict[Candidate, Floats]
"""Two rows for each candidate: the held-out references' grades, and their weights' sparsity."""


@dataclass
class _FoldPart:
    """Some held-out references of one fold, with what their next trials can use again."""

    queries: Queries
    grams: list[Gram] | None = None
    initial_weights: dict[Objective, Floats] = field(default_factory=dict)


class HeldOutRuns:
    """Grades each fold's test rows from its training rows, fold after fold."""

    def __init__(
        self,
        references: ReferenceSet,
        grades: Floats,
        folds: list[TuningFold],
        *,
        n_neighbors: int | None,
        tol: float,
        n_jobs: int | None,
    ) -> None:
        self._references, self._grades, self._tol = references, grades, tol
        self._n_threads = min(effective_n_jobs(n_jobs), MOST_BLAS_CALLERS)
        self._tasks = [
            _FoldPart(queries)
            for fold in folds
            for queries in _queries(references, fold, n_neighbors)
        ]

    def run(self, trials: Iterable[Settings], *, is_last: bool = False) -> Results:
        """Return the candidates of these trials, and of the same with fewer iterations."""
        longest: dict[tuple[Objective, float], Settings] = {}
        for trial in trials:
            longest[trial[:2]] = max(trial, longest.get(trial[:2], trial), key=lambda t: t[2])
        if not longest:
            return {}
        parts = run_tasks(
            lambda task: dict(self._run(task, longest.values(), is_last)),
            self._tasks,
            self._n_threads,
        )
        return {key: np.hstack([part[key] for part in parts]) for key in parts[0]}

    def _run(
        self, task: _FoldPart, trials: Iterable[Settings], is_last: bool
    ) -> Iterator[tuple[Candidate, Floats]]:
        problem = self._references.problem(task.queries, self._grades, task.grams)
        if not is_last and self._references.is_worth_keeping(problem.grams):
            task.grams = problem.grams
        known = task.initial_weights if problem.grades.shape[1] <= _MOST_KEPT_WEIGHTS else {}
        for objective, penalty, iterations in trials:
            coder = Coder(objective)
            if objective not in known:
                known[objective] = solve_unconstrained(coder, problem)
            trace = alternate(
                coder,
                problem,
                known[objective],
                range_penalty=penalty,
                iterations=iterations,
                tol=self._tol,
            )
            for count in range(min(iterations, 1), iterations + 1):
                for readout in _READOUTS:
                    result = np.array([trace.history(readout)[:, count], trace.sparsity[:, count]])
                    yield Candidate(Settings(objective, penalty, count), readout), result


def _queries(
    references: ReferenceSet, fold: TuningFold, n_neighbors: int | None
) -> Iterator[Queries]:
    size = min(references.gram.batch_size, _ROWS_PER_TASK)
    for start in range(0, len(fold.test), size):
        queries = references.query_own(fold.test[start : start + size])
        yield from queries.restricted(n_neighbors, among=fold.train)
