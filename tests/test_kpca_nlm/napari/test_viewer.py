"""The plugin in a real napari viewer. Run with a display, or under ``xvfb-run``."""

import os
import sys
import threading
from fnmatch import fnmatch

import nibabel
import numpy as np
import pydicom.examples
import pytest
from PIL import Image
from scipy.ndimage import convolve1d

import kpca_nlm
from kpca_nlm import _pipeline
from kpca_nlm._napari import reader
from kpca_nlm.io import despeckle_file, read_scan
from kpca_nlm.io._formats import SUFFIXES
from srcl._runtime import checkpoint

npe2 = pytest.importorskip("npe2")
pytest.importorskip("pytestqt")
pytestmark = [
    pytest.mark.viewer,
    pytest.mark.skipif(
        sys.platform == "linux" and "DISPLAY" not in os.environ, reason="no display"
    ),
]
WAIT = 120_000


@pytest.fixture
def viewer(make_napari_viewer):
    viewer = make_napari_viewer(show=True)
    plugins = npe2.PluginManager.instance()
    if "srcl" not in plugins:
        plugins.register(npe2.PluginManifest.from_distribution("srcl"))
    return viewer


@pytest.fixture
def dock(viewer, qtbot):
    """Open the widget, and give it a method that waits until no worker is left."""
    widgets = []

    def settle(widget):
        qtbot.wait(20)
        qtbot.waitUntil(lambda: not (widget._preview_stop or widget._job_stop), timeout=WAIT)

    def open_widget():
        widgets.append(viewer.window.add_plugin_dock_widget("srcl", "Despeckle")[1])
        settle(widgets[0])
        return widgets[0], lambda: settle(widgets[0])

    yield open_widget
    for widget in widgets:
        widget["preview"].value = False
        settle(widget)


def speckle(*shape):
    scans = [
        kpca_nlm.simulate.bmode(np.full(shape[-2:], 0.08), random_state=seed).noisy
        for seed in range(int(np.prod(shape[:-2])))
    ]
    return np.reshape(scans, shape).round().astype(np.uint8)


def test_the_manifest_offers_every_format():
    manifest = npe2.PluginManifest.from_distribution("srcl")
    manifest.validate_imports()
    patterns = manifest.contributions.readers[0].filename_patterns
    for name in [*(f"a{suffix}" for suffix in SUFFIXES), "IM1", "1.2.840.7", "K8QFAB0G"]:
        assert any(fnmatch(name, pattern) for pattern in patterns), name
    assert not any(fnmatch("/home/points.csv", pattern) for pattern in patterns)


@pytest.mark.parametrize("is_long", [False, True])
def test_a_dicom_loop_opens_with_its_scale_and_frame_time(viewer, tmp_path, monkeypatch, is_long):
    if is_long:
        monkeypatch.setattr(reader, "_MOST_BYTES_AT_ONCE", 0)
    dataset = pydicom.dcmread(pydicom.examples.get_path("ybr_color"))
    del dataset.SequenceOfUltrasoundRegions
    dataset.PixelSpacing = [0.3, 0.2]
    dataset.save_as(tmp_path / "IM0001")
    [layer] = viewer.open(tmp_path / "IM0001", plugin="srcl")
    assert layer.rgb
    assert isinstance(layer.data, np.ndarray) != is_long
    np.testing.assert_array_equal(layer.data[17], read_scan(tmp_path / "IM0001").frame(17))
    np.testing.assert_allclose(layer.scale, [dataset.FrameTime / 1000, 0.3, 0.2])
    assert [str(unit) for unit in layer.units] == ["second", "millimeter", "millimeter"]


def test_a_folder_of_slices_opens_as_one_volume(viewer, tmp_path):
    dataset = pydicom.dcmread(pydicom.examples.get_path("mr"))
    for name, depth in zip("cab", range(3), strict=True):
        dataset.ImagePositionPatient, dataset.SOPInstanceUID = [0, 0, 2.5 * depth], f"1.2.{depth}"
        dataset.PixelData = np.full((64, 64), depth, np.int16).tobytes()
        dataset.save_as(tmp_path / name)
    [layer] = viewer.open(tmp_path, plugin="srcl")
    assert layer.data[:, 0, 0].tolist() == [0, 1, 2]
    assert (layer.scale[0], layer.metadata["stack"]) == (2.5, "volume")


def test_other_files_are_left_to_other_readers(tmp_path):
    (tmp_path / "notes1").write_text("text")
    assert [reader.get_reader(str(path)) for path in (tmp_path, tmp_path / "notes1")] == [None] * 2


@pytest.mark.parametrize("key", ["phantom", "loop", "volume"])
def test_each_sample_gets_a_smoother_preview_in_its_place(viewer, dock, key):
    [layer] = viewer.open_sample("srcl", key)
    widget, _ = dock()
    preview = viewer.layers["preview"]
    place = viewer.dims.current_step[:-2]
    plane = np.squeeze(preview.data).astype(float)
    assert widget["image"].choices == (layer,)
    assert np.diff(plane).std() < 0.5 * np.diff(layer.data[place].astype(float)).std()
    assert abs(plane.mean() - layer.data[place].mean()) < 3
    origin = preview.data_to_world([0] * layer.ndim)
    np.testing.assert_allclose(origin, layer.data_to_world([*place, 0, 0]))


def test_preview_and_apply_give_what_the_command_gives(viewer, dock, tmp_path):
    np.save(tmp_path / "loop.npy", speckle(5, 64, 80))
    despeckle_file(tmp_path / "loop.npy", tmp_path / "out.npy", method="obnlm", strength=1.5)
    expected = np.load(tmp_path / "out.npy")
    [layer] = viewer.open(tmp_path / "loop.npy", plugin="srcl")
    widget, settle = dock()
    widget["method"].value = "obnlm"
    for strength in (0.3, 2.0, 1.5):
        widget["strength"].value = strength
    viewer.dims.set_current_step(0, 4)
    settle()
    np.testing.assert_array_equal(viewer.layers["preview"].data, expected[4:])
    widget["removed"].value = True
    widget["apply"].native.click()
    settle()
    assert [each.name for each in viewer.layers][1:] == ["loop.npy despeckled", "loop.npy removed"]
    np.testing.assert_array_equal(viewer.layers[1].data, expected)
    np.testing.assert_array_equal(viewer.layers[2].data, layer.data - expected.astype(float))


def write_input(kind, folder):
    grey, rng = speckle(4, 64, 80), np.random.default_rng(0)
    if kind in ("ybr_color", "rgb_color", "palette_color", "ct"):
        return pydicom.examples.get_path(kind)
    if kind == "alpha":
        opaque = np.uint8(255) * (np.indices((64, 80))[1] > 20)
        Image.fromarray(np.dstack([grey[0], opaque])).save(folder / "scan.png")
        return folder / "scan.png"
    if kind in ("volume", "volumes"):
        voxels = grey.T if kind == "volume" else np.stack([grey, grey[::-1]]).T
        nibabel.save(nibabel.Nifti1Image(voxels, np.diag([0.2, 0.3, 0.9, 1])), folder / "scan.nii")
        return folder / "scan.nii"
    if kind == "timed":
        frames = [Image.fromarray(frame) for frame in grey]
        frames[0].save(folder / "scan.gif", save_all=True, append_images=frames[1:], duration=40)
        return folder / "scan.gif"
    arrays = {"iq": 3 + rng.normal(size=(64, 80, 2)) @ [1, 1j], "floats": grey / 7}
    np.save(folder / "scan.npy", arrays[kind])
    return folder / "scan.npy"


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    "kind",
    "iq floats alpha volume volumes timed ybr_color rgb_color palette_color ct".split(),  # noqa: SIM905
)
def test_every_kind_of_file_gives_the_pixels_that_the_command_gives(viewer, dock, tmp_path, kind):
    path = write_input(kind, tmp_path)
    stack = "volume" if kind == "timed" else "auto"  # Its time is no spacing.
    despeckle_file(path, tmp_path / "out.tif", stack=stack)
    expected = np.squeeze(list(read_scan(tmp_path / "out.tif").frames()))
    [layer] = viewer.open(path, plugin="srcl")
    widget, settle = dock()
    if stack == "volume":
        widget["stack"].value = stack
    widget["apply"].native.click()
    settle()
    result = viewer.layers[f"{layer.name} despeckled"].data
    assert (result != layer.data).any()
    np.testing.assert_array_equal(result[..., 2:] if kind == "alpha" else result, expected)


def test_a_layer_of_rf_lines_is_refused(viewer, dock):
    scatterers = np.random.default_rng(0).normal(size=(1024, 64))
    pulse = np.hanning(41) * np.cos(np.arange(41))
    viewer.add_image(convolve1d(scatterers, pulse, axis=0))
    widget, _ = dock()
    assert "--rf" in widget["status"].value
    assert "preview" not in viewer.layers


def test_the_widget_warns_when_anatomy_is_removed(viewer, dock):
    stripes = 30 * np.sign(np.sin(np.arange(160) / 2.5))
    viewer.add_image(speckle(160, 160) + stripes)
    widget, settle = dock()
    widget["method"].value, widget["strength"].value = "nlm", 3
    settle()
    assert "holds anatomy" in widget["status"].value


def test_painting_the_mask_moves_the_preview(viewer, dock):
    layer = viewer.add_image(speckle(64, 80))
    widget, settle = dock()
    widget["find_tissue"].native.click()
    settle()
    mask = widget["mask"].value
    assert mask.data.mean() > 0.95
    mask.brush_size = 21
    mask.paint((30, 40), 0)
    settle()
    changed = viewer.layers["preview"].data != layer.data
    assert not changed[24:37, 34:47].any()
    assert changed[mask.data == 1].mean() > 0.8
    mask.undo()
    settle()
    assert (viewer.layers["preview"].data != layer.data)[24:37, 34:47].mean() > 0.8
    widget["mask"].value = viewer.add_labels(np.ones((9, 9), int))
    settle()
    assert "The mask has the shape (9, 9)" in widget["status"].value
    assert "preview" not in viewer.layers


def test_a_volume_is_previewed_across_any_axis(viewer, dock):
    viewer.add_image(speckle(12, 40, 50), metadata={"stack": "volume"})
    _, settle = dock()
    viewer.dims.order = (2, 0, 1)
    settle()
    assert viewer.layers["preview"].data.shape == (12, 40, 1)


def test_the_viewer_stays_alive_during_apply_which_can_be_cancelled(
    viewer, dock, qtbot, monkeypatch
):
    viewer.add_image(speckle(6, 48, 48))
    widget, settle = dock()
    widget["preview"].value = False
    original, calls, forever = _pipeline._Steps.filter_each, [], threading.Event()

    def stuck_at_the_third(*arguments):
        calls.append(threading.current_thread())
        while len(calls) == 3 and not forever.wait(0.01):
            checkpoint()
        return original(*arguments)

    monkeypatch.setattr(_pipeline._Steps, "filter_each", stuck_at_the_third)
    monkeypatch.setattr(_pipeline, "_PIXELS_AT_ONCE", 1)
    widget["apply"].native.click()
    try:
        qtbot.waitUntil(lambda: widget["progress"].value == 2, timeout=WAIT)
        widget["cancel"].native.click()
        settle()
    finally:
        forever.set()
    assert threading.main_thread() not in calls
    assert (len(calls), len(viewer.layers), widget["apply"].enabled) == (3, 1, True)


def test_the_widget_survives_losing_its_image(viewer, dock):
    layer = viewer.add_image(speckle(48, 48))
    widget, settle = dock()
    widget["strength"].value = 2
    viewer.layers.remove(layer)
    settle()
    assert len(viewer.layers) == 0
    assert widget["status"].value.startswith("Open a scan")
