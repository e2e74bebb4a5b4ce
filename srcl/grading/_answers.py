"""All that a fitted `ImageGrader` can be asked about photographs."""

import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from srcl._common.checks import check_confidence
from srcl._common.rounding import ceiling
from srcl._runtime import one_blas_thread
from srcl.features._base import Measurement, stack_vectors
from srcl.features._pictures import Picture, is_path
from srcl.grading._assessor import Assessor, GradedPart
from srcl.grading._photographs import Photographs, with_framing_warning
from srcl.grading._pipelines import unwrap
from srcl.grading._rows import RowMaker, name_rows
from srcl.grading._warn import warn_user
from srcl.grading.coding._distances import Floats
from srcl.grading.cups._outlines import Outlines, outline
from srcl.grading.explanation import Explanation
from srcl.grading.tasks import TASKS

Images = Iterable[Picture] | Iterable[Measurement]
Masks = Iterable[Picture | None] | None
Eyes = Iterable[str | None] | None


class AnswersMixin:
    """The methods of `ImageGrader` that change nothing in it."""

    task: str
    n_jobs: int | None
    features_: Any
    regressor_: Any
    framings_: list[str]
    reference_cups_: Floats | None

    @one_blas_thread()
    def measure(
        self,
        images: Images,
        *,
        masks: Masks = None,
        cups: Masks = None,
        eyes: Eyes = None,
        pictures: bool = False,
    ) -> list[Measurement]:
        """Read each image once, for any number of later calls. A bad image never raises.

        Parameters
        ----------
        images, masks, eyes
            As in `fit`.
        cups : sequence of arrays, paths or None, optional
            For images that will be references. For masks with two levels, pass them again here.
        pictures : bool, default=False
            Also keep small pictures, for a report.

        Returns
        -------
        list of srcl.features.Measurement
            That of a bad image has an `error`.

        Examples
        --------
        >>> import srcl
        >>> known = srcl.datasets.make_discs(10, size=64, random_state=0)
        >>> grader = srcl.ImageGrader("disc").fit(known.images, known.grades, masks=known.masks)
        >>> grader.measure(["absent.png"])[0].error
        'No such file or directory'
        """
        given = Photographs.given(images, masks, eyes, cups)
        return given.measure(self._fitted_features(), self.n_jobs, pictures=pictures)

    def predict(self, images: Images, *, masks: Masks = None, eyes: Eyes = None) -> Floats:
        """Return one decimal grade for each image.

        Parameters
        ----------
        images, masks, eyes
            As in `fit`.

        Returns
        -------
        ndarray of shape (n_images,)

        Examples
        --------
        >>> import srcl
        >>> known = srcl.datasets.make_discs(10, size=64, random_state=0)
        >>> grader = srcl.ImageGrader("disc").fit(known.images, known.grades, masks=known.masks)
        >>> grader.predict(known.images[:2], masks=known.masks[:2]).shape
        (2,)
        """
        return self._answer(images, masks, eyes, lambda graded: graded.grades)

    def predict_integral(
        self, images: Images, *, masks: Masks = None, eyes: Eyes = None
    ) -> NDArray[np.int64]:
        """Return the ceiling of each grade, which is how cataract protocols report it.

        Parameters
        ----------
        images, masks, eyes
            As in `fit`.

        Returns
        -------
        ndarray of int, shape (n_images,)

        Examples
        --------
        >>> import srcl
        >>> known = srcl.datasets.make_discs(10, size=64, random_state=0)
        >>> grader = srcl.ImageGrader("disc").fit(known.images, known.grades, masks=known.masks)
        >>> grader.predict_integral(known.images[:2], masks=known.masks[:2])
        array([1, 1])
        """
        return self._answer(images, masks, eyes, lambda g: ceiling(g.grades).astype(np.int64))

    def predict_class(
        self, images: Images, *, masks: Masks = None, eyes: Eyes = None
    ) -> NDArray[Any]:
        """Return the entry of `grade_classes_` that is nearest to each grade.

        Parameters
        ----------
        images, masks, eyes
            As in `fit`.

        Returns
        -------
        ndarray of shape (n_images,)

        Examples
        --------
        >>> import numpy as np
        >>> import srcl
        >>> known = srcl.datasets.make_discs(10, size=64, random_state=0)
        >>> sizes = np.where(known.grades > 0.55, "large", "small")
        >>> grader = srcl.ImageGrader("disc", classes=["small", "large"])
        >>> grader = grader.fit(known.images, sizes, masks=known.masks)
        >>> grader.predict_class(known.images[:2], masks=known.masks[:2]) == sizes[:2]
        array([ True,  True])
        """
        (assessor := self._assessor()).check_classes()
        return self._answer(images, masks, eyes, assessor.nearest_classes)

    def predict_class_probabilities(
        self, images: Images, *, masks: Masks = None, eyes: Eyes = None
    ) -> Floats:
        """Return the chance of each of `grade_classes_`.

        Parameters
        ----------
        images, masks, eyes
            As in `fit`.

        Returns
        -------
        ndarray of shape (n_images, n_classes)

        Examples
        --------
        >>> import numpy as np
        >>> import srcl
        >>> known = srcl.datasets.make_discs(10, size=64, random_state=0)
        >>> sizes = np.where(known.grades > 0.55, "large", "small")
        >>> grader = srcl.ImageGrader("disc", classes=["small", "large"])
        >>> grader = grader.fit(known.images, sizes, masks=known.masks)
        >>> grader.predict_class_probabilities(known.images[:2], masks=known.masks[:2]).shape
        (2, 2)
        """
        (assessor := self._assessor()).check_classes()
        return self._answer(images, masks, eyes, assessor.class_probabilities)

    def predict_interval(
        self, images: Images, *, masks: Masks = None, eyes: Eyes = None, confidence: float = 0.9
    ) -> Floats:
        """Return the ends between which `confidence` of the manual grades should lie.

        A model that is not calibrated gives the whole range of the grade.

        Parameters
        ----------
        images, masks, eyes
            As in `fit`.
        confidence : float, default=0.9

        Returns
        -------
        ndarray of shape (n_images, 2)

        Examples
        --------
        >>> import srcl
        >>> known = srcl.datasets.make_discs(10, size=64, random_state=0)
        >>> grader = srcl.ImageGrader("disc").fit(known.images, known.grades, masks=known.masks)
        >>> grader.predict_interval(known.images[:2], masks=known.masks[:2]).shape
        (2, 2)
        """
        check_confidence(confidence)
        assessor = self._assessor()
        return self._answer(images, masks, eyes, lambda g: assessor.intervals(g, confidence))

    def predict_exceedance(
        self, images: Images, threshold: float | str, *, masks: Masks = None, eyes: Eyes = None
    ) -> Floats:
        """Return the chance that each image's manual grade is `threshold` or more.

        Grades are pulled toward the common ones, so this finds many more high manual grades than
        comparing `predict` with the threshold does.

        Parameters
        ----------
        images, masks, eyes
            As in `fit`.
        threshold : float or str
            A grade, or the name of a class.

        Returns
        -------
        ndarray of shape (n_images,)

        Examples
        --------
        >>> from srcl import ImageGrader
        >>> from srcl.datasets import make_discs
        >>> known = make_discs(30, size=64, random_state=0)
        >>> grader = ImageGrader("disc").fit(known.images, known.grades, masks=known.masks)
        >>> rows = [known.grades.argmin(), known.grades.argmax()]
        >>> grader.predict_exceedance(known.images[rows], 0.55, masks=known.masks[rows]).round()
        array([0., 1.])
        """
        assessor = self._assessor()
        level = assessor.check_threshold(threshold)
        return self._answer(images, masks, eyes, lambda g: assessor.exceedance(g, level))

    def referral_cut(self, threshold: float | str, sensitivity: float = 0.9) -> float:
        """Return the chance from which to refer, so as to find `sensitivity` of the cases.

        A case is an image whose manual grade is `threshold` or more. The cut comes from the
        references' held-out grades, and is compared with `predict_exceedance`. It warns if the
        references hold too few cases to promise the sensitivity: under 9 for 0.9.

        Parameters
        ----------
        threshold : float or str
            A grade, or the name of a class.
        sensitivity : float, default=0.9
            The share of the cases to find.

        Returns
        -------
        float

        Examples
        --------
        >>> import srcl
        >>> known = srcl.datasets.make_discs(10, size=64, random_state=0)
        >>> grader = srcl.ImageGrader("disc").fit(known.images, known.grades, masks=known.masks)
        >>> 0 <= grader.referral_cut(0.5, sensitivity=0.5) <= 1
        True
        """
        assessor = self._assessor()
        cut = assessor.referral_cut(threshold, sensitivity)
        if not assessor.calibrated:
            warn_user(
                "This model is not calibrated for this camera, so the cut's sensitivity is unknown."
            )
        return cut

    @one_blas_thread()
    def predict_outlines(
        self, images: Images, *, masks: Masks = None, eyes: Eyes = None
    ) -> list[Outlines]:
        """Return each image's disc and cup. The model must have been fitted with cups.

        The cup is the references' cups under the weights that gave the grade, and its height
        agrees with that grade.

        Parameters
        ----------
        images, masks, eyes
            As in `fit`.

        Returns
        -------
        list of Outlines

        Examples
        --------
        >>> from srcl import ImageGrader
        >>> from srcl.datasets import make_discs
        >>> known = make_discs(12, size=64, random_state=0)
        >>> grader = ImageGrader("disc").fit(known.images, None, masks=known.masks, cups=known.cups)
        >>> [found] = grader.predict_outlines(known.images[:1], masks=known.masks[:1])
        >>> found.cup.shape, bool(found.disc[found.cup].all())
        ((64, 64), True)
        """
        check_is_fitted(self)
        if (cups := self.reference_cups_) is None:
            raise ValueError("This model has no cups to draw from. Fit or adapt it with cups=.")
        given = Photographs.given(images, masks, eyes)
        measured = given.measure(self.features_, self.n_jobs)
        found = self._answer_measured(
            given, measured, lambda graded: np.column_stack([graded.grades, graded.cups(cups)])
        )
        return [
            outline(row[1:], row[0], item.frame, each.mask)  # type: ignore[arg-type]
            for row, item, each in zip(found, measured, given.inputs, strict=True)
        ]

    @one_blas_thread()
    def explain(self, images: Images, *, masks: Masks = None, eyes: Eyes = None) -> Explanation:
        """Return the grades with the weight that each reference has in them.

        Parameters
        ----------
        images, masks, eyes
            As in `fit`.

        Returns
        -------
        Explanation

        Examples
        --------
        >>> import srcl
        >>> known = srcl.datasets.make_discs(10, size=64, random_state=0)
        >>> grader = srcl.ImageGrader("disc").fit(known.images, known.grades, masks=known.masks)
        >>> grader.explain(known.images[:2], masks=known.masks[:2]).weights.shape
        (2, 10)
        """
        if not (assessor := self._assessor()).can_explain:
            raise TypeError(
                f"{type(unwrap(self.regressor_).core).__name__} cannot explain its grades."
            )
        given = Photographs.given(images, masks, eyes)
        measured = given.measure(self.features_, self.n_jobs)
        explanation = assessor.explain(given.stack(measured))
        graded = GradedPart(explanation.grades, explanation)
        self._warn(given, measured, [graded.notes(index) for index in range(len(given))])
        return explanation

    @one_blas_thread()
    def assess(
        self,
        images: Images,
        *,
        masks: Masks = None,
        eyes: Eyes = None,
        names: ArrayLike | None = None,
        confidence: float = 0.9,
        threshold: float | str | None = None,
        sensitivity: float | None = None,
        details: bool = False,
        warn: bool = True,
    ) -> list[dict[str, Any]]:
        """Return the rows that ``srcl grade`` writes. A bad image spoils only its own.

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
        warn : bool, default=True
            Give `batch_warnings` as Python warnings. Those about one image are in its row.

        Returns
        -------
        list of dict
            Plain values under the same keys, so ``pandas.DataFrame(rows)`` works. A bad image has
            an "error", and None for its numbers.

        Examples
        --------
        >>> from srcl import ImageGrader
        >>> from srcl.datasets import make_discs
        >>> known = make_discs(12, size=64, random_state=0)
        >>> grader = ImageGrader("disc").fit(known.images, known.grades, masks=known.masks)
        >>> good, bad = grader.assess([known.images[0], "absent.png"], masks=known.masks[:2])
        >>> good["low"] <= good["grade"] <= good["high"], bad["error"]
        (True, 'No such file or directory')
        """
        maker = RowMaker(self._assessor(), TASKS[self.task], self.reference_cups_).with_options(
            confidence=confidence,
            threshold=threshold,
            sensitivity=sensitivity,
            details=details,
            warn=warn,
        )
        if not len(images := _listed(images)):
            return []
        given = Photographs.given(images, masks, eyes)
        defaults = [os.fspath(each) if is_path(each) else i for i, each in enumerate(given.images)]
        labels = name_rows(names, defaults)
        measured = given.measure(self.features_, self.n_jobs)
        rows = maker.rows([with_framing_warning(m, self.framings_) for m in measured], labels)
        for message in self.batch_warnings(measured) if warn else ():
            warn_user(message)
        return rows

    @one_blas_thread()
    def batch_warnings(
        self, images: Images, *, masks: Masks = None, eyes: Eyes = None
    ) -> list[str]:
        """Return what should be said once about these images as a whole.

        There are two such warnings: the model is not calibrated, or a batch of 10 or more images
        is unlike the references. Bad images are passed over.

        Parameters
        ----------
        images, masks, eyes
            As in `fit`.

        Returns
        -------
        list of str

        Examples
        --------
        >>> import srcl
        >>> known = srcl.datasets.make_discs(10, size=64, random_state=0)
        >>> grader = srcl.ImageGrader("disc").fit(known.images, known.grades, masks=known.masks)
        >>> grader.batch_warnings(known.images, masks=known.masks)
        []
        """
        assessor, images = self._assessor(), _listed(images)
        measured = self.measure(images, masks=masks, eyes=eyes) if len(images) else []
        return assessor.batch_warnings([item.vector for item in measured if item.error is None])

    def _assessor(self) -> Assessor:
        raise NotImplementedError

    def _fitted_features(self) -> Any:
        if not hasattr(self, "features_"):
            raise NotFittedError("Call fit or fit_features on this ImageGrader first.")
        return self.features_

    @one_blas_thread()
    def _answer(
        self, images: Images, masks: Masks, eyes: Eyes, ask: Callable[[GradedPart], NDArray[Any]]
    ) -> NDArray[Any]:
        check_is_fitted(self)
        given = Photographs.given(images, masks, eyes)
        return self._answer_measured(given, given.measure(self.features_, self.n_jobs), ask)

    def _answer_measured(
        self,
        given: Photographs,
        measured: list[Measurement],
        ask: Callable[[GradedPart], NDArray[Any]],
    ) -> NDArray[Any]:
        answers, notes = [], []
        for graded in self._assessor().grade(given.stack(measured)):
            answers.append(ask(graded))
            notes += [graded.notes(index) for index in range(len(graded.grades))]
        self._warn(given, measured, notes)
        return np.concatenate(answers)

    def _warn(
        self, given: Photographs, measured: list[Measurement], notes: list[list[str]]
    ) -> None:
        """Say what `assess` puts in its rows, and what it says of the batch."""
        framed = (with_framing_warning(item, self.framings_) for item in measured)
        noted = [replace(m, warnings=(*m.warnings, *n)) for m, n in zip(framed, notes, strict=True)]
        stack_vectors(noted, given.images)
        for message in self.batch_warnings(measured):
            warn_user(message)


def _listed(images: Any) -> Any:
    """Return the images as something with a length. What is no list is refused later."""
    if is_path(images) or not isinstance(images, Iterable):
        raise TypeError("images must be a list of arrays or paths; put a single image in a list.")
    return images if isinstance(images, Sequence | np.ndarray) else list(images)
