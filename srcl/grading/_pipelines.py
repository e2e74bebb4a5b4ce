"""Any regressor, also inside pipelines and searches: reach it, and bring the patients to it."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from numbers import Integral
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn import config_context, decomposition, preprocessing
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.model_selection import GroupKFold
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import check_is_fitted, has_fit_parameter, validate_data

from srcl.features._warn import warn_user
from srcl.grading.explanation import Explanation
from srcl.grading.tuning._folds import Indices

_DEFAULT_FOLDS = 5  # What scikit-learn means by cv=None.


class Projection(TransformerMixin, BaseEstimator):
    """``(X - mean) @ matrix``, where both were learned elsewhere, as a step of a pipeline."""

    def __init__(self, mean: NDArray[Any], matrix: NDArray[Any]) -> None:
        self.mean = mean
        self.matrix = matrix

    def fit(self, X: ArrayLike, y: Any = None) -> Self:
        validate_data(self, X)
        return self

    def transform(self, X: ArrayLike) -> NDArray[np.float64]:
        check_is_fitted(self)
        rows = validate_data(self, X, dtype=np.float64, reset=False)
        return np.asarray((rows - self.mean) @ self.matrix)


# The steps that are known never to see a grade.
SCALERS = (
    preprocessing.StandardScaler,
    preprocessing.RobustScaler,
    preprocessing.MinMaxScaler,
    preprocessing.MaxAbsScaler,
    preprocessing.Normalizer,
)
DECOMPOSITIONS = (decomposition.PCA, decomposition.TruncatedSVD)
UNSUPERVISED = (*SCALERS, *DECOMPOSITIONS, Projection)


class Unwrapped(NamedTuple):
    """A regressor's transformers, the estimator at their end, and the search that chose it."""

    steps: list[Any]
    core: Any
    search: Any = None


def unwrap(regressor: Any) -> Unwrapped:
    if isinstance(regressor, Pipeline):
        *first, last = (step for _, step in regressor.steps if step not in (None, "passthrough"))
        inner = unwrap(last)
        return inner._replace(steps=first + inner.steps)
    if hasattr(regressor, "best_estimator_"):
        return unwrap(regressor.best_estimator_)._replace(search=regressor)
    return Unwrapped([], regressor)


def can_explain(regressor: Any) -> bool:
    return hasattr(unwrap(regressor).core, "explain")


def explain(regressor: Any, vectors: Any, n_jobs: int | None) -> Explanation:
    steps, core, _ = unwrap(regressor)
    explanation: Explanation = with_threads(core, n_jobs).explain(transform(steps, vectors))
    return explanation


def with_threads(regressor: Any, n_jobs: int | None) -> Any:
    """Put one of srcl's regressors on its owner's `n_jobs`, which may be new since the fit."""
    if n_jobs is None or not hasattr(regressor, "explain"):
        return regressor
    return copy.copy(regressor).set_params(n_jobs=n_jobs)


def transform(steps: Sequence[Any], vectors: Any) -> Any:
    for step in steps:
        vectors = step.transform(vectors)
    return vectors


def fit_with_groups(regressor: Any, vectors: Any, grades: Any, groups: Indices | None) -> Any:
    """Fit in place, so that every cross-validation inside the regressor keeps groups whole."""
    if groups is None:
        return regressor.fit(vectors, grades)
    if has_fit_parameter(regressor, "groups"):
        return regressor.fit(vectors, grades, groups=groups)
    with config_context(enable_metadata_routing=True):
        for part in (regressor, *regressor.get_params().values()):
            if hasattr(part, "cv") and not has_fit_parameter(part, "groups"):
                _split_by_group(part, len(set(groups.tolist())))
        if _takes_groups(regressor, "fit"):
            return regressor.fit(vectors, grades, groups=groups)
    return regressor.fit(vectors, grades)


def _split_by_group(search: Any, n_groups: int) -> None:
    given = search.cv
    if given is None or isinstance(given, Integral):
        search.cv = GroupKFold(max(min(int(given or _DEFAULT_FOLDS), n_groups), 2))
    if not (_takes_groups(search.cv, "split") and _takes_groups(search, "fit")):
        search.cv = given
        warn_user(
            f"groups cannot reach the cross-validation inside {type(search).__name__}, so it may "
            "tune on one eye of a patient and test on the other. Give it a number of folds, or a "
            "splitter such as GroupKFold."
        )


def _takes_groups(consumer: Any, method: str) -> bool:
    try:
        return bool(get_routing_for_object(consumer).consumes(method, ["groups"]))
    except NotImplementedError:  # How scikit-learn's estimators say that they route nothing.
        return False
