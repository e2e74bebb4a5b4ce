"""From a model and graded images to the whole evaluation."""

from __future__ import annotations

import copy
import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from srcl._common.batch import progress_bar
from srcl._common.checks import as_grades, check_confidence
from srcl._common.intervals import Floats, Seed
from srcl._runtime import one_blas_thread
from srcl.evaluation._folds import Folds, find_leaks, plan_folds, plan_test, without_copies
from srcl.evaluation._held_out import HeldOutGrades, Record
from srcl.evaluation._results import summarize_held_out
from srcl.evaluation._sections import summary_text
from srcl.evaluation._study import NamedColumns, Study, as_column, as_floats, named_columns
from srcl.features._inputs import Inputs
from srcl.features._measurement import Measurement
from srcl.features._measuring import fit_features
from srcl.grading._as_grader import as_grader
from srcl.grading._copies import find_copies, join_groups
from srcl.grading._grades import (
    as_numbers,
    as_threshold,
    check_classes,
    check_range,
    infer_classes,
    list_some,
)
from srcl.grading.image_grader import ImageGrader


class Evaluation(dict[str, Any]):
    """What :func:`evaluate` found: a dict with the entries of ``srcl evaluate --json``.

    Printing it gives the command's tables. An undefined figure is NaN, and a part that was not
    asked for is None. ``pandas.DataFrame(evaluation["results"])`` has a row for each image.

    Attributes
    ----------
    model : ImageGrader
        The model that was measured or, where one was fitted for each fold, the last of them.
    worst : dict of int to dict
        The twelve largest errors, the largest first. Each key is the image's position, and each
        value its row of ``assess(details=True)`` and of "results" in one.

    Examples
    --------
    >>> from srcl.evaluation import evaluate
    >>> evaluation = evaluate("table", [[i] for i in range(8)], range(8), n_folds=2, n_resamples=9)
    >>> evaluation["design"], len(evaluation["results"])
    ('2-fold cross-validation by row', 8)
    """

    model: ImageGrader
    worst: dict[int, Record]

    def __str__(self) -> str:
        return summary_text(self)


@one_blas_thread()
def evaluate(
    model: Any,
    images: Any,
    grades: ArrayLike | None = None,
    *,
    masks: Any = None,
    cups: Any = None,
    eyes: Any = None,
    names: Sequence[str] | None = None,
    groups: ArrayLike | None = None,
    splits: ArrayLike | None = None,
    n_folds: int = 5,
    confidence: float = 0.9,
    by: NamedColumns | None = None,
    bands: Sequence[float] | None = None,
    threshold: float | str | None = None,
    diagnosis: ArrayLike | None = None,
    sensitivity: float | None = None,
    graders: NamedColumns | None = None,
    against: Any = None,
    n_resamples: int = 2000,
    n_jobs: int | None = None,
    random_state: Seed = 0,
    progress: bool = False,
) -> Evaluation:
    """Measure how well a model grades images that it has not seen.

    Parameters
    ----------
    model : str or estimator
        "disc", "lens", "texture" or "table" for that task's default model; or an `ImageGrader`;
        or one of srcl's regressors, alone or at the end of a pipeline. **A fitted model is
        measured as it is.** Any other is fitted and tuned anew for each fold. It is not changed.
    images : sequence of arrays, paths or measurements, or array of shape (n_images, n_features)
        Photographs for an `ImageGrader`, and otherwise feature vectors.
    grades : array-like of shape (n_images,), optional
        The manual grades: numbers, or names of the model's classes. By default the mean of
        `graders`, or else the ratios of the cups.
    masks, cups, eyes : sequence, optional
        As in `ImageGrader.fit`.
    names : sequence of str, optional
        What to call the images. By default their paths, or their positions.
    groups : array-like of shape (n_images,), optional
        The patient of each image. Folds keep patients whole, and intervals count each once.
        Copies of one picture are taken to be of one patient.
    splits, n_folds
        As in :func:`plan_folds`. A fitted model is measured on the images marked "test" if there
        are any, and otherwise on all.
    confidence : float, default=0.9
        The level of each grade's own interval. Those of the figures are at 95%.
    by : dict or DataFrame, optional
        Columns such as the site or camera, for each of whose values the error is given.
    bands : sequence of float, optional
        The manual grades at which to divide the images into bands. By default round numbers.
    threshold : float or str, optional
        Also measure how well the images with at least this manual grade are found.
    diagnosis : array-like of bool or None, shape (n_images,), optional
        Also measure how well the images with this diagnosis are found.
    sensitivity : float, optional
        The share of them that the cut is set to find. With `threshold`, the cut is the model's
        `referral_cut`. With `diagnosis` alone it is set on the other patients, by default for 0.9.
    graders : dict or DataFrame, optional
        Each grader's own grades, with NaN or None where there is none.
    against : estimator, str or array-like of shape (n_images,), optional
        Another model, given as `model` is, or its grades. The difference between the two errors
        gets an interval from the same patients, which is far narrower than either error's own.
    n_resamples : int, default=2000
        The number of bootstrap resamples behind each interval.
    n_jobs : int, optional
        Threads, in place of the model's own `n_jobs`. The result does not depend on it.
    random_state : int, RandomState or None, default=0
        Seeds the folds, the resampling, and a model that is given by name.
    progress : bool, default=False
        Show a progress bar in a terminal.

    Returns
    -------
    Evaluation

    Raises
    ------
    ValueError
        If any image cannot be used. The message lists them, each with its cause.

    Examples
    --------
    >>> import numpy as np
    >>> from srcl.evaluation import evaluate
    >>> X = np.random.default_rng(0).uniform(size=(30, 2))
    >>> found = evaluate("table", X, 5 * X[:, 0], n_folds=2, threshold=3, n_resamples=20)
    >>> found["mae"] < found["baselines"]["mean"]["mae"] / 4, found["threshold"]["auc"] > 0.9
    (True, True)
    """
    check_confidence(confidence)
    grader = _as_own_grader(model, n_jobs, random_state)
    refit, classes = not hasattr(grader, "regressor_"), check_classes(grader.classes)
    inputs = Inputs.of(images, masks, eyes, cups).refuse_empty()
    n_images = len(inputs)
    labels = (
        inputs.names() if names is None else list(map(str, as_column(names, "names", n_images)))
    )
    study = Study.check(
        n_images,
        groups=groups,
        by=by,
        graders={
            name: as_numbers(own, classes, f"graders[{name!r}]")
            for name, own in named_columns(graders, "graders").items()
        },
        diagnosis=diagnosis,
        bands=bands,
        threshold=None if threshold is None else as_threshold(threshold, classes, grader._limits()),
        sensitivity=sensitivity,
        n_resamples=n_resamples,
        random_state=random_state,
    )
    truth = _given_grades(as_numbers(grades, classes, "grades"), study, n_images)
    check_range(truth, grader._limits(), "grades")

    def plan(groups: ArrayLike | None) -> tuple[str, Folds]:
        if not refit:
            return plan_test(n_images, splits)
        seed = study.patients.seed
        return plan_folds(
            n_images, groups=groups, splits=splits, n_folds=n_folds, random_state=seed
        )

    design, folds = plan(groups)  # What cannot be planned is refused before any image is read.
    measured = _measure(grader, inputs, truth, folds, refit=refit)
    Inputs.of(labels).refuse_bad(measured)
    truth = _completed_from_cups(truth, measured)

    originals = find_copies(measured)
    study = replace(study, patients=replace(study.patients, codes=join_groups(groups, originals)))
    folds = without_copies(plan(study.patients.codes)[1], originals)
    options = _assess_options(grader, study) | {"confidence": confidence}
    held_out = HeldOutGrades(
        grader, inputs, measured, truth, study.patients.codes, labels, options, study.patients.seed
    )
    with progress_bar(len(folds), "fold", show=progress) as bar:
        for fold, (train, test) in folds.items():
            held_out.grade_fold(fold, train, test)
            bar.update()

    other_grades, other_caveats = _compare(against, held_out, folds, n_jobs)
    caveats = [*held_out.caveats(), *other_caveats, *find_leaks(study.groups, originals, folds)]
    for caveat in caveats:
        warnings.warn(caveat, stacklevel=3)
    classes = classes or (_classes_met(truth, study) if refit else grader.grade_classes_)
    evaluation = Evaluation(
        task=grader.task,
        design=design,
        refitted=refit,
        calibrated=held_out.grader.calibrated_,
        warnings=caveats,
        **summarize_held_out(held_out, study, classes, caveats, other_grades),
    )
    results = dict(zip(sorted(held_out.rows), evaluation["results"], strict=True))
    evaluation.model = held_out.grader
    evaluation.worst = {i: row | results[i] for i, row in held_out.worst.items()}
    return evaluation


def _compare(
    against: Any, first: HeldOutGrades, folds: Folds, n_jobs: int | None
) -> tuple[Floats | None, list[str]]:
    """Return the other model's grades on the same folds, and its caveats."""
    if against is None:
        return None, []
    if not isinstance(against, str | BaseEstimator):
        return as_grades("against", against, length=len(first.truth)), []
    grader = _as_own_grader(against, n_jobs, first.seed)
    refit = not hasattr(grader, "regressor_")
    if refit and not all(train.size for train, _ in folds.values()):
        raise ValueError("against must be fitted, since model is: there are no folds to fit it on.")
    if refit and first.inputs.are_measured:
        grader.features_ = first.grader.features_
    measured = _measure(grader, first.inputs, first.truth, folds, refit=refit)
    other = HeldOutGrades(
        grader, first.inputs, measured, first.truth, first.groups, first.names, {}, first.seed
    )
    for fold, (train, test) in folds.items():
        other.grade_fold(fold, train if refit else train[:0], test)
    grades = np.full(len(first.truth), np.nan)
    grades[list(other.rows)] = [row["grade"] for row in other.rows.values()]
    return grades, [f"The other model: {t}" for t in other.caveats() if t not in first.caveats()]


def _as_own_grader(model: Any, n_jobs: int | None, random_state: Seed) -> ImageGrader:
    """Return a grader that may be changed."""
    if isinstance(model, str):
        model = ImageGrader(model, random_state=random_state)
    grader = copy.copy(as_grader(model))
    return grader if n_jobs is None else grader.set_params(n_jobs=n_jobs)


def _measure(
    grader: ImageGrader, inputs: Inputs, truth: Floats, folds: Folds, *, refit: bool
) -> list[Measurement]:
    """Measure every image. A new grader's features are first fitted, on all but a test set."""
    if refit and not inputs.are_measured:
        known = folds["test"][0] if "test" in folds else np.arange(len(inputs))
        features = grader._new_features()
        grader.features_, _ = fit_features(
            features, inputs.take(known), truth[known], grader.n_jobs
        )
    regions: Record = inputs.regions()
    if "masks" in regions and grader._task.has_disc:
        regions.setdefault("cups", regions["masks"])  # A mask of two levels holds its cup.
    return grader.measure(inputs.images, **regions)


def _assess_options(grader: ImageGrader, study: Study) -> Record:
    """A fitted SRCLRegressor gives no chances, so its grades alone are held against a threshold."""
    gives_chances = not hasattr(grader, "regressor_") or grader.calibration_.gives_chances
    if study.threshold is None or not (gives_chances or study.sensitivity):
        return {}
    return {"threshold": study.threshold, "sensitivity": study.sensitivity}


def _given_grades(grades: Any, study: Study, n_images: int) -> Floats:
    """Return each image's manual grade, or NaN where it must come from the cup."""
    if grades is not None:
        return as_floats(grades, "grades", n_images)
    table = np.reshape([*study.graders.values()], (-1, n_images))
    return np.ma.masked_invalid(table).mean(axis=0).filled(np.nan)


def _completed_from_cups(grades: Floats, measured: list[Measurement]) -> Floats:
    ratios = np.array([each.cup_ratio for each in measured], dtype=float)
    grades = np.where(np.isnan(grades), ratios, grades)
    if (missing := np.flatnonzero(np.isnan(grades))).size:
        raise ValueError(
            f"grades has no value in the rows {list_some(missing)}. Rows count from 0."
        )
    return as_grades("grades", grades)


def _classes_met(truth: Floats, study: Study) -> list[Any] | None:
    """Graders who give whole numbers use classes, though their mean may fall between two."""
    grades = np.concatenate([*study.graders.values()] or [truth])
    return infer_classes(grades[~np.isnan(grades)])
