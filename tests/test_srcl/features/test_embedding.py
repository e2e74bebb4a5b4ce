import io
import shutil
import sys
import tracemalloc

import numpy as np
import pytest
from command_helpers import column, read_csv, run, write_table
from encoders import make_joints, save_encoder
from PIL import Image
from review_cases import TOKEN, Reviewer

import srcl
from srcl.features import EmbeddingFeatures
from srcl.features._encoder import Encoder

IMAGES, GRADES = make_joints(40)
NEW_IMAGES, NEW_GRADES = make_joints(20, seed=1)


@pytest.fixture(scope="module")
def grader(encoder):
    model = srcl.ImageGrader("embedding", features=EmbeddingFeatures(encoder))
    return model.fit(IMAGES, GRADES, groups=np.arange(40) // 2)


@pytest.fixture
def joints(tmp_path, monkeypatch):
    """Work in a folder with references, their table t.csv, and more pictures in new/."""
    monkeypatch.chdir(tmp_path)
    for folder, images in (("known", IMAGES), ("new", NEW_IMAGES)):
        (tmp_path / folder).mkdir()
        for i, image in enumerate(images):
            Image.fromarray(image).save(f"{folder}/{i:02}.png")
    rows = [(f"known/{i:02}.png", grade, i // 2) for i, grade in enumerate(GRADES)]
    write_table("t.csv", ["file", "grade", "group"], rows)
    return tmp_path


@pytest.fixture
def batches(monkeypatch):
    """The number of pictures in each run of an encoder."""
    sizes, call = [], Encoder.__call__
    monkeypatch.setattr(Encoder, "__call__", lambda self, x: sizes.append(len(x)) or call(self, x))
    return sizes


@pytest.mark.filterwarnings("error:This batch")
def test_new_pictures_are_graded_from_references_of_their_grade(grader):
    np.testing.assert_array_equal(grader.predict_class(NEW_IMAGES), NEW_GRADES)
    heaviest = np.abs(grader.explain(NEW_IMAGES).weights).argmax(axis=1)
    np.testing.assert_array_equal(GRADES[heaviest], NEW_GRADES)


def test_a_picture_of_something_else_gets_a_warning(grader):
    usual, turned = grader.assess([NEW_IMAGES[0], NEW_IMAGES[0].T])
    assert not usual["warnings"]
    assert "unlike every reference" in turned["warnings"][0]


def test_a_saved_model_gives_the_same_grades_and_adapts(grader, tmp_path):
    srcl.save(grader, tmp_path / "m.srcl")
    loaded = srcl.load(tmp_path / "m.srcl")
    np.testing.assert_array_equal(loaded.predict(NEW_IMAGES), grader.predict(NEW_IMAGES))
    adapted = loaded.adapt(NEW_IMAGES, NEW_GRADES + 10.0)
    assert np.abs(adapted.predict(IMAGES) - GRADES - 10).mean() < 0.3


def test_threads_change_no_bit_and_a_bad_picture_spoils_only_itself(grader, batches):
    features = grader.features_
    vectors = features.transform(NEW_IMAGES)
    assert batches == [8, 8, 4]
    threaded = EmbeddingFeatures(features.encoder, n_jobs=3).fit_transform(NEW_IMAGES)
    np.testing.assert_array_equal(threaded, vectors)
    first, bad, last = grader.measure([NEW_IMAGES[0], "absent.png", NEW_IMAGES[1]])
    assert bad.error and bad.vector is None
    np.testing.assert_allclose([first.vector, last.vector], vectors[:2], atol=1e-4)


def test_a_mask_crops(grader):
    picture = np.random.default_rng(0).integers(0, 256, (70, 90, 3), dtype=np.uint8)
    mask = np.zeros((70, 90), bool)
    mask[10:42, 50:82] = True
    [found] = grader.measure([picture], masks=[mask])
    assert found.box == (10, 50, 42, 82)
    [cropped] = grader.features_.transform([picture[10:42, 50:82]])
    np.testing.assert_allclose(found.vector, cropped, atol=1e-4)


def test_memory_does_not_follow_the_pictures(grader, tmp_path):
    Image.fromarray(IMAGES[0]).resize((600, 600)).save(tmp_path / "large.tif")

    def peak(count):
        tracemalloc.start()
        grader.features_.transform([tmp_path / "large.tif"] * count)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    assert peak(8) > peak(48) - 600 * 600  # Forty more pictures cost less than one's pixels.


@pytest.mark.parametrize("module", ["torch", "transformers"])
def test_a_missing_extra_gives_one_line(module, joints, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    result = run("fit", "t.csv", "--task", "embedding", "-o", "m.srcl", "-q", status=None)
    [line] = result.stderr.splitlines()
    assert result.exit_code and "pip install 'srcl[torch]'" in line


def test_the_commands_fit_grade_report_and_resume_in_batches(joints, encoder, batches):
    run("fit", "t.csv", "--task", "embedding", "--encoder", encoder, "-o", "m.srcl", "-j2")
    assert batches == [1, 8, 8, 8, 8, 8]
    run("grade", "m.srcl", "new/00.png", "-o", "g.csv", "--report", "r.html")
    batches.clear()
    run("grade", "m.srcl", "new", "-o", "g.csv", "--report", "r.html", "--resume")
    assert sum(batches) == 19
    rows = read_csv("g.csv")
    np.testing.assert_array_equal(column(rows, "class"), NEW_GRADES)
    assert (column(rows, "low") <= column(rows, "high")).all()
    assert "19.png" in (joints / "r.html").read_text("utf-8")


def test_evaluate_encodes_each_picture_once(joints, encoder, batches, quick_baseline):
    words = "--task", "embedding", "--encoder", encoder, "--folds=2", "--resamples=20"
    run("evaluate", "t.csv", *words)
    assert sum(batches) == 1 + len(IMAGES)


def test_an_encoder_that_moved_is_named_with_the_option(joints, encoder):
    shutil.copytree(encoder, "here")
    run("fit", "t.csv", "--task", "embedding", "--encoder", "here", "-o", "m.srcl")
    before = run("grade", "m.srcl", "new").stdout
    shutil.move("here", "there")
    [line] = run("grade", "m.srcl", "new", status=None).stderr.splitlines()
    assert "--encoder" in line
    assert run("grade", "m.srcl", "new", "--encoder", "there").stdout == before
    other = save_encoder(joints / "other", seed=1)
    assert "other weights" in run("grade", "m.srcl", "new", "--encoder", other, status=None).stderr


def test_a_model_does_not_tell_where_the_home_folder_is(joints, encoder, monkeypatch):
    home = joints / "a user's name"
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(home))
    folder = shutil.copytree(encoder, home / "encoder")
    run("fit", "t.csv", "--task", "embedding", "--encoder", folder, "-o", "m.srcl")
    assert home.name not in str(vars(srcl.load("m.srcl").features_))
    assert len(run("grade", "m.srcl", "new").stdout.splitlines()) > len(NEW_IMAGES)


def test_other_tasks_refuse_an_encoder(study):
    fit = run("fit", "t.csv", "--task", "texture", "--encoder", "a", "-o", "n.srcl", status=None)
    assert "--encoder goes with --task embedding" in fit.stderr
    grade = run("grade", "m.srcl", "images", "--encoder", "a", status=None)
    assert "uses no encoder" in grade.stderr


def test_the_review_page_shows_a_dim_radiograph_through_its_window(joints, grader):
    pytest.importorskip("flask")
    srcl.save(grader, "m.srcl")
    assert grader.features_.encoder_ in run("info", "m.srcl").stdout
    for i, image in enumerate(NEW_IMAGES):
        Image.fromarray(image.astype(np.uint16) * 4).save(f"new/{i:02}.png")
    run("grade", "m.srcl", "new", "-o", "g.csv")
    reviewer = Reviewer("g.csv")
    entry = reviewer.calibrate[0]
    shown = Image.open(
        io.BytesIO(reviewer.client.get(f"/{TOKEN}/eyes/{entry['id']}/photograph").data)
    )
    assert np.ptp(shown) > 240
    reviewer.save(entry, grade=2)
    assert not reviewer.stop()
    [row] = [row for row in read_csv("g.csv") if row["source"] == "reviewer"]
    assert (row["file"], float(row["grade"])) == (entry["file"], 2)


def test_a_cluster_gives_the_same_rows(joints, grader):
    distributed = pytest.importorskip("distributed")
    srcl.save(grader, "m.srcl")
    settings = {"n_workers": 1, "processes": False, "dashboard_address": None}
    with distributed.LocalCluster(**settings) as cluster:
        spread = run("grade", "m.srcl", "new", "--scheduler", cluster.scheduler_address)
    assert spread.stdout == run("grade", "m.srcl", "new").stdout
