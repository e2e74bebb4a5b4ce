"""Check the rows of graded references as a whole."""

from __future__ import annotations

import math
import os
import statistics
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from srcl._common.text import list_problems, some_of
from srcl.io.tables._cells import TableError
from srcl.io.tables._columns import Columns
from srcl.io.tables._options import FilePath, TableOptions
from srcl.io.tables._reader import read_folders, read_table
from srcl.io.tables._rows import Row, Rows
from srcl.io.tables._values import letters, mean

_SUMMARIES = {"total", "totals", "subtotal", "grandtotal", "sum", "mean", "average", "median"}
# A spreadsheet may save a formula's result with as few as three digits.
_SUMMARY_TOLERANCE = 0.005


def read_references(
    path: FilePath,
    options: TableOptions | None = None,
    *,
    features: bool = False,
    feature_names: Sequence[str] = (),
    n_features: int | None = None,
) -> Rows:
    """Return one good row for each graded reference of a table, or of a folder with masks.

    The arguments are those of `read_inputs`. The notes say what was skipped or averaged.
    """
    path, options = Path(path), options or TableOptions()
    features = features or bool(options.feature_columns) or options.feature_file is not None
    columns = Columns(options, features, feature_names, n_features, graded=True)
    if not path.is_dir():
        table = read_table(path, columns)
    elif features or not options.has_disc or options.cup_column == "":
        raise TableError(f"{path} is a folder, and this task needs a table of grades")
    elif options.mask_folder is None:
        raise TableError(
            f"{path} is a folder, so it holds no grades; give a table, or the folder of the "
            f"disc and cup masks with {options.spell('mask_folder')}"
        )
    else:
        table = read_folders([path], options, graded=True)
    if features:
        _flag_summaries(table)
    table.rows = usable_rows(table, options)
    if not features:
        table.rows = _merge_repeats(table)
    if len({row.split.isdecimal() for row in table.rows if row.split}) > 1:
        raise TableError(f"{path}: the split column mixes fold numbers with train and test")
    return table


def usable_rows(table: Rows, options: TableOptions) -> list[Row]:
    """Return the good rows. Note those that the options skip, and raise one error for the rest."""
    rows = table.rows
    good, skipped, refused = [], [], []
    for row in rows:
        if not (row.faults or row.ungradable or row.unreadable):
            good.append(row)
        elif _is_skipped(row, options):
            skipped.append(row)
        else:
            refused.append(row)
    unit = table.unit
    if refused:
        raise TableError(
            f"{table.path}: {len(refused)} of its {unit}s cannot be used:\n"
            f"{_list(refused, unit)}{_advice(refused, len(rows), options)}"
        )
    if not good:
        raise TableError(f"{table.path}: every {unit} was skipped:\n{_list(skipped, unit)}")
    if skipped:
        table.notes.append(f"Skipped {len(skipped)} of the {unit}s:\n{_list(skipped, unit)}")
    return good


def _is_skipped(row: Row, options: TableOptions) -> bool:
    if row.ungradable:
        return options.skip_ungradable
    return options.skip_unreadable and bool(row.unreadable)


def _list(rows: list[Row], unit: str) -> str:
    def describe(row: Row) -> str:
        causes = "; ".join(filter(None, (*row.faults, row.ungradable, row.unreadable)))
        needs_name = row.name and row.is_named and repr(row.name) not in causes
        return f"{row.name!r}: {causes}" if needs_name else causes

    return list_problems([(row.number, describe(row)) for row in rows], unit)


def _advice(refused: list[Row], n_rows: int, options: TableOptions) -> str:
    lines = []
    if n_ungradable := sum(bool(row.ungradable) for row in refused):
        lines.append(f"{options.spell('skip_ungradable', True)} leaves out rows without a grade.")
    if n_ungradable == n_rows and options.classes is None:
        lines.append(f"If the grades are words, list them in order with {options.spell('classes')}")
    if any(row.unreadable for row in refused):
        option = options.spell("skip_unreadable", True)
        lines.append(f"{option} leaves out rows whose input is missing or cannot be read.")
    if sum(row.file is None and row.vector is None for row in refused) > n_rows / 2:
        lines.append(f"{options.spell('image_folder')} names the folder of the photographs.")
    return "".join(f"\n{line}" for line in lines)


def _flag_summaries(table: Rows) -> None:
    """A row of totals names no photograph, but among rows of numbers it passes for a reference."""

    def is_suspect(row: Row) -> bool:
        label = row.name if row.is_named else next(iter(row.cells.values()), "")
        return letters(label) in _SUMMARIES

    suspects = [row for row in table.rows if is_suspect(row) and not row.ungradable]
    if not suspects:
        return
    grades = [row.grade for row in table.rows if not (is_suspect(row) or row.ungradable)] or [0]
    figures = sum(grades), mean(grades), statistics.median(grades)
    for row in suspects:
        if any(math.isclose(row.grade, each, rel_tol=_SUMMARY_TOLERANCE) for each in figures):
            row.faults += ("it sums up the other rows; delete it",)
        else:
            table.notes.append(
                f"Row {row.number} is read as a reference; delete it if it is a total."
            )


def _merge_repeats(table: Rows) -> list[Row]:
    """Average the rows of one photograph, which would otherwise be tested against itself."""
    by_file = defaultdict(list)
    for row in table.rows:
        by_file[os.path.normpath(str(row.file))].append(row)
    repeats = [same for same in by_file.values() if len(same) > 1]
    conflicts = [
        (row.number, f"{row.name!r} is also in row {first.number}, with another {role}")
        for first, *others in repeats
        for row in others
        for role in ("group", "eye", "mask", "cup", "split")
        if getattr(row, role) != getattr(first, role)
    ]
    if conflicts:
        raise TableError(f"{table.path}: some rows disagree:\n{list_problems(sorted(conflicts))}")
    if repeats and "grade" in table.columns:
        names = some_of([same[0].name for same in repeats])
        table.notes.append(f"Averaged the grades of each photograph with several rows: {names}.")
    return [_merge(same) if repeats else same[0] for same in by_file.values()]


def _merge(rows: list[Row]) -> Row:
    if math.isnan(rows[0].grade):
        return rows[0]
    by_grader = defaultdict(list)
    for position, row in enumerate(rows, 1):
        for grader, grade in (row.grader_grades or {f"reading {position}": row.grade}).items():
            by_grader[grader].append(grade)
    return replace(
        rows[0],
        grade=mean([row.grade for row in rows]),
        grader_grades={grader: mean(grades) for grader, grades in by_grader.items()},
        cells={
            key: next(filter(None, (row.cells[key] for row in rows)), "") for key in rows[0].cells
        },
    )
