"""The rows of `assess`: all that is known of each image, as plain values."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from srcl._common.checks import check_confidence
from srcl._common.rounding import ceiling
from srcl.features._base import Measurement
from srcl.features._pictures import one_per_image
from srcl.grading._assessor import NOT_CALIBRATED, Assessor, GradedPart
from srcl.grading.coding._distances import Floats
from srcl.grading.cups._outlines import CUP_COLUMNS, fit_cup, measure_cup
from srcl.grading.explanation import Explanation
from srcl.grading.tasks import Task
from srcl.grading.tuning._choice import N_HEAVIEST
from srcl.grading.uncertainty._neighbors import ReferenceSpace

Record = dict[str, Any]

_DISC_COLUMNS = ("eye", "disc_x", "disc_y", "disc_width", "disc_height")
_QUALITY_COLUMNS = ("focus", "exposure")
_DETAILS = (
    "references",
    "n_references_used",
    "is_reference",
    "box",
    "shape",
    "disc_contour",
    "cup_contour",
)


@dataclass(frozen=True)
class RowMaker:
    """The columns of one model under one set of options, and their values."""

    assessor: Assessor
    task: Task | None = None
    cups: Floats | None = None
    confidence: float = 0.9
    threshold: float | None = None
    cut: float | None = None
    details: bool = False

    def with_options(
        self, *, confidence: float, threshold: Any, sensitivity: Any, details: bool, warn: bool
    ) -> RowMaker:
        check_confidence(confidence)
        if sensitivity is not None and threshold is None:
            raise ValueError("sensitivity needs a threshold: the grade from which to refer.")
        level = None if threshold is None else self.assessor.check_threshold(threshold)
        cut = None
        if sensitivity is not None:
            cut = self.assessor.referral_cut(threshold, sensitivity, warn=warn)
        return replace(
            self, confidence=float(confidence), threshold=level, cut=cut, details=details
        )

    def rows(self, measured: Sequence[Measurement], names: Sequence[str]) -> list[Record]:
        blank = dict.fromkeys(self._columns())
        rows: list[Record] = [
            blank | {"file": name, "warnings": [], "error": item.error}
            for name, item in zip(names, measured, strict=True)
        ]
        usable = [index for index, item in enumerate(measured) if item.error is None]
        for index, values in zip(usable, self._values([measured[i] for i in usable]), strict=True):
            rows[index] |= values
        return rows

    def _columns(self) -> list[str]:
        classes, has_disc = self.assessor.classes, self.task is not None and self.task.has_disc
        sections = [
            (True, ["file", "grade"]),
            (self.task is not None and self.task.ceiling, ["integral_grade"]),
            (classes is not None, ["class", *self._class_columns()]),
            (True, ["low", "high", "confidence"]),
            (self.threshold is not None, ["probability"]),
            (self.cut is not None, ["refer"]),
            (has_disc, _DISC_COLUMNS),
            (self.cups is not None, CUP_COLUMNS),
            (has_disc, _QUALITY_COLUMNS),
            (True, ["warnings", "error"]),
            (self.details, _DETAILS),
        ]
        return [column for is_shown, columns in sections if is_shown for column in columns]

    def _class_columns(self) -> list[str]:
        return [f"probability_{label}" for label in self.assessor.classes or ()]

    def _values(self, measured: list[Measurement]) -> Iterator[Record]:
        if not measured:
            return
        vectors, start = np.array([item.vector for item in measured]), 0
        for graded in self.assessor.grade(vectors):
            part = slice(start, start := start + len(graded.grades))
            columns = self._numbers(graded, vectors[part])
            cups = None if self.cups is None else graded.cups(self.cups)
            for index, item in enumerate(measured[part]):
                row = {name: values[index] for name, values in columns.items()}
                notes = [] if self.assessor.calibrated else [NOT_CALIBRATED]
                row["warnings"] = [*notes, *item.warnings, *graded.notes(index)]
                if self.details:
                    row |= _references(graded.explanation, index)
                yield row | self._geometry(
                    item, None if cups is None else cups[index], row["grade"]
                )

    def _numbers(self, graded: GradedPart, vectors: NDArray[Any]) -> dict[str, list[Any]]:
        assessor, n = self.assessor, len(vectors)
        columns: dict[str, Any] = {"grade": graded.grades}
        if self.task is not None and self.task.ceiling:
            columns["integral_grade"] = ceiling(graded.grades).astype(int)
        if assessor.classes is not None:
            columns["class"] = assessor.nearest_classes(graded)
            chances = assessor.class_probabilities(graded).T
            columns |= zip(self._class_columns(), chances, strict=True)
        if assessor.calibration is not None:
            columns["low"], columns["high"] = assessor.intervals(graded, self.confidence).T
            columns["confidence"] = np.full(n, self.confidence if assessor.calibrated else None)
        if self.threshold is not None:
            columns["probability"] = assessor.exceedance(graded, self.threshold)
        if self.cut is not None:
            columns["refer"] = (columns["probability"] >= self.cut).astype(int)
        if self.details and (space := ReferenceSpace.of(assessor.regressor)) is not None:
            columns["is_reference"] = space.find_copies(vectors) >= 0
        return {name: values.tolist() for name, values in columns.items()}

    def _geometry(self, item: Measurement, mean_cup: Floats | None, grade: float) -> Record:
        row: Record = {}
        if self.details and item.box is not None:
            row["box"] = [int(edge) for edge in item.box]
        if (disc := item.frame) is None:
            return row
        if self.task is not None and self.task.has_disc:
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


def name_rows(names: ArrayLike | None, defaults: Sequence[Any]) -> list[str]:
    given = one_per_image(names, "names", len(defaults))  # type: ignore[arg-type]
    return [str(d if name is None else name) for name, d in zip(given, defaults, strict=True)]
