"""Any regressor, also inside pipelines and searches: reach it, and bring the patients to it."""

from __future__ import annotations

from collections.abc import Sequence
from numbers import Integral
from typing import Any, NamedTuple

from sklearn import config_context
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from srcl.grading._projection import Projection
from srcl.grading._warn import warn_user
from srcl.grading.tuning._folds import Indices

# Steps are told by name, as importing their modules takes longer than grading does.
_SCALERS = ("StandardScaler", "RobustScaler", "MinMaxScaler", "MaxAbsScaler", "Normalizer")
_PROJECTIONS = ("PCA", "TruncatedSVD")

_DEFAULT_FOLDS = 5


class Unwrapped(NamedTuple):
    """A fitted regressor's transformers, and the estimator at their end."""

    steps: list[Any]
    core: Any


def is_pipeline(regressor: Any) -> bool:
    return any(_is_named(kind, ("Pipeline",)) for kind in type(regressor).__mro__)


def is_scaler(step: Any) -> bool:
    return _is_named(type(step), _SCALERS)


def is_unsupervised(step: Any) -> bool:
    """Tell whether a step is known never to see a grade."""
    return type(step) is Projection or _is_named(type(step), _SCALERS + _PROJECTIONS)


def _is_named(kind: type, names: tuple[str, ...]) -> bool:
    return kind.__module__.startswith("sklearn.") and kind.__name__ in names


def unwrap(regressor: Any) -> Unwrapped:
    if is_pipeline(regressor):
        *first, last = (step for _, step in regressor.steps if step not in (None, "passthrough"))
        steps, core = unwrap(last)
        return Unwrapped([*first, *steps], core)
    if hasattr(regressor, "best_estimator_"):
        return unwrap(regressor.best_estimator_)
    return Unwrapped([], regressor)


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
    from sklearn.model_selection import GroupKFold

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
