"""One run of ``srcl grade``: what is still to do, and how each result is kept safe."""

from __future__ import annotations

import math
import os
from collections import defaultdict
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from srcl._common.batch import Outcome, say
from srcl._common.journal import Journal, open_journal
from srcl._common.resume import KeptError, Origin, digest, open_ledger
from srcl._common.run import CommandRun, warn
from srcl._common.text import some_of
from srcl.batch._change import is_number
from srcl.batch._csv import Line, Sheet
from srcl.batch._measurements import as_json, fault_of, from_json, in_parts
from srcl.batch._outlines import OutlineFolder
from srcl.batch._report import Report
from srcl.batch._table import Item, OutputTable, add_caveats
from srcl.batch._worker import Assessment, GradeWorker
from srcl.features import Measurement
from srcl.grading._caveats import UNLIKE_BATCH
from srcl.io.tables import Row

# `batch_warnings` looks at no more than this many, so no more are kept.
_MOST_COMPARED = 500
# One photograph gives the same grade up to this on any machine, and two hardly ever do.
_SAME_GRADE = 1e-6


@dataclass(frozen=True)
class Outputs:
    grades: Path | None
    report: Path | None
    outlines: Path | None


@dataclass
class GradingRun:
    """One run's work on its outputs, which it holds locked."""

    table: OutputTable
    worker: GradeWorker
    run: CommandRun
    journal: Journal  # The rows that are finished, and not yet in the table.
    report: Report | None
    outlines: OutlineFolder | None
    n_failed: int = 0
    _interrupted: list[Item] = field(default_factory=list)
    _compared: list[Measurement] = field(default_factory=list)

    @classmethod
    def open(
        cls,
        table: OutputTable,
        worker: GradeWorker,
        outputs: Outputs,
        run: CommandRun,
        locks: ExitStack,
    ) -> GradingRun:
        journal = locks.enter_context(open_journal(outputs.grades, run.inputs))
        report = outlines = None
        if outputs.report is not None:
            # Without a table there is nothing to resume, and so no reason to keep pictures.
            ledger = locks.enter_context(open_ledger(outputs.grades and outputs.report, run.inputs))
            report = Report(outputs.report, ledger, table, run)
        if outputs.outlines is not None:
            ledger = locks.enter_context(open_ledger(outputs.outlines, run.inputs))
            outlines = OutlineFolder(outputs.outlines, ledger, run)
        return cls(table, worker, run, journal, report, outlines)

    def plan(self, items: list[Item]) -> list[Item]:
        """Return the items with work to be done. A run that is refused here changes nothing."""
        self._take_over_interrupted(items)
        sheet = self._finished()
        self.table.match(sheet, items)
        if self.report is not None:
            self.report.check(has_rows=bool(sheet.columns or sheet.lines))
        allowed = self._sort_out_finished(items)
        if self.outlines is not None:
            for item in allowed:
                item.outlines = self.table.outlines_of(item.line)
            self.outlines.plan(allowed, filter(None, map(self.table.outlines_of, sheet.lines)))
        if not self.run.resume:
            self.journal.clear()
            if self.report is not None:
                self.report.ledger.journal.clear()
        to_do = list(filter(self._lacks_anything, allowed))
        if n_done := len(allowed) - len(to_do):
            self.run.note(f"Resuming: {n_done} of {len(items)} are done.")
        return to_do

    def run_worker(self, items: list[Item]) -> None:
        """Call `GradeWorker` on a few items at a time, and keep its rows in the journal."""
        parts, unit = in_parts(items, self.worker.grader)
        inputs = [[item.row for item in part] for part in parts]
        part_of = {id(rows): part for rows, part in zip(inputs, parts, strict=True)}
        compared = set(items[:: math.ceil(len(items) / _MOST_COMPARED) or 1])

        def keep(outcome: Outcome[list[Row], list[Assessment]]) -> None:
            results = outcome.value or [self.worker.failure(outcome.error) for _ in outcome.item]
            for item, result in zip(part_of[id(outcome.item)], results, strict=True):
                self._keep(item, result, is_compared=item in compared)

        with self.run.batch(self.worker, inputs, unit, keep=keep) as outcomes:
            for outcome in outcomes:
                for item in part_of[id(outcome.item)]:
                    if item.record["error"] is not None:
                        self._fail(item, item.record["error"])

    def finish(self, items: list[Item]) -> tuple[Sheet, list[str]]:
        """Return the table with this run's rows, and all that holds for it as a whole.

        If the batch is from another camera, its rows lose their intervals and are referred.
        """
        sheet = self._finished()  # A person may have saved it since the run began.
        self.table.add(sheet, items)
        found = self.worker.grader.batch_warnings(self._compared, **self.worker.options)
        new = [line for line in sheet.lines if line.text is None and not line.values["error"]]
        said = {text for line in new for text in line.values["caveats"]}
        for line in new:
            add_caveats(line, [text for text in found if text not in said])
        if UNLIKE_BATCH in found and self.worker.grader.calibration_.withholds:
            for line in new:
                _withdraw_promises(line)
        self.table.add_columns(sheet)
        of_rows = (text for line in sheet.lines for text in line.values.get("caveats") or ())
        return sheet, list(dict.fromkeys([*found, *of_rows]))

    def _finished(self) -> Sheet:
        """Return the rows of earlier runs."""
        try:
            sheet = self.table.read() if self.run.resume else Sheet()
        except KeptError:
            if not self.run.overwrite:
                raise
            sheet = Sheet()
        self.table.add(sheet, self._interrupted)
        return sheet

    def _take_over_interrupted(self, items: list[Item]) -> None:
        """Take the rows of a run that did not reach its end, or refuse to drop them."""
        keys, n_dropped = {item.record["key"] for item in items}, 0
        for entry in map(self.journal.recall, self.journal):
            if (record := entry.get("record")) is None:
                continue
            if self.run.resume and self.table.has_these_settings(record):
                is_named = entry.get("is_named", True)
                self._interrupted.append(self.table.journal_item(record, is_named=is_named))
                self._compared += filter(None, [from_json(entry.get("compared"))])
            else:
                n_dropped += record["key"] not in keys
        if n_dropped and not self.run.overwrite:
            raise ValueError(
                f"An interrupted run finished {n_dropped} grades for {self.table.path}, which this "
                "one would drop. To keep them, run its command again with --resume. "
                "--overwrite drops them."
            )

    def _sort_out_finished(self, items: list[Item]) -> list[Item]:
        """Report each finished row that is not plainly this input's. Return the items to go on."""
        allowed, remarks = [], defaultdict(list)
        for item in items:
            if item.line is None or not item.is_finished:
                allowed.append(item)
                continue
            row, values = item.row, item.line.values
            assert row is not None
            if row.vector is None and not os.path.lexists(row.file or ""):
                remarks["These are no longer found, and keep their rows"].append(row.name)
                continue
            if fault_of(row) or item.record["key"] is None:
                self._fail(item, fault_of(row) or "The file cannot be read.")
                continue
            try:
                if item.is_unchecked:
                    remarks["Kept unchecked, with no record of their content"].append(row.name)
                else:
                    Origin(item.record["key"], {}).check_same(Origin(values["key"], {}), "Its row")
            except KeptError as error:
                if not self.run.overwrite:
                    self.n_failed += 1
                    say(f"Error: {row.name}: {error}")
                    continue
                item.is_replaced = True
            if self.table.place(values) not in item.places and row.is_named:
                remarks["These were graded under another name"].append(row.name)
            elif not self.table.agrees(item, item.line):
                remarks["These rows are kept, though their table has other cells"].append(row.name)
            allowed.append(item)
        for remark, names in remarks.items():
            warn(f"{remark}: {some_of(names)}.")
        return allowed

    def _lacks_anything(self, item: Item) -> bool:
        if item.line is None or not item.is_finished or item.is_replaced:
            return True
        values = item.line.values
        lacks_outlines = item.draws or (item.outlines is not None and not values.get("outlines"))
        if lacks_outlines and not values.get("ungradable"):
            return True
        lacks_details = self.report is not None and not self.report.has_details(item.line.values)
        return lacks_details or self.table.lacks_answers(item.line)

    def _keep(self, item: Item, result: Assessment, *, is_compared: bool) -> None:
        """Put a result on the disk. Its row comes last, as that marks it as finished."""
        record = item.record = result.record | item.record
        item.is_assessed = True
        earlier = (
            item.line.values if item.line and item.is_finished and not item.is_replaced else record
        )
        if record["error"] is None and item.is_unchecked and not _is_same_grade(earlier, record):
            if self.run.overwrite:
                item.is_replaced, item.draws, earlier = True, True, record
            else:
                record["error"] = str(KeptError("Its row has another grade than this input gets"))
        if record["error"] is not None:
            return
        if self.outlines is not None and item.outlines is not None and record["grade"] is not None:
            record["outlines"] = self.table.spell(item.outlines)
            if item.draws and result.outlines is not None:
                self.outlines.write(item, result.outlines)
        if self.report is not None:
            self.report.keep_details(earlier, result.details)
        compared = result.measurement if is_compared else None
        self._compared += filter(None, [compared])
        entry = {"record": record, "is_named": item.is_named, "compared": as_json(compared)}
        self.journal.record(digest(record), entry)

    def _fail(self, item: Item, error: str) -> None:
        assert item.row is not None
        self.n_failed += 1
        name = item.row.name or f"row {item.row.number}"
        say(f"Error: {name}: {error}{' (its earlier grade is kept)' * item.is_finished}")


def _is_same_grade(earlier: dict[str, Any], record: dict[str, Any]) -> bool:
    grades: tuple[Any, Any] = earlier.get("grade"), record["model_grade"]
    return all(map(is_number, grades)) and math.isclose(*grades, rel_tol=_SAME_GRADE)


def _withdraw_promises(line: Line) -> None:
    """In a batch from another camera, the model states no interval and clears no eye."""
    line.set({"low": None, "high": None, "confidence": None})
    if line.values["source"] == "model" and line.values.get("refer") is not None:
        line.set({"refer": 1})
