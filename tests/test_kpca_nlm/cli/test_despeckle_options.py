"""Methods, neighbouring frames, saved masks and removed parts, series and arrays."""

import json
import os
from pathlib import Path

import numpy as np
import pydicom
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from scan_cases import dicom, is_smoothed, run, save, screen, speckle

import kpca_nlm
from kpca_nlm import classic, metrics, simulate
from kpca_nlm.io import despeckle_file, read_mask, read_scan, write_scan

SCAN = speckle().astype(np.float32)
VOLUME = speckle((6, 32, 40))


@pytest.fixture(autouse=True)
def _scan(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("scan.npy", SCAN)


def succeed(*words):
    result = run(*words, "--json")
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def pixels(path, **options):
    return np.squeeze(list(read_scan(path, **options).frames()))


@pytest.mark.parametrize(
    ("words", "function", "settings"),
    [
        ("kpca", kpca_nlm.denoise_kpca_nlm, {}),
        (
            "kpca --patch-size 5 --kernel linear",
            kpca_nlm.denoise_kpca_nlm,
            {"patch_size": 5, "kernel": "linear"},
        ),
        ("obnlm --h 0.5 -s 2", kpca_nlm.denoise_obnlm, {"h": 1}),
        (
            "nlm --h 12 --patch-distance 3",
            kpca_nlm.denoise_nl_means,
            {"h": 12, "patch_distance": 3},
        ),
        ("lee --size 5", classic.lee, {"size": 5}),
        ("srad -s 0.2", classic.srad, {"n_iterations": 10}),
    ],
)
def test_a_method_gives_what_its_function_gives(words, function, settings):
    succeed("scan.npy", "-o", "out.npy", "--method", *words.split())
    assert_allclose(np.load("out.npy"), function(SCAN, **settings), atol=0.01)


def test_another_method_leaves_marks_alone_and_is_named_in_dicom():
    shown = screen()
    save(dicom(shown.pixels, "RGB"), "in.dcm")
    succeed("in.dcm", "-o", "out.dcm", "--method", "frost", "--size", 9)
    result, kept = pydicom.dcmread("out.dcm"), shown.drawn | ~shown.fan
    assert_array_equal(result.pixel_array[kept], shown.pixels[kept])
    assert (result.pixel_array != shown.pixels)[shown.clear_tissue].mean() > 0.8
    assert "Frost" in result.DerivationDescription and "size 9" in result.DerivationDescription


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("--method median", "'kpca'"),
        ("--method lee --h 3", "--h is not a setting of --method lee, which takes --size, --noise"),
        ("--patch-size 5", "--patch-size is not a setting of --method auto"),
        ("--method lee --frame-radius 1", "--frame-radius is not a setting of --method lee"),
        ("--method lee --size 4", "size must be odd"),
        ("--method nlm --h nan", "finite"),
        ("--frame-radius 4", "frame_radius"),
        ("--dynamic-range 0", "--dynamic-range"),
        ("--mask-variable m", "needs --mask"),
        ("--save-mask out.npy", "same path"),
        ("--save-removed scan.npy --overwrite", "never overwritten"),
        ("--save-removed removed.png", "8-bit scan only"),
        ("--save-mask mask.npy --save-removed removed.dcm", "DICOM"),
    ],
)
def test_a_wrong_option_writes_nothing(words, cause):
    result = run("scan.npy", "-o", "out.npy", *words.split())
    assert result.exit_code != 0
    assert cause in result.stderr
    assert os.listdir() == ["scan.npy"]


@pytest.mark.parametrize(("n_frames", "radius", "run_length"), [(7, 1, 3), (7, 3, 2), (2, 3, 16)])
def test_a_streamed_loop_searches_the_frames_that_an_array_does(
    monkeypatch, n_frames, radius, run_length
):
    monkeypatch.setattr("kpca_nlm._pipeline._FRAMES_PER_RUN", run_length)
    loop = speckle((n_frames, 40, 48)).astype(np.float32)
    np.save("loop.npy", loop)
    succeed("loop.npy", "-o", "out.npy", "--frame-radius", radius)
    expected = kpca_nlm.Despeckler(frame_radius=radius).fit(loop).transform(loop)
    assert_allclose(np.load("out.npy"), expected, rtol=0, atol=1e-3)  # Runs round differently.
    assert np.abs(expected - kpca_nlm.despeckle(loop, frame_axis=0)).max() > 0.1


def test_removed_anatomy_gets_a_warning_and_a_figure():
    layers = np.tile(np.repeat([80.0, 150.0], 6), (96, 8))
    np.save("layers.npy", layers + np.random.default_rng(0).normal(0, 10, layers.shape))
    (gentle,) = succeed("layers.npy", "-o", "gentle.npy")["files"]
    assert gentle["anatomy_removed"] < metrics.ANATOMY_LIMIT and not gentle["warnings"]
    result = run("layers.npy", "-o", "harsh.npy", "--method", "lee", "-s", 9, "--json")
    expected = metrics.anatomy_removed(np.load("layers.npy"), np.load("harsh.npy"))
    assert json.loads(result.stdout)["files"][0]["anatomy_removed"] == pytest.approx(
        expected, abs=1e-4
    )
    assert "holds anatomy" in result.stderr
    with pytest.warns(UserWarning, match="holds anatomy"):
        despeckle_file("layers.npy", "again.npy", method="lee", strength=9)


def test_the_saved_mask_and_removed_part_account_for_the_result():
    loop = np.stack([screen(frame, colour=False).pixels for frame in range(2)])
    np.save("loop.npy", loop)
    words = ("loop.npy", "--method", "lee")
    succeed(*words, "-o", "out.npy", "--save-mask", "mask.tif", "--save-removed", "removed.npy")
    assert_array_equal(read_mask("mask.tif"), kpca_nlm.find_tissue(loop, frame_axis=0))
    assert_array_equal(loop - np.load("removed.npy"), np.load("out.npy"))
    succeed(*words, "-o", "again.npy", "--mask", "mask.tif", "--save-removed", "shown.mkv")
    assert_array_equal(np.load("again.npy"), np.load("out.npy"))
    assert_array_equal(pixels("shown.mkv"), np.clip(128 + np.load("removed.npy"), 0, 255))


def test_a_batch_saves_its_maps_in_a_folder():
    Path("in/deep").mkdir(parents=True)
    Image.fromarray(speckle()).save("in/deep/a.png")
    save(dicom(speckle((2, 32, 40))), "in/deep/a.dcm")
    np.save("in/b.npy", SCAN)
    succeed("in", "-o", "out", "--method", "lee", "--save-mask", "maps", "--save-removed", "maps")
    assert {path.relative_to("maps").as_posix() for path in Path("maps").rglob("*.*")} == {
        *("b_mask.npy", "deep/a.png_mask.png", "deep/a.dcm_mask.tif"),
        *("b_removed.npy", "deep/a.png_removed.tif", "deep/a.dcm_removed.tif"),
    }
    assert "must be a folder" in run("in", "-o", "more", "--save-mask", "mask.png").stderr


def save_series(folder, series="2.25.2", prefix=""):
    """The files' names run against the slices' positions."""
    Path(folder).mkdir(parents=True, exist_ok=True)
    for index, plane in enumerate(VOLUME):
        tags = {
            "SeriesInstanceUID": series,
            "ImagePositionPatient": [0, 0, 0.5 * index],
            "ImageOrientationPatient": [1, 0, 0, 0, 1, 0],
            "PixelSpacing": [0.25, 0.25],
        }
        save(dicom(plane, **tags), f"{folder}/{prefix}IM{(5 * index + 3) % 6}")


def test_a_series_is_one_volume_whatever_it_is_written_as():
    save_series("series")
    series = read_scan("series")
    write_scan("same.nii", series.frames(), like=series)
    succeed("same.nii", "-o", "expected.nii")
    expected = pixels("expected.nii")
    assert is_smoothed(VOLUME, expected)
    report = succeed("series", "-o", "derived", "--stack", "volume")
    assert [entry["shape"] for entry in report["files"]] == [[6, 32, 40]]
    assert sorted(os.listdir("derived")) == sorted(os.listdir("series"))
    succeed(*Path("series").iterdir(), "-o", "volume.nii.gz", "--stack", "volume")
    despeckle_file("series", "python.npy", warn=False)
    for path in ("derived", "volume.nii.gz", "python.npy"):
        assert_array_equal(pixels(path), expected)
    os.remove("derived/IM2")
    assert succeed("series", "-o", "derived", "--stack", "volume", "--resume")["written"] == 1
    assert succeed("series", "-o", "derived", "--stack", "volume", "--resume")["skipped"] == 1
    assert "--stack volume" in run("series", "-o", "slices.nii").stderr
    assert (
        "never overwritten"
        in run("series", "-o", "series", "--stack", "volume", "--overwrite").stderr
    )


def test_each_series_of_an_archive_gets_its_own_volume():
    save_series("in/left")
    save_series("in/both", "2.25.3", "a")
    save_series("in/both", "2.25.4", "b")
    succeed("in", "-o", "out", "--stack", "volume", "--format", "tif", "--method", "lee")
    names = {path.relative_to("out").as_posix() for path in Path("out").rglob("*.tif")}
    assert names == {"left.tif", "both/aIM0.tif", "both/bIM0.tif"}


def test_a_named_complex_array_becomes_a_picture():
    envelope = simulate.envelope(np.full((64, 64), 0.1), random_state=0).noisy.astype(float)
    np.savez("beams.npz", iq=envelope * 1j, other=SCAN, inside=np.tri(64))
    assert "iq" in run("beams.npz", "-o", "out.png").stderr
    succeed("beams.npz", "-o", "out.png", "--variable", "iq", "--dynamic-range", 50)
    decibels = 20 * np.log10(kpca_nlm.despeckle(envelope, scale="envelope") / envelope.max())
    assert_allclose(pixels("out.png"), 255 * (1 + decibels / 50), atol=0.51)
    words = ("--variable", "iq", "--mask", "beams.npz", "--mask-variable", "inside")
    succeed("beams.npz", "-o", "part.npy", *words)
    assert_array_equal(np.load("part.npy") != envelope, np.tri(64))


def test_unknown_files_are_named_and_detached_data_is_not():
    Path("in").mkdir()
    write_scan("in/scan.mhd", [SCAN], like=read_scan("scan.npy"))
    Path("in/notes.txt").write_text("The probe was cold.")
    Path("in/stray.raw").write_bytes(b"\0" * 9)
    result = run("in", "-o", "out", "--method", "lee", "--json")
    assert [Path(name).name for name in json.loads(result.stdout)["unknown"]] == [
        "notes.txt",
        "stray.raw",
    ]
    assert "2 files of no known format" in result.stderr
    assert sorted(os.listdir("out")) == ["scan.mhd", "scan.raw"]
    assert succeed("in/scan.mhd", "in/scan.raw", "-o", "named", "--method", "lee")["written"] == 1
    Path("in/scan.raw").write_bytes(SCAN[::-1].tobytes())
    assert "input has changed" in run("in", "-o", "out", "--method", "lee", "--resume").stderr
