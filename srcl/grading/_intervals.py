"""Conformal intervals from out-of-fold errors."""

from __future__ import annotations

import math

import numpy as np

from srcl.grading._distances import Floats
from srcl.grading._folds import Fold


def calibration_errors(folds: list[Fold], grades: Floats, errors: Floats) -> Floats:
    """The sorted absolute errors that set the intervals' width.

    Intervals are cut to the references' range, so they miss any grade outside
    it. To allow for that, such a grade counts as the worst error seen.
    """
    outside = [
        (grades[fold.test] < grades[fold.train].min())
        | (grades[fold.test] > grades[fold.train].max())
        for fold in folds
    ]
    return np.sort(np.where(np.concatenate(outside), errors.max(), errors))


def conformal_intervals(
    grades: Floats, errors: Floats, confidence: float, reference_grades: Floats
) -> Floats:
    rank = max(1, math.ceil((len(errors) + 1) * confidence - 1e-9))
    half_width = errors[rank - 1] if rank <= len(errors) else np.inf
    ends = np.column_stack([grades - half_width, grades + half_width])
    return np.clip(ends, reference_grades.min(), reference_grades.max())
