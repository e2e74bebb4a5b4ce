"""The network's kernels against a plain NumPy twin."""

import contextlib
import threading

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

from kpca_nlm import _core
from kpca_nlm.despeckling import _network
from kpca_nlm.despeckling._mosaic import MEAN_REACH, Mosaic

GRAIN = 1.5, 3.5


def convolve(features, name, stride=1):
    weights = _network.stored_weights()[name].astype(float)
    side = len(weights)
    padded = np.pad(features, [((side - 1) // 2,) * 2] * 2 + [(0, 0)])
    windows = sliding_window_view(padded, (side, side), (0, 1))[::stride, ::stride]
    return np.tensordot(windows, weights, ([3, 4, 2], [0, 1, 2]))


def unfold(cells):
    height, width, _ = cells.shape
    return cells.reshape(height, width, 2, -1).swapaxes(1, 2).reshape(2 * height, 2 * width, -1)


def in_cells(picture, side):
    return picture.reshape(len(picture) // side, side, -1, side).sum((1, 3))


def spread(picture):
    taps = [1, 2, 2, 2, 1]
    sums = ndimage.correlate(np.pad(in_cells(picture, 8), 1), np.outer(taps, taps), mode="constant")
    return ndimage.map_coordinates(sums, (np.indices(picture.shape) + 0.5) / 8 + 0.5, order=1)


def told_level(picture):
    return 0.1 + 0.2 * picture.clip(0, 1)


def twin(picture, tissue):
    """For sides that are multiples of 16."""
    used = [in_cells(tissue, 2 << level)[..., None] > 0 for level in range(4)]

    def block(features, name, level):
        side = 2 << level
        told = in_cells(told_level(picture) * tissue, side)[..., None] / side**2
        terms = [1, *np.log(np.array(GRAIN) / 2.5)]
        bias = convolve(told * terms, f"{name}.{level}.bias")
        hidden = np.maximum(convolve(features, f"{name}.{level}.first") + bias, 0) * used[level]
        return features + convolve(hidden, f"{name}.{level}.second") * used[level]

    mean = spread(picture * tissue) / np.maximum(spread(1.0 * tissue), 1e-6)
    features, skipped = ((picture - mean) * tissue)[..., None], []
    for level, name in enumerate(["head", "down.0", "down.1", "down.2"]):
        features = block(convolve(features, name, 2) * used[level], "encode", level)
        skipped.append(features)
    for level in (2, 1, 0):
        finer = unfold(convolve(features, f"up.{level}")) * used[level]
        features = block(skipped[level] + finer, "decode", level)
    base, start, end = (unfold(part)[..., 0] for part in np.split(convolve(features, "tail"), 3, 2))
    own = _network.RAMP_SLOPE * (picture - mean)
    rise = np.maximum(own - start, 0) - np.maximum(own - end, 0)
    return (mean + base + rise) * tissue


def estimate(slices, tissue, corner=(0, 0), n_threads=1):
    mosaic = Mosaic(slices.shape, corner)
    planes = (mosaic.lay_out((p * tissue).astype(np.float32)) for p in (slices, told_level(slices)))
    return mosaic.slices(_network.run_network(*planes, GRAIN, mosaic.lay_out(tissue), n_threads))


def noise(*shape):
    return np.random.default_rng(0).random(shape)


@pytest.mark.parametrize("coverage", [1, 0.9, 0.02])
def test_the_kernels_match_the_twin(isa, coverage):
    picture = noise(80, 112) + np.tri(80, 112)
    tissue = coverage > noise(112, 80).T
    tissue[:35, :50] = coverage == 1
    assert_allclose(estimate(picture[None], tissue[None])[0], twin(picture, tissue), atol=2e-5)


def test_slices_are_estimated_alone_on_the_grid_of_the_whole_scan(isa):
    slices, margins = noise(3, 59, 30), ((5, 0), (7, 11))
    results = estimate(slices, np.ones(slices.shape, bool), corner=(37, 7))
    for picture, result in zip(slices, results, strict=True):
        expected = twin(np.pad(picture, margins), np.pad(np.ones(picture.shape), margins))
        assert_allclose(result, expected[5:, 7:-11], atol=2e-5)


@pytest.mark.parametrize("values", [1, 10_000])
def test_bands_change_no_bit(monkeypatch, values):
    slices, tissue = noise(1, 150, 90), np.tri(150, 90, 30, bool)[None]
    expected = estimate(slices, tissue)
    monkeypatch.setattr(_network, "_VALUES_PER_BAND", values)
    assert_array_equal(estimate(slices, tissue), expected)


@pytest.mark.parametrize("n_threads", [2, 3, 40])
def test_threads_change_no_bit(isa, monkeypatch, n_threads):
    monkeypatch.setattr(_network, "_PIXELS_PER_THREAD", 1)
    tissue = np.tri(150, 90, 30, bool)[None]
    slices = (noise(1, 150, 90) * tissue).astype(np.float32)
    for _ in range(5):
        result = estimate(slices, tissue, n_threads=n_threads)
        assert_array_equal(result, estimate(slices, tissue))


def test_a_crew_whose_helpers_never_come_still_does_all_the_work(monkeypatch):
    slices, tissue = noise(1, 150, 190).astype(np.float32), np.ones((1, 150, 190), bool)
    monkeypatch.setattr(_network, "with_helpers", lambda *_: contextlib.nullcontext())
    result = estimate(slices, tissue, n_threads=3)
    assert_array_equal(result, estimate(slices, tissue))


def test_an_error_between_layers_sends_the_helpers_home(monkeypatch):
    def fail(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(_network._Layers, "finish", fail)
    before = set(threading.enumerate())
    with pytest.raises(KeyboardInterrupt):
        estimate(np.ones((1, 200, 200)), np.ones((1, 200, 200), bool), n_threads=3)
    assert set(threading.enumerate()) <= before


def test_no_pixel_reads_past_the_stated_reach():
    picture, tissue = noise(1, 16, 352), np.ones((1, 16, 352), bool)
    expected = estimate(picture, tissue)
    for column in range(160, 192, 3):
        changed = picture.copy()
        changed[..., column] += 100
        # Rounding spreads a little further, since cells are transformed together.
        moved = np.flatnonzero((np.abs(estimate(changed, tissue) - expected) > 1e-5).any((0, 1)))
        assert 60 < np.abs(moved - column).max() <= _network.REACH + MEAN_REACH


def test_stale_memory_does_not_reach_the_result(isa, monkeypatch):
    slices, tissue = noise(2, 70, 90), np.tri(70, 90, -10, bool) & np.ones((2, 1, 1), bool)
    expected = estimate(slices, tissue)
    monkeypatch.setattr(_network, "aligned_empty", lambda *shape: np.full(shape, np.nan, "f4"))
    assert_array_equal(estimate(slices, tissue), expected)


@pytest.mark.parametrize(
    "change",
    [{"source": (6, 8, 16)}, {"weights": (575, 16)}, {"target": (6, 6, 32)}, {"used": (2, 4)}],
)
def test_a_layer_that_does_not_fit_is_refused(isa, change):
    def run(source=(6, 6, 16), weights=(576, 16), target=(6, 6, 16), used=(4, 4)):
        source, weights, target = (np.zeros(shape, "f4") for shape in (source, weights, target))
        _core.apply_layer(_core.Crew(1), 0, 0, source, weights, np.ones(used, "u1"), target)

    run()
    with pytest.raises(ValueError, match="does not fit"):
        run(**change)


@pytest.mark.parametrize("biases", [(), (np.zeros((4, 8), "f4"), np.zeros(16, "f4"))])
def test_a_layer_that_rectifies_needs_a_level_for_each_cell(isa, biases):
    features, weights = np.zeros((2, 6, 6, 16), "f4"), np.zeros((576, 16), "f4")
    used = np.ones((4, 4), "u1")
    with pytest.raises(ValueError, match="does not fit"):
        _core.apply_layer(_core.Crew(1), 0, 1, features[0], weights, used, features[1], *biases)


def test_a_mirrored_picture_gives_the_mirrored_estimate():
    slices, tissue = noise(1, 64, 96), np.tri(64, 96, 50, bool)[None]
    mirrored = estimate(slices[..., ::-1], tissue[..., ::-1])[..., ::-1]
    assert_allclose(mirrored, estimate(slices, tissue), atol=2e-5)


def test_the_weights_are_under_a_megabyte():
    assert sum(layer.nbytes for layer in _network.stored_weights().values()) < 990_000
