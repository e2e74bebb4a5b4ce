"""A fitted model carried to another clinic by a few of that clinic's grades."""

from __future__ import annotations

import copy
from itertools import takewhile
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import softmax
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import check_random_state

from srcl.grading._grades import Limits
from srcl.grading._pipelines import is_scaler, transform, unwrap
from srcl.grading.coding._distances import Floats
from srcl.grading.explanation import Explanation
from srcl.grading.regressor import SRCLRegressor
from srcl.grading.tuning._folds import Indices, make_folds
from srcl.grading.uncertainty._held_out import HeldOut, grade_fold
from srcl.grading.uncertainty._neighbors import ReferenceSpace

_FEWEST_GRADES = 10
# With fewer local grades than this, tuning on them follows their noise.
_FEWEST_TO_TUNE = 40
_N_FOLDS = 10

# The blends to average over, and how likely each is before any local grade is seen. Chosen on
# ORIGA's set A, for old models that were right, offset, too flat, useless, or made of generated
# discs; none of these numbers moves the error there by more than 0.002.
_LOG_SLOPES = np.linspace(-1.2, 1.2, 13)
_LOG_SLOPE_DEVIATION = 0.5
_LOCAL_SHARES = np.linspace(0, 1, 11)
_ODDS_OF_NO_CHANGE = 0.5


class Blend(NamedTuple):
    """A grade is ``(1 - local_share) * (offset + slope * old) + local_share * local``."""

    offset: float
    slope: float
    local_share: float


class AdaptedRegressor(RegressorMixin, BaseEstimator):
    """The weighted mean of an older model, put on the local scale, and one of the local grades.

    Its references are the older model's, with their grades on the local scale, then the local.
    """

    older_: Any
    local_: Any
    scalers_: list[Any]
    blend_: tuple[float, float, float]
    limits_: Limits
    reference_grades_: Floats

    def __init__(self, n_jobs: int | None = None) -> None:
        self.n_jobs = n_jobs

    def predict(self, X: ArrayLike) -> Floats:
        older, local = self._threaded(self.older_), self._threaded(self.local_)
        return self._mix(np.ravel(older.predict(X)), local.predict(transform(self.scalers_, X)))

    def explain(self, X: ArrayLike) -> Explanation:
        steps, core = unwrap(self.older_)
        old = self._threaded(core).explain(transform(steps, X))
        new = self._threaded(self.local_).explain(transform(self.scalers_, X))
        share, grades = self.blend_[2], self._mix(old.grades, new.grades)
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

    def _rescale(self, old: Floats) -> Floats:
        offset, slope, _ = self.blend_
        return np.clip(offset + slope * old, *self.limits_)

    def _mix(self, old: Floats, local: Floats) -> Floats:
        share = self.blend_[2]
        return np.clip((1 - share) * self._rescale(old) + share * local, *self.limits_)

    def _threaded(self, part: Any) -> Any:
        if self.n_jobs is None or not hasattr(part, "explain"):
            return part
        return copy.copy(part).set_params(n_jobs=self.n_jobs)


def check_enough_grades(count: int) -> None:
    if count < _FEWEST_GRADES:
        raise ValueError(
            f"Adapting needs at least {_FEWEST_GRADES} graded images, got {count}: with fewer, "
            "the new model's errors cannot be measured."
        )


def adapt_regressor(
    older: Any,
    older_grades: Floats,
    older_out_of_fold: Floats,
    vectors: NDArray[Any],
    grades: Floats,
    *,
    groups: Indices | None,
    limits: Limits,
    tuner: Any,
) -> tuple[AdaptedRegressor, HeldOut]:
    """Return the new regressor, and its held-out grades of the local references.

    `tuner` is an unfitted `SRCLRegressorCV`, which gives the local model its settings.
    """
    adapted = AdaptedRegressor(tuner.n_jobs)
    adapted.older_, adapted.limits_ = copy.copy(older), limits
    steps, core = unwrap(older)
    # Scalers make mixed units comparable. A projection would hide what is particular to a clinic.
    scalers = getattr(core, "scalers_", takewhile(is_scaler, steps))
    adapted.scalers_ = list(scalers)
    scaled = np.asarray(transform(adapted.scalers_, vectors))
    adapted.local_, local = _fit_local(tuner, scaled, grades, groups)

    old = _unflattered_grades(older, older_out_of_fold, vectors)[local.rows]
    patients = local.rows if groups is None else groups[local.rows]
    blend, predicted = _average_blends(old, local.predicted, grades[local.rows], patients)
    adapted.blend_ = (blend.offset, blend.slope, blend.local_share)
    adapted.reference_grades_ = np.concatenate([adapted._rescale(older_grades), grades])
    return adapted, HeldOut(local.rows + len(older_grades), np.clip(predicted, *limits))


def _fit_local(
    tuner: Any, vectors: NDArray[Any], grades: Floats, groups: Indices | None
) -> tuple[SRCLRegressor, HeldOut]:
    if len(grades) >= _FEWEST_TO_TUNE:
        tuner.fit(vectors, grades, groups=groups)
        return tuner.best_estimator_, tuner.calibration_.held_out
    model = SRCLRegressor("llc", range_penalty=0, distance=tuner.distance, positive=tuner.positive)
    folds = make_folds(_N_FOLDS, vectors, grades, groups, check_random_state(tuner.random_state))
    predicted = [grade_fold(model, fold, vectors, grades, groups) for fold in folds]
    return model.fit(vectors, grades, groups=groups), HeldOut.from_folds(folds, predicted)


def _unflattered_grades(older: Any, out_of_fold: Floats, vectors: NDArray[Any]) -> Floats:
    """An image that the older model already holds gets the grade that it got when held out."""
    grades = np.ravel(older.predict(vectors)).astype(float)
    if (space := ReferenceSpace.of(older)) is None:
        return grades
    copies = space.find_copies(vectors)
    unseen = np.where(copies >= 0, out_of_fold[copies], np.nan)
    return np.where(np.isnan(unseen), grades, unseen)


def _average_blends(
    old: Floats, local: Floats, manual: Floats, patients: Indices
) -> tuple[Blend, Floats]:
    """Weigh each blend by its held-out errors. Return the mean blend and its own held-out grades.

    The blends include the older model unchanged and the local one alone. Taking the best of them
    would follow the luck of a few grades; their mean is steadier.
    """
    grid = np.meshgrid([0.0, 1.0], _LOG_SLOPES, _LOCAL_SHARES, indexing="ij")
    recentered, log_slope, share = (axis.reshape(-1, 1) for axis in grid)
    slope = np.exp(log_slope)
    prior = np.exp(-0.5 * (log_slope / _LOG_SLOPE_DEVIATION) ** 2)
    prior /= prior.sum()
    prior[(recentered == 0) & (np.abs(log_slope) < 1e-9) & (share == 0)] += _ODDS_OF_NO_CHANGE

    patients = np.unique(patients, return_inverse=True)[1]
    n_others = len(manual) - np.bincount(patients)[patients]

    def sum_of_others(values: Floats) -> Floats:
        return np.asarray(values.sum() - np.bincount(patients, values)[patients])

    def offset(old_mean: Any, manual_mean: Any) -> Floats:
        return np.asarray(old_mean + recentered * (manual_mean - old_mean) - slope * old_mean)

    def posterior(squared_errors: Floats, count: Any) -> Floats:
        floor = 1e-12 * squared_errors.max() + 1e-300
        return np.asarray(softmax(np.log(prior) - count / 2 * np.log(squared_errors + floor), 0))

    offsets = offset(sum_of_others(old) / n_others, sum_of_others(manual) / n_others)
    predicted = (1 - share) * (offsets + slope * old) + share * local
    squared = np.square(predicted - manual)
    # A patient's held-out grade comes from weights that did not see that patient either.
    without = posterior(np.maximum([sum_of_others(row) for row in squared], 0), n_others)
    weights = posterior(squared.sum(axis=1, keepdims=True), len(manual))
    old_weights = weights * (1 - share) + 1e-300
    blend = Blend(
        offset=float(np.average(offset(old.mean(), manual.mean()), weights=old_weights)),
        slope=float(np.average(slope, weights=old_weights)),
        local_share=float(np.average(share, weights=weights)),
    )
    return blend, (without * predicted).sum(axis=0)
