"""The SQLite file beside a table of grades, which holds every review that was ever saved."""

from __future__ import annotations

import json
import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import astuple, dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal

from srcl._common.output import InputFiles

# "blind" is a review in Calibrate. The next two were made with the model's answer in view.
Kind = Literal["blind", "corrected", "accepted", "withdrawn"]

_TABLES = """
CREATE TABLE IF NOT EXISTS reviews (
    photograph TEXT NOT NULL, reviewer TEXT NOT NULL COLLATE NOCASE, kind TEXT NOT NULL,
    grade REAL, note TEXT NOT NULL, time TEXT NOT NULL, drawing TEXT, number INTEGER PRIMARY KEY);
CREATE INDEX IF NOT EXISTS by_photograph ON reviews (photograph, reviewer);
CREATE TABLE IF NOT EXISTS drafts (
    photograph TEXT, reviewer TEXT COLLATE NOCASE, draft TEXT, PRIMARY KEY (photograph, reviewer));
CREATE TABLE IF NOT EXISTS sample (photograph TEXT UNIQUE);
CREATE TABLE IF NOT EXISTS unreviewed (row TEXT PRIMARY KEY, cells TEXT);
"""
_SELECT = "SELECT photograph, reviewer, kind, grade, note, time, number FROM reviews"
_WHOSE = "WHERE photograph = ? AND reviewer = ?"


@dataclass(frozen=True)
class Review:
    photograph: str  # The digest of its content.
    reviewer: str
    kind: Kind
    grade: float | None = None  # None for ungradable.
    note: str = ""
    time: str = ""
    number: int = 0  # It rises with each review.


class NewerReviewError(Exception):
    """The reviewer has saved the eye elsewhere since the page showed it."""

    def __init__(self, latest: Review) -> None:
        super().__init__(latest)
        self.latest = latest


class ReviewStore:
    """Reviews are only ever added. Of one reviewer's reviews of an eye, the last counts."""

    def __init__(self, table: Path) -> None:
        self._table = table.resolve()
        self.path = self._table.with_name(f"{self._table.name}.reviews.sqlite")

    def create(self) -> None:
        if not self.path.exists():
            self.path.touch(0o666 & InputFiles([self._table]).permitted(self.path.parent))
        with self._transaction() as database:
            database.executescript(f"BEGIN; {_TABLES} COMMIT;")

    def add(self, review: Review, drawing: dict[str, Any], *, after: int | None) -> None:
        """Return once the review is on the disk. It replaces the one with the number `after`."""
        whose = review.photograph, review.reviewer
        time = datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
        with self._transaction() as database:
            database.execute("BEGIN IMMEDIATE")
            latest = _last_of(database, *whose)
            if latest is not None and latest.number != after:
                raise NewerReviewError(latest)
            database.execute(
                "INSERT INTO reviews VALUES (?, ?, ?, ?, ?, ?, ?, NULL)",
                (*astuple(review)[:5], time, json.dumps(drawing)),
            )
            database.execute(f"DELETE FROM drafts {_WHOSE}", whose)

    def last_of(self, photograph: str, reviewer: str) -> Review | None:
        with self._transaction() as database:
            return _last_of(database, photograph, reviewer)

    def grades_by(self, reviewer: str) -> dict[str, float | None]:
        last = "SELECT max(number) FROM reviews WHERE reviewer = ? GROUP BY photograph"
        query = f"SELECT photograph, grade FROM reviews WHERE number IN ({last})"
        return dict(self._read(f"{query} AND kind != 'withdrawn'", reviewer))

    def latest(self) -> dict[str, list[Review]]:
        """Return each photograph's last review by each reviewer, oldest first."""
        reviews = defaultdict(list)
        last = "SELECT max(number) FROM reviews GROUP BY photograph, reviewer"
        for row in self._read(f"{_SELECT} WHERE number IN ({last}) ORDER BY number"):
            reviews[row[0]].append(Review(*row))
        return dict(reviews)

    def drawing(self, review: Review) -> dict[str, Any]:
        """Return a review's outlines, under the keys that `assess` has for them."""
        [(text,)] = self._read("SELECT drawing FROM reviews WHERE number = ?", review.number)
        return dict(json.loads(text))

    def keep_draft(self, photograph: str, reviewer: str, draft: object) -> None:
        row = photograph, reviewer, json.dumps(draft)
        self._write("REPLACE INTO drafts VALUES (?, ?, ?)", [row])

    def draft(self, photograph: str, reviewer: str) -> Any:
        found = self._read(f"SELECT draft FROM drafts {_WHOSE}", photograph, reviewer)
        return json.loads(found[0][0]) if found else None

    def sample(self) -> list[str]:
        """Return the photographs that were drawn for Calibrate."""
        return [photograph for (photograph,) in self._read("SELECT * FROM sample ORDER BY rowid")]

    def add_to_sample(self, photographs: Iterable[str]) -> None:
        self._write("INSERT OR IGNORE INTO sample VALUES (?)", [(each,) for each in photographs])

    def unreviewed(self) -> dict[str, dict[str, Any]]:
        """Return the cells that reviews have replaced in the table, so that none is lost."""
        return {row: json.loads(cells) for row, cells in self._read("SELECT * FROM unreviewed")}

    def keep_unreviewed(self, rows: dict[str, dict[str, Any]]) -> None:
        texts = [(row, json.dumps(cells)) for row, cells in rows.items()]
        self._write("REPLACE INTO unreviewed VALUES (?, ?)", texts)

    def _read(self, query: str, *values: object) -> list[Any]:
        """A table that was never reviewed has no file, or after a kill an empty one."""
        if not self.path.exists() or not self.path.stat().st_size:
            return []
        with self._transaction() as database:
            return database.execute(query, values).fetchall()

    def _write(self, statement: str, rows: list[Any]) -> None:
        if rows:
            with self._transaction() as database:
                database.executemany(statement, rows)

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            with closing(sqlite3.connect(self.path)) as database, database:
                database.execute("PRAGMA synchronous = EXTRA")  # It outlasts a power cut too.
                yield database
        except sqlite3.Error as error:
            raise OSError(f"Cannot use {self.path}: {error}.") from error


def _last_of(database: sqlite3.Connection, photograph: str, reviewer: str) -> Review | None:
    query = f"{_SELECT} {_WHOSE} ORDER BY number DESC"
    row = database.execute(query, (photograph, reviewer)).fetchone()
    return row and Review(*row)
