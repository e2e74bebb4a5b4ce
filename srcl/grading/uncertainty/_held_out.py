"""The references' grades as a model gives them when it has not seen them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone

from srcl.grading._pipelines import fit_with_groups
from srcl.grading.coding._distances import Floats
from srcl.grading.tuning._folds import Indices, TuningFold


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Rows of the references, which may repeat or be a sample, and the grade that each got."""

    rows: Indices
    predicted: Floats

    @classmethod
    def from_folds(cls, folds: list[TuningFold], predicted: list[Floats]) -> HeldOut:
        rows = np.concatenate([np.empty(0, np.intp), *(fold.test for fold in folds)])
        return cls(rows, np.concatenate([np.empty(0), *predicted]))

    def by_reference(self, n_references: int) -> Floats:
        """Return each reference's mean, or NaN if it was never held out."""
        counts = np.bincount(self.rows, minlength=n_references)
        totals = np.bincount(self.rows, self.predicted, minlength=n_references)
        return np.asarray(totals / np.where(counts, counts, np.nan))


def grade_fold(
    regressor: Any, fold: TuningFold, vectors: NDArray[Any], grades: Floats, groups: Indices | None
) -> Floats:
    known = None if groups is None else groups[fold.train]
    fitted = fit_with_groups(clone(regressor), vectors[fold.train], grades[fold.train], known)
    return np.ravel(fitted.predict(vectors[fold.test]))
