"""The search for settings: cheap candidates first, and costly ones only where they may win."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from srcl.grading.coding._distances import Floats
from srcl.grading.coding._weights import Objective
from srcl.grading.tuning._choice import (
    SPARSE_ENOUGH,
    choose,
    choose_for_each_fold,
    contenders,
    is_outdone,
    least_error,
    sparsest,
)
from srcl.grading.tuning._folds import Indices, TuningFold, spread_evenly
from srcl.grading.tuning._trials import Candidate, HeldOutRuns, Results, Settings

# Past this many held-out references the search runs on a sample. Its contenders grade the rest.
MOST_SEARCHED = 400
_SAMPLE = 300

# Multiples of the "auto" penalties. A tie goes to the one that is tried first.
_DISTANCE_FACTORS = (0.03, 0.1, 0.3, 1, 3, 10, 30)
_FIRST_RUNGS = (3, 2, 4, 1, 5, 6)
_L1_FACTORS = (1, 4)
_RANGE_FACTORS = (1, 0.2, 0.04, 6)
# About fifty steps put half of the weight on six references, for a quarter of the work of 100.
_LARS_STEPS = {"sdc": (50, 100), "sc": (50, 25, 100)}
# From these shares a weak range constraint, or else a strong one, makes weights sparse enough.
_NEARLY_SPARSE = 0.375
_FAIRLY_SPARSE = 0.25
_STRONG_RANGE_FACTORS = (1, 6)
_CHEAPEST_FIRST = ("sdc", "sc", "llc", "ssgl")

Ladder = list[Objective]
"""One objective at each of the distance factors."""


@dataclass(frozen=True, eq=False)
class Leaderboard:
    """One row for each candidate, and one column for each held-out grade."""

    candidates: list[Candidate]
    grades: Floats
    errors: Floats
    sparsity: Floats
    is_simple: NDArray[np.bool_]
    rows: Indices
    patients: Indices
    folds: Indices

    def choose(self) -> int:
        return choose(self.errors, self.is_simple, self.sparsity, self.patients)

    def choose_for_each_fold(self) -> Indices:
        table = self.errors, self.is_simple, self.sparsity, self.patients
        return choose_for_each_fold(*table, self.folds)

    def best(self, is_eligible: Callable[[Candidate], bool]) -> Settings:
        eligible = np.array([is_eligible(candidate) for candidate in self.candidates])
        return self.trial(least_error(self.errors, eligible))

    def outdoes(self, errors: Floats) -> bool:
        return is_outdone(errors, self.errors[least_error(self.errors)], self.patients)

    def trial(self, row: int) -> Settings:
        return self.candidates[row].trial


class SettingsSearch:
    def __init__(
        self,
        make_trials: Callable[[list[TuningFold]], HeldOutRuns],
        folds: list[TuningFold],
        grades: Floats,
        patients: Indices,
    ) -> None:
        self._make_trials, self._folds = make_trials, folds
        self._grades, self._patients = grades, patients
        self._rows = np.concatenate([fold.test for fold in folds])
        self._fold_of = np.repeat(np.arange(len(folds)), [len(fold.test) for fold in folds])
        count = len(self._rows)
        self._searched = spread_evenly(count, count if count <= MOST_SEARCHED else _SAMPLE)
        self._trials = self._trials_on(self._searched)
        self._results: Results = {}

    def run(
        self,
        defaults: Sequence[Objective],
        *,
        l1_penalty: float,
        range_penalty: float,
        max_iterations: int,
    ) -> Leaderboard:
        """Search round each method's default objective, and round these two "auto" penalties."""
        ladders, others = _objectives(defaults, l1_penalty)
        scores = self._try_objectives(ladders, others)
        if max_iterations:
            scores = self._try_constraint(scores, range_penalty, max_iterations)
        return self._finish(scores)

    def run_only(self, trial: Settings) -> Leaderboard:
        return self._finish(self._try([trial]))

    def _try_objectives(self, ladders: list[Ladder], others: list[Objective]) -> Leaderboard:
        """Scan the first ladder, try the others at its best rung, and climb the one that leads."""
        first = [ladder[rung] for ladder in ladders[:1] for rung in _FIRST_RUNGS]
        scores = self._try(map(Settings, first + others))
        if not ladders:
            return scores
        rung = ladders[0].index(scores.best(lambda each: each.trial.objective in first).objective)
        untried = [ladder[rung] for ladder in ladders]
        while untried:
            scores = self._try(map(Settings, untried))
            leader = scores.best(lambda each: each.trial.objective not in others).objective
            [ladder] = [ladder for ladder in ladders if leader in ladder]
            rung = ladder.index(leader)
            beside = ladder[max(rung - 1, 0) : rung + 2]
            untried = [each for each in beside if not self._has_tried(Settings(each))]
        return scores

    def _try_constraint(self, plain: Leaderboard, unit: float, max_iterations: int) -> Leaderboard:
        """Try one iteration on the sparse finalists, and widen the search only where that pays."""

        def constrain(
            rows: list[int], factors: Sequence[float], iterations: int = 1
        ) -> Leaderboard:
            objectives = (plain.trial(row).objective for row in rows)
            return self._try(
                Settings(each, f * unit, iterations) for each in objectives for f in factors
            )

        def best_with(share: float) -> int:
            return sparsest(plain.errors, plain.sparsity, enough=share)

        is_squared = np.array([each.readout == "squared" for each in plain.candidates])
        finalists = [best_with(SPARSE_ENOUGH), best_with(_NEARLY_SPARSE)]
        others = [best_with(_FAIRLY_SPARSE), best_with(0), least_error(plain.errors, is_squared)]
        constrain(finalists, _RANGE_FACTORS)
        scores = constrain(others[:1], _STRONG_RANGE_FACTORS)
        if scores.sparsity[scores.choose()] < SPARSE_ENOUGH:
            scores = constrain([*others, plain.choose()], _RANGE_FACTORS)
        is_constrained = np.arange(len(scores.candidates)) >= len(plain.candidates)
        longer = scores.trial(sparsest(scores.errors, scores.sparsity, is_constrained))
        scores = self._try([longer._replace(range_iterations=max_iterations)])
        if scores.outdoes(plain.errors[least_error(plain.errors)]):
            # A path that stops at a penalty, not at a step, gains most from a strong constraint.
            objectives = (each.trial.objective for each in plain.candidates)
            by_penalty = [row for row, each in enumerate(objectives) if each.lars_steps is None]
            constrain(finalists + others, _RANGE_FACTORS, max_iterations)
            scores = constrain(by_penalty, _STRONG_RANGE_FACTORS, max_iterations)
        return scores

    def _finish(self, scores: Leaderboard) -> Leaderboard:
        """Grade the other held-out references with the candidates that may yet be chosen."""
        if len(self._searched) == len(self._rows):
            return scores
        close = contenders(scores.errors, scores.is_simple, scores.sparsity, scores.patients)
        kept = [scores.candidates[row] for row in np.union1d(close, scores.choose_for_each_fold())]
        rest = np.setdiff1d(np.arange(len(self._rows)), self._searched)
        del self._trials
        found = self._trials_on(rest).run((each.trial for each in kept), is_last=True)
        results = {
            each: np.hstack([result, found[each]])
            for each, result in self._results.items()
            if each in found
        }
        return self._score(results, np.concatenate([self._searched, rest]))

    def _has_tried(self, trial: Settings) -> bool:
        return Candidate(trial, "linear") in self._results

    def _try(self, trials: Iterable[Settings]) -> Leaderboard:
        self._results |= self._trials.run(each for each in trials if not self._has_tried(each))
        return self._score(self._results, self._searched)

    def _trials_on(self, columns: Indices) -> HeldOutRuns:
        rows, fold_of = self._rows[columns], self._fold_of[columns]
        return self._make_trials(
            [replace(fold, test=rows[fold_of == index]) for index, fold in enumerate(self._folds)]
        )

    def _score(self, results: Results, columns: Indices) -> Leaderboard:
        grades, sparsity = np.stack(list(results.values()), axis=1)
        rows = self._rows[columns]
        return Leaderboard(
            candidates=list(results),
            grades=grades,
            errors=np.abs(grades - self._grades[rows]),
            sparsity=sparsity.mean(axis=1),
            is_simple=np.array([each.trial.range_iterations <= 1 for each in results]),
            rows=rows,
            patients=self._patients[rows],
            folds=self._fold_of[columns],
        )


def _objectives(
    defaults: Sequence[Objective], l1_penalty: float
) -> tuple[list[Ladder], list[Objective]]:
    """Return the ladders, cheapest first, and the objectives that belong to none."""
    ladders, others = [], []
    for default in sorted(defaults, key=lambda each: _CHEAPEST_FIRST.index(each.method)):
        kinds = [default]
        if default.method in _LARS_STEPS:
            kinds = [replace(default, lars_steps=steps) for steps in _LARS_STEPS[default.method]]
        if default.method == "sc":
            others += kinds
            continue
        penalties = [factor * default.distance_penalty for factor in _DISTANCE_FACTORS]
        ladders += [[replace(kind, distance_penalty=each) for each in penalties] for kind in kinds]
        if default.method == "sdc":
            # With very few features, a fixed number of steps is used up on distant references.
            others += [
                replace(default, lars_steps=None, l1_penalty=factor * l1_penalty)
                for factor in _L1_FACTORS
            ]
    return ladders, others
