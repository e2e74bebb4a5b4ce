"""Read a table, a folder or an array of features into rows."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from srcl._common.inputs import find_inputs
from srcl._common.photographs import MASK_SUFFIXES, PHOTOGRAPH_SUFFIXES, is_photograph
from srcl._common.text import some_of
from srcl.io.tables._cells import Cells, NoHeaderError, TableError, check_size, open_cells
from srcl.io.tables._columns import USUAL_NAMES, ColumnError, Columns, distinct_headers, header_key
from srcl.io.tables._finder import FileFinder, NoSuchFileError
from srcl.io.tables._masks import find_masks, without_masks
from srcl.io.tables._numbers import NumberReader
from srcl.io.tables._options import TableOptions
from srcl.io.tables._rows import Row, Rows
from srcl.io.tables._values import ValueReader


def read_rows(
    path: Path,
    options: TableOptions,
    *,
    graded: bool,
    features: bool,
    feature_names: Sequence[str] = (),
    n_features: int | None = None,
) -> Rows:
    """Read a table of photographs or, with `features`, of numbers.

    `feature_names` and `n_features` are those of the model that is to grade the rows.
    """
    holds_features = features and options.feature_file is None
    needs_names = not features or not (graded or holds_features)
    columns = Columns(options, ("file",) * needs_names + ("grade",) * graded)
    if holds_features:
        columns = replace(columns, feature_names=feature_names, n_features=n_features)
    takes_cups = not features and options.cup_column != "" and not any(options.grade_columns)
    roles = list(USUAL_NAMES) if graded else ["file", "eye", "mask"]
    roles = [role for role in roles if not (features and role in ("mask", "cup"))]
    try:
        with ExitStack() as stack:
            cells = _open_at_header(path, columns, stack, grade_is_optional=graded and takes_cups)
            numbers = NumberReader(options, cells.separator)
            positions = columns.features(cells.header) if holds_features else []
            table = _read_cells(path, cells, positions, numbers)
        _assign_roles(table, cells.header, columns, roles)
    except ColumnError as error:
        raise TableError(f"{path}: {error}") from None
    outlined = options.mask_folder is not None or "mask" in table.columns
    for role in columns.required:
        if role not in table.columns and not (role == "grade" and takes_cups and outlined):
            raise TableError(
                f"{path}: found no {role} column with anything in it among "
                f"{some_of(cells.header)}; name it with {options.spell_column(role)}"
            )
    values = ValueReader(table, options, numbers)
    for row in table.rows:
        values.read(row)
    if doubt := numbers.doubt():
        raise TableError(f"{path}: {doubt}")
    if holds_features:
        _keep_columns_of_numbers(table, chosen=bool(feature_names or options.feature_columns))
    elif features:
        _add_vectors(table, Path(options.feature_file or ""))
    if features:
        _finish_feature_rows(table)
    else:
        _find_photographs(table, options, graded=graded)
    for row in table.rows:
        row.cells = {header: row.cells.get(header, "") for header in table.headers}
    return table


def list_photographs(
    paths: Sequence[Path], options: TableOptions, *, graded: bool, exclude: Sequence[Path] = ()
) -> Rows:
    """Return a row for each photograph that is named or lies below a folder."""
    folders = [Path(each) for each in (options.mask_folder, options.cup_folder) if each is not None]
    found = find_inputs(paths, is_photograph, exclude=[*folders, *exclude])
    found = without_masks(found, folders)
    rows = [
        Row(number, each.shown, file=each.path, sources=(each.path.parent,))
        for number, each in enumerate(found.files, 1)
    ]
    table = Rows(paths[0], rows, notes=found.notes(), unlisted=found.unlisted)
    find_masks(table, [], options, with_cups=graded)
    return table


def read_array_rows(path: Path) -> Rows:
    """Return a row for each vector of an NPY file."""
    vectors = _read_vectors(path)
    table = Rows(path, [Row(number, "", vector=each) for number, each in enumerate(vectors, 1)])
    _finish_feature_rows(table)
    return table


def _open_at_header(
    path: Path, columns: Columns, stack: ExitStack, *, grade_is_optional: bool
) -> Cells:
    def open_with(columns: Columns) -> Cells:
        opened = open_cells(path, columns.score, columns.describe(), columns.options)
        return stack.enter_context(opened)

    try:
        return open_with(columns)
    except NoHeaderError as error:
        if not grade_is_optional:
            raise
        try:
            return open_with(replace(columns, required=("file",)))
        except NoHeaderError:
            raise error from None


def _read_cells(path: Path, cells: Cells, features: list[int], numbers: NumberReader) -> Rows:
    """Keep the features as numbers, and all else as text."""
    headers = distinct_headers(cells.header)
    others = sorted(set(range(len(headers))) - set(features))
    table = Rows(path, [], headers=headers, feature_names=[headers[i] for i in features])
    lengths = []
    for number, texts in cells.rows:
        if texts == cells.header:  # Joined exports repeat it.
            continue
        lengths.append((len(texts), any(texts[len(headers) :])))
        texts += [""] * (len(headers) - len(texts))
        row, kept = Row(number, ""), others
        if features:
            row.vector = numbers.read_many([texts[i] for i in features], number)
            kept = others + [features[i] for i in np.flatnonzero(np.isnan(row.vector))]
        row.cells = {headers[i]: texts[i] for i in kept if texts[i]}
        table.rows.append(row)
    if not table.rows:
        raise TableError(f"{path}: the table has no rows below its header")
    if cells.separator is not None:
        _flag_shifted(table.rows, lengths, len(headers), cells.separator)
    return table


def _flag_shifted(
    rows: list[Row], lengths: list[tuple[int, bool]], width: int, separator: str
) -> None:
    """An unquoted "4,5" moves every later cell one column to the right."""
    usual = max(width, min(length for length, _ in lengths))
    for row, (length, overflows) in zip(rows, lengths, strict=True):
        if overflows or (separator == "," and length > usual):
            row.faults = (
                f"{length} cells under a header of {width}; put quotation marks round any "
                f"value with {separator!r} in it",
            )


def _assign_roles(table: Rows, written: list[str], columns: Columns, wanted: list[str]) -> None:
    """A column with nothing in it has no role, whatever its name."""
    headers = table.headers
    first_texts = {header: text for row in table.rows[::-1] for header, text in row.cells.items()}

    def is_unused(header: str) -> bool:
        if header_key(header) in ("disc", "cup"):  # These are as often sizes as files.
            return not first_texts.get(header, "").lower().endswith(MASK_SUFFIXES)
        return header not in first_texts

    unused = {i for i, header in enumerate(headers) if is_unused(header)}
    for role, positions in columns.roles(written, wanted, unused).items():
        if filled := [headers[i] for i in positions if headers[i] in first_texts]:
            table.columns[role] = filled
    features = set(table.feature_names)
    table.headers = [
        header
        for header, cell in zip(headers, written, strict=True)
        if header not in features and (cell or header in first_texts)
    ]


def _keep_columns_of_numbers(table: Rows, *, chosen: bool) -> None:
    """Leave out columns without a single number, unless they were asked for."""
    names = table.feature_names
    keep = np.full(len(names), chosen)
    for row in table.rows:
        if row.vector is not None and not keep.all():
            keep |= ~np.isnan(row.vector)
    if not keep.any():
        raise TableError(f"{table.path}: no column of numbers is left to serve as a feature")
    if keep.all():
        return
    dropped = [names[i] for i in np.flatnonzero(~keep)]
    table.notes.append(
        f"The columns {some_of(dropped)} hold no numbers, so they are not used as features."
    )
    table.headers += dropped
    table.feature_names = [names[i] for i in np.flatnonzero(keep)]
    for row in table.rows:
        assert row.vector is not None
        row.vector = row.vector[keep]


def _add_vectors(table: Rows, path: Path) -> None:
    vectors = _read_vectors(path)
    if len(vectors) != len(table.rows):
        raise TableError(
            f"{path} has {len(vectors)} rows of features, and {table.path} has {len(table.rows)} "
            "rows; they are paired in order, so the counts must be equal"
        )
    table.files.append(path)
    for row, vector in zip(table.rows, vectors, strict=True):
        row.vector = vector


def _read_vectors(path: Path) -> NDArray[np.float64]:
    try:
        array = np.lib.format.open_memmap(path, mode="r")
    except ValueError as error:
        raise TableError(f"{path}: not a whole NPY file of numbers ({error})") from None
    if array.dtype.kind not in "biuf" or array.ndim not in (1, 2) or array.size == 0:
        raise TableError(
            f"{path}: features are real numbers with a row for each image, but this holds "
            f"{array.dtype} of shape {array.shape}"
        )
    rows = np.atleast_2d(array)
    check_size(path, n_rows=len(rows), n_bytes=rows.nbytes)
    return np.array(rows, dtype=np.float64, order="C")


def _finish_feature_rows(table: Rows) -> None:
    sources = (table.path.resolve(),)
    for row in table.rows:
        assert row.vector is not None
        row.sources, row.is_named = sources, bool(row.name)
        row.name = row.name or f"row {row.number}"
        gaps = np.flatnonzero(~np.isfinite(row.vector))
        if len(gaps) and table.feature_names:
            row.unreadable = f"no number under {some_of([table.feature_names[i] for i in gaps])}"
        elif len(gaps):
            row.unreadable = f"the feature at index {gaps[0]} is {row.vector[gaps[0]]}"


def _find_photographs(table: Rows, options: TableOptions, *, graded: bool) -> None:
    nearby = [table.path.parent, Path()]
    folders = nearby if options.image_folder is None else [Path(options.image_folder)]
    finder = FileFinder.among(folders, PHOTOGRAPH_SUFFIXES, [row.name for row in table.rows])
    found_in, sought_in = (finder.folder.resolve(),), tuple(each.resolve() for each in folders)
    for row in table.rows:
        try:
            row.file, row.sources = finder.find(row.name).absolute(), found_in
        except NoSuchFileError as error:
            row.unreadable = f"the photograph {error}" if row.name else "the file name is empty"
            row.sources = tuple(dict.fromkeys(found_in + sought_in))
    find_masks(table, [finder.folder, *nearby], options, with_cups=graded)
