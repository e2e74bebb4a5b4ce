"""What is known of each image apart from its automatic grade, checked before any work is done."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from srcl._common.checks import check_number
from srcl._common.intervals import Floats, Patients, Seed
from srcl.evaluation._strata import is_missing

NamedColumns = Mapping[str, ArrayLike]


@dataclass(frozen=True)
class Study:
    patients: Patients
    groups: NDArray[Any] | None  # The patients' labels, if they were given.
    by: dict[str, NDArray[Any]]
    graders: dict[str, Floats]  # NaN where a grader gave no grade
    diagnosis: Floats | None  # 1, 0 or NaN
    bands: list[float] | None
    threshold: float | None
    sensitivity: float | None

    @classmethod
    def check(
        cls,
        n_images: int,
        *,
        groups: ArrayLike | None,
        by: NamedColumns | None,
        graders: NamedColumns | None,
        diagnosis: ArrayLike | None,
        bands: Sequence[float] | None,
        threshold: float | None,
        sensitivity: float | None,
        n_resamples: int,
        random_state: Seed,
    ) -> Self:
        if threshold is not None:
            threshold = check_number(threshold, "threshold", minimum=-math.inf)
        if sensitivity is not None:
            check_number(sensitivity, "sensitivity", maximum=1, strict=True)
            if threshold is None and diagnosis is None:
                raise ValueError("sensitivity needs a threshold or a diagnosis.")
        if bands is not None:
            edges = np.ravel(np.asarray(bands, dtype=object))
            bands = [check_number(edge, "Each of bands", minimum=-math.inf) for edge in edges]
        return cls(
            Patients.check(groups, n_images, n_resamples, random_state),
            groups=None if groups is None else np.asarray(groups, dtype=object),
            by={
                name: as_column(values, f"by[{name!r}]", n_images)
                for name, values in named_columns(by, "by").items()
            },
            graders={
                name: as_floats(values, f"graders[{name!r}]", n_images)
                for name, values in named_columns(graders, "graders").items()
            },
            diagnosis=None if diagnosis is None else as_answers(diagnosis, "diagnosis", n_images),
            bands=bands,
            threshold=threshold,
            sensitivity=sensitivity,
        )

    def take(self, rows: NDArray[np.intp]) -> Self:
        return replace(
            self,
            patients=self.patients.among(rows),
            groups=None if self.groups is None else self.groups[rows],
            by={name: values[rows] for name, values in self.by.items()},
            graders={name: grades[rows] for name, grades in self.graders.items()},
            diagnosis=None if self.diagnosis is None else self.diagnosis[rows],
        )


def named_columns(columns: NamedColumns | None, name: str) -> dict[str, Any]:
    if columns is None:
        return {}
    if not hasattr(columns, "items") or getattr(columns, "ndim", 2) != 2:
        raise TypeError(
            f"{name} must map each name to its column, as a dict or a DataFrame does; "
            f"got {type(columns).__name__}."
        )
    return {str(key): values for key, values in columns.items()}


def as_column(values: Any, name: str, n_images: int) -> NDArray[Any]:
    column = np.asarray(values, dtype=object)
    if column.shape not in ((n_images,), (n_images, 1)):
        raise ValueError(
            f"{name} must hold one entry for each of the {n_images} images, "
            f"got shape {column.shape}."
        )
    return column.ravel()


def as_floats(values: Any, name: str, n_images: int) -> Floats:
    """Return a column as floats, with NaN for what is missing."""
    numbers = np.empty(n_images)
    for row, value in enumerate(as_column(values, name, n_images)):
        try:
            numbers[row] = math.nan if is_missing(value) else float(value)
        except (TypeError, ValueError):
            numbers[row] = math.inf
        if math.isinf(numbers[row]):
            raise ValueError(f"{name} must hold finite numbers, but has {value!r} in row {row}.")
    return numbers


def as_answers(values: Any, name: str, n_images: int) -> Floats:
    """Return a column of yes and no as 1 and 0, with NaN for what is missing."""
    column = as_column(values, name, n_images)
    for row, value in enumerate(column):
        if not is_missing(value) and value not in (0, 1):
            raise ValueError(
                f"{name} must hold True or 1, False or 0, or None; got {value!r} in row {row}."
            )
    return as_floats(column, name, n_images)
