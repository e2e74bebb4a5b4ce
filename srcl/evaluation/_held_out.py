"""Grade each fold's test images with a model that has not seen them."""

from __future__ import annotations

import copy
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import gen_batches

from srcl._common.intervals import Floats
from srcl.evaluation._baselines import svr_grades
from srcl.features._base import ImageFeatures
from srcl.features._inputs import Inputs
from srcl.features._measurement import Measurement
from srcl.features.disc._cup import dice
from srcl.grading.image_grader import ImageGrader

Indices = NDArray[np.intp]
Record = dict[str, Any]

_N_WORST = 12
_ROWS_AT_ONCE = 256  # A row with its outlines is large, so only the worst are kept whole.
_KEPT = ("file", "grade", "low", "high", "confidence", "probability", "refer", "warnings")


@dataclass
class HeldOutGrades:
    """The graded images of an evaluation, and what the folds have made of them so far."""

    grader: ImageGrader  # After a fold, the one that graded it.
    inputs: Inputs
    measured: list[Measurement]
    truth: Floats
    groups: Indices
    names: Sequence[str]
    options: Mapping[str, Any]  # For `assess`.
    seed: int
    rows: dict[int, Record] = field(default_factory=dict)  # By position.
    worst: dict[int, Record] = field(default_factory=dict)
    _n_references: int = 0  # Test images that the model holds already.
    _caveats: dict[str, str] = field(default_factory=dict)  # By their words without numbers.

    def grade_fold(self, fold: str, train: Indices, test: Indices) -> None:
        """Fit and tune every method on `train` alone. With no such rows, use the model as it is."""
        measured = self._fit(train) if train.size else self.measured
        # An ungradable image is graded all the same, or refusing hard ones would lower the error.
        asked = [replace(measured[row], ungradable=None) for row in test]
        self._assess(asked, test)
        by_svr: Sequence[float | None] = [None] * len(test)
        if train.size:
            known, new = (np.array([measured[i].vector for i in rows]) for rows in (train, test))
            by_svr = svr_grades(
                known, self.truth[train], self.groups[train], new, self.seed
            ).tolist()
        mean = float(np.mean(self.grader.reference_grades_))
        for row, svr_grade in zip(test, by_svr, strict=True):
            self.rows[row] |= {"svr_grade": svr_grade, "mean_grade": mean, "fold": fold}
        # A fold is a random part of the references' own table, and so no other kind of batch.
        for caveat in self.grader.batch_warnings([] if train.size else asked, **self.options):
            self._caveats.setdefault(re.sub(r"\d+", "", caveat), caveat)

    def caveats(self) -> list[str]:
        """Return what held for the model of any fold, each thing once."""
        leak = (
            f"{self._n_references} of the {len(self.rows)} images are among the model's own "
            "references, so errors look too small."
        )
        n_ungradable = sum(bool(self.measured[row].ungradable) for row in self.rows)
        ungradable = (
            f"{n_ungradable} of the {len(self.rows)} images are ungradable. They count here with "
            "the grade that the model would otherwise withhold."
        )
        counted = ((leak, self._n_references), (ungradable, n_ungradable))
        return [*self._caveats.values(), *(text for text, count in counted if count)]

    def _fit(self, train: Indices) -> list[Measurement]:
        """Return all images as the new grader measures them.

        srcl's own features never see a grade, so their measurements serve every fold.
        """
        are_own = isinstance(self.grader.features, ImageFeatures | None)
        inputs = Inputs.of(self.measured) if are_own else self.inputs
        known = inputs.take(train)
        # A copy, unlike a clone, keeps the features that made the measurements.
        self.grader = copy.copy(self.grader).fit(
            known.images, self.truth[train], groups=self.groups[train], **known.regions()
        )
        measured = self.grader.measure(inputs.images, masks=inputs.masks, eyes=inputs.eyes)
        Inputs.of(self.names).refuse_bad(measured)
        return measured

    def _assess(self, asked: list[Measurement], test: Indices) -> None:
        for part in gen_batches(len(test), _ROWS_AT_ONCE):
            names = [self.names[row] for row in test[part]]
            found = self.grader.assess(
                asked[part],
                names=names,
                details=True,
                other_camera=False,
                warn=False,
                **self.options,
            )
            for position, row in zip(test[part].tolist(), found, strict=True):
                if row["error"] is not None:
                    raise ValueError(f"{row['file']!r} cannot be graded: {row['error']}")
                self.rows[position] = {key: row[key] for key in _KEPT if key in row}
                self.rows[position] |= _overlaps(self.measured[position], row)
                self.worst[position] = row
                self._n_references += bool(row["is_reference"])
            errors = {i: abs(row["grade"] - self.truth[i]) for i, row in self.worst.items()}
            order = sorted(errors, key=lambda i: (-errors[i], i))
            self.worst = {i: self.worst[i] for i in order[:_N_WORST]}


def _overlaps(item: Measurement, row: Record) -> Record:
    """Return the Dice of the disc that the search finds alone, and of the model's cup."""
    cup_dice = None
    if item.cup is not None and item.frame is not None and row["cup_contour"]:
        cup_dice = dice(item.cup, item.frame.to_frame(row["cup_contour"]))
    return {"disc_dice": item.disc_dice, "cup_dice": cup_dice}
