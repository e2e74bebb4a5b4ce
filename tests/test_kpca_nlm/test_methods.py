"""The table of filters runs each as its own function does."""

import inspect

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scan_cases import speckle

import kpca_nlm
from kpca_nlm import classic
from kpca_nlm._methods import METHODS, find_method

SCAN = speckle().astype(np.float32)
EVERYWHERE = np.ones(SCAN.shape, bool)


def filtered(name, image=SCAN, mask=EVERYWHERE, strength=1, **settings):
    method = find_method(name)
    method.check(strength, settings)
    return method.fit([image], [mask], strength=strength, **settings)(image, mask)


@pytest.mark.parametrize(
    ("name", "function", "settings"),
    [
        ("auto", kpca_nlm.despeckle, {}),
        ("auto", kpca_nlm.despeckle, {"scale": "envelope"}),
        ("kpca", kpca_nlm.denoise_kpca_nlm, {"h": 9.0, "kernel": "linear"}),
        ("obnlm", kpca_nlm.denoise_obnlm, {}),
        ("obnlm", kpca_nlm.denoise_obnlm, {"patch_size": 7, "distance": "symmetric"}),
        ("nlm", kpca_nlm.denoise_nl_means, {"h": 12.0, "patch_distance": 3}),
        ("lee", classic.lee, {}),
        ("kuan", classic.kuan, {"size": 5}),
        ("frost", classic.frost, {"noise": 0.3}),
        ("gamma-map", classic.gamma_map, {}),
        ("srad", classic.srad, {}),
        ("wavelet", classic.homomorphic_wavelet, {}),
    ],
)
def test_a_method_gives_what_its_function_gives(name, function, settings):
    assert_allclose(filtered(name, **settings), function(SCAN, **settings), atol=0.01)


@pytest.mark.parametrize("name", METHODS)
def test_a_higher_strength_smooths_more_and_only_in_the_mask(name):
    mask = np.indices(SCAN.shape)[1] < 70
    image = np.where(mask, SCAN, np.nan)
    results = [filtered(name, image, mask, strength=strength) for strength in (0, 0.5, 1.5)]
    assert_array_equal(results[0], image)
    assert np.all(np.diff([result[:, :60].std() for result in results]) < 0)
    assert np.isnan(results[2][~mask]).all()


@pytest.mark.parametrize("name", METHODS)
def test_a_volume_is_filtered(name):
    volume = speckle((6, 24, 24))
    result = filtered(name, volume, np.ones(volume.shape, bool))
    assert result.shape == volume.shape
    assert result.std() < 0.95 * volume.std()


def test_all_frames_share_the_setting_of_the_samples():
    rough = 3 * SCAN - 200
    result = METHODS["lee"].fit([SCAN], [EVERYWHERE])(rough, EVERYWHERE)
    assert result.std() > 1.5 * classic.lee(rough).std()


def test_every_setting_is_an_argument_of_its_filter():
    for method in METHODS.values():
        taken = inspect.signature(getattr(method, "function", kpca_nlm.Despeckler)).parameters
        assert {setting.name for setting in method.settings} <= set(taken)


def test_a_keyword_that_the_function_lacks_is_never_dropped():
    with pytest.raises(TypeError, match="patch_size"):
        METHODS["lee"].fit([SCAN], [EVERYWHERE], patch_size=3)(SCAN, EVERYWHERE)


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("median", {}, "method must be one of"),
        ("despeckle", {}, "method must be one of"),
        ("lee", {"h": 1}, "no setting h. It has: size, noise"),
        ("lee", {"size": 4}, "size must be odd"),
        ("nlm", {"h": -1}, "h must be greater than 0"),
        ("obnlm", {"strength": 101}, "strength must be at most 100"),
    ],
)
def test_wrong_settings_are_refused(name, options, cause):
    with pytest.raises(ValueError, match=cause):
        filtered(name, **options)
