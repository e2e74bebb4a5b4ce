"""A table of graded references, as Python reads it."""

from __future__ import annotations

import math
import warnings
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from srcl.io.tables._options import FilePath, TableOptions
from srcl.io.tables._references import read_references
from srcl.io.tables._rows import Rows


@dataclass(frozen=True)
class GradeTable:
    """Graded references, as :func:`read_grade_table` returns them.

    Each attribute has one entry for each reference, or is None if the table has no such column.

    Attributes
    ----------
    names : list of str
        The file column as written.
    grades : ndarray of shape (n_references,), or None
        Named classes count 0, 1, 2 and so on. None where the grades are to come from the cups.
    files : list of Path, or None
        The photographs that the names stand for.
    masks : list of Path or None, or None
    groups : list of str, or None
    eyes : list of "right", "left" or None, or None
    splits : list of "train", "validation", "test" or a fold's number as text, or None
    features : ndarray of shape (n_references, n_features), or None
    feature_names : list of str, or None
        One for each column of `features`; None where those come from an NPY file.
    cups : list of Path or None, or None
        Where cups have files of their own. A mask with two levels holds its cup itself.
    grader_grades : ndarray of shape (n_references, n_graders), or None
        Where there are several graders; NaN for a photograph that one of them left out.
    grader_names : list of str, or None
    other_columns : dict of list of str
        The text of each column that has none of the roles above, under its header.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> from srcl.io import read_grade_table
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "grades.csv")
    ...     _ = path.write_text("patient,area,grade,site\\nP1,0.2,1,north\\nP2,0.5,3,south\\n")
    ...     table = read_grade_table(path, feature_columns="area")
    >>> table.groups, table.other_columns
    (['P1', 'P2'], {'site': ['north', 'south']})
    """

    names: list[str]
    grades: NDArray[np.float64] | None
    files: list[Path] | None
    masks: list[Path | None] | None
    groups: list[str] | None
    eyes: list[str | None] | None
    splits: list[str] | None
    features: NDArray[np.float64] | None
    feature_names: list[str] | None
    cups: list[Path | None] | None = None
    grader_grades: NDArray[np.float64] | None = None
    grader_names: list[str] | None = None
    other_columns: dict[str, list[str]] = field(default_factory=dict)


def read_grade_table(path: FilePath, *, features: bool = False, **options: Any) -> GradeTable:
    """Read a CSV or XLSX table of photographs, or of feature vectors, and their grades.

    Parameters
    ----------
    path : str or path-like
        The separator and the header row are found from the column names. A table with masks may
        lack grades, and a folder of photographs with `mask_folder` needs no table at all:
        `ImageGrader.fit` then measures each grade on the disc and cup.
    features : bool, default=False
        The rows hold numbers to grade from, not names of photographs.
    **options
        Those of :class:`TableOptions`, such as ``grade_columns="CDR"`` or ``image_folder``.

    Returns
    -------
    GradeTable

    Raises
    ------
    ValueError
        One error that lists every row that cannot be used.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> from srcl.io import read_grade_table
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "grades.csv")
    ...     _ = path.write_text("Study 7\\nID;Area;Grader 1;Grader 2\\na;0,25;1;2\\nb;0,5;3;\\n")
    ...     table = read_grade_table(path, features=True)
    >>> table.names, table.grades, table.feature_names
    (['a', 'b'], array([1.5, 3. ]), ['Area'])
    """
    table = read_references(Path(path), TableOptions(**options), features=features)
    for note in table.notes:
        warnings.warn(note, stacklevel=2)
    return _by_column(table)


def _by_column(table: Rows) -> GradeTable:
    def column(name: str) -> Any:
        values = [getattr(row, name) for row in table.rows]
        return None if all(value is None for value in values) else values

    graders = table.grader_names
    by_grader = [[row.grader_grades.get(name, math.nan) for name in graders] for row in table.rows]
    with_role = {header for headers in table.columns.values() for header in headers}
    return GradeTable(
        names=column("name"),
        grades=np.array(column("grade"), dtype=float) if "grade" in table.columns else None,
        files=column("file"),
        masks=column("mask"),
        groups=column("group"),
        eyes=column("eye"),
        splits=column("split"),
        features=None if table.rows[0].vector is None else np.array(column("vector")),
        feature_names=table.feature_names or None,
        cups=[row.cup or row.mask for row in table.rows] if column("cup") else None,
        grader_grades=np.array(by_grader, dtype=float) if graders else None,
        grader_names=graders or None,
        other_columns={
            header: [str(row.cells[header]) for row in table.rows]
            for header in table.headers
            if header not in with_role
        },
    )
