"""From a grade table to one feature vector for each reference, for `fit` and `evaluate`."""

from __future__ import annotations

import base64
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from srcl.cli._folds import group_numbers
from srcl.cli._models import Floats, measure, new_model, options_for
from srcl.cli._session import Session, warn
from srcl.io._columns import some_of
from srcl.io._journal import Journal, open_journal
from srcl.io._model import fingerprint
from srcl.io._report import encode_picture
from srcl.io._rows import Row, Rows, TableOptions, list_problems
from srcl.io._table import Skipping, read_references


@dataclass
class References:
    """Usable rows with their vectors, and the unfitted model whose features made them."""

    model: Any
    rows: list[Row]
    vectors: Floats
    thumbnails: list[str] = field(default_factory=list)

    @property
    def grades(self) -> Floats:
        return np.array([row.grade for row in self.rows])

    @property
    def groups(self) -> NDArray[np.intp] | None:
        return None if self.rows[0].group is None else group_numbers(self.rows)


@dataclass(frozen=True)
class Source:
    """A grade table, and what the command line says about it."""

    path: Path
    task: str
    seed: int
    framing: str | None
    options: TableOptions
    skipping: Skipping

    @classmethod
    def take(cls, path: Path, given: dict[str, Any]) -> Self:
        task, seed, framing = given.pop("task"), given.pop("seed"), given.pop("framing")
        if framing is not None and task != "disc":
            raise ValueError("--framing goes with --task disc.")
        skipping = Skipping(given.pop("skip_ungradable"), given.pop("skip_unreadable"))
        return cls(path, task, seed, framing, options_for(task, TableOptions(**given)), skipping)

    def read(self, session: Session, outputs: Sequence[Path | None]) -> Rows:
        """Read the table, say how it was understood, and make sure of the outputs."""
        is_table = self.task == "table"
        table = read_references(self.path, self.options, self.skipping, features=is_table)
        session.claim(outputs, [self.path, *table.files])
        columns = table.columns | ({"features": table.feature_names} if is_table else {})
        roles = "; ".join(f"{role}: {some_of(names)}" for role, names in columns.items())
        session.note(f"Read {len(table.rows)} rows of {self.path} ({roles}).")
        for note in table.notes:
            warn(note)
        _check_groups(table)
        return table

    @contextmanager
    def measuring(
        self, rows: list[Row], session: Session, output: Path | None, *, thumbnails: bool = False
    ) -> Iterator[References]:
        """Yield the references. Until the block ends, their vectors are kept for --resume."""
        model = new_model(self.task, self.seed, self.framing)
        if self.task == "table":
            yield References(model, rows, np.array([row.vector for row in rows]))
            return
        _fit_features(model, [row for row in rows if row.split != "test"] or rows, session)
        settings = [fingerprint(model), thumbnails]
        with open_journal(output, settings, resume=session.resume) as journal:
            found = _measure_all(model, rows, session, journal, thumbnails)
            notes: list[str] = []
            usable = self.skipping.usable(self.path, rows, notes)
            doubts = [
                (row.number, f"{row.name!r}: {'; '.join(found[row.number].warnings)}")
                for row in usable
                if found[row.number].warnings
            ]
            notes += [f"Some references are doubtful:\n{list_problems(doubts)}"] if doubts else []
            for note in notes:
                warn(note)
            model.framings_ = sorted({each.framing for each in found.values() if each.framing})
            pictures = [found[row.number].thumbnail or "" for row in usable]
            vectors = np.array([found.pop(row.number).vector() for row in usable])
            yield References(model, usable, vectors, pictures)


@dataclass
class _Measured:
    """A reference's measurement as text, which is how the journal keeps it."""

    values: str
    warnings: list[str]
    framing: str | None
    thumbnail: str | None

    def vector(self) -> Floats:
        return np.frombuffer(base64.b64decode(self.values), "<f4")


def _check_groups(table: Rows) -> None:
    n_groups = len({row.group for row in table.rows})
    if "group" not in table.columns:
        warn(
            "The table has no group column, so two eyes of one patient can be graded from each "
            "other; errors then look too small and intervals too narrow. "
            "Name the patients' column with --group-column."
        )
    elif n_groups < 5 and len(table.rows) >= 10 * n_groups:
        warn(
            f"The column {table.columns['group'][0]!r} has only {n_groups} values. If these are "
            "diagnoses or study arms, name the patients' column with --group-column."
        )


def _fit_features(model: Any, rows: list[Row], session: Session) -> None:
    files, masks = [row.file for row in rows], [row.mask for row in rows]
    model.set_params(n_jobs=session.n_jobs)
    model._fit_features(files, masks=masks, eyes=[row.eye for row in rows])
    model.set_params(n_jobs=None)


def _measure_one(model: Any, thumbnails: bool, row: Row) -> _Measured:
    found = measure(model, row, pictures=thumbnails)
    values = base64.b64encode(found.vector.astype("<f4").tobytes()).decode()
    return _Measured(values, list(found.warnings), found.framing, encode_picture(found.thumbnail))


def _measure_all(
    model: Any, rows: list[Row], session: Session, journal: Journal, thumbnails: bool
) -> dict[int, _Measured]:
    """Return the measurements by row number, and mark each row without one as unreadable."""
    keys = {row.number: journal.key(row) for row in rows}
    found = {n: _Measured(**kept) for n, key in keys.items() if (kept := journal.recall(key))}
    if found:
        session.note(f"Resuming: {len(found)} of {len(rows)} photographs are done.")
    waiting = [row for row in rows if row.number not in found]
    with session.batch(partial(_measure_one, model, thumbnails), waiting, "image") as outcomes:
        for outcome in outcomes:
            row = outcome.item
            row.unreadable = outcome.error
            if outcome.value is not None:
                found[row.number] = outcome.value
                journal.record(keys[row.number], vars(outcome.value))
    return found
