"""Whether a batch as a whole differs from the references, though no single image may stand out.

Another camera moves the mean of the features, often in directions in which the references hardly
vary. So the features are whitened, and the two means are compared.
"""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri

from srcl.grading.coding._distances import Floats
from srcl.grading.coding._scales import find_outliers
from srcl.grading.tuning._folds import spread_evenly

FEWEST_IMAGES = 10
_MOST_REFERENCES = 400
# Of the total variance, added to every direction before whitening.
_RIDGE = 0.003
# The squared distance between the means, over an image's from its mean. Parts of ORIGA's set A
# differ by 0.01, or by 0.03 if one holds large cups only; DRIVE differs from it by 0.13.
_LEAST_SHIFT = 0.05
# The same for the colours of a disc. Parts of set A differ by up to 0.25 from 20 of its eyes, and
# DRIVE, ACRIMA and GRAPE by 0.8 or more.
LEAST_COLOUR_SHIFT = 0.3
_FALSE_ALARMS = 1e-3
# No image pulls on the mean harder than one this many times as far out as is usual.
_LONGEST_PULL = 3.0


class ShiftTest:
    """Compares batches with these references. Their spread is measured once, when first needed."""

    def __init__(
        self, references: Floats, grades: Floats, least_shift: float = _LEAST_SHIFT
    ) -> None:
        self._references, self._grades, self._least_shift = references, grades, least_shift

    def is_shifted(self, batch: Floats, patient_size: float = 1.0) -> bool:
        """Tell whether the means differ by more than chance, and by enough to matter.

        A patient's images may be all but the same, so every ``patient_size`` count as one.
        """
        if len(batch) < FEWEST_IMAGES or (spread := self._spread) is None:
            return False
        whitened, usual = spread.whiten(batch), spread.usual
        squares = np.square(whitened).sum(axis=1)
        longest = _LONGEST_PULL**2 * max(usual, float(np.median(squares)))
        whitened *= np.sqrt(longest / np.maximum(squares, longest))[:, None]

        variance = float(whitened.var(axis=0, ddof=1).sum())
        by_chance = patient_size * (max(variance, usual) / len(batch) + usual / spread.n_references)
        observed = float(np.square(whitened.mean(axis=0)).sum())
        # By chance alone it follows a scaled chi-squared distribution (Satterthwaite).
        limit = by_chance * chdtri(spread.freedom, _FALSE_ALARMS) / spread.freedom
        return bool(observed > limit and observed - by_chance > self._least_shift * usual)

    @cached_property
    def _spread(self) -> _Spread | None:
        rows = spread_evenly(len(self._references), _MOST_REFERENCES)
        rows = rows[~find_outliers(self._references[rows]).any(axis=1)]
        if len(rows) < FEWEST_IMAGES:
            return None
        return _Spread.of(self._references[rows], self._grades[rows])


class _Spread(NamedTuple):
    """How references vary, apart from the direction in which the grade rises.

    That one is dropped, since sicker patients are no fault of a batch. ``usual`` is the squared
    length of a whitened reference that was left out, and ``freedom`` its degrees of freedom.
    """

    mean: Floats
    trend: Floats
    directions: Floats
    shrinkage: Floats
    usual: float
    freedom: float
    n_references: int

    @classmethod
    def of(cls, references: Floats, grades: Floats) -> _Spread | None:
        """Return None if the references do not vary."""
        n, mean = len(references), references.mean(axis=0)
        known = references - mean
        total = float(np.square(known).sum())
        trend = (grades - grades.mean()) @ known
        trend /= np.linalg.norm(trend) or 1.0
        known -= np.outer(known @ trend, trend)
        if np.square(known).sum() <= 1e-12 * total:
            return None
        variances, axes = np.linalg.eigh(known @ known.T / n)
        ridge = _RIDGE * variances.sum()
        kept = variances > 1e-9 * variances[-1]
        variances, axes = variances[kept], axes[:, kept]
        directions = (axes / np.sqrt(n * variances)).T @ known
        shrinkage = 1 - np.sqrt(ridge / (variances + ridge))
        return cls(mean, trend, directions, shrinkage, *_left_out(variances, axes, ridge), n)

    def whiten(self, batch: Floats) -> Floats:
        new = batch - self.mean
        new -= np.outer(new @ self.trend, self.trend)
        return np.asarray(new - (new @ self.directions.T * self.shrinkage) @ self.directions)


def _left_out(variances: Floats, axes: Floats, ridge: float) -> tuple[float, float]:
    """Return a left-out reference's squared length, and its degrees of freedom."""
    n = len(axes)
    # A reference is flattered by the covariance that it helped to estimate. Leaving it out has
    # a closed form, as for the residuals of ridge regression.
    shares = variances / (variances + ridge)
    smoother = (axes * shares) @ axes.T
    leverage = np.diag(smoother)
    free = np.maximum(1 - 1 / n - leverage, 1e-6)
    usual = float(np.mean(ridge * n * leverage / free))
    # Squared lengths have as many degrees of freedom as the covariance's trace squared over the
    # trace of its square, which is the mean squared product of two left-out references.
    products = (ridge * n * smoother / np.outer(free, free))[~np.eye(n, dtype=bool)]
    return usual, max(usual**2 / float(np.square(products).mean()), 1.0)
