"""From photographs to grades: features and a regressor as one estimator."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags, check_random_state

from srcl._common.checks import as_group_codes, check_choice
from srcl._common.rounding import ceiling
from srcl._runtime import effective_n_jobs, one_blas_thread, run_tasks
from srcl.features import DiscFeatures, EmbeddingFeatures
from srcl.features._inputs import Inputs
from srcl.features._measurement import Measurement
from srcl.features._measuring import fit_features, measure
from srcl.features._warn import warn_user
from srcl.grading._caveats import framing_caveats, guessing_caveats, model_caveats
from srcl.grading._coding import Coded
from srcl.grading._copies import count_once, find_copies, join_groups
from srcl.grading._finetuning import Examples, check_can_finetune, fine_tune
from srcl.grading._grader import Eyes, Graded, Grader, Images, Masks
from srcl.grading._grades import Classes, as_numbers, check_classes, complete_grades, infer_classes
from srcl.grading._guide import guided_coder
from srcl.grading._pipelines import UNSUPERVISED, can_explain, fit_with_groups, unwrap, with_threads
from srcl.grading.coding._distances import Floats
from srcl.grading.cups._drawn import with_cup
from srcl.grading.cups._outlines import Outlines, cup_at_grade, outline, usual_correction
from srcl.grading.regressor_cv import SRCLRegressorCV
from srcl.grading.tasks import TASKS, Task
from srcl.grading.tuning._folds import make_folds
from srcl.grading.uncertainty._adaptation import check_enough_grades
from srcl.grading.uncertainty._held_out import HeldOut, grade_fold

__all__ = ["ImageGrader"]

_CALIBRATION_FOLDS = 5
# With features of the user's own and no task, nothing is known of the grade.
_NO_TASK = Task(features="")


class ImageGrader(Grader):
    """Grade photographs from graded examples.

    Images are arrays or paths. Files are read one at a time on each thread, and only their
    feature vectors are kept. Wherever images are taken, the results of `measure` will do.

    Parameters
    ----------
    task : {"disc", "lens", "texture", "embedding", "table"}, optional
        Chooses the default features and the grade's range: `DiscFeatures` for the cup-to-disc
        ratio of a fundus photograph, `LensFeatures` for cataract in a slit-lamp photograph,
        `BagOfWords` for texture, `EmbeddingFeatures` for any picture, and none for rows of numbers.
        It is needed without `features`.
    features : transformer, optional
        Any scikit-learn transformer from a sequence of images to rows of numbers. It gets the
        grades only if it cannot be fitted without them, and is then fitted again in each of five
        folds, so that the intervals stay honest.
    regressor : estimator, optional
        `SRCLRegressorCV` by default, or for embeddings an `SRCLRegressor` that a ridge regression
        guides. Any scikit-learn regressor will do, though `explain` needs one of this package's,
        alone or at the end of a pipeline or a search.
    classes : sequence of str or of numbers, optional
        Ordinal classes, from lowest to highest. Names stand for the grades 0, 1, 2 and so on.
        Without it, grades that are all whole numbers, of 12 values at most, are taken as classes.
    finetune : bool, default=False
        For "disc": also train the cup's tracer on the references, of which it takes 10 or more,
        with or without drawn cups. It needs the extra ``torch``; grading with the result does not.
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
        Each reference's grade from the other folds; NaN for a copy, and past a sample of 1,000.
    grade_classes_ : list or None
    held_out_errors_ : dict or None
        After `adapt`, the mean held-out error "before", once "adapted", and if tried once
        "finetuned". The model is that with the least.
    framings_ : list of str
        How the references' regions were chosen. Images framed otherwise get a caveat.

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

    cup_correction_: Floats | None = None

    def __init__(
        self,
        task: str | None = None,
        *,
        features: Any = None,
        regressor: Any = None,
        classes: Classes = None,
        finetune: bool = False,
        n_jobs: int | None = None,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.task = task
        self.features = features
        self.regressor = regressor
        self.classes = classes
        self.finetune = finetune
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
        """Take the images as references. Copies of one picture count once.

        Parameters
        ----------
        images : sequence of arrays or paths
            Grey or RGB, of any size; for the task "table", rows of numbers.
        grades : array-like of shape (n_images,) or None
            Numbers, or the names of `classes`. Where there is none, the cup gives the ratio.
        masks : sequence of arrays, paths or None, optional
            The disc, lens or textured region of each image; None leaves it to be found.
        cups : sequence of arrays, paths or None, optional
            The optic cup of each image, to learn how it is drawn. By default it is the inner
            level of a disc's mask that has two.
        groups : array-like of shape (n_images,), optional
            The patient of each image. Without it, one eye is graded from the other while tuning,
            and the intervals come out too narrow.
        eyes : sequence of str or None, optional
            "right" or "left" ("OD", "OS", "R", "L"); None leaves it to be found. A picture that
            clearly shows the other eye is graded as that, with a warning.

        Returns
        -------
        self

        Raises
        ------
        ValueError
            If any image or grade cannot be used. The message lists them, each with its cause.
        """
        inputs = Inputs.of(images, masks, eyes, cups).refuse_empty()
        given_grades = self._check_labels(inputs, grades, groups)
        if self.finetune:
            features = self._fitted_features() if inputs.are_measured else self._new_features()
            check_can_finetune(features, len(inputs), takes_cups=self._takes_cups())
        # A failed fit must not leave new features beside an old regressor.
        fitted, saw_grades = clone(self), False
        if inputs.are_measured:
            fitted.features_ = self._fitted_features()
        else:
            features = fitted._new_features()
            fitted.features_, saw_grades = fit_features(features, inputs, given_grades, self.n_jobs)
        if isinstance(fitted.features_, DiscFeatures) and fitted.features_.weights_ is not None:
            fitted.features_ = fitted.features_._with_tracer(None)  # An earlier fit is forgotten.
        known = fitted._read_examples(inputs, grades, groups)
        if self.finetune:
            fitted.features_, known = fitted._fine_tune(known)
        fitted._fit_regressor(known, inputs if saw_grades else None)
        self.__dict__.pop("cup_correction_", None)
        self.__dict__.update({name: v for name, v in vars(fitted).items() if name.endswith("_")})
        warn_user(*guessing_caveats(self.calibration_))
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
        finetune: bool = False,
    ) -> Self:
        """Return a new grader for the camera and the graders that these images come from.

        It blends this model, put on the local scale, with a model of the local grades alone, by
        their held-out errors, unless this model's own grades err less. Intervals and chances come
        from those errors only, so take the images as they come, not the clearest ones. This grader
        is unchanged.

        Parameters
        ----------
        images, grades, masks, cups, groups, eyes
            As in `fit`, for 10 images or more.
        finetune : bool, default=False
            Also train the cup's tracer on them, and keep it if the held-out error is then less.

        Returns
        -------
        ImageGrader
            Its references are this one's, with their grades on the local scale, then the new.
        """
        inputs = Inputs.of(images, masks, eyes, cups)
        check_enough_grades(len(inputs))
        self._fitted()._check_labels(inputs, grades, groups)
        if finetune:
            check_can_finetune(self.features_, len(inputs), takes_cups=self._takes_cups())
        local = self._read_examples(inputs, grades, groups)
        adapted = self._adapt_to(local)
        if finetune:
            features, local = self._fine_tune(local)
            tuned = self._adapt_to(local)
            tuned.features_ = features
            assert adapted.held_out_errors_ and tuned.held_out_errors_
            errors = adapted.held_out_errors_ | {"finetuned": min(tuned.held_out_errors_.values())}
            adapted = tuned if min(errors, key=errors.__getitem__) == "finetuned" else adapted
            adapted.held_out_errors_ = errors
        warn_user(*guessing_caveats(adapted.calibration_))
        return adapted

    @one_blas_thread()
    def fit_features(self, images: Images, *, masks: Masks = None, eyes: Eyes = None) -> Self:
        """Fit `features_` alone, so that `measure` can read the references one at a time.

        Images that cannot be used are passed over, and any earlier fit is forgotten.
        """
        inputs = Inputs.of(images, masks, eyes).refuse_empty()
        features, _ = fit_features(self._new_features(), inputs, None, self.n_jobs)
        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)
        self.features_ = features
        return self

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
            For references, or for `count_cups`. For masks with two levels, pass them again here.
        pictures : bool, default=False
            Also keep small pictures, for a report.

        Returns
        -------
        list of srcl.features.Measurement
            That of a bad image has an `error`.
        """
        return self._measure(Inputs.of(images, masks, eyes, cups), pictures=pictures)

    def predict_integral(
        self, images: Images, *, masks: Masks = None, eyes: Eyes = None
    ) -> NDArray[np.int64]:
        """Return the ceiling of each grade, which is how cataract protocols report it."""
        return ceiling(self.predict(images, masks=masks, eyes=eyes)).astype(np.int64)

    @one_blas_thread()
    def predict_outlines(
        self, images: Images, *, masks: Masks = None, eyes: Eyes = None
    ) -> list[Outlines]:
        """Return each image's disc, and its traced cup at the height that the grade gives."""
        if not self._fitted().draws_cups:
            raise ValueError("Only a model of the task disc, with no classes, outlines the cup.")
        inputs = Inputs.of(images, masks, eyes).refuse_empty()
        measured, found = self._measure(inputs), []
        for rows, coded in self._code_all(inputs, measured):
            for row, cup in zip(rows, self._cups([measured[r] for r in rows], coded), strict=True):
                found.append(outline(cup, measured[row].frame, inputs.masks[row]))  # type: ignore[arg-type]
        return found

    @property
    def draws_cups(self) -> bool:
        """Whether the model outlines the optic cup, and measures its rims."""
        return self._takes_cups() and isinstance(self._fitted_features(), DiscFeatures)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.input_tags.three_d_array = False, True
        return tags

    @property
    def _task(self) -> Task:
        if self.task is None and self.features is not None:
            return _NO_TASK
        return TASKS[check_choice(self.task, "task", tuple(TASKS))]

    def _measure(self, inputs: Inputs, *, pictures: bool = False) -> list[Measurement]:
        found = measure(self._fitted_features(), inputs, self.n_jobs, pictures=pictures)
        if all(cup is None for cup in inputs.cups):
            return found
        work = zip(found, inputs.masks, inputs.cups, strict=True)
        return run_tasks(lambda arguments: with_cup(*arguments), work, self.n_jobs)

    @one_blas_thread()
    def _grade(self, images: Any, masks: Masks, eyes: Eyes) -> Graded:
        inputs = Inputs.of(images, masks, eyes).refuse_empty()
        measured = self._fitted()._measure(inputs)
        grades = [coded.grades for _, coded in self._code_all(inputs, measured)]
        return Graded(measured, inputs.stack(measured), np.concatenate(grades))

    def _code_all(
        self, inputs: Inputs, measured: list[Measurement]
    ) -> Iterator[tuple[list[int], Coded]]:
        """Refuse bad images, yield the parts, and then warn of all that `assess` would hold."""
        inputs.refuse_bad(measured)
        doubts = []
        for rows, vectors in self._parts(measured):
            yield rows, (coded := self._code(vectors))
            doubts += coded.doubts
        inputs.warn_of([[*_doubts(m), *more] for m, more in zip(measured, doubts, strict=True)])
        warn_user(*model_caveats(self.calibration_), *self._batch_caveats(measured))

    def _framing_caveats(self, measured: Sequence[Measurement]) -> list[str]:
        return framing_caveats(measured, self.framings_)

    def _cups(self, measured: Sequence[Measurement], coded: Coded) -> list[Floats]:
        pairs = zip(measured, coded.grades, strict=True)
        return [cup_at_grade(item, grade, self.cup_correction_) for item, grade in pairs]

    def _is_reference(self, vectors: NDArray[Any]) -> NDArray[np.bool_] | None:
        found = super()._is_reference(vectors)
        return found if found is None else found | self._taught_tracer(vectors)

    def _taught_tracer(self, vectors: NDArray[Any]) -> NDArray[np.bool_]:
        is_disc = isinstance(self.features_, DiscFeatures)
        return self.features_._has_seen(vectors) if is_disc else np.zeros(len(vectors), bool)

    def _takes_cups(self) -> bool:
        return self._task.has_disc and self.classes is None

    def _check_labels(self, inputs: Inputs, grades: Any, groups: Any) -> Floats | None:
        """Refuse bad grades and groups before any image is read. Return the grades if all given."""
        limits, takes_cups = self._limits(), self._takes_cups()
        numbers = as_numbers(grades, check_classes(self.classes), "grades")
        if not takes_cups and "cups" in inputs.regions():
            raise ValueError("cups go with task='disc', whose grade is a ratio and not a class.")
        may_come = [takes_cups and (inputs.are_measured or m is not None) for m in inputs.masks]
        stand_ins = [limits[0] if is_coming else None for is_coming in may_come]
        values = complete_grades(numbers, stand_ins, limits, len(inputs))
        as_group_codes(groups, len(inputs))
        is_whole = grades is not None and np.array_equal(values, np.ravel(np.array(numbers, float)))
        return values if is_whole else None

    def _read_examples(self, inputs: Inputs, grades: Any, groups: Any) -> Examples:
        if self.draws_cups:
            pairs = zip(inputs.masks, inputs.cups, strict=True)
            inputs = replace(inputs, cups=[mask if cup is None else cup for mask, cup in pairs])
        measured = self._measure(inputs)
        vectors = inputs.stack(measured)
        if not inputs.are_measured:
            inputs.warn_of([_doubts(item) for item in measured])
        numbers = as_numbers(grades, check_classes(self.classes), "grades")
        ratios = (item.cup_ratio for item in measured)
        values = complete_grades(numbers, ratios, self._limits(), len(inputs))
        originals = find_copies(measured)
        if (originals == np.arange(len(inputs))).all():
            codes = None if groups is None else as_group_codes(groups, len(inputs))
            return Examples(measured, vectors, values, codes)
        # From here on, a repeated reference is known by its equal vector and grade.
        is_repeat = values == values[originals]
        vectors[is_repeat] = vectors[originals[is_repeat]]
        return Examples(measured, vectors, values, join_groups(groups, originals))

    def _fine_tune(self, known: Examples) -> tuple[DiscFeatures, Examples]:
        seed = int(check_random_state(self.random_state).randint(2**30))
        return fine_tune(self.features_, known, seed, self.n_jobs)

    def _adapt_to(self, local: Examples) -> Self:
        is_tuned = isinstance(self.regressor, SRCLRegressorCV)
        tuner = self.regressor._local_tuner() if is_tuned else self._default_regressor()
        tuner.set_params(n_jobs=self.n_jobs)
        # A disc that the tracer has learnt would flatter the errors as much as such a grade does.
        saw_model = self._taught_tracer(local.vectors) | [m.saw_model for m in local.measured]
        adapted = self._adapt(local.vectors, local.grades, local.groups, tuner, saw_model.tolist())
        adapted._note(local.measured)
        return adapted

    def _fit_regressor(self, known: Examples, refit_on: Inputs | None) -> None:
        """Features that saw a grade flatter its error, so they are fitted again on `refit_on`."""
        measured, vectors, grades, groups = known
        rows, patients = count_once(vectors, grades, groups)
        regressor = fit_with_groups(self._new_regressor(), vectors, grades, groups)
        if len(rows) < len(grades) and not can_explain(regressor):
            # Only srcl's own regressors pass over copies themselves.
            regressor = fit_with_groups(regressor, vectors[rows], grades[rows], patients[rows])
        steps, _, tuner = unwrap(regressor)
        is_honest = refit_on is None and all(type(step) in UNSUPERVISED for step in steps)
        is_held_out = is_honest and isinstance(tuner, SRCLRegressorCV)
        held_out = tuner.calibration_.held_out if is_held_out else self._hold_out(known, refit_on)
        classes = infer_classes(grades[rows])
        saw_model = [item.saw_model for item in measured]
        self._calibrate(regressor, grades, held_out, patients[held_out.rows], classes, saw_model)
        if is_held_out:
            self.out_of_fold_grades_ = tuner.out_of_fold_grades_
        self._note(measured)

    def _hold_out(self, known: Examples, refit_on: Inputs | None) -> HeldOut:
        _, vectors, grades, groups = known
        if len(count_once(vectors, grades, groups).rows) == 1:
            return HeldOut.from_folds([], [])
        random = check_random_state(self.random_state)
        folds, predicted = make_folds(_CALIBRATION_FOLDS, vectors, grades, groups, random), []
        for fold in folds:
            if refit_on is not None:
                seen = refit_on.take(fold.train)
                features, _ = fit_features(self.features, seen, grades[fold.train], self.n_jobs)
                vectors = refit_on.stack(measure(features, refit_on, self.n_jobs))
            predicted.append(grade_fold(self._new_regressor(), fold, vectors, grades, groups))
        return HeldOut.from_folds(folds, predicted)

    def _note(self, measured: Sequence[Measurement]) -> None:
        """Keep how the references' cups were drawn, their camera's colours, and their framing."""
        if (correction := usual_correction(measured)) is not None:
            self.cup_correction_ = correction
        looks = [item.look for item in measured if item.look is not None]
        self.looks_ = np.array(looks, float) if looks else None
        self.framings_ = sorted({item.framing for item in measured if item.framing})

    def _fitted_features(self) -> Any:
        if not hasattr(self, "features_"):
            raise NotFittedError("Call fit or fit_features on this ImageGrader first.")
        return self.features_

    def _new_features(self) -> Any:
        task = self._task
        effective_n_jobs(self.n_jobs)
        return task.make_features(self.random_state) if self.features is None else self.features

    def _new_regressor(self) -> Any:
        if self.regressor is not None:
            return with_threads(clone(self.regressor), self.n_jobs)
        if isinstance(self.features_, EmbeddingFeatures):
            return guided_coder(self.features_.blocks_, self.n_jobs)
        return self._default_regressor()

    def _default_regressor(self) -> SRCLRegressorCV:
        is_pixels = isinstance(self.features_, DiscFeatures) and self.features_.kind == "pixels"
        return SRCLRegressorCV(
            distance="surface" if is_pixels else "euclidean",
            n_jobs=self.n_jobs,
            random_state=self.random_state,
        )


def _doubts(item: Measurement) -> list[str]:
    unreadable = f"ungradable, so its grade means nothing: {item.ungradable}"
    return [unreadable] if item.ungradable else list(item.warnings)
