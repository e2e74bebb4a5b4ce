"""Turn a CSV or XLSX file into a header and rows of text, skipping what stands above the header."""

from __future__ import annotations

import csv
import datetime
import re
import zipfile
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from srcl.io.tables._options import TableOptions

MAX_ROWS = 1_000_000
MAX_BYTES = 2**30
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")
OTHER_SPREADSHEETS = (".xls", ".xlsb", ".ods", ".numbers")
TABLE_SUFFIXES = (".csv", ".tsv", ".tab", ".txt", *WORKBOOK_SUFFIXES, *OTHER_SPREADSHEETS)

_HEADER_WITHIN = 100
_SEPARATORS = ",;\t|"
_MERGED = re.compile(rb"""mergeCell\s+ref=["']([A-Z]+)(\d+):[A-Z]+(\d+)""")
_INVISIBLE = " \t\r\n\xa0\u202f\u3000\ufeff\u200b\u200e\u200f\x1a"

NumberedRow = tuple[int, list[str]]
# How well a row serves as the header; 0 means not at all.
HeaderScore = Callable[[list[str]], int]


class TableError(ValueError):
    """A table that cannot be used; the message names the file, the rows and the cause."""


class StoredNumber(str):
    """A workbook's numeric cell: its point is a decimal point in every language."""

    __slots__ = ()


@dataclass
class TableCells:
    header: list[str]
    rows: Iterator[NumberedRow]
    separator: str | None = None


@contextmanager
def open_cells(
    path: Path, score: HeaderScore, wanted: str, options: TableOptions
) -> Iterator[TableCells]:
    """Open the table at its header. `wanted` describes that header when there is none."""
    suffix = path.suffix.lower()
    if suffix in OTHER_SPREADSHEETS:
        raise TableError(f"{path}: {suffix} files are not read; save the table as XLSX or CSV")
    check_size(path, n_bytes=(n_bytes := path.stat().st_size))
    if n_bytes == 0:
        raise TableError(f"{path}: the table is empty")
    with ExitStack() as stack:
        if suffix in WORKBOOK_SUFFIXES:
            yield _open_workbook(path, score, wanted, options, stack)
        else:
            yield _open_text(path, score, wanted, options, stack)


def check_size(path: Path, *, n_rows: int = 0, n_bytes: int = 0) -> None:
    if n_bytes > MAX_BYTES:
        raise TableError(f"{path}: {n_bytes:,} bytes is more than the limit of {MAX_BYTES:,}")
    if n_rows > MAX_ROWS:
        raise TableError(f"{path}: more than the limit of {MAX_ROWS:,} rows")


def _best_header(rows: Iterable[NumberedRow], score: HeaderScore) -> tuple[int, int, list[str]]:
    """Return the score, number and cells of the first row that scores best."""
    best: tuple[int, int, list[str]] = (0, 0, [])
    for number, cells in rows:
        # Of a header in two tiers, the lower one names the columns.
        is_lower_tier = number == best[1] + 1
        if score(cells) + is_lower_tier > max(best[0], is_lower_tier):
            best = score(cells), number, cells
    return best


def _no_header(path: Path, wanted: str, first_rows: Iterable[str], hint: str = "") -> TableError:
    shown = [f"\n  {row[:200]!r}" for row in islice(filter(None, first_rows), 3)]
    if not shown:
        return TableError(f"{path}: the table is empty")
    begins = f"It begins:{''.join(shown)}"
    return TableError(f"{path}: found no header row with {wanted}.{hint} {begins}")


def _open_text(
    path: Path, score: HeaderScore, wanted: str, options: TableOptions, stack: ExitStack
) -> TableCells:
    encoding = options.encoding
    try:
        file = stack.enter_context(path.open(encoding=encoding, newline=""))
        head = list(islice(file, _HEADER_WITHIN))
        check_size(path, n_rows=len(head) - 1 + sum(1 for _ in islice(file, MAX_ROWS + 1)))
    except LookupError:
        raise TableError(f"{encoding!r} is not the name of a text encoding") from None
    except UnicodeError as error:
        raise TableError(
            f"{path}: not text in the encoding {encoding} ({error}). Name its encoding, such as "
            f"{options.spell('encoding', 'cp1252')} or {options.spell('encoding', 'utf-16')}, "
            "or save it as CSV UTF-8 or XLSX"
        ) from None
    # A space separates only where nothing else does, as it also occurs within names.
    for separators in (_SEPARATORS, " "):
        headers = {mark: _best_header(_split_leniently(head, mark), score) for mark in separators}
        separator = max(headers, key=lambda mark: headers[mark][0])
        found, last_line, header = headers[separator]
        if found:
            file.seek(0)
            rows = _split_strictly(path, islice(file, last_line, None), separator, last_line)
            return TableCells(header, rows, separator)
    hint = f" If the text below looks garbled, give {options.spell('encoding')} too."
    raise _no_header(path, wanted, (line.strip() for line in head), hint)


def _split_leniently(lines: list[str], separator: str) -> Iterator[NumberedRow]:
    unmarked = (line.lstrip("\ufeff") for line in lines)
    reader = csv.reader(unmarked, delimiter=separator, skipinitialspace=True)
    try:
        for cells in reader:
            yield reader.line_num, [cell.strip(_INVISIBLE) for cell in cells]
    except csv.Error:  # Under the wrong separator a wide row is one overlong cell.
        return


def _split_strictly(
    path: Path, lines: Iterable[str], separator: str, offset: int
) -> Iterator[NumberedRow]:
    """A lenient reader would let one stray quotation mark swallow the rows after it."""
    trimmed = (line.rstrip(" \r\n") + "\n" for line in lines)
    reader = csv.reader(trimmed, delimiter=separator, skipinitialspace=True, strict=True)
    number = offset + 1
    try:
        for raw in reader:
            cells = [cell.strip(_INVISIBLE) for cell in raw]
            if any(cells):
                yield number, cells
            number = offset + reader.line_num + 1
    except csv.Error as error:
        raise TableError(f"{path}: row {number}: check its quotation marks ({error})") from None


@contextmanager
def _reading_workbook(path: Path) -> Iterator[None]:
    try:
        yield
    except (TableError, PermissionError, MemoryError):
        raise
    except Exception as error:  # openpyxl passes on whatever its zip and XML readers raise.
        raise TableError(
            f"{path}: not a readable XLSX workbook; it may be damaged, locked with a password or "
            f"of another format ({error})"
        ) from error


def _open_workbook(
    path: Path, score: HeaderScore, wanted: str, options: TableOptions, stack: ExitStack
) -> TableCells:
    import openpyxl

    with _reading_workbook(path):
        file = stack.enter_context(path.open("rb"))
        with zipfile.ZipFile(file) as archive:
            parts = [part for part in archive.infolist() if part.filename.endswith(".xml")]
        check_size(path, n_bytes=sum(part.file_size for part in parts))
        book = openpyxl.load_workbook(file, read_only=True, data_only=True)
    stack.enter_context(closing(book))
    sheets = _candidate_sheets(path, book.worksheets, options.sheet)
    heads = {title: list(_sheet_rows(path, sheets[title], _HEADER_WITHIN)) for title in sheets}
    headers = {title: _best_header(head, score) for title, head in heads.items()}
    titles = [title for title in sheets if headers[title][0]]
    if not titles:
        rows = (" | ".join(cells) for head in heads.values() for _, cells in head)
        raise _no_header(path, wanted, rows)
    if len(titles) > 1:
        advice = f"choose one with {options.spell('sheet')}"
        raise TableError(f"{path}: the sheets {titles} each hold a table; {advice}")
    _, number, header = headers[titles[0]]
    return TableCells(
        header, (row for row in _sheet_rows(path, sheets[titles[0]]) if row[0] > number)
    )


def _candidate_sheets(path: Path, sheets: list[Any], name: str | None) -> dict[str, Any]:
    if name is None:
        return {sheet.title: sheet for sheet in sheets if sheet.sheet_state == "visible"}
    for sheet in sheets:
        if sheet.title.strip().casefold() == name.strip().casefold():
            return {sheet.title: sheet}
    raise TableError(f"{path}: no sheet {name!r} among {[sheet.title for sheet in sheets]}")


def _sheet_rows(path: Path, sheet: Any, last: int | None = None) -> Iterator[NumberedRow]:
    """Yield the rows that hold anything. A merged cell stands in each of its rows."""
    with _reading_workbook(path):
        # Some programs record too small a size, and openpyxl would stop there.
        sheet.reset_dimensions()
        merges, count = _merged_cells(sheet), 0
        merged: dict[int, tuple[int, str]] = {}  # The last row and the text, by column.
        for number, values in enumerate(sheet.iter_rows(max_row=last, values_only=True), 1):
            cells = [_cell_text(value) for value in values]
            for column, end in merges.get(number, ()):
                merged[column] = end, cells[column] if column < len(cells) else ""
            if any(cells):
                for column, (end, text) in merged.items():
                    if number <= end and text:
                        cells += [""] * (column + 1 - len(cells))
                        cells[column] = text
                check_size(path, n_rows=(count := count + 1))
                yield number, cells


def _merged_cells(sheet: Any) -> dict[int, list[tuple[int, int]]]:
    """Return the column and last row of each, by its first row.

    openpyxl gives them only for a workbook that it holds whole in memory.
    """
    from openpyxl.utils import column_index_from_string

    merges = defaultdict(list)
    with sheet._get_source() as source:
        for column, first, last in _MERGED.findall(source.read()):
            merges[int(first)].append((column_index_from_string(column.decode()) - 1, int(last)))
    return merges


def _cell_text(value: object) -> str:
    if isinstance(value, int | float) and not isinstance(value, bool):
        return StoredNumber(repr(value).removesuffix(".0"))
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        value = value.date()  # A workbook stores a date as its midnight.
    return "" if value is None else str(value).strip(_INVISIBLE)
