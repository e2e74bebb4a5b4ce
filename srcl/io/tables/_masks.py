"""Find each photograph's mask and cup: by a table's columns, or by the photograph's name."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from srcl._common.inputs import FoundInputs, find_inputs
from srcl._common.photographs import MASK_SUFFIXES
from srcl.io.tables._finder import FileFinder, NoSuchFileError, fold_name, number_key
from srcl.io.tables._options import TableOptions
from srcl.io.tables._rows import Row, Rows

_DISC, _CUP = r"(?:optic)?dis[ck]s?|od", r"(?:optic)?cups?|oc"
_EITHER = r"masks?|seg|segmentation|softmap|labels?|gt"
# Where the words start that follow a photograph's name. Some sets put a grader's number first.
_ADDED_WORDS = re.compile(
    rf"(?=(?:-\d(?=-(?:disc|cup)-t$))?[-_. ](?:{_DISC}|{_CUP}|{_EITHER})(?:{_EITHER})*(?![a-z]))"
)
_DISC_WORD, _CUP_WORD = (
    re.compile(rf"(?<![a-z])(?:{word})(?:{_EITHER})*(?![a-z])") for word in (_DISC, _CUP)
)


def find_masks(
    table: Rows, nearby: Sequence[Path], options: TableOptions, *, with_cups: bool
) -> None:
    """Fill in each row's mask and cup. Names in a table start from one of the `nearby` folders."""
    mask_folder = None if options.mask_folder is None else Path(options.mask_folder)
    cup_folder = None if options.cup_folder is None else Path(options.cup_folder)
    rows = [row for row in table.rows if row.file is not None]
    masks = None
    if "mask" in table.columns:
        _find_named(table, rows, "mask", [mask_folder] if mask_folder else nearby)
    elif mask_folder is not None:
        masks = _MaskIndex(mask_folder)
        _pair(rows, "mask", lambda file: masks.find(file, ("disc", None)), needed=True)
    if with_cups and "cup" in table.columns:
        folders = [cup_folder] if cup_folder else [*filter(None, [mask_folder]), *nearby]
        _find_named(table, rows, "cup", folders)
    elif with_cups and cup_folder is not None:
        cups = _MaskIndex(cup_folder)
        needed = "grade" not in table.columns or not any(cups.has(row) for row in rows)
        _pair(rows, "cup", lambda file: cups.find(file, ("cup", None)), needed=needed)
    elif with_cups and masks is not None and options.cup_column != "":
        _pair(rows, "cup", lambda file: masks.find(file, ("cup",)), needed=False)
    for row in rows:
        if row.mask == row.file:
            row.unreadable = (
                "its mask is the photograph itself; "
                f"give the masks' folder with {options.spell('mask_folder')}"
            )
    if 0 < (n_cups := sum(row.cup is not None for row in rows)) < len(rows):
        table.notes.append(f"Only {n_cups} of the {len(rows)} photographs have a file of the cup.")
    table.files += [file for row in rows for file in (row.file, row.mask, row.cup) if file]


def without_masks(found: FoundInputs, folders: Sequence[Path]) -> FoundInputs:
    """Leave out the files that outline a photograph beside them, in the masks' own folder."""
    roots = [folder.resolve() for folder in folders]
    stems = {fold_name(each.path.stem) for each in found.files}

    def is_mask(path: Path, *, is_picture: bool) -> bool:
        names = [name for name, words in _readings(path.stem) if words or not is_picture]
        is_inside = any(map(path.is_relative_to, roots))
        return is_inside and path.suffix.lower() in MASK_SUFFIXES and not stems.isdisjoint(names)

    if not roots:
        return found
    return replace(
        found,
        files=[each for each in found.files if not is_mask(each.path, is_picture=True)],
        unknown=[
            name for name in found.unknown if not is_mask(Path(name).resolve(), is_picture=False)
        ],
    )


def _find_named(table: Rows, rows: list[Row], role: str, folders: Sequence[Path]) -> None:
    names = [table.text(row, role) for row in rows]
    finder = FileFinder.among(folders, MASK_SUFFIXES, names)
    for row, name in zip(rows, names, strict=True):
        try:
            setattr(row, role, finder.find(name).absolute() if name else None)
        except NoSuchFileError as error:
            row.unreadable = f"the {role} {error}"


class _NoMaskError(NoSuchFileError):
    """No file at all answers to a photograph's name."""


def _pair(rows: list[Row], role: str, find: Callable[[Path], Path], *, needed: bool) -> None:
    owners: dict[Path, Row] = {}
    for row in rows:
        assert row.file is not None
        try:
            path = find(row.file)
        except NoSuchFileError as error:
            if needed or not isinstance(error, _NoMaskError):
                row.unreadable = row.unreadable or f"the {role} {error}"
            continue
        setattr(row, role, path)
        if (other := owners.setdefault(path, row)).file != row.file:
            row.unreadable = other.unreadable = (
                f"several photographs would share the {role} {path.name}; "
                f"name each one's in a table's {role} column"
            )


@dataclass(frozen=True)
class _MaskFile:
    path: Path
    folders: tuple[str, ...]  # Between the masks' folder and the file.
    words: str  # What its name adds to the photograph's.

    @property
    def kind(self) -> str | None:
        """Whether its name, or else its nearest folder that tells, says "disc" or "cup"."""
        for text in (self.words, *map(fold_name, reversed(self.folders))):
            is_disc, is_cup = bool(_DISC_WORD.search(text)), bool(_CUP_WORD.search(text))
            if is_disc or is_cup:
                return None if is_disc and is_cup else "disc" if is_disc else "cup"
        return None


class _MaskIndex:
    """The files below one folder, by the name of the photograph that each may outline."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder.absolute()
        self._files: dict[str, list[_MaskFile]] = defaultdict(list)
        try:
            found = find_inputs(
                [folder],
                lambda path: path.suffix.lower() in ("", *MASK_SUFFIXES),
                with_outputs=True,
            )
        except ValueError:
            return  # Each row then says that its mask is missing.
        for each in found.files:
            path, folders = self._folder / each.relative, each.relative.parts[:-1]
            for name, words in _readings(path.stem):
                for key in {name, number_key(name)} - {""}:
                    self._files[key].append(_MaskFile(path, folders, words))

    def has(self, row: Row) -> bool:
        return row.file is not None and bool(self._candidates(row.file, ("cup", None)))

    def find(self, photograph: Path, kinds: tuple[str | None, ...]) -> Path:
        candidates = self._candidates(photograph, kinds)
        if not candidates:
            raise _NoMaskError(f"{photograph.stem!r} was not found in {self._folder}")
        parents = set(map(fold_name, photograph.parent.parts))

        def rank(mask: _MaskFile) -> tuple[object, ...]:
            n_shared = sum(fold_name(folder) in parents for folder in mask.folders)
            is_spelt_alike = mask.path.stem == photograph.stem
            return n_shared, -len(mask.folders), not mask.words, is_spelt_alike

        best = max(map(rank, candidates))
        paths = list(dict.fromkeys(mask.path for mask in candidates if rank(mask) == best))
        if len(paths) > 1:
            names = " or ".join(str(path.relative_to(self._folder)) for path in paths[:4])
            raise NoSuchFileError(f"{photograph.stem!r} may be {names}")
        return paths[0]

    def _candidates(self, photograph: Path, kinds: tuple[str | None, ...]) -> list[_MaskFile]:
        for key in (fold_name(photograph.stem), number_key(photograph.stem)):
            named = [mask for mask in self._files.get(key, []) if mask.kind in kinds]
            if usable := [mask for mask in named if _may_outline(mask, photograph)]:
                return usable
        return []


def _may_outline(mask: _MaskFile, photograph: Path) -> bool:
    if mask.path.resolve() == photograph.resolve():
        return False
    if mask.words and photograph.with_stem(mask.path.stem).is_file():
        # The mask of "7_OD.jpg", a right eye, is not the disc of "7.jpg".
        return photograph.with_stem(mask.path.stem).samefile(mask.path)
    # Nor is the mask in "patient 2" that of the photograph with its name in "patient 1".
    namesake = photograph.parent.parent.joinpath(*mask.folders[-1:], photograph.name)
    if mask.folders and namesake.is_file():
        return namesake.samefile(photograph) or namesake.samefile(mask.path)
    return True


def _readings(stem: str) -> list[tuple[str, str]]:
    """Each way to part a mask's name into that of a photograph and added words."""
    name = fold_name(stem)
    starts = [match.start() for match in _ADDED_WORDS.finditer(name)]
    return [(name[:start], name[start:]) for start in (*starts, len(name)) if start]
