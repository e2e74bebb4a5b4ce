"""Agreement between automatic and manual grades, with confidence intervals.

The mean absolute error, R0, R0.5 and R1 are equations 28 to 31 of J. Cheng, "Sparse
Range-constrained Learning and Its Application for Medical Image Grading", IEEE Transactions on
Medical Imaging, 2018.
"""

from __future__ import annotations

import warnings
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import UndefinedMetricWarning

from srcl._common import agreement
from srcl._common.checks import as_grades, check_choice, check_number
from srcl._common.intervals import Estimate, Flags, Floats, Patients, Seed, ratio
from srcl._common.rounding import ceiling

__all__ = [
    "Estimate",
    "agreement_within",
    "bootstrap",
    "icc",
    "integral_agreement",
    "limits_of_agreement",
    "mean_absolute_error",
    "pearson_r",
    "summarize",
    "weighted_kappa",
]


def mean_absolute_error(y_true: ArrayLike, y_pred: ArrayLike) -> float:
    """Mean absolute difference between the grades.

    Parameters
    ----------
    y_true, y_pred : array-like of shape (n_samples,)
        Manual and automatic grades.

    Returns
    -------
    float

    Examples
    --------
    >>> from srcl.metrics import mean_absolute_error
    >>> mean_absolute_error([1, 2, 3], [1.5, 2, 2])
    0.5
    """
    return _compare(y_true, y_pred)["mae"]


def pearson_r(y_true: ArrayLike, y_pred: ArrayLike) -> float:
    """Pearson's correlation coefficient.

    Parameters
    ----------
    y_true, y_pred : array-like of shape (n_samples,)
        Manual and automatic grades.

    Returns
    -------
    float
        NaN, with a warning, when either side is constant.

    Examples
    --------
    >>> from srcl.metrics import pearson_r
    >>> round(pearson_r([1, 2, 3], [1, 3, 2]), 3)
    0.5
    """
    value = _compare(y_true, y_pred)["pearson_r"]
    return _warn_if_undefined(value, "Pearson's r needs grades that vary on both sides")


def integral_agreement(y_true: ArrayLike, y_pred: ArrayLike) -> float:
    """R0: the share of grades with the same ceiling.

    The ceiling is how the Wisconsin cataract protocol turns a decimal grade into
    a whole one. On a scale of whole numbers use :func:`agreement_within`.

    Parameters
    ----------
    y_true, y_pred : array-like of shape (n_samples,)
        Manual and automatic grades.

    Returns
    -------
    float

    Examples
    --------
    >>> from srcl.metrics import integral_agreement
    >>> integral_agreement([1.2, 2.9], [1.9, 3.1])
    0.5
    """
    return float(_same_ceiling(*_as_pair(y_true, y_pred)).mean())


def agreement_within(y_true: ArrayLike, y_pred: ArrayLike, *, tolerance: float = 0.5) -> float:
    """R0.5 and R1: the share of grades that err by `tolerance` or less.

    Parameters
    ----------
    y_true, y_pred : array-like of shape (n_samples,)
        Manual and automatic grades.
    tolerance : float, default=0.5
        The largest decimal error that counts as agreement.

    Returns
    -------
    float

    Examples
    --------
    >>> from srcl.metrics import agreement_within
    >>> agreement_within([0.6, 2.0], [1.1, 2.8], tolerance=0.5)
    0.5
    """
    check_number(tolerance, "tolerance", minimum=0)
    return float(_within(*_as_pair(y_true, y_pred), tolerance).mean())


def icc(y_true: ArrayLike, y_pred: ArrayLike) -> float:
    """Intraclass correlation ICC(2,1): two-way, absolute agreement, single grader [1]_.

    Unlike Pearson's r, it falls when one side is shifted or shrunk.

    Parameters
    ----------
    y_true, y_pred : array-like of shape (n_samples,)
        Manual and automatic grades.

    Returns
    -------
    float
        NaN, with a warning, for one image or when all grades are equal.

    References
    ----------
    .. [1] P. E. Shrout and J. L. Fleiss, "Intraclass correlations: uses in assessing rater
       reliability", Psychological Bulletin, 1979.

    Examples
    --------
    >>> from srcl.metrics import icc
    >>> round(icc([1, 2, 3], [2, 3, 4]), 3)
    0.667
    """
    value = _compare(y_true, y_pred)["icc"]
    return _warn_if_undefined(value, "The ICC needs several images with different grades")


def weighted_kappa(
    y_true: ArrayLike, y_pred: ArrayLike, *, weights: str = "quadratic", step: float | None = None
) -> float:
    """Cohen's weighted kappa [1]_, on grades rounded to the nearest multiple of `step`.

    Parameters
    ----------
    y_true, y_pred : array-like of shape (n_samples,)
        Manual and automatic grades.
    weights : {"quadratic", "linear"}, default="quadratic"
        How a disagreement's cost grows with its size. Categories that nobody
        used count towards the size.
    step : float, optional
        The width of a category. By default 1 if `y_true` holds whole numbers,
        and otherwise the power of ten that fits 2 to 20 times into its range:
        0.1 for cup-to-disc ratios.

    Returns
    -------
    float
        NaN, with a warning, when all grades fall in one category.

    References
    ----------
    .. [1] J. Cohen, "Weighted kappa: nominal scale agreement with provision for scaled
       disagreement or partial credit", Psychological Bulletin, 1968.

    Examples
    --------
    >>> from srcl.metrics import weighted_kappa
    >>> round(weighted_kappa([1, 2, 3, 4], [1.2, 2.4, 2.3, 3.9]), 3)
    0.9
    """
    check_choice(weights, "weights", ("quadratic", "linear"))
    truth, guess = _as_pair(y_true, y_pred)
    pair = agreement.categories(truth, guess, _category_width(truth, step))
    value = (
        _linear_kappa(*pair)
        if weights == "linear"
        else agreement.compare_once(*pair)["weighted_kappa"]
    )
    return _warn_if_undefined(value, "Kappa needs grades in more than one category")


def limits_of_agreement(y_true: ArrayLike, y_pred: ArrayLike) -> tuple[float, float, float]:
    """Bland and Altman's bias, and the limits within which 95% of the differences lie [1]_.

    Parameters
    ----------
    y_true, y_pred : array-like of shape (n_samples,)
        Manual and automatic grades.

    Returns
    -------
    bias, lower, upper : float
        The mean of automatic minus manual grade, and that less and plus 1.96 standard
        deviations. The limits are NaN for one image.

    References
    ----------
    .. [1] J. M. Bland and D. G. Altman, "Statistical methods for assessing agreement between
       two methods of clinical measurement", The Lancet, 1986.

    Examples
    --------
    >>> from srcl.metrics import limits_of_agreement
    >>> limits_of_agreement([1, 2, 3], [1, 3, 5])
    (1.0, -0.96, 2.96)
    """
    figures = _compare(y_true, y_pred)
    return figures["bias"], figures["lower_limit"], figures["upper_limit"]


def bootstrap(
    metric: Callable[[Floats, Floats], float],
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    groups: ArrayLike | None = None,
    confidence: float = 0.95,
    n_resamples: int = 2000,
    random_state: Seed = 0,
) -> Estimate:
    """Any metric, with a percentile bootstrap interval that holds for few patients too.

    One imagined patient is resampled with the real ones, and stands for what so few may have
    missed: a grade that is too high, too low or exact, whichever moves an end furthest.

    Parameters
    ----------
    metric : callable
        ``metric(y_true, y_pred) -> float``. Resamples where it is NaN are left out.
    y_true, y_pred : array-like of shape (n_samples,)
        Manual and automatic grades.
    groups : array-like of shape (n_samples,), optional
        The patient of each image. Whole patients are then resampled, as their
        images do not err independently.
    confidence : float, default=0.95
        The interval's level.
    n_resamples : int, default=2000
        How many resamples to draw.
    random_state : int, RandomState or None, default=0
        Seeds the resampling.

    Returns
    -------
    Estimate
        Its ends are NaN when there is only one image or group to resample.

    Examples
    --------
    >>> from srcl.metrics import bootstrap, mean_absolute_error
    >>> value, low, high = bootstrap(mean_absolute_error, range(10), range(10), n_resamples=200)
    >>> value, low, high > 0
    (0.0, 0.0, True)
    """
    truth, guess = _as_pair(y_true, y_pred)
    patients = Patients.check(groups, len(truth), n_resamples, random_state, confidence)

    def figures(counts: Floats, *pair: Floats) -> dict[str, Floats]:
        resamples = ([np.repeat(side, each) for side in pair] for each in counts.astype(int))
        return {"metric": np.array([metric(*resample) for resample in resamples], dtype=float)}

    def estimate(imagined: ArrayLike) -> Estimate:
        # A metric of chances or of counts may refuse what is none.
        least, most = np.min([truth, guess]), np.max([truth, guess])
        rows = np.clip(imagined, 0, 1 if most <= 1 else None) if least >= 0 else imagined
        with warnings.catch_warnings(action="ignore", category=UndefinedMetricWarning):
            return patients.bootstrap(figures, (truth, guess), np.asarray(rows).tolist())["metric"]

    found = estimate(agreement.imagined_grades(truth, guess))
    if found.low == found.high:  # The metric overlooks errors of the usual size.
        found = estimate([(truth.min(), truth.max()), (truth.max(), truth.min())])
    _warn_if_undefined(found.value, "The metric is undefined for these grades")
    return found


def summarize(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    groups: ArrayLike | None = None,
    kappa_step: float | None = None,
    confidence: float = 0.95,
    n_resamples: int = 2000,
    random_state: Seed = 0,
) -> dict[str, Estimate]:
    """The usual metrics of agreement, each with its confidence interval.

    The shares get Clopper and Pearson's exact interval, and the others that of :func:`bootstrap`.

    Parameters
    ----------
    y_true, y_pred : array-like of shape (n_samples,)
        Manual and automatic grades.
    groups, confidence, n_resamples, random_state
        As in :func:`bootstrap`.
    kappa_step : float, optional
        The `step` of :func:`weighted_kappa`.

    Returns
    -------
    dict of str to Estimate
        Keys "mae", "pearson_r", "r0", "r0.5", "r1", "icc" and "weighted_kappa".
        An undefined metric, such as the r of a constant guess, is NaN.

    Examples
    --------
    >>> from srcl.metrics import summarize
    >>> summarize([1, 2, 3, 4], [1.5, 2, 3, 3.5], n_resamples=100)["mae"].value
    0.25
    """
    truth, guess = _as_pair(y_true, y_pred)
    step = _category_width(truth, kappa_step)
    patients = Patients.check(groups, len(truth), n_resamples, random_state, confidence)
    found = agreement.estimate(truth, guess, patients)
    return {
        "mae": found["mae"],
        "pearson_r": found["pearson_r"],
        "r0": patients.share(_same_ceiling(truth, guess)),
        "r0.5": patients.share(_within(truth, guess, 0.5)),
        "r1": patients.share(_within(truth, guess, 1)),
        "icc": found["icc"],
        "weighted_kappa": agreement.estimate_kappa(truth, guess, patients, step),
    }


def _as_pair(y_true: ArrayLike, y_pred: ArrayLike) -> tuple[Floats, Floats]:
    truth = as_grades("y_true", y_true)
    return truth, as_grades("y_pred", y_pred, length=len(truth))


def _compare(y_true: ArrayLike, y_pred: ArrayLike) -> dict[str, float]:
    return agreement.compare_once(*_as_pair(y_true, y_pred))


def _warn_if_undefined(value: float, reason: str) -> float:
    if np.isnan(value):
        warnings.warn(f"{reason}; returning NaN.", UndefinedMetricWarning, stacklevel=3)
    return value


def _same_ceiling(truth: Floats, guess: Floats) -> Flags:
    return np.asarray(ceiling(truth) == ceiling(guess))


def _within(truth: Floats, guess: Floats, tolerance: float) -> Flags:
    return np.abs(truth - guess) <= tolerance * (1 + agreement.SLACK)


def _category_width(truth: Floats, step: float | None) -> float:
    if step is None:
        return agreement.category_width(truth)
    return check_number(step, "step", minimum=0, strict=True)


def _linear_kappa(a: Floats, b: Floats) -> float:
    levels = np.union1d(a, b)
    below_a, below_b = (np.searchsorted(np.sort(side), levels[1:]) / len(a) for side in (a, b))
    straddling = below_a * (1 - below_b) + below_b * (1 - below_a)
    return float(1 - ratio(np.mean(np.abs(a - b)), straddling @ np.diff(levels)))
