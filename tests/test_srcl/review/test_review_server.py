"""What the server shows, refuses and keeps."""

import os
import shutil
import stat
from pathlib import Path

import pytest
from command_helpers import read_csv, run, write_table
from full_disk import room_for
from review_cases import TICKET, TOKEN, Reviewer, edit_cell

pytestmark = pytest.mark.usefixtures("truth")


def test_calibrate_has_one_eye_from_each_of_twenty_patients_for_every_reviewer():
    first, second = Reviewer("grades.csv"), Reviewer("grades.csv", "B")
    assert len({entry["patient"] for entry in first.calibrate}) == len(first.calibrate) == 20
    assert second.calibrate == first.calibrate
    files = [entry["file"] for entry in first.calibrate + first.check]
    assert sorted(files) == [row["file"] for row in read_csv("grades.csv")]
    shutil.copy("grades.csv", "again.csv")
    assert Reviewer("again.csv").calibrate != first.calibrate


def test_calibrate_is_blind_and_check_is_not():
    reviewer = Reviewer("grades.csv")
    hidden, shown = reviewer.view(reviewer.calibrate[0]), reviewer.view(reviewer.check[0])
    assert {name for name, value in hidden.items() if value} == {"disc", "shape", "facts", "is_own"}
    assert "flag" not in reviewer.calibrate[0]
    assert "Give a grade" in reviewer.save(reviewer.calibrate[0], 400)["error"]
    [row] = [row for row in read_csv("grades.csv") if row["file"] == reviewer.check[0]["file"]]
    assert shown["grade"] == float(row["grade"]) and shown["cup"] and shown["references"]


def test_doubtful_eyes_come_first():
    last = Reviewer("grades.csv").check[-1]["file"]
    edit_cell("grades.csv", last, warnings="the disc is blurred")
    flags = {entry["file"]: entry["flag"] for entry in Reviewer("grades.csv").check}
    assert flags[last] and list(flags.values()) == sorted(flags.values(), key=lambda f: not f)


@pytest.mark.parametrize(
    ("path", "headers", "status"),
    [
        ("/", {}, 403),
        ("/study", {}, 403),
        ("/tokén/study", {}, 403),
        (f"/{TOKEN}/study", {"Host": "clinic.test"}, 400),
        (f"/{TOKEN}/study", {"Origin": "http://clinic.test"}, 403),
        (f"/{TOKEN}/study", {"Origin": "http://localhost:81"}, 403),
        (f"/{TOKEN}/eyes/visits.csv/photograph", {}, 404),
        (f"/{TOKEN}/../_server.py", {}, 404),
        (f"/{TOKEN}/", {}, 200),
    ],
)
def test_only_the_page_is_answered(path, headers, status):
    with Reviewer("grades.csv").client.get(path, headers=headers) as response:
        assert response.status_code == status


def test_a_save_needs_an_origin_and_the_ticket_works_once():
    reviewer = Reviewer("grades.csv")
    path = f"/{TOKEN}/eyes/{reviewer.check[0]['id']}/review"
    assert reviewer.client.post(path, json={"grade": 0.5}).status_code == 403
    assert reviewer.client.get(f"/{TICKET}/").location == f"/{TOKEN}/"
    assert reviewer.client.get(f"/{TICKET}/").status_code == 403


def test_a_photograph_that_has_changed_is_neither_shown_nor_graded():
    reviewer = Reviewer("grades.csv")
    entry, other = reviewer.check[:2]
    shutil.copy(other["file"], entry["file"])
    assert "has changed" in reviewer.get(f"eyes/{entry['id']}/photograph")["error"]
    assert "has changed" in reviewer.save(entry, 400, grade=0.5)["error"]


@pytest.mark.parametrize(
    "edit",
    [{"grade": 65}, {"grade": "high"}, {"cup": [[1, 2]]}, {"disc": [[1e9, 0]] * 3}, {"note": 7}],
)
def test_a_bad_review_is_refused(edit):
    reviewer = Reviewer("grades.csv")
    reviewer.save(reviewer.check[0], 400, **edit)
    assert reviewer.get("study")["reviewed"] == {}


def test_a_second_tab_is_told_before_it_replaces_a_review():
    reviewer = Reviewer("grades.csv")
    entry = reviewer.check[0]
    reviewer.save(entry, grade=0.31)
    refusal = reviewer.save(entry, 409, grade=0.52, after=None)
    assert "0.31" in refusal["error"] and reviewer.get("study")["reviewed"] == {entry["id"]: 0.31}
    assert (
        reviewer.save(entry, grade=0.52, after=refusal["latest"])["reviewed"][entry["id"]] == 0.52
    )


def test_a_full_disk_is_reported_and_loses_nothing():
    reviewer = Reviewer("grades.csv")
    first, second = reviewer.check[:2]
    reviewer.save(first, grade=0.31)
    table = Path("grades.csv").read_bytes()
    with room_for(1000):
        assert "grades.csv.reviews.sqlite" in reviewer.save(second, 500, grade=0.52)["error"]
        assert len(reviewer.stop()) == 2
    assert Path("grades.csv").read_bytes() == table
    assert Reviewer("grades.csv").get("study")["reviewed"] == {first["id"]: 0.31}


def test_a_draft_is_kept_until_it_is_saved_and_is_no_review():
    reviewer = Reviewer("grades.csv")
    entry = reviewer.check[0]
    reviewer.post(f"eyes/{entry['id']}/draft", {"draft": {"typed": "0.4"}})
    again, own = Reviewer("grades.csv"), f"eyes/{entry['id']}/own"
    assert again.get(own)["draft"] == {"typed": "0.4"} and not again.get("study")["reviewed"]
    again.save(entry, grade=0.4)
    assert again.get(own)["draft"] is None and again.get(own)["review"]["typed"] == "0.4"
    assert Reviewer("grades.csv", "B").get(own)["review"] is None


@pytest.mark.skipif(os.name == "nt", reason="Windows has no such permissions")
def test_the_reviews_are_as_private_as_the_table():
    Path("grades.csv").chmod(0o600)
    Reviewer("grades.csv")
    assert stat.S_IMODE(Path("grades.csv.reviews.sqlite").stat().st_mode) == 0o600


def test_the_model_is_found_by_its_checksum(truth):
    write_table("graded.csv", ["file", "grade"], list(truth.items())[:10])
    run("fit", "graded.csv", "--from", "starter:disc", "-o", "models/own.srcl")
    run("grade", "models/own.srcl", "photos/00.png", "-o", "own.csv")
    assert "models" in Reviewer("own.csv").get("study")["command"]
    Path("models/own.srcl").rename("own.model")
    assert "Name it with --model" in run("review", "own.csv", status=1).output
    assert len(Reviewer("own.csv", model=Path("own.model")).calibrate) == 1
    assert "srcl grade did not write it" in run("review", "graded.csv", status=1).output
