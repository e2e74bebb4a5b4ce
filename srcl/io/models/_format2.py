"""The migration from format 2, which named classes and their attributes, to format 3."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from srcl.grading.coding._distances import Floats
from srcl.grading.uncertainty._calibration import Calibration

Entry = dict[str, Any]

_KINDS = {
    "ImageGrader": "grader",
    "SRCLRegressorCV": "tuned regressor",
    "SRCLRegressor": "regressor",
    "AdaptedRegressor": "blend",
    "Projection": "projection",
    "ErrorModel": "error model",
    "HeldOut": "held-out grades",
    "LensFeatures": "lens features",
    "BagOfWords": "texture features",
}
_RENAMED = {
    "n_features_in_": "n_features",
    "feature_names_in_": "feature_names",
    "best_estimator_": "regressor",
}


class Format2Calibration(Calibration):
    """Its chances rest on the known errors alone, and with too few cases it guesses a cut."""

    withholds = False

    def _sharpness(self) -> float:
        return self.class_sharpness

    def _allow_for_unseen(self, chances: Floats, margins: Floats) -> Floats:
        return chances

    def _unpromised_cut(self, chances: Floats, cases: Floats, sensitivity: float) -> float:
        # Every reference counts as its chance of being a case.
        chances = np.sort(chances)
        missed = np.searchsorted(np.cumsum(chances), (1 - sensitivity) * chances.sum())
        return float(min(cases[0], chances[missed]))


def upgrade(entry: Entry) -> Entry:
    """Return one object's entry as format 3 has it. The objects inside it are built already."""
    name = entry["record"] if "record" in entry else entry["class"]
    parameters = dict(entry.get("parameters", {}))
    old = dict(entry["fields"] if "record" in entry else entry["fitted"])
    if name == "Calibration":
        kind = "format 1 calibration" if old.pop("fixed_width") else "format 2 calibration"
        old["error_model"] = old.pop("model")
    elif name == "DiscFeatures":
        # Features that are not fitted yet are only a setting, and a new fit gets today's.
        version = parameters.pop("version")
        kind = f"format {version} disc features" if old else "disc features"
        old = old if version == 1 else {}
    else:
        kind = _KINDS.get(name, f"sklearn {name}")
    if kind.startswith("sklearn") or kind in ("lens features", "texture features"):
        return {"kind": kind, "parameters": parameters, "state": old}

    state = {_RENAMED.get(key, key.removesuffix("_")): value for key, value in old.items()}
    if state and kind == "regressor":
        state["counted_rows"] = None
    if state and kind == "blend":
        state["offset"], state["slope"], state["local_share"] = state.pop("blend")
    if state and kind in ("grader", "tuned regressor"):
        del state["calibration_errors"]
        state["calibration"] = replace(
            state["calibration"],
            class_grades=state.pop("class_grades"),
            is_measured=state.pop("calibrated"),
        )
    if state.get("reference_cups") is None:
        state.pop("reference_cups", None)
    else:
        kind = "format 2 grader"
    return {"kind": kind, "parameters": parameters, "state": state}
