"""The report of ``srcl grade``, and the pictures that it keeps so that --resume can extend it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import srcl
from srcl._common.output import InputFiles
from srcl._common.resume import KeptError, Ledger, Made, Origin, content_key, digest
from srcl._common.run import CommandRun
from srcl.batch._csv import Record
from srcl.batch._table import GradeTable
from srcl.io import StoredModel


@dataclass(frozen=True)
class Report:
    path: Path
    ledger: Ledger
    table: GradeTable
    run: CommandRun

    def check(self, *, has_rows: bool) -> None:
        """Only the page that a run wrote for this very table is extended."""
        if self.run.overwrite or not self.path.exists():
            return
        made = self.ledger.find(self.path)
        if made is None or made.origin != self._origin or not has_rows:
            cause = f"there is no record that it was made for {self.table.path}"
            raise KeptError(f"Cannot resume {self.path}: {cause}")
        if made.content != content_key([self.path]):
            raise KeptError(f"Cannot resume {self.path}: it was edited")

    def has_details(self, record: Record) -> bool:
        return _name(record) in self.ledger.journal

    def keep_details(self, record: Record, details: Record | None) -> None:
        self.ledger.journal.record(_name(record), details)

    def write(
        self, records: list[Record], model: StoredModel, warnings: list[str], inputs: InputFiles
    ) -> None:
        self.check(has_rows=True)  # A person may have edited it during the run.
        srcl.io.write_report(
            self.path,
            self._with_details(records),
            model,
            warnings=warnings,
            threshold=self.table.settings.get("referral_threshold"),
            sensitivity=self.table.settings.get("referral_sensitivity"),
            columns=[name for name in records[0] if name not in self.table.own_columns],
            inputs=inputs,
            overwrite=self.run.overwrite or self.run.resume,
        )
        self.ledger.add(self.path, Made(self._origin, content_key([self.path])))

    @property
    def _origin(self) -> Origin:
        name = self.table.path and self.table.path.name
        return Origin(digest(self.table.spell(self.path.resolve()), name), {})

    def _with_details(self, records: list[Record]) -> Iterator[Record]:
        """Yield the rows as they stand, in which a person may have typed or erased anything."""
        blank: Record = dict.fromkeys(self.table.assessed_columns) | {"warnings": [], "caveats": []}
        for record in records:
            words = {
                name: None
                for name in self.table.number_columns
                if isinstance(record.get(name), str)
            }
            row = blank | record | words
            if row["low"] is None or row["high"] is None:
                row["confidence"] = None
            if row["grade"] is None:
                yield row | {"error": row["error"] or f"its grade is {record['grade'] or 'empty'}"}
            else:
                yield row | {"error": None} | (self.ledger.journal.recall(_name(record)) or {})


def _name(record: Record) -> str:
    return digest(record["key"], record["model"])
