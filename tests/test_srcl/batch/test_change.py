"""Change since an eye's first visit, and the limit past which it counts."""

import numpy as np
import pytest

from srcl.batch._change import compare_eyes
from srcl.batch._csv import Line, Sheet


def compare(records, repeatability=0.1, redone=False):
    lines = [Line({"file": str(i)} | record) for i, record in enumerate(records)]
    sheet = Sheet(list(dict.fromkeys(name for line in lines for name in line.values)), lines)
    notes = compare_eyes(sheet, repeatability, lines if redone else ())
    return [line.values for line in lines], notes


def one_eye(days, grades, **cells):
    pairs = zip(days, grades, strict=True)
    return [{"patient": "7", "eye": "left", "date": d, "grade": g} | cells for d, g in pairs]


@pytest.mark.parametrize(
    "days",
    [
        ("2023-12-30", "2024-01-02T10:31:05", "2024-10-01"),
        ("30/12/2023", "2/1/2024", "1/2/2024"),
        ("12/30/23", "2/1/24", "3/1/24"),
        ("2.1.2005", "1.2.2005", "1.1.2006"),
        ("30 Dec 2023", "January 2, 2024", "20241001"),
        ("11/2023", "02/2024", "2024-10"),
        ("45290", "45293,4", "45566"),
        ("2", "9", "10"),
        ("0.25", "0.5", "1"),
        ("Baseline", "Month 6", "12 months"),
        ("V2", "v9", "V10"),
    ],
)
def test_visits_are_ordered_as_clinics_write_them(days):
    rows, notes = compare(one_eye(days[::-1], [0.7, 0.55, 0.5]))
    assert [row["change"] for row in rows] == [pytest.approx(0.2), pytest.approx(0.05), None]
    assert [row["changed"] for row in rows] == [1, 0, None] and notes == []


@pytest.mark.parametrize(
    "days", [("01/02/2024", "02/01/2024"), ("week 6", "month 3"), ("before", "after")]
)
def test_an_order_in_doubt_gives_no_change_and_says_why(days):
    rows, [note] = compare(one_eye(days, [0.5, 0.7]))
    assert [row["change"] for row in rows] == [None, None] and "'7' cannot be put in order" in note


def test_an_eye_is_compared_with_the_mean_of_its_own_first_graded_day():
    rows, _ = compare(
        one_eye(["1", "2", "2", "3"], [None, 0.4, 0.5, 0.6])
        + one_eye(["3"], [0.9], eye="right")
        + one_eye(["1"], [0.1], patient="8")
    )
    assert [row["change"] for row in rows] == [None, None, None, pytest.approx(0.15), None, None]
    assert rows[4]["eye_difference"] == pytest.approx(0.3)


@pytest.mark.parametrize("flaw", [{"exposure": 0.3}, {"warnings": ["the disc is blurred"]}])
def test_a_poor_photograph_at_either_visit_widens_the_limit(flaw):
    good = {"exposure": 1, "warnings": []}
    first, later = one_eye(["1", "2"], [0.5, 0.605], **good)
    assert compare([first, later])[0][1]["changed"] == 1
    assert compare([first | flaw, later])[0][1]["changed"] == 0
    assert compare([first, later | flaw])[0][1]["changed"] == 0


@pytest.mark.parametrize("n_repeats", [10, 40])
def test_a_limit_from_repeats_calls_one_stable_eye_in_twenty_changed(n_repeats):
    random, called = np.random.default_rng(0), []
    for _ in range(100):
        records = []
        for patient in range(n_repeats + 20):
            days = ["1", "1"] if patient < n_repeats else ["1", "2"]
            grades = random.uniform(0.3, 0.7) + random.normal(0, 0.03, 2)
            records += one_eye(days, grades.tolist(), patient=str(patient))
        called += [row["changed"] for row in compare(records, 0.001)[0] if row["change"]]
    assert len(called) == 2000 and np.mean(called) == pytest.approx(0.05, abs=0.017)


@pytest.mark.parametrize(
    ("models", "grades", "changed"),
    [
        ((0.7, 0.71), (0.5, 0.71), None),
        ((0.55, 0.71), (0.5, 0.71), 1),
        ((0.5, 0.71), (0.7, 0.71), 0),
        ((0.7, 0.71), (0.5, 0.65), 1),
    ],
)
def test_a_persons_difference_from_the_model_is_no_change(models, grades, changed):
    records = [
        row | {"model_grade": own} for row, own in zip(one_eye("12", grades), models, strict=True)
    ]
    assert compare(records)[0][1]["changed"] == changed


def test_copies_are_no_repeats():
    copies = [row for i in range(12) for row in one_eye("11", [0.5, 0.5], patient=f"p{i}")]
    rows, [note] = compare(one_eye("12", [0.5, 0.6]) + copies, None)
    assert rows[1]["change"] == pytest.approx(0.1) and rows[1]["changed"] is None
    assert "states no repeatability" in note


def test_a_finished_change_stays_and_is_reported_when_an_earlier_visit_arrives():
    finished, _ = compare(one_eye("23", [0.5, 0.6]))
    records = finished + one_eye("1", [0.2])
    rows, [note] = compare(records)
    assert [row["change"] for row in rows[:2]] == pytest.approx([0.3, 0.1]) and "is kept" in note
    assert compare(records, redone=True)[0][1]["change"] == pytest.approx(0.4)
