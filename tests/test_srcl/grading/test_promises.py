"""A model states an interval, clears an eye and gives a ratio only where it can back them."""

import numpy as np
import pytest
from scipy import ndimage

import srcl
from srcl import ImageGrader
from srcl.datasets import make_discs
from srcl.grading._advice import fit_notes

SCREENING = {"threshold": 0.6, "sensitivity": 0.7, "warn": False}


@pytest.fixture(scope="module")
def made():
    return make_discs(36, size=96, random_state=0)


@pytest.fixture(scope="module")
def adapted(made):
    return srcl.starter("disc").adapt(made.images[:20], made.grades[:20], masks=made.masks[:20])


def promises(rows):
    return {(row["confidence"], row["low"] is None, row["refer"]) for row in rows}


def test_an_uncalibrated_model_ranks_but_clears_no_eye(made):
    rows = srcl.starter("disc").assess(made.images[:12], masks=made.masks[:12], **SCREENING)
    assert promises(rows) == {(None, True, 1)}
    assert np.corrcoef([row["probability"] for row in rows], made.grades[:12])[0, 1] > 0.7


def test_another_camera_gets_no_interval_and_no_eye_is_cleared(adapted, made):
    images, masks = made.images[20:], made.masks[20:]
    own = adapted.assess(images, masks=masks, **SCREENING)
    assert promises(own) == {(0.9, False, 0), (0.9, False, 1)}

    tinted = adapted.measure(np.uint8(images * np.array([0.6, 0.9, 1])), masks=masks)
    rows = adapted.assess(tinted, **SCREENING)
    assert adapted.is_other_camera(tinted) and promises(rows) == {(None, True, 1)}
    assert "another camera" in rows[0]["caveats"][0]
    with pytest.warns(UserWarning, match="another camera"):
        assert (adapted.predict_interval(tinted) == (0, 1)).all()
    assert promises(adapted.assess(tinted[:1], other_camera=True, **SCREENING)) == promises(rows)


def test_a_disc_behind_a_cataract_has_no_ratio_and_is_referred(adapted, made):
    image, mask = made.images[20].astype(float), made.masks[20]
    hazy = np.uint8(0.2 * ndimage.gaussian_filter(image, (4, 4, 0)) + (140, 100, 60))
    blank = np.uint8(np.random.default_rng(0).normal((170, 110, 60), 1, (96, 96, 3)))
    blank[np.hypot(*np.mgrid[-48:48, -48:48]) > 47] = 0
    rows = adapted.assess([hazy, blank, made.images[20]], masks=[mask, None, mask], **SCREENING)
    for row, reason in zip(rows, ("vessels cannot be made out", "no optic disc"), strict=False):
        assert reason in row["ungradable"] and row["refer"] == 1
        assert [row[key] for key in ("grade", "model_grade", "rim_least", "error")] == [None] * 4
    assert rows[2]["ungradable"] is None and rows[2]["source"] == "model"
    with pytest.warns(UserWarning, match="ungradable"):
        assert adapted.predict_interval([hazy], masks=[mask]).tolist() == [[0, 1]]


def test_a_drawn_cup_counts_only_when_asked_for(adapted, made):
    down, across = np.mgrid[:96, :96] - 47.5
    disc, cup = np.hypot(down, across) < 40, np.hypot(down - 6, across) < 32
    image = made.images[[np.argmin(made.grades)]]
    drawn = adapted.measure(image, masks=[disc], cups=[cup])
    [plain] = adapted.assess(image, masks=[disc], **SCREENING)
    assert adapted.assess(drawn, **SCREENING) == [plain]
    [row] = adapted.assess(drawn, count_cups=True, **SCREENING)
    assert (row["source"], row["model_grade"]) == ("outline", plain["grade"])
    assert (row["grade"], row["refer"], row["low"], row["probability"]) == (0.8, 1, None, None)
    assert row["rim_least"] == pytest.approx(0.025, abs=0.008)
    assert row["rim_least_angle"] == pytest.approx(270, abs=30)


def test_adapting_keeps_the_older_grades_if_they_are_better():
    random = np.random.default_rng(0)
    known, local = random.normal(size=(2, 60, 3))
    grader = ImageGrader("table").fit(known, known[:, 0])
    kept = grader.adapt(local[:10], grader.predict(local[:10]))
    np.testing.assert_allclose(kept.predict(local[10:15]), grader.predict(local[10:15]))
    assert "earlier grades are kept" in fit_notes(kept)[1]

    moved = grader.adapt(local[:10], local[:10, 0] + 2)
    assert moved.held_out_errors_["before"] == pytest.approx(2, abs=0.2)
    assert moved.held_out_errors_["adapted"] < 0.5 and len(fit_notes(moved)) == 1


@pytest.mark.filterwarnings("ignore:.*guessing")
def test_fine_tuning_is_named_where_the_error_is_large(made):
    random = np.random.default_rng(0)
    noisy = np.clip(made.grades[:14] + random.choice([-0.12, 0.12], 14), 0, 1)
    grader = srcl.starter("disc").adapt(made.images[:14], noisy, masks=made.masks[:14])
    assert "--finetune" in fit_notes(grader)[-1]
