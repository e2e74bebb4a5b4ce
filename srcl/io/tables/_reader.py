"""Read a table or a folder into rows. Nothing is raised for a bad row: it notes its own fault."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from srcl._common.inputs import find_inputs
from srcl._common.photographs import PHOTOGRAPH_SUFFIXES, is_photograph
from srcl._common.text import some_of
from srcl.io.tables._cells import TableCells, TableError, open_cells
from srcl.io.tables._columns import USUAL_NAMES, ColumnError, Columns, distinct_headers, header_key
from srcl.io.tables._features import add_vectors, check_vectors, in_series, keep_measurements
from srcl.io.tables._finder import FileFinder, NoSuchFileError
from srcl.io.tables._masks import find_masks, without_masks
from srcl.io.tables._numbers import NumberReader
from srcl.io.tables._options import TableOptions
from srcl.io.tables._pairing import OUTLINE_SUFFIXES
from srcl.io.tables._rows import Row, Rows
from srcl.io.tables._values import ValueReader


def read_table(path: Path, columns: Columns) -> Rows:
    """Read a CSV or XLSX file: its cells, their roles, their values, and then what they name."""
    options = columns.options
    try:
        with open_cells(path, columns.score, columns.describe(), options) as cells:
            numbers = NumberReader(options, cells.separator)
            table = _read_cells(path, cells, columns.features(cells.header), numbers)
        _assign_roles(table, cells.header, columns)
    except ColumnError as error:
        raise TableError(f"{path}: {error}") from None
    ValueReader(table, options, numbers).read_all()
    if doubt := numbers.doubt():
        raise TableError(f"{path}: {doubt}")
    if columns.of_numbers:
        if options.feature_file is not None:
            add_vectors(table, Path(options.feature_file))
        elif not (columns.feature_names or options.feature_columns):
            keep_measurements(table, columns)
        check_vectors(table)
    else:
        nearby = _find_photographs(table, options)
        find_masks(table, nearby, options, graded=columns.graded)
    for row in table.rows:
        row.cells = {header: row.cells.get(header, "") for header in table.headers}
    return table


def read_folders(
    paths: Sequence[Path], options: TableOptions, *, graded: bool, exclude: Sequence[Path] = ()
) -> Rows:
    """Return a row for each photograph that is named or lies below a folder."""
    folders = [Path(each) for each in (options.mask_folder, options.cup_folder) if each is not None]
    found = without_masks(find_inputs(paths, is_photograph, exclude=[*folders, *exclude]), folders)
    rows = [
        Row(number, each.shown, file=each.path, sources=(each.path.parent,))
        for number, each in enumerate(found.files, 1)
    ]
    table = Rows(paths[0], rows, notes=found.notes(), unlisted=found.unlisted)
    find_masks(table, [], options, graded=graded)
    return table


def _read_cells(path: Path, cells: TableCells, features: list[int], numbers: NumberReader) -> Rows:
    """Read the features as numbers. The text of an embedding, which is large, is not kept."""
    headers = distinct_headers(cells.header)
    table = Rows(path, [], headers=headers, feature_names=[headers[i] for i in features])
    embedding = in_series(table.feature_names)
    as_text = [i for i, header in enumerate(headers) if header not in embedding]
    lengths = []
    for number, texts in cells.rows:
        if texts == cells.header:  # Joined exports repeat it.
            continue
        lengths.append((len(texts), any(texts[len(headers) :])))
        texts += [""] * (len(headers) - len(texts))
        row, kept = Row(number, ""), as_text
        if features:
            row.vector = numbers.read_many([texts[i] for i in features], number)
            kept = as_text + [features[i] for i in np.flatnonzero(np.isnan(row.vector))]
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


def _assign_roles(table: Rows, written: list[str], columns: Columns) -> None:
    """A column with nothing in it has no role, whatever its name."""
    headers, options = table.headers, columns.options
    first_texts = {header: text for row in table.rows[::-1] for header, text in row.cells.items()}

    def is_unused(header: str) -> bool:
        if header_key(header) in ("disc", "cup"):  # These are as often sizes as files.
            return not first_texts.get(header, "").lower().endswith(OUTLINE_SUFFIXES)
        return header not in first_texts

    wanted = list(USUAL_NAMES) if columns.graded else ["file", "eye", "mask", "cup"]
    needless = ("mask", "cup") if columns.of_numbers else () if options.has_disc else ("cup",)
    unused = {i for i, header in enumerate(headers) if is_unused(header)}
    roles = columns.roles(written, [role for role in wanted if role not in needless], unused)
    for role, positions in roles.items():
        if filled := [headers[i] for i in positions if headers[i] in first_texts]:
            table.columns[role] = filled
    is_outlined = options.mask_folder is not None or "mask" in table.columns
    for role in columns.required(is_outlined=is_outlined):
        if role not in table.columns:
            raise ColumnError(
                f"found no {role} column with anything in it among {some_of(written)}; "
                f"name it with {options.spell_column(role)}"
            )
    features = set(table.feature_names)
    table.headers = [
        header
        for header, cell in zip(headers, written, strict=True)
        if header not in features and (cell or header in first_texts)
    ]


def _find_photographs(table: Rows, options: TableOptions) -> list[Path]:
    """Fill in each row's file, and return the folders from which other names may start."""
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
    return [finder.folder, *nearby]
