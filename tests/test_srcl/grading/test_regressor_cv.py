import tracemalloc

import numpy as np
import pandas as pd
import pytest
from grading_cases import METHODS, graded_profiles, split_profiles
from sklearn.base import clone
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    RepeatedKFold,
    cross_val_predict,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from srcl import SRCLRegressor, SRCLRegressorCV
from srcl.grading import regressor_cv
from srcl.grading.coding import _references
from srcl.grading.tuning import _folds, _search
from srcl.grading.tuning._choice import choose, choose_for_each_fold


def quick(**options):
    return SRCLRegressorCV(**{"methods": ["sdc"], "cv": 3, "max_range_iterations": 1} | options)


@parametrize_with_checks([quick(cv=2)])
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


def test_grid_search_over_a_pipeline():
    references, grades, images, truth = split_profiles(60, 30)
    grid = {"srclregressorcv__positive": [False, True]}
    search = GridSearchCV(make_pipeline(StandardScaler(), quick()), grid, cv=2, error_score="raise")
    assert search.fit(references, grades).score(images, truth) > 0.9


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("n_neighbors", [None, 8, 25])
def test_every_candidate_scores_as_separate_fits_on_the_folds_would(method, n_neighbors):
    X, grades = graded_profiles(30, 20)
    model = quick(methods=[method], cv=KFold(3), max_range_iterations=2, n_neighbors=n_neighbors)
    model.fit(X, grades)
    centred, results = X - model.best_estimator_.center_, model.cv_results_

    def out_of_fold(parameters):
        fixed = {"sum_penalty": model.best_estimator_.sum_penalty_, "n_neighbors": n_neighbors}
        single = SRCLRegressor(**fixed, **parameters)
        folds = KFold(3).split(X)
        return np.hstack([single.fit(centred[a], grades[a]).predict(centred[b]) for a, b in folds])

    for row in range(0, len(results["method"]), 5):
        parameters = {name: results[name][row] for name in model.best_params_}
        error = np.abs(out_of_fold(parameters) - grades).mean()
        assert error == pytest.approx(results["mean_absolute_error"][row], abs=1e-7)
    np.testing.assert_allclose(
        out_of_fold(model.best_params_), model.out_of_fold_grades_, atol=1e-7
    )


def test_the_default_search_covers_every_choice_with_one_gram_matrix(monkeypatch):
    references, grades, images, _ = split_profiles(30)
    built, gram = [], _references.Gram
    monkeypatch.setattr(_references, "Gram", lambda atoms: built.append(atoms) or gram(atoms))
    model = SRCLRegressorCV(cv=3).fit(references, grades)
    assert len(built) == 1
    assert set(model.cv_results_["method"]) == set(METHODS)
    assert set(model.cv_results_["range_iterations"]) == {0, 1, 2, 3, 4}
    assert set(model.cv_results_["readout"]) == {"linear", "squared"}
    refitted = SRCLRegressor(**model.best_params_).fit(references, grades)
    np.testing.assert_array_equal(model.predict(images), refitted.predict(images))
    np.testing.assert_array_equal(model.explain(images).grades, refitted.predict(images))


def test_neither_threads_nor_units_change_the_result():
    references, grades, images, _ = split_profiles(40)
    model = quick(methods="auto")
    expected = model.fit(references, grades).predict_interval(images)
    threaded = model.set_params(n_jobs=2).fit(references, grades).predict_interval(images)
    np.testing.assert_array_equal(threaded, expected)
    rescaled = model.fit(1e-6 * references, 100 * grades).predict_interval(1e-6 * images)
    np.testing.assert_allclose(rescaled / 100, expected, atol=1e-7)


@pytest.mark.parametrize("cv", [5, GroupKFold(3)])
def test_groups_keep_one_eye_from_grading_the_other(cv):
    rng = np.random.default_rng(0)
    X = np.repeat(rng.normal(size=(30, 20)), 2, axis=0) + rng.normal(scale=0.01, size=(60, 20))
    grades = np.repeat(rng.normal(size=30), 2)
    patients = [f"patient {row // 2}" for row in range(60)]
    leaky, grouped = quick(cv=60).fit(X, grades), quick(cv=cv).fit(X, grades, groups=patients)
    assert np.abs(leaky.out_of_fold_grades_ - grades).mean() < 0.05
    assert np.abs(grouped.out_of_fold_grades_ - grades).mean() > 0.5
    strangers = rng.normal(size=(50, 20))
    assert leaky.explain(strangers).unfamiliar.all()
    assert grouped.explain(strangers).unfamiliar.mean() < 0.1


@pytest.mark.parametrize(
    ("scatter", "group_size", "chosen"), [(0.2, 1, 1), (0.9, 1, 0), (0.2, 10, 0)]
)
def test_a_longer_run_must_win_by_a_standard_error(scatter, group_size, chosen):
    errors = np.array([np.ones(40), 0.95 + scatter * np.repeat([1, -1], 20)])
    assert (
        choose(errors, np.array([True, False]), np.ones(2), np.arange(40) // group_size) == chosen
    )


def test_intervals_do_not_inherit_the_luck_of_the_winner():
    errors = np.random.default_rng(0).exponential(size=(20, 200, 50))
    options = np.ones(200, dtype=bool), np.ones(200), np.arange(50)
    assert np.mean([table[choose(table, *options)] for table in errors]) < 0.7
    folds = np.arange(50) // 5
    unseen = [table[choose_for_each_fold(table, *options, folds), range(50)] for table in errors]
    assert np.mean(unseen) > 0.85


@pytest.mark.parametrize(
    ("extra", "sparsity", "chosen"),
    [
        ([0, 0.01, 0.02], [0.1, 0.2, 0.4], 2),
        ([0, 0.01, 0.2], [0.1, 0.2, 0.4], 1),
        ([0, 0.01, 0.02], [0.1, 0.55, 0.9], 1),
    ],
)
def test_the_sparsest_within_a_standard_error_is_chosen(extra, sparsity, chosen):
    errors = np.tile([0.5, 1.5], 50) + np.array(extra)[:, None]  # The standard error is 0.05.
    assert choose(errors, np.ones(3, bool), np.array(sparsity), np.arange(100)) == chosen


def test_six_references_carry_about_half_of_the_weight():
    references, grades, images, _ = split_profiles(150, 50, 40, noise=0.3)
    weights = SRCLRegressorCV(["llc", "sdc"], cv=3).fit(references, grades).explain(images).weights
    sizes = np.sort(np.abs(weights), axis=1)
    assert np.mean(sizes[:, -6:].sum(axis=1) / sizes.sum(axis=1)) > 0.45


def test_many_references_are_sampled_and_repeats_averaged(monkeypatch):
    X, grades = graded_profiles(40)
    monkeypatch.setattr(_folds, "_MOST_HELD_OUT", 15)
    model = quick(cv=RepeatedKFold(n_splits=2, n_repeats=2, random_state=0)).fit(X, grades)
    errors = np.abs(model.out_of_fold_grades_ - grades)
    assert np.isfinite(errors).sum() == 15 and len(model.calibration_errors_) == 30
    assert np.nanmean(errors) < 0.06


@pytest.fixture
def few_count_as_many(monkeypatch):
    """Past 40 references the search takes a sample of 30, and codes on the 25 nearest."""
    for module in (_search, regressor_cv):
        monkeypatch.setattr(module, "MOST_SEARCHED", 40)
    monkeypatch.setattr(_search, "_SAMPLE", 30)
    monkeypatch.setattr(regressor_cv, "AUTO_NEIGHBORS", 25)


@pytest.mark.usefixtures("few_count_as_many")
def test_a_search_on_a_sample_grades_every_reference_from_the_other_folds():
    X, grades = graded_profiles(60, 20)
    model = quick(cv=KFold(3), max_range_iterations=2).fit(X, grades)
    assert model.best_params_["n_neighbors"] == model.best_estimator_.n_neighbors_ == 25
    centred = X - model.best_estimator_.center_
    single = SRCLRegressor(sum_penalty=model.best_estimator_.sum_penalty_, **model.best_params_)
    expected = cross_val_predict(single, centred, grades, cv=KFold(3))
    np.testing.assert_allclose(model.out_of_fold_grades_, expected, atol=1e-7)
    assert len(model.calibration_errors_) == 60
    threaded = clone(model).set_params(n_jobs=3).fit(X, grades)
    assert threaded.cv_results_ == model.cv_results_
    np.testing.assert_array_equal(threaded.predict_interval(X), model.predict_interval(X))


@pytest.mark.usefixtures("few_count_as_many")
def test_a_linear_grade_keeps_the_far_references():
    X = np.random.default_rng(0).normal(size=(110, 30))
    model = quick(methods=["llc"]).fit(X[:90], X[:90].sum(axis=1))
    assert model.best_estimator_.n_neighbors_ is None
    assert model.score(X[90:], X[90:].sum(axis=1)) > 0.95


def test_memory_follows_the_references_and_not_their_pairs():
    X = np.random.default_rng(0).uniform(size=(50_000, 5))
    tracemalloc.start()
    SRCLRegressor().fit(X, X[:, 0])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * X.nbytes


def test_90_percent_intervals_cover_held_out_grades():
    coverages = []
    for seed in range(12):
        references, grades, images, truth = split_profiles(80, 200, 20, seed=seed, noise=0.3)
        model = quick(methods=["sdc", "llc"], cv=5).fit(references, grades)
        low, high = model.predict_interval(images).T
        coverages.append(np.mean((low <= truth) & (truth <= high)))
    assert 0.87 <= np.mean(coverages) <= 0.95


@pytest.mark.parametrize(
    ("options", "groups", "cause"),
    [
        ({"methods": []}, None, "methods is empty"),
        ({"methods": ["svr"]}, None, "methods must be one of"),
        ({"cv": 1}, None, "cv"),
        ({"cv": []}, None, "at least one split"),
        ({"max_range_iterations": -1}, None, "max_range_iterations"),
        ({}, ["a"] * 6, "at least two groups"),
        ({}, [1, 2], "one label for each"),
        ({"cv": [([0, 1, 2], [3, 4, 5])]}, list("aabbcc"), "both sides of a split"),
    ],
)
def test_bad_options_are_named(options, groups, cause):
    with pytest.raises(ValueError, match=cause):
        quick(**options).fit(*graded_profiles(6), groups=groups)


def test_text_in_a_cell_spoils_only_its_row():
    table = pd.DataFrame(graded_profiles(12, 2)[0], columns=["a", "b"])
    model = quick().fit(table, table["a"])
    rows = model.assess(pd.DataFrame({"a": [0.5, "n/a", pd.NA], "b": 0.5}))
    errors = [None, "column 'a' is 'n/a', which is no number", "column 'a' is NaN"]
    assert [row["error"] for row in rows] == errors
    assert rows[0]["grade"] == model.predict(pd.DataFrame({"a": [0.5], "b": 0.5}))[0]


def test_a_missing_class_of_pandas_is_named_as_missing():
    labels = pd.Series(["low", "high", None], dtype="string")
    with pytest.raises(ValueError, match="y contains NaN"):
        quick(classes=["low", "high"]).fit(np.eye(3), labels)


def test_a_percentage_is_not_a_confidence():
    X, grades = graded_profiles(6)
    with pytest.raises(ValueError, match="between 0 and 1"):
        quick().fit(X, grades).predict_interval(X, confidence=90)
