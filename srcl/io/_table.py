"""A table of graded references, checked as a whole."""

from __future__ import annotations

import math
import os
import warnings
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from srcl.io._cells import TableError
from srcl.io._columns import some_of
from srcl.io._rows import FilePath, Row, Rows, TableOptions, list_problems, read_rows


@dataclass(frozen=True)
class GradeTable:
    """Graded references, as :func:`read_grade_table` returns them.

    Each attribute has one entry for each reference, or is None if the table has no such column.

    Attributes
    ----------
    names : list of str
        The file column as written.
    grades : ndarray of shape (n_references,)
    files : list of Path, or None
        The photographs that the names stand for.
    masks : list of Path or None, or None
    groups : list of str, or None
    eyes : list of "right", "left" or None, or None
    splits : list of "train", "validation", "test" or a fold's number as text, or None
    features : ndarray of shape (n_references, n_features), or None
    feature_names : list of str, or None
        One for each column of `features`.
    """

    names: list[str]
    grades: NDArray[np.float64]
    files: list[Path] | None
    masks: list[Path | None] | None
    groups: list[str] | None
    eyes: list[str | None] | None
    splits: list[str] | None
    features: NDArray[np.float64] | None
    feature_names: list[str] | None


def read_grade_table(
    path: FilePath,
    *,
    features: bool = False,
    file_column: str | None = None,
    grade_columns: str | Sequence[str] = (),
    group_column: str | None = None,
    eye_column: str | None = None,
    mask_column: str | None = None,
    split_column: str | None = None,
    feature_columns: str | Sequence[str] = (),
    image_folder: FilePath | None = None,
    mask_folder: FilePath | None = None,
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
        The separator and the header row are found from the column names.
    features : bool, default=False
        The rows hold numbers to grade from, not names of photographs.
    file_column, group_column, eye_column, mask_column, split_column : str, optional
        Headers other than the usual ones. An empty string ignores the column.
    grade_columns : str or sequence of str, optional
        Several are averaged, leaving out a grader's empty cells. So are several rows that name
        one photograph.
    feature_columns : str or sequence of str, optional
        Headers, or patterns such as ``"emb_*"``. By default, every other column of numbers.
    image_folder, mask_folder : str or path-like, optional
        Where names start from; by default the table's folder, or else the working folder.
        With `mask_folder` and no mask column, a mask has its photograph's name.
    encoding : str, default="utf-8-sig"
        The encoding of a CSV file. The default is UTF-8 with or without a byte-order mark.
    decimal : {".", ","}, optional
        Needed only where the table leaves open what a number such as 1,234 means.
    sheet : str, optional
        Needed only where several sheets of a workbook hold a table.
    skip_ungradable : bool, default=False
        Warn of rows whose grade is empty or no number, and leave them out.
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
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "grades.csv")
    ...     _ = path.write_text("Study 7\\nID;Area;Grader 1;Grader 2\\na;0,25;1;2\\nb;0,5;3;\\n")
    ...     table = read_grade_table(path, features=True)
    >>> table.names, table.grades, table.feature_names
    (['a', 'b'], array([1.5, 3. ]), ['Area'])
    """
    options = TableOptions(
        file_column=file_column,
        grade_columns=[grade_columns] if isinstance(grade_columns, str) else grade_columns,
        group_column=group_column,
        eye_column=eye_column,
        mask_column=mask_column,
        split_column=split_column,
        feature_columns=[feature_columns] if isinstance(feature_columns, str) else feature_columns,
        image_folder=image_folder,
        mask_folder=mask_folder,
        encoding=encoding,
        decimal=decimal,
        sheet=sheet,
    )
    skipping = Skipping(ungradable=skip_ungradable, unreadable=skip_unreadable)
    table = read_references(
        Path(path), options, skipping, features=features or bool(feature_columns)
    )
    for note in table.notes:
        warnings.warn(note, stacklevel=2)
    return _by_column(table)


@dataclass(frozen=True)
class Skipping:
    """Which kinds of bad row are left out, where otherwise they stop the reading."""

    ungradable: bool = False
    unreadable: bool = False

    def usable(self, path: Path, rows: list[Row], notes: list[str]) -> list[Row]:
        """Return the good rows and add a note on those skipped, or raise for all the bad ones."""
        good, skipped, refused = [], [], []
        for row in rows:
            causes = "; ".join(filter(None, (*row.faults, row.ungradable, row.unreadable)))
            if not causes:
                good.append(row)
            elif self._skips(row):
                skipped.append((row.number, _named(row, causes)))
            else:
                refused.append((row, _named(row, causes)))
        if refused:
            listed = list_problems([(row.number, causes) for row, causes in refused])
            advice = _advice([row for row, _ in refused])
            raise TableError(
                f"{path}: {len(refused)} of its rows cannot be used:\n{listed}{advice}"
            )
        if not good:
            raise TableError(f"{path}: every row was skipped:\n{list_problems(skipped)}")
        if skipped:
            notes.append(f"Skipped {len(skipped)} of the rows:\n{list_problems(skipped)}")
        return good

    def _skips(self, row: Row) -> bool:
        if row.ungradable:
            return self.ungradable
        return self.unreadable and not row.faults


def read_references(
    path: Path, options: TableOptions, skipping: Skipping, *, features: bool
) -> Rows:
    """Return one good row for each reference."""
    table = read_rows(path, options, graded=True, features=features)
    table.rows = skipping.usable(path, table.rows, table.notes)
    if not features:
        table.rows = _merge_repeats(path, table.rows, table.notes)
    if len({row.split.isdecimal() for row in table.rows if row.split}) > 1:
        raise TableError(f"{path}: the split column mixes fold numbers with train and test")
    return table


def _named(row: Row, causes: str) -> str:
    is_named = not row.name or repr(row.name) in causes or row.name == f"row {row.number}"
    return causes if is_named else f"{row.name!r}: {causes}"


def _advice(rows: list[Row]) -> str:
    advice = ""
    if any(row.ungradable for row in rows):
        advice += "\n--skip-ungradable leaves out rows without a grade."
    if any(row.unreadable for row in rows):
        advice += "\n--skip-unreadable leaves out rows whose input is missing or cannot be read."
    if all(row.unreadable and row.file is None and row.vector is None for row in rows):
        advice += "\n--images names the folder of the photographs."
    return advice


def _merge_repeats(path: Path, rows: list[Row], notes: list[str]) -> list[Row]:
    """Average the rows of one photograph, which would otherwise be tested against itself."""
    by_file = defaultdict(list)
    for row in rows:
        by_file[os.path.normpath(str(row.file))].append(row)
    repeats = [same for same in by_file.values() if len(same) > 1]
    conflicts = [
        (row.number, f"{row.name!r} is also in row {first.number}, with another {role}")
        for first, *others in repeats
        for row in others
        for role in ("group", "eye", "mask", "split")
        if getattr(row, role) != getattr(first, role)
    ]
    if conflicts:
        raise TableError(f"{path}: some rows disagree:\n{list_problems(sorted(conflicts))}")
    if repeats:
        names = some_of([same[0].name for same in repeats])
        notes.append(f"Averaged the grades of each photograph with several rows: {names}.")
    return [
        replace(same[0], grade=math.fsum(row.grade / len(same) for row in same))
        for same in by_file.values()
    ]


def _by_column(table: Rows) -> GradeTable:
    def column(name: str) -> Any:
        values = [getattr(row, name) for row in table.rows]
        return None if all(value is None for value in values) else values

    return GradeTable(
        names=column("name"),
        grades=np.array(column("grade")),
        files=column("file"),
        masks=column("mask"),
        groups=column("group"),
        eyes=column("eye"),
        splits=column("split"),
        features=np.array(column("vector")) if table.feature_names else None,
        feature_names=table.feature_names or None,
    )
