"""The table of grades: which of its rows belongs to which input, and what a run may add to it."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePosixPath

from srcl._common.photographs import PHOTOGRAPH_SUFFIXES
from srcl._common.resume import KeptError, Origin, content_key, relative_path
from srcl._common.text import printable
from srcl.batch._change import CHANGE_COLUMNS
from srcl.batch._csv import Line, Record, Sheet, as_written, table_cells
from srcl.batch._measurements import KEY_PREFIX, photograph_of
from srcl.batch._reviewed import REVIEW_COLUMNS
from srcl.io.tables import Row
from srcl.io.tables._finder import FileFinder, NoSuchFileError

# The columns that hold a run's settings, with the names that users know.
_SETTINGS = {
    "model": "the model",
    "confidence": "--confidence",
    "referral_threshold": "--threshold",
    "referral_sensitivity": "--sensitivity",
}
# A finished row gains these from a run that is the first to ask for them.
_LATER_ANSWERS = {"referral_threshold": "probability", "referral_sensitivity": "refer"}
_ORIGIN_COLUMNS = (
    *("outlines", "found_in", "found_mask", "found_cup", "group_column", "visit_column"),
    *("model", "key"),
)
_ADDED_COLUMNS = (
    *(*_LATER_ANSWERS, "eye_difference", *CHANGE_COLUMNS),
    *(*REVIEW_COLUMNS, *_ORIGIN_COLUMNS),
)
_TEXT_COLUMNS = {
    *("file", "eye", "source", "ungradable", "warnings", "caveats", "error"),
    *(*REVIEW_COLUMNS, *_ORIGIN_COLUMNS),
}


@dataclass(eq=False, slots=True)
class Item:
    """One input, and how far it has come."""

    record: Record  # Its name, key and table's cells and, once it `is_assessed`, its grade.
    places: Sequence[str]  # Where it lies; several if it was sought in vain.
    row: Row | None = None  # None for one that an interrupted run finished.
    is_named: bool = True  # False for a row of numbers without an id.
    line: Line | None = None  # Its row in the table.
    outlines: Path | None = None
    draws: bool = False
    is_assessed: bool = False
    is_replaced: bool = False

    @property
    def is_finished(self) -> bool:
        """A row that failed is not, unless a person gave it a grade."""
        values = {} if self.line is None else self.line.values
        return bool(values) and (values.get("grade") is not None or not values.get("error"))

    @property
    def is_unchecked(self) -> bool:
        """Whether its row does not say what content it was made from."""
        return self.line is not None and not _has_key(self.line.values)


@dataclass(frozen=True)
class OutputTable:
    """The layout of the table that one run writes, and the rule by which it grows."""

    path: Path | None
    assessed_columns: Sequence[str]
    settings: Record  # Under the names of their columns.
    has_class_names: bool

    @cached_property
    def folder(self) -> Path:
        """Paths are written from here, so that a study can be moved."""
        return self.path.resolve().parent if self.path else Path.cwd()

    @cached_property
    def own_columns(self) -> dict[str, None]:
        """The names that no column of an input table may take, in their order."""
        return dict.fromkeys([*self.assessed_columns, *_LATER_ANSWERS.values(), *_ADDED_COLUMNS])

    @cached_property
    def number_columns(self) -> set[str]:
        names = {"class", "referral_threshold"} if self.has_class_names else set()
        return self.own_columns.keys() - _TEXT_COLUMNS - names

    def spell(self, path: Path) -> str:
        return printable(relative_path(path, self.folder))

    def outlines_of(self, line: Line | None) -> Path | None:
        name = line and line.values.get("outlines")
        return Path(os.path.normpath(self.folder / name)) if name else None

    def item(self, row: Row, key: str | None) -> Item:
        name, folders = printable(row.name), [self.spell(source) for source in row.sources]
        record = {"file": name, "found_in": folders[0], "key": key}
        masks = {"found_mask": row.mask, "found_cup": row.cup}
        record |= {name: self.spell(path.resolve()) for name, path in masks.items() if path}
        record |= {name: value for name, value in self.settings.items() if name != "confidence"}
        places = [self.place({"file": name, "found_in": folder}) for folder in [*folders, None]]
        return Item(record | table_cells(row.cells, self.own_columns), places, row, row.is_named)

    def journal_item(self, record: Record, *, is_named: bool) -> Item:
        return Item(record, [self.place(record)], is_named=is_named, is_assessed=True)

    def read(self) -> Sheet:
        """Return the rows that are there, if this run's may stand beside them."""
        if self.path is None or not self.path.is_file():
            return Sheet()
        try:
            sheet = Sheet.read(self.path, self.number_columns)
        except ValueError as error:
            raise KeptError(f"Cannot resume {self.path}: {error}") from None
        if missing := {"file", "grade", "model", "key"}.difference(sheet.columns):
            raise KeptError(f"Cannot resume {self.path}: it has no column {min(missing)!r}")
        for line in sheet.lines:
            self._check_settings(line.values)
        return sheet

    def has_these_settings(self, record: Record) -> bool:
        try:
            self._check_settings(record)
        except KeptError:
            return False
        return True

    def _check_settings(self, record: Record) -> None:
        names = [name for name in _SETTINGS if record.get(name) is not None]
        then, now = (
            {_SETTINGS[name]: as_written(values[name]) for name in names if name in values}
            for values in (record, self.settings)
        )
        Origin("", now).check_same(Origin("", then), self.path)

    def lacks_answers(self, line: Line) -> bool:
        return any(line.values.get(name) is None for name in _LATER_ANSWERS.keys() & self.settings)

    def agrees(self, item: Item, line: Line) -> bool:
        """A row with another patient or visit is another input, whatever its name."""
        return all(
            name in self.own_columns or text is None or line.values.get(name) in (None, text)
            for name, text in item.record.items()
        )

    def match(self, sheet: Sheet, items: Sequence[Item]) -> None:
        """Give each item its line: one with its content, or else one from the same place."""
        for item in items:
            item.line = None
        free = {line: (line.values.get("key"), self.place(line.values)) for line in sheet.lines}

        def claim(
            label: Callable[[str | None, str], Hashable], fits: Callable[[Item, Line], bool]
        ) -> None:
            lines: dict[Hashable, dict[Line, None]] = defaultdict(dict)
            for line, (key, place) in free.items():
                lines[label(key, place)][line] = None
            for item in items:
                for place in item.places if item.line is None else ():
                    alike = lines[label(item.record["key"], place)]
                    item.line = next((line for line in alike if fits(item, line)), None)
                    if item.line is not None:
                        del alike[item.line], free[item.line]
                        break

        # The surest signs first, so that a copy does not take the line of its original.
        claim(lambda key, place: (key, place), self.agrees)
        claim(lambda key, place: (key, place), lambda *_: True)
        claim(lambda key, place: key or place, self._has_moved)
        claim(lambda _, place: place, self._was_there)

    def add(self, sheet: Sheet, items: Sequence[Item]) -> None:
        """Add what is new of these items. Of finished rows, only empty cells are filled."""
        self.match(sheet, items)
        keys_by_place = {item.places[0]: item.record["key"] for item in items}
        last = []
        for item in items:
            record = item.record
            if item.line is None and item.is_assessed:
                item.line = Line(dict(record))
            if (line := item.line) is None:
                continue
            if item.is_assessed and record["error"] is None:
                self._complete(item, line)
            # A row follows its photograph to a new name only when another has taken the old one.
            is_renamed = line.values.get("key") == record["key"] and (
                keys_by_place.get(self.place(line.values)) not in (None, record["key"])
            )
            if is_renamed:
                line.set({name: record[name] for name in ("file", "found_in")})
            if is_renamed or line.text is None:
                last.append(line)
        moved = set(last)
        sheet.lines = [line for line in sheet.lines if line not in moved] + last

    def add_columns(self, sheet: Sheet) -> None:
        used = dict.fromkeys(name for line in sheet.lines for name in line.values)
        sheet.add_columns([*(name for name in self.own_columns if name in used), *used])

    def _complete(self, item: Item, line: Line) -> None:
        record = item.record
        if item.is_replaced:
            gone = {*REVIEW_COLUMNS, "found_mask", "found_cup"} & line.values.keys()
            line.set(dict.fromkeys(gone))
            line.set(dict.fromkeys(line.values.keys() & self.own_columns))
            line.set({name: record[name] for name in record if name in self.own_columns})
        elif not item.is_finished:
            line.set({"error": None, "key": record["key"]})
            line.fill(record)
        elif item.is_unchecked or line.values["key"] == record["key"]:
            for setting, answer in _LATER_ANSWERS.items():
                if setting in record and line.values.get(setting) is None:
                    line.fill({setting: record[setting], answer: record[answer]})
                    add_caveats(line, record["caveats"])
            line.fill({name: record[name] for name in record.keys() & {"outlines"}})

    def _has_moved(self, item: Item, line: Line) -> bool:
        return not line.values.get("error") and self.agrees(item, line)

    def _was_there(self, item: Item, line: Line) -> bool:
        """A row of numbers without an id is known by nothing but its content."""
        if not item.is_named and not line.values.get("error") and _has_key(line.values):
            return False
        return item.record["key"] is None or self.agrees(item, line)

    def place(self, record: Record) -> str:
        """Return what is equal for the spellings of one file's name, or of one table's id."""
        return _place(record, self.folder)


def find_input(
    record: Record, table: Path, moved: Path | None = None
) -> tuple[Path, Path | None, Path | None]:
    """Return the photograph, mask and cup that a row was graded from, unless it was `moved`."""
    folder = table.resolve().parent
    file = moved or Path(_place(record, folder))
    if not file.is_file():  # A table may have spelt its name loosely.
        finder = FileFinder(folder / (record.get("found_in") or ""), PHOTOGRAPH_SUFFIXES)
        try:
            file = finder.find(record.get("file") or "")
        except NoSuchFileError as error:
            raise FileNotFoundError(f"The photograph {error}.") from None
    if content_key([file]) != photograph_of(record):
        raise ValueError(f"{file} has changed since it was graded.")
    mask, cup = (record.get(name) and folder / record[name] for name in ("found_mask", "found_cup"))
    return file, mask, cup


def _place(record: Record, start: Path) -> str:
    name = PurePosixPath((record.get("file") or "").replace("\\", "/"))
    if record.get("found_in") is None:
        return str(name)
    folder = start / record["found_in"]
    # The name of a photograph from a folder holds that folder too.
    is_repeated = name.parent.name in ("..", os.path.basename(os.path.normpath(folder)))
    return os.path.normpath(folder / (name.name if is_repeated else name))


def _has_key(record: Record) -> bool:
    return (record.get("key") or "").startswith(KEY_PREFIX)


def add_caveats(line: Line, caveats: Iterable[str]) -> None:
    line.set({"caveats": list(dict.fromkeys([*(line.values.get("caveats") or ()), *caveats]))})
