"""Compare each grade with that of the patient's other eye, and of the same eye's first visit."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Container, Iterable
from statistics import fmean
from typing import TypeGuard

import numpy as np
from scipy import stats

from srcl._common.text import some_of
from srcl.batch._csv import Line, Record, Sheet
from srcl.batch._visits import Calendar, Visit, find_visits
from srcl.grading._eye_difference import eye_difference

CHANGE_COLUMNS = ("change", "changed", "change_limit")

# Two photographs of an unchanged eye differ by less than the limit this often.
LEVEL = 0.95
# With fewer repeats than this, their spread is less sure than the model's stated one.
_FEWEST_REPEATS = 10
# What each of `flaws` adds to a grade's variance, and the starter's limit for two flawless
# photographs. training/repeatability/fit.py prints both.
FLAW_WEIGHTS = (19.0, 3.0)
STARTER_REPEATABILITY = 0.05


def compare_eyes(sheet: Sheet, repeatability: float | None, redone: Container[Line]) -> list[str]:
    """Fill in the comparisons, and return what the user should know of them.

    A cell that is filled stays as it is, unless the patient has a row among those `redone`.
    """
    visits = find_visits(sheet)
    changes, notes = _changes(visits, repeatability)
    differences = _eye_differences(visits)
    patients = {visit.patient for line, visit in visits.items() if line in redone}
    for line, visit in visits.items():
        cells = differences.get(line, {}) | changes.get(line, {})
        line.set(cells) if visit.patient in patients else line.fill(cells)
    if outdated := [
        line.values["file"]
        for line, cells in changes.items()
        if is_number(kept := line.values["change"])
        and is_number(cells["change"])
        and not math.isclose(kept, cells["change"], abs_tol=1e-6)
    ]:
        notes.append(
            f"The change of {some_of(outdated)} is kept, though it is no longer the grade less the "
            f"first visit's. Empty their cells under {', '.join(CHANGE_COLUMNS)}, and --resume."
        )
    return notes


def flaws(record: Record) -> list[float]:
    """Return the squared shortfall in exposure, and 1 if the photograph has any warning."""
    exposure = record.get("exposure")
    return [(1 - exposure) ** 2 if is_number(exposure) else 0, bool(record.get("warnings"))]


def is_number(cell: object) -> TypeGuard[float]:
    """A person may have typed anything into the table."""
    return isinstance(cell, int | float)


def _variance(line: Line) -> float:
    """Of the row's grade, where that of a flawless photograph is 1."""
    return 1 + float(np.dot(FLAW_WEIGHTS, flaws(line.values)))


def _eye_differences(visits: dict[Line, Visit]) -> dict[Line, Record]:
    if not any(visit.eye for visit in visits.values()):
        return {}
    differences = eye_difference(
        [
            line.values["grade"] if is_number(line.values.get("grade")) else np.nan
            for line in visits
        ],
        eyes=[visit.eye for visit in visits.values()],
        # Without a day, a table or a folder stands for the visit.
        groups=[
            (each.patient, each.day or line.values.get("found_in")) for line, each in visits.items()
        ],
    )
    return {
        line: {"eye_difference": None if np.isnan(difference) else float(difference)}
        for line, difference in zip(visits, differences, strict=True)
    }


def _changes(
    visits: dict[Line, Visit], stated: float | None
) -> tuple[dict[Line, Record], list[str]]:
    eyes: dict[tuple[str, str | None], dict[str, list[Line]]] = defaultdict(dict)
    for line, visit in visits.items():
        if visit.day and is_number(line.values.get("grade")):
            eyes[visit.patient, visit.eye].setdefault(visit.day, []).append(line)
    measured = _measure_repeatability(same for days in eyes.values() for same in days.values())
    repeatability = measured or stated
    calendar = Calendar(visits.values())
    unordered: dict[str, None] = {}
    changes = {line: dict.fromkeys(CHANGE_COLUMNS) for line, visit in visits.items() if visit.day}
    for days in eyes.values():
        if (first := calendar.first(days)) is None:
            unordered[visits[next(iter(days.values()))[0]].written_patient] = None
            continue
        for day in days.keys() - {first}:
            changes |= {line: _change(line, days[first], repeatability) for line in days[day]}
    notes = []
    if unordered:
        notes.append(
            f"The visits of the patients {some_of(list(unordered))} cannot be put in order, so "
            "they have no change. Write dates as 2024-03-01, or number the visits."
        )
    if repeatability is None and any(cells["change"] is not None for cells in changes.values()):
        notes.append(
            f"The model states no repeatability, and the table has under {_FEWEST_REPEATS} "
            "same-day repeats to measure it from, so no eye is called changed or unchanged."
        )
    return changes, notes


def _change(line: Line, first: list[Line], repeatability: float | None) -> Record:
    change = line.values["grade"] - fmean(each.values["grade"] for each in first)
    if repeatability is None:
        return dict.fromkeys(CHANGE_COLUMNS) | {"change": change}
    limit = repeatability * math.sqrt((_variance(line) + fmean(map(_variance, first))) / 2)
    changed: int | None = int(abs(change) > limit)
    # A person and a model differ even on one photograph, so the model alone must see it too.
    if changed and len({_model_grade(each) == each.values["grade"] for each in (line, *first)}) > 1:
        own = _model_grade(line) - fmean(map(_model_grade, first))
        changed = 1 if own * np.sign(change) > limit else None
    return {"change": change, "changed": changed, "change_limit": limit}


def _model_grade(line: Line) -> float:
    grade = line.values.get("model_grade", line.values["grade"])
    return float(grade) if is_number(grade) else math.nan


def _measure_repeatability(repeats: Iterable[list[Line]]) -> float | None:
    """Return Bland and Altman's repeatability coefficient, with Student's t for few repeats."""
    squares, n_repeats = 0.0, 0
    for lines in repeats:
        # Equal grades are those of one photograph under two names.
        own = [line for line in lines if not math.isnan(_model_grade(line))]
        variances = {_model_grade(line): _variance(line) for line in own}
        if len(variances) > 1:
            grades, weights = np.array(list(variances)), 1 / np.array(list(variances.values()))
            squares += weights @ (grades - np.average(grades, weights=weights)) ** 2
            n_repeats += len(grades) - 1
    if n_repeats < _FEWEST_REPEATS:
        return None
    return float(stats.t.ppf((1 + LEVEL) / 2, n_repeats) * math.sqrt(2 * squares / n_repeats))
