import numpy as np
import pytest
from scipy.spatial.distance import pdist
from sklearn.kernel_ridge import KernelRidge
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict

from srcl import ImageGrader
from srcl.grading import _guide
from srcl.grading._guide import Guide, guided_coder

BLOCKS = (20, 280)


def make_patients(count, signal=1.0, seed=0):
    """Return two like rows for each patient. Nuisances vary far more than the grade does."""
    mixing = np.random.default_rng(99).normal(size=(31, sum(BLOCKS)))
    rng = np.random.default_rng(seed)
    grades = rng.normal(size=count)
    causes = np.c_[0.4 * signal * grades, rng.normal(size=(count, 30))]
    vectors = np.repeat(causes @ mixing + rng.normal(size=(count, sum(BLOCKS))), 2, axis=0)
    vectors += 0.3 * rng.normal(size=vectors.shape)
    return vectors.astype(np.float32), np.repeat(grades, 2), np.arange(2 * count) // 2


def test_scores_are_those_of_a_ridge_regression_that_never_saw_the_patient():
    X, y, groups = make_patients(15)
    new = make_patients(5, seed=1)[0]
    guide = Guide(BLOCKS).fit(X, y, groups)
    known, scaled = ((each - guide.mean_) * guide.scale_ for each in (X, new))
    assert known[:, :20].var(axis=0).sum() == pytest.approx(0.5, rel=0.02)
    ridge = KernelRidge(alpha=0.5, kernel="poly", degree=1, gamma=1, coef0=1)
    targets = 1.2 * (y - y.mean()) / y.std()
    held_out = cross_val_predict(ridge, known, targets, groups=groups, cv=LeaveOneGroupOut())
    np.testing.assert_allclose(guide.transform(X)[:, -1], held_out, atol=1e-3)
    expected = ridge.fit(known, targets).predict(scaled)
    np.testing.assert_allclose(guide.transform(new)[:, -1], expected, atol=1e-3)


def test_a_long_vector_is_shortened_and_keeps_its_distances():
    X = np.random.default_rng(0).normal(size=(10, 5000))
    guide = Guide((1000, 4000)).fit(X, np.arange(10))
    short = guide.transform(X)[:, :-1]
    assert short.shape == (10, 1024)
    np.testing.assert_allclose(pdist(short), pdist(X * guide.scale_), rtol=0.08)


def test_a_copy_gets_its_originals_row():
    X, y, _ = make_patients(15)
    placed = Guide(BLOCKS).fit_transform(np.vstack([X, X[:1]]), np.r_[y, y[0]])
    np.testing.assert_array_equal(placed[-1], placed[0])


def test_past_the_limit_whole_patients_are_left_out(monkeypatch):
    monkeypatch.setattr(_guide, "_MOST_LEARNED_FROM", 60)
    X, y, groups = make_patients(100, signal=0)
    guide = Guide(BLOCKS).fit(X, y, groups)
    assert len(guide.held_out_scores_) == 60
    assert abs(np.corrcoef(guide.transform(X)[:, -1], y)[0, 1]) < 0.25


@pytest.mark.parametrize("count", [1, 2, 3])
def test_a_few_references_of_one_grade_are_placed(count):
    X = make_patients(2)[0][:count]
    assert np.isfinite(Guide(BLOCKS).fit_transform(X, np.ones(count))).all()


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("signal", [0, 1])
def test_held_out_errors_are_those_of_new_patients(signal):
    held_out, true = [], []
    for seed in range(6):
        X, y, groups = make_patients(40, signal, seed)
        new, truth, _ = make_patients(50, signal, seed + 10)
        model = ImageGrader("table", regressor=guided_coder(BLOCKS, None)).fit(X, y, groups=groups)
        held_out.append(model.calibration_errors_.mean())
        true.append(np.abs(model.predict(new) - truth).mean())
    assert np.mean(held_out) == pytest.approx(np.mean(true), rel=0.12)
