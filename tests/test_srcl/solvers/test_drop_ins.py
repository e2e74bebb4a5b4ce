"""The drop-ins against scikit-learn, on generic input, where it is right."""

import inspect
import pickle
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import decomposition, linear_model
from solver_truth import awkward_problems, correlated

import srcl
from srcl.solvers._gram import Gram

PAIRS = [
    (srcl.lars_path, linear_model.lars_path),
    (srcl.lars_path_gram, linear_model.lars_path_gram),
    (srcl.sparse_encode, decomposition.sparse_encode),
]


def assert_same_path(ours, theirs, tolerance=1e-10):
    assert len(ours) == len(theirs)
    assert ours[1] == list(theirs[1])
    assert ours[3:] == theirs[3:]
    for mine, other in [(ours[0], theirs[0]), (ours[2], theirs[2])]:
        assert (mine.shape, mine.dtype) == (other.shape, other.dtype)
        np.testing.assert_allclose(mine, other, atol=tolerance, rtol=tolerance)


@pytest.mark.parametrize("ours, theirs", PAIRS)
def test_signatures_are_scikit_learns(ours, theirs):
    def parameters(function):
        found = inspect.signature(function).parameters.values()
        return [(each.name, each.kind, each.default) for each in found]

    assert parameters(ours) == parameters(theirs)


@pytest.mark.parametrize(
    "options",
    [
        {"method": "lar", "max_iter": 5},
        {"method": "lasso", "alpha_min": 0.003},
        {"method": "lasso", "max_iter": 17, "return_n_iter": True},
        {"method": "lasso", "max_iter": 0},
        {"method": "lasso", "alpha_min": 0.05, "return_path": False},
        {"method": "lasso", "alpha_min": 0.05, "positive": True},
        {"method": "lasso", "alpha_min": 1e3},
    ],
)
def test_paths_match(options):
    X, y = correlated(40, 25)
    expected = linear_model.lars_path(X, y, **options)
    assert_same_path(srcl.lars_path(X, y, **options), expected)
    assert_same_path(srcl.lars_path(X, y, X.T @ y, Gram=X.T @ X, **options), expected)
    assert_same_path(srcl.lars_path(X, y, Gram="auto", **options), expected)
    assert_same_path(srcl.lars_path_gram(X.T @ y, X.T @ X, n_samples=40, **options), expected)


def test_float32_paths_stay_float32():
    X, y = (array.astype(np.float32) for array in correlated(40, 25))
    options = {"method": "lasso", "max_iter": 10}
    assert_same_path(srcl.lars_path(X, y, **options), linear_model.lars_path(X, y, **options), 1e-4)


@pytest.mark.filterwarnings("ignore:Objective did not converge")  # scikit-learn's, in float32
@pytest.mark.parametrize("dtype, tolerance", [(np.float64, 1e-9), (np.float32, 2e-3)])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"alpha": 0.2},
        {"alpha": 0.01, "max_iter": 6},
        {"algorithm": "lars"},
        {"algorithm": "lars", "n_nonzero_coefs": 3},
        {"algorithm": "lasso_cd", "alpha": 5.0},
        {"algorithm": "omp", "n_nonzero_coefs": 3},
        {"algorithm": "omp"},
        {"algorithm": "omp", "n_nonzero_coefs": 20},
        {"algorithm": "lasso_cd", "alpha": 2.0, "positive": True},
        {"algorithm": "threshold", "alpha": 5.0},
        {"algorithm": "threshold", "alpha": 5.0, "positive": True},
    ],
)
def test_codes_match(isa, options, dtype, tolerance):
    if options.get("algorithm") == "lasso_cd":  # Coordinate descent stops short of the optimum.
        tolerance = max(tolerance, 1e-6)
    rows = np.random.default_rng(0).normal(size=(25, 40)).astype(dtype)
    signals, atoms = rows[:5], rows[5:]
    expected = decomposition.sparse_encode(signals, atoms, **options)
    for known in [{}, {"gram": atoms @ atoms.T, "cov": atoms @ signals.T}]:
        codes = srcl.sparse_encode(signals, atoms, **options, **known)
        assert codes.dtype == expected.dtype
        np.testing.assert_allclose(codes, expected, atol=tolerance)


@pytest.mark.parametrize("dtypes", ["fd", "df", "ld"])
def test_omp_follows_the_dtype_of_the_signals(dtypes):
    signals, atoms = (np.eye(3).astype(dtype) for dtype in dtypes)
    ours, theirs = (m.sparse_encode(signals, atoms, algorithm="omp") for m in (srcl, decomposition))
    np.testing.assert_array_equal(ours, theirs, strict=True)


@given(problem=awkward_problems(), count=st.integers(1, 19))
def test_omp_leaves_a_residual_that_its_atoms_cannot_lessen(isa, problem, count):
    X, y = problem
    count = min(count, X.shape[1])
    [code] = srcl.sparse_encode(y[None], X.T, algorithm="omp", n_nonzero_coefs=count)
    left, scale = X.T @ (y - X @ code), 1e-7 * (1 + np.abs(X.T @ y).max())
    assert np.count_nonzero(code) <= count
    assert np.abs(left[code != 0]).max(initial=0) < scale
    if count >= min(X.shape):
        assert np.abs(left).max() < scale


def test_of_tied_atoms_omp_takes_the_first(isa):
    atoms = np.tile(np.eye(2), (40, 1))
    atoms[:27] = 0
    [code] = srcl.sparse_encode([[3.0, -2]], atoms, algorithm="omp", n_nonzero_coefs=2)
    assert dict(zip(np.flatnonzero(code), code[code != 0], strict=True)) == {27: -2, 28: 3}


@pytest.mark.parametrize("split_sign", [False, True])
@pytest.mark.parametrize("algorithm", ["omp", "lasso_lars", "lasso_cd", "lars", "threshold"])
def test_the_coder_matches(algorithm, split_sign):
    rows = np.random.default_rng(0).normal(size=(25, 40))
    options = {"transform_algorithm": algorithm, "split_sign": split_sign}
    ours, theirs = (module.SparseCoder(rows[5:], **options) for module in (srcl, decomposition))
    for signals in (rows[:5], rows[:1], rows[:2].tolist()):
        np.testing.assert_allclose(ours.transform(signals), theirs.transform(signals), atol=1e-6)


def test_the_coder_prepares_each_dictionary_once(monkeypatch):
    rows, filled, fill = np.random.default_rng(0).normal(size=(25, 40)), [], Gram.fill
    monkeypatch.setattr(Gram, "fill", lambda *given: filled.append(fill(*given)))
    coder = srcl.SparseCoder(rows[5:])
    size, first = len(pickle.dumps(coder)), coder.transform(rows[:1])
    np.testing.assert_array_equal(coder.transform(rows[:1]), first)
    assert (len(filled), len(pickle.dumps(coder))) == (1, size)
    rows[5:] *= 2
    np.testing.assert_allclose(coder.transform(rows[:1]), first / 2)
    coder.set_params(dictionary=-rows[5:])
    np.testing.assert_allclose(coder.transform(rows[:1]), first / -2)


def test_the_coder_names_a_bad_value():
    with pytest.raises(ValueError, match=r"X contains NaN at position \(0, 1\)"):
        srcl.SparseCoder(np.eye(2)).transform(np.array([[0, np.nan]]))


def test_the_solvers_need_numpy_alone():
    code = """import sys, srcl
atoms, penalties = [[1, 0], [0, 1]], {"l1_penalty": 0.1, "group_penalty": 0.1}
srcl.lars_path(atoms, [1, 2])
srcl.lars_path_gram([1, 2], atoms, n_samples=2)
srcl.sparse_encode(atoms, atoms, alpha=0.1)
srcl.sparse_encode(atoms, atoms, algorithm="omp")
srcl.sparse_group_encode(atoms * 4, atoms, [0, 1], **penalties)
srcl.prox_sparse_group_lasso([1, 2], [0, 1], **penalties)
print(*sys.modules)"""
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert "srcl.solvers._group" in loaded
    assert not loaded & {"scipy", "sklearn", "joblib", "skimage", "PIL", "srcl.grading"}
