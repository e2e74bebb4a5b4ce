"""``srcl grade``."""

from __future__ import annotations

import json
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO

import numpy as np

import srcl
from srcl._common.batch import Outcome, say
from srcl._common.output import InputFiles, atomic_write
from srcl._common.run import CommandRun, warn
from srcl._common.text import printable, some_of
from srcl.cli._csv import Record, check_csv_name, write_csv
from srcl.cli._inputs import Batch
from srcl.cli._journal import open_journal
from srcl.cli._layout import Layout
from srcl.cli._measurements import as_json, from_json
from srcl.cli._outlines import plan_outlines
from srcl.cli._resume import FinishedGrades
from srcl.cli._worker import Assessment, GradeWorker
from srcl.features import Measurement
from srcl.io import Row

_TABLE_ROWS_AT_ONCE = 256
_REPORT_OPENING = b'<meta name="generator" content="srcl">'
# `batch_warnings` looks at no more than this many, so no more are kept.
_MOST_COMPARED = 500
_OUTDATED = "the input has changed since it got this grade, and cannot be graded now"


@dataclass(frozen=True)
class Outputs:
    grades: Path | None
    report: Path | None
    outlines: Path | None

    def check(self, run: CommandRun) -> None:
        check_csv_name(self.grades)
        if run.resume and self.grades is None:
            raise ValueError("--resume needs the output of the earlier run, given with -o.")
        if run.resume and not run.overwrite and self.report and self.report.is_file():
            with self.report.open("rb") as file:
                if _REPORT_OPENING not in file.read(200):
                    raise ValueError(f"Cannot resume {self.report}: it is not a report of srcl.")


@dataclass(slots=True)
class _Item:
    """One input, and how far it has come."""

    row: Row
    key: str
    earlier: Record | None
    outlines: Path | None = None
    is_compared: bool = False
    record: Record | None = None
    measurement: Measurement | None = None
    details_at: int | None = None  # In the file of details.
    has_failed: bool = False


def grade_batch(batch: Batch, worker: GradeWorker, outputs: Outputs, run: CommandRun) -> None:
    inputs = InputFiles(batch.files)
    writer = replace(run, overwrite=run.overwrite or run.resume)
    writer.claim([outputs.grades, outputs.report], batch.files)
    layout = Layout(worker, outputs.grades.resolve().parent if outputs.grades else Path.cwd())
    with ExitStack() as stack:
        finished = FinishedGrades(
            stack.enter_context(open_journal(outputs.grades, resume=True)), layout
        )
        if outputs.grades is not None:
            finished.load(outputs.grades, batch.rows, run)
        items = _plan(batch.rows, finished, layout, outputs.outlines, inputs, run)
        for note in batch.warnings:
            warn(note)
        # A report's pictures would fill the memory, so they wait on the disk.
        details = stack.enter_context(tempfile.TemporaryFile()) if outputs.report else None
        grading = _Grading(items, finished, layout, details)
        grading.complete(run)
        about_grades = grading.batch_warnings()
        carried = finished.unclaimed()
        records = layout.align(carried + _with_eye_differences(items, batch))
        if outputs.report is not None:
            srcl.io.write_report(
                outputs.report,
                grading.detailed(records),
                worker.model.stored,
                warnings=about_grades + batch.warnings,
                threshold=worker.threshold,
                sensitivity=worker.sensitivity,
                columns=layout.table_columns(records[:1]),
                inputs=inputs,
                overwrite=writer.overwrite,
            )
        if outputs.grades is not None:
            with writer.writing(outputs.grades) as file:
                write_csv(records, file)
        elif not run.as_json:
            write_csv(records, sys.stdout.buffer)
            sys.stdout.flush()
    for note in about_grades:
        warn(note)
    n_failed = sum(item.has_failed for item in items)
    _summarize(records, n_failed, about_grades + batch.warnings, outputs, run)
    if n_failed:
        sys.exit(1)


def _plan(
    rows: list[Row],
    finished: FinishedGrades,
    layout: Layout,
    outlines: Path | None,
    inputs: InputFiles,
    run: CommandRun,
) -> list[_Item]:
    keys = [layout.key(row) for row in rows]
    earlier = finished.pair(rows, keys)
    items = [_Item(*parts) for parts in zip(rows, keys, earlier, strict=True)]
    if outlines is not None:
        paths = plan_outlines(
            outlines, rows, earlier, finished.all(), layout, inputs, overwrite=run.overwrite
        )
        for item, path in zip(items, paths, strict=True):
            item.outlines = path
    return items


class _Grading:
    """Gives each item its record: the one that it has, a new one, or an error."""

    def __init__(
        self,
        items: list[_Item],
        finished: FinishedGrades,
        layout: Layout,
        details: IO[bytes] | None,
    ) -> None:
        self._items = items
        self._finished = finished
        self._layout = layout
        self._worker = layout.worker
        self._details = details
        self._gone: list[str] = []
        self._changed: list[str] = []

    def complete(self, run: CommandRun) -> None:
        waiting = [i for i, item in enumerate(self._items) if not self._take_over(item)]
        if n_done := len(self._items) - len(waiting):
            run.note(f"Resuming: {n_done} of {len(self._items)} are done.")
        waiting = [i for i in waiting if not self._refuse(self._items[i])]
        n_compared = min(len(waiting), _MOST_COMPARED)
        for position in np.linspace(0, len(waiting) - 1, n_compared).round().astype(int):
            self._items[waiting[position]].is_compared = True
        self._grade(waiting, run)
        if self._changed:
            run.note(f"These have changed, and were graded anew: {some_of(self._changed)}.")
        if self._gone:
            warn(f"These are no longer found, and keep their grades: {some_of(self._gone)}.")

    def batch_warnings(self) -> list[str]:
        graded = [item for item in self._items if item.record and not item.record["error"]]
        return self._worker.batch_warnings(
            [item.row for item in graded if not item.has_failed],
            [item.measurement for item in graded if item.measurement is not None],
        )

    def detailed(self, records: list[Record]) -> Iterator[Record]:
        """Yield the records, of which the last are the items', with what the report adds."""
        assert self._details is not None
        n_carried = len(records) - len(self._items)
        yield from records[:n_carried]
        for record, item in zip(records[n_carried:], self._items, strict=True):
            if item.details_at is not None:
                self._details.seek(item.details_at)
                record = record | json.loads(self._details.readline())
            yield record

    def _take_over(self, item: _Item) -> bool:
        """Keep an earlier row if it is of this very input, and has all that this run asks for."""
        earlier, settings = item.earlier, self._layout.settings
        if earlier is None or earlier["key"] != item.key or _cause(item.row):
            return False
        more = self._finished.more(item.key)
        if (
            any(earlier.get(name) is None for name in settings)
            or (self._worker.reports and not more.get("details"))
            or (item.outlines and not _has_outlines(item, self._layout))
        ):
            return False
        warnings = [text for text in earlier["warnings"] if text != _OUTDATED]
        self._settle(item, earlier | {"warnings": warnings}, more.get("details"))
        item.measurement = from_json(more.get("measurement"))
        return True

    def _refuse(self, item: _Item) -> bool:
        if cause := _cause(item.row):
            self._fail(item, self._worker.failure(item.row, cause).record)
        return bool(cause)

    def _grade(self, waiting: list[int], run: CommandRun) -> None:
        is_numbers = self._worker.model.task == "table"
        size, unit = (_TABLE_ROWS_AT_ONCE, "batch") if is_numbers else (1, "image")
        parts = [
            [self._items[i].row for i in waiting[start : start + size]]
            for start in range(0, len(waiting), size)
        ]
        positions = {id(self._items[i].row): i for i in waiting}

        def pairs(
            outcome: Outcome[list[Row], list[Assessment]],
        ) -> Iterator[tuple[int, Assessment]]:
            failures = (self._worker.failure(row, outcome.error or "") for row in outcome.item)
            for row, result in zip(outcome.item, outcome.value or failures, strict=True):
                yield positions[id(row)], result

        def keep(outcome: Outcome[list[Row], list[Assessment]]) -> None:
            for position, result in pairs(outcome):
                if result.record["error"] is None:
                    self._succeed(position, result)

        with run.batch(self._worker, parts, unit, keep=keep) as outcomes:
            for outcome in outcomes:
                for position, result in pairs(outcome):
                    if result.record["error"] is not None:
                        self._fail(self._items[position], result.record)

    def _succeed(self, position: int, result: Assessment) -> None:
        item = self._items[position]
        earlier = item.earlier or self._finished.moved(item.row, result.record["grade"])
        # The table's cells from an earlier run stay, and so do the outlines of the same input.
        names = self._layout.table_columns([earlier or {}])
        if item.earlier is not None and item.earlier["key"] != item.key:
            self._changed.append(item.row.name)
        elif earlier is not None and "outlines" in earlier:
            names.append("outlines")
        record = {name: earlier[name] for name in names} if earlier else {}
        record |= result.record | self._layout.settings | {"key": item.key}
        if item.outlines is not None:
            record["outlines"] = self._layout.spell(item.outlines)
        item.measurement = result.measurement if item.is_compared else None
        self._settle(item, record, result.details)
        assert item.record is not None
        # After a kill at any point, a file of outlines is neither outdated nor unaccounted for.
        is_replaced = item.outlines is not None and item.outlines.exists()
        if is_replaced:
            _write_outlines(item, result)
        more = {"details": result.details, "measurement": as_json(item.measurement)}
        self._finished.add(position, item.record, earlier, more)
        if not is_replaced:
            _write_outlines(item, result)

    def _fail(self, item: _Item, failure: Record) -> None:
        """An error never takes the place of a finished grade."""
        row = item.row
        earlier = item.earlier or self._finished.moved(row, None)
        is_gone = row.vector is None and (row.file is None or not os.path.exists(row.file))
        if earlier is not None and is_gone:
            item.record = earlier
            self._gone.append(row.name)
            return
        item.has_failed = True
        message = f"Error: {row.name or f'row {row.number}'}: {failure['error']}"
        if earlier is None:
            self._settle(item, failure | self._layout.settings, None)
            say(message)
            return
        notes = [_OUTDATED] * (earlier["key"] != item.key and _OUTDATED not in earlier["warnings"])
        item.record = earlier | {"warnings": earlier["warnings"] + notes}
        say(f"{message} (its earlier grade is kept)")

    def _settle(self, item: _Item, record: Record, details: Record | None) -> None:
        cells = self._layout.table_cells(item.row)
        place = {
            "file": printable(item.row.name),
            "found_in": self._layout.spell(item.row.sources[0]),
        }
        item.record = record | place | cells
        if self._details is not None and details:
            item.details_at = self._details.seek(0, os.SEEK_END)
            self._details.write(json.dumps(details).encode() + b"\n")


def _cause(row: Row) -> str:
    return "; ".join(filter(None, (*row.faults, row.unreadable)))


def _write_outlines(item: _Item, result: Assessment) -> None:
    if item.outlines is not None and result.outlines is not None:
        item.outlines.parent.mkdir(parents=True, exist_ok=True)
        with atomic_write(item.outlines) as file:
            file.write(result.outlines)


def _has_outlines(item: _Item, layout: Layout) -> bool:
    assert item.earlier is not None and item.outlines is not None
    return item.earlier.get("outlines") == layout.spell(item.outlines) and item.outlines.is_file()


def _with_eye_differences(items: list[_Item], batch: Batch) -> list[Record]:
    records = [item.record or {} for item in items]
    visits = list(zip(records, batch.visits, strict=True))
    eyes = [
        (eye or record.get("eye")) if visit else None
        for (record, visit), eye in zip(visits, batch.eyes, strict=True)
    ]
    if not any(eyes):
        return records
    differences = srcl.eye_difference(
        [record["grade"] for record in records],
        eyes=eyes,
        groups=batch.visits,
    )
    return [
        record | {"eye_difference": None if np.isnan(value) else float(value)} if visit else record
        for (record, visit), value in zip(visits, differences, strict=True)
    ]


def _summarize(
    records: list[Record], n_failed: int, warnings: list[str], outputs: Outputs, run: CommandRun
) -> None:
    n_graded = sum(record["error"] is None for record in records)
    # What is said of the whole batch does not single out a row.
    whole = " ".join(warnings)
    n_warned = sum(any(text not in whole for text in record["warnings"]) for record in records)
    summary = f"{n_graded} graded, {n_warned} with a warning, {n_failed} failed."
    if "refer" in records[0]:
        summary += f" {sum(record['refer'] == 1 for record in records)} to refer."
    if outputs.grades is None:
        run.note(summary)
    else:
        run.tell(f"Wrote {outputs.grades}: {summary}")
    run.emit({"n_graded": n_graded, "n_failed": n_failed, "warnings": warnings, "results": records})
