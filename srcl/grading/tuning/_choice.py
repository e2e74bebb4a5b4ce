"""The choice among candidates, from a table of their absolute out-of-fold errors."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from srcl.grading.coding._distances import Floats
from srcl.grading.tuning._folds import Indices

# Sparsity is the share of the weight that this many references carry: as many as a report shows.
N_HEAVIEST = 6
# Past this share the references shown explain the grade, and more would only cost accuracy.
SPARSE_ENOUGH = 0.5


def heaviest_share(weights: Floats) -> Floats:
    sizes = np.abs(weights)
    first = max(sizes.shape[1] - N_HEAVIEST, 0)
    heaviest = np.partition(sizes, first, axis=1)[:, first:].sum(axis=1)
    return np.asarray(heaviest / np.maximum(sizes.sum(axis=1), 1e-300))


def least_error(errors: Floats, eligible: NDArray[np.bool_] | bool = True) -> int:
    """The row of least mean. Means that differ by rounding alone tie, and the first wins."""
    means = errors.mean(axis=1)
    contenders = np.where(eligible, means, np.inf)
    return int(np.argmax(contenders <= contenders.min() + 1e-7 * means.max()))


def choose(errors: Floats, is_simple: NDArray[np.bool_], sparsity: Floats, groups: Indices) -> int:
    """The sparsest candidate whose error is within a standard error of the best one's.

    The best is a simple one, unless another beats it by the standard error of their difference:
    the others are many and less steady, so their best owes more to luck.
    """
    best, is_close = _within_a_standard_error(errors, is_simple, groups)
    return best if is_close is None else sparsest(errors, sparsity, is_close)


def contenders(
    errors: Floats, is_simple: NDArray[np.bool_], sparsity: Floats, groups: Indices
) -> Indices:
    """The rows that more columns may lead `choose` to, as they narrow the standard error."""
    best, is_close = _within_a_standard_error(errors, is_simple, groups)
    rows = [best, least_error(errors, is_simple), least_error(errors)]
    means = errors.mean(axis=1)
    while is_close is not None and is_close.any():
        rows.append(sparsest(errors, sparsity, is_close))
        is_close &= means < means[rows[-1]]
    return np.unique(rows)


def is_outdone(errors: Floats, best: Floats, groups: Indices) -> bool:
    """Whether one candidate's errors are further than a standard error behind the best one's."""
    return bool(errors.mean() > best.mean() + _standard_error(best, groups))


def _within_a_standard_error(
    errors: Floats, is_simple: NDArray[np.bool_], groups: Indices
) -> tuple[int, NDArray[np.bool_] | None]:
    """Return the best row, and those close to it unless the groups are too few to tell."""
    simple, best = least_error(errors, is_simple), least_error(errors)
    gains = errors[simple] - errors[best]
    is_beaten = gains.mean() > _standard_error(gains, groups)
    best = best if is_beaten else simple
    margin = _standard_error(errors[best], groups)
    means = errors.mean(axis=1)
    is_close = (is_simple | is_beaten) & (means <= means[best] + margin)
    return best, is_close if np.isfinite(margin) else None


def sparsest(
    errors: Floats,
    sparsity: Floats,
    eligible: NDArray[np.bool_] | bool = True,
    enough: float = SPARSE_ENOUGH,
) -> int:
    """The sparsest eligible row or, if several are sparse enough, the one of least error."""
    wanted = min(float(sparsity.max(where=eligible, initial=0)) - 1e-6, enough)
    return least_error(errors, eligible & (sparsity >= wanted))


def choose_for_each_fold(
    errors: Floats,
    is_simple: NDArray[np.bool_],
    sparsity: Floats,
    groups: Indices,
    folds: Indices,
) -> Indices:
    """For each column, the candidate that the other folds choose.

    The winner's own errors are too small, because it was picked for them.
    """
    chosen = np.empty(len(folds), dtype=np.intp)
    for fold in np.unique(folds):
        inside = folds == fold
        others = inside if inside.all() else ~inside
        chosen[inside] = choose(errors[:, others], is_simple, sparsity, groups[others])
    return chosen


def _standard_error(values: Floats, groups: Indices) -> float:
    """Of the mean, where values of one group may be correlated."""
    n_groups = len(np.unique(groups))
    if n_groups < 2:
        return np.inf
    sums = np.bincount(groups, values - values.mean())
    return float(np.sqrt(sums @ sums * n_groups / (n_groups - 1)) / len(values))
