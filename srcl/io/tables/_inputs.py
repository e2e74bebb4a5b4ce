"""The rows that are to be graded: of tables, folders, single photographs and NPY files."""

from __future__ import annotations

import os
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path

from srcl._common.photographs import is_photograph
from srcl.io.tables._cells import TABLE_SUFFIXES
from srcl.io.tables._columns import Columns
from srcl.io.tables._features import read_array_rows
from srcl.io.tables._options import FilePath, TableOptions
from srcl.io.tables._reader import read_folders, read_table
from srcl.io.tables._rows import Rows
from srcl.io.tables._visits import find_visits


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
        One for each table or NPY file, and one for each run of folders and photographs. Each
        has ``notes`` to warn of, and ``rows``. A row has its ``name``; its ``file`` and ``mask``,
        or its ``vector``; its ``eye``, ``visit`` and other ``cells``; and why it is ``unreadable``.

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
    features = features or bool(options.feature_columns) or options.feature_file is not None
    columns, tables = Columns(options, features, feature_names, n_features), []
    for are_photographs, run in groupby(given, lambda path: not (features or _is_table(path))):
        if are_photographs:
            excluded = [Path(each) for each in exclude]
            tables.append(read_folders(list(run), options, graded=False, exclude=excluded))
        else:
            tables += [_read_file(path, columns) for path in run]
    return tables


def _is_table(path: Path) -> bool:
    return path.suffix.lower() in TABLE_SUFFIXES and not path.is_dir()


def _read_file(path: Path, columns: Columns) -> Rows:
    if path.is_dir() or is_photograph(path):
        raise ValueError(
            f"This model grades rows of numbers, and {path} is not a table or an NPY file."
        )
    if path.suffix.lower() == ".npy":
        return read_array_rows(path)
    table = read_table(path, columns)
    find_visits(table, columns.options)
    return table
