"""A table of grades under review: its model, and the two queues of its photographs."""

from __future__ import annotations

import os
import random
import shlex
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from srcl.batch._change import is_number
from srcl.batch._csv import Record, Sheet
from srcl.batch._measurements import photograph_of
from srcl.batch._models import OpenModel, model_name, open_model
from srcl.batch._reviewed import as_graded, threshold_of
from srcl.batch._reviews import ReviewStore
from srcl.batch._table import OutputTable
from srcl.batch._visits import Visit, find_visits
from srcl.grading._grades import class_grades
from srcl.grading._rows import row_columns
from srcl.io.reports._cards import Scale

# Enough to adapt a model, and to promise a 95% interval, in about ten minutes of work.
_SAMPLE_SIZE = 20
_STARTER = "starter:disc"
_CHECKSUM_LENGTH = 64
_FIRST_LINES = 100


class OpenTable:
    """Photographs are known by the digest of their content."""

    def __init__(self, path: Path, model: Path | str | None, encoder: str | None = None) -> None:
        self.path, self.store = path, ReviewStore(path)
        self.model = _find_model(path, model)
        self.model.load_encoder(encoder)
        grader = self.model.grader
        if not self.model.task.takes_pictures:
            raise ValueError(f"{path} grades rows of numbers, so there is no picture to review.")
        columns = row_columns(
            grader, confidence=0.9, threshold=None, sensitivity=None, details=False
        )
        self.table = OutputTable(path, list(columns), {}, self.model.has_class_names)
        sheet = self.read_sheet()
        self.store.create()
        unreviewed, visits = self.store.unreviewed(), find_visits(sheet)
        self.rows: dict[str, Record] = {}  # As the model graded them.
        self.visits: dict[str, Visit] = {}
        for line in sheet.lines:
            if (photograph := photograph_of(line.values)) and photograph not in self.rows:
                self.rows[photograph] = as_graded(line.values, unreviewed)
                self.visits |= {photograph: visits[line]} if line in visits else {}
        if not self.rows:
            raise ValueError(
                f"No row of {path} has a record of its photograph's content. "
                "Grade the photographs again, to a new table."
            )
        self.sample = self._draw_sample()

    def read_sheet(self) -> Sheet:
        sheet = Sheet.read(self.path, self.table.number_columns)
        if {line.values.get("model") for line in sheet.lines} - {self.model.name, None}:
            raise ValueError(f"{self.path} now has another model's grades. Run srcl review again.")
        return sheet

    @cached_property
    def scale(self) -> Scale:
        return Scale.of(self.model.grader, quantity=self.model.stored.quantity)

    @cached_property
    def overview(self) -> Record:
        """What the page needs to know of the study as a whole."""
        grader = self.model.grader
        classes, grades = grader.grade_classes_, class_grades(grader.grade_classes_)
        thresholds = (threshold_of(row, grader) for row in self.rows.values())
        others = sorted(self.rows.keys() - self.sample, key=self._urgency)
        start = shlex.quote(str(self.model.path or _STARTER))
        return {
            "table": self.path.name,
            "quantity": self.scale.quantity,
            "has_disc": grader.draws_cups,
            "decimals": len(self.scale.format(0).partition(".")[2]),
            "classes": []
            if grades is None
            else list(zip(grades, map(str, classes or ()), strict=True)),
            "threshold": next((each for each in thresholds if each is not None), None),
            "command": f"srcl fit {shlex.quote(str(self.path))} --from {start} -o clinic.srcl",
            "queues": {
                "calibrate": [self._entry(each) for each in self.sample],
                "check": [self._entry(each) | {"flag": _flag(self.rows[each])} for each in others],
            },
        }

    def _entry(self, photograph: str) -> Record:
        visit = self.visits.get(photograph)
        patient = visit and visit.written_patient
        return {"id": photograph, "file": self.rows[photograph]["file"] or "", "patient": patient}

    def _urgency(self, photograph: str) -> tuple[object, ...]:
        """Flagged eyes come first, and then as elsewhere the highest grade."""
        row = self.rows[photograph]
        grade = row["grade"] if is_number(row.get("grade")) else None
        return _flag(row) is None, grade is None, -(grade or 0), photograph

    def _draw_sample(self) -> list[str]:
        """Draw one photograph from each of some patients. A drawn one stays drawn.

        The intervals are for the photographs that the model grades, so others are not drawn. Nor
        is one that anybody has reviewed with the model's answer in view.
        """

        def whose(photograph: str) -> str:
            return self.visits[photograph].patient if photograph in self.visits else photograph

        drawn = [each for each in self.store.sample() if each in self.rows]
        seen, taken, by_patient = self.store.latest(), set(map(whose, drawn)), defaultdict(list)
        for each, row in self.rows.items():
            if is_number(row.get("model_grade")) and each not in seen and whose(each) not in taken:
                by_patient[whose(each)].append(each)
        count = min(max(_SAMPLE_SIZE - len(drawn), 0), len(by_patient))
        self.store.add_to_sample(
            map(random.choice, random.sample(list(by_patient.values()), count))
        )
        return [each for each in self.store.sample() if each in self.rows]


def nearby(table: Path, pattern: str) -> Iterator[Path]:
    """Yield the files in the table's folder or the working folder, or in a folder just below."""
    for below in ("", "*/"):
        for folder in (table.parent, Path()):
            yield from filter(os.path.isfile, folder.glob(below + pattern))


def _flag(row: Record) -> str | None:
    """A model that cannot clear any eye refers them all, which singles out none."""
    if row.get("error") or row.get("ungradable"):
        return "no grade"
    if row.get("refer") == 1 and row.get("confidence") is not None:
        return "refer"
    return "changed" if row.get("changed") == 1 else "doubtful" if row.get("warnings") else None


def _find_model(table: Path, given: Path | str | None) -> OpenModel:
    """Open the model whose checksum the table holds."""
    try:
        sheet = Sheet.read(table, (), most_lines=_FIRST_LINES)
    except ValueError as error:
        raise ValueError(f"Cannot review {table}: {error}.") from None
    wanted = sheet.first("model")
    if wanted is None or not {"file", "grade", "key"}.issubset(sheet.columns):
        raise ValueError(f"Cannot review {table}: srcl grade did not write it.")
    files = (path for path in nearby(table, "*.srcl") if wanted == _stated_name(path))
    model = open_model(given or next(files, _STARTER))
    if model.name != wanted:
        where = f"which {given} is not" if given else "which is not near it"
        raise ValueError(
            f"{table} was graded by the model {wanted}, {where}. Name it with --model."
        )
    return model


def _stated_name(path: Path) -> str | None:
    """A model's file ends in its checksum, so only the right one needs to be loaded."""
    if not os.access(path, os.R_OK):
        return None
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - _CHECKSUM_LENGTH, 0))
        return model_name(file.read().decode(errors="replace"))
