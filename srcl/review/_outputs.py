"""Keeps the table and its report in step with the reviews."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from srcl._common.errors import describe_error
from srcl._common.journal import SUFFIX, locked, output_of
from srcl._common.output import InputFiles, atomic_write
from srcl._common.resume import open_ledger
from srcl._common.run import CommandRun, warn
from srcl.batch._csv import Sheet
from srcl.batch._grade import bring_up_to_date
from srcl.batch._report import Report, is_report_of
from srcl.review._study import OpenTable, nearby

# An update rests this many times as long as it took, so that a long table never slows the page.
_REST = 5
_RETRY_SECONDS = 2


class Updater:
    """Rewrites one output on a thread of its own. The reviews are safe whatever becomes of it."""

    def __init__(self, output: Path, write: Callable[[], None]) -> None:
        self.output, self._write = output, write
        self.fault: str | None = None
        self.is_due, self._is_ending = threading.Event(), threading.Event()

    @contextmanager
    def running(self) -> Iterator[None]:
        thread = threading.Thread(target=self._keep_up, daemon=True)
        thread.start()
        try:
            yield
        finally:
            self._is_ending.set()
            thread.join()
            if self.is_due.is_set():
                self.update()

    def _keep_up(self) -> None:
        rest = 1.0
        while not self._is_ending.wait(rest):
            start = time.monotonic()
            if self.is_due.is_set():
                self.update()
            rest = max(_REST * (time.monotonic() - start), _RETRY_SECONDS if self.fault else 0.1)

    def update(self) -> None:
        self.is_due.clear()
        try:
            self._write()
            self.fault = None
        except (ValueError, OSError) as error:
            self.is_due.set()
            fault = f"The reviews are saved, but not yet in {self.output}. {describe_error(error)}"
            if fault != self.fault:
                warn(fault)
            self.fault = fault


def updaters(study: OpenTable, report: Path | None) -> list[Updater]:
    """Return one for the table, and one for the report that is named or each that is near."""
    if report is not None and not is_report_of(report, study.table):
        raise ValueError(f"{report} is not a report that srcl grade made for {study.path}.")
    near = {output_of(path.resolve()) for path in nearby(study.path, f".*{SUFFIX}")}
    reports = [report] if report else [path for path in near if is_report_of(path, study.table)]
    return [
        Updater(study.path, partial(_write_table, study)),
        *(Updater(path, partial(_write_report, study, path)) for path in reports),
    ]


def _reviewed_sheet(study: OpenTable) -> Sheet:
    sheet = study.read_sheet()
    bring_up_to_date(sheet, study.table, study.model)
    return sheet


def _write_table(study: OpenTable) -> None:
    with locked(study.path):
        saved = study.path.stat().st_mtime_ns
        sheet = _reviewed_sheet(study)
        if any(line.changed for line in sheet.lines):
            with atomic_write(study.path) as file:
                sheet.write(file)
                if study.path.stat().st_mtime_ns != saved:
                    raise OSError("Another program has just saved it.")


def _write_report(study: OpenTable, path: Path) -> None:
    inputs = InputFiles([study.path, study.model.path])
    with open_ledger(path, inputs) as ledger:
        report = Report(path, ledger, study.table, CommandRun(resume=True))
        report.write(_reviewed_sheet(study), study.model, report.last_warnings(), inputs)
