"""The outcome of grading one input, and CSV files of grades."""

from __future__ import annotations

import csv
import io
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n", "'")
_BETWEEN_WARNINGS = " | "


@dataclass
class Graded:
    """A grade or an error. Every field survives a trip through JSON."""

    file: str
    grade: float | None = None
    integral_grade: int | None = None
    low: float | None = None
    high: float | None = None
    warnings: list[str] = field(default_factory=list)
    error: str | None = None
    key: str | None = None  # Of the input and settings, by which a later run knows the grade.
    # The rest is gathered only for a report.
    references: list[tuple[int, float, float]] | None = None  # position, grade, weight
    n_references_used: int = 0
    box: list[int] | None = None
    overview: str | None = None  # JPEG in Base64
    thumbnail: str | None = None


@dataclass(frozen=True)
class GradingRun:
    """What all grades of one run have in common."""

    model: str
    confidence: float
    has_integral: bool

    def record(self, graded: Graded) -> dict[str, Any]:
        """The fields that both the CSV file and the JSON give."""
        integral = {"integral_grade": graded.integral_grade} if self.has_integral else {}
        return {
            "file": graded.file,
            "grade": graded.grade,
            **integral,
            "low": graded.low,
            "high": graded.high,
            "confidence": None if graded.low is None else self.confidence,
            "warnings": graded.warnings,
            "error": graded.error,
            "model": self.model,
            "key": graded.key,
        }


def write_csv(records: Sequence[dict[str, Any]], file: IO[bytes]) -> None:
    """Write UTF-8 in which text is quoted and can never start a formula."""
    file.write(",".join(records[0]).encode() + b"\n")
    for record in records:
        line = io.StringIO()
        writer = csv.writer(line, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
        writer.writerow(map(_cell, record.values()))
        file.write(line.getvalue().encode())


def read_earlier_grades(path: Path, run: GradingRun) -> list[Graded]:
    """Return the rows with a grade from the CSV file of an earlier run with the same settings."""
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            rows = list(csv.DictReader(file, restval="", strict=True))
        if not rows or list(rows[0]) != list(run.record(Graded(""))):
            raise ValueError("its columns are not those that this command writes")
        if any(row["model"] != run.model for row in rows):
            raise ValueError("it was made with another model")
        if any(row["confidence"] not in ("", str(_cell(run.confidence))) for row in rows):
            raise ValueError("it was made with another --confidence")
        return [_from_row(row) for row in rows if row["grade"]]
    except (ValueError, csv.Error) as error:
        raise ValueError(f"Cannot resume {path}: {error}. --overwrite replaces it.") from None


def printable(text: str) -> str:
    """Spell out the bytes of a file name that are not Unicode."""
    return text.encode(errors="backslashreplace").decode()


def _cell(value: object) -> object:
    if isinstance(value, float):
        return float(f"{value:.8g}")
    if isinstance(value, list):
        value = _BETWEEN_WARNINGS.join(value)
    if isinstance(value, str):
        return "'" * value.lstrip(" ").startswith(_FORMULA_STARTS) + printable(value)
    return value


def _from_row(row: dict[str, str]) -> Graded:
    warnings: Iterable[str] = row["warnings"].removeprefix("'").split(_BETWEEN_WARNINGS)
    return Graded(
        file=row["file"].removeprefix("'"),
        grade=float(row["grade"]),
        integral_grade=int(row["integral_grade"]) if "integral_grade" in row else None,
        low=float(row["low"]) if row["low"] else None,
        high=float(row["high"]) if row["high"] else None,
        warnings=list(filter(None, warnings)),
        key=row["key"],
    )
