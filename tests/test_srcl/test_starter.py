from importlib.resources import files

import numpy as np
import pytest
from command_helpers import read_csv, run
from PIL import Image
from skimage import data

import srcl
from srcl.datasets import make_discs


@pytest.fixture(scope="module")
def starter():
    return srcl.starter("disc")


def test_it_adds_little_to_the_wheel():
    assert len((files("srcl._starters") / "disc.srcl").read_bytes()) < 3e6


@pytest.mark.parametrize(("varied", "most_error"), [(False, 0.09), (True, 0.12)])
def test_it_follows_unseen_discs_over_the_whole_scale(starter, varied, most_error):
    """This fails if the features change and the starter is not built again."""
    new = make_discs(30, size=96, varied=varied, random_state=5)
    rows = starter.assess(new.images, masks=new.masks, eyes=new.eyes, warn=False)
    grades = np.array([row["grade"] for row in rows])
    assert np.abs(grades - new.grades).mean() < most_error
    assert np.polyfit(new.grades, grades, 1)[0] > 0.55
    assert {(row["low"], row["high"]) for row in rows} == {(None, None)}


def test_its_cup_lies_on_the_pale_part_of_a_real_disc(starter):
    photograph = np.asarray(Image.fromarray(data.retina()).reduce(2))
    with pytest.warns(UserWarning, match="not calibrated"):
        [found] = starter.predict_outlines([photograph])
    green = photograph[..., 1]
    assert green[found.cup].mean() > 1.1 * green[found.disc & ~found.cup].mean()


def test_python_and_the_command_both_refuse_a_cup_of_coffee(starter, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Image.fromarray(data.coffee()).save("coffee.png")
    run("grade", "starter:disc", "coffee.png", "-o", "g.csv", status=1)
    [row] = read_csv("g.csv")
    assert row["grade"] == "" and "no fundus photograph" in row["error"]
    with pytest.raises(ValueError) as refusal:
        starter.predict(["coffee.png"])
    assert row["error"] in str(refusal.value)
