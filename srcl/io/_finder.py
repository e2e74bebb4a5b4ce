"""Find the file that a table's cell means."""

from __future__ import annotations

import os
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path, PureWindowsPath


class NoSuchFileError(LookupError):
    """No file, or more than one, answers to a name."""


class FileFinder:
    """Looks below one folder, allowing for how names change on their way into a spreadsheet.

    An exact name always wins. Failing that, a name may have backslashes, another letter case, no
    extension, or a number's leading zeros dropped, provided that just one file fits.
    """

    def __init__(self, folder: Path, suffixes: Sequence[str]) -> None:
        self.folder = folder
        self._suffixes = suffixes
        self._listings: dict[Path, dict[str, list[Path]]] = {}

    @classmethod
    def among(
        cls, folders: Sequence[Path], suffixes: Sequence[str], names: Iterable[str]
    ) -> FileFinder:
        """Choose, for a whole column, the first folder that holds any of its first names."""
        finders = [cls(folder, suffixes) for folder in folders]
        sample = [name for name, _ in zip(filter(None, names), range(100), strict=False)]
        holding = (finder for finder in finders if any(map(finder._matches, sample)))
        return next(holding, finders[0])

    def find(self, name: str) -> Path:
        matches = self._matches(name)
        if len(matches) > 1:
            raise NoSuchFileError(f"{name!r} may be {' or '.join(path.name for path in matches)}")
        if not matches:
            where = "" if os.path.isabs(name) else f" in {self.folder.absolute()}"
            raise NoSuchFileError(f"{name!r} was not found{where}")
        return matches[0]

    def _matches(self, name: str) -> list[Path]:
        if os.path.isfile(self.folder / name):
            return [self.folder / name]
        foreign = PureWindowsPath(name)
        if foreign.drive and os.name != "nt":
            # A path on another machine: only its end can be below the folder. A bare file name
            # is not enough where the path has more, as every patient may have a "left.jpg".
            parts = foreign.parts[1:]
            anchors = [i for i, part in enumerate(parts) if _fold(part) == self._folder_name()]
            return self._walk(self.folder, parts[anchors[-1] + 1 :]) if anchors else []
        path = Path(name.replace("\\", "/"))
        if path.is_absolute():
            return self._walk(Path(path.anchor), path.parts[1:])
        return self._walk(self.folder, path.parts)

    def _folder_name(self) -> str:
        return _fold(os.path.basename(os.path.abspath(self.folder)))

    def _walk(self, folder: Path, parts: Sequence[str]) -> list[Path]:
        if not parts:
            return []
        for part in parts[:-1]:
            inner = [folder / part]
            if not os.path.isdir(inner[0]):
                inner = [
                    path for path in self._listing(folder).get(_fold(part), []) if path.is_dir()
                ]
            if len(inner) != 1:
                return []
            folder = inner[0]
        if os.path.isfile(folder / parts[-1]):
            return [folder / parts[-1]]
        for key in (_fold(parts[-1]), _number_key(parts[-1])):
            files = [path for path in self._listing(folder).get(key, []) if path.is_file()]
            if files:
                return [path for path in files if path.stem == parts[-1]] or files
        return []

    def _listing(self, folder: Path) -> dict[str, list[Path]]:
        if folder not in self._listings:
            listing = defaultdict(list)
            for path in sorted(folder.iterdir()) if os.path.isdir(folder) else []:
                keys = {_fold(path.name)}
                if path.suffix.lower() in ("", *self._suffixes):
                    keys |= {_fold(path.stem), _number_key(path.stem)}
                for key in keys - {""}:
                    listing[key].append(path)
            self._listings[folder] = listing
        return self._listings[folder]


def _fold(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def _number_key(name: str) -> str:
    """The same for 7, 7.0 and 007, and unlike any file's name; empty for what is no number."""
    digits = name.removesuffix(".0")
    return "/" + digits.lstrip("0") if digits.isdecimal() else ""
