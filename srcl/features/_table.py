"""The features of the task "table", whose images are rows of numbers already."""

from typing import Any, Self

import numpy as np
from sklearn.utils.validation import validate_data

from srcl._common.checks import LARGEST

from ._base import ImageFeatures
from ._inputs import Inputs
from ._measurement import Measurement


class TableFeatures(ImageFeatures):
    """Take rows of numbers as they are, and check their columns."""

    def __init__(self, *, n_jobs: int | None = None) -> None:
        self.n_jobs = n_jobs

    def _fit(self, sources: Inputs, n_jobs: int | None = None) -> Self:
        validate_data(self, sources.images, dtype=None, ensure_all_finite=False)
        return self

    def _measure(
        self, sources: Inputs, n_jobs: int | None = None, *, pictures: bool = False
    ) -> list[Measurement]:
        return measure_rows(self, sources)


def measure_rows(fitted: Any, sources: Inputs) -> list[Measurement]:
    """Check rows against the columns that an estimator was fitted on. A bad cell spoils its row."""
    if regions := sources.regions():
        raise ValueError(f"{' and '.join(regions)} go with photographs, not with features.")
    cells = validate_data(fitted, sources.images, dtype=None, reset=False, ensure_all_finite=False)
    is_numeric = cells.dtype.kind in "biuf"
    rows = np.asarray(cells, float) if is_numeric else np.vectorize(_as_number, "d")(cells)
    measured = [Measurement(row) for row in rows]
    for row, column in np.argwhere(~(np.abs(rows) <= LARGEST))[::-1]:
        fault = _describe_cell(cells[row, column])
        measured[row] = Measurement(error=f"{name_column(fitted, column)} is {fault}")
    return measured


def name_column(fitted: Any, column: int) -> str:
    names = getattr(fitted, "feature_names_in_", None)
    return f"column {column}" if names is None else f"column {names[column]!r}"


def _describe_cell(cell: Any) -> str:
    if not np.isnan(value := _as_number(cell)):
        return f"{value:g}, beyond the limit of {LARGEST:g}"
    return f"{str(cell)!r}, which is no number" if isinstance(cell, str) else "NaN"


def _as_number(cell: Any) -> float:
    try:
        return float(cell)
    except (TypeError, ValueError):
        return np.nan
