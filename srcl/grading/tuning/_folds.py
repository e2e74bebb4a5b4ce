"""Cross-validation folds over one shared Gram matrix."""

from __future__ import annotations

from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.model_selection import check_cv

from srcl.grading._copies import count_once
from srcl.grading.coding._distances import Floats

Indices = NDArray[np.intp]

# More held-out grades sharpen the choice little, and each costs a row of every reference.
_MOST_HELD_OUT = 1000
_FEWEST_HELD_OUT = 200
_MOST_PAIRS = 2**25


@dataclass(frozen=True)
class TuningFold:
    train: Indices
    test: Indices


def spread_evenly(n_rows: int, most: int) -> Indices:
    return np.linspace(0, n_rows - 1, min(n_rows, most)).round().astype(np.intp)


def make_folds(
    cv: Any, X: Floats, grades: Floats, groups: Indices | None, rng: np.random.RandomState
) -> list[TuningFold]:
    """The folds of `cv`, in which copies count once and never lie on both sides.

    Only a sample is held out where the references are many.
    """
    rows, patients = count_once(X, grades, groups)
    if isinstance(cv, Integral):
        folds = _dealt_folds(int(cv), rows, grades[rows], patients[rows], rng)
    else:
        everything = np.arange(len(grades))
        splits = check_cv(cv).split(X, grades, groups)
        folds = [TuningFold(everything[train], everything[test]) for train, test in splits]
        _check_folds(folds, everything if groups is None else groups)
        folds = [_without_copies(fold, rows, patients) for fold in folds]
    most = np.clip(_MOST_PAIRS // len(rows), _FEWEST_HELD_OUT, _MOST_HELD_OUT)
    held_out = np.flatnonzero(np.bincount(np.concatenate([fold.test for fold in folds])))
    sample = rng.permutation(held_out)[:most]
    folds = [TuningFold(fold.train, np.intersect1d(fold.test, sample)) for fold in folds]
    return [fold for fold in folds if fold.test.size and fold.train.size]


def _dealt_folds(
    n_folds: int, rows: Indices, grades: Floats, groups: Indices, rng: np.random.RandomState
) -> list[TuningFold]:
    """Deal the groups out in order of grade, so that every fold spans the range."""
    sizes = np.bincount(groups)
    if len(sizes) < 2:
        raise ValueError(
            "Cross-validation needs at least two groups, but all references are in one, or are "
            "copies of one image."
        )
    n_folds = min(n_folds, len(sizes))
    ranks = np.unique(grades, return_inverse=True)[1]
    order = np.lexsort((rng.permutation(len(sizes)), np.bincount(groups, ranks) / sizes))
    deals = [rng.permutation(n_folds) for _ in range(0, len(sizes), n_folds)]
    fold_of_group = np.empty_like(order)
    fold_of_group[order] = np.concatenate(deals)[: len(sizes)]
    fold_of_row = fold_of_group[groups]
    # Every fold lists most of the references, which may be millions.
    small: NDArray[Any] = rows.astype(np.int32)
    return [
        TuningFold(small[fold_of_row != fold], rows[fold_of_row == fold]) for fold in range(n_folds)
    ]


def _without_copies(fold: TuningFold, counted: Indices, patients: Indices) -> TuningFold:
    train, test = (side[np.isin(side, counted)] for side in (fold.train, fold.test))
    return TuningFold(train[~np.isin(patients[train], patients[test])], test)


def _check_folds(folds: list[TuningFold], groups: Indices) -> None:
    if not folds or not all(fold.train.size and fold.test.size for fold in folds):
        raise ValueError("cv must give at least one split, with references on both sides of each.")
    if any(np.isin(groups[fold.test], groups[fold.train]).any() for fold in folds):
        raise ValueError(
            "cv puts a reference or a group on both sides of a split, which would make the "
            "errors look too small. Pass a number of folds, or a splitter such as GroupKFold."
        )
