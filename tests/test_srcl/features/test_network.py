import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage

from srcl import _core
from srcl.features.disc import _network

FINDER = _network.shipped_network("disc_finder")
LAYERS = [name for name in FINDER.weights if not name.endswith("_bias")]


@pytest.mark.parametrize("shape", [(2, 2), (6, 10), (4, 16)])
@pytest.mark.parametrize("layer", LAYERS)
def test_each_layer_matches_its_twin(isa, monkeypatch, layer, shape):
    weights, bias = (FINDER.weights[name].astype(float) for name in (layer, f"{layer}_bias"))
    side = 3 if layer.startswith(("halve", "down", "up")) else 1
    features = np.random.default_rng(0).normal(size=(*shape, len(weights) // side**2))
    padded = np.pad(features, [(side // 2, side // 2)] * 2 + [(0, 0)])
    windows = sliding_window_view(padded, (side, side), (0, 1)).transpose(0, 1, 3, 4, 2)
    sums = windows.reshape(*shape, -1) @ weights + bias
    features = features.astype(np.float32)
    np.testing.assert_allclose(FINDER.mix(features, layer), sums, atol=1e-4)
    halved = FINDER.convolve(features, layer, stride=2)
    np.testing.assert_allclose(halved, np.maximum(sums[::2, ::2], 0), atol=1e-4)
    if layer.startswith(("down", "up")):
        monkeypatch.setattr(_network, "_LEAST_FOR_WINOGRAD", 0)
        refined = FINDER.refine(features, layer)
        np.testing.assert_allclose(refined, np.maximum(sums, 0), atol=1e-4)


def test_each_coarse_cell_is_added_to_four_fine_ones(isa):
    rng = np.random.default_rng(0)
    coarse, fine = rng.random((3, 5, 24), np.float32), rng.random((6, 10, 24), np.float32)
    expected = fine + coarse.repeat(2, axis=0).repeat(2, axis=1)
    _core.add_doubled(coarse, fine)
    np.testing.assert_array_equal(fine, expected)


@pytest.mark.parametrize("share", [0, 0.001, 0.7, 1])
@pytest.mark.parametrize("shape", [(64, 64), (96, 128), (16, 256)])
def test_the_view_matches_its_twin(isa, shape, share):
    rng = np.random.default_rng(0)
    planes, visible = rng.random((3, *shape)) ** 4, rng.random(shape) < share

    def local_mean(values):
        sums, cover = (
            ndimage.gaussian_filter(1.0 * each, 16, mode="nearest", axes=(-2, -1))
            for each in (values * visible, visible)
        )
        return sums / (cover + 1e-4)

    detail = np.log(planes + 0.12 * local_mean(planes.max(axis=0)) + 1e-4)
    detail -= local_mean(detail)
    detail /= local_mean(np.abs(detail[:2]).mean(axis=0)) + 0.004
    expected = np.dstack([*(np.arcsinh(detail) * visible), visible])
    view = _network.normalise(planes.transpose(1, 2, 0), visible)
    # Lone visible pixels divide by almost nothing, which magnifies the blur's small error.
    np.testing.assert_allclose(view, expected, atol=3e-3 if share < 0.01 else 1e-3)


def test_view_ignores_exposure_and_what_is_not_visible():
    rgb = np.random.default_rng(0).uniform(0.2, 1, size=(32, 48, 3)).astype(np.float32)
    visible = np.broadcast_to(np.arange(48) < 30, (32, 48))
    changed = np.where(visible[..., None], rgb / 3, np.float32(1))
    expected = _network.normalise(rgb, visible)
    np.testing.assert_allclose(_network.normalise(changed, visible), expected, atol=0.01)
