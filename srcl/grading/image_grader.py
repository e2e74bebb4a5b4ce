"""From photographs to grades: features and a regressor as one estimator."""

import copy
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

from srcl._common.checks import as_group_codes, check_choice
from srcl._runtime import effective_n_jobs, one_blas_thread
from srcl.features import DiscFeatures
from srcl.features._base import Measurement, stack_vectors
from srcl.grading._answers import AnswersMixin, Eyes, Images, Masks
from srcl.grading._assessor import Assessor
from srcl.grading._grades import (
    Classes,
    Limits,
    as_numbers,
    check_classes,
    class_grades,
    infer_classes,
    limits_of,
)
from srcl.grading._photographs import (
    Photographs,
    complete_grades,
    stack_cups,
)
from srcl.grading._pipelines import fit_with_groups
from srcl.grading.coding._distances import Floats
from srcl.grading.regressor_cv import SRCLRegressorCV
from srcl.grading.tasks import TASKS
from srcl.grading.tuning._folds import Indices, TuningFold, make_folds
from srcl.grading.uncertainty._adaptation import adapt_regressor, check_enough_grades
from srcl.grading.uncertainty._calibration import absolute_errors, calibrate, calibrate_format_1
from srcl.grading.uncertainty._held_out import HeldOut, grade_fold, tuner_of
from srcl.grading.uncertainty._neighbors import ReferenceSpace

__all__ = ["ImageGrader"]

_CALIBRATION_FOLDS = 5


class ImageGrader(AnswersMixin, RegressorMixin, BaseEstimator):
    """Grade photographs from graded examples.

    Images are arrays or paths. Files are read one at a time on each thread, and only their
    feature vectors are kept. Wherever images are taken, the results of `measure` will do.

    Parameters
    ----------
    task : {"disc", "lens", "texture"}, default="texture"
        Chooses the default features: `DiscFeatures` for the cup-to-disc ratio of a fundus
        photograph, `LensFeatures` for cataract in a slit-lamp photograph, `BagOfWords` otherwise.
    features : transformer, optional
        Any scikit-learn transformer from a sequence of images to rows of numbers. It gets the
        grades only if it cannot be fitted without them, and is then fitted again in each of five
        folds, so that the intervals stay honest.
    regressor : estimator, optional
        `SRCLRegressorCV` by default. Any scikit-learn regressor will do, though `explain` needs
        one of this package's, alone or at the end of a pipeline or a search.
    classes : sequence of str or of numbers, optional
        Ordinal classes, from lowest to highest. Names stand for the grades 0, 1, 2 and so on.
        Without it, grades that are all whole numbers, of 12 values at most, are taken as classes.
    n_jobs : int, optional
        Threads; -1 uses all cores. The grades do not depend on it.
    random_state : int, RandomState or None, default=0
        Seeds the folds and the default features.

    Attributes
    ----------
    features_, regressor_ : estimator
        The fitted copies.
    reference_grades_ : ndarray of shape (n_references,)
    out_of_fold_grades_ : ndarray of shape (n_references,)
        Each reference's grade from the other folds; NaN past a sample of 1,000.
    calibration_errors_ : ndarray
        The sorted absolute errors of the held-out grades.
    calibrated_ : bool
        False if the errors were not measured on real photographs, as for `srcl.starter`.
    grade_classes_ : list or None
    class_grades_ : ndarray or None
        The grade that stands for each class.
    reference_cups_ : ndarray of shape (n_references, 28) or None
        Each reference's cup in the frame of its disc, or zeros. None if none was given.
    framings_ : list of str
        How the references' regions were chosen. An image framed otherwise gets a warning.

    References
    ----------
    J. Cheng, "Sparse Range-constrained Learning and Its Application for Medical
    Image Grading", 2018.

    Examples
    --------
    >>> from srcl import ImageGrader
    >>> from srcl.datasets import make_discs
    >>> known, new = make_discs(20, random_state=0), make_discs(5, random_state=1)
    >>> grader = ImageGrader("disc").fit(known.images, known.grades, masks=known.masks)
    >>> grades = grader.predict(new.images, masks=new.masks)
    >>> bool(abs(grades - new.grades).mean() < 0.06)
    True
    """

    def __init__(
        self,
        task: str = "texture",
        *,
        features: Any = None,
        regressor: Any = None,
        classes: Classes = None,
        n_jobs: int | None = None,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.task = task
        self.features = features
        self.regressor = regressor
        self.classes = classes
        self.n_jobs = n_jobs
        self.random_state = random_state

    @one_blas_thread()
    def fit(
        self,
        images: Images,
        grades: ArrayLike | None,
        *,
        masks: Masks = None,
        cups: Masks = None,
        groups: ArrayLike | None = None,
        eyes: Eyes = None,
    ) -> Self:
        """Take the images as references.

        Parameters
        ----------
        images : sequence of arrays or paths
            Grey or RGB, of any size.
        grades : array-like of shape (n_images,) or None
            Numbers, or the names of `classes`. Where there is none, the cup gives the ratio.
        masks : sequence of arrays, paths or None, optional
            The disc, lens or textured region of each image; None leaves it to be found.
        cups : sequence of arrays, paths or None, optional
            The optic cup of each image, for `predict_outlines`. By default it is the inner level
            of a disc's mask that has two. The features never see it.
        groups : array-like of shape (n_images,), optional
            The patient of each image. Without it, one eye is graded from the other while tuning,
            and the intervals come out too narrow.
        eyes : sequence of str or None, optional
            "right" or "left" ("OD", "OS", "R", "L"); None leaves it to be found.

        Returns
        -------
        self

        Raises
        ------
        ValueError
            If any image or grade cannot be used. The message lists them, each with its cause.

        Examples
        --------
        >>> import srcl
        >>> known = srcl.datasets.make_discs(10, size=64, random_state=0)
        >>> grader = srcl.ImageGrader("disc").fit(known.images, known.grades, masks=known.masks)
        >>> len(grader.reference_grades_)
        10
        """
        given = Photographs.given(images, masks, eyes, cups)
        values, codes = self._check_labels(given, grades, groups)
        # A failed fit must not leave new features beside an old regressor.
        fitted, saw_grades = clone(self), False
        if given.are_measured:
            fitted.features_ = self._fitted_features()
        else:
            fitted.features_, saw_grades = given.fit_features(
                fitted._new_features(), values, self.n_jobs
            )
        measured, vectors, values = fitted._read_references(given, grades)
        fitted.regressor_ = fit_with_groups(fitted._new_regressor(), vectors, values, codes)
        fitted.reference_grades_, fitted.reference_cups_ = values, stack_cups(measured)
        tuner = None if saw_grades else tuner_of(fitted.regressor_)
        if tuner is None:
            held_out = fitted._hold_out(vectors, codes, given if saw_grades else None)
        else:
            held_out = tuner.calibration_.held_out
        fitted._calibrate(held_out, measured, codes, infer_classes(values))
        if tuner is not None:
            fitted.out_of_fold_grades_ = tuner.out_of_fold_grades_
        self.__dict__.update({k: value for k, value in vars(fitted).items() if k.endswith("_")})
        return self

    @one_blas_thread()
    def adapt(
        self,
        images: Images,
        grades: ArrayLike | None,
        *,
        masks: Masks = None,
        cups: Masks = None,
        groups: ArrayLike | None = None,
        eyes: Eyes = None,
    ) -> Self:
        """Return a new grader for the camera and the graders that these images come from.

        It blends this model, put on the local scale, with a model of the local grades alone, by
        their held-out errors. Its intervals and chances come from those errors only, so take the
        images as they come, not the clearest ones. This grader is unchanged.

        Parameters
        ----------
        images, grades, masks, cups, groups, eyes
            As in `fit`, for 10 images or more.

        Returns
        -------
        ImageGrader
            Its references are this one's, with their grades on the local scale, then the new.

        Examples
        --------
        >>> from srcl import ImageGrader
        >>> from srcl.datasets import make_discs
        >>> old, local = make_discs(20, size=64, random_state=0), make_discs(12, size=64)
        >>> grader = ImageGrader("disc").fit(old.images, old.grades, masks=old.masks)
        >>> len(grader.adapt(local.images, local.grades, masks=local.masks).reference_grades_)
        32
        """
        check_is_fitted(self)
        given = Photographs.given(images, masks, eyes, cups)
        check_enough_grades(len(given))
        _, codes = self._check_labels(given, grades, groups)
        measured, vectors, values = self._read_references(given, grades)
        adapted, n_earlier = copy.copy(self), len(self.reference_grades_)
        adapted.regressor_, held_out = adapt_regressor(
            self.regressor_,
            self.reference_grades_,
            self.out_of_fold_grades_,
            vectors,
            values,
            groups=codes,
            limits=self._limits(),
            tuner=self._default_regressor(),
        )
        adapted.reference_grades_ = adapted.regressor_.reference_grades_
        adapted.reference_cups_ = stack_cups(measured, self.reference_cups_, n_earlier)
        earlier = self.grade_classes_ if self.classes is None else None
        adapted._calibrate(held_out, measured, codes, infer_classes(values, earlier))
        return adapted

    @one_blas_thread()
    def fit_features(self, images: Images, *, masks: Masks = None, eyes: Eyes = None) -> Self:
        """Fit `features_` alone, so that `measure` can read the references one at a time.

        Images that cannot be used are passed over, and any earlier fit is forgotten.

        Parameters
        ----------
        images, masks, eyes
            As in `fit`.

        Returns
        -------
        self

        Examples
        --------
        >>> from srcl import ImageGrader
        >>> from srcl.datasets import make_discs
        >>> known = make_discs(8, size=64, random_state=0)
        >>> grader = ImageGrader("disc").fit_features(known.images, masks=known.masks)
        >>> measured = grader.measure(known.images, masks=known.masks)
        >>> grader.fit(measured[:6], known.grades[:6]).predict(measured[6:]).shape
        (2,)
        """
        given = Photographs.given(images, masks, eyes)
        features, _ = given.fit_features(self._new_features(), None, self.n_jobs)
        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)
        self.features_, self.framings_ = features, []
        return self

    def score(
        self,
        images: Images,
        grades: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        masks: Masks = None,
        eyes: Eyes = None,
    ) -> float:
        """Return R squared, as scikit-learn's regressors do.

        Parameters
        ----------
        images, grades, masks, eyes
            As in `fit`.
        sample_weight : array-like of shape (n_images,), optional

        Returns
        -------
        float

        Examples
        --------
        >>> import srcl
        >>> known = srcl.datasets.make_discs(10, size=64, random_state=0)
        >>> grader = srcl.ImageGrader("disc").fit(known.images, known.grades, masks=known.masks)
        >>> grader.score(known.images, known.grades, masks=known.masks) > 0.9
        True
        """
        from sklearn.metrics import r2_score  # Slow to import, and grading never needs it.

        predicted = self.predict(images, masks=masks, eyes=eyes)
        manual = as_numbers(grades, self.grade_classes_, "grades")
        return float(r2_score(manual, predicted, sample_weight=sample_weight))

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "regressor_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.input_tags.three_d_array = False, True
        return tags

    def _limits(self) -> Limits:
        task = TASKS[check_choice(self.task, "task", tuple(TASKS))]
        return limits_of(check_classes(self.classes), task.grade_range)

    def _takes_cups(self) -> bool:
        return TASKS[self.task].has_disc and self.classes is None

    def _check_labels(
        self, given: Photographs, grades: Any, groups: Any
    ) -> tuple[Floats | None, Indices | None]:
        """Refuse bad grades and groups before any image is read. Return the grades if all given."""
        limits = self._limits()
        numbers = as_numbers(grades, check_classes(self.classes), "grades")
        has_cups = self._takes_cups()
        if not has_cups and any(cup is not None for cup in given.cups):
            raise ValueError("cups go with task='disc', whose grade is a ratio and not a class.")
        may_come = [has_cups and (given.are_measured or i.mask is not None) for i in given.inputs]
        stand_ins = [limits[0] if is_coming else None for is_coming in may_come]
        values = complete_grades(numbers, stand_ins, limits, len(given))
        codes = None if groups is None else as_group_codes(groups, len(given))
        is_whole = grades is not None and np.array_equal(values, np.ravel(np.array(numbers, float)))
        return values if is_whole else None, codes

    def _read_references(
        self, given: Photographs, grades: Any
    ) -> tuple[list[Measurement], NDArray[Any], Floats]:
        if self._takes_cups() and isinstance(self.features_, DiscFeatures):
            given = given.with_cups_in_masks()
        measured = given.measure(self.features_, self.n_jobs)
        vectors = (
            given.stack(measured) if given.are_measured else stack_vectors(measured, given.images)
        )
        numbers = as_numbers(grades, check_classes(self.classes), "grades")
        ratios = (item.cup_ratio for item in measured)
        return measured, vectors, complete_grades(numbers, ratios, self._limits(), len(given))

    def _new_features(self) -> Any:
        task = TASKS[check_choice(self.task, "task", tuple(TASKS))]
        effective_n_jobs(self.n_jobs)
        return task.make_features(self.random_state) if self.features is None else self.features

    def _new_regressor(self) -> Any:
        return self._default_regressor() if self.regressor is None else clone(self.regressor)

    def _default_regressor(self) -> SRCLRegressorCV:
        is_pixels = isinstance(self.features_, DiscFeatures) and self.features_.kind == "pixels"
        return SRCLRegressorCV(
            distance="surface" if is_pixels else "euclidean",
            n_jobs=self.n_jobs,
            random_state=self.random_state,
        )

    def _hold_out(
        self, vectors: NDArray[Any], groups: Indices | None, refit_on: Photographs | None
    ) -> HeldOut:
        """Features that saw a grade flatter its error, so those are fitted again in each fold."""
        grades, random = self.reference_grades_, check_random_state(self.random_state)
        folds: list[TuningFold] = []
        if len(grades) > 1:
            folds = make_folds(_CALIBRATION_FOLDS, grades[:, None], grades, groups, random)
        predicted = []
        for fold in folds:
            if refit_on is not None:
                known = refit_on.take(fold.train)
                features, _ = known.fit_features(self.features, grades[fold.train], self.n_jobs)
                vectors = refit_on.stack(refit_on.measure(features, self.n_jobs))
            predicted.append(grade_fold(self._new_regressor(), fold, vectors, grades, groups))
        return HeldOut.from_folds(folds, predicted)

    def _calibrate(
        self,
        held_out: HeldOut,
        measured: Sequence[Measurement],
        groups: Indices | None,
        inferred_classes: list[Any] | None,
    ) -> None:
        grades = self.reference_grades_
        self._adopt_classes(check_classes(self.classes) or inferred_classes)
        self.framings_ = sorted({item.framing for item in measured if item.framing})
        self.out_of_fold_grades_ = held_out.by_reference(len(grades))
        self.calibration_errors_ = absolute_errors(held_out, grades)
        self.calibration_ = calibrate(
            held_out,
            grades,
            limits=self._limits(),
            space=ReferenceSpace.of(self.regressor_),
            groups=groups,
            class_grades=self.class_grades_,
        )
        self.calibrated_ = True

    def _adopt_classes(self, classes: list[Any] | None) -> None:
        self.grade_classes_, self.class_grades_ = classes, class_grades(classes)

    def _restore(self) -> None:
        """Complete a model that was saved in format 1."""
        if hasattr(self, "regressor_") and not hasattr(self, "calibration_"):
            self._adopt_classes(infer_classes(self.reference_grades_))
            self.calibration_ = calibrate_format_1(self)
            self.calibrated_, self.reference_cups_ = True, None

    def _assessor(self) -> Assessor:
        check_is_fitted(self)
        regressor = self.regressor_
        if self.regressor is None:  # It follows today's `n_jobs`, which may be new since `fit`.
            regressor = copy.copy(regressor).set_params(n_jobs=self.n_jobs)
        # A format 1 model may hold grades that its task now refuses.
        low, high = self._limits()
        limits = min(low, self.reference_grades_.min()), max(high, self.reference_grades_.max())
        return Assessor(regressor, self.calibration_, self.grade_classes_, limits, self.calibrated_)
