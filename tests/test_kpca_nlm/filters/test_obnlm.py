import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from nlm_twins import obnlm_twin
from numpy.testing import assert_allclose, assert_array_equal

from kpca_nlm import denoise_obnlm, metrics, simulate


def speckled(*shape):
    ramp = np.linspace(40, 90, shape[-1]) * np.ones(shape)
    return ramp + np.sqrt(ramp) * np.random.default_rng(0).normal(size=shape)


@pytest.mark.parametrize("distance", ["pearson", "symmetric"])
@pytest.mark.parametrize(
    ("shape", "size", "reach", "h", "options"),
    [
        ((23, 70), 7, 4, 1.0, {}),
        ((70, 41), 7, 7, 1.0, {"mean_ratio": 0.95}),
        ((18, 19), 7, 16, 1.0, {}),
        ((23, 37), 5, 5, 1.0, {"offset": 0, "mean_ratio": 0.97}),
        ((15, 21), 3, 2, 0.7, {"step": 1, "mean_ratio": 0}),
        ((20, 25), 9, 1, 1.0, {"step": 3}),
        ((14, 15), 11, 2, 1.0, {"step": 1}),
        ((20, 25), 5, 3, 0.01, {"offset": 1e6}),
        ((140, 12), 3, 9, 1.0, {}),
        ((18, 17), 13, 3, 1.0, {"step": 5}),
        ((9, 11), 1, 3, 1.0, {"step": 1}),
        ((7, 9, 11), 3, 2, 1.0, {}),
        ((6, 6, 7), 3, 3, 1.0, {"step": 1}),
        ((6, 7, 8), 5, 1, 1.0, {}),
        ((1, 16, 16), 5, 3, 1.0, {}),
        ((1, 200), 5, 3, 1.0, {}),
        ((2, 3), 7, 7, 1.0, {}),
    ],
)
def test_kernel_matches_its_twin(isa, distance, shape, size, reach, h, options):
    image = speckled(*shape)
    result = denoise_obnlm(image, size, reach, h, distance=distance, **options)
    assert_allclose(result, obnlm_twin(image, size, reach, h, distance, **options), atol=1e-3)


@pytest.mark.parametrize(("level", "program"), [(0.2, 61.8), (0.4, 48.5), (0.8, 39.5)])
@pytest.mark.parametrize("distance", ["pearson", "symmetric"])
def test_untuned_filter_is_level_with_coupes_program_on_his_phantom(level, program, distance):
    truth = simulate.coupe_phantom()
    noisy = simulate.multiplicative(truth, level, random_state=0)
    assert metrics.coupe_score(truth, denoise_obnlm(noisy, distance=distance)) > program - 1


def test_estimated_h_sees_through_correlated_speckle():
    noisy, truth = simulate.bmode(simulate.cyst_phantom().echogenicity, (1, 2), random_state=0)
    assert np.std(denoise_obnlm(noisy, 7, 7) - truth) < 0.35 * np.std(noisy - truth)


@pytest.mark.parametrize(
    ("dtype", "gain", "shift", "returned"),
    [
        ("u1", 1, 0, "f4"),
        ("u2", 257, 0, "f4"),
        ("i8", 1, -300, "f4"),
        ("f4", 1 / 255, 0, "f4"),
        ("f4", 1e36, 0, "f4"),
        ("f8", 60 / 255, -60, "f8"),
        ("f8", 1e-310, 0, "f8"),
    ],
)
def test_the_same_picture_in_other_units(dtype, gain, shift, returned):
    image = speckled(30, 40).round()
    result = denoise_obnlm((image * gain + shift).astype(dtype))
    assert result.dtype == returned
    assert_allclose((result.astype(float) - shift) / gain, denoise_obnlm(image), atol=1e-3)


def test_black_surround_stays_black_and_does_not_weaken_the_filter():
    tissue = speckled(40, 40)
    image = np.pad(tissue, 40)
    result = denoise_obnlm(image)
    assert not result[image == 0].any()
    assert np.std(np.diff(result[45:75, 45:75], axis=0)) < 0.3 * np.std(np.diff(tissue, axis=0))


@pytest.mark.parametrize("shape", [(1, 1), (9, 9), (3, 4, 5)])
def test_constant_image_is_unchanged(shape):
    assert_array_equal(denoise_obnlm(np.full(shape, 0.3)), np.full(shape, 0.3))


@pytest.mark.parametrize(
    "options", [{"h": 0}, {"h": 1e-9}, {"patch_distance": 0}, {"mean_ratio": 1}]
)
def test_a_patch_with_no_candidate_keeps_its_values(options):
    assert_allclose(denoise_obnlm(speckled(20, 20), **options), speckled(20, 20), atol=1e-4)


def test_far_corner_of_an_offset_volume_is_as_accurate_as_the_near_one():
    tile = (1e5 + speckled(16, 16, 16)).astype(np.float32)
    result = denoise_obnlm(np.tile(tile, (4, 4, 4)), 3, 2, 1.0)
    expected = obnlm_twin(tile, 3, 2, 1.0)[4:12, 4:12, 4:12]
    assert_allclose(result[4:12, 4:12, 4:12], expected, rtol=0, atol=0.01)
    assert_array_equal(result[-12:-4, -12:-4, -12:-4], result[4:12, 4:12, 4:12])


@pytest.mark.parametrize("step", [1, 2, 3])
@pytest.mark.parametrize(
    ("shape", "size", "reach"), [((151, 301), 7, 5), ((202, 266), 5, 7), ((30, 41, 35), 3, 2)]
)
def test_same_bits_on_any_number_of_threads(isa, shape, size, reach, step):
    image = speckled(*shape)
    expected = denoise_obnlm(image, size, reach, step=step)
    for n_jobs in (2, 3):
        assert_array_equal(denoise_obnlm(image, size, reach, step=step, n_jobs=n_jobs), expected)


def test_a_bad_pixel_is_named():
    image = speckled(8, 9)
    image[4, 5] = np.nan
    with pytest.raises(ValueError, match=r"NaN at position \(4, 5\)"):
        denoise_obnlm(image)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"patch_size": 4}, "patch_size must be odd"),
        ({"patch_distance": 10**6}, "patch_distance must be at most"),
        ({"h": -1}, "h must"),
        ({"distance": "euclidean"}, "distance must be one of"),
        ({"step": 0}, "step must"),
        ({"mean_ratio": 1.1}, "mean_ratio must"),
        ({"offset": -50}, "must make every value positive"),
        ({"n_jobs": 0}, "n_jobs"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        denoise_obnlm(speckled(8, 9), **options)


@given(
    shape=st.lists(st.integers(2, 18), min_size=2, max_size=2)
    | st.lists(st.integers(2, 6), min_size=3, max_size=3),
    size=st.sampled_from([1, 3, 5, 7]),
    reach=st.integers(1, 3),
    h=st.floats(0.5, 5),
    step=st.integers(1, 4),
    distance=st.sampled_from(["pearson", "symmetric"]),
)
def test_any_shape_matches_the_twin(isa, shape, size, reach, h, step, distance):
    image = speckled(*shape).T[::-1]
    image.flags.writeable = False
    result = denoise_obnlm(image, size, reach, h, distance=distance, step=step)
    expected = obnlm_twin(image, size, reach, h, distance, min(step, size))
    assert_allclose(result, expected, atol=1e-3)
