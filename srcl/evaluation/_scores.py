"""Every figure of an evaluation, from the manual and the automatic grades."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.metrics import confusion_matrix

from srcl import metrics
from srcl._common import agreement
from srcl._common.checks import as_grades
from srcl._common.intervals import (
    UNDEFINED,
    Estimate,
    Flags,
    Floats,
    Patients,
    Seed,
    means,
    ratio,
    with_intervals,
)
from srcl._runtime import one_blas_thread
from srcl.evaluation._graders import score_graders
from srcl.evaluation._screening import (
    auc,
    cut_for,
    learn_from_others,
    score_decision,
    score_screening,
)
from srcl.evaluation._strata import reaches, round_edges, split_at, split_by
from srcl.evaluation._study import NamedColumns, Study, as_answers, as_floats
from srcl.grading._grades import nearest_class

_DEFAULT_SENSITIVITY = 0.9
_ERRORS = ("mae", "bias", "lower_limit", "upper_limit")


@dataclass(frozen=True)
class Predictions:
    grades: Floats
    intervals: Floats | None = None
    probabilities: Floats | None = None
    refer: Flags | None = None


@one_blas_thread()
def score(
    grades: ArrayLike,
    predicted: ArrayLike,
    *,
    intervals: ArrayLike | None = None,
    probabilities: ArrayLike | None = None,
    refer: ArrayLike | None = None,
    classes: Sequence[float] | None = None,
    groups: ArrayLike | None = None,
    by: NamedColumns | None = None,
    bands: Sequence[float] | None = None,
    threshold: float | None = None,
    diagnosis: ArrayLike | None = None,
    sensitivity: float | None = None,
    graders: NamedColumns | None = None,
    n_resamples: int = 2000,
    random_state: Seed = 0,
) -> dict[str, Any]:
    """Score automatic grades from any source with the figures of :func:`evaluate`.

    Parameters
    ----------
    grades, predicted : array-like of shape (n_images,)
        Manual and automatic grades.
    intervals : array-like of shape (n_images, 2), optional
        The ends of each automatic grade's interval.
    probabilities : array-like of shape (n_images,), optional
        Each image's chance that its manual grade reaches `threshold`.
    refer : array-like of bool, shape (n_images,), optional
        The images that were flagged. By default, those whose grade reaches `threshold`.
    classes : sequence of float, optional
        The grades of an ordinal scale, for a confusion matrix.
    groups, by, bands, threshold, diagnosis, sensitivity, graders, n_resamples, random_state
        As in :func:`evaluate`.

    Returns
    -------
    dict
        The entries of an :class:`Evaluation` that need no model.

    Examples
    --------
    >>> from srcl.evaluation import score
    >>> figures = score([0.3, 0.5, 0.7, 0.8], [0.4, 0.5, 0.6, 0.7], threshold=0.7, n_resamples=50)
    >>> figures["threshold"]["auc"], figures["threshold"]["sensitivity"]
    (1.0, 0.5)
    """
    truth = as_grades("grades", grades)
    n_images = len(truth)
    study = Study.check(
        n_images,
        groups=groups,
        by=by,
        graders=graders,
        diagnosis=diagnosis,
        bands=bands,
        threshold=threshold,
        sensitivity=sensitivity,
        n_resamples=n_resamples,
        random_state=random_state,
    )
    if threshold is None and (probabilities is not None or refer is not None):
        raise ValueError("probabilities and refer need the threshold that they are about.")
    predictions = Predictions(
        as_grades("predicted", predicted, length=n_images),
        None if intervals is None else _as_intervals(intervals, n_images),
        None if probabilities is None else _as_chances(probabilities, n_images),
        None if refer is None else as_answers(refer, "refer", n_images) == 1,
    )
    levels = [] if classes is None else np.unique(as_grades("classes", classes)).tolist()
    return score_study(truth, predictions, study, {f"{level:g}": level for level in levels})[0]


def score_study(
    truth: Floats, predictions: Predictions, study: Study, classes: Mapping[str, float]
) -> tuple[dict[str, Any], Floats | None]:
    """Return the figures, and each image's chance of the diagnosis if there is one."""
    patients, guess = study.patients, predictions.grades

    def by_stratum(strata: dict[str, Flags]) -> list[dict[str, Any]]:
        return [
            {"label": label, "n_images": int(rows.sum()), **with_intervals(errors(rows))}
            for label, rows in strata.items()
        ]

    errors = partial(_errors, truth, predictions, patients)
    diagnosis, chances = _diagnosis(truth, predictions, study)
    figures = {
        "n_images": len(truth),
        "n_groups": None if study.groups is None else len(np.unique(patients.codes)),
        **with_intervals(summarize(truth, guess, patients) | errors(np.full(len(truth), True))),
        "bands": by_stratum(_bands(truth, study, classes)),
        "by": {name: by_stratum(split_by(values)) for name, values in study.by.items()},
        "threshold": _threshold(truth, predictions, study),
        "diagnosis": diagnosis,
        "classes": _classes(truth, guess, classes, patients) if len(classes) > 1 else None,
        "graders": score_graders(study.graders, guess, patients)
        if len(study.graders) > 1
        else None,
    }
    return figures, chances


def summarize(truth: Floats, guess: Floats, patients: Patients) -> dict[str, Estimate]:
    codes, n_resamples, seed = patients.codes, patients.n_resamples, patients.seed
    return metrics.summarize(truth, guess, groups=codes, n_resamples=n_resamples, random_state=seed)


def _errors(
    truth: Floats, predictions: Predictions, patients: Patients, rows: Flags
) -> dict[str, Estimate]:
    truth, patients = truth[rows], patients.among(rows)
    found = agreement.estimate(truth, predictions.grades[rows], patients)
    coverage = width = UNDEFINED
    if predictions.intervals is not None:
        low, high = predictions.intervals[rows].T
        coverage = patients.share((low <= truth) & (truth <= high))
        if np.isfinite(widths := high - low).all():
            width = agreement.estimate_mean(widths, patients)
    return {name: found[name] for name in _ERRORS} | {"coverage": coverage, "mean_width": width}


def _bands(truth: Floats, study: Study, classes: Mapping[str, float]) -> dict[str, Flags]:
    if study.bands is not None:
        return split_at(truth, study.bands)
    if len(classes) > 1:
        nearest = nearest_class(truth, np.array([*classes.values()]))
        return {name: nearest == i for i, name in enumerate(classes) if i in nearest}
    threshold = [] if study.threshold is None else [study.threshold]
    return split_at(truth, round_edges(truth) + threshold)


def _threshold(truth: Floats, predictions: Predictions, study: Study) -> dict[str, Any] | None:
    if study.threshold is None:
        return None
    positive, chances = reaches(truth, study.threshold), predictions.probabilities
    rule, flagged = _referral_rule(predictions, study.threshold)
    scores = predictions.grades if chances is None else chances
    by_grade = score_decision(
        positive, reaches(predictions.grades, study.threshold), study.patients
    )
    return {
        "value": study.threshold,
        "rule": rule,
        "target_sensitivity": study.sensitivity if rule == "referral" else None,
        **score_screening(positive, scores, flagged, chances, study.patients),
        "by_grade": with_intervals(by_grade),
    }


def _referral_rule(predictions: Predictions, threshold: float) -> tuple[str, Flags]:
    if predictions.refer is None:
        return "grade", reaches(predictions.grades, threshold)
    return "referral", predictions.refer


def _diagnosis(
    truth: Floats, predictions: Predictions, study: Study
) -> tuple[dict[str, Any] | None, Floats | None]:
    if study.diagnosis is None:
        return None, None
    known = ~np.isnan(study.diagnosis)
    if not known.any():
        raise ValueError("None of the images that are tested has a diagnosis.")
    positive, guess = study.diagnosis[known] == 1, predictions.grades[known]
    patients, target = study.patients.among(known), study.sensitivity or _DEFAULT_SENSITIVITY
    cuts, chances = learn_from_others(positive, guess, patients, target)
    setting: dict[str, Any] = {"rule": "cut", "target_sensitivity": target, "cut": None}
    flagged = None
    if study.threshold is not None:
        rule, referred = _referral_rule(predictions, study.threshold)
        flagged, setting = referred[known], setting | {"rule": rule, "target_sensitivity": None}
    elif cuts is not None and np.isfinite(cuts).all():
        flagged = guess >= cuts
        setting["cut"] = cut_for(guess[positive], patients.among(positive), target)
    manual_auc = auc(positive, truth[known], patients)
    figures = score_screening(positive, guess, flagged, chances, patients, manual_auc=manual_auc)
    every_chance = np.full(len(truth), np.nan)
    every_chance[known] = np.nan if chances is None else chances
    return setting | figures, every_chance


def _classes(
    truth: Floats, guess: Floats, classes: Mapping[str, float], patients: Patients
) -> dict[str, Any]:
    levels = np.array([*classes.values()])
    manual, automatic = nearest_class(truth, levels), nearest_class(guess, levels)
    pair = manual.astype(float), automatic.astype(float), patients
    estimates = {
        "same_class": patients.share(manual == automatic),
        "within_one_class": patients.share(np.abs(manual - automatic) <= 1),
        "kappa": agreement.estimate(*pair, _plain_kappa)["kappa"],
        "weighted_kappa": agreement.estimate_kappa(*pair, step=1),
    }
    return {
        "names": list(classes),
        "grades": levels.tolist(),
        "confusion": confusion_matrix(manual, automatic, labels=range(len(classes))).tolist(),
        **with_intervals(estimates),
    }


def _plain_kappa(counts: Floats, manual: Floats, automatic: Floats) -> dict[str, Floats]:
    classes = np.union1d(manual, automatic)[:, None]
    by_chance = (means(counts, *manual == classes) * means(counts, *automatic == classes)).sum(0)
    return {"kappa": 1 - ratio(means(counts, manual != automatic)[0], 1 - by_chance)}


def _as_intervals(intervals: ArrayLike, n_images: int) -> Floats:
    ends = np.asarray(intervals, dtype=float)
    if ends.shape != (n_images, 2):
        raise ValueError(f"intervals must have shape ({n_images}, 2), got {ends.shape}.")
    if not (ends[:, 0] <= ends[:, 1]).all():
        raise ValueError("Each row of intervals must be a lower end and then an upper end.")
    return ends


def _as_chances(probabilities: ArrayLike, n_images: int) -> Floats:
    chances = as_floats(probabilities, "probabilities", n_images)
    if not ((chances >= 0) & (chances <= 1)).all():
        raise ValueError("probabilities must all lie between 0 and 1.")
    return chances
