"""Model files of every released format load to the grades that they gave when they were saved.

They were fitted on generated data. Never write them again: a change that breaks this test needs a
migration, or a new kind of features beside the old one.
"""

import json
import re
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from model_samples import SAMPLES, answers
from numpy.testing import assert_allclose

import srcl
from srcl.io.models._state import _CLASSES

MODELS = Path(__file__).with_name("models")


@pytest.mark.filterwarnings("ignore:Check these images")  # they are tiny
# A patch that lies between two words may round to either on another machine.
@pytest.mark.parametrize(
    ("task", "tolerance"), [("disc", 1e-3), ("lens", 2e-2), ("texture", 5e-3), ("table", 1e-9)]
)
@pytest.mark.parametrize("saved_again", [False, True])
def test_format_1(task, tolerance, saved_again, tmp_path):
    model = srcl.load(MODELS / f"format1-{task}.srcl")
    if saved_again:
        srcl.save(model, tmp_path / "m")
        model = srcl.load(tmp_path / "m")
    with np.load(MODELS / "format1-expected.npz") as saved:
        assert_allclose(model.predict(saved[task]), saved[f"{task}_grades"], 0, tolerance)
        intervals = model.predict_interval(saved[task], confidence=0.6)
        assert_allclose(intervals, saved[f"{task}_intervals"], 0, tolerance)
        rows = model.assess(saved[task], threshold=np.median(model.reference_grades_), warn=False)
        assert all(0 <= row["probability"] <= 1 for row in rows)


@pytest.mark.parametrize("kind", SAMPLES)
def test_format_2(kind, tmp_path):
    path, task = MODELS / f"format2-{kind}.srcl", SAMPLES[kind][1]
    srcl.save(srcl.load(path), tmp_path / "again")
    expected = json.loads(path.with_suffix(".json").read_text())
    tolerance = {"table": 1e-6, "disc": 2e-3, "texture": 5e-3, "lens": 2e-2}[task]
    near = partial(pytest.approx, rel=tolerance, abs=tolerance)
    for model in (srcl.load(path), srcl.load(tmp_path / "again")):
        for row, then in zip(answers(model, task), expected, strict=True):
            for key, value in then.items():
                assert row[key] == (near(value) if isinstance(value, float) else value), key


def test_every_class_that_a_file_can_hold_has_a_sample():
    stored = b"".join(path.read_bytes() for path in MODELS.glob("format2-*.srcl"))
    named = set(re.findall(rb'"(?:class|record)": "(\w+)"', stored))
    assert {name.decode() for name in named} == set(_CLASSES)
