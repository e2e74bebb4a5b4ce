"""The rows of `assess`: all that is known of each image, as plain values."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from srcl._common.checks import check_confidence
from srcl._common.rounding import ceiling
from srcl.features._measurement import Measurement
from srcl.features.disc._cup import vertical_ratio
from srcl.grading._caveats import UNLIKE_BATCH, model_caveats
from srcl.grading._coding import Coded
from srcl.grading.coding._distances import Floats
from srcl.grading.cups._outlines import CUP_COLUMNS, measure_cup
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
    count_cups: bool
    caveats: list[str]
    states_intervals: bool

    @classmethod
    def of(
        cls,
        grader: Grader,
        *,
        confidence: float = 0.9,
        threshold: float | str | None = None,
        sensitivity: float | None = None,
        details: bool = False,
        count_cups: bool = False,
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
        return cls(
            grader,
            float(confidence),
            level,
            cut and cut.chance,
            details,
            count_cups and grader.draws_cups,
            caveats,
            states_intervals=calibration.is_measured or not calibration.withholds,
        )

    def for_another_camera(self) -> RowFormat:
        """The model's errors were not measured on such images, so it promises nothing."""
        warned = replace(self, caveats=[*self.caveats, UNLIKE_BATCH])
        if not self.grader.calibration_.withholds:
            return warned
        return replace(warned, cut=self.cut and 0.0, states_intervals=False)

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
            (self.grader.draws_cups, CUP_COLUMNS),
            (task.has_disc, _QUALITY_COLUMNS),
            (True, ["warnings", "caveats", "error"]),
            (self.details, _REFERENCE_DETAILS + _PICTURE_DETAILS),
        ]
        return [column for is_shown, columns in sections if is_shown for column in columns]

    def blank_rows(self, names: Sequence[str], measured: Sequence[Measurement]) -> list[Record]:
        rows = []
        for name, item in zip(names, measured, strict=True):
            row = dict.fromkeys(self.columns) | {"file": name, "warnings": [], "caveats": []}
            is_unseen = item.error and item.ungradable
            rows.append(row | (self._ungradable(item) if is_unseen else {"error": item.error}))
        return rows

    def values(
        self, measured: Sequence[Measurement], coded: Coded, forecast: Forecast
    ) -> Iterator[Record]:
        """Yield what fills the blank rows of images that were coded."""
        grader, numbers = self.grader, self._numbers(forecast)
        cups = grader._cups(measured, coded) if grader.draws_cups else [None] * len(measured)
        vectors = np.array([item.vector for item in measured])
        if self.details and (is_reference := grader._is_reference(vectors)) is not None:
            numbers["is_reference"] = is_reference.tolist()
        for index, (item, cup) in enumerate(zip(measured, cups, strict=True)):
            row = self._place(item) | {
                "warnings": [*item.warnings, *([] if item.ungradable else coded.doubts[index])],
                "caveats": self.caveats + grader._framing_caveats([item]),
            }
            if not item.ungradable:
                row |= {name: values[index] for name, values in numbers.items()}
                row |= {"source": "model", "model_grade": row["grade"]} | self._cup(item, cup)
                if self.details:
                    row |= _references(coded.explanation, index)
            if self.count_cups and item.cup is not None:
                row |= self._drawn(item, item.cup)
            elif item.ungradable:
                row |= self._ungradable(item)
            yield row

    def _ungradable(self, item: Measurement) -> Record:
        """An eye that cannot be seen is never cleared."""
        return {"ungradable": item.ungradable} | ({} if self.cut is None else {"refer": 1})

    def _drawn(self, item: Measurement, cup: Floats) -> Record:
        """A drawn cup is a manual grade, so it has no interval and no chance."""
        assert item.frame is not None
        ratio = item.cup_ratio or min(vertical_ratio(cup, item.frame.edge), 1.0)
        row = {"grade": ratio, "source": "outline"} | self._cup(item, cup)
        row |= dict.fromkeys({"low", "high", "confidence", "probability"} & set(self.columns))
        if self.threshold is not None and self.cut is not None:
            row["refer"] = int(ratio >= self.threshold)
        return row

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
        intervals = calibration.intervals(forecast, self.confidence)
        if self.states_intervals and np.isfinite(intervals).all():
            columns["low"], columns["high"] = intervals.T
            if calibration.is_measured:
                columns["confidence"] = np.full(len(grades), self.confidence)
        if self.threshold is not None:
            columns["probability"] = calibration.exceedance(forecast, self.threshold)
        if self.cut is not None:
            columns["refer"] = (columns["probability"] >= self.cut).astype(int)
        return {name: values.tolist() for name, values in columns.items()}

    def _cup(self, item: Measurement, cup: Floats | None) -> Record:
        if cup is None or item.frame is None:
            return {}
        contour = item.frame.to_picture(cup).round(2).tolist() if self.details else None
        return measure_cup(cup, item.frame) | ({"cup_contour": contour} if contour else {})

    def _place(self, item: Measurement) -> Record:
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
