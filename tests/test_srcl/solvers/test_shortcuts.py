"""The quick ways to a code, each alone: the slower way behind it would hide a fault."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from solver_truth import awkward_problems, correlated, group_violation, lasso_violation

import srcl
from srcl import _core
from srcl._runtime import run_tasks
from srcl.solvers import _group, _ridge
from srcl.solvers._gram import Gram
from srcl.solvers._group import Groups, solve_sparse_group

pytestmark = [pytest.mark.filterwarnings("error"), pytest.mark.usefixtures("isa")]
# Around the multiples of every instruction set's strips and batches.
SIZES = [1, 3, 5, 12, 13, 23, 33, 49, 130]


def batch(n_atoms, n_signals, n_features=150):
    rows = correlated(n_features, n_atoms + n_signals, n_atoms)[0].T
    return rows[:n_signals], rows[n_signals:]


def active_set_codes(gram, correlations, penalty, diagonals=None, positive=False, most_atoms=250):
    codes, solved = np.zeros(correlations.shape), np.zeros(len(correlations), np.uint8)
    penalties = np.full(len(codes), float(penalty))
    _core.LassoSolver(_core.Products(gram), most_atoms, positive).solve(
        correlations, diagonals, penalties, codes, solved
    )
    return codes, solved.astype(bool)


def path_ends(gram, correlations, penalty, **options):
    options |= {"n_samples": 1, "alpha_min": penalty, "method": "lasso", "return_path": False}
    return [srcl.lars_path_gram(row, gram, max_iter=9999, **options)[2] for row in correlations]


@pytest.mark.parametrize("positive", [False, True])
@pytest.mark.parametrize("n_features", [20, 150], ids=["overcomplete", "tall"])
@pytest.mark.parametrize("n_atoms", SIZES)
def test_the_active_set_method_finds_the_end_of_the_path(n_atoms, n_features, positive):
    signals, atoms = batch(n_atoms, 4, n_features)
    gram, correlations = atoms @ atoms.T, signals @ atoms.T
    codes, solved = active_set_codes(gram, correlations, 0.5, positive=positive)
    expected = path_ends(gram, correlations, 0.5, positive=positive)
    assert solved.all()
    np.testing.assert_allclose(codes, expected, atol=1e-11)
    np.testing.assert_array_equal(codes != 0, np.not_equal(expected, 0))


def test_the_active_set_method_adds_each_signals_diagonal():
    signals, atoms = batch(70, 3)
    gram, correlations = atoms @ atoms.T, signals @ atoms.T
    diagonals = np.random.default_rng(0).uniform(0, 300, correlations.shape)
    codes, solved = active_set_codes(gram, correlations, 2, diagonals)
    assert solved.all()
    for w, c, d in zip(codes, correlations, diagonals, strict=True):
        assert lasso_violation(gram + np.diag(d), c, w, 2) < 1e-13


def test_a_code_too_large_for_the_active_set_method_is_left_alone():
    signals, atoms = batch(70, 1)
    signals = np.vstack([signals, atoms[:1]])
    codes, solved = active_set_codes(atoms @ atoms.T, signals @ atoms.T, 2, most_atoms=20)
    assert solved.tolist() == [False, True]
    assert np.count_nonzero(codes, axis=1).tolist() == [0, 1]


@pytest.mark.parametrize("n_features, alpha", [(150, 2.0), (6, 1e-4)])
def test_of_two_copies_of_an_atom_one_is_used(n_features, alpha):
    signals, atoms = batch(23, 200, n_features)
    twice = np.vstack([atoms, atoms[:3]])
    codes = srcl.sparse_encode(signals, twice, alpha=alpha)
    assert not (codes[:, :3] * codes[:, 23:]).any()
    codes[:, :3] += codes[:, 23:]
    expected = srcl.sparse_encode(signals, atoms, alpha=alpha)
    np.testing.assert_allclose(codes[:, :23], expected, atol=1e-9)


def test_one_batch_can_take_both_ways():
    signals, atoms = batch(60, 5, n_features=20)
    signals[1::2] *= 1e9  # which makes the penalty too small to choose between exact fits
    gram, correlations = atoms @ atoms.T, signals @ atoms.T
    assert active_set_codes(gram, correlations, 1)[1].tolist() == [True, False, True, False, True]
    codes = srcl.sparse_encode(signals, atoms, alpha=1.0)
    np.testing.assert_allclose(codes, path_ends(gram, correlations, 1), rtol=1e-8)


@pytest.mark.parametrize("n_atoms", [*SIZES, 520])
def test_ridge_regression_is_the_solution_of_its_system(n_atoms):
    signals, atoms = batch(n_atoms, 2, n_features=max(n_atoms, 150))
    diagonals = np.random.default_rng(0).uniform(1, 9, (2, n_atoms))
    codes = _ridge.solve_ridge(Gram(atoms), signals, signals @ atoms.T, diagonals)
    for w, x, d in zip(codes, signals, diagonals, strict=True):
        expected = np.linalg.solve(atoms @ atoms.T + np.diag(d), atoms @ x)
        np.testing.assert_allclose(w, expected, atol=1e-10)


def test_an_indefinite_ridge_system_is_refused():
    gram = Gram(np.eye(2), np.array([[1.0, 2], [2, 1]]))
    with pytest.raises(np.linalg.LinAlgError, match="singular"):
        _ridge.solve_ridge(gram, np.ones((1, 2)), np.ones((1, 2)), np.zeros((1, 2)))


def solve_groups(monkeypatch, admm, signals, atoms, labels, diagonals=None, **options):
    monkeypatch.setattr(_group, "_ADMM_SPEED", 1e30 if admm else 0)
    options = {"l1_penalty": 3, "group_penalty": 8, "tol": 1e-9} | options
    groups = Groups.from_labels(labels)
    return solve_sparse_group(Gram(atoms), signals @ atoms.T, diagonals, groups, **options)


@pytest.mark.parametrize("positive", [False, True])
@pytest.mark.parametrize("has_diagonals", [False, True])
@pytest.mark.parametrize("n_atoms", SIZES)
def test_admm_alone_comes_near_the_solution(monkeypatch, n_atoms, has_diagonals, positive):
    signals, atoms = batch(n_atoms, 35)
    rng = np.random.default_rng(0)
    diagonals = rng.uniform(0, 90, (35, n_atoms)) if has_diagonals else None
    labels = rng.integers(0, 6, n_atoms)
    exact = solve_groups(monkeypatch, False, signals, atoms, labels, diagonals, positive=positive)
    gram, groups, rough = atoms @ atoms.T, Groups.from_labels(labels), np.zeros((35, n_atoms))
    layout = groups.pointers, groups.members, groups.weights
    admm = _core.GroupAdmm(gram, gram.diagonal() / 4, gram.trace() / n_atoms, *layout, positive)
    admm.solve(signals @ atoms.T, diagonals, np.full(35, 3.0), np.full(35, 8.0), rough)
    assert np.linalg.norm(rough - exact.weights) < 0.02 * np.linalg.norm(exact.weights)


@pytest.mark.parametrize("penalty, is_dense", [(3, True), (1500, False)])
def test_admm_starts_dense_codes_alone(monkeypatch, penalty, is_dense):
    signals, atoms = batch(400, 35)
    runs = []
    monkeypatch.setattr(_group, "run_tasks", lambda *task: runs.append(run_tasks(*task)))
    codes = srcl.sparse_group_encode(
        signals, atoms, np.arange(400) % 40, l1_penalty=penalty, group_penalty=3
    )
    assert codes.any()
    assert len(runs) == is_dense


def test_a_code_hardly_depends_on_its_batch_and_not_on_threads(monkeypatch):
    signals, atoms = batch(49, 70)
    signals[3] = 0
    problem = signals, atoms, np.arange(49) % 7
    together = solve_groups(monkeypatch, True, *problem).weights
    threaded = solve_groups(monkeypatch, True, *problem, n_jobs=3).weights
    alone = solve_groups(monkeypatch, False, *problem).weights
    np.testing.assert_array_equal(threaded, together)
    np.testing.assert_allclose(together, alone, atol=1e-8)
    assert not together[3].any()


@given(awkward_problems(), st.sampled_from([0, 1e-3, 1]), st.sampled_from([0, 0.1]), st.booleans())
def test_admm_cannot_spoil_awkward_input(monkeypatch, problem, l1, l2, positive):
    design, y = problem
    signals, labels = np.stack([y, 0 * y, design[:, 0], -1e6 * y, y]), np.arange(len(design.T)) % 3
    options = {"l1_penalty": l1, "group_penalty": l2, "positive": positive}
    codes = solve_groups(monkeypatch, True, signals, design.T, labels, **options).weights
    gram, penalties = design.T @ design, np.full(labels.max() + 1, l2)
    for w, x in zip(codes, signals, strict=True):
        assert group_violation(gram, x @ design, w, labels, l1, penalties, positive) < 1e-8
