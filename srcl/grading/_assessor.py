"""A fitted model's answers about feature vectors, the same for photographs and for tables."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr
from sklearn.utils import gen_batches

from srcl._common.checks import check_number
from srcl.grading._grades import UNLIMITED, Limits, as_threshold, class_grades, nearest_class
from srcl.grading._pipelines import transform, unwrap
from srcl.grading._warn import warn_user
from srcl.grading.coding._distances import Floats
from srcl.grading.cups._outlines import mean_cups
from srcl.grading.explanation import Explanation
from srcl.grading.tuning._folds import spread_evenly
from srcl.grading.uncertainty._calibration import Calibration
from srcl.grading.uncertainty._neighbors import ReferenceSpace
from srcl.grading.uncertainty._shift import FEWEST_IMAGES

NOT_CALIBRATED = (
    "not calibrated for this camera: the error is unknown until the model is adapted "
    "to 10 or more of your own grades"
)
UNFAMILIAR = "unlike every reference, so the grade and its interval may not hold"
DEGENERATE = "no usable combination of references was found, so the grade is unreliable"
UNLIKE_BATCH = (
    "This batch as a whole is unlike the references, as from another camera or population, so "
    "its grades may be biased and their intervals too narrow. Adapt the model to 10 or more of "
    "your own grades."
)

# An explanation holds a weight for each image and reference.
_ROWS_AT_ONCE = 256
_MOST_WEIGHTS = 2**23
_MOST_COMPARED = 500
_MOST_UNFAMILIAR = 0.3


@dataclass(eq=False)
class GradedPart:
    """Some images' grades, with what foretells their errors."""

    grades: Floats
    explanation: Explanation | None
    find_signs: Callable[[], Floats] | None = None

    @cached_property
    def signs(self) -> Floats:
        """They cost more than the grades, and only intervals and chances need them."""
        return self.find_signs() if self.find_signs else np.empty((len(self.grades), 0))

    def cups(self, reference_cups: Floats) -> Floats:
        weights = None if self.explanation is None else self.explanation.weights
        return mean_cups(reference_cups, weights, len(self.grades))

    def notes(self, index: int) -> list[str]:
        if (found := self.explanation) is None:
            return []
        flags = {UNFAMILIAR: found.unfamiliar[index], DEGENERATE: found.degenerate[index]}
        return [note for note, is_raised in flags.items() if is_raised]


@dataclass(frozen=True)
class Assessor:
    """Holds no state of its own: an estimator makes one from its fitted attributes."""

    regressor: Any
    calibration: Calibration | None = None
    classes: list[Any] | None = None
    limits: Limits = UNLIMITED
    calibrated: bool = True

    @property
    def can_explain(self) -> bool:
        core = unwrap(self.regressor).core
        return hasattr(unwrap(core.older_).core if hasattr(core, "older_") else core, "explain")

    def explain(self, vectors: NDArray[Any]) -> Explanation:
        steps, core = unwrap(self.regressor)
        explanation: Explanation = core.explain(transform(steps, vectors))
        return explanation

    def grade(self, vectors: NDArray[Any]) -> Iterator[GradedPart]:
        """Yield the grades part by part."""
        space = ReferenceSpace.of(self.regressor)
        n_references = 1 if space is None else space.first_row + len(space.vectors)
        size = min(max(_MOST_WEIGHTS // n_references, 1), _ROWS_AT_ONCE)
        for rows in gen_batches(len(vectors), size):
            part = vectors[rows]
            found = self.explain(part) if self.can_explain else None
            grades = self._predict(part) if found is None else found.grades
            if (known := self.calibration) is None:
                yield GradedPart(grades, found)
            else:
                yield GradedPart(grades, found, partial(known.signs_of, grades, part, space))

    def intervals(self, graded: GradedPart, confidence: float) -> Floats:
        assert self.calibration is not None
        if not self.calibrated:
            return np.tile(self.calibration.limits, (len(graded.grades), 1))
        return self.calibration.intervals(graded.grades, graded.signs, confidence)

    def check_threshold(self, threshold: Any) -> float:
        if self.calibration is None:
            raise ValueError("Chances need a model that knows its errors: fit SRCLRegressorCV.")
        if self.calibration.model is None:
            raise ValueError("Chances need held-out grades, and this model has one reference.")
        return as_threshold(threshold, self.classes, self.limits)

    def exceedance(self, graded: GradedPart, threshold: float) -> Floats:
        assert self.calibration is not None
        if threshold <= self.limits[0]:
            return np.ones(len(graded.grades))
        if (values := class_grades(self.classes)) is not None:
            first = int(np.searchsorted(values, threshold - 1e-9))
            return np.asarray(np.minimum(self.class_probabilities(graded)[:, first:].sum(1), 1))
        if not self.calibrated:
            return self._guessed_exceedance(graded.grades - threshold)
        return self.calibration.exceedance(graded.grades, graded.signs, threshold)

    def check_classes(self) -> Floats:
        if (values := class_grades(self.classes)) is None:
            raise ValueError(
                "This model has no classes. Fit it on whole-number grades, or with classes=."
            )
        return values

    def nearest_classes(self, graded: GradedPart) -> NDArray[Any]:
        positions = nearest_class(graded.grades, self.check_classes())
        return np.asarray(np.array(self.classes)[positions])

    def class_probabilities(self, graded: GradedPart) -> Floats:
        values = self.check_classes()
        assert self.calibration is not None
        if self.calibrated and self.calibration.class_cuts is not None:
            reached = self.calibration.class_exceedance(graded.grades)
        else:
            reached = self._guessed_exceedance(
                graded.grades[:, None] - (values[:-1] + values[1:]) / 2
            )
        return np.abs(np.diff(reached, axis=1, prepend=1.0, append=0.0))

    def referral_cut(self, threshold: Any, sensitivity: float, *, warn: bool = True) -> float:
        level = self.check_threshold(threshold)
        wanted = check_number(sensitivity, "sensitivity", maximum=1, strict=True)
        assert self.calibration is not None
        known = self.calibration
        chances = self.exceedance(
            GradedPart(known.held_out.predicted, None, lambda: known.signs), level
        )
        cases = np.sort(chances[known.manual >= level - 1e-9])
        if not cases.size:
            raise ValueError(
                f"No held-out reference has a grade of {threshold} or more, so no cut can be set "
                "for a sensitivity. Lower the threshold, or add such references."
            )
        # A new case is as likely to fall in any of the gaps between the known ones.
        if rank := math.floor((len(cases) + 1) * (1 - wanted) + 1e-9):
            return float(cases[min(rank, len(cases)) - 1])
        if warn:
            warn_user(
                f"Only {len(cases)} held-out references have a grade of {threshold} or more, "
                f"which is too few to promise a sensitivity of {wanted:g}."
            )
        # Let every reference count as its chance of being a case.
        chances = np.sort(chances)
        missed = np.searchsorted(np.cumsum(chances), (1 - wanted) * chances.sum())
        return float(min(cases[0], chances[missed]))

    def batch_warnings(self, vectors: Sequence[Any] | NDArray[Any]) -> list[str]:
        if not self.calibrated:
            return [f"This model is {NOT_CALIBRATED}."]
        space = ReferenceSpace.of(self.regressor)
        if space is None or len(vectors) < FEWEST_IMAGES:
            return []
        sample = np.array([vectors[row] for row in spread_evenly(len(vectors), _MOST_COMPARED)])
        placed = space.place(sample)
        is_unlike = space.older is None and space.find_unfamiliar(placed).mean() > _MOST_UNFAMILIAR
        is_told = is_unlike or space.shift_test.is_shifted(placed)
        return [UNLIKE_BATCH] if is_told else []

    def _predict(self, vectors: NDArray[Any]) -> Floats:
        grades = np.asarray(self.regressor.predict(vectors), dtype=float).ravel()
        return np.clip(grades, *self.limits) if np.isfinite(self.limits).all() else grades

    def _guessed_exceedance(self, margins: Floats) -> Floats:
        """With no measured error, take it to be as large as that of guessing the mean grade."""
        assert self.calibration is not None
        spread = self.calibration.manual.std() if self.calibration.manual.size else 0
        return np.asarray(ndtr(margins / spread) if spread else margins >= 0, dtype=float)
