"""Fits a model on some images and grades the others, whether they are photographs or numbers."""

from __future__ import annotations

import copy
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import Pipeline
from sklearn.utils import check_array, gen_batches
from sklearn.utils.validation import check_is_fitted

from srcl._common.checks import check_choice
from srcl._common.intervals import Floats
from srcl.evaluation._baselines import svr_grades
from srcl.features import Measurement
from srcl.features._base import ImageFeatures, raise_for_bad_images
from srcl.features._pictures import as_sequence, one_per_image
from srcl.grading._pipelines import fit_with_groups
from srcl.grading.image_grader import ImageGrader
from srcl.grading.regressor_cv import SRCLRegressorCV
from srcl.grading.tasks import TASKS

Rows = NDArray[np.intp]
Record = dict[str, Any]

_N_WORST = 12
_KEPT = (
    "file",
    "grade",
    "low",
    "high",
    "confidence",
    "probability",
    "refer",
    "warnings",
    "is_reference",
)
_ROWS_AT_ONCE = 256


def as_model(model: Any, n_jobs: int | None, seed: int) -> Any:
    """Return a copy of a model, or the default one for the name of a task."""
    if isinstance(model, str):
        check_choice(model, "model, if it is a name,", [*TASKS, "table"])
        if model == "table":
            return SRCLRegressorCV(n_jobs=n_jobs, random_state=seed)
        return ImageGrader(model, n_jobs=n_jobs, random_state=seed)
    if not hasattr(grader_of(model), "assess"):
        raise TypeError(
            "model must be the name of a task, an ImageGrader, or one of srcl's regressors, alone "
            f"or at the end of a Pipeline; got {type(model).__name__}. srcl.evaluation.score "
            "takes grades from any other source."
        )
    model = copy.deepcopy(model) if isinstance(model, Pipeline) else copy.copy(model)
    if n_jobs is not None:
        grader_of(model).set_params(n_jobs=n_jobs)
    return model


def grader_of(model: Any) -> Any:
    """Return the part that grades: the model itself, or the end of a pipeline."""
    return model[-1] if isinstance(model, Pipeline) else model


def is_fitted(model: Any) -> bool:
    try:
        check_is_fitted(grader_of(model))
    except NotFittedError:
        return False
    return True


@dataclass(frozen=True)
class ImageSet:
    """Photographs with their masks, cups and eyes; or measurements; or a matrix of features."""

    images: Any
    regions: Mapping[str, Sequence[Any]]

    @classmethod
    def check(cls, model: Any, images: Any, **regions: Any) -> ImageSet:
        given = {name: values for name, values in regions.items() if values is not None}
        if isinstance(model, ImageGrader):
            images = as_sequence(images)
            return cls(images, {k: one_per_image(v, k, len(images)) for k, v in given.items()})
        if given:
            raise ValueError(f"{' and '.join(given)} go with photographs, not with features.")
        matrix = check_array(images, input_name="images")
        # A data frame keeps its columns' names, which a fitted model checks.
        return cls(images if hasattr(images, "iloc") else matrix, {})

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, rows: Rows) -> ImageSet:
        regions = {name: _take(values, rows) for name, values in self.regions.items()}
        return ImageSet(_take(self.images, rows), regions)

    @property
    def is_measured(self) -> bool:
        return not hasattr(self.images, "shape") and isinstance(self.images[0], Measurement)

    def measured_by(self, model: ImageGrader, names: Sequence[str]) -> ImageSet:
        measured = self.images
        if not self.is_measured:
            regions: dict[str, Any] = dict(self.regions)
            if "masks" in regions and TASKS[model.task].has_disc:
                regions.setdefault("cups", regions["masks"])  # A mask of two levels holds its cup.
            measured = model.measure(self.images, **regions)
        raise_for_bad_images(measured, names)
        return ImageSet(measured, {})


def measure_once(model: Any, images: ImageSet, names: Sequence[str], learn_from: Rows) -> ImageSet:
    """Measure every photograph now, unless the features must be fitted anew in each fold.

    srcl's own features never see a grade. Another transformer might.
    """
    if not isinstance(model, ImageGrader):
        return images
    if not (images.is_measured or is_fitted(model)):
        if not isinstance(model.features, ImageFeatures | None):
            return images
        known = images[learn_from]
        regions = {name: known.regions.get(name) for name in ("masks", "eyes")}
        model.fit_features(known.images, **regions)
    return images.measured_by(model, names)


class FoldResult(NamedTuple):
    """What one fitted model made of its test images."""

    rows: list[Record]  # Of `assess`, with the baselines' grades.
    worst: dict[int, Record]  # Rows with their details, by position among all images.
    model: Any
    notices: list[str]


@dataclass(frozen=True)
class Trial:
    model: Any
    images: ImageSet
    grades: Floats
    groups: Rows | None
    names: Sequence[str]
    options: Mapping[str, Any]  # For `assess`.
    seed: int

    def hold_out(self, train: Rows, test: Rows) -> FoldResult:
        """Fit and tune every method on `train` alone. With no such rows, use the model as it is."""
        model = self._fitted_on(train) if train.size else self.model
        grader, queries = grader_of(model), self._as_input(model, test)
        rows, worst = self._assess(grader, queries, test)
        by_svr: Sequence[float | None] = [None] * len(test)
        if train.size:
            groups = train if self.groups is None else self.groups[train]
            known, asked = _vectors(self._as_input(model, train)), _vectors(queries)
            by_svr = svr_grades(known, self.grades[train], groups, asked, self.seed).tolist()
        mean = float(np.mean(grader.reference_grades_))
        for row, svr_grade in zip(rows, by_svr, strict=True):
            row.update(svr_grade=svr_grade, mean_grade=mean)
        with warnings.catch_warnings(record=True, action="always") as about_the_cut:
            if self.options.get("sensitivity") is not None:
                grader.referral_cut(self.options["threshold"], self.options["sensitivity"])
        notices = [str(each.message) for each in about_the_cut]
        notices += [] if train.size else grader.batch_warnings(queries)
        return FoldResult(rows, worst, model, notices)

    def largest_errors(self, rows: Mapping[int, Record]) -> dict[int, Record]:
        order = sorted(rows, key=lambda i: (-abs(rows[i]["grade"] - self.grades[i]), i))
        return {i: rows[i] for i in order[:_N_WORST]}

    def _fitted_on(self, rows: Rows) -> Any:
        known, grades = self.images[rows], self.grades[rows]
        groups = None if self.groups is None else self.groups[rows]
        if isinstance(self.model, ImageGrader):
            # A copy, unlike a clone, keeps the features that made the measurements.
            return copy.copy(self.model).fit(known.images, grades, groups=groups, **known.regions)
        return fit_with_groups(clone(self.model), known.images, grades, groups)

    def _as_input(self, model: Any, rows: Rows) -> Any:
        """Return these images as the model's last step takes them."""
        if isinstance(model, ImageGrader):
            return self.images[rows].measured_by(model, _take(self.names, rows)).images
        matrix = self.images[rows].images
        is_chained = isinstance(model, Pipeline) and len(model) > 1
        return model[:-1].transform(matrix) if is_chained else matrix

    def _assess(
        self, grader: Any, queries: Any, test: Rows
    ) -> tuple[list[Record], dict[int, Record]]:
        """Return every row in short, and the worst in full."""
        rows: list[Record] = []
        worst: dict[int, Record] = {}
        for part in gen_batches(len(test), _ROWS_AT_ONCE):
            names = _take(self.names, test[part])
            found = grader.assess(
                queries[part], names=names, details=True, warn=False, **self.options
            )
            for row in found:
                if row["error"] is not None:
                    raise ValueError(f"{row['file']!r} cannot be graded: {row['error']}")
                rows.append({key: row[key] for key in _KEPT if key in row})
            worst = self.largest_errors(worst | dict(zip(test[part].tolist(), found, strict=True)))
        return rows, worst


def _take(values: Any, rows: Rows) -> Any:
    if hasattr(values, "iloc"):
        return values.iloc[rows]
    return values[rows] if isinstance(values, np.ndarray) else [values[row] for row in rows]


def _vectors(inputs: Any) -> Floats:
    return np.asarray([each.vector for each in inputs] if isinstance(inputs, list) else inputs)
