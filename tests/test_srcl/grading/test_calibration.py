"""Intervals, chances and cuts, against generated grades whose distribution is known."""

import numpy as np
import pytest
from scipy.special import ndtr

from srcl import SRCLRegressor, SRCLRegressorCV
from srcl.grading._assessor import Assessor, GradedPart
from srcl.grading._grades import class_grades
from srcl.grading.uncertainty._calibration import calibrate
from srcl.grading.uncertainty._held_out import HeldOut


def simulate(n_known, manual_of, *, seed=0, n_new=4000, classes=None):
    """Return an assessor of standard normal predictions, new predictions and their grades."""
    rng = np.random.default_rng(seed)
    predicted = rng.normal(size=n_known + n_new)
    manual = manual_of(predicted, rng.normal(size=len(predicted)))
    held_out = HeldOut(np.arange(n_known), predicted[:n_known])
    values = class_grades(classes)
    known = calibrate(held_out, manual[:n_known], limits=(-99, 99), class_grades=values)
    new = GradedPart(
        predicted[n_known:], None, lambda: known.signs_of(predicted[n_known:], None, None)
    )
    return Assessor(None, known, classes), new, manual[n_known:]


def held(assessor, new, manual, confidence=0.9):
    low, high = assessor.intervals(new, confidence).T
    return (low <= manual) & (manual <= high)


@pytest.mark.parametrize(("n_known", "confidence"), [(10, 0.9), (20, 0.9), (300, 0.9), (300, 0.6)])
def test_coverage(n_known, confidence):
    runs = [simulate(n_known, np.add, seed=seed, n_new=300) for seed in range(40)]
    coverage = np.mean([held(*run, confidence) for run in runs])
    assert confidence - 0.025 < coverage < confidence + 0.05


def test_intervals_hold_at_both_ends_where_centred_ones_do_not():
    assessor, new, manual = simulate(1000, np.add)
    centred = np.abs(manual - new.grades) < 1.645
    for end in (manual > 1.7, manual < -1.7):
        assert held(assessor, new, manual)[end].mean() > max(0.78, centred[end].mean() + 0.05)


def test_intervals_follow_skewed_and_growing_errors():
    assessor, new, _ = simulate(1000, lambda p, e: p + 0.2 * (np.exp(e) - 1.65))
    low, high = assessor.intervals(new, 0.9).T
    assert np.mean(high - new.grades) > 1.1 * np.mean(new.grades - low)
    assessor, new, manual = simulate(1000, lambda p, e: p + 0.2 * np.exp(p / 2) * e)
    widths = np.diff(assessor.intervals(new, 0.9))
    assert widths[new.grades > 1].mean() > 2.5 * widths[new.grades < -1].mean()
    assert held(assessor, new, manual)[new.grades > 1].mean() > 0.83


def test_too_few_errors_give_the_whole_range():
    assessor, new, _ = simulate(8, np.add, n_new=1)
    assert assessor.intervals(new, 0.9).tolist() == [[-99, 99]]


def test_rows_whose_neighbours_were_graded_badly_get_wider_intervals():
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(200, 2))
    grades = X[:, 0] + rng.normal(size=200) * np.where(X[:, 1] > 0.5, 0.15, 0.02)
    model = SRCLRegressorCV("llc", cv=3, max_range_iterations=0).fit(X, grades)
    quiet, noisy = np.diff(model.predict_interval([[0.5, 0.1], [0.5, 0.9]]))
    assert noisy > 2 * quiet


@pytest.mark.parametrize("step", [0, 0.5])
def test_chances_match_the_true_ones(step):
    def manual_of(p, e):
        return np.round((p + e) / step) * step if step else p + e

    assessor, new, _ = simulate(1000, manual_of, n_new=300)
    truth = ndtr(new.grades - (1.5 - step / 2))
    assert np.abs(assessor.exceedance(new, 1.5) - truth).mean() < 0.02


def test_the_chances_of_classes_match_the_true_ones():
    def manual_of(p, e):
        return np.clip(np.round(p + e / 2), -1, 2)

    assessor, new, _ = simulate(1000, manual_of, n_new=300, classes=[-1, 0, 1, 2])
    truth = np.diff(ndtr(2 * (np.array([-99, -0.5, 0.5, 1.5, 99]) - new.grades[:, None])))
    chances = assessor.class_probabilities(new)
    assert np.abs(chances - truth).mean() < 0.02
    np.testing.assert_allclose(chances.sum(axis=1), 1)
    np.testing.assert_allclose(assessor.exceedance(new, 1), chances[:, 2:].sum(axis=1))


def test_the_cut_gives_its_sensitivity():
    found, spared = [], []
    for seed in range(12):
        assessor, new, manual = simulate(300, np.add, seed=seed, n_new=500)
        refer = assessor.exceedance(new, 1.5) >= assessor.referral_cut(1.5, 0.9)
        found.append(refer[manual >= 1.5].mean())
        spared.append(1 - refer[manual < 1.5].mean())
    assert 0.87 < np.mean(found) < 0.96 and np.mean(spared) > 0.55


def test_a_cut_says_when_the_cases_are_too_few():
    assessor, _, _ = simulate(20, np.add, n_new=1)
    with pytest.warns(UserWarning, match="too few to promise a sensitivity of 0.9"):
        assessor.referral_cut(1, 0.9)
    with pytest.raises(ValueError, match="No held-out reference has a grade of 9 or more"):
        assessor.referral_cut(9, 0.9)
    with pytest.raises(ValueError, match="sensitivity must be at most 1"):
        assessor.referral_cut(1, 90)


def test_a_regressor_that_was_never_tested_gives_no_chances():
    with pytest.raises(ValueError, match="fit SRCLRegressorCV"):
        SRCLRegressor().fit([[0], [1]], [0, 1]).assess([[0]], threshold=1)
