"""Values that a file stores as numbers to be multiplied by a slope, plus an intercept."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from .._stored import Plane


class Scaling(NamedTuple):
    slope: float = 1.0
    intercept: float = 0.0

    @property
    def changes_values(self) -> bool:
        return self != (1, 0)

    def range_for(
        self, stored: np.dtype[Any], stored_range: tuple[float, float] | None = None
    ) -> tuple[float, float] | None:
        """Return the ends of the values, if they have any that their type does not give."""
        if not self.changes_values or stored.kind not in "iu":
            return stored_range
        ends = stored_range or (np.iinfo(stored).min, np.iinfo(stored).max)
        low, high = sorted(end * self.slope + self.intercept for end in ends)
        return low, high

    def dtype_for(self, stored: np.dtype[Any]) -> np.dtype[Any]:
        """Return a type that keeps the values apart."""
        if not self.changes_values:
            return stored
        largest = max(map(abs, self.range_for(stored) or [0]))
        is_fine_enough = largest * float(np.finfo(np.float32).eps) < abs(self.slope) / 4
        return np.result_type(stored, np.float32 if is_fine_enough else np.float64)

    def applied(self, numbers: Plane) -> Plane:
        return numbers * np.float64(self.slope) + self.intercept if self.changes_values else numbers

    def undone(self, values: Plane, stored: np.dtype[Any]) -> Plane:
        """Return the numbers to store for a plane of values."""
        if self.changes_values or (values.dtype.kind == "f" and stored.kind != "f"):
            values = np.rint((values.astype(np.float64) - self.intercept) / self.slope)
            values = values.clip(np.iinfo(stored).min, np.iinfo(stored).max)
        return values.astype(stored)


def widest(ranges: Iterable[tuple[float, float] | None]) -> tuple[float, float] | None:
    """Return the range that holds those of planes with a scaling each."""
    ends = [end for each in ranges for end in each or ()]
    return (min(ends), max(ends)) if ends else None
