"""Confidence intervals that keep their level with few patients, and at a perfect score.

A sample cannot show what it happened to miss. Clopper and Pearson's exact interval for a share
allows for that: each end is what resampling gives with one more patient, who counts against that
end. Every other figure is resampled in the same way, with one such imagined patient.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import betaincinv

from srcl._common.checks import as_group_codes, check_confidence, check_integer, check_random_state
from srcl._runtime import checkpoint

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]
Seed = int | np.random.RandomState | None
# ``figures(counts, *columns)``. Each row of `counts` says how often one resample holds each image,
# and each figure has a value for each resample.
Figures = Callable[..., Mapping[str, Floats]]

_COUNTS_AT_ONCE = 2**20


class Estimate(NamedTuple):
    """A metric's value and the two ends of its confidence interval.

    Attributes
    ----------
    value, low, high : float

    Examples
    --------
    >>> from srcl.metrics import summarize
    >>> value, low, high = summarize([1, 2, 3], [1, 2, 6])["mae"]
    >>> value, low < value < high
    (1.0, True)
    """

    value: float
    low: float
    high: float


UNDEFINED = Estimate(np.nan, np.nan, np.nan)


@dataclass(frozen=True)
class Patients:
    """Whose each image is. One patient's images do not err independently."""

    codes: NDArray[np.intp]
    n_resamples: int
    seed: int
    confidence: float

    @classmethod
    def check(
        cls,
        groups: ArrayLike | None,
        n_images: int,
        n_resamples: int,
        random_state: Seed,
        confidence: float = 0.95,
    ) -> Patients:
        check_confidence(confidence)
        n_resamples = check_integer(n_resamples, "n_resamples", minimum=1)
        if not isinstance(random_state, int | np.integer):
            random_state = int(check_random_state(random_state).integers(2**32))
        seed = check_integer(random_state, "random_state", maximum=2**32 - 1)
        return cls(as_group_codes(groups, n_images), n_resamples, seed, confidence)

    def among(self, rows: Flags | NDArray[np.intp]) -> Patients:
        return replace(self, codes=np.unique(self.codes[rows], return_inverse=True)[1])

    @property
    def effective_number(self) -> float:
        """The number of patients, or less where some have more images than others (Kish's)."""
        return len(self.codes) ** 2 / float(np.sum(np.bincount(self.codes) ** 2))

    def share(self, hits: Flags, among: Flags | None = None) -> Estimate:
        """Estimate the share of hits, of all images or some, by Clopper and Pearson's method."""
        if among is not None:
            return self.among(among).share(hits[among])
        if not hits.size:
            return UNDEFINED
        share, tail = float(hits.mean()), (1 - self.confidence) / 2
        n_hits, n_misses = share * self.effective_number, (1 - share) * self.effective_number
        low = betaincinv(n_hits, n_misses + 1, tail) if n_hits else 0
        high = betaincinv(n_hits + 1, n_misses, 1 - tail) if n_misses else 1
        return Estimate(share, float(low), float(high))

    def bootstrap(
        self, figures: Figures, columns: Sequence[NDArray[Any]], imagined: Sequence[Sequence[Any]]
    ) -> dict[str, Estimate]:
        """Estimate figures by resampling patients, with each of the `imagined` rows in turn.

        An interval reaches as far as the percentile interval does with any of them.
        """
        values = figures(np.ones((1, len(self.codes))), *columns)
        studies = [
            [np.concatenate([column, [cell]]) for column, cell in zip(columns, row, strict=True)]
            for row in imagined
        ]
        draws = [
            [list(figures(counts, *study).values()) for study in studies]
            for counts in self._resamples()
        ]
        value = np.concatenate(list(values.values()))
        low = high = np.full_like(value, np.nan)
        if draws:
            lows, highs = self._percentiles(np.concatenate(draws, axis=-1))
            low, high = (
                np.minimum(np.fmin.reduce(lows), value),
                np.maximum(np.fmax.reduce(highs), value),
            )
        rows = np.column_stack([value, low, high]).tolist()
        return {name: Estimate(*row) for name, row in zip(values, rows, strict=True)}

    def _resamples(self) -> Iterator[Floats]:
        """Yield counts with a last column for the imagined patient, who is of the usual size."""
        n_images, n_patients = len(self.codes), self.codes.max() + 1
        if n_patients < 2:
            return
        rng, step = np.random.default_rng(self.seed), max(_COUNTS_AT_ONCE // n_images, 1)
        for start in range(0, self.n_resamples, step):
            checkpoint()
            shape = min(step, self.n_resamples - start), n_patients + 1
            drawn = rng.integers(shape[1], size=shape) + shape[1] * np.arange(shape[0])[:, None]
            times = np.bincount(drawn.ravel(), minlength=drawn.size).reshape(shape).astype(float)
            times[:, -1] *= round(n_images / self.effective_number)
            yield times[:, np.append(self.codes, n_patients)]

    def _percentiles(self, drawn: Floats) -> list[Floats]:
        """Return both ends along the last axis, leaving out NaN. `nanquantile` is far slower."""
        last = np.maximum(np.sum(~np.isnan(drawn), axis=-1, keepdims=True) - 1, 0)
        outside, ordered = (last * (1 - self.confidence) / 2).astype(int), np.sort(drawn)
        return [np.take_along_axis(ordered, i, -1)[..., 0] for i in (outside, last - outside)]


def means(counts: Floats, *terms: ArrayLike) -> Floats:
    """Return the mean of each term in each resample."""
    return np.asarray(np.array(terms, dtype=float) @ counts.T / counts.sum(axis=1))


def ratio(numerator: Any, denominator: Any) -> Floats:
    """Divide, with NaN where the denominator is not positive."""
    return np.asarray(numerator / np.where(denominator > 0, denominator, np.nan))


def with_intervals(estimates: Mapping[str, Estimate]) -> dict[str, Any]:
    """Lay estimates out as every part of an evaluation does: the values, then their intervals."""
    intervals = {name: [each.low, each.high] for name, each in estimates.items()}
    return {name: each.value for name, each in estimates.items()} | {"intervals": intervals}
