"""How well the images with a condition are told from the others."""

from __future__ import annotations

from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit, ndtri
from sklearn.metrics import roc_curve
from sklearn.model_selection import StratifiedGroupKFold

from srcl._common.intervals import (
    UNDEFINED,
    Estimate,
    Flags,
    Floats,
    Patients,
    means,
    ratio,
    with_intervals,
)
from srcl.evaluation._strata import split_at
from srcl.grading.uncertainty._calibration import conformal_quantile

_CHANCE_EDGES = (0.05, 0.1, 0.2, 0.4, 0.6, 0.8)  # Narrow where most chances lie in screening.
_LEAST_CHANCE = 0.001  # A chance of exactly 0 or 1 has no log-odds.
_WEAK_PENALTY = 0.01  # It matters only where the grades part the two sides completely.
_MOST_NEWTON_STEPS = 50
_MOST_FOLDS = 5


def score_screening(
    positive: Flags,
    scores: Floats,
    flagged: Flags | None,
    chances: Floats | None,
    patients: Patients,
    **more: Estimate,
) -> dict[str, Any]:
    """Score a ranking, a yes-or-no decision and a chance against the truth."""
    estimates = {"prevalence": patients.share(positive), "auc": auc(positive, scores, patients)}
    if flagged is not None:
        estimates |= score_decision(positive, flagged, patients)
    if chances is not None:
        imagined = list(product((False, True), (0.0, 1.0)))
        estimates |= patients.bootstrap(_score_chances, (positive, chances), imagined)
        estimates |= _calibration_line(positive, chances, patients)
    return {
        "n_positive": int(positive.sum()),
        "n_negative": int((~positive).sum()),
        **with_intervals(estimates | more),
        "calibration": None if chances is None else _by_chance(positive, chances, patients),
        "roc": _roc(positive, scores),
    }


def score_decision(positive: Flags, flagged: Flags, patients: Patients) -> dict[str, Estimate]:
    return {
        "sensitivity": patients.share(flagged, among=positive),
        "specificity": patients.share(~flagged, among=~positive),
        "ppv": patients.share(positive, among=flagged),
        "npv": patients.share(~positive, among=~flagged),
        "flagged": patients.share(flagged),
    }


def auc(positive: Flags, scores: Floats, patients: Patients) -> Estimate:
    imagined = list(product((False, True), (-np.inf, np.inf)))
    return patients.bootstrap(_area, (positive, scores), imagined)["auc"]


def _area(counts: Floats, positive: Flags, scores: Floats) -> dict[str, Floats]:
    """The share of pairs in which the positive image scores higher; a tie counts half."""
    others = np.flatnonzero(~positive)[np.argsort(scores[~positive])]
    n_below = np.pad(counts[:, others].cumsum(axis=1), ((0, 0), (1, 0)))
    sides = (np.searchsorted(scores[others], scores[positive], each) for each in ("left", "right"))
    beaten, cases = sum(n_below[:, side] for side in sides) / 2, counts[:, positive]
    return {"auc": ratio((cases * beaten).sum(axis=1), cases.sum(axis=1) * n_below[:, -1])}


def cut_for(grades: Floats, cases: Patients, sensitivity: float) -> float:
    """Return a grade that this share of new cases will reach; -inf if too few are known."""
    return -conformal_quantile(np.sort(-grades), sensitivity, len(grades) / cases.effective_number)


def learn_from_others(
    positive: Flags, grades: Floats, patients: Patients, sensitivity: float
) -> tuple[Floats, Floats] | tuple[None, None]:
    """Return each image's cut, and its chance of a diagnosis, by what other patients' grades say.

    A grader knows no diagnosis, so both must be learnt here.
    """
    n_folds = min(_MOST_FOLDS, *(len(set(patients.codes[side])) for side in (positive, ~positive)))
    if n_folds < 2:
        return None, None
    cuts, chances = np.empty((2, len(grades)))
    scaled = (grades - grades.mean()) / (grades.std() or 1.0)
    for train, test in StratifiedGroupKFold(n_folds).split(scaled, positive, patients.codes):
        cases = train[positive[train]]
        if len(cases) in (0, len(train)):
            return None, None
        cuts[test] = cut_for(grades[cases], patients.among(cases), sensitivity)
        (intercept, slope), _ = _logistic_line(positive[train], scaled[train], _WEAK_PENALTY)
        chances[test] = expit(intercept + slope * scaled[test])
    return cuts, chances


def _score_chances(counts: Floats, positive: Flags, chances: Floats) -> dict[str, Floats]:
    mean_chance, brier = means(counts, chances, (chances - positive) ** 2)
    return {"mean_chance": mean_chance, "brier": brier}


def _calibration_line(positive: Flags, chances: Floats, patients: Patients) -> dict[str, Estimate]:
    """Wald's intervals, in which a patient counts once. Many resamples would have no line."""
    names = ("calibration_intercept", "calibration_slope")
    log_odds = logit(np.clip(chances, _LEAST_CHANCE, 1 - _LEAST_CHANCE))
    high, low = log_odds[positive], log_odds[~positive]
    if not (high.size and low.size and high.min() < low.max() and low.min() < high.max()):
        return dict.fromkeys(names, UNDEFINED)  # No line is best unless the two sides overlap.
    line, curvature = _logistic_line(positive, log_odds, 0)
    variances = np.diag(np.linalg.pinv(curvature)) * len(chances) / patients.effective_number
    reach = ndtri((1 + patients.confidence) / 2) * np.sqrt(variances)
    rows = np.column_stack([line, line - reach, line + reach]).tolist()
    return {name: Estimate(*row) for name, row in zip(names, rows, strict=True)}


def _logistic_line(positive: Flags, x: Floats, penalty: float) -> tuple[Floats, NDArray[Any]]:
    """Return the intercept and slope by Newton's method, and the curvature of the fit there."""
    design, line, ridge = np.column_stack([np.ones(len(x)), x]), np.zeros(2), np.diag([0, penalty])
    for _ in range(_MOST_NEWTON_STEPS):
        fitted = expit(design @ line)
        curvature = (design.T * (fitted * (1 - fitted))) @ design + ridge
        step = np.linalg.lstsq(curvature, (positive - fitted) @ design - ridge @ line)[0]
        line += step
        if np.abs(step).max() < 1e-6:
            break
    return line, curvature


def _by_chance(positive: Flags, chances: Floats, patients: Patients) -> list[dict[str, Any]]:
    return [
        {
            "label": label,
            "n_images": int(rows.sum()),
            "mean_chance": float(chances[rows].mean()),
            **with_intervals({"observed": patients.share(positive, among=rows)}),
        }
        for label, rows in split_at(chances, _CHANCE_EDGES).items()
    ]


def _roc(positive: Flags, scores: Floats) -> dict[str, list[float]] | None:
    if positive.all() or not positive.any():
        return None
    false_rate, true_rate, cuts = roc_curve(positive, scores)
    return {
        "cut": cuts.tolist(),
        "sensitivity": true_rate.tolist(),
        "specificity": (1 - false_rate).tolist(),
    }
