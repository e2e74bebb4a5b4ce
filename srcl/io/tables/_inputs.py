"""The rows that are to be graded: of tables, folders, single photographs and NPY files."""

from __future__ import annotations

import os
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path

from srcl._common.photographs import is_photograph
from srcl.io.tables._cells import TABLE_SUFFIXES
from srcl.io.tables._options import FilePath, TableOptions
from srcl.io.tables._reader import list_photographs, read_array_rows, read_rows
from srcl.io.tables._rows import Rows


def read_inputs(
    paths: FilePath | Sequence[FilePath],
    options: TableOptions | None = None,
    *,
    features: bool = False,
    feature_names: Sequence[str] = (),
    n_features: int | None = None,
    exclude: Sequence[FilePath] = (),
) -> list[Rows]:
    """List what ``srcl grade`` would grade. No grades are needed, and a bad row raises no error.

    Parameters
    ----------
    paths : path-like or sequence of path-like
        Tables, folders and photographs; with `features`, tables and NPY files.
    options : TableOptions, optional
    features : bool, default=False
        The rows hold numbers to grade from, not names of photographs.
    feature_names : sequence of str, optional
        The model's features, which are then matched by name.
    n_features : int, optional
        Their number, by which the header is found if they have no names.
    exclude : sequence of path-like, optional
        Files and subfolders to pass over within a folder.

    Returns
    -------
    list of Rows
        One for each table or NPY file, and one for each run of folders and photographs.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> from srcl.io import read_inputs
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "new.csv")
    ...     _ = path.write_text("id,area\\na,0.25\\nb,?\\n")
    ...     [table] = read_inputs(path, features=True)
    >>> [(row.name, row.unreadable) for row in table.rows]
    [('a', None), ('b', "no number under 'area'")]
    """
    given = [Path(paths)] if isinstance(paths, str | os.PathLike) else list(map(Path, paths))
    options = options or TableOptions()
    if options.feature_file is not None and (len(given) != 1 or not _is_table(given[0])):
        raise ValueError(
            f"{options.spell('feature_file')} goes with one table. "
            "An NPY file alone is itself an input."
        )
    if features or options.feature_columns or options.feature_file is not None:
        return [_read_numbers(path, options, feature_names, n_features) for path in given]
    tables, excluded = [], [Path(each) for each in exclude]
    for is_table, run in groupby(given, _is_table):
        if is_table:
            tables += [read_rows(path, options, graded=False, features=False) for path in run]
        else:
            tables.append(list_photographs(list(run), options, graded=False, exclude=excluded))
    return tables


def _is_table(path: Path) -> bool:
    return path.suffix.lower() in TABLE_SUFFIXES and not path.is_dir()


def _read_numbers(
    path: Path, options: TableOptions, names: Sequence[str], n_features: int | None
) -> Rows:
    if path.is_dir() or is_photograph(path):
        raise ValueError(
            f"This model grades rows of numbers, and {path} is not a table or an NPY file."
        )
    if path.suffix.lower() == ".npy":
        return read_array_rows(path)
    table = read_rows(
        path, options, graded=False, features=True, feature_names=names, n_features=n_features
    )
    table.notes.clear()  # Columns without numbers pass through, which needs no word.
    return table
