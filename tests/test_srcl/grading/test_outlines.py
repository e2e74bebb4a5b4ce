import io
import json
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from skimage.draw import polygon2mask
from sklearn.linear_model import Ridge

import srcl
from srcl import ImageGrader, SRCLRegressor
from srcl.datasets import make_discs
from srcl.grading.cups._outlines import Outlines


@pytest.fixture(scope="module")
def made():
    return make_discs(40, size=96, random_state=0)


@pytest.fixture(scope="module")
def grader(made):
    grader = ImageGrader("disc", regressor=SRCLRegressor())
    return grader.fit(made.images[:28], None, masks=made.masks[:28], cups=made.cups[:28])


@pytest.fixture(scope="module")
def new(grader, made):
    return grader.measure(made.images[28:], masks=made.masks[28:], cups=made.cups[28:])


def height(mask):
    return mask.any(axis=1).sum()


def dice(a, b):
    return 2 * (a & b).sum() / (a.sum() + b.sum())


def test_grades_come_from_the_cups_and_the_features_never_see_them(grader, made, new):
    ratios = [height(cup) / height(disc) for cup, disc in zip(made.cups, made.masks, strict=True)]
    np.testing.assert_allclose(grader.reference_grades_, ratios[:28])
    [plain] = grader.measure(made.images[28:29], masks=made.masks[28:29])
    np.testing.assert_array_equal(plain.vector, new[0].vector)


def test_the_cup_is_near_the_true_one_and_agrees_with_the_grade(grader, made, new):
    found = grader.predict_outlines(made.images[28:], masks=made.masks[28:])
    assert np.mean([dice(o.cup, cup) for o, cup in zip(found, made.cups[28:], strict=True)]) > 0.88
    for outlines, mask, grade in zip(found, made.masks[28:], grader.predict(new), strict=True):
        np.testing.assert_array_equal(outlines.disc, mask)
        assert height(outlines.cup) / height(mask) == pytest.approx(grade, abs=0.03)


@pytest.mark.parametrize(("eye", "sides"), [("left", (0.5, 0.1)), ("right", (0.1, 0.5))])
def test_rims_of_a_cup_that_lies_high_and_to_the_right(made, eye, sides):
    down, across = np.mgrid[:96, :96] - 47.5
    disc, cup = np.hypot(down, across) < 40, np.hypot((down + 8) / 20, (across - 16) / 16) < 1
    options = {"masks": [disc], "eyes": [eye]}
    images = made.images[made.eyes == eye][:1]
    starter = srcl.starter("disc")
    drawn = starter.measure(images, cups=[cup], **options)
    [row] = starter.assess(drawn, count_cups=True, details=True, warn=False)
    expected = {"grade": 0.5, "horizontal_ratio": 0.4, "area_ratio": 0.2, "rim_superior": 0.15}
    expected |= {"rim_inferior": 0.35, "rim_nasal": sides[0], "rim_temporal": sides[1]}
    expected |= {"disc_x": 48, "disc_y": 48, "disc_width": 80, "disc_height": 80}
    assert {name: row[name] for name in expected} == pytest.approx(expected, abs=0.02)
    assert row["eye"] == eye
    assert dice(Outlines((96, 96), row["disc_contour"], row["cup_contour"]).cup, cup) > 0.97


def test_a_model_learns_how_wide_its_graders_draw_the_cup(made):
    narrow = [
        cup & (np.abs(np.arange(96) - np.nonzero(cup)[1].mean()) < 8) for cup in made.cups[:9]
    ]
    overlaps = []
    for cups in (None, narrow[:8]):
        grader = ImageGrader("disc", regressor=SRCLRegressor())
        grader.fit(made.images[:8], made.grades[:8], masks=made.masks[:8], cups=cups)
        [found] = grader.predict_outlines(made.images[8:9], masks=made.masks[8:9])
        overlaps.append(dice(found.cup, narrow[8]))
    assert overlaps[1] > overlaps[0] + 0.05


@pytest.mark.parametrize("suffix", ["png", "jpg"])
@pytest.mark.parametrize(
    "colours", [(0, 128, 255), (255, 128, 0), (0, 255, 128), ((0, 0, 0), (255, 0, 0), (0, 255, 0))]
)
def test_one_file_with_two_levels(grader, made, new, tmp_path, colours, suffix):
    labels = (made.masks[28].astype(int) + made.cups[28]).repeat(3, 0).repeat(3, 1)
    two, one = tmp_path / f"two.{suffix}", tmp_path / f"one.{suffix}"
    for path, levels in ((two, labels), (one, labels.clip(0, 1))):
        Image.fromarray(np.uint8(colours)[levels]).save(path, quality=85)
    images = made.images[[28] * 3]
    both, disc_alone, cup_apart = grader.measure(
        images, masks=[two, one, one], cups=[two, one, two]
    )
    for found in (both, cup_apart):
        assert found.cup_ratio == pytest.approx(new[0].cup_ratio, abs=0.02)
    assert disc_alone.cup is None and disc_alone.error is None


def test_labels_1_and_2_need_no_cups_argument(made, new):
    labels = made.masks[28:31].astype(np.uint8) + made.cups[28:31]
    grader = ImageGrader("disc", regressor=Ridge()).fit(made.images[28:31], None, masks=labels)
    np.testing.assert_allclose(grader.reference_grades_, [item.cup_ratio for item in new[:3]])
    assert grader.predict_outlines(new[:1])[0].cup.any()


def test_what_cannot_give_a_cup_is_named(made):
    images, masks, cups = made.images[:2], made.masks[:2], made.cups[:2]
    grader = ImageGrader("disc", regressor=SRCLRegressor())
    with pytest.raises(ValueError, match="disc and the cup swapped"):
        grader.fit(images, None, masks=cups, cups=masks)
    with pytest.raises(ValueError, match="None or NaN in row 1"):
        grader.fit(images, None, masks=masks, cups=[cups[0], None])
    with pytest.raises(ValueError, match=r"image 1: the cup absent\.png: No such file"):
        grader.fit(images, None, masks=masks, cups=[cups[0], "absent.png"])
    with pytest.raises(ValueError, match="cups go with task='disc'"):
        ImageGrader("lens").fit(images, [1, 2], cups=cups)
    with pytest.raises(ValueError, match="with no classes, outlines the cup"):
        grader.set_params(classes=[0, 1]).fit(images, [0, 1], masks=masks).predict_outlines(images)


def test_an_uncalibrated_model_says_so_until_it_is_adapted(grader, new, tmp_path):
    srcl.save(grader, tmp_path / "m")
    foreign = srcl.load(tmp_path / "m")
    foreign.calibration_ = replace(foreign.calibration_, is_measured=False)
    for ask in (foreign.predict, foreign.explain, foreign.predict_outlines, foreign.assess):
        with pytest.warns(UserWarning, match="not calibrated for this camera"):
            answer = ask(new[:1])
    assert (answer[0]["low"], answer[0]["high"], answer[0]["confidence"]) == (None, None, None)
    assert "not calibrated" in answer[0]["caveats"][0]

    srcl.save(foreign.adapt(new[:11], None), tmp_path / "m")
    adapted = srcl.load(tmp_path / "m")
    [row] = adapted.assess(new[11:])
    assert row["high"] - row["low"] < 0.3 and row["caveats"] == [] and not foreign.calibrated_
    assert adapted.predict_outlines(new[11:])[0].cup.any()


def test_rows_say_what_the_other_methods_do_and_survive_bad_images(grader, made, new):
    images = [made.images[28], "absent.png", np.zeros((96, 96, 3)), None, io.BytesIO()]
    options = {"threshold": 0.5, "sensitivity": 0.8, "details": True}
    good, *bad = rows = grader.assess(images, masks=made.masks[28:33], **options)
    assert json.loads(json.dumps(rows, allow_nan=False)) == rows
    assert all(row["error"] and row["grade"] is None and list(row) == list(good) for row in bad)
    assert [good["grade"]] == grader.predict(new[:1]).tolist()
    assert [[good["low"], good["high"]]] == grader.predict_interval(new[:1]).tolist()
    assert [good["probability"]] == grader.predict_exceedance(new[:1], 0.5).tolist()
    assert good["refer"] == (good["probability"] >= grader.referral_cut(0.5, 0.8))
    weights = np.abs(grader.explain(new[:1]).weights[0])
    assert good["references"][0]["share"] == pytest.approx(weights.max() / weights.sum())
    [own] = grader.assess(made.images[:1], masks=made.masks[:1], details=True)
    assert own["is_reference"] and not good["is_reference"]


def test_python_warns_of_all_that_the_rows_hold(grader, made):
    noise = np.random.default_rng(0).random((1, 96, 96, 3))
    [row] = grader.assess(noise, masks=made.masks[:1])
    with pytest.warns(UserWarning, match="unlike every reference") as caught:
        grader.predict(noise, masks=made.masks[:1])
    assert all(note in str(caught[0].message) for note in row["warnings"])


@pytest.mark.parametrize("centre", [(20, 25), (2, 48), (-30, 10)])
def test_contours_are_filled_as_scikit_image_fills_them(centre):
    angles = np.linspace(0, 2 * np.pi, 40, endpoint=False)
    radii = np.random.default_rng(0).uniform(4, 18, (40, 1))
    star = centre + radii * np.column_stack([np.sin(angles), np.cos(angles)])
    filled = Outlines((40, 50), star, star).disc
    np.testing.assert_array_equal(filled, polygon2mask((40, 50), star - 0.5))
