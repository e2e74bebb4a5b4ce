"""Find each photograph's mask and cup: by a table's columns, or by the photograph's name."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from srcl._common.inputs import FoundInputs
from srcl.io.tables._finder import FileFinder, NoSuchFileError, fold_name
from srcl.io.tables._options import TableOptions
from srcl.io.tables._pairing import OUTLINE_SUFFIXES, MaskIndex, NoMaskError, readings
from srcl.io.tables._rows import Row, Rows


def find_masks(table: Rows, nearby: Sequence[Path], options: TableOptions, *, graded: bool) -> None:
    """Fill in each row's mask and cup. Names in a table start from one of the `nearby` folders."""
    mask_folder = None if options.mask_folder is None else Path(options.mask_folder)
    cup_folder = None if options.cup_folder is None else Path(options.cup_folder)
    rows = [row for row in table.rows if row.file is not None]
    photographs, masks = [row.file for row in rows if row.file], None
    if "mask" in table.columns:
        _find_named(table, rows, "mask", [mask_folder] if mask_folder else nearby)
    elif mask_folder is not None:
        masks = MaskIndex(mask_folder, photographs)
        _refuse(_pair(rows, "mask", masks, ("disc", None)))
    with_cups = options.has_disc
    if with_cups and "cup" in table.columns:
        folders = [cup_folder] if cup_folder else [*filter(None, [mask_folder]), *nearby]
        _find_named(table, rows, "cup", folders)
    elif with_cups and cup_folder is not None:
        missing = _pair(rows, "cup", MaskIndex(cup_folder, photographs), ("cup", None))
        if (graded and "grade" not in table.columns) or len(missing) == len(rows):
            _refuse(missing)
    elif with_cups and masks is not None and options.cup_column != "":
        _pair(rows, "cup", masks, ("cup",))
    advice = f"give the masks' folder with {options.spell('mask_folder')}"
    for row in rows:
        if row.mask == row.file:
            row.unreadable = f"its mask is the photograph itself; {advice}"
    if 0 < (n_cups := sum(row.cup is not None for row in rows)) < len(rows):
        table.notes.append(f"Only {n_cups} of the {len(rows)} photographs have a file of the cup.")
    table.files += [file for row in rows for file in (row.file, row.mask, row.cup) if file]


def without_masks(found: FoundInputs, folders: Sequence[Path]) -> FoundInputs:
    """Leave out the files that outline a photograph beside them, in the masks' own folder."""
    roots = [folder.resolve() for folder in folders]
    stems = {fold_name(each.path.stem) for each in found.files}

    def is_mask(path: Path, *, is_picture: bool) -> bool:
        if path.suffix.lower() not in OUTLINE_SUFFIXES or not any(map(path.is_relative_to, roots)):
            return False
        return any(name in stems for name, words in readings(path.stem) if words or not is_picture)

    files = [each for each in found.files if not is_mask(each.path, is_picture=True)]
    others = [name for name in found.unknown if not is_mask(Path(name).resolve(), is_picture=False)]
    return replace(found, files=files, unknown=others)


def _find_named(table: Rows, rows: list[Row], role: str, folders: Sequence[Path]) -> None:
    names = [table.text(row, role) for row in rows]
    finder = FileFinder.among(folders, OUTLINE_SUFFIXES, names)
    for row, name in zip(rows, names, strict=True):
        try:
            setattr(row, role, finder.find(name).absolute() if name else None)
        except NoSuchFileError as error:
            row.unreadable = f"the {role} {error}"


def _pair(
    rows: list[Row], role: str, index: MaskIndex, kinds: tuple[str | None, ...]
) -> list[tuple[Row, str]]:
    """Give each row its file, or refuse it if that is in doubt. Return the rows that have none."""
    owners: dict[Path, Row] = {}
    missing = []
    for row in rows:
        assert row.file is not None
        try:
            path = index.find(row.file, kinds)
        except NoMaskError as error:
            missing.append((row, f"the {role} {error}"))
        except NoSuchFileError as error:
            _refuse([(row, f"the {role} {error}")])
        else:
            setattr(row, role, path)
            if (other := owners.setdefault(path, row)).file != row.file:
                row.unreadable = other.unreadable = (
                    f"several photographs would share the {role} {path.name}; "
                    f"name each one's in a table's {role} column"
                )
    return missing


def _refuse(causes: list[tuple[Row, str]]) -> None:
    for row, cause in causes:
        row.unreadable = row.unreadable or cause
