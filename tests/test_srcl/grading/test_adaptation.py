import pickle

import numpy as np
import pytest
from grading_cases import graded_profiles

import srcl


def tuner():
    return srcl.SRCLRegressorCV("llc", cv=3, max_range_iterations=0)


@pytest.fixture(scope="module")
def old():
    return tuner().fit(*graded_profiles(80, 20, seed=1))


def clinic(kind):
    X, grades = graded_profiles(200, 20, seed=2)
    return {
        "the same": (X, grades),
        "other graders": (X, 0.3 + 1.6 * grades),
        "another camera": (0.6 * X + np.linspace(0, 1, 20), grades),
        "nothing in common": (X[:, np.random.default_rng(0).permutation(20)], 1 - grades),
    }[kind]


@pytest.mark.parametrize(
    "kind", ["the same", "other graders", "another camera", "nothing in common"]
)
def test_it_is_about_as_good_as_the_better_of_its_parts_and_knows_its_error(old, kind):
    X, grades = clinic(kind)
    errors, coverage = [], []
    for rows in np.arange(120).reshape(6, 20):
        models = old.adapt(X[rows], grades[rows]), old, tuner().fit(X[rows], grades[rows])
        errors.append([np.abs(model.predict(X[120:]) - grades[120:]).mean() for model in models])
        low, high = models[0].predict_interval(X[120:]).T
        coverage.append((low <= grades[120:]) & (grades[120:] <= high))
    adapted, *parts = np.mean(errors, axis=0)
    assert adapted < 1.12 * min(parts)
    assert 0.82 < np.mean(coverage) < 0.98


@pytest.mark.parametrize("n_local", [10, 45])
def test_it_explains_saves_and_leaves_the_old_model_alone(old, n_local, tmp_path):
    X, grades = clinic("other graders")
    before = pickle.dumps(old)
    adapted = old.adapt(X[:n_local], grades[:n_local])
    assert pickle.dumps(old) == before
    found = adapted.explain(X[100:])
    np.testing.assert_array_equal(found.grades, adapted.predict(X[100:]))
    np.testing.assert_array_equal(found.reference_grades[80:], grades[:n_local])
    means = found.weights @ found.reference_grades / found.weights.sum(axis=1)
    assert np.abs(means - found.grades).mean() < 0.03
    srcl.save(adapted, tmp_path / "m")
    assert srcl.load(tmp_path / "m").assess(X[100:]) == adapted.assess(X[100:])


def test_adapting_again_to_the_same_rows_does_not_flatter_the_errors(old):
    X = clinic("the same")[0][:20]
    noise = np.random.default_rng(0).normal(size=20)
    once = old.adapt(X, noise)
    twice = once.adapt(X, noise)
    assert len(twice.reference_grades_) == 120
    assert twice.calibration_errors_.mean() > 0.9 * once.calibration_errors_.mean()


def test_a_patient_is_held_out_whole(old):
    X = np.repeat(np.random.default_rng(0).normal(size=(12, 20)), 2, axis=0)
    X += np.random.default_rng(2).normal(scale=0.01, size=X.shape)
    grades = np.random.default_rng(1).normal(size=12).repeat(2)
    leaky, grouped = old.adapt(X, grades), old.adapt(X, grades, groups=np.arange(24) // 2)
    assert grouped.calibration_errors_.mean() > 3 * np.median(leaky.calibration_errors_)


def test_nine_grades_are_too_few(old):
    with pytest.raises(ValueError, match="at least 10 graded images, got 9"):
        old.adapt(*graded_profiles(9, 20))
