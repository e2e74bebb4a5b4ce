"""A fitted model carried to another clinic by a few of that clinic's grades."""

from __future__ import annotations

import copy
from itertools import takewhile
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax
from sklearn.utils import check_random_state

from srcl.grading._copies import count_once
from srcl.grading._grades import Limits
from srcl.grading._pipelines import SCALERS, transform, unwrap
from srcl.grading.coding._distances import Floats
from srcl.grading.regressor import SRCLRegressor
from srcl.grading.tuning._folds import Indices, make_folds
from srcl.grading.uncertainty._blend import AdaptedRegressor
from srcl.grading.uncertainty._held_out import HeldOut, grade_fold
from srcl.grading.uncertainty._neighbors import ReferenceSpace

FEWEST_GRADES = 10
# With fewer local grades than this, tuning on them follows their noise.
_FEWEST_TO_TUNE = 40
_N_FOLDS = 10

# The blends to average over, and how likely each is before any local grade is seen. Chosen on
# ORIGA's set A, for old models that were right, offset, too flat, useless, or made of generated
# discs; none of these numbers moves the error there by more than 0.002.
_LOG_SLOPES = np.linspace(-1.2, 1.2, 13)
_LOG_SLOPE_DEVIATION = 0.5
_LOCAL_SHARES = np.linspace(0, 1, 11) ** 2
_ODDS_OF_NO_CHANGE = 0.5


class Adaptation(NamedTuple):
    """A new regressor, its held-out grades of the local references, and their patients."""

    regressor: AdaptedRegressor
    held_out: HeldOut
    patients: Indices
    errors: dict[str, float]  # The mean held-out error "before" and once "adapted".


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
    is_blind: NDArray[np.bool_],
) -> Adaptation:
    """Blend the older model with a local one, or leave its grades as they are if they err less.

    `tuner` is an unfitted `SRCLRegressorCV`, which gives the local model its settings. The
    grades that are not `is_blind` were given with a model's in view, and so judge no model.
    """
    counted = count_once(vectors, grades, groups)
    check_enough_grades(len(counted.rows))
    adapted = AdaptedRegressor(tuner.n_jobs)
    adapted.older_, adapted.limits_ = copy.copy(older), limits
    steps, core, _ = unwrap(older)
    # Scalers make mixed units comparable. A projection would hide what is particular to a clinic.
    scalers = takewhile(lambda step: type(step) in SCALERS, steps)
    adapted.scalers_ = list(core.scalers_ if isinstance(core, AdaptedRegressor) else scalers)
    scaled = np.asarray(transform(adapted.scalers_, vectors))
    is_enough_to_tune = len(counted.rows) >= _FEWEST_TO_TUNE
    adapted.local_, local = _fit_local(tuner, scaled, grades, groups, tune=is_enough_to_tune)

    old = _unflattered_grades(older, older_out_of_fold, vectors)[local.rows]
    patients = counted.groups[local.rows]
    blend, predicted = _average_blends(old, local.predicted, grades[local.rows], patients)
    predicted = np.clip(predicted, *limits)
    judges = is_blind[local.rows] if is_blind[local.rows].any() else slice(None)
    before, after = np.abs(np.array([old, predicted]) - grades[local.rows])[:, judges].mean(axis=1)
    if before <= after:
        blend, predicted = (0.0, 1.0, 0.0), np.clip(old, *limits)
    adapted.offset_, adapted.slope_, adapted.local_share_ = blend
    adapted.reference_grades_ = np.concatenate([adapted.rescale(older_grades), grades])
    held_out = HeldOut(local.rows + len(older_grades), predicted)
    errors = {"before": float(before), "adapted": float(after)}
    return Adaptation(adapted, held_out, patients, errors)


def check_enough_grades(count: int, purpose: str = "Adapting") -> None:
    if count < FEWEST_GRADES:
        raise ValueError(
            f"{purpose} needs at least {FEWEST_GRADES} graded images, got {count}: with fewer, "
            "the new model's errors cannot be measured. Copies of one image count once."
        )


def _fit_local(
    tuner: Any, vectors: NDArray[Any], grades: Floats, groups: Indices | None, *, tune: bool
) -> tuple[SRCLRegressor, HeldOut]:
    if tune:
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
    copies = space.match_references(vectors)
    unseen = np.where(copies >= 0, out_of_fold[copies], np.nan)
    return np.where(np.isnan(unseen), grades, unseen)


def _average_blends(
    old: Floats, local: Floats, manual: Floats, patients: Indices
) -> tuple[tuple[float, float, float], Floats]:
    """Return the mean blend's offset, slope and local share, and its own held-out grades.

    Each blend is weighed by its held-out errors. They include the older model unchanged and the
    local one alone. Taking the best would follow the luck of a few grades; their mean is steadier.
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

    def posterior(total_errors: Floats, count: Any) -> Floats:
        """Errors are taken as Laplace's, so that one wrong grade does not set the blend."""
        floor = 1e-6 * total_errors.max() + 1e-300
        return np.asarray(softmax(np.log(prior) - count * np.log(total_errors + floor), 0))

    offsets = offset(sum_of_others(old) / n_others, sum_of_others(manual) / n_others)
    predicted = (1 - share) * (offsets + slope * old) + share * local
    errors = np.abs(predicted - manual)
    # A patient's held-out grade comes from weights that did not see that patient either.
    without = posterior(np.maximum([sum_of_others(row) for row in errors], 0), n_others)
    weights = posterior(errors.sum(axis=1, keepdims=True), len(manual))
    old_weights = weights * (1 - share) + 1e-300
    blend = (
        float(np.average(offset(old.mean(), manual.mean()), weights=old_weights)),
        float(np.average(slope, weights=old_weights)),
        float(np.average(share, weights=weights)),
    )
    return blend, (without * predicted).sum(axis=0)
