"""Grading from feature vectors: the alternation as a whole, and tuning."""

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter
from sklearn.linear_model import lars_path_gram

from srcl import SRCLRegressor, SRCLRegressorCV

# References, side of the square pictures, and images to grade.
SIZES = {
    "one-image": (325, 45, 1),
    "small": (120, 16, 20),
    "usual": (325, 45, 100),
    "ten-times": (325, 45, 1000),
}
SETTINGS = {"distance_penalty": 0.1, "range_penalty": 5.0, "range_iterations": 8, "lars_steps": 100}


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


@pytest.mark.parametrize("size", ["small", "usual"])
def test_tuning(race, size):
    references, grades, images, truth = split(size)

    def check(model, _):
        assert np.abs(model.predict(images) - truth).mean() < 0.03

    race(lambda: SRCLRegressorCV().fit(references, grades), check=check)
