"""Grades as users give them: numbers within a range, or classes in an order."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from srcl._common.checks import as_grades, check_number
from srcl.grading.coding._distances import Floats

Limits = tuple[float, float]
Classes = Sequence[str] | Sequence[float] | None

UNLIMITED: Limits = (-math.inf, math.inf)

_MOST_INFERRED_CLASSES = 12
_MOST_LISTED = 10


def list_some(entries: Iterable[object], separator: str = ", ") -> str:
    texts = [str(entry) for entry in entries]
    rest = len(texts) - _MOST_LISTED
    return separator.join(texts[:_MOST_LISTED]) + (f" and {rest} more" if rest > 0 else "")


def check_classes(classes: Classes) -> list[Any] | None:
    """Return the classes as plain names or numbers."""
    if classes is None:
        return None
    is_list = np.iterable(classes) and not isinstance(classes, str | set | frozenset)
    labels: list[Any] = (
        [c.item() if isinstance(c, np.generic) else c for c in classes] if is_list else []
    )
    if len(labels) < 2:
        raise ValueError(f"classes must list two or more, from lowest to highest, got {classes!r}.")
    if all(isinstance(label, str) for label in labels):
        if len(set(map(_folded, labels))) < len(labels):
            raise ValueError(f"classes names a class twice: {labels!r}.")
        return labels
    for label in labels:
        check_number(label, "Each of classes, unless all are names,", minimum=-math.inf)
    if (np.diff(labels) <= 0).any():
        raise ValueError(f"classes must rise from lowest to highest, got {labels!r}.")
    return labels


def class_grades(classes: list[Any] | None) -> Floats | None:
    """Return the number that stands for each class: its own, or its position if it is a name."""
    if classes is None:
        return None
    return np.array(range(len(classes)) if isinstance(classes[0], str) else classes, dtype=float)


def infer_classes(grades: Floats, earlier: list[Any] | None = None) -> list[Any] | None:
    """Return the classes of a short scale of whole numbers, or None for any other grades."""
    seen = np.union1d(grades, earlier or [])
    if len(seen) < 2 or (seen != np.round(seen)).any():
        return None
    if seen[-1] - seen[0] < _MOST_INFERRED_CLASSES:
        return list(range(int(seen[0]), int(seen[-1]) + 1))
    is_short = len(seen) <= min(_MOST_INFERRED_CLASSES, len(grades) / 2 + len(earlier or []))
    return [int(grade) for grade in seen] if is_short else None


def nearest_class(grades: ArrayLike, values: Floats) -> NDArray[np.intp]:
    """Return positions among the classes' numbers. Half way goes up."""
    return np.searchsorted((values[:-1] + values[1:]) / 2, grades, side="right")


def as_numbers(grades: Any, classes: list[Any] | None, name: str) -> Any:
    """Turn the names of classes into their positions, and leave every other entry alone."""
    if grades is None:
        return None
    if classes is None or not isinstance(classes[0], str):
        _refuse_names(grades, name)
        return grades
    positions = {_folded(label): position for position, label in enumerate(classes)}
    given = np.asarray(grades, dtype=object)
    found = [positions.get(_folded(each)) if isinstance(each, str) else each for each in given.flat]
    unknown = [
        f"row {row} ({each!r})"
        for row, (each, position) in enumerate(zip(given.flat, found, strict=True))
        if isinstance(each, str) and position is None
    ]
    if unknown:
        raise ValueError(f"{name} must be among the classes {classes}: see {list_some(unknown)}.")
    return np.array([None if is_missing(each) else each for each in found], float).reshape(
        given.shape
    )


def _refuse_names(grades: Any, name: str) -> None:
    if (given := np.asarray(grades)).dtype.kind not in "OU":
        return
    for row, each in enumerate(given.flat):
        try:
            float(each if isinstance(each, str) else 0)
        except ValueError:
            raise ValueError(
                f"{name} holds {str(each)!r} in row {row}, which is no number. If the grades are "
                "named classes, give their order with classes=."
            ) from None


def as_threshold(threshold: Any, classes: list[Any] | None, limits: Limits) -> float:
    if isinstance(threshold, str) and classes is not None and isinstance(classes[0], str):
        folded = [_folded(label) for label in classes]
        if _folded(threshold) not in folded:
            raise ValueError(f"threshold must be among the classes {classes}, got {threshold!r}.")
        return float(folded.index(_folded(threshold)))
    return check_number(threshold, "threshold", minimum=limits[0], maximum=limits[1])


def limits_of(classes: list[Any] | None, otherwise: Limits = UNLIMITED) -> Limits:
    """Return the range of the classes that a user gave, which replaces the task's own."""
    values = class_grades(classes)
    return otherwise if values is None else (float(values[0]), float(values[-1]))


def check_range(grades: Floats, limits: Limits, name: str) -> None:
    low, high = limits
    # Grades that were computed may pass a limit by rounding error.
    rows = np.flatnonzero((grades < low - 1e-9) | (grades > high + 1e-9))
    if rows.size:
        allowed = f"be at least {low:g}" if high == math.inf else f"lie from {low:g} to {high:g}"
        listed = list_some(f"row {row} ({grades[row]:g})" for row in rows)
        raise ValueError(f"{name} must {allowed}: see {listed}. Rows count from 0.")


def complete_grades(
    grades: Any, ratios: Iterable[float | None], limits: Limits, count: int
) -> Floats:
    """Return checked grades, with the ratio of the cup in place of each missing one."""
    given = np.full(count, None) if grades is None else np.asarray(grades, dtype=object)
    if given.shape in ((count,), (count, 1)):
        pairs = zip(given.flat, ratios, strict=True)
        given = np.array([ratio if is_missing(grade) else grade for grade, ratio in pairs], object)
        if rows := [f"row {row}" for row, grade in enumerate(given) if grade is None]:
            raise ValueError(
                f"grades is None or NaN in {list_some(rows)}. Only a disc with the masks of both "
                "its outline and its cup needs no grade."
            )
    values = as_grades("grades", given, length=count).copy()
    check_range(values, limits, "grades")
    return values


def is_missing(grade: object) -> bool:
    # NaN and pandas.NA are the values that do not equal themselves.
    return grade is None or str(grade == grade) in ("False", "<NA>")


def _folded(name: str) -> str:
    return name.strip().casefold()
