"""From held-out errors to intervals, chances and referral cuts that keep their stated level."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple

import numpy as np
from scipy.special import expit, ndtr
from sklearn.utils import gen_batches

from srcl._common.checks import check_number
from srcl.grading._grades import Limits
from srcl.grading.coding._distances import Floats
from srcl.grading.tuning._folds import Indices
from srcl.grading.uncertainty._errors import ErrorModel, fit_ordered_logit, new_signs, own_signs
from srcl.grading.uncertainty._held_out import HeldOut
from srcl.grading.uncertainty._neighbors import ReferenceSpace

_N_FOLDS = 10
_IMAGES_AT_ONCE = 256
# Each end of the scale is this share of the manual grades. A side of the intervals is widened
# until they miss its end at most this many times as often as they may miss overall.
_END_SHARE = 0.125
_END_MISSES = 1.75
_FEWEST_AT_AN_END = 10
# Of n patients' range, a new one lies outside 2 times in n + 1. From this many, that is half of
# what a 90% interval may miss.
_FEWEST_FOR_A_RANGE = 39
# Settings chosen on fewer patients than that flatter their errors, so intervals are widened by this
# many times the excess of 1 / n: 15% for 10. Without it, simulated 90% intervals hold 88 to 90%.
_WIDENING = 2
# Fewer errors than this cannot tell which images are the unsure ones. On ORIGA's set A, trying to
# makes the intervals wider, and they hold less.
_FEWEST_FOR_SIGNS = 50


class Forecast(NamedTuple):
    """Some images' grades, and the error to expect of each as a multiple of the usual one."""

    grades: Floats
    scatter: Floats


class Cut(NamedTuple):
    """The chance from which to refer, and what it rests on."""

    chance: float
    sensitivity: float
    n_cases: int
    is_promised: bool


@dataclass(frozen=True, eq=False)
class Calibration:
    """All that a model knows of its own errors. Arrays have one entry for each held-out grade."""

    held_out: HeldOut
    manual: Floats
    signs: Floats
    model: ErrorModel | None
    residuals: Floats
    half_widths: Floats
    """Sorted, in units of each image's scatter."""
    limits: Limits
    usual_range: Limits | None = None
    """On an open scale, the range of the references, if they are enough to stop intervals at."""
    ends: tuple[Floats, ...] = ()
    """The half-widths that the lowest grades needed below, and the highest above; sorted."""
    patient_size: float = 1.0
    """How many held-out images the patient of an image has, on average."""
    class_grades: Floats | None = None
    class_cuts: Floats | None = None
    class_sharpness: float = 0.0
    is_measured: bool = True
    """False if the errors are those of generated images, and so say nothing of real ones."""
    withholds: ClassVar[bool] = True
    """Where its errors say nothing of the images, it states no interval and clears none."""

    @property
    def gives_chances(self) -> bool:
        return self.model is not None

    @property
    def unseen_share(self) -> float:
        """The chance that a new patient's error is larger than every known one."""
        return self.patient_size / (len(self.manual) + self.patient_size)

    def can_promise(self, confidence: float) -> bool:
        return self._quantile(self.half_widths, confidence) < math.inf

    def forecast(self, grades: Floats, vectors: Any, space: ReferenceSpace | None) -> Forecast:
        if self.model is None or not self.is_measured:
            return Forecast(grades, np.ones(len(grades)))
        known = space, self.held_out, self.manual, self.signs.shape[1]
        parts = gen_batches(len(grades), _IMAGES_AT_ONCE)
        signs = np.vstack([new_signs(grades[rows], vectors[rows], *known) for rows in parts])
        return Forecast(grades, self.model.scatter(signs))

    def intervals(self, forecast: Forecast, confidence: float) -> Floats:
        grades, scatter = forecast
        if self.model is None or not self.is_measured or not self.can_promise(confidence):
            return np.tile(np.array(self.limits, float), (len(grades), 1))
        half_width = self._quantile(self.half_widths, confidence)
        share = 1 - _END_MISSES * (1 - confidence)
        for_ends = [self._quantile(end, share) for end in self.ends] or [0, 0]
        below, above = (max(half_width, w) if w < np.inf else half_width for w in for_ends)
        center = self.model.interval_center(grades)
        low = np.minimum(center - below * self.model.below * scatter, grades)
        high = np.maximum(center + above * self.model.above * scatter, grades)
        is_rarely_left = 2 * self.unseen_share <= (1 - confidence) / 2 + 1e-9
        bounds = self.usual_range if self.usual_range and is_rarely_left else self.limits
        return np.clip(np.column_stack([low, high]), *bounds)

    def exceedance(self, forecast: Forecast, threshold: float) -> Floats:
        """Return the chance that each manual grade is `threshold` or more."""
        assert self.model is not None
        grades, scatter = forecast
        if threshold == -math.inf:
            return np.ones(len(grades))
        if self.class_grades is not None:
            first = int(np.searchsorted(self.class_grades, threshold - 1e-9))
            return np.asarray(np.minimum(self.class_probabilities(grades)[:, first:].sum(1), 1))
        if not self.is_measured:
            return self._guess(grades - threshold)
        # Smooth the share of the held-out errors that would carry a grade to the threshold.
        gaps = (_boundary(self.manual, threshold) - self.model.expected(grades)) / scatter
        # Half of Silverman's bandwidth, for a logistic kernel: its full width would blunt them.
        bandwidth = 0.28 * self.residuals.std() * len(self.residuals) ** -0.2
        if not bandwidth:
            return (gaps <= self.residuals[0]).astype(float)
        shares = np.array([expit((self.residuals - gap) / bandwidth).mean() for gap in gaps])
        return self._allow_for_unseen(shares, -gaps)

    def class_probabilities(self, grades: Floats) -> Floats:
        assert self.class_grades is not None
        if self.is_measured and self.class_cuts is not None:
            margins = grades[:, None] - self.class_cuts
            reached = self._allow_for_unseen(expit(self._sharpness() * margins), margins)
        else:
            midpoints = (self.class_grades[:-1] + self.class_grades[1:]) / 2
            reached = self._guess(grades[:, None] - midpoints)
        return np.abs(np.diff(reached, axis=1, prepend=1.0, append=0.0))

    def referral_cut(self, threshold: float, sensitivity: float) -> Cut:
        wanted = check_number(sensitivity, "sensitivity", maximum=1, strict=True)
        assert self.model is not None
        if self.withholds and not self.is_measured:
            return Cut(0.0, wanted, 0, is_promised=True)  # Referring everyone misses no case.
        own = Forecast(self.held_out.predicted, self.model.scatter(self.signs))
        chances = self.exceedance(own, threshold)
        cases = np.sort(chances[self.manual >= threshold - 1e-9])
        if not cases.size:
            raise ValueError(
                f"No held-out reference has a grade of {threshold:g} or more, so no cut can be set "
                "for a sensitivity. Lower the threshold, or add such references."
            )
        cut = -self._quantile(-cases[::-1], wanted)
        if cut > -math.inf:
            return Cut(cut, wanted, len(cases), is_promised=True)
        return Cut(self._unpromised_cut(chances, cases, wanted), wanted, len(cases), False)

    def _unpromised_cut(self, chances: Floats, cases: Floats, sensitivity: float) -> float:
        """With too few cases, only referring everyone is sure to find enough of them."""
        return 0.0

    def _quantile(self, ordered: Floats, share: float) -> float:
        return conformal_quantile(ordered, share, self.patient_size)

    def _sharpness(self) -> float:
        """A cut between classes is known to about a gap over the root of the patients' number."""
        assert self.class_grades is not None
        variance = np.diff(self.class_grades).mean() ** 2 * self.unseen_share
        return self.class_sharpness / math.sqrt(1 + self.class_sharpness**2 * variance)

    def _allow_for_unseen(self, chances: Floats, margins: Floats) -> Floats:
        """Mix in the long tails of a Cauchy curve, for an error beyond either end of the known."""
        spread = self.manual.std()
        if self.class_grades is not None:
            spread = max(spread, np.diff(self.class_grades).mean())
        tails = 0.5 + np.arctan2(margins, spread) / np.pi
        return np.asarray(chances + min(2 * self.unseen_share, 1) * (tails - chances))

    def _guess(self, margins: Floats) -> Floats:
        """With no measured error, take it to be as large as that of guessing the mean grade."""
        spread = self.manual.std() if self.manual.size else 0
        return np.asarray(ndtr(margins / spread) if spread else margins >= 0, dtype=float)


def conformal_quantile(ordered: Floats, share: float, patient_size: float = 1.0) -> float:
    """Return what a new value stays under with this chance; infinity if too few are known.

    It is as likely to fall in any gap between the known ones, but a patient's values fall together.
    """
    rank = max(1, math.ceil((len(ordered) + patient_size) * share - 1e-9))
    return float(ordered[rank - 1]) if rank <= len(ordered) else math.inf


def calibrate(
    held_out: HeldOut,
    grades: Floats,
    *,
    patients: Indices,
    limits: Limits,
    space: ReferenceSpace | None = None,
    class_grades: Floats | None = None,
    fewest_for_signs: int = _FEWEST_FOR_SIGNS,
) -> Calibration:
    """Learn from the held-out grades of references with these `grades`; each has a patient."""
    manual, predicted = grades[held_out.rows], held_out.predicted
    if len(manual) < 2:
        empty = np.empty((0, 2)), None, manual[:0], manual[:0]
        return Calibration(held_out, manual, *empty, limits, class_grades=class_grades)
    patients = np.unique(patients, return_inverse=True)[1]
    has_signs = len(manual) >= fewest_for_signs
    signs = (
        own_signs(held_out, manual, space, patients) if has_signs else np.zeros((len(manual), 2))
    )
    residuals, needed = _standardize(manual, predicted, signs, patients % _N_FOLDS)
    half_widths, usual_range, ends = np.abs(needed), None, ()
    n_patients = patients.max() + 1
    half_widths *= 1 + _WIDENING * max(1 / n_patients - 1 / _FEWEST_FOR_A_RANGE, 0)
    if not np.isfinite(limits).all() and n_patients >= _FEWEST_FOR_A_RANGE:
        usual_range = float(grades.min()), float(grades.max())
        # An interval that stops at the other patients' range would have missed the extremes.
        for values in (manual, -manual):
            others = values[patients != patients[values.argmax()]]
            half_widths[values > others.max()] = half_widths.max()
    if len(manual) * _END_SHARE >= _FEWEST_AT_AN_END:
        lowest, highest = np.quantile(manual, [_END_SHARE, 1 - _END_SHARE])
        ends = np.sort(-needed[manual <= lowest]), np.sort(needed[manual >= highest])  # type: ignore[assignment]
    found = Calibration(
        held_out,
        manual,
        signs,
        ErrorModel.fit(manual, predicted, signs),
        residuals,
        np.sort(half_widths),
        limits,
        usual_range,
        ends,
        patient_size=float(np.bincount(patients)[patients].mean()),
    )
    if class_grades is None:
        return found
    cuts, sharpness = fit_ordered_logit(manual, predicted, class_grades)
    return replace(found, class_grades=class_grades, class_cuts=cuts, class_sharpness=sharpness)


def _standardize(manual: Floats, predicted: Floats, signs: Floats, folds: Indices) -> Floats:
    """Measure each error by a model of the errors that was fitted without its fold."""
    standardized = np.empty((2, len(manual)))
    for fold in np.unique(folds):
        test = folds == fold
        train = ~test if folds.any() else test
        model = ErrorModel.fit(manual[train], predicted[train], signs[train])
        standardized[:, test] = model.standardize(manual[test], predicted[test], signs[test])
    return standardized


def _boundary(manual: Floats, threshold: float) -> float:
    """Where grades go in steps, all that is nearer to the step at the threshold reaches it."""
    steps = np.unique(manual)
    if not 2 <= len(steps) <= len(manual) / 2:
        return threshold
    step = float(np.median(np.diff(steps)))
    position = (steps - steps[0]) / step
    if np.abs(position - position.round()).max() > 1e-4:
        return threshold
    return float(steps[0] + step * (math.ceil((threshold - steps[0]) / step - 1e-4) - 0.5))
