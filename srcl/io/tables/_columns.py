"""Decide which column of a table holds what."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property
from itertools import count

from srcl._common.text import some_of
from srcl.io.tables._options import TableOptions

# Patterns, tried in this order, whatever the case, spaces, punctuation or a remark in brackets.
PATIENT_NAMES = (
    "patient",
    "patient(id|no|nr|number|code)|patid",
    "subject|participant",
    "(subject|participant)(id|no|nr|number|code)",
    "mrn|(medicalrecord|hospital)(no|number)",
)
USUAL_NAMES = {
    "file": (
        *("file", "filename", "filepath", "image", "imagename", "imagefile", "imagepath"),
        *("imageid", "path", "photo", "photograph", "id"),
    ),
    "grade": ("grade", r"grader?\d+"),
    "group": ("group", "groupid", *PATIENT_NAMES),
    "eye": ("eye", "laterality"),
    "mask": ("mask", "maskfile", "maskpath", "discmask", "discfile", "discpath", "disc"),
    "cup": ("cupmask", "cupfile", "cuppath", "cup"),
    "split": ("split", "fold"),
}
# A second column of one of these roles is no feature either, and nor are pandas' row numbers.
_NEVER_FEATURES = re.compile(
    "|".join(name for role in ("file", "grade", "group", "split") for name in USUAL_NAMES[role])
    + r"|mask|maskfile|maskpath|unnamed\d+|"
)


class ColumnError(ValueError):
    """A header that lacks a column, or has it twice."""


@dataclass(frozen=True)
class Columns:
    """The columns asked for. A role that is not named is looked for under its usual names."""

    options: TableOptions
    of_numbers: bool = False
    feature_names: Sequence[str] = ()  # Those of the model that is to grade the rows.
    n_features: int | None = None
    graded: bool = False

    @cached_property
    def _named(self) -> dict[str, Sequence[str]]:
        return self.options.named_columns()

    @property
    def _holds_features(self) -> bool:
        return self.of_numbers and self.options.feature_file is None

    def required(self, *, is_outlined: bool = True) -> list[str]:
        """The roles that the table cannot do without. A cup's outline can stand for a grade."""
        options = self.options
        takes_cups = options.has_disc and options.cup_column != "" and not self.of_numbers
        needs_file = not (self._holds_features or (self.of_numbers and self.graded))
        needs_grade = any(options.grade_columns) or not (takes_cups and is_outlined)
        return ["file"] * needs_file + ["grade"] * (self.graded and needs_grade)

    def score(self, header: list[str]) -> int:
        """How many of the columns a row names, or 0 if it lacks a required one."""
        keys = [header_key(cell) for cell in header]
        found = {role for role in USUAL_NAMES if self._find(role, header, keys)}
        if not found.issuperset(self.required()):
            return 0
        if self.n_features and not self.feature_names:
            return len(found) + (len(header) >= self.n_features and _reads_as_names(header))
        return len(found) + len(set(map(_fold, self.feature_names)) & set(map(_fold, header)))

    def describe(self) -> str:
        """The header that `score` accepts, for a message."""
        if not (roles := self.required(is_outlined=False)):
            return f"names for the model's {self.n_features} features"
        names = [" and ".join(map(repr, self._named.get(role) or [role])) for role in roles]
        options = " and ".join(map(self.options.spell_column, roles))
        return f"{' and '.join(names)} (other names can be given with {options})"

    def roles(
        self, header: list[str], wanted: Iterable[str], unused: Container[int] = ()
    ) -> dict[str, list[int]]:
        """Return the positions of each role's columns; only the grade can have several.

        The `unused` columns take a role only when they are named for it.
        """
        keys = [header_key(cell) for cell in header]
        taken = set()
        for role, names in self._named.items():
            for name in names:
                if not (positions := _positions(name, header, keys)):
                    raise ColumnError(f"no {role} column {name!r} among {some_of(header)}")
                taken.update(positions)
        free_keys = ["" if i in taken or i in unused else key for i, key in enumerate(keys)]
        roles = {}
        for role in wanted:
            positions = self._find(role, header, keys if role in self._named else free_keys)
            # Unnamed graders differ in their number; "grade (left)" and "grade (right)" do not.
            expected = len(self._named.get(role) or {keys[i] for i in positions})
            if len(positions) > expected:
                raise ColumnError(
                    f"{some_of([header[i] for i in positions])} could each be the {role} column; "
                    f"keep one, or name it with {self.options.spell_column(role)}"
                )
            if positions:
                roles[role] = positions if role == "grade" else positions[:1]
        return roles

    def features(self, header: list[str]) -> list[int]:
        """Return the positions of the feature columns, in the model's order if there is one."""
        if not self._holds_features:
            return []
        folded = [_fold(cell) for cell in header]
        if self.feature_names:
            position = {name: i for i, name in enumerate(folded)}
            missing = [name for name in self.feature_names if _fold(name) not in position]
            if missing:
                raise ColumnError(f"the model's feature columns {some_of(missing)} are missing")
            chosen = [position[_fold(name)] for name in self.feature_names]
        else:
            chosen = self._matching(folded, self._without_role(header))
        counts = Counter(folded)
        repeated = sorted({header[i] for i in chosen if counts[folded[i]] > 1})
        if repeated:
            raise ColumnError(f"more than one column is called {some_of(repeated)}")
        return chosen

    def _without_role(self, header: list[str]) -> list[int]:
        keys = [header_key(cell) for cell in header]
        roles = self.roles(header, ("file", "grade", "group", "eye", "split"))
        taken = {i for positions in roles.values() for i in positions}
        taken.update(self._find("mask", header, keys) if "mask" in self._named else ())
        for name in self.options.not_features:
            if not (positions := _positions(name, header, keys)):
                raise ColumnError(f"no column {name!r} among {some_of(header)}")
            taken.update(positions)
        return [i for i in range(len(header)) if i not in taken]

    def _matching(self, folded: list[str], free: list[int]) -> list[int]:
        if not self.options.feature_columns:
            return [i for i in free if not _NEVER_FEATURES.fullmatch(header_key(folded[i]))]
        chosen: set[int] = set()
        for pattern in map(_fold, self.options.feature_columns):
            matches = {i for i in free if folded[i] == pattern or fnmatchcase(folded[i], pattern)}
            if not matches:
                raise ColumnError(f"no feature column matches {pattern!r} among {some_of(folded)}")
            chosen |= matches
        return sorted(chosen)

    def _find(self, role: str, header: list[str], keys: list[str]) -> list[int]:
        if role in self._named:
            return sorted({i for name in self._named[role] for i in _positions(name, header, keys)})
        return _first_matches(USUAL_NAMES[role], keys)


def header_named(name: str, headers: list[str]) -> str | None:
    """Return the header that a user means by `name`."""
    if name in headers:
        return name
    positions = _positions(name, headers, [header_key(header) for header in headers])
    return headers[positions[0]] if positions else None


def usual_headers(patterns: Sequence[str], headers: Sequence[str]) -> list[str]:
    """Return the headers that go by the earliest of some usual names."""
    return [headers[i] for i in _first_matches(patterns, list(map(header_key, headers)))]


def _first_matches(patterns: Sequence[str], keys: list[str]) -> list[int]:
    for pattern in map(re.compile, patterns):
        if positions := [i for i, key in enumerate(keys) if pattern.fullmatch(key)]:
            return positions
    return []


def distinct_headers(header: list[str]) -> list[str]:
    """Give a name to each column without one, and a number to each repeat."""
    names: dict[str, None] = {}
    written = set(header)
    for position, cell in enumerate(header, 1):
        name = stem = str(cell) or f"column {position}"
        for number in count(2):
            if name not in names and (name == cell or name not in written):
                break
            name = f"{stem} {number}"
        names[name] = None
    return list(names)


def header_key(name: str) -> str:
    return re.sub(r"(?<=.)[(\[].{0,80}[)\]]|[\W_]", "", _fold(name))


def _reads_as_names(header: list[str]) -> bool:
    """True for words, and for the 0, 1, 2, ... that pandas writes over unnamed columns."""
    cells = list(filter(None, header))
    is_counted = cells == list(map(str, range(len(cells))))
    return bool(cells) and (is_counted or all(cell[0].isalpha() for cell in cells))


def _positions(name: str, header: list[str], keys: list[str]) -> list[int]:
    folded = _fold(name)
    exact = [i for i, cell in enumerate(header) if _fold(cell) == folded]
    bare = re.sub(r"[\W_]", "", folded)
    return exact or [i for i, key in enumerate(keys) if key and key == bare]


def _fold(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())
