"""How a table is to be read, and how messages name those choices."""

from __future__ import annotations

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field

FilePath = str | os.PathLike[str]


@dataclass(frozen=True)
class TableOptions:
    """How :func:`read_inputs` and :func:`read_references` are to read a table.

    It takes the two below, and every keyword of :func:`read_grade_table` except ``features``.

    Attributes
    ----------
    visit_column : str, optional
        The header of the visits, for :func:`read_visits`.
    flags : dict of str to str, optional
        A command's flag for each keyword, which messages then name in the keyword's place.

    Examples
    --------
    >>> from srcl.io import TableOptions
    >>> TableOptions(grade_columns="CDR", sheet="Baseline").grade_columns
    ['CDR']
    """

    _: KW_ONLY
    file_column: str | None = None
    grade_columns: Sequence[str] = ()
    group_column: str | None = None
    eye_column: str | None = None
    mask_column: str | None = None
    cup_column: str | None = None
    split_column: str | None = None
    visit_column: str | None = None
    feature_columns: Sequence[str] = ()
    not_features: Sequence[str] = ()
    feature_file: FilePath | None = None
    image_folder: FilePath | None = None
    mask_folder: FilePath | None = None
    cup_folder: FilePath | None = None
    classes: Sequence[str | float] | None = None
    grade_range: tuple[float, float] = (-math.inf, math.inf)
    encoding: str = "utf-8-sig"
    decimal: str | None = None
    sheet: str | None = None
    skip_ungradable: bool = False
    skip_unreadable: bool = False
    flags: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if isinstance(self.classes, str):
            raise TypeError(f"classes must be a list of names or numbers, got {self.classes!r}.")
        for name in ("grade_columns", "feature_columns", "not_features", "classes"):
            if (given := getattr(self, name)) is not None:
                object.__setattr__(self, name, [given] if isinstance(given, str) else list(given))

    def spell(self, name: str, value: object = None) -> str:
        """Return an option, with its value if one is given, as the caller would type it."""
        if not self.flags:
            return f"{name}=" if value is None else f"{name}={value!r}"
        flag = self.flags.get(name, "--" + name.replace("_", "-"))
        if value is None or value is True:
            return flag
        return f"{flag} {value}" if value else f"{flag}="

    def spell_column(self, role: str, value: str | None = None) -> str:
        """The same for the option that names the column of a role, such as "eye"."""
        return self.spell("grade_columns" if role == "grade" else f"{role}_column", value)

    def named_columns(self) -> dict[str, Sequence[str]]:
        """The headers given for each role. A role with none is to be ignored."""
        roles = ("file", "group", "eye", "mask", "cup", "split")
        given = {role: getattr(self, f"{role}_column") for role in roles}
        named: dict[str, Sequence[str]]
        named = {role: [name] if name else [] for role, name in given.items() if name is not None}
        if self.grade_columns:
            named["grade"] = list(filter(None, dict.fromkeys(self.grade_columns)))
        return named
