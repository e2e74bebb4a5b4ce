"""The neighbours that a pixel is compared with, and what each may weigh."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kpca_nlm import _core
from kpca_nlm._arrays.canvas import Plane, Tile
from kpca_nlm.filters._basis import grid_of_taps

_NO_WEIGHT = -200.0


@dataclass(frozen=True)
class Search:
    """The arguments of ``_core.average_features`` that do not depend on the image."""

    shifts: NDArray[np.intp]
    priors: Plane

    @classmethod
    def of(cls, shifts: NDArray[np.intp], priors: Any) -> Search:
        """Fill up the last group of four shifts with ones that weigh nothing."""
        count = len(shifts)
        padded = shifts[np.minimum(np.arange(count + -count % 4), count - 1)]
        exponents = np.full(len(padded), _NO_WEIGHT, np.float32)
        exponents[:count] = priors
        return cls(padded, exponents)

    @property
    def reach(self) -> NDArray[np.intp]:
        """How far from a pixel features are read, along each axis."""
        return np.asarray(np.abs(self.shifts).max(0, initial=0))

    def average(
        self,
        tile: Tile,
        features: Plane,
        values: Plane,
        valid: Plane,
        target: Plane,
        precisions: Plane,
    ) -> None:
        """Write the weighted means of one tile."""
        _core.average_features(
            tile.box, features, precisions, values, valid, self.shifts, self.priors, target
        )


def half_window(reach: Any) -> NDArray[np.intp]:
    """Return one of each pair of opposite (z, y, x) shifts within a reach."""
    shifts = grid_of_taps(reach)
    return shifts[len(shifts) // 2 + 1 :]
