import json
from pathlib import Path

import imageio.v3 as iio
import numpy as np
import pytest
from click.testing import CliRunner
from numpy.testing import assert_array_equal
from pydicom import examples
from scipy.ndimage import gaussian_filter

from kpca_nlm import simulate
from kpca_nlm._comparison import Bench, untuned
from kpca_nlm._methods import METHODS
from kpca_nlm.cli import main
from kpca_nlm.plot import plot_comparison

PHANTOM = simulate.cyst_phantom((128, 128))
NOISY = simulate.bmode(PHANTOM.echogenicity, 0.8, random_state=0).noisy
EVERYWHERE = np.ones(NOISY.shape, dtype=bool)


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    iio.imwrite("scan.png", NOISY.round().astype(np.uint8))
    iio.imwrite("lesion.png", np.uint8(255) * (PHANTOM.cysts == 2))
    return lambda *words: CliRunner().invoke(main, [str(word) for word in words])


def test_compare_sweeps_the_strength(run):
    outcome = run("compare", "scan.png", "-o", "f.png", "-s", 0, "-s", 0.5, "-s", 1, "--json")
    rows = json.loads(outcome.stdout)["filters"]
    assert list(rows) == ["original", "auto 0", "auto 0.5", "auto 1"]
    assert 0 == rows["auto 0"]["removed_rms"] < rows["auto 0.5"]["removed_rms"]
    assert rows["auto 0.5"]["enl"] < rows["auto 1"]["enl"]


@pytest.mark.parametrize("name", ["figure.jpg", "figure.tif", "figure.pdf"])
def test_compare_on_a_full_disk_keeps_the_old_figure(run, name):
    resource = pytest.importorskip("resource")
    words = ("compare", "scan.png", "-o", name, "-f", "lee", "--overwrite")
    run(*words)
    old, limits = Path(name).read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(old) - 1500, limits[1]))
    try:
        outcome = run(*words)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert outcome.exit_code == 1 and name in outcome.stderr
    assert Path(name).read_bytes() == old


@pytest.mark.parametrize("blur", [1, 2.5])
def test_added_discs_give_the_edge_width_of_a_known_blur(blur):
    _, figures = Bench(NOISY, EVERYWHERE).run(lambda image, _: gaussian_filter(image, blur))
    assert figures["edge_width"] == pytest.approx(2.563 * blur, rel=0.06)


def test_nothing_outside_the_tissue_changes_the_figures():
    tissue = np.indices(NOISY.shape)[1] < 100
    figures = [
        Bench(np.where(tissue, NOISY, outside), tissue).run(untuned("lee"))[1] | {"seconds": 0}
        for outside in (255, np.nan)
    ]
    assert figures[0] == figures[1]


def test_compare_draws_and_measures_every_default_filter(run):
    outcome = run("compare", "scan.png", "-o", "new/figure.png", "--mask", "lesion.png", "--json")
    assert outcome.exit_code == 0, outcome.output
    rows = json.loads(outcome.stdout)["filters"]
    original = rows.pop("original")
    assert set(rows) == set(METHODS) - {"kuan"}
    for row in rows.values():
        assert all(row[key] > original[key] for key in ("enl", "cnr", "gcnr"))
        assert row["seconds"] > 0
    assert iio.imread("new/figure.png").std() > 10


def test_compare_reads_a_frame_of_a_dicom_loop(run):
    loop = examples.get_path("ybr_color")
    outcome = run("compare", loop, "-o", "figure.svg", "--frame", 29, "-f", "obnlm")
    assert outcome.exit_code == 0, outcome.output
    assert [line.split()[0] for line in outcome.stdout.splitlines()[1:3]] == ["Original", "obnlm"]
    assert outcome.stderr.startswith("Warning: ")


def test_compare_marks_figures_that_a_tiny_picture_cannot_give(run):
    np.save("tiny.npy", NOISY[:20, :17])
    outcome = run("compare", "tiny.npy", "-o", "figure.png", "-f", "lee", "--json")
    row = json.loads(outcome.stdout)["filters"]["lee"]
    assert row["enl"] is row["edge_width"] is None


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["-o", "scan.png", "--overwrite"], "is an input"),
        (["-o", "lesion.png", "--mask", "lesion.png", "--overwrite"], "is an input"),
        (["-o", "lesion.png"], "--overwrite replaces it"),
        (["-o", "figure.txt"], "must end in"),
        (["-o", "figure.png", "--frame", 1], "the last frame is 0"),
        (["-o", "figure.png", "--mask", "small.png"], "The mask has shape"),
        (["-o", "figure.png", "--mask", "white.png"], "must mark a lesion"),
    ],
)
def test_compare_refuses_and_changes_no_file(run, tmp_path, words, message):
    iio.imwrite("small.png", np.eye(8, dtype=np.uint8))
    iio.imwrite("white.png", np.full(NOISY.shape, 255, np.uint8))
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    outcome = run("compare", "scan.png", *words)
    assert outcome.exit_code != 0
    assert message in outcome.stderr
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_demo_labels_generated_data_and_keeps_an_earlier_picture(run, tmp_path):
    (tmp_path / "kpca-nlm-demo.png").write_text("mine")
    outcome = run("demo")
    assert outcome.exit_code == 0, outcome.output
    title, _, original, despeckled, *_ = outcome.stdout.splitlines()
    assert title.startswith("Generated")
    assert outcome.stdout.count("\nkpca ") == 2
    assert float(despeckled.split()[1]) > float(original.split()[1]) + 10
    assert (tmp_path / "kpca-nlm-demo.png").read_text() == "mine"
    assert iio.imread("kpca-nlm-demo-2.png").std() > 10


def test_plot_shows_each_result_above_what_it_removed_on_common_scales(tmp_path):
    results = {"$\\weak$": NOISY - 1, "strong": gaussian_filter(NOISY, 3)}
    figure = plot_comparison(NOISY, results, captions={"strong": "a note"}, outline=PHANTOM.cysts)
    figure.savefig(tmp_path / "figure.png", dpi=30)
    shown = [ax.images[0] for ax in figure.axes if ax.images]
    assert figure.axes[2].get_title() == "strong\na note"
    assert_array_equal(shown[4].get_array(), NOISY.astype(float) - results["strong"])
    assert len({image.get_clim() for image in shown[:3]}) == 1
    assert shown[3].get_clim() == shown[4].get_clim()


@pytest.mark.parametrize(
    ("results", "message"), [({}, "at least one"), ({"cut": NOISY[1:]}, "cut has shape")]
)
def test_plot_refuses_results_that_do_not_fit(results, message):
    with pytest.raises(ValueError, match=message):
        plot_comparison(NOISY, results)
