"""``srcl info``, and the description that `fit` gives a model."""

import json

import numpy as np
import pytest
from command_helpers import run, write_table

import srcl


def test_a_model_says_what_it_is_for_and_how_well_it_does(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    features = np.random.default_rng(0).normal(size=(20, 2))
    grades = features[:, 0] + 5
    write_table("t.csv", ["grade", "a", "b"], np.c_[grades, features])
    about = "--quantity", "lens <b>opacity", "--description", "Camera <i>7, two graders"
    run("fit", "t.csv", "--task", "table", "-o", "m.srcl", *about)

    facts = json.loads(run("info", "m.srcl", "--json").stdout)
    assert (facts["quantity"], facts["description"]) == about[1::2]
    assert facts["n_references"] == facts["n_held_out"] == 20
    assert facts["held_out_mae"] == pytest.approx(srcl.load("m.srcl").calibration_errors_.mean())
    assert facts["guessing_mae"] == pytest.approx(np.abs(grades - np.median(grades)).mean())
    assert f"{facts['held_out_mae']:.3g} on average" in run("info", "m.srcl").stdout

    run("grade", "m.srcl", "t.csv", "-o", "g.csv", "--report", "g.html")
    run("evaluate", "t.csv", "--model", "m.srcl", "--resamples", 9, "--report", "e.html")
    for page in ("g.html", "e.html"):
        text = (tmp_path / page).read_text("utf-8")
        assert "<h1>Lens &lt;b&gt;opacity" in text and "Camera &lt;i&gt;7" in text

    run("fit", "t.csv", "--from", "m.srcl", "-o", "other.srcl")
    other = json.loads(run("info", "other.srcl", "--json").stdout)
    assert (other["quantity"], other["description"]) == (about[1], None)


def test_the_starter_states_no_error():
    text = run("info", "starter:disc").stdout
    assert "vertical cup-to-disc ratio" in text and "not measured on real images" in text
