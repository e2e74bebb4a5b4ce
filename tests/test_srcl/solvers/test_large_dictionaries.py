"""Dictionaries whose Gram matrix is never held whole, and batches on several threads."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from solver_truth import awkward_problems, correlated, lasso_violation

import srcl
from srcl.solvers import _batch, _coding, _gram, _group_encode, _lars, _paths, _stretches

ROWS = correlated(60, 404)[0].T
SIGNALS, ATOMS = ROWS[:4], ROWS[4:]
LABELS = np.arange(400) % 50
CALLS = {
    "lasso": lambda **options: srcl.sparse_encode(
        SIGNALS, ATOMS, alpha=2.0, max_iter=900, **options
    ),
    "group": lambda **options: srcl.sparse_group_encode(
        SIGNALS, ATOMS, LABELS, l1_penalty=2, group_penalty=3, tol=1e-12, **options
    ),
}


def use_small_working_sets(monkeypatch):
    monkeypatch.setattr(_group_encode, "MOST_FULL_ATOMS", 10)
    monkeypatch.setattr(_gram, "_MOST_ATOMS_EVER_FULL", 10)
    monkeypatch.setattr(_paths, "MOST_ATOMS_ON_ALL", 10)
    monkeypatch.setattr(_lars, "MOST_ATOMS_ON_ALL", 10)
    monkeypatch.setattr(_stretches, "_KNOTS_IN_A_STRETCH", 5)
    monkeypatch.setattr(_batch, "_FEWEST_NEW_ATOMS", 8)


@pytest.mark.parametrize("positive", [False, True])
@pytest.mark.parametrize("solver", CALLS)
def test_working_sets_give_the_full_solution(monkeypatch, solver, positive):
    expected = CALLS[solver](positive=positive)
    use_small_working_sets(monkeypatch)
    np.testing.assert_allclose(CALLS[solver](positive=positive), expected, atol=1e-9)


@pytest.mark.parametrize("method", ["lar", "lasso"])
def test_working_sets_give_the_full_path(monkeypatch, method):
    alphas, active, path = srcl.lars_path(ATOMS.T, SIGNALS[0], method=method, max_iter=50)
    use_small_working_sets(monkeypatch)
    partial = srcl.lars_path(ATOMS.T, SIGNALS[0], method=method, max_iter=50)
    np.testing.assert_allclose(partial[0], alphas, atol=1e-11)
    assert partial[1] == active
    np.testing.assert_allclose(partial[2], path, atol=1e-9)


@given(problem=awkward_problems(), positive=st.booleans())
def test_every_knot_of_a_path_in_stretches_is_optimal(monkeypatch, problem, positive):
    use_small_working_sets(monkeypatch)
    monkeypatch.setattr(_paths, "MOST_ATOMS_ON_ALL", 0)
    monkeypatch.setattr(_lars, "MOST_ATOMS_ON_ALL", 0)
    monkeypatch.setattr(_batch, "_FEWEST_NEW_ATOMS", 2)
    X, y = problem
    alphas, _, path = srcl.lars_path(X, y, method="lasso", positive=positive)
    assert alphas[-1] == 0
    for alpha, w in zip(alphas, path.T, strict=True):
        assert lasso_violation(X.T @ X, X.T @ y, w, alpha * len(X), positive) < 1e-9


@pytest.mark.parametrize("scale", [1e-60, 1, 1e60])
def test_a_wide_path_is_that_from_the_gram_matrix(isa, scale):
    X, y = correlated(40, 1500)
    alphas, active, path = srcl.lars_path_gram(X.T @ y, X.T @ X, n_samples=40, method="lasso")
    wide = srcl.lars_path(X * scale, y * scale, method="lasso")
    np.testing.assert_allclose(wide[0] / scale**2, alphas, atol=1e-11)
    assert wide[1] == active
    np.testing.assert_allclose(wide[2], path, atol=1e-8)


@pytest.mark.parametrize("max_steps", [12, 60, None])
def test_each_signals_diagonal_counts_without_a_gram_matrix(isa, max_steps):
    rows = correlated(30, 1203)[0].T
    atoms, diagonals = rows[3:], np.random.default_rng(0).uniform(0, 9, (3, 1200))
    whole, wide = (
        _lars.solve_lars(gram, rows[:3] @ atoms.T, diagonals, penalty=1, max_steps=max_steps)
        for gram in (_gram.Gram(atoms), _gram.Gram(atoms, whole=False))
    )
    assert np.count_nonzero(whole) > 20
    np.testing.assert_allclose(wide, whole, atol=1e-9)


@pytest.mark.parametrize("n_features", [7, 64])
@pytest.mark.parametrize("n_atoms", [100, 1301])
@pytest.mark.parametrize(
    "options",
    [
        {"alpha": 0.3},
        {"alpha": 0.3, "positive": True},
        {"algorithm": "lars", "n_nonzero_coefs": 6},
        {"algorithm": "omp", "n_nonzero_coefs": 6},
    ],
)
def test_a_signal_alone_gets_the_code_that_it_has_in_a_batch(isa, n_atoms, n_features, options):
    rows = correlated(n_features, n_atoms + 3)[0].T
    signals, atoms = rows[:3], rows[3:]
    together = srcl.sparse_encode(signals, atoms, gram=atoms @ atoms.T, **options)
    alone = [srcl.sparse_encode(signal[None], atoms, **options)[0] for signal in signals]
    np.testing.assert_allclose(alone, together, atol=1e-9)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("algorithm", _coding.ALGORITHMS)
def test_slabs_change_no_code_and_their_threads_no_bit(monkeypatch, algorithm, dtype):
    signals, atoms = ROWS[:50].astype(dtype), ROWS[50:90].astype(dtype)
    expected = srcl.sparse_encode(signals, atoms, algorithm=algorithm)
    monkeypatch.setattr(_coding, "_SLAB_VALUES", 1)
    monkeypatch.setattr(_coding, "_FEWEST_IN_A_SLAB", 7)
    one, three = (srcl.sparse_encode(signals, atoms, algorithm=algorithm, n_jobs=n) for n in (1, 3))
    np.testing.assert_array_equal(one, three, strict=True)
    np.testing.assert_allclose(one, expected, rtol=1e-6, atol=1e-9, strict=True)


@pytest.mark.parametrize("solver", CALLS)
def test_a_solution_past_the_working_set_limit_is_refused(monkeypatch, solver):
    use_small_working_sets(monkeypatch)
    monkeypatch.setattr(_batch, "MOST_WORKING_ATOMS", 16)
    with pytest.raises(ValueError, match="more than 16 of the 400 atoms"):
        CALLS[solver]()


@pytest.mark.parametrize("solver", CALLS)
def test_threads_change_no_bit(isa, solver):
    np.testing.assert_array_equal(CALLS[solver](n_jobs=3), CALLS[solver]())


def test_products_in_bands_are_the_plain_products(monkeypatch):
    monkeypatch.setattr(_gram, "_BAND_WORK", 1)
    gram = _gram.Gram(ATOMS)
    np.testing.assert_allclose(gram.matrix, ATOMS @ ATOMS.T, atol=1e-11)
    np.testing.assert_allclose(gram.correlate(ROWS), ROWS @ ATOMS.T, atol=1e-11)


def test_fifty_thousand_atoms_need_little_memory():
    rng = np.random.default_rng(0)
    atoms = rng.normal(size=(50_000, 500))
    signal = rng.normal(size=(1, 20)) @ atoms[:20]
    tracemalloc.start()
    try:
        (code,) = srcl.sparse_encode(signal, atoms, alpha=50.0)
        (grouped,) = srcl.sparse_group_encode(
            signal, atoms, np.arange(50_000) // 10, l1_penalty=50, group_penalty=50
        )
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 200e6
    assert np.abs(atoms @ (signal[0] - code @ atoms)).max() == pytest.approx(50)
    assert set(np.flatnonzero(grouped) // 10) == {0, 1}
