"""Which rows of a table show one patient on one day."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Sequence

from srcl._common.text import some_of
from srcl.io.tables._columns import PATIENT_NAMES, USUAL_NAMES, usual_headers
from srcl.io.tables._options import TableOptions
from srcl.io.tables._rows import Rows
from srcl.io.tables._values import patient_of, same_text, undo_dittos

VISIT_NAMES = (
    "visit(id|no|number)?",
    "(visit|exam|examination|study|acquisition|capture|scan|photo|image)date(time)?",
    "dateof(visit|exam|examination)|date|datetime|dateandtime|timestamp",
)
_TIME_OF_DAY = re.compile(
    r"""(?<=\w)(?:t|,?\ (?:at\ )?)\d\d?[:h]\d\d.*  # 2024-03-01T10:31:05Z, or 1/3/24 10:31 am
    |(?<=\d\d)\ \d\d?\.\d\d(?:\ ?[ap]m)?$          # 1.3.2024 10.31
    |(?<=^\d{5})[.,]\d+$                           # A spreadsheet's count of days.
    |(?<=^(?:19|20)\d{6})[t_ ]?\d{4,6}(?:\.\d+)?$  # DICOM's 20240301103105""",
    re.VERBOSE,
)


def find_visits(table: Rows, options: TableOptions) -> None:
    """Fill in each row's visit, and note where a patient's eyes cannot be told to be a pair."""
    patients = _header(table, options.group_column, (*PATIENT_NAMES, *USUAL_NAMES["group"]))
    if patients is None:
        return
    visits = _header(table, options.visit_column, VISIT_NAMES)
    undo_dittos(table.rows, [patients, visits or ""])
    for row in table.rows:
        if patient := patient_of(row.cells[patients]):
            row.visit = str(table.path), patient, day_of(row.cells.get(visits or "", ""))
    if nameless := [row.name for row in table.rows if row.visit is None]:
        table.notes.append(
            f"These have no patient, and so no eye_difference: {some_of(nameless)}. "
            "A CSV file keeps a merged cell in its first row only; fill it down, or use XLSX."
        )
    counts = Counter((row.visit, row.eye) for row in table.rows if row.visit)
    option = options.spell("visit_column")
    if visits is None and any(n > (1 if eye else 2) for (_, eye), n in counts.items()):
        table.notes.append(
            f"{table.path} has several rows for one eye of a patient, and eye_difference takes "
            f"their mean. If they are different visits, name that column with {option}."
        )
    if apart := _never_seen_together(table):
        table.notes.append(
            f"The eyes of the patients {some_of(apart)} never share a day under {visits!r}, so "
            f"they have no eye_difference. {options.spell('visit_column', '')} ignores the column."
        )


def _header(table: Rows, name: str | None, usual: Sequence[str]) -> str | None:
    if name is not None and table.headers:
        return table.header(name) if name else None
    filled = [header for header in table.headers if any(row.cells[header] for row in table.rows)]
    return next(iter(usual_headers(usual, filled)), None)


def day_of(text: str) -> str:
    """What is equal for 1/3/2024 and 01.03.2024 10:31."""
    parts = re.findall(r"\d+|[^\W\d_]+", _TIME_OF_DAY.sub("", same_text(text)))
    return " ".join(part.lstrip("0") or "0" for part in parts)


def _never_seen_together(table: Rows) -> list[str]:
    days: dict[str, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
    for row in table.rows:
        if row.visit and row.eye:
            days[row.visit[1]][row.eye].add(row.visit[2])
    both = {patient: eyes for patient, eyes in days.items() if len(eyes) == 2}
    return [patient for patient, eyes in both.items() if not eyes["left"] & eyes["right"]]
