"""The rows of a table or a folder, each with what is wrong with it."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from srcl._common.text import some_of
from srcl.io.tables._cells import TableError
from srcl.io.tables._columns import header_named


@dataclass(slots=True)
class Row:
    """One photograph or feature vector, with all that a table or a folder says about it.

    Attributes
    ----------
    number : int
        The row as a spreadsheet counts it, or the photograph's place in its folder.
    name : str
        As written. Where `is_named` is False, it only gives the number.
    grade : float
        NaN where there is none.
    grader_grades : dict of str to float
    group, eye, split : str or None
    file, mask, cup : Path or None
    vector : ndarray or None
    cells : dict of str to str
        The text of every column but the features.
    sources : tuple of Path
        The folder or file in which the name was found; several if it was sought in vain.
    is_named : bool
    ungradable, unreadable : str or None
        Why its grade, or its photograph, mask or features, cannot be used.
    faults : tuple of str
        What else is wrong with it. No option skips a row for these.

    Examples
    --------
    >>> from srcl.io import Row
    >>> row = Row(2, "7.jpg", grade=0.4, eye="left")
    >>> row.grade, row.unreadable
    (0.4, None)
    """

    number: int
    name: str
    grade: float = math.nan
    grader_grades: dict[str, float] = field(default_factory=dict)
    group: str | None = None
    eye: str | None = None
    split: str | None = None
    file: Path | None = None
    mask: Path | None = None
    cup: Path | None = None
    vector: NDArray[np.float64] | None = None
    cells: dict[str, str] = field(default_factory=dict)
    sources: tuple[Path, ...] = ()
    is_named: bool = True
    ungradable: str | None = None
    unreadable: str | None = None
    faults: tuple[str, ...] = ()


@dataclass
class Rows:
    """The rows of one table, NPY file or folder, and how it was understood.

    Attributes
    ----------
    path : Path
    rows : list of Row
    columns : dict of str to list of str
        The headers that were taken for each role, such as "file" and "grade".
    headers : list of str
        The keys of each row's ``cells``.
    feature_names : list of str
    notes : list of str
        What the user should be warned of.
    files : list of Path
        Every file that it names, in skipped rows too.
    unlisted : list of str
        The folders that cannot be read.

    Examples
    --------
    >>> from pathlib import Path
    >>> from srcl.io import Row, Rows
    >>> table = Rows(Path("t.csv"), [Row(2, "7.jpg", cells={"Site": "north"})], headers=["Site"])
    >>> table.column("site")
    ['north']
    """

    path: Path
    rows: list[Row]
    columns: dict[str, list[str]] = field(default_factory=dict)
    headers: list[str] = field(default_factory=list)
    feature_names: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    files: list[Path] = field(default_factory=list)
    unlisted: list[str] = field(default_factory=list)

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

    def column(self, name: str) -> list[str]:
        """Return each row's text under a header, whatever its case and punctuation."""
        header = self.header(name)
        return [row.cells[header] for row in self.rows]

    def text(self, row: Row, role: str) -> str:
        """Return the row's cell in the column of a role; nothing if there is no such column."""
        return row.cells.get(self.columns[role][0], "") if role in self.columns else ""
