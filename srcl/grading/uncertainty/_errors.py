"""A model of the errors: where the manual grade lies round a predicted one, and how widely."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from srcl.grading._grades import nearest_class
from srcl.grading.coding._distances import Floats
from srcl.grading.tuning._folds import Indices
from srcl.grading.uncertainty._held_out import HeldOut
from srcl.grading.uncertainty._neighbors import ReferenceSpace

_N_NEIGHBORS = 20
# The slope of manual on predicted grades is taken to be 1, give or take this, until errors tell.
_SLOPE_DEVIATION = 0.3
# Widths follow the errors by half when there are this many of them.
_PRIOR_ERRORS = 30
# A line through the signs can reach zero, and no image is that sure.
_NARROWEST = 0.3
# A predicted grade is pulled toward the common ones, so an interval round it misses the rare.
# At 1 an interval would undo all of that pull and hold at every grade, but be half as wide again.
_PULL_UNDONE = 0.5
_N_SIGNS_IN_GRADE = 2


@dataclass(frozen=True, eq=False)
class ErrorModel:
    """A line for the manual grade, and one from an image's signs to the size of its error."""

    pivot: float
    level: float
    slope: float
    interval_slope: float
    below: float
    above: float
    signs_mean: Floats
    signs_scale: Floats
    signs_weights: Floats

    @classmethod
    def fit(cls, manual: Floats, predicted: Floats, signs: Floats) -> ErrorModel:
        n, pivot = len(manual), float(predicted.mean())
        level = pivot + float(np.mean(manual - predicted)) * n / (n + _PRIOR_ERRORS)
        x, y = predicted - pivot, manual - manual.mean()
        prior = float(np.mean((y - x) ** 2)) / _SLOPE_DEVIATION**2
        slope = max(float((x @ y + prior) / (x @ x + prior)), 0.0) if x @ x + prior else 1.0
        residuals = manual - level - slope * x
        unexplained = min(float(residuals @ residuals / (y @ y)), 1.0) if y @ y else 1.0
        interval_slope = slope / (1 - _PULL_UNDONE * unexplained)

        mean, scale = signs.mean(axis=0), signs.std(axis=0)
        scale = np.where(scale > 1e-9 * np.abs(mean), scale, np.inf)
        design = (signs - mean) / scale
        sizes = np.abs(residuals) / (np.abs(residuals).mean() or 1.0)
        ridge = _PRIOR_ERRORS * np.eye(design.shape[1])
        weights = np.linalg.solve(design.T @ design + ridge, design.T @ (sizes - 1))
        model = cls(pivot, level, float(slope), float(interval_slope), 1, 1, mean, scale, weights)

        misses = (manual - model.interval_center(predicted)) / model.scatter(signs)
        usual = np.abs(misses).mean() or 1.0
        below, above = (
            float(side.sum() / usual + _PRIOR_ERRORS) / (len(side) + _PRIOR_ERRORS)
            for side in (-misses[misses < 0], misses[misses > 0])
        )
        return replace(model, below=below, above=above)

    def expected(self, predicted: Floats) -> Floats:
        return self.level + self.slope * (predicted - self.pivot)

    def interval_center(self, predicted: Floats) -> Floats:
        return self.level + self.interval_slope * (predicted - self.pivot)

    def scatter(self, signs: Floats) -> Floats:
        """Return each image's error to be expected, as a multiple of the usual one."""
        design = np.clip((signs - self.signs_mean) / self.signs_scale, -4, 4)
        return np.asarray(np.maximum(1 + design @ self.signs_weights, _NARROWEST))

    def standardize(self, manual: Floats, predicted: Floats, signs: Floats) -> Floats:
        """Return two rows: the signed errors, and the signed half-widths that they needed."""
        scatter = self.scatter(signs)
        misses = (manual - self.interval_center(predicted)) / scatter
        needed = misses / np.where(misses < 0, self.below, self.above)
        return np.array([(manual - self.expected(predicted)) / scatter, needed])


def own_signs(
    held_out: HeldOut, manual: Floats, space: ReferenceSpace | None, patients: Indices
) -> Floats:
    """Return what foretells the size of each held-out error, as seen from the other patients."""
    if space is None or not np.ptp(patients):
        return _signs_in_grade(held_out.predicted, held_out.predicted)
    rows = held_out.rows - space.first_row
    distances = space.distances(space.vectors[rows], rows)
    distances[patients[:, None] == patients] = np.inf
    return _all_signs(held_out.predicted, distances, held_out, manual)


def new_signs(
    predicted: Floats,
    vectors: Any,
    space: ReferenceSpace | None,
    held_out: HeldOut,
    manual: Floats,
    n_signs: int,
) -> Floats:
    """Return as many signs for new images as `own_signs` gave."""
    if space is None or n_signs == _N_SIGNS_IN_GRADE:
        return _signs_in_grade(predicted, held_out.predicted)
    distances = space.distances(space.place(vectors), held_out.rows - space.first_row)
    return _all_signs(predicted, distances, held_out, manual)


def _signs_in_grade(predicted: Floats, seen: Floats) -> Floats:
    offsets = np.clip(predicted, seen.min(), seen.max()) - seen.mean() if seen.size else predicted
    return np.column_stack([offsets, np.abs(offsets)])


def _all_signs(predicted: Floats, distances: Floats, held_out: HeldOut, manual: Floats) -> Floats:
    """Add how far the nearest references are, and how badly they were graded themselves."""
    count = int(np.clip(len(manual) // 4, 1, _N_NEIGHBORS))
    typical = np.nanmedian(np.where(np.isfinite(distances), distances, np.nan), axis=1)
    typical[typical == 0] = 1
    # Rounding error must not break ties: it differs between batchings.
    nearest = np.argsort(np.round(distances / typical[:, None], 5), kind="stable")[:, :count]
    near = np.take_along_axis(distances, nearest, axis=1)
    is_other = np.isfinite(near)
    errors = np.abs(held_out.predicted - manual)[nearest].mean(axis=1, where=is_other)
    # The logarithm keeps one remote reference from setting the scale.
    remoteness = np.log(near.mean(axis=1, where=is_other) + 0.01 * typical)
    return np.column_stack([_signs_in_grade(predicted, held_out.predicted), remoteness, errors])


def fit_ordered_logit(manual: Floats, predicted: Floats, values: Floats) -> tuple[Floats, float]:
    """Return the predicted grades at which each class is as likely as not, and the sharpness.

    Weak priors hold the cuts near the midpoints, so a class with no reference still has one.
    """
    gaps, midpoints = np.diff(values), (values[:-1] + values[1:]) / 2
    unit = float(gaps.mean())
    classes = nearest_class(manual, values)
    # A logistic curve of slope 1.7 is close to the normal one.
    start = 1.7 / max(float(np.std(manual - predicted)), 0.1 * unit)

    def unpack(parameters: Floats) -> tuple[Floats, float]:
        return np.sort(midpoints + parameters[1:] * gaps), start * math.exp(parameters[0])

    def loss(parameters: Floats) -> float:
        cuts, sharpness = unpack(parameters)
        edges = np.concatenate([[-np.inf], cuts, [np.inf]])
        lower, upper = (expit(sharpness * (predicted - edges[classes + i])) for i in (0, 1))
        return float(parameters @ parameters / 2 - np.log(lower - upper + 1e-12).sum())

    bounds = [(-5.0, 5.0)] * len(values)
    return unpack(minimize(loss, np.zeros(len(values)), bounds=bounds).x)
