"""Which rows of a table show the two eyes of one patient at one visit."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from srcl.features._pictures import as_eye
from srcl.io.tables._columns import PATIENT_NAMES, USUAL_NAMES, usual_header
from srcl.io.tables._options import TableOptions
from srcl.io.tables._rows import Row, Rows
from srcl.io.tables._values import same_text

_VISIT_NAMES = ("visit", "visitid", "visitnumber", "visitdate", "examdate", "studydate", "date")


def read_visits(
    table: Rows, options: TableOptions | None = None
) -> tuple[list[tuple[str, ...] | None], list[str | None]]:
    """Return the `groups` and `eyes` with which `srcl.eye_difference` compares a table's rows.

    Parameters
    ----------
    table : Rows
        It gains a note if one eye has several rows and no column tells their visits apart.
    options : TableOptions, optional
        For its ``group_column``, ``visit_column`` and ``eye_column``.

    Returns
    -------
    visits : list
        A label that is equal for the rows of one patient at one visit; None without a patient.
    eyes : list of "right", "left" or None

    Examples
    --------
    >>> from pathlib import Path
    >>> from srcl.io import Row, Rows, read_visits
    >>> cells = [{"patient": "P1", "eye": "OD"}, {"patient": "p1", "eye": "OS"}]
    >>> rows = [Row(n, f"{n}.jpg", cells=each) for n, each in enumerate(cells)]
    >>> visits, eyes = read_visits(Rows(Path("new.csv"), rows, headers=["patient", "eye"]))
    >>> visits[0] == visits[1], eyes
    (True, ['right', 'left'])
    """
    options = options or TableOptions()
    patient = _header(table, options.group_column, (*PATIENT_NAMES, *USUAL_NAMES["group"]))
    if patient is None:
        return [None] * len(table.rows), [None] * len(table.rows)
    visit = _header(table, options.visit_column, _VISIT_NAMES)
    eye = _header(table, options.eye_column, USUAL_NAMES["eye"])

    def label(row: Row) -> tuple[str, ...] | None:
        texts = (same_text(row.cells.get(header or "", "")) for header in (patient, visit))
        return (str(table.path), *texts) if row.cells[patient] else None

    visits = [label(row) for row in table.rows]
    eyes = [_eye(row.cells.get(eye or "")) for row in table.rows]
    counts = Counter(pair for pair in zip(visits, eyes, strict=True) if pair[0])
    if visit is None and any(n > (1 if side else 2) for (_, side), n in counts.items()):
        table.notes.append(
            f"{table.path} has several rows for one eye of a patient, and eye_difference takes "
            "their mean. If they are different visits, name that column with "
            f"{options.spell('visit_column')}."
        )
    return visits, eyes


def _header(table: Rows, name: str | None, usual: Sequence[str]) -> str | None:
    if name is not None and table.headers:
        return table.header(name) if name else None
    filled = [header for header in table.headers if any(row.cells[header] for row in table.rows)]
    return usual_header(usual, filled)


def _eye(text: str | None) -> str | None:
    """A task that does not use the eye grades a row whatever stands in that column."""
    try:
        return as_eye(text)
    except ValueError:
        return None
