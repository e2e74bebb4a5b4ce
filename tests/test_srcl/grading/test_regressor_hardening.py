import warnings

import numpy as np
import pytest
from grading_cases import METHODS, split_profiles
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from srcl import SRCLRegressor, SRCLRegressorCV

pytestmark = pytest.mark.filterwarnings("error")

ESTIMATORS = [
    SRCLRegressor(method, sum_penalty=sum_penalty, range_penalty=range_penalty)
    for method in METHODS
    for sum_penalty in ("auto", 0)
    for range_penalty in ("auto", 0)
] + [SRCLRegressorCV(cv=2, max_range_iterations=1)]


def assert_within_range(predictions, grades):
    assert np.all((np.min(grades) <= predictions) & (predictions <= np.max(grades)))


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=str)
def test_degenerate_input_gets_a_grade_within_the_range(estimator):
    references, grades, images, _ = split_profiles(20, 3)
    images = np.vstack([images, np.zeros(40), references[7], -references[7], 1e9 * images[0]])
    for X, y in [
        (references, grades),
        (references, np.full(20, 0.1)),
        (references[:1], grades[:1]),
        (0 * references, grades),
        (np.tile(references[:2], (10, 1)), grades),
    ]:
        assert_within_range(clone(estimator).fit(X, y).predict(images), y)


@pytest.mark.parametrize("method", METHODS)
def test_a_reference_gets_its_own_grade(method):
    references, grades, _, _ = split_profiles()
    predictions = SRCLRegressor(method).fit(references, grades).predict(references)
    np.testing.assert_allclose(predictions, grades, atol=0.01 if method == "ssgl" else 1e-6)


@pytest.mark.parametrize("sum_penalty", ["auto", 0])
@pytest.mark.parametrize("distance", ["euclidean", "chi2"])
def test_the_layout_and_type_of_the_input_do_not_matter(tmp_path, distance, sum_penalty):
    X, y, images, _ = (np.round(100 * part) for part in split_profiles())
    model = SRCLRegressor(distance=distance, sum_penalty=sum_penalty)
    expected = model.fit(X, y).predict(images)

    def memory_mapped(array):
        np.save(path := tmp_path / f"{array.size}.npy", array)
        return np.load(path, mmap_mode="r")

    def strided(array):
        return np.repeat(array, 2, axis=-1)[..., ::2]

    for form in (
        np.asfortranarray,
        np.float32,
        np.uint8,
        np.ndarray.tolist,
        strided,
        memory_mapped,
    ):
        np.testing.assert_array_equal(model.fit(form(X), form(y)).predict(form(images)), expected)


@pytest.mark.parametrize(
    ("parameters", "cause"),
    [
        ({"method": "SDC"}, "method must be one of"),
        ({"range_penalty": -1}, "range_penalty"),
        ({"range_penalty": 1e300}, "range_penalty"),
        ({"distance_penalty": np.nan}, "distance_penalty"),
        ({"l1_penalty": np.inf}, "l1_penalty"),
        ({"group_penalty": "big"}, "group_penalty"),
        ({"sum_penalty": None}, "sum_penalty"),
        ({"bandwidth": 0}, "bandwidth"),
        ({"range_iterations": 1.5}, "range_iterations"),
        ({"range_iterations": 10**12}, "range_iterations"),
        ({"tol": -1}, "tol"),
        ({"readout": "mean"}, "readout"),
        ({"lars_steps": 0}, "lars_steps"),
        ({"n_grade_bands": 0}, "n_grade_bands"),
        ({"n_neighbors": 0}, "n_neighbors"),
        ({"n_neighbors": 0.5}, "n_neighbors"),
        ({"positive": "no"}, "positive"),
        ({"n_jobs": 0}, "n_jobs"),
        ({"distance": "cosine"}, "distance"),
        ({"distance": "chi2"}, r"Negative values in data \(row 1, feature 0\)"),
        ({"distance": "surface"}, "square picture"),
        ({"distance": lambda a, b: np.linalg.norm(a - b)}, "one column per reference"),
        ({"distance": lambda a, b: -np.ones((len(a), len(b)))}, "negative distance"),
        ({"distance": lambda a, b: np.full((len(a), len(b)), np.nan)}, "NaN"),
    ],
)
def test_a_bad_parameter_is_named(parameters, cause):
    with pytest.raises(ValueError, match=cause):
        SRCLRegressor(**parameters).fit([[1, 2], [-1, 0]], [1, 2])


@pytest.mark.parametrize("estimator", [SRCLRegressor, SRCLRegressorCV])
@pytest.mark.parametrize(
    ("X", "y", "cause"),
    [
        ([[1], [np.nan]], [1, 2], "X contains NaN"),
        ([[1], [2]], [1, np.inf], "y contains infinity"),
        ([[1], [2]], ["mild", "severe"], "mild"),
        ([[1], [2]], [1], "inconsistent numbers of samples"),
        (np.empty((0, 3)), [], "0 sample"),
        ([[1e200], [0]], [1, 2], "in X .* Rescale"),
        ([[1e-200], [0]], [1, 2], "in X .* Rescale"),
        ([[1], [2]], [1, 1e200], "in y .* Rescale"),
    ],
)
def test_bad_references_are_named(estimator, X, y, cause):
    with pytest.raises(ValueError, match=cause):
        estimator().fit(X, y)


def test_from_paper_names_its_tasks():
    with pytest.raises(ValueError, match="'disc', 'lens'"):
        SRCLRegressor.from_paper("texture")


@st.composite
def problems(draw):
    n_references, n_features = draw(st.integers(1, 18)), draw(st.sampled_from([1, 2, 9, 16]))
    values = draw(st.sampled_from([st.integers(-2, 2), st.floats(-1e3, 1e3, width=32)]))
    X = draw(arrays(float, (n_references + 2, n_features), elements=values))
    grades = draw(arrays(float, n_references, elements=values))
    distances = ["euclidean", "gaussian", "chi2"] + ["surface"] * (n_features > 2)
    distance = draw(st.sampled_from(distances))
    X = np.abs(X) if distance == "chi2" else X
    feature_unit, grade_unit = (draw(st.sampled_from([1, 1e-4, 1e30])) for _ in range(2))
    return X * feature_unit, grades * grade_unit, distance


PENALTY = st.sampled_from(["auto", "auto", 0, 1e-12, 1.0, 1e12])


@settings(max_examples=300)
@given(
    problems(),
    st.builds(
        SRCLRegressor,
        st.sampled_from(METHODS),
        range_penalty=PENALTY,
        distance_penalty=PENALTY,
        l1_penalty=PENALTY,
        group_penalty=PENALTY,
        sum_penalty=PENALTY,
        readout=st.sampled_from(["auto", "linear", "squared"]),
        lars_steps=st.sampled_from([1, 100, None]),
        n_grade_bands=st.sampled_from([1, 3, 1000]),
        n_neighbors=st.sampled_from(["auto", None, 1, 5]),
        positive=st.booleans(),
    ),
)
def test_any_problem_gets_finite_weights_and_grades_within_the_range(problem, model):
    X, grades, distance = problem
    warnings.filterwarnings("ignore", "Far out of scale")
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        explanation = model.set_params(distance=distance).fit(X[2:], grades).explain(X[:3])
    assert np.isfinite(explanation.weights).all() and np.isfinite(explanation.raw_grades).all()
    assert_within_range(explanation.history, grades)


@settings(max_examples=25)
@given(problems())
def test_any_problem_gets_intervals_round_its_grades(problem):
    X, grades, distance = problem
    warnings.filterwarnings("ignore", "Far out of scale")
    model = SRCLRegressorCV(distance=distance, cv=2, max_range_iterations=1).fit(X[2:], grades)
    low, high = intervals = model.predict_interval(X[:3], confidence=0.8).T
    assert np.isfinite(intervals).all() == (not model.batch_warnings([], confidence=0.8))
    assert np.all((low <= model.predict(X[:3])) & (model.predict(X[:3]) <= high))
