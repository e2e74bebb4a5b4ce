"""Which rows ``srcl evaluate`` holds out, and from which."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from sklearn.model_selection import GroupKFold

from srcl.cli._session import warn
from srcl.io._columns import some_of
from srcl.io._rows import Row


@dataclass(frozen=True)
class Fold:
    name: str
    train: NDArray[np.intp]
    test: NDArray[np.intp]


def group_numbers(rows: list[Row]) -> NDArray[np.intp]:
    """Number the groups as they appear, so that no label reaches a model or sways a fold."""
    numbers: dict[str | int, int] = {}
    return np.array([numbers.setdefault(row.group or row.number, len(numbers)) for row in rows])


def plan_folds(rows: list[Row], n_folds: int, seed: int) -> tuple[str, list[Fold]]:
    """Return the design in words, and its folds."""
    if rows[0].split is None:
        return _cross_validation(rows, n_folds, seed)
    splits = np.array([row.split for row in rows])
    labels = set(splits.tolist())
    if len(labels) < 2:
        raise ValueError(
            f"Every row's split is {splits[0]}, so none is left to fit or to test on. "
            "--split-column= cross-validates instead."
        )
    if rows[0].split.isdecimal():
        design, held_out = f"the table's {len(labels)} folds", sorted(labels, key=int)
    else:
        design, held_out = "the table's split", ["test" if "test" in labels else "validation"]
    folds = [Fold(n, np.flatnonzero(splits != n), np.flatnonzero(splits == n)) for n in held_out]
    return design, folds


def _cross_validation(rows: list[Row], n_folds: int, seed: int) -> tuple[str, list[Fold]]:
    groups = group_numbers(rows)
    unit = "row" if rows[0].group is None else "group"
    if (n_groups := len(np.unique(groups))) < n_folds:
        raise ValueError(
            f"{n_folds} folds need as many {unit}s, and the table has {n_groups}. Lower --folds, "
            "or check that --group-column names the patients."
        )
    splits = GroupKFold(n_folds, shuffle=True, random_state=seed).split(groups, groups=groups)
    folds = [Fold(str(number), *split) for number, split in enumerate(splits, 1)]
    return f"{n_folds}-fold cross-validation by {unit}", folds


def warn_of_leaks(rows: list[Row], folds: list[Fold]) -> None:
    shared: set[str | None] = set()
    for fold in folds:
        shared |= {rows[i].group for i in fold.train} & {rows[i].group for i in fold.test}
    if names := sorted(filter(None, shared)):
        warn(
            f"The groups {some_of(names)} are on both sides of the split, so errors look too small."
        )
