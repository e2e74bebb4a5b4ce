"""The natural units of a reference set, and the "auto" penalties in those units."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from srcl.grading.coding._distances import (
    Distance,
    Floats,
    SquaredDistances,
    squared_euclidean_between,
)
from srcl.grading.tuning._folds import spread_evenly

# Each "auto" penalty as a multiple of its natural unit.
_SUM = 3.0
_DISTANCE = {"llc": 0.5, "sc": 0.0, "sdc": 0.3, "ssgl": 0.5}
_RANGE = 20.0  # A weak constraint lets eq. 20 drift toward the commonest grades.
_L1 = 0.04
_GROUP = 0.004

_MOST_SURVEYED = 400
_MOST_PAIRED = 200
_COLUMNS_AT_ONCE = 512
# A cell is an outlier if it alone lies this many times as far out as whole rows do.
_OUTLIER_FACTOR = 30.0
_FEWEST_FOR_OUTLIERS = 5
_MOST_OUTLIERS = 0.05


@dataclass(frozen=True, eq=False)
class Scales:
    """Typical sizes, measured on references spread evenly over the grades, less any outliers."""

    center: Floats
    spread: float
    """Half the median squared Euclidean distance between two references."""
    squared_distance: float
    """The median of d^2 between two references."""
    grade_variance: float
    bandwidth: float
    familiar_distance: float
    """How far an image can be from its nearest reference and still be like them."""

    def auto_penalties(self, method: str) -> dict[str, float]:
        return {
            "sum_penalty": _SUM * self.spread,
            "distance_penalty": _DISTANCE[method] * self.spread / self.squared_distance,
            "range_penalty": _RANGE * self.spread / self.grade_variance,
            "l1_penalty": _L1 * self.spread,
            "group_penalty": _GROUP * self.spread,
        }


def find_outliers(X: Floats) -> NDArray[np.bool_]:
    """Mark the cells that would swamp every mean and distance, such as a 999999 for "missing"."""
    middle, reach = _outlier_fence(X)
    is_far = (middle + reach < X) | (middle - reach > X)
    # Columns that are mostly zero, or rows in distant clusters, are no typing errors.
    return np.asarray(is_far & (is_far.sum(axis=0) <= max(2, _MOST_OUTLIERS * len(X))))


def limit_outliers(X: Floats, is_outlier: NDArray[np.bool_]) -> None:
    """Move outliers, in place, to where they are still remote but spoil no solver's tolerance."""
    middle, reach = _outlier_fence(X)
    np.clip(X, middle - 2 * reach, middle + 2 * reach, out=X, where=is_outlier)


def _outlier_fence(X: Floats) -> tuple[Floats, float]:
    sample = X[:: len(X) // _MOST_SURVEYED + 1]
    middle = np.median(sample, axis=0)
    usual = np.quantile(np.linalg.norm(sample - middle, axis=1), 0.8, method="lower")
    return middle, _OUTLIER_FACTOR * usual if usual and len(X) >= _FEWEST_FOR_OUTLIERS else np.inf


def measure_scales(
    X: Floats, grades: Floats, groups: NDArray[np.intp], distance: Distance, bandwidth: float | None
) -> Scales:
    is_sound = ~(find_outliers(X).any(axis=1) | find_outliers(grades[:, None])[:, 0])
    if is_sound.any() and not is_sound.all():
        X, grades, groups = X[is_sound], grades[is_sound], groups[is_sound]
    centered = X - X[0]
    centered -= centered.mean(axis=0)
    paired = _across_grades(grades, _MOST_PAIRED)
    pairs = _squared_euclidean(centered[paired], centered[paired])
    spread = _median_positive(pairs) / 2 or float(X[0] @ X[0]) or 1.0
    bandwidth = bandwidth or spread**0.5
    distances = SquaredDistances(distance, X[paired], bandwidth)(X[paired], pairs)
    return Scales(
        center=X.mean(axis=0),
        spread=spread,
        squared_distance=_median_positive(distances[pairs > 0]) or _lone_unit(distance, spread),
        grade_variance=float(np.var(grades - grades[0])) or 1.0,
        bandwidth=bandwidth,
        familiar_distance=_familiar_distance(centered, grades, groups) or 1e-4 * spread**0.5,
    )


def _lone_unit(distance: Distance, spread: float) -> float:
    """The unit of d^2 where the references do not differ, so none can be measured."""
    return spread if distance in ("euclidean", "surface", "chi2") else 1.0


def _familiar_distance(centered: Floats, grades: Floats, groups: NDArray[np.intp]) -> float:
    """An upper fence on each reference's distance to its nearest stranger."""
    rows = _across_grades(grades, _MOST_SURVEYED)
    surveyed, nearest = centered[rows], np.full(len(rows), np.inf)
    for start in range(0, len(centered), _COLUMNS_AT_ONCE):
        columns = slice(start, start + _COLUMNS_AT_ONCE)
        squared = _squared_euclidean(surveyed, centered[columns])
        is_stranger = (squared > 0) & (groups[rows, None] != groups[columns])
        np.minimum(nearest, squared.min(axis=1, where=is_stranger, initial=np.inf), out=nearest)
    nearest = np.sqrt(nearest)
    nearest = nearest[np.isfinite(nearest)]
    if not nearest.size:
        return 0.0
    lower, upper, top = np.quantile(nearest, [0.25, 0.75, 0.99])
    # Tukey's fence is too tight for the long tail that few features give.
    return float(max(upper + 3 * (upper - lower), 1.1 * top))


def _across_grades(grades: Floats, most: int) -> NDArray[np.intp]:
    return np.argsort(grades, kind="stable")[spread_evenly(len(grades), most)]


def _squared_euclidean(rows: Floats, columns: Floats) -> Floats:
    """Squared distances, exactly zero between copies."""
    squared = squared_euclidean_between(rows, columns)
    squared[squared <= 1e-12 * np.einsum("ij,ij->i", rows, rows)[:, None]] = 0
    return squared


def _median_positive(values: Floats) -> float:
    positive = values[values > 0]
    return float(np.median(positive)) if positive.size else 0.0
