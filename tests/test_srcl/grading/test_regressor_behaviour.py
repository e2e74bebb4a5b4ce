import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from grading_cases import METHODS, split_profiles
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from srcl import SRCLRegressor
from srcl.grading.coding import _references, _weights

every_method = pytest.mark.parametrize("method", METHODS)


@parametrize_with_checks([SRCLRegressor(), SRCLRegressor("llc", distance="chi2", readout="linear")])
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


def test_grid_search_over_a_pipeline():
    references, grades, images, truth = split_profiles(60, 30)
    grid = {"srclregressor__method": METHODS, "srclregressor__range_penalty": [0, "auto"]}
    pipeline = make_pipeline(StandardScaler(), SRCLRegressor())
    search = GridSearchCV(pipeline, grid, cv=3, error_score="raise").fit(references, grades)
    assert search.score(images, truth) > 0.9


@every_method
@pytest.mark.parametrize("n_features", [4, 400])
@pytest.mark.parametrize("offset", [-1.0, 1e3])
def test_defaults_grade_well_on_any_kind_of_features(method, n_features, offset):
    references, grades, images, truth = split_profiles(100, 40, n_features, noise=0.05)
    model = SRCLRegressor(method).fit(references + offset, grades)
    assert model.score(images + offset, truth) > 0.75


@every_method
@pytest.mark.parametrize("n_neighbors", [None, 20])
def test_threads_change_no_bit_and_batches_only_rounding(method, n_neighbors, monkeypatch):
    references, grades, images, _ = split_profiles(n_images=23)
    model = SRCLRegressor(method, n_neighbors=n_neighbors).fit(references, grades)
    whole = model.explain(images)
    np.testing.assert_array_equal(model.set_params(n_jobs=3).explain(images).weights, whole.weights)
    monkeypatch.setattr(_references, "_MOST_SIGNAL_VALUES", 5 * images.shape[1])
    batched = model.explain(images[::-1])
    for field in ("grades", "history", "weights", "initial_weights", "raw_grades"):
        np.testing.assert_allclose(getattr(batched, field)[::-1], getattr(whole, field), atol=1e-7)


@every_method
def test_neighbors_act_as_the_whole_reference_set(method):
    references, grades, images, _ = split_profiles(n_images=3)
    penalties = dict.fromkeys(["sum_penalty", "range_penalty", "distance_penalty"], 2.0)
    model = SRCLRegressor(method, l1_penalty=0.1, group_penalty=0.02, **penalties)
    local = clone(model).set_params(n_neighbors=15).fit(references, grades).explain(images)
    for row, distances in enumerate(cdist(images, references)):
        near, far = np.split(np.argsort(distances), [15])
        alone = model.fit(references[near], grades[near]).explain(images[[row]])
        np.testing.assert_allclose(local.weights[row, near], alone.weights[0], atol=1e-6)
        np.testing.assert_allclose(local.history[row], alone.history[0], atol=1e-6)
        assert not local.weights[row, far].any() and not local.initial_weights[row, far].any()


@pytest.mark.parametrize("unit", [1, 0.1, 1e-7, 3e5])
def test_a_tie_for_the_last_neighbor_goes_to_the_earlier_reference(unit):
    references = unit * (np.vstack([np.eye(9), np.full(9, 0.1)]) + np.arange(9) / 7)
    model = SRCLRegressor("llc", n_neighbors=4).fit(references, np.arange(10))
    assert sorted(model.explain([unit * np.arange(9) / 7]).references(0)) == [0, 1, 2, 9]


def test_more_references_do_not_grade_worse():
    references, grades, images, truth = split_profiles(3000, 30, 100, noise=0.3, grader_noise=0)

    def error(count):
        model = SRCLRegressor().fit(references[:count], grades[:count])
        return np.abs(model.predict(images) - truth).mean()

    assert error(3000) < 1.1 * error(300)
    assert SRCLRegressor(sum_penalty=0).fit(references, grades).n_neighbors_ is None


def test_many_threads_can_share_one_model():
    references, grades, images, _ = split_profiles()
    model = SRCLRegressor().fit(references, grades)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(model.predict, [images] * 12))
    np.testing.assert_array_equal(results, [model.predict(images)] * 12)


@pytest.mark.parametrize(
    ("method", "distance"),
    [(method, "euclidean") for method in METHODS]
    + [("sdc", "chi2"), ("sdc", "surface"), ("llc", "gaussian")],
)
@pytest.mark.parametrize(("feature_unit", "grade_unit"), [(1e-7, 1e4), (3e8, 1e-5)])
def test_units_do_not_matter(method, distance, feature_unit, grade_unit):
    references, grades, images, _ = split_profiles(n_features=49)
    model = SRCLRegressor(method, distance=distance)
    expected = model.fit(references, grades).predict(images)
    model.fit(references * feature_unit, (grades + 5) * grade_unit)
    actual = model.predict(images * feature_unit) / grade_unit - 5
    np.testing.assert_allclose(actual, expected, atol=1e-7)


@every_method
def test_the_origin_of_the_features_does_not_matter(method):
    references, grades, images, _ = split_profiles()
    shift = np.linspace(-1e5, 1e5, references.shape[1])
    np.testing.assert_allclose(
        SRCLRegressor(method).fit(references + shift, grades).predict(images + shift),
        SRCLRegressor(method).fit(references, grades).predict(images),
        atol=1e-7,
    )


@pytest.mark.parametrize("readout", ["auto", "linear", "squared"])
def test_history_holds_the_answer_of_every_shorter_run(readout):
    references, grades, images, _ = split_profiles()
    model = SRCLRegressor(readout=readout, range_iterations=3).fit(references, grades)
    history = model.explain(images).history
    for count in range(4):
        shorter = model.set_params(range_iterations=count).fit(references, grades).explain(images)
        power = 1 if readout == "linear" or (readout == "auto" and count == 0) else 2
        weights = shorter.weights**power
        expected = np.clip(weights @ grades / weights.sum(axis=1), grades.min(), grades.max())
        np.testing.assert_allclose(shorter.grades, expected)
        np.testing.assert_allclose(history[:, count], expected)


def test_only_unsettled_images_are_solved_again(monkeypatch):
    references, grades, images, _ = split_profiles(n_images=30)
    model = SRCLRegressor("sdc", range_iterations=40, tol=1e-3).fit(references, grades)
    batch_sizes, solve = [], _weights.solve_lars

    def counting(gram, correlations, *args, **options):
        batch_sizes.append(len(correlations))
        return solve(gram, correlations, *args, **options)

    monkeypatch.setattr(_weights, "solve_lars", counting)
    moves = np.abs(np.diff(model.explain(images).history))
    unsettled = (moves > 1e-3 * np.ptp(grades)).sum(axis=0)
    assert batch_sizes == [30, 30, *unsettled[unsettled > 0]]
    assert len(set(batch_sizes)) > 2


@every_method
def test_the_constraint_narrows_the_range_of_grades_in_use(method):
    references, grades, images, _ = split_profiles(noise=0.5)
    explanation = SRCLRegressor(method).fit(references, grades).explain(images)

    def spreads(weights):
        return np.array([np.cov(grades, aweights=row**2, ddof=0) for row in weights])

    assert np.all(spreads(explanation.weights) < spreads(explanation.initial_weights))


@every_method
def test_positive_weights(method):
    references, grades, images, _ = split_profiles()
    explanation = SRCLRegressor(method, positive=True).fit(references, grades).explain(images)
    assert explanation.weights.min() >= 0 and not explanation.degenerate.any()


def test_references_come_by_falling_size_of_weight():
    references, grades, images, _ = split_profiles()
    explanation = SRCLRegressor(lars_steps=20).fit(references, grades).explain(images)
    rows = explanation.references(2)
    assert sorted(rows) == list(np.flatnonzero(explanation.weights[2]))
    assert np.all(np.diff(np.abs(explanation.weights[2, rows])) <= 0)
    np.testing.assert_array_equal(explanation.references(2, top=3), rows[:3])


def test_eq_9_is_clipped_and_its_raw_value_kept():
    model = SRCLRegressor("sc", range_penalty=0, sum_penalty=0).fit(np.eye(2), [1, 2])
    explanation = model.explain([[-1, 2], [1, -1], [0, 0], [-1, 0]])
    np.testing.assert_allclose(explanation.raw_grades, [3, 1.5, 1.5, 1])
    np.testing.assert_allclose(explanation.grades, [2, 1.5, 1.5, 1])
    assert list(explanation.degenerate) == [False, True, True, True]


@pytest.mark.parametrize("n_features", [3, 300])
@pytest.mark.parametrize("copies", [1, 2])
def test_strange_images_are_flagged_and_ordinary_ones_rarely(n_features, copies):
    references, grades, images, _ = split_profiles(150, 200, n_features)
    model = SRCLRegressor(range_penalty=0, lars_steps=5)
    model.fit(np.tile(references, (copies, 1)), np.tile(grades, copies))
    assert model.explain(images).unfamiliar.mean() < 0.03
    assert model.explain(2.5 - images).unfamiliar.all()


def test_an_unconverged_group_solver_warns_once(monkeypatch):
    references, grades, images, _ = split_profiles()
    solve = _weights.solve_sparse_group
    monkeypatch.setattr(
        _weights,
        "solve_sparse_group",
        lambda *args, **kw: solve(*args, **kw, max_iter=1, tol=1e-15),
    )
    with pytest.warns(ConvergenceWarning, match="iteration limit") as caught:
        SRCLRegressor("ssgl").fit(references, grades).predict(images)
    assert len(caught) == 1


def test_the_public_state_is_the_whole_model():
    references, grades, images, _ = split_profiles(n_features=49)
    model = SRCLRegressor("ssgl", distance="surface").fit(references, grades)
    expected = model.predict(images)
    references[:], grades[:] = 0, 0
    rebuilt = clone(model)
    vars(rebuilt).update({name: value for name, value in vars(model).items() if name[-1] == "_"})
    rebuilt._prepare()
    for twin in (model, rebuilt, pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(twin.predict(images), expected)


@pytest.mark.parametrize(
    ("task", "method", "published"),
    [
        ("disc", "sc", (0, 0, 0, 200, 10)),
        ("disc", "sdc", (0, 1e4, 0, 200, 8)),
        ("disc", "ssgl", (0.01, 10, 0.05, 100, 5)),
        ("lens", "sc", (0, 0, 0, 100, 10)),
        ("lens", "sdc", (0, 2, 0, 100, 8)),
        ("lens", "ssgl", (0.035, 10, 0.05, 100, 5)),
    ],
)
def test_from_paper(task, method, published):
    references, grades, images, _ = split_profiles(n_features=49)
    model = SRCLRegressor.from_paper(task, method).fit(references, grades)
    penalties = model.l1_penalty_, model.distance_penalty_, model.group_penalty_
    iterations = model.explain(images).history.shape[1] - 1
    assert (*penalties, model.range_penalty_, iterations) == published
    assert model.sum_penalty_ == 0 and not model.center_.any()
    assert SRCLRegressor.from_paper(task, method, range_penalty=0).range_penalty == 0
