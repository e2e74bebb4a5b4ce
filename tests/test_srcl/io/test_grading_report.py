import base64
import io
import os
import re
import shutil
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from command_helpers import read_csv, run, write_table
from PIL import Image, ImageDraw, ImageFont
from report_cases import Page, graded_disc, many_rows
from skimage.data import retina

import srcl


def test_names_and_thumbnails_are_stored_and_shown_only_on_request(study):
    assert b"eye0" not in Path("m.srcl").read_bytes()
    run("fit", "t.csv", "--task", "disc", "-o", "full.srcl", "--keep-names", "--keep-thumbnails")
    assert not re.search(rb"patient\d", Path("full.srcl").read_bytes())
    shutil.copy("images/eye04.png", "new.png")
    for model in ("m", "full"):
        run("grade", f"{model}.srcl", "new.png", "--report", f"{model}.html")
    plain, full = Page("m.html"), Page("full.html")
    explanation = srcl.load("m.srcl").explain(["new.png"])
    heaviest = explanation.references(0, 6)
    assert [t for t in full.texts if t.startswith("images/")] == [
        f"images/eye{j:02}.png" for j in heaviest
    ]
    sizes = np.abs(explanation.weights[0])
    assert f"<b>{sizes[heaviest].sum() / sizes.sum():.0%}</b> of the weight" in plain.source
    assert {f"{explanation.grades[0]:.2f}", "Vertical cup-to-disc ratio"} <= set(plain.texts)
    assert (plain.source.count("url(data:"), full.source.count("url(data:")) == (0, len(heaviest))
    links = [value for _, tag in full.tags for key, value in tag.items() if key in ("src", "href")]
    assert len(links) == 2 and all(link.startswith("data:image/jpeg") for link in links)


def test_names_stay_text_in_the_page_and_in_the_spreadsheet(numbers):
    names = [
        "=1+1",
        "@SUM(A1)",
        "-2+3",
        "<script>x</script>",
        '"><img src=x>',
        "a,b",
        "'q",
        "{{ 7 }}",
    ]
    rows = [(name, i, i, i % 3) for i, name in enumerate(names)]
    write_table("odd.csv", ["file", "grade", "a", "b"], rows)
    run("fit", "odd.csv", "--task", "table", "-o", "m.srcl", "--keep-names")
    command = ("grade", "m.srcl", "odd.csv", "-o", "g.csv")
    run(*command, "--report", "r.html")
    expected = ["'=1+1", "'@SUM(A1)", "'-2+3", *names[3:6], "''q", names[7]]
    assert [row["file"] for row in read_csv("g.csv")] == expected
    page = Page("r.html")
    assert set(names) <= set(page.texts)
    assert (len(page.find("script")), len(page.find("img"))) == (2, 0)
    run(*command, "--resume")
    assert [row["file"] for row in read_csv("g.csv")] == expected


@pytest.mark.skipif(sys.platform != "linux", reason="other systems allow only Unicode names")
def test_a_file_name_that_is_not_unicode(study):
    os.mkdir("old")
    shutil.copy("images/eye00.png", b"old/M\xfcller.png")
    run("grade", "m.srcl", "old", "-o", "g.csv", "--report", "r.html")
    assert read_csv("g.csv")[0]["file"] == "old/M\\udcfcller.png"
    assert "old/M\\udcfcller.png" in Page("r.html").texts


def callipers(page):
    found = re.findall(
        r'<g class="(\w+)">.*?"calliper" d="M\S+ (\S+?)h.*?V(.*?)m', page.source, re.S
    )
    return {name: np.array(ends, dtype=float) for name, *ends in found}


@pytest.mark.parametrize("has_cup", [True, False])
def test_the_callipers_span_the_disc_and_show_the_grade(tmp_path, has_cup):
    model, new, row = graded_disc()
    row = row if has_cup else row | {"cup_contour": None}
    srcl.io.write_report(tmp_path / "r.html", [row], model)
    page = Page(tmp_path / "r.html")
    top, _, bottom, _ = row["pictures"]["closeup_box"]
    drawn, rows = callipers(page), np.flatnonzero(new.masks[0].any(axis=1))
    assert top + drawn["disc"] / 320 * (bottom - top) == pytest.approx(
        rows[[0, -1]] + [0, 1], abs=1
    )
    assert np.ptp(drawn["cup"]) / np.ptp(drawn["disc"]) == pytest.approx(row["grade"], abs=0.01)
    assert len(page.find("polygon")) == 1 + has_cup
    assert ("draws no cup" in page.source) != has_cup


def test_the_photographs_may_be_read_while_writing(tmp_path):
    model, new, row = graded_disc()
    srcl.io.write_report(tmp_path / "r.html", [row], model)
    expected = (tmp_path / "r.html").read_bytes()
    rows = model.assess(new.images, masks=new.masks, details=True, warn=False)
    srcl.io.write_report(tmp_path / "r.html", rows, model, images=new.images, masks=new.masks)
    assert (tmp_path / "r.html").read_bytes() == expected


def test_the_summary_names_whom_to_refer_and_does_not_clear_the_ungraded(tmp_path):
    model, _, row = graded_disc()
    row = row | {"eye": "left", "probability": 0.8, "refer": 1, "warnings": []}
    rows = [
        row | {"file": "a", "Patient ID": "P1", "eye_difference": -0.21, "warnings": ["blurred"]},
        row | {"file": "b", "Patient ID": None, "eye_difference": 0.001},
        dict.fromkeys(row) | {"file": "c", "Patient ID": "P3", "error": "cut short"},
    ]
    srcl.io.write_report(tmp_path / "r.html", rows, model, threshold=0.7, columns=["Patient ID"])
    page = Page(tmp_path / "r.html")
    assert {"P1, left eye", "left eye", "P3", "0.21 lower", "the same"} <= set(page.texts)
    assert len(page.find("span", "badge check")) == 1 and "is not cleared" in page.source


def test_the_scale_is_the_models_whatever_the_batch(tmp_path):
    model = srcl.ImageGrader("table").fit([[1, 0], [1, 1], [0, 1]], [12.5, 30, 57])
    axes = set()
    for batch in ([[1, 0.1]], [[0.1, 1], [1, 0.9]]):
        srcl.io.write_report(tmp_path / "r.html", model.assess(batch, warn=False), model)
        axes |= set(re.findall('<div class="axis".*', Page(tmp_path / "r.html").source))
    [axis] = axes
    assert re.findall(r">(\d+)<", axis) == ["10", "20", "30", "40", "50", "60"]


@pytest.mark.parametrize(("threshold", "is_promised"), [(2.5, True), (4.7, False)])
def test_a_sensitivity_is_stated_only_if_it_can_be_promised(numbers, threshold, is_promised):
    run("fit", "n.csv", "--task", "table", "-o", "m.srcl")
    referral = ("--threshold", threshold, "--sensitivity", 0.9)
    said = run("grade", "m.srcl", "n.csv", *referral, "-o", "g.csv", "--report", "r.html").stderr
    page = Page("r.html")
    assert ("set to find 90%" in page.source) == ("too few to promise" not in said) == is_promised
    assert set(re.findall("Warning: (.*)", said)) <= set(page.texts)


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("{cwd}/P1/OD.jpg", "./P1/OD.jpg"),
        ("'a' was not found in {cwd}", "'a' was not found in ."),
        ("/srv/Dr O'Doe/trial 7/P1/OD.jpg", "…/P1/OD.jpg"),
        ("../../doe/P1/OD.jpg", "…/P1/OD.jpg"),
        (r"D:\Users\doe\P1\OD.jpg", "…/P1/OD.jpg"),
        (r"\\server\doe\P1\OD.jpg", "…/P1/OD.jpg"),
        ("'/srv/doe/a/1.png' is not in /srv/doe/b/masks", "'…/a/1.png' is not in …/b/masks"),
        ("P1/OD.jpg on 1/3/2024, 20/20 and/or n/a", "P1/OD.jpg on 1/3/2024, 20/20 and/or n/a"),
    ],
)
def test_no_local_path_reaches_the_page(tmp_path, text, shown):
    model, _, row = graded_disc()
    text = text.format(cwd=os.getcwd())
    row = row | {"file": text, "note": text, "warnings": [text]}
    rows = [row, row | {"grade": None, "error": text}]
    stored = srcl.io.StoredModel(model, reference_names=[text] * 14)
    srcl.io.write_report(tmp_path / "r.html", rows, stored, warnings=[text], columns=["note"])
    page = Page(tmp_path / "r.html")
    assert page.texts.count(shown) >= 14
    assert not any(
        "doe" in each.lower().replace("does", "") or os.getcwd() in each for each in page.texts
    )


def test_a_name_in_the_surround_does_not_reach_the_page(tmp_path):
    picture = Image.fromarray(retina()[::2, ::2])
    ImageDraw.Draw(picture).text((4, 4), "DOE, J.", font=ImageFont.load_default(30), fill="white")
    model, images = srcl.starter("disc"), [np.asarray(picture)]
    srcl.io.write_report(
        tmp_path / "r.html", model.assess(images, warn=False), model, images=images
    )
    [tag] = Page(tmp_path / "r.html").find("img", "overview")
    shown = np.asarray(Image.open(io.BytesIO(base64.b64decode(tag["src"].split(",")[1]))))
    assert shown[:12, :32].max() < 30 and shown[96, 96, 0] > 150


def test_a_model_that_is_not_calibrated_says_so_first(tmp_path):
    model, new = srcl.starter("disc"), graded_disc()[1]
    rows = model.assess(new.images, warn=False)
    srcl.io.write_report(tmp_path / "r.html", rows, model)
    page = Page(tmp_path / "r.html")
    assert len(page.find("p", "notice")) == 1 and "Not calibrated" in page.texts
    assert not page.find("span", "span") and "% interval" not in page.source


@pytest.fixture
def short_pages(monkeypatch):
    monkeypatch.setattr("srcl.io.reports._pages._MOST_IN_PAGE", 1)
    monkeypatch.setattr("srcl.io.reports._pages._PART_SIZE", 100_000)


def test_memory_does_not_grow_with_the_rows(tmp_path, short_pages):
    model, peaks = graded_disc()[0], []
    for n_rows in (1, 30, 150):
        tracemalloc.start()
        srcl.io.write_report(tmp_path / "r.html", many_rows(n_rows), model)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert sum(part.stat().st_size for part in tmp_path.glob("r_files/*")) > 2_000_000
    assert peaks[2] < peaks[1] + 500_000


def test_a_report_is_replaced_whole_or_not_at_all(tmp_path, short_pages):
    def files():
        return {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}

    def interrupted():
        yield from many_rows(30, {10: "another"})
        raise KeyboardInterrupt

    model, path = graded_disc()[0], tmp_path / "r.html"
    srcl.io.write_report(path, many_rows(20), model)
    (tmp_path / "r_files" / "notes.js").write_text("mine")
    before = files()
    assert len(before) > 4
    with pytest.raises(KeyboardInterrupt):
        srcl.io.write_report(path, interrupted(), model)
    with pytest.raises(FileExistsError):
        srcl.io.write_report(path, many_rows(30), model, overwrite=False)
    assert files() == before
    srcl.io.write_report(path, many_rows(1), model)
    assert sorted(file.name for file in files()) == ["notes.js", "r.html"]
