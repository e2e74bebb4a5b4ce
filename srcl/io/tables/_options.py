"""How a table is to be read, and how messages name those choices."""

from __future__ import annotations

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field

FilePath = str | os.PathLike[str]


@dataclass(frozen=True)
class TableOptions:
    """How a table is to be read. These are also the keywords of :func:`read_grade_table`.

    Attributes
    ----------
    file_column, group_column, eye_column, mask_column, cup_column, split_column : str, optional
        Headers other than the usual ones. An empty string ignores the column.
    grade_columns : str or sequence of str, optional
        Several are averaged, leaving out a grader's empty cells. So are several rows that name
        one photograph.
    feature_columns : str or sequence of str, optional
        Headers, or patterns such as ``"emb_*"``. By default, every other column of numbers
        that does not look like an identifier.
    not_features : str or sequence of str, optional
        Columns of numbers to keep out of the features, such as a diagnosis.
    feature_file : str or path-like, optional
        An NPY file that holds the features, with a row for each row of the table, in its order.
    image_folder, mask_folder, cup_folder : str or path-like, optional
        Where names start from; by default the table's folder, or else the working folder.
        Without a mask or cup column, those files are paired with the photographs by name:
        ``7.jpg`` with ``7.mat``, or with ``7_disc.png`` and ``7_cup.png``, in any subfolder.
    classes : sequence of str or of numbers, optional
        The classes of an ordinal grade, lowest first. Give the grader the same.
    grade_range : (float, float), optional
        A grade outside it, such as -1 for "missing", makes its row ungradable.
    encoding : str, default="utf-8-sig"
        The encoding of a CSV file. The default is UTF-8 with or without a byte-order mark.
    decimal : {".", ","}, optional
        Needed only where the table leaves open what a number such as 1,234 means.
    sheet : str, optional
        Needed only where several sheets of a workbook hold a table.
    skip_ungradable : bool, default=False
        Warn of rows whose grade is empty, not a number or out of range, and skip them.
    skip_unreadable : bool, default=False
        The same for rows whose photograph, mask or feature is missing.
    visit_column : str, optional
        The header of the visits, within which :func:`read_inputs` pairs a patient's eyes.
    has_disc : bool, default=True
        False for a task without a disc: no cup is sought, and an unknown eye is no fault.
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
    has_disc: bool = True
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
