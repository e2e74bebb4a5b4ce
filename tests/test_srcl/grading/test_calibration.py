"""Intervals, chances and cuts, against generated grades whose distribution is known."""

import numpy as np
import pytest
from scipy.special import ndtr
from sklearn.base import clone

from srcl import SRCLRegressorCV
from srcl.grading._grades import UNLIMITED, class_grades
from srcl.grading.uncertainty._calibration import calibrate
from srcl.grading.uncertainty._held_out import HeldOut


def simulate(n_known, manual_of, *, seed=0, n_new=4000, classes=None, per_patient=1):
    """Return a calibration of standard normal predictions, new forecasts and their grades.

    A patient's images are all but equal, which is the hardest case.
    """
    rng = np.random.default_rng(seed)
    patients = np.concatenate([np.arange(n_known) // per_patient, n_known + np.arange(n_new)])
    predicted, noise = rng.normal(size=(2, n_known + n_new))[:, patients]
    manual = manual_of(predicted, noise + rng.normal(scale=1e-3, size=len(noise)))
    known = calibrate(
        HeldOut(np.arange(n_known), predicted[:n_known]),
        manual[:n_known],
        patients=patients[:n_known],
        limits=UNLIMITED,
        class_grades=class_grades(classes),
    )
    new = predicted[n_known:]
    return known, known.forecast(new, new, None), manual[n_known:]


def held(known, new, manual, confidence=0.9):
    low, high = known.intervals(new, confidence).T
    return (low <= manual) & (manual <= high)


@pytest.mark.parametrize(
    ("n_known", "per_patient", "confidence"),
    [(10, 1, 0.9), (20, 1, 0.95), (20, 2, 0.9), (48, 4, 0.8), (40, 1, 0.9), (300, 1, 0.6)],
)
def test_coverage(n_known, per_patient, confidence):
    options = {"n_new": 200, "per_patient": per_patient}
    runs = [simulate(n_known, np.add, seed=seed, **options) for seed in range(80)]
    coverage = np.mean([held(*run, confidence) for run in runs])
    # Ranks are whole, which may add one patient's share.
    assert confidence - 0.015 < coverage < confidence + per_patient / n_known + 0.02


def patients_of(rng, n_images, per_patient, *, in_classes, offset):
    groups = np.arange(n_images) // per_patient
    X = rng.normal(size=(n_images, 4))[groups] + 0.15 * rng.normal(size=(n_images, 4))
    grades = X @ [1, 0.5, 0, 0] + rng.normal(offset, 0.5, n_images)[groups]
    return X, np.digitize(grades, [-0.7, 0.5]) if in_classes else grades, groups


@pytest.mark.parametrize("case", ["plain", "classes", "patients", "adapted"])
def test_a_whole_model_of_ten_patients_keeps_its_word(case):
    rng, per_patient = np.random.default_rng(0), 2 if case == "patients" else 1
    options = {"in_classes": case == "classes", "offset": 0.5}
    model = SRCLRegressorCV("llc", max_range_iterations=0)
    older = clone(model).fit(*patients_of(rng, 30, 1, in_classes=False, offset=0))
    covered, found, chances, reached = [], [], [], []
    for _ in range(30):
        X, grades, groups = patients_of(rng, 10 * per_patient, per_patient, **options)
        new, manual, _ = patients_of(rng, 40, 1, **options)
        fitted = (older.adapt if case == "adapted" else model.fit)(X, grades, groups=groups)
        threshold = min(1, grades.max())
        # A batch that is taken for another camera's gets no interval, which would hide a miss.
        asked = {"threshold": threshold, "sensitivity": 0.7, "other_camera": False}
        rows = fitted.assess(new, **asked, warn=False)
        low, high, chance, refer = np.array(
            [[row[key] for key in ("low", "high", "probability", "refer")] for row in rows]
        ).T
        covered.append(np.mean((low <= manual) & (manual <= high)))
        found.append(refer[manual >= threshold].mean())
        chances += list(chance)
        reached += list(manual >= threshold)
        if case == "classes":  # Few images have a low chance of the middle class or above.
            chances += list(fitted.predict_exceedance(new, 2))
            reached += list(manual >= 2)
    for shares, level in ((covered, 0.9), (found, 0.7)):
        assert np.mean(shares) > level - 2 * np.std(shares) / np.sqrt(len(shares))
    chances, reached = np.array(chances), np.array(reached)
    for band in (chances < 0.25, chances > 0.75):
        assert abs(chances[band].mean() - reached[band].mean()) < 0.08


def test_intervals_hold_at_both_ends_where_centred_ones_do_not():
    known, new, manual = simulate(1000, np.add)
    centred = np.abs(manual - new.grades) < 1.645
    for end in (manual > 1.7, manual < -1.7):
        assert held(known, new, manual)[end].mean() > max(0.78, centred[end].mean() + 0.05)


def test_intervals_follow_skewed_and_growing_errors():
    known, new, _ = simulate(1000, lambda p, e: p + 0.2 * (np.exp(e) - 1.65))
    low, high = known.intervals(new, 0.9).T
    assert np.mean(high - new.grades) > 1.1 * np.mean(new.grades - low)
    known, new, manual = simulate(1000, lambda p, e: p + 0.2 * np.exp(p / 2) * e)
    widths = np.diff(known.intervals(new, 0.9))
    assert widths[new.grades > 1].mean() > 2.5 * widths[new.grades < -1].mean()
    assert held(known, new, manual)[new.grades > 1].mean() > 0.83


def test_few_errors_give_every_image_one_width():
    known, new, _ = simulate(20, lambda p, e: p + 0.2 * e)
    widths = np.diff(known.intervals(new, 0.9))[np.abs(new.grades) < 1]
    assert widths == pytest.approx(widths[0, 0])


@pytest.mark.parametrize(("n_known", "per_patient"), [(8, 1), (16, 2)])
def test_too_few_patients_give_the_whole_scale(n_known, per_patient):
    known, new, _ = simulate(n_known, np.add, n_new=1, per_patient=per_patient)
    assert known.intervals(new, 0.9).tolist() == [[-np.inf, np.inf]]


def test_intervals_stop_at_the_references_range_only_if_the_level_allows_it():
    known, new, _ = simulate(60, np.add)
    assert known.intervals(new, 0.9).max() == known.manual.max() < known.intervals(new, 0.98).max()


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

    known, new, _ = simulate(1000, manual_of, n_new=300)
    truth = ndtr(new.grades - (1.5 - step / 2))
    assert np.abs(known.exceedance(new, 1.5) - truth).mean() < 0.02


def test_the_chances_of_classes_match_the_true_ones():
    def manual_of(p, e):
        return np.clip(np.round(p + e / 2), -1, 2)

    known, new, _ = simulate(1000, manual_of, n_new=300, classes=[-1, 0, 1, 2])
    truth = np.diff(ndtr(2 * (np.array([-99, -0.5, 0.5, 1.5, 99]) - new.grades[:, None])))
    chances = known.class_probabilities(new.grades)
    assert np.abs(chances - truth).mean() < 0.02
    np.testing.assert_allclose(chances.sum(axis=1), 1)
    np.testing.assert_allclose(known.exceedance(new, 1), chances[:, 2:].sum(axis=1))


def test_the_cut_gives_its_sensitivity():
    found, spared = [], []
    for seed in range(12):
        known, new, manual = simulate(300, np.add, seed=seed, n_new=500)
        refer = known.exceedance(new, 1.5) >= known.referral_cut(1.5, 0.9).chance
        found.append(refer[manual >= 1.5].mean())
        spared.append(1 - refer[manual < 1.5].mean())
    assert 0.87 < np.mean(found) < 0.96 and np.mean(spared) > 0.55


@pytest.mark.parametrize(("n_known", "per_patient"), [(10, 1), (20, 1), (40, 2), (60, 4)])
def test_the_cut_keeps_its_sensitivity_with_few_patients(n_known, per_patient):
    found = []
    for seed in range(60):
        known, new, manual = simulate(n_known, np.add, seed=seed, n_new=80, per_patient=per_patient)
        cut = known.referral_cut(-0.5, 0.8)
        assert cut.is_promised == (cut.chance > 0)
        found.append(np.mean(known.exceedance(new, -0.5)[manual >= -0.5] >= cut.chance))
    assert 0.79 < np.mean(found) < 0.92


def test_a_cut_needs_cases_and_a_share():
    known, _, _ = simulate(20, np.add, n_new=1)
    with pytest.raises(ValueError, match="No held-out reference has a grade of 9 or more"):
        known.referral_cut(9, 0.9)
    with pytest.raises(ValueError, match="sensitivity must be at most 1"):
        known.referral_cut(1, 90)
