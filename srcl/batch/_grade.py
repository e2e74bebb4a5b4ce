"""``srcl grade``: from a batch of inputs to a table, a report and a folder of outlines."""

from __future__ import annotations

from collections.abc import Iterator, Sequence, Set
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from srcl._common.output import InputFiles, atomic_write
from srcl._common.run import CommandRun
from srcl.batch._change import compare_eyes
from srcl.batch._csv import Line, Record, Sheet, check_csv_name
from srcl.batch._measurements import input_keys
from srcl.batch._models import OpenModel, suit_options
from srcl.batch._reviewed import apply_reviews
from srcl.batch._reviews import ReviewStore
from srcl.batch._run import GradingRun, Outputs
from srcl.batch._table import OutputTable
from srcl.batch._visits import NO_COLUMN
from srcl.batch._worker import GradeWorker
from srcl.io.tables import Rows, TableOptions, read_inputs


@dataclass(frozen=True)
class GradedBatch:
    sheet: Sheet
    warnings: list[str]  # About the batch as a whole.
    n_failed: int
    is_complete: bool


def grade_batch(
    model: OpenModel,
    paths: Sequence[Path],
    reading: TableOptions,
    options: dict[str, Any],
    outputs: Outputs,
    run: CommandRun,
) -> GradedBatch:
    """Grade what is not graded yet, with these `options` of `assess`, and write the outputs."""
    worker = GradeWorker(model.grader, options, bool(outputs.report), bool(outputs.outlines))
    table = _table_for(model, worker, outputs, run)
    tables = _list_inputs(paths, model, reading, outputs)
    rows = [row for each in tables for row in each.rows]
    files = [model.path, *paths, *(file for each in tables for file in each.files)]
    notes = [note for each in tables for note in each.notes]
    run.claim([outputs.grades, outputs.report], files, adds=True)
    with ExitStack() as locks:
        grading = GradingRun.open(table, worker, outputs, run, locks)
        items = list(map(table.item, rows, input_keys(rows, run)))
        for item, cells in zip(items, _named_columns(tables, reading), strict=True):
            item.record |= cells
        grading.run_worker(grading.plan(items))
        sheet, caveats = grading.finish(items)
        replaced = {item.line for item in items if item.line and item.is_replaced}
        notes += bring_up_to_date(sheet, table, model, replaced)
        if outputs.grades is not None:
            replaces = run.overwrite or run.resume
            with atomic_write(outputs.grades, inputs=run.inputs, overwrite=replaces) as file:
                sheet.write(file)
        grading.journal.clear()
        if grading.report is not None:
            inputs = InputFiles([*files, outputs.grades])
            grading.report.write(sheet, model, caveats + notes, inputs)
    is_complete = not (grading.n_failed or any(each.unlisted for each in tables))
    return GradedBatch(sheet, caveats + notes, grading.n_failed, is_complete)


def bring_up_to_date(
    sheet: Sheet, table: OutputTable, model: OpenModel, replaced: Set[Line] = frozenset()
) -> list[str]:
    """Put in any new reviews, and compare the grades as they then stand. Return what to warn of."""
    if table.path is not None:
        replaced = replaced | apply_reviews(sheet, ReviewStore(table.path), model.grader)
    notes = compare_eyes(sheet, model.repeatability, replaced)
    table.add_columns(sheet)
    return notes


def _named_columns(tables: list[Rows], reading: TableOptions) -> Iterator[Record]:
    """Each row says which columns the options named, so that later commands need not be told."""
    given = {"group_column": reading.group_column, "visit_column": reading.visit_column}
    for table in tables:
        cells = {
            option: table.header(name) if name else NO_COLUMN
            for option, name in given.items()
            if name is not None and table.headers
        }
        yield from [cells] * len(table.rows)


def _table_for(
    model: OpenModel, worker: GradeWorker, outputs: Outputs, run: CommandRun
) -> OutputTable:
    """Refuse options that cannot be met, and lay out the table."""
    check_csv_name(outputs.grades)
    if run.resume and outputs.grades is None:
        raise ValueError("--resume needs the output of the earlier run, given with -o.")
    if outputs.outlines and not model.grader.draws_cups:
        raise ValueError(
            "This model draws no outlines: --outlines needs one of the task disc, with no classes."
        )
    settings = {
        "model": model.name,
        "confidence": worker.options["confidence"],
        "referral_threshold": worker.options["threshold"],
        "referral_sensitivity": worker.options["sensitivity"],
    }
    given = {name: value for name, value in settings.items() if value is not None}
    return OutputTable(outputs.grades, worker.columns, given, model.has_class_names)


def _list_inputs(
    paths: Sequence[Path], model: OpenModel, reading: TableOptions, outputs: Outputs
) -> list[Rows]:
    reading = suit_options(reading, model.task)
    exclude = [path for path in (outputs.grades, outputs.report, outputs.outlines) if path]
    tables = read_inputs(paths, reading, exclude=exclude, **model.wanted_features)
    for table in tables:
        model.check_width(table, reading)
        for row in table.rows:
            for header in table.columns.get("file", ()):
                del row.cells[header]
    return tables
