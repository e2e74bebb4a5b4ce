"""One photograph under review: what the page may see of it, and what it may save."""

from __future__ import annotations

import io
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image
from skimage.util import img_as_ubyte

from srcl._common.errors import describe_error
from srcl._common.photographs import read_reduced
from srcl.batch._change import is_number
from srcl.batch._csv import Record
from srcl.batch._reviewed import disc_frame
from srcl.batch._reviews import Kind, Review
from srcl.batch._table import find_input
from srcl.features import EmbeddingFeatures, Measurement
from srcl.features._measurement import whole_pixels, with_pictures
from srcl.features._pictures import as_image
from srcl.features._window import read_windowed
from srcl.io.reports import report_pictures
from srcl.review._study import OpenTable

# A larger photograph is decoded at a half or less. Its disc still has some 200 pixels.
_SHORTER_SIDE = 1400
_LONGEST_NOTE, _MOST_POINTS = 2000, 1000
# The model missed the disc if the reviewer moved a side by this share of its size.
_MISSED = 0.25


@dataclass(frozen=True)
class Eye:
    study: OpenTable
    photograph: str
    assessed: Record  # The model's row, with its details.
    error: str | None = None  # Why the photograph cannot be shown.

    @classmethod
    def open(cls, study: OpenTable, photograph: str) -> Eye:
        row = study.rows[photograph]
        try:
            file, mask, cup = find_input(row, study.path)
            grader = study.model.grader
            cups = [cup or mask] if grader.draws_cups else None
            [found] = grader.measure([file], masks=[mask], cups=cups, eyes=[row.get("eye")])
            [assessed] = grader.assess([found], details=True, count_cups=True, warn=False)
            assessed["shape"] = assessed.get("shape") or list(_read(study, file, 1)[1])
        except (ValueError, OSError) as error:
            return cls(study, photograph, {}, describe_error(error))
        return cls(study, photograph, assessed)

    @property
    def is_blind(self) -> bool:
        return self.photograph in self.study.sample

    def view(self) -> Record:
        """In Calibrate, nothing that hints at the model's grade leaves the server."""
        row = {} if self.is_blind else self.study.rows[self.photograph]
        assessed = {} if self.is_blind else self.assessed
        numbers = {name: row.get(name) for name in ("grade", "low", "high")}
        if row.get("confidence") is None:
            numbers |= {"low": None, "high": None}
        doubts = [row.get("error"), row.get("ungradable"), *(row.get("warnings") or ())]
        if row.get("changed") == 1 and is_number(row.get("change")):
            doubts.append(f"changed by {row['change']:+.2g} since the first visit")
        stored = self.study.model.stored
        return {
            **{name: value if is_number(value) else None for name, value in numbers.items()},
            "is_own": row.get("grade") == row.get("model_grade"),
            "refer": row.get("refer") == 1,
            "error": self.error,
            "facts": self._facts(),
            "shape": self.assessed.get("shape"),
            "disc": self.assessed.get("disc_contour"),
            "cup": assessed.get("cup_contour"),
            "warnings": list(filter(None, doubts)),
            "references": [
                each
                | {
                    "name": stored.reference_names[each["index"]] if stored.reference_names else "",
                    "thumbnail": stored.thumbnails and stored.thumbnails[each["index"]],
                }
                for each in assessed.get("references") or ()
            ],
        }

    def own_work(self, reviewer: str) -> Record:
        """Return this reviewer's review and draft. Another's would sway them."""
        store = self.study.store
        last, edit = store.last_of(self.photograph, reviewer), None
        if last is not None and last.kind != "withdrawn":
            drawing = store.drawing(last)
            edit = {"ungradable": last.grade is None, "note": last.note}
            edit |= {
                name: drawn for name in ("disc", "cup") if (drawn := drawing.get(f"{name}_contour"))
            }
            # The model that this review accepted may have been an earlier one.
            is_implied = "cup" in edit or last.grade in (None, self.view()["grade"])
            edit["typed"] = "" if is_implied else f"{last.grade:g}"
        draft = store.draft(self.photograph, reviewer)
        found = {"latest": last and last.number, "grade": last and last.grade}
        return found | {"review": edit, "draft": draft}

    def save(self, reviewer: str, sent: Record) -> None:
        review, drawing = Review(self.photograph, reviewer, "withdrawn"), {}
        if not sent.get("withdrawn"):
            disc, cup = (self._curve(sent.get(name)) for name in ("disc", "cup"))
            note = sent.get("note", "")
            if not isinstance(note, str) or len(note) > _LONGEST_NOTE:
                raise ValueError(f"A note is text of at most {_LONGEST_NOTE:,} characters.")
            kind, grade = self._judge(sent, disc, cup)
            review = Review(self.photograph, reviewer, kind, grade, note.strip())
            drawing = {} if disc is None else self._drawing(disc, cup)
        self.study.store.add(review, drawing, after=sent.get("after"))

    def _judge(self, sent: Record, disc: Any, cup: Any) -> tuple[Kind, float | None]:
        kind: Kind = "blind" if self.is_blind else "corrected"
        shown, grade = self.view(), sent.get("grade")
        if sent.get("ungradable"):
            return kind, None
        if self.error is not None:
            raise ValueError(self.error)
        if (
            grade is None
            and shown["grade"] is not None
            and cup == shown["cup"]
            and disc == shown["disc"]
        ):
            return "accepted", shown["grade"]
        if grade is None and disc and cup:
            cup_height, disc_height = (np.ptp(curve, axis=0)[0] for curve in (cup, disc))
            grade = round(cup_height / disc_height, 6)
        if not is_number(grade) or not math.isfinite(grade):
            raise ValueError("Give a grade, or outline the disc and the cup.")
        low, high = self.study.model.grader._limits()
        if not low <= grade <= high:
            allowed = f"at least {low:g}" if high == math.inf else f"from {low:g} to {high:g}"
            raise ValueError(f"A grade is {allowed}, and this is {grade:g}.")
        return kind, float(grade)

    def _curve(self, points: Any) -> Any:
        if points is None or self.error is not None:
            return None
        curve, size = np.array(points, dtype=float), np.array(self.assessed["shape"])
        if curve.shape[1:] != (2,) or not 3 <= len(curve) <= _MOST_POINTS:
            raise ValueError(f"An outline is 3 to {_MOST_POINTS:,} pairs of a row and a column.")
        is_near = (
            np.abs(curve / size - 0.5).max() < 2 and np.abs(curve.mean(0) / size - 0.5).max() < 0.5
        )
        if not is_near or not np.ptp(curve, axis=0).all():
            raise ValueError("An outline must enclose a part of the photograph.")
        return points

    def _drawing(self, disc: Any, cup: Any) -> Record:
        drawing = {"shape": self.assessed["shape"], "disc_contour": disc, "cup_contour": cup}
        frame = disc_frame(drawing, self.assessed.get("eye"))
        found = self.assessed.get("disc_contour")
        if found is not None:
            first, last = np.reshape(frame.box, (2, 2))
            shifts = np.abs([np.min(found, axis=0) - first, np.max(found, axis=0) - last])
            if (shifts < _MISSED * (last - first)).all():
                return drawing | {"found_disc": found}
        # The report's close-up shows the wrong place, so the review brings its own.
        image = as_image(find_input(self.study.rows[self.photograph], self.study.path)[0])
        measured = with_pictures(Measurement(box=whole_pixels(frame.box), frame=frame), image)
        return drawing | {"found_disc": None, "pictures": report_pictures(measured)}

    def _facts(self) -> list[str]:
        visit = self.study.visits.get(self.photograph)
        eye = visit.eye if visit else self.study.rows[self.photograph].get("eye")
        facts = visit and f"Patient {visit.written_patient}", eye and f"{eye} eye"
        return list(filter(None, [*facts, visit and visit.title]))


def _read(study: OpenTable, file: Any, min_side: int) -> tuple[Any, tuple[int, int]]:
    """Read a picture as the model sees it. Unwindowed, a radiograph can be all but black."""
    is_windowed = isinstance(study.model.grader.features_, EmbeddingFeatures)
    return (read_windowed if is_windowed else read_reduced)(file, min_side)


def encode_photograph(study: OpenTable, photograph: str) -> bytes:
    """Return the pixels alone as JPEG, whatever the file's format and tags."""
    pixels, _ = _read(study, find_input(study.rows[photograph], study.path)[0], _SHORTER_SIDE)
    content = io.BytesIO()
    Image.fromarray(img_as_ubyte(as_image(pixels))).save(content, "JPEG", quality=95, subsampling=0)
    return content.getvalue()
