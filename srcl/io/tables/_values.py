"""Turn a row's text into its grade, group, eye and split."""

from __future__ import annotations

import math
import unicodedata
from collections.abc import Sequence
from itertools import pairwise

from srcl._common.text import some_of
from srcl.features._pictures import as_eye
from srcl.io.tables._columns import USUAL_NAMES, usual_headers
from srcl.io.tables._numbers import NumberReader
from srcl.io.tables._options import TableOptions
from srcl.io.tables._rows import Row, Rows

_SPLITS = {
    **dict.fromkeys(("train", "training", "reference", "a"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "validation"),
    **dict.fromkeys(("test", "testing", "b"), "test"),
}
_GRADER_NAMES = ("grader", "graderid", "rater", "raterid", "reader", "observer")
_DITTO_MARKS = ('"', "''", "\u201d", "\u3003", "ditto")
_NOBODY = ("", "na", "nan", "null", "unknown")


class ValueReader:
    """Fills in the rows of one table, and notes on each what cannot be read."""

    def __init__(self, table: Rows, options: TableOptions, numbers: NumberReader) -> None:
        self._table = table
        self._options = options
        self._numbers = numbers
        self._groups: dict[str, str] = {}
        self._range = options.grade_range
        self._positions: dict[str, int] = {}
        classes = list(() if options.classes is None else options.classes)
        if any(isinstance(each, str) for each in classes):
            self._positions = {same_text(str(name)): i for i, name in enumerate(classes)}
            self._range = (0, len(classes) - 1)
        elif classes:
            self._range = (min(map(float, classes)), max(map(float, classes)))
        self._grader_column = next(iter(usual_headers(_GRADER_NAMES, table.headers)), "")
        self._graders_beside = usual_headers(USUAL_NAMES["grade"][1:], table.headers)
        # These columns do not make the grade, so they have no say in the decimal mark.
        self._numbers_beside = NumberReader(options, None)

    def read_all(self) -> None:
        roles = self._table.columns
        undo_dittos(self._table.rows, [*roles.get("group", ()), *roles.get("eye", ())])
        for row in self._table.rows:
            self._read(row)

    def _read(self, row: Row) -> None:
        columns = self._table.columns
        row.name = str(self._table.text(row, "file"))
        if "grade" in columns:
            self._read_grades(row, columns["grade"])
        if "group" in columns:
            self._read_group(row, self._table.text(row, "group"))
        if text := self._table.text(row, "eye"):
            try:
                row.eye = as_eye(text)
            except ValueError as error:
                if self._options.has_disc:  # Other tasks grade a row whatever its eye.
                    self._refuse(row, "eye", str(error))
        if "split" in columns:
            self._read_split(row, self._table.text(row, "split"))

    def _read_grades(self, row: Row, headers: list[str]) -> None:
        grades = self._grades_under(headers, row, self._numbers)
        if wrong := [header for header, grade in grades.items() if not self._is_valid(grade)]:
            row.ungradable = self._describe(row.cells[wrong[0]], grades[wrong[0]])
        elif not grades:
            row.ungradable = "the grade is empty"
        else:
            row.grade = mean(list(grades.values()))
            row.grader_grades = grades if len(headers) > 1 else self._graders_of_one_grade(row)

    def _graders_of_one_grade(self, row: Row) -> dict[str, float]:
        """A single column of grades may be one named grader's, or the consensus of several."""
        if len(self._graders_beside) > 1:
            grades = self._grades_under(self._graders_beside, row, self._numbers_beside)
            return {name: grade for name, grade in grades.items() if self._is_valid(grade)}
        grader = row.cells.get(self._grader_column)
        return {str(grader): row.grade} if grader else {}

    def _grades_under(
        self, headers: list[str], row: Row, numbers: NumberReader
    ) -> dict[str, float]:
        texts = {header: text for header in headers if (text := row.cells.get(header))}
        if self._positions:
            return {h: self._positions.get(same_text(text), math.nan) for h, text in texts.items()}
        return {header: numbers.read(text, row.number) for header, text in texts.items()}

    def _is_valid(self, grade: float) -> bool:
        return self._range[0] <= grade <= self._range[1]

    def _describe(self, text: str, grade: float) -> str:
        if self._positions:
            names = [str(name) for name in self._options.classes or ()]
            return f"the grade {text!r} is none of the classes {some_of(names)}"
        low, high = self._range
        if math.isnan(grade):
            return f"the grade {text!r} is not a number"
        if math.isinf(high):
            return f"the grade {text} is below {low:g}"
        return f"the grade {text} is outside the range from {low:g} to {high:g}"

    def _read_group(self, row: Row, text: str) -> None:
        if patient := patient_of(text):
            row.group = self._groups.setdefault(patient, str(text))
        elif text:
            self._refuse(row, "group", f"the group {text!r} names nobody")
        else:
            self._refuse(row, "group", "the group is empty, as merged cells leave it in a CSV file")

    def _read_split(self, row: Row, text: str) -> None:
        word = letters(text.removesuffix(".0"))
        fold = word.removeprefix("fold")
        row.split = fold if fold.isdecimal() else _SPLITS.get(word)
        if row.split is None:
            cause = f"the split {text!r} is none of train, validation, test, a fold number"
            self._refuse(row, "split", cause)

    def _refuse(self, row: Row, role: str, cause: str) -> None:
        row.faults += (f"{cause} ({self._options.spell_column(role, '')} ignores the column)",)


def undo_dittos(rows: Sequence[Row], headers: Sequence[str]) -> None:
    """Put the cell above in the place of each ditto mark."""
    for above, row in pairwise(rows):
        for header in headers:
            if row.cells.get(header, "").lower() in _DITTO_MARKS:
                row.cells[header] = above.cells.get(header, "")


def patient_of(text: str) -> str | None:
    """What is equal for two spellings of a patient, such as 007 and 7; None for "n/a" or "?"."""
    if letters(text) in _NOBODY:
        return None
    label = same_text(text)
    return label.lstrip("0") or "0" if label.isdecimal() else label


def mean(values: Sequence[float]) -> float:
    """The mean, which neither overflows nor strays from values that are all equal."""
    return min(max(math.fsum(value / len(values) for value in values), min(values)), max(values))


def same_text(text: str) -> str:
    """What is equal for two spellings of one label."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split()).removesuffix(".0")


def letters(text: str) -> str:
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", text).casefold()))
