"""A table of graded references, as Python reads it."""

from __future__ import annotations

import math
import warnings
from collections.abc import Sequence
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


def read_grade_table(
    path: FilePath,
    *,
    features: bool = False,
    file_column: str | None = None,
    grade_columns: str | Sequence[str] = (),
    group_column: str | None = None,
    eye_column: str | None = None,
    mask_column: str | None = None,
    cup_column: str | None = None,
    split_column: str | None = None,
    feature_columns: str | Sequence[str] = (),
    not_features: str | Sequence[str] = (),
    feature_file: FilePath | None = None,
    image_folder: FilePath | None = None,
    mask_folder: FilePath | None = None,
    cup_folder: FilePath | None = None,
    classes: Sequence[str | float] | None = None,
    grade_range: tuple[float, float] = (-math.inf, math.inf),
    encoding: str = "utf-8-sig",
    decimal: str | None = None,
    sheet: str | None = None,
    skip_ungradable: bool = False,
    skip_unreadable: bool = False,
) -> GradeTable:
    """Read a CSV or XLSX table of photographs, or of feature vectors, and their grades.

    Parameters
    ----------
    path : str or path-like
        The separator and the header row are found from the column names. A table with masks may
        lack grades, and a folder of photographs with `mask_folder` needs no table at all:
        `ImageGrader.fit` then measures each grade on the disc and cup.
    features : bool, default=False
        The rows hold numbers to grade from, not names of photographs.
    file_column, group_column, eye_column, mask_column, cup_column, split_column : str, optional
        Headers other than the usual ones. An empty string ignores the column.
    grade_columns : str or sequence of str, optional
        Several are averaged, leaving out a grader's empty cells. So are several rows that name
        one photograph.
    feature_columns : str or sequence of str, optional
        Headers, or patterns such as ``"emb_*"``. By default, every other column of numbers.
    not_features : str or sequence of str, optional
        Columns of numbers to keep out of the features, such as a diagnosis.
    feature_file : str or path-like, optional
        An NPY file that holds the features, with a row for each row of the table, in its order.
    image_folder, mask_folder, cup_folder : str or path-like, optional
        Where names start from; by default the table's folder, or else the working folder.
        Without a mask or cup column, those files are paired with the photographs by name:
        ``7.jpg`` with ``7.mat``, or with ``7_disc.png`` and ``7_cup.png``, in any subfolder.
    classes : sequence of str or of numbers, optional
        The classes of an ordinal grade, lowest first. Give the grader the same.
    grade_range : (float, float), optional
        A grade outside it, such as -1 for "missing", makes its row ungradable.
    encoding : str, default="utf-8-sig"
        The encoding of a CSV file. The default is UTF-8 with or without a byte-order mark.
    decimal : {".", ","}, optional
        Needed only where the table leaves open what a number such as 1,234 means.
    sheet : str, optional
        Needed only where several sheets of a workbook hold a table.
    skip_ungradable : bool, default=False
        Warn of rows whose grade is empty, not a number or out of range, and skip them.
    skip_unreadable : bool, default=False
        The same for rows whose photograph, mask or feature is missing.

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
    options = TableOptions(
        file_column=file_column,
        grade_columns=grade_columns,
        group_column=group_column,
        eye_column=eye_column,
        mask_column=mask_column,
        cup_column=cup_column,
        split_column=split_column,
        feature_columns=feature_columns,
        not_features=not_features,
        feature_file=feature_file,
        image_folder=image_folder,
        mask_folder=mask_folder,
        cup_folder=cup_folder,
        classes=classes,
        grade_range=grade_range,
        encoding=encoding,
        decimal=decimal,
        sheet=sheet,
        skip_ungradable=skip_ungradable,
        skip_unreadable=skip_unreadable,
    )
    table = read_references(path, options, features=features)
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
