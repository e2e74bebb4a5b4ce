"""The alternation between weights (eq. 14) and grade (eq. 15), over a batch of images."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from srcl.grading.coding._distances import Floats
from srcl.grading.coding._weights import Coder, Problem
from srcl.grading.tuning._choice import heaviest_share

READOUTS = ("auto", "linear", "squared")

# sum(w) as a share of sum(|w|): where eq. 9 is mostly noise, and where it is 0 / 0.
_UNRELIABLE_SUM = 1e-2
_VANISHED_SUM = 1e-10


class Readouts(NamedTuple):
    """Both ways to turn weights into a grade, with one value per image."""

    linear: Floats
    """Eq. 9, not clipped; eq. 20 where the weights sum to zero."""
    squared: Floats
    """Eq. 20; the median grade where all weights are zero."""
    empty: NDArray[np.bool_]
    cancelling: NDArray[np.bool_]


@dataclass(frozen=True)
class Trace:
    """One run. `linear`, `squared` and `sparsity` have a column for the start and each round."""

    weights: Floats
    initial_weights: Floats
    raw_grades: Floats
    linear: Floats
    squared: Floats
    last: Readouts
    sparsity: Floats

    def history(self, readout: str) -> Floats:
        """Column t is the answer of a run that stops after t iterations."""
        if readout == "auto":
            return np.hstack([self.linear[:, :1], self.squared[:, 1:]])
        return self.linear if readout == "linear" else self.squared

    def degenerate(self, readout: str) -> NDArray[np.bool_]:
        ends_linear = readout == "linear" or (readout == "auto" and self.linear.shape[1] == 1)
        return self.last.cancelling if ends_linear else self.last.empty


def read_grades(weights: Floats, problem: Problem) -> Readouts:
    middle = problem.middles
    offsets = problem.grades - middle[:, None]
    sizes = np.abs(weights)
    mass = sizes.sum(axis=1)
    empty = mass == 0
    # Shares of the mass, as tiny weights would vanish when squared.
    sizes /= np.where(empty, 1, mass)[:, None]
    energy = np.square(sizes, out=sizes).sum(axis=1)
    squared = middle + np.einsum("ij,ij->i", sizes, offsets) / np.where(empty, 1, energy)
    total, moment = weights.sum(axis=1), np.einsum("ij,ij->i", weights, offsets)
    vanished = np.abs(total) <= _VANISHED_SUM * mass
    linear = np.where(vanished, squared, middle + moment / np.where(vanished, 1, total))
    return Readouts(linear, squared, empty, total <= _UNRELIABLE_SUM * mass)


def solve_unconstrained(coder: Coder, problem: Problem) -> Floats:
    return coder.solve(problem, coder.objective.distance_penalty * problem.squared_distances)


def alternate(
    coder: Coder,
    problem: Problem,
    initial_weights: Floats,
    *,
    range_penalty: float,
    iterations: int,
    tol: float,
) -> Trace:
    """Run the range iterations, solving again only for images whose grade still moves."""
    weights = initial_weights.copy() if iterations else initial_weights
    linear, squared, sparsity = np.empty((3, len(weights), iterations + 1))
    rows, latest = np.arange(len(weights)), initial_weights

    def record(step: int) -> Readouts:
        found = read_grades(latest, problem)
        linear[rows, step:] = np.clip(found.linear, *problem.bounds.T)[:, None]
        squared[rows, step:] = np.clip(found.squared, *problem.bounds.T)[:, None]
        sparsity[rows, step:] = heaviest_share(latest)[:, None]
        return found

    last = record(0)
    raw_grades = last.linear.copy()
    estimate = linear[:, 0]
    for step in range(1, iterations + 1):
        diagonals = np.square(estimate[:, None] - problem.grades)
        diagonals *= range_penalty
        diagonals += coder.objective.distance_penalty * problem.squared_distances
        weights[rows] = latest = coder.solve(problem, diagonals, latest)
        current = record(step)
        for whole, part in zip(last, current, strict=True):
            whole[rows] = part

        moving = np.abs(current.squared - estimate) > tol * np.ptp(problem.bounds, axis=1)
        estimate = current.squared
        if step == iterations or not moving.any():
            break
        if not moving.all():
            rows, estimate, latest = rows[moving], estimate[moving], latest[moving]
            problem = problem.take(moving)
    return Trace(weights, initial_weights, raw_grades, linear, squared, last, sparsity)
