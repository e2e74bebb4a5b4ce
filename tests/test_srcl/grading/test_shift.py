import numpy as np
import pytest

from srcl import SRCLRegressorCV
from srcl.grading.uncertainty._shift import ShiftTest


def draw(rng, n_rows, n_features, tails="normal"):
    shape = n_rows, n_features
    values = rng.normal(size=shape) if tails == "normal" else rng.lognormal(size=shape)
    return values / np.arange(1, n_features + 1) ** 0.5


@pytest.mark.parametrize("tails", ["normal", "heavy"])
@pytest.mark.parametrize(
    ("n_references", "n_batch", "n_features"),
    [(100, 10, 2), (100, 40, 20), (100, 500, 5), (20, 40, 300), (10, 100, 30), (100, 40, 300)],
)
def test_batches_like_the_references_seldom_warn(n_references, n_batch, n_features, tails):
    rng, alarms = np.random.default_rng(0), 0
    for _ in range(40):
        known, batch = (draw(rng, n, n_features, tails) for n in (n_references, n_batch))
        alarms += ShiftTest(known, known[:, 0]).is_shifted(batch)
    assert alarms <= 1


def test_two_eyes_of_a_patient_count_as_one():
    rng, alarms = np.random.default_rng(0), np.zeros(2)
    for _ in range(100):
        known, batch = (draw(rng, 10, 30).repeat(2, 0) + draw(rng, 20, 30) / 3 for _ in range(2))
        test = ShiftTest(known, known[:, 0])
        alarms += [test.is_shifted(batch, patient_size) for patient_size in (1, 2)]
    assert alarms[1] <= 1 < alarms[0]


def test_a_shift_that_no_single_row_shows_is_told_once():
    rng = np.random.default_rng(0)
    known, batch = draw(rng, 200, 20), draw(rng, 40, 20)
    model = SRCLRegressorCV("sc", cv=2, max_range_iterations=0).fit(known, known[:, 0])
    batch[:, 10:] += 0.2
    with pytest.warns(UserWarning, match="batch as a whole is unlike the references") as caught:
        rows = model.assess(batch)
    assert len(caught) == 1 and not any(row["warnings"] for row in rows)
    assert model.batch_warnings(batch[:9]) == []


def test_a_model_that_is_fitted_again_compares_batches_with_its_new_references():
    rng = np.random.default_rng(0)
    known, batch = draw(rng, 200, 20), draw(rng, 40, 20)
    model = SRCLRegressorCV("sc", cv=2, max_range_iterations=0).fit(known, known[:, 0])
    assert model.batch_warnings(batch) == []
    known[:, 10:] += 0.2
    assert len(model.fit(known, known[:, 0]).batch_warnings(batch)) == 1


def test_sicker_patients_and_one_wild_row_are_no_shift():
    rng = np.random.default_rng(0)
    known, batch = draw(rng, 200, 20), draw(rng, 200, 20)
    model = SRCLRegressorCV("sc", cv=2, max_range_iterations=0).fit(known, known[:, 0])
    batch = batch[batch[:, 0] > 0.7]
    batch[3, 5] = 999999
    assert model.batch_warnings(batch) == []


def test_a_batch_beyond_the_range_of_a_single_feature_is_told():
    known = np.linspace(0, 1, 30)[:, None]
    assert (
        SRCLRegressorCV("sc", cv=2, max_range_iterations=0)
        .fit(known, known[:, 0])
        .batch_warnings(known + 3)
    )
