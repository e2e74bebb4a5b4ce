"""Sparse coding of image patches and on wide dictionaries, against SPAMS and scikit-learn.

SPAMS returns sparse codes, which are made dense, as a user of scikit-learn's function needs them.
"""

import functools
from functools import partial

import numpy as np
import pytest
import spams
from skimage import data
from sklearn import decomposition, linear_model
from sklearn.feature_extraction.image import extract_patches_2d

import srcl

PATCH_ALPHA, WIDE_ALPHA = 0.15, 0.05
N_SIGNALS = {"usual": 10_000, "ten-times": 100_000}
# Signals, features and atoms.
WIDE = {"usual": (50, 128, 6000), "short": (50, 48, 3000), "ten-times": (50, 128, 60_000)}


def unit_rows(rows):
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


@functools.cache
def patches(count, side=8, n_atoms=256, dtype=np.float64):
    """Centred patches of unit length, and a dictionary that has learnt from others."""
    picture = data.camera() + np.random.default_rng(0).normal(0, 1, data.camera().shape)
    rows = extract_patches_2d(picture, (side, side), max_patches=count + 5000, random_state=0)
    rows = rows.reshape(len(rows), -1)
    rows = unit_rows(rows - rows.mean(axis=1, keepdims=True))
    known, atoms = rows[count:], rows[count : count + n_atoms]
    for _ in range(5):
        codes = srcl.sparse_encode(known, atoms, alpha=PATCH_ALPHA)
        atoms = unit_rows(np.linalg.lstsq(codes, known)[0])
    return rows[:count].astype(dtype), atoms.astype(dtype)


def gaussian(n_signals, n_features, n_atoms):
    rows = unit_rows(np.random.default_rng(0).normal(size=(n_signals + n_atoms, n_features)))
    return rows[:n_signals], rows[n_signals:]


def spams_lasso(X, atoms, alpha):
    return spams.lasso(X.T, D=atoms.T, lambda1=alpha, numThreads=1).T.toarray()


def spams_omp(X, atoms, count):
    return spams.omp(X.T, atoms.T, L=count, numThreads=1).T.toarray()


def is_optimal(X, atoms, alpha):
    tolerance = 1e-4 if X.dtype == np.float32 else 1e-9

    def check(codes, peers):
        drive = (X - codes @ atoms) @ atoms.T
        assert np.abs(drive).max() <= alpha * (1 + tolerance)
        used = codes != 0
        np.testing.assert_allclose(drive[used], alpha * np.sign(codes[used]), rtol=tolerance)
        for theirs in peers.values():
            assert np.abs(theirs - codes).mean() < 1e-5

    return check


@pytest.mark.parametrize(
    ("count", "side", "n_atoms", "n_nonzero"),
    [
        *(pytest.param(count, 8, 256, 10, id=name) for name, count in N_SIGNALS.items()),
        pytest.param(10_000, 7, 100, 5, id="fewer-atoms"),
        pytest.param(10_000, 12, 500, 20, id="more-atoms"),
    ],
)
def test_omp(race, count, side, n_atoms, n_nonzero):
    """SPAMS chooses its atoms by another rule, so scikit-learn gives the truth."""
    X, atoms = patches(count, side, n_atoms)
    options = {"algorithm": "omp", "n_nonzero_coefs": n_nonzero}
    expected = decomposition.sparse_encode(X[:300], atoms, **options)
    race(
        partial(srcl.sparse_encode, X, atoms, **options),
        peers={"SPAMS": partial(spams_omp, X, atoms, n_nonzero)},
        check=lambda codes, _: np.testing.assert_allclose(codes[:300], expected, atol=1e-9),
    )


@pytest.mark.parametrize(
    ("algorithm", "dtype", "count"),
    [
        pytest.param("lasso_cd", np.float64, N_SIGNALS["usual"], id="lasso_cd-usual"),
        pytest.param("lasso_lars", np.float32, N_SIGNALS["usual"], id="float32-usual"),
        pytest.param("lasso_lars", np.float32, N_SIGNALS["ten-times"], id="float32-ten-times"),
    ],
)
def test_lasso_of_patches(race, algorithm, dtype, count):
    X, atoms = patches(count, dtype=dtype)
    race(
        partial(srcl.sparse_encode, X, atoms, algorithm=algorithm, alpha=PATCH_ALPHA),
        peers={"SPAMS": partial(spams_lasso, X, atoms, PATCH_ALPHA)},
        check=is_optimal(X, atoms, PATCH_ALPHA),
    )


@pytest.mark.parametrize("way", ["sparse_encode", "SparseCoder"])
def test_one_signal_in_each_call(race, way):
    X, atoms = patches(300)
    encode = partial(srcl.sparse_encode, dictionary=atoms, alpha=PATCH_ALPHA)
    if way == "SparseCoder":
        options = {"transform_algorithm": "lasso_lars", "transform_alpha": PATCH_ALPHA}
        encode = srcl.SparseCoder(atoms, **options).transform
    race(
        lambda: np.vstack([encode(x) for x in X[:, None]]),
        peers={
            "SPAMS": lambda: np.vstack([spams_lasso(x, atoms, PATCH_ALPHA) for x in X[:, None]])
        },
        check=is_optimal(X, atoms, PATCH_ALPHA),
    )


@pytest.mark.parametrize("size", WIDE)
def test_wide_dictionary(race, size):
    X, atoms = gaussian(*WIDE[size])
    race(
        partial(srcl.sparse_encode, X, atoms, alpha=WIDE_ALPHA),
        peers={} if size == "ten-times" else {"SPAMS": partial(spams_lasso, X, atoms, WIDE_ALPHA)},
        check=is_optimal(X, atoms, WIDE_ALPHA),
    )


@pytest.mark.parametrize("case", ["omp", "wide"])
def test_encode_on_two_threads(race, case):
    call = partial(srcl.sparse_encode, *gaussian(*WIDE["usual"]), alpha=WIDE_ALPHA)
    if case == "omp":
        call = partial(srcl.sparse_encode, *patches(10_000), algorithm="omp", n_nonzero_coefs=10)
    race(
        partial(call, n_jobs=2),
        peers={"one thread": call},
        check=lambda codes, _: np.testing.assert_array_equal(codes, call()),
    )


@pytest.mark.parametrize("method", ["lar", "lasso"])
@pytest.mark.parametrize("shape", [(200, 5000), (72, 7129), (100, 1500), (200, 50_000)], ids=str)
def test_wide_lars_path(race, shape, method):
    """scikit-learn's "lar" goes on for 500 steps, so both stop where the samples are fitted."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=shape)
    y = X[:, :20] @ rng.normal(size=20) + rng.normal(size=len(X))
    options = {"method": method, "max_iter": len(X) if method == "lar" else 500}

    def check(path, _):
        alphas, _, coefs = path
        drive = X.T @ (y[:, None] - X @ coefs) / len(X)
        np.testing.assert_allclose(np.abs(drive).max(axis=0), alphas, atol=1e-9)
        assert alphas[-1] < 1e-3 * alphas[0]

    peer = {"scikit-learn": partial(linear_model.lars_path, X, y, **options)}
    race(partial(srcl.lars_path, X, y, **options), peers=peer, check=check)
