"""CSV files of grades, in which text stays text and a person's edits stay as they are."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import IO, Any, Self

from srcl._common.text import printable

Record = dict[str, Any]

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n", "'")
# A refraction of -2.5 or +1,25 is no formula, and should stay a number.
_NUMBER = re.compile(r"[+-]?([0-9]+([.,][0-9]+)?|[.,][0-9]+)([eE][+-]?[0-9]{1,3})?")
_LIST_COLUMNS = ("warnings", "caveats")
_BETWEEN_ITEMS = " | "
_BYTE_ORDER_MARK = "\ufeff"


@dataclass(eq=False, slots=True)
class Line:
    """One row of a sheet."""

    values: Record  # Empty cells are None.
    text: str | None = None  # As it stands in the file, if it does.
    cells: Sequence[str] = ()  # The same, cell by cell.
    changed: frozenset[str] = frozenset()

    def set(self, values: Record) -> None:
        if self.text is not None:
            self.changed |= {name for name in values if values[name] != self.values.get(name)}
        self.values |= values

    def fill(self, values: Record) -> None:
        """Set only the cells that are empty."""
        self.set({name: values[name] for name in values if self.values.get(name) in (None, [])})


@dataclass
class Sheet:
    """A CSV file, which is written back as it was read but for the cells and rows that are new."""

    columns: list[str] = field(default_factory=list)
    lines: list[Line] = field(default_factory=list)
    header: Line = field(default_factory=lambda: Line({}))
    separator: str = ","
    decimal: str = "."
    start: str = ""
    line_end: str = "\n"

    @classmethod
    def read(
        cls, path: Path, number_columns: Container[str], most_lines: int | None = None
    ) -> Self:
        """Read what `write` wrote, also after a spreadsheet has saved it."""
        try:
            content = path.read_bytes().decode()
        except ValueError:
            raise ValueError("it is not in UTF-8; save it as 'CSV UTF-8'") from None
        start = _BYTE_ORDER_MARK * content.startswith(_BYTE_ORDER_MARK)
        texts = io.StringIO(content.removeprefix(start), newline="").readlines() or [""]
        separator = max(",;\t", key=texts[0].count)
        reader, lines, first = csv.reader(texts, delimiter=separator, strict=True), [], 0
        try:
            for cells in islice(reader, most_lines):
                text, first = "".join(texts[first : reader.line_num]), reader.line_num
                lines.append(Line({}, text.rstrip("\r\n"), cells))
        except csv.Error as error:
            raise ValueError(f"it is not a CSV file ({error})") from None
        header, *lines = [line for line in lines if any(line.cells)] or [Line({})]
        columns = [_unguarded(name) for name in header.cells]
        columns += [""] * (max((len(line.cells) for line in lines), default=0) - len(columns))
        decimal = "."
        for line in lines:
            for name, text in zip(columns, line.cells, strict=False):
                is_number = name in number_columns and bool(_NUMBER.fullmatch(text.strip()))
                line.values.setdefault(name, _number(text) if is_number else _value(name, text))
                if is_number and separator != "," and "," in text:
                    decimal = ","
        line_end = "\r\n" if texts[0].endswith("\r\n") else "\n"
        return cls(columns, lines, header, separator, decimal, start, line_end)

    def add_columns(self, names: Iterable[str]) -> None:
        self.columns += [name for name in dict.fromkeys(names) if name not in self.columns]

    def first(self, column: str) -> Any:
        """Return a column's first value, for one that holds a setting."""
        cells = (line.values.get(column) for line in self.lines)
        return next((cell for cell in cells if cell is not None), None)

    def records(self) -> list[Record]:
        blank: Record = {
            name: [] if name in _LIST_COLUMNS else None for name in self.columns if name
        }
        return [{name: line.values.get(name, blank[name]) for name in blank} for line in self.lines]

    def write(self, file: IO[bytes]) -> None:
        """Write UTF-8 in which new text is quoted and can never start a formula."""
        names = [name if name.isidentifier() else self._cell(name) for name in self.columns]
        file.write((self.start + self._extended(self.header, names)).encode())
        for line in self.lines:
            # The cells that stand in the file need no spelling, which is most of the work.
            n_kept = 0 if line.changed else len(line.cells)
            cells = [""] * n_kept + [self._cell(line.values.get(n)) for n in self.columns[n_kept:]]
            file.write(self._extended(line, cells).encode())

    def _extended(self, line: Line, cells: list[str]) -> str:
        """Return the line's own text where it has any, and `cells` elsewhere."""
        kept = [] if line.text is None else [line.text]
        if not line.changed.isdisjoint(self.columns[: len(line.cells)]):
            kept = [
                new if name in line.changed else _requoted(old)
                for name, old, new in zip(self.columns, line.cells, cells, strict=False)
            ]
        return self.separator.join(kept + cells[len(line.cells) :]) + self.line_end

    def _cell(self, value: Any) -> str:
        if isinstance(value, int | float):
            return str(as_written(value)).replace(".", self.decimal)
        text = _BETWEEN_ITEMS.join(value) if isinstance(value, list) else str(value or "")
        is_formula = text.lstrip(" ").startswith(_FORMULA_STARTS) and not _NUMBER.fullmatch(text)
        return _quoted("'" * is_formula + printable(text))


def check_csv_name(path: Path | None) -> None:
    if path is not None and path.suffix.lower() in (".xlsx", ".xls", ".ods", ".json", ".html"):
        raise ValueError(f"The grades are written as CSV; name the file {path.stem}.csv.")


def write_csv(records: Sequence[Record], file: IO[bytes]) -> None:
    """Write a new file, whose columns are the keys of the first record."""
    Sheet(list(records[0]), [Line(record) for record in records]).write(file)


def table_cells(cells: Mapping[str, str], taken: Container[str]) -> Record:
    """Return a table's cells for the output. A header that is taken gets "table_" in front."""
    passed = {}
    for header, text in cells.items():
        name = header
        while name in taken or (name != header and name in cells):
            name = f"table_{name}"
        passed[name] = str(text) or None
    return passed


def as_written(value: Any) -> Any:
    """Return a number with the digits that the file keeps."""
    return float(f"{value:.8g}") if isinstance(value, float) else value


def _quoted(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'


def _requoted(text: str) -> str:
    return text if _NUMBER.fullmatch(text) and "," not in text else _quoted(text)


def _unguarded(text: str) -> str:
    is_guarded = text[:1] == "'" and text[1:].lstrip(" ").startswith(_FORMULA_STARTS)
    return text[1:] if is_guarded else text


def _number(text: str) -> float:
    return int(text) if text.strip(" +-").isdecimal() else float(text.replace(",", "."))


def _value(column: str, text: str) -> Any:
    if column in _LIST_COLUMNS:
        return list(filter(None, _unguarded(text).split(_BETWEEN_ITEMS)))
    return _unguarded(text) or None
