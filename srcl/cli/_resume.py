"""The grades that earlier runs finished, and which input of this run each belongs to.

A grade has a key, which changes with the input's content, and a place: its name, and the folder or
table in which that name was found. It gives way only to a newer grade from the same place.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from srcl._common.run import CommandRun
from srcl._common.text import printable
from srcl.cli._csv import Record, as_written, read_csv
from srcl.cli._journal import Journal
from srcl.cli._layout import FIRST_COLUMNS, REFERRAL_COLUMNS, Layout
from srcl.io import Row

# One photograph gives the same grade up to this on any machine, and two hardly ever do.
_SAME_GRADE = 1e-6


class FinishedGrades:
    """The rows of the output and of its journal, by key. Rows that name one input share a key."""

    def __init__(self, journal: Journal, layout: Layout) -> None:
        self._journal = journal
        self._layout = layout
        self._records: dict[str, list[Record]] = defaultdict(list)
        self._entries: dict[str, str] = {}  # Where the journal holds more on a key.
        self._unclaimed: dict[tuple[str, str], list[Record]] = defaultdict(list)  # By name and key.
        self._keys_by_name: dict[str, list[str]] = defaultdict(list)

    def load(self, output: Path, rows: Sequence[Row], run: CommandRun) -> None:
        """Take over what --resume carries on from, and refuse a run that would drop any of it."""
        if run.resume and output.is_file():
            try:
                for number, record in enumerate(self._read(output)):
                    record["key"] = record["key"] or f"row {number}"
                    self._records[record["key"]].append(record)
            except ValueError as error:
                if not run.overwrite:
                    advice = "--overwrite replaces it."
                    raise ValueError(f"Cannot resume {output}: {error}. {advice}") from None
        places = {(printable(row.name), place) for row in rows for place in self._places(row)}
        n_stranded = 0
        for name in self._journal:
            entry = self._journal.recall(name)
            if (record := entry.get("record")) is None:
                continue
            if run.resume and self._mismatch(record) is None:
                self._replay(name, record, entry["replaces"])
            else:
                n_stranded += (record["file"], record["found_in"]) not in places
        if n_stranded and not run.overwrite:
            raise ValueError(
                f"An interrupted run finished {n_stranded} grades for {output}, which this one "
                "would drop. To keep them, run its command again with --resume. "
                "--overwrite drops them."
            )

    def pair(self, rows: Sequence[Row], keys: Sequence[str]) -> list[Record | None]:
        """Return each input's finished row: under its key, or else from before it changed."""
        for record in self.all():
            self._unclaimed[record["file"], record["key"]].append(record)
        found = [self._claim_unchanged(row, key) for row, key in zip(rows, keys, strict=True)]
        for (name, _), records in self._unclaimed.items():
            self._keys_by_name[name] += [record["key"] for record in records[:1]]
        for i, row in enumerate(rows):
            if found[i] is None and row.is_named and row.name:
                places = self._places(row)
                same = (each for each in self._namesakes(row) if each.get("found_in") in places)
                found[i] = self._claim(same)
        return found

    def moved(self, row: Row, grade: float | None) -> Record | None:
        """Return the row of a photograph whose earlier place is gone or was not written down.

        With a new grade, only the same grade shows that it is the same photograph.
        """

        def fits(record: Record) -> bool:
            place = record.get("found_in")
            if grade is None:
                return place is None
            is_gone = place is None or not (self._layout.folder / place).exists()
            return is_gone and math.isclose(grade, record["grade"], rel_tol=_SAME_GRADE)

        return self._claim(filter(fits, self._namesakes(row))) if row.vector is None else None

    def add(self, number: int, record: Record, replaced: Record | None, more: Record) -> None:
        """Put a new grade in the journal, with `more` that the CSV file has no room for."""
        entry = {"record": record, "replaces": replaced, **more}
        # The count keeps this run's entries apart from, and after, those of earlier runs.
        self._journal.record(f"{len(self._journal)} {number}", entry)

    def more(self, key: str) -> dict[str, Any]:
        """Return what an interrupted run gave to `add`."""
        return self._journal.recall(self._entries[key]) if key in self._entries else {}

    def all(self) -> Iterator[Record]:
        return (record for records in self._records.values() for record in records)

    def unclaimed(self) -> list[Record]:
        """Return the rows that no input of this run stands for, in their order."""
        return [record for records in self._unclaimed.values() for record in records]

    def _read(self, output: Path) -> list[Record]:
        records = read_csv(output, self._layout.number_columns)
        needed = set(FIRST_COLUMNS).intersection(self._layout.own_columns)
        if not records or not needed.issubset(records[0]):
            raise ValueError("its columns are not those that this command writes")
        if cause := next(filter(None, map(self._mismatch, records)), None):
            raise ValueError(f"it was made with another {cause}")
        return [record for record in records if record["grade"] is not None]

    def _mismatch(self, record: Record) -> str | None:
        settings = self._layout.settings | {"confidence": self._layout.worker.confidence}
        if record["model"] != settings["model"]:
            return "model"
        for flag, name in ({"--confidence": "confidence"} | REFERRAL_COLUMNS).items():
            if as_written(record.get(name)) not in (None, as_written(settings.get(name))):
                return flag
        return None

    def _replay(self, entry_name: str, record: Record, replaced: Record | None) -> None:
        """Do to the rows what the interrupted run would have done at its end."""
        # The output has this very row if the run was killed just after it had written it.
        for old in filter(None, (replaced, record)):
            same = self._records[old["key"]]
            if twins := [each for each in same if self._origin(each) == self._origin(old)]:
                same.remove(twins[0])
        self._records[record["key"]].append(record)
        self._entries[record["key"]] = entry_name

    def _origin(self, record: Record) -> Record:
        names = ["found_in", *self._layout.table_columns([record])]
        return {name: record[name] for name in names if record.get(name) is not None}

    def _places(self, row: Row) -> list[str]:
        return [self._layout.spell(source) for source in row.sources]

    def _agrees(self, row: Row, record: Record) -> bool:
        """A row with another patient or visit is another input, whatever its name."""
        cells = self._layout.table_cells(row).items()
        return all(text is None or record.get(name) in (None, text) for name, text in cells)

    def _claim_unchanged(self, row: Row, key: str) -> Record | None:
        records = self._unclaimed.get((printable(row.name), key), [])
        agreeing = (each for each in records if self._agrees(row, each))
        corrected = (each for each in records if each.get("found_in") in self._places(row))
        return self._claim(agreeing) or self._claim(corrected)

    def _namesakes(self, row: Row) -> Iterator[Record]:
        name = printable(row.name)
        for key in self._keys_by_name.get(name, ()):
            yield from (each for each in self._unclaimed[name, key] if self._agrees(row, each))

    def _claim(self, records: Iterator[Record]) -> Record | None:
        if (record := next(records, None)) is not None:
            self._unclaimed[record["file"], record["key"]].remove(record)
        return record
