"""Copies among the references. One would grade the other, and errors would look far too small."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree
from scipy.spatial.distance import pdist

from srcl._common.checks import as_group_codes
from srcl.features._measurement import Measurement

Indices = NDArray[np.intp]

# JPEG at quality 60, or resizing to 60%, moves a fingerprint by up to about this. Among 80 of
# ORIGA's photographs, the two most alike differ by 0.07.
_SAME_PICTURE = 0.05
# Where all pictures are much alike, copies must be far more so.
_SHARE_OF_USUAL = 0.2
_MOST_SURVEYED = 200
# Rows are compared without their last bits, which a matrix product may round either way.
_ROUNDED_BITS = 12
# Equal rows are no copies if chance alone would give this many of them, as with yes/no columns.
_EXPECTED_BY_CHANCE = 0.1


class Counted(NamedTuple):
    """The references that count, and for every reference a group that holds its copies too."""

    rows: Indices
    groups: Indices


def count_once(X: NDArray[Any], grades: NDArray[Any], groups: Indices | None) -> Counted:
    """Leave out each copy that repeats its original's grade. Another grade is another reading."""
    first = _equal_rows(X, grades)
    joined = join_groups(join_groups(groups, first), _equal_rows(X))
    return Counted(np.flatnonzero(first == np.arange(len(X))), joined)


def find_copies(images: Sequence[Measurement] | NDArray[Any]) -> Indices:
    """Return the position of the first image that each is a copy of, which may be itself."""
    if isinstance(images, np.ndarray):
        return _equal_rows(images)
    originals = _equal_rows(np.array([item.vector for item in images]))
    if any(item.fingerprint is None for item in images):
        return originals
    prints = np.array([item.fingerprint for item in images])
    usual = pdist(prints[:: len(prints) // _MOST_SURVEYED + 1], "chebyshev")
    reach = min(_SAME_PICTURE, _SHARE_OF_USUAL * np.median(usual)) if usual.size else 0
    pairs = KDTree(prints).query_pairs(reach, p=np.inf)
    # Only originals take copies, lest a row of like pictures become one.
    for first, later in sorted(pairs):
        if originals[first] == first and originals[later] == later:
            originals[later] = first
    return np.asarray(originals[originals])


def join_groups(groups: ArrayLike | None, originals: Indices) -> Indices:
    """Number the groups anew, so that a copy is in that of its original."""
    codes = as_group_codes(groups, len(originals))
    links = coo_array((np.ones(len(codes)), (codes, codes[originals])), shape=(len(codes),) * 2)
    joined = connected_components(links, directed=False)[1][codes]
    return np.unique(_first_of_each(joined), return_inverse=True)[1]


def _first_of_each(labels: NDArray[Any]) -> Indices:
    _, first, inverse = np.unique(labels, return_index=True, return_inverse=True)
    return np.asarray(first[inverse])


def _equal_rows(X: NDArray[Any], grades: NDArray[Any] | None = None) -> Indices:
    more = [] if grades is None else [grades]
    keys = [hash(_rounded(row).tobytes()) for row in X]
    pairs = zip(keys, *(_rounded(column).tolist() for column in more), strict=True)
    first, rows = _first_of_each(np.array([hash(pair) for pair in pairs])), np.arange(len(X))
    distinct, repeats = np.flatnonzero(first == rows), np.flatnonzero(first != rows)
    # How many of the distinct rows would equal each repeat, were the columns drawn one by one.
    expected = np.full(len(repeats), float(len(distinct)))
    for column in (*X.T, *more):
        if (expected <= _EXPECTED_BY_CHANCE).all():
            break
        values, wanted = np.sort(column[distinct]), column[first[repeats]]
        counts = np.searchsorted(values, wanted, "right") - np.searchsorted(values, wanted)
        expected *= counts / len(distinct)
    by_chance = repeats[expected > _EXPECTED_BY_CHANCE + 1e-9]
    first[by_chance] = by_chance
    return first


def _rounded(values: NDArray[Any]) -> NDArray[np.int64]:
    bits = np.add(values, 0.0, dtype=np.float64).view(np.int64)  # Adding makes -0.0 into 0.0.
    return (bits + (1 << _ROUNDED_BITS - 1)) >> _ROUNDED_BITS
