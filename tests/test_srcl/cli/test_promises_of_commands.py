"""What `srcl grade` and `srcl fit` make of drawn cups, unreadable discs and other cameras."""

import json
from pathlib import Path

import numpy as np
import pytest
from command_helpers import column, read_csv, run, write_table
from PIL import Image

from srcl.datasets import make_discs

REFER = "--threshold", 0.5, "--sensitivity", 0.5


@pytest.fixture
def eyes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    made = make_discs(12, size=96, random_state=1)
    save("photos", made.images)
    write_table(
        "t.csv", ["file", "grade"], [(f"photos/{i:02}.png", g) for i, g in enumerate(made.grades)]
    )
    return made


def save(folder, pictures):
    Path(folder).mkdir()
    for i, picture in enumerate(pictures):
        Image.fromarray(picture).save(f"{folder}/{i:02}.png")


def test_a_drawn_cup_counts(eyes):
    save("discs", eyes.masks)
    save("cups", eyes.cups[:2])
    run("grade", "starter:disc", "photos", "--masks", "discs", "--cups", "cups", "-o", "g.csv")
    rows = read_csv("g.csv")
    assert [row["source"] for row in rows] == ["outline"] * 2 + ["model"] * 10
    assert column(rows[:2], "grade") == pytest.approx(eyes.grades[:2], abs=0.02)
    assert rows[0]["model_grade"] != rows[0]["grade"]


def test_an_ungradable_eye_is_no_failure_and_is_listed_apart(eyes):
    fog = np.uint8(np.random.default_rng(0).normal((170, 110, 60), 1, (96, 96, 3)))
    fog[np.hypot(*np.mgrid[-48:48, -48:48]) > 47] = 0
    save("fog", [fog, eyes.images[0]])
    command = "grade", "starter:disc", "fog", "-o", "g.csv", "--report", "g.html", "--outlines", "o"
    assert "1 ungradable" in run(*command, *REFER).output
    row = read_csv("g.csv")[0]
    assert row["ungradable"] and (row["grade"], row["error"], row["refer"]) == ("", "", "1")
    assert row["outlines"] == "" and "<h2>Ungradable" in Path("g.html").read_text("utf-8")
    assert "2 of 2 are done" in run(*command, *REFER, "--resume").output


def test_a_batch_from_another_camera_has_no_interval_and_clears_no_eye(eyes):
    assert "before adapting" in run("fit", "t.csv", "--from", "starter:disc", "-o", "m.srcl").output
    save("other", (eyes.images * [0.6, 0.8, 1]).astype(np.uint8))
    own, other = (
        json.loads(run("grade", "m.srcl", folder, *REFER, "--json").stdout)["results"]
        for folder in ("photos", "other")
    )
    assert all(row["low"] is not None for row in own) and not all(row["refer"] for row in own)
    assert all(row["low"] is None and row["refer"] == 1 for row in other)


def test_fit_fine_tunes(eyes, monkeypatch):
    pytest.importorskip("torch")
    monkeypatch.setattr("srcl.grading._finetuning._STEPS_PER_ROOT", 0.5)
    done = run("fit", "t.csv", "--from", "starter:disc", "--finetune", "-o", "m.srcl", "--json")
    assert list(json.loads(done.stdout)["held_out_errors"]) == ["before", "adapted", "finetuned"]
    refused = run("fit", "t.csv", "--task", "texture", "--finetune", "-o", "n.srcl", status=1)
    assert "--task disc" in refused.output
