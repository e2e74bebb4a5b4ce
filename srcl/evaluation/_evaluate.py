"""From a model and graded images to the whole evaluation."""

from __future__ import annotations

import os
import warnings
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from srcl._common.agreement import estimate
from srcl._common.batch import progress_bar
from srcl._common.checks import as_grades, as_group_codes, check_confidence
from srcl._common.intervals import Floats, with_intervals
from srcl._runtime import one_blas_thread
from srcl.evaluation._folds import Folds, groups_on_both_sides, plan_folds, plan_test
from srcl.evaluation._scores import Predictions, score_study, summarize
from srcl.evaluation._strata import as_text
from srcl.evaluation._study import Columns, Study, as_column, as_floats, named_columns
from srcl.evaluation._tables import summary_text
from srcl.evaluation._trial import (
    ImageSet,
    Record,
    Trial,
    as_model,
    grader_of,
    is_fitted,
    measure_once,
)
from srcl.features._pictures import is_path
from srcl.grading._grades import (
    UNLIMITED,
    as_numbers,
    as_threshold,
    check_classes,
    check_range,
    class_grades,
    infer_classes,
    limits_of,
    list_some,
    nearest_class,
)
from srcl.grading.tasks import TASKS


class Evaluation(dict[str, Any]):
    """What :func:`evaluate` found: a dict with the entries of ``srcl evaluate --json``.

    Printing it gives the command's tables. An undefined figure is NaN, and a part that was not
    asked for is None. ``pandas.DataFrame(evaluation["results"])`` has a row for each image.

    Attributes
    ----------
    model : estimator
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

    model: Any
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
    by: Columns | None = None,
    bands: Sequence[float] | None = None,
    threshold: float | str | None = None,
    diagnosis: ArrayLike | None = None,
    sensitivity: float | None = None,
    graders: Columns | None = None,
    n_resamples: int = 2000,
    n_jobs: int | None = None,
    random_state: int | np.random.RandomState | None = 0,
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
        The patient of each image. Folds keep patients whole, and intervals resample them.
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
    seed = random_state if isinstance(random_state, int) else 0
    model = as_model(model, n_jobs, seed)
    refit, task = not is_fitted(model), TASKS.get(getattr(model, "task", "table"))
    classes = check_classes(getattr(grader_of(model), "classes", None))
    limits = limits_of(classes, task.grade_range if task else UNLIMITED)
    inputs = ImageSet.check(model, images, masks=masks, cups=cups, eyes=eyes)
    n_images = len(inputs)
    labels = _names(inputs, names)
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
        threshold=None if threshold is None else as_threshold(threshold, classes, limits),
        sensitivity=sensitivity,
        n_resamples=n_resamples,
        random_state=seed,
    )
    truth = _given_grades(as_numbers(grades, classes, "grades"), study)
    check_range(truth, limits, "grades")
    design, folds = (
        plan_folds(n_images, groups=groups, splits=splits, n_folds=n_folds, random_state=seed)
        if refit
        else plan_test(n_images, splits)
    )
    learn_from = folds["test"][0] if "test" in folds else np.arange(n_images)
    inputs = measure_once(model, inputs, labels, learn_from)
    truth = _completed_from_cups(truth, inputs)

    options: Record = {"confidence": confidence}
    # A bare SRCLRegressor gives no chances, so its grades alone are held against a threshold.
    gives_chances = hasattr(grader_of(model), "predict_exceedance")
    if study.threshold is not None and (gives_chances or sensitivity is not None):
        options |= {"threshold": study.threshold, "sensitivity": sensitivity}
    codes = None if groups is None else as_group_codes(groups, n_images)
    trial = Trial(model, inputs, truth, codes, labels, options, seed)
    rows: dict[int, Record] = {}
    worst: dict[int, Record] = {}
    with progress_bar(len(folds), "fold", show=progress) as bar:
        for fold, (train, test) in folds.items():
            outcome = trial.hold_out(train, test)
            rows |= {i: row | {"fold": fold} for i, row in zip(test, outcome.rows, strict=True)}
            worst = trial.largest_errors(worst | outcome.worst)
            bar.update()
    # The folds' notices differ only in their counts, so the last stands for all.
    notices = outcome.notices + _leaks(study, folds, rows.values())
    for notice in notices:
        warnings.warn(notice, stacklevel=3)

    tested = np.array(sorted(rows))
    classes = classes or (_classes_met(truth, study) if refit else _classes_of(model))
    figures = _summarize([rows[i] for i in tested], truth[tested], study.take(tested), classes)
    evaluation = Evaluation(
        task=getattr(model, "task", "table"),
        design=design,
        refitted=refit,
        calibrated=bool(getattr(grader_of(outcome.model), "calibrated_", True)),
        warnings=notices,
        **figures,
    )
    records = dict(zip(tested.tolist(), evaluation["results"], strict=True))
    evaluation.model = outcome.model
    evaluation.worst = {i: row | records[i] for i, row in worst.items()}
    return evaluation


def _names(inputs: ImageSet, names: Sequence[str] | None) -> list[str]:
    if names is not None:
        return [str(name) for name in as_column(names, "names", len(inputs))]
    if getattr(inputs.images, "ndim", 1) > 1:
        return [str(position) for position in range(len(inputs))]
    return [os.fspath(each) if is_path(each) else str(i) for i, each in enumerate(inputs.images)]


def _given_grades(grades: Any, study: Study) -> Floats:
    """Return each image's manual grade, or NaN where it must come from the cup."""
    if grades is not None:
        return as_floats(grades, "grades", len(study.patients.codes))
    table = np.reshape([*study.graders.values()], (-1, len(study.patients.codes)))
    return np.ma.masked_invalid(table).mean(axis=0).filled(np.nan)


def _completed_from_cups(grades: Floats, inputs: ImageSet) -> Floats:
    if inputs.is_measured:
        ratios = np.array([each.cup_ratio for each in inputs.images], dtype=float)
        grades = np.where(np.isnan(grades), ratios, grades)
    if (missing := np.flatnonzero(np.isnan(grades))).size:
        raise ValueError(
            f"grades has no value in the rows {list_some(missing)}. Rows count from 0."
        )
    return as_grades("grades", grades)


def _leaks(study: Study, folds: Folds, rows: Collection[Record]) -> list[str]:
    leaks = []
    if shared := [] if study.groups is None else groups_on_both_sides(study.groups, folds):
        leaks.append(f"The groups {list_some(map(repr, shared))} are on both sides of the split")
    if n_known := sum(bool(row["is_reference"]) for row in rows):
        leaks.append(f"{n_known} of the {len(rows)} images are among the model's own references")
    return [f"{leak}, so errors look too small." for leak in leaks]


def _classes_of(model: Any) -> list[Any] | None:
    return getattr(grader_of(model), "grade_classes_", None)


def _classes_met(truth: Floats, study: Study) -> list[Any] | None:
    """Graders who give whole numbers use classes, though their mean may fall between two."""
    grades = np.concatenate([*study.graders.values()] or [truth])
    return infer_classes(grades[~np.isnan(grades)])


def _summarize(
    rows: list[Record], truth: Floats, study: Study, classes: list[Any] | None
) -> Record:
    def column(name: str) -> Any:
        values = [row.get(name) for row in rows]
        return None if None in values else np.array(values)

    # A model that is not calibrated gives the whole scale as its interval, at no stated level.
    has_intervals = all(column(name) is not None for name in ("confidence", "low", "high"))
    refer = column("refer")
    predictions = Predictions(
        grades=column("grade"),
        intervals=np.column_stack([column("low"), column("high")]) if has_intervals else None,
        probabilities=column("probability"),
        refer=None if refer is None else refer == 1,
    )
    levels = class_grades(classes)
    named = {} if levels is None else dict(zip(map(str, classes or ()), levels, strict=True))
    figures, chances = score_study(truth, predictions, study, named)

    resampler, by_svr = study.patients, column("svr_grade")
    baselines = {
        "svr": None,
        "mean": with_intervals(summarize(truth, column("mean_grade"), resampler)),
    }
    gap = None
    if by_svr is not None:
        baselines["svr"] = with_intervals(summarize(truth, by_svr, resampler))
        errors = np.abs(by_svr - truth), np.abs(predictions.grades - truth)
        gap = estimate(*errors, resampler)["bias"]._asdict()

    more: dict[str, Sequence[Any]] = {}
    if classes is not None and levels is not None:
        for name, side in (("class", predictions.grades), ("manual_class", truth)):
            more[name] = [classes[position] for position in nearest_class(side, levels)]
    more |= {key: [row[key] for row in rows] for key in ("probability", "refer") if key in rows[0]}
    if study.diagnosis is not None and chances is not None:
        more["diagnosis"] = [None if np.isnan(each) else int(each) for each in study.diagnosis]
        more["diagnosis_probability"] = [None if np.isnan(p) else p for p in chances.tolist()]
    return figures | {
        "confidence": rows[0]["confidence"] if has_intervals else None,
        "mae_minus_svr": gap,
        "baselines": baselines,
        "results": _records(rows, truth, study, more),
    }


def _records(
    rows: list[Record], truth: Floats, study: Study, more: Mapping[str, Sequence[Any]]
) -> list[Record]:
    records = []
    for i, row in enumerate(rows):
        record = {
            **{key: row[key] for key in ("file", "grade", "low", "high")},
            "manual_grade": float(truth[i]),
            **{key: row[key] for key in ("svr_grade", "mean_grade")},
            "group": None if study.groups is None else as_text(study.groups[i]),
            **{key: row[key] for key in ("fold", "warnings")},
            **{key: values[i] for key, values in more.items()},
        }
        records.append(record | {f"by_{k}": as_text(v[i]) or None for k, v in study.by.items()})
    return records
