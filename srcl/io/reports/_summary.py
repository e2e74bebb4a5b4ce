"""The opening summary of a grading report, gathered row by row."""

from __future__ import annotations

import heapq
import re
from collections import Counter
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from srcl.io.reports._cards import Scale
from srcl.io.tables._columns import PATIENT_NAMES, usual_headers

_N_BARS = 20
_N_HIGHEST = 6


class Highlight(NamedTuple):
    """The fields' order is the order of urgency."""

    refer: int
    probability: float
    grade: float
    minus_number: int
    file: str
    whose: str  # The patient and the eye, as far as they are known.
    is_warned: bool
    is_reviewed: bool


class BatchSummary:
    def __init__(self, scale: Scale) -> None:
        self.scale = scale
        self.n_rows = self.n_failed = self.n_warned = self.n_referred = 0
        self.n_ungradable = self.n_reviewed = self.n_changed = 0
        self.ungradable: list[tuple[int, str, str, str]] = []  # The first few, with the reason.
        self.has_patients = self.has_changes = False
        self.has_chances = self.has_referrals = self.has_outlines = self.has_pairs = False
        self.bars = [[0, 0] for _ in range(_N_BARS)]  # Not referred, and referred.
        self.classes: Counter[str] = Counter()
        self.warnings: Counter[str] = Counter()
        self._highest: list[Highlight] = []

    @property
    def n_graded(self) -> int:
        return self.n_rows - self.n_failed - self.n_ungradable

    @property
    def highest(self) -> list[Highlight]:
        """The rows to refer first or, where nobody was marked, those with the highest grades."""
        ordered = sorted(self._highest, reverse=True)
        return [each for each in ordered if each.refer or not self.has_referrals]

    def add(self, row: Mapping[str, Any]) -> None:
        self.n_rows += 1
        self.n_reviewed += row.get("source") == "reviewer"
        self.has_patients |= row.get("_visit") is not None
        self.has_referrals |= row.get("refer") is not None
        if row["grade"] is None and row.get("ungradable"):
            self.n_ungradable += 1
            if len(self.ungradable) < _N_HIGHEST:
                self.ungradable.append(
                    (self.n_rows - 1, row["file"], _whose(row), row["ungradable"])
                )
            return
        if row["grade"] is None:
            self.n_failed += 1
            return
        refer, chance = int(row.get("refer") or 0), row.get("probability")
        self.n_referred += refer
        self.n_changed += row.get("changed") == 1
        self.has_changes |= row.get("changed") is not None
        self.has_chances |= chance is not None
        self.has_outlines |= row.get("disc_contour") is not None and bool(row.get("pictures"))
        self.has_pairs |= row.get("eye_difference") is not None
        self.n_warned += bool(row["warnings"])
        # Warnings that differ only by a score in brackets are of one kind.
        self.warnings.update(
            {re.sub(r" \([^)]*\d[^)]*\)", "", text): 1 for text in row["warnings"]}
        )
        self.bars[min(int(self.scale.place(row["grade"]) * _N_BARS / 100), _N_BARS - 1)][refer] += 1
        if row.get("class") is not None:
            self.classes[str(row["class"])] += 1
        urgency = refer, chance or 0, row["grade"], 1 - self.n_rows
        highlight = Highlight(
            *urgency,
            row["file"],
            _whose(row),
            bool(row["warnings"]),
            row.get("source") == "reviewer",
        )
        self._highest = heapq.nlargest(_N_HIGHEST, [*self._highest, highlight])


def _whose(row: Mapping[str, Any]) -> str:
    column, eye = _patient_column(tuple(row["facts"])), row.get("eye")
    parts = row["facts"].get(column), f"{eye} eye" if eye in ("left", "right") else None
    return ", ".join(str(part) for part in parts if part not in (None, ""))


@lru_cache(maxsize=1)
def _patient_column(columns: tuple[str, ...]) -> str | None:
    return next(iter(usual_headers(PATIENT_NAMES, columns)), None)
