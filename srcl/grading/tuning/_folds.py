"""Cross-validation folds over one shared Gram matrix."""

from __future__ import annotations

from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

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
    """The folds of `cv`, with only a sample held out where the references are many."""
    codes = np.arange(len(grades)) if groups is None else groups
    if isinstance(cv, Integral):
        folds = _dealt_folds(int(cv), grades, codes, rng)
    else:
        from sklearn.model_selection import check_cv  # Slow to import.

        splits = check_cv(cv).split(X, grades, groups)
        rows = np.arange(len(grades))
        folds = [TuningFold(rows[train], rows[test]) for train, test in splits]
        _check_folds(folds, codes)
    most = np.clip(_MOST_PAIRS // len(grades), _FEWEST_HELD_OUT, _MOST_HELD_OUT)
    held_out = np.flatnonzero(np.bincount(np.concatenate([fold.test for fold in folds])))
    sample = rng.permutation(held_out)[:most]
    folds = [TuningFold(fold.train, np.intersect1d(fold.test, sample)) for fold in folds]
    return [fold for fold in folds if fold.test.size]


def _dealt_folds(
    n_folds: int, grades: Floats, groups: Indices, rng: np.random.RandomState
) -> list[TuningFold]:
    """Deal the groups out in order of grade, so that every fold spans the range."""
    sizes = np.bincount(groups)
    if len(sizes) < 2:
        raise ValueError(
            "Cross-validation needs at least two groups, but all references are in one."
        )
    n_folds = min(n_folds, len(sizes))
    ranks = np.unique(grades, return_inverse=True)[1]
    order = np.lexsort((rng.permutation(len(sizes)), np.bincount(groups, ranks) / sizes))
    deals = [rng.permutation(n_folds) for _ in range(0, len(sizes), n_folds)]
    fold_of_group = np.empty_like(order)
    fold_of_group[order] = np.concatenate(deals)[: len(sizes)]
    fold_of_row = fold_of_group[groups]
    # Every fold lists most of the references, which may be millions.
    rows: NDArray[Any] = np.arange(len(groups), dtype=np.int32)
    return [
        TuningFold(rows[fold_of_row != fold], np.flatnonzero(fold_of_row == fold))
        for fold in range(n_folds)
    ]


def _check_folds(folds: list[TuningFold], groups: Indices) -> None:
    if not folds or not all(fold.train.size and fold.test.size for fold in folds):
        raise ValueError("cv must give at least one split, with references on both sides of each.")
    if any(np.isin(groups[fold.test], groups[fold.train]).any() for fold in folds):
        raise ValueError(
            "cv puts a reference or a group on both sides of a split, which would make the "
            "errors look too small. Pass a number of folds, or a splitter such as GroupKFold."
        )
