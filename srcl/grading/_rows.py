"""The rows of `assess`: all that is known of each image, as plain values."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from srcl._common.checks import check_confidence
from srcl._common.rounding import ceiling
from srcl.features._measurement import Measurement
from srcl.grading._caveats import model_caveats
from srcl.grading._coding import Coded
from srcl.grading.coding._distances import Floats
from srcl.grading.cups._outlines import CUP_COLUMNS, fit_cup, mean_cups, measure_cup
from srcl.grading.explanation import Explanation
from srcl.grading.tuning._choice import N_HEAVIEST
from srcl.grading.uncertainty._calibration import Forecast

if TYPE_CHECKING:
    from srcl.grading._grader import Grader

Record = dict[str, Any]

_DISC_COLUMNS = ("eye", "disc_x", "disc_y", "disc_width", "disc_height")
_QUALITY_COLUMNS = ("focus", "exposure")
_REFERENCE_DETAILS = ("references", "n_references_used", "is_reference")
_PICTURE_DETAILS = ("box", "shape", "disc_contour", "cup_contour")


def row_columns(grader: Grader, **options: Any) -> list[str]:
    """Return the keys of the rows of `assess`, or refuse options that the model cannot meet."""
    return RowFormat.of(grader, **options).columns


@dataclass(frozen=True)
class RowFormat:
    """The columns of one model under one set of options, and their values."""

    grader: Grader
    confidence: float
    threshold: float | None
    cut: float | None
    details: bool
    caveats: list[str]

    @classmethod
    def of(
        cls,
        grader: Grader,
        *,
        confidence: float = 0.9,
        threshold: float | str | None = None,
        sensitivity: float | None = None,
        details: bool = False,
    ) -> RowFormat:
        check_confidence(confidence)
        if sensitivity is not None and threshold is None:
            raise ValueError("sensitivity needs a threshold: the grade from which to refer.")
        calibration = grader._fitted().calibration_
        level = None if threshold is None else grader._as_threshold(threshold)
        cut = None
        if level is not None and sensitivity is not None:
            cut = calibration.referral_cut(level, sensitivity)
        caveats = model_caveats(calibration, confidence, cut)
        return cls(grader, float(confidence), level, cut and cut.chance, details, caveats)

    @property
    def columns(self) -> list[str]:
        task = self.grader._task
        sections = [
            (True, ["file", "grade"]),
            (task.ceiling, ["integral_grade"]),
            (self.grader.grade_classes_ is not None, ["class", *self._class_columns]),
            (True, ["low", "high", "confidence"]),
            (self.threshold is not None, ["probability"]),
            (self.cut is not None, ["refer"]),
            (True, ["source", "model_grade", "ungradable"]),
            (task.has_disc, _DISC_COLUMNS),
            (self.grader.reference_cups_ is not None, CUP_COLUMNS),
            (task.has_disc, _QUALITY_COLUMNS),
            (True, ["warnings", "caveats", "error"]),
            (self.details, _REFERENCE_DETAILS + _PICTURE_DETAILS),
        ]
        return [column for is_shown, columns in sections if is_shown for column in columns]

    def blank_rows(self, names: Sequence[str], measured: Sequence[Measurement]) -> list[Record]:
        blank = dict.fromkeys(self.columns)
        return [
            blank | {"file": name, "warnings": [], "caveats": [], "error": item.error}
            for name, item in zip(names, measured, strict=True)
        ]

    def values(
        self, measured: Sequence[Measurement], coded: Coded, forecast: Forecast
    ) -> Iterator[Record]:
        """Yield what fills the blank rows of images that got a grade."""
        numbers, cups = self._numbers(forecast), self._cups(coded)
        if self.details and (space := self.grader._space()) is not None:
            vectors = np.array([item.vector for item in measured])
            numbers["is_reference"] = (space.match_references(vectors) >= 0).tolist()
        for index, (item, cup) in enumerate(zip(measured, cups, strict=True)):
            row = {name: values[index] for name, values in numbers.items()}
            row |= {"source": "model", "model_grade": row["grade"]}
            row["warnings"] = [*item.warnings, *coded.doubts[index]]
            row["caveats"] = self.caveats + self.grader._framing_caveats([item])
            if self.details:
                row |= _references(coded.explanation, index)
            yield row | self._geometry(item, cup, row["grade"])

    @property
    def _class_columns(self) -> list[str]:
        return [f"probability_{label}" for label in self.grader.grade_classes_ or ()]

    def _numbers(self, forecast: Forecast) -> dict[str, list[Any]]:
        grader, calibration, grades = self.grader, self.grader.calibration_, forecast.grades
        columns: dict[str, Any] = {"grade": grades}
        if grader._task.ceiling:
            columns["integral_grade"] = ceiling(grades).astype(int)
        if grader.grade_classes_ is not None:
            columns["class"] = grader._nearest_classes(grades)
            chances = calibration.class_probabilities(grades).T
            columns |= zip(self._class_columns, chances, strict=True)
        # Neither a table nor JSON can hold an infinite end.
        if np.isfinite(intervals := calibration.intervals(forecast, self.confidence)).all():
            columns["low"], columns["high"] = intervals.T
            if calibration.is_measured:
                columns["confidence"] = np.full(len(grades), self.confidence)
        if self.threshold is not None:
            columns["probability"] = calibration.exceedance(forecast, self.threshold)
        if self.cut is not None:
            columns["refer"] = (columns["probability"] >= self.cut).astype(int)
        return {name: values.tolist() for name, values in columns.items()}

    def _cups(self, coded: Coded) -> Sequence[Floats | None] | Floats:
        if (cups := self.grader.reference_cups_) is None:
            return [None] * len(coded.grades)
        return mean_cups(cups, coded.explanation and coded.explanation.weights, len(coded.grades))

    def _geometry(self, item: Measurement, mean_cup: Floats | None, grade: float) -> Record:
        row: Record = {}
        if self.details and item.box is not None:
            row["box"] = [int(edge) for edge in item.box]
        if (disc := item.frame) is None:
            return row
        if self.grader._task.has_disc:
            top, left, bottom, right = map(float, disc.box)
            place = (disc.eye, (left + right) / 2, (top + bottom) / 2, right - left, bottom - top)
            row |= zip(_DISC_COLUMNS, place, strict=True)
            scores = ((name, getattr(item, name)) for name in _QUALITY_COLUMNS)
            row |= {name: float(score) for name, score in scores if score is not None}
        if self.details:
            row["shape"] = [int(side) for side in disc.image_shape]
            row["disc_contour"] = disc.outline().round(2).tolist()
        if mean_cup is not None:
            cup = fit_cup(mean_cup, grade, disc)
            row |= measure_cup(cup, disc)
            if self.details:
                row["cup_contour"] = disc.to_picture(cup).round(2).tolist()
        return row


def _references(explanation: Explanation | None, index: int) -> Record:
    if explanation is None:
        return {"references": [], "n_references_used": 0}
    used, weights = explanation.references(index), explanation.weights[index]
    total = np.abs(weights).sum()
    shown = [
        {
            "index": int(row),
            "grade": float(explanation.reference_grades[row]),
            "weight": float(weights[row]),
            "share": float(abs(weights[row]) / total),
        }
        for row in used[:N_HEAVIEST]
    ]
    return {"references": shown, "n_references_used": len(used)}
