"""Fine-tuning the starter on twenty discs, on every core."""

import numpy as np
import pytest

import srcl
from srcl.datasets import make_discs

pytest.importorskip("torch")


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_fine_tuning_on_twenty(race):
    made = make_discs(30, size=96, random_state=0)
    starter = srcl.starter("disc").set_params(n_jobs=-1)
    measured = starter.measure(made.images, masks=made.masks)
    grades = 0.8 * made.grades  # Graders who differ from the starter.

    def check(model, _):
        errors = model.held_out_errors_
        assert errors["finetuned"] < errors["before"] / 2
        assert np.abs(model.predict(measured[20:]) - grades[20:]).mean() < 0.05

    race(lambda: starter.adapt(measured[:20], grades[:20], finetune=True), check=check)
