"""The rows of a table or a folder, each with what is wrong with it."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from srcl._common.text import some_of
from srcl.io.tables._cells import TableError
from srcl.io.tables._columns import header_named


@dataclass(slots=True)
class Row:
    """One photograph or feature vector, with all that a table or a folder says about it."""

    number: int  # As a spreadsheet counts it, or the photograph's place in its folder.
    name: str  # As written; or "row 7", and `is_named` is False.
    grade: float = math.nan
    grader_grades: dict[str, float] = field(default_factory=dict)
    group: str | None = None
    visit: tuple[str, ...] | None = None  # Its table, patient and day; only in `read_inputs`.
    eye: str | None = None
    split: str | None = None
    file: Path | None = None
    mask: Any = None  # A path, or an outline that a reviewer drew.
    cup: Any = None
    vector: NDArray[np.float64] | None = None
    cells: dict[str, str] = field(default_factory=dict)  # The text of all but the features.
    sources: tuple[Path, ...] = ()  # Where the name was found, or all where it was sought in vain.
    is_named: bool = True
    saw_model: bool = False  # Its grade was given with a model's answer in view.
    ungradable: str | None = None  # Why its grade cannot be used.
    unreadable: str | None = None  # Why its photograph, mask or features cannot.
    faults: tuple[str, ...] = ()  # What else is wrong. No option skips a row for these.


@dataclass
class Rows:
    """The rows of one table, NPY file or folder, and how it was understood."""

    path: Path
    rows: list[Row]
    columns: dict[str, list[str]] = field(default_factory=dict)  # The headers of each role.
    headers: list[str] = field(default_factory=list)  # The keys of each row's cells.
    feature_names: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # What the user should be warned of.
    files: list[Path] = field(default_factory=list)  # All that it names, in skipped rows too.
    unlisted: list[str] = field(default_factory=list)  # Subfolders that cannot be read.

    @property
    def unit(self) -> str:
        """What a row's number counts."""
        return "photograph" if self.path.is_dir() else "row"

    @property
    def n_features(self) -> int:
        """The length of each row's vector; 0 for photographs."""
        return 0 if self.rows[0].vector is None else len(self.rows[0].vector)

    @property
    def grader_names(self) -> list[str]:
        """The graders, if there are several."""
        names = list(dict.fromkeys(name for row in self.rows for name in row.grader_grades))
        return names if len(names) > 1 else []

    def header(self, name: str) -> str:
        """Return the key of `Row.cells` that a user means by `name`."""
        if (header := header_named(name, self.headers)) is None:
            raise TableError(f"{self.path}: no column {name!r} among {some_of(self.headers)}")
        return header

    def text(self, row: Row, role: str) -> str:
        """Return the row's cell in the column of a role; nothing if there is no such column."""
        return row.cells.get(self.columns[role][0], "") if role in self.columns else ""
