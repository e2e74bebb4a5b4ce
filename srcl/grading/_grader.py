"""All that a fitted model can be asked, the same for photographs and for rows of features."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils.validation import check_is_fitted

from srcl._common.checks import check_confidence
from srcl._runtime import one_blas_thread
from srcl.features._inputs import Inputs
from srcl.features._measurement import Measurement
from srcl.features._pictures import Picture, one_per_image
from srcl.features._warn import warn_user
from srcl.grading._caveats import UNLIKE_BATCH, is_unlike, model_caveats
from srcl.grading._coding import Coded, code
from srcl.grading._grades import (
    Classes,
    Limits,
    as_numbers,
    as_threshold,
    check_classes,
    class_grades,
    infer_classes,
    limits_of,
    nearest_class,
)
from srcl.grading._pipelines import can_explain, explain, unwrap
from srcl.grading._rows import Record, RowFormat
from srcl.grading.coding._distances import Floats
from srcl.grading.explanation import Explanation
from srcl.grading.tasks import Task
from srcl.grading.tuning._folds import Indices
from srcl.grading.uncertainty._adaptation import adapt_regressor
from srcl.grading.uncertainty._calibration import Calibration, Forecast, calibrate
from srcl.grading.uncertainty._held_out import HeldOut
from srcl.grading.uncertainty._neighbors import ReferenceSpace

Images = Iterable[Picture] | Iterable[Measurement]
Masks = Iterable[Picture | None] | None
Eyes = Iterable[str | None] | None

# Images are coded in parts, since each has a weight for every reference.
_MOST_IMAGES, _MOST_WEIGHTS = 256, 2**23
# Fewer grades than this, made without a model's answer in view, cannot back a 90% interval.
_FEWEST_BLIND = 9


class Graded(NamedTuple):
    measured: list[Measurement]  # Empty for rows of numbers, which are their own vectors.
    vectors: NDArray[Any]
    grades: Floats


class Grader(RegressorMixin, BaseEstimator):
    """A regressor and the calibration of its errors. A subclass says how images become vectors.

    Every method takes `images`, `masks` and `eyes` as the subclass's `fit` does.
    """

    classes: Classes
    n_jobs: int | None
    regressor_: Any
    calibration_: Calibration
    reference_grades_: Floats
    out_of_fold_grades_: Floats
    grade_classes_: list[Any] | None
    held_out_errors_: dict[str, float] | None = None
    looks_: Floats | None = None

    @one_blas_thread()
    def assess(
        self,
        images: Images,
        *,
        masks: Masks = None,
        eyes: Eyes = None,
        names: Iterable[Any] | None = None,
        confidence: float = 0.9,
        threshold: float | str | None = None,
        sensitivity: float | None = None,
        details: bool = False,
        count_cups: bool = False,
        other_camera: bool | None = None,
        warn: bool = True,
    ) -> list[Record]:
        """Return the rows that ``srcl grade`` starts from. A bad image spoils only its own.

        Parameters
        ----------
        images, masks, eyes
            As in `fit`.
        names : sequence of str, optional
            The column "file". By default an image's path, or else its position.
        confidence : float, default=0.9
            Of the interval from "low" to "high".
        threshold : float or str, optional
            Adds "probability", from `predict_exceedance`.
        sensitivity : float, optional
            Adds "refer", which is 1 where that probability reaches `referral_cut`.
        details : bool, default=False
            Adds the six heaviest references with their share of the weight, whether the image is
            itself a reference, and the outlines as points.
        count_cups : bool, default=False
            Where a measurement holds a drawn cup, give its ratio and rims in place of the model's.
        other_camera : bool, optional
            Images from another camera get no interval, and all are referred. By default these
            images decide, by `is_other_camera`; give it to assess one batch in parts.
        warn : bool, default=True
            Give `batch_warnings` as Python warnings. Those about one image are in its row.

        Returns
        -------
        list of dict
            Plain values under the same keys, so ``pandas.DataFrame(rows)`` works. A bad image has
            an "error", and None for its numbers. So has an "ungradable" one, with that reason.
        """
        form = RowFormat.of(
            self,
            confidence=confidence,
            threshold=threshold,
            sensitivity=sensitivity,
            details=details,
            count_cups=count_cups,
        )
        inputs = Inputs.of(images, masks, eyes)
        given = zip(one_per_image(names, "names", len(inputs)), inputs.names(), strict=True)
        labels = [default if name is None else str(name) for name, default in given]

        # What is measured already is not measured again. Coding weighs the references to give a
        # grade, and the forecast says how far a person's grade may lie from it.
        measured = self._codable(self._measure(inputs))
        if self._is_unlike(measured) if other_camera is None else other_camera:
            form = form.for_another_camera()
        rows = form.blank_rows(labels, measured)
        for positions, vectors in self._parts(measured):
            coded = self._code(vectors)
            forecast = self._forecast(vectors, coded.grades)
            values = form.values([measured[row] for row in positions], coded, forecast)
            for row, found in zip(positions, values, strict=True):
                rows[row] |= found

        if warn and rows:
            warn_user(*form.caveats, *self._framing_caveats(measured))
        return rows

    @one_blas_thread()
    def is_other_camera(self, images: Images, *, masks: Masks = None, eyes: Eyes = None) -> bool:
        """Tell whether 10 or more images differ as a whole from those that calibrated the model."""
        return self._is_unlike(self._fitted()._measure(Inputs.of(images, masks, eyes)))

    @one_blas_thread()
    def batch_warnings(
        self, images: Images, *, masks: Masks = None, eyes: Eyes = None, **options: Any
    ) -> list[str]:
        """Return what should be said once about these images as a whole.

        The model may be uncalibrated, or have too few references for the `confidence`, or for the
        `threshold` and `sensitivity`, which are as in `assess`. The images may be framed unlike
        the references or, if they are 10 or more, be unlike them. Bad images are passed over.
        """
        caveats = RowFormat.of(self, **options).caveats
        return caveats + self._batch_caveats(self._measure(Inputs.of(images, masks, eyes)))

    def predict(self, images: Images, *, masks: Masks = None, eyes: Eyes = None) -> Floats:
        """Return one decimal grade for each image."""
        return self._grade(images, masks, eyes).grades

    def predict_interval(
        self, images: Images, *, masks: Masks = None, eyes: Eyes = None, confidence: float = 0.9
    ) -> Floats:
        """Return, as two columns, the ends between which `confidence` of the manual grades lie.

        That holds on average over images like the references. They are the scale's ends, even if
        infinite, without calibration, with too few patients for the level (under 9 for 90%), for
        a batch from another camera, and for an ungradable image.
        """
        check_confidence(confidence)
        measured, vectors, grades = self._grade(images, masks, eyes)
        intervals = self.calibration_.intervals(self._forecast(vectors, grades), confidence)
        measured = measured or list(map(Measurement, vectors))
        is_foreign = self.calibration_.withholds and self._is_unlike(measured)
        intervals[[is_foreign or bool(item.ungradable) for item in measured]] = self._limits()
        return intervals

    def predict_exceedance(
        self, images: Images, threshold: float | str, *, masks: Masks = None, eyes: Eyes = None
    ) -> Floats:
        """Return the chance that each manual grade is `threshold`, a grade or a class, or more.

        Grades are pulled toward the common ones, so this finds many more high manual grades than
        comparing `predict` with the threshold does.
        """
        level = self._as_threshold(threshold)
        _, vectors, grades = self._grade(images, masks, eyes)
        return self.calibration_.exceedance(self._forecast(vectors, grades), level)

    def referral_cut(self, threshold: float | str, sensitivity: float = 0.9) -> float:
        """Return the `predict_exceedance` from which to refer, to find `sensitivity` of the cases.

        A case is an image whose manual grade is `threshold` or more. The cut comes from the
        references' held-out grades. If they hold too few cases to promise the sensitivity (under
        9 for 0.9) or the model is not calibrated, it warns, and the cut is 0.
        """
        level = self._as_threshold(threshold)
        cut = self.calibration_.referral_cut(level, sensitivity)
        warn_user(*model_caveats(self.calibration_, cut=cut))
        return cut.chance

    def predict_class(
        self, images: Images, *, masks: Masks = None, eyes: Eyes = None
    ) -> NDArray[Any]:
        """Return the entry of `grade_classes_` that is nearest to each grade."""
        self._check_classes()
        return self._nearest_classes(self._grade(images, masks, eyes).grades)

    def predict_class_probabilities(
        self, images: Images, *, masks: Masks = None, eyes: Eyes = None
    ) -> Floats:
        """Return the chance of each of `grade_classes_`, with one row for each image."""
        self._check_classes()
        return self.calibration_.class_probabilities(self._grade(images, masks, eyes).grades)

    @one_blas_thread()
    def explain(self, images: Images, *, masks: Masks = None, eyes: Eyes = None) -> Explanation:
        """Return the grades with the weight that each reference has in them."""
        if not can_explain(self._fitted().regressor_):
            name = type(unwrap(self.regressor_).core).__name__
            raise TypeError(f"{name} cannot explain its grades.")
        return explain(self.regressor_, self._grade(images, masks, eyes).vectors, self.n_jobs)

    def score(
        self,
        X: Images,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        masks: Masks = None,
        eyes: Eyes = None,
    ) -> float:
        """Return R squared for the images X, whose manual grades y may be names of classes."""
        predicted = self._grade(X, masks, eyes).grades
        manual = as_numbers(y, self.grade_classes_, "grades")
        return float(r2_score(manual, predicted, sample_weight=sample_weight))

    @property
    def calibrated_(self) -> bool:
        """False if the errors were not measured on real images, as for `srcl.starter`."""
        return self.calibration_.is_measured

    @property
    def draws_cups(self) -> bool:
        """Whether the model outlines the optic cup, and measures its rims."""
        return False

    @property
    def calibration_errors_(self) -> Floats:
        """The sorted absolute errors of the held-out grades."""
        return np.sort(np.abs(self.calibration_.held_out.predicted - self.calibration_.manual))

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "calibration_")

    @property
    def _task(self) -> Task:
        raise NotImplementedError

    def _measure(self, inputs: Inputs) -> list[Measurement]:
        """Return one measurement for each image, with an error if it is bad."""
        raise NotImplementedError

    def _grade(self, images: Any, masks: Masks, eyes: Eyes) -> Graded:
        """Return the images' measurements, vectors and grades, or raise if any image is bad."""
        raise NotImplementedError

    def _framing_caveats(self, measured: Sequence[Measurement]) -> list[str]:
        return []

    def _cups(self, measured: Sequence[Measurement], coded: Coded) -> list[Floats]:
        """Return each image's cup at its grade, if the model `draws_cups`."""
        raise NotImplementedError

    def _is_reference(self, vectors: NDArray[Any]) -> NDArray[np.bool_] | None:
        """Tell which images the model has learnt from, or return None if it cannot know."""
        return None if (space := self._space()) is None else space.match_references(vectors) >= 0

    def _calibrate(
        self,
        regressor: Any,
        grades: Floats,
        held_out: HeldOut,
        patients: Indices,
        classes: list[Any] | None,
        saw_model: Sequence[bool] = (),
    ) -> None:
        """Keep a fitted regressor, and learn its errors.

        `patients` has one for each held-out grade, and `saw_model` one for each last reference.
        """
        self.regressor_, self.reference_grades_, self.held_out_errors_ = regressor, grades, None
        self.out_of_fold_grades_ = held_out.by_reference(len(grades))
        self.grade_classes_ = check_classes(self.classes) or classes
        is_blind = ~np.isin(held_out.rows, len(grades) - len(saw_model) + np.flatnonzero(saw_model))
        is_measured = is_blind.all() or len(set(held_out.rows[is_blind])) >= _FEWEST_BLIND
        if is_measured:
            held_out = HeldOut(held_out.rows[is_blind], held_out.predicted[is_blind])
            patients = patients[is_blind]
        self.calibration_ = calibrate(
            held_out,
            grades,
            patients=patients,
            limits=self._limits(),
            space=self._space(),
            class_grades=class_grades(self.grade_classes_),
        )
        if not is_measured:
            self.calibration_ = replace(self.calibration_, is_measured=False)

    def _adapt(
        self,
        vectors: NDArray[Any],
        grades: Floats,
        groups: Indices | None,
        tuner: Any,
        saw_model: Sequence[bool] = (),
    ) -> Self:
        """Return a copy for these local references. `tuner` is an unfitted `SRCLRegressorCV`."""
        regressor, held_out, patients, errors = adapt_regressor(
            self.regressor_,
            self.reference_grades_,
            self.out_of_fold_grades_,
            vectors,
            grades,
            groups=groups,
            limits=self._limits(),
            tuner=tuner,
            is_blind=~np.isin(np.arange(len(grades)), np.flatnonzero(saw_model)),
        )
        classes = infer_classes(grades, self.grade_classes_ if self.classes is None else None)
        adapted = copy.copy(self)
        adapted._calibrate(
            regressor, regressor.reference_grades_, held_out, patients, classes, saw_model
        )
        adapted.held_out_errors_ = errors
        return adapted

    def _fitted(self) -> Self:
        check_is_fitted(self)
        return self

    def _limits(self) -> Limits:
        return limits_of(check_classes(self.classes), self._task.grade_range)

    def _space(self) -> ReferenceSpace | None:
        return ReferenceSpace.of(self.regressor_)

    def _codable(self, measured: list[Measurement]) -> list[Measurement]:
        steps, core, _ = unwrap(self.regressor_)
        if steps or not can_explain(core) or not core.__sklearn_tags__().input_tags.positive_only:
            return measured
        error = "a feature is below 0, but distance='chi2' takes no negative value"
        return [
            replace(m, vector=None, error=error)
            if m.vector is not None and m.vector.min() < 0
            else m
            for m in measured
        ]

    def _parts(self, measured: Sequence[Measurement]) -> Iterator[tuple[list[int], NDArray[Any]]]:
        """Yield the positions and the vectors of the usable images, a few at a time."""
        usable = [row for row, item in enumerate(measured) if item.error is None]
        size = min(max(_MOST_WEIGHTS // len(self.reference_grades_), 1), _MOST_IMAGES)
        for part in (usable[start : start + size] for start in range(0, len(usable), size)):
            yield part, np.array([measured[row].vector for row in part])

    def _code(self, vectors: NDArray[Any]) -> Coded:
        return code(self.regressor_, vectors, self._limits(), self.n_jobs)

    @one_blas_thread()
    def _forecast(self, vectors: NDArray[Any], grades: Floats) -> Forecast:
        return self.calibration_.forecast(grades, vectors, self._space())

    def _batch_caveats(self, measured: Sequence[Measurement]) -> list[str]:
        return self._framing_caveats(measured) + [UNLIKE_BATCH] * self._is_unlike(measured)

    @one_blas_thread()
    def _is_unlike(self, measured: Sequence[Measurement]) -> bool:
        return self.calibrated_ and is_unlike(
            measured, self._space(), self.looks_, self.calibration_.patient_size
        )

    def _as_threshold(self, threshold: float | str) -> float:
        if not self._fitted().calibration_.gives_chances:
            raise ValueError(
                "Chances need a model that knows its errors: fit SRCLRegressorCV or ImageGrader "
                "on two references or more."
            )
        # A model of format 1 may hold grades that its task now refuses.
        (low, high), known = self._limits(), self.reference_grades_
        limits = min(low, known.min()), max(high, known.max())
        level = as_threshold(threshold, self.grade_classes_, limits)
        return level if level > limits[0] else -np.inf

    def _check_classes(self) -> Floats:
        if (values := self._fitted().calibration_.class_grades) is None:
            raise ValueError(
                "This model has no classes. Fit it on whole-number grades, or with classes=."
            )
        return values

    def _nearest_classes(self, grades: Floats) -> NDArray[Any]:
        positions = nearest_class(grades, self._check_classes())
        return np.asarray(np.array(self.grade_classes_)[positions])
