"""The references that `fit` and `evaluate` find in a table that ``srcl grade`` wrote."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from srcl._common.errors import describe_error
from srcl.batch._change import is_number
from srcl.batch._csv import Record, Sheet
from srcl.batch._measurements import photograph_of
from srcl.batch._reviewed import is_in_table, reviewed_grade, reviewed_kind, standing
from srcl.batch._reviews import Review, ReviewStore
from srcl.batch._table import find_input
from srcl.batch._visits import NO_COLUMN
from srcl.grading.cups._outlines import Outlines
from srcl.io.tables import Row, Rows, TableOptions, usable_rows
from srcl.io.tables._columns import Columns
from srcl.io.tables._reader import read_table


@dataclass(frozen=True)
class DrawnMask:
    """An outline that becomes a mask only while it is read, as a mask is large."""

    shape: tuple[int, int]
    contour: list[list[float]]
    within: list[list[float]]

    def __array__(self, *_: Any, **__: Any) -> NDArray[np.bool_]:
        return Outlines(self.shape, self.within, self.contour).cup


def holds_model_grades(path: Path, options: TableOptions) -> bool:
    """Tell whether the grades to be read are those of ``srcl grade``, with any reviews."""
    if options.grade_columns or not path.is_file():
        return False
    with path.open("rb") as file:
        header = file.readline(2**16)
    return all(name in header for name in (b"model_grade", b"found_in", b"key"))


def read_reviewed(path: Path, options: TableOptions, *, is_testing: bool) -> Rows:
    """Return the rows that a person graded. A model would learn nothing from its own grades."""
    store, sheet = ReviewStore(path), Sheet.read(path, ("grade", "model_grade"))
    if options.group_column is None and (named := sheet.first("group_column")):
        options = replace(options, group_column="" if named == NO_COLUMN else named)
    options = replace(options, mask_column="", cup_column="")
    table = read_table(path, Columns(options, graded=True))
    table.headers = list(dict.fromkeys([*table.headers, "review"]))
    table.files.append(store.path)

    by_key = {record["key"]: record for record in sheet.records()[::-1] if record["key"]}
    latest, rows = store.latest(), {}
    for row in table.rows:
        record = by_key.get(row.cells["key"], {})
        if (photograph := photograph_of(record)) and photograph not in rows:
            reviews = latest.get(photograph, [])
            if _take_grade(row, record, reviews):
                _take_inputs(row, record, path, options)
                if reviews := standing(reviews):
                    _take_outlines(row, store.drawing(reviews[-1]))
                rows[photograph] = row
    kept = [row for row in rows.values() if not (is_testing and row.cells["review"] == "accepted")]
    if not kept:
        raise ValueError(
            f"{path} holds only a model's own grades. Grade some with: srcl review {path}\n"
            f"{options.spell_column('grade')} names a column of grades to take as they are."
        )
    if n_accepted := len(rows) - len(kept):
        table.notes.append(f"Left out {n_accepted} accepted grades, which are the model's own.")
    if is_testing and (n_corrected := sum(row.saw_model for row in kept)):
        table.notes.append(
            f"{n_corrected} grades are corrections of a model's, and so no fair sample. "
            "--by review gives the error of the blind ones apart."
        )
    table.files += [row.file for row in kept if row.file]
    table.rows = kept
    table.rows = usable_rows(table, options)
    return table


def _take_grade(row: Row, record: Record, events: list[Review]) -> bool:
    """The table lags behind the reviews after a kill, and is ahead where a person typed in it."""
    reviews, grade = standing(events), record["grade"]
    if events and not is_in_table(reviews, record):
        grade = reviewed_grade(reviews) if reviews else None
    elif record.get("source") != "reviewer" and (
        record.get("source") == "outline" or grade == record.get("model_grade")
    ):
        return False
    if not is_number(grade):
        return False
    is_reviews = bool(reviews) and math.isclose(grade, reviewed_grade(reviews) or 0, abs_tol=1e-7)
    if grade != record["grade"] or is_reviews:
        row.ungradable = None
    row.grade = grade
    row.grader_grades = {each.reviewer: each.grade or 0 for each in reviews if is_reviews}
    kind = reviewed_kind(reviews) if is_reviews else "corrected"
    # A copy of the table, without the file of reviews, still knows how each was made.
    row.cells["review"] = kind if events else record.get("review") or kind
    row.saw_model = row.cells["review"] != "blind"
    return True


def _take_inputs(row: Row, record: Record, table: Path, options: TableOptions) -> None:
    try:
        moved = row.file if options.image_folder else None
        row.file, row.mask, row.cup = find_input(record, table, moved)
        row.unreadable = None
    except (ValueError, OSError) as error:
        row.unreadable = describe_error(error)


def _take_outlines(row: Row, drawing: Record) -> None:
    """The model finds the disc itself, as it will in the next photograph, unless it missed it.

    A blind review keeps even a miss, since the intervals must allow for those.
    """
    if (disc := drawing.get("disc_contour")) is None:
        return
    shape, found = tuple(drawing["shape"]), drawing["found_disc"]
    if found is None and row.saw_model:
        row.mask, found = DrawnMask(shape, disc, disc), disc
    row.cup = None
    if found is not None and drawing["cup_contour"] is not None:
        row.cup = DrawnMask(shape, drawing["cup_contour"], found)
