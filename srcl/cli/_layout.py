"""The columns that ``srcl grade`` puts round the rows of `assess`."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path

import srcl
from srcl._common.text import printable
from srcl.cli._csv import Record, table_cells
from srcl.cli._journal import file_signature
from srcl.cli._worker import GradeWorker
from srcl.io import Row

# Scripts may count on the positions of these, so all other columns follow them.
FIRST_COLUMNS = (
    *("file", "grade", "integral_grade", "low", "high", "confidence"),
    *("warnings", "error", "model", "key"),
)
REFERRAL_COLUMNS = {"--threshold": "referral_threshold", "--sensitivity": "referral_sensitivity"}
_LATER_COLUMNS = ("probability", "refer", *REFERRAL_COLUMNS.values(), "eye_difference")
_PATH_COLUMNS = ("outlines", "found_in")
_TEXT_COLUMNS = ("file", "warnings", "error", "model", "key", "eye", *_PATH_COLUMNS)


@dataclass(frozen=True)
class Layout:
    worker: GradeWorker
    folder: Path  # The output's. Paths are written from here, so that a study can be moved.

    @cached_property
    def settings(self) -> Record:
        """The cells that all rows of a run have in common."""
        referral = self.worker.threshold, self.worker.sensitivity
        given = zip(REFERRAL_COLUMNS.values(), referral, strict=True)
        model = f"sha256:{self.worker.model.stored.checksum[:12]}"
        return {"model": model} | {name: value for name, value in given if value is not None}

    @cached_property
    def own_columns(self) -> list[str]:
        """The names that no column of a table may take, in their order."""
        first = [name for name in FIRST_COLUMNS if name in {*self.worker.blank, "model", "key"}]
        return list(dict.fromkeys([*first, *self.worker.blank, *_LATER_COLUMNS, *_PATH_COLUMNS]))

    @property
    def number_columns(self) -> set[str]:
        has_names = any(isinstance(each, str) for each in self.worker.model.classes or ())
        text = {*_TEXT_COLUMNS, *(("class", "referral_threshold") if has_names else ())}
        return set(self.own_columns) - text

    def key(self, row: Row) -> str:
        """A digest of the input and the settings. Files already written depend on this recipe."""
        task = srcl.TASKS.get(self.worker.model.task)
        settings = {
            "model": self.settings["model"],
            "confidence": self.worker.confidence,
            "has_integral": task is not None and task.ceiling,
        }
        files = [file_signature(path) for path in (row.file, row.mask) if path is not None]
        digest = hashlib.sha256(json.dumps([settings, row.name, row.eye, files]).encode())
        if row.vector is not None:
            digest.update(row.vector.tobytes())
        return digest.hexdigest()[:16]

    def spell(self, path: Path) -> str:
        """Return an absolute path as the output gives it."""
        return _relative(path, self.folder)

    def table_cells(self, row: Row) -> Record:
        return table_cells(row.cells, self.own_columns)

    def table_columns(self, records: Iterable[Record]) -> list[str]:
        names = dict.fromkeys(name for record in records for name in record)
        return [name for name in names if name not in self.own_columns]

    def align(self, records: list[Record]) -> list[Record]:
        """Give all records the same keys, in the order of the columns."""
        used = {*self.worker.blank, *self.settings, "key"}.union(*records)
        columns = [name for name in self.own_columns if name in used] + self.table_columns(records)
        return [{name: record.get(name) for name in columns} for record in records]


@lru_cache(maxsize=1024)
def _relative(path: Path, folder: Path) -> str:
    try:
        return printable(Path(os.path.relpath(path, folder)).as_posix())
    except ValueError:  # It is on another drive.
        return printable(path.as_posix())
