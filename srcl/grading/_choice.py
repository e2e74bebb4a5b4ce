"""The choice among candidates, from a table of their absolute out-of-fold errors."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from srcl.grading._distances import Floats
from srcl.grading._folds import Rows


def least_error(errors: Floats, eligible: NDArray[np.bool_] | bool = True) -> int:
    """The row of least mean. Means that differ by rounding alone tie, and the first wins."""
    means = errors.mean(axis=1)
    contenders = np.where(eligible, means, np.inf)
    return int(np.argmax(contenders <= contenders.min() + 1e-7 * means.max()))


def choose(errors: Floats, is_simple: NDArray[np.bool_], groups: Rows) -> int:
    """The best simple candidate, unless another beats it by a standard error.

    The others are many and less steady, so their best owes more to luck.
    """
    simple, best = least_error(errors, is_simple), least_error(errors)
    gains = errors[simple] - errors[best]
    return best if gains.mean() > _standard_error(gains, groups) else simple


def errors_of_choosing(
    errors: Floats, is_simple: NDArray[np.bool_], groups: Rows, fold_sizes: list[int]
) -> Floats:
    """Each fold's errors under the candidate that the other folds choose.

    The winner's own errors are too small, because it was picked for them.
    """
    fold_of = np.repeat(np.arange(len(fold_sizes)), fold_sizes)
    parts = []
    for fold in range(len(fold_sizes)):
        others = fold_of != fold if len(fold_sizes) > 1 else fold_of == fold
        parts.append(errors[choose(errors[:, others], is_simple, groups[others]), fold_of == fold])
    return np.concatenate(parts)


def _standard_error(values: Floats, groups: Rows) -> float:
    """Of the mean, where values of one group may be correlated."""
    n_groups = len(np.unique(groups))
    if n_groups < 2:
        return np.inf
    sums = np.bincount(groups, values - values.mean())
    return float(np.sqrt(sums @ sums * n_groups / (n_groups - 1)) / len(values))
