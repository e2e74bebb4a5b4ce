import json
from pathlib import Path

import numpy as np
import pytest
from command_helpers import read_csv, run
from PIL import Image
from scipy.io import savemat

import srcl
from srcl import datasets


@pytest.fixture(scope="module")
def discs():
    return datasets.make_discs(10, size=64, random_state=0)


def test_every_form_of_masks_gives_the_model_that_python_fits(discs, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for folder in ("images", "levels", "matlab", "pairs"):
        Path(folder).mkdir()
    for i, (image, disc, cup) in enumerate(zip(discs.images, discs.masks, discs.cups, strict=True)):
        levels = disc.astype(np.uint8) + cup
        Image.fromarray(image).save(f"images/{i}.png")
        Image.fromarray(np.array([255, 128, 0], np.uint8)[levels]).save(f"levels/{i}.bmp")
        savemat(f"matlab/{i}.mat", {"mask": levels})
        Image.fromarray(disc).save(f"pairs/{i}_disc.png")
        Image.fromarray(cup).save(f"pairs/{i}_cup.png")
    Path("list.csv").write_text("\n".join(["file", *map(str, range(10))]))
    run("fit", "images", "--masks", "levels", "--task", "disc", "-o", "levels.srcl")
    run("fit", "--images", "images", "--masks", "pairs", "--task", "disc", "-o", "pairs.srcl")
    run(
        "fit",
        "list.csv",
        "--images",
        "images",
        "--masks",
        "matlab",
        "--task",
        "disc",
        "-o",
        "m.srcl",
    )
    grader = srcl.ImageGrader("disc").fit(discs.images, None, masks=discs.masks, cups=discs.cups)
    for name in ("levels.srcl", "pairs.srcl", "m.srcl"):
        np.testing.assert_allclose(srcl.load(name).reference_grades_, grader.reference_grades_)

    for cup in Path("pairs").glob("*_cup.png"):  # A cup that is given would be measured instead.
        cup.unlink()
    run("grade", "m.srcl", "images", "--masks", "pairs", "--outlines", "images/o", "-o", "g.csv")
    assert [row["outlines"] for row in read_csv("g.csv")] == [
        f"images/o/{i}.png" for i in range(10)
    ]
    [expected] = grader.predict_outlines(discs.images[:1], masks=discs.masks[:1])
    shades = np.asarray(Image.open("images/o/0.png"))
    np.testing.assert_array_equal(shades > 0, expected.disc)
    np.testing.assert_array_equal(shades == 255, expected.cup)


def test_the_starter_says_everywhere_that_it_is_not_calibrated_until_it_is_adapted(study):
    photograph = ("images/eye00.png", "--masks", "masks", "--json")
    result = run("grade", "starter:disc", *photograph, "-q", "-o", "g.csv", "--report", "r.html")
    [row], printed = read_csv("g.csv"), json.loads(result.stdout)
    outputs = (
        result.stderr,
        row["caveats"],
        *printed["warnings"],
        Path("r.html").read_text("utf-8"),
    )
    assert len(outputs) == 4 and all("not calibrated" in text for text in outputs)
    assert row["confidence"] == "" and 0 < float(row["area_ratio"]) < 1

    run(
        "fit", "t.csv", "--from", "starter:disc", "--masks", "masks", "--keep-names", "-o", "a.srcl"
    )
    result = run("grade", "a.srcl", *photograph)
    assert "not calibrated" not in result.output
    assert json.loads(result.stdout)["results"][0]["confidence"] == 0.9
    stored = srcl.io.read_model("a.srcl")
    assert len(stored.reference_names) == len(stored.estimator.reference_grades_)
    assert stored.reference_names[-1] == "images/eye19.png"
