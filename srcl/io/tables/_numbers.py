"""Read numbers with a decimal point or comma, and refuse to guess what "1,234" means."""

from __future__ import annotations

import math
import re
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

from srcl.io.tables._cells import StoredNumber
from srcl.io.tables._options import TableOptions

_OTHER = {".": ",", ",": "."}
# The typographic minus, and the full-width forms that East Asian keyboards type.
_TO_ASCII = {0x2212: ord("-")} | {code + 0xFEE0: code for code in range(0x21, 0x7F)}
_PLAIN = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?")
_GROUPED = {
    mark: re.compile(rf"[+-]?[1-9]\d{{0,2}}([{other} '\u2019\xa0\u202f]\d{{3}})+([{mark}]\d*)?")
    for mark, other in _OTHER.items()
}


class NumberReader:
    """Reads the numbers of one table; `doubt` then says whether any could be read two ways."""

    def __init__(self, options: TableOptions, separator: str | None) -> None:
        if options.decimal not in (None, ".", ","):
            raise ValueError(f"decimal must be '.' or ',', not {options.decimal!r}")
        self._decimal = options.decimal
        self._option = options.spell("decimal")
        self._separator = separator
        self._proven: set[str] = set()
        self._doubtful: dict[str, tuple[int, str]] = {}

    def read(self, text: str, row: int) -> float:
        """Return the cell's value, or NaN if it is no finite number."""
        if isinstance(text, StoredNumber):
            value = float(text)
        else:
            value = self._read_text(text.translate(_TO_ASCII), row)
        return value if math.isfinite(value) else math.nan

    def read_many(self, texts: list[str], row: int) -> NDArray[np.float64]:
        """The same for a row of features, with a short cut for ordinary numbers."""
        if "." in self._proven and "_" not in "".join(texts):
            with suppress(ValueError):
                values = np.array(texts, dtype=np.float64)
                return np.where(np.isfinite(values), values, np.nan)
        return np.array([self.read(text, row) for text in texts])

    def doubt(self) -> str | None:
        """Describe a number that the rest of the table leaves open."""
        usual = set() if self._separator == ";" else {"."}
        for mark, (row, text) in self._doubtful.items():
            if mark not in (self._proven or usual):
                readings = f"{text.replace(mark, '.')} or {text.replace(mark, '')}"
                advice = f"give the decimal mark with {self._option}"
                return f"row {row}: {text!r} may mean {readings}; {advice}"
        return None

    def _read_text(self, text: str, row: int) -> float:
        marks = [self._decimal] if self._decimal else [".", ","]
        readings = {mark: value for mark in marks if (value := _parse(text, mark)) is not None}
        if len(set(readings.values())) == 2:
            mark = "." if "." in text else ","
            self._doubtful.setdefault(mark, (row, text))
            return readings[mark]
        if len(readings) == 1:
            self._proven.update(readings)
        return next(iter(readings.values()), math.nan)


def _parse(text: str, mark: str) -> float | None:
    if _OTHER[mark] not in text and _PLAIN.fullmatch(text):
        return float(text.replace(",", "."))
    if _GROUPED[mark].fullmatch(text):
        return float(re.sub(rf"[^\d+\-{mark}]", "", text).replace(",", "."))
    return None
