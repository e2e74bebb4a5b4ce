"""Decide which column of a table holds what."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

# Tried in this order, without regard to case, spaces, punctuation or a remark in brackets.
_USUAL_NAMES = {
    "file": (
        *("file", "filename", "filepath", "image", "imagename", "imagefile", "imagepath"),
        *("imageid", "path", "photo", "photograph", "id"),
    ),
    "grade": ("grade",),
    "group": ("group", "groupid", "patient", "patientid", "subject", "subjectid"),
    "eye": ("eye", "laterality"),
    "mask": ("mask", "maskfile", "maskpath"),
    "split": ("split", "fold"),
}
_NUMBERED_GRADER = re.compile(r"grader?\d+")
_ROW_NUMBERS = re.compile(r"(unnamed\d+)?")


class ColumnError(ValueError):
    """A header that lacks a column, or has it twice."""


@dataclass(frozen=True)
class Columns:
    """The columns asked for. A role that is not named is looked for under its usual names."""

    named: dict[str, Sequence[str]] = field(default_factory=dict)
    required: tuple[str, ...] = ()
    feature_patterns: Sequence[str] = ()
    feature_names: Sequence[str] = ()
    n_features: int | None = None

    def score(self, header: list[str]) -> int:
        """How many of the columns a row names, or 0 if it lacks a required one."""
        keys = [_key(cell) for cell in header]
        found = {role for role in _USUAL_NAMES if self._find(role, header, keys)}
        if not found.issuperset(self.required):
            return 0
        if self.n_features and not self.feature_names:
            return len(found) + (len(header) >= self.n_features and _reads_as_names(header))
        return len(found) + len(set(map(_fold, self.feature_names)) & set(map(_fold, header)))

    def describe(self) -> str:
        """The header that `score` accepts, for a message."""
        if not self.required:
            return f"names for the model's {self.n_features} features"
        names = [" and ".join(map(repr, self.named.get(role) or [role])) for role in self.required]
        options = " and ".join(f"--{role}-column" for role in self.required)
        return f"{' and '.join(names)} (other names can be given with {options})"

    def roles(self, header: list[str]) -> dict[str, list[int]]:
        """Return the positions of each role's columns; only the grade can have several."""
        keys = [_key(cell) for cell in header]
        taken = {i for names in self.named.values() for n in names for i in _named(n, header, keys)}
        roles = {}
        for role in _USUAL_NAMES:
            for name in self.named.get(role, ()):
                if not _named(name, header, keys):
                    raise ColumnError(f"no {role} column {name!r} among {some_of(header)}")
            positions = self._find(role, header, keys)
            if role not in self.named:
                positions = [i for i in positions if i not in taken]
            # Unnamed graders differ in their number; "grade (left)" and "grade (right)" do not.
            expected = len(self.named.get(role) or {keys[i] for i in positions})
            if len(positions) > expected:
                names = some_of([header[i] for i in positions])
                raise ColumnError(f"{names} could each be the {role} column; keep or name one")
            if positions:
                roles[role] = positions
        return roles

    def features(self, header: list[str], roles: dict[str, list[int]]) -> list[int]:
        """Return the positions of the feature columns, in the model's order if there is one."""
        folded = [_fold(cell) for cell in header]
        if self.feature_names:
            position = {name: i for i, name in enumerate(folded)}
            missing = [name for name in self.feature_names if _fold(name) not in position]
            if missing:
                raise ColumnError(f"the model's feature columns {some_of(missing)} are missing")
            chosen = [position[_fold(name)] for name in self.feature_names]
        else:
            taken = {i for positions in roles.values() for i in positions}
            chosen = self._matching(folded, [i for i in range(len(header)) if i not in taken])
        counts = Counter(folded)
        repeated = sorted({header[i] for i in chosen if counts[folded[i]] > 1})
        if repeated:
            raise ColumnError(f"more than one column is called {some_of(repeated)}")
        return chosen

    def _matching(self, folded: list[str], free: list[int]) -> list[int]:
        if not self.feature_patterns:
            keys = {i: _key(folded[i]) for i in free}
            others = {*_USUAL_NAMES["file"], *_USUAL_NAMES["group"], "grade", "split", "fold"}
            return [
                i
                for i, key in keys.items()
                if not (key in others or _ROW_NUMBERS.fullmatch(key))
                and not _NUMBERED_GRADER.fullmatch(key)
            ]
        chosen: set[int] = set()
        for pattern in map(_fold, self.feature_patterns):
            matches = {i for i in free if folded[i] == pattern or fnmatchcase(folded[i], pattern)}
            if not matches:
                raise ColumnError(f"no feature column matches {pattern!r} among {some_of(folded)}")
            chosen |= matches
        return sorted(chosen)

    def _find(self, role: str, header: list[str], keys: list[str]) -> list[int]:
        if role in self.named:
            return sorted({i for name in self.named[role] for i in _named(name, header, keys)})
        for name in _USUAL_NAMES[role]:
            if name in keys:
                return [i for i, key in enumerate(keys) if key == name]
        if role == "grade":
            return [i for i, key in enumerate(keys) if _NUMBERED_GRADER.fullmatch(key)]
        return []


def _reads_as_names(header: list[str]) -> bool:
    """True for words, and for the 0, 1, 2, ... that pandas writes over unnamed columns."""
    cells = list(filter(None, header))
    is_counted = cells == list(map(str, range(len(cells))))
    return bool(cells) and (is_counted or all(cell[0].isalpha() for cell in cells))


def _named(name: str, header: list[str], keys: list[str]) -> list[int]:
    folded = _fold(name)
    exact = [i for i, cell in enumerate(header) if _fold(cell) == folded]
    bare = re.sub(r"[\W_]", "", folded)
    return exact or [i for i, key in enumerate(keys) if key and key == bare]


def _fold(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def _key(name: str) -> str:
    return re.sub(r"(?<=.)[(\[].{0,80}[)\]]|[\W_]", "", _fold(name))


def some_of(names: Sequence[str]) -> str:
    shown = ", ".join(repr(name) for name in names[:12])
    return shown if len(names) <= 12 else f"{shown} and {len(names) - 12} more"
