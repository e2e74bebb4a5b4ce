"""The migration from format 1 to format 2. `_format1_discs` has the features of its discs."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from srcl.grading._grades import class_grades, infer_classes
from srcl.grading.coding._distances import Floats
from srcl.grading.uncertainty._calibration import Forecast, calibrate
from srcl.grading.uncertainty._held_out import HeldOut
from srcl.io.models._format2 import Entry, Format2Calibration


class Format1Calibration(Format2Calibration):
    """Its intervals are centred on the grade, and its `half_widths` are in the grade's units."""

    def intervals(self, forecast: Forecast, confidence: float) -> Floats:
        half_width = self._quantile(self.half_widths, confidence)
        return np.clip(forecast.grades[:, None] + [-half_width, half_width], *self.limits)


def upgrade(entry: Entry) -> Entry:
    """Return one object's entry as format 2 has it. The objects inside it are built already."""
    name, fitted = entry["class"], dict(entry["fitted"])
    if name == "DiscFeatures":
        return entry | {"parameters": entry["parameters"] | {"version": 1}}
    if not fitted or name not in ("ImageGrader", "SRCLRegressorCV"):
        return entry
    if name == "SRCLRegressorCV":
        fitted["reference_grades_"] = fitted["best_estimator_"].reference_grades_

    # It keeps its intervals, and gains chances from the held-out grades that it holds.
    grades, out_of_fold = fitted["reference_grades_"], fitted["out_of_fold_grades_"]
    rows, classes = np.flatnonzero(np.isfinite(out_of_fold)), infer_classes(grades)
    found = calibrate(
        HeldOut(rows, out_of_fold[rows]),
        grades,
        patients=rows,
        limits=(float(grades.min()), float(grades.max())),
        class_grades=class_grades(classes),
        fewest_for_signs=0,
    )
    found = replace(found, half_widths=fitted["calibration_errors_"])
    fitted |= {
        "calibration_": Format1Calibration(**vars(found)),
        "calibrated_": True,
        "grade_classes_": classes,
        "class_grades_": found.class_grades,
    }
    return entry | {"fitted": fitted}
