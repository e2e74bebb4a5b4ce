"""From a folder to an adapted model, through the page in headless Chromium."""

from pathlib import Path

import pytest
from chromium import launch_chromium
from command_helpers import run
from review_cases import box_of, drag, draw_cup, press, rows_by_file, serving, settle

import srcl

pytestmark = [pytest.mark.browser, pytest.mark.xdist_group("browser")]

OWN = ("http://127.0.0.1:", "data:")
MARKUP = "<img src=x onerror=document.title='ran'>"


@pytest.fixture
def browser():
    yield from launch_chromium()


def shown_grade(page):
    return float(page.input_value("#grade"))


def test_from_a_folder_to_an_adapted_model(browser, truth):
    truth["photos/a&amp;b.png"] = truth.pop("photos/00.png")
    Path("photos/00.png").rename("photos/a&amp;b.png")
    run("grade", "starter:disc", "photos", "-o", "own.csv")
    page, faults, given = browser.new_page(), [], {}
    page.set_default_timeout(120_000)
    page.on("pageerror", lambda error: faults.append(error))
    page.on("request", lambda sent: faults.extend([sent.url] * (not sent.url.startswith(OWN))))
    page.on("dialog", lambda dialog: dialog.accept())

    def outline_eyes(count):
        for _ in range(count):
            name = page.text_content("#file")
            assert page.input_value("#grade") == "" and not page.locator("#outlines .cup").count()
            draw_cup(page, truth[name])
            given[name] = shown_grade(page)
            assert given[name] == pytest.approx(truth[name], abs=0.011)
            press(page, "Enter")
            assert page.text_content("#status") == f"Saved {name}: {given[name]:.2f}"

    with serving("own.csv", "--reviewer", "A") as link:
        page.goto(link)
        settle(page)
        outline_eyes(5)
        hidden = page.text_content("#file")
        press(page, "u")
        page.keyboard.type(MARKUP)
        press(page, "Enter")
        # By the keyboard alone: place a cup of 0.5, and raise its top by 0.005 four times.
        press(page, "c", "t", *["ArrowUp"] * 4)
        assert shown_grade(page) == 0.52
        given[page.text_content("#file")] = 0.52
        press(page, "n", "p")
    press(page, "Enter")
    assert page.text_content("#status").startswith("Not saved")

    with serving("own.csv", "--reviewer", "A") as link:
        page.goto(link)
        settle(page)
        assert page.text_content("#calibrate small") == "6 of 20" and shown_grade(page) == 0.52
        press(page, "Enter")
        outline_eyes(4)

        press(page, "]")
        name, models = page.text_content("#file"), shown_grade(page)
        (_, top, _), (_, disc_top, disc_bottom) = box_of(page, "cup"), box_of(page, "disc")
        press(page, "t")
        handle = page.locator("#outlines .chosen").bounding_box()
        x = handle["x"] + handle["width"] / 2
        drag(page, (x, top), (x, top + 0.1 * (disc_bottom - disc_top)))
        given[name] = shown_grade(page)
        assert given[name] == pytest.approx(models - 0.1, abs=0.015)
        press(page, "z")
        assert shown_grade(page) == models and page.text_content("#action") == "Accept"
        press(page, "y", "r", "k", "+", "Enter")

        given[page.text_content("#file")] = 0.45
        press(page, "0", ",", "4", "5", "Enter")
        accepted = page.text_content("#file")
        given[accepted] = shown_grade(page)
        press(page, "Enter")
        listed = page.text_content("#list")
        press(page, "[")
        assert "a&amp;b.png" in listed + page.text_content("#list")
    assert faults == [] and page.title() != "ran"

    run("fit", "own.csv", "--from", "starter:disc", "-o", "clinic.srcl")
    learnt = srcl.load("clinic.srcl").reference_grades_[
        len(srcl.starter("disc").reference_grades_) :
    ]
    assert sorted(learnt) == pytest.approx(sorted(given.values()), abs=0.0051)
    run("grade", "starter:disc", "photos", "-o", "own.csv", "--resume")
    rows = {name: row for name, row in rows_by_file("own.csv").items() if row["reviewer"] == "A"}
    assert rows.pop(hidden)["ungradable"] == MARKUP and rows[accepted]["review"] == "accepted"
    grades = {name: float(row["grade"]) for name, row in rows.items()}
    assert grades == pytest.approx(given, abs=0.0051)
