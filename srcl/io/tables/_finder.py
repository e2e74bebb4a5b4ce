"""Find the file that a table's cell means."""

from __future__ import annotations

import os
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath


class NoSuchFileError(LookupError):
    """No file, or more than one, answers to a name."""


class FileFinder:
    """Looks below one folder, allowing for how names change on their way into a spreadsheet.

    An exact name always wins. Failing that, a name may have backslashes, another letter case, no
    extension, a number's leading zeros dropped, or a root of its own, provided that one file fits.
    """

    def __init__(self, folder: Path, suffixes: Sequence[str]) -> None:
        self.folder = folder
        self._suffixes = suffixes
        self._listings: dict[Path, dict[str, list[Path]]] = {}

    @classmethod
    def among(
        cls, folders: Sequence[Path], suffixes: Sequence[str], names: Sequence[str]
    ) -> FileFinder:
        """Choose, for a whole column, the first folder that holds any of its names."""
        finders = [cls(folder, suffixes) for folder in folders]
        holding = (finder for finder in finders if any(map(finder._matches, filter(None, names))))
        return next(holding, finders[0]) if len(finders) > 1 else finders[0]

    def find(self, name: str) -> Path:
        matches = self._matches(name)
        if len(matches) > 1:
            raise NoSuchFileError(f"{name!r} may be {' or '.join(path.name for path in matches)}")
        if not matches:
            raise NoSuchFileError(f"{name!r} was not found in {self.folder.absolute()}")
        return matches[0]

    def _matches(self, name: str) -> list[Path]:
        if os.path.isfile(self.folder / name):
            return [self.folder / name]
        path, foreign = Path(name.replace("\\", "/")), PureWindowsPath(name)
        if not foreign.anchor:
            return self._walk(self.folder, path.parts)
        if path.is_absolute() and (here := self._walk(Path(path.anchor), path.parts[1:])):
            return here
        # The root stands for the folder, or the path is another machine's and passes through it.
        # A bare file name is not enough, as every patient may have a "left.jpg".
        parts, starts = foreign.parts[1:], [0]
        if not (path.is_absolute() and os.path.isdir(path.parent)):
            own_name = fold_name(os.path.basename(os.path.abspath(self.folder)))
            starts[:0] = [
                i for i in range(len(parts), 0, -1) if fold_name(parts[i - 1]) == own_name
            ]
        return next(filter(None, (self._walk(self.folder, parts[start:]) for start in starts)), [])

    def _walk(self, folder: Path, parts: Sequence[str]) -> list[Path]:
        if not parts:
            return []
        for part in parts[:-1]:
            inner = [folder / part]
            if not os.path.isdir(inner[0]):
                inner = [
                    path for path in self._listing(folder).get(fold_name(part), []) if path.is_dir()
                ]
            if len(inner) != 1:
                return []
            folder = inner[0]
        if os.path.isfile(folder / parts[-1]):
            return [folder / parts[-1]]
        for key in (fold_name(parts[-1]), number_key(parts[-1])):
            files = [path for path in self._listing(folder).get(key, []) if path.is_file()]
            if files:
                return [path for path in files if path.stem == parts[-1]] or files
        return []

    def _listing(self, folder: Path) -> dict[str, list[Path]]:
        if folder not in self._listings:
            listing = defaultdict(list)
            for path in sorted(folder.iterdir()) if _can_list(folder) else []:
                keys = {fold_name(path.name)}
                if path.suffix.lower() in ("", *self._suffixes):
                    keys |= {fold_name(path.stem), number_key(path.stem)}
                for key in keys - {""}:
                    listing[key].append(path)
            self._listings[folder] = listing
        return self._listings[folder]


def _can_list(folder: Path) -> bool:
    return os.path.isdir(folder) and os.access(folder, os.R_OK | os.X_OK)


def fold_name(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def number_key(name: str) -> str:
    """The same for 7, 7.0 and 007, and unlike any file's name; empty for what is no number."""
    digits = name.removesuffix(".0")
    return "/" + digits.lstrip("0") if digits.isdecimal() else ""
