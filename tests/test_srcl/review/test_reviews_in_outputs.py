"""Reviews reach the table, the report, `fit` and `evaluate`, and outlast other runs."""

import json
import shutil
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pytest
from command_helpers import run
from PIL import Image
from review_cases import Reviewer, edit_cell, rows_by_file

import srcl
from srcl._common.journal import locked

pytestmark = pytest.mark.usefixtures("truth")

GRADE = "grade", "starter:disc", "visits.csv", "-o", "grades.csv"
REFER = "--threshold", 0.7, "--sensitivity", 0.9


def test_each_kind_of_review_reaches_its_row_and_no_other():
    before, reviewer = rows_by_file(), Reviewer("grades.csv", "Dr A")
    drawn, typed, accepted, hidden = reviewer.check[:4]
    reviewer.outline(drawn, 0.8)
    reviewer.save(typed, grade=0.2, note="=1+1")
    reviewer.save(accepted)
    reviewer.save(hidden, ungradable=True, note="cataract")
    assert reviewer.stop() == []

    after = rows_by_file()
    rows = [after[entry["file"]] for entry in (drawn, typed, accepted, hidden)]
    assert [row["grade"] for row in rows] == ["0.8", "0.2", before[accepted["file"]]["grade"], ""]
    assert [row["review"] for row in rows] == ["corrected", "corrected", "accepted", "corrected"]
    assert [rows[i]["refer"] for i in (0, 1, 3)] == ["1", "0", "1"]
    assert float(rows[0]["area_ratio"]) == pytest.approx(0.64, abs=0.005)
    assert float(rows[0]["rim_inferior"]) == pytest.approx(0.1, abs=0.01)
    assert rows[1]["rim_inferior"] == "" and rows[1]["review_note"] == "'=1+1"
    assert rows[3]["ungradable"] == "cataract"
    for row in rows:
        assert (row["source"], row["reviewer"], row["low"]) == ("reviewer", "Dr A", "")
        assert row["model_grade"] == before[row["file"]]["grade"]
        assert (datetime.now(UTC) - datetime.fromisoformat(row["reviewed_at"])).seconds < 600
    touched = {row["patient"] for row in rows}
    for name, row in before.items():
        assert row["patient"] in touched or row.items() <= after[name].items()
    report = Path("report.html").read_text("utf-8")
    assert report.count("Reviewed by <bdi>Dr A") == 4 and "cataract" in report


def test_a_correction_moves_the_change_of_later_visits():
    reviewer = Reviewer("grades.csv")
    entries = {entry["file"]: entry for entry in reviewer.calibrate + reviewer.check}
    reviewer.save(entries["photos/00.png"], grade=0.3)
    reviewer.save(entries["photos/22.png"], grade=0.31)
    reviewer.stop()
    later = rows_by_file()["photos/22.png"]
    assert (float(later["change"]), later["changed"]) == (pytest.approx(0.01), "0")


def test_a_withdrawn_review_gives_the_row_back():
    reviewer = Reviewer("grades.csv")
    entry = reviewer.check[0]
    edit_cell("grades.csv", entry["file"], grade="0.123")
    before = rows_by_file()[entry["file"]]
    reviewer.outline(entry, 0.8)
    reviewer.stop()
    reviewer.save(entry, withdrawn=True)
    reviewer.stop()
    after = rows_by_file()[entry["file"]]
    own = {name for name in before if not name.startswith("change")}
    assert {name: after[name] for name in own} == {name: before[name] for name in own}
    assert after["reviewer"] == ""


@pytest.mark.parametrize("how", ["--resume", "--overwrite"])
def test_a_later_run_keeps_a_review_that_a_kill_left_out_of_the_table(how):
    reviewer = Reviewer("grades.csv")
    entry = reviewer.check[0]
    reviewer.save(entry, grade=0.2)
    run(*GRADE, *REFER, "--report", "report.html", how)
    row = rows_by_file()[entry["file"]]
    assert (row["grade"], row["refer"], row["source"]) == ("0.2", "0", "reviewer")
    assert "Reviewed by <bdi>A" in Path("report.html").read_text("utf-8")
    edit_cell("grades.csv", entry["file"], grade="0.25")
    run(*GRADE, *REFER, "--resume")
    assert rows_by_file()[entry["file"]]["grade"] == "0.25"


def test_a_review_follows_its_photograph_to_another_name():
    reviewer = Reviewer("grades.csv")
    reviewer.save(reviewer.check[0], grade=0.2)
    Path(reviewer.check[0]["file"]).rename("renamed.png")
    run("grade", "starter:disc", "renamed.png", "-o", "grades.csv", "--overwrite")
    assert rows_by_file()["renamed.png"]["grade"] == "0.2"


def test_a_review_outlasts_the_replacement_of_its_row():
    reviewer = Reviewer("grades.csv")
    name = reviewer.check[0]["file"]
    reviewer.save(reviewer.check[0], grade=0.2)
    reviewer.stop()
    edit_cell("visits.csv", name, eye="OS")
    run(*GRADE, *REFER, "--resume", "--overwrite")
    assert rows_by_file()[name]["grade"] == "0.2"


def test_the_table_is_left_to_a_run_that_holds_it():
    reviewer = Reviewer("grades.csv")
    reviewer.save(reviewer.check[0], grade=0.2)
    with locked(Path("grades.csv")):
        assert "Another run is writing" in reviewer.stop()[0]
    assert reviewer.stop() == [] and rows_by_file()[reviewer.check[0]["file"]]["grade"] == "0.2"


def test_fit_refuses_a_models_own_grades():
    output = run("fit", "grades.csv", "--from", "starter:disc", "-o", "m.srcl", status=1).output
    assert "srcl review grades.csv" in output


def test_fit_learns_from_all_reviews_and_calibrates_on_the_blind(truth):
    reviewer = Reviewer("grades.csv")
    for entry in reviewer.calibrate[:12]:
        reviewer.outline(entry, truth[entry["file"]])
    reviewer.save(reviewer.calibrate[12], ungradable=True)
    reviewer.save(reviewer.check[0], grade=0.99)
    done = run("fit", "grades.csv", "--from", "starter:disc", "-o", "m.srcl")
    assert "not calibrated" not in done.output
    model = srcl.load("m.srcl")
    expected = [truth[entry["file"]] for entry in reviewer.calibrate[:12]] + [0.99]
    assert len(model.reference_grades_) == len(srcl.starter("disc").reference_grades_) + 13
    assert sorted(model.reference_grades_[-13:]) == pytest.approx(sorted(expected), abs=1e-5)
    assert len(model.calibration_errors_) == 12 and model.framings_ == ["located"]
    assert model.cup_correction_ is not None

    reviewer.stop()
    shutil.copy("grades.csv", "copy.csv")
    run("fit", "copy.csv", "--from", "starter:disc", "-o", "copy.srcl")
    assert len(srcl.load("copy.srcl").calibration_errors_) == 12


def test_grades_made_with_the_model_in_view_give_no_interval(truth):
    for name, grade in list(truth.items())[:12]:
        edit_cell("grades.csv", name, grade=grade)
    run("fit", "grades.csv", "--from", "starter:disc", "-o", "m.srcl")
    [row] = srcl.load("m.srcl").assess(["photos/20.png"], warn=False)
    assert row["grade"] is not None and row["confidence"] is None


def test_a_disc_that_the_model_missed_is_taken_from_the_reviewer(truth):
    reviewer = Reviewer("grades.csv")
    for entry in reviewer.calibrate[:10]:
        reviewer.save(entry, grade=truth[entry["file"]])
    square = np.array([[0, 0], [0, 1], [1, 1], [1, 0]])
    reviewer.save(
        reviewer.check[0], disc=(5 + 40 * square).tolist(), cup=(15 + 20 * square).tolist()
    )
    reviewer.stop()
    row = rows_by_file()[reviewer.check[0]["file"]]
    assert [float(row[name]) for name in ("grade", "disc_x", "disc_height")] == [0.5, 25, 40]
    run("fit", "grades.csv", "--from", "starter:disc", "-o", "m.srcl")
    assert srcl.load("m.srcl").framings_ == ["located", "mask"]


def test_two_reviewers_are_two_graders(truth):
    for name, offset in (("A", 0.02), ("B", -0.02)):
        reviewer = Reviewer("grades.csv", name)
        for entry in reviewer.calibrate[:10]:
            reviewer.save(entry, grade=truth[entry["file"]] + offset)
    reviewer.save(reviewer.check[0])
    reviewer.stop()
    row = rows_by_file()[entry["file"]]
    assert (float(row["grade"]), row["reviewer"]) == (pytest.approx(truth[entry["file"]]), "A | B")
    output = run("evaluate", "grades.csv", "--model", "starter:disc", "--resamples", 20, "--json")
    figures = json.loads(output.stdout)
    assert len(figures["results"]) == 10 and "Left out 1 accepted" in output.stderr
    [pair] = figures["graders"]["pairs"]
    assert pair["graders"] == ["A", "B"] and pair["mae"] == pytest.approx(0.04)


def test_another_task_is_a_picture_and_a_class():
    lenses, names = srcl.datasets.make_slit_lamp(9, size=96, random_state=0), ["no", "some", "much"]
    model = srcl.ImageGrader("texture", classes=names).fit(lenses.images, names * 3)
    srcl.save(model, "lens.srcl")
    Image.fromarray(lenses.images[0]).save("lens.png")
    run("grade", "lens.srcl", "lens.png", "-o", "lens.csv", "--threshold", "some")
    reviewer = Reviewer("lens.csv")
    assert reviewer.get("study")["classes"] == [[0, "no"], [1, "some"], [2, "much"]]
    reviewer.save(reviewer.calibrate[0], 400, grade=3)
    reviewer.save(reviewer.calibrate[0], grade=2)
    reviewer.stop()
    row = rows_by_file("lens.csv")["lens.png"]
    assert (row["class"], row["probability"], row["probability_no"]) == ("much", "1", "")
