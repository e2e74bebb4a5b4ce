"""The regressor of an adapted model."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.metaestimators import available_if

from srcl.grading._grades import Limits
from srcl.grading._pipelines import can_explain, explain, transform, with_threads
from srcl.grading.coding._distances import Floats
from srcl.grading.explanation import Explanation


class AdaptedRegressor(RegressorMixin, BaseEstimator):
    """The weighted mean of an older model, put on the local scale, and one of the local grades.

    A grade is ``(1 - local_share) * (offset + slope * old) + local_share * local``. The references
    are the older model's, with their grades on the local scale, and then the local ones.
    """

    older_: Any
    local_: Any
    scalers_: list[Any]
    offset_: float
    slope_: float
    local_share_: float
    limits_: Limits
    reference_grades_: Floats

    def __init__(self, n_jobs: int | None = None) -> None:
        self.n_jobs = n_jobs

    def predict(self, X: ArrayLike) -> Floats:
        older, local = (with_threads(part, self.n_jobs) for part in (self.older_, self.local_))
        return self._mix(np.ravel(older.predict(X)), local.predict(transform(self.scalers_, X)))

    @available_if(lambda self: can_explain(self.older_))
    def explain(self, X: ArrayLike) -> Explanation:
        old = explain(self.older_, X, self.n_jobs)
        new = explain(self.local_, transform(self.scalers_, X), self.n_jobs)
        share, grades = self.local_share_, self._mix(old.grades, new.grades)
        return Explanation(
            grades=grades,
            weights=np.hstack([(1 - share) * old.weights, share * new.weights]),
            initial_weights=np.hstack(
                [(1 - share) * old.initial_weights, share * new.initial_weights]
            ),
            reference_grades=self.reference_grades_.copy(),
            history=grades[:, None].copy(),
            raw_grades=self._mix(old.raw_grades, new.raw_grades),
            degenerate=new.degenerate if share > 0.5 else old.degenerate,
            unfamiliar=old.unfamiliar & new.unfamiliar,
        )

    def rescale(self, old: Floats) -> Floats:
        return np.clip(self.offset_ + self.slope_ * old, *self.limits_)

    def _mix(self, old: Floats, local: Floats) -> Floats:
        share = self.local_share_
        return np.clip((1 - share) * self.rescale(old) + share * local, *self.limits_)
