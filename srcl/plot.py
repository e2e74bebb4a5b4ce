"""Plots of what stands behind a grade, of agreement with manual grades, and of screening.

Some follow the figures of J. Cheng, "Sparse Range-constrained Learning and Its Application for
Medical Image Grading", IEEE Transactions on Medical Imaging, 2018.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.ticker import MaxNLocator, PercentFormatter
from numpy.typing import ArrayLike, NDArray

from srcl._common.agreement import compare_once
from srcl._common.checks import as_grades, check_choice
from srcl.grading.explanation import Explanation, _heaviest
from srcl.metrics import _as_pair, limits_of_agreement

if TYPE_CHECKING:
    from matplotlib.axes import Axes

__all__ = [
    "plot_agreement",
    "plot_bland_altman",
    "plot_calibration",
    "plot_iterations",
    "plot_roc",
    "plot_weights",
]

_ITERATION_METRICS = {"mae": "Mean absolute error", "pearson_r": "Pearson r"}


def plot_weights(
    explanation: Explanation,
    index: int = 0,
    *,
    top: int | None = 20,
    true_grade: float | None = None,
    axes: Sequence[Axes] | None = None,
) -> tuple[Axes, Axes]:
    """Weight against reference grade, before and after the constraint (Cheng's fig. 4).

    Parameters
    ----------
    explanation : Explanation
        From an estimator's ``explain``.
    index : int, default=0
        The image's row in it.
    top : int or None, default=20
        How many of the heaviest references each panel shows; None shows all.
    true_grade : float, optional
        A manual grade to mark.
    axes : two Axes, optional
        Where to draw; by default in a new pyplot figure.

    Returns
    -------
    before, after : Axes

    Examples
    --------
    >>> from srcl import SRCLRegressor
    >>> from srcl.plot import plot_weights
    >>> model = SRCLRegressor().fit([[0, 0], [1, 0], [0, 1]], [1, 2, 3])
    >>> before, after = plot_weights(model.explain([[0.7, 0.2]]))
    >>> after.get_title()
    'After the range constraint'
    """
    if axes is not None and np.shape(np.asarray(axes, dtype=object)) != (2,):
        raise ValueError("axes must be two Axes: one for before the constraint, one for after.")
    history, grades = explanation.history[index], explanation.reference_grades
    outcome = "After the range constraint" if len(history) > 1 else "Final (no constraint used)"
    initial, final = explanation.initial_weights[index], explanation.weights[index]
    panels = [
        (initial, _heaviest(initial, top), history[0], "Before the range constraint"),
        (final, _heaviest(final, top), history[-1], outcome),
    ]
    before, after = _new_axes(2) if axes is None else axes
    for ax, (weights, shown, grade, title) in zip((before, after), panels, strict=True):
        ax.axhline(0, color="0.6", linewidth=0.8)
        ax.vlines(grades[shown], 0, weights[shown], color="C0", linewidth=1)
        ax.scatter(grades[shown], weights[shown], s=16, color="C0")
        ax.axvline(grade, color="C1", linestyle="--", label=f"Automatic {grade:.3g}")
        if true_grade is not None:
            ax.axvline(true_grade, color="0.2", linestyle=":", label=f"Manual {true_grade:.3g}")
        ax.set(title=title, xlabel="Reference grade")
        ax.legend()
    before.set_ylabel("Weight")
    return before, after


def plot_iterations(
    explanation: Explanation,
    y_true: ArrayLike,
    *,
    metric: str = "mae",
    label: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Error or correlation against range iteration (Cheng's fig. 5).

    Parameters
    ----------
    explanation : Explanation
        From an estimator's ``explain``.
    y_true : array-like of shape (n_samples,)
        The manual grades of the explained images.
    metric : {"mae", "pearson_r"}, default="mae"
        What to plot.
    label : str, optional
        The curve's name in the legend, for several methods on one `ax`.
    ax : Axes, optional
        Where to draw; by default in a new pyplot figure.

    Returns
    -------
    Axes

    Examples
    --------
    >>> from srcl import SRCLRegressor
    >>> from srcl.plot import plot_iterations
    >>> model = SRCLRegressor().fit([[0, 0], [1, 0], [0, 1]], [1, 2, 3])
    >>> plot_iterations(model.explain([[0.7, 0.2]]), [2.0]).get_ylabel()
    'Mean absolute error'
    """
    check_choice(metric, "metric", tuple(_ITERATION_METRICS))
    truth = as_grades("y_true", y_true, length=len(explanation.grades))
    ax = ax or _new_axes(1)[0]
    curve = [compare_once(truth, grades)[metric] for grades in explanation.history.T]
    ax.plot(curve, "o-", label=label)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.set(xlabel="Range iteration (0: no constraint)", ylabel=_ITERATION_METRICS[metric])
    if label is not None:
        ax.legend()
    return ax


def plot_agreement(y_true: ArrayLike, y_pred: ArrayLike, *, ax: Axes | None = None) -> Axes:
    """Automatic against manual grade, with the line of equality (Cheng's fig. 8).

    Parameters
    ----------
    y_true, y_pred : array-like of shape (n_samples,)
        Manual and automatic grades.
    ax : Axes, optional
        Where to draw; by default in a new pyplot figure.

    Returns
    -------
    Axes

    Examples
    --------
    >>> from srcl.plot import plot_agreement
    >>> plot_agreement([1, 2, 3], [1, 3, 2]).get_title()
    'n = 3, mean absolute error 0.667, r = 0.500'
    """
    truth, guess = _as_pair(y_true, y_pred)
    ax = ax or _new_axes(1)[0]
    _scatter(ax, truth, guess)
    ends = [min(truth.min(), guess.min()), max(truth.max(), guess.max())]
    ax.plot(ends, ends, color="0.3", linewidth=1)
    figures = compare_once(truth, guess)
    title = f"n = {len(truth)}, mean absolute error {figures['mae']:.3g}"
    if not np.isnan(correlation := figures["pearson_r"]):
        title += f", r = {correlation:.3f}"
    ax.set_title(title, fontsize="medium")
    ax.set(xlabel="Manual grade", ylabel="Automatic grade", aspect="equal")
    return ax


def plot_bland_altman(y_true: ArrayLike, y_pred: ArrayLike, *, ax: Axes | None = None) -> Axes:
    """Difference against mean of the two grades, with the bias and limits of agreement.

    Parameters
    ----------
    y_true, y_pred : array-like of shape (n_samples,)
        Manual and automatic grades.
    ax : Axes, optional
        Where to draw; by default in a new pyplot figure.

    Returns
    -------
    Axes

    Examples
    --------
    >>> from srcl.plot import plot_bland_altman
    >>> plot_bland_altman([1, 2, 3], [1, 3, 5]).get_title()
    'Bias 1, limits of agreement -0.96 to 2.96'
    """
    truth, guess = _as_pair(y_true, y_pred)
    differences = guess - truth
    bias, low, high = limits_of_agreement(truth, guess)
    ax = ax or _new_axes(1)[0]
    _scatter(ax, (truth + guess) / 2, differences)
    ax.axhline(bias, color="C1")
    title = f"Bias {bias:.3g}"
    if len(differences) > 1:
        for limit in (low, high):
            ax.axhline(limit, color="C1", linestyle="--")
        title += f", limits of agreement {low:.3g} to {high:.3g}"
    ax.set_title(title, fontsize="medium")
    ax.set(xlabel="Mean of the two grades", ylabel="Automatic minus manual grade")
    return ax


def plot_roc(screening: Mapping[str, Any], *, ax: Axes | None = None) -> Axes:
    """Sensitivity against one minus specificity for every cut, with the rule in use as a point.

    Parameters
    ----------
    screening : dict
        The entry "threshold" or "diagnosis" of an evaluation.
    ax : Axes, optional
        Where to draw; by default in a new pyplot figure.

    Returns
    -------
    Axes

    Examples
    --------
    >>> from srcl.evaluation import score
    >>> from srcl.plot import plot_roc
    >>> figures = score([1, 2, 3, 4], [1, 3, 2, 4], threshold=3, n_resamples=20)
    >>> plot_roc(figures["threshold"]).get_title()
    'AUC 0.750'
    """
    curve = _part_of(screening, "roc", "A ROC curve needs both positive and negative images.")
    ax = _unit_square(ax, "1 - specificity (others flagged)", "Sensitivity (positives found)")
    ax.plot(1 - np.array(curve["specificity"]), curve["sensitivity"], color="C0")
    if "sensitivity" in screening:
        found, spared = screening["sensitivity"], screening["specificity"]
        label = f"Finds {found:.0%}, spares {spared:.0%}"
        ax.plot(1 - spared, found, "o", color="C1", markersize=8, label=label)
        ax.legend(loc="lower right")
    ax.set_title(f"AUC {screening['auc']:.3f}", fontsize="medium")
    return ax


def plot_calibration(screening: Mapping[str, Any], *, ax: Axes | None = None) -> Axes:
    """The share of images that are positive against the chance given, with 95% intervals.

    Parameters
    ----------
    screening : dict
        The entry "threshold" or "diagnosis" of an evaluation.
    ax : Axes, optional
        Where to draw; by default in a new pyplot figure.

    Returns
    -------
    Axes

    Examples
    --------
    >>> from srcl.evaluation import score
    >>> from srcl.plot import plot_calibration
    >>> figures = score([1, 4], [2, 3], probabilities=[0.1, 0.7], threshold=3, n_resamples=20)
    >>> plot_calibration(figures["threshold"]).get_title()
    'Brier score 0.050'
    """
    bands = _part_of(screening, "calibration", "A calibration plot needs each image's chance.")
    ax = _unit_square(ax, "Chance given", "Share that is positive")
    chances = [band["mean_chance"] for band in bands]
    low, high = np.transpose([band["intervals"]["observed"] for band in bands])
    ax.vlines(chances, low, high, color="C0", linewidth=1)
    ax.plot(chances, [band["observed"] for band in bands], "o", color="C0")
    ax.set_title(f"Brier score {screening['brier']:.3f}", fontsize="medium")
    return ax


def _part_of(screening: Mapping[str, Any], key: str, otherwise: str) -> Any:
    if not isinstance(screening, Mapping) or key not in screening:
        raise ValueError(
            'screening must be the entry "threshold" or "diagnosis" of an evaluation that was '
            "given one."
        )
    if screening[key] is None:
        raise ValueError(otherwise)
    return screening[key]


def _unit_square(ax: Axes | None, xlabel: str, ylabel: str) -> Axes:
    ax = ax or _new_axes(1)[0]
    ax.plot([0, 1], [0, 1], color="0.6", linewidth=1, linestyle=":")
    ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), xlabel=xlabel, ylabel=ylabel, aspect="equal")
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    return ax


def _scatter(ax: Axes, x: NDArray[np.float64], y: NDArray[np.float64]) -> None:
    ax.scatter(x, y, s=16, alpha=0.6 if len(x) < 1000 else 0.2, linewidths=0)


def _new_axes(count: int) -> list[Axes]:
    # pyplot picks a window system, which callers who bring their own axes never need.
    from matplotlib import pyplot

    size = (4.8 * count, 4.2)
    figure = pyplot.figure(figsize=size, layout="constrained")
    return list(figure.subplots(1, count, sharex=True, sharey=True, squeeze=False)[0])
