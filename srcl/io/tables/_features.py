"""A table's rows as feature vectors: from its columns of numbers, or from an NPY file."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from srcl._common.text import some_of
from srcl.io.tables._cells import TableError, check_size
from srcl.io.tables._columns import Columns
from srcl.io.tables._rows import Row, Rows

# The last word of a header, as in "Patient No", "participant_id" and "ExamDate".
_IDENTIFYING = re.compile(
    r"(?:(?<![a-z])|(?-i:(?<=[a-z])(?=[A-Z])))"
    r"(?:u?id|no|nr|number|code|key|mrn|dob|date|birth|phone|zip|#"
    r"|patient|subject|participant|case|record|accession|visit)[\W\d_]*$",
    re.IGNORECASE,
)
_LONG = 1000  # Record numbers and dates reach it; ages, pressures and scores do not.
_FEWEST_SERIALS = 10  # Fewer different numbers are the steps of a scale.
_FEWEST_UNREPEATED = 30  # Among so many, a measurement in whole numbers repeats itself.
_SHORTEST_SERIES = 3


def in_series(headers: Sequence[str]) -> set[str]:
    """Return the headers that are numbered alike, as the columns of an embedding are."""
    stems = {header: header.rstrip("0123456789") for header in headers if header[-1].isdecimal()}
    counts = Counter(stem for stem in stems.values() if not _IDENTIFYING.search(stem))
    return {header for header, stem in stems.items() if counts[stem] >= _SHORTEST_SERIES}


def keep_measurements(table: Rows, columns: Columns) -> None:
    """Of columns that nobody named, keep those that hold numbers and identify no one."""
    names, series = table.feature_names, in_series(table.feature_names)
    matrix = np.array([row.vector for row in table.rows])
    is_text = np.isnan(matrix).all(axis=0)
    is_label = ~is_text & np.array([bool(_IDENTIFYING.search(name)) for name in names], bool)
    # Where a model takes just as many features as are left, none of them is an identifier.
    if columns.n_features != np.sum(~is_text & ~is_label):
        for i in np.flatnonzero(~is_text & [name not in series for name in names]):
            texts = [row.cells.get(names[i], "") for row in table.rows]
            is_label[i] |= _are_identifiers(matrix[:, i], texts)
    if is_text.any() and columns.graded:  # Beside rows to be graded, text just passes through.
        dropped = some_of([names[i] for i in np.flatnonzero(is_text)])
        table.notes.append(f"The columns {dropped} hold no numbers, so they are not features.")
    if is_label.any():
        option = columns.options.spell("feature_columns")
        advice = f" If they are measurements, name all the features with {option}."
        table.notes.append(
            f"The columns {some_of([names[i] for i in np.flatnonzero(is_label)])} look like "
            "identifiers, so they are not features." + advice * columns.graded
        )
    kept = ~is_text & ~is_label
    if not kept.any():
        cause = f"{table.path}: no column of numbers is left to serve as a feature."
        raise TableError(" ".join([cause, *table.notes]))
    table.headers += [names[i] for i in np.flatnonzero(~kept)]
    table.feature_names = [names[i] for i in np.flatnonzero(kept)]
    for row in table.rows:
        assert row.vector is not None
        row.vector = row.vector[kept]


def _are_identifiers(column: NDArray[np.float64], texts: list[str]) -> bool:
    """Tell whole numbers that are long, or that count off the rows or the patients."""
    from scipy.stats import chisquare  # Slow to import, and photographs never need it.

    values = column[~np.isnan(column)]
    if (values % 1).any() or values.min() < 0:
        return False
    if np.median(values) >= _LONG or any(re.fullmatch(r"0\d+", text) for text in texts):
        return True
    runs = values[np.diff(values, prepend=-1) != 0]  # A patient's rows often stand together.
    if (n_different := len(np.unique(runs))) < _FEWEST_SERIALS:
        return False
    is_in_order = abs(np.sign(np.diff(runs)).sum()) == len(runs) - 1
    counts = np.bincount((values[values < _LONG] - values.min()).astype(int))
    is_too_even_for_chance = chisquare(counts).pvalue > 0.999
    return is_in_order or is_too_even_for_chance or len(runs) == n_different >= _FEWEST_UNREPEATED


def read_array_rows(path: Path) -> Rows:
    """Return a row for each vector of an NPY file."""
    vectors = _read_vectors(path)
    table = Rows(path, [Row(number, "", vector=each) for number, each in enumerate(vectors, 1)])
    check_vectors(table)
    return table


def add_vectors(table: Rows, path: Path) -> None:
    vectors = _read_vectors(path)
    if len(vectors) != len(table.rows):
        raise TableError(
            f"{path} has {len(vectors)} rows of features, and {table.path} has {len(table.rows)} "
            "rows; they are paired in order, so the counts must be equal"
        )
    table.files.append(path)
    for row, vector in zip(table.rows, vectors, strict=True):
        row.vector = vector


def check_vectors(table: Rows) -> None:
    """Give each row a name, and mark those with a gap among their features."""
    sources = (table.path.resolve(),)
    for row in table.rows:
        assert row.vector is not None
        row.sources, row.is_named = sources, bool(row.name)
        row.name = row.name or f"row {row.number}"
        gaps = np.flatnonzero(~np.isfinite(row.vector))
        if len(gaps) and table.feature_names:
            row.unreadable = f"no number under {some_of([table.feature_names[i] for i in gaps])}"
        elif len(gaps):
            row.unreadable = f"the feature at index {gaps[0]} is {row.vector[gaps[0]]}"


def _read_vectors(path: Path) -> NDArray[np.float64]:
    try:
        array = np.lib.format.open_memmap(path, mode="r")
    except ValueError as error:
        raise TableError(f"{path}: not a whole NPY file of numbers ({error})") from None
    if array.dtype.kind not in "biuf" or array.ndim not in (1, 2) or array.size == 0:
        raise TableError(
            f"{path}: features are real numbers with a row for each image, but this holds "
            f"{array.dtype} of shape {array.shape}"
        )
    rows = np.atleast_2d(array)
    check_size(path, n_rows=len(rows), n_bytes=rows.nbytes)
    return np.array(rows, dtype=np.float64, order="C")
