"""How reviews change the rows of a table of grades."""

from __future__ import annotations

from statistics import fmean

import numpy as np

from srcl._common.rounding import ceiling
from srcl.batch._change import is_number
from srcl.batch._csv import Line, Record, Sheet
from srcl.batch._measurements import photograph_of
from srcl.batch._reviews import Review, ReviewStore
from srcl.features.disc._frame import DiscFrame, outline_radii
from srcl.grading._grades import UNLIMITED, as_threshold, class_grades, nearest_class
from srcl.grading.cups._outlines import CUP_COLUMNS, measure_cup
from srcl.grading.image_grader import ImageGrader

REVIEW_COLUMNS = ("review", "reviewer", "reviewed_at", "review_note")

_DISC_COLUMNS = ("disc_y", "disc_x", "disc_height", "disc_width")
# What a reviewer's grade takes the place of, beside the chances of the classes.
_REPLACED = (
    *("grade", "source", "ungradable", "error", "warnings", "integral_grade", "class"),
    *("low", "high", "confidence", "probability", "refer"),
    *("referral_threshold", "referral_sensitivity", *_DISC_COLUMNS, *CUP_COLUMNS),
)


def apply_reviews(sheet: Sheet, store: ReviewStore, grader: ImageGrader) -> set[Line]:
    """Put each new review into its row, and return those rows. Save the sheet afterwards.

    A review goes in once, so a grade that a person types over it stays.
    """
    latest, unreviewed = store.latest(), store.unreviewed()
    redone, replaced = set(), {}
    for line in sheet.lines:
        values = line.values
        events = latest.get(photograph_of(values) or "", [])
        reviews = standing(events)
        if reviews and not is_in_table(reviews, values):
            if not is_reviewed(values):
                replaced[_row_name(values)] = _replaced_cells(values)
            line.set(_review_cells(reviews))
            line.set(_outline_cells(store.drawing(reviews[-1]), values))
            redone.add(line)
        elif events and not reviews and is_reviewed(values):
            line.set(as_graded(values, unreviewed))
            redone.add(line)
        if is_reviewed(values):
            line.set(_consequences(values, grader))
    store.keep_unreviewed(replaced)
    return redone


def is_reviewed(record: Record) -> bool:
    return record.get("source") == "reviewer"


def is_in_table(reviews: list[Review], record: Record) -> bool:
    return (record.get("reviewed_at") or "") == _times(reviews)


def standing(reviews: list[Review]) -> list[Review]:
    return [review for review in reviews if review.kind != "withdrawn"]


def as_graded(record: Record, unreviewed: dict[str, Record]) -> Record:
    """Return a row as it was before its reviews."""
    if not is_reviewed(record):
        return record
    known = unreviewed.get(
        _row_name(record), {"grade": record.get("model_grade"), "source": "model"}
    )
    return record | dict.fromkeys([*_replaced_cells(record), *REVIEW_COLUMNS]) | known


def reviewed_grade(reviews: list[Review]) -> float | None:
    """Return the reviewers' mean, or None if any of them found the eye ungradable."""
    grades = [review.grade for review in reviews if review.grade is not None]
    return fmean(grades) if len(grades) == len(reviews) else None


def reviewed_kind(reviews: list[Review]) -> str:
    kinds = {review.kind for review in reviews}
    return kinds.pop() if len(kinds) == 1 else "corrected"


def disc_frame(drawing: Record, eye: str | None) -> DiscFrame:
    outline, (rows, columns) = np.array(drawing["disc_contour"]), drawing["shape"]
    (top, left), (bottom, right) = outline.min(axis=0).tolist(), outline.max(axis=0).tolist()
    place = (top, left, bottom, right), eye or "right", (rows, columns)
    return DiscFrame(*place, outline_radii(DiscFrame(*place), outline))


def _row_name(record: Record) -> str:
    return f"{record.get('key')} {record.get('model')}"


def _times(reviews: list[Review]) -> str:
    return " | ".join(review.time for review in reviews)


def _replaced_cells(record: Record) -> Record:
    names = [*_REPLACED, *(name for name in record if name.startswith("probability_"))]
    return {name: record[name] for name in names if name in record}


def _review_cells(reviews: list[Review]) -> Record:
    grade = reviewed_grade(reviews)
    reasons = [
        each.note or "the reviewer cannot grade it" for each in reviews if each.grade is None
    ]
    notes = [each.note for each in reviews if each.note and each.grade is not None]
    return {
        "grade": grade,
        "source": "reviewer",
        "ungradable": " | ".join(reasons) or None,
        "error": None,
        "warnings": [],
        "review": reviewed_kind(reviews),
        "reviewer": " | ".join(review.reviewer for review in reviews),
        "reviewed_at": _times(reviews),
        "review_note": " | ".join(notes) or None,
    }


def _outline_cells(drawing: Record, record: Record) -> Record:
    cells: Record = {name: None for name in CUP_COLUMNS if name in record}
    if drawing.get("disc_contour") is None:
        return cells
    frame = disc_frame(drawing, record.get("eye"))
    first, last = np.reshape(frame.box, (2, 2))
    cells |= zip(_DISC_COLUMNS, np.r_[(first + last) / 2, last - first].tolist(), strict=True)
    if drawing["cup_contour"] is not None and record["grade"] is not None:
        cells |= measure_cup(frame.to_frame(drawing["cup_contour"]), frame)
    return cells


def _consequences(record: Record, grader: ImageGrader) -> Record:
    """A person's grade has no interval and no chances. An eye without a grade is never cleared."""
    grade, classes = record.get("grade"), grader.grade_classes_
    cells: Record = dict.fromkeys(["low", "high", "confidence", "class", "integral_grade"])
    cells |= dict.fromkeys(["probability", *(f"probability_{name}" for name in classes or ())])
    is_referred = True
    if is_number(grade):
        cells["integral_grade"] = int(ceiling(grade))
        if classes is not None and (numbers := class_grades(classes)) is not None:
            cells["class"] = classes[int(nearest_class(grade, numbers))]
        if (threshold := threshold_of(record, grader)) is not None:
            is_referred = grade >= threshold
            cells["probability"] = int(is_referred)
    if record.get("referral_sensitivity") is not None:
        cells["refer"] = int(is_referred)
    return {name: value for name, value in cells.items() if name in record}


def threshold_of(record: Record, grader: ImageGrader) -> float | None:
    threshold = record.get("referral_threshold")
    return None if threshold is None else as_threshold(threshold, grader.grade_classes_, UNLIMITED)
