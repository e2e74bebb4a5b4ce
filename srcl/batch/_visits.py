"""Whose eye each row of a table of grades shows, on which day, and the order of those days."""

from __future__ import annotations

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from functools import lru_cache
from typing import NamedTuple

from srcl.batch._csv import Line, Record, Sheet
from srcl.features._pictures import as_eye
from srcl.io.tables._columns import PATIENT_NAMES, USUAL_NAMES, usual_headers
from srcl.io.tables._values import patient_of
from srcl.io.tables._visits import VISIT_NAMES, day_of

# Under `group_column` or `visit_column`, this says that the run was told to ignore the column.
NO_COLUMN = "(none)"

_PLAIN_DATES = ("%Y %m %d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d %b %y")
_MONTHS = ("%Y %m", "%m %Y", "%b %Y", "%B %Y")
_DAY_FIRST, _MONTH_FIRST = ("%d %m %Y", "%d %m %y"), ("%m %d %Y", "%m %d %y")
_FIRST_VISITS = ("baseline", "bl", "screening")


class Visit(NamedTuple):
    patient: str  # This and the day are equal for all their spellings.
    eye: str | None
    day: str  # Empty if it is not known.
    written_patient: str
    written_day: str

    @property
    def title(self) -> str:
        return (
            f"Visit {self.written_day}"
            if self.day.isdecimal() and len(self.day) < 4
            else self.written_day
        )


def find_visits(sheet: Sheet) -> dict[Line, Visit]:
    """Return the visit of each row that names a patient."""
    patients = _headers((*PATIENT_NAMES, *USUAL_NAMES["group"]), sheet.columns)
    days = _headers((*VISIT_NAMES[1:], VISIT_NAMES[0]), sheet.columns)  # A date says more.
    # The side that the input gave comes before that which the model found.
    eyes = _headers(("tableeye", "laterality", "eye", "side"), sheet.columns)
    visits = {}
    for line in sheet.lines:
        whose = _cell(line.values, "group_column", patients)
        if patient := patient_of(whose):
            when = _cell(line.values, "visit_column", days)
            eye = next(filter(None, (_side(line.values.get(name)) for name in eyes)), None)
            visits[line] = Visit(patient, eye, day_of(when), whose, when)
    return visits


def describe_visits(sheet: Sheet) -> dict[Line, Record]:
    """Return where each row belongs in the report's view of its patient."""
    visits, days = find_visits(sheet), defaultdict(list)
    for visit in visits.values():
        days[visit.patient].append(visit.day)
    calendar = Calendar(visits.values())
    orders = {
        patient: next(calendar.orders(filter(None, own)), list(dict.fromkeys(own)))
        for patient, own in days.items()
    }
    return {
        line: {
            "patient": visit.patient,
            "name": visit.written_patient,
            "eye": visit.eye,
            "day": visit.title,
            "place": [*orders[visit.patient], ""].index(visit.day),
        }
        for line, visit in visits.items()
    }


class Calendar:
    """Puts visits in order, whether they are dates, numbers or labels such as "month 6"."""

    def __init__(self, visits: Iterable[Visit]) -> None:
        days = {visit.day: visit.written_day for visit in visits if visit.day}
        readings = [
            {day: _place(day, written, formats) for day, written in days.items()}
            for formats in (_DAY_FIRST, _MONTH_FIRST)
        ]
        # One 25/03/2024 anywhere in the table settles what 01/02/2024 means.
        counts = [sum(unit == "date" for unit, _ in each.values()) for each in readings]
        self._readings = [
            each for each, n in zip(readings, counts, strict=True) if n == max(counts)
        ]

    def orders(self, days: Iterable[str]) -> Iterator[list[str]]:
        """Yield each order that these days can have: none, one or, for 01/02/2024, two."""
        distinct = sorted(set(days))
        for places in self._readings:
            units = {places[day][0] for day in distinct} - {None}
            numbers = [places[day][1] for day in distinct]
            if len(distinct) == 1 or (len(units) <= 1 and not any(map(math.isnan, numbers))):
                yield [day for _, day in sorted(zip(numbers, distinct, strict=True))]

    def first(self, days: Iterable[str]) -> str | None:
        """Return the earliest day, or None if that is in doubt."""
        firsts = {order[0] for order in self.orders(days)}
        return firsts.pop() if len(firsts) == 1 else None


def _place(day: str, written: str, formats: Sequence[str]) -> tuple[str | None, float]:
    """Return what a visit counts, such as "date" or "month", and how many."""
    if day in _FIRST_VISITS:
        return None, -math.inf
    padded = " ".join(part.zfill(2) for part in day.split())
    if re.fullmatch(r"(19|20)\d{6}", day):
        padded = f"{day[:4]} {day[4:6]} {day[6:]}"
    if re.match(r"\d+\.\d+\.\d", written):  # Nobody puts the month first with dots.
        formats = _DAY_FIRST
    for pattern in (*_PLAIN_DATES, *formats, *_MONTHS):
        with suppress(ValueError):
            return "date", datetime.strptime(padded, pattern).toordinal()
    if found := re.fullmatch(r"(\D*?)((?:^-)?\d+(?:[.,]\d+)?)(\D*)", written.casefold()):
        unit = re.sub(r"[\W_]|s\b", "", f"{found[1]} {found[3]}")
        return unit, float(found[2].replace(",", "."))
    return day, math.nan


def _headers(patterns: Sequence[str], columns: list[str]) -> list[str]:
    """Tables that were graded one after another may each have their own name for a column."""
    return [header for pattern in patterns for header in usual_headers([pattern], columns)]


def _cell(record: Record, setting: str, usual: list[str]) -> str:
    headers = [record[setting]] if record.get(setting) else usual
    return str(next(filter(None, map(record.get, headers)), "")).strip()


@lru_cache
def _side(text: str | None) -> str | None:
    try:
        return as_eye(text) if text else None
    except ValueError:
        return None
