"""Only grades that were made without a model's answer in view set the intervals."""

from dataclasses import replace

import numpy as np
import pytest

from srcl import ImageGrader


@pytest.mark.parametrize("way", ["fit", "adapt"])
@pytest.mark.parametrize("n_blind", [0, 8, 12])
def test_other_grades_are_learnt_from_but_not_held_out(way, n_blind):
    random = np.random.default_rng(0)
    older, local = random.normal(size=(2, 24, 3))
    grader = ImageGrader("table").fit(older, older[:, 0])
    measured = [replace(m, saw_model=i >= n_blind) for i, m in enumerate(grader.measure(local))]
    model = getattr(grader, way)(measured, local[:, 0])
    assert np.array_equal(model.reference_grades_[-24:], local[:, 0])
    assert model.calibrated_ == (n_blind == 12)
    if model.calibrated_:
        assert set(model.calibration_.manual) == set(local[:12, 0])
