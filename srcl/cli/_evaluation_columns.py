"""Turns a table's columns into the arguments of `srcl.evaluation.evaluate`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from srcl._common.text import some_of
from srcl.batch._csv import table_cells
from srcl.cli._options import read_number
from srcl.evaluation import Evaluation, plan_folds
from srcl.io.tables import Row, Rows

_ANSWERS = {
    **dict.fromkeys(("1", "yes", "y", "true", "positive", "present"), True),
    **dict.fromkeys(("0", "no", "n", "false", "negative", "absent"), False),
}
_UNKNOWN = ("", "na", "n/a", "nan", "?", "unknown")


def read_study(
    rows: Sequence[Row],
    graders: Sequence[str],
    by: Sequence[str],
    diagnoses: Mapping[int, bool | None] | None,
) -> dict[str, Any]:
    return {
        **_fold_columns(rows),
        "names": [row.name for row in rows],
        "by": {header: [row.cells.get(header) for row in rows] for header in by},
        "graders": {name: [row.grader_grades.get(name) for row in rows] for name in graders},
        "diagnosis": None if diagnoses is None else [diagnoses[row.number] for row in rows],
    }


def check_folds(rows: Sequence[Row], n_folds: int) -> None:
    try:
        plan_folds(len(rows), n_folds=n_folds, **_fold_columns(rows))
    except ValueError as error:
        advice = "Lower --folds, or check that --group-column names the patients."
        if rows[0].split is not None:
            advice = "--split-column= cross-validates instead."
        raise ValueError(f"{error} {advice}") from None


def read_diagnoses(table: Rows, name: str, positive: Sequence[str]) -> dict[int, bool | None]:
    """Return whether each row, by its number, has the diagnosis; None where that is not known."""
    header = table.header(name)
    cells = {row.number: _plain(row.cells.get(header) or "") for row in table.rows}
    values = sorted(set(cells.values()).difference(_UNKNOWN))
    if not values:
        raise ValueError(f"The column {header!r} holds no diagnosis.")
    answers = _ANSWERS
    if positive:
        wanted = set(map(_plain, positive))
        if absent := sorted(wanted.difference(values)):
            raise ValueError(
                f"--positive names {some_of(absent)}, but the column {header!r} "
                f"holds only {some_of(values)}."
            )
        answers = {value: value in wanted for value in values}
    elif not answers.keys() >= set(values):
        raise ValueError(
            f"The column {header!r} holds {some_of(values)}. "
            "Name each value that counts as the diagnosis with --positive."
        )
    return {number: answers.get(value) for number, value in cells.items()}


def with_other_columns(evaluation: Evaluation, table: Rows) -> list[dict[str, Any]]:
    """Return the held-out rows, each with those of its cells that it does not hold already."""
    records, rows = evaluation["results"], table.rows
    if len(records) < len(rows):
        rows = [row for row in rows if row.split == records[0]["fold"]]
    held = {header for role in ("file", "group", "split") for header in table.columns.get(role, ())}
    held.update(evaluation["by"])
    if len(table.columns.get("grade", ())) == 1:
        held.update(table.columns["grade"])
    return [
        record | table_cells({k: v for k, v in row.cells.items() if k not in held}, record)
        for record, row in zip(records, rows, strict=True)
    ]


def _fold_columns(rows: Sequence[Row]) -> dict[str, Any]:
    return {
        "groups": None if rows[0].group is None else [row.group for row in rows],
        "splits": None if rows[0].split is None else [row.split for row in rows],
    }


def _plain(text: str) -> str:
    """A spreadsheet may write 1 as 1.0 or 1,0."""
    text = text.strip().casefold()
    number = read_number(text.replace(",", "."))
    return text if number is None else f"{number:.15g}"
