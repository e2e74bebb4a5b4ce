"""The formulas of agreement between two graders, for many resamples at once."""

from __future__ import annotations

import numpy as np

from srcl._common.intervals import Estimate, Figures, Floats, Patients, means, ratio

# 1.1 - 0.6 exceeds 0.5 in binary, and must still count as half a grade.
SLACK = 1e-9
# An imagined patient errs by so many standard deviations from the bias, and by at least half as
# many more than any real one. With less, the limits of agreement of ten patients miss their level.
_IMAGINED_ERROR = 3


def compare(counts: Floats, truth: Floats, guess: Floats) -> dict[str, Floats]:
    """Return each figure for each row of `counts`, which says how often each image is held."""
    n, errors = counts.sum(axis=1), guess - truth
    a, b, e = (deviations(each) for each in (truth, guess, errors))
    mae, bias, square_error, mean_a, mean_b, mean_e, aa, bb, ab, ee = means(
        counts, np.abs(errors), errors, errors**2, a, b, e, a * a, b * b, a * b, e * e
    )
    var_a, var_b, var_e = _variance(mean_a, aa), _variance(mean_b, bb), _variance(mean_e, ee)
    covariance = np.where((var_a > 0) & (var_b > 0), ab - mean_a * mean_b, 0)
    by_chance = var_a + var_b + bias**2  # The mean square error between unrelated grades.
    reach = 1.96 * np.sqrt(ratio(n * var_e, n - 1))
    icc = ratio(2 * covariance * n, (n - 1) * by_chance + 2 * covariance)
    return {
        "mae": mae,
        "bias": bias,
        "lower_limit": bias - reach,
        "upper_limit": bias + reach,
        "pearson_r": np.clip(ratio(covariance, np.sqrt(var_a) * np.sqrt(var_b)), -1, 1),
        "icc": np.minimum(icc, 1),
        "weighted_kappa": 1 - ratio(square_error, by_chance),
    }


def compare_once(truth: Floats, guess: Floats) -> dict[str, float]:
    figures = compare(np.ones((1, len(truth))), truth, guess)
    return {name: float(value) for name, [value] in figures.items()}


def estimate(
    truth: Floats, guess: Floats, patients: Patients, figures: Figures = compare
) -> dict[str, Estimate]:
    return patients.bootstrap(figures, (truth, guess), imagined_grades(truth, guess))


def estimate_mean(values: Floats, patients: Patients) -> Estimate:
    if not np.ptp(values):  # Unlike grades, these have no steps by which another might differ.
        return Estimate(*[float(values[0])] * 3)
    return estimate(np.zeros_like(values), values, patients)["bias"]


def estimate_kappa(truth: Floats, guess: Floats, patients: Patients, step: float) -> Estimate:
    return estimate(*categories(truth, guess, step), patients)["weighted_kappa"]


def imagined_grades(truth: Floats, guess: Floats) -> list[tuple[float, float]]:
    """Return a low grade that is graded too high, a high one graded too low, and both exact."""
    errors, low, high = guess - truth, truth.min(), truth.max()
    # Where all errors are equal, the smallest other one is a step of the scale.
    reach = _IMAGINED_ERROR * deviations(errors).std() or category_width(truth)
    over = max(errors.mean() + reach, errors.max() + reach / 2)
    under = min(errors.mean() - reach, errors.min() - reach / 2)
    if not (errors % 1).any():
        over, under = np.ceil(over), np.floor(under)
    return [(low, low + over), (high, high + under), (low, low), (high, high)]


def category_width(truth: Floats) -> float:
    """Return 1 for whole grades, or else the power of ten that fits 2 to 20 times in their span."""
    span = np.ptp(truth)
    if span == 0 or np.all(truth == np.round(truth)):
        return 1.0
    return float(10 ** np.floor(np.log10(max(span / 2, 1e-300))))


def categories(truth: Floats, guess: Floats, step: float) -> tuple[Floats, Floats]:
    # Finer categories would change no digit of a kappa, and their numbers could overflow.
    step = max(step, 1e-100 * np.abs([truth, guess]).max())
    return np.floor(truth / step + 0.5 + SLACK), np.floor(guess / step + 0.5 + SLACK)


def deviations(grades: Floats) -> Floats:
    # Taking one grade off first makes equal grades deviate by exactly zero.
    shifted = grades - grades[0]
    return shifted - shifted.mean()


def _variance(mean: Floats, mean_square: Floats) -> Floats:
    """It is exactly zero for a resample of equal grades, whatever rounding leaves."""
    variance = mean_square - mean**2
    return np.where(variance > SLACK * mean_square, variance, 0)
