"""Format 3: the kinds of object that a model file can hold, and the names of their parts.

The file's names are these strings, and never change. If a class or an attribute is renamed, only
the other side of its entry does. A file cannot ask for any class that is not listed here.
"""

from __future__ import annotations

import inspect
from dataclasses import is_dataclass
from typing import Any, NamedTuple

from sklearn.pipeline import Pipeline

from srcl.grading._guide import Guide
from srcl.grading._pipelines import DECOMPOSITIONS, SCALERS, Projection
from srcl.grading.image_grader import ImageGrader
from srcl.grading.regressor import SRCLRegressor
from srcl.grading.regressor_cv import SRCLRegressorCV
from srcl.grading.tasks import TASKS
from srcl.grading.uncertainty._blend import AdaptedRegressor
from srcl.grading.uncertainty._calibration import Calibration
from srcl.grading.uncertainty._errors import ErrorModel
from srcl.grading.uncertainty._held_out import HeldOut
from srcl.io.models._format1 import Format1Calibration
from srcl.io.models._format1_discs import Format1DiscFeatures
from srcl.io.models._format2 import Format2Calibration
from srcl.io.models._format2_discs import Format2DiscFeatures, Format2Grader

# Threads and a pipeline's cache folder belong to the machine, and change no result.
_UNSAVED = ("n_jobs", "memory")


class UnknownPartError(ValueError):
    """A kind, parameter or state that this version does not have."""


class Kind(NamedTuple):
    """A class, and the attribute for each name of its state in the file.

    With no such table, the state is all public attributes that end in ``_``, under their names.
    """

    cls: type
    state: dict[str, str] | None = None


def _same(names: str, ending: str = "") -> dict[str, str]:
    return {name: name + ending for name in names.split()}


_GRADER = _same("regressor calibration reference_grades out_of_fold_grades grade_classes", "_")
_GRADER |= _same("held_out_errors", "_")
_PICTURES = _GRADER | _same("features framings cup_correction looks", "_")
_COLUMNS = {"n_features": "n_features_in_", "feature_names": "feature_names_in_"}
_PENALTIES = _same("range_penalty distance_penalty l1_penalty group_penalty sum_penalty", "_")
_REFERENCES = _same("references reference_grades counted_rows center", "_")
_SCALES = _same("bandwidth n_neighbors familiar_distance", "_")
_BLEND = _same("older local scalers offset slope local_share limits reference_grades", "_")
_ERROR_MODEL = _same("pivot level slope interval_slope below above")
_SIGNS = _same("signs_mean signs_scale signs_weights")
_CALIBRATION = {
    **_same("held_out manual signs residuals half_widths limits usual_range ends patient_size"),
    **_same("class_grades class_cuts class_sharpness is_measured"),
    "error_model": "model",
}

KINDS = {
    "grader": Kind(ImageGrader, _PICTURES),
    "tuned regressor": Kind(
        SRCLRegressorCV, _GRADER | _COLUMNS | _same("best_params cv_results", "_")
    ),
    "regressor": Kind(SRCLRegressor, _REFERENCES | _COLUMNS | _PENALTIES | _SCALES),
    "blend": Kind(AdaptedRegressor, _BLEND),
    "projection": Kind(Projection, _COLUMNS),
    "guide": Kind(
        Guide, _COLUMNS | _same("mean scale places coefficients keys held_out_scores", "_")
    ),
    "calibration": Kind(Calibration, _CALIBRATION),
    "error model": Kind(ErrorModel, _ERROR_MODEL | _SIGNS),
    "held-out grades": Kind(HeldOut, _same("rows predicted")),
    "format 2 grader": Kind(Format2Grader, _PICTURES | _same("reference_cups", "_")),
    "format 2 disc features": Kind(Format2DiscFeatures, {}),
    "format 2 calibration": Kind(Format2Calibration, _CALIBRATION),
    "format 1 calibration": Kind(Format1Calibration, _CALIBRATION),
    "format 1 disc features": Kind(Format1DiscFeatures, _same("usual_framing usual_size", "_")),
    **{f"{name} features": Kind(task.features_class) for name, task in TASKS.items()},
    **{f"sklearn {cls.__name__}": Kind(cls) for cls in (Pipeline, *SCALERS, *DECOMPOSITIONS)},
}
# Subclasses do not count, as their code would be lost.
_NAMES = {kind.cls: name for name, kind in KINDS.items()}


def describe(value: Any, where: str) -> tuple[str, dict[str, Any], dict[str, Any]]:
    """Return an object's kind, parameters and state."""
    if (name := _NAMES.get(type(value))) is None:
        shown = getattr(value, "__qualname__", type(value).__qualname__)
        raise ValueError(
            f"Cannot save {where}: {shown} is not part of srcl, and a model file holds no code. "
            "Use a built-in choice, a scaler or PCA, or keep this model with pickle or joblib."
        )
    own = vars(value)
    table = KINDS[name].state or {key: key for key in sorted(own) if _is_public_state(key)}
    state = {stored: own[attribute] for stored, attribute in table.items() if attribute in own}
    parameters = {} if is_dataclass(value) else value.get_params(deep=False)
    return name, {k: v for k, v in parameters.items() if k not in _UNSAVED}, state


def build(entry: dict[str, Any]) -> Any:
    """The inverse of `describe`."""
    if (name := entry.get("kind")) not in KINDS:
        raise UnknownPartError(f"a part of the kind {name or sorted(entry)!r}")
    (cls, table), parameters, stored = KINDS[name], entry["parameters"], entry["state"]
    table = table or {key: key for key in stored if _is_public_state(key)}
    known = set(inspect.signature(cls).parameters) - set(_UNSAVED)
    if unknown := (set(parameters) - known) | (set(stored) - set(table)):
        raise UnknownPartError(f"{cls.__name__}.{min(unknown)}")
    state = {table[key]: value for key, value in stored.items()}
    if is_dataclass(cls):
        return cls(**state)
    estimator = cls(**parameters)
    vars(estimator).update(state)
    if state and isinstance(estimator, SRCLRegressor):
        estimator._prepare()
    return estimator


def is_listed(value: object) -> bool:
    return type(value) in _NAMES


def _is_public_state(name: str) -> bool:
    return name.endswith("_") and not name.startswith("_")
