"""Grading from feature vectors: the alternation as a whole, and tuning."""

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter
from sklearn.linear_model import lars_path_gram
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.neighbors import KNeighborsRegressor
from sklearn.svm import SVR

from srcl import SRCLRegressor, SRCLRegressorCV
from srcl.datasets import load_origa
from srcl.features import DiscFeatures

# References, side of the square pictures, and images to grade.
SIZES = {
    "one-image": (325, 45, 1),
    "small": (120, 16, 20),
    "usual": (325, 45, 100),
    "ten-times": (325, 45, 1000),
}
SETTINGS = {"distance_penalty": 0.1, "range_penalty": 5.0, "range_iterations": 8, "lars_steps": 100}
ORIGA_REFERENCES, ORIGA_FEATURES = 325, 2675


def generated_discs(n_samples, side):
    """Correlated pictures of a bright cup under smooth clutter, centred and of unit norm."""
    rng = np.random.default_rng(0)
    grades = rng.uniform(0.25, 0.9, n_samples)
    radius = np.hypot(*np.mgrid[-1 : 1 : side * 1j, -1 : 1 : side * 1j])
    clutter = gaussian_filter(rng.normal(size=(n_samples, side, side)), (0, side / 25, side / 25))
    pictures = np.tanh(6 * (grades[:, None, None] - radius)) + 0.3 * clutter / clutter.std()
    X = pictures.reshape(n_samples, -1)
    X -= X.mean(axis=1, keepdims=True)
    return X / np.linalg.norm(X, axis=1, keepdims=True), grades


def predict_with_scikit_learn(references, gram, grades, images):
    """SDC+RC with the same shared Gram matrix and added diagonals, on ``lars_path_gram``."""

    def solve(correlation, diagonal):
        system = gram.copy()
        system.flat[:: len(gram) + 1] += diagonal
        return lars_path_gram(
            correlation,
            system,
            n_samples=1,
            method="lasso",
            max_iter=SETTINGS["lars_steps"],
            copy_Gram=False,
            return_path=False,
        )[2]

    estimates = []
    for image, correlation in zip(images, images @ references.T, strict=True):
        locality = SETTINGS["distance_penalty"] * (
            image @ image + gram.diagonal() - 2 * correlation
        )
        w = solve(correlation, locality)
        estimate = np.clip(w @ grades / w.sum(), grades.min(), grades.max())
        for _ in range(SETTINGS["range_iterations"]):
            w = solve(correlation, locality + SETTINGS["range_penalty"] * (estimate - grades) ** 2)
            estimate = w**2 @ grades / (w @ w)
        estimates.append(estimate)
    return np.array(estimates)


def split(size):
    n_references, side, n_images = SIZES[size]
    X, grades = generated_discs(n_references + n_images, side)
    return X[:n_references], grades[:n_references], X[n_references:], grades[n_references:]


@pytest.mark.parametrize("size", SIZES)
def test_sdc_with_range_constraint(race, size):
    references, grades, images, _ = split(size)
    # With tol=0 neither side saves an iteration on an image that has settled.
    model = SRCLRegressor("sdc", sum_penalty=0, tol=0, **SETTINGS).fit(references, grades)
    gram = references @ references.T

    def peer(rows=slice(None)):
        return predict_with_scikit_learn(references, gram, grades, images[rows])

    def check(ours, theirs):
        expected = theirs["scikit-learn"] if theirs else peer(slice(2))
        np.testing.assert_allclose(ours[: len(expected)], expected, rtol=0, atol=1e-8)

    # The peer would need minutes for each round of the largest size.
    peers = {} if size == "ten-times" else {"scikit-learn": peer}
    race(lambda: model.predict(images), peers=peers, check=check)


@pytest.mark.parametrize("method", ["llc", "sc", "sdc", "ssgl"])
def test_default_settings(race, method):
    references, grades, images, truth = split("usual")
    model = SRCLRegressor(method).fit(references, grades)

    def check(ours, _):
        assert np.abs(ours - truth).mean() < 0.03

    race(lambda: model.predict(images), check=check)


def like_origa(n_references):
    """Features of ORIGA's length, and grades with about its graders' scatter."""
    X, grades = generated_discs(n_references, 52)
    noise = np.random.default_rng(1).normal(scale=0.06, size=n_references)
    return np.ascontiguousarray(X[:, :ORIGA_FEATURES]), grades + noise


@pytest.fixture(params=[None, 1, 2], ids=["generated", "origa-version-1", "origa-version-2"])
def set_a(request):
    """Generated features, or those of each version of `DiscFeatures` on ORIGA's set A."""
    if request.param is None:
        return like_origa(ORIGA_REFERENCES)
    if (folder := request.config.getoption("--origa")) is None:
        pytest.skip("needs --origa")
    origa = load_origa(folder)
    rows = origa.sets == "A"
    features = DiscFeatures(version=request.param)
    X = features.transform(origa.images[rows], masks=origa.masks[rows], eyes=origa.eyes[rows])
    return X.astype(np.float64), origa.grades[rows]


def search_svr(X, grades):
    grid = {"C": [0.03, 0.1, 0.3, 1, 3], "gamma": np.array([0.1, 0.3, 1]) / X.var(axis=0).sum()}
    folds = KFold(10, shuffle=True, random_state=0)
    search = GridSearchCV(SVR(epsilon=0.02), grid, scoring="neg_mean_absolute_error", cv=folds)
    return search.fit(X, grades)


def test_tuning(race, set_a):
    X, grades = set_a

    def check(model, theirs):
        # Our errors are those of settings chosen without each fold; the peer's are its winner's.
        error = model.calibration_errors_.mean()
        assert error < 0.75 * np.abs(grades - np.median(grades)).mean()
        assert all(error < -1.1 * search.best_score_ for search in theirs.values())

    peers = {"GridSearchCV(SVR)": lambda: search_svr(X, grades)}
    race(lambda: SRCLRegressorCV().fit(X, grades), peers=peers, check=check)


@pytest.mark.parametrize("n_references", [600, 1000, 3000, 10_000, 30_000])
def test_tuning_on_more_references(race, request, n_references):
    """The floor is tuning on 325 of them, so a ratio of 0.2 is five times its cost."""
    if n_references > 3000 and not request.config.getoption("--large"):
        pytest.skip("needs --large")
    X, grades = like_origa(n_references + 200)
    images, truth = X[n_references:], grades[n_references:]

    def tune(count):
        return SRCLRegressorCV().fit(X[:count], grades[:count])

    def check(model, theirs):
        error = np.abs(model.predict(images) - truth).mean()
        assert error < 0.06  # The graders' scatter alone gives 0.048.
        assert all(
            error < 1.1 * np.abs(few.predict(images) - truth).mean() for few in theirs.values()
        )

    peers = {"325 references": lambda: tune(ORIGA_REFERENCES)}
    race(lambda: tune(n_references), peers=peers, check=check)


@pytest.mark.parametrize(("estimator", "error"), [(SRCLRegressor, 0.08), (SRCLRegressorCV, 0.01)])
def test_memory_of_a_million_references(race, megabytes, request, estimator, error):
    """The references take 40 MB. The peer indexes them for a search of the nearest."""
    if estimator is SRCLRegressorCV and not request.config.getoption("--large"):
        pytest.skip("needs --large")
    X = np.random.default_rng(0).uniform(size=(1_000_100, 5))
    grades = np.sin(3 * X[:, 0]) + X[:, 1] * X[:, 2]

    def fit():
        return estimator().fit(X[100:], grades[100:])

    def check(model, _):
        assert np.abs(model.predict(X[:100]) - grades[:100]).mean() < error  # Guessing gives 0.3.
        assert megabytes(fit) < 500

    peers = {"KNeighborsRegressor": lambda: KNeighborsRegressor().fit(X[100:], grades[100:])}
    race(fit, peers=peers, check=check)
