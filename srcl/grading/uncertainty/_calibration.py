"""From held-out errors to intervals and chances for the manual grade."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import expit

from srcl.grading._grades import Limits, nearest_class
from srcl.grading.coding._distances import Floats
from srcl.grading.tuning._folds import Indices
from srcl.grading.uncertainty._held_out import HeldOut
from srcl.grading.uncertainty._neighbors import ReferenceSpace

_N_NEIGHBORS = 20
_N_FOLDS = 10
# The slope of manual on predicted grades is taken to be 1, give or take this, until errors tell.
_SLOPE_DEVIATION = 0.3
# Widths follow the errors by half when there are this many of them.
_PRIOR_ERRORS = 30
_NARROWEST = 0.3
# A predicted grade is pulled toward the common ones, so an interval round it misses the rare.
# At 1 an interval would undo all of that pull and hold at every grade, but be half as wide again.
_PULL_UNDONE = 0.5
# Each end of the scale is this share of the manual grades. A side of the intervals is widened
# until they miss its end at most this many times as often as they may miss overall.
_END_SHARE = 0.125
_END_MISSES = 1.75
_FEWEST_AT_AN_END = 10


@dataclass(frozen=True, eq=False)
class ErrorModel:
    """Where the manual grade lies round a predicted one, and how widely it scatters."""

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


@dataclass(frozen=True, eq=False)
class Calibration:
    """All that a model knows of its own errors. Arrays have one entry for each held-out grade."""

    held_out: HeldOut
    manual: Floats
    signs: Floats
    model: ErrorModel | None
    residuals: Floats
    half_widths: Floats
    """Sorted, in units of each image's scatter."""
    limits: Limits
    ends: tuple[Floats, ...] = ()
    """The half-widths that the lowest grades needed below, and the highest above; sorted."""
    class_cuts: Floats | None = None
    class_sharpness: float = 0.0
    fixed_width: bool = False
    """A format 1 model's intervals are centred on the grade, and `half_widths` are absolute."""

    def signs_of(self, predicted: Floats, vectors: Any, space: ReferenceSpace | None) -> Floats:
        """Return what foretells the size of each image's error."""
        if space is None or self.signs.shape[1] == 2:
            return _signs_in_grade(predicted, self.held_out.predicted)
        distances = space.distances(space.place(vectors), self.held_out.rows - space.first_row)
        return _all_signs(predicted, distances, self.held_out, self.manual)

    def intervals(self, predicted: Floats, signs: Floats, confidence: float) -> Floats:
        half_width = _conformal_quantile(self.half_widths, confidence)
        if self.model is None or self.fixed_width:
            low, high = predicted - half_width, predicted + half_width
        else:
            center = self.model.interval_center(predicted)
            share = 1 - _END_MISSES * (1 - confidence)
            for_ends = [_conformal_quantile(end, share) for end in self.ends] or [0, 0]
            below, above = (max(half_width, w) if w < np.inf else half_width for w in for_ends)
            scatter = self.model.scatter(signs)
            low = np.minimum(center - below * self.model.below * scatter, predicted)
            high = np.maximum(center + above * self.model.above * scatter, predicted)
        return np.clip(np.column_stack([low, high]), *self.limits)

    def exceedance(self, predicted: Floats, signs: Floats, threshold: float) -> Floats:
        """Smooth the share of the held-out errors that would carry a grade to the threshold."""
        assert self.model is not None
        gaps = _boundary(self.manual, threshold) - self.model.expected(predicted)
        gaps /= self.model.scatter(signs)
        # Half of Silverman's bandwidth, for a logistic kernel: its full width would blunt them.
        bandwidth = 0.28 * self.residuals.std() * len(self.residuals) ** -0.2
        if not bandwidth:
            return (gaps <= self.residuals[0]).astype(float)
        return np.array([expit((self.residuals - gap) / bandwidth).mean() for gap in gaps])

    def class_exceedance(self, predicted: Floats) -> Floats:
        """Return the chance of each class but the lowest, or of any above it."""
        assert self.class_cuts is not None
        return np.asarray(expit(self.class_sharpness * (predicted[:, None] - self.class_cuts)))


def calibrate(
    held_out: HeldOut,
    grades: Floats,
    *,
    limits: Limits,
    space: ReferenceSpace | None = None,
    groups: Indices | None = None,
    class_grades: Floats | None = None,
) -> Calibration:
    """Learn from the held-out grades. `groups` has one entry for each row of `space`."""
    manual, predicted = grades[held_out.rows], held_out.predicted
    is_open = not np.isfinite(limits).all()
    limits = (float(grades.min()), float(grades.max())) if is_open else limits
    if len(manual) < 2:
        return Calibration(held_out, manual, np.empty((0, 2)), None, manual[:0], manual[:0], limits)
    signs = _own_signs(held_out, manual, space, groups)
    # Each error is measured by a model of the errors that was fitted without it.
    folds = np.unique(held_out.rows, return_inverse=True)[1] % _N_FOLDS
    standardized = np.empty((2, len(manual)))
    for fold in np.unique(folds):
        test = folds == fold
        train = ~test if folds.any() else test
        model = ErrorModel.fit(manual[train], predicted[train], signs[train])
        standardized[:, test] = model.standardize(manual[test], predicted[test], signs[test])
    residuals, needed = standardized
    half_widths = np.abs(needed)
    if is_open:
        # Intervals stop at the references' range, so they would have missed a lone extreme.
        lone = [limit for limit in limits if np.count_nonzero(grades == limit) == 1]
        half_widths[np.isin(manual, lone)] = half_widths.max()
    model = ErrorModel.fit(manual, predicted, signs)
    found = Calibration(held_out, manual, signs, model, residuals, np.sort(half_widths), limits)
    if len(manual) * _END_SHARE >= _FEWEST_AT_AN_END:
        lowest, highest = np.quantile(manual, [_END_SHARE, 1 - _END_SHARE])
        ends = np.sort(-needed[manual <= lowest]), np.sort(needed[manual >= highest])
        found = replace(found, ends=ends)
    if class_grades is None:
        return found
    cuts, sharpness = _fit_ordered_logit(manual, predicted, class_grades)
    return replace(found, class_cuts=cuts, class_sharpness=sharpness)


def calibrate_format_1(model: Any) -> Calibration:
    """Keep an old model's intervals, and give it chances from the held-out grades that it has."""
    out_of_fold, grades = model.out_of_fold_grades_, model.reference_grades_
    rows = np.flatnonzero(np.isfinite(out_of_fold))
    limits = float(grades.min()), float(grades.max())
    held_out = HeldOut(rows, out_of_fold[rows])
    found = calibrate(held_out, grades, limits=limits, class_grades=model.class_grades_)
    return replace(found, half_widths=model.calibration_errors_, fixed_width=True)


def absolute_errors(held_out: HeldOut, grades: Floats) -> Floats:
    return np.sort(np.abs(held_out.predicted - grades[held_out.rows]))


def _conformal_quantile(ordered: Floats, share: float) -> float:
    """Return what a new value stays under with this chance; infinity if too few are known."""
    rank = max(1, math.ceil((len(ordered) + 1) * share - 1e-9))
    return float(ordered[rank - 1]) if rank <= len(ordered) else math.inf


def _own_signs(
    held_out: HeldOut, manual: Floats, space: ReferenceSpace | None, groups: Indices | None
) -> Floats:
    if space is not None:
        rows = held_out.rows - space.first_row
        patients = rows if groups is None else groups[rows]
        if np.ptp(patients):
            distances = space.distances(space.vectors[rows], rows)
            distances[patients[:, None] == patients] = np.inf
            return _all_signs(held_out.predicted, distances, held_out, manual)
    return _signs_in_grade(held_out.predicted, held_out.predicted)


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


def _boundary(manual: Floats, threshold: float) -> float:
    """Where grades go in steps, all that is nearer to the step at the threshold reaches it."""
    steps = np.unique(manual)
    if not 2 <= len(steps) <= len(manual) / 2:
        return threshold
    step = float(np.median(np.diff(steps)))
    position = (steps - steps[0]) / step
    if np.abs(position - position.round()).max() > 1e-4:
        return threshold
    return float(steps[0] + step * (math.ceil((threshold - steps[0]) / step - 1e-4) - 0.5))


def _fit_ordered_logit(manual: Floats, predicted: Floats, values: Floats) -> tuple[Floats, float]:
    """Return the predicted grades at which each class is as likely as not, and the sharpness.

    Weak priors hold the cuts near the midpoints, so a class with no reference still has one.
    """
    from scipy.optimize import minimize  # Slow to import, and grading never needs it.

    gaps, midpoints = np.diff(values), (values[:-1] + values[1:]) / 2
    unit = float(gaps.mean())
    classes = nearest_class(manual, values)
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
