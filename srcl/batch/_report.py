"""The report of ``srcl grade``, and the pictures that it keeps so that --resume can extend it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import srcl
from srcl._common.journal import Journal, journal_of
from srcl._common.output import InputFiles
from srcl._common.resume import KeptError, Ledger, Made, Origin, content_key, digest
from srcl._common.run import CommandRun
from srcl.batch._csv import Record, Sheet
from srcl.batch._measurements import photograph_of
from srcl.batch._models import OpenModel
from srcl.batch._reviewed import standing
from srcl.batch._reviews import ReviewStore
from srcl.batch._table import OutputTable
from srcl.batch._visits import describe_visits


@dataclass(frozen=True)
class Report:
    path: Path
    ledger: Ledger
    table: OutputTable
    run: CommandRun

    def check(self, *, has_rows: bool) -> None:
        """Only the page that a run wrote for this very table is extended."""
        if self.run.overwrite or not self.path.exists():
            return
        made = self.ledger.find(self.path)
        if made is None or made.origin != _origin(self.path, self.table) or not has_rows:
            cause = f"there is no record that it was made for {self.table.path}"
            raise KeptError(f"Cannot resume {self.path}: {cause}")
        if made.content != content_key([self.path]):
            raise KeptError(f"Cannot resume {self.path}: it was edited")

    def has_details(self, record: Record) -> bool:
        return _name(record) in self.ledger.journal

    def keep_details(self, record: Record, details: Record | None) -> None:
        self.ledger.journal.record(_name(record), details)

    def last_warnings(self) -> list[str]:
        return list(self.ledger.journal.recall("warnings") or ())

    def write(
        self, sheet: Sheet, model: OpenModel, warnings: list[str], inputs: InputFiles
    ) -> None:
        self.check(has_rows=True)  # A person may have edited it during the run.
        srcl.io.write_report(
            self.path,
            self._with_details(sheet),
            model.stored,
            warnings=warnings,
            threshold=sheet.first("referral_threshold"),
            sensitivity=sheet.first("referral_sensitivity"),
            columns=[name for name in sheet.columns if name and name not in self.table.own_columns],
            inputs=inputs,
            overwrite=self.run.overwrite or self.run.resume,
        )
        self.ledger.add(self.path, Made(_origin(self.path, self.table), content_key([self.path])))
        if warnings != self.last_warnings():
            self.ledger.journal.record("warnings", warnings)

    def _with_details(self, sheet: Sheet) -> Iterator[Record]:
        """Yield the rows as they stand, in which a person may have typed or erased anything."""
        blank: Record = dict.fromkeys(self.table.assessed_columns) | {"warnings": [], "caveats": []}
        visits = describe_visits(sheet)
        store = self.table.path and ReviewStore(self.table.path)
        reviews = store.latest() if store else {}
        for line, record in zip(sheet.lines, sheet.records(), strict=True):
            words = {
                name: None
                for name in self.table.number_columns
                if isinstance(record.get(name), str)
            }
            row = blank | record | words | {"_visit": visits.get(line)}
            if row["_visit"] and row["_visit"]["eye"]:  # The table's side, where it gives one.
                row["eye"] = row["_visit"]["eye"]
            if row["low"] is None or row["high"] is None:
                row["confidence"] = None
            if row["grade"] is None and not row.get("ungradable"):
                yield row | {"error": row["error"] or f"its grade is {record['grade'] or 'empty'}"}
                continue
            row |= {"error": None} | (self.ledger.journal.recall(_name(record)) or {})
            if store and (own := standing(reviews.get(photograph_of(record) or "", []))):
                row |= store.drawing(own[-1])
            yield row


def is_report_of(path: Path, table: OutputTable) -> bool:
    with closing(Journal(journal_of(path))) as journal:
        made = Ledger(journal, path).find(path)
    return path.is_file() and made is not None and made.origin == _origin(path, table)


def _origin(report: Path, table: OutputTable) -> Origin:
    return Origin(digest(table.spell(report.resolve()), table.path and table.path.name), {})


def _name(record: Record) -> str:
    return digest(record["key"], record["model"])
